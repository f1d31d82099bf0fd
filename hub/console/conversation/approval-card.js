// Asks the user about one call. Nothing in it is clipped, folded or invisible.

import { api, pathOf } from "../lib/api.js";
import { button, el } from "../lib/dom.js";
import { Attempts } from "../lib/forms.js";
import { argumentsOf, exact } from "./text.js";
import { CHANGES } from "./tool-card.js";

/** @param {import("../lib/types.js").Approval} approval */
export function approvalCard({ id, tool, reason, arguments: json }) {
  const attempts = new Attempts();
  const actions = el(
    "div",
    "actions",
    button("Approve", (click) => decide("approve", click), "primary"),
    button("Deny", (click) => decide("deny", click)),
  );

  /**
   * @param {"approve" | "deny"} decision
   * @param {MouseEvent} click
   */
  function decide(decision, click) {
    // The second half of a double click may land on the next approval, which nobody has read.
    if (click.detail > 1) return;
    attempts.run(async () => {
      await api("POST", pathOf("approvals", id), { decision });
      actions.replaceChildren(el("span", "hint", "Your answer is on its way to the worker."));
    });
  }

  const given = [...argumentsOf(json)].flatMap(([name, value]) => [
    el("dt", {}, exact(name)),
    el("dd", `code ${CHANGES.get(name) ?? ""}`, exact(value)),
  ]);
  return el(
    "section",
    { className: "card approval", ariaLabel: "Approval needed" },
    el("h2", {}, "Allow ", el("code", {}, exact(tool)), "?"),
    el("p", {}, exact(reason)),
    el("dl", {}, ...given),
    attempts.element,
    actions,
  );
}
