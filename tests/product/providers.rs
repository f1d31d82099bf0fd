//! Plugins, what is known and discovered about models, roles, and switching.

use reqwest::Method;

use crate::support::*;

fn in_use(run: &Run) -> &Value {
    &of_type(&run.events, "model_in_use")[0]["context_window"]
}

#[test]
fn each_plugin_has_its_own_path_and_key() {
    let (bearer, gemini) = ("authorization", "/v1beta/models/m:streamGenerateContent?alt=sse");
    for (plugin, variable, path, header) in [
        ("deepseek", "DEEPSEEK_API_KEY", "/chat/completions", bearer),
        ("qwen", "DASHSCOPE_API_KEY", "/compatible-mode/v1/chat/completions", bearer),
        ("glm", "ZAI_API_KEY", "/chat/completions", bearer),
        ("openrouter", "OPENROUTER_API_KEY", "/api/v1/chat/completions", bearer),
        ("openai", "OPENAI_API_KEY", "/v1/responses", bearer),
        ("anthropic", "ANTHROPIC_API_KEY", "/v1/messages", "x-api-key"),
        ("google", "GEMINI_API_KEY", gemini, "x-goog-api-key"),
    ] {
        let site = Site::with(json!({"providers": {"p": {"plugin": plugin}}}));
        site.model.will([say("done")]);
        Run::of(site.worker(&["go"]).env(variable, "key-1")).completed();
        let sent = site.model.received().remove(0);
        assert_eq!(
            (&*sent.path, sent.headers[header].trim_start_matches("Bearer ")),
            (path, "key-1")
        );
    }
}

#[test]
fn options_merge_into_the_body_and_leave_room_to_think() {
    for (plugin, config, pointer, expected) in [
        (
            "google",
            json!({"generationConfig": {"temperature": 1}}),
            "/generationConfig",
            json!({"maxOutputTokens": 500, "temperature": 1}),
        ),
        ("anthropic", json!({"thinking": {"budget_tokens": 2000}}), "/max_tokens", json!(6096)),
        ("openai", json!({}), "/max_output_tokens", json!(500)),
    ] {
        let site = Site::with(
            json!({"providers": {"p": {"plugin": plugin, "max_output": 500, "config": config}}}),
        );
        site.results_of([]);
        assert_eq!(site.model.last_request().pointer(pointer), Some(&expected));
    }
}

#[test]
fn the_catalogue_gives_window_and_price_and_the_file_overrides_it() {
    let own = json!({"context_window": 5000, "price": {"input": 1, "output": 2}});
    for (plugin, model, changes, window, cost) in [
        ("anthropic", "claude-sonnet-5-6", json!({}), json!(1_000_000), json!(0.0003)),
        ("anthropic", "claude-sonnet-5-6", own, json!(5000), json!(0.00012)),
        ("chat-completions", "claude-sonnet-5-6", json!({}), json!(1_000_000), Value::Null),
        ("anthropic", "unheard-of", json!({}), Value::Null, Value::Null),
    ] {
        let site = Site::new();
        site.configure(json!({"providers": {"p": site.provider(plugin, model, changes)}}));
        site.model.will([say("done")]);
        let run = site.ask("go").completed();
        assert_eq!((in_use(&run), &run.ending()["cost_usd"]), (&window, &cost), "{plugin} {model}");
    }
}

#[test]
fn an_unknown_window_is_said_once() {
    let site = Site::with(json!({"worker": {"auto_compact_threshold": "75%"}}));
    site.model.will([say("one"), say("two")]);
    assert_has(
        fields(&site.ask("go").completed().events, "notice", "text")[0],
        &["`providers.p.context_window`"],
    );
    assert!(of_type(&site.ask("go").completed().events, "notice").is_empty());
}

#[test]
fn openrouter_tells_window_and_price_and_its_own_bill_wins() {
    let site = Site::with(
        json!({"providers": {"p": {"plugin": "openrouter", "model": "anthropic/x:nitro"}}}),
    );
    let listed = json!({"id": "anthropic/x", "context_length": 64_000, "pricing": {"prompt": "0.000001", "completion": "0.00001"}});
    site.model.publish(
        "/api/v1/models",
        json!({"data": [{"id": "auto", "pricing": {"prompt": "-1"}}, listed]}),
    );
    let usage = json!({"usage": {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.5}});
    site.model.will([
        shell("true"),
        Step::Raw(
            200,
            "",
            format!("{}data: {usage}\n\n", sse(&[(json!({"content": "done"}), Some("stop"))])),
        ),
    ]);
    let run = site.ask("go").completed();
    assert_eq!((in_use(&run), &run.ending()["cost_usd"]), (&json!(64_000), &json!(0.5002)));
    assert_eq!(site.model.lookups().len(), 1);
    assert_eq!(site.model.last_request()["cache_control"], json!({"type": "ephemeral"}));
}

#[test]
fn ollama_is_given_its_window_and_a_prompt_that_it_cuts_is_not_acted_on() {
    let site = Site::with(
        json!({"providers": {"p": {"plugin": "ollama"}}, "worker": {"auto_compact_threshold": "75%"}}),
    );
    site.model.publish(
        "/api/show",
        json!({"model_info": {"general.architecture": "x", "x.context_length": 131_072}}),
    );
    site.model.publish("/api/create", json!({"status": "success"}));
    site.model.will([
        shell("seq 2000").using(1500),
        shell("touch ran").using(2048),
        say("done").using(5000),
    ]);
    let run = site.ask("go").completed();
    let alias = "m:latest-simplex-32768";
    let created =
        json!({"model": alias, "from": "m", "parameters": {"num_ctx": 32_768}, "stream": false});
    assert_eq!(
        (&site.model.lookups()[1].body, text(&site.model.last_request()["model"])),
        (&created, alias)
    );
    assert_eq!(fields(&run.events, "compacted", "trigger"), ["overflow"]);
    assert!(!site.path("work/ran").exists());
}

#[test]
fn the_form_lists_a_servers_models_and_shows_and_sets_the_budget() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model
        .publish("/v1/models", json!({"data": [{"id": "a", "max_model_len": 9000}, {"id": "b"}]}));
    let mut form = json!({"provider": "server", "base_url": site.model.url});
    let listed = json!([{"id": "a", "context_window": 9000, "price": null}, {"id": "b", "context_window": null, "price": null}]);
    assert_eq!(hub.post("providers/models", form.clone())["models"], listed);
    assert_eq!(hub.get("providers")["budget"], json!({"tokens": 500_000_000, "usd": 100.0}));
    (form["model"], form["budget"]) = (json!("a"), json!({"tokens": 7}));
    hub.post("providers", form.clone());
    assert_has(&site.read("hub/configs/worker/server.yaml"), &["  request: {tokens: 7}\n"]);
    form["budget"] = json!({"usd": -1});
    assert_has(&hub.refused(Method::POST, "providers", form), &["400 usd: must be above 0"]);
}

#[test]
fn a_mistake_in_a_role_a_fallback_or_a_budget_is_named_before_anything_runs() {
    let broken = json!({"plugin": "anthropic", "model": "m"});
    for (changes, expected) in [
        (json!({"compact_model": "q"}), "compact_model: no provider is named `q`"),
        (
            json!({"providers": {"p": {"fallbacks": ["q"]}}}),
            "providers.p.fallbacks.0: no provider is named `q`",
        ),
        (
            json!({"providers": {"p": {"fallbacks": ["p"]}}}),
            "providers.p.fallbacks.0: would be tried twice",
        ),
        (
            json!({"providers": {"p": {"fallbacks": ["q"]}, "q": broken}}),
            "the variable ANTHROPIC_API_KEY is not set",
        ),
        (
            json!({"providers": {"p": {"price": {"input": -1, "output": 1}}}}),
            "providers.p.price: is below 0",
        ),
        (
            json!({"providers": {"p": {"timeouts": {"idle_ms": 0}}}}),
            "providers.p.timeouts.idle_ms: is 0",
        ),
        (
            json!({"budget": {"request": {"token": 5}}}),
            "budget.request.token: unknown key. Correct or remove it. Did you mean `tokens`?",
        ),
        (json!({"budget": {"day": {"usd": "$5"}}}), "budget.day.usd: must be a number"),
        (json!({"budget": {"session": {"tokens": 0}}}), "budget.session.tokens: must be above 0"),
    ] {
        let site = Site::with(changes);
        assert_has(&site.ask("go").exits(2).stderr, &[expected]);
        assert!(site.model.requests().is_empty());
    }
}

#[test]
fn a_switch_is_kept_through_restarts_and_compaction_until_the_file_names_another_driver() {
    let site = Site::new();
    let mut changes = json!({"providers": {"q": site.provider("google", "g", json!({})), "broken": {"plugin": "openai", "model": "m"}}});
    site.configure(changes.clone());
    site.model.always(|_| say("done"));
    for (name, expected) in
        [("r", "No provider is named `r`"), ("broken", "OPENAI_API_KEY is not set")]
    {
        assert_has(&site.ask_with(&["-m", name, "go"]).exits(2).stderr, &[expected]);
    }
    for arguments in [&["go"][..], &["-m", "q", "go"], &["/compact"], &["go"]] {
        site.ask_with(arguments).completed();
    }
    changes["providers"]["p"] = json!({"model": "newer"});
    site.configure(changes);
    site.ask("go").completed();
    let received = site.model.received();
    assert_eq!(
        received.iter().map(Received::model).collect::<Vec<_>>(),
        ["m", "g", "g", "g", "newer"]
    );
}

#[test]
fn a_switch_during_a_run_applies_from_the_next_one_also_through_the_relay() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.write(
        "hub/configs/launch/local.jsonc",
        r#"{"management": {"target": {"kind": "local"}, "relayModel": true}}"#,
    );
    hub.configure(json!({"providers": {"q": site.provider("google", "g", json!({}))}}));
    site.model.publish(
        "/v1beta/models",
        json!({"models": [{"name": "models/h", "inputTokenLimit": 7777}]}),
    );
    site.model.will([shell(UNTIL_GO), say("one"), say("two")]);
    let id = hub.session("approve", "go");
    site.pids(1);
    let route = format!("sessions/{id}/model");
    assert_eq!(hub.get(&route)["providers"][1]["model"], "g");
    assert_has(
        &hub.refused(Method::POST, &route, json!({"provider": "r"})),
        &["400 No provider is named `r`"],
    );
    hub.post(&route, json!({"provider": "q", "model": "h"}));
    hub.say(&id, "more");
    wait_for("the choice", || (of_type(&hub.events(&id), "model_chosen").len() == 1).then_some(()));
    site.write("work/go", "");
    let events = hub.finished(&id, 2);
    assert_eq!(fields(&events, "reply", "model"), ["m", "m", "h"]);
    assert_eq!(of_type(&events, "model_in_use")[1]["context_window"], 7777);
    assert_eq!(hub.get(&format!("sessions/{id}"))["model"], "h");
}

#[test]
fn the_compact_model_writes_summaries() {
    let site = Site::new();
    site.configure(json!({"providers": {"q": site.provider("anthropic", "small", json!({}))}, "compact_model": "q"}));
    site.results_of([shell("true")]);
    let events = site.ask("/compact").completed().events;
    assert_eq!(
        (fields(&events, "charged", "model"), fields(&events, "compacted", "summary")),
        (vec!["small"], vec!["SUMMARY"])
    );
}

#[test]
fn the_utility_model_gives_a_title_once_and_holds_nothing_up() {
    for relays in [false, true] {
        let (site, utility) = (Site::new(), Model::start());
        let hub = Hub::start(&site);
        site.write(
            "hub/configs/launch/local.jsonc",
            json!({"management": {"target": {"kind": "local"}, "relayModel": relays}}).to_string(),
        );
        let provider =
            site.provider("openai", "small", json!({"endpoint": {"base_url": utility.url}}));
        hub.configure(json!({"providers": {"u": provider}, "utility_model": "u"}));
        let (release, released) = std::sync::mpsc::channel::<()>();
        utility.will([Step::then(move |_| {
            released.recv().map(|()| say("\"Pear counting\"\nThere.")).unwrap()
        })]);
        site.model.always(|_| say("done"));
        let id = hub.session("ask", "count the pears");
        hub.finished(&id, 1);
        let title = || hub.get(&format!("sessions/{id}"))["title"].clone();
        assert_eq!(title(), "count the pears");
        release.send(()).unwrap();
        wait_for("the title", || (title() == "Pear counting").then_some(()));
        hub.tell(&id, "stop");
        hub.say(&id, "more");
        assert_eq!(fields(&hub.finished(&id, 2), "charged", "purpose"), ["title"]);
        assert_eq!(utility.requests().len(), 1);
    }
}
