"""status, retrain, models, experiments, verify, forget and rescale."""

import time
from typing import Annotated, Any

import typer

from matinee.cli.common import (
    AsJson,
    Service,
    User,
    calls_service,
    option,
    plain,
    print_json,
    print_table,
    progress,
)
from matinee.recommender.schema.errors import MatineeError


@calls_service
def status(client: Service, as_json: AsJson = False) -> None:
    """Show counts, lag and the model in use."""
    found = client.call("GET", "/v1/status")
    if as_json:
        return print_json(found)
    scale = "{:g} to {:g}".format(*found["scale"])
    rows = [
        *((name, f"{found[name]:,}") for name in ("users", "items", "ratings", "rejected", "lag")),
        ("settled", "yes" if found["settled"] else "no"),
        ("model", found["model"] or "none yet"),
        ("scale", scale if found["scale_fixed"] else f"{scale}, until the first rating fixes it"),
        *([("problem", found["scale_problem"])] if found["scale_problem"] else []),
        ("redis", found["redis"]),
        ("kafka", found["kafka"] or "none: embedded"),
        ("processes", [f"{p['name']} ({', '.join(p['roles'])})" for p in found["processes"]]),
    ]
    print_table(["", ""], rows)


@calls_service
def retrain(client: Service, as_json: AsJson = False) -> None:
    """Train a model now, and wait until it is in use or was turned down."""
    with progress("Training"):
        report = client.call("POST", "/v1/retrain")
    if as_json:
        return print_json(report)
    outcome = "is in use" if report["accepted"] else "was turned down"
    typer.echo(
        f"Model {report['version']} {outcome}, after {report['seconds']:.1f} s: {report['reason']}"
    )


@calls_service
def models(
    client: Service,
    rollback: Annotated[
        bool, option("rollback", "Go back to the model before the one in use.")
    ] = False,
    use: Annotated[int | None, option("use", "Put this kept model in use.", "VERSION")] = None,
    as_json: AsJson = False,
) -> None:
    """List trained models with their scores, or roll back."""
    if rollback or use is not None:
        found = client.call("POST", "/v1/rollback", version=use)
    else:
        found = client.call("GET", "/v1/models")
    if as_json:
        return print_json(found)
    if not found["models"]:
        return typer.echo("No model has been trained yet.")
    scores = list(dict.fromkeys(name for report in found["models"] for name in report["scores"]))
    rows = [
        (
            report["version"],
            _state(report),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(report["trained"])),
            *(_figure(report["scores"].get(name), ".4g") for name in scores),
            report["reason"],
        )
        for report in found["models"]
    ]
    print_table([">version", "state", "trained", *(f">{name}" for name in scores), "reason"], rows)


def _state(report: dict[str, Any]) -> str:
    states = {"in_use": "in use", "kept": "kept", "failed": "failed", "accepted": "dropped"}
    return next((state for flag, state in states.items() if report[flag]), "turned down")


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


@calls_service
def experiments(client: Service, as_json: AsJson = False) -> None:
    """Show each variant's hit rate, with a 95% interval by user."""
    found = client.call("GET", "/v1/experiments")
    if as_json:
        return print_json(found)
    if not found["variants"]:
        return typer.echo("No experiment is running. Name variants under [variants] in the config.")
    rows = [
        (
            *(each["variant"], f"{each['users']:,}", f"{each['events']:,}"),
            _figure(each["hit_rate"], ".1%"),
            "" if each["low"] is None else f"{each['low']:.1%} to {each['high']:.1%}",
            each["verdict"],
        )
        for each in found["variants"]
    ]
    print_table(["variant", ">users", ">events", ">hit rate", "95% interval", "verdict"], rows)


@calls_service
def verify(
    client: Service,
    log: Annotated[
        bool, option("log", "Also replay Kafka's topics and compare the profiles.")
    ] = False,
    repair: Annotated[bool, option("repair", "Repair what differs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check what is served against the stored profiles. Fails if anything is left different."""
    with progress("Verifying"):
        verdict = client.call("POST", "/v1/verify", log=log, repair=repair)
    found, shown = verdict["found"], verdict["differences"]
    if as_json:
        print_json(verdict)
    else:
        for difference in shown:
            typer.echo(plain(difference))
        if found > len(shown):
            typer.echo(f"... and {found - len(shown):,} more")
        if verdict["ok"]:
            typer.echo(f"Repaired {found:,} differences." if found else "No differences.")
    if not verdict["ok"]:
        advice = "are left after repair" if repair else "found; --repair fixes them"
        raise MatineeError(f"{verdict['remaining']:,} differences {advice}")


@calls_service
def forget(client: Service, user: User, as_json: AsJson = False) -> None:
    """Erase a user's history, without asking, and wait until it is gone."""
    absent = client.call("DELETE", "/v1/users", user=user)
    if as_json:
        return print_json(absent | {"forgotten": None} if absent else {"forgotten": user})
    typer.echo(f"Nothing was stored under {user!r}." if absent else f"Forgot {plain(user)}.")


@calls_service
def rescale(
    client: Service,
    scale: Annotated[str, typer.Argument(metavar="LOW:HIGH", help="The right scale, as in 1:10.")],
    as_json: AsJson = False,
) -> None:
    """Correct the store's scale, and take in the ratings that the old one refused.

    Stored ratings keep their values. Only Kafka keeps refused ones: without it, send them again.
    """
    from matinee.recommender.schema.events import Scale

    wanted = Scale.parse(scale)
    with progress("Rescaling"):
        found = client.call("POST", "/v1/rescale", {"scale": wanted})
    if as_json:
        return print_json(found)
    typer.echo(f"The scale is {wanted}. Took in {found['recovered']:,} refused ratings.")
