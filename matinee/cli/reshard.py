"""reshard."""

from typing import Annotated

import typer

from matinee.cli.common import AsJson, Config, print_json, progress
from matinee.cli.serve import Data, Namespace, RedisUrl


def reshard(
    shards: Annotated[int, typer.Argument(help="The new number of shards, up to 256.")],
    redis: RedisUrl = None,
    data: Data = None,
    namespace: Namespace = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Give the store more shards. Stop every matinee process first.

    If it is interrupted, run it again, or let the next `matinee serve` finish it.
    """
    from matinee.settings import load_settings

    settings = load_settings(config, shards=shards, redis=redis, data=data, namespace=namespace)
    from matinee.service.reshard import reshard as run

    with progress("Moving users") as advance:
        done = run(settings, advance)
    if as_json:
        return print_json(done)
    if done.before == shards:
        return typer.echo(f"The store has {shards} shards already.")
    typer.echo(
        f"The store has {shards} shards, up from {done.before}. Set `shards = {shards}`, and start"
        " the service."
    )
