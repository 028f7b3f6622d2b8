import pytest

from matinee.recommender.content.search import find_titles
from matinee.recommender.schema.items import Item
from tests.content.plain import film, indexed

TITLES = {
    "matrix": "Matrix, The (1999)",
    "reloaded": "Matrix Reloaded, The (2003)",
    "amelie": "Amélie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    "seven": "Seven (a.k.a. Se7en) (1995)",
    "heat95": "Heat (1995)",
    "heat72": "Heat (1972)",
    "the-heat": "Heat, The (2013)",
    "rings": "Lord of the Rings, The: The Two Towers (2002)",
    "avventura": "Avventura, L' (1960)",
    "2049": "Blade Runner 2049 (2017)",
    "1917": "1917 (2019)",
    "dollar": "$ (1971)",
    "ran": "乱",
}


@pytest.fixture
def content():
    ratings = [(0, "heat95", 4), (1, "heat95", 4), (0, "reloaded", 3), (0, "no-entry", 3)]
    return indexed([film(name, title) for name, title in TITLES.items()], ratings)


@pytest.mark.parametrize(
    ("text", "exact", "others"),
    [
        ("the MATRIX", ["matrix"], ["reloaded"]),
        ("Matrix", ["matrix"], ["reloaded"]),
        ("Matrix, The (1999)", ["matrix"], []),
        ("matr", [], ["reloaded", "matrix"]),
        ("amelie", ["amelie"], []),
        ("Le fabuleux destin d’Amelie Poulain", ["amelie"], []),
        ("se7en", ["seven"], []),
        ("heat", ["heat95", "heat72"], ["the-heat"]),
        ("heat 1972", ["heat72"], []),
        ("Heat (1980)", [], []),
        ("The Lord of the Rings: The Two Towers", ["rings"], []),
        ("L'Avventura", ["avventura"], []),
        ("blade runner 2049", ["2049"], []),
        ("1917", ["1917"], []),
        ("$", ["dollar"], []),
        ("乱", ["ran"], []),
        ("  ", [], []),
        ("atrix", [], []),
    ],
)
def test_titles_are_found_as_people_type_them(content, text, exact, others):
    found = [(match.item, match.exact) for match in find_titles(content, text, 10)]
    assert found == [(item, True) for item in exact] + [(item, False) for item in others]


def test_search_follows_edits(content):
    assert len(find_titles(content, "heat", 2)) == 2
    edits = [film("heat95", "Heat", hidden=True), Item("heat72", deleted=True), film("new", "Heat")]
    content.state.put_items(edits)
    assert [match.item for match in find_titles(content, "heat", 5)] == ["new", "the-heat"]
    assert find_titles(indexed(), "heat", 5) == []
