// Items as they appear on several pages: in lists, with reasons, and in a search.

import { call, get } from "./api.js";
import { bars } from "./charts.js";
import { empty, h, slot } from "./dom.js";
import { nameOf, reasonsInWords, signalName } from "./format.js";

const TYPING_MS = 120;

export const address = (page, id) => `#/${page}?${new URLSearchParams({ id })}`;
const itemLink = (entry) =>
  h("a.title", { href: address("items", entry.item) }, nameOf(entry));
export const figure = (text) => h("span.figure", text);

export function contributions(because) {
  const rows = because.map((reason) => [
    signalName(reason.signal) + (reason.item ? `: ${nameOf(reason)}` : ""),
    reason.contribution,
  ]);
  return bars(rows, (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(3));
}

/** `end(entry)` closes each row, and `mark(entry, index)` follows its title. */
export function rankedList(entries, { who, end, mark = () => null }) {
  const rows = entries.map((entry, index) =>
    h(
      "li",
      h("span.rank", index + 1),
      h(
        "div.what",
        itemLink(entry),
        mark(entry, index),
        entry.because &&
          h(
            "details",
            h("summary", reasonsInWords(entry.because, who)),
            contributions(entry.because),
          ),
      ),
      end(entry),
    ),
  );
  return h("ol.entries", rows);
}

export const plainList = (entries, end) =>
  h(
    "ul.entries",
    entries.map((entry) => h("li", h("div.what", itemLink(entry)), end(entry))),
  );

export async function popular(n, exclude = []) {
  return (await call("POST", "recommendations", {}, { method: "popular", n, exclude })).items;
}

async function matching(text, n) {
  const { is_id, matches } = await get("search", { q: text, n });
  if (!is_id || matches.some((match) => match.item === text)) return matches;
  // A hidden item has no match by title, so this is the way to it.
  return [(await get("items", { item: text })).entry, ...matches];
}

/** A search box over its results. While it is blank, they are what `offer()` gives. */
export function searchBox({ n, draw, offer = async () => [], drawOffer = () => null }) {
  const results = slot();
  const label = "Search by title or id";
  const input = h("input", { type: "search", placeholder: label, "aria-label": label });
  const element = h("div.body", h("div.row", input), results);
  element.refresh = () => {
    const text = input.value.trim();
    if (!text) return results.load(offer, drawOffer);
    const drawMatches = (found) =>
      found.length ? draw(found) : empty(`Nothing matches “${text}”.`);
    return results.load(() => matching(text, n), drawMatches);
  };
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(element.refresh, TYPING_MS);
  });
  element.refresh();
  return element;
}

export const emptyStore = () => [
  empty("There are no items yet. Load some ratings, and they show up here."),
  h("pre", "matinee import ratings.csv --items movies.csv"),
];
