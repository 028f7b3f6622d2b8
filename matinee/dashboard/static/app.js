// Routing between pages, signing in, and the service's status in the header.

import { every, get, session } from "./api.js";
import { ask, card, fill, h, note, problem } from "./dom.js";
import { healthPage } from "./health.js";
import { itemsPage } from "./items.js";
import { modelsPage } from "./models.js";
import { qualityPage } from "./quality.js";
import { tryPage } from "./try.js";
import { usersPage } from "./users.js";
import { count } from "./format.js";

// A page is given the id in its address, and a signal that aborts when it is left.
const PAGES = [
  { name: "try", title: "Try it", draw: tryPage },
  { name: "users", title: "Users", draw: usersPage },
  { name: "items", title: "Items", draw: itemsPage },
  { name: "health", title: "Health", draw: healthPage },
  { name: "quality", title: "Quality", draw: qualityPage },
  { name: "models", title: "Models", draw: modelsPage },
];
const [main, nav] = ["main", "nav"].map((name) => document.querySelector(name));
const indicator = document.querySelector("#indicator");
const signOut = h("button.small", { hidden: "", onclick: () => useKey(null) }, "Sign out");
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const [name, query] = location.hash.slice(2).split("?");
  const page = PAGES.find((each) => each.name === name) ?? PAGES[0];
  const link = (each) =>
    h(
      "a",
      { href: `#/${each.name}`, ...(each === page && { "aria-current": "page" }) },
      each.title,
    );
  document.title = `${page.title} · matinee`;
  signOut.hidden = !session.key;
  fill(nav, PAGES.map(link));
  fill(main, page.draw(new URLSearchParams(query).get("id") ?? "", visit.signal));
  every(5, visit.signal, showStatus);
}

async function showStatus() {
  const [tone, text] = await get("status").then(
    ({ lag, ratings }) =>
      lag ? ["warn", `${count(lag, "record")} behind`] : ["good", count(ratings, "rating")],
    ({ status }) => (status === 401 ? ["quiet", ""] : ["bad", status ? "Unhealthy" : "No answer"]),
  );
  indicator.className = `indicator ${tone}`;
  fill(indicator, text);
}

function useKey(key) {
  session.key = key;
  show();
}

function askForKey() {
  if (visit.signal.aborted) return;
  visit.abort();
  const refused = session.key && problem({ message: "The service did not accept that key." });
  session.key = null;
  signOut.hidden = true;
  // A header can carry only these characters, and so a key has no others.
  const field = { type: "password", "aria-label": "API key", pattern: " *[!-~]+ *" };
  const form = ask(field, "Sign in", (key) => useKey(key.trim()));
  const where =
    "It is MATINEE_API_KEY, or the file api-key in the data folder. Only this tab keeps it.";
  fill(main, h("div.narrow", card("This service needs its API key", [refused, form, note(where)])));
  form.querySelector("input").focus();
}

addEventListener("locked", askForKey);
addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
indicator.after(signOut);
show();
