"""Outages, fallbacks, costs, budgets and switching a session's model."""

import re
import threading

from console import button, choose_action, entries, expect_status, messages, replay, send
from model_server import CUT, call, say
from playwright.sync_api import expect

QUICK = {"max_attempts": 20, "initial_backoff_ms": 1, "max_backoff_ms": 1}
FAILURE = {"kind": "invalid_request", "message": "No."}


def test_an_outage_is_one_entry_that_counts_down_hours(open_session, model, page):
    open_session("ask", {"primary": {"retry": QUICK}})
    for _ in range(11):
        model.refuse(503)
    model.refuse(429, "Come back later.", retry_after=3 * 3600)
    send(page, "Go.")
    latest, timer = page.locator(".outage summary"), page.get_by_role("timer")
    expect(latest).to_have_text(re.compile(r"Retry 12 in 2 h 59 min \d+ s: .*later.*11 earlier"))
    expect(timer).not_to_have_text(timer.inner_text())
    expect(page.get_by_role("navigation", name="Sessions")).to_contain_text("Retrying")
    expect(page.get_by_role("listitem")).to_have_count(0)
    latest.click()
    expect(page.get_by_role("listitem")).to_have_count(12)

    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 3600)
    page.reload()
    expect(timer).to_contain_text("in 1 h 59 min")
    button(page, "Stop").click()
    expect_status(page, "Idle")
    expect(latest).to_contain_text("Retry 12: ")


def test_a_fallback_voids_what_was_streamed_and_is_told_once(open_session, model, page):
    primary = {"retry": {"max_attempts": 0}, "fallbacks": ["backup"]}
    open_session("approve", {"primary": primary, "backup": {"model": "spare"}})
    seen = threading.Event()
    model.reply(say("Half a"), seen, CUT)
    model.reply(call("shell", command="true"))
    model.reply(say("Whole."))
    send(page, "Go.")
    expect(messages(page)).to_have_text(["Go.", "Half a"])
    seen.set()
    expect(messages(page)).to_have_text(["Go.", "Whole."])
    expect(page.locator(".outage summary")).to_contain_text("Fell back from primary to backup")
    expect(page.locator(".marker")).to_have_count(0)
    model.reply(say("Back."))
    send(page, "Again.")
    expect(page.locator(".marker")).to_have_text(["Now using scripted (primary)"])


def test_a_tiny_cost_is_shown_for_the_run_and_the_session(open_session, model, page):
    open_session("ask", {"primary": {"price": {"input": 0.1, "output": 1}}})
    expect(page.locator(".cost")).to_have_count(0)
    for text in ["One.", "Two."]:
        model.reply(say("Yes."))
        send(page, text)
    expect(page.locator(".run-end")).to_have_text(["1,200 tokens in, 34 out · $0.000154"] * 2)
    expect(page.locator(".cost")).to_have_text("$0.000308")


def test_a_budget_is_raised_and_the_work_goes_on(open_session, model, page):
    open_session("approve", budget={"request": {"tokens": 100}})
    model.reply(say("Done."))
    send(page, "Go.")
    card = page.get_by_role("region", name="Budget reached")
    expect(card.get_by_label("Tokens")).to_have_value("200")
    expect(card.get_by_label("US dollars")).to_have_count(0)
    button(card, "Raise and continue").click()
    expect(card.get_by_label("Tokens")).to_have_value("400")
    page.reload()
    expect(page.locator(".run-end")).to_have_text(["Limit reached"] * 2)
    card.get_by_label("Tokens").fill("100000")
    button(card, "Raise and continue").click()
    expect(messages(page)).to_have_text(["Go.", "Done."])
    expect(card).to_have_count(0)


def test_a_sessions_dollar_limit_is_doubled(open_session, model, page):
    priced = {"primary": {"price": {"input": 100, "output": 100}}}
    open_session("approve", priced, budget={"session": {"tokens": 90_000, "usd": 0.015}})
    send(page, "Go.")
    with page.expect_request("**/budget") as raised:
        button(page, "Raise and continue").click()
    assert raised.value.post_data_json == {"scope": "session", "tokens": 180_000, "usd": 0.03}


def test_a_switch_of_model_is_told_once_and_holds_from_the_next_run(open_session, model, page):
    broken = {"endpoint": {"base_url": model.url, "auth": {"api_key": "${UNSET_KEY}"}}}
    open_session("ask", {"primary": {}, "other": {"model": "second"}, "broken": broken})
    model.reply(say("First."))
    send(page, "One.")
    expect(messages(page)).to_have_text(["One.", "First."])
    for typed, used in [("", "second"), ("third", "third")]:
        choose_action(page, "Switch model…")
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("UNSET_KEY")
        expect(dialog.get_by_label("Provider")).to_have_value("other" if typed else "primary")
        dialog.get_by_label("Provider").select_option("other")
        dialog.get_by_label("Model").fill(typed)
        button(dialog, "Switch").click()
        expect(page.get_by_title("Switch the model")).to_have_text(used)
        model.reply(say(f"From {used}."))
        send(page, "Next.")
        expect(messages(page).last).to_have_text(f"From {used}.")
        assert model.requests[-1]["model"] == used
    expect(page.locator(".marker")).to_have_text(
        [f"Switched to {name} (other), from the next run on" for name in ["second", "third"]]
    )


def test_a_title_that_a_model_writes_is_shown_everywhere(open_session, model, page):
    open_session("ask", utility_model="primary")
    model.reply(say("Tidy words"))
    model.reply(say("Tidy words"))
    send(page, "Go.")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tidy words")
    expect(page.get_by_role("navigation", name="Sessions")).to_contain_text("Tidy words")
    expect(page).to_have_title("Tidy words · Simplex")


def test_notices_are_shown_and_amendments_that_take_something_away(open_session, page):
    open_session("ask")
    kinds = ["fill_turns", "drop_reasoning", "withhold_new_images", "withhold_images"]
    amended = [{"type": "amended", "amendment": kind, "error": FAILURE} for kind in kinds]
    replay(page, *amended, {"type": "notice", "text": "Mind the window."})
    expect(entries(page)).to_contain_text(
        ["earlier reasoning", "latest images", "images so far", "Mind the window."]
    )
    expect(entries(page)).to_have_count(4)


def test_only_the_charge_for_a_summary_ends_its_stream(open_session, page):
    def summary(text):
        return {"type": "delta", "stream": "summary", "start": False, "text": text}

    open_session("ask")
    replay(
        page,
        {"type": "compaction_started"},
        {**summary("Void."), "start": True},
        {"type": "charged", "purpose": "summary"},
        summary("One"),
        {"type": "charged", "purpose": "title"},
        summary(" two."),
    )
    expect(page.locator(".compaction .prose")).to_have_text("One two.")
