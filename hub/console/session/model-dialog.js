// Asks which model a session is to use from its next run on.

import { api, control, pathOf } from "../lib/api.js";
import { el, notice } from "../lib/dom.js";
import { ask, field, suggestions, VERBATIM } from "../lib/forms.js";

/** @import {ModelName, Session} from "../lib/types.js" */
/** @typedef {{name: string, plugin?: string, model?: string, models?: string[], problem?: string}} Offer */

/**
 * @param {Session} session
 * @param {ModelName | undefined} current
 */
export async function askToSwitch(session, current) {
  /** @type {{providers: Offer[]}} */
  const { providers } = await api("GET", pathOf("sessions", session.id, "model"));
  const options = providers.map(({ name, plugin, problem }) =>
    el("option", { value: name, disabled: Boolean(problem) }, `${name} (${plugin ?? "unusable"})`),
  );
  // The Hub does not know the file of a worker that was started by hand.
  const isKnown = providers.length > 0;
  const provider = isKnown ? el("select", {}, ...options) : el("input", VERBATIM);
  provider.required = true;
  const model = el("input", VERBATIM);
  const names = suggestions(model);

  function offerModels() {
    const offer = providers.find(({ name }) => name === provider.value);
    // An empty field lets the browser suggest every name.
    model.value = "";
    model.placeholder = offer?.model ?? "";
    names.offer(offer?.models ?? []);
  }

  const usable = providers.filter(({ problem }) => !problem);
  const first =
    usable.find(({ name }) => name === current?.provider) ??
    usable.find((offer) => offer.model === session.model) ??
    usable[0];
  provider.value = first?.name ?? current?.provider ?? "";
  provider.onchange = offerModels;
  offerModels();

  const now = session.model ? `This session uses ${session.model}. ` : "";
  const body = [
    el("p", {}, `${now}A switch holds from the next run on, and keeps the conversation.`),
    field("Provider", provider, "One of those in the session’s worker file."),
    field("Model", model, "Leave this empty for the provider’s own model."),
    names.element,
    ...providers.map(({ name, problem }) => problem && notice("warning", `${name}: ${problem}`)),
  ];
  const choice = () => ({ provider: provider.value, model: model.value.trim() || undefined });
  const action = () => control(session.id, "model", choice());
  ask({ title: "Switch model", body, verb: "Switch", action });
}
