//! Limits on tokens and money, and on a model that goes round in circles.

use nix::sys::signal::Signal;

use crate::support::*;

/// Each step takes 10,010 tokens, which cost a little over a cent.
fn priced(budget: Value) -> Value {
    json!({"providers": {"p": {"price": {"input": 1, "output": 10}}}, "budget": budget})
}

fn endless(_: &Value) -> Step {
    call("glob", json!({"pattern": "*"})).using(10_000)
}

fn wrap_ups(request: &Value) -> usize {
    texts(request).iter().filter(|text| text.contains("budget is nearly used up")).count()
}

#[test]
fn a_run_is_told_to_wrap_up_ends_within_its_budget_and_goes_on_only_once_that_is_raised() {
    for scope in ["request", "session", "day"] {
        for (limit, raised) in [
            (json!({"tokens": 65_000}), json!({"tokens": 99_000})),
            (json!({"usd": 0.065}), json!({"usd": 0.099})),
        ] {
            let site = Site::with(priced(json!({scope: limit})));
            site.model.always(endless);
            let run = site.ask("go").exits(3);
            assert_has(&run.error(), &["budget: ", &format!("Raise `budget.{scope}`")]);
            assert_eq!(
                (&run.ending()["outcome"], &run.ending()["cost_usd"]),
                (&json!("limit"), &json!(0.0606))
            );
            assert_eq!(
                site.model.requests().iter().map(wrap_ups).collect::<Vec<_>>(),
                [0, 0, 0, 0, 1, 1]
            );
            site.ask("/continue").exits(3);
            assert_eq!(site.model.requests().len(), 6);
            site.configure(priced(json!({scope: raised})));
            site.ask("/continue").exits(3);
            assert_eq!(site.model.requests().len(), 9, "{scope} {limit}");
            assert_has(last_text(&site.model.requests()[6]), &["There is budget for that now."]);
        }
    }
}

#[test]
fn a_new_message_renews_only_the_requests_budget_and_a_new_session_not_the_days() {
    for (scope, expected) in
        [("request", [0, 0, 0, 0]), ("session", [0, 0, 3, 0]), ("day", [0, 0, 3, 3])]
    {
        let site = Site::with(priced(json!({scope: {"tokens": 21_000}})));
        site.model.always(|_| say("done").using(10_000));
        let statuses = ["a", "a", "a", "b"]
            .map(|id| Run::of(&mut site.worker(&["-s", id, "go"])).status.unwrap());
        assert_eq!(statuses, expected, "{scope}");
    }
}

#[test]
fn the_count_survives_compactions_and_crashes_and_includes_summaries() {
    let mut changes = priced(json!({"request": {"tokens": 55_000}}));
    changes["worker"] = json!({"auto_compact_threshold": 99_999, "max_exchanges": 2});
    let site = Site::with(changes);
    site.model.will([
        endless(&Value::Null),
        endless(&Value::Null),
        endless(&Value::Null),
        Step::Stall(""),
    ]);
    site.model.will_summarise([say("SUMMARY").using(10_000)]);
    let running = site.start("go");
    site.model.wait_for_requests(5);
    signal(only_child(running.pid()), Signal::SIGKILL);
    running.finish();
    site.model.always(endless);
    let events = site.ask("/continue").exits(3).events;
    assert_eq!(
        of_type(&events, "budget_reached")[0]["spent"],
        json!({"tokens": 50_050, "usd": 0.0505})
    );
}

#[test]
fn failed_cancelled_and_uncounted_calls_are_charged_by_estimate() {
    let mut changes = priced(json!({"request": {"tokens": 20_000}}));
    changes["providers"]["p"]["retry"] = json!({"max_attempts": 99, "max_backoff_ms": 1});
    let site = Site::with(changes);
    let long = "word ".repeat(3000);
    site.model.will((0..4).map(|_| Step::Cut(json!({"content": long}))));
    let run = site.ask("go").exits(3);
    let charges = of_type(&run.events, "charged");
    assert!(
        charges.len() == 3
            && charges.iter().all(|c| c["estimated"] == true && c["usage"]["output"] == 5000)
    );

    let site = Site::new();
    site.model.will([
        Step::error(503, "Free"),
        Step::Raw(200, "", sse(&[(json!({"content": long}), Some("stop"))])),
    ]);
    assert_eq!(site.ask("go").completed().ending()["usage"]["output"], 5000);
    let hub = Hub::start(&site);
    site.model.will([Step::Stall("Half")]);
    let id = hub.session("ask", "go");
    hub.subscribe(hub.request(reqwest::Method::GET, &format!("sessions/{id}/events")))
        .find(|e| e["type"] == "delta");
    hub.tell(&id, "cancel");
    assert_eq!(of_type(&hub.finished(&id, 1), "charged").len(), 1);
}

#[test]
fn a_reply_that_begins_and_breaks_is_charged_and_not_retried_all_day_but_a_refusal_is_free() {
    let retry = json!({"max_attempts": 0, "max_backoff_ms": 1, "keep_trying_ms": 86_400_000});
    let site = Site::with(json!({"providers": {"p": {"plugin": "openai", "retry": retry}}}));
    let begun = "data: {\"type\": \"response.created\"}\n\n";
    let refusal = format!("{begun}data: {}\n\n", json!({"type": "error", "message": "Overloaded"}));
    site.model.will((0..20).map(|_| Step::Raw(200, "", refusal.clone())));
    site.model.will((0..20).map(|_| Step::Raw(200, "", begun.into())));
    let events = site.ask("go").exits(1).events;
    assert_eq!((site.model.requests().len(), of_type(&events, "charged").len()), (30, 10));
}

#[test]
fn the_files_price_wins_over_a_servers_bill() {
    let site = Site::with(priced(json!({})));
    let usage = json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 0, "cost": 0}});
    site.model.will([Step::Raw(
        200,
        "",
        format!("{}data: {usage}\n\n", sse(&[(json!({"content": "done"}), Some("stop"))])),
    )]);
    assert_eq!(site.ask("go").completed().ending()["cost_usd"], 0.001);
}

#[test]
fn runs_without_a_hub_reserve_their_share_of_the_day() {
    let site = Site::with(json!({"budget": {"day": {"tokens": 2500}}}));
    site.model.will([Step::Stall("")]);
    let _running = site.start("go");
    site.model.wait_for_requests(1);
    Run::of(&mut site.worker(&["go"])).exits(3);
}

#[test]
fn money_alone_is_no_limit_for_a_model_without_a_price() {
    let site = Site::with(json!({"budget": {"day": {"usd": 5}}}));
    assert_has(
        &site.ask("go").exits(1).error(),
        &["`budget.day.usd` cannot be kept", "`providers.p.price`"],
    );
    assert!(site.model.requests().is_empty());
}

#[test]
fn raising_a_hub_sessions_budget_continues_it_also_after_a_preview_and_lasts() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(priced(json!({"session": {"tokens": 25_000, "usd": 5}})));
    site.model.always(endless);
    let id = hub.session("ask", "go");
    hub.finished(&id, 1);
    let preview = json!({"before": 1, "restore": "files", "preview": true});
    hub.post(&format!("sessions/{id}/rewind"), preview);
    assert_eq!(hub.wait_for_status(&id, "failed")["error"]["kind"], "budget");
    hub.tell(&id, "stop");
    hub.post(&format!("sessions/{id}/budget"), json!({"scope": "session", "tokens": 45_000}));
    hub.finished(&id, 3);
    hub.post(&format!("sessions/{id}/budget"), json!({"scope": "session", "usd": 9}));
    let events = hub.finished(&id, 4);
    assert_eq!(
        of_type(&events, "budget_reached")[2]["limit"],
        json!({"tokens": 45_000, "usd": 9.0})
    );
    let session = hub.get(&format!("sessions/{id}"));
    assert_eq!(
        (&session["usage"]["input"], &session["cost_usd"]),
        (&json!(40_000), &json!(0.0404))
    );
}

#[test]
fn sessions_side_by_side_share_the_day_and_deleting_them_frees_nothing() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(priced(json!({"day": {"tokens": 300_000}})));
    // Less than the estimate of a first request, so that no call takes more than it was granted.
    site.model.always(|_| call("glob", json!({"pattern": "*"})).using(990));
    let ids = [0; 6].map(|_| hub.session("ask", "go"));
    for id in &ids {
        assert_eq!(fields(&hub.finished(id, 1), "budget_reached", "scope"), ["day"]);
        hub.ok(reqwest::Method::DELETE, &format!("sessions/{id}"), Value::Null);
    }
    assert_eq!(
        fields(&hub.finished(&hub.session("ask", "go"), 1), "run_finished", "outcome"),
        ["limit"]
    );
    let calls = site.model.requests().len();
    assert!((298..=300).contains(&calls), "{calls}");
}

#[test]
fn without_its_hub_a_worker_spends_its_lease_and_then_waits_visibly() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    hub.configure(priced(json!({"day": {"tokens": 200_000}})));
    site.model.will([shell(UNTIL_GO).using(10_000)]);
    site.model.will((0..9).map(|_| endless(&Value::Null)).chain([say("done")]));
    let id = hub.session("approve", "go");
    site.pids(1);
    hub.kill();
    site.write("work/go", "");
    wait_for("the notice", || {
        (!site.files_with("hub-workers", "Waiting for the Hub to grant").is_empty()).then_some(())
    });
    assert_eq!(site.model.requests().len(), 5);
    hub.restart();
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
}

#[test]
fn a_model_that_repeats_a_failing_call_is_warned_and_then_stopped() {
    let site = Site::new();
    site.model.always(|_| shell("date +%N; false"));
    assert_has(
        &site.ask("go").exits(3).error(),
        &["limit: The model made the same failing call 6 times"],
    );
    let requests = site.model.requests();
    let warned: Vec<_> =
        requests.iter().map(|r| last_text(r).contains("has failed 3 times")).collect();
    assert_eq!(warned, [false, false, false, true, false, false]);

    let site = Site::new();
    site.results_of((0..8).flat_map(|_| [shell("false"), shell("true")]));
    assert!(!site.model.last_request().to_string().contains("has failed"));
}
