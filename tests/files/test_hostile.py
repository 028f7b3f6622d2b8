"""Whatever the bytes, a reader returns valid records or refuses in one line."""

import gzip
import io
import os
import zipfile

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import ItemPatch

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 60))
fuzz = settings(derandomize=True, deadline=None, max_examples=EXAMPLES)

EVENTS = [["user", "item", "rating", "timestamp", "type"], ["1", "a", "4", "1584181230", "rate"]]
ITEMS = [
    ["id", "title", "year", "genres", "price", "crew", "hidden", "released", "x", "attributes"],
    ["1", "A (1990)", "1990", "B|C", "2.5", "[]", "true", "1/2/90", "y", '{"a": 1}'],
]
ODD = [
    *"\"',;|\t\r\n\0 -.{}[]٣４²",
    *("", "::", "NA", "nan", "1e999", "9" * 30, "1,234", "99999", "20200230", "2020-W11-6"),
    *("31/12/99", "0000-01-01", "10:61", "T23:59:60+99", "Total", "$5", '[{"name": 1e999}]'),
    *("[[1], None]", "{1: 2}", "['\\ud800']", "{'name': {1}}", '[{"job": 1}]', "[" * 300),
]
cells = st.lists(st.sampled_from(ODD) | st.text(max_size=3), max_size=3).map("".join)
changes = st.lists(st.tuples(st.integers(0, 10**6), cells), min_size=1, max_size=3)


def check(events, items, content):
    try:
        for user, item, rating, time, kind in events(content):
            assert all(0 < len(id.encode()) <= limits.ID_BYTES for id in (user, item))
            assert time >= -1 and (rating is not None) == (kind == "rate")
    except BadInput as error:
        assert "\n" not in str(error)
    try:
        msgspec.json.decode(msgspec.json.encode(items(content)), type=list[ItemPatch])
    except BadInput as error:
        assert "\n" not in str(error)


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def rezipped(book, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(book)) as old, zipfile.ZipFile(file, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return file.getvalue()


@fuzz
@given(st.sampled_from([EVENTS, ITEMS]), changes, st.sampled_from([",", ";", "\t", "::", "", "{"]))
def test_odd_cells(events, items, sample, changes, form):
    names, *rows = sample[0], list(sample[1]), list(sample[1])
    for place, cell in changes:
        rows[place // len(names) % 2][place % len(names)] = cell
    frame = pl.DataFrame(rows, schema=names, orient="row")
    unquoted = "\n".join(form.join(row) for row in [names, *rows])
    check(events, items, {"": frame.write_csv(), "{": frame.write_ndjson()}.get(form, unquoted))


@fuzz
@given(st.sampled_from([EVENTS, ITEMS]), st.integers(0, 5), st.integers(0, 10**6), st.binary())
def test_damaged_files(events, items, workbook, sample, form, place, noise):
    def damaged(data):
        at = place % len(data)
        return data[:at] + noise + data[at + len(noise) :] if noise else data[:at]

    frame = pl.DataFrame(sample[1:], schema=sample[0], orient="row")
    forms = [
        lambda: damaged(frame.write_csv().encode()),
        lambda: damaged(frame.write_json().encode()),
        lambda: damaged(gzip.compress(frame.write_csv().encode(), mtime=0)),
        # Only cut short: some altered footers make Polars abort the whole process.
        lambda: parquet(frame)[: -1 - place % 1000] + noise,
        lambda: damaged(workbook(Data=sample)),
        lambda: rezipped(workbook(Data=sample), damaged),
    ]
    check(events, items, forms[form]())


def test_bombs_are_refused_before_they_are_unpacked(events, workbook):
    book, filler = workbook(Data=EVENTS), b" " * 2**25
    same = pl.select(user=pl.repeat(True, 10**7), item=True, rating=True)
    for bomb in gzip.compress(filler), rezipped(book, lambda xml: xml + filler), parquet(same):
        with pytest.raises(BadInput, match="more than 200 times its size"):
            events(bomb)


def test_a_small_file_cannot_span_a_huge_grid(events, workbook):
    far_cell = rezipped(workbook(Data=EVENTS), lambda xml: xml.replace(b'"E2"', b'"ZZ1048576"'))
    for content in far_cell, "user,item,rating" + ",x" * 1000 + "\n" * 100_000:
        with pytest.raises(BadInput, match=r"cells|nearly all empty"):
            events(content)
