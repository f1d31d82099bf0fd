"""Home, the palette, the keyboard, notifications and lost connections."""

import json
import threading

from console import (
    HOSTILE,
    approval,
    button,
    expect_accessible,
    expect_no_markup,
    expect_status,
    messages,
    send,
)
from model_server import asking, call, say
from playwright.sync_api import expect


def start(hub, workspace, prompt):
    body = {"launch": "local", "worker": "server", "workspace": str(workspace), "prompt": prompt}
    return hub.api("sessions", body)["id"]


def group(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_home_puts_questions_first_and_takes_their_answers(
    open_session, hub, model, page, workspace
):
    open_session("ask")
    page.get_by_role("link", name="Home").click()
    for prompt, name in [("Break", "Failed"), ("Sleep", "Running"), (HOSTILE, "Needs you")]:
        if name == "Failed":
            model.refuse(401, "Bad key.")
        else:
            model.reply(
                call("shell", command="sleep 600", wait=600)
                if prompt == "Sleep"
                else asking("touch made")
            )
        start(hub, workspace, prompt)
        said = {"Failed": "Bad key.", "Running": "sleep 600", "Needs you": "touch made"}[name]
        expect(group(page, name)).to_contain_text(said)
    headings = page.locator(".home > section > h2")
    expect(headings).to_have_text(["Needs you1", "Running1", "Failed1", "Idle1"])
    expect(page).to_have_title("(1) Home · Simplex")
    expect_no_markup(page)
    expect_accessible(page)

    model.reply(say("Made it."))
    button(page, "Approve once").click()
    expect(group(page, "Idle")).to_contain_text("Made it.")
    expect(page).to_have_title("Home · Simplex")
    assert (workspace / "made").exists()


def test_a_session_is_renamed_exported_archived_and_deleted_from_home(open_session, model, page):
    open_session("ask")
    model.reply(say("Hello."))
    send(page, "Old")
    expect(messages(page)).to_have_text(["Old", "Hello."])
    page.get_by_role("link", name="Home").click()

    def choose(title, action):
        button(page, f"Actions for {title}").click()
        button(page, action).click()

    expect(group(page, "Idle")).to_contain_text("Hello.")
    choose("Old", "Rename…")
    page.get_by_label("Title").fill("New")
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        choose("New", "Export as JSON")
    events = json.loads(download.value.path().read_text())["events"]
    assert events[-1]["text"] == "Hello."
    choose("New", "Archive")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    page.get_by_role("link", name="Archived sessions").click()
    choose("New", "Delete…")
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("Nothing is archived")).to_be_visible()


def test_a_whole_task_can_be_done_by_keyboard(open_session, model, page):
    open_session("ask")
    model.reply(asking("echo typed"))
    model.reply(say("Done."))
    for key in ["Escape", "g", "n"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Task")).to_be_focused()
    page.keyboard.type("Type it")
    page.keyboard.press("Control+Enter")
    expect(approval(page)).to_be_visible()
    for _ in range(10):
        page.keyboard.press("Shift+Tab")
        if page.evaluate("document.activeElement.textContent") == "Approve once":
            break
    page.keyboard.press("Enter")
    expect(messages(page).last).to_have_text("Done.")
    model.reply(say("Welcome."))
    page.keyboard.type("Thanks.\n")
    expect(messages(page).last).to_have_text("Welcome.")

    for words, title in [("usa", "Usage"), ("type it", "Type it")]:
        page.keyboard.press("Control+k")
        expect(page.get_by_role("dialog", name="Command palette")).to_be_visible()
        page.keyboard.type(words)
        expect_accessible(page)
        page.keyboard.press("Enter")
        expect(page).to_have_title(f"{title} · Simplex")


def test_a_question_elsewhere_is_notified_and_leads_to_its_session(
    open_session, hub, model, page, workspace
):
    page.add_init_script("""window.shown = []; window.Notification = class {
        static permission = "default";
        static requestPermission = async () => (this.permission = "granted");
        constructor(title, {body}) { shown.push(Object.assign(this, {title, body})); }
        close() {}
    }""")
    open_session("ask")
    button(page, "Turn on notifications").click()
    model.reply(asking("true"))
    start(hub, workspace, "Other")
    expect(page.get_by_role("link", name="1 waiting")).to_be_visible()
    ((title, body),) = page.evaluate("shown.map(({title, body}) => [title, body])")
    assert (title, body[:15]) == ("Other", "Needs approval:")
    page.evaluate("shown[0].onclick()")
    expect(approval(page)).to_be_visible()


def test_a_lost_connection_is_shown_and_heals_with_no_gap(open_session, hub, model, page):
    open_session("ask")
    offline = threading.Event()
    model.reply(say("Step 0"), offline, call("shell", command="true"))
    for number in range(1, 60):
        model.reply(say(f"Step {number}"), call("shell", command=f"echo {number}"))
    model.reply(say("Step 60"))
    send(page, "Go.")
    expect(messages(page).last).to_have_text("Step 0")
    page.context.set_offline(True)
    expect(page.get_by_text("Connection lost.")).to_be_visible()
    offline.set()
    # The outage is long enough for the pauses between tries to stop growing.
    page.wait_for_timeout(30_000)
    hub.wait_until_idle()
    page.context.set_offline(False)
    expect(page.get_by_text("Connection lost.")).to_be_hidden()
    expect(messages(page).last).to_have_text("Step 60")
    page.set_viewport_size({"width": 1000, "height": 12_000})
    expect(messages(page)).to_have_text(["Go.", *(f"Step {number}" for number in range(61))])


def test_many_open_tabs_all_stay_live(open_session, model, page):
    open_session("ask")
    tabs = [page.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(page.url)
        expect_status(tab, "Idle")
    model.reply(say("To all."))
    send(tabs[-1], "Go.")
    for tab in [page, *tabs]:
        expect(messages(tab)).to_have_text(["Go.", "To all."])
