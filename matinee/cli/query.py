"""recommend, similar, predict and why."""

from typing import Annotated, Any, Literal

import typer

from matinee.cli import query_options
from matinee.cli.common import (
    AsJson,
    Service,
    User,
    calls_service,
    option,
    print_json,
    print_table,
    say,
)
from matinee.recommender.schema.errors import BadInput

ItemName = Annotated[str, typer.Argument(help="An item's id or title.")]
Count = Annotated[int, option("n", "How many items.", "N", "-n")]
Offset = Annotated[int, option("offset", "Where the page starts.", "N")]
Exclude = Annotated[list[str] | None, option("exclude", "An item to leave out.", "ITEM")]
Where = Annotated[
    list[str] | None, option("where", "A filter: genres=Horror, or year=1990..1999.", "FIELD=VALUE")
]


@calls_service
def recommend(
    client: Service,
    users: Annotated[
        list[str] | None, typer.Argument(metavar="[USER]...", help="One user, a group, or nobody.")
    ] = None,
    n: Count = 10,
    offset: Offset = 0,
    method: Annotated[
        str, option("method", "hybrid, trending, popular, svd, ...", "NAME")
    ] = "hybrid",
    exclude: Exclude = None,
    rate: Annotated[
        list[str] | None, option("rate", "A visitor's rating, not stored.", "ITEM=RATING")
    ] = None,
    prefer: Annotated[
        list[str] | None,
        option("prefer", "A preference: genres:Adventure=0.8.", "FIELD:VALUE=WEIGHT"),
    ] = None,
    like: Annotated[str | None, option("like", "An item to resemble.", "ITEM")] = None,
    where: Where = None,
    diversity: Annotated[float, option("diversity", "0 to 1: spread the list.")] = 0.0,
    explore: Annotated[float, option("explore", "0 to 1: try little-known items.")] = 0.0,
    explain: Annotated[bool, option("explain", "Show the reasons for each item.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a list for a user, a group or a visitor.

    --exclude, --rate, --prefer and --where can be repeated. The last three also take JSON.
    """
    query = {
        **({"user": users[0]} if users and len(users) == 1 else {"users": users or []}),
        "ratings": {item_id(client, k): v for k, v in query_options.ratings(rate or []).items()},
        "prefer": query_options.preferences(prefer or []),
        "where": query_options.conditions(where or []),
        "like": like and item_id(client, like),
        "exclude": _item_ids(client, exclude),
        "n": n,
        "offset": offset,
        "method": method,
        "diversity": diversity,
        "explore": explore,
        "explain": explain,
    }
    show_list(client.call("POST", "/v1/recommendations", query), as_json, offset)


@calls_service
def similar(
    client: Service,
    item: ItemName,
    n: Count = 10,
    by: Annotated[
        Literal["hybrid", "ratings", "content"], option("by", "What to compare.")
    ] = "hybrid",
    attributes: Annotated[
        str | None, option("attributes", "Limit content to these.", "NAME,...")
    ] = None,
    offset: Offset = 0,
    exclude: Exclude = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Show the items nearest to one."""
    query = {
        "item": item_id(client, item, must_exist=True),
        "by": by,
        "attributes": (attributes or "").split(","),
        "where": query_options.conditions(where or []),
        "exclude": _item_ids(client, exclude),
        "n": n,
        "offset": offset,
    }
    show_list(client.call("POST", "/v1/similar", query), as_json, offset)


@calls_service
def predict(
    client: Service,
    user: Annotated[
        str, typer.Argument(help="A user's id; given alone, the item to get the mean of.")
    ],
    item: Annotated[str | None, typer.Argument(help="An item's id or title.")] = None,
    method: Annotated[str | None, option("method", "A predictor; rsvd by default.", "NAME")] = None,
    as_json: AsJson = False,
) -> None:
    """Predict a user's rating of an item."""
    who, what = (None, user) if item is None else (user, item)
    found = client.call("GET", "/v1/predict", user=who, item=item_id(client, what), method=method)
    if as_json:
        return print_json(found)
    caveat = "; a fallback, as it does not know the user or the item" if found["fallback"] else ""
    typer.echo(f"{found['rating']:.2f} ({found['method']}{caveat})")


@calls_service
def why(client: Service, user: User, item: ItemName, as_json: AsJson = False) -> None:
    """Say why an item is, or is not, on a user's list."""
    found = client.call("GET", "/v1/why", user=user, item=item_id(client, item))
    if as_json:
        return print_json(found)
    rows = [
        (f"{reason['contribution']:+.3f}", _reason(reason)) for reason in found.get("because", ())
    ]
    print_table([">", ""] if rows else [], rows, f"{found['verdict']}: {found['detail']}")


def item_id(client: Service, text: str, must_exist: bool = False) -> str:
    """The text itself if it is an id, or else the one item with that title."""
    found = client.call("GET", "/v1/search", q=text)
    if found["is_id"]:
        return text
    # Part of a title will do, unless the text looks like an id that is simply not known yet.
    partial = [] if any(map(str.isdigit, text)) and " " not in text else found["matches"]
    matches = [match for match in found["matches"] if match["exact"]] or partial
    if len(matches) > 1:
        listed = "; ".join(f"{match['item']} = {match['title']}" for match in matches)
        raise BadInput(f"{text!r} matches several items, so give an id: {listed}")
    if matches:
        say(f"Taking {text!r} to be item {matches[0]['item']}, {matches[0]['title']}")
        return matches[0]["item"]
    if must_exist:
        raise BadInput(f"no item has the id or title {text!r}")
    return text


def _item_ids(client: Service, texts: list[str] | None) -> list[str]:
    """Commas separate ids, unless the whole text names an item."""
    ids = []
    for text in texts or ():
        ids.append(item_id(client, text) if "," not in text or " " in text else text)
        if ids[-1] == text and "," in text:
            ids += map(str.strip, text.split(","))
    return ids


def show_list(
    found: dict[str, Any], as_json: bool = False, offset: int = 0, title: str = ""
) -> None:
    if as_json:
        return print_json(found)
    explained = any("because" in entry for entry in found["items"])
    rows = [
        (
            *(rank, entry["item"], entry["title"], f"{entry['score']:.3f}"),
            *([[_reason(reason) for reason in _main_reasons(entry)]] if explained else []),
        )
        for rank, entry in enumerate(found["items"], offset + 1)
    ]
    details = [found["source"], f"model {found['model']}" if found["model"] else "no model yet"]
    details += [f"variant {found['variant']}"] if "variant" in found else []
    columns = [">#", "item", "title", ">score", *(["because"] if explained else [])]
    print_table(columns, rows, title or ", ".join(details))


def _main_reasons(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The strongest, and the strongest that name the user's own items."""
    reasons = sorted(entry["because"], key=lambda reason: -reason["contribution"])
    own = [reason for reason in reasons if "item" in reason and reason["contribution"] > 0][:2]
    return own + [reason for reason in reasons if "item" not in reason][: 2 - bool(own)]


def _reason(reason: dict[str, Any]) -> str:
    if "item" not in reason:
        return reason["signal"]
    name = reason.get("title") or reason["item"]
    did = f"you rated {name} {reason['rating']:g}" if "rating" in reason else f"you had {name}"
    return f"{did} ({reason['signal']})"
