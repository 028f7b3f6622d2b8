// A user: their history, their list, why an item is not on it, and forgetting them.

import { call, get } from "./api.js";
import {
  action,
  ask,
  badge,
  card,
  confirmed,
  empty,
  fill,
  h,
  heading,
  loaded,
  note,
  slot,
} from "./dom.js";
import { address, contributions, figure, searchBox, plainList, rankedList } from "./entries.js";
import { count, day, nameOf, sentence } from "./format.js";

const VERDICTS = {
  listed: ["On the list", "good"],
  ranked: ["Further down", "cool"],
  rated: ["Already had", "quiet"],
  hidden: ["Hidden", "warn"],
  unknown: ["Unknown", "warn"],
  "not-a-candidate": ["Not considered", "quiet"],
};

export function usersPage(user) {
  const open = (id) => (location.hash = address("users", id));
  const form = ask({ placeholder: "A user's id", "aria-label": "User id" }, "Look up", open, user);
  return [
    heading("Users", "What someone has done, what they are shown, and why."),
    user
      ? [form, profile(user)]
      : card("Find a user", [form, loaded(() => get("recent-users"), suggestions)]),
  ];
}

function suggestions({ users }) {
  if (!users.length) return empty("No user has an event yet.");
  const links = users.map((user) => h("a.chip", { href: address("users", user) }, user));
  return h("div.row", note("Or try"), links);
}

function profile(user) {
  const [history, list, source] = [slot(), slot(), h("span.soft")];
  const refresh = () => {
    history.load(() => get("users", { user }), drawHistory);
    list.load(() => get("recommendations", { user, explain: true }), drawList);
  };

  function drawList({ items, source: method, variant }) {
    fill(source, method, variant && ` · variant ${variant}`);
    if (!items.length) return empty("There is nothing to recommend.");
    return rankedList(items, { who: "they", end: (entry) => figure(entry.score.toFixed(3)) });
  }

  const forget = action(".small.danger", "Forget this user", async () => {
    const detail = "This erases their history and their list. It cannot be undone.";
    if (!(await confirmed(`Forget ${user}?`, detail, "Forget"))) return;
    const nothing = await call("DELETE", "users", { user });
    refresh();
    return nothing ? `${sentence(nothing.detail)}.` : `Forgot ${user}.`;
  });
  refresh();
  return h(
    "div.columns.uneven",
    h("div.stack", card("Why not this one?", whyNot(user)), card("History", history, forget)),
    card("Their list", list, source),
  );
}

function drawHistory({ events, history }) {
  if (!events) return empty("Nothing is known of this user, so they get what is trending.");
  const end = (event) => [
    badge(event.rating === null ? event.type : `rated ${event.rating}`),
    figure(day(event.timestamp)),
  ];
  const shown = events > history.length ? `, of which the newest ${history.length}` : "";
  return [note(count(events, "event"), shown), h("div.scroll", plainList(history, end))];
}

function whyNot(user) {
  const answer = fill(slot(), note("Find an item to see where it stands for this user."));
  answer.ariaLive = "polite";
  const explain = (entry) =>
    answer.load(
      () => get("why", { user, item: entry.item }),
      ({ verdict, detail, because }) => [
        h("div.row", h("b", nameOf(entry)), badge(...(VERDICTS[verdict] ?? [verdict]))),
        h("p", `${sentence(detail)}.`),
        because && contributions(because),
      ],
    );
  const button = (entry) =>
    h(
      "button.small",
      { "aria-label": `Explain ${nameOf(entry)}`, onclick: () => explain(entry) },
      "Explain",
    );
  return [searchBox({ n: 4, draw: (found) => plainList(found, button) }), answer];
}
