"""The protocol of `matinee evaluate` through a running service's HTTP calls."""

import argparse
from pathlib import Path

import numpy as np

from bench.quality import add_file_arguments
from dev.service import Service
from matinee import upload
from matinee.client import CommandClient
from matinee.files import FileOptions, read_events
from matinee.recommender.evaluation import metrics, runner
from matinee.recommender.evaluation.protocol import SIMILAR, Protocol
from matinee.recommender.learning.validation import TOP, ndcg
from matinee.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("items", type=Path, nargs="?")
    add_file_arguments(parser)
    arguments = parser.parse_args()
    settings, options = load_settings(arguments.config), FileOptions(columns=arguments.columns)
    protocol = Protocol.of(read_events(arguments.ratings, options, settings.event_types), settings)
    events, personal, similar = protocol.events, [], []
    numbers = {item: number for number, item in enumerate(events.item_ids)}
    lines, had = list(upload.event_lines(events, events.scale)), [set() for _ in events.user_ids]
    followed = dict(zip(protocol.tasks[SIMILAR].positions.tolist(), protocol.followed, strict=True))

    def listed(reply: dict) -> list[int]:
        return ([numbers.get(entry["item"], -1) for entry in reply["items"]] + [-1] * TOP)[:TOP]

    # The protocol says when to retrain, so the service must not choose other moments.
    with Service(scale=str(events.scale), auto_retrain=False) as service:
        client = CommandClient(service.url, None)
        client.call("PUT", "/v1/facts", {"types": settings.types})
        if arguments.items:
            service.run("import", "--items", arguments.items, "--wait")
        for learn, retrain in protocol.steps():
            for user, item in zip(events.user[learn], events.item[learn], strict=True):
                had[user].add(events.item_ids[item])
            path = "/v1/events" if retrain else "/v1/events?wait=true"
            upload.send_lines(client, path, lines[learn], lambda _: None)
            if retrain:
                service.post("/v1/settle")
                service.post("/v1/retrain")
                continue
            user = events.user[learn.stop]
            query = {"user": events.user_ids[user], "exclude": list(had[user]), "n": TOP}
            personal.append(listed(service.post("/v1/recommendations", query)))
            if learn.stop in followed:
                item = events.item_ids[followed[learn.stop]]
                similar.append(listed(service.get("/v1/similar", item=item, n=TOP)))

    lists = runner.by_task(protocol, {"hybrid": np.array(personal)})
    for task, own in (lists | {SIMILAR: {"hybrid": np.array(similar)}}).items():
        gains = ndcg(own["hybrid"], protocol.answers(task))
        margin = metrics.margin(gains, events.user[protocol.tasks[task].positions])
        print(f"{task}: NDCG@10 {gains.mean():.4f} ± {margin:.4f} on {len(gains):,} probes")
