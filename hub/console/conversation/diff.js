// A unified diff, line by line. Nothing in it is clipped or invisible.

import { el } from "../lib/dom.js";
import { exact } from "./text.js";

/** A diff also ends a line at a lone carriage return. */
const LINE_ENDS = /(?<=\n|\r(?!\n))/;

/** @param {string} line */
function lineOf(line) {
  if (line.startsWith("+")) return el("ins", {}, exact(line));
  if (line.startsWith("-")) return el("del", {}, exact(line));
  return el("span", line.startsWith(" ") ? "" : "remark", exact(line));
}

/** @param {string} diff */
export function diffView(diff) {
  const view = el("div", "code diff");
  for (const line of diff.split(LINE_ENDS)) view.append(lineOf(line));
  return view;
}
