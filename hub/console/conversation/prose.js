// Shows a model's text: paragraphs, fenced code, inline code and bold, and nothing else.

import { el } from "../lib/dom.js";

const FENCE = /^\s*(`{3,})([^`]*)$/;
const SPAN = /(`[^`]+`|\*\*[^*]+\*\*)/;

/**
 * @param {string} line
 * @returns {(Node | string)[]}
 */
function spans(line) {
  return line.split(SPAN).map((part, at) => {
    if (at % 2 === 0) return part;
    if (part.startsWith("`")) return el("code", {}, part.slice(1, -1));
    return el("strong", {}, ...spans(part.slice(2, -2)));
  });
}

/** Finished lines are never touched again. Only the last one is redrawn as it grows. */
export class Prose {
  element = el("div", "prose");
  /** @type {HTMLElement | undefined} */
  #block;
  /** The backticks that opened the current code block. */
  #fence = "";
  #lastLine = "";
  /** @type {HTMLElement | undefined} */
  #preview;

  /**
   * @param {string} text
   * @param {boolean} replaces Whether it replaces what is shown, or adds to it.
   */
  write(text, replaces) {
    if (replaces) {
      this.element.replaceChildren();
      this.#block = undefined;
      this.#fence = "";
      this.#lastLine = "";
    }
    this.#preview?.remove();
    const lines = (this.#lastLine + text).split("\n");
    this.#lastLine = lines.pop() ?? "";
    for (const line of lines) this.#finish(line);
    const isShown = this.#lastLine.trim() && !FENCE.test(this.#lastLine);
    this.#preview = isShown ? this.#show(this.#lastLine) : undefined;
  }

  /** @param {string} line */
  #finish(line) {
    const [, ticks = "", language = ""] = FENCE.exec(line) ?? [];
    const closes = this.#fence && ticks.length >= this.#fence.length && !language.trim();
    if (closes || (!this.#fence && (ticks || !line.trim()))) {
      this.#fence = closes ? "" : ticks;
      this.#block = undefined;
    } else {
      this.#show(line);
    }
  }

  /** @param {string} line */
  #show(line) {
    this.#block ??= this.element.appendChild(el(this.#fence ? "pre" : "p"));
    const shown = el("span");
    for (const part of this.#fence ? [line] : spans(line)) shown.append(part);
    shown.append("\n");
    return this.#block.appendChild(shown);
  }
}

/** Prose that stays folded under a label until the user opens it. */
export class Fold {
  prose = new Prose();
  label = el("summary");
  element = el("details", {}, this.label, this.prose.element);

  /**
   * @param {string} className
   * @param {string} label
   */
  constructor(className, label) {
    this.element.className = className;
    this.label.textContent = label;
  }
}
