// The form that starts a session.

import { Draft } from "../conversation/drafts.js";
import { api, listConfigs, pathOf } from "../lib/api.js";
import { configChoice } from "../lib/config-choice.js";
import { el, link } from "../lib/dom.js";
import { field, form, isSendKey, submitButton, VERBATIM } from "../lib/forms.js";
import { APPROVAL_MODES, creationWarnings } from "../lib/sessions.js";
import { providerPage } from "./provider.js";
import { whereFields } from "./where-fields.js";

/** @import {Page} from "../lib/types.js" */

/**
 * Of the form that was shown last, so that a detour to the library loses nothing.
 * @type {HTMLInputElement | undefined}
 */
let lastFolder;

const LAST_WORKER = "simplex.worker";
const SAFETY =
  "Ordinary work goes ahead in a sandbox, and you can rewind it. Approvals are for the rest.";

/**
 * Until a worker file is ready or `wanted` names one, this is the provider form.
 * @param {string | undefined} wanted
 * @returns {Promise<Page>}
 */
export async function newSessionPage(wanted) {
  const configs = await listConfigs();
  const ready = configs.filter(({ kind, problem }) => kind === "worker" && !problem);
  if (ready.length === 0 && !wanted) return providerPage(true);

  const draft = new Draft("new");
  const placeholder = "What should the agent do?";
  const task = el("textarea", { rows: 5, autofocus: true, placeholder, value: draft.text });
  task.oninput = () => draft.keepText(task.value);

  const usual = [localStorage.getItem(LAST_WORKER), "default"]
    .map((name) => ready.find((file) => file.name === name))
    .find(Boolean);
  const worker = configChoice("Worker file", "worker", configs, wanted ?? usual?.name);
  const modes = Object.entries(APPROVAL_MODES).map(([value, text]) =>
    el("option", { value }, text),
  );
  const approval = el("select", {}, ...modes);
  const approvals = field("Approvals", approval, SAFETY);
  worker.field.append(
    el("div", "hint", "The model and its limits. ", link("#/provider", "", "Add a provider")),
  );
  const folder = el("input", { ...VERBATIM, value: lastFolder?.value ?? "" });
  const where = whereFields(configs, folder, [approvals]);
  const fields = [
    field("Task", task),
    ...where.fields,
    el("div", "columns", worker.field, approvals),
    worker.notices,
  ];

  const body = form(fields, [submitButton("Start session")], async () => {
    const { id, warnings } = await api("POST", "sessions", {
      worker: worker.select.value,
      ...(await where.values()),
      approval: approvals.hidden ? undefined : approval.value,
      prompt: task.value.trim() ? task.value : undefined,
    });
    draft.keepText("");
    creationWarnings.set(id, warnings);
    localStorage.setItem(LAST_WORKER, worker.select.value);
    location.hash = `#/${pathOf("sessions", id)}`;
  });
  task.onkeydown = (event) => {
    if (isSendKey(event) && (event.ctrlKey || event.metaKey)) body.requestSubmit();
  };

  const title = "New session";
  const lead = el("p", "lead", "The agent goes on working when you close this page.");
  function onShown() {
    lastFolder = folder;
  }
  return { title, element: el("div", "page", el("h1", {}, title), lead, body), onShown };
}
