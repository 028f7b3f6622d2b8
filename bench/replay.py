"""The protocol of `matinee evaluate` through a running service, beside `evaluate` itself."""

import argparse
import json
from pathlib import Path

import numpy as np

from dev.service import Service
from matinee import upload
from matinee.client import CommandClient
from matinee.files import FileOptions, read_events
from matinee.recommender.evaluation.protocol import Protocol
from matinee.recommender.learning.validation import TOP, gains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("items", type=Path)
    arguments = parser.parse_args()
    protocol = Protocol.of(read_events(arguments.ratings, FileOptions()))
    events, lists = protocol.events, []
    numbers = {item: number for number, item in enumerate(events.item_ids)}
    lines = list(upload.event_lines(events, events.scale))

    # The protocol says when to retrain, so the service must not choose other moments.
    with Service(scale=str(events.scale), auto_retrain=False) as service:
        service.run("import", "--items", arguments.items, "--wait")
        client = CommandClient(service.url, None)
        for learn, retrain in protocol.steps():
            upload.send_lines(client, "/v1/events", lines[learn], lambda _: None)
            service.post("/v1/retrain" if retrain else "/v1/settle")
            if not retrain:
                user = events.user_ids[events.user[learn.stop]]
                found = service.get("/v1/recommendations", user=user, n=TOP)["items"]
                lists.append([numbers.get(entry["item"], -1) for entry in found])
        offline = service.run("evaluate", arguments.ratings, "--items", arguments.items, "--json")

    served = gains(np.array(lists, np.int32), protocol.answers).mean()
    evaluated = json.loads(offline.stdout)["methods"]["hybrid"]["ndcg"]
    print(
        f"NDCG@10: {served:.4f} over HTTP, {evaluated:.4f} offline ({served / evaluated - 1:+.1%})"
    )
