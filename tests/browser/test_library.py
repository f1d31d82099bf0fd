"""The library editor."""

import pytest
from console import button
from playwright.sync_api import expect


@pytest.fixture
def file(hub):
    return hub.data / "configs/worker/default.yaml"


@pytest.fixture
def editor(hub, page, file):
    page.goto(hub.link)
    page.get_by_role("link", name="Library").click()
    page.get_by_role("link", name="default").first.click()
    editor = page.get_by_label("File content")
    expect(editor).to_have_value(file.read_text())
    return editor


def test_a_bad_edit_is_refused_at_its_line(page, editor, file):
    before = file.read_text()
    line = before.splitlines().index("  max_exchanges: 10000") + 1
    editor.fill(before.replace("max_exchanges: 10000", "max_exchanges: many"))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text(f"default.yaml:{line}: worker.max_exchanges:")
    selected = editor.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")
    assert selected == "  max_exchanges: many"
    assert file.read_text() == before


def test_each_save_reaches_the_disk_and_shows_its_warnings(page, editor, file):
    for key in ["max_exchange", "max_exchangez"]:
        edited = file.read_text().replace("worker:\n", f"worker:\n  {key}: 5\n")
        editor.fill(edited)
        button(page, "Save").click()
        expect(page.locator(".notice.warning", has_text=f"worker.{key}:")).to_be_visible()
        expect(page.get_by_text("Saved", exact=True)).to_be_visible()
        assert file.read_text() == edited


def test_a_change_made_elsewhere_is_not_overwritten(page, editor, file):
    mine, theirs = (f"{file.read_text()}# {whose}\n" for whose in ["mine", "theirs"])
    editor.fill(mine)
    file.write_text(theirs)
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since you opened it")
    expect(editor).to_have_value(mine)
    assert file.read_text() == theirs
    button(page, "Reload").click()
    button(page, "Discard").click()
    expect(editor).to_have_value(theirs)


def test_leaving_unsaved_edits_asks_first(page, editor):
    address = page.url
    editor.fill("# unsaved")
    page.go_back()
    button(page, "Cancel").click()
    expect(page).to_have_url(address)
    expect(editor).to_have_value("# unsaved")
    page.get_by_role("link", name="local").click()
    button(page, "Discard").click()
    expect(page.get_by_role("heading", name="launch/local.jsonc")).to_be_visible()


def test_a_file_is_copied_and_the_copy_deleted(page, editor, file):
    button(page, "Copy").click()
    page.get_by_label("Name").fill("team/mine")
    button(page, "Create").click()
    expect(page.get_by_role("heading", name="worker/team/mine.yaml")).to_be_visible()
    copy = file.parent / "team/mine.yaml"
    assert copy.read_text() == file.read_text()
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("link", name="team/mine")).to_have_count(0)
    assert not copy.exists()


def test_a_shipped_policy_is_checked_overridden_and_reset(hub, page):
    file = hub.data / "configs/policies/strict.yaml"
    page.goto(f"{hub.link}#/library")
    expect(page.get_by_role("heading", name="Policies")).to_be_visible()
    page.get_by_role("link", name="strict built in").click()
    editor = page.get_by_label("File content")
    editor.fill("rules:\n  - decision: perhaps\n    command: ls\n")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("policies/strict.yaml:2:")
    assert not file.exists()

    editor.fill("extends: missing\n")
    button(page, "Save").click()
    expect(page.get_by_role("link", name="strict not ready")).to_be_visible()
    expect(page.locator(".notice.error")).to_contain_text("missing")
    assert file.read_text() == "extends: missing\n"

    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("goes back to its built-in text")
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("link", name="strict built in")).to_be_visible()
    assert not file.exists()
