// Bar charts. They stretch with their box, so all their text is outside the SVG.

import { el, SVG } from "./dom.js";

/**
 * @typedef {object} Bar
 * @property {string} label
 * @property {number[]} parts Stacked from the bottom. None if there is nothing to show.
 * @property {string} reading Its value in words.
 */

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((all, each) => all + each, 0);

/** @param {number} most The result is a round number, with a round half, that is no smaller. */
function ceilingOf(most) {
  const unit = 10 ** Math.floor(Math.log10(most || 1));
  return unit * ([1, 2, 3, 4, 6, 8].find((times) => times * unit >= most) ?? 10);
}

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {Bar[]} chart.bars
 * @param {(value: number) => string} chart.format
 * @param {string[]} [chart.series] The names of the parts.
 * @param {number} [chart.top]
 * @param {string} [chart.blank] Said if no bar has a value.
 */
export function barChart({ title, bars, format, series = [], top, blank }) {
  const ceiling = top ?? ceilingOf(Math.max(...bars.map(({ parts }) => sum(parts))));
  const columns = bars.map(({ label, parts, reading }, place) => {
    const pieces = parts.map((part, level) => {
      const y = 100 - (100 * sum(parts.slice(0, level + 1))) / ceiling;
      const size = { width: 0.7, height: (100 * part) / ceiling };
      return shape("rect", { class: `series-${level}`, x: place + 0.15, y, ...size });
    });
    const area = shape("rect", { class: "area", x: place, width: 1, height: 100 });
    return shape("g", {}, shape("title", {}, `${label}: ${reading}`), area, ...pieces);
  });
  const grid = shape("path", { d: [0, 50, 100].map((y) => `M0 ${y}H${bars.length}`).join("") });
  const box = { viewBox: `0 0 ${bars.length} 100`, preserveAspectRatio: "none" };
  const [first, last] = [bars[0].label, bars[bars.length - 1].label];
  const name = { role: "img", "aria-label": `${title}, ${first} to ${last}` };
  const keys = series.map((each, level) => el("span", `key series-${level}`, each));
  const axis = (/** @type {string} */ look, /** @type {string[]} */ labels) =>
    el("div", `hint ${look}`, ...labels.map((label) => el("span", {}, label)));
  const plot = bars.some(({ parts }) => parts.length > 0)
    ? el(
        "div",
        "plot",
        axis("values", [ceiling, ceiling / 2, 0].map(format)),
        shape("svg", { ...box, ...name }, grid, ...columns),
        axis("labels", [first, last]),
      )
    : el("p", "hint blank", blank);
  return el("figure", "card chart", el("figcaption", {}, el("h2", {}, title), ...keys), plot);
}

/** @param {number} share From 0 to 1. The number belongs beside it. */
export function shareBar(share) {
  const bar = shape("rect", { class: "series-0", width: `${100 * share}%`, height: "100%", rx: 2 });
  return shape("svg", { class: "share", "aria-hidden": "true" }, bar);
}
