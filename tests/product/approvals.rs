//! What asks, and what each answer does.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use crate::support::*;

fn statuses(site: &Site, approval: &str, batch: &[(&str, Value)]) -> Vec<String> {
    site.model.will([calls(batch), say("done")]);
    let run = Run::of(&mut site.worker(&["--json", "--approval", approval, "go"])).completed();
    results(&run.events)
}

#[test]
fn without_approval_nothing_runs_or_is_written_and_reads_still_work() {
    for (mode, says) in [("deny", "approval mode is `deny`"), ("ask", "`--approval approve`")] {
        let site = Site::with(json!({"security": {"policy": "strict"}}));
        site.write("work/f", "old");
        let batch = [
            ("shell", json!({"command": "touch ran"})),
            ("write_file", json!({"path": "new", "content": ""})),
            ("edit_file", json!({"path": "f", "old": "old", "new": "new"})),
            ("read_file", json!({"path": "f"})),
        ];
        let results = statuses(&site, mode, &batch);
        results[..3].iter().for_each(|result| assert_has(result, &["denied: ", says]));
        assert_eq!(results[3], "ok: old");
        assert_eq!(std::fs::read_dir(site.path("work")).unwrap().count(), 1);
    }
}

#[test]
fn a_read_in_the_home_folder_needs_approval_however_it_is_spelt() {
    let site = Site::new();
    site.write("home/secret", "needle");
    symlink(site.path("home"), site.path("work/link")).unwrap();
    let mut batch: Vec<_> = ["../home/secret", "~/secret", "link/secret", "none/../link/secret"]
        .map(|path| ("read_file", json!({"path": path})))
        .into();
    batch.extend([
        ("grep", json!({"pattern": "needle", "path": "link"})),
        ("glob", json!({"pattern": "../home/*"})),
    ]);
    assert!(statuses(&site, "deny", &batch).iter().all(|result| result.starts_with("denied: ")));
    assert!(statuses(&site, "approve", &batch).iter().all(|result| result.starts_with("ok: ")));
    let searches = [".", ".."].map(|path| ("grep", json!({"pattern": "^needle", "path": path})));
    assert_eq!(statuses(&site, "deny", &searches), ["ok: [No matches.]"; 2]);
}

#[test]
fn credentials_inside_the_workspace_are_denied_in_every_mode_and_not_searched() {
    let site = Site::new();
    site.configure(json!({"worker": {"environment": {"workspace": "~"}}}));
    for path in ["home/.ssh/id", "home/.simplex/hub/token", "home/notes"] {
        site.write(path, "needle");
    }
    let batch = [
        ("read_file", json!({"path": ".simplex/hub/token"})),
        ("grep", json!({"pattern": "^needle"})),
    ];
    let results = statuses(&site, "approve", &batch);
    assert_has(&results[0], &["denied: "]);
    assert_eq!(results[1], "ok: notes:1:needle");
}

#[test]
fn through_the_hub_a_call_waits_for_its_answer_and_the_first_answer_wins() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"security": {"policy": "strict", "confirmation": {}}}));
    site.write("work/f", "one\ntwo\n");
    site.model.will([
        shell("echo >> ran"),
        call("edit_file", json!({"path": "f", "old": "two", "new": "2"})),
        say("done"),
    ]);
    let id = hub.session("ask", "go");
    let first = hub.pending_approval();
    let expected = json!({
        "session": id, "id": first["id"], "call": first["call"], "tool": "shell",
        "arguments": r#"{"command":"echo >> ran"}"#, "reason": "Runs a command", "rule": "strict: commands",
        "always": [{"decision": "allow", "exact": ["> ran"], "workspace": site.path("work")}],
    });
    assert_eq!(first, expected);
    assert_eq!(hub.get(&format!("sessions/{id}"))["status"], "waiting");
    assert!(!site.path("work/ran").exists());
    assert_eq!([hub.decide(&first, "approve"), hub.decide(&first, "deny")], [200, 404]);

    let second = hub.pending_approval();
    assert_eq!(second["reason"], "Writes f");
    assert_eq!(second["diff"], "@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    hub.post(
        &format!("approvals/{}", text(&second["id"])),
        json!({"decision": "deny", "reason": "Spell it."}),
    );
    assert_eq!(
        results(&hub.finished(&id, 1)),
        ["ok: [exit status 0]", "denied: Denied by the user, who says: Spell it."]
    );
    assert_eq!(site.read("work/ran"), "\n");
    assert_eq!(site.read("work/f"), "one\ntwo\n");
}

#[test]
fn a_pending_approval_survives_the_hub() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    site.model.will([asking("echo >> ran"), say("done")]);
    let id = hub.session("ask", "go");
    let before = hub.pending_approval();
    hub.restart();
    assert_eq!(hub.pending_approval(), before);
    let mut answers = std::thread::scope(|tabs| {
        [(); 2]
            .map(|()| tabs.spawn(|| hub.decide(&before, "approve")))
            .map(|tab| tab.join().unwrap())
    });
    answers.sort_unstable();
    assert_eq!(answers, [200, 404]);
    hub.finished(&id, 1);
    assert_eq!(site.read("work/ran"), "\n");
}

#[test]
fn an_approval_is_withdrawn_by_cancel_stop_or_the_workers_death() {
    for (how, outcome) in [("cancel", "cancelled"), ("stop", "cancelled"), ("kill", "interrupted")]
    {
        let site = Site::new();
        let hub = Hub::start(&site);
        site.model.will([asking("touch ran")]);
        let id = hub.session("ask", "go");
        let approval = hub.pending_approval();
        match how {
            "kill" => signal(hub.worker(&id), Signal::SIGKILL),
            verb => drop(hub.tell(&id, verb)),
        }
        let events = hub.finished(&id, 1);
        assert_eq!(fields(&events, "approval_resolved", "by"), ["withdrawn"]);
        assert_eq!(fields(&events, "run_finished", "outcome"), [outcome]);
        assert_has(&results(&events)[0], &["cancelled: Not run"]);
        assert_eq!(hub.decide(&approval, "approve"), 404);
        assert!(!site.path("work/ran").exists());
    }
}

#[test]
fn a_hub_session_denies_at_its_timeout_or_at_once_without_confirmation() {
    let timed = json!({"confirmation": {"timeout_ms": 50}});
    for (security, says) in
        [(timed, "nobody answered in time"), (Value::Null, "`security.confirmation`")]
    {
        let site = Site::new();
        let hub = Hub::start(&site);
        hub.configure(json!({"security": security}));
        site.model.will([asking("touch ran"), say("done")]);
        let events = hub.finished(&hub.session("ask", "go"), 1);
        assert_has(&results(&events)[0], &["denied: ", says]);
        assert_eq!(hub.get("approvals"), json!({"approvals": []}));
    }
}
