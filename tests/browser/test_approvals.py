"""What an approval shows, and what each answer does."""

import re

import pytest
from console import HOSTILE, approval, button, expect_no_markup, expect_status, messages, send
from model_server import asking, call, say
from playwright.sync_api import expect


@pytest.fixture
def web(hub, model):
    """The model's server is also the Hub's proxy, and answers for every host."""
    hub.restart_with(HTTP_PROXY=model.url, HTTPS_PROXY=model.url, NO_PROXY="127.0.0.1")


def fetch(host: str) -> str:
    """A command that needs only bash."""
    request = f"GET http://{host}/ HTTP/1.1\\r\\nConnection: close\\r\\n\\r\\n"
    return f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{request}' >&3; tail -1 <&3"


def test_an_approval_shows_every_argument_in_full(open_session, model, page):
    open_session("ask")
    long = "".join(f"echo {number}\n" for number in range(500))
    model.reply(asking(f"{long}echo \u202eabc\r\x1b", cwd=".", timeout=5))
    send(page, "Go.")
    expect(approval(page).locator("dt")).to_have_text(["command", "cwd", "timeout"])
    shown = approval(page).locator("dd").all_text_contents()
    assert shown == [f"{long}echo U+202EabcU+000DU+001B", ".", "5"]
    expect(approval(page).get_by_text("No sandbox.")).to_be_in_viewport()
    button(page, "Stop").click()
    expect(approval(page)).to_have_count(0)


def test_the_second_half_of_a_double_click_approves_nothing(open_session, model, page, workspace):
    open_session("ask")
    model.reply(asking("touch unread"))
    send(page, "Go.")
    button(page, "Approve once").dispatch_event("click", {"detail": 2})
    button(page, "Deny").click()
    expect(page.locator(".tool .status")).to_have_text("Denied")
    assert list(workspace.iterdir()) == []


@pytest.mark.parametrize(
    ("rights", "warning"),
    [("network", "Unfiltered network."), ("full", "No sandbox."), ({"full": None}, "No sandbox.")],
)
def test_wider_rights_and_secrets_stand_out(open_session, hub, model, page, rights, warning):
    hub.restart_with(MINE="a-secret-value")
    open_session("ask", security={"secrets": {"TOKEN": "${MINE}"}})
    model.reply(call("shell", command="printenv TOKEN", rights=rights, secrets=["TOKEN"]))
    send(page, "Go.")
    expect(approval(page).locator(".notice")).to_contain_text([warning, "It is given TOKEN."])
    expect(approval(page).locator(".rule")).to_contain_text("Rule: built-in: ")
    expect(approval(page).get_by_role("listitem")).to_contain_text("given the secret TOKEN")


def test_a_write_shows_its_diff_and_a_denial_tells_the_model_why(
    open_session, hub, model, page, workspace
):
    rule = f"{{name: <b>mine</b>, decision: ask, tool: write_file, reason: '{HOSTILE}'}}"
    (hub.data / "configs/policies").mkdir(exist_ok=True)
    (hub.data / "configs/policies/mine.yaml").write_text(f"rules: [{rule}]")
    file = workspace / "<b>.txt"
    file.write_text("same\nold\r")
    open_session("ask", security={"policy": "mine"})
    model.reply(call("write_file", path=file.name, content=f"same\n{HOSTILE}\n"))
    model.reply(say("Understood."))
    send(page, "Go.")
    card = approval(page)
    expect(card.locator("dt")).to_have_text(["path", "change"])
    expect(card.locator("del")).to_have_text(["-oldU+000D"])
    expect(card.locator("ins")).to_have_text([f"+{HOSTILE}"])
    expect(card.locator("p").first).to_contain_text(HOSTILE)
    expect(card.locator(".rule")).to_contain_text("<b>mine</b>")
    expect(card.locator(".notice")).to_have_count(0)
    expect_no_markup(page)

    page.get_by_label("Reason for denying").fill(HOSTILE)
    button(card, "Deny").click()
    expect(messages(page).last).to_have_text("Understood.")
    assert model.last_heard("tool") == [f"Denied by the user, who says: {HOSTILE}"]
    assert file.read_bytes() == b"same\nold\r"
    expect_no_markup(page)


def test_always_says_what_it_remembers_and_is_not_asked_again(open_session, model, page, workspace):
    open_session("ask")
    model.reply(asking("uname -s"))
    model.reply(asking("uname -s"))
    model.reply(say("Done."))
    send(page, "Go.")
    expect(approval(page).get_by_role("listitem")).to_have_text(
        [f"running exactly uname -s outside the sandbox, in any session in {workspace}"]
    )
    button(page, "Always").click()
    expect(page.locator(".tool .status")).to_have_text(["Done", "Done"])
    expect(page.locator(".tool .hint")).to_have_text([re.compile("^Approved"), re.compile("^exit")])


def test_after_a_sensitive_read_sending_is_approved_only_once(open_session, model, page, workspace):
    (workspace / ".env").write_text("A=1")
    open_session("ask")
    model.reply(call("read_file", path=".env"))
    model.reply(call("shell", command="true", rights="network"))
    send(page, "Go.")
    expect(approval(page).get_by_role("button")).to_have_text(["Approve once", "Deny"])
    expect(approval(page)).not_to_contain_text("Always")
    button(page, "Approve once").click()
    expect(page.locator(".gate")).to_have_text(
        [
            "The session has read the sensitive file .env",
            "Allowed access to the network, after .env was read",
        ]
    )


def test_a_new_host_asks_beside_its_running_command(web, open_session, model, page):
    open_session("ask")
    model.reply(call("shell", command=f"{fetch('one.test')}; {fetch('two.test')}"))
    model.reply(say("Done."))
    send(page, "Go.")
    expect(approval(page).get_by_role("heading")).to_have_text("Allow a connection to one.test:80?")
    expect(page.locator(".tool .status")).to_have_text("Running")
    expect(approval(page).get_by_role("listitem")).to_have_text(
        ["connections to one.test:443 and one.test:80, in every session"]
    )
    button(page, "Always").click()
    expect(approval(page)).to_contain_text("two.test")
    page.get_by_label("Reason for denying").fill("Not that one.")
    page.keyboard.press("Enter")
    expect(messages(page).last).to_have_text("Done.")
    expect(page.locator(".gate")).to_have_text(
        ["Allowed access to one.test:80", "Refused access to two.test:80"]
    )
    assert "Not that one." in model.last_heard("tool")[0]


def test_a_job_asks_between_runs_and_its_question_outlasts_one(
    web, open_session, model, page, workspace
):
    open_session("ask")
    job = f"until [ -e go ]; do sleep 0.05; done; {fetch('one.test')}; sleep 600"
    model.reply(call("shell", command=job, wait=0))
    model.reply(say("It runs."))
    model.reply(say("It waits."))
    send(page, "Go.")
    expect(page.locator(".run-end")).to_have_count(1)
    (workspace / "go").touch()
    expect_status(page, "Needs approval")
    expect(button(page, "Stop jobs")).to_be_visible()
    expect(button(page, "Stop")).to_be_hidden()

    send(page, "And?")
    expect(page.locator(".run-end")).to_have_count(2)
    page.reload()
    expect(page.locator(".run-end")).to_have_count(2)
    button(page, "Approve once").click()
    expect(page.locator(".gate")).to_have_text(["Allowed access to one.test:80"])
    expect(approval(page)).to_have_count(0)
