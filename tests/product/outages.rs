//! Retries, time limits, fallbacks and the way to a provider.

use crate::support::*;

fn delays(events: &[Value]) -> Vec<u64> {
    of_type(events, "retry").iter().map(|retry| retry["delay_ms"].as_u64().unwrap()).collect()
}

fn models_asked(site: &Site) -> Vec<String> {
    site.model.received().iter().map(|request| request.model().to_owned()).collect()
}

fn with_fallbacks(first: Value) -> Site {
    let site = Site::new();
    let mut providers = json!({
        "p": site.provider("anthropic", "first", first),
        "b": site.provider("google", "second", json!({})),
        "c": site.provider("openai", "third", json!({})),
    });
    providers["p"]["fallbacks"] = json!(["b", "c"]);
    site.configure(json!({"providers": providers}));
    site
}

#[test]
fn every_form_of_retry_after_is_honoured() {
    let in_body =
        json!({"error": {"code": 429, "message": "Slow", "details": [{"retryDelay": "48.5s"}]}});
    let date =
        "date: Sat, 02 Jan 2027 10:00:00 GMT\r\nretry-after: Sat, 02 Jan 2027 15:00:00 GMT\r\n";
    for (step, expected) in [
        (Step::Raw(429, "retry-after: 20\r\n", String::new()), 20_000),
        (Step::Raw(503, "retry-after-ms: 7500\r\n", String::new()), 7500),
        (Step::Raw(429, "retry-after-ms: 0\r\nretry-after: 9\r\n", String::new()), 9000),
        (Step::Raw(429, "retry-after: 60\r\n", "insufficient_quota".into()), 60_000),
        (Step::Raw(429, date, String::new()), 18_000_000),
        (Step::Raw(429, "", in_body.to_string()), 48_500),
        (Step::Raw(200, "", format!("data: {in_body}\n\n")), 48_500),
        (Step::Raw(429, "retry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n", String::new()), 1),
        (Step::Raw(400, "retry-after: soon\r\nx-should-retry: true\r\n", String::new()), 1),
    ] {
        let site = Site::new();
        site.model.will([step]);
        let retry = site.start("go").wait_for_line("delay_ms");
        assert_eq!(delays(&[serde_json::from_str(&retry).unwrap()]), [expected]);
    }
}

#[test]
fn a_wait_of_weeks_or_a_servers_advice_ends_the_run_and_says_until_when() {
    let site = Site::new();
    site.model.will([
        Step::Raw(429, "retry-after: 0.2\r\n", String::new()),
        Step::Raw(429, "retry-after: 1382400\r\n", String::new()),
        Step::Raw(500, "x-should-retry: false\r\n", String::new()),
        say("done"),
    ]);
    let run = site.ask("go").exits(1);
    assert_eq!(delays(&run.events), [200]);
    assert_has(&run.error(), &["rate_limit: ", "It asks to wait until 20", " UTC. Continue then"]);
    assert!(delays(&site.ask("/continue").exits(1).events).is_empty());
    site.ask("/continue").completed();
}

#[test]
fn used_up_credit_is_told_from_a_limit_that_resets() {
    let error = |status, error: Value| Step::Raw(status, "", json!({"error": error}).to_string());
    let in_stream = |kind| {
        Step::Raw(
            200,
            "",
            format!(
                "event: error\ndata: {}\n\n",
                json!({"error": {"type": kind, "message": "No"}})
            ),
        )
    };
    for (step, kind) in [
        (Step::error(400, "Your credit balance is too low"), "quota"),
        (error(429, json!({"code": "1113", "message": "余额不足"})), "quota"),
        (error(400, json!({"code": "Arrearage", "message": "Access denied"})), "quota"),
        (error(429, json!({"code": "1308", "message": "Resets at 20:00"})), "rate_limit"),
        (
            error(
                429,
                json!({"code": "insufficient_quota", "message": "See error-code#token-limit"}),
            ),
            "rate_limit",
        ),
        (Step::error(529, "Busy"), "overloaded"),
        (in_stream("overloaded_error"), "overloaded"),
        (in_stream("rate_limit_error"), "rate_limit"),
        (in_stream("api_error"), "server"),
        (Step::Raw(200, "", "<html>Bad gateway</html>".into()), "server"),
    ] {
        let site = Site::with(json!({"providers": {"p": {"retry": {"max_attempts": 0}}}}));
        site.model.will([step]);
        assert_eq!(site.ask("go").exits(1).ending()["error"]["kind"], kind);
    }
}

#[test]
fn with_the_shipped_file_a_hub_session_outlasts_its_retries_and_shows_a_long_wait() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.post("providers", json!({"provider": "server", "base_url": site.model.url, "model": "m"}));
    let path = "hub/configs/worker/server.yaml";
    site.write(path, site.read(path).replace("max_backoff_ms: 120000", "max_backoff_ms: 2"));
    site.model.will((0..100).map(|_| Step::error(503, "Down")).chain([say("done")]));
    let id = hub.create(json!({"launch": "local", "worker": "server", "prompt": "go"}));
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);

    site.model.will([Step::Raw(429, "retry-after: 18000\r\n", "Five hours".into())]);
    hub.say(&id, "more");
    let shown = || hub.get(&format!("sessions/{id}"));
    let session =
        wait_for("the wait", || Some(shown()).filter(|session| session["retry"].is_object()));
    assert_eq!([&session["status"], &session["retry"]["error"]["kind"]], ["running", "rate_limit"]);
    assert_eq!(delays(&hub.events(&id)).pop(), Some(18_000_000));
    hub.tell(&id, "cancel");
    hub.finished(&id, 2);
    assert_eq!(shown().get("retry"), None);
}

#[test]
fn a_stream_that_is_cut_or_only_pings_is_retried_in_each_format() {
    for plugin in PLUGINS {
        let site = Site::with(
            json!({"providers": {"p": {"plugin": plugin, "timeouts": {"idle_ms": 300}}}}),
        );
        let Step::Reply(half, ..) = shell("touch ran") else { unreachable!() };
        site.model.will([Step::Ping("void"), Step::Cut(half), say("whole")]);
        let run = site.ask("go").completed();
        let retries: Vec<_> =
            of_type(&run.events, "retry").iter().map(|r| text(&r["error"]["message"])).collect();
        let expected = [
            "Provider `p`: nothing came for 0.3 s (`timeouts.idle_ms`).",
            "Provider `p`: the reply was cut off before its end.",
        ];
        assert_eq!(retries, expected);
        assert_eq!(fields(&run.events, "reply", "text"), ["whole"]);
        assert!(!site.path("work/ran").exists());
    }
}

#[test]
fn a_slow_first_token_has_its_own_limit_also_for_a_summary() {
    let site = Site::with(
        json!({"providers": {"p": {"timeouts": {"idle_ms": 5000, "first_token_ms": 300}}}}),
    );
    let silent = Step::then(|_| {
        loop {
            std::thread::park()
        }
    });
    site.model.will([Step::Ping(""), silent, Step::error(400, "No more")]);
    let run = site.ask("go").exits(1);
    let retries = of_type(&run.events, "retry");
    assert!(
        retries.len() >= 2
            && retries.iter().all(|r| text(&r["error"]["message"]).contains("first_token_ms"))
    );

    site.configure(json!({"providers": {"p": {"timeouts": {"idle_ms": 300}}}}));
    site.model.will_summarise([Step::then(|_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        say("LATE")
    })]);
    assert_eq!(fields(&site.ask("/compact").completed().events, "compacted", "summary"), ["LATE"]);
}

#[test]
fn fallbacks_are_tried_in_order_and_the_one_that_works_is_kept_for_the_run() {
    let site = with_fallbacks(json!({}));
    let down = || Step::error(503, "Down");
    site.model.will([
        shell("true").thinking("Hm."),
        down(),
        down(),
        Step::error(401, "Bad key"),
        shell("true"),
        say("done"),
    ]);
    let events = site.ask("go").completed().events;
    assert_eq!(models_asked(&site), ["first", "first", "first", "second", "third", "third"]);
    let moves = of_type(&events, "fallback").into_iter();
    let moves = moves.map(|e| [&e["from"], &e["to"], &e["error"]["kind"]].map(text));
    assert_eq!(moves.collect::<Vec<_>>(), [["p", "b", "server"], ["b", "c", "auth"]]);
    assert_eq!(fields(&events, "reply", "provider"), ["p", "c", "c"]);

    site.model.will([Step::error(402, "No funds"), down(), down(), down(), down()]);
    let error = site.ask("again").exits(1).error();
    assert_has(&error, &["quota: Provider `p`: HTTP 402: No funds.", "Its fallbacks failed too."]);
}

#[test]
fn a_long_wait_goes_to_a_fallback_and_an_overflow_does_not() {
    let site = with_fallbacks(json!({}));
    site.model.will([
        Step::Raw(429, "retry-after: 3600\r\n", String::new()),
        say("done"),
        Step::error(400, "prompt is too long"),
    ]);
    assert!(delays(&site.ask("go").completed().events).is_empty());
    assert_has(&site.ask("go").exits(1).error(), &["context_overflow"]);
    assert_eq!(models_asked(&site), ["first", "second", "first"]);
}

#[test]
fn a_fallback_that_cannot_take_the_request_is_passed_over_and_a_named_wait_is_remembered() {
    let site = with_fallbacks(json!({}));
    let down = || Step::error(503, "Down");
    site.model.will([
        Step::Raw(429, "retry-after: 3600\r\n", String::new()),
        Step::error(400, "prompt is too long"),
        shell("true"),
    ]);
    site.model.will([down(), down(), say("done")]);
    site.ask("go").completed();
    assert_eq!(models_asked(&site), ["first", "second", "third", "third", "third", "second"]);
}

#[test]
fn a_providers_usual_key_goes_to_no_other_host_unasked() {
    let site = Site::with(
        json!({"providers": {"p": {"plugin": "openai", "endpoint": {"base_url": "http://model.invalid"}}}}),
    );
    site.model.will([say("done")]);
    Run::of(site.worker(&["go"]).env("HTTP_PROXY", &site.model.url).env("OPENAI_API_KEY", "sk-1"))
        .completed();
    assert_eq!(site.model.received()[0].headers.get("authorization"), None);
}

#[test]
fn the_proxy_variables_are_followed_by_a_hubs_workers_too() {
    let site = Site::new();
    let proxy = site.model.url.clone();
    let hub = Hub::with_env(&site, &[("HTTP_PROXY", &proxy)]);
    hub.configure(json!({"providers": {"p": {"endpoint": {"base_url": "http://model.invalid"}}}}));
    site.model.will([say("done")]);
    let id = hub.session("ask", "go");
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
    assert_eq!(site.model.received()[0].path, "http://model.invalid/v1/chat/completions");
}

#[test]
fn a_hubs_workers_trust_its_private_authority() {
    let (mut site, (model, certificate)) = (Site::new(), Model::start_with_tls());
    site.model = model;
    site.write("authority.pem", certificate);
    let authority = site.path("authority.pem");
    let hub = Hub::with_env(&site, &[("SSL_CERT_FILE", authority.to_str().unwrap())]);
    site.model.will([say("done")]);
    let id = hub.session("ask", "go");
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
}
