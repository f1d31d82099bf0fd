//! What is sent to a provider, and what becomes of its replies and failures.

use nix::sys::signal::Signal;

use crate::support::*;

fn with_provider(changes: Value) -> Site {
    let site = Site::new();
    site.configure(json!({"providers": {"p": changes}}));
    site
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let site = Site::new();
    site.model.will([shell("printf 'a\\033[2Jb'"), say("the \x1b answer")]);
    let run = Run::of(&mut site.worker(&["--approval", "approve", "go"])).completed();
    assert_eq!(run.stdout, "the \x1b answer\n");
    assert_eq!(run.stderr, "● shell printf 'a\\033[2Jb'\na\\u001b[2Jb\n[exit status 0]\n");
}

#[test]
fn json_is_one_numbered_event_a_line_and_ends_with_the_outcome() {
    let site = Site::new();
    site.model.will([shell("true").using(30), say("done").using(50)]);
    let run = site.ask("go").completed();
    let types: Vec<_> = run
        .events
        .iter()
        .map(|event| format!("{} {}", event["seq"], text(&event["type"])))
        .collect();
    let expected = "1 session_started, 2 prompt, 3 sandbox, 4 input, 5 run_started, 6 model_in_use, \
                    7 reply, 8 tool_started, 9 tool_result, 10 reply, 11 run_finished";
    assert_eq!(types.join(", "), expected);
    let expected = json!({
        "seq": 11, "time": run.ending()["time"], "type": "run_finished", "input": run.events[3]["id"],
        "outcome": "completed",
        "text": "done", "usage": {"input": 80, "output": 20, "cached": 0}, "cost_usd": null,
    });
    assert_eq!(*run.ending(), expected);
}

#[test]
fn each_auth_scheme_sends_its_own_header() {
    for (auth, expected) in [
        (json!({"scheme": "bearer", "api_key": "${KEY}"}), vec!["authorization: Bearer k1"]),
        (json!({"scheme": "custom_header", "api_key": "a-${KEY}"}), vec!["x-api-key: a-k1"]),
        (
            json!({"scheme": "custom_header", "api_key": "k2", "header_name": "Api-Key"}),
            vec!["api-key: k2"],
        ),
        (json!({"scheme": "none", "api_key": "${UNSET}"}), vec![]),
    ] {
        let site = with_provider(json!({"endpoint": {"auth": auth}}));
        site.model.will([say("done")]);
        Run::of(site.worker(&["go"]).env("KEY", "k1\n")).completed();
        let headers = site.model.received().remove(0).headers.into_iter();
        let sent = headers.filter(|(name, _)| name.contains("auth") || name.contains("key"));
        assert_eq!(
            sent.map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn https_works_with_a_trusted_certificate_and_sends_nothing_without() {
    let (mut site, (model, certificate)) = (Site::new(), Model::start_with_tls());
    site.model = model;
    site.configure(json!({"providers": {"p": {"retry": {"max_attempts": 0}}}}));
    site.write("authority.pem", certificate);
    assert_has(
        &site.ask("go").exits(1).error(),
        &["cannot reach https://localhost", "certificate"],
    );
    assert!(site.model.requests().is_empty());
    site.model.will([say("done")]);
    let run = Run::of(site.worker(&["go"]).env("SSL_CERT_FILE", site.path("authority.pem")));
    assert_eq!(run.completed().stdout, "done\n");
}

#[test]
fn extra_headers_come_last_and_config_goes_into_the_body() {
    let endpoint = json!({"auth": {"api_key": "k"}, "extra_headers": {"Authorization": "Token ${KEY}"}, "request_path": "/x?v=1"});
    let site = with_provider(
        json!({"endpoint": endpoint, "config": {"temperature": 0.5, "stream_options": null}}),
    );
    site.model.will([say("done")]);
    Run::of(site.worker(&["go"]).env("KEY", "k1")).completed();
    let received = site.model.received().remove(0);
    assert_eq!((&*received.path, &*received.headers["authorization"]), ("/x?v=1", "Token k1"));
    let mut body = received.body;
    body.as_object_mut().unwrap().retain(|key, _| key != "tools" && key != "messages");
    assert_eq!(body, json!({"model": "m", "stream": true, "temperature": 0.5}));
}

#[test]
fn deepseek_gets_its_reasoning_back_after_a_restart_and_another_model_does_not() {
    let site =
        with_provider(json!({"plugin": "deepseek", "endpoint": {"auth": {"scheme": "none"}}}));
    let Step::Reply(mut thinking, finish, tokens) = shell("true") else { unreachable!() };
    thinking["reasoning_content"] = "I should look.".into();
    site.results_of([Step::Reply(thinking, finish, tokens), shell("true")]);
    let returned = || {
        site.results_of([]);
        let request = site.model.last_request();
        let assistants =
            request["messages"].as_array().unwrap().iter().filter(|m| m["role"] == "assistant");
        assistants.take(3).map(|message| message["reasoning_content"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(returned(), [json!("I should look."), json!(""), Value::Null]);
    assert_eq!(site.model.received()[0].path, "/chat/completions");
    site.configure(json!({"providers": {"p": {"model": "other"}}}));
    assert_eq!(returned(), [Value::Null, Value::Null, Value::Null]);
}

#[test]
fn max_attempts_counts_retries_after_the_first() {
    let site = with_provider(json!({"retry": {"max_attempts": 2}}));
    site.model.will([
        Step::error(500, "down"),
        Step::Raw(429, "retry-after: 0.3\r\n", "slow".into()),
        shell("true"),
    ]);
    site.model.will([503, 503, 503].map(|status| Step::error(status, "down")));
    let run = site.ask("go").exits(1);
    assert_eq!(run.error(), "server: Provider `p`: HTTP 503: down.");
    assert_eq!(site.model.requests().len(), 6);
    let retries = of_type(&run.events, "retry")
        .into_iter()
        .map(|retry| format!("{}:{}", retry["attempt"], retry["delay_ms"]));
    assert_eq!(retries.collect::<Vec<_>>(), ["1:1", "2:300", "1:1", "2:2"]);

    site.model.will([say("recovered")]);
    assert_eq!(site.ask("/continue").completed().ending()["text"], "recovered");
}

#[test]
fn a_failure_that_cannot_pass_is_not_retried_and_names_its_remedy() {
    let key = "sk-echoed-by-the-server";
    for (step, expected) in [
        (
            Step::error(401, &format!("Bad key {key}")),
            "auth: Provider `p`: HTTP 401: Bad key [masked secret]. Check its `api_key`.",
        ),
        (
            Step::error(402, "No funds"),
            "quota: Provider `p`: HTTP 402: No funds. Add credit to the account, then continue.",
        ),
        (
            Step::Raw(307, "location: /elsewhere\r\n", String::new()),
            "invalid_request: Provider `p`: HTTP 307. Check its `endpoint`, `model` and `config`.",
        ),
    ] {
        let site = with_provider(json!({"endpoint": {"auth": {"api_key": key}}}));
        site.model.will([step]);
        assert_eq!(site.ask("go").exits(1).error(), expected);
        assert_eq!(site.model.requests().len(), 1);
    }
}

#[test]
fn a_cut_stream_runs_nothing_and_is_retried() {
    let site = Site::new();
    let Step::Reply(delta, ..) = shell("touch ran") else { unreachable!() };
    let overloaded = format!(
        "{}data: {}\n\n",
        sse(&[(json!({"content": "void"}), None)]),
        json!({"error": {"message": "Overloaded"}})
    );
    site.model.will([
        Step::Raw(200, "", sse(&[(delta, None)])),
        Step::Raw(200, "", overloaded),
        say("whole"),
    ]);
    let run = site.ask("go").completed();
    let kinds: Vec<_> =
        of_type(&run.events, "retry").iter().map(|retry| text(&retry["error"]["kind"])).collect();
    assert_eq!(kinds, ["network", "overloaded"]);
    assert_eq!(fields(&run.events, "reply", "text"), ["whole"]);
    assert!(!site.path("work/ran").exists());
}

#[test]
fn a_reply_at_the_output_limit_runs_no_call_and_is_no_success() {
    let site = Site::new();
    let half = json!({"tool_calls": [{"id": "a", "function": {"name": "write_file", "arguments": "{\"path\": \"f\", \"content\": \"ha"}}]});
    site.model.will([
        Step::Reply(half, "length", 1),
        Step::Reply(json!({"content": "half an"}), "length", 1),
    ]);
    let run = site.ask("go").exits(3);
    assert_has(&results(&run.events)[0], &["error: Not run", "output limit"]);
    assert_has(&run.error(), &["limit: ", "cut off"]);
    assert!(!site.path("work/f").exists());
}

#[test]
fn an_empty_or_filtered_reply_is_no_answer_and_does_not_brick_the_session() {
    let site = Site::new();
    let Step::Reply(calling, ..) = shell("touch ran") else { unreachable!() };
    let thinking = Step::Reply(json!({"reasoning_content": "Hm."}), "stop", 1);
    site.model.will([
        thinking,
        say(""),
        Step::Reply(calling, "content_filter", 1),
        say(" "),
        say("fine"),
    ]);
    assert_has(&site.ask("one").exits(1).error(), &["server: The model gave two empty replies."]);
    assert_has(&site.ask("two").exits(1).error(), &["content filter"]);
    assert_eq!(site.ask("three").completed().ending()["text"], "fine");
    assert!(!site.path("work/ran").exists());
}

#[test]
fn a_server_that_demands_alternating_roles_gets_them_after_a_failed_request() {
    let site = Site::new();
    site.model.reject(|messages| {
        let roles: String = messages.as_array().unwrap().iter().map(|m| text(&m["role"])).collect();
        (roles.contains("useruser") || roles.contains("tooluser"))
            .then_some("Roles must alternate.")
    });
    site.model.will([
        Step::error(402, "No funds"),
        shell("true"),
        Step::error(402, "No funds"),
        say("done"),
    ]);
    site.ask("one").exits(1);
    assert_eq!(of_type(&site.ask("two").exits(1).events, "retry").len(), 1);
    site.ask("three").completed();
    let gap = "assistant: (no reply)";
    let expected =
        ["user: one", gap, "user: two", "assistant: ", "tool: [exit status 0]", gap, "user: three"];
    assert_eq!(texts(&site.model.last_request()), expected);

    site.model.reject(|_| Some("No such role."));
    site.ask("four").exits(1);
    let events = site.ask("five").exits(1).events;
    assert_eq!((of_type(&events, "retry").len(), of_type(&events, "amended").len()), (1, 0));
}

#[test]
fn max_exchanges_ends_a_request_and_continue_goes_on() {
    let site = Site::new();
    site.configure(json!({"worker": {"max_exchanges": 2}}));
    site.model.will([shell("true"), shell("true"), shell("true"), say("done")]);
    let run = site.ask("go").exits(3);
    assert_eq!((results(&run.events).len(), &run.ending()["outcome"]), (2, &json!("limit")));
    assert_has(&run.error(), &["`worker.max_exchanges` (2)"]);
    site.ask("/continue").completed();
}

#[test]
fn cancel_ends_a_silent_model_call_or_a_long_retry_wait() {
    for (step, event) in [
        (Step::Stall(""), "run_started"),
        (Step::Raw(429, "retry-after: 36000\r\n", String::new()), "delay_ms"),
    ] {
        let site = Site::new();
        site.model.will([step]);
        let running = site.start("go");
        site.model.wait_for_requests(1);
        running.wait_for_line(event);
        signal(running.pid(), Signal::SIGINT);
        assert_eq!(running.finish().exits(130).ending()["outcome"], "cancelled");
    }
}

#[test]
fn the_demo_tours_with_no_key_and_labels_every_reply() {
    let site = Site::new();
    site.write("worker.yaml", "providers: {tour: {plugin: demo}}\ndriver_model: tour");
    let run = site.ask("hello").completed();
    assert!(
        fields(&run.events, "reply", "text").iter().all(|text| text.starts_with("[Scripted demo]"))
    );
    assert_has(&results(&run.events)[1], &["ok: ", "Hello from Simplex"]);
    assert_has(fields(&run.events, "compacted", "summary")[0], &["[Scripted demo]"]);
    assert_has(text(&run.ending()["text"]), &["Simplex compacted it"]);
}
