// Builds elements. A string always becomes a text node, so nothing is ever read as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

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

/** @param {string} title */
export function setPageTitle(title) {
  document.title = `${title} · Simplex`;
}

export function logo() {
  return el("img", { src: "/icon.svg", alt: "", className: "logo" });
}

/** Unlike `crypto.randomUUID`, this also works on a plain HTTP origin. */
export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
