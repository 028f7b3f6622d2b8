import csv
import io

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from matinee.files import EventBatch, format_events
from matinee.recommender.schema.events import DEFAULT_TYPES

AWKWARD = ["NA", "null", "\\N", "#N/A", "42.0", "007", "1.2E+5", "Total", "user", "```", "a::b"]
pieces = st.sampled_from([*AWKWARD, *"'\",;|\n\r\t\0 =+-@\ufeff\xa0\x1f\u2028é猫"])
ids = st.lists(pieces | st.text(min_size=1, max_size=3), min_size=1, max_size=3).map("".join)
times = st.integers(0, 17 * 10**11) | st.sampled_from([0, 43_904_000, 20_200_314_000])
rated = st.tuples(ids, ids, st.floats(-1e6, 1e6, width=32), times, st.just("rate"))
unrated = st.tuples(ids, ids, st.none(), times, st.sampled_from([*DEFAULT_TYPES][1:]))


def export(*batches):
    def columns(rows):
        users, items, ratings, times, types = ([row[at] for row in rows] for at in range(5))
        return EventBatch(users, items, np.array(ratings, "f4"), np.array(times, "i8"), types)

    return b"".join(format_events(map(columns, batches)))


def test_numbers_are_written_in_their_shortest_form():
    first = [("1", "007", 4.3, 1537799250000, "rate"), ("1", "a,b", 4, 1537799250050, "rate")]
    assert export(first, [], [("=1+1", "'Tis", None, 5, "view")]).decode().splitlines() == [
        "user,item,rating,timestamp,type",
        "1,007,4.3,1537799250,rate",
        '1,"a,b",4,1537799250.050,rate',
        "'=1+1,'Tis,,0.005,view",
    ]


@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.lists(rated | unrated, max_size=12))
@example([])
@example([("a", "1", 2.0, 43_904_000, "rate"), ("Total", "1", 2.0, 43_904_000, "rate")])
@example([("a", "1", 2.0, 20_200_314_000, "rate")])
def test_an_export_holds_no_formula_and_reads_back_unchanged(events, rows):
    data = export(rows)
    assert events(data) == rows
    for user, item, *_ in csv.reader(io.StringIO(data.decode(), newline="")):
        assert user[0] not in "=+-@\t\r" and item[0] not in "=+-@\t\r"
