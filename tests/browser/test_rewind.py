"""What each step changed, going back to before it, and forking."""

import pytest
from console import (
    HOSTILE,
    approval,
    button,
    choose_action,
    expect_no_markup,
    expect_status,
    messages,
    send,
)
from model_server import asking, call, say
from playwright.sync_api import expect

SAID = ["One.", "First.", "Two.", "Writing.", "Second."]


@pytest.fixture
def two_runs(open_session, model, page, workspace):
    """Each writes its number to `a`, and the second adds `b`."""
    open_session("ask")
    model.reply(call("shell", command="echo 1 > a"))
    model.reply(say("First."))
    model.reply(say("Writing."), call("shell", command="echo 2 > a; echo 2 > b"))
    model.reply(say("Second."))
    send(page, "One.")
    send(page, "Two.")
    expect(page.locator(".run-end")).to_have_count(2)


def files(workspace) -> dict[str, str]:
    return {each.name: each.read_text().strip() for each in workspace.iterdir()}


def dialog(page):
    return page.get_by_role("dialog")


def request(page, text):
    return page.locator(".request", has_text=text)


def listed(within, title):
    return within.get_by_role("region", name=title, exact=True).locator(".subject")


def set_aside(page):
    return page.locator(".set-aside").locator(".message, .prose")


def confirm(page, verb):
    button(dialog(page), verb).click()
    expect(dialog(page)).to_have_count(0)


def test_a_step_lists_the_files_that_it_changed(open_session, model, page, workspace):
    for name in ["<b>.txt", ".env", "gone"]:
        (workspace / name).write_text("old\n")
    open_session("ask")
    model.reply(call("shell", command=f"echo '{HOSTILE}' | tee '<b>.txt' > .env; rm gone"))
    model.reply(call("shell", command="true"))
    model.reply(call("write_file", path="new", content="text\n"))
    model.reply(say("Done."))
    send(page, "Go.")
    steps = page.locator(".step")
    expect(steps).to_contain_text(["3 files changed", "Rewind", "1 file changed"])
    expect(page.locator(".changes")).to_have_count(2)
    expect(steps.first.locator(".file").first).to_be_hidden()

    page.get_by_text("3 files changed").click()
    expect(steps.first.locator(".file")).to_have_text(
        [".envModified", "<b>.txtModified", "goneRemoved"]
    )
    steps.first.get_by_text("<b>.txt").click()
    expect(steps.first.locator("del")).to_have_text(["-old"])
    expect(steps.first.locator("ins")).to_have_text([f"+{HOSTILE}"])
    expect_no_markup(page)


def test_a_preview_changes_nothing_and_leaves_no_trace(two_runs, model, page, workspace):
    model.refuse(400)
    send(page, "Three.")
    expect(button(page, "Continue")).to_be_visible()
    shown = page.get_by_role("log").text_content()

    button(request(page, "Two."), "Rewind").click()
    expect(listed(page, "To be restored")).to_have_text(["a", "b"])
    expect(dialog(page)).to_contain_text("Ignored files, .git and anything outside")
    expect(page.get_by_label("Overwrite my own changes too")).to_be_hidden()
    listed(page, "To be restored").first.click()
    expect(dialog(page).locator("del, ins")).to_have_text(["-2", "+1"])
    button(page, "Cancel").click()
    assert files(workspace) == {"a": "2", "b": "2"}

    choose_action(page, "Switch model…")
    button(page, "Switch").click()
    marker = page.locator(".marker", has_text="Switched to")
    expect(page.get_by_role("log")).to_have_text(shown + marker.text_content())
    expect(page.locator(".queue .request")).to_have_count(0)


def test_a_rewind_sets_a_message_aside_and_is_undone(two_runs, model, page, workspace):
    button(request(page, "Two."), "Rewind").click()
    confirm(page, "Rewind")
    expect(set_aside(page)).to_have_text(SAID[2:])
    expect(page.locator(".rewound")).to_contain_text("Rewound the files and the conversation.")
    expect(page.locator(".rewound + .changes > summary")).to_have_text("2 files changed")
    assert files(workspace) == {"a": "1"}
    model.reply(say("Third."))
    send(page, "Three.")
    expect(page.locator(".run-end")).to_have_count(3)
    assert model.last_heard("user") == ["One.", "Three."]

    button(page, "Undo").click()
    confirm(page, "Undo")
    expect(set_aside(page)).to_have_text(["Three.", "Third."])
    assert files(workspace) == {"a": "2", "b": "2"}
    page.reload()
    expect(page.locator(".rewound").last).to_contain_text("Undid a rewind")
    expect(set_aside(page)).to_have_text(["Three.", "Third."])


def test_the_conversation_alone_goes_back_to_a_step(two_runs, page, workspace):
    button(page.locator(".step").last, "Rewind").click()
    page.get_by_role("radio", name="Conversation").check()
    expect(dialog(page)).to_contain_text("The files stay as they are.")
    confirm(page, "Rewind")
    expect(set_aside(page)).to_have_text(["Writing.", "Second."])
    assert files(workspace) == {"a": "2", "b": "2"}


def test_the_users_edits_are_kept_unless_they_are_overwritten(two_runs, page, workspace):
    for name in ["a", "<b>"]:
        (workspace / name).write_text("mine")
    button(request(page, "Two."), "Rewind").click()
    page.get_by_role("radio", name="Files").check()
    expect(listed(page, "To be restored")).to_have_text(["b"])
    expect(listed(page, "Kept, changed by you")).to_have_text(["<b>"])
    expect(listed(page, "Kept, changed by you and the agent")).to_have_text(["a"])
    expect_no_markup(page)
    confirm(page, "Rewind")
    expect(page.locator(".rewound .file")).to_have_text(["<b>", "a"])
    expect(page.locator(".set-aside")).to_have_count(0)
    assert files(workspace) == {"a": "mine", "<b>": "mine"}

    button(request(page, "Two."), "Rewind").click()
    page.get_by_label("Overwrite my own changes too").check()
    expect(listed(page, "Overwritten, changed by you")).to_have_text(["<b>"])
    confirm(page, "Rewind")
    assert files(workspace) == {"a": "1"}


def test_the_plan_and_the_pins_go_back_too(two_runs, model, page):
    button(request(page, "One."), "Pin").click()
    expect(button(page, "Unpin")).to_be_visible()
    model.reply(call("plan", steps=[{"step": "Later", "status": "done"}]))
    model.reply(say("Planned."))
    send(page, "Three.")
    expect(page.locator(".run-end")).to_have_count(3)
    expect(page.locator(".plan")).to_be_visible()
    button(request(page, "Two."), "Rewind").click()
    confirm(page, "Rewind")
    expect(page.locator(".plan")).to_be_hidden()
    expect(button(request(page, "One."), "Pin")).to_be_visible()


def test_a_refused_rewind_says_why(open_session, hub, model, page):
    open_session("ask", snapshots={"max_snapshots": 2})
    for number in range(6):
        model.reply(call("shell", command=f"echo {number} > a"))
    model.reply(asking("true"))
    model.reply(say("Done."))
    send(page, "Go.")
    expect(approval(page)).to_be_visible()
    rewind = button(page.locator(".step").nth(2), "Rewind")
    rewind.click()
    expect(dialog(page)).to_contain_text("The session has unfinished requests.")
    button(dialog(page), "Cancel").click()
    button(page, "Deny").click()
    expect(page.locator(".run-end")).to_have_count(1)

    with page.expect_request("**/rewind") as preview:
        rewind.click()
    expect(dialog(page).locator(".notice.error")).to_contain_text("no longer kept")
    expect(button(dialog(page), "Rewind")).to_be_disabled()
    button(dialog(page), "Cancel").click()

    asked = preview.value.post_data_json | {"preview": False}
    with pytest.raises(OSError, match="409"):
        hub.api(f"sessions/{page.url.rsplit('/')[-1]}/rewind", asked)
    expect(page.locator(".notice:visible")).to_contain_text("Nothing was rewound")
    expect(button(page, "Continue")).to_have_count(0)
    expect_status(page, "Idle")


def test_a_fork_goes_on_from_before_a_message_and_links_back(two_runs, model, page):
    origin = page.url
    button(request(page, "Two."), "Fork").click()
    expect(dialog(page)).to_contain_text("Both work in the same folder")
    confirm(page, "Fork")
    expect(page.get_by_role("heading", level=1)).to_have_text("Fork: One.")
    expect(page.locator(".marker")).to_have_text("Forked from the original session")
    expect(page.locator(".queue .request")).to_have_count(0)
    model.reply(say("Another."))
    send(page, "Other.")
    expect(messages(page)).to_have_text(["One.", "First.", "Other.", "Another."])
    assert "Two." not in model.last_heard("user")

    page.get_by_role("link", name="the original session").click()
    expect(page).to_have_url(origin)
    expect(messages(page)).to_have_text(SAID)


def test_the_whole_conversation_is_forked_from_the_menu(two_runs, page):
    choose_action(page, "Fork…")
    confirm(page, "Fork")
    expect(page.get_by_role("link", name="the original session")).to_be_visible()
    expect(messages(page)).to_have_text(SAID)
