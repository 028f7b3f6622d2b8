import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.files import FileOptions, read_events
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import NO_TIME
from matinee.recommender.schema.events import DAY_MS, milliseconds

MOMENT = 1584224430000  # 2020-03-14 22:20:30 UTC
MIDNIGHT = 1584144000000


@pytest.fixture(scope="module")
def times(events):
    def times(*cells, **options):
        body = "".join(f'1,1,4,"{cell}"\n' for cell in cells)
        return [row[3] for row in events("user,item,rating,timestamp\n" + body, **options)]

    return times


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2020/03/14 22:20:30", MOMENT),
        ("14/03/2020 22:20:30", MOMENT),
        ("14.03.2020, 22:20", MOMENT - 30_000),
        ("3/14/20 10:20:30 PM", MOMENT),
        ("3/14/2020 12:00 a.m.", MIDNIGHT),
        ("March 14th, 2020 at 10:20:30pm", MOMENT),
        ("Sat, 14 Mar 2020 17:20:30 -0500", MOMENT),
        ("Sat Mar 14 22:20:30 UTC 2020", MOMENT),
        ("14/Mar/2020:23:20:30 +0100", MOMENT),
        ("2020-03-14 22:20:30.25 UTC", MOMENT + 250),
        ("20200314T222030Z", MOMENT),
        ("14-Mar-20", MIDNIGHT),
        ("14 Sept 2020", MIDNIGHT + 184 * DAY_MS),
        ("2020-Mar-14 0:00 AM", MIDNIGHT),
        ("2020-03-14 23:20:30 GMT+1", MOMENT),
        ("2020年3月14日", MIDNIGHT),
        ("20200314", MIDNIGHT),
        ("1.58422443E+09", MOMENT),
        ("", NO_TIME),
        ("NaT", NO_TIME),
    ],
)
def test_usual_spellings(times, cell, expected):
    assert times(cell) == [expected]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("2020-02-30", "not a date"),
        ("2020-03-14 25:00", "not a date"),
        ("2020-03-14 10:00 EST", "not a date"),
        ("10:20", "not a date"),
        ("March 2020", "not a date"),
        ("2020-123", "not a date"),
        ("1.2.3", "not a date"),
        ("14/03/2020 10:10:60", "not a date"),
        ("14/03/2020 13:10 PM", "not a date"),
        ("-5", "before 1970"),
        ("1969-12-31", "before 1970"),
        ("2999-01-01", "more than a day ahead"),
        ("1e300", "more than a day ahead"),
        ("01/02/2020", "--dates day-first or --dates month-first"),
        ("43904.5", "--dates spreadsheet or --dates unix"),
    ],
)
def test_refusals(times, cell, cause):
    with pytest.raises(BadInput, match=f"line 2: .*{cause}"):
        times(cell)


def test_the_column_or_an_option_settles_the_order_of_day_and_month(times):
    february, january = milliseconds("2020-02-01"), milliseconds("2020-01-02")
    assert times("01/02/2020", "14/03/2020") == [february, MIDNIGHT]
    assert times("01/02/2020", "03/14/2020") == [january, MIDNIGHT]
    assert times("01/02/2020", dates="month-first") == [january]
    assert times("01/02/2020", dates="day-first") == times("01.02.2020") == [february]
    with pytest.raises(BadInput, match="--dates"):
        times("14/03/2020", "03/14/2020")


@pytest.mark.parametrize(("ahead", "others"), [(1, 0), (1, 3), (2, 199)])
def test_a_few_rows_ahead_take_the_present_time(write, ahead, others):
    rows = "1,1,view,2150-01-01\n" * ahead + "1,1,view,2020-03-14\n" * others
    path, notes, start = write("user,item,type,timestamp\n" + rows), [], int(time.time() * 1000)
    read = read_events(path, FileOptions(), report=notes.append).time.tolist()
    assert all(start <= each <= time.time() * 1000 for each in read[:ahead])
    assert read[ahead:] == [MIDNIGHT] * others
    assert notes == [
        f"{path}: the timestamp is more than a day ahead: "
        f"{ahead} of {ahead + others} rows given the present time"
    ]


def test_many_rows_ahead_or_one_after_2200_refuse_the_file(times):
    with pytest.raises(BadInput, match=r"line 2: .* a day ahead \(1 other row is bad too\)"):
        times(*["2150-01-01"] * 2, *["2020-03-14"] * 198)
    with pytest.raises(BadInput, match=r"line 2: .*after the year 2200"):
        times("2200-01-02", *["2020-03-14"] * 200)


def test_rows_less_than_a_day_ahead_keep_their_time(times):
    soon = int(time.time() * 1000) + DAY_MS // 2
    assert times(soon, soon) == [soon, soon]


def test_small_numbers(times):
    assert times("43904.5", dates="spreadsheet") == [MIDNIGHT + 43_200_000]
    assert times("43904.5", dates="unix") == [43_904_500]
    assert times(1, 43904) == [1000, 43_904_000]
    assert times(20200314, 20200399, 20200400)[0] == 20_200_314_000


zones = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
moments = st.datetimes(
    datetime(1974, 1, 1), datetime(2025, 1, 1), timezones=st.none() | st.just(UTC) | zones
).map(lambda moment: moment.replace(microsecond=moment.microsecond // 1000 * 1000))
stamps = (
    st.integers(10**8, 17 * 10**8)
    | st.integers(10**11, 17 * 10**11)
    | st.floats(1e8, 1.7e9)
    | st.builds(datetime.isoformat, moments, st.sampled_from("T "))
    | moments.map(lambda moment: moment.date().isoformat())
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(stamps, min_size=1, max_size=20))
def test_a_file_and_a_record_agree_on_every_timestamp(times, cells):
    assert times(*cells) == [milliseconds(cell) for cell in cells]
