// The sign-in screen. It covers the console, so whatever was typed there is kept.

import { el, logo, notice } from "../lib/dom.js";
import { field, form, submitButton } from "../lib/forms.js";
import { ApiError, send } from "../lib/http.js";

/** @type {Promise<void> | undefined} */
let signedIn;

/** Resolves once the browser has its cookie. All callers share one screen. */
export function signIn() {
  signedIn ??= showScreen().finally(() => {
    signedIn = undefined;
  });
  return signedIn;
}

/** @returns {Promise<void>} */
function showScreen() {
  // A link that works is redirected, so only a spent one is served here.
  const isLinkSpent = location.pathname.endsWith("/sign-in");
  if (isLinkSpent) history.replaceState(null, "", `./${location.hash}`);

  const secret = el("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const hint =
    "The Hub’s own token is in the file “token” in its data folder, or in SIMPLEX_TOKEN.";
  const fields = [
    isLinkSpent && notice("warning", "That link has been used, or has expired."),
    field("Password or token", secret, hint),
  ];
  const lead = "The link that the Hub prints works once. After that, use a password or a token.";
  const page = el("div", "page", logo(), el("h1", {}, "Sign in to Simplex"), el("p", "lead", lead));
  // Its own dialog puts it above any that is open, and shuts out the console behind it.
  const screen = el("dialog", { className: "sign-in", ariaLabel: "Sign in" }, page);
  screen.onclose = () => screen.isConnected && screen.showModal();

  return new Promise((resolve) => {
    page.append(
      form(fields, [submitButton("Sign in")], async () => {
        await present(secret.value);
        secret.value = "";
        screen.remove();
        resolve();
      }),
    );
    document.body.append(screen);
    screen.showModal();
  });
}

/** @param {string} secret */
async function present(secret) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify({ secret }) };
  // It is beside the API, since it needs no token.
  const response = await send("../sign-in", options).catch((error) => {
    const isWrong = error instanceof ApiError && error.status === 401;
    throw isWrong ? new Error("That is not this Hub’s password, nor one of its tokens.") : error;
  });
  document.body.dataset.role = (await response.json()).role;
}
