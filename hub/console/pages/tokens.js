// The API tokens on the Settings page.

import { ago } from "../lib/amounts.js";
import { api, pathOf } from "../lib/api.js";
import { button, el, emptyState, fill } from "../lib/dom.js";
import { Attempts, ask, field, VERBATIM } from "../lib/forms.js";
import { copyButton } from "../text/code.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Role} from "../shell/role.js" */
/** @typedef {{id: string, name: string, role: Role, created: string, used: string | null}} Token */

export const ROLES = {
  viewer: { label: "Viewer", about: "Reads sessions, approvals and usage." },
  operator: { label: "Operator", about: "Starts and steers sessions, and answers approvals." },
  admin: { label: "Admin", about: "Can do everything, configuration and access included." },
};

/**
 * @param {Child} title
 * @param {Child} about
 * @param {Child[]} controls
 */
export function settingRow(title, about, ...controls) {
  const what = el("div", "what", el("strong", {}, title), el("div", "hint", about));
  return el("div", "setting", what, ...controls);
}

/** @param {(name: string, secret: string) => void} onMade */
function askForToken(onMade) {
  const name = el("input", { ...VERBATIM, required: true, maxLength: 60 });
  const choices = Object.entries(ROLES).map(([value, { label, about }]) => {
    const radio = el("input", { type: "radio", name: "role", value, checked: value === "viewer" });
    const text = el("span", {}, el("strong", {}, label), el("span", "hint", about));
    return el("label", "choice", radio, text);
  });
  const roles = el("fieldset", {}, el("legend", {}, "Role"), el("div", "stack", ...choices));
  return ask({
    title: "New token",
    body: [field("Name", name, "Who or what will use it."), roles],
    verb: "Create",
    async action() {
      const role = [...roles.querySelectorAll("input")].find(({ checked }) => checked)?.value;
      onMade(name.value, (await api("POST", "tokens", { name: name.value, role })).token);
    },
  });
}

/** @param {Token} token */
function askToRevoke({ id, name }) {
  return ask({
    title: `Revoke “${name}”?`,
    body: [el("p", {}, "It stops working at once, and browsers that used it are signed out.")],
    verb: "Revoke",
    isDangerous: true,
    action: () => api("DELETE", pathOf("tokens", id)),
  });
}

export async function tokenSection() {
  const list = el("div", "card rows");
  const fresh = el("div", { className: "stack", role: "status" });
  const attempts = new Attempts();
  const add = button("New token…", async () => {
    if (await askForToken(reveal)) attempts.run(load);
  });

  /**
   * @param {string} name
   * @param {string} secret
   */
  function reveal(name, secret) {
    const about = `Copy the token “${name}” now. It is not shown again.`;
    const copy = copyButton(() => secret);
    copy.className = "button primary";
    fill(fresh, [el("div", "card fresh", settingRow(el("code", {}, secret), about, copy))]);
  }

  /** @param {Token} token */
  function rowOf(token) {
    const { name, role, created, used } = token;
    const use = used ? `Last used ${ago(used)}` : "Never used";
    const revoke = button("Revoke…", async () => {
      if (!(await askToRevoke(token))) return;
      fill(fresh, []);
      add.focus();
      attempts.run(load);
    });
    revoke.ariaLabel = `Revoke ${name}`;
    return settingRow(name, `${ROLES[role].label} · Created ${ago(created)} · ${use}`, revoke);
  }

  async function load() {
    /** @type {{tokens: Token[]}} */
    const { tokens } = await api("GET", "tokens");
    const blank = emptyState("No tokens yet", "Give each script or person a token of their own.");
    fill(list, tokens.length > 0 ? tokens.map(rowOf) : [blank]);
  }

  await load();
  const title = "API tokens";
  return el(
    "section",
    { ariaLabel: title },
    el("h2", {}, title),
    attempts.element,
    fresh,
    list,
    add,
  );
}
