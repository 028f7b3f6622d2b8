// Try it: a visitor's ratings travel with each query, and are never stored.

import { call, get } from "./api.js";
import { badge, card, empty, fill, h, heading, loaded, note, slot } from "./dom.js";
import { emptyStore, searchBox, plainList, popular, rankedList } from "./entries.js";
import { stars, starValues } from "./stars.js";
import { nameOf } from "./format.js";

const OFFERED = 7;
const LISTED = 10;
// Item id to {entry, rating}. It outlives a visit to another page.
const rated = new Map();

export function tryPage() {
  return [
    heading("Try it", "Rate a title and watch the list change. Nothing you do here is stored."),
    loaded(
      () => get("status"),
      (status) => (status.items ? tryOut(status.scale) : card("Nothing to rate", emptyStore())),
    ),
  ];
}

function tryOut(scale) {
  const values = starValues(scale);
  const [list, yours, source] = [slot(), h("div.row"), h("span.soft")];
  const topPick = h("p.top-pick", { "aria-live": "polite" });
  let offered = [];
  let passed = [];
  let before = null;

  function starsFor(entry) {
    const element = stars(nameOf(entry), values, (rating) => rate(entry, rating));
    element.dataset.item = entry.item;
    element.light(rated.get(entry.item)?.rating);
    return element;
  }

  /** The same rating again, or none, takes it back. */
  function rate(entry, rating) {
    if (rating === undefined || rated.get(entry.item)?.rating === rating) rated.delete(entry.item);
    else rated.set(entry.item, { entry, rating });
    update();
  }

  function movement(entry, index) {
    const was = before?.indexOf(entry.item);
    if (was === -1) return badge("new", "good");
    return was > index && badge(`up ${was - index}`, "cool");
  }

  function drawList({ items, source: method, model }) {
    const element = rankedList(items, { who: "you", end: starsFor, mark: movement });
    before = items.map((entry) => entry.item);
    const personal = rated.size > 0 && items.length > 0;
    fill(
      source,
      rated.size ? `${method}${model ? ` · model ${model}` : ""}` : "trending, until you rate one",
    );
    fill(topPick, personal && ["Top of your list: ", h("b", nameOf(items[0]))]);
    return items.length ? element : empty("There is nothing left to recommend.");
  }

  function drawYours() {
    const hadFocus = yours.contains(document.activeElement);
    const chips = [...rated.values()].map(({ entry, rating }) => {
      const label = `Remove your rating of ${nameOf(entry)}`;
      const content = [nameOf(entry), " ", h("b", rating), " ×"];
      return h("button.chip", { "aria-label": label, onclick: () => rate(entry) }, content);
    });
    const clear = () => {
      rated.clear();
      update();
    };
    fill(
      yours,
      chips,
      chips.length
        ? h("button.small", { onclick: clear }, "Start again")
        : note(`None yet. The stars run from ${values[0]} to ${values.at(-1)}.`),
    );
    if (hadFocus) (yours.querySelector("button") ?? search.querySelector("input")).focus();
  }

  async function update() {
    drawYours();
    for (const element of search.querySelectorAll(".stars")) {
      element.light(rated.get(element.dataset.item)?.rating);
    }
    const ratings = Object.fromEntries([...rated].map(([item, { rating }]) => [item, rating]));
    const query = { ratings, n: LISTED, explain: true };
    const rows = () => [...list.querySelectorAll(".stars")];
    const focused = rows().findIndex((row) => row.contains(document.activeElement));
    if (await list.load(() => call("POST", "recommendations", {}, query), drawList)) {
      // The row that was rated has gone, so the keyboard carries on from its successor.
      rows()[focused]?.lastChild.focus({ preventScroll: true });
    }
  }

  async function offer() {
    offered = await popular(OFFERED, passed);
    if (offered.length || !passed.length) return offered;
    passed = [];
    return offer();
  }

  function showOthers() {
    passed.push(...offered.map((entry) => entry.item));
    search.querySelector("input").value = "";
    search.refresh();
  }

  const draw = (entries) => plainList(entries, starsFor);
  const drawOffer = (entries) => [h("h3", "Seen any of these?"), draw(entries)];
  const search = searchBox({ n: OFFERED, draw, offer, drawOffer });
  const others = h("button.small", { onclick: showOthers }, "Show others");
  update();
  return h(
    "div.columns.uneven",
    h("div.stack", card("Rate a few", [search, topPick], others), card("Your ratings", yours)),
    card("Your list", list, source),
  );
}
