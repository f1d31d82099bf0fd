// A session's title and status, and the menu of what can be done to it.

import { cost, tokensOf } from "../lib/amounts.js";
import { control } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { APPROVAL_MODES, statusOf, titleOf } from "../lib/sessions.js";
import { askToApply, askToCompact, askToDelete, askToFork, askToRebuild } from "./dialogs.js";
import { askToSwitch } from "./model-dialog.js";
import { tierLabel } from "./safety.js";

/** @import {Attempt, ModelName, Session} from "../lib/types.js" */

/**
 * @param {Session} session
 * @param {Attempt} attempt
 * @param {() => ModelName | undefined} currentModel
 */
export function createHeader(session, attempt, currentModel) {
  const heading = el("div", "heading");
  const menu = el("div", { className: "menu", popover: "auto" });
  const opener = el("button", { className: "button", popoverTargetElement: menu }, "Actions");

  /**
   * @param {string} label
   * @param {() => unknown} action
   */
  function item(label, action) {
    const onclick = () => {
      menu.hidePopover();
      attempt(action);
    };
    return menu.appendChild(el("button", { className: "item", onclick }, label));
  }

  item("Switch model…", () => askToSwitch(session, currentModel()));
  item("Compact…", () => askToCompact(session));
  item("Fork…", () => askToFork(session.id));
  const stop = item("Stop", () => control(session.id, "stop"));
  item("Apply configuration…", () => askToApply(session));
  item("Rebuild…", () => askToRebuild(session));
  item("Delete…", () => askToDelete(session)).classList.add("destructive");

  /** @param {Session} latest */
  function update(latest) {
    session = latest;
    const { model, approval, target, container, workspace, usage, cost_usd } = session;
    const place = target !== "local" && (container ? `${target}: ${container}` : target);
    const facts = [model, approval !== "ask" && APPROVAL_MODES[approval], place, workspace];
    const about = facts.filter(Boolean).join(" · ");
    const details = el("span", { className: "truncate", title: about }, about);
    const spent = el(
      "span",
      { className: "cost truncate", title: tokensOf(usage) },
      cost(cost_usd),
    );
    const hasSpent = usage.input + usage.output > 0;
    const tier = session.sandbox && tierLabel(session.sandbox);
    fill(heading, [
      el("h1", "truncate", titleOf(session)),
      el("div", "meta", statusOf(session), tier, hasSpent && spent, details),
    ]);
    stop.disabled = session.status === "stopped";
  }

  return { element: el("header", "bar", heading, opener, menu), update };
}
