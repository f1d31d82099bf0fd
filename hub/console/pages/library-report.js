// What the Hub says of the text in the editor: its faults, and whether what it names answers.

import { api, pathOf } from "../lib/api.js";
import { el, fill, iconButton } from "../lib/dom.js";
import { messageOf } from "../lib/forms.js";

/** @import {Named} from "./library-dialogs.js" */
/** @typedef {{severity: string, line: number | null, key: string, message: string}} Finding */

/**
 * @param {Named} file
 * @param {ReturnType<typeof import("./library-sheet.js").createSheet>} sheet
 */
export function createFindings({ kind, name }, sheet) {
  const element = el("div", { className: "report", role: "status", ariaLabel: "Problems" });

  /** @param {Finding} finding */
  function rowOf({ severity, line, key, message }) {
    const place = `${severity === "error" ? "Error" : "Warning"}${line ? `, line ${line}` : ""}`;
    const parts = [el("strong", severity, place), el("span", {}, key && `${key}: `, message)];
    if (!line) return el("div", "item", ...parts);
    const onclick = () => sheet.selectLine(line);
    return el("button", { type: "button", className: "item", onclick }, ...parts);
  }

  /** Returns the fault that keeps the text from being saved, if there is one. */
  async function check() {
    const text = sheet.input.value;
    /** @type {{loads: boolean, findings: Finding[]}} */
    const answer = await api("POST", pathOf("configs", "check", kind, name), { text });
    if (text !== sheet.input.value) return;
    const rows = answer.findings.map(rowOf);
    sheet.mark(answer.findings);
    sheet.input.ariaInvalid = `${!answer.loads}`;
    fill(element, rows.length > 0 ? rows : [el("p", "hint", "No problems")]);
    return answer.loads ? undefined : answer.findings[0];
  }

  return { element, check };
}

/** @param {Named} file */
export function createTrial({ kind, name }) {
  const element = el("div", { className: "trial", role: "status", ariaLabel: "Connection test" });
  let latest = 0;

  function clear() {
    latest++;
    fill(element, []);
  }

  /** @param {{name?: string, ok: boolean, message: string, ms?: number}} result */
  function rowOf({ name, ok, message, ms }) {
    const verdict = el("span", ok ? "status ok" : "status error", ok ? "Works" : "Failed");
    const about = el(
      "span",
      {},
      kind === "worker" && name && el("strong", {}, `${name}: `),
      message,
    );
    return el("div", "item", verdict, about, ok && el("span", "hint", `${ms} ms`));
  }

  /** @param {HTMLElement[]} rows */
  function show(rows) {
    const close = iconButton("Close the test", "close", clear);
    fill(element, [el("div", "report", ...rows), close]);
  }

  /** @param {string} text */
  async function run(text) {
    const own = ++latest;
    show([el("div", "item", el("span", "status running", "Testing…"))]);
    const { results } = await api("POST", pathOf("configs", "test", kind, name), { text }).catch(
      (error) => ({ results: [{ ok: false, message: messageOf(error) }] }),
    );
    if (own === latest) show(results.map(rowOf));
  }

  return { element, run, clear };
}
