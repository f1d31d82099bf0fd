//! Looking over sessions: the list, export, search, usage, changes and workers.

use nix::sys::signal::Signal;
use reqwest::Method;

use crate::support::*;

fn label(hub: &Hub<'_>, id: &str, labels: Value) -> Value {
    hub.ok(Method::PATCH, &format!("sessions/{id}"), labels)
}

fn delete(hub: &Hub<'_>, id: &str) {
    hub.ok(Method::DELETE, &format!("sessions/{id}"), Value::Null);
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn search(hub: &Hub<'_>, query: &str) -> Value {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    hub.get(&format!("search?q={escaped}"))["hits"].clone()
}

#[test]
fn the_list_says_what_a_session_asks_does_and_has_answered() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([asking("echo hi"), say("All\nis done.")]);
    let id = hub.session("ask", "go");
    let waiting = hub.wait_for_status(&id, "waiting");
    let mut approval = hub.pending_approval();
    approval.as_object_mut().unwrap().remove("session");
    assert_eq!((&waiting["pending"], &waiting["activity"]), (&approval, &json!("shell echo hi")));
    hub.answer("approve");
    let idle = hub.wait_for_status(&id, "idle");
    assert_eq!((idle.get("pending"), &idle["activity"]), (None, &json!("All is done.")));
}

#[test]
fn a_users_title_outlasts_the_models_and_a_message_unarchives() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"utility_model": "p"}));
    site.model.always(|_| say("By the model"));
    let id = hub.create(json!({"launch": "local", "worker": "test"}));
    let route = format!("sessions/{id}");
    let labelled = label(&hub, &id, json!({"title": " My\nown ", "archived": true}));
    assert_eq!((&labelled["title"], &labelled["archived"]), (&json!("My own"), &json!(true)));
    assert_has(&hub.refused(Method::PATCH, &route, json!({"title": " "})), &["400", "empty"]);
    hub.say(&id, "go");
    wait_for("a title", || of_type(&hub.events(&id), "titled").first().map(drop));
    let session = hub.get(&route);
    assert_eq!((&session["title"], &session["archived"]), (&json!("My own"), &json!(false)));
}

#[test]
fn the_hubs_export_is_the_targets() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell("echo hi"), say("```done```")]);
    let id = hub.session("approve", "go");
    hub.finished(&id, 1);
    hub.tell(&id, "stop");
    for (format, extension) in [("json", "json"), ("markdown", "md")] {
        let route = format!("sessions/{id}/export?format={format}");
        let response = hub.request(Method::GET, &route).send().unwrap();
        let disposition = format!(r#"attachment; filename="{id}.{extension}""#);
        assert_eq!(response.headers()["content-disposition"], disposition.as_str());
        let mut export = site.command(&["manage", "export", "--id", &id, "--format", format]);
        let own = export.arg("--root").arg(hub.root()).output().unwrap().stdout;
        assert_eq!(response.text().unwrap(), String::from_utf8(own).unwrap());
    }
    let refusal =
        hub.refused(Method::GET, &format!("sessions/{id}/export?format=pdf"), Value::Null);
    assert_has(&refusal, &["400", "markdown"]);
}

#[test]
fn search_finds_messages_replies_calls_and_titles_until_their_session_is_deleted() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell("echo parse_retry_after"), say("数据库已修复 in C"), say("Other.")]);
    let id = hub.session("approve", "Mend the Flaky importer");
    let events = hub.finished(&id, 1);
    label(&hub, &id, json!({"title": "Nightly work"}));
    assert_eq!(column(&search(&hub, "nightly"), "kind"), json!(["title"]));
    let other = hub.session("approve", "An importer that is not flaky");
    hub.finished(&other, 1);
    label(&hub, &other, json!({"title": "Second"}));

    let (asked, replies) = (&of_type(&events, "input")[0]["seq"], of_type(&events, "reply"));
    let (called, answered) = (&replies[0]["seq"], &replies[1]["seq"]);
    for (query, seq) in [
        ("\"flaky importer\"", asked),
        ("RETRY_aft", called),
        ("库", answered),
        ("修复 c", answered),
    ] {
        let hits = search(&hub, query);
        let found = (column(&hits, "session"), column(&hits, "seq"));
        assert_eq!(found, (json!([id]), json!([seq])), "{query}");
    }
    for query in ["", "\"", "修复 zz", "flaky OR (NEAR", "text: * ^-", "a\0bc"] {
        assert_eq!(search(&hub, query), json!([]), "{query}");
    }
    assert_eq!(search(&hub, "importer flaky").as_array().unwrap().len(), 2);
    delete(&hub, &id);
    let left = column(&search(&hub, "importer flaky"), "snippet");
    assert_eq!(left, json!(["An importer that is not flaky"]));
    let db = rusqlite::Connection::open(site.path("hub/hub.sqlite3")).unwrap();
    let sql = "SELECT 1 FROM search WHERE search MATCH 'retry'";
    assert!(!db.prepare(sql).unwrap().exists([]).unwrap());
}

#[test]
fn usage_counts_each_call_once_outlives_its_session_and_tells_what_has_no_price() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.always(|_| say("done").using(1000));
    let unpriced = hub.session("approve", "Free");
    hub.finished(&unpriced, 1);
    assert_eq!(hub.get("usage")["total"]["cost_usd"], Value::Null);
    let priced = json!({"model": "dear", "price": {"input": 1, "output": 0}});
    hub.configure(json!({"providers": {"p": priced}}));
    let origin = hub.session("approve", "Dear");
    hub.finished(&origin, 1);
    let fork = text(&hub.tell(&origin, "fork")["id"]).to_owned();
    hub.say(&fork, "One");
    hub.say(&fork, "Two");
    hub.finished(&fork, 3);
    delete(&hub, &origin);

    let usage = hub.get("usage?days=2");
    let total = &usage["total"];
    assert_eq!(
        json!([total["usage"]["input"], total["calls"], total["unpriced"], total["cost_usd"]]),
        json!([4000, 4, 1, 0.003])
    );
    assert_eq!(column(&usage["models"], "key"), json!(["dear", "m"]));
    assert_eq!(column(&usage["sessions"], "title"), json!(["Fork: Dear", null, "Free"]));
    assert_eq!(column(&usage["sessions"], "cost_usd"), json!([0.002, 0.001, null]));
    assert_has(&hub.refused(Method::GET, "usage?days=0", Value::Null), &["400", "from 1"]);
}

#[test]
fn the_net_diff_has_only_the_agents_changes_and_no_withheld_content() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let policy = "extends: default\nrules: [{decision: deny, read: '*.key'}]";
    site.write("hub/configs/policies/mine.yaml", policy);
    hub.configure(json!({"security": {"policy": "mine"}}));
    site.write("work/a", "0\n");
    site.write("work/make", "echo 2 > a; rm brief; echo hush | tee .env > x.key; seq 99999 > long");
    site.model.will([shell("echo 1 > a; touch brief"), say("One."), shell("sh make"), say("Two.")]);
    let id = hub.session("approve", "first");
    hub.finished(&id, 1);
    site.write("work/mine", "by the user\n");
    hub.say(&id, "second");
    let events = hub.finished(&id, 2);

    let net = hub.get(&format!("sessions/{id}/changes"));
    assert_eq!(column(&net["changes"], "path"), json!([".env", "a", "long", "x.key"]));
    let diffs = column(&net["changes"], "diff");
    assert_eq!(json!([diffs[0], diffs[1], diffs[3]]), json!([null, "@@ -1 +1 @@\n-0\n+2\n", null]));
    assert!(text(&diffs[2]).len() < 66_000 && text(&diffs[2]).ends_with("too long to show\n"));
    assert_eq!(hub.events(&id), events);
    hub.tell(&id, "stop");
    assert_eq!(hub.get(&format!("sessions/{id}/changes")), net);
    assert_eq!(hub.keeper(&id), None);

    let points = hub.get(&format!("sessions/{id}/timeline"))["points"].clone();
    let texts = json!(["shell sh make", "second", "shell echo 1 > a; touch brief", "first"]);
    assert_eq!(column(&points, "text"), texts);
    let (after, before) = (&points[3]["seq"], &points[1]["seq"]);
    let between = hub.get(&format!("sessions/{id}/timeline?after={after}&before={before}"));
    assert_eq!(between["points"], json!([points[2]]));
}

#[test]
fn a_workers_report_has_its_restarts_with_their_causes() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([shell(UNTIL_GO)]);
    let id = hub.session("approve", "go");
    site.pids(1);
    let route = format!("sessions/{id}/worker");
    let first = hub.get(&route);
    assert_eq!((&first["pid"], &first["restarts"]), (&json!(hub.keeper(&id)), &json!([])));
    signal(hub.worker(&id), Signal::SIGKILL);
    hub.finished(&id, 1);
    hub.tell(&id, "stop");
    hub.tell(&id, "start");
    let report = wait_for("a restart", || {
        Some(hub.get(&route)).filter(|report| report["restarts"][1].is_object())
    });
    let killed = "the worker was killed by signal 9";
    assert_eq!(column(&report["restarts"], "cause"), json!([null, killed]));
    assert_has(text(&report["tail"]), &[killed]);
}
