// A request's failure, and what the user can do about it.

import { el, link, notice } from "../lib/dom.js";

const LATER = "Continue in a while, or switch the model.";

/** Kinds whose own message names no remedy. */
const ADVICE = new Map([
  ["auth", "Give the provider a valid key, then stop the worker and continue."],
  ["quota", "Add credit at the provider, or switch the model, and continue."],
  ["rate_limit", LATER],
  ["overloaded", LATER],
  ["server", LATER],
  ["network", "Check that the worker can reach the provider, and continue."],
  [
    "invalid_request",
    "Continue to try again. If it fails again, rewind a step or switch the model.",
  ],
  ["worker", "Continue starts another worker, which goes on from here."],
]);

/**
 * @param {import("../lib/types.js").Failure} failure
 * @param {HTMLElement | false} resume Only the last request's failure has that button, and advice.
 */
export function failureNotice({ kind, message }, resume) {
  const place = kind === "auth" && link("#/provider", "", "Enter a key");
  const advice = resume && ADVICE.has(kind) && el("p", "advice", ADVICE.get(kind), " ", place);
  return notice("error", el("div", {}, el("p", {}, message), advice), resume);
}
