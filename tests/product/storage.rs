//! The two backends, converting and exporting, and how storage behaves under strain.

use std::{fs, io::Write, net::TcpStream, path::Path, process::Command};

use reqwest::Method;
use rusqlite::Connection;

use crate::support::*;

fn with_persistence(site: &Site, persistence: Value) {
    site.configure(json!({"persistence": persistence}));
}

fn manage(site: &Site, arguments: &[&str]) -> Run {
    Run::of(&mut site.command(
        &[&["manage"], arguments, &["--id", "s", "--root", "~/.simplex/sessions"]].concat(),
    ))
}

fn size_of(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn the_json_backend_only_appends_and_is_detected_or_refused_as_it_should_be() {
    for key in ["backend", "format"] {
        let site = Site::new();
        with_persistence(&site, json!({key: "json"}));
        site.results_of([shell("seq 3000")]);
        let path = site.in_session("state/state.jsonl");
        let before = site.read(&path);
        with_persistence(&site, json!({}));
        site.results_of([]);
        let requests = site.model.received();
        assert!(requests[2].raw.starts_with(requests[1].raw.strip_suffix("]}").unwrap()));
        assert!(
            site.read(&path).starts_with(&before)
                && !site.in_session("state/state.sqlite3").exists()
        );

        with_persistence(&site, json!({"backend": "sqlite"}));
        assert_has(
            &site.ask("go").exits(2).stderr,
            &["its history is in state.jsonl", "manage convert"],
        );
        site.write(site.in_session("state/state.sqlite3"), "");
        for backend in [json!("json"), json!("sqlite"), Value::Null] {
            with_persistence(&site, json!({key: backend}));
            assert_has(&site.ask("go").exits(2).stderr, &["has both"]);
        }
    }
}

#[test]
fn a_json_log_cut_anywhere_goes_on_and_an_altered_or_newer_one_is_refused_untouched() {
    let site = Site::new();
    with_persistence(&site, json!({"backend": "json"}));
    site.results_of([shell("true"), shell("true")]);
    let path = site.in_session("state/state.jsonl");
    let (whole, mut rng) = (site.read(&path), fastrand::Rng::with_seed(10));
    for _ in 0..25 {
        site.write(
            &path,
            &whole.as_bytes()[..rng.usize(whole.find('\n').unwrap() + 1..whole.len())],
        );
        site.results_of([]);
    }
    for (old, new, says) in [
        ("exit status 0", "exit status 1", "does not match its hash"),
        ("\n[", "\n[x", "damaged at line 2"),
        (":1}", ":2}", "Upgrade Simplex"),
    ] {
        let altered = whole.replacen(old, new, 1);
        site.write(&path, &altered);
        assert_has(&site.ask("go").exits(1).stderr, &[says]);
        assert_eq!(site.read(&path), altered);
    }
}

#[test]
fn convert_keeps_every_event_and_can_be_repeated_or_finished() {
    let site = Site::new();
    site.model.will([shell("seq 3000"), say("done"), Step::Stall("")]);
    let events = site.ask("go").completed().events;
    let export =
        || serde_json::from_str::<Value>(&manage(&site, &["export"]).completed().stdout).unwrap();
    for to in ["json", "json", "sqlite", "json"] {
        manage(&site, &["convert", "--to", to]).completed();
        assert_eq!(export(), json!({"events": events}));
    }
    // As a crash before the last step leaves it.
    fs::rename(site.in_session("state/state.sqlite3.old"), site.in_session("state/state.sqlite3"))
        .unwrap();
    manage(&site, &["convert", "--to", "json"]).completed();

    let _running = site.start("more");
    site.model.wait_for_requests(3);
    assert_has(
        &manage(&site, &["convert", "--to", "sqlite"]).exits(1).stdout,
        &[r#""code":"running""#],
    );
    assert_eq!(export()["events"].as_array().unwrap().len(), events.len() + 2);
}

#[test]
fn a_markdown_export_keeps_what_was_said_as_text() {
    let site = Site::new();
    site.model.will([shell("echo hi"), say("```\n## User <b>")]);
    site.ask("the task").completed();
    let export = manage(&site, &["export", "--format", "markdown"]).completed().stdout;
    let untimed: Vec<_> = export.lines().map(|line| line.split(", 2").next().unwrap()).collect();
    let expected = "# Session\n\n## User\n\n```text\nthe task\n```\n\n## Call\n\n```text\nshell {\"command\":\"echo hi\"}\n```\n\n\
                    ## Result (Ok)\n\n```text\nhi\n[exit status 0]\n```\n\n## Agent\n\n````text\n```\n## User <b>\n````";
    assert_eq!(untimed.join("\n"), expected);
}

#[test]
fn deltas_are_not_stored_and_long_text_is_stored_once() {
    let site = Site::new();
    let mut deltas: Vec<_> =
        (0..10_000).map(|n| (json!({"content": format!("word {n:04} ")}), None)).collect();
    deltas.push((json!({}), Some("stop")));
    for _ in 0..3 {
        site.model.will([Step::Raw(200, "", sse(&deltas))]);
        assert_eq!(text(&site.ask("go").completed().ending()["text"]).len(), 100_000);
    }
    assert!(size_of(&site.in_session("state")) < 200_000);
}

#[test]
fn a_write_lock_held_on_every_database_delays_twenty_workers_and_fails_none() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model
        .always(|request| if last_text(request) == "go" { shell(UNTIL_GO) } else { say("done") });
    let ids: Vec<_> = (0..20).map(|_| hub.session("approve", "go")).collect();
    let commands = site.pids(20);
    let paths = ids.iter().map(|id| hub.root().join(id).join("state/state.sqlite3"));
    let locks: Vec<_> = paths
        .chain([site.path("hub/hub.sqlite3")])
        .map(|path| Connection::open(path).unwrap())
        .collect();
    locks.iter().for_each(|db| db.execute_batch("BEGIN IMMEDIATE").unwrap());
    site.write("work/go", "");
    wait_until_dead(&commands);
    // The fault itself is a length of time.
    std::thread::sleep(std::time::Duration::from_secs(8));
    drop(locks);
    ids.iter()
        .for_each(|id| assert_eq!(fields(&hub.finished(id, 1), "run_finished", "text"), ["done"]));
}

#[test]
#[ignore = "slow without optimisation"]
fn a_subscriber_that_never_reads_costs_no_memory_and_holds_up_no_checkpoint() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"worker": {"auto_compact_threshold": 999_999, "max_exchanges": 4, "max_auto_compactions": 999}}));
    let id = hub.create(json!({"launch": "local", "worker": "test"}));
    let mut stalled = TcpStream::connect(hub.url.strip_prefix("http://").unwrap()).unwrap();
    let headers =
        "host: localhost\r\naccept: text/event-stream\r\nauthorization: Bearer token-for-the-tests";
    write!(stalled, "GET /api/sessions/{id}/events HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let batch = |n| vec![("none", json!({"n": n})); 127];
    site.model.will((0..800).map(|n| calls(&batch(n))).chain([say("done")]));
    hub.say(&id, "go");
    let mut reader = hub.subscribe(hub.request(Method::GET, &format!("sessions/{id}/events")));
    assert!(
        reader.find(|event| event["type"] == "run_finished").unwrap()["seq"].as_u64().unwrap()
            > 100_000
    );
    assert!(peak_kib(hub.pid()) < 60_000, "{}", peak_kib(hub.pid()));
    for wal in
        [site.path("hub/hub.sqlite3-wal"), hub.root().join(&id).join("state/state.sqlite3-wal")]
    {
        assert!(fs::metadata(wal).unwrap().len() < 10 << 20);
    }
}

/// FUSE stands in for NFS: both are told by the file system's type, and get the same treatment.
#[test]
#[ignore = "needs bindfs"]
fn on_a_network_file_system_no_database_uses_shared_memory() {
    struct Mount(std::path::PathBuf);
    impl Drop for Mount {
        fn drop(&mut self) {
            let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
        }
    }
    let site = Site::new();
    fs::create_dir(site.path("real")).unwrap();
    assert!(
        Command::new("bindfs")
            .args([site.path("real"), site.path("home")])
            .status()
            .unwrap()
            .success()
    );
    let _mount = Mount(site.path("home"));
    let state = site.in_session("state");
    let list =
        call("shell", json!({"command": format!("ls {}", state.display()), "rights": "full"}));
    assert_eq!(
        site.results_of([list]),
        [format!("ok: {FROM_NETWORK}lock\nstate.sqlite3\nstate.sqlite3-wal\n[exit status 0]")]
    );
    site.results_of([]);
    assert_eq!(texts(&site.model.last_request())[0], "user: go");
}
