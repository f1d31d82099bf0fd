// Starts the console, and shows the page that the address's hash names.

import { conversationPage } from "./conversation/page.js";
import { button, el, link, notice, setPageTitle } from "./lib/dom.js";
import { messageOf } from "./lib/forms.js";
import { followSessions } from "./lib/sessions.js";
import { connectionNotice } from "./lib/stream.js";
import { libraryPage } from "./pages/library.js";
import { askToDiscard } from "./pages/library-editor.js";
import { newSessionPage } from "./pages/new-session.js";
import { providerPage } from "./pages/provider.js";
import { createSidebar } from "./sidebar.js";

/** @import {Page} from "./lib/types.js" */

const main = el("main");
const sidebar = createSidebar();
const app = el("div", { className: "app", hidden: true }, sidebar.element, main, connectionNotice);

/** @type {{hash: string, page: Page} | undefined} */
let shown;
let visit = new AbortController();

/**
 * @param {string} hash
 * @param {AbortSignal} signal Aborted when the user leaves the page.
 * @returns {Promise<Page>}
 */
async function load(hash, signal) {
  const [section = "", first, second] = hash.split("/").slice(1).map(decodeURIComponent);
  if (section === "" || section === "new") return newSessionPage(first);
  if (section === "provider") return providerPage(false);
  if (section === "library") return libraryPage(first, second);
  if (section === "sessions" && first) return conversationPage(first, signal);
  throw new Error("There is no such page.");
}

/**
 * @param {unknown} error
 * @returns {Page}
 */
function failurePage(error) {
  const title = "This page cannot be shown";
  const retry = button("Try again", navigate);
  const actions = el("div", "actions", retry, link("#/", "button", "New session"));
  const body = el("div", "form", notice("error", messageOf(error)), actions);
  return { title, element: el("div", "page", el("h1", {}, title), body) };
}

async function navigate() {
  const { hash } = location;
  const left = shown;
  if (left?.page.hasUnsavedEdits?.()) {
    if (hash === left.hash) return;
    if (!(await askToDiscard())) return history.pushState(null, "", left.hash);
  }
  shown = undefined;
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  // What the old page holds is stale from here on, so it takes no more input.
  main.inert = true;
  const page = await load(hash, signal).catch(failurePage);
  if (signal.aborted) return;
  shown = { hash, page };
  setPageTitle(page.title);
  main.replaceChildren(page.element);
  main.inert = false;
  main.scrollTop = 0;
  app.hidden = false;
  sidebar.markCurrent();
  /** @type {HTMLElement | null} */
  const first = main.querySelector("[autofocus]");
  first?.focus({ preventScroll: true });
}

document.body.append(app);
addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => {
  if (shown?.page.hasUnsavedEdits?.()) event.preventDefault();
});
followSessions();
navigate();
