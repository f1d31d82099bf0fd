// The provider form's model: names to choose from, and what is known of the chosen one.

import { count, dollars } from "../lib/amounts.js";
import { api } from "../lib/api.js";
import { button, el, setText } from "../lib/dom.js";
import { field, messageOf, suggestions, VERBATIM } from "../lib/forms.js";

/** @import {ListedModel, Provider} from "../lib/types.js" */

/**
 * @param {Provider} provider
 * @param {() => object} server The answers that say which server to ask, and with which key.
 */
export function modelField(provider, server) {
  const input = el("input", { ...VERBATIM, required: true, value: provider.model ?? "" });
  const names = suggestions(input);
  const facts = el("div");
  const progress = el("div", { role: "status" });
  /** @type {ListedModel[] | undefined} */
  let listed;
  /** Only the latest question's answer counts. */
  let latest = 0;

  function showFacts() {
    const name = input.value.trim();
    const model = listed?.find(({ id }) => id === name);
    if (!name) setText(facts, "Its name in the provider’s API.");
    else setText(facts, listed ? factsOf(model) : "Price unknown until the models are listed.");
  }

  /**
   * @param {ListedModel[] | undefined} models
   * @param {string} news
   */
  function show(models, news) {
    listed = models;
    names.offer(models?.length ? models.map(({ id }) => id) : provider.models);
    setText(progress, news);
    showFacts();
  }

  function forget() {
    latest += 1;
    show(undefined, "");
  }

  async function list() {
    const own = ++latest;
    show(undefined, "Asking the server…");
    try {
      /** @type {{models: ListedModel[]}} */
      const { models } = await api("POST", "providers/models", server());
      const found = models.length === 1 ? "1 model" : `${count(models.length)} models`;
      if (own === latest) show(models, `The server lists ${found}.`);
    } catch (error) {
      if (own === latest) show(undefined, `No list of models, so type a name. ${messageOf(error)}`);
    }
  }

  input.oninput = showFacts;
  forget();
  const hint = el("div", "model-facts", facts, progress, names.element);
  const element = field("Model", input, hint, button("List models", list));
  return { input, element, list, forget };
}

/** @param {ListedModel | undefined} model */
function factsOf(model) {
  const { context_window: tokens, price } = model ?? {};
  const rates = price && `${dollars(price.input)} in, ${dollars(price.output)} out`;
  return [
    tokens ? `Window of ${count(tokens)} tokens` : "Window unknown",
    rates ? `${rates} per million tokens` : "price unknown",
  ].join(" · ");
}
