"""Joins catalogue files that use different ids: the catalogue's own, TMDb's and IMDb's."""

from dataclasses import dataclass

import polars as pl

from matinee.files.columns import Roles, key
from matinee.files.ids import read_ids
from matinee.files.sheet import Sheet
from matinee.recommender.schema.errors import BadInput

OWN, TMDB, IMDB = "own", "TMDb", "IMDb"
_ID_SYSTEMS = {"tmdbid": TMDB, "imdbid": IMDB, "imdbtitleid": IMDB, "tconst": IMDB, "const": IMDB}
_TMDB_COLUMNS = {"originaltitle", "voteaverage", "posterpath", "productioncompanies", "crew"}
_CREDITS = {"", "movieid", "title", "cast", "crew"}


@dataclass(eq=False)
class Source:
    """One file of a catalogue."""

    sheet: Sheet
    roles: Roles

    @property
    def keys(self) -> list[str]:
        return [key(name) for name in self.sheet.names]

    @property
    def id_system(self) -> str:
        """Whose ids the file uses."""
        keys, column = set(self.keys), self.keys[self.roles["id"]]
        is_credits = column == "movieid" and {"cast", "crew"} <= keys <= _CREDITS
        is_tmdb = column == "id" and (keys & _TMDB_COLUMNS or keys == {"id", "keywords"})
        return TMDB if is_credits or is_tmdb else _ID_SYSTEMS.get(column, OWN)

    @property
    def only_links(self) -> bool:
        others = [name for at, name in enumerate(self.keys) if name and at != self.roles["id"]]
        return bool(others) and all(name in _ID_SYSTEMS for name in others)

    def ids(self) -> pl.Series:
        ids, rows = read_ids(self.sheet, self.roles["id"], "id")
        self.sheet.check()
        return ids.gather(rows)


def link(sources: list[Source]) -> list[tuple[Source, list[list[str]]]]:
    """Each file with the items that each of its rows describes; the catalogue's own come last.

    Rows of other id systems that nothing links to are dropped: their ids would name other items.
    """
    id_systems = [source.id_system for source in sources]
    main = OWN if OWN in id_systems else id_systems[0]
    own = [source for source in sources if source.id_system == main]
    linked, unlinked = [], []
    for source in sources:
        if source.id_system == main:
            continue
        if items := _links(own, source.id_system) or _links_back(source, main):
            numbers = _number(source.ids())
            source.sheet.keep(numbers.is_in(list(items)).fill_null(False))
            linked.append((source, [items[number] for number in numbers if number in items]))
        elif any(each.keys[:3] == ["movieid", "title", "genres"] for each in own):
            raise BadInput(
                f"{source.sheet.path} has {source.id_system} ids, which are not those of "
                f"{own[0].sheet.path}: give links.csv too, or, if they are the same, "
                "rename its id column to `item`"
            )
        else:
            unlinked.append(source)
    described = [source for source in sources if source in own + unlinked]
    if linked or not all(source.only_links for source in described):
        described = [source for source in described if not source.only_links]
    return linked + [(source, [[item] for item in source.ids()]) for source in described]


def _links(own: list[Source], id_system: str) -> dict[str, list[str]]:
    """The catalogue's items under their numbers in another id system."""
    pairs: list[tuple[str | None, str | None]] = []
    for source in own:
        ids = source.ids()
        if (column := _column(source, id_system)) is not None:
            pairs += zip(_number(source.sheet.cells(column)), ids, strict=True)
        elif id_system == IMDB and _are_imdb_numbers(ids):
            pairs += zip(_number(ids), ids, strict=True)
    return _grouped(pairs)


def _links_back(source: Source, main: str) -> dict[str, list[str]]:
    """The same, from a file that itself holds the catalogue's ids in a second column."""
    if (column := _column(source, main)) is None:
        return {}
    return _grouped(list(zip(_number(source.ids()), source.sheet.cells(column), strict=True)))


def _column(source: Source, id_system: str) -> int | None:
    found = (at for at, name in enumerate(source.keys) if _ID_SYSTEMS.get(name) == id_system)
    return next(found, None)


def _are_imdb_numbers(ids: pl.Series) -> bool:
    """As tt0114709, or as MovieTweetings has them: 0114709."""
    padded = ids.str.contains("^(?:tt)?[0-9]{7,8}$").all()
    return padded and ids.str.contains("^[t0]").any()


def _grouped(pairs: list[tuple[str | None, str | None]]) -> dict[str, list[str]]:
    items: dict[str, list[str]] = {}
    for number, item in dict.fromkeys(pairs):
        if number and item:
            items.setdefault(number, []).append(item)
    return items


def _number(ids: pl.Series) -> pl.Series:
    """tt0114709, 0114709 and 114709.0 are one number."""
    return ids.str.strip_prefix("tt").str.strip_chars_start("0").str.strip_suffix(".0")
