"""A comparison as text and JSON for standard output, in words and rows that the page shares."""

import json
import textwrap
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from matinee.recommender.comparison.study import Comparison
    from matinee.recommender.content.estimate import KnnReport

HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "genre_precision": "Genre precision",
    "genre_recall": "Genre recall",
    "genre_f1": "Genre F1",
    "fit_seconds": "Fit seconds",
}


def description(result: "Comparison") -> str:
    trials = result.plan.count
    how = {
        "random": f"{trials} random 75/25 split{'s' * (trials > 1)}",
        "k-fold": f"{trials} folds",
        "time": "the latest quarter tested",
    }[result.plan.split]
    sizes = f"{result.ratings:,} ratings by {result.users:,} users of {result.items:,} items"
    return f"{sizes}; {how}." + " Each figure is a mean ± standard deviation." * (trials > 1)


def best_first(result: "Comparison") -> list[str]:
    return sorted(result.methods, key=lambda name: result.methods[name]["rmse"] or 0)


def measured(result: "Comparison") -> list[str]:
    """The figures that there are: without genres, three are missing."""
    return [key for key in HEADINGS if any(m[key] is not None for m in result.methods.values())]


def rows(result: "Comparison", keys: list[str]) -> list[list[str]]:
    """The headings, then a row for each method."""

    def cell(name: str, key: str) -> str:
        mean, spread = result.methods[name][key], result.methods[name][f"{key}_std"]
        digits = 4 if key in ("rmse", "mae", "genre_recall", "genre_f1") else 3
        return f"{mean:.{digits}f}" + f" ±{spread:.{digits}f}" * (result.plan.count > 1)

    body = [[name, *(cell(name, key) for key in keys)] for name in best_first(result)]
    return [["Method", *(HEADINGS[key] for key in keys)], *body]


def estimates_description(scored: "KnnReport") -> str:
    return (
        f"`{scored.attribute}` of {scored.tested:,} items, each estimated from its k nearest among "
        f"{scored.items:,}. Accuracy is the majority vote's, and the errors are the mean's."
    )


def estimates_rows(scored: "KnnReport") -> list[list[str]]:
    knn = [
        [f"k = {each.k}", f"{each.accuracy:.1%}", f"{each.rmse:.4f}", f"{each.mae:.4f}"]
        for each in scored.scores
    ]
    commonest = [f"always {scored.commonest:g}", f"{scored.commonest_accuracy:.1%}", "", ""]
    mean = ["always the mean", "", f"{scored.mean_rmse:.4f}", ""]
    return [["attribute-knn", "Accuracy", "RMSE", "MAE"], *knn, commonest, mean]


def config(result: "Comparison") -> str:
    """The tuned settings as TOML, which writes their plain values as JSON does."""
    return "\n".join(
        f"[method.{name}]\n"
        + "".join(f"{k} = {json.dumps(v)}\n" for k, v in msgspec.structs.asdict(settings).items())
        for name, settings in result.tuned.items()
    )


def as_json(result: "Comparison") -> str:
    shown = {"methods": result.methods, "refused": result.refused}
    about = {"split": result.plan.split, "trials": result.plan.count, "ratings": result.ratings}
    tuned = {"tuned": result.tuned, "config": config(result)} if result.tuned else {}
    return msgspec.json.encode({**shown, **about, **tuned}).decode()


def as_text(result: "Comparison") -> str:
    """Narrow tables. With tuned settings they are comments, so all is config."""
    keys = measured(result)
    genres = [key for key in keys if key.startswith("genre")]
    rest = [key for key in keys if key not in genres]
    groups = [rest[:2] + rest[-1:], rest[2:-1], genres] if result.plan.count > 1 else [keys]
    tables = [_aligned(rows(result, group)) for group in groups if group]
    text = "\n\n".join([description(result), *tables])
    if not result.tuned:
        return text
    return f"{textwrap.indent(text, '# ')}\n\n{config(result)}"


def estimates_as_json(scored: "KnnReport") -> str:
    return msgspec.json.encode({"methods": {}, "attribute-knn": scored}).decode()


def estimates_as_text(scored: "KnnReport") -> str:
    return f"{estimates_description(scored)}\n\n{_aligned(estimates_rows(scored))}"


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
