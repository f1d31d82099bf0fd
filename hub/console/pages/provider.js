// The provider form, which is the first thing that a new user sees.

import { api, pathOf } from "../lib/api.js";
import { el, fill, notice } from "../lib/dom.js";
import { field, form, submitButton, VERBATIM } from "../lib/forms.js";

/** @import {Page, Provider} from "../lib/types.js" */

const DEMO = "demo";

/**
 * @param {boolean} isFirstRun
 * @returns {Promise<Page>}
 */
export async function providerPage(isFirstRun) {
  /** @type {{providers: Provider[]}} */
  const { providers } = await api("GET", "providers");
  const first = providers.find(({ key_found }) => key_found) ?? providers[0];
  const details = el("div", "form");
  const submit = submitButton("");
  let questions = choose(first);

  /**
   * Each choice gets new fields, so a key typed for one provider never goes to another.
   * @param {Provider} provider
   */
  function choose(provider) {
    const chosen = questionsFor(provider);
    fill(details, chosen.fields);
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
    const { worker } = await api("POST", "providers", questions.answers());
    questions.key.value = "";
    location.hash = `#/${pathOf("new", worker)}`;
  });

  const title = isFirstRun ? "Welcome to Simplex" : "Add a provider";
  const lead = isFirstRun
    ? "Choose where your agents get their model. With no key at hand, try the scripted demo."
    : "This adds a worker file to the library, for new sessions to use.";
  return { title, element: el("div", "page", el("h1", {}, title), el("p", "lead", lead), body) };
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
  const model = el("input", { ...VERBATIM, required: true, value: provider.model ?? "" });
  const key = el("input", { ...VERBATIM, type: "password", required: !self_hosted && !key_found });
  const tokens = el("input", { type: "number", min: "1" });
  const tokensHint = "Optional, in tokens. It tells Simplex when to compact a long conversation.";
  const tour = "A scripted tour, not a model. It shows a tool call, an approval and a compaction.";
  const fields = [
    self_hosted && field("Base URL", url, "The server’s address, such as http://127.0.0.1:8080."),
    field("Model", model, "Its name in the provider’s API."),
    field("API key", key, keyHint(provider)),
    field("Context window", tokens, tokensHint),
  ];
  return {
    key,
    fields: id === DEMO ? [notice("info", tour)] : fields,
    answers: () => ({
      provider: id,
      base_url: url.value,
      model: model.value,
      api_key: key.value,
      context_window: tokens.valueAsNumber || undefined,
    }),
  };
}
