"""The lists of several agents behind an API process, and of a sampling trainer, beside one agent's.

Each deployment learns the first 80% of the events by time, and the rest in five steps. Before each
step, known users with picks still to come are asked, and all those picks are the right answers.
So the figures compare with each other, and not with those of `matinee evaluate`.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.deployment import Deployment, add_settings
from bench.figures import heading, row
from dev.redis import throwaway_redis
from dev.service import Service
from matinee import upload
from matinee.client import CommandClient
from matinee.files import FileOptions, read_events
from matinee.recommender.evaluation.protocol import RETRAINS, Protocol
from matinee.recommender.learning.validation import TOP, ndcg
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import COMMANDS, LIKED_WEIGHT

_LONE, _ALL_ROLES = "one agent", "agents,api,trainer"
# Similarity is to reach every process within this time.
_SPREAD_SECONDS = 5
_COMPARED_ITEMS, _RESAMPLES = 1000, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ratings", type=Path)
    parser.add_argument("items", type=Path, nargs="?")
    parser.add_argument("--probes", type=int, default=2000, help="the most users at each step")
    parser.add_argument(
        "--retrains",
        type=int,
        choices=range(RETRAINS + 1),
        default=1,
        help="train before this many of the steps (default: 1)",
    )
    add_settings(parser, "--sampled", "run one more lone agent, with this setting")


def measure(options: argparse.Namespace, settings: dict[str, Any]) -> None:
    protocol = Protocol.of(read_events(options.ratings, FileOptions()))
    plans: dict[str, tuple[list[str], dict[str, str]]] = {_LONE: ([_ALL_ROLES], {})}
    if options.agents > 1:
        plans[f"{options.agents} agents"] = [*["agents"] * options.agents, "api", "trainer"], {}
    if options.sampled:
        plans[", ".join(map("=".join, options.sampled))] = [_ALL_ROLES], dict(options.sampled)
    with ExitStack() as stack:
        url, scale = stack.enter_context(throwaway_redis()), str(protocol.events.scale)
        deployments = {
            name: stack.enter_context(
                Deployment(roles, redis=url, namespace=f"quality{n}", scale=scale, **settings | own)
            )
            for n, (name, (roles, own)) in enumerate(plans.items())
        }
        for deployment in deployments.values() if options.items else ():
            deployment.front.run("import", "--items", options.items, "--wait")
        users, scores = _replay(protocol, deployments, options)
        heading(f"{options.ratings}: {len(users):,} probes of {len(set(users)):,} users")
        for (name, kind), own in scores.items():
            _report(name, kind, np.array(users), np.array(own), np.array(scores[_LONE, kind]))
        _compare_neighbours(protocol, deployments, options.seed)


def _replay(
    protocol: Protocol, deployments: dict[str, Deployment], options: argparse.Namespace
) -> tuple[list[int], dict[tuple[str, str], list[float]]]:
    """The user of each probe, and its NDCG in each deployment, for each kind of list."""
    events, rng = protocol.events, np.random.default_rng(options.seed)
    lines = list(upload.event_lines(events, events.scale))
    users, scores, learned, picks = [], defaultdict(list), 0, _picks(events)
    for step, stop in enumerate(protocol.retrains.tolist()):
        learn = partial(_learn, lines[learned:stop], step < options.retrains)
        with ThreadPoolExecutor() as pool:
            list(pool.map(learn, deployments.values()))
        time.sleep(_SPREAD_SECONDS)
        learned, latest = stop, dict(zip(events.user[:stop].tolist(), range(stop), strict=True))
        answers = defaultdict(list)
        for pick in picks[picks >= stop].tolist():
            if (user := int(events.user[pick])) in latest:
                answers[user].append(events.item_ids[events.item[pick]])
        asked = rng.permutation(list(answers))[: options.probes].tolist()
        users += asked
        ids, repeats = [events.user_ids[u] for u in asked], [lines[latest[u]] for u in asked]
        for name, deployment in deployments.items():
            for kind, lists in _lists(deployment.front, ids, repeats).items():
                scores[name, kind] += map(_ndcg, lists, map(answers.get, asked))
        means = (f"{name}, {kind} {np.mean(own):.4f}" for (name, kind), own in scores.items())
        print(f"After {len(users):,} probes: {'; '.join(means)}", file=sys.stderr)
    return users, scores


def _picks(events: EventTable) -> np.ndarray:
    """The positions of users' first events for items, less low ratings and dislikes."""
    pairs = events.user.astype(np.int64) * len(events.item_ids) + events.item
    first = np.sort(np.unique(pairs, return_index=True)[1])
    disliked = np.isin(events.type_names, ["dislike", *COMMANDS])[events.type]
    disliked |= events.rating < LIKED_WEIGHT * events.scale.high
    return first[~disliked[first]]


def _learn(lines: list[bytes], retrain: bool, deployment: Deployment) -> None:
    api = deployment.front
    upload.send_lines(CommandClient(api.url, None), "/v1/events", lines, lambda _: None)
    deployment.settle()
    if retrain:
        report = api.post("/v1/retrain")
        assert not report["failed"], report
        print(f"{api.namespace}: {report['reason']}", file=sys.stderr)


def _lists(api: Service, users: list[str], repeats: list[bytes]) -> dict[str, list[dict]]:
    """A repeat of each user's latest event changes no profile, and has their list written now.

    Otherwise a stored list would depend on how far the sweep had come.
    """
    api.http.post("/v1/events?wait=true", content=b"\n".join(repeats)).raise_for_status()
    with api.redis() as client:
        stored = client.mget([f"{api.namespace}:recs:{user}" for user in users])
    return {
        "fresh": [api.get("/v1/recommendations", user=user, n=TOP) for user in users],
        "stored": [json.loads(raw) for raw in stored],
    }


def _ndcg(found: dict, answers: list[str]) -> float:
    items = [entry["item"] for entry in found["items"]] + [""] * TOP
    return ndcg(np.array([items[:TOP]]), [np.array(answers)])[0]


def _report(name: str, kind: str, users: np.ndarray, own: np.ndarray, lone: np.ndarray) -> None:
    what = f"NDCG@10 of {kind} lists: {name}"
    if name == _LONE:
        row(what, f"{own.mean():.4f}")
        return
    # A paired bootstrap. One user's probes go together, so it draws users.
    user = np.unique(users, return_inverse=True)[1]
    ours, theirs = np.bincount(user, own), np.bincount(user, lone)
    draws = np.random.default_rng(0).integers(len(ours), size=(_RESAMPLES, len(ours)))
    changes = ours[draws].sum(axis=1) / theirs[draws].sum(axis=1) - 1
    (low, high), ratio = np.percentile(changes, [2.5, 97.5]), own.sum() / lone.sum()
    beside = f"{ratio - 1:+.1%} on {_LONE} (95% interval {low:+.1%} to {high:+.1%})"
    row(what, f"{own.mean():.4f}", beside, ratio)


def _compare_neighbours(protocol: Protocol, deployments: dict[str, Deployment], seed: int) -> None:
    events = protocol.events
    rated = np.unique(events.item[: protocol.retrains[-1]])
    sample = np.random.default_rng(seed).permutation(rated)[:_COMPARED_ITEMS].tolist()

    def nearest(api: Service) -> list[set[str]]:
        ask = partial(api.get, "/v1/similar", by="ratings", n=TOP)
        found = (ask(item=events.item_ids[item])["items"] for item in sample)
        return [{entry["item"] for entry in own if entry.get("similarity")} for own in found]

    lone = nearest(deployments[_LONE].front)
    for name, deployment in deployments.items():
        if len(deployment.agents) > 1:
            pairs = zip(lone, nearest(deployment.front), strict=True)
            shares = [len(a & b) / max(len(a), len(b)) for a, b in pairs if a or b]
            what = f"An item's {TOP} nearest by ratings that {name} share with {_LONE}"
            row(what, f"{np.mean(shares):.1%}", f"over {len(shares):,} items")
