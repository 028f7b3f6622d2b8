"""`matinee compare`, from files to output."""

import json
import re
import tomllib

import pytest
import typer
from typer.testing import CliRunner

from matinee.cli.compare import compare
from matinee.recommender.predictors import registry
from matinee.recommender.schema.errors import BadInput
from matinee.settings import load_settings
from tests.predictors.samples import GENRES, planted

FIGURES = "rmse mae precision recall f1 genre_precision genre_recall genre_f1 fit_seconds"
NAMES = """svd svdpp coclustering nmf slope-one baseline knn-basic knn-means knn-zscore
    knn-baseline rsvd truncated-svd user-knn item-knn ensemble"""


def run(*arguments, **environment):
    app = typer.Typer()
    app.command()(compare)
    words = [*map(str, arguments), "--jobs", "2"]
    result = CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def ratings(tmp_path):
    data, path = planted(users=40), tmp_path / "<b>ratings.csv"
    rows = zip(data.user, data.item, data.value, data.time, strict=True)
    path.write_text(
        "user,item,rating,timestamp\n" + "".join(f"{u},{i},{r},{t}\n" for u, i, r, t in rows)
    )
    return path


@pytest.fixture
def films(tmp_path):
    path = tmp_path / "films.csv"
    rows = (f"{n},Film {n},{GENRES[n % 2]},{(4.2, 7.9)[n % 2]}\n" for n in range(50))
    path.write_text("id,title,genres,vote_average\n" + "".join(rows))
    return path


def test_every_predictor_is_scored_and_charted(ratings, films, tmp_path):
    report = tmp_path / "report.html"
    result = run(ratings, "--items", films, "--json", "--report", report, MATINEE_TRIALS="2")
    methods = json.loads(result.stdout)["methods"]
    assert set(methods) == set(NAMES.split())
    for figures in methods.values():
        assert all(figures[key] > 0 and figures[f"{key}_std"] >= 0 for key in FIGURES.split())
        assert figures["rmse_std"] > 0
    assert "ensemble" in result.stderr

    page = report.read_text()
    assert page.count("<svg") == 9
    assert f"{methods['rsvd']['rmse']:.4f}" in page
    assert f"<title>RMSE, rsvd: {methods['rsvd']['rmse']:.4f}</title>" in page
    assert not re.search(r"http|url\(", page)
    assert "&lt;b&gt;ratings.csv" in page
    assert not re.search("<b>|<script|src=|href=|nan", page)


def test_tuning_prints_a_config_that_can_be_used(ratings, tmp_path):
    config = tmp_path / "matinee.toml"
    config.write_text("[method.rsvd]\nregularisation = 9999\nseed = 5\n")
    printed = run(ratings, "--methods", "rsvd", "--trials", 2, "--tune", "--config", config).stdout
    assert re.search(r"^# rsvd +0\.\d{4} ±", printed, re.MULTILINE)
    assert tomllib.loads(printed)["method"].keys() == {"rsvd"}
    config.write_text(printed)
    tuned = registry.settings_of("rsvd", load_settings(config))
    assert tuned.regularisation < 9999 and tuned.seed == 5


def test_a_catalogue_alone_scores_the_attribute_estimate(films, tmp_path):
    scored = json.loads(run("--items", films, "--json").stdout)["attribute-knn"]
    assert {each["k"]: each["accuracy"] for each in scored["scores"]} == dict.fromkeys(
        range(2, 10), 1
    )
    assert scored["commonest_accuracy"] == 0.5
    assert "50.0%" in run("--items", films, "--report", tmp_path / "r.html").stdout
    assert "<svg" in (tmp_path / "r.html").read_text()


def test_mistakes_are_refused_before_any_work(ratings, tmp_path):
    for arguments, cause in [
        ([], "give a file"),
        ([ratings, "--methods", "svd,svdd"], "svdd"),
        ([ratings, "--report", ratings], "overwrite"),
        ([ratings, "--report", tmp_path / "missing" / "r.html"], "cannot write"),
    ]:
        with pytest.raises(BadInput, match=cause):
            run(*arguments)
