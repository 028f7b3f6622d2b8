// Health: counts, the last hour in charts, doctor's findings and the rejected records.

import { every, get } from "./api.js";
import { lineChart } from "./charts.js";
import { badge, card, empty, h, heading, note, pairs, slot } from "./dom.js";
import { clock, compact, duration, moment, sentence, whole } from "./format.js";

const HOUR = 3600;
const CHARTS = [
  {
    label: "Throughput",
    field: "records_per_second",
    name: "records a second",
    format: compact,
    least: 2,
  },
  { label: "Lag", field: "lag", name: "records waiting", format: compact, least: 2 },
  {
    label: "Freshness",
    field: "freshness",
    name: "from event to list",
    format: duration,
    least: 0.01,
  },
];
const TONES = { ok: "good", warning: "warn", broken: "bad" };

export function healthPage(_, signal) {
  const [counts, checks, processes, rejected] = [slot(), slot(), slot(), slot()];
  const keep = { keep: true };
  every(3, signal, () => {
    const status = get("status");
    processes.load(async () => (await status).processes.map(processRow), drawProcesses, keep);
    rejected.load(() => get("rejected"), drawRejected, keep);
    return counts.load(() => status, drawCounts, keep);
  });
  every(15, signal, () => checks.load(() => get("doctor"), drawChecks, keep));
  return [
    heading("Health", "Is it keeping up, and is anything wrong?"),
    counts,
    charts(signal),
    h(
      "div.columns",
      card("Checks", checks),
      h("div.stack", card("Rejected records", rejected), card("Processes", processes)),
    ),
  ];
}

function charts(signal) {
  const figures = CHARTS.map(({ field, name, ...options }) => {
    const series = [{ name, tone: "cool", of: (sample) => sample[field] }];
    return lineChart({ ...options, series, formatTime: clock, gap: 15 });
  });
  let samples = [];
  every(3, signal, async () => {
    // The counts above report a service that does not answer.
    const fresh = await get("history", { since: samples.at(-1)?.time ?? 0 }).catch(() => null);
    samples.push(...(fresh?.samples ?? []));
    samples = samples.filter((sample) => sample.time > samples.at(-1).time - HOUR);
    for (const figure of figures) figure.show(samples);
  });
  return h(
    "div.columns",
    CHARTS.map(({ label }, index) => card(label, figures[index])),
  );
}

function drawCounts(status) {
  const names = ["users", "items", "ratings", "rejected", "lag"];
  const rows = names.map((name) => [sentence(name), whole(status[name])]);
  return pairs("tiles", [...rows, ["Model", status.model || "none yet"]]);
}

function drawChecks({ findings }) {
  const worstFirst = ["broken", "warning", "ok"].flatMap((level) =>
    findings.filter((finding) => finding.level === level),
  );
  const rows = worstFirst.map(({ check, level, detail, mend }) =>
    h(
      "li",
      h(
        "div.what",
        h("span.title", sentence(check)),
        note(detail),
        mend && h("p", `To mend it: ${mend}`),
      ),
      badge(level, TONES[level]),
    ),
  );
  return h("ul.entries", rows);
}

const processRow = ({ name, roles }) => [name, roles.join(", ")];
const drawProcesses = (rows) => pairs("facts", rows);

function drawRejected({ rejected }) {
  if (!rejected.length)
    return empty("None. A record that cannot be used shows up here with its reason.");
  const rows = rejected.map(({ reason, topic, partition, offset, time }) => {
    const within = partition < 0 ? `record ${offset}` : `partition ${partition}, offset ${offset}`;
    const place = `${moment(time)} · ${topic}, ${within}`;
    return h("li", h("div.what", reason, note(place)));
  });
  return h("div.scroll", { tabindex: 0 }, h("ul.entries", rows));
}
