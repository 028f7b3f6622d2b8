"""import, export, backup and restore."""

import contextlib
import gzip
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matinee.atomic_write import replacing
from matinee.cli.common import (
    AsJson,
    Service,
    calls_service,
    option,
    print_json,
    print_toml,
    progress,
    say,
)
from matinee.cli.file_options import ItemFiles, reads_files
from matinee.recommender.schema.errors import BadInput

if TYPE_CHECKING:
    from matinee.files import FileOptions
    from matinee.recommender.schema.event_table import EventTable


@reads_files
@calls_service
def import_files(
    client: Service,
    options: "FileOptions",
    ratings: Annotated[
        Path | None, typer.Argument(help="A file of ratings or other events.")
    ] = None,
    items: ItemFiles = None,
    wait: Annotated[
        bool, option("wait", "Return once all is applied and its lists are written.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Load files into the service. If any row is bad, nothing is sent.

    --scale fixes the scale of a store with no ratings, and otherwise converts to the store's.
    """
    import msgspec

    from matinee.files import StoreScale, read_events, read_items
    from matinee.recommender.schema.events import EventType, Scale

    if not ratings and not items:
        raise BadInput("name a ratings file, or --items FILE, or both")
    status = client.call("GET", "/v1/status")
    with progress("Reading"):
        catalogue, events = read_items(items or [], options), None
        if ratings:
            types = msgspec.convert(status["types"], dict[str, EventType])
            store = StoreScale(Scale(*status["scale"]), status["scale_fixed"])
            events = read_events(ratings, options, types, store, say)
    expired = send(client, catalogue, events, wait)
    counts = {"ratings": len(events) - expired if events else 0, "items": len(catalogue)}
    if as_json:
        return print_json(counts | {"expired": expired} if expired else counts)
    typer.echo("Imported {ratings:,} ratings and {items:,} items.".format(**counts))


def send(client: Service, catalogue: list[dict], events: "EventTable | None", wait: bool) -> int:
    """Returns how many of the events were too old to keep."""
    import msgspec
    import numpy as np

    from matinee.recommender.schema.events import Scale
    from matinee.upload import event_lines

    expired = 0
    if catalogue:
        _upload(client, "items", map(msgspec.json.encode, catalogue), len(catalogue))
    if events:
        scale = events.scale
        if not np.isnan(events.rating).all():
            scale = Scale(*client.call("PUT", "/v1/facts", {"scale": scale})["scale"])
        if scale != events.scale:
            say(f"Converting ratings from {events.scale} to the store's scale, {scale}")
        # A user's events cost less together, and keep their order.
        events = events.take(np.argsort(events.user, kind="stable"))
        expired = _upload(client, "events", event_lines(events, scale), len(events))
    if wait:
        _settle(client)
    return expired


def _upload(client: Service, what: str, lines: Iterable[bytes], count: int) -> int:
    from matinee.upload import send_lines

    with progress(f"Sending {what}", count) as advance:
        expired = send_lines(client, f"/v1/{what}", lines, advance)
    if expired and expired == count:
        raise BadInput(f"all {count:,} events are older than `retention` allows, so none is kept")
    if expired:
        say(f"{expired:,} of the {count:,} events are older than `retention` allows: not kept")
    return expired


def _settle(client: Service) -> None:
    with progress("Writing lists"):
        client.call("POST", "/v1/settle")


@calls_service
def export(
    client: Service,
    output: Annotated[
        Path | None, option("output", "Write here, not to standard output.", "FILE", "-o")
    ] = None,
) -> None:
    """Print each user's current event for each item, as CSV that `import` reads."""
    with contextlib.ExitStack() as stack:
        target = sys.stdout.buffer
        if output:
            target = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        target.writelines(client.download("/v1/export"))


@calls_service
def backup(
    client: Service,
    file: Annotated[Path, typer.Argument(help="The file to write, such as matinee.backup.gz.")],
) -> None:
    """Save ratings, removals, catalogue and settings to one file."""
    from matinee.backup import Backup

    with replacing(file) as draft, progress("Backing up"):
        with gzip.open(draft, "wb", 1) as packed:
            packed.writelines(client.download("/v1/backup"))
        saved = Backup(draft, shown_as=file)
    typer.echo(f"Saved {saved.event_count:,} events and {saved.header.items:,} items to {file}.")


@calls_service
def restore(
    client: Service,
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
) -> None:
    """Load a backup into the service, merging it with whatever is there."""
    from matinee.backup import Backup

    saved = Backup(file)
    header, status = saved.header, client.call("GET", "/v1/status")
    scale = header.scale
    if scale and status["scale_fixed"] and [scale.low, scale.high] != status["scale"]:
        raise BadInput(f"the backup's scale is {scale}, and this store's differs: use an empty one")
    client.call("PUT", "/v1/facts", {"scale": scale, "types": header.types})
    _upload(client, "items", saved.items(), saved.patch_count)
    kept = saved.event_count - _upload(client, "events", saved.events(), saved.event_count)
    _settle(client)
    typer.echo(f"Restored {kept:,} events and {header.items:,} items.")
    present = client.call("GET", "/v1/settings")
    differing = {
        name: value for name, value in header.settings.items() if present.get(name) != value
    }
    if differing:
        say("The backup was made under other settings. To use them, put these in the config:")
        print_toml(differing)
