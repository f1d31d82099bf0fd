// A command's output in the colours that it asks for. All its other codes are dropped.

import { el } from "../lib/dom.js";

/** A control sequence with its numbers and letter, a title or link, or a short escape. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's codes start with ESC.
const CODE = /\x1b(?:\[([0-?]*)[ -/]*([@-~]|$)|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
const HUES = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", ""];

/** @typedef {{hue: string, ground: string, isBold: boolean, isFaint: boolean}} Pen */

/** @type {Pen} */
const PLAIN = { hue: "", ground: "", isBold: false, isFaint: false };

/**
 * Any colour becomes the nearest of the theme's, so that it can be read on either background.
 * @param {number[]} parts Red, green and blue.
 */
function nearest(parts) {
  const middle = (Math.max(...parts) + Math.min(...parts)) / 2;
  const bits = parts.reduce((sum, part, at) => sum + (part > middle ? 1 << at : 0), 0);
  return HUES[bits];
}

/** @param {number} index Of 256. */
function indexed(index) {
  if (index < 16) return HUES[index % 8];
  return index > 231 ? "grey" : nearest([36, 6, 1].map((by) => Math.floor((index - 16) / by) % 6));
}

/**
 * @param {Pen} pen
 * @param {string} numbers
 */
function changed(pen, numbers) {
  const codes = numbers.split(/[;:]+/).map(Number);
  const next = { ...pen };
  for (let at = 0; at < codes.length; at++) {
    const code = codes[at];
    if (code === 0) Object.assign(next, PLAIN);
    else if (code === 1) next.isBold = true;
    else if (code === 2) next.isFaint = true;
    else if (code === 22) next.isBold = next.isFaint = false;
    else if (code === 38 || code === 48) {
      const isIndexed = codes[at + 1] === 5;
      const hue = isIndexed ? indexed(codes[at + 2]) : nearest(codes.slice(at + 2, at + 5));
      next[code === 38 ? "hue" : "ground"] = hue;
      at += isIndexed ? 2 : 4;
    } else if ([3, 9].includes(Math.floor(code / 10))) next.hue = HUES[code % 10] ?? "";
    else if ([4, 10].includes(Math.floor(code / 10))) next.ground = HUES[code % 10] ?? "";
  }
  return next;
}

/**
 * Of a line that was redrawn, as a progress bar is, only the last state stays.
 * @param {string} line
 */
function lastState(line) {
  return line.split("\r").findLast((state) => state.replace(CODE, "")) ?? line.replaceAll("\r", "");
}

/** @param {string} output */
export function inColour(output) {
  const lines = output.includes("\r") ? output.split("\n").map(lastState).join("\n") : output;
  const text = lines.replace(/[^\n]?[\b]/g, "");
  const fragment = new DocumentFragment();
  let pen = PLAIN;
  let from = 0;
  /** @param {number} to */
  function write(to) {
    const hue = pen.ground || pen.hue || (pen.isFaint && "grey");
    const look = [hue && `ansi-${hue}`, pen.ground && "ansi-ground", pen.isBold && "ansi-bold"]
      .filter(Boolean)
      .join(" ");
    if (to > from)
      fragment.append(look ? el("span", look, text.slice(from, to)) : text.slice(from, to));
  }
  for (const { 0: code, 1: numbers, 2: letter, index } of text.matchAll(CODE)) {
    write(index);
    if (letter === "m") pen = changed(pen, numbers);
    from = index + code.length;
  }
  write(text.length);
  return fragment;
}
