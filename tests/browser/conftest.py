"""Fixtures: a Hub, a scripted model, and a Chromium page that must log no error."""

import json
import re
import shutil
import threading

import pytest
from console import expect_status
from hub_process import DEADLINE, Hub
from model_server import Model
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=DEADLINE * 1000)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    try:
        hub.start()
        yield hub
    finally:
        hub.stop()
        hub.stop_workers()


@pytest.fixture
def model():
    with Model() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield model
        model.shutdown()


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def page(browser):
    """Chromium logs a CSP violation as an error. Only a failed API request is excused."""
    errors = []

    def on_console(message):
        is_request = message.text.startswith("Failed to load resource")
        is_api = any(part in message.location["url"] for part in ("/api/", "/sign-in"))
        is_stream = message.text.startswith("WebSocket connection to")
        if message.type == "error" and not (is_request and is_api) and not is_stream:
            errors.append(message.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", on_console)
        yield page
    assert errors == []


@pytest.fixture
def open_session(hub, model, page, workspace):
    """Signs in, and opens an idle session with the scripted model.

    Keywords replace keys of the worker file, but `security` adds to what the Hub needs there. Each
    of `providers` is that model, with these keys.
    """

    def open_with(approval: str, providers: dict | None = None, **keys):
        form = {"provider": "server", "base_url": model.url, "model": "scripted"}
        files = {
            "launch": "local",
            "worker": hub.api("providers", {**form, "context_window": 128_000})["worker"],
        }
        if providers:
            usual = {
                "plugin": "chat-completions",
                "endpoint": {"base_url": model.url},
                "model": "scripted",
                "context_window": 128_000,
            }
            keys["providers"] = {name: usual | own for name, own in providers.items()}
        if "security" in keys:
            keys["security"] |= {"confirmation": {"endpoint": "{{hub.confirm_endpoint}}"}}
        file = hub.data / "configs/worker/server.yaml"
        text = file.read_text()
        for key, value in keys.items():
            text = re.sub(rf"(?m)^{key}:.*\n( .*\n)*", "", text) + f"{key}: {json.dumps(value)}\n"
        file.write_text(text)
        session = hub.api("sessions", {**files, "workspace": str(workspace), "approval": approval})
        page.goto(f"{hub.link}#/sessions/{session['id']}")
        expect_status(page, "Idle")

    return open_with
