//! The Hub's own log, and `simplex audit verify`.

use std::path::Path;

use reqwest::Method;

use crate::support::*;

fn verify(site: &Site, arguments: &[&str]) -> Run {
    Run::of(&mut site.command(&[&["audit", "verify"], arguments].concat()))
}

/// The faults that are reported while `sql` is applied to the database.
fn faults_with(site: &Site, database: &Path, sql: &str, arguments: &[&str]) -> Vec<String> {
    let db = rusqlite::Connection::open(database).unwrap();
    db.execute_batch(
        "CREATE TEMP TABLE e AS SELECT * FROM events; CREATE TEMP TABLE b AS SELECT * FROM blobs",
    )
    .unwrap();
    db.execute_batch(sql).unwrap();
    let run = verify(site, arguments).exits(1);
    db.execute_batch("DELETE FROM events; INSERT INTO events SELECT * FROM e; REPLACE INTO blobs SELECT * FROM b").unwrap();
    verify(site, arguments).completed();
    run.stdout.lines().filter_map(|line| line.strip_prefix("FAULT ")).map(String::from).collect()
}

#[test]
fn any_change_to_a_log_is_named_by_its_first_event() {
    let site = Site::with(json!({"persistence": {"state": "mine"}}));
    assert_has(&verify(&site, &[]).exits(2).stderr, &["There is no such log"]);
    site.results_of([shell("seq 2000")]);
    assert_has(&verify(&site, &["-s", "s"]).completed().stdout, &["ok    session s: 11 events "]);
    let forged = r#"{"type":"tool_started","call":"x"}"#;
    let rehashed = format!("body = '{forged}', hash = '{}'", blake3::hash(forged.as_bytes()));
    for (sql, expected) in [
        (
            "UPDATE events SET body = replace(body, 'seq 2000', 'true') WHERE seq = 7",
            "event 7 was altered",
        ),
        (&format!("UPDATE events SET {rehashed} WHERE seq = 8"), "event 8 was altered"),
        ("UPDATE events SET time = time + 1 WHERE seq IN (4, 10)", "event 4 was altered"),
        ("UPDATE events SET prev = 'x' WHERE seq = 5", "event 5 was altered"),
        ("UPDATE events SET body = NULL WHERE seq = 6", "event 6 was altered"),
        ("UPDATE events SET body = '' WHERE seq = 9", "event 9 was altered"),
        ("UPDATE blobs SET text = text || 'x' WHERE text LIKE '1%'", "event 9 was altered"),
        ("DELETE FROM blobs WHERE text LIKE '1%'", "event 9 was altered"),
        ("UPDATE events SET type = 'note' WHERE seq = 11", "event 11 was altered"),
        ("UPDATE events SET prev = 'x' WHERE seq = 11", "event 10 or 11 was altered"),
        ("DELETE FROM events WHERE seq IN (7, 8)", "event 7 is missing"),
    ] {
        let found = faults_with(&site, &site.in_session("mine/state.sqlite3"), sql, &[]);
        assert_eq!(found, [format!("session s: {expected}")], "{sql}");
    }
    site.write(site.in_session("mine/state.sqlite3"), "");
    verify(&site, &[]).exits(1);
    assert_eq!(site.read(site.in_session("mine/state.sqlite3")), "");
}

#[test]
fn an_altered_json_log_is_named_too() {
    let site = Site::with(json!({"persistence": {"backend": "json", "directory": "kept"}}));
    site.model.will([say("the answer")]);
    Run::of(&mut site.worker(&["go"])).completed();
    verify(&site, &["--state", "../kept/state"]).completed();
    site.write(
        "kept/state/state.jsonl",
        site.read("kept/state/state.jsonl").replace("the answer", "another"),
    );
    assert_has(
        &verify(&site, &["--state", "../kept/state"]).exits(1).stdout,
        &["event 7 does not match its hash"],
    );
}

#[test]
fn the_hubs_copy_shows_a_cut_tail_or_a_changed_end_and_allows_pruning() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(
        json!({"persistence": {"state": "log", "memory_retention": {"max_archives": 1}}}),
    );
    site.model.always(|_| say("done"));
    let id = hub.session("ask", "go");
    (0..3).for_each(|_| drop((hub.tell(&id, "compact"), hub.say(&id, "more"))));
    let end = hub.finished(&id, 7).len();
    let export =
        || site.manage(&hub.root(), &["export", "--id", &id, "--state", "log"]).to_string();
    wait_for("the pruning", || export().contains("pruned").then_some(()));
    hub.tell(&id, "stop");
    let (own, copies) =
        (hub.root().join(&id).join("log/state.sqlite3"), site.path("hub/hub.sqlite3"));
    let worker = format!("session {id}, the worker's log");
    verify(&site, &["--state", own.parent().unwrap().to_str().unwrap()]).completed();
    hub.configure(json!({}));
    assert_has(
        &hub.refused(Method::POST, &format!("sessions/{id}/apply"), Value::Null),
        &["409 ", "`persistence.state`"],
    );
    for (database, sql, expected) in [
        (&own, "UPDATE events SET body = ''".into(), format!("{worker}: event 1 was altered")),
        (
            &copies,
            "DELETE FROM events WHERE log = 0".into(),
            format!("session {id}: the Hub's own log and its list of sessions disagree"),
        ),
        (
            &own,
            format!("DELETE FROM events WHERE seq > {}", end - 2),
            format!("{worker}: it ends at event {}, and the Hub's copy goes on to {end}", end - 2),
        ),
        (
            &own,
            format!("UPDATE events SET time = 0 WHERE seq = {end}"),
            format!("{worker}: event {end} was altered, here or in the Hub's copy"),
        ),
        (
            &copies,
            "UPDATE events SET time = 0 WHERE log = 1 AND seq = 3".into(),
            format!("session {id}, the Hub's copy: event 3 was altered"),
        ),
        (
            &copies,
            "DELETE FROM events WHERE log = 0 AND seq = 2".into(),
            "the Hub's own log: event 2 is missing".into(),
        ),
    ] {
        assert_eq!(faults_with(&site, database, &sql, &["--data-dir", "../hub"])[0], expected);
    }
}

#[test]
fn the_hub_records_changes_sign_ins_and_sessions_and_no_secret() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    let before = hub.get("audit")["events"].as_array().unwrap().len();
    let key = "sk-never-on-record-1";
    site.write("hub/configs/launch/mine.jsonc", r#"{"management": {"target": {"kind": "local"}}}"#);
    hub.post(
        "providers",
        json!({"provider": "server", "base_url": site.model.url, "model": "m", "api_key": key}),
    );
    hub.refused(Method::PUT, "configs/launch/mine", json!({"text": "{"}));
    hub.client.get(&hub.link).send().unwrap();
    hub.post("sign-in", Value::Null);
    let id = hub.create(json!({"launch": "mine", "worker": "server", "approval": "approve"}));
    hub.ok(Method::DELETE, "configs/launch/mine", Value::Null);
    hub.ok(Method::DELETE, &format!("sessions/{id}"), Value::Null);
    hub.restart();
    let events = hub.get(&format!("audit?after={before}"))["events"].as_array().unwrap().clone();
    let told = events.iter().map(|event| {
        let fields = ["type", "file", "by", "approval"].map(|name| event[name].as_str());
        fields.into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
    let expected = [
        "config_changed launch/mine.jsonc disk",
        "key_stored",
        "config_changed worker/server.yaml api",
        "signed_in link",
        "signed_in token",
        "session_configured approve",
        "config_changed launch/mine.jsonc api",
        "session_removed",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
    assert!(
        events[0]["revision"].is_string()
            && events[6]["revision"].is_null()
            && events[7]["session"] == id
    );
    assert_eq!(site.files_with("hub", key), [site.path("hub/keys.json")]);
    verify(&site, &["--data-dir", "../hub"]).completed();
}
