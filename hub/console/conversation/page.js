// A session's page: joins its header, transcript and composer to the Hub's streams.

import { api, control, pathOf } from "../lib/api.js";
import { button, el, fill, notice, setPageTitle, setText } from "../lib/dom.js";
import { Attempts } from "../lib/forms.js";
import { titleOf, watchSessions } from "../lib/sessions.js";
import { follow } from "../lib/stream.js";
import { createComposer } from "./composer.js";
import { createConnectCard } from "./connect-card.js";
import { createHeader } from "./header.js";
import { createScroller } from "./scroller.js";
import { Transcript } from "./transcript.js";

/** @import {Attempt, Delivery, Delta, Input, Page, Session, StoredEvent} from "../lib/types.js" */

/**
 * What the Hub warned of when this tab created a session, by its id.
 * @type {Map<string, string[]>}
 */
export const creationWarnings = new Map();

const ACTIVITIES = new Map([
  ["starting", "Starting the worker…"],
  ["running", "Working…"],
  ["stopping", "Stopping…"],
]);

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
export async function conversationPage(id, signal) {
  const path = pathOf("sessions", id);
  /** @type {[Session, {inputs: Input[]}]} */
  let [session, outbox] = await Promise.all([api("GET", path), api("GET", `${path}/outbox`)]);

  const attempts = new Attempts();
  /** @type {Attempt} */
  const attempt = (action) => attempts.run(action);
  const order = (/** @type {string} */ verb) => () => attempt(() => control(id, verb));
  const transcript = new Transcript(id, attempt, signal);
  const header = createHeader(session, attempt, () => transcript.models.current);
  for (const input of outbox.inputs) transcript.requests.add(input);
  const cancel = button("Cancel run", order("cancel"));
  const stopJobs = button("Stop jobs", order("stop-jobs"));
  const activity = el("p", "aside activity");
  const whyNoWorker = el("span");
  const noWorker = notice("error", whyNoWorker, button("Try again", order("start")));
  const warnings = (creationWarnings.get(id) ?? []).map((warning) => notice("warning", warning));
  const connect = createConnectCard();
  const queue = transcript.requests.element;
  const question = transcript.question.element;
  const entries = [transcript.element, question, activity, queue, connect.element, noWorker];
  const scroller = createScroller(el("div", "column", ...warnings, ...entries), signal);
  const composer = createComposer(id, [stopJobs, cancel], showSent, signal);
  const footer = el(
    "footer",
    "column",
    transcript.plan.element,
    attempts.element,
    composer.element,
  );

  /**
   * @param {import("./composer.js").Draft} message
   * @param {Delivery} delivery
   */
  function showSent({ id, text, images }, delivery) {
    const previews = images.map(({ preview }) => preview);
    transcript.requests.add({ id, text, delivery, kind: "message" }, previews);
    scroller.toEnd();
  }

  function showState() {
    // A job can wait for an approval between runs.
    const isRunWaiting = session.status === "waiting" && transcript.running !== undefined;
    const isBusy = session.status === "running" || isRunWaiting;
    cancel.hidden = !isBusy;
    composer.update(isBusy);
    queue.classList.toggle("behind-run", isBusy);
    stopJobs.hidden = isBusy || !transcript.jobs.isAnyRunning;
    const isAwaited = session.target === "manual" && session.status === "starting";
    const doing = session.retry ? "" : (ACTIVITIES.get(session.status) ?? "");
    setText(activity, isAwaited ? "Waiting for a worker…" : doing);
    // A failed run is in the transcript. A worker that cannot start logs nothing.
    const outlook = session.status === "unreachable" ? "\nThe Hub keeps trying." : "";
    setText(whyNoWorker, (session.error?.message ?? "") + outlook);
    noWorker.hidden = !session.error || session.error.message === transcript.failure;
  }

  /** @param {Session} latest */
  function showSession(latest) {
    session = latest;
    if (!signal.aborted) setPageTitle(titleOf(session));
    header.update(session);
    connect.update(session);
    showState();
  }

  showSession(session);
  watchSessions((all) => showSession(all.find((each) => each.id === id) ?? session), signal);
  follow({
    path: () => `${path}/events?after=${transcript.seq}`,
    /** @param {StoredEvent | Delta} message */
    onMessage(message) {
      transcript.take(message);
      if (message.type !== "delta") showState();
    },
    onGone: () => fill(footer, [notice("warning", "This session has been deleted.")]),
    signal,
  });

  const element = el("div", "pane conversation", header.element, scroller.element, footer);
  return { title: titleOf(session), element };
}
