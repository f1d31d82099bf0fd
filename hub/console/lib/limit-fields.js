// The two fields of a budget: tokens and dollars.

import { count } from "./amounts.js";
import { el } from "./dom.js";
import { field } from "./forms.js";

/** @import {Limit} from "./types.js" */

/** @param {Limit} limit */
export function limitFields(limit) {
  const shared = { type: "number", placeholder: "No limit" };
  const tokens = el("input", { ...shared, min: "1", value: String(limit.tokens ?? "") });
  const usd = el("input", { ...shared, min: "0", step: "any", value: String(limit.usd ?? "") });
  usd.oninput = () => {
    usd.setCustomValidity(usd.valueAsNumber === 0 ? "A limit must be above 0." : "");
  };
  // A number field has no separators, and the shipped limit has nine digits.
  const legible = el("span");
  const showTokens = () => {
    legible.textContent =
      tokens.valueAsNumber > 0 ? `${count(tokens.valueAsNumber)} tokens, in and out` : "";
  };
  tokens.oninput = showTokens;
  showTokens();
  return {
    tokens: { input: tokens, field: field("Tokens", tokens, legible) },
    usd: { input: usd, field: field("US dollars", usd) },
    /** An empty field is left out. */
    values: () => ({
      tokens: tokens.valueAsNumber || undefined,
      usd: usd.valueAsNumber || undefined,
    }),
  };
}
