"""What the calls take: their keywords, for type checkers, and Python values as JSON."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import msgspec

from matinee.api.errors import bad_record
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id, Scale, id_bytes
from matinee.recommender.schema.query import SimilarBy


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = FilePath | Frame
Events: TypeAlias = Table | Mapping[str, Any] | Iterable[Mapping[str, Any]]
Items: TypeAlias = Events | Iterable[Table]
ScaleLike: TypeAlias = str | Sequence[float]


class SettingKeywords(TypedDict, total=False):
    scale: ScaleLike | None
    window: int
    time_unit: float
    row_size: int
    train_events: int
    shrinkage: float
    history_limit: int
    repeat_purchases: bool
    attribute_weights: Mapping[str, float]
    types: Mapping[str, Mapping[str, Any]]
    methods: Sequence[str]
    method: Mapping[str, Mapping[str, Any]]


class FileKeywords(TypedDict, total=False):
    scale: ScaleLike | None
    columns: Mapping[str, str] | str
    header: Sequence[str] | str
    type: str
    zero: Literal["unrated", "rating"]
    dates: Literal["day-first", "month-first", "spreadsheet", "unix"]
    decimal: Literal["point", "comma"]
    encoding: str
    sheet: str


class PageKeywords(TypedDict, total=False):
    where: Mapping[str, Any]
    exclude: Iterable[Id]
    n: int
    offset: int


class QueryKeywords(PageKeywords, total=False):
    users: Iterable[Id]
    ratings: Mapping[Any, float]
    prefer: Mapping[str, Mapping[str, float]]
    like: Id | None
    method: str
    diversity: float
    explore: float
    explain: bool


class SimilarKeywords(PageKeywords, total=False):
    by: SimilarBy
    attributes: Sequence[str]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_table(value: object) -> bool:
    # Asked of the type, since a lazy frame works out its columns when it is asked for them.
    return is_path(value) or hasattr(type(value), "columns")


def builtin(value: Any) -> Any:
    """For the values that msgspec cannot encode: chiefly those of numpy and pandas."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if type(value).__name__ == "datetime64":
        return value.astype("datetime64[ms]").item()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not is_table(value):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_ENCODER = msgspec.json.Encoder(enc_hook=builtin, decimal_format="number")


def to_json(value: object) -> bytes:
    """NaN becomes null."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(str(error)) from None


def as_list(records: Any) -> list[Any]:
    """None, one record or table, or any number of them."""
    if isinstance(records, Mapping) or is_table(records):
        return [records]
    if not isinstance(records, Iterable | None):
        raise BadInput(f"give a path, a data frame or dicts, not a {type(records).__name__}")
    return [] if records is None else list(records)


def json_lines(records: Iterable[object]) -> list[bytes]:
    lines: list[bytes] = []
    try:
        for record in records:
            lines.append(to_json(record))
    except BadInput as error:
        raise bad_record(len(lines), str(error)) from None
    return lines


def id_text(value: object, field: str) -> str:
    name = msgspec.json.decode(to_json(value))
    if type(name) not in (str, int):
        raise BadInput(f"`{field}` must be a string or an integer, not {value!r}")
    return id_bytes(name, field).decode()


def scale_of(value: ScaleLike | None) -> Scale | None:
    if value is None:
        return None
    is_pair = isinstance(value, Iterable) and not isinstance(value, str)
    return Scale.parse(":".join(map(str, value)) if is_pair else str(value))
