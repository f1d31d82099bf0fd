// The user's role. It is kept on <body>, where access.css hides what that role cannot use.

import { api } from "../lib/api.js";

/** @typedef {"viewer" | "operator" | "admin"} Role */

/** @returns {Promise<{role: Role, token: string | null}>} `token` is the name of a named one. */
export async function learnRole() {
  const me = await api("GET", "me");
  document.body.dataset.role = me.role;
  return me;
}
