//! Workers that are started by hand and dial the Hub.

use nix::sys::signal::Signal;
use reqwest::Method;

use crate::support::*;

/// A session that waits for its worker, and the token for that.
fn session(site: &Site, hub: &Hub, asks: bool) -> (String, String) {
    site.write(
        "hub/configs/launch/manual.jsonc",
        r#"{"management": {"target": {"kind": "manual"}}}"#,
    );
    let id = hub.create(json!({"launch": "manual", "worker": "default", "prompt": "one"}));
    let dial = hub.get(&format!("sessions/{id}/endpoint"));
    let at_hub = json!({"endpoint": dial["endpoint"]});
    let (confirmation, remote) = (asks.then_some(&at_hub), asks.then_some(&at_hub));
    site.configure(json!({"client": at_hub, "security": {"confirmation": confirmation}, "hub_remote_call": remote}));
    (id, text(&dial["token"]).to_owned())
}

fn hub_that_keeps_its_port(site: &Site) -> Hub<'_> {
    let mut hub = Hub::start(site);
    hub.listen = format!("127.0.0.1:{}", free_port());
    hub.restart();
    hub
}

fn dial(site: &Site, token: &str) -> Running {
    Running::start(site.worker(&[]).env("SIMPLEX_WORKER_TOKEN", token))
}

#[test]
fn a_worker_dials_asks_through_the_hub_redials_after_its_restart_and_stops() {
    let site = Site::new();
    let mut hub = hub_that_keeps_its_port(&site);
    let (id, token) = session(&site, &hub, true);
    assert_eq!(hub.get(&format!("sessions/{id}"))["status"], "starting");
    let long = "é".repeat(200_000);
    site.model.will([
        asking(&format!("echo \"[$SIMPLEX_WORKER_TOKEN]\"; {UNTIL_GO}")),
        say(&long),
        say("second"),
    ]);
    let worker = dial(&site, &token);
    hub.decide(&hub.pending_approval(), "approve");
    site.pids(1);
    hub.kill();
    site.write("work/go", "");
    worker.wait_for_error("Dialling again");
    hub.restart();
    hub.say(&id, "two");
    let events = hub.finished(&id, 2);
    assert_eq!(fields(&events, "run_finished", "text"), [&long, "second"]);
    assert_eq!(results(&events), [format!("ok: {FROM_NETWORK}[]\nwaiting\n[exit status 0]")]);
    assert_eq!(hub.tell(&id, "stop")["status"], "stopped");
    assert!(!worker.finish().completed().stderr.contains("warning"));

    site.model.will([say("third")]);
    hub.say(&id, "three");
    let _again = dial(&site, &token);
    hub.finished(&id, 3);
    assert_eq!(texts(&site.model.last_request())[0], "user: one");
}

#[test]
fn without_a_confirmation_endpoint_it_denies() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (id, token) = session(&site, &hub, false);
    site.model.will([asking("touch ran"), say("done")]);
    let _worker = dial(&site, &token);
    assert_has(&results(&hub.finished(&id, 1))[0], &["denied: ", "nobody to ask"]);
}

#[test]
fn a_token_is_for_one_session_and_a_refused_worker_gives_up() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let ((_, others), (id, token)) = (session(&site, &hub, true), session(&site, &hub, true));
    for wrong in [&others, "token-for-the-tests"] {
        assert_has(&dial(&site, wrong).finish().exits(2).stderr, &["refused this worker (403"]);
    }
    assert_has(
        &dial(&site, "").finish().exits(2).stderr,
        &["client.token: the variable SIMPLEX_WORKER_TOKEN"],
    );
    assert_eq!(
        hub.anonymous(Method::GET, "/api/sessions").bearer_auth(&token).send().unwrap().status(),
        401
    );

    let upgrade = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        ("simplex-protocol", "99"),
    ];
    let request = hub.anonymous(Method::GET, &format!("/workers/{id}")).bearer_auth(&token);
    let refusal = upgrade
        .iter()
        .fold(request, |request, (name, value)| request.header(*name, *value))
        .send()
        .unwrap();
    assert_has(&refusal.text().unwrap(), &["The Hub speaks protocol 1"]);
}

#[test]
fn a_rebuild_shuts_the_old_worker_out_and_hands_the_log_to_a_new_one() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (id, old) = session(&site, &hub, true);
    site.model.will([say("first"), say("second")]);
    let worker = dial(&site, &old);
    hub.finished(&id, 1);
    hub.tell(&id, "stop");
    worker.finish();
    hub.tell(&id, "rebuild");
    dial(&site, &old).finish().exits(2);
    std::fs::remove_dir_all(site.path("home/.simplex")).unwrap();
    let _new = dial(&site, text(&hub.get(&format!("sessions/{id}/endpoint"))["token"]));
    hub.say(&id, "two");
    hub.finished(&id, 2);
    assert_eq!(texts(&site.model.last_request())[..2], ["user: one", "assistant: first"]);
}

#[test]
fn a_worker_that_was_out_of_reach_when_stopped_is_stopped_when_it_redials() {
    let site = Site::new();
    let mut hub = hub_that_keeps_its_port(&site);
    let (id, token) = session(&site, &hub, true);
    site.model.will([asking("touch ran")]);
    let running = dial(&site, &token);
    hub.pending_approval();
    let worker = only_child(running.pid());
    signal(worker, Signal::SIGSTOP);
    hub.restart();
    hub.tell(&id, "stop");
    signal(worker, Signal::SIGCONT);
    running.finish().completed();
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "outcome"), ["cancelled"]);
    hub.wait_for_status(&id, "stopped");
}
