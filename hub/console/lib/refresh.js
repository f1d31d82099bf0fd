// Fetching something again whenever it may have changed.

/** Each refresh may start a process on a target, and a quick session asks for many. */
const REST_MS = 500;

/**
 * Returns a function that runs `work`. Calls during a run, or soon after, make one more run.
 * @param {() => Promise<unknown>} work It shows its own failure.
 * @param {AbortSignal} signal
 */
export function refresher(work, signal) {
  let [isBusy, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    try {
      while (isWanted && !signal.aborted) {
        isWanted = false;
        await work();
        await new Promise((resolve) => setTimeout(resolve, REST_MS));
      }
    } finally {
      isBusy = false;
    }
  };
}
