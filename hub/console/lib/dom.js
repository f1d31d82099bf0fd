// Builds elements. A string always becomes a text node, so nothing is ever read as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

export const SVG = "http://www.w3.org/2000/svg";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] A string is the class.
 * @param {Child[]} children
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, children);
  return element;
}

/**
 * Replaces an element's content, leaving out the empty children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
}

/**
 * Leaves the element alone if it says that already, so a screen reader does not repeat it.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {string} [look]
 */
export function button(label, onclick, look = "") {
  return el("button", { type: "button", className: `button ${look}`, onclick }, label);
}

/**
 * @param {string} href
 * @param {string} className
 * @param {Child[]} children
 */
export function link(href, className, ...children) {
  return el("a", { href, className }, ...children);
}

/**
 * @param {"error" | "warning" | "info"} tone
 * @param {Child[]} children
 */
export function notice(tone, ...children) {
  return el("div", `notice ${tone}`, ...children);
}

export function logo() {
  return el("img", { src: "icon.svg", alt: "", className: "logo" });
}

/** @param {string} name Of a shape in `icons.svg`. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.ariaHidden = "true";
  use.setAttribute("href", `icons.svg#${name}`);
  svg.append(use);
  return svg;
}

/**
 * @param {string} label
 * @param {string} name The icon's.
 * @param {((event: MouseEvent) => unknown) | null} onclick
 */
export function iconButton(label, name, onclick) {
  const properties = { className: "button bare-icon", ariaLabel: label, title: label, onclick };
  return el("button", { type: "button", ...properties }, icon(name));
}

/**
 * What a page shows in place of content that it does not have.
 * @param {string} title
 * @param {Child[]} more
 */
export function emptyState(title, ...more) {
  return el("div", "empty", el("h2", {}, title), ...more);
}

/**
 * Returns a function that shows items in `list`. It touches only the rows that changed, so that
 * focus, typing and a click under way survive an update.
 * @template {{id: string}} Item
 * @param {Element} list
 * @param {(item: Item) => HTMLElement} rowOf
 * @param {(item: Item) => unknown} shows All that an item's row depends on.
 */
export function keepRows(list, rowOf, shows) {
  /** @type {Map<string, {row: HTMLElement, state: string}>} */
  let rows = new Map();
  /** @param {Item[]} items */
  return (items) => {
    const before = rows;
    rows = new Map();
    for (const item of items) {
      const [known, state] = [before.get(item.id), JSON.stringify(shows(item))];
      const stays = known && (known.state === state || known.row.querySelector(":popover-open"));
      rows.set(item.id, stays ? known : { row: rowOf(item), state });
    }
    /** @type {HTMLElement | undefined} */
    let focused;
    for (const [id, { row }] of before) {
      const next = rows.get(id)?.row;
      if (next === row) continue;
      if (row.contains(document.activeElement)) focused = next;
      row.remove();
    }
    let place = list.firstElementChild;
    for (const { row } of rows.values()) {
      if (row === place) place = row.nextElementSibling;
      else list.insertBefore(row, place);
    }
    (focused?.querySelector("a") ?? focused)?.focus();
  };
}

/** Unlike `crypto.randomUUID`, this also works on a plain HTTP origin. */
export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
