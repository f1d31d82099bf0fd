//! Which session a run opens, and what a restored one keeps.

use std::{fs, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal;
use rusqlite::Connection;

use crate::support::*;

/// Sends `prompt`, and returns the user's messages that the model then saw.
fn history(site: &Site, flags: &[&str], prompt: &str) -> String {
    site.model.will([say("ok")]);
    Run::of(&mut site.worker(&[flags, &[prompt]].concat())).completed();
    texts(&site.model.last_request())
        .iter()
        .filter_map(|text| text.strip_prefix("user: "))
        .collect()
}

#[test]
fn a_run_is_a_new_session_unless_one_is_named_or_continued() {
    let site = Site::new();
    assert_has(
        &Run::of(&mut site.worker(&["--continue", "x"])).exits(2).stderr,
        &["No session was run in this folder"],
    );
    assert_eq!(history(&site, &[], "a"), "a");
    assert_eq!(history(&site, &["-s", "named"], "b"), "b");
    assert_eq!(history(&site, &[], "c"), "c");
    assert_eq!(history(&site, &["--continue"], "d"), "cd");
    assert_eq!(history(&site, &["-s", "named"], "e"), "be");
    assert_eq!(history(&site, &["--continue"], "f"), "bef");
    Run::of(site.worker(&["--continue", "x"]).current_dir(site.path("home"))).exits(2);
    Run::of(&mut site.worker(&["-s", "../escape", "x"])).exits(2);
}

#[test]
fn an_explicit_directory_is_one_session_and_obeys_restore() {
    let site = Site::new();
    let set = |restore| {
        site.configure(
            json!({"persistence": {"directory": "kept", "state": "a/b", "restore": restore}}),
        )
    };
    set("if_present");
    assert_eq!([history(&site, &[], "a"), history(&site, &[], "b")], ["a", "ab"]);
    set("never");
    assert_eq!(history(&site, &[], "c"), "c");
    set("if_present");
    assert_eq!(history(&site, &[], "d"), "cd");
    let db = Connection::open(site.path("kept/a/b/state.sqlite3")).unwrap();
    assert_eq!(
        db.query_row("SELECT count(*) FROM events WHERE type = 'input'", [], |row| row.get(0)),
        Ok(4)
    );
    assert_eq!(db.query_row("PRAGMA journal_mode", [], |row| row.get(0)), Ok("wal".to_owned()));
    assert_eq!(fs::metadata(site.path("kept")).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(!site.path("home/.simplex").exists());
}

#[test]
fn without_persistence_nothing_stays_on_disk() {
    let site = Site::new();
    site.configure(json!({"persistence": {"enabled": false}}));
    site.model.will([shell("seq 100000"), say("done")]);
    Run::of(site.worker(&["--approval", "approve", "go"]).env("TMPDIR", site.path("home")))
        .completed();
    assert_has(last_text(&site.model.last_request()), &["The whole output is in"]);
    assert_eq!(fs::read_dir(site.path("home")).unwrap().count(), 0);
}

#[test]
fn each_request_extends_the_last_byte_for_byte_across_restarts() {
    let site = Site::new();
    for _ in 0..3 {
        site.results_of([shell("seq 2000; printf 'é\\0\\377\"'"), call("nonsense", json!([1]))]);
    }
    let received = site.model.received();
    assert_eq!(received.len(), 9);
    for pair in received.windows(2) {
        assert!(pair[1].raw.starts_with(pair[0].raw.strip_suffix("]}").unwrap()));
    }
}

#[test]
fn a_restored_session_keeps_its_role_and_is_told_of_new_hints() {
    let site = Site::new();
    site.configure(json!({"worker": {"environment": {"hints": ["Use pnpm."]}}}));
    site.results_of([]);
    let first = site.model.last_request()["messages"][0].clone();
    let workspace = site.path("work").display().to_string();
    let signature = concat!("Simplex ", env!("CARGO_PKG_VERSION"), ", with the model m.");
    assert_has(text(&first["content"]), &["a coding agent", &workspace, "Use pnpm.", signature]);

    site.configure(json!({"worker": {"system_prompt_file": "prompts/general_agent.yaml", "environment": {"hints": ["Use yarn."]}}}));
    site.results_of([]);
    assert_eq!(site.model.last_request()["messages"][0], first);
    assert_has(&texts(&site.model.last_request())[2], &["user: [Simplex] ", "Use yarn."]);

    site.ask("/compact").completed();
    site.results_of([]);
    assert_has(
        text(&site.model.last_request()["messages"][0]["content"]),
        &["a coding agent", "Use yarn.", "SUMMARY"],
    );
    history(&site, &[], "a new session");
    assert_has(text(&site.model.last_request()["messages"][0]["content"]), &["gets tasks done"]);
}

#[test]
fn a_locked_session_is_refused_and_left_alone() {
    let site = Site::new();
    site.model.will([Step::Stall("")]);
    let first = site.start("one");
    site.model.wait_for_requests(1);
    let holder = only_child(first.pid()).to_string();
    assert_has(
        &site.ask("two").exits(2).stderr,
        &["sessions/s/state: it is locked", &holder, "stop it"],
    );
    signal(first.pid(), Signal::SIGTERM);
    assert_eq!(first.finish().exits(1).ending()["outcome"], "interrupted");
    assert_eq!(history(&site, &["-s", "s"], "three"), "onethree");
}

#[test]
fn a_newer_foreign_or_damaged_database_is_refused_untouched() {
    for (change, says) in [
        ("PRAGMA user_version = 99", "Upgrade Simplex"),
        ("PRAGMA application_id = 7", "other program"),
        ("", "not a database"),
    ] {
        let site = Site::new();
        site.results_of([]);
        let path = site.in_session("state/state.sqlite3");
        match change {
            "" => site.write(&path, "junk ".repeat(1000)),
            sql => Connection::open(&path).unwrap().execute_batch(sql).unwrap(),
        }
        let before = fs::read(&path).unwrap();
        assert_has(&site.ask("go").exits(1).stderr, &["sessions/s/state", says]);
        assert!(fs::read(&path).unwrap() == before);
    }
}

#[test]
fn a_call_is_on_disk_before_it_runs_and_its_result_before_the_model_sees_it() {
    let site = Site::new();
    let path = site.in_session("state/state.sqlite3");
    let last_type = move || -> String {
        let last = "SELECT type FROM events WHERE type != 'snapshot' ORDER BY seq DESC LIMIT 1";
        Connection::open(&path).unwrap().query_row(last, [], |row| row.get(0)).unwrap()
    };
    let look = last_type.clone();
    site.model.will([
        shell("echo $$ > pids; until test -e go; do sleep 0.01; done"),
        Step::then(move |_| say(&look())),
    ]);
    let running = site.start("go");
    site.pids(1);
    assert_eq!(last_type(), "tool_started");
    site.write("work/go", "");
    assert_eq!(running.finish().completed().ending()["text"], "tool_result");
}

#[test]
fn a_prompt_can_come_from_standard_input_within_the_limit() {
    let site = Site::new();
    let piped = |prompt: &str| {
        site.write("prompt", prompt);
        Run::of(site.worker(&[]).stdin(fs::File::open(site.path("prompt")).unwrap()))
    };
    assert_has(&piped("").exits(2).stderr, &["There is no prompt"]);
    assert_has(&piped(&"é".repeat(600_000)).exits(2).stderr, &["over the limit of 1024 KiB"]);
    assert_has(&piped(&"aé".repeat(600_000)).exits(2).stderr, &["over the limit of 1024 KiB"]);
    assert!(!site.path("home/.simplex").exists());
    site.model.will([say("done")]);
    piped("two\nlines").completed();
    assert_eq!(last_text(&site.model.last_request()), "two\nlines");
}
