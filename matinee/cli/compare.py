"""`matinee compare`: score the rating predictors on a file, with no service running."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from matinee.cli.common import AsJson, Config, option, say
from matinee.cli.file_options import ItemFiles, reads_files
from matinee.recommender.schema.errors import BadInput

if TYPE_CHECKING:
    from matinee.files import FileOptions
    from matinee.recommender.comparison.runner import Machine
    from matinee.recommender.comparison.study import Progress
    from matinee.recommender.schema.items import Item


@reads_files
def compare(
    options: "FileOptions",
    ratings: Annotated[Path | None, typer.Argument(help="A file of ratings.")] = None,
    items: ItemFiles = None,
    methods: Annotated[
        list[str] | None,
        option("methods", "Default: every predictor. `all` adds Surprise's item KNNs.", "NAME,..."),
    ] = None,
    trials: Annotated[int, option("trials", "Random splits, or folds.", min=1, max=1000)] = 10,
    split: Annotated[
        Literal["random", "k-fold", "time"], option("split", "How the test rows are chosen.")
    ] = "random",
    genre_users: Annotated[
        int, option("genre-users", "Users sampled for genre relevance.", min=1)
    ] = 20,
    tune: Annotated[
        bool, option("tune", "Search settings on the training rows, and print them as config.")
    ] = False,
    target: Annotated[
        str | None, option("target", "With --items alone: the attribute to estimate.")
    ] = None,
    report: Annotated[
        Path | None, option("report", "Write a page of charts.", metavar="FILE.html")
    ] = None,
    jobs: Annotated[int | None, option("jobs", "Processes; by default one a core.", min=1)] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Score the rating predictors on a file of ratings.

    With --items alone, score how well an item's attributes predict its rating.
    """
    from matinee import files
    from matinee.recommender.comparison import data, study
    from matinee.recommender.predictors import registry
    from matinee.report import page, terminal
    from matinee.settings import load_settings

    if ratings is None and not items:
        raise BadInput("give a file of ratings, or a catalogue with --items")
    if ratings and target:
        raise BadInput("--target is for a catalogue alone; leave out the ratings file")
    _check_report(report, [path for path in (ratings, config, *(items or ())) if path])
    model_config = load_settings(config)
    registry.fitted_names(model_config)
    names = registry.chosen([name for text in methods or () for name in text.split(",")])
    catalogue = read_catalogue(items or [], options)
    if ratings is None:
        from matinee.recommender.content.estimate import score_estimates

        scored = score_estimates(catalogue, model_config, target)
        typer.echo((terminal.estimates_as_json if as_json else terminal.estimates_as_text)(scored))
        if report:
            _write(report, page.render_estimates(scored))
        return

    events = files.read_events(ratings, options, model_config.event_types, report=say)
    standing = data.standing_ratings(events, catalogue, model_config)
    plan = data.Plan(split, trials, genre_users)
    with _progress() as progress:
        result = study.compare(
            standing, names, model_config, plan, _machine(jobs), progress, tune, curves=bool(report)
        )
    if not result.methods:
        raise BadInput(next(iter(result.refused.values())))
    for reason in result.refused.values():
        say(f"Not scored: {reason}")
    typer.echo((terminal.as_json if as_json else terminal.as_text)(result))
    if report:
        _write(report, page.render(result, ratings.name))


def _check_report(report: Path | None, inputs: list[Path]) -> None:
    """Refuse a path that cannot be written before the comparison starts."""
    if report is None:
        return
    if report.is_dir() or not os.access(report if report.exists() else report.parent, os.W_OK):
        raise BadInput(f"cannot write the report to {report}; name a file in a folder that exists")
    if report.exists() and any(path.exists() and report.samefile(path) for path in inputs):
        raise BadInput(f"the report would overwrite the input {report}; give it another name")


def _write(report: Path, page: str) -> None:
    report.write_text(page, "utf-8", errors="replace")
    say(f"Wrote {report}")


def read_catalogue(paths: list[Path], options: "FileOptions") -> "list[Item]":
    import msgspec

    from matinee.files import read_items
    from matinee.recommender.schema.items import ItemPatch, patched

    return [patched(None, msgspec.convert(each, ItemPatch)) for each in read_items(paths, options)]


def _machine(jobs: int | None) -> "Machine":
    import joblib

    from matinee.memory import available_memory
    from matinee.recommender.comparison.runner import Machine

    return Machine(jobs or joblib.cpu_count(), available_memory(), time.process_time)


@contextmanager
def _progress() -> "Iterator[Progress]":
    """A bar on a terminal, and otherwise a line at each twentieth of the work."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Fitting", total=None)

        def show(method: str, done: int, total: int) -> None:
            bar.update(task, description=f"{done}/{total} {method}", completed=done, total=total)
            if bar.disable and done * 20 // total > (done - 1) * 20 // total:
                say(f"{done}/{total} {method}")

        yield show
