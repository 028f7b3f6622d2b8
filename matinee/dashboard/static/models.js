// Models: versions and their scores, what each signal weighs, retraining and rolling back.

import { call, every, get } from "./api.js";
import { bars } from "./charts.js";
import { action, badge, card, empty, h, heading, note, slot, toast } from "./dom.js";
import { duration, moment, percent, sentence, signalName } from "./format.js";

const FATES = [
  ["in_use", "in use", "good"],
  ["kept", "kept", "cool"],
  ["failed", "failed", "bad"],
  ["accepted", "dropped", "quiet"],
];
const SCORES = { new: "This model", current: "The one before", trending: "Trending" };
const score = (value) => value?.toFixed(3) ?? "–";

export function modelsPage(_, signal) {
  const content = slot();
  const refresh = () => content.load(() => get("models"), draw, { keep: true });

  const retrain = action(".primary", "Retrain now", async () => {
    toast("Training. Lists go on being served meanwhile.");
    const { version, accepted, reason } = await call("POST", "retrain");
    await refresh();
    return `Model ${version} ${accepted ? "is in use" : "was turned down"}: ${reason}.`;
  });

  function switchTo({ version }, current) {
    const verb = version < current?.version ? "Roll back to" : "Use";
    return action(".small", `${verb} ${version}`, async () => {
      await call("POST", "rollback", { version });
      await refresh();
      return `Model ${version} is in use.`;
    });
  }

  function draw({ models }) {
    if (!models.length) {
      const text = "No model has been trained yet. Until one is, lists use a built-in ranking model.";
      return card("Versions", empty(text));
    }
    const current = models.find((model) => model.in_use);
    const rows = models.map((model) => {
      const fate = FATES.find(([flag]) => model[flag])?.slice(1) ?? ["turned down", "warn"];
      const title = [h("span.title", `Model ${model.version}`), badge(...fate)];
      const trained = `${moment(model.trained)} · took ${duration(model.seconds)} · NDCG@10 ${score(model.scores.new)}`;
      const what = h("div.what", title, note(trained), note(`${sentence(model.reason)}.`));
      return h("li", what, model.kept && !model.in_use && switchTo(model, current));
    });
    const versions = card("Versions", h("div.scroll", { tabindex: 0 }, h("ul.entries", rows)));
    return h("div.columns", versions, current && h("div.stack", scores(current), signals(current)));
  }

  every(5, signal, refresh);
  return [
    heading("Models", "A new model is used only if it holds up on recent events."),
    h("div.row", retrain),
    content,
  ];
}

function scores(model) {
  const rows = Object.entries(SCORES).map(([name, label]) => [label, model.scores[name]]);
  const known = rows.filter(([, value]) => Number.isFinite(value));
  return card(
    `How model ${model.version} scored`,
    known.length
      ? [
          note("NDCG@10 on the newest events, each predicted before it was seen."),
          bars(known, score),
        ]
      : empty("There were too few events to score it."),
  );
}

function signals(model) {
  const rows = Object.entries(model.signals)
    .sort((a, b) => b[1] - a[1])
    .map(([signal, share]) => [signalName(signal), share]);
  return card(
    "What each signal weighs",
    rows.length ? bars(rows, percent) : empty("There were too few events to weigh them."),
  );
}
