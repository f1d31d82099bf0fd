// Shows untrusted text: clipped when it is long, or exactly when a decision rests on it.

import { count } from "../lib/amounts.js";
import { button, el, fill } from "../lib/dom.js";

const END_LINES = 8;
const END_CHARACTERS = 1200;

/** What has no shape, passes for a space, or reorders its neighbours. */
const HIDDEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

/**
 * All of `text`, with each hidden character spelled out.
 * @param {string} text
 */
export function exact(text) {
  const fragment = new DocumentFragment();
  text.split(HIDDEN).forEach((part, at) => {
    fragment.append(at % 2 === 0 ? part : el("span", "escape", codePoint(part)));
  });
  return fragment;
}

/** @param {string} character */
function codePoint(character) {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * A block with the start and the end of a long text, and a button for the rest.
 * @param {string} className
 * @param {string} text
 * @param {(part: string) => Node | string} [draw]
 */
export function clipped(className, text, draw = (part) => part) {
  const whole = text.replace(/\n$/, "");
  const head = whole.slice(0, END_CHARACTERS).split("\n", END_LINES).join("\n");
  const [cut, ...lines] = whole.slice(-END_CHARACTERS).split("\n");
  // The rest of a line must not pass for the start of one, which in a diff says what it is.
  const tail = lines.slice(-END_LINES).join("\n") || `…${cut}`;
  const block = el("div", className);
  const isShort = whole.length <= 1.5 * (head.length + tail.length);
  const label = `Show all ${count(whole.length)} characters`;
  const more = () => button(label, () => fill(block, [draw(whole)]), "more");
  fill(block, isShort ? [draw(whole)] : [draw(head), more(), draw(tail)]);
  return block;
}

/**
 * A call's arguments by name, as text. The model may not have written a JSON object.
 * @param {string} json
 * @returns {Map<string, string>}
 */
export function argumentsOf(json) {
  try {
    const parsed = JSON.parse(json);
    if (parsed && typeof parsed === "object" && !Array.isArray(parsed)) {
      const show = (/** @type {unknown} */ value) =>
        typeof value === "string" ? value : JSON.stringify(value);
      return new Map(Object.entries(parsed).map(([name, value]) => [name, show(value)]));
    }
  } catch {
    // It is shown as it was written.
  }
  return new Map([["arguments", json]]);
}
