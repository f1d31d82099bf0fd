// Follows server-sent events through lost connections. It uses `fetch`, because an `EventSource`
// tells neither why it failed nor when a connection has gone silent.

import { sendSignedIn } from "./api.js";
import { el, fill, notice } from "./dom.js";
import { ApiError } from "./http.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;
/** The Hub sends a comment every 15 seconds. */
const SILENCE_MS = 45_000;

/** Says so while any stream is broken. */
export const connectionNotice = el("div", { className: "connection", role: "status" });

/** @type {Set<object>} */
const broken = new Set();

/**
 * @param {object} stream
 * @param {boolean} isBroken
 */
function report(stream, isBroken) {
  if (isBroken === broken.has(stream)) return;
  if (isBroken) broken.add(stream);
  else broken.delete(stream);
  fill(connectionNotice, [broken.size > 0 && notice("warning", "Connection lost. Reconnecting…")]);
}

/**
 * A hidden tab lets go of its streams, since a browser allows only six connections to a host.
 * @template Message
 * @param {object} stream
 * @param {() => string} stream.path Asked at each connection, so that it can name a position.
 * @param {(message: Message) => void} stream.onMessage
 * @param {() => void} [stream.onGone] The path no longer exists.
 * @param {AbortSignal} [stream.signal] Ends it for good.
 */
export function follow(stream) {
  const { path, onMessage, onGone, signal } = stream;
  let connection = new AbortController();
  let retry = 0;
  let delay = FIRST_RETRY_MS;

  async function reconnect() {
    connection.abort();
    clearTimeout(retry);
    if (document.hidden || signal?.aborted) return report(stream, false);
    connection = new AbortController();
    const own = connection.signal;
    try {
      const headers = { Accept: "text/event-stream" };
      const response = await sendSignedIn(path(), { headers, signal: own });
      report(stream, false);
      await read(response, (message) => {
        delay = FIRST_RETRY_MS;
        if (!own.aborted) onMessage(message);
      });
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error);
      else if (error.status === 404 && onGone && !own.aborted) {
        report(stream, false);
        return onGone();
      }
    }
    if (own.aborted) return;
    report(stream, true);
    retry = setTimeout(reconnect, delay);
    delay = Math.min(2 * delay, LAST_RETRY_MS);
  }

  document.addEventListener("visibilitychange", reconnect, { signal });
  signal?.addEventListener("abort", reconnect);
  reconnect();
}

/**
 * Returns when the stream ends, breaks or goes silent. The Hub puts each message on one line.
 * @template Message
 * @param {Response} response
 * @param {(message: Message) => void} onMessage
 */
async function read(response, onMessage) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const watchdog = setTimeout(() => reader.cancel(), SILENCE_MS);
    const chunk = await reader.read().catch(() => null);
    clearTimeout(watchdog);
    if (!chunk || chunk.done) return;
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) onMessage(JSON.parse(line.slice(5)));
  }
}
