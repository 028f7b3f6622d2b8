"""import, export, backup and restore."""

import contextlib
import gzip
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matinee.cli.common import AsJson, calls_service, option, print_json, progress, say
from matinee.cli.file_options import reads_files
from matinee.cli.serve import as_toml
from matinee.recommender.schema.errors import BadInput, MatineeError

if TYPE_CHECKING:
    from matinee.client import Client
    from matinee.files import FileOptions
    from matinee.recommender.schema.event_table import EventTable


@reads_files
@calls_service
def import_files(
    client: "Client",
    options: "FileOptions",
    ratings: Annotated[
        Path | None, typer.Argument(help="A file of ratings or other events.")
    ] = None,
    items: Annotated[
        list[Path] | None, option("items", "A catalogue file; repeat it to merge several.", "FILE")
    ] = None,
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
    send(client, catalogue, events, wait)
    counts = {"ratings": len(events) if events else 0, "items": len(catalogue)}
    if as_json:
        return print_json(counts)
    typer.echo("Imported {ratings:,} ratings and {items:,} items.".format(**counts))


def send(client: "Client", catalogue: list[dict], events: "EventTable | None", wait: bool) -> None:
    import numpy as np

    from matinee import upload
    from matinee.recommender.schema.events import Scale

    if catalogue:
        with progress("Sending items", len(catalogue)) as advance:
            upload.send_lines(client, "/v1/items", upload.item_lines(catalogue), advance)
    if events:
        scale = events.scale
        if not np.isnan(events.rating).all():
            scale = Scale(
                *client.call("PUT", "/v1/facts", json={"scale": [scale.low, scale.high]})["scale"]
            )
        if scale != events.scale:
            say(f"Converting ratings from {events.scale} to the store's scale, {scale}")
        # A user's events cost less together, and keep their order.
        events = events.take(np.argsort(events.user, kind="stable"))
        with progress("Sending ratings", len(events)) as advance:
            upload.send_lines(client, "/v1/events", upload.event_lines(events, scale), advance)
    if wait:
        _settle(client)


def _settle(client: "Client") -> None:
    with progress("Writing lists"):
        client.call("POST", "/v1/settle")


@calls_service
def export(
    client: "Client",
    output: Annotated[
        Path | None, option("output", "Write here, not to standard output.", "FILE", "-o")
    ] = None,
) -> None:
    """Print what stands for each user and item, as CSV that `import` reads."""
    with contextlib.ExitStack() as stack:
        target = sys.stdout.buffer
        if output:
            target = stack.enter_context(stack.enter_context(_replacing(output)).open("wb"))
        target.writelines(client.download("/v1/export"))


@calls_service
def backup(
    client: "Client",
    file: Annotated[Path, typer.Argument(help="The file to write, such as matinee.backup.gz.")],
) -> None:
    """Save ratings, removals, catalogue and settings to one file."""
    from matinee.backup import Backup

    with _replacing(file) as draft, progress("Backing up"):
        with gzip.open(draft, "wb", 1) as packed:
            packed.writelines(client.download("/v1/backup"))
        saved = Backup(draft, shown_as=file)
    typer.echo(f"Saved {saved.event_count:,} events and {saved.header.items:,} items to {file}.")


@calls_service
def restore(
    client: "Client",
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
) -> None:
    """Load a backup into the service, merging it with whatever is there."""
    import msgspec

    from matinee import upload
    from matinee.backup import Backup

    saved = Backup(file)
    header, status = saved.header, client.call("GET", "/v1/status")
    facts = msgspec.to_builtins({"scale": header.scale, "types": header.types})
    if header.scale and status["scale_fixed"] and list(facts["scale"]) != status["scale"]:
        raise BadInput(
            f"the backup's scale is {header.scale}, and this store's differs: use an empty one"
        )
    client.call("PUT", "/v1/facts", json=facts)
    with progress("Sending items", saved.patch_count) as advance:
        upload.send_lines(client, "/v1/items", saved.items(), advance)
    with progress("Sending events", saved.event_count) as advance:
        upload.send_lines(client, "/v1/events", saved.events(), advance)
    _settle(client)
    typer.echo(f"Restored {saved.event_count:,} events and {header.items:,} items.")
    present = client.call("GET", "/v1/settings")
    differing = {
        name: value for name, value in header.settings.items() if present.get(name) != value
    }
    if differing:
        say("The backup was made under other settings. To take them up, put these in the config:")
        typer.echo(as_toml(differing))


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A draft that only its owner can read, which takes the file's place once it is whole."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".matinee-") as folder:
            draft = Path(folder) / path.name
            draft.touch(mode=0o600)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise MatineeError(f"cannot write {path}: {error.strerror}") from None
