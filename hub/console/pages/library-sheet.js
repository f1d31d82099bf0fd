// A text area for code. Its own text is transparent, and lies over a coloured copy with numbered
// lines. Tab leaves it, as in any other field.

import { el } from "../lib/dom.js";
import { VERBATIM } from "../lib/forms.js";
import { coloured } from "../text/code.js";

/** @param {(string | HTMLElement)[]} pieces */
function linesOf(pieces) {
  const lines = [el("span")];
  for (const piece of pieces) {
    const isPlain = typeof piece === "string";
    (isPlain ? piece : (piece.textContent ?? "")).split("\n").forEach((part, at) => {
      if (at > 0) lines.push(el("span"));
      if (part) lines.at(-1)?.append(isPlain ? part : el("span", piece.className, part));
    });
  }
  return lines;
}

/** @param {string} language */
export function createSheet(language) {
  const input = el("textarea", { ...VERBATIM, ariaLabel: "File content" });
  const copy = el("pre", { ariaHidden: "true" });
  const element = el("div", "sheet", el("div", {}, copy, input));

  /** Shows the text at once. The lines around the change keep their colours and marks. */
  function draw() {
    const [rows, lines] = [[...copy.children], input.value.split("\n")];
    const most = Math.min(rows.length, lines.length);
    let [start, end] = [0, 0];
    while (start < most && rows[start].textContent === lines[start]) start++;
    while (start + end < most && rows.at(-1 - end)?.textContent === lines.at(-1 - end)) end++;
    for (const row of rows.slice(start, rows.length - end)) row.remove();
    const next = rows[rows.length - end] ?? null;
    for (const line of lines.slice(start, lines.length - end))
      copy.insertBefore(el("span", {}, line), next);
  }

  async function colour() {
    const text = input.value;
    const lines = linesOf(await coloured(language, text));
    if (text !== input.value) return;
    [...copy.children].forEach((row, at) => {
      row.replaceChildren(...lines[at].childNodes);
    });
  }

  /** @param {{line: number | null, severity: string}[]} findings The gravest first. */
  function mark(findings) {
    for (const row of copy.children) row.className = "";
    for (const { line, severity } of findings) {
      const row = line && (copy.children[line - 1] ?? copy.lastElementChild);
      if (row) row.className ||= severity;
    }
  }

  /** @param {number} number From 1. */
  function selectLine(number) {
    const lines = input.value.split("\n");
    const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    input.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
    input.focus({ preventScroll: true });
    copy.children[number - 1]?.scrollIntoView({ block: "center" });
  }

  return { element, input, draw, colour, mark, selectLine };
}
