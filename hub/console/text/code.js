// Blocks of code: their colours, and the button that copies them.

import { api } from "../lib/api.js";
import { button, el } from "../lib/dom.js";

const MAX_COLOURED = 40_000;
const THANKS_MS = 1500;

/**
 * `text` as nodes, in the colours of its language.
 * @param {string} language A name, or a file's extension.
 * @param {string} text
 */
export async function coloured(language, text) {
  /** @type {{pieces: [string, string][]}} */
  const { pieces } = await api("POST", "render/code", { language, text });
  return pieces.map(([kind, piece]) => (kind ? el("span", `syntax-${kind}`, piece) : piece));
}

/**
 * @param {() => string} text
 * @param {string} [label]
 */
export function copyButton(text, label = "Copy") {
  const control = button(label, copy, "quiet");
  function copy() {
    // Unlike `navigator.clipboard`, this also works on a plain HTTP origin.
    document.addEventListener("copy", put, { once: true });
    control.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.removeEventListener("copy", put);
    setTimeout(() => control.replaceChildren(label), THANKS_MS);
  }
  /** @param {ClipboardEvent} event */
  function put(event) {
    event.clipboardData?.setData("text/plain", text());
    event.preventDefault();
  }
  return control;
}

/**
 * Returns the block, and the element for its text.
 * @param {string} language
 * @returns {[Element, Element]}
 */
export function codeBlock(language) {
  const code = el("pre", { tabIndex: 0 });
  if (language) code.dataset.language = language;
  const copy = copyButton(() => code.textContent?.replace(/\n$/, "") ?? "");
  return [
    el("div", "card code-block", el("div", "row", el("span", "hint", language), copy), code),
    code,
  ];
}

const sighting = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (!isIntersecting) continue;
    sighting.unobserve(target);
    const [language, text] = [target.getAttribute("data-language"), target.textContent ?? ""];
    if (!language || text.length > MAX_COLOURED) continue;
    // Without the Hub it stays plain.
    coloured(language, text).then((nodes) => target.replaceChildren(...nodes), Boolean);
  }
});

/** @param {Node} node Its blocks of code will not change any more. */
export function colourWhenSeen(node) {
  if (!(node instanceof Element)) return;
  for (const code of node.querySelectorAll("pre[data-language]")) sighting.observe(code);
}
