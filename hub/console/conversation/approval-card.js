// Asks the user about one call or connection. Nothing in it is clipped, folded or invisible.

import { api, pathOf } from "../lib/api.js";
import { button, el, notice } from "../lib/dom.js";
import { Attempts, isSendKey } from "../lib/forms.js";
import { diffView } from "../text/diff.js";
import { argumentsOf, exact } from "../text/plain.js";
import { remembered } from "./remembered.js";
import { CONTENTS } from "./tool-card.js";

/** @import {Approval, Decision} from "../lib/types.js" */

/** What each of the wider rights is, and what it lets a command do. */
const RIGHTS = new Map([
  ["network", ["Unfiltered network.", "It can reach any host, and this machine’s own services."]],
  ["full", ["No sandbox.", "It can do all that you can, and read your credentials."]],
]);

/**
 * What a command would get beyond the sandbox. It goes next to the answers, where no length of
 * command can push it out of sight.
 * @param {Map<string, string>} given
 */
function powers(given) {
  // The worker also takes `{"full": null}` for "full".
  const rights = [...RIGHTS].find(([name]) => given.get("rights")?.includes(name))?.[1];
  const names = JSON.parse(given.get("secrets") ?? "null")?.join(", ");
  const secrets = names && ["Secrets.", `It is given ${names}.`];
  return [rights, secrets].filter(Boolean).map(([title, text]) => {
    const said = el("span", {}, el("strong", {}, title), " ", exact(text));
    return notice("error", said);
  });
}

/**
 * A diff stands for the arguments that hold a file's text, and `powers` for those that it tells of.
 * @param {Map<string, string>} given
 * @param {string | undefined} diff
 */
function particulars(given, diff) {
  const told = ["rights", "secrets", ...(diff ? CONTENTS : [])];
  const shown = [...given].filter(([name]) => !told.includes(name));
  const listed = shown.flatMap(([name, value]) => [
    el("dt", {}, exact(name)),
    el("dd", "code", exact(value)),
  ]);
  const change = diff ? [el("dt", {}, "change"), el("dd", {}, diffView(diff))] : [];
  return el("dl", {}, ...listed, ...change);
}

/** @param {Approval} approval */
function answers({ id, always }) {
  const attempts = new Attempts();
  const reason = el("input", {
    ariaLabel: "Reason for denying",
    placeholder: "Why you deny it (optional)",
  });

  /** @param {Decision} decision */
  const decide = (decision) =>
    attempts.run(async () => {
      const isByKey = actions.querySelector(":focus-visible");
      const body = { decision, reason: decision === "deny" ? reason.value : undefined };
      await api("POST", pathOf("approvals", id), body);
      /** @type {HTMLElement | null} */
      const next = document.querySelector(".composer textarea") ?? document.querySelector("main");
      if (isByKey) next?.focus({ preventScroll: true });
      actions.replaceChildren(el("span", "hint", "Your answer is on its way to the worker."));
    });

  /**
   * The second half of a double click may land on the next approval, which nobody has read.
   * @param {string} label
   * @param {Decision} decision
   * @param {string} [look]
   */
  const answer = (label, decision, look) =>
    button(label, (click) => click.detail > 1 || decide(decision), look);

  reason.onkeydown = (event) => {
    if (isSendKey(event) && reason.value.trim()) decide("deny");
  };
  const actions = el(
    "div",
    "actions",
    answer("Approve once", "approve", "primary"),
    always.length > 0 && answer("Always", "always"),
    answer("Deny", "deny"),
    reason,
  );
  return [attempts.element, actions];
}

/**
 * @param {Approval} approval
 * @param {string} [session] Its title, where there are those of many.
 */
export function approvalCard(approval, session) {
  const { call, tool, reason, rule, diff, always } = approval;
  const given = argumentsOf(approval.arguments);
  const isConnection = call === null;
  const subject = isConnection ? `${given.get("host")}:${given.get("port")}` : tool;
  const lead = isConnection ? "Allow a connection to " : "Allow ";
  return el(
    "section",
    { className: "card approval", ariaLabel: `Approval needed${session ? `: ${session}` : ""}` },
    el("h2", {}, lead, el("code", {}, exact(subject)), "?"),
    el("div", {}, el("p", {}, exact(reason)), el("p", "hint rule", "Rule: ", exact(rule))),
    !isConnection && particulars(given, diff),
    always.length > 0 && remembered(always),
    ...powers(given),
    ...answers(approval),
  );
}
