// An item: its catalogue entry, its neighbours, and hiding it.

import { call, get } from "./api.js";
import { action, badge, card, empty, h, heading, note, pairs, slot } from "./dom.js";
import { emptyStore, figure, searchBox, plainList, popular, rankedList } from "./entries.js";
import { nameOf, whole } from "./format.js";

const FOUND = 8;
const NEARNESS = {
  hybrid: "By ratings and attributes",
  ratings: "By ratings",
  content: "By attributes",
};

export function itemsPage(item) {
  const draw = (entries) => plainList(entries, (entry) => h("span.soft", `id ${entry.item}`));
  const drawOffer = (entries) =>
    entries.length ? [h("h3", "Popular"), draw(entries)] : emptyStore();
  const offers = item ? {} : { offer: () => popular(FOUND), drawOffer };
  const search = card("Find an item", searchBox({ n: FOUND, draw, ...offers }));
  return [
    heading("Items", "What is known of an item, and what lies near it."),
    item ? h("div.columns.uneven", h("div.stack", search, facts(item)), neighbours(item)) : search,
  ];
}

function facts(item) {
  const element = slot();
  const refresh = () => element.load(() => get("items", { item }), draw);

  function draw({ entry, events }) {
    const { hidden, deleted, year, attributes = {} } = entry;
    const toggle = action(
      ".small",
      hidden ? "Show in lists again" : "Hide from lists",
      async () => {
        await call("POST", "items", { wait: true }, { item, hidden: !hidden });
        await refresh();
        element.querySelector("button")?.focus();
        return `${nameOf(entry)} is ${hidden ? "back in the lists" : "hidden"}.`;
      },
    );
    const rows = [
      ["id", item],
      ...(year === undefined ? [] : [["year", year]]),
      ["users", whole(events)],
      ...Object.entries(attributes).map(([name, value]) => [name, [value].flat().join(", ")]),
    ];
    return card(
      nameOf(entry),
      [
        pairs("facts", rows),
        hidden && note("While it is hidden, search finds it only by its id."),
        !deleted && h("div.row", toggle),
      ],
      (hidden || deleted) && badge(deleted ? "deleted" : "hidden", "warn"),
    );
  }

  refresh();
  return element;
}

function neighbours(item) {
  const list = slot();
  const draw = ({ items }) =>
    items.length
      ? rankedList(items, { end: (entry) => figure(entry.score.toFixed(3)) })
      : empty("Nothing is near it by this measure yet.");
  const refresh = () => list.load(() => get("similar", { item, by: by.value, n: 15 }), draw);
  const options = Object.entries(NEARNESS).map(([value, name]) => h("option", { value }, name));
  const by = h("select", { "aria-label": "Measure", onchange: refresh }, options);
  refresh();
  return card("Neighbours", list, by);
}
