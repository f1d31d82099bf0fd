// Unified diffs, line by line. Nothing in them is invisible.

import { el } from "../lib/dom.js";
import { clipped, exact } from "./plain.js";

/** A diff also ends a line at a lone carriage return. */
const LINE_ENDS = /(?<=\n|\r(?!\n))/;

/** @param {string} line */
function lineOf(line) {
  if (line.startsWith("+")) return el("ins", {}, exact(line));
  if (line.startsWith("-")) return el("del", {}, exact(line));
  return el("span", line.startsWith(" ") ? "" : "remark", exact(line));
}

/** @param {string} diff */
function linesOf(diff) {
  const lines = new DocumentFragment();
  for (const line of diff.split(LINE_ENDS)) lines.append(lineOf(line));
  return lines;
}

/**
 * All of it, however long.
 * @param {string} diff
 */
export function diffView(diff) {
  return el("div", "code diff", linesOf(diff));
}

/**
 * One text replaced by another. The lines that they share at either end are shown once.
 * @param {string} old
 * @param {string} now
 */
export function editView(old, now) {
  const [removed, added] = [old, now].map((text) =>
    text ? text.replace(/\n$/, "").split(/\r?\n/) : [],
  );
  const most = Math.min(removed.length, added.length);
  let [start, end] = [0, 0];
  while (start < most && removed[start] === added[start]) start++;
  while (start + end < most && removed.at(-1 - end) === added.at(-1 - end)) end++;
  /** @type {(sign: string, lines: string[], from: number, to?: number) => string[]} */
  const marked = (sign, lines, from, to) => lines.slice(from, to).map((line) => sign + line);
  const lines = [
    marked(" ", removed, 0, start),
    marked("-", removed, start, removed.length - end),
    marked("+", added, start, added.length - end),
    marked(" ", added, added.length - end),
  ];
  return clipped("code diff", lines.flat().join("\n"), linesOf);
}
