// The questions that come before a session is renamed, compacted, forked, reconfigured, rebuilt or deleted.

import { Draft } from "../conversation/drafts.js";
import { api, control, listConfigs, pathOf } from "../lib/api.js";
import { configChoice } from "../lib/config-choice.js";
import { el } from "../lib/dom.js";
import { ask, field, VERBATIM } from "../lib/forms.js";
import { ApiError } from "../lib/http.js";
import { targetFields } from "../lib/target-fields.js";

/** @import {Session} from "../lib/types.js" */

/**
 * A session that has `failed` is stopped too, since its worker outlives a failed request.
 * If the stop cannot reach the target, that leaves it `failed`, which is as good.
 * @param {string} id
 */
async function stopIfNeeded(id) {
  /** @type {Session} */
  const { status } = await api("GET", pathOf("sessions", id));
  if (status !== "stopped" && status !== "unreachable") await control(id, "stop");
}

/**
 * @param {Session} session
 * @param {{title: string, about: string, verb: string}} question
 * @param {(choice: object) => Promise<unknown>} change Runs once the session has stopped.
 * @param {{worker?: string, launch?: string}} [wanted] Files to offer in place of the session's.
 */
async function askToChange(session, { title, about, verb }, change, wanted = {}) {
  const configs = await listConfigs();
  const worker = configChoice("Worker file", "worker", configs, wanted.worker ?? session.worker);
  const { launch, container, folder, values } = targetFields(configs, el("input", VERBATIM), {
    session,
    wanted: wanted.launch,
  });
  async function action() {
    const choice = { worker: worker.select.value, ...values() };
    await stopIfNeeded(session.id);
    await change(choice);
  }
  const files = el("div", "columns", worker.field, launch.field);
  const body = [el("p", {}, about), files, container, folder, worker.notices, launch.notices];
  ask({ title, body, verb, action });
}

/** @param {Session} session */
export function askToRename({ id, title }) {
  const input = el("input", { required: true, value: title ?? "" });
  const action = () => api("PATCH", pathOf("sessions", id), { title: input.value });
  ask({ title: "Rename this session", body: [field("Title", input)], verb: "Rename", action });
  input.select();
}

/** @param {string} id */
export function askToCompact(id) {
  const about =
    "A summary replaces the conversation so far. The model keeps your messages, pins, " +
    "its plan and its latest steps, and can search the rest.";
  const focus = el("input", { placeholder: "Keep the API decisions" });
  const hint = "Optional. What the summary should give most room to.";
  ask({
    title: "Compact the conversation",
    body: [el("p", {}, about), field("Focus", focus, hint)],
    verb: "Compact",
    action: () => control(id, "compact", { focus: focus.value }),
  });
}

/**
 * @param {string} session
 * @param {number} [before] The event of a message. Without it, the fork has all of the conversation.
 */
export function askToFork(session, before) {
  const about =
    `A new session goes on from ${before ? "just before this point" : "here"}, and this one ` +
    "stays as it is. Both work in the same folder: files are neither copied nor rewound.";
  async function action() {
    const { id } = await control(session, "fork", { before });
    location.hash = `#/${pathOf("sessions", id)}`;
  }
  ask({ title: "Fork this session", body: [el("p", {}, about)], verb: "Fork", action });
}

/**
 * @param {Session} session
 * @param {{worker?: string, launch?: string}} [wanted]
 */
export function askToApply(session, wanted) {
  const about =
    "This stops the session and gives it the library’s current files and prompts. " +
    "Your next message starts it again. One that never started starts at once; " +
    "any other moves to another target only by a rebuild.";
  const question = { title: "Apply configuration", about, verb: "Stop and apply" };
  /** @param {object} choice */
  async function apply(choice) {
    await control(session.id, "apply", choice);
    const { head } = await api("GET", pathOf("sessions", session.id, "events"));
    if (head === 0) await control(session.id, "start");
  }
  return askToChange(session, question, apply, wanted);
}

/** @param {Session} session */
export function askToRebuild(session) {
  const about =
    "This stops the session, which then goes on from the Hub’s copy of its history. " +
    "Recent work may be missing from that copy, and files do not move with it. " +
    "Nothing runs until you choose Continue or send a message.";
  const question = { title: "Rebuild this session?", about, verb: "Rebuild" };
  return askToChange(session, question, (choice) => control(session.id, "rebuild", choice));
}

/** @param {Session} session */
export async function askToDelete({ id }) {
  async function remove(query = "") {
    await api("DELETE", pathOf("sessions", id) + query);
    new Draft(id).discard();
    if (location.hash.includes(id)) location.hash = "#/";
  }

  let refusal = "";
  const about = "This stops it and deletes its history for good. Files in its workspace stay.";
  await ask({
    title: "Delete this session?",
    body: [el("p", {}, about)],
    verb: "Delete",
    isDangerous: true,
    action: () =>
      remove().catch((error) => {
        if (!(error instanceof ApiError && error.status === 409)) throw error;
        refusal = error.message;
      }),
  });
  if (!refusal) return;
  const risk = "The Hub can delete its own copy, but a worker may be left on the target.";
  await ask({
    title: "Delete it anyway?",
    body: [el("p", {}, refusal), el("p", {}, risk)],
    verb: "Delete anyway",
    isDangerous: true,
    action: () => remove("?force=true"),
  });
}
