// The agent's plan, as a checklist.

import { el, fill } from "../lib/dom.js";

/** @import {PlanStep} from "../lib/types.js" */

const STATUSES = {
  pending: { sign: "○", label: "Pending" },
  in_progress: { sign: "●", label: "In progress" },
  done: { sign: "✓", label: "Done" },
};

/** @param {PlanStep[]} steps */
export function checklist(steps) {
  const items = steps.map(({ step, status }) => {
    const { sign, label } = STATUSES[status];
    return el("li", status, el("span", { role: "img", ariaLabel: label }, sign), step);
  });
  return el("ol", "checklist", ...items);
}

/** The latest plan. Folded, it still names the step that is in progress. */
export class Plan {
  #label = el("summary");
  #body = el("div", "steps");
  element = el(
    "details",
    {
      className: "card plan",
      ariaLabel: "Plan",
      open: matchMedia("(width >= 1240px)").matches,
      hidden: true,
    },
    this.#label,
    this.#body,
  );

  /** @param {PlanStep[]} steps */
  show(steps) {
    const done = steps.filter(({ status }) => status === "done").length;
    const current = steps.find(({ status }) => status === "in_progress");
    fill(this.#label, [
      el("strong", {}, "Plan"),
      el("span", "hint", `${done} of ${steps.length} done`),
      current && el("span", "truncate", current.step),
    ]);
    fill(this.#body, [checklist(steps)]);
    this.element.hidden = steps.length === 0;
  }
}
