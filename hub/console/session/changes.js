// A session's Changes tab: its net diff, and a timeline to rewind or fork from.

import { Rewinds } from "../conversation/rewinds.js";
import { ago } from "../lib/amounts.js";
import { api, pathOf } from "../lib/api.js";
import { button, el, emptyState, link } from "../lib/dom.js";
import { refresher } from "../lib/refresh.js";
import { routeOf } from "../lib/sessions.js";
import { follow } from "../lib/stream.js";
import { changesFold } from "./file-lists.js";
import { createNetDiff } from "./net-diff.js";

/** @import {Changes, Frame} from "../lib/types.js" */

/**
 * @typedef {{seq: number, time: string, kind: "message" | "step" | "rewind", before: number,
 *   text: string, files: Changes | null}} Point
 * @typedef {{points: Point[], more: boolean, head: number}} Timeline
 */

const NAMES = { message: "Message", step: "Step", rewind: "Rewind" };
const NEWS = ["snapshot", "run_started", "steered"];

/**
 * @param {string} id
 * @param {Point} point
 */
function rowOf(id, { time, kind, before, text, files }) {
  const rewind = new Rewinds(id).control(before, kind === "message" ? kind : "step");
  const askToFork = async () => (await import("./dialogs.js")).askToFork(id, before);
  const fork = kind !== "rewind" && button("Fork", askToFork, "quiet changes-session");
  const when = el("time", { dateTime: time, title: new Date(time).toLocaleString() }, ago(time));
  return el(
    "li",
    `point is-${kind}`,
    link(routeOf(id, "at", String(before)), "what", text || NAMES[kind]),
    el("div", "row", el("span", "hint", `${NAMES[kind]} · `, when), rewind, fork),
    files && changesFold(files),
  );
}

/** @param {Frame} frame */
export async function changesView(frame) {
  const { attempt, signal } = frame;
  const { id } = frame.session;
  const path = pathOf("sessions", id);
  const net = createNetDiff(frame);
  const list = el("ol", "timeline");
  const earlier = button("Show earlier", () => attempt(showEarlier));
  const timeline = el("section", {}, el("h2", {}, "Timeline"), list, earlier);
  const blank = emptyState("No changes yet", "The files that the agent changes appear here.");
  let [oldest, head, hasFiles] = [0, 0, false];

  /** @type {(range: string) => Promise<Timeline>} */
  const read = (range) => api("GET", `${path}/timeline?${range}`);
  const rowsOf = (/** @type {Point[]} */ points) => points.map((point) => rowOf(id, point));

  /** @param {Timeline} page */
  function append({ points, more }) {
    list.append(...rowsOf(points));
    oldest = points.at(-1)?.seq ?? oldest;
    earlier.hidden = !more;
  }

  async function showEarlier() {
    const asked = oldest;
    const page = await read(`before=${asked}`);
    if (asked === oldest) append(page);
  }

  async function showNew() {
    const page = await read(`after=${head}`);
    if (head === 0 || page.more) {
      list.replaceChildren();
      append(page);
    } else list.prepend(...rowsOf(page.points));
    head = page.head;
    if (page.more || page.points.some(({ files }) => files)) {
      hasFiles = true;
      net.refresh();
    }
    [blank.hidden, net.element.hidden] = [hasFiles, !hasFiles];
    timeline.hidden = list.childElementCount === 0;
  }

  await showNew();
  // If it fails, the stream is broken too. That says so, and replays the news once it is mended.
  const refresh = refresher(() => showNew().catch(() => {}), signal);
  follow({
    path: () => `${path}/events?after=${head}`,
    check: path,
    /** @param {{type: string}[]} batch */
    onBatch: (batch) => batch.some(({ type }) => NEWS.includes(type)) && refresh(),
    onGone() {},
    signal,
  });
  const both = el("div", "changes-layout", blank, net.element, timeline);
  return { element: el("div", "tab", el("div", "page wide changes-tab", both)) };
}
