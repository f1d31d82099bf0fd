//! The model that may answer a question for the user.

use crate::support::*;

fn judged(site: &Site, judge: Value) -> Value {
    json!({"providers": {"j": site.provider("chat-completions", "judge", json!({}))}, "judge_model": "j", "security": {"judge": judge}})
}

fn cases(site: &Site) -> Vec<Value> {
    let asked = site.model.received().into_iter().filter(|request| request.model() == "judge");
    asked.map(|request| serde_json::from_str(last_text(&request.body)).unwrap()).collect()
}

#[test]
fn only_a_clear_yes_allows_and_a_verdict_is_reused() {
    let site = Site::new();
    site.configure(judged(&site, json!({})));
    let answers = [
        say("ALLOW: fine"),
        say("DENY: risky"),
        say("I would ALLOW it"),
        say("ALLOW: no, DENY"),
        say("ALLOWED"),
        say(""),
        Step::Reply(json!({"content": "ALLOW"}), "length", 100),
        Step::error(500, "Down"),
    ];
    let steps = answers
        .into_iter()
        .enumerate()
        .flat_map(|(at, answer)| [asking(&format!("echo {at}")), answer]);
    let results = site.unattended(steps.chain([asking("echo 0"), asking("echo 1")]));
    let allowed: Vec<_> = results
        .iter()
        .enumerate()
        .filter(|(_, result)| result.starts_with("ok"))
        .map(|(at, _)| at)
        .collect();
    assert_eq!((allowed, cases(&site).len()), (vec![0, 8], 8));
    assert_eq!(cases(&site)[1]["requests"], json!(["go"]));
    assert_eq!(
        cases(&site)[1]["action"],
        json!({"tool": "shell", "arguments": {"command": "echo 1", "rights": "network"}})
    );
}

#[test]
fn it_is_not_asked_about_what_is_allowed_denied_or_for_a_person() {
    let site = Site::new();
    site.configure(judged(&site, json!({})));
    site.write("work/.env", "x");
    let full = call("shell", json!({"command": "true", "rights": "full"}));
    let results =
        site.unattended([shell("true"), shell("exit; sudo true"), full, asking("cat .env")]);
    assert!(
        results[1..].iter().all(|result| result.starts_with("denied")) && cases(&site).is_empty()
    );
}

#[test]
fn its_daily_budget_is_shared_by_sessions_and_then_a_person_is_asked() {
    let site = Site::new();
    site.configure(judged(&site, json!({"daily_budget": 1})));
    assert_has(&site.unattended([asking("true"), say("ALLOW")])[0], &["ok: "]);
    assert_has(&site.unattended([asking("true")])[0], &["denied: "]);

    let hub = Hub::start(&site);
    let mut file = judged(&site, json!({"daily_budget": 1}));
    file["security"]["confirmation"] = json!({});
    hub.configure(file);
    site.model.will([asking("true"), say("ALLOW"), say("done"), asking("true"), say("done")]);
    hub.finished(&hub.session("ask", "go"), 1);
    let id = hub.session("ask", "go");
    hub.answer("approve");
    assert_eq!(
        fields(&hub.finished(&id, 1), "judged", "reason"),
        ["The day's 1 verdicts are used up."]
    );
}
