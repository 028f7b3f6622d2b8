// Formatting numbers, times and ranking signals.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const whole = (number) => number.toLocaleString("en");
export const compact = (number) => COMPACT.format(number);
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((100 * share).toFixed(1))}%`;
export const nameOf = (entry) => entry.title || entry.item;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const duration = (seconds) =>
  seconds < 1 ? `${compact(seconds * 1000)} ms` : `${compact(seconds)} s`;

const dated = (options) => (seconds) => new Date(seconds * 1000).toLocaleString([], options);
export const clock = dated({ timeStyle: "medium" });
export const day = dated({ dateStyle: "medium" });
export const moment = dated({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

// A signal's name, and what it says when it counts in an item's favour.
const SIGNALS = new Map([
  ["similarity", ["Chosen together", "often chosen with the same things"]],
  ["history", ["Whole history", "suits everything chosen so far"]],
  ["content", ["Shared attributes", "its attributes fit"]],
  ["title", ["Similar title", "its title is related"]],
  ["trending", ["Trending", "trending now"]],
  ["burst", ["Last few hours", "popular in the last few hours"]],
  ["popular", ["Popularity", "widely chosen"]],
  ["popularity", ["Popularity"]],
  ["mean-rating", ["Average rating", "well rated"]],
  ["age", ["Age", "its age fits"]],
  ["habits", ["Habits", "fits earlier choices"]],
  ["seen", ["Looked at before", "looked at before"]],
  ["repeats", ["Repeats", "chosen again and again"]],
  ["new-item", ["New item", "new in the catalogue"]],
  ["svd", ["SVD rating", "a high rating is predicted"]],
  ["rsvd", ["RSVD rating", "a high rating is predicted"]],
  ["coclustering", ["Co-clustering rating", "a high rating is predicted"]],
  ["low-rating", ["Risk of a low rating", "unlikely to disappoint"]],
  ["dislike", ["Near dislikes"]],
  ["baseline", ["Any item's start"]],
]);

export const signalName = (signal) => SIGNALS.get(signal)?.[0] ?? sentence(signal);

/** The strongest of the user's own items behind an entry, then the strongest other signal. */
export function reasonsInWords(because, who) {
  const helping = because
    .filter((reason) => reason.contribution > 0 && SIGNALS.get(reason.signal)?.[1])
    .sort((a, b) => b.contribution - a.contribution);
  const own = helping.find((reason) => reason.item);
  const other = helping.find((reason) => !reason.item);
  const phrases = [];
  // A year in brackets would run into the rating.
  const name = own && nameOf(own).replace(/ \(\d{4}\)$/, "");
  if (own?.rating !== undefined) phrases.push(`because ${who} rated ${name} ${own.rating}★`);
  else if (own) phrases.push(`because ${who} chose ${name}`);
  if (other) phrases.push(SIGNALS.get(other.signal)[1]);
  return sentence(phrases.join(" · ") || "fills out the list");
}
