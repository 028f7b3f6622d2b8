"""`matinee evaluate`: score the lists on a file, with no service running."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matinee.cli.compare import _option, read_catalogue
from matinee.cli.file_options import reads_files

if TYPE_CHECKING:
    from matinee.files import FileOptions
    from recommender.evaluation.metrics import Scores


@reads_files
def evaluate(
    options: "FileOptions",
    ratings: Annotated[Path, typer.Argument(help="A file of ratings or other events, with times.")],
    items: Annotated[
        list[Path] | None, _option("items", "A catalogue file; repeat it for several.")
    ] = None,
    config: Annotated[Path | None, _option("config", "A TOML file of settings.")] = None,
    as_json: Annotated[bool, _option("json", "Print JSON.")] = False,
) -> None:
    """Replay a file in time order, and score the top ten that each user would have been shown.

    It learns the first 80% of the events, then asks for a list before a sample of the rest.
    """
    import msgspec
    from rich.console import Console
    from rich.progress import Progress

    from matinee.files import read_events
    from matinee.settings import load_settings
    from recommender.evaluation import metrics, replay
    from recommender.evaluation.protocol import Protocol
    from recommender.table import NO_TIME

    tuning = load_settings(config)
    events = read_events(ratings, options, tuning.event_types)
    protocol = Protocol.of(events)
    rerun = replay.start(protocol, read_catalogue(items or [], options), tuning)
    console, probes = Console(stderr=True), len(protocol.probes)
    if (events.time == NO_TIME).any():
        console.print("Events without a time are replayed first, in a random order.")
    console.print(f"Replaying {len(events):,} events, to score {probes:,} lists.", highlight=False)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training and ranking", total=probes)
        lists = replay.replay(protocol, rerun, lambda: bar.advance(task))
    methods = {name: metrics.score(protocol, rerun.content, own) for name, own in lists.items()}
    if as_json:
        typer.echo(
            msgspec.json.encode({"events": len(events), "probes": probes, "methods": methods})
        )
    else:
        _print(methods)


def _print(methods: "dict[str, Scores]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    figures = ("Lists", "Hit rate@10", "NDCG@10", "Coverage", "Diversity")
    table = Table(
        "Method",
        "History",
        *(Column(name, justify="right") for name in figures),
        box=box.SIMPLE_HEAD,
    )
    for method, overall in methods.items():
        for history, scores in {"any": overall, **overall.by_history}.items():
            values = (scores.hit_rate, scores.ndcg, scores.coverage, scores.diversity)
            cells = ("-" if value is None else f"{value:.4f}" for value in values)
            first = scores is overall
            table.add_row(
                method if first else "",
                history,
                f"{scores.probes:,}",
                *cells,
                style="bold" if first else None,
            )
        table.add_section()
    Console().print(table)
