// Building elements. Strings only ever become text nodes, so no title or id can become markup.

/** `h("a.chip", {href}, "text", child)`. A property that starts with "on" is a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const heading = (title, text) => h("header", h("h1", title), h("p", text));
export const badge = (text, tone = "quiet") => h(`span.badge.${tone}`, text);
export const empty = (...content) => h("p.empty", content);
export const note = (...content) => h("p.soft", content);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export function card(title, content, aside) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);
}

/**
 * An element with `load(ask, draw)`, which shows `draw(await ask())` or what went wrong.
 * A slow answer never replaces a later one. With `keep`, an unchanged answer is not drawn again,
 * so that polling leaves the focus and any selection alone.
 */
export function slot() {
  const element = h("div.body", note("Loading…"));
  let asked = 0;
  let shown;
  element.load = async (ask, draw, { keep = false } = {}) => {
    const turn = ++asked;
    try {
      const answer = await ask();
      const text = JSON.stringify(answer);
      if (turn !== asked || (keep && text === shown)) return false;
      shown = text;
      fill(element, draw(answer));
      return true;
    } catch (error) {
      if (turn === asked && shown !== error.message) {
        shown = error.message;
        fill(element, problem(error));
      }
      return false;
    }
  };
  return element;
}

export function loaded(ask, draw) {
  const element = slot();
  element.load(ask, draw);
  return element;
}

export function pairs(kind, rows) {
  const terms = rows.map(([name, value]) => [h("dt", name), h("dd", value)]);
  return h(`dl.${kind}`, kind === "tiles" ? terms.map((pair) => h("div", pair)) : terms);
}

let toastTimer;
export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 8000);
}

/** A button that runs `work` once at a time, and reports the text that it returns or throws. */
export function action(selector, label, work) {
  const button = h(`button${selector}`, { type: "button" }, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    const outcome = await work().catch((error) => error.message);
    button.ariaDisabled = "false";
    if (outcome) toast(outcome);
  });
  return button;
}

export function confirmed(question, detail, verb) {
  const button = (style, value) =>
    h(`button${style}`, { onclick: () => dialog.close(value) }, value);
  const buttons = h("div.row", button("", "Cancel"), button(".primary", verb));
  const dialog = h("dialog", { "aria-label": question }, card(question, [h("p", detail), buttons]));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    });
  });
}

/** A one-field form. */
export function ask(attributes, verb, submit, value = "") {
  const input = h("input", { required: "", autocomplete: "off", value, ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value);
  };
  return h("form.row", { onsubmit }, input, h("button.primary", verb));
}
