"""Markdown, code, terminal colours and edits, as they stream and once they are whole."""

import re
import threading

from console import button, choose_action, expect_accessible, expect_status, messages, send
from model_server import call, say
from playwright.sync_api import expect

ANSWER = """# Title

1. **one** and ~~two~~
2. [docs](https://docs.test/a)

| Name | Count |
| --- | ---: |
| a | 1 |

```rust
fn main() { let text = "hi"; }
```

> Done.
"""


def test_markdown_streams_into_what_a_reload_shows(open_session, model, page):
    open_session("ask")
    halfway = threading.Event()
    cut = ANSWER.index("let text")
    model.reply(*map(say, ANSWER[:cut]), halfway, *map(say, ANSWER[cut:]))
    send(page, "Go.")
    prose = page.locator(".reply > .prose")
    expect(prose.locator("pre")).to_have_text("fn main() {")
    expect(prose.get_by_role("row")).to_have_count(2)
    prose.get_by_role("heading", name="Title").evaluate("heading => heading.isFirst = true")
    halfway.set()
    expect(prose.locator(".syntax-string")).to_have_text('"hi"')
    expect_status(page, "Idle")
    assert prose.get_by_role("heading").evaluate("heading => heading.isFirst")
    expect(prose.locator("blockquote")).to_have_text("Done.")
    streamed = prose.inner_html()

    page.reload()
    expect(prose.locator(".syntax-string")).to_have_text('"hi"')
    assert prose.inner_html() == streamed
    expect_accessible(page)
    page.context.grant_permissions(["clipboard-read"])
    for name, copied in [("Copy", 'fn main() { let text = "hi"; }'), ("Copy answer", ANSWER)]:
        button(page, name).click()
        assert page.evaluate("navigator.clipboard.readText()") == copied


def test_no_image_is_fetched_and_only_web_links_are_links(open_session, model, page):
    open_session("ask")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    model.reply(
        say(f"![chart]({model.url}/a.png) [x](javascript:alert(1)) [y](/a) (http://b.test)")
    )
    send(page, "Go.")
    expect(messages(page).last).to_have_text("Image: chart x y (http://b.test)")
    expect(messages(page).get_by_role("link")).to_have_text(["Image: chart", "http://b.test"])
    assert [url for url in asked if url.startswith(model.url)] == []


def test_a_command_shows_its_colours_exit_status_and_duration(open_session, model, page):
    open_session("ask")
    output = r"\e[1;31mred\e[0m \e[38;5;46mgreen\e[m\e]0;title\a\n1%%\r\e[K99%%\n"
    model.reply(call("shell", command=f"printf '{output}'; exit 3"))
    model.reply(say("It failed."))
    send(page, "Go.")
    expect(page.locator(".tool .facts")).to_contain_text(re.compile(r"^exit 3 · \d+ m?s$"))
    expect(page.locator(".tool .output")).to_have_text("red green\n99%")
    expect(page.locator(".ansi-red.ansi-bold, .ansi-green")).to_have_text(["red", "green"])


def test_an_edit_is_a_diff(open_session, model, page, workspace):
    (workspace / "a.txt").write_text("one\ntwo\nthree\n")
    open_session("ask")
    model.reply(call("edit_file", path="a.txt", old="one\ntwo\nthree", new="one\n2\nthree"))
    model.reply(say("Edited."))
    send(page, "Go.")
    expect(page.locator(".tool .diff > *")).to_have_text([" one", "-two", "+2", " three"])


def test_the_meter_shows_the_context_against_the_window(open_session, model, page):
    open_session("ask")
    model.reply(say("Hello."))
    send(page, "Go.")
    meter = page.get_by_role("group", name="Context and cost")
    expect(meter.locator("> *")).to_have_text(["1.23K of 128K", "0% cached", "cost unknown"])
    expect(meter.get_by_role("meter")).to_have_js_property("max", 128_000)


def test_only_the_last_error_says_what_to_do_and_offers_continue(open_session, hub, model, page):
    open_session("ask")
    model.reply(say("Fine."))
    send(page, "First.")
    for number in range(1, 16):
        model.refuse(401, "Bad key.")
        send(page, f"Try {number}.")
        expect(page.locator(".stretch > .request").last).to_contain_text(f"Try {number}.")
    expect(page.locator(".advice:visible")).to_have_text([re.compile("^Give the provider a valid")])
    expect_status(page, "Failed")
    route = f"sessions/{page.url.rsplit('/')[-1]}/rewind"
    for _ in range(15):
        hub.api(route, {"before": 1, "restore": "files", "preview": True})

    page.reload()
    expect(page.get_by_role("group", name="Context and cost")).to_contain_text("of 128K")
    expect_accessible(page)
    model.reply(say("Better."))
    button(page, "Continue").click()
    expect(messages(page).last).to_have_text("Better.")
    expect(page.locator(".advice:visible")).to_have_count(0)


def test_a_reply_is_plain_text_until_the_hub_can_parse_it(open_session, model, page):
    open_session("ask")
    page.route("**/render/markdown", lambda route: route.abort())
    model.reply(say("# Head"))
    send(page, "Go.")
    expect(messages(page).last).to_have_text("# Head")
    expect_status(page, "Idle")
    page.unroute("**/render/markdown")
    expect(page.get_by_role("heading", name="Head")).to_be_visible()


def test_each_dialog_and_a_compaction_are_accessible(open_session, model, page):
    open_session("ask")
    for step in [call("write_file", path="a", content="1"), say("Long. " * 500), say("Summary.")]:
        model.reply(step)
    send(page, "Go.")
    expect(messages(page).last).to_contain_text("Long.")
    send(page, "/compact briefly")
    page.get_by_text("Compacted from").click()
    expect_accessible(page)
    expect_status(page, "Idle")
    for action in ["Switch model…", "Apply configuration…", "Delete…", None]:
        choose_action(page, action) if action else button(page, "Rewind").first.click()
        expect(page.get_by_role("dialog").locator("[type=submit]")).to_be_enabled()
        expect_accessible(page)
        page.keyboard.press("Escape")
