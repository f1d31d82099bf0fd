// Says in plain words what the answer "always" would allow from then on.

import { el } from "../lib/dom.js";
import { exact } from "../text/plain.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Rule} from "../lib/types.js" */

const DEEDS = /** @type {const} */ ([
  ["tool", "using "],
  ["command", "commands that match "],
  ["exact", "running exactly "],
  ["read", "reading "],
  ["write", "writing to "],
  ["host", "connections to "],
]);

const RIGHTS = {
  sandbox: "",
  network: " with the machine’s own network",
  full: " outside the sandbox",
};

/**
 * Nothing, if there are no names.
 * @param {string} lead
 * @param {string[]} [names]
 * @returns {Child[]}
 */
function phrase(lead, names = []) {
  return names.flatMap((name, at) => [at === 0 ? lead : " and ", el("code", {}, exact(name))]);
}

/** @param {Rule} rule */
function ruleItem(rule) {
  const { rights = "sandbox", secret, workspace } = rule;
  return el(
    "li",
    {},
    ...DEEDS.flatMap(([key, lead]) => phrase(lead, rule[key])),
    RIGHTS[rights],
    ...phrase(", given the secret ", secret),
    ...(workspace ? phrase(", in any session in ", [workspace]) : [", in every session"]),
  );
}

/** @param {Rule[]} rules */
export function remembered(rules) {
  const lead = el("p", {}, "“Always” adds a rule to the policy “remembered”, which allows:");
  return el("div", "remembered", lead, el("ul", {}, ...rules.map(ruleItem)));
}
