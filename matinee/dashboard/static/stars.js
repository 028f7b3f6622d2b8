// Five stars that span the store's scale.

import { h } from "./dom.js";

/** Fifths of the top where that is how the scale reads (0.5:5, 1:10); otherwise even steps. */
export function starValues([low, high]) {
  const fifths = high >= 5 && low >= 0 && low <= high / 5;
  const [first, step] = fifths ? [high / 5, high / 5] : [low, (high - low) / 4];
  const values = [1, 2, 3].map((index) => Number((first + index * step).toPrecision(10)));
  return [first, ...values, high];
}

/** One tab stop: the arrow keys move along it, and Enter or Space rates. */
export function stars(name, values, rate) {
  const buttons = values.map((value) =>
    h("button", {
      title: value,
      "aria-label": `Rate ${name} ${value}`,
      onclick: () => rate(value),
    }),
  );
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) buttons[buttons.indexOf(event.target) + step]?.focus();
  };
  const element = h("div.stars", { role: "group", "aria-label": name, onkeydown }, buttons);
  element.light = (rating) =>
    buttons.forEach((button, index) => {
      button.ariaPressed = values[index] === rating;
      button.tabIndex = values[index] === (rating ?? values.at(-1)) ? 0 : -1;
    });
  return element;
}
