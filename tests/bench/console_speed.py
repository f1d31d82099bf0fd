#!/usr/bin/env python3
"""Measures the console in Chromium: its first load, opening a long session, and streaming.

    SIMPLEX_BIN=PATH console_speed.py

Needs `chromium` and the packages in tests/browser/requirements.txt.
"""

from __future__ import annotations

import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "browser"))
from hub_process import Hub
from model_server import Model, call, say

OPENINGS = 15
DELTAS_A_SECOND = 1000
STREAM_SECONDS = 10
ANSWER = "## Part\n\nSome **words** and `code` in a paragraph that goes on for a while.\n\n"
ANSWER += (
    "- one item\n- another\n\n```python\n" + "total = add(total, 1)  # once\n" * 20 + "```\n\n"
)

SHOWN = """async () => {
    const last = () => [...document.querySelectorAll(".reply > .prose")].at(-1);
    while (last()?.textContent !== "Done.") await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    window.shownAt = performance.now();
}"""


class Pause(threading.Event):
    """Holds a reply's next piece until this long after its first."""

    def __init__(self, began: list[float], seconds: float) -> None:
        super().__init__()
        self._began, self._seconds = began, seconds

    def wait(self, timeout: float | None = None) -> bool:
        self._began.append(time.monotonic())
        time.sleep(max(0, self._began[0] + self._seconds - time.monotonic()))
        return True


def make_session(hub: Hub, model: Model, steps: int) -> tuple[str, int]:
    """Returns its id, and its number of events."""
    for number in range(steps):
        model.reply(say(f"Step **{number}**."), call("glob", pattern=f"{number}"))
    model.reply(say("Done."))
    session = hub.api("sessions", {"launch": "local", "worker": "server", "prompt": "Go."})["id"]
    while model.script:
        model.requests.clear()
        time.sleep(0.1)
    hub.wait_until_idle()
    return session, hub.api(f"sessions/{session}/events?after=999999")["head"]


def opening_ms(page: Page, url: str) -> float:
    page.goto("about:blank")
    page.goto(url)
    page.wait_for_function("() => window.shownAt")
    return page.evaluate("shownAt")


def first_load_kib(browser: Browser, signed_in: Page, url: str) -> float:
    """All that an empty cache fetches for a page, headers included."""
    with browser.new_context(storage_state=signed_in.context.storage_state()) as context:
        page = context.new_page()
        page.goto(url, wait_until="networkidle")
        sizes = page.evaluate("performance.getEntries().map(entry => entry.transferSize ?? 0)")
        return sum(sizes) / 1024


def long_tasks(page: Page, hub: Hub, model: Model, session: str, text: str) -> list[float]:
    """The main thread's tasks of over 50 ms while `text` streams."""
    page.goto(f"{hub.url}/#/sessions/{session}")
    page.get_by_label("Message", exact=True).wait_for()
    page.evaluate("""() => {
        window.tasks = [];
        new PerformanceObserver(all => tasks.push(...all.getEntries().map(task => task.duration)))
            .observe({type: "longtask"});
    }""")
    count, began = DELTAS_A_SECOND * STREAM_SECONDS, []
    text *= 4 * count // len(text) + 1
    pieces = [
        (Pause(began, n / DELTAS_A_SECOND), say(text[4 * n : 4 * n + 4])) for n in range(count)
    ]
    model.reply(*(step for pair in pieces for step in pair))
    hub.api(f"sessions/{session}/messages", {"text": "Stream."})
    hub.wait_until_idle()
    page.wait_for_timeout(1000)
    if len(page.locator(".reply").last.text_content() or "") < 2 * count:
        sys.exit("the reply was not shown")
    return page.evaluate("tasks")


def measure(browser: Browser, hub: Hub, model: Model) -> None:
    form = {"provider": "server", "base_url": model.url, "model": "m", "context_window": 1_000_000}
    hub.api("providers", form)
    sessions = [make_session(hub, model, steps) for steps in (4, 6700)]
    urls = [f"{hub.url}/#/sessions/{session}" for session, _ in sessions]
    page = browser.new_context().new_page()
    page.add_init_script(f"({SHOWN})()")
    page.goto(hub.link)
    for name, url in [("Home", hub.url), ("a session", urls[0])]:
        print(f"first load of {name}: {first_load_kib(browser, page, url):.1f} KiB")
    times = zip(*([opening_ms(page, url) for url in urls] for _ in range(OPENINGS)), strict=True)
    for (_, events), each in zip(sessions, times, strict=True):
        print(f"opening {events} events: {statistics.median(each):.0f} ms")
    page = page.context.new_page()
    for name, text in [("Markdown", ANSWER), ("one paragraph", "some **more** words ")]:
        session, _ = make_session(hub, model, 0)
        print(f"streaming {name}: tasks over 50 ms: {long_tasks(page, hub, model, session, text)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Model() as model, sync_playwright() as playwright:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        hub = Hub(Path(home))
        hub.start()
        try:
            measure(
                playwright.chromium.launch(executable_path=shutil.which("chromium")), hub, model
            )
        finally:
            hub.stop()
            hub.stop_workers()


if __name__ == "__main__":
    main()
