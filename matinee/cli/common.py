"""What the commands share: options, finding the service, and printing."""

import contextlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:
    from matinee.client import CommandClient

# A string, so that only the commands that call a service import the client.
Service: TypeAlias = "CommandClient"


def option(name: str, text: str, metavar: str | None = None, *short: str, **more: Any) -> Any:
    variable = "MATINEE_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", *short, envvar=variable, metavar=metavar, help=text, **more)


Url = Annotated[str | None, option("url", "The service; by default http://127.0.0.1:8400.", "URL")]
ApiKey = Annotated[str | None, option("api-key", "The service's key, if it has one.", "KEY")]
Config = Annotated[Path | None, option("config", "A TOML file of settings.", "FILE")]
AsJson = Annotated[bool, option("json", "Print JSON.")]
User = Annotated[str, typer.Argument(help="A user's id.")]

Command = Callable[..., Any]

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def shared_options(make: Command, name: str) -> Callable[[Command], Command]:
    """Gives a command the options of `make`, and passes it the result as its parameter `name`."""
    shared = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]

        @wraps(command)
        def run(**arguments: Any) -> None:
            made = make(**{option: arguments.pop(option) for option in shared})
            command(**arguments, **{name: made})

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _connect(url: Url = None, api_key: ApiKey = None, config: Config = None) -> Service:
    from matinee.client import CommandClient
    from matinee.settings import load_settings

    settings = load_settings(config, url=url, api_key=api_key)
    return CommandClient(settings.url, settings.api_key or settings.read_key)


calls_service = shared_options(_connect, "client")


def plain(value: object) -> str:
    """Without control characters, which a terminal would act on."""
    return _CONTROLS.sub(" ", "" if value is None else str(value))


def say(text: str) -> None:
    """Progress and remarks go to standard error."""
    typer.echo(plain(text), err=True)


def print_json(value: object) -> None:
    import msgspec

    typer.echo(json.dumps(value, indent=2, default=msgspec.to_builtins))


def print_toml(settings: dict[str, Any]) -> None:
    import msgspec

    unset = "".join(f"# {name} is not set\n" for name, value in settings.items() if value is None)
    given = {name: value for name, value in settings.items() if value is not None}
    typer.echo(unset + msgspec.toml.encode(given).decode().rstrip())


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """A column whose name starts with > is right-aligned."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    if not console.is_terminal:
        console.width = 1000
    table = Table(box=None, pad_edge=False, show_header=any(columns), header_style="bold")
    for name in columns:
        justify: Any = "right" if name.startswith(">") else "left"
        table.add_column(name.removeprefix(">"), justify=justify, overflow="fold")
    for row in rows:
        cells = (cell if isinstance(cell, list) else [cell] for cell in row)
        table.add_row(*(Text("\n".join(map(plain, lines))) for lines in cells))
    if title:
        console.print(Text(plain(title), style="bold cyan"))
    console.print(table)


@contextlib.contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and one line anywhere else. Yields the function that advances it."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        say(what if total is None else f"{what}: {total:,}")
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns,
        console=console,
        disable=not console.is_terminal,
        transient=total is None,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(what, total=total)
        yield lambda count: bars.advance(task, count)
