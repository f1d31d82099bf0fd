// Tokens, cost and cache hits: by day, by model and by session.

import { count, dollars, roughly, tokensOf } from "../lib/amounts.js";
import { api } from "../lib/api.js";
import { barChart, shareBar } from "../lib/charts.js";
import { el, emptyState, link } from "../lib/dom.js";
import { routeOf } from "../lib/sessions.js";

/** @import {Page, Usage} from "../lib/types.js" */

/**
 * @typedef {{usage: Usage, calls: number, unpriced: number, cost_usd: number | null}} Sum
 * @typedef {Sum & {key: string, title?: string}} Share
 * @typedef {{from: string, to: string, total: Sum, days: Share[], models: Share[],
 *   sessions: Share[]}} Spending
 */

const RANGES = ["7", "30", "90", "365"];
const DAY_MS = 86_400_000;
const DATES = new Intl.DateTimeFormat("en", { day: "numeric", month: "short", timeZone: "UTC" });

const tokens = (/** @type {Sum} */ { usage }) => usage.input + usage.output;
const hitRate = (/** @type {Sum} */ { usage }) => usage.cached / (usage.input || 1);
const percent = (/** @type {number} */ share) => `${Math.round(100 * share)}%`;
const dateOf = (/** @type {string} */ day) => DATES.format(Date.parse(day));

/** @param {Sum} sum */
function costOf({ cost_usd, unpriced }) {
  if (cost_usd === null) return "Unknown";
  return `${unpriced > 0 ? "≥ " : ""}${dollars(cost_usd)}`;
}

/** @param {Sum} total */
function totalsOf(total) {
  const { usage, calls, unpriced } = total;
  const figures = [
    ["Cost", costOf(total), unpriced > 0 ? `${count(unpriced)} unpriced` : ""],
    ["Tokens", roughly(tokens(total)), `${roughly(usage.input)} in, ${roughly(usage.output)} out`],
    ["Cache hits", percent(hitRate(total)), `${roughly(usage.cached)} tokens`],
    ["Model calls", count(calls), ""],
  ];
  const tiles = figures.map(([name, value, note]) =>
    el("div", "card", el("dt", "hint", name), el("dd", "figure", value), el("dd", "hint", note)),
  );
  return el("dl", "totals", ...tiles);
}

/** @param {Spending} spending */
function chartsOf({ from, to, days }) {
  const [start, byDay] = [Date.parse(from), new Map(days.map((day) => [Date.parse(day.key), day]))];
  const length = (Date.parse(to) - start) / DAY_MS + 1;
  /** @type {(parts: (day: Sum) => number[], read: (day: Sum) => string) => import("../lib/charts.js").Bar[]} */
  const bars = (parts, read) =>
    Array.from({ length }, (_, place) => {
      const time = start + place * DAY_MS;
      const [day, label] = [byDay.get(time), DATES.format(time)];
      return { label, parts: day ? parts(day) : [], reading: day ? read(day) : "no calls" };
    });
  return el(
    "div",
    "charts",
    barChart({
      title: "Tokens by day",
      series: ["Input", "Cached input", "Output"],
      bars: bars(
        ({ usage }) => [usage.input - usage.cached, usage.cached, usage.output],
        ({ usage }) => tokensOf(usage),
      ),
      format: roughly,
    }),
    barChart({
      title: "Cost by day",
      bars: bars(({ cost_usd }) => (cost_usd === null ? [] : [cost_usd]), costOf),
      format: dollars,
      blank: "No model’s price is known. Set it in the worker file.",
    }),
    barChart({
      title: "Cache hits by day",
      bars: bars(
        (day) => [hitRate(day)],
        (day) => percent(hitRate(day)),
      ),
      format: percent,
      top: 1,
    }),
  );
}

/**
 * @param {string} what
 * @param {Share[]} shares
 * @param {(share: Share) => Node | string} nameOf
 */
function tableOf(what, shares, nameOf) {
  const most = Math.max(1, ...shares.map(tokens));
  const headings = [what, "Tokens", "Cache hits", "Cost"];
  const head = el("tr", {}, ...headings.map((name) => el("th", { scope: "col" }, name)));
  const rows = shares.map((share) => {
    const amount = el("span", { title: tokensOf(share.usage) }, roughly(tokens(share)));
    return el(
      "tr",
      {},
      el("th", { scope: "row", className: "truncate" }, nameOf(share)),
      el("td", {}, el("div", "row", shareBar(tokens(share) / most), amount)),
      el("td", {}, percent(hitRate(share))),
      el("td", {}, costOf(share)),
    );
  });
  const table = el("table", "shares", el("thead", {}, head), el("tbody", {}, ...rows));
  table.ariaLabel = `By ${what.toLowerCase()}`;
  return el("div", "card", table);
}

/** @param {Spending} spending */
function reportOf(spending) {
  const { total, days, models, sessions } = spending;
  if (total.calls === 0)
    return [emptyState("No usage in this period", "Each model call of a session is counted here.")];
  const sessionName = (/** @type {Share} */ { key, title }) =>
    title ? link(routeOf(key), "", title) : el("span", "gone", "Deleted session");
  const byDay = tableOf("Day", days.toReversed(), ({ key }) => dateOf(key));
  const byModel = tableOf("Model", models, ({ key }) => key);
  return [
    totalsOf(total),
    chartsOf(spending),
    el("details", "numbers", el("summary", "hint", "The numbers by day, in UTC"), byDay),
    el("section", {}, el("h2", {}, "By model"), byModel),
    el("section", {}, el("h2", {}, "By session"), tableOf("Session", sessions, sessionName)),
  ];
}

/**
 * @param {string[]} names The number of days, if any.
 * @param {AbortSignal} _signal
 * @returns {Promise<Page>}
 */
export async function usagePage([range], _signal) {
  const days = range || "30";
  const spending = await api("GET", `usage?${new URLSearchParams({ days })}`);
  const choices = RANGES.map((each) => {
    const ariaCurrent = each === days ? "page" : null;
    return Object.assign(link(`#/usage/${each}`, "", `${each} days`), { ariaCurrent });
  });
  const nav = el("nav", { className: "tabs", ariaLabel: "Period" }, ...choices);
  const header = el("header", {}, el("h1", {}, "Usage"), nav);
  return { title: "Usage", element: el("div", "page wide", header, ...reportOf(spending)) };
}
