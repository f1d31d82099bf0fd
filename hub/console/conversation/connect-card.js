// Says how to connect a worker that is started by hand, while its session waits for one.

import { api, pathOf } from "../lib/api.js";
import { el, fill, notice, setText } from "../lib/dom.js";
import { messageOf } from "../lib/forms.js";

/** @import {Session} from "../lib/types.js" */

export function createConnectCard() {
  const lines = el("pre");
  const command = el("pre");
  const element = el("section", { className: "prose", ariaLabel: "Connect a worker" });
  const content = [
    el("h2", {}, "Connect a worker"),
    el("p", {}, "Put these lines in its worker file, in place of any that it has for these keys:"),
    lines,
    el("p", {}, "Then start it:"),
    command,
  ];
  let turn = 0;

  /**
   * Asks each time, because a rebuild changes the token.
   * @param {Session} session
   */
  async function update({ id, target, status }) {
    const own = ++turn;
    if (target !== "manual" || status !== "starting") return fill(element, []);
    try {
      const { endpoint, token } = await api("GET", pathOf("sessions", id, "endpoint"));
      if (own !== turn) return;
      const address = `{endpoint: ${JSON.stringify(endpoint)}}`;
      setText(lines, `client: ${address}\nsecurity: {confirmation: ${address}}`);
      setText(command, `SIMPLEX_WORKER_TOKEN=${token} simplex run -c worker.yaml`);
      if (!lines.isConnected) fill(element, content);
    } catch (error) {
      if (own === turn) fill(element, [notice("error", messageOf(error))]);
    }
  }

  return { element, update };
}
