import gzip
import io
from datetime import UTC, datetime, time

import polars as pl
import pytest

from matinee.files import FileOptions, read_events
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import NO_TIME
from matinee.recommender.schema.events import DEFAULT_TYPES, EventType, Scale

HEAD = "user,item,rating,timestamp\n"
BODY = "42,007,4.5,1584181230\n43,b,3,1609574400\n"
PLAIN = HEAD + BODY
ROWS = [("42", "007", 4.5, 1584181230000, "rate"), ("43", "b", 3.0, 1609574400000, "rate")]
JSON_LINES = (
    '{"user": 42, "item": "007", "rating": 4.5, "timestamp": 1584181230}\n\n'
    '{"item": "b", "user": 43.0, "rating": "3", "timestamp": "2021-01-02T08:00:00Z", "x": [1]}\n'
)
SPELLINGS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "doubled carriage returns": PLAIN.replace("\n", "\r\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", "  "),
    "decimal comma": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
    "padded": PLAIN.replace(",", " , ").replace("b", "b\0"),
    "quoted": '"' + PLAIN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "space before a quote": PLAIN.replace(",b,", ', "b",'),
    "title and blank rows": "Ratings, 2021\n\n" + PLAIN.replace("\n", "\n \n,,,\n"),
    "empty last columns": PLAIN.replace("\n", ",,,\n"),
    "totals": PLAIN + "Total,,7.5,\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "joined files": PLAIN.replace("43", HEAD + "43"),
    "ids as floats": PLAIN.replace("42,", "42.0,"),
    "grouped digits": PLAIN.replace("1584181230", '"1,584,181,230"'),
    "other names": "Customer ID,Product_Id,Stars (1-5),Date Rated\n" + BODY,
    "an id before a title": "title,user,recipe_id,rating,ts\nx," + BODY.replace("\n4", "\ny,4"),
    "pandas index": f",{HEAD}0," + BODY.replace("\n4", "\n1,4"),
    "u.data": BODY.replace(",", "\t"),
    "ratings.dat": BODY.replace(",", "::"),
    "date beside time": "user,item,rating,date,time\n"
    "42,007,4.5,14/03/2020,10:20:30\n43,b,3,2/1/2021,8:00\n",
    "gzip": gzip.compress(PLAIN.encode()),
    "json lines": JSON_LINES,
    "json array": "[" + JSON_LINES.replace("\n\n", ",\n") + "]",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows(events, spelling):
    assert events(SPELLINGS[spelling]) == ROWS


def test_parquet_keeps_its_types(events):
    moments = pl.Series([datetime.fromtimestamp(row[3] / 1000, UTC) for row in ROWS])
    columns = {"user": [42.0, 43.0], "item": ["007", "b"], "rating": [4.5, 3], "x": [[1], []]}
    file = io.BytesIO()
    pl.DataFrame(columns | {"time": moments.dt.convert_time_zone("Asia/Tokyo")}).write_parquet(file)
    assert events(file.getvalue()) == ROWS


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(events, workbook):
    rows = [
        [],
        [None, "Ratings"],
        [None, "user", "item", "rating", "date"],
        [None, 42, "007", 4.5, datetime(2020, 3, 14, 10, 20, 30)],
        [None, "43", "b", "3", 1609574400],
    ]
    assert events(workbook(Notes=[["Read me"]], Empty=[], Data=rows)) == ROWS
    with pytest.raises(BadInput, match=r"row 6: the rating 'good'"):
        events(workbook(Data=[*rows, [None, 1, 1, "good"]]))
    with pytest.raises(BadInput, match="--sheet"):
        events(workbook(May=rows, June=rows[:4]))
    assert events(workbook(May=rows, June=rows[:4]), sheet="June") == ROWS[:1]


def test_a_workbook_keeps_long_ids_and_times_of_day(events, workbook):
    rows = [
        ["user", "item", "rating", "date", "time"],
        [123456789012345, 9780306406157, 4, datetime(2020, 3, 14), time(10, 20, 30)],
    ]
    assert events(workbook(Data=rows)) == [
        ("123456789012345", "9780306406157", 4, 1584181230000, "rate")
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "\n1,2,good,\n1,3,bad,\n", r"line 5: the rating 'good' .*\(1 other row is bad"),
        (HEAD + '1,"a\nb",4,\n1,2,n/a,\n', "line 4: the rating 'n/a' is not a number"),
        (HEAD + '1,"a\nb",4,\n1,12" LP,4,\n1,2,,\n', "line 5: the rating is missing"),
        ("Title\n\n" + PLAIN + ",2,4,\n", "line 6: the user is missing"),
        (PLAIN + "1,2,4,soon\n1,,4,\n", "line 4: the timestamp 'soon'"),
        ('user,item,"rating\n(1-5)"\n1,2,3\n1,2,x\n', "line 4: the rating 'x'"),
        ("// May\n" + JSON_LINES, "line 1: not one JSON object"),
        (PLAIN + "1,2,inf,\n", "line 4: the rating 'inf'"),
        (PLAIN + "1,2,1584181230,\n", "line 4: .* too large"),
        (PLAIN + "1,2,4,5,1584181230\n", "line 4: '1584181230' lies beyond"),
        (PLAIN + "1,2,4,5,,,x\n", "line 4: 'x' lies beyond"),
        (PLAIN + '1,"2,4,5\n1,2,3,4\n', "line 4: a quotation mark"),
        (PLAIN + "1,9.78031E+12,4,\n", "line 4: .* rounded by a spreadsheet"),
        (PLAIN + "1,#N/A,4,\n", "line 4: the item is missing"),
        (PLAIN + f"{'é' * 257},1,4,\n", "line 4: .* longer than 512 bytes"),
        (PLAIN.encode() + b"Jos\xe9,1,4,\n", "line 4: .* --encoding"),
        (PLAIN.encode("utf-16"), "line 1: .* --encoding"),
        (PLAIN.encode("utf-16-le"), "--encoding utf-16"),
        (JSON_LINES + '{"user": 1,\n', "line 4: not one JSON object"),
        (JSON_LINES + '{"user": 1, "rating": 2}\n', "line 4: the item is missing"),
        ("user,item,type\n1,2,wish\n", "line 2: the type 'wish'"),
        ("user,item\n1,2\n", "--type purchase"),
        ("who,what,rating\n1,2,3\n", "no user column among 'who', .* --columns user=NAME"),
        ("user,item,rating,rating\n1,2,3,4\n", "two rating columns"),
        (BODY + HEAD.replace("user", "userId"), "line 3: "),
        (" \n", "is empty"),
        (gzip.compress(PLAIN.encode())[:-9], "damaged gzip"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_line_and_the_cause(events, content, message):
    with pytest.raises(BadInput, match=message):
        events(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"cannot read .*gone\.csv"):
        read_events(tmp_path / "gone.csv", FileOptions())


def test_options_say_what_the_file_does_not(events):
    assert events(PLAIN.encode("utf-16"), encoding="utf-16") == ROWS
    named = {"user": "wer", "item": "was", "rating": "Note", "timestamp": "wann", "type": ""}
    assert events("Wer,Was,Note,Wann,type\n" + BODY, columns=named) == ROWS
    assert events("a,1\n", header=("item", "user"), type="view") == [
        ("1", "a", None, NO_TIME, "view")
    ]
    with pytest.raises(BadInput, match="no column 'wann'"):
        events(PLAIN, columns={"timestamp": "wann"})
    with pytest.raises(BadInput, match="not a known text encoding"):
        events(PLAIN, encoding="gzip")


def test_only_rated_types_keep_their_stars(events, write):
    content = "user,item,rating,type\n1,a,4,\n1,b,0,View\n1,c,,unrate\n1,d,NA,\n"
    assert [(row[2], row[4]) for row in events(content, type="click", scale=Scale(1, 5))] == [
        (4, "rate"),
        (None, "view"),
        (None, "unrate"),
        (None, "click"),
    ]
    types = {**DEFAULT_TYPES, "review": EventType(3, "rating")}
    table = read_events(write("user,item,rating,type\n1,a,2,review\n"), FileOptions(), types)
    assert (table.type_names, table.rating.tolist()) == (["review"], [2])


def test_ids_stay_as_written(events):
    ids = ["042", "NA", "null", "'Tis", "2.0", "2.1", "1e5", '12" LP']
    assert [row[1] for row in events(HEAD + "".join(f"1,{id},4,\n" for id in ids))] == ids
    assert events('{"user": " 1.0", "item": "\'=a", "rating": 1}')[0][:2] == (" 1.0", "'=a")


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([2, 5], "1:5"),
        ([1, 3.5], "0.5:5"),
        ([0, 1], "0:1"),
        ([0, 4], "0:5"),
        ([3, 9], "1:10"),
        ([0, 7], "0:10"),
        ([-9.5, 8], "-10:10"),
        ([20, 85], "0:100"),
        ([3, 250.5], "3:251"),
        ([250], "0:250"),
    ],
)
def test_the_scale_is_inferred(write, ratings, scale):
    path = write(HEAD + "".join(f"1,1,{rating},\n" for rating in ratings))
    assert str(read_events(path, FileOptions()).scale) == scale


def test_a_given_scale_is_enforced(events):
    assert len(events(HEAD + "1,1,0.1,\n1,2,4.3,\n", scale=Scale(0.1, 4.3))) == 2
    with pytest.raises(BadInput, match=r"line 2: the rating '4.5' is outside the scale 1:4"):
        events(PLAIN, scale=Scale(1, 4))
