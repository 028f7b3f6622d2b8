"""How long other users wait while one user has 100,000 ratings, or everyone rates one item."""

import argparse
import threading
import time
from collections.abc import Callable
from itertools import count, cycle

from bench.figures import heading, percentiles, row, seconds_of
from dev.service import Service
from matinee.cli.demo import film_ratings
from matinee.cli.import_export import send
from matinee.client import CommandClient

_MANY, _AT_ONCE, _SECONDS, _PAUSE = 100_000, 10_000, 10, 0.02


def _beside(service: Service, users: list[str], load: Callable[[int], dict]) -> str:
    """The time for a rating to reach its user's lists, while `load` makes 50 events a second."""
    until, times = time.monotonic() + _SECONDS, []

    def press() -> None:
        for number in count():
            if time.monotonic() > until:
                return
            service.post("/v1/events", load(number))
            time.sleep(_PAUSE)

    pressing = threading.Thread(target=press)
    pressing.start()
    for number, user in enumerate(cycle(users)):
        if time.monotonic() > until:
            break
        event = {"user": user, "item": str(1 + number % 50), "rating": 4}
        times.append(seconds_of(lambda e=event: service.post("/v1/events", e, wait=True)))
    pressing.join()
    return percentiles(times)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    catalogue, events = film_ratings()
    cases: dict[str, Callable[[int], dict]] = {
        "One user has 100,000 ratings": lambda n: {"user": "heavy", "item": f"i{n}", "rating": 4},
        "100,000 users rate one item": lambda n: {"user": f"fan{n}", "item": "1", "rating": 4},
    }
    heading("A rating with `wait=true`, embedded, beside 50 other events a second")
    with Service(auto_retrain=False) as service:
        send(CommandClient(service.url, None), catalogue, events, wait=True)
        usual = _beside(
            service, events.user_ids, lambda n: {"user": str(n), "item": "2", "rating": 4}
        )
        for what, event in cases.items():
            for start in range(0, _MANY, _AT_ONCE):
                service.post("/v1/events", [event(n) for n in range(start, start + _AT_ONCE)])
            service.settle(600)
            row(what, _beside(service, events.user_ids, event), f"ordinary events: {usual}")
