import csv
import io
import json
from datetime import date

import polars as pl
import pytest

from matinee.files import FileOptions, read_items
from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


MOVIES = table(
    ["movieId", "title", "genres"],
    [1, "Harbour, The (1995)", "Crime|Drama"],
    [2, "1917", "(no genres listed)"],
)
HARBOUR = {"item": "1", "title": "Harbour, The (1995)", "year": 1995}
LINKS = "movieId,imdbId,tmdbId\n1,0011111,2\n2,0022222,\n"
TMDB = table(
    (
        *("budget", "genres", "homepage", "id", "overview", "poster_path", "release_date", "title"),
        *("vote_average", "vote_count", "belongs_to_collection", "original_title", "status"),
    ),
    (
        *(0, json.dumps([{"id": 80, "name": "Crime"}, {"id": 9, "name": "Noir"}]), "www.a.example"),
        *(2, "Boats, rain | fog.", "/p.jpg", "1994-12-15", "The Harbour", 7.5, 120),
        *(str({"id": 4, "name": "Harbour's Tales"}), "Le Port", "Released"),
    ),
    [900, "[]", "", 1, "", "", "", "Unlinked", 0, 0, "", "", "Released"],
)
CREW = [
    {"department": "Directing", "job": "Director", "name": "Director A"},
    {"department": "Writing", "job": "Screenplay", "name": "Writer A"},
    {"department": "Sound", "job": "Mixer", "name": "Mixer A"},
]
CREDITS = table(
    ["movie_id", "title", "cast", "crew"],
    [2, "The Harbour", json.dumps([{"character": "Pilot", "name": "Actor A"}]), json.dumps(CREW)],
)
IMDB = (
    "tconst\ttitleType\tprimaryTitle\toriginalTitle\tisAdult\tstartYear\tendYear\truntimeMinutes"
    '\tgenres\ntt0011111\tmovie\t"Harbour\tPort\t0\t1995\t\\N\t81\tCrime,War\n'
    'tt0033333\tshort\tTide"\tTide\t0\t\\N\t\\N\t\\N\t\\N\n'
)


def test_movielens_csv_and_dat(items):
    expected = [
        HARBOUR | {"attributes": {"genres": ["Crime", "Drama"]}},
        {"item": "2", "title": "1917"},
    ]
    assert items(MOVIES) == items(MOVIES, LINKS) == expected
    dat = "1::Harbour, The (1995)::Crime|Drama\n2::1917::\n"
    assert items(dat) == items(dat, header=("user", "item", "rating")) == expected


def test_u_item_is_latin_1_with_a_flag_for_each_genre(write):
    line = "7|Misère (1995)|01-Jan-1996||http://a.example/7|0|1|" + "0|" * 16 + "1\n"
    assert read_items([write(line.encode("latin-1"), "u.item")], FileOptions()) == [
        {
            "item": "7",
            "title": "Misère (1995)",
            "year": 1995,
            "attributes": {"genres": ["Action", "Western"]},
        }
    ]


def test_tags_gather_under_their_item(items):
    tags = 'userId,movieId,tag,timestamp\n5,1,"slow, wet",9\n6,1,1984,9\n7,1,1984,9\n'
    assert items(tags) == [{"item": "1", "attributes": {"tags": ["slow, wet", "1984"]}}]
    many = "".join(f"5,1,t{at},9\n" for at in [*range(3000), 2999])
    kept = items(tags + many)[0]["attributes"]["tags"]
    assert len(kept) == limits.VALUES_PER_ATTRIBUTE and "t2999" in kept


@pytest.mark.parametrize("order", [1, -1])
def test_files_merge_through_links_in_any_order(items, order):
    harbour, other = items(*[MOVIES, LINKS, TMDB, CREDITS, IMDB][::order])
    assert sorted(harbour["attributes"].pop("genres")) == ["Crime", "Drama", "Noir", "War"]
    assert harbour == HARBOUR | {
        "attributes": {
            "overview": "Boats, rain | fog.",
            "vote_average": 7.5,
            "vote_count": 120,
            "collection": "Harbour's Tales",
            "cast": ["Actor A"],
            "director": ["Director A"],
            "writers": ["Writer A"],
            "type": "movie",
            "adult": False,
            "runtime": 81,
        }
    }
    assert other == {"item": "2", "title": "1917"}


def test_ids_of_different_numberings_are_never_mixed(items):
    with pytest.raises(BadInput, match=r"TMDb ids, .* give links\.csv too"):
        items(MOVIES, TMDB)
    assert [record["item"] for record in items(LINKS, TMDB)] == ["1"]


def test_tmdb_and_imdb_stand_alone(items):
    harbour, unlinked = items(TMDB, CREDITS)
    assert (harbour["item"], harbour["year"]) == ("2", 1994)
    assert harbour["attributes"]["cast"] == ["Actor A"]
    assert unlinked["attributes"] == {"budget": 900, "vote_count": 0}
    assert [(each["item"], each["title"]) for each in items(IMDB)] == [
        ("tt0011111", '"Harbour'),
        ("tt0033333", 'Tide"'),
    ]


def test_imdb_joins_any_file_that_has_its_ids(items):
    tmdb = "id,imdb_id,original_title,cast\n2,tt0011111,Port,Actor A|Actor B\n"
    for files, item in [
        (("0011111::Port (1995)::Crime\n", IMDB), "0011111"),
        ((tmdb, IMDB), "2"),
        ((IMDB, tmdb), "tt0011111"),
    ]:
        record = items(*files)[0]
        assert (record["item"], record["attributes"]["runtime"]) == (item, 81)


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        ("price", ["1,234.50", "2,000", "NA"], [1234.5, 2000, None]),
        ("price", ["1.234,5 €", "2.000 €"], [1234.5, 2000]),
        ("runtime", ["142 min", "90 min"], [142, 90]),
        ("size", ["10", "12", "XL"], [10, 12, "XL"]),
        ("format", ["3D", "2D"], ["3D", "2D"]),
        ("zip", ["01234", "98765"], ["01234", "98765"]),
        ("country", ["NA", "N/A"], ["NA", None]),
        ("organic", ["TRUE", "false"], [True, False]),
        ("colours", ["red|blue", "red"], [["red", "blue"], ["red"]]),
        ("colours", ["['red', 'blue']", "[new]"], [["red", "blue"], "[new]"]),
        ("cast", ["A, Jr., B", "Zoe\u0308"], [["A, Jr.", "B"], ["Zoë"]]),
        ("category_id", ["12", "12"], ["12", "12"]),
        ("supplier_id", ["12", "13"], [None, None]),
        ("photo", ["https://a.example/1", "b.png"], [None, None]),
    ],
)
def test_attribute_values(items, column, cells, values):
    records = items(table(["sku", column], *enumerate(cells)))
    found = [record.get("attributes", {}).get(column) for record in records]
    assert json.dumps(found) == json.dumps(values)


def test_a_doubtful_number_takes_an_option(items):
    content = "id;weight\n1;1.250\n"
    with pytest.raises(BadInput, match=r"line 2: '1\.250' .* --decimal"):
        items(content)
    assert items(content, decimal="comma")[0]["attributes"] == {"weight": 1250}
    assert items(content, decimal="point")[0]["attributes"] == {"weight": 1.25}


def test_records_of_the_items_topic_pass_unchanged(items):
    records = [
        {"item": "1", "title": "A", "hidden": True, "attributes": {"Odd Id": "12", "old": None}},
        {"item": "2", "deleted": True},
    ]
    assert items("\n".join(map(json.dumps, records))) == records


def test_typed_formats(items, workbook):
    record = {"id": 1, "name": "A", "released": date(1995, 1, 2), "genres": ["X"], "price": 2.5}
    expected = [
        {"item": "1", "title": "A", "year": 1995, "attributes": {"genres": ["X"], "price": 2.5}}
    ]
    parquet = io.BytesIO()
    pl.DataFrame([record]).write_parquet(parquet)
    book = workbook(
        Ratings=[["user", "item", "rating"], [1, 1, 4]],
        Items=[list(record), (record | {"genres": "X"}).values()],
    )
    assert items(parquet.getvalue()) == items(book) == expected
    assert items(json.dumps(record, default=str)) == expected


def test_a_guarded_title_loses_only_its_guard(items):
    records = items("id,title\n'=1,'=SUM(A1)\n2,'Til Dawn\n")
    assert records == [{"item": "=1", "title": "=SUM(A1)"}, {"item": "2", "title": "'Til Dawn"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MOVIES + ",Nameless,\n", "line 4: the id is missing"),
        (MOVIES + "3,Fog, The (1980),Horror\n", "line 4: 'Horror' lies beyond"),
        (MOVIES + f"3,{'x' * 2001},\n", "line 4: the item '3' .*title"),
        ("id,year\n1,soon\n", "line 2: the year 'soon'"),
        ("id,price\n1,2\n2,about 3\n", "line 3: the price 'about 3'"),
        ("id,hidden\n1,maybe\n", "line 2: `hidden` is 'maybe'"),
        ('id,cast\n1,"[{""name"": ""A"\n', "line 2: .* not a complete list"),
        (f"id,plot\n1,{'word ' * 110_000}\n", "line 2: .* larger than"),
        ("user,item,rating\n1,2,3\n", "without --items"),
        ("title,genres\nA,B\n", "--columns id=NAME"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(items, content, message):
    with pytest.raises(BadInput, match=message):
        items(content)
