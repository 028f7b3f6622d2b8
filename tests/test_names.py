import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_class_name_is_defined_twice():
    folders = ("matinee", "recommender", "store", "streams", "workers")
    sources = {path.resolve() for folder in folders for path in (ROOT / folder).rglob("*.py")}
    trees = [ast.parse(path.read_text()) for path in sources]
    names = Counter(node.name for tree in trees for node in tree.body if type(node) is ast.ClassDef)
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_the_files_that_the_docs_name_exist():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    path = re.compile(r"`((?:matinee|recommender|store|streams|workers|dev|bench|tests)/[\w/.]*)`")
    named = {name for page in pages for name in path.findall(page.read_text())}
    assert len(named) > 20
    assert [name for name in named if not (ROOT / name).exists()] == []
