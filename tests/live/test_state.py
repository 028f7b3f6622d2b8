import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.live.consistency import missing_neighbours
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import CUT_ROW, ONE, RECORD
from matinee.recommender.numeric.top_k import top
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DAY_MS, DEFAULT_SCALE, DEFAULT_TYPES
from tests.live import oracle

ITEMS = [f"i{number}" for number in range(12)]
KINDS = [*DEFAULT_TYPES, *["rate"] * 8, "unrate", "unrate", "forget"]


def merge(state, events):
    records = np.zeros(len(events), RECORD)
    for field, values in zip(
        ("time", "recorded", "partition", "offset"),
        zip(*(event[0] for event in events), strict=True),
        strict=True,
    ):
        records[field] = values
    records["item"] = state.add_items([event[2] for event in events])
    records["type"] = [state.event_types.number(event[3]) for event in events]
    records["rating"] = [event[4] if event[3] == "rate" else np.nan for event in events]
    state.event_types.complete(records)
    state.merge(state.add_users([event[1] for event in events]), records)


def dense_rows(state, items):
    rows = np.zeros((3, len(items), len(items)), np.int64)
    for x, item in enumerate(items):
        for entry in state.row(state.items.numbers[item]):
            y = items.index(state.items.ids[entry["item"]])
            rows[:, x, y] = entry["sum"], entry["after"], entry["count"]
    return rows


def assert_equals_oracle(state, events, items):
    lines = oracle.timelines(events)
    found = {
        user: [(e["time"], state.items.ids[e["item"]], e["weight"]) for e in state.timeline(number)]
        for user, number in state.users.numbers.items()
    }
    assert {user: line for user, line in found.items() if line} == lines
    assert state.totals["users"] == len(lines)
    stats = state.item_stats[state.items.find(items)]
    for item, stat in zip(items, stats, strict=True):
        own = [event for line in lines.values() for event in line if event[1] == item]
        assert stat["count"] == len(own)
        assert stat["squares"] == sum(int(event[2] ** 2 * ONE + 0.5) for event in own)
        assert stat["first_time"] == min((event[0] for event in own), default=0)
    trends = np.c_[state.trends()[state.items.find(items)], stats["interest"]] / ONE
    np.testing.assert_allclose(trends, oracle.trends(events, items), atol=1e-4)
    return np.array(oracle.pair_sums(lines, items, state.model_config.window))


@st.composite
def deliveries(draw):
    """Events, and the same events shuffled, repeated and cut into batches."""
    fields = st.tuples(
        st.integers(0, 9).map(lambda step: step * 45_000 + step // 4 * 4 * DAY_MS),
        st.integers(0, 1),
        st.integers(0, 1),
        st.sampled_from("ab"),
        st.sampled_from(ITEMS),
        st.sampled_from(KINDS),
        st.sampled_from([0.5, 2.0, 3.5, 5.0]),
    )
    rows = draw(st.lists(fields, min_size=10, max_size=60))
    events = [((*row[:3], offset), *row[3:]) for offset, row in enumerate(rows)]
    sent = draw(st.permutations(events + draw(st.lists(st.sampled_from(events), max_size=15))))
    size = draw(st.sampled_from([1, 3, 100]))
    return events, [sent[start : start + size] for start in range(0, len(sent), size)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(deliveries(), st.sampled_from([1, 3, 25]))
def test_any_order_and_repetition_gives_the_plain_result(delivery, window):
    events, batches = delivery
    state = State(ModelConfig(window=window), DEFAULT_SCALE)
    state.add_items(ITEMS)
    for batch in batches:
        merge(state, sorted(batch, key=lambda event: event[1]))
        dense_rows(state, ITEMS)  # so that the next batch has rows and trends to keep up
        state.trends()
    expected = assert_equals_oracle(state, events, ITEMS)
    np.testing.assert_array_equal(dense_rows(state, ITEMS), expected)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(deliveries())
def test_a_cut_row_holds_exact_entries_and_recomputes_to_the_strongest(delivery):
    events, batches = delivery
    followed, fresh = (State(ModelConfig(row_size=3), DEFAULT_SCALE) for _ in range(2))
    followed.add_items(ITEMS)
    fresh.add_items(ITEMS[::-1])
    for batch in batches:
        merge(followed, batch)
        dense_rows(followed, ITEMS)
    merge(fresh, events)
    expected = assert_equals_oracle(followed, events, ITEMS)
    for state in followed, fresh:
        rows = dense_rows(state, ITEMS)
        np.testing.assert_array_equal(rows, expected * (rows[2] > 0))

    norms = np.sqrt(fresh.item_stats["squares"][fresh.items.find(ITEMS)] + 1e-9)
    strength = expected[0] / np.outer(norms, norms) * expected[2] / (expected[2] + 10)
    kept = strength * (dense_rows(fresh, ITEMS)[2] > 0)
    np.testing.assert_allclose(np.sort(kept)[:, -3:], np.sort(strength)[:, -3:])


def test_long_histories_with_a_moving_now():
    rng = np.random.default_rng(0)
    items = [str(number) for number in range(150)]
    kinds = ["rate"] * 300 + ["view", "unrate"] * 20 + ["forget"]
    events = [
        (
            (int(rng.integers(400)) * 2_000_000, 0, 0, offset),
            str(rng.integers(8)),
            str(rng.choice(items)),
            str(rng.choice(kinds)),
            rng.integers(1, 11) / 2,
        )
        for offset in range(2000)
    ]
    state = State(ModelConfig(row_size=100), DEFAULT_SCALE)
    state.add_items(items)
    for start in range(0, len(events), 20):
        merge(state, events[start : start + 20])
        state.trends()
        for item in range(len(items)):
            state.row(item)
    expected = assert_equals_oracle(state, events, items)
    rows = dense_rows(state, items)
    assert (state.item_stats["row"] == CUT_ROW).any()
    np.testing.assert_array_equal(rows, expected * (rows[2] > 0))


def test_a_very_long_history_counts_for_less_as_it_grows_and_more_as_it_shrinks():
    events = [((n * 1000, 0, 0, n), "bot", str(n), "view", 0) for n in range(9000)]
    unrates = [((10**7, 0, 0, n), "bot", str(n), "unrate", 0) for n in range(4000, 9000)]
    state = State(ModelConfig(), DEFAULT_SCALE)
    for batch, share in (events[:4096], 1), (events[4096:], 1 / 4), (unrates, 1):
        merge(state, batch)
        nearest = state.row(0)[state.row(0)["item"] == 1]
        assert nearest["sum"] == int(share * ONE / 16 / np.log(np.e + 1 / 60) + 0.5)
        assert state.item_stats["interest"][0] == share * ONE / 4


def visits(first, count, partner):
    """Of three items each: half pair A with the partner."""
    rng, events = np.random.default_rng(first), []
    for number in range(first, first + count):
        items = [f"x{item}" for item in rng.choice(3000, 3, replace=False)]
        items[:2] = ["A", partner] if number % 2 else items[:2]
        events += [
            ((number * 10**5 + k, 0, 0, k), f"v{number}", item, "view", 0)
            for k, item in enumerate(items)
        ]
    return events


def test_a_popular_item_gains_a_new_neighbour_and_a_stale_row_is_noticed():
    followed = State(ModelConfig(), DEFAULT_SCALE)

    def send(events):
        merge(followed, events)
        return [
            followed.items.ids[item] for item in followed.row(followed.items.numbers["A"])["item"]
        ]

    def missing():
        return [
            followed.items.ids[i] for i in missing_neighbours(followed, followed.items.numbers["A"])
        ]

    assert send(visits(0, 2000, "B"))[0] == "B"
    for first in range(2000, 10_000, 100):
        row = send(visits(first, 100, "C"))
    assert row[0] == "C"

    # Too few to pass a tenth of the row, and enough to be among the nearest.
    assert "D" not in send(visits(10_000, 40, "D"))
    assert "D" in missing()
    waiting = followed.outdated_rows(drifted_only=True)
    while len(waiting):
        waiting = followed.recompute_rows(waiting, 1000)
    assert not missing()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 1.0, 2.0, 3.0])), st.integers(0, 12))
def test_top_is_a_stable_sort_cut_short(values, k):
    scores = np.array(values, float)
    order = np.argsort(-scores, kind="stable")
    assert top(scores, k).tolist() == order[np.isfinite(scores[order])][:k].tolist()
