// Quality: the live hit rate beside trending's, and the experiment.

import { every, get } from "./api.js";
import { interval, lineChart } from "./charts.js";
import { badge, card, empty, h, heading, note, pairs, slot } from "./dom.js";
import { count, moment, percent, whole } from "./format.js";

const HOUR = 3600;
const TONES = { better: "good", worse: "bad", control: "cool" };
const EXAMPLE = `[variants]
control = { share = 0.5 }
varied = { share = 0.5, diversity = 0.3 }`;

export function qualityPage(_, signal) {
  const [live, experiment] = [slot(), slot()];
  every(10, signal, () => {
    experiment.load(() => get("experiments"), drawExperiment, { keep: true });
    return live.load(() => get("quality"), drawLive, { keep: true });
  });
  return [
    heading("Quality", "When someone likes or buys an item, was it on their list just before?"),
    live,
    card("Experiment", experiment),
  ];
}

function drawLive({ hours }) {
  if (!hours.length) {
    const text = "Nothing yet. Likes and purchases count as they arrive live; imports do not.";
    return card("Hit rate by hour", empty(text));
  }
  const chart = lineChart({
    label: "Hit rate by hour",
    series: [
      { name: "served lists", tone: "accent", of: (hour) => hour.hits / hour.events },
      { name: "trending", tone: "quiet", of: (hour) => hour.trending_hits / hour.events },
    ],
    format: percent,
    formatTime: moment,
    remark: (hour) => ` · ${count(hour.events, "like")}`,
    gap: HOUR,
    least: 0.02,
  });
  chart.show(hours.map((hour) => ({ ...hour, time: hour.start })));
  const total = (field) => hours.reduce((sum, hour) => sum + hour[field], 0);
  const tiles = pairs("tiles", [
    ["Hit rate", percent(total("hits") / total("events"))],
    ["Trending's hit rate", percent(total("trending_hits") / total("events"))],
    ["Likes sampled", whole(total("events"))],
  ]);
  return h("div.stack.tall", tiles, card("Hit rate by hour", chart, note("up to 14 days")));
}

function drawExperiment({ variants }) {
  if (!variants.length) {
    return [
      empty("No experiment is running. To start one, name variants in the config:"),
      h("pre", EXAMPLE),
    ];
  }
  const most = 1.05 * Math.max(...variants.map((variant) => variant.high ?? 0));
  const rows = variants.map(({ variant, users, events, hit_rate, low, high, verdict }) => {
    const facts = [
      hit_rate !== null && `hit rate ${percent(hit_rate)}`,
      low !== null && `95% interval ${percent(low)} to ${percent(high)}`,
      `${count(events, "like")} from ${count(users, "user")}`,
    ];
    const title = [h("span.title", variant), badge(verdict, TONES[verdict])];
    const range = low !== null && interval(low, hit_rate, high, most);
    return h("li", h("div.what", title, range, note(facts.filter(Boolean).join(" · "))));
  });
  return [
    note(
      "Each variant is compared with the first. Intervals count users, not events, as independent.",
    ),
    h("ul.entries", rows),
  ];
}
