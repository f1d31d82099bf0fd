"""What the page tells of the sandbox and the judge."""

import pytest
from console import HOSTILE, approval, expect_no_markup, messages, send
from model_server import call, say
from playwright.sync_api import expect


def test_ordinary_work_goes_ahead_in_the_full_sandbox(open_session, model, page, workspace):
    open_session("ask")
    model.reply(call("shell", command="touch made"))
    model.reply(say("Done."))
    send(page, "Go.")
    expect(messages(page).last).to_have_text("Done.")
    expect(page.locator("main header .tier")).to_have_text("Full sandbox")
    expect(page.locator(".notice:visible")).to_have_count(0)
    assert (workspace / "made").exists()


@pytest.mark.parametrize(("tier", "name"), [("basic", "Basic sandbox"), ("none", "No sandbox")])
def test_a_lesser_tier_is_named_with_its_cause(open_session, page, tier, name):
    open_session("ask", security={"sandbox": {"tier": tier}})
    expect(page.locator("main header .tier")).to_have_text(name)
    notice = page.get_by_role("log").locator(".notice.warning")
    expect(notice).to_contain_text(name)
    expect(notice).to_contain_text("since `security.sandbox.tier` says so.")


def test_the_judges_verdicts_are_told(open_session, model, page):
    open_session("ask", {"primary": {}, "judge": {}}, judge_model="judge")
    for command, verdict in [("echo 1", "ALLOW: harmless"), ("echo 2", f"DENY: {HOSTILE}")]:
        model.reply(call("shell", command=command, rights="network"))
        model.reply(say(verdict))
    send(page, "Go.")
    expect(approval(page)).to_contain_text("echo 2")
    expect(page.locator(".gate")).to_contain_text(["The judge allowed", "The judge did not allow"])
    expect(page.locator(".gate")).to_contain_text(["harmless", HOSTILE])
    expect_no_markup(page)
