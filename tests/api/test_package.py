"""What gets installed, what importing it loads, and what a type checker sees."""

import dataclasses
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import matinee
from matinee.api import arguments
from matinee.api.memory_store import LocalSettings
from matinee.files import FileOptions
from matinee.recommender.schema.query import Query, SimilarQuery

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
# It imports every module, but calls no kernel: they would compile again for the new location.
IMPORT_ALL = """
import importlib, pkgutil, sys, matinee
for module in pkgutil.walk_packages(matinee.__path__, "matinee."):
    if module.name != "matinee.__main__":
        assert importlib.import_module(module.name).__file__.startswith(sys.argv[1]), module
assert not {"store", "recommender", "streams", "workers"} & sys.modules.keys()
print(matinee.Recommender.__name__, matinee.__version__)
"""


def output(*command, folder=ROOT, **variables):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder / "matinee", followlinks=True)
        for name in names
        if "__pycache__" not in parent
    }


@pytest.mark.parametrize("through_sdist", [False, True])
def test_a_wheel_holds_the_whole_package_and_nothing_else(through_sdist, tmp_path):
    output(*UV, "build", "--out-dir", tmp_path, *([] if through_sdist else ["--wheel"]))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == files_in(ROOT)
    assert {"matinee/py.typed", "matinee/store/keys.py"} < names
    assert "matinee/dashboard/static/index.html" in names


def test_an_install_from_git_works_beside_a_users_own_modules(tmp_path):
    # A repository of the files as they are now, committed or not.
    repository, target, project = (tmp_path / name for name in ("git", "target", "project"))
    output("git", "init", repository)
    git = ["git", "--git-dir", repository / ".git", "--work-tree", ROOT]
    output(*git, "add", ".")
    output(*git, "-c", "user.name=a", "-c", "user.email=a@b.c", "commit", "--no-gpg-sign", "-m.")
    options = ["--python", sys.executable, "--no-deps", "--target", target]
    output(*UV, "pip", "install", *options, f"git+{repository.as_uri()}")
    installed = {path.name for path in target.iterdir() if path.suffix != ".dist-info"}
    assert installed - {"bin", ".lock"} == {"matinee"}
    assert files_in(target) == files_in(ROOT)

    (project / "store").mkdir(parents=True)
    for name in "store/__init__.py", "recommender.py":
        (project / name).write_text("raise SystemExit('this is the wrong module')")
    here = {"folder": project, "PYTHONPATH": str(target)}
    version = matinee.__version__
    assert output(sys.executable, "-c", IMPORT_ALL, target, **here) == f"Recommender {version}\n"
    assert output(target / "bin/matinee", "--version", **here) == f"matinee {version}\n"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import matinee", "httpx msgspec numpy"),
        ("import matinee.cli, matinee.client", "httpx numba numpy polars"),
        ("from matinee import AsyncClient, BadInput, Client, Why; Client()", "numba numpy polars"),
        ("from matinee import Recommender", "httpx pandas pyarrow faust litestar"),
    ],
)
def test_imports_load_only_what_they_need(code, unwanted):
    loaded = output(sys.executable, "-c", f"{code}; import sys; print(*sys.modules)").split()
    assert set(unwanted.split()) & set(loaded) == set()


def test_the_typed_keywords_are_the_fields_that_are_checked():
    for keywords, fields in [
        (arguments.QueryKeywords, set(Query.__struct_fields__) - {"user"}),
        (arguments.SimilarKeywords, set(SimilarQuery.__struct_fields__) - {"item"}),
        (arguments.SettingKeywords, set(LocalSettings.__struct_fields__)),
        (arguments.FileKeywords, {field.name for field in dataclasses.fields(FileOptions)}),
    ]:
        assert set(keywords.__annotations__) == fields
    assert [getattr(matinee, name).__name__ for name in matinee.__all__] == matinee.__all__


def test_a_type_checker_sees_the_results_and_the_keywords(tmp_path):
    script = """
from typing import assert_type
import polars as pl
from matinee import AsyncClient, Client, Recommender

model = Recommender(window=5).fit(pl.DataFrame(), items=["movies.csv"], scale=(1, 10))
assert_type(model.learn([{"user": 42, "item": "a"}]).recommend(user="42").items[0].item, str)
assert_type(Client().predict(42, 1).rating, float)
model.recommend(usr="42")  # type: ignore[call-arg]

async def ask() -> None:
    assert_type((await AsyncClient().similar(1, n=5)).items[0].title, str | None)
"""
    (tmp_path / "script.py").write_text(script)
    output(sys.executable, "-m", "mypy", tmp_path / "script.py")
