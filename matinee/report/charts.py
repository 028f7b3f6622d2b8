"""Three kinds of SVG chart. Series take their colours from the classes s0 to s3."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from matinee.report.markup import tag

# Values by series, then by label.
Series = Mapping[str, Mapping[str, float]]
WIDTH, HEIGHT, MARGIN = 520, 260, 24


@dataclass(frozen=True)
class Axis:
    """Round ticks that cover some values, laid between two positions."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def covering(cls, values: list[float], start: float, end: float) -> "Axis":
        low, high = min(values), max(values)
        rough = (high - low) / 5 if high - low > 1e-6 else 0.1
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([step * count for count in range(first, last + 1)], start, end)

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self.start + share * (self.end - self.start)


def dots(series: Series, spreads: Series | None = None) -> Element:
    """A row for each label, with a dot for each series and a whisker for its spread."""
    labels = _labels(series)
    marks = [
        (number, name, label, value, spreads[name][label] if spreads else 0.0)
        for number, (name, values) in enumerate(series.items())
        for label, value in values.items()
    ]
    ends = [max(value + side * spread, 0) for *_, value, spread in marks for side in (-1, 1)]
    axis, bottom = Axis.covering(ends, 140, WIDTH - MARGIN), 22 * len(labels) + 4
    rows = {label: 13 + 22 * place for place, label in enumerate(labels)}
    parts = []
    for tick in axis.ticks:
        x = axis.at(tick)
        parts += [_line(x, 0, x, bottom, "grid"), _text(f"{tick:g}", x, bottom + 16, "middle")]
    for label, y in rows.items():
        parts += [_line(axis.start, y, axis.end, y, "grid"), _text(label, 130, y + 4, "end")]
    for number, name, label, value, spread in marks:
        y, low = rows[label], max(value - spread, 0)
        parts.append(_line(axis.at(low), y, axis.at(value + spread), y, f"s{number}"))
        parts.append(_dot(axis.at(value), y, number, f"{label}, {name}: {value:.4f}"))
    return _chart(parts, bottom + MARGIN, series)


def lines(series: Series) -> Element:
    """A line for each series, over evenly spaced labels."""
    parts, axis, places = _frame([v for s in series.values() for v in s.values()], _labels(series))
    for number, (name, values) in enumerate(series.items()):
        points = " ".join(f"{places[label]:.1f},{axis.at(v):.1f}" for label, v in values.items())
        parts.append(tag("polyline", points=points, class_=f"s{number}"))
        for label, value in values.items():
            hint = f"{name} at {label}: {value:.4f}"
            parts.append(_dot(places[label], axis.at(value), number, hint))
    return _chart(parts, HEIGHT, series)


def columns(counts: Mapping[str, int]) -> Element:
    parts, axis, places = _frame([0, *counts.values()], list(counts))
    width = min(0.7 * (WIDTH - 80) / len(counts), 60)
    for label, count in counts.items():
        x, y, hint = places[label] - width / 2, axis.at(count), tag("title", f"{label}: {count:,}")
        parts.append(tag("rect", hint, x=x, y=y, width=width, height=axis.start - y, class_="s0"))
    return _chart(parts, HEIGHT, {})


def _frame(values: list[float], labels: list[str]) -> tuple[list[Element], Axis, dict[str, float]]:
    axis, left = Axis.covering(values, HEIGHT - MARGIN, 10), 64
    step = (WIDTH - left) / len(labels)
    places = {label: left + step * (place + 0.5) for place, label in enumerate(labels)}
    shown = labels[:: 1 if len(labels) <= 12 else 2]
    parts = [_text(label, places[label], HEIGHT - 6, "middle") for label in shown]
    for tick in axis.ticks:
        y = axis.at(tick)
        parts += [_line(left, y, WIDTH, y, "grid"), _text(f"{tick:,.9g}", left - 6, y + 4, "end")]
    return parts, axis, places


def _chart(parts: list[Element], height: float, series: Series) -> Element:
    keys = (tag("span", name, class_=f"s{number}") for number, name in enumerate(series))
    drawing = tag("svg", *parts, viewBox=f"0 0 {WIDTH} {height}", role="img")
    return tag("div", tag("p", *keys, class_="legend"), drawing)


def _labels(series: Series) -> list[str]:
    return list(dict.fromkeys(label for values in series.values() for label in values))


def _line(x1: float, y1: float, x2: float, y2: float, style: str) -> Element:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=style)


def _text(text: str, x: float, y: float, anchor: str) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _dot(x: float, y: float, number: int, hint: str) -> Element:
    return tag("circle", tag("title", hint), cx=x, cy=y, r=4, class_=f"s{number}")
