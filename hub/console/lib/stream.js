// Follows one of the Hub's streams through lost connections. It uses a WebSocket, since a browser
// allows all its tabs together only six plain connections to a host.

import { sendSignedIn } from "./api.js";
import { el, fill, notice } from "./dom.js";
import { ApiError } from "./http.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;
/** The Hub sends something every 15 seconds. */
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
 * @template Message
 * @param {object} stream
 * @param {() => string} stream.path Asked at each connection, so that it can name a position.
 * @param {string} stream.check Fetched before it connects again, since a WebSocket does not tell
 *   why it failed.
 * @param {(batch: Message[]) => void} stream.onBatch
 * @param {() => void} [stream.onGone] `check` no longer exists.
 * @param {AbortSignal} [stream.signal] Ends it for good.
 */
export async function follow(stream) {
  const { path, check, onBatch, onGone, signal } = stream;
  let delay = FIRST_RETRY_MS;
  for (let isFirst = true; !signal?.aborted; isFirst = false) {
    try {
      if (!isFirst) await sendSignedIn(check, { signal: AbortSignal.timeout(SILENCE_MS) });
      if (signal?.aborted) break;
      await listen(path(), signal, (/** @type {Message[]} */ batch) => {
        report(stream, false);
        if (batch.length === 0) return;
        delay = FIRST_RETRY_MS;
        onBatch(batch);
      });
    } catch (error) {
      if (error instanceof ApiError && error.status === 404 && onGone) {
        onGone();
        break;
      }
    }
    report(stream, !signal?.aborted);
    await new Promise((resolve) => setTimeout(resolve, delay));
    delay = Math.min(2 * delay, LAST_RETRY_MS);
  }
  report(stream, false);
}

/**
 * Returns when the connection ends, breaks or goes silent. Its opening is an empty batch.
 * @template Message
 * @param {string} path
 * @param {AbortSignal | undefined} signal
 * @param {(batch: Message[]) => void} onBatch
 * @returns {Promise<void>}
 */
function listen(path, signal, onBatch) {
  const socket = new WebSocket(new URL(`api/${path}`, location.href).href.replace("http", "ws"));
  const ended = new AbortController();
  const end = () => ended.abort();
  const options = { signal: ended.signal };
  let watchdog = setTimeout(end, SILENCE_MS);

  /** @param {Message[]} batch */
  function hear(batch) {
    clearTimeout(watchdog);
    watchdog = setTimeout(end, SILENCE_MS);
    onBatch(batch);
  }

  socket.addEventListener("open", () => hear([]), options);
  socket.addEventListener("message", ({ data }) => hear(JSON.parse(data)), options);
  socket.addEventListener("close", end, options);
  addEventListener("offline", end, options);
  signal?.addEventListener("abort", end, options);
  return new Promise((resolve) => {
    ended.signal.onabort = () => {
      clearTimeout(watchdog);
      socket.close();
      resolve();
    };
  });
}
