// The provider form, which is the first thing that a new user sees.

import { api, pathOf } from "../lib/api.js";
import { el, fill, notice } from "../lib/dom.js";
import { field, form, submitButton, VERBATIM } from "../lib/forms.js";
import { limitFields } from "../lib/limit-fields.js";
import { modelField } from "./model-field.js";

/** @import {Limit, Page, Provider} from "../lib/types.js" */

const DEMO = "demo";

/**
 * @param {boolean} isFirstRun
 * @returns {Promise<Page>}
 */
export async function providerPage(isFirstRun) {
  /** @type {{providers: Provider[], budget: Limit | null}} */
  const { providers, budget } = await api("GET", "providers");
  const first = providers.find(({ key_found }) => key_found) ?? providers[0];
  const details = el("div", "form");
  const submit = submitButton("");
  const limit = limitQuestion(budget ?? { tokens: null, usd: null });
  let questions = choose(first);

  /**
   * Each choice gets new fields, so a key typed for one provider never goes to another.
   * @param {Provider} provider
   */
  function choose(provider) {
    const chosen = questionsFor(provider);
    fill(details, [...chosen.fields, provider.id !== DEMO && limit.element]);
    submit.textContent = provider.id === DEMO ? "Use the scripted demo" : "Save provider";
    return chosen;
  }

  const choices = providers.map((provider) => {
    const radio = el("input", { type: "radio", name: "provider", checked: provider === first });
    radio.onchange = () => {
      questions = choose(provider);
    };
    const summary = el("span", provider.key_found ? "hint found" : "hint", summaryOf(provider));
    return el("label", "choice", radio, el("span", {}, el("strong", {}, provider.label), summary));
  });
  const group = el("fieldset", {}, el("legend", {}, "Provider"), el("div", "choices", ...choices));
  const body = form([group, details], [submit], async () => {
    const budget = limit.element.isConnected ? limit.values() : undefined;
    const { worker } = await api("POST", "providers", { ...questions.answers(), budget });
    questions.key.value = "";
    location.hash = `#/${pathOf("new", worker)}`;
  });

  const title = isFirstRun ? "Welcome to Simplex" : "Add a provider";
  const lead = isFirstRun
    ? "Choose where your agents get their model. With no key at hand, try the scripted demo."
    : "This adds a worker file to the library, for new sessions to use.";
  return { title, element: el("div", "page", el("h1", {}, title), el("p", "lead", lead), body) };
}

/** @param {Limit} shipped */
function limitQuestion(shipped) {
  const { tokens, usd, values } = limitFields(shipped);
  const about =
    "The agent stops when its work on one message reaches either limit, and you can then raise " +
    "it. An empty field is no limit. Dollars count only where the model’s price is known; " +
    "for any other model, a dollar limit needs a token limit beside it.";
  const columns = el("div", "columns", tokens.field, usd.field);
  const legend = el("legend", {}, "Limit per request");
  return { element: el("fieldset", "limit", legend, columns, el("p", "hint", about)), values };
}

/** @param {Provider} provider */
function summaryOf({ id, key_found, key_variable, base_url }) {
  if (id === DEMO) return "A fixed tour. Needs no key";
  if (key_variable) return `${key_variable} ${key_found ? "found" : "not set"}`;
  return base_url ? "Models that you run yourself" : "Any Chat Completions API";
}

/** @param {Provider} provider */
function keyHint({ key_found, key_variable, self_hosted }) {
  const privacy = "The Hub stores it privately and never shows it again.";
  if (key_found) return `Leave this empty to use ${key_variable}, which the Hub already has.`;
  return self_hosted ? `Only if the server needs one. ${privacy}` : privacy;
}

/** @param {Provider} provider */
function questionsFor(provider) {
  const { id, self_hosted, key_found } = provider;
  const url = el("input", { type: "url", required: true, value: provider.base_url ?? "" });
  const key = el("input", { ...VERBATIM, type: "password", required: !self_hosted && !key_found });
  const server = () => ({ provider: id, base_url: url.value, api_key: key.value });
  const model = modelField(provider, server);
  // A hosted provider hears nothing until the user asks for its list.
  url.onchange = () => (url.validity.valid ? model.list() : model.forget());
  if (self_hosted && url.value) model.list();
  const tokens = el("input", { type: "number", min: "1" });
  const tokensHint =
    "Optional, in tokens. If this is empty, Simplex looks it up or asks the server.";
  const tour = "A scripted tour, not a model. It shows a tool call, an approval and a compaction.";
  const fields = [
    self_hosted && field("Base URL", url, "The server’s address, such as http://127.0.0.1:8080."),
    field("API key", key, keyHint(provider)),
    model.element,
    field("Context window", tokens, tokensHint),
  ];
  return {
    key,
    fields: id === DEMO ? [notice("info", tour)] : fields,
    answers: () => ({
      ...server(),
      model: model.input.value,
      context_window: tokens.valueAsNumber || undefined,
    }),
  };
}
