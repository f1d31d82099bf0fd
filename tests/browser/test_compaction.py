"""Pins, the plan, and what the transcript tells of making room."""

import threading

from console import await_delivery, button, choose_action, entries, messages, replay, send
from model_server import call, say
from playwright.sync_api import expect

STEPS = [
    {"step": "Read the code", "status": "done"},
    {"step": "Write <b>it</b>", "status": "in_progress"},
    {"step": "Test it", "status": "pending"},
]


def compact(page, focus=""):
    choose_action(page, "Compact…")
    page.get_by_label("Focus").fill(focus)
    button(page, "Compact").click()


def kept(page, title):
    return page.locator(".compaction").get_by_role("region", name=title).locator("> :not(h3)")


def test_messages_and_answers_are_pinned_and_unpinned(open_session, model, page):
    open_session("approve")
    model.reply(say("On my way."), call("shell", command="true"))
    model.reply(say("Use port 81."))
    send(page, "Which port?")
    expect(button(page, "Pin")).to_have_count(2)
    question, answer = page.locator(".request"), page.locator(".reply").last
    for entry in (question, answer):
        button(entry, "Pin").click()
        expect(entry.get_by_text("Pinned")).to_be_visible()
    button(question, "Unpin").click()
    expect(question.get_by_text("Pinned")).to_be_hidden()

    page.reload()
    expect(answer.get_by_text("Pinned")).to_be_visible()
    expect(button(question, "Pin")).to_be_visible()


def test_an_edited_message_is_pinned_as_it_was_edited(open_session, model, page):
    open_session("ask")
    end = threading.Event()
    model.reply(end, say("A long answer. " * 500))
    model.reply(say("Noted."))
    model.reply(say("The summary."))
    send(page, "Go.")
    send(page, "Use tabs.")
    button(page.locator(".request", has_text="Use tabs."), "Edit").click()
    page.get_by_label("Queued message", exact=True).fill("Use spaces.")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    await_delivery(page)
    end.set()
    button(page.locator(".request", has_text="Use spaces."), "Pin").click()
    expect(button(page, "Unpin")).to_be_visible()
    compact(page)
    page.get_by_text("Compacted from about").click()
    expect(kept(page, "Pinned")).to_have_text(["Use spaces."])


def test_a_compaction_takes_a_focus_and_shows_what_it_kept(open_session, model, page):
    open_session("approve")
    model.reply(say("A long answer. " * 500))
    model.reply(call("plan", steps=STEPS))
    model.reply(call("write_file", path="api.md", content="REST"))
    model.reply(say("Written."))
    model.reply(say("We chose **REST**."))
    send(page, "Think.")
    send(page, "Write it down.")
    expect(messages(page).last).to_have_text("Written.")
    compact(page, "the API decisions")
    page.get_by_text("Compacted from about").click()

    assert model.last_heard("user")[-1].endswith("the API decisions")
    expect(page.locator(".request").last).to_contain_text("with this focus: the API decisions")
    expect(page.locator(".compaction")).to_contain_text("You asked for it.")
    expect(kept(page, "Summary")).to_have_text(["We chose REST."])
    expect(kept(page, "Your messages")).to_have_text(["DoneThink.", "DoneWrite it down."])
    expect(kept(page, "Plan").locator("li")).to_contain_text([each["step"] for each in STEPS])
    expect(kept(page, "Files changed")).to_contain_text(["api.md"])
    latest = ["plan 3 steps", "write_file api.md", "Written."]
    expect(kept(page, "Latest steps")).to_have_text(latest)
    expect(kept(page, "Pinned")).to_have_count(0)


def test_a_focus_that_is_too_long_is_refused(open_session, page):
    open_session("ask")
    compact(page, "x" * 1001)
    expect(page.get_by_role("dialog")).to_contain_text("over the limit of 1,000 bytes")


def test_trimmings_share_a_line_until_a_compaction(open_session, page):
    def trimmed(before):
        return {"type": "trimmed", "tokens_before": before, "tokens_after": 5000}

    nothing = {"messages": [], "left_out": 2, "pins": [], "plan": [], "files": []}
    compacted = {"type": "compacted", "trigger": "turns", "summary": "So far.", "kept": nothing}
    open_session("ask")
    replay(
        page,
        trimmed(12_000),
        {"type": "file_changed", "path": "a.txt"},
        trimmed(12_100),
        compacted | {"context": [], "tokens_before": 9000, "tokens_after": 3000},
        trimmed(12_200),
    )
    expect(entries(page)).to_have_text(
        [
            "Old tool output trimmed 2 times from here on, most recently "
            "from about 12,100 to 5,000 tokens",
            "Compacted from about 9,000 to 3,000 tokens",
            "Old tool output trimmed, from about 12,200 to 5,000 tokens",
        ],
        use_inner_text=True,
    )
    page.get_by_text("Compacted from about").click()
    expect(page.get_by_text("its set number of turns")).to_be_visible()
    expect(kept(page, "Your messages")).to_have_text(["2 more left out"])


def test_a_window_that_turns_out_smaller_is_told(open_session, model, page):
    open_session("ask")
    model.reply(say("A long answer. " * 500))
    model.refuse(400, "This model's maximum context length is 8192 tokens.")
    model.reply(say("The summary."))
    model.reply(say("Done."))
    send(page, "Go.")
    send(page, "More.")
    expect(page.locator(".marker")).to_contain_text("turned out smaller: about 8,192 tokens")


def test_the_latest_plan_stays_in_view(open_session, model, page):
    open_session("ask")
    plan = page.get_by_role("group", name="Plan")
    expect(plan).to_be_hidden()
    model.reply(call("plan", steps=STEPS[:1]))
    model.reply(call("plan", steps=STEPS))
    model.reply(say("line\n" * 200))
    send(page, "Go.")
    expect(page.locator(".run-end")).to_be_in_viewport()
    expect(plan).to_be_in_viewport(ratio=1)
    expect(plan.locator("li")).to_have_text(["✓Read the code", "●Write <b>it</b>", "○Test it"])
    plan.get_by_text("1 of 3 done").click()
    expect(plan.locator("summary").get_by_text("Write <b>it</b>")).to_be_visible()

    model.reply(call("plan", steps=[]))
    model.reply(say("Dropped."))
    send(page, "Drop the plan.")
    expect(plan).to_be_hidden()


def test_the_plan_and_history_tools_have_titles(open_session, model, page):
    open_session("ask")
    model.reply(call("plan", steps=STEPS))
    model.reply(call("plan", steps="soon"))
    model.reply(call("history_search", query="port_17"))
    model.reply(call("history_fetch", event=3))
    model.reply(say("Done."))
    send(page, "Go.")
    expect(page.locator(".tool .subject")).to_have_text(["3 steps", "", "port_17", "Event 3"])
