"""The columns of a catalogue, as attributes with plain names and typed values."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from matinee.files.ids import as_text
from matinee.files.numbers import NO_TEXT, read_numbers, without_blanks
from matinee.files.sheet import Sheet, distinct, null_where, shown, words

_OTHER_NAMES = {
    "genres": "genre listed_in",
    "cast": "actors actor starring",
    "director": "directors directed_by",
    "writers": "writer",
    "keywords": "keyword plot_keywords",
    "tags": "tag",
    "companies": "production_companies",
    "countries": "production_countries",
    "languages": "spoken_languages",
    "language": "original_language",
    "collection": "belongs_to_collection",
    "runtime": "runtime_minutes run_time",
    "adult": "is_adult",
    "type": "title_type",
    "vote_average": "average_rating avg_rating imdb_rating",
    "vote_count": "num_votes ratings_count imdb_votes",
}
_PLAIN_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}
_LISTS = {"genres", "cast", "director", "writers", "keywords", "tags", "countries", "languages"}
# Their values hold commas of their own, as in "Lucasfilm, Ltd."
_LISTS_WITH_COMMAS = {"companies", "authors", "categories"}
_PROSE = {"overview", "plot", "description", "summary", "synopsis", "tagline"}
_NUMBERS = {"runtime", "budget", "revenue", "vote_average", "vote_count", "price"}
_GROUP_ID = re.compile(r"(category|brand|genre|author|artist|series|collection|seller)_ids?")
_NOT_CONTENT = re.compile(
    r"(.*_)?(ids?|uuid|guid|url|uri|link|path|poster|image|img|thumbnail|homepage|website|slug"
    r"|isbn\d*|asin|sku|ean|upc|gtin|barcode|tconst|timestamp)|index|(image|poster)_(url|path).*"
    r"|(imdb|tmdb|movie|item|user)id|(created|updated|modified)_(at|on)|unnamed_\d+|index_level_\d+"
    r"|original_title|"
)
_URL_OR_IMAGE = r"(?i)^(?:https?://|www\.)\S+$|^\S+\.(?:jpe?g|png|webp|gif)$"
_UNIT = r"^(?:[$€£¥₹]|USD|EUR|GBP)\s*|\s*(?:[$€£¥₹%]|USD|EUR|GBP|min(?:ute)?s?|k?g|[cm]m|ml|lbs?)$"
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
# Free-form objects have thousands of field names between them, most used once.
_FIELDS_PER_OBJECT = 100
_NO_GENRE = "(no genres listed)"


def attribute_name(header: str) -> str | None:
    """None for a column that says nothing of an item's content."""
    name = words(header)
    if _NOT_CONTENT.fullmatch(name) and not _GROUP_ID.fullmatch(name):
        return None
    return _PLAIN_NAMES.get(name, name)


def read_attribute(
    sheet: Sheet, column: int, name: str, split: bool
) -> Iterator[tuple[str, list[Any]]]:
    """The attributes in one column, each with a value or None for every row."""
    cells = null_where(sheet.cells(column), NO_TEXT)
    if 2 * cells.str.contains(_URL_OR_IMAGE).sum() >= cells.count():
        return
    if name == "adult" or cells.str.to_lowercase().drop_nulls().is_in(list(_BOOLEANS)).all():
        yield name, booleans(cells).to_list()
        return
    is_text = name in _LISTS | _LISTS_WITH_COMMAS | _PROSE or _GROUP_ID.fullmatch(name)
    if not is_text and (numbers := _numbers(sheet, cells, name)):
        yield name, numbers
        return
    texts, rows = distinct(as_text(sheet, cells))
    separator = _separator(texts, name) if split else None
    parsed = [_parse(text, name, separator) for text in texts]
    broken = pl.Series([value is None for value in parsed]).gather(rows)
    sheet.flag(broken, f"{{}} in the column {shown(name)} is not a complete list", cells)
    parts = Counter(part for value in parsed for part in value or ())
    for part, _ in parts.most_common(_FIELDS_PER_OBJECT):
        values = [(value or {}).get(part) for value in parsed]
        yield part, [values[row] for row in rows.tolist()]


def booleans(cells: pl.Series) -> pl.Series:
    spellings = {**_BOOLEANS, "1": True, "0": False, "y": True, "n": False, "t": True, "f": False}
    text = cells.str.to_lowercase().str.strip_suffix(".0")
    return text.replace_strict(spellings, default=None, return_dtype=pl.Boolean)


def _numbers(sheet: Sheet, cells: pl.Series, name: str) -> list[Any] | None:
    """The column's values, if it is one of numbers. Codes such as 007 are not."""
    cells = bare = without_blanks(cells)
    if cells.str.extract(_UNIT, 0).str.strip_chars().drop_nulls().n_unique() == 1:
        bare = cells.str.replace(_UNIT, "")
    numeric = bare.str.contains(r"^[-+−]?[.,]?\d[\d.,\s'’]*(?:[eE][-+]?\d+)?$")
    codes = bare.str.contains("^0[0-9]|^[0-9]{16,}$").any()
    mostly = numeric.any() and 2 * numeric.sum() >= cells.count()
    if codes or not (mostly or (name in _NUMBERS and not cells.count())):
        return None
    numbers = read_numbers(sheet, bare, sheet.options.decimal)
    if name in _NUMBERS:
        sheet.flag(numbers.is_null() & cells.is_not_null(), f"the {name} {{}} is no number", cells)
    whole = (numbers % 1 == 0) & (numbers.abs() < 1e15)
    return [
        text if number is None else int(number) if is_whole else number
        for number, is_whole, text in zip(numbers, whole, cells, strict=True)
    ]


def _separator(texts: pl.Series, name: str) -> str | None:
    """A pattern for what stands between the values of this column's lists."""
    if name in _PROSE:
        return None
    if name in _LISTS | _LISTS_WITH_COMMAS:
        for mark in "|;":
            if texts.str.contains(mark, literal=True).any():
                return re.escape(mark)
        return r",(?! ?[JS]r\b)" if name in _LISTS else r"\|"
    # A bar after a sentence's worth of words is punctuation.
    prose = texts.str.contains(r"(?:[^|\s]+ +){15}").any()
    return r"\|" if texts.str.contains("|", literal=True).any() and not prose else None


def _parse(text: str, name: str, separator: str | None) -> dict[str, Any] | None:
    """The attributes in one cell, or None for a list of objects that is cut short."""
    if text[:1] in ("[", "{"):
        if isinstance(value := _literal(text), list | dict):
            return _flatten(name, value)
        if re.match(r"""\[\s*\{\s*["']""", text):
            return None
    if separator is None and name not in _LISTS:
        return {name: text or None}
    parts = (part.strip() for part in (re.split(separator, text) if separator else [text]))
    return {name: [part for part in parts if part and part != _NO_GENRE] or None}


def _literal(text: str) -> Any:
    """JSON, or the Python literal that pandas writes for a list."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text) if len(text) < 2**20 else None
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return None


def _flatten(name: str, value: list | dict) -> dict[str, Any]:
    """Objects become their names. Of a TMDb crew, only directors and writers are kept."""
    if isinstance(value, dict) and "name" not in value:
        return {
            f"{name}_{part}": inner
            for field, inner in value.items()
            if (part := attribute_name(str(field))) and _is_scalar(inner)
        }
    if isinstance(value, dict):
        return {name: value["name"] if _is_scalar(value["name"]) else None}
    people = [each for each in value if isinstance(each, dict) and "job" in each]
    if name == "crew" and people:
        directors = [each for each in people if each["job"] == "Director"]
        writers = [each for each in people if each.get("department") == "Writing"]
        return _flatten("director", directors) | _flatten("writers", writers)
    names = (each.get("name") if isinstance(each, dict) else each for each in value)
    return {name: [each for each in names if _is_scalar(each) and each != _NO_GENRE] or None}


def _is_scalar(value: Any) -> bool:
    if isinstance(value, str):
        # A Python literal can spell half of a surrogate pair, which no JSON record can carry.
        return bool(value) and not re.search("[\ud800-\udfff]", value)
    return isinstance(value, int | float) and abs(value) < 2**63
