import io

import pytest
import xlsxwriter

from matinee.files import FileOptions, read_events, read_items


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Writes text or bytes to a scratch file, and gives its path."""
    folder = tmp_path_factory.mktemp("files")

    def write(content, name="data.csv"):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def events(write):
    """A file's rows as (user, item, rating or None, milliseconds, type)."""

    def events(content, **options):
        table = read_events(write(content), FileOptions(**options))
        columns = (table.user, table.item, table.rating, table.time, table.type)
        return [
            (
                table.user_ids[user],
                table.item_ids[item],
                None if rating != rating else rating,
                time,
                table.type_names[kind],
            )
            for user, item, rating, time, kind in zip(*(c.tolist() for c in columns), strict=True)
        ]

    return events


@pytest.fixture(scope="session")
def items(write):
    def items(*contents, **options):
        paths = [write(content, f"items{at}.csv") for at, content in enumerate(contents)]
        return read_items(paths, FileOptions(**options))

    return items


@pytest.fixture(scope="session")
def workbook():
    """An xlsx file, from each sheet's rows."""

    def workbook(**sheets):
        file = io.BytesIO()
        with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return file.getvalue()

    return workbook
