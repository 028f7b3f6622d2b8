"""Rating columns that hold something else, and columns of counts."""

import re
import shlex

import numpy as np
import pytest

from matinee.files import FileOptions, StoreScale, read_events
from matinee.files.columns import parse_roles
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import DEFAULT_SCALE, Scale

EMPTY, RATED = StoreScale(DEFAULT_SCALE, False), StoreScale(DEFAULT_SCALE, True)
OUT_OF_TEN = StoreScale(Scale(0, 10), True)
PLAYS = [12, 45, 3, 70, 18, 1200, 25, 1]
ZEROS = [0, 8, 0, 0, 6, 0, 9]
ANY_STORE = pytest.mark.parametrize("store", [None, EMPTY, RATED], ids=["none", "empty", "rated"])


@pytest.fixture
def remarks():
    return []


@pytest.fixture
def table(write, remarks):
    """The events of a file with these cells after each row's user and item."""

    def table(cells, store=None, name="rating", **options):
        rows = "".join(f"u{at},i{at},{cell}\n" for at, cell in enumerate(cells))
        path = write(f"user,item,{name}\n{rows}")
        return read_events(path, FileOptions(**options), store=store, report=remarks.append)

    return table


@pytest.fixture
def read(table):
    """Each event's stars, or else its type."""

    def read(*arguments, **options):
        found = table(*arguments, **options)
        pairs = zip(found.rating.tolist(), found.type, strict=True)
        return [found.type_names[kind] if np.isnan(stars) else stars for stars, kind in pairs]

    return read


@pytest.mark.parametrize("store", [None, EMPTY])
@pytest.mark.parametrize("cells", [[1, "1.0"], [5] * 6, [40] * 6])
def test_one_value_says_took_part(read, remarks, store, cells):
    assert read(cells, store) == ["like"] * len(cells)
    assert re.search(r"'rating' is always \d+, .* rows read as `like` events", remarks[0])
    assert read(cells, store, type="purchase") == ["purchase"] * len(cells)


def test_equal_ratings_stay_ratings_where_something_says_so(read, remarks):
    assert read([1] * 6, EMPTY, scale=Scale(1, 5)) == [1] * 6
    assert read([1] * 6, EMPTY, type="rate") == [1] * 6
    assert read(["1,rate"] * 200, EMPTY, "rating,type") == [1] * 200
    assert read([2, 2], EMPTY) == [2, 2]
    assert read([1], EMPTY) == [1]
    for follow_up in [1, 1], [4] * 30, [1, 2, 1, 1, 2, 1]:
        assert read(follow_up, RATED) == follow_up
    assert read([0, 1], OUT_OF_TEN) == [0, 1]
    assert not remarks


def test_one_value_in_doubt(read):
    for cells, store in ([1] * 6, RATED), ([0] * 6, None), ([0.5] * 6, EMPTY), ([-1] * 6, EMPTY):
        with pytest.raises(BadInput, match=r"is always .* --type like .* --scale"):
            read(cells, store)
        assert read(cells, store, type="like") == ["like"] * 6
    assert read([1] * 100, RATED) == ["like"] * 100


def test_ones_beside_blanks_are_likes(read):
    assert read([1, "", 1], type="view") == ["like", "view", "like"]


@pytest.mark.parametrize("store", [EMPTY, RATED])
def test_thumbs_need_no_scale(read, store):
    assert read([1, -1, -1], store) == ["like", "dislike", "dislike"]
    assert read([1, 0, 0], store, zero="rating") == ["like", "dislike", "dislike"]
    assert read([1, 0, 0], store, scale=Scale(0, 1)) == [1, 0, 0]


def test_thumbs_are_the_ends_of_their_own_scale(read, table):
    assert table([1] + [-1] * 9).scale == Scale(-1, 1)
    assert read([1] + [0] * 9, StoreScale(Scale(0, 1), True)) == [1] + [0] * 9


@ANY_STORE
def test_zeros_and_ones_are_in_doubt(read, store):
    cells = [1, 0, 0, 0, 1]
    with pytest.raises(BadInput, match=r"--zero rating .* --zero unrated .* count=rating"):
        read(cells, store)
    assert read(cells, store, zero="unrated") == ["like", "view", "view", "view", "like"]
    assert read(cells, store, columns={"count": "rating"}, type="purchase") == ["purchase"] * 2


@ANY_STORE
@pytest.mark.parametrize("name", ["plays", "Play Count", "listen_count", "Qty", "weight", "rating"])
def test_counts_are_plays(table, read, remarks, store, name):
    found = table([0, *PLAYS], store, name)
    assert (found.type_names, len(found)) == (["play"], 8)
    assert np.isnan(found.rating).all()
    assert [found.item_ids[at] for at in found.item] == found.item_ids
    assert found.user_ids == [f"u{at}" for at in range(1, 9)]
    assert [remark.partition(": ")[2] for remark in remarks] == [
        f"{name!r} holds counts, not ratings: 8 of 9 rows read as `play` events",
        f"{name!r} is 0 or less: 1 of 9 rows left out",
    ]
    assert read(PLAYS, store, name, type="purchase") == ["purchase"] * 8


@ANY_STORE
def test_no_scale_turns_counts_into_dislikes(read, store):
    as_rating, scale = {"rating": "plays"}, Scale(0, 1200)
    assert read(PLAYS, store, "plays", columns=as_rating) == ["play"] * 8
    assert read(PLAYS, store, "plays", columns=as_rating, scale=scale) == ["play"] * 8
    assert read(PLAYS, store, "plays", scale=scale) == ["play"] * 8
    with pytest.raises(BadInput, match="--columns count=rating"):
        read(PLAYS, store, scale=scale)
    assert read(PLAYS, store, scale=scale, type="rate") == PLAYS


def test_a_count_gives_way_to_a_type_and_to_a_rating(read):
    cells = ["purchase,2", "purchase,0", "purchase,-1", "view,0", "cart,", "unrate,0", ",3"]
    assert read(cells, name="type,quantity") == ["purchase", "view", "cart", "unrate", "play"]
    assert read(["view,0", "view,x"], name="type,count") == ["view"]
    assert read(["4,0", "2,many", ",7"], name="rating,count") == [4, 2, "play"]
    assert read([0, "2 kg"], name="weight", type="purchase") == ["purchase"] * 2
    assert read([0, 1], name="plays", columns={"count": ""}, type="view") == ["view"] * 2
    assert read(['"1,234"', 0.5], name="n", columns={"count": "n"}) == ["play"] * 2
    for cell, cause in ("often", "'often' is not a number"), ("", "is missing"):
        with pytest.raises(BadInput, match=f"line 3: the count {cause}"):
            read([1, cell], name="plays")


@ANY_STORE
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 1, 2, 1, 3, 1, 1, 5, 2, 1] * 3, "are dislikes: correct .* --columns count=rating"),
        ([4, 5, 99, 3, 4, 5], r"reaches 99 \(line 4\)"),
        ([0.5, 2.1, 310.4, 12.5, 1.2, 40], "--columns count=rating"),
        ([12, 15, 20, 9, 17], "--scale 0:20"),
    ],
)
def test_nearly_all_dislikes_are_refused(read, store, cells, message):
    with pytest.raises(BadInput, match=message):
        read(cells, store)


@ANY_STORE
def test_a_panned_item_does_not_put_the_ratings_in_doubt(read, store):
    for stars in [0.5] * 30 + [5, 4.5], [1] * 30 + [2, 4, 5]:
        assert read(stars, store) == stars


def test_stars_are_not_taken_for_the_bottom_of_a_wider_scale(read):
    stars = [5, 4, 5, 3] * 25
    with pytest.raises(BadInput, match="--scale 1:5"):
        read(stars, OUT_OF_TEN)
    assert read(stars, OUT_OF_TEN, scale=Scale(0, 10)) == stars


@ANY_STORE
@pytest.mark.parametrize("scale", [None, Scale(0, 10), Scale(1, 10)])
def test_a_pile_of_zeros_is_in_doubt(read, store, scale):
    with pytest.raises(BadInput, match=r"0 in 4 of 7 rows, far .* --zero unrated.* --zero rating"):
        read(ZEROS, store, scale=scale)


def test_zeros_are_what_the_option_says(table, read, remarks):
    assert read(ZEROS, zero="rating") == ZEROS
    assert read([f"{stars},rate" for stars in ZEROS], OUT_OF_TEN, "rating,type") == ZEROS
    assert not remarks
    assert read(ZEROS, zero="unrated") == [stars or "view" for stars in ZEROS]
    assert remarks[0].endswith("0 in 'rating' means unrated: 4 of 7 rows read as `view` events")
    assert table(ZEROS, zero="unrated").scale == Scale(1, 10)
    assert read([0, 7, 7], zero="unrated", type="purchase") == ["purchase", 7, 7]
    assert read(["0,rate", "7,rate"], name="rating,type", zero="unrated") == ["view", 7]


def test_other_marks_of_no_rating(read):
    with pytest.raises(BadInput, match=r"off the scale 0\.5:5: give --zero unrated if"):
        read([4, 0, 3], EMPTY)
    cells = [stars or -1 for stars in ZEROS]
    with pytest.raises(BadInput, match="is -1 in 4 of 7 rows"):
        read(cells)
    assert read(cells, zero="unrated") == [stars or "view" for stars in ZEROS]


@pytest.mark.parametrize(
    "shares", [[1] * 11, [12, 4, 3, 3, 3, 4, 5, 7, 12, 15, 32], [1, 9, 9, 20, 30, 60, *[99] * 5]]
)
def test_real_ratings_from_zero_are_read_without_a_word(read, remarks, shares):
    stars = np.repeat(np.arange(11), np.array(shares) * 3).tolist()
    assert read(stars) == read(stars, OUT_OF_TEN) == stars
    assert not remarks


@ANY_STORE
def test_advice_never_turns_counts_into_nearly_all_dislikes(table, store):
    def follow(counts, options):
        try:
            found = table(counts, store, **options)
        except BadInput as error:
            # Left out are the two options by which a user insists on dislikes.
            advice = re.findall(r"(--(?!zero rating|type rate).*?)(?: if | \(|$)", str(error))
            assert advice, error
            for words in map(shlex.split, advice):
                more = dict(zip((word[2:] for word in words[::2]), words[1::2], strict=True))
                if "scale" in more:
                    own = more["scale"].replace("LOW:HIGH", f"0:{max(counts)}")
                    more["scale"] = Scale.parse(own)
                if "columns" in more:
                    more["columns"] = parse_roles(more["columns"])
                follow(counts, options | more)
        else:
            low, high = found.scale.low, found.scale.high
            assert np.mean(found.rating < low + 0.4 * (high - low)) < 0.8, options

    rng = np.random.default_rng(0)
    for _ in range(40):
        counts = rng.lognormal(rng.uniform(-1, 4), rng.uniform(0.3, 2), rng.integers(20, 300))
        follow((counts.astype(int) + rng.integers(2)).tolist(), {})
