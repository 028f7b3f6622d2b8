"""Results for standard output."""

import textwrap
from typing import TYPE_CHECKING

import msgspec

from matinee.report import summary

if TYPE_CHECKING:
    from matinee.recommender.comparison.study import Comparison
    from matinee.recommender.content.estimate import KnnReport


def as_json(result: "Comparison") -> str:
    shown = {"methods": result.methods, "refused": result.refused}
    about = {"split": result.plan.split, "trials": result.plan.count, "ratings": result.ratings}
    tuned = {"tuned": result.tuned, "config": summary.config(result)} if result.tuned else {}
    return msgspec.json.encode({**shown, **about, **tuned}).decode()


def as_text(result: "Comparison") -> str:
    """Narrow tables. With tuned settings they are comments, so all is config."""
    keys = summary.measured(result)
    genres = [key for key in keys if key.startswith("genre")]
    rest = [key for key in keys if key not in genres]
    groups = [rest[:2] + rest[-1:], rest[2:-1], genres] if result.plan.count > 1 else [keys]
    tables = [_aligned(summary.rows(result, group)) for group in groups if group]
    text = "\n\n".join([summary.description(result), *tables])
    if not result.tuned:
        return text
    return f"{textwrap.indent(text, '# ')}\n\n{summary.config(result)}"


def estimates_as_json(scored: "KnnReport") -> str:
    return msgspec.json.encode({"methods": {}, "attribute-knn": scored}).decode()


def estimates_as_text(scored: "KnnReport") -> str:
    note = summary.estimates_description(scored)
    return f"{note}\n\n{_aligned(summary.estimates_rows(scored))}"


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
