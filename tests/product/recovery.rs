//! Resuming after a crash, parking, suspension and rebuilding.

use std::fs;

use nix::sys::signal::Signal;
use reqwest::Method;
use rusqlite::Connection;

use crate::support::*;

fn resuming(site: &Site) -> Hub<'_> {
    let hub = Hub::start(site);
    hub.configure(json!({"worker": {"resume_after_crash": true}}));
    hub
}

#[test]
fn a_crashed_run_resumes_before_the_queue_and_says_why_it_died() {
    for (victim, cause) in [
        ("worker", "killed by signal 9"),
        ("keeper", "lost its keeper"),
        ("both", "it was killed, or its machine stopped"),
    ] {
        let site = Site::new();
        let hub = resuming(&site);
        site.model.will([
            shell(&format!("setsid sleep 600 & echo $! >> pids; {UNTIL_GO}")),
            say("first"),
            say("second"),
        ]);
        let id = hub.session("approve", "one");
        let commands = site.pids(2);
        hub.say(&id, "two");
        let keeper = hub.keeper(&id).unwrap();
        let target = [("worker", only_child(keeper)), ("keeper", keeper), ("both", -keeper)];
        signal(target.iter().find(|(name, _)| *name == victim).unwrap().1, Signal::SIGKILL);
        let events = hub.finished(&id, 3);
        assert_eq!(fields(&events, "run_finished", "text"), ["", "first", "second"]);
        assert_has(
            text(&of_type(&events, "run_finished")[0]["error"]["message"]),
            &[cause, "resumes by itself"],
        );
        assert_has(last_text(&site.model.requests()[1]), &["continue from where you stopped"]);
        wait_until_dead(&commands);
        assert_eq!(site.pids(2), commands);
        hub.wait_for_status(&id, "idle");
    }
}

#[test]
fn three_crashes_without_progress_park_the_session_with_its_queue() {
    let site = Site::new();
    let hub = resuming(&site);
    site.model.will([
        Step::Stall(""),
        shell("true"),
        Step::Stall(""),
        Step::Stall(""),
        Step::Stall(""),
        say("done"),
    ]);
    let id = hub.session("approve", "one");
    hub.say(&id, "two");
    for requests in [1, 3, 4, 5] {
        site.model.wait_for_requests(requests);
        signal(hub.worker(&id), Signal::SIGKILL);
    }
    assert_eq!(fields(&hub.finished(&id, 5), "run_finished", "outcome"), ["interrupted"; 5]);
    assert_has(&hub.failure(&id), &["parked"]);
    assert_eq!(site.model.requests().len(), 5);
    hub.tell(&id, "continue");
    hub.finished(&id, 6);
    assert!(texts(&site.model.last_request()).contains(&"user: two".to_owned()));
}

#[test]
fn a_run_that_stop_had_to_kill_does_not_resume() {
    let site = Site::new();
    let hub = resuming(&site);
    let launch = json!({"management": {"target": {"kind": "local"}}, "worker": {"stopTimeoutMs": 10, "sigtermGraceMs": 10}});
    site.write("hub/configs/launch/local.jsonc", launch.to_string());
    site.model.will([Step::Stall(""), say("done")]);
    let id = hub.session("approve", "one");
    site.model.wait_for_requests(1);
    signal(hub.worker(&id), Signal::SIGSTOP);
    hub.tell(&id, "stop");
    hub.say(&id, "two");
    assert_eq!(fields(&hub.finished(&id, 2), "input", "kind"), ["message", "message"]);
}

/// Stopped processes stand in for a suspended machine, whose connections are dead when it wakes.
#[test]
fn a_run_goes_on_after_everything_was_frozen_and_its_connection_dropped() {
    let site = Site::new();
    let hub = resuming(&site);
    let dropped = site.path("dropped");
    let cut = Step::then(move |_| {
        wait_for("the freeze", || dropped.exists().then(|| Step::Raw(200, "", String::new())))
    });
    site.model.will([call("shell", json!({"command": UNTIL_GO, "wait": 0})), cut, say("done")]);
    let id = hub.session("approve", "go");
    site.model.wait_for_requests(2);
    let (keeper, job) = (hub.keeper(&id).unwrap(), site.pids(1)[0]);
    let everything = [hub.pid(), keeper, only_child(keeper), job];
    everything.iter().for_each(|&pid| signal(pid, Signal::SIGSTOP));
    site.write("dropped", "");
    everything.iter().for_each(|&pid| signal(pid, Signal::SIGCONT));
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
    assert!(is_alive(job));
}

#[test]
fn a_hub_that_is_upgraded_in_place_takes_over_the_running_worker() {
    let mut site = Site::new();
    let original = site.executable.clone();
    site.executable = site.path("simplex");
    fs::hard_link(&original, &site.executable).unwrap();
    let mut hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO), say("done")]);
    let id = hub.session("approve", "go");
    site.pids(1);
    let worker = hub.worker(&id);
    fs::remove_file(&site.executable).unwrap();
    Run::of(std::process::Command::new("cp").args([&original, &site.executable])).completed();
    hub.restart();
    site.write("work/go", "");
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
    assert_eq!(hub.worker(&id), worker);
}

#[test]
fn a_damaged_log_stops_its_session_alone_and_a_rebuild_waits_for_continue() {
    let site = Site::new();
    let hub = resuming(&site);
    site.model.will([say(&"long ".repeat(2000)), say("unharmed"), say("done")]);
    let id = hub.session("approve", "one");
    hub.tell(&id, "compact");
    let before = hub.finished(&id, 2);
    assert_has(
        &hub.refused(Method::POST, &format!("sessions/{id}/rebuild"), Value::Null),
        &["409 Stop the session"],
    );
    hub.tell(&id, "stop");
    let database = hub.root().join(&id).join("state/state.sqlite3");
    site.write(&database, "junk ".repeat(1000));
    hub.say(&id, "two");
    assert_has(&hub.failure(&id), &["Cannot use the session's log", "not a database"]);
    hub.finished(&hub.session("ask", "other"), 1);

    hub.tell(&id, "rebuild");
    let events = hub.finished(&id, 3);
    assert!(events.starts_with(&before) && of_type(&events, "rebuilt").len() == 1);
    assert_has(&hub.failure(&id), &["Recent work may be missing", "Continue"]);
    assert_eq!(
        (site.model.requests().len(), site.read(hub.root().join(&id).join("memory.md"))),
        (3, "SUMMARY".into())
    );
    assert!(
        site.read(hub.root().join(&id).join("replaced-1/state/state.sqlite3")).starts_with("junk")
    );
    hub.tell(&id, "continue");
    hub.finished(&id, 4);
    assert_has(&site.model.received()[3].raw, &["SUMMARY", "\"two\"", "was rebuilt"]);
    let epochs = "SELECT group_concat(DISTINCT epoch) FROM events";
    assert_eq!(
        Connection::open(database).unwrap().query_row(epochs, [], |row| row.get(0)),
        Ok("1,2".to_owned())
    );
}

#[test]
fn a_worker_with_a_pending_approval_is_not_idle() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"worker": {"idle_exit_ms": 1000}}));
    site.model.will([asking("true"), say("idle"), say("done")]);
    let waiting = hub.session("ask", "go");
    let (approval, worker) = (hub.pending_approval(), hub.worker(&waiting));
    let idle = hub.session("ask", "go");
    hub.finished(&idle, 1);
    wait_for("an idle exit", || hub.keeper(&idle).is_none().then_some(()));
    assert!(is_alive(worker) && hub.decide(&approval, "approve") == 200);
}
