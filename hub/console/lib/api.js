// Requests to the Hub. One that gets 401 waits for the user to sign in, and is then repeated.

import { signIn } from "../pages/sign-in.js";
import { ApiError, send } from "./http.js";

/**
 * @param {string} path Under `/api/`.
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
export async function sendSignedIn(path, options) {
  for (;;) {
    try {
      return await send(path, options);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 401)) throw error;
      await signIn();
    }
  }
}

/**
 * @param {"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} path Under `/api/`.
 * @param {object} [body]
 */
export async function api(method, path, body) {
  const headers = body && { "Content-Type": "application/json" };
  const response = await sendSignedIn(path, { method, headers, body: JSON.stringify(body) });
  return response.json();
}

/**
 * @param {string} id A session's.
 * @param {string} verb
 * @param {object} [body]
 */
export function control(id, verb, body) {
  return api("POST", pathOf("sessions", id, verb), body);
}

/** @returns {Promise<import("./types.js").Config[]>} */
export async function listConfigs() {
  return (await api("GET", "configs")).configs;
}

/**
 * Joins names into a path, for the API or for a route.
 * @param {string[]} names
 */
export function pathOf(...names) {
  return names.map(encodeURIComponent).join("/");
}
