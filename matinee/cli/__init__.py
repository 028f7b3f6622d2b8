"""The command line. Commands import what is heavy only when they run."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from matinee.cli import admin, compare, doctor, evaluate, import_export, query, reshard, serve
from matinee.cli.common import say
from matinee.recommender.schema.errors import MatineeError

app = typer.Typer(
    help="A streaming recommender: ratings in through Kafka, lists out of Redis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Run": {"demo": serve.demo, "serve": serve.serve},
    "Ask": {
        "recommend": query.recommend,
        "similar": query.similar,
        "predict": query.predict,
        "why": query.why,
    },
    "Move data": {
        "import": import_export.import_files,
        "export": import_export.export,
        "backup": import_export.backup,
        "restore": import_export.restore,
        "forget": admin.forget,
    },
    "Operate": {
        "status": admin.status,
        "doctor": doctor.doctor,
        "retrain": admin.retrain,
        "models": admin.models,
        "experiments": admin.experiments,
        "verify": admin.verify,
        "rescale": admin.rescale,
        "reshard": reshard.reshard,
        "config": serve.show_config,
        "compile": serve.compile_kernels,
    },
    "Measure offline": {"evaluate": evaluate.evaluate, "compare": compare.compare},
}
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        # A scale such as -10:10 is no option.
        lenient = {"ignore_unknown_options": name == "rescale"}
        app.command(name, rich_help_panel=panel, context_settings=lenient)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"matinee {version('matinee')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Print the version and exit.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    """The options that come before a command."""


def main() -> None:
    try:
        app(prog_name="matinee")
    except MatineeError as error:
        say(f"matinee: {error}")
        sys.exit(1)
