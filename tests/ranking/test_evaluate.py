import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from matinee.cli.evaluate import evaluate
from matinee.recommender.evaluation import metrics, runner
from matinee.recommender.evaluation.protocol import Protocol
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from tests.ranking.worlds import START, fans, films, table


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    kinds = [1, 3, 3.5, 5, "like", "dislike", "purchase", "view"]
    draws = random.integers([150, 400, len(kinds), 50], size=(1500, 4))
    return Protocol.of(table([(f"u{u}", f"i{i}", kinds[k], START + t) for u, i, k, t in draws]))


def test_probes_are_those_that_a_plain_walk_finds(mixed):
    events, had, known, expected = mixed.events, {}, set(), []
    for at, (user, item) in enumerate(zip(events.user, events.item, strict=True)):
        own = had.setdefault(user, set())
        good = events.rating[at] >= 3.5 or events.type_names[events.type[at]] in (
            "like",
            "purchase",
        )
        if at >= 1200 and at % 2 == 0 and good and item not in own:
            expected.append((at, item if item in known else -2, len(own)))
        own.add(item)
        known.add(item)
    assert (np.diff(events.time) >= 0).all()
    assert list(zip(mixed.probes, mixed.answers, mixed.histories, strict=True)) == expected
    assert -2 in mixed.answers


def test_steps_learn_each_event_once_and_never_the_probe_first(mixed):
    steps = list(mixed.steps())
    assert [step.learn.start for step in steps] == [0] + [step.learn.stop for step in steps[:-1]]
    assert [step.learn.stop for step in steps if step.retrain] == [1200, 1260, 1320, 1380, 1440]
    assert [step.learn.stop for step in steps if not step.retrain] == mixed.probes.tolist()
    assert steps[0].retrain


def test_ties_are_shuffled_the_same_way_each_time():
    tied = table([("ann", f"{n:03}", 5, START) for n in range(200)])
    order = Protocol.of(tied).events.item
    assert abs(np.corrcoef(order, tied.item)[0, 1]) < 0.2
    assert (order == Protocol.of(tied).events.item).all()


def test_metrics():
    protocol = Protocol.of(table(fans(60, each=30)))
    replay = runner.start(protocol, films(30), ModelConfig())
    lists = np.full((len(protocol.probes), 10), -1, np.int32)
    lists[:, :3] = replay.state.items.find(["horror-1", "horror-2", "drama-1"])
    scores = metrics.score(protocol, replay.content, lists)
    hits = [np.mean(protocol.answers == item) for item in lists[0, :3]]
    assert scores.hit_rate == pytest.approx(sum(hits)) and all(hits)
    assert scores.ndcg == pytest.approx(hits[0] + hits[1] / np.log2(3) + hits[2] / 2)
    assert (scores.coverage, scores.diversity) == pytest.approx((3 / 120, 1 / 2))
    assert sum(group.probes for group in scores.by_history.values()) == scores.probes


def run(tmp_path, events, *arguments):
    app, path = typer.Typer(), tmp_path / "ratings.csv"
    app.command()(evaluate)
    path.write_text(
        "user,item,rating,timestamp\n" + "".join("{},{},{},{}\n".format(*e) for e in events)
    )
    return CliRunner().invoke(app, [str(path), *arguments], catch_exceptions=False).stdout


def test_the_command_finds_a_pattern(tmp_path):
    methods = json.loads(run(tmp_path, fans(200, each=60), "--json"))["methods"]
    assert methods["hybrid"]["ndcg"] > 1.5 * max(
        methods[name]["ndcg"] for name in ("trending", "popular")
    )
    assert "NDCG@10" in run(tmp_path, fans(10))


def test_it_finds_none_in_noise(tmp_path):
    """Were a probe learned before it is asked about, this would be far from chance."""
    draws = np.random.default_rng(0).integers([200, 300], size=(4000, 2))
    events = [(user, item, 5, START + k * 1000) for k, (user, item) in enumerate(draws)]
    assert (
        0.01 < json.loads(run(tmp_path, events, "--json"))["methods"]["hybrid"]["hit_rate"] < 0.07
    )


def test_nothing_to_score(tmp_path):
    with pytest.raises(BadInput, match="nothing to score"):
        run(tmp_path, [("ann", "a", 1, START)])
