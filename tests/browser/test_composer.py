"""The composer's drafts, files, pickers and slash commands."""

from pathlib import Path

from console import approval, button, composer, expect_accessible, expect_status, messages, send
from model_server import asking, call, say
from playwright.sync_api import expect

NOTES = {"name": "my notes.bin", "mimeType": "application/octet-stream", "buffer": b"\0\xffdata"}


def test_a_draft_and_its_file_survive_a_reload_and_the_agent_can_read_it(open_session, model, page):
    open_session("deny")
    composer(page).fill("Read this.")
    page.locator("input[type=file]").set_input_files(NOTES)
    page.evaluate("""async () => {
        const {Draft} = await import("./conversation/drafts.js");
        await new Draft(location.hash.split("/")[2]).files();
    }""")
    page.reload()
    expect(composer(page)).to_have_value("Read this.")
    expect(page.locator(".attachment")).to_have_text("my notes.bin")
    model.reply(say("Seen."))
    composer(page).press("Enter")
    expect(messages(page)).to_have_text(["Read this.", "Seen."])
    path = model.last_heard("user")[0].split("read-only: ")[1].removesuffix("]")
    assert Path(path).read_bytes() == NOTES["buffer"]

    model.reply(call("shell", command=f"wc -c < '{path}'"))
    model.reply(say("Six."))
    send(page, "How long?")
    expect(page.locator(".tool .output")).to_have_text("6")
    page.reload()
    expect(page.get_by_role("log").locator(".chip")).to_have_text("my notes.bin")
    expect(composer(page)).to_have_value("")
    expect(page.locator(".attachment")).to_have_count(0)


def test_enter_does_not_send_while_an_input_method_composes(open_session, model, page):
    open_session("ask")
    model.reply(say("Hello."))
    composer(page).focus()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.imeSetComposition", {"text": "に", "selectionStart": 1, "selectionEnd": 1})
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "code": "Enter"})
    devtools.send("Input.insertText", {"text": "日本"})
    page.keyboard.press("Enter")
    expect(messages(page)).to_have_text(["日本", "Hello."])


def test_slash_commands_complete_and_a_path_is_a_message(open_session, model, page):
    open_session("ask")
    page.keyboard.type("/re")
    options = page.get_by_role("listbox").get_by_role("option")
    expect(options).to_contain_text(["/rename", "/rebuild"])
    expect_accessible(page)
    page.keyboard.press("Tab")
    page.keyboard.type("My title\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("My title")
    expect(composer(page)).to_have_value("")
    page.keyboard.type("/app\nd\n")
    expect(page.get_by_label("Approvals")).to_have_value("deny")

    model.reply(say("So it is."))
    send(page, "/etc is a folder")
    expect(messages(page)).to_have_text(["/etc is a folder", "So it is."])
    model.reply(say("I will."))
    send(page, "/stop using sleep")
    expect(messages(page)).to_contain_text(["/stop using sleep", "I will."])


def test_the_approval_mode_holds_from_the_next_question_on(open_session, hub, model, page):
    open_session("approve")
    page.get_by_label("Approvals").select_option("Ask me")
    for step in [asking("echo one"), asking("echo two"), say("Done.")]:
        model.reply(step)
    send(page, "Go.")
    expect(approval(page)).to_contain_text("echo one")
    with page.expect_response("**/approval"):
        page.get_by_label("Approvals").select_option("Deny all")
    button(page, "Approve once").click()
    expect(page.locator(".tool .status")).to_have_text(["Done", "Denied"])
    expect_status(page, "Idle")
    switches = [e["approval"] for e in hub.api("audit")["events"] if "switched" in e["type"]]
    assert switches == ["ask", "deny"]


def test_a_message_from_another_tab_leaves_a_draft_alone(open_session, model, page):
    open_session("ask")
    other = page.context.new_page()
    other.goto(page.url)
    composer(page).fill("A long draft.")
    model.reply(say("Hello."))
    send(other, "Short.")
    page.reload()
    expect(composer(page)).to_have_value("A long draft.")
