"""The command line. Commands import what is heavy only when they run."""

import sys
from collections.abc import Callable

import typer

from matinee.cli import asking, compare, doctor, evaluate, moving, operating, serving
from matinee.cli.common import say
from recommender.errors import MatineeError

app = typer.Typer(
    help="A streaming recommender: ratings in through Kafka, lists out of Redis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Run": {"demo": serving.demo, "serve": serving.serve},
    "Ask": {
        "recommend": asking.recommend,
        "similar": asking.similar,
        "predict": asking.predict,
        "why": asking.why,
    },
    "Move data": {
        "import": moving.import_files,
        "export": moving.export,
        "backup": moving.backup,
        "restore": moving.restore,
        "forget": operating.forget,
    },
    "Operate": {
        "status": operating.status,
        "doctor": doctor.doctor,
        "retrain": operating.retrain,
        "models": operating.models,
        "experiments": operating.experiments,
        "verify": operating.verify,
        "rescale": operating.rescale,
        "config": serving.show_config,
        "compile": serving.compile_kernels,
    },
    "Measure offline": {"evaluate": evaluate.evaluate, "compare": compare.compare},
}
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        # A scale such as -10:10 is no option.
        lenient = {"ignore_unknown_options": name == "rescale"}
        app.command(name, rich_help_panel=panel, context_settings=lenient)(command)


def main() -> None:
    try:
        app(prog_name="matinee")
    except MatineeError as error:
        say(f"matinee: {error}")
        sys.exit(1)
