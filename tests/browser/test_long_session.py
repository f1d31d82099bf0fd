"""A session with far more events than a page should hold."""

import pytest
from console import button, composer, messages, send
from model_server import call, calls, say
from playwright.sync_api import expect

STEPS = 300


@pytest.fixture
def long_session(open_session, hub, model, page):
    """Its plan and its job date from its start."""
    open_session("ask")
    model.reply(call("plan", steps=[{"step": "Count", "status": "in_progress"}]))
    model.reply(call("shell", command="sleep 600", wait=0.1))
    for number in range(STEPS):
        model.reply(say(f"Step {number}"), call("glob", pattern=f"{number}"))
    model.reply(say("Counted."))
    send(page, "Count.")
    expect(messages(page).last).to_have_text("Counted.")
    hub.wait_until_idle()
    assert messages(page).count() < STEPS / 2
    page.reload()
    expect(messages(page).last).to_be_in_viewport()


def test_it_opens_at_its_newest_and_scrolls_to_its_first_with_little_drawn(long_session, page):
    expect(page.get_by_label("Plan")).to_contain_text("Count")
    expect(button(page, "Stop jobs")).to_be_visible()
    seen, most = page.locator(".scroller").evaluate("""async scroller => {
        const [seen, signal] = [new Set(), AbortSignal.timeout(60_000)];
        let most = 0;
        while (!seen.has("Count.")) {
            signal.throwIfAborted();
            await new Promise(requestAnimationFrame);
            const inView = node => {
                const {top, bottom} = node.getBoundingClientRect();
                return bottom > 0 && top < innerHeight;
            };
            const all = [...scroller.querySelectorAll(".message, .reply > .prose")];
            for (const node of all.filter(inView).reverse()) seen.add(node.textContent);
            most = Math.max(most, all.length);
            if (![...scroller.querySelectorAll(".gap")].some(inView)) scroller.scrollTop -= 400;
        }
        return [[...seen].reverse(), most];
    }""")
    assert seen == ["Count.", *(f"Step {number}" for number in range(STEPS)), "Counted."]
    assert most < STEPS / 3
    expect(page.locator(".job .status")).to_have_text("Running")
    button(page, "Latest").click()
    expect(page.get_by_text("Counted.", exact=True)).to_be_in_viewport()


def test_an_address_opens_at_its_event(long_session, hub, page):
    session = page.url.rsplit("/")[-1]
    events = hub.api(f"sessions/{session}/events")["events"]
    (seq,) = (each["seq"] for each in events if each.get("text") == "Step 100")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{page.url}/at/{seq}")
    expect(page.locator(".sought")).to_contain_text("Step 100")
    expect(page.locator(".sought")).to_be_in_viewport()


def test_twenty_thousand_events_open_at_the_newest_on_a_phone(open_session, hub, model, page):
    open_session("ask", providers={"primary": {"context_window": 2_000_000}})
    address = page.url
    page.goto("about:blank")
    for step in range(250):
        model.reply(calls(*(call("glob", pattern=f"{step}-{n}") for n in range(40))))
    model.reply(say("Counted."))
    path = f"sessions/{address.rsplit('/')[-1]}"
    hub.api(f"{path}/messages", {"text": "Count."})
    hub.wait_until_idle()
    assert hub.api(f"{path}/events?after=99999")["head"] > 20_000

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(address)
    expect(page.get_by_text("Counted.", exact=True)).to_be_in_viewport()
    assert page.locator(".tool").count() < 200
    page.locator(".scroller").press("Home")
    expect(messages(page).first).to_have_text("Count.")
    expect(messages(page).first).to_be_in_viewport()

    composer(page).focus()
    page.set_viewport_size({"width": 390, "height": 360})
    for part in [composer(page), button(page, "Send")]:
        expect(part).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
