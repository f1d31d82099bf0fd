// A session's title and status, and the menu of what can be done to it.

import { api, listConfigs, pathOf } from "../lib/api.js";
import { configChoice } from "../lib/config-choice.js";
import { el, fill } from "../lib/dom.js";
import { ask } from "../lib/forms.js";
import { APPROVAL_MODES, statusOf, titleOf } from "../lib/sessions.js";

/** @import {Session} from "../lib/types.js" */

/**
 * @param {string} id
 * @param {string} verb
 * @param {object} [body]
 */
export function control(id, verb, body) {
  return api("POST", pathOf("sessions", id, verb), body);
}

/** @param {Session} session */
async function askToApply({ id, worker }) {
  const choice = configChoice("Worker file", "worker", await listConfigs(), worker);
  const about =
    "This stops the session and gives it the library’s current worker file and prompts. " +
    "Your next message starts it again.";
  async function action() {
    await control(id, "stop");
    await control(id, "apply", { worker: choice.select.value });
  }
  const body = [el("p", {}, about), choice.field, choice.notices];
  ask({ title: "Apply configuration", body, verb: "Stop and apply", action });
}

/** @param {Session} session */
function askToDelete({ id }) {
  const about = "This stops it and deletes its history for good. Files in its workspace stay.";
  async function action() {
    await api("DELETE", pathOf("sessions", id));
    location.hash = "#/";
  }
  const body = [el("p", {}, about)];
  ask({ title: "Delete this session?", body, verb: "Delete", isDangerous: true, action });
}

/**
 * @param {Session} session
 * @param {(action: () => unknown) => void} attempt Runs an action and shows its failure.
 */
export function createHeader(session, attempt) {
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

  item("Compact", () => control(session.id, "compact"));
  const stop = item("Stop", () => control(session.id, "stop"));
  item("Apply configuration…", () => askToApply(session));
  item("Delete…", () => askToDelete(session)).classList.add("destructive");

  /** @param {Session} latest */
  function update(latest) {
    session = latest;
    const { model, approval, workspace } = session;
    const facts = [model, approval !== "ask" && APPROVAL_MODES[approval], workspace];
    const about = facts.filter(Boolean).join(" · ");
    const details = el("span", { className: "truncate", title: about }, about);
    fill(heading, [
      el("h1", "truncate", titleOf(session)),
      el("div", "meta", statusOf(session), details),
    ]);
    stop.disabled = session.status === "stopped";
  }

  return { element: el("header", "bar", heading, opener, menu), update };
}
