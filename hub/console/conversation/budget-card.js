// Offers to raise the budget that ended a run. The worker then goes on by itself.

import { control } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { form, submitButton } from "../lib/forms.js";
import { limitFields } from "../lib/limit-fields.js";

const TITLES = {
  request: "Limit per request",
  session: "Limit for the session",
  day: "Limit per day",
};

/**
 * @param {string} session
 * @param {import("../lib/types.js").BudgetReached} reached
 */
export function budgetCard(session, { scope, limit }) {
  const { tokens, usd } = limit;
  const fields = limitFields({ tokens: tokens && 2 * tokens, usd: usd && 2 * usd });
  const columns = el("div", "columns");
  // A limit can only be raised: not lowered, lifted or added.
  for (const unit of /** @type {const} */ (["tokens", "usd"])) {
    if (!limit[unit]) continue;
    Object.assign(fields[unit].input, { required: true, placeholder: "", min: `${limit[unit]}` });
    columns.append(fields[unit].field);
  }
  const about = el("p", "hint", "The new limit holds for this session only.");
  const body = form([columns, about], [submitButton("Raise and continue")], async () => {
    await control(session, "budget", { scope, ...fields.values() });
    body.replaceWith(el("p", "hint", "The new limit is on its way to the worker."));
  });
  const properties = { className: "card budget", ariaLabel: "Budget reached" };
  return el("section", properties, el("h2", {}, TITLES[scope]), body);
}
