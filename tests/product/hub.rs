//! Sessions under a Hub, and what they survive.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use nix::sys::signal::Signal;
use reqwest::Method;
use rusqlite::Connection;

use crate::support::*;

const UNTIL_GO: &str = "echo $$ >> pids; echo waiting; until test -e go; do sleep 0.01; done";

/// Every key of the minimal worker file in the manual that Simplex implements.
const MINIMAL: &str = "\
providers:
  primary:
    plugin: deepseek
    endpoint:
      base_url: URL
      request_path: /chat/completions
      auth: {scheme: bearer, api_key: '${MODEL_API_KEY}'}
    model: deepseek-flash
    config: {reasoning_effort: high}
    retry: {max_attempts: 3, initial_backoff_ms: 500, max_backoff_ms: 120000}
driver_model: primary
client: {endpoint: '{{hub.events_endpoint}}'}
security: {confirmation: {endpoint: '{{hub.confirm_endpoint}}', timeout_ms: 120000}}
worker: {max_exchanges: 512, environment: {workspace: WORKSPACE}}
persistence:
  {enabled: true, backend: sqlite, directory: '{{session.directory}}', state: state, memory: memory,
   memory_retention: {max_archives: 5}, restore: if_present}
";

#[test]
fn the_hub_fills_the_markers_and_the_key_stays_in_memory() {
    let site = Site::new();
    let hub = Hub::with_env(&site, &[("MODEL_API_KEY", "sk-only-in-memory")]);
    let file = MINIMAL
        .replace("URL", &site.model.url)
        .replace("WORKSPACE", site.path("work").to_str().unwrap());
    site.write("hub/configs/worker/minimal.yaml", file);
    site.model.will([
        shell("env > env; cat /proc/$PPID/environ /proc/$PPID/cmdline >> env"),
        say("done"),
    ]);
    let created =
        hub.post("sessions", json!({"launch": "local", "worker": "minimal", "prompt": "go"}));
    assert_eq!(created["warnings"], json!([]));
    hub.decide(&hub.pending_approval(), "approve");
    let id = text(&created["id"]);
    assert_eq!(fields(&hub.finished(id, 1), "run_finished", "text"), ["done"]);
    assert_eq!(site.model.received()[0].headers["authorization"], "Bearer sk-only-in-memory");
    assert!(
        hub.root().join(id).join("state/state.sqlite3").exists()
            && site.read("work/env").contains("PATH=")
    );
    assert!(
        site.files_with("", "sk-only-in-memory").is_empty()
            && site.files_with("", "token-for-the-tests").is_empty()
    );
}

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
fn a_subscriber_gets_a_replay_what_has_streamed_so_far_and_then_the_rest() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO), Step::Stall("Half an answer")]);
    let id = hub.session("approve", "go");
    let route = format!("sessions/{id}/events?after=2");
    let mut early = hub.subscribe(hub.request(Method::GET, &route));
    let until_delta = |mut feed: &mut dyn Iterator<Item = Value>| {
        let mut seen = Vec::new();
        let delta = (&mut feed)
            .find(|event| event["seq"].as_u64().inspect(|seq| seen.push(*seq)).is_none())
            .unwrap();
        (seen, format!("{} {} {}", delta["stream"], delta["start"], delta["text"]))
    };
    assert_eq!(until_delta(&mut early), (vec![3, 4, 5, 6], r#""output" true "waiting\n""#.into()));
    site.write("work/go", "");
    let half = r#""text" true "Half an answer""#;
    assert_eq!(until_delta(&mut early), (vec![7], half.into()));
    let mut late = hub.subscribe(hub.request(Method::GET, &route).header("last-event-id", "5"));
    assert_eq!(until_delta(&mut late), (vec![6, 7], half.into()));

    hub.tell(&id, "cancel");
    let events = hub.finished(&id, 1);
    assert_eq!(late.take(events.len() - 7).collect::<Vec<_>>(), events[7..]);
    assert_eq!(fields(&events, "reply", "text"), ["", "Half an answer"]);
    assert_eq!(fields(&events, "run_finished", "outcome"), ["cancelled"]);
}

#[test]
fn the_list_streams_each_change_of_status() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let mut lists = hub.subscribe(hub.request(Method::GET, "sessions"));
    assert_eq!(lists.next().unwrap(), json!({"sessions": []}));
    site.model.will([shell("true"), Step::error(401, "Bad key")]);
    hub.session("ask", "go");
    let mut until = |status| lists.find(|list| list["sessions"][0]["status"] == status).unwrap();
    until("waiting");
    hub.decide(&hub.pending_approval(), "deny");
    assert_eq!(until("failed")["sessions"][0]["error"]["kind"], "auth");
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
fn an_idle_worker_exits_unless_it_has_a_job_and_input_wakes_it() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"worker": {"idle_exit_ms": 1000}}));
    site.model.will([
        call("shell", json!({"command": "echo $$ > pids; sleep 600", "wait": 0})),
        say("first"),
        say("second"),
    ]);
    let (with_job, job) = (hub.session("approve", "one"), site.pids(1)[0]);
    hub.finished(&with_job, 1);
    let plain = hub.session("approve", "one");
    hub.finished(&plain, 1);
    wait_for("an idle exit", || hub.keeper(&plain).is_none().then_some(()));
    assert!(is_alive(job));

    hub.tell(&with_job, "cancel");
    wait_for("an idle exit", || hub.keeper(&with_job).is_none().then_some(()));
    assert!(!is_alive(job));
    hub.tell(&plain, "compact");
    assert_eq!(fields(&hub.finished(&plain, 2), "compacted", "summary"), ["SUMMARY"]);
}

#[test]
fn stop_ends_the_worker_start_brings_it_back_and_delete_keeps_the_users_files() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell("echo work > result; echo $$ > \"$HOME/../work/pids\"; sleep 600")]);
    let id = hub.create(
        json!({"launch": "local", "worker": "test", "approval": "approve", "prompt": "go"}),
    );
    let command = site.pids(1)[0];
    let stopped = hub.tell(&id, "stop");
    assert_eq!(
        (text(&stopped["status"]), hub.keeper(&id), is_alive(command)),
        ("stopped", None, false)
    );
    assert_eq!(fields(&hub.events(&id), "run_finished", "outcome"), ["cancelled"]);

    hub.tell(&id, "start");
    hub.wait_for_status(&id, "idle");
    let worker = hub.worker(&id);
    hub.ok(Method::DELETE, &format!("sessions/{id}"), Value::Null);
    assert!(!is_alive(worker) && !hub.root().join(&id).join("state").exists());
    assert_eq!(site.read(format!("{}/result", text(&stopped["workspace"]))), "work\n");
    assert_eq!(
        hub.refused(Method::GET, &format!("sessions/{id}/events"), Value::Null),
        "404 There is no such session."
    );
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
fn a_worker_takes_orders_from_its_own_hub_only() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell("touch ran"), say("done")]);
    let id = hub.session("ask", "go");
    let approval = hub.pending_approval();
    let mut attach = site.command(&["manage", "attach", "--id", &id, "--root", "../hub-workers"]);
    let mut attach = attach.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let welcome = json!({"welcome": {"key": "wrong", "head": {"seq": 0, "epoch": 1, "link": ""}}});
    let answer = json!({"input": {"id": "x", "kind": "decision", "approval": approval["id"], "decision": "approve"}});
    let frames = format!("{}\n{}\n", json!({"body": welcome}), json!({"body": answer}));
    attach.stdin.as_mut().unwrap().write_all(frames.as_bytes()).unwrap();
    let reply = BufReader::new(attach.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    assert_has(&reply, &["belongs to another Hub"]);
    attach.wait().unwrap();
    hub.decide(&approval, "deny");
    assert_eq!(results(&hub.finished(&id, 1)), ["denied: Denied by the user."]);
}

#[test]
fn a_bad_request_is_refused_and_nothing_is_created() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let post = |changes: Value| {
        let mut body = json!({"launch": "local", "worker": "test"});
        body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        hub.refused(Method::POST, "sessions", body)
    };
    for (changes, expected) in [
        (
            json!({"worker": "none"}),
            "404 The library has no worker/none.yaml. It has: default, test.",
        ),
        (json!({"worker": "../launch/local"}), "400 A name has"),
        (
            json!({"worker": "default"}),
            "default.yaml:9: providers.primary.endpoint.auth.api_key: the variable DEEPSEEK_API_KEY",
        ),
        (
            json!({"launch": "docker"}),
            "docker.jsonc:4: management.target.container: `YOUR_CONTAINER` is a placeholder",
        ),
        (json!({"workspace": "/no/such/folder"}), "400 /no/such/folder is not a folder"),
        (json!({"workspace": "relative"}), "400 Give the workspace's full path."),
        (json!({"approval": "yes"}), "400 approval: unknown variant `yes`"),
        (json!({"aproval": "deny"}), "unknown field `aproval`"),
        (json!({"prompt": " "}), "400 The message is empty."),
        (
            json!({"prompt": "x".repeat((1 << 20) + 1)}),
            "413 The message is over the limit of 1 MiB.",
        ),
    ] {
        assert_has(&post(changes), &[expected]);
    }
    hub.configure(json!({"persistence": {"directory": "/one/for/all"}}));
    assert_has(
        &post(json!({})),
        &["persistence.directory: the Hub sets this", "{{session.directory}}"],
    );
    hub.configure(json!({"persistence": {"enabled": false}}));
    assert_has(&post(json!({})), &["persistence.enabled: a Hub's session is always kept"]);
    assert_eq!(hub.get("sessions"), json!({"sessions": []}));
    assert!(!hub.root().exists());
}

#[test]
fn a_sessions_queue_is_bounded() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([Step::Stall("")]);
    let id = hub.session("ask", "go");
    wait_for("the run", || (!of_type(&hub.events(&id), "run_started").is_empty()).then_some(()));
    (0..100).for_each(|_| hub.say(&id, "more"));
    assert_has(
        &hub.refused(Method::POST, &format!("sessions/{id}/messages"), json!({"text": "x"})),
        &["429 100 requests"],
    );
}
