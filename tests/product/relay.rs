//! Model requests that the Hub makes for its worker.

use crate::support::*;

const KEY: &str = "sk-stays-with-the-hub-1";

fn relaying(site: &Site) -> Hub<'_> {
    let hub = Hub::start(site);
    site.write(
        "hub/configs/launch/local.jsonc",
        r#"{"management": {"target": {"kind": "local"}, "relayModel": true}}"#,
    );
    hub.configure(json!({"providers": {"p": {"endpoint": {"auth": {"api_key": KEY}}, "retry": {"max_attempts": 1}}}}));
    hub
}

#[test]
fn a_relayed_run_waits_for_its_hub_and_spends_no_retry_on_that() {
    let site = Site::new();
    let mut hub = relaying(&site);
    let long = "日本\n".repeat(100_000);
    site.model.will([
        shell(UNTIL_GO),
        Step::Stall("a"),
        Step::Stall("b"),
        Step::Raw(429, "retry-after: 0.1\r\n", String::new()),
        say(&long),
    ]);
    let id = hub.session("approve", "go");
    let command = site.pids(1);
    hub.kill();
    site.write("work/go", "");
    wait_until_dead(&command);
    assert_eq!(site.model.requests().len(), 1);
    for requests in [2, 3] {
        hub.restart();
        site.model.wait_for_requests(requests);
    }
    hub.restart();
    let events = hub.finished(&id, 1);
    assert_eq!(fields(&events, "run_finished", "text"), [long]);
    let retries = of_type(&events, "retry")
        .into_iter()
        .map(|retry| format!("{} {}", text(&retry["error"]["kind"]), retry["delay_ms"]));
    assert_eq!(retries.collect::<Vec<_>>(), ["relay 0", "relay 0", "rate_limit 100"]);
}

#[test]
fn cancel_calls_a_relayed_request_off_and_an_echoed_key_stays_with_the_hub() {
    let site = Site::new();
    let hub = relaying(&site);
    site.model.will([Step::Stall("a"), say(KEY), Step::error(401, &format!("Bad key {KEY}"))]);
    let id = hub.session("ask", "go");
    site.model.wait_for_requests(1);
    hub.tell(&id, "cancel");
    hub.say(&id, "two");
    hub.say(&id, "three");
    assert_eq!(fields(&hub.finished(&id, 3), "run_finished", "text"), ["", "[masked secret]", ""]);
    assert_has(&hub.failure(&id), &["Bad key [masked secret]"]);
    assert!(site.files_with("hub-workers", KEY).is_empty());
}
