"""`matinee evaluate`: score the lists on a file, with no service running."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matinee.cli.common import AsJson, Config, print_json, print_table, progress, say
from matinee.cli.compare import read_catalogue
from matinee.cli.file_options import ItemFiles, reads_files

if TYPE_CHECKING:
    from matinee.files import FileOptions
    from matinee.recommender.evaluation.metrics import Scores
    from matinee.recommender.schema.items import Item

_FIGURES = {
    "hit_rate": "Hit rate@10",
    "ndcg": "NDCG@10",
    "margin": "±",
    "coverage": "Coverage",
    "diversity": "Diversity",
    "rated_low": "Rated low",
    "hit_rating": "Stars",
}


@reads_files
def evaluate(
    options: "FileOptions",
    ratings: Annotated[Path, typer.Argument(help="A file of ratings or other events, with times.")],
    items: ItemFiles = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Replay a file in time order, and score the top ten that each user would have been shown.

    It learns the first 80% of the events, then asks for next picks, return visits, newcomers' lists
    and similar items before a sample of the rest.
    """
    # Training multiplies small matrices, on which BLAS's threads only wait for each other.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from matinee.files import read_events
    from matinee.recommender.evaluation import metrics, runner
    from matinee.recommender.evaluation.protocol import NEXT, Protocol
    from matinee.recommender.schema.event_table import NO_TIME
    from matinee.settings import load_settings

    model_config = load_settings(config)
    events = read_events(ratings, options, model_config.event_types, report=say)
    protocol = Protocol.of(events, model_config)
    catalogue = read_catalogue(items or [], options)
    if model_config.text_model:
        catalogue = _with_text_vectors(catalogue, model_config.text_model)
    replay = runner.start(protocol, catalogue, model_config)
    if (events.time == NO_TIME).any():
        say("Events without a time are replayed first, in a random order.")
    with progress("Lists to score", len(protocol.asked)) as advance:
        lists = runner.replay(protocol, replay, lambda _: advance(1))
    tasks: dict[str, dict[str, Any]] = {
        task: {
            "probes": len(protocol.tasks[task].positions),
            "methods": {
                name: metrics.score(protocol, task, replay.content, own)
                for name, own in methods.items()
            },
        }
        for task, methods in lists.items()
    }
    if as_json:
        return print_json({"events": len(events), **tasks[NEXT], "tasks": tasks})
    for task, found in tasks.items():
        typer.echo(f"\n{task.replace('_', ' ').capitalize()}: {found['probes']:,} lists")
        if found["probes"] < metrics.FEWEST_PROBES:
            typer.echo(f"Too few to score: that takes {metrics.FEWEST_PROBES}.")
        else:
            _print_scores(found["methods"])


def _with_text_vectors(catalogue: "list[Item]", name: str) -> "list[Item]":
    from matinee.recommender.schema.items import ItemPatch, patched
    from matinee.text_model import VECTOR, TextModel, text_of

    model = TextModel(name)
    found: list[Item] = []
    with progress("Texts to embed", len(catalogue)) as advance:
        for entry in catalogue:
            vector = model.embed([text])[0] if (text := text_of(entry)) else None
            found.append(patched(entry, ItemPatch(entry.item, vectors={VECTOR: vector})))
            advance(1)
    return found


def _print_scores(methods: "dict[str, Scores]") -> None:
    shown = [name for name in _FIGURES if getattr(methods["hybrid"], name) is not None]
    rows = []
    for method, overall in methods.items():
        groups = {f"history {name}": own for name, own in overall.by_history.items()}
        groups |= overall.by_type if len(overall.by_type) > 1 else {}
        for label, scores in (method, overall), *((f"  {n}", own) for n, own in groups.items()):
            values = (getattr(scores, name) for name in shown)
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            rows.append([label, f"{scores.probes:,}", *cells])
    print_table(("Method", ">Lists", *(f">{_FIGURES[name]}" for name in shown)), rows)
