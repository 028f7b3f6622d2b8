"""The options of every command that reads files. Nothing heavy is imported until one runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from matinee.cli.common import option, shared_options

if TYPE_CHECKING:
    from matinee.files import FileOptions


def _option(name: str, metavar: str | None, text: str) -> Any:
    return option(name, text, metavar, rich_help_panel="Reading files")


ItemFiles = Annotated[
    list[Path] | None, option("items", "A catalogue file; repeat it to merge several.", "FILE")
]
Encoding = Annotated[
    str | None,
    _option("encoding", "NAME", "Of text files that are not UTF-8: cp1252, latin-1, utf-16, ..."),
]
RatingScale = Annotated[
    str | None, _option("scale", "LOW:HIGH", "The file's lowest and highest rating, as in 0:10.")
]
Columns = Annotated[
    str | None,
    _option(
        "columns",
        "ROLE=NAME,...",
        "Columns with unusual names, as in user=Buyer,item=Code. The roles: user, item, rating, "
        "count, timestamp and type; in item files id, title and year.",
    ),
]
Header = Annotated[
    str | None, _option("header", "NAME,...", "The columns of a file that has no header row.")
]
TypeName = Annotated[
    str | None, _option("type", "TYPE", "Of events with no type and no rating, as in purchase.")
]
Zero = Annotated[
    Literal["unrated", "rating"] | None,
    _option("zero", None, "Whether a rating of 0 means that there is none, or is the worst."),
]
Dates = Annotated[
    Literal["day-first", "month-first", "spreadsheet", "unix"] | None,
    _option("dates", None, "How to read 01/02/2024, or a number such as 45293."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None, _option("decimal", None, "The decimal mark, for 1,234.")
]
SheetName = Annotated[str | None, _option("sheet", "NAME", "The worksheet of an xlsx file.")]


def file_options(
    encoding: Encoding = None,
    scale: RatingScale = None,
    columns: Columns = None,
    header: Header = None,
    event_type: TypeName = None,
    zero: Zero = None,
    dates: Dates = None,
    decimal: Decimal = None,
    sheet: SheetName = None,
) -> "FileOptions":
    from matinee.files import FileOptions
    from matinee.files.columns import parse_roles
    from matinee.recommender.schema.events import Scale

    return FileOptions(
        encoding=encoding,
        scale=Scale.parse(scale) if scale else None,
        columns=parse_roles(columns) if columns else {},
        header=tuple(header.split(",")) if header else (),
        type=event_type,
        zero=zero,
        dates=dates,
        decimal=decimal,
        sheet=sheet,
    )


reads_files = shared_options(file_options, "options")
