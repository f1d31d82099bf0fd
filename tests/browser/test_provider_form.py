"""The provider form's models and limit. No test here lets the Hub ask a real provider."""

import pytest
from console import button
from playwright.sync_api import expect

LISTING = "**/api/providers/models"


@pytest.fixture
def name(page):
    return page.get_by_label("Model", exact=True)


def suggested(page) -> list[str]:
    return page.locator("datalist option").evaluate_all("all => all.map(each => each.value)")


def choose_server(hub, model, page):
    page.goto(hub.link)
    page.get_by_label("Another server").check()
    page.get_by_label("Base URL").fill(model.url)
    page.get_by_label("Base URL").blur()


def test_a_servers_models_are_offered_with_their_window_and_price(hub, model, page, name):
    pricing = {"prompt": "0.000000075", "completion": "0.000003"}
    model.listing = [{"id": "priced", "context_length": 32768, "pricing": pricing}, {"id": "bare"}]
    choose_server(hub, model, page)
    expect(page.get_by_text("The server lists 2 models.")).to_be_visible()
    assert suggested(page) == ["priced", "bare"]
    name.fill("priced")
    expect(name).to_have_accessible_description(
        "Window of 32,768 tokens · $0.075 in, $3.00 out per million tokens "
        "The server lists 2 models."
    )
    name.fill("bare")
    expect(page.get_by_text("Window unknown · price unknown")).to_be_visible()


def test_the_shipped_limit_is_shown_and_an_empty_field_lifts_it(hub, model, page, name):
    choose_server(hub, model, page)
    shipped = hub.api("providers")["budget"]
    expect(page.get_by_label("Tokens")).to_have_value(str(shipped["tokens"]))
    expect(page.get_by_label("US dollars")).to_have_value(f"{shipped['usd']:g}")
    name.fill("scripted")
    page.get_by_label("Tokens").fill("5000")
    page.get_by_label("US dollars").fill("0")
    expect(page.locator("input:invalid")).to_have_accessible_name("US dollars")
    page.get_by_label("US dollars").clear()
    button(page, "Save provider").click()
    expect(page.get_by_label("Task")).to_be_visible()
    text = hub.api("configs/worker/server")["text"]
    assert "  request: {tokens: 5000}\n" in text
    assert "context_window" not in text


def test_a_hosted_provider_is_asked_only_on_request_and_may_fail(hub, page, name):
    asked = []

    def refuse(route):
        asked.append(route.request.post_data_json)
        route.fulfill(status=409, json={"error": {"message": "Nobody is there."}})

    page.route(LISTING, refuse)
    page.goto(hub.link)
    offers = {each["id"]: each for each in hub.api("providers")["providers"]}
    expect(page.get_by_role("radio")).to_have_count(len(offers))
    page.get_by_label("Ollama").check()
    expect(page.get_by_text("Nobody is there.")).to_be_visible()
    page.get_by_label("Anthropic").check()
    page.get_by_label("API key").fill("sk-not-a-real-key")
    expect(page.get_by_text("Price unknown")).to_be_visible()
    button(page, "List models").click()
    expect(page.get_by_text("Nobody is there.")).to_be_visible()
    assert [(each["provider"], each["api_key"]) for each in asked] == [
        ("ollama", ""),
        ("anthropic", "sk-not-a-real-key"),
    ]
    assert suggested(page) == offers["anthropic"]["models"]
    button(page, "Save provider").click()
    expect(page.get_by_label("Task")).to_be_visible()


def test_a_late_list_from_the_address_before_is_ignored(hub, model, page):
    held = []
    page.route(LISTING, lambda route: held.append(route), times=1)
    model.listing = [{"id": "new"}]
    with page.expect_request(LISTING):
        choose_server(hub, model, page)
    page.get_by_label("Base URL").fill(f"{model.url}/v1")
    page.get_by_label("Base URL").blur()
    expect(page.get_by_text("The server lists 1 model.")).to_be_visible()
    with page.expect_event("requestfinished"):
        held[0].fulfill(json={"models": [{"id": "old"}]})
    page.get_by_label("Model", exact=True).fill("new")
    assert suggested(page) == ["new"]
