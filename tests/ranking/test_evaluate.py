import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from matinee.cli.evaluate import evaluate
from matinee.recommender.evaluation import metrics, runner
from matinee.recommender.evaluation.protocol import NEWCOMER, NEXT, SIMILAR, UNSEEN, VISIT, Protocol
from matinee.recommender.learning.validation import ndcg
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from tests.ranking.worlds import MINUTE, START, fans, films, table


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    kinds = [1, 3, 3.5, 5, "like", "dislike", "purchase", "view"]
    draws = random.integers([150, 400, len(kinds), 50], size=(1500, 4))
    events = [
        (f"u{u // 3 + t}", f"i{i}", kinds[k], START + t * 12 * MINUTE) for u, i, k, t in draws
    ]
    return Protocol.of(table(events))


def test_probes_are_those_that_a_plain_walk_finds(mixed):
    events, had, last, known = mixed.events, {}, {}, {}
    expected, open_probes, histories, followed = {task: {} for task in mixed.tasks}, {}, [], []
    for at, (user, item, time) in enumerate(
        zip(events.user, events.item, events.time, strict=True)
    ):
        own, kind = had.setdefault(user, set()), events.type_names[events.type[at]]
        if not own:
            open_probes[NEWCOMER, user] = at
        elif time - events.time[last[user]] > 30 * MINUTE:
            open_probes[VISIT, user] = at
        if item not in own and (events.rating[at] >= 3.5 or kind in ("like", "purchase", "view")):
            asked = {task: open_probes.get((task, user), 0) for task in (NEWCOMER, VISIT)}
            if at >= 1200 and at % 2 == 0:
                asked |= {NEXT: at, SIMILAR: at * bool(own)}
                histories.append(len(own))
                followed += [events.item[last[user]]] if own else []
            for task, probe in asked.items():
                if probe >= 1200:
                    answer = item if known.get(item, at) < probe else UNSEEN
                    expected[task].setdefault(probe, []).append(answer)
        own.add(item)
        last[user], _ = at, known.setdefault(item, at)
    expected[NEWCOMER] = {probe: own[:3] for probe, own in expected[NEWCOMER].items()}
    assert (np.diff(events.time) >= 0).all()
    for task, (positions, _) in mixed.tasks.items():
        assert len(positions) > 5
        found = zip(positions.tolist(), map(list, mixed.answers(task)), strict=True)
        assert list(found) == sorted(expected[task].items())
    assert mixed.histories.tolist() == histories and mixed.followed.tolist() == followed
    assert UNSEEN in np.concatenate(mixed.answers(NEXT))


def test_steps_learn_each_event_once_and_never_the_probe_first(mixed):
    steps = list(mixed.steps())
    assert [step.learn.start for step in steps] == [0] + [step.learn.stop for step in steps[:-1]]
    assert [step.learn.stop for step in steps if step.retrain] == [1200, 1260, 1320, 1380, 1440]
    assert [step.learn.stop for step in steps if not step.retrain] == mixed.asked.tolist()
    assert steps[0].retrain


def test_ties_are_shuffled_the_same_way_each_time():
    tied = table([("ann", f"{n:03}", 5, START) for n in range(200)])
    order = Protocol.of(tied).events.item
    assert abs(np.corrcoef(order, tied.item)[0, 1]) < 0.2
    assert (order == Protocol.of(tied).events.item).all()


def test_metrics():
    protocol = Protocol.of(table(fans(60, each=30)))
    replay = runner.start(protocol, films(30), ModelConfig())
    lists = np.full((len(answers := protocol.answers(NEXT)), 10), -1, np.int32)
    lists[:, :3] = replay.state.items.find(["horror-1", "horror-2", "drama-1"])
    scores = metrics.score(protocol, NEXT, replay.content, lists)
    hits = [np.mean(np.concatenate(answers) == item) for item in lists[0, :3]]
    assert scores.hit_rate == pytest.approx(sum(hits)) and all(hits)
    assert scores.ndcg == pytest.approx(hits[0] + hits[1] / np.log2(3) + hits[2] / 2)
    # The titles of the first and the last share a word, which 4 of 120 have, beside one of 30.
    number, genre = np.log(121 / np.array([4.5, 30.5])) ** 2
    ones = number / (number + genre) / 2
    assert (scores.coverage, scores.diversity) == pytest.approx((3 / 120, 1 - (1 + 2 * ones) / 3))
    assert sum(group.probes for group in scores.by_history.values()) == scores.probes


def test_ndcg_of_several_answers_and_later_ratings():
    lists, answers = np.array([[7, 8, 9], [7, 8, -1]]), [np.array([9, 7]), np.arange(5, 20)]
    second = 1 / np.log2(3)
    assert ndcg(lists, answers) == pytest.approx(
        [1.5 / (1 + second), (1 + second) / (1.5 + second)]
    )

    past = [(f"old{n}", item, 5, START) for n in range(160) for item in "abc"]
    stars = {"a": 5, "b": 1, "c": 3}
    new = [(f"new{n}", i, s, START + 9 * n + s) for n in range(40) for i, s in stars.items()]
    protocol = Protocol.of(table(past + new))
    content = runner.start(protocol, [], ModelConfig()).content
    scores = metrics.score(protocol, NEWCOMER, content, np.tile([1, 0], (40, 1)))
    assert (scores.ndcg, scores.margin) == pytest.approx((second, 0))
    assert (scores.rated_low, scores.hit_rating) == (0.5, 3)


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
    printed = run(tmp_path, fans(10))
    assert "NDCG@10" in printed and "Newcomer: 2 lists\nToo few to score" in printed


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
