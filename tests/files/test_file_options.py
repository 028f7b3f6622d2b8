import subprocess
import sys
from pathlib import Path

import typer
from typer.testing import CliRunner

from matinee.cli.file_options import reads_files
from matinee.files import FileOptions
from matinee.recommender.schema.events import Scale


def test_a_command_gets_its_options_from_flags_and_the_environment():
    app, calls = typer.Typer(), []

    @app.command()
    @reads_files
    def load(path: Path, options: "FileOptions", wait: bool = False) -> None:
        calls.append((path, options, wait))

    arguments = ["a.csv", "--wait", "--scale", "0:10", "--columns", "user=Name, first,type="]
    result = CliRunner().invoke(app, arguments, env={"MATINEE_DATES": "day-first"})
    assert result.exit_code == 0, result.output
    columns = {"user": "Name, first", "type": ""}
    options = FileOptions(scale=Scale(0, 10), columns=columns, dates="day-first")
    assert calls == [(Path("a.csv"), options, True)]


def test_the_options_import_nothing_heavy():
    code = "import sys, matinee.cli.file_options; print({'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
