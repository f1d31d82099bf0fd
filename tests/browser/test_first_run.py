"""From the printed link to a working session."""

import json

from console import approval, button, expect_accessible, expect_status, messages, send
from model_server import asking, say
from playwright.sync_api import expect

KEY = "sk-typed-0123456789abcdef"


def test_a_task_is_approved_and_its_conversation_survives_restarts(hub, model, page, workspace):
    page.goto(hub.link)
    page.get_by_label("Another server").check()
    page.get_by_label("Base URL").fill(model.url)
    page.get_by_label("Model", exact=True).fill("scripted")
    expect(page.get_by_label("API key")).to_have_attribute("type", "password")
    page.get_by_label("API key").fill(KEY)
    with page.expect_response(lambda response: response.url.endswith("/providers")) as saved:
        button(page, "Save provider").click()
    assert saved.value.json() == {"worker": "server"}

    model.reply(say("I will write it."), asking("echo hello >> greeting.txt"))
    model.reply(say("It is written."))
    page.get_by_label("Task").fill("Write a greeting.")
    button(page, "Browse…").click()
    button(page, "project/").click()
    expect(page.get_by_role("dialog")).to_contain_text(str(workspace))
    button(page, "Use this folder").click()
    expect(page.get_by_label("Folder", exact=True)).to_have_value(str(workspace))
    button(page, "Start session").click()

    expect(approval(page)).to_contain_text("echo hello >> greeting.txt")
    expect(page.get_by_role("navigation", name="Sessions")).to_contain_text("Needs approval")
    assert list(workspace.iterdir()) == []
    button(page, "Approve once").click()
    said = ["Write a greeting.", "I will write it.", "It is written."]
    expect(messages(page)).to_have_text(said)
    expect(page.get_by_text("2,400 tokens in, 68 out · cost unknown")).to_be_visible()

    for question, answer, stops_worker in [("Again?", "Yes.", False), ("Still?", "Still.", True)]:
        hub.stop()
        expect(page.get_by_text("Connection lost")).to_be_visible()
        assert len(hub.running_workers()) == 1
        if stops_worker:
            hub.stop_workers()
            assert hub.running_workers() == []
        hub.start()
        expect(page.get_by_text("Connection lost")).to_be_hidden()
        model.reply(say(answer))
        send(page, question)
        expect(messages(page)).to_have_text([*said, question, answer])
        expect_status(page, "Idle")
        heard = [each["content"] for each in model.requests[-1]["messages"]]
        assert [text for text in heard if text in [*said, question]] == [*said, question]
        said += [question, answer]

    assert KEY not in page.content()
    page.reload()
    expect(messages(page)).to_have_text(said)
    expect(page.locator(".tool")).to_have_count(1)
    assert (workspace / "greeting.txt").read_text() == "hello\n"

    assert model.authorizations == [f"Bearer {KEY}"] * 4
    session = f"sessions/{hub.api('sessions')['sessions'][0]['id']}"
    paths = ["providers", "configs", "configs/worker/server", "sessions", f"{session}/events"]
    stored = page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert KEY not in json.dumps([stored, page.content(), *map(hub.api, paths)])


def test_the_demo_needs_no_key_and_goes_on_after_a_denial(hub, page):
    page.goto(hub.link)
    expect(page.get_by_text("DEEPSEEK_API_KEY not set")).to_be_visible()
    page.get_by_label("Scripted demo").check()
    expect(page.get_by_label("API key")).to_have_count(0)
    button(page, "Use the scripted demo").click()
    page.get_by_label("Task").fill("Show me around.")
    expect(page.get_by_text("goes ahead in a sandbox")).to_be_visible()
    button(page, "Start session").click()

    button(approval(page), "Deny").click()
    expect(messages(page).last).to_contain_text("That is the tour.")
    expect(page.get_by_title("Switch the model")).to_contain_text("scripted demo")
    expect(page.locator(".tool .status")).to_have_text(["Done", "Denied"])
    summary = page.get_by_text("Requests: a tour of Simplex.")
    expect(summary).to_be_hidden()
    page.get_by_text("Compacted from about").click()
    expect(summary).to_be_visible()


def test_a_deepseek_key_alone_leads_to_the_new_session_form(hub, page):
    hub.restart_with(DEEPSEEK_API_KEY=KEY)
    page.goto(hub.link)
    expect(page.get_by_role("heading", level=1)).to_have_text("New session")
    expect(page.get_by_label("Worker file").locator(":checked")).to_have_text(
        "default (deepseek-flash)"
    )


def test_the_provider_whose_key_is_found_is_preselected(hub, page):
    hub.restart_with(OPENROUTER_API_KEY=KEY)
    page.goto(hub.link)
    expect(page.get_by_label("OPENROUTER_API_KEY found")).to_be_checked()


def test_a_refused_session_keeps_what_was_typed(hub, page):
    hub.api("providers", {"provider": "demo"})
    page.goto(hub.link)
    page.get_by_label("Task").fill("A long task.")
    page.get_by_label("Folder", exact=True).fill("~/missing")
    button(page, "Start session").click()
    expect(page.get_by_role("alert")).to_contain_text("missing is not a folder")
    page.get_by_role("radio", name="Container").check()
    expect(page.get_by_text("launch/docker.jsonc:")).to_be_visible()
    boundary = page.get_by_text("make it the boundary").get_by_role("link")
    expect(boundary).to_have_attribute("href", "#/library/launch/docker")
    page.get_by_role("link", name="Edit file").click()
    expect(page.get_by_label("File content")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Task")).to_have_value("A long task.")
    expect(page.get_by_label("Folder", exact=True)).to_have_value("~/missing")


def test_the_task_survives_a_reload_until_its_session_starts(hub, page):
    hub.api("providers", {"provider": "demo"})
    page.goto(f"{hub.link}#/new")
    task = page.get_by_label("Task")
    task.fill("A long task.")
    expect_accessible(page)
    page.reload()
    expect(task).to_have_value("A long task.")
    task.press("Control+Enter")
    expect(messages(page).first).to_have_text("A long task.")
    page.go_back()
    expect(task).to_have_value("")


def test_a_page_that_loads_late_takes_nothing_from_the_form(hub, page):
    hub.api("providers", {"provider": "demo"})
    page.goto(f"{hub.link}#/new")
    folder = page.get_by_label("Folder", exact=True)
    folder.fill("~/project")
    page.evaluate("import('./pages/new-session.js').then(module => module.newSessionPage())")
    expect(folder).to_have_value("~/project")


def test_a_used_link_asks_for_the_token(hub, page):
    page.goto(hub.link)
    welcome = page.get_by_role("heading", name="Welcome to Simplex")
    expect(welcome).to_be_visible()
    page.goto("about:blank")
    page.context.clear_cookies()

    page.goto(hub.link)
    expect(page.get_by_text("That link has been used")).to_be_visible()
    expect(page.get_by_text("works once")).to_be_visible()
    page.get_by_label("Password or token").fill("wrong")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("That is not this Hub’s password")
    page.get_by_label("Password or token").fill(hub.token)
    page.keyboard.press("Enter")
    expect(welcome).to_be_visible()
    page.reload()
    expect(welcome).to_be_visible()
    assert page.url == f"{hub.url}/"
    assert hub.token not in json.dumps(page.context.storage_state())
