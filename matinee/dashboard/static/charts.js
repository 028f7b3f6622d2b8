// Bars, intervals and line charts.

import { fill, h } from "./dom.js";

/** A segment of a track, with its ends as shares of the track's width. */
function segment(style, from, to) {
  const element = h(`span.${style}`);
  element.style.left = `${100 * from}%`;
  if (to !== undefined) element.style.width = `${100 * (to - from)}%`;
  return element;
}

/** `rows` are [label, value]. */
export function bars(rows, format) {
  const most = Math.max(...rows.map(([, value]) => Math.abs(value))) || 1;
  return h(
    "div.bars",
    rows.map(([label, value]) => [
      h("span", label),
      h("span.track", segment(value < 0 ? "bad" : "cool", 0, Math.abs(value) / most)),
      h("span", format(value)),
    ]),
  );
}

export function interval(low, point, high, most) {
  return h("span.track", segment("cool", low / most, high / most), segment("point", point / most));
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** A round number at or above `value`, whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999999);
}

/**
 * A chart with `show(points)`. A point has a `time`, and each of `series` is
 * {name, tone, of(point)}. A line breaks at a null, and between points more than `gap` apart.
 * The pointer and the arrow keys read off values; otherwise the caption has the latest.
 */
export function lineChart({ label, series, format, formatTime, gap, least, remark = () => "" }) {
  const plot = svg("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    tabindex: 0,
    role: "img",
    "aria-label": `${label}. The arrow keys read off values.`,
  });
  const [caption, levels, times] = [h("figcaption"), h("div.levels"), h("div.times")];
  const cursor = svg("path", { class: "cursor" });
  const figure = h("figure.chart", caption, levels, plot, times);
  let points = [];
  let picked = null;
  let x;

  function read(point) {
    picked = point ?? null;
    cursor.setAttribute("d", point ? `M${x(point)} 0V100` : "");
    point ??= points.findLast((each) => series[0].of(each) !== null) ?? points.at(-1);
    if (!point) return;
    const values = series.map(({ name, tone, of }) =>
      h(`span.${tone}`, h("b", of(point) === null ? "–" : format(of(point))), " ", name),
    );
    fill(caption, values, h("time", formatTime(point.time), remark(point)));
  }

  function paths({ tone, of }, top) {
    const joined = (a, b) => a && b && of(a) !== null && of(b) !== null && b.time - a.time <= gap;
    let [line, dots] = ["", ""];
    points.forEach((point, index) => {
      if (of(point) === null) return;
      const place = `${x(point)} ${100 - (100 * of(point)) / top}`;
      const continues = joined(points[index - 1], point);
      line += (continues ? "L" : "M") + place;
      if (!continues && !joined(point, points[index + 1])) dots += `M${place}h0`;
    });
    return Object.entries({ line, dots }).map(([kind, d]) =>
      svg("path", { class: `${tone} ${kind}`, d }),
    );
  }

  figure.show = (fresh) => {
    points = fresh;
    if (!points.length) return;
    const end = points.at(-1).time;
    const start = Math.min(points[0].time, end - 4 * gap);
    x = (point) => (100 * (point.time - start)) / (end - start);
    const top = ceiling(Math.max(least, ...series.flatMap(({ of }) => points.map(of))));
    const grid = svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" });
    fill(plot, grid, series.map((each) => paths(each, top)).reverse(), cursor);
    fill(
      levels,
      [top, top / 2, 0].map((level) => h("span", format(level))),
    );
    fill(
      times,
      [start, end].map((time) => h("span", formatTime(time))),
    );
    read(points.find((point) => point.time === picked?.time));
  };

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const distance = (point) => Math.abs(x(point) - (100 * (event.clientX - box.left)) / box.width);
    read(points.reduce((a, b) => (distance(b) < distance(a) ? b : a), points[0]));
  });
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const index = picked ? points.indexOf(picked) : points.length - 1;
    if (step) read(points[index + step] ?? picked);
  });
  for (const leaving of ["pointerleave", "blur"]) plot.addEventListener(leaving, () => read());
  return figure;
}
