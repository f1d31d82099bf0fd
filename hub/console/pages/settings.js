// The Settings page: this browser's sign-in and, for an admin, who else can get in.

import { api } from "../lib/api.js";
import { button, el, fill } from "../lib/dom.js";
import { Attempts, ask, field } from "../lib/forms.js";
import { learnRole } from "../shell/role.js";
import { ROLES, settingRow, tokenSection } from "./tokens.js";

/** @import {Page} from "../lib/types.js" */

/**
 * @param {string} title
 * @param {HTMLElement[]} rows
 */
function section(title, ...rows) {
  return el("section", { ariaLabel: title }, el("h2", {}, title), el("div", "card rows", ...rows));
}

/** @param {boolean} isSet */
function askForPassword(isSet) {
  const [password, again] = [0, 1].map(() =>
    el("input", { type: "password", required: true, autocomplete: "new-password" }),
  );
  return ask({
    title: isSet ? "Change the password" : "Set a password",
    body: [
      isSet && el("p", {}, "Browsers that signed in with the old one are signed out."),
      field("New password", password, "At least 12 characters. It gives an admin’s rights."),
      field("Once more", again),
    ],
    verb: "Save",
    action() {
      if (password.value !== again.value) throw new Error("The two differ. Type them again.");
      return api("PUT", "password", { password: password.value });
    },
  });
}

function askToRemovePassword() {
  return ask({
    title: "Remove the password?",
    body: [el("p", {}, "Browsers that signed in with it are signed out. Tokens still work.")],
    verb: "Remove",
    isDangerous: true,
    action: () => api("DELETE", "password"),
  });
}

/** @param {boolean} isSet */
function passwordRow(isSet) {
  const element = el("div");
  const set = button("", async () => (await askForPassword(isSet)) && show(true));
  const remove = button("Remove…", async () => (await askToRemovePassword()) && show(false));
  /** @param {boolean} now */
  function show(now) {
    isSet = now;
    set.textContent = isSet ? "Change…" : "Set a password…";
    const [state, about] = isSet
      ? ["A password is set", "It signs a browser in as an admin."]
      : ["There is no password", "Set one to sign in from elsewhere without a token."];
    fill(element, [settingRow(state, about, set, isSet && remove)]);
    set.focus();
  }
  show(isSet);
  return element;
}

async function adminSections() {
  const [{ file, has_password }, tokens] = await Promise.all([
    api("GET", "settings"),
    tokenSection(),
  ]);
  const about = "It sets the address, the public URL and TLS. Restart the Hub after a change.";
  return [
    section("Password", passwordRow(has_password)),
    tokens,
    section("The Hub’s settings file", settingRow(el("code", {}, file), about)),
  ];
}

/** @returns {Promise<Page>} */
export async function settingsPage() {
  const { role, token } = await learnRole();
  const attempts = new Attempts();
  const signOut = button("Sign out", () =>
    attempts.run(async () => {
      await api("POST", "sign-out");
      // Nothing that was loaded stays behind the sign-in screen.
      location.replace("./");
    }),
  );
  const who = `Signed in as ${role}${token ? `, with the token “${token}”` : ""}`;
  const parts = [
    el("header", {}, el("h1", {}, "Settings")),
    attempts.element,
    section("This browser", settingRow(who, ROLES[role].about, signOut)),
    ...(role === "admin" ? await adminSections() : []),
  ];
  return { title: "Settings", element: el("div", "page wide settings", ...parts) };
}
