"""The sections of the report."""

from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, tostring

from matinee.report import charts, terminal
from matinee.report.charts import tag

if TYPE_CHECKING:
    from matinee.recommender.comparison.study import Comparison
    from matinee.recommender.content.estimate import KnnReport

_FIGURE_CHARTS = {
    ("rmse", "mae"): ("Errors", "In points of the rating scale. Lower is better."),
    ("precision", "recall", "f1"): (
        "Precision and recall at 10",
        "Among each user's test ratings. Higher is better.",
    ),
    ("genre_precision",): (
        "Genre precision",
        "The share of each method's top 15 that is of the user's favourite genres.",
    ),
    ("genre_recall", "genre_f1"): (
        "Genre recall and F1",
        "Over all the films of those genres that the user has not rated.",
    ),
    ("fit_seconds", "predict_seconds"): (
        "Time",
        "Processor seconds to fit, and to predict the test ratings.",
    ),
}
_CURVE_CHARTS = {
    "factors": ("Error against the number of factors", charts.lines),
    "k": ("Error against the number of neighbours", charts.lines),
    "time_factor": ("The time factor, off and on", charts.dots),
}


def render(result: "Comparison", source: str) -> str:
    body = [tag("h1", f"Rating predictors on {source}"), tag("p", terminal.description(result))]
    body.append(_table(terminal.rows(result, terminal.measured(result))))
    body += [tag("p", f"Not scored: {reason}.") for reason in result.refused.values()]
    body.append(tag("main", *_sections(result)))
    return _document(f"matinee compare: {source}", body)


def render_estimates(scored: "KnnReport") -> str:
    title = f"Estimating {scored.attribute} from attributes"
    vote = {str(each.k): each.accuracy for each in scored.scores}
    guess = dict.fromkeys(vote, scored.commonest_accuracy)
    chart = charts.lines({"majority vote": vote, "the commonest value": guess})
    section = _section("Accuracy against k", "Higher is better.", chart)
    main = tag("main", _table(terminal.estimates_rows(scored)), section)
    note = terminal.estimates_description(scored)
    return _document(title, [tag("h1", title), tag("p", note), main])


def _sections(result: "Comparison") -> Iterator[Element]:
    def series(keys: tuple[str, ...], suffix: str) -> charts.Series:
        return {
            terminal.HEADINGS.get(key, "Predict seconds"): {
                name: result.methods[name][key + suffix] or 0.0
                for name in terminal.best_first(result)
            }
            for key in keys
        }

    for keys, (title, note) in _FIGURE_CHARTS.items():
        if keys[0] in terminal.measured(result):
            yield _section(title, note, charts.dots(series(keys, ""), series(keys, "_std")))
    for name, curves in result.curves.items():
        title, draw = _CURVE_CHARTS[name]
        yield _section(title, "RMSE on a quarter of the first trial's training rows.", draw(curves))
    bars = charts.columns(result.distribution)
    yield _section("Distribution of the ratings", "How many there are of each value.", bars)
    if result.tuned:
        settings = tag("pre", terminal.config(result))
        yield _section("Tuned settings", "Chosen on training rows alone.", settings)


def _section(title: str, note: str, content: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", note), content)


def _table(rows: list[list[str]]) -> Element:
    head = tag("tr", *(tag("th", text, scope="col") for text in rows[0]))
    body = (
        tag("tr", tag("th", name, scope="row"), *(tag("td", cell) for cell in cells))
        for name, *cells in rows[1:]
    )
    return tag("div", tag("table", head, *body), class_="wide")


def _document(title: str, body: list[Element]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files("matinee.report").joinpath("style.css").read_text("utf-8")),
    )
    page = tag("html", head, tag("body", *body), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"
