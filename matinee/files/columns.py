"""Which column holds what, told from the names that people give them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from matinee.files.sheet import Sheet, key, shown, words
from matinee.recommender.schema.errors import BadInput

_USERS = "user customer visitor member reviewer viewer client account profile person"
_ITEMS = "item movie film product book anime show game song track video article content business"
_CODES = "sku stockcode asin parentasin isbn tconst const imdbid imdbtitleid tmdbid"


def _ending(stems: str, *ends: str) -> str:
    return " ".join(stem + end for end in ends for stem in stems.split())


_ITEM_IDS = f"itemid item {_ending(_ITEMS, 'id')}"
_ITEM_CODES = f"{_ending(_ITEMS, 'code', 'no', 'number')} {_CODES}"
# These hold an item's id only where no other column does.
_ITEM_NAMES = f"{_ITEMS} title movietitle itemname productname"

QUANTITIES = "quantity qty"
COUNTS = (
    "count counts cnt plays playcount playcounts numplays totalplays timesplayed listens "
    f"listencount listeningcount scrobbles {QUANTITIES}"
)
# These are as often a fact about the item, so they count only where nothing else types the rows.
POSSIBLE_COUNTS = (
    "weight frequency freq streams views viewcount clicks clickcount visits purchases "
    "purchasecount playtime playtimeforever hours hoursplayed minutesplayed msplayed"
)

# Each role's names, the likeliest first.
EVENT_ROLES = {
    "user": f"userid user {_ending(_USERS, 'id', 'no', 'number', 'code', '')} uid custid username "
    "rater critic buyer reader sessionid",
    "item": f"{_ITEM_IDS} iid {_ITEM_CODES}",
    "rating": "rating ratings userrating yourrating myrating bookrating movierating starrating "
    "stars score reviewscore overall rate",
    "timestamp": "timestamp ts datetime ratedat eventtime unixtime unixreviewtime date time when "
    "tstamp epoch createdat created ratingtime ratedon timestampms",
    "type": "eventtype type event action interaction interactiontype behavior behaviour",
    "count": COUNTS,
}
ITEM_ROLES = {
    "id": f"{_ITEM_IDS} id {_ITEM_CODES}",
    "title": "title primarytitle movietitle filmtitle booktitle itemtitle producttitle seriestitle "
    "name itemname productname moviename originaltitle movie film product book",
    "year": "year releaseyear startyear titleyear yearofpublication publicationyear releasedyear "
    "originalpublicationyear yearreleased",
}
# What marks a column for a role that has none of its usual names.
_LIKELY_NAMES = {
    "item": r"(?!user|order|review|rating|event|session|transaction|invoice|row)\w+_id$",
    "rating": r"rating_(\d|out|val)",
    "timestamp": r"(?!.*(release|birth|publi|regist|signup|join|expir))"
    r".*((^|_)(date|datetime|timestamp)(_|$)|ed_(at|on)$)",
}

Roles = dict[str, int]


class Kind(NamedTuple):
    """What a kind of file's header looks like."""

    # The columns that these names give to each role.
    roles: Callable[[Sequence[str], Mapping[str, str]], Roles]
    all_roles: Collection[str]
    required: tuple[str, ...]
    # The names of a known layout that has no header, told from its first row and separator.
    layout: Callable[[Sequence[str], str], list[str] | None]
    # Whether the names belong to another kind of file, though they have the required roles.
    is_other: Callable[[Sequence[str]], bool] = lambda _names: False

    def score(self, names: Sequence[str], named: Mapping[str, str]) -> int:
        """How like a header these names are; 0 if they cannot be one."""
        roles = self.roles(names, named)
        fits = all(role in roles for role in self.required) and not self.is_other(names)
        return len(roles) if fits else 0


def event_roles(names: Sequence[str], named: Mapping[str, str]) -> Roles:
    roles = _match(EVENT_ROLES, names, named)
    free = ["" if at in roles.values() else name for at, name in enumerate(names)]
    for role, pattern in _LIKELY_NAMES.items():
        columns = [at for at, name in enumerate(free) if re.match(pattern, words(name))]
        if role not in named and (len(columns) == 1 or (columns and role == "timestamp")):
            roles.setdefault(role, columns[0])
    if "item" not in roles and "item" not in named:
        roles |= _match({"item": _ITEM_NAMES}, free, {})
    if not roles.keys() & {"rating", "type", "count"} and "count" not in named:
        roles |= _match({"count": POSSIBLE_COUNTS}, free, {})
    return roles


def names_events(names: Sequence[str]) -> bool:
    roles = event_roles(names, {})
    return {"user", "item", "rating"} <= roles.keys() and "title" not in map(key, names)


def item_roles(names: Sequence[str], named: Mapping[str, str]) -> Roles:
    roles = _match(ITEM_ROLES, names, named)
    if "id" not in roles and "id" not in named:
        # The ratings' item column, or a first column such as recipe_id.
        roles |= _match({"id": key(named.get("item", ""))}, names, {})
        if names and re.fullmatch(r"(?!user_)(\w+_)?(id|code)", words(names[0])):
            roles.setdefault("id", 0)
    return roles


def find_roles(sheet: Sheet, kind: Kind) -> None:
    """Sets the sheet's roles, or refuses it with a list of the columns that it does have."""
    named = sheet.options.columns
    roles = sheet.roles = kind.roles(sheet.names, named)
    for role in [*kind.required, *filter(named.get, kind.all_roles)]:
        if role not in roles:
            what = f"column {shown(named[role])}" if named.get(role) else f"{role} column"
            raise BadInput(
                f"{sheet.path} has no {what} among {', '.join(map(shown, sheet.names[:30]))}: "
                f"name it with --columns {role}=NAME, or use --header if no row names the columns"
            )
    for role, column in roles.items():
        name = sheet.names[column]
        twins = [sheet.columns[at] for at, other in enumerate(sheet.names) if other == name]
        if not all(twin.equals(twins[0]) for twin in twins[1:]):
            raise BadInput(f"{sheet.path} has two {role} columns named {shown(name)}: rename one")


def parse_roles(text: str) -> dict[str, str]:
    """The value of --columns."""
    roles = {}
    for pair in re.split(r",(?=\s*\w+\s*=)", text):
        role, equals, name = (part.strip() for part in pair.partition("="))
        if not equals or role not in EVENT_ROLES | ITEM_ROLES:
            raise BadInput(
                f"--columns takes ROLE=NAME, not {shown(pair)}: "
                f"the roles are {', '.join(EVENT_ROLES | ITEM_ROLES)}"
            )
        roles[role] = name
    return roles


def _match(usual: Mapping[str, str], names: Sequence[str], named: Mapping[str, str]) -> Roles:
    keys = [key(name) for name in names]
    roles = {}
    for role in filter(named.get, usual):
        if (name := named[role]) in names:
            roles[role] = names.index(name)
        elif key(name) in keys:
            roles[role] = keys.index(key(name))
    free = {keys[at]: at for at in reversed(range(len(keys))) if at not in roles.values()}
    for role, candidates in usual.items():
        if role not in named and (found := [name for name in candidates.split() if name in free]):
            roles[role] = free.pop(found[0])
    return roles
