"""Joins catalogue files that use different ids: the catalogue's own, TMDb's and IMDb's."""

import polars as pl

from matinee.files.ids import read_ids
from matinee.files.sheet import Sheet
from matinee.recommender.schema.errors import BadInput

OWN, TMDB, IMDB = "own", "TMDb", "IMDb"
_ID_SYSTEMS = {"tmdbid": TMDB, "imdbid": IMDB, "imdbtitleid": IMDB, "tconst": IMDB, "const": IMDB}
_TMDB_COLUMNS = {"originaltitle", "voteaverage", "posterpath", "productioncompanies", "crew"}
_CREDITS = {"", "movieid", "title", "cast", "crew"}


def id_system(sheet: Sheet) -> str:
    """Whose ids the file uses."""
    keys, column = set(sheet.keys), sheet.keys[sheet.roles["id"]]
    is_credits = column == "movieid" and {"cast", "crew"} <= keys <= _CREDITS
    is_tmdb = column == "id" and (keys & _TMDB_COLUMNS or keys == {"id", "keywords"})
    return TMDB if is_credits or is_tmdb else _ID_SYSTEMS.get(column, OWN)


def link(sheets: list[Sheet]) -> list[tuple[Sheet, list[list[str]]]]:
    """Each file with the items that each of its rows describes; the catalogue's own come last.

    Rows of other id systems that nothing links to are dropped: their ids would name other items.
    """
    systems = {sheet: id_system(sheet) for sheet in sheets}
    main = OWN if OWN in systems.values() else next(iter(systems.values()), OWN)
    own = [sheet for sheet in sheets if systems[sheet] == main]
    is_movielens = any(sheet.keys[:3] == ["movieid", "title", "genres"] for sheet in own)
    linked, described = [], []
    for sheet, system in systems.items():
        if system != main and (items := _links(own, sheet, main)):
            numbers = _number(_ids(sheet))
            sheet.keep(numbers.is_in(list(items)).fill_null(False))
            linked.append((sheet, [items[number] for number in numbers if number in items]))
        elif system != main and is_movielens:
            raise BadInput(
                f"{sheet.path} has {system} ids, which are not those of {own[0].path}: "
                "give links.csv too, or, if they are the same, rename its id column to `item`"
            )
        else:
            described.append(sheet)
    if linked or not all(map(_has_only_links, described)):
        described = [sheet for sheet in described if not _has_only_links(sheet)]
    return linked + [(sheet, [[item] for item in _ids(sheet)]) for sheet in described]


def _ids(sheet: Sheet) -> pl.Series:
    ids, rows = read_ids(sheet, "id")
    sheet.check()
    return ids.gather(rows)


def _has_only_links(sheet: Sheet) -> bool:
    others = [name for at, name in enumerate(sheet.keys) if name and at != sheet.roles["id"]]
    return bool(others) and all(name in _ID_SYSTEMS for name in others)


def _links(own: list[Sheet], other: Sheet, main: str) -> dict[str, list[str]]:
    """The catalogue's items under their numbers in the other file's id system."""
    system = id_system(other)
    pairs: list[tuple[str | None, str | None]] = []
    for sheet in own:
        ids = _ids(sheet)
        if (column := _column(sheet, system)) is not None:
            pairs += zip(_number(sheet.cells(column)), ids, strict=True)
        elif system == IMDB and _are_imdb_numbers(ids):
            pairs += zip(_number(ids), ids, strict=True)
    # Failing that, the other file may itself hold the catalogue's ids in a second column.
    if not any(map(all, pairs)) and (column := _column(other, main)) is not None:
        pairs += zip(_number(_ids(other)), other.cells(column), strict=True)
    items: dict[str, list[str]] = {}
    for number, item in dict.fromkeys(pairs):
        if number and item:
            items.setdefault(number, []).append(item)
    return items


def _column(sheet: Sheet, system: str) -> int | None:
    return next((at for at, name in enumerate(sheet.keys) if _ID_SYSTEMS.get(name) == system), None)


def _are_imdb_numbers(ids: pl.Series) -> bool:
    """As tt0114709, or as MovieTweetings has them: 0114709."""
    return ids.str.contains("^(?:tt)?[0-9]{7,8}$").all() and ids.str.contains("^[t0]").any()


def _number(ids: pl.Series) -> pl.Series:
    """tt0114709, 0114709 and 114709.0 are one number."""
    return ids.str.strip_prefix("tt").str.strip_chars_start("0").str.strip_suffix(".0")
