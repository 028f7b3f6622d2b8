"""`matinee evaluate`: score the lists on a file, with no service running."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matinee.cli.common import AsJson, Config, print_json, print_table, progress, say
from matinee.cli.compare import read_catalogue
from matinee.cli.file_options import ItemFiles, reads_files

if TYPE_CHECKING:
    from matinee.files import FileOptions
    from matinee.recommender.evaluation.metrics import Scores

_COLUMNS = ("Method", "History", ">Lists", ">Hit rate@10", ">NDCG@10", ">Coverage", ">Diversity")


@reads_files
def evaluate(
    options: "FileOptions",
    ratings: Annotated[Path, typer.Argument(help="A file of ratings or other events, with times.")],
    items: ItemFiles = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Replay a file in time order, and score the top ten that each user would have been shown.

    It learns the first 80% of the events, then asks for a list before a sample of the rest.
    """
    # Training multiplies small matrices, on which BLAS's threads only wait for each other.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from matinee.files import read_events
    from matinee.recommender.evaluation import metrics, runner
    from matinee.recommender.evaluation.protocol import Protocol
    from matinee.recommender.schema.event_table import NO_TIME
    from matinee.settings import load_settings

    model_config = load_settings(config)
    events = read_events(ratings, options, model_config.event_types, report=say)
    protocol = Protocol.of(events)
    replay = runner.start(protocol, read_catalogue(items or [], options), model_config)
    if (events.time == NO_TIME).any():
        say("Events without a time are replayed first, in a random order.")
    probes = len(protocol.probes)
    with progress("Lists to score", probes) as advance:
        lists = runner.replay(protocol, replay, advance)
    methods = {name: metrics.score(protocol, replay.content, own) for name, own in lists.items()}
    if as_json:
        return print_json({"events": len(events), "probes": probes, "methods": methods})
    print_table(_COLUMNS, _rows(methods))


def _rows(methods: "dict[str, Scores]") -> Iterator[list[str]]:
    for method, overall in methods.items():
        for history, scores in {"any": overall, **overall.by_history}.items():
            values = (scores.hit_rate, scores.ndcg, scores.coverage, scores.diversity)
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            yield [method if scores is overall else "", history, f"{scores.probes:,}", *cells]
