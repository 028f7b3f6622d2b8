"""The report's elements: HTML tags, and SVG charts drawn by Pygal and styled by style.css."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import pygal
from pygal.etree import etree
from pygal.style import Style

# Values by series, then by label.
Series = Mapping[str, Mapping[str, float]]
_CONFIG = pygal.Config(
    width=520,
    height=260,
    margin=12,
    dots_size=4,
    max_scale=8,
    show_legend=False,
    truncate_label=-1,
    value_formatter=lambda tick: f"{round(tick, 6):,.9g}",
    # Pygal leaves room for text of these sizes.
    style=Style(label_font_size=12, major_label_font_size=12),
)
# Pygal would build lxml's elements where that is installed, and the page cannot hold those.
etree.to_etree()


def tag(name: str, /, *content: Element | str, **attributes: str) -> Element:
    """Text is always escaped, and goes before the child elements. `class_` is written `class`."""
    element = Element(name, {key.rstrip("_"): value for key, value in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element


def dots(series: Series, spreads: Series | None = None) -> Element:
    """A row for each label, with a dot for each series and a whisker for its spread."""
    points, ends = _points(series), []
    for name, values in series.items():
        for label, value in values.items():
            spread = spreads[name][label] if spreads else 0
            ends += [max(value - spread, 0), value + spread]
            if spread:
                points[name][label]["ci"] = {"low": ends[-2], "high": ends[-1]}
    height = 22 * max(map(len, series.values())) + 50
    chart = pygal.HorizontalLine(
        _CONFIG, stroke=False, show_x_guides=True, height=height, range=(min(ends), max(ends))
    )
    return _draw(chart, points)


def lines(series: Series) -> Element:
    """A line for each series, over evenly spaced labels."""
    return _draw(pygal.Line(_CONFIG), _points(series))


def columns(counts: Mapping[str, int]) -> Element:
    bars = {label: {"value": n, "tooltip": f"{label}: {n:,}"} for label, n in counts.items()}
    chart = pygal.Bar(_CONFIG, x_label_rotation=60 if len(counts) > 12 else 0)
    return _draw(chart, {"ratings": bars})


def _points(series: Series) -> dict[str, dict[str, Any]]:
    return {
        name: {at: {"value": v, "tooltip": f"{name}, {at}: {v:.4f}"} for at, v in values.items()}
        for name, values in series.items()
    }


def _draw(chart: pygal.Graph, points: dict[str, dict[str, Any]]) -> Element:
    chart.x_labels = list(dict.fromkeys(label for each in points.values() for label in each))
    for name, each in points.items():
        chart.add(name, [each.get(label) for label in chart.x_labels])
    svg = chart.render_tree()
    # Only the drawing, without Pygal's scripts and styles.
    drawing = tag("svg", *svg.findall("g"), viewBox=svg.get("viewBox"), role="img")
    # Pygal's own legend cannot wrap, and is cut off at the edge.
    keys = (tag("span", name, class_=f"color-{number}") for number, name in enumerate(points))
    return tag("div", tag("p", *keys, class_="legend"), drawing)
