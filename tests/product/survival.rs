//! What a Hub's sessions survive.

use std::fs;

use nix::sys::signal::Signal;
use reqwest::Method;
use rusqlite::Connection;

use crate::support::*;

#[test]
fn after_a_restart_of_everything_the_conversation_is_there_and_goes_on() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    site.model.will([say(&"long ".repeat(2000)), say("second")]);
    let id = hub.session("ask", "one");
    let before = hub.finished(&id, 1);
    hub.kill();
    let keeper = hub.keeper(&id).unwrap();
    let worker = only_child(keeper);
    signal(-keeper, Signal::SIGKILL);
    wait_until_dead(&[keeper, worker]);

    hub.restart();
    assert_eq!(hub.events(&id), before);
    let session = hub.wait_for_status(&id, "idle");
    assert_eq!((text(&session["title"]), text(&session["model"])), ("one", "m"));
    hub.say(&id, "two");
    hub.finished(&id, 2);
    assert_eq!(
        texts(&site.model.last_request()),
        ["user: one", &format!("assistant: {}", "long ".repeat(2000)), "user: two"]
    );

    let dump = |path| -> Vec<String> {
        let db = Connection::open(path).unwrap();
        let rows = "SELECT concat_ws(' ', seq, epoch, type, time, hash, prev, body) FROM events \
                    WHERE log = (SELECT max(log) FROM events) \
                    UNION ALL SELECT hash || text FROM blobs";
        db.prepare(rows)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    assert_eq!(
        dump(site.path("hub/hub.sqlite3")),
        dump(hub.root().join(id).join("state/state.sqlite3"))
    );
}

#[test]
fn without_its_hub_a_run_and_its_queue_go_on_and_the_next_hub_catches_up() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    hub.configure(json!({"worker": {"idle_exit_ms": 1000}}));
    site.model.will([shell(UNTIL_GO), say("first"), say("second")]);
    let id = hub.session("approve", "one");
    site.pids(1);
    hub.say(&id, "two");
    wait_for("the input", || (of_type(&hub.events(&id), "input").len() == 2).then_some(()));
    hub.kill();
    site.write("work/go", "");
    wait_for("the worker to finish and exit", || hub.keeper(&id).is_none().then_some(()));

    hub.restart();
    assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["first", "second"]);
    assert_eq!(site.model.requests().len(), 3);
}

#[test]
fn a_message_is_taken_once_however_often_it_is_sent_or_resent() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    site.model.will([say("a"), say("b"), say("c")]);
    let id = hub.session("ask", "one");
    hub.finished(&id, 1);
    // A frozen worker gets it from one Hub and again from the next.
    let worker = hub.worker(&id);
    signal(worker, Signal::SIGSTOP);
    let send = |hub: &Hub| {
        hub.post(&format!("sessions/{id}/messages"), json!({"text": "two", "id": "m-1"}))
    };
    assert_eq!([send(&hub), send(&hub)], [json!({"id": "m-1"}), json!({"id": "m-1"})]);
    hub.restart();
    signal(worker, Signal::SIGCONT);
    hub.finished(&id, 2);
    send(&hub);
    hub.say(&id, "three");
    assert_eq!(fields(&hub.finished(&id, 3), "input", "text"), ["one", "two", "three"]);
    hub.wait_for_status(&id, "idle");
}

#[test]
fn a_dead_worker_is_replaced_and_its_run_waits_for_continue() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO), say("done")]);
    let id = hub.session("approve", "go");
    let command = site.pids(1);
    signal(hub.worker(&id), Signal::SIGKILL);
    let events = hub.finished(&id, 1);
    assert_eq!(fields(&events, "run_finished", "outcome"), ["interrupted"]);
    assert_has(&results(&events)[0], &["unknown: Outcome unknown"]);
    assert!(!is_alive(command[0]));
    assert_eq!(hub.wait_for_status(&id, "failed")["error"]["kind"], "worker");
    hub.tell(&id, "continue");
    assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["", "done"]);
}

#[test]
fn a_frozen_worker_is_stopped_within_the_launch_files_times() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let launch = r#"{"management": {"target": {"kind": "local"}}, "worker": {"stopTimeoutMs": 50, "sigtermGraceMs": 50}}"#;
    site.write("hub/configs/launch/local.jsonc", launch);
    let id = hub.create(json!({"launch": "local", "worker": "test"}));
    hub.wait_for_status(&id, "idle");
    let worker = hub.worker(&id);
    signal(worker, Signal::SIGSTOP);
    (0..3).for_each(|_| hub.say(&id, &"x".repeat(1 << 20)));
    assert_eq!(hub.tell(&id, "stop")["status"], "stopped");
    wait_until_dead(&[worker]);
}

#[test]
fn a_lost_folder_fails_the_session_and_its_history_stays_readable() {
    for lost in ["", "state"] {
        let site = Site::new();
        let hub = Hub::start(&site);
        site.model.will([say("first")]);
        let id = hub.session("ask", "one");
        let before = hub.finished(&id, 1);
        hub.tell(&id, "stop");
        fs::remove_dir_all(hub.root().join(&id).join(lost)).unwrap();
        hub.say(&id, "two");
        assert_has(
            text(&hub.wait_for_status(&id, "failed")["error"]["message"]),
            &["The history can still be read"],
        );
        assert_eq!(hub.events(&id), before);
        hub.ok(Method::DELETE, &format!("sessions/{id}"), Value::Null);
    }
}

#[test]
fn a_hub_whose_database_fails_for_a_while_leaves_the_worker_alone_and_catches_up() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO), say("done")]);
    let id = hub.session("approve", "go");
    site.pids(1);
    let db = Connection::open(site.path("hub/hub.sqlite3")).unwrap();
    db.execute_batch(
        "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT raise(FAIL, 'full'); END",
    )
    .unwrap();
    site.write("work/go", "");
    hub.wait_for_log("full");
    assert_eq!(hub.get(&format!("sessions/{id}"))["status"], "running");
    db.execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
}

#[test]
fn the_jobs_of_a_worker_that_dies_idle_are_closed_off() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([call("shell", json!({"command": UNTIL_GO, "wait": 0})), say("started")]);
    let id = hub.session("approve", "go");
    hub.finished(&id, 1);
    signal(hub.worker(&id), Signal::SIGKILL);
    wait_for("the job's end", || {
        (fields(&hub.events(&id), "job_ended", "status") == ["stopped with its worker"])
            .then_some(())
    });
}

#[test]
fn a_hub_finds_its_workers_through_a_link_to_its_data() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO), say("done")]);
    let id = hub.session("approve", "go");
    site.pids(1);
    std::os::unix::fs::symlink("hub", site.path("link")).unwrap();
    hub.data_dir = "../link";
    hub.restart();
    site.write("work/go", "");
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
}
