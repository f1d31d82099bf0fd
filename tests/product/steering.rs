//! Messages that arrive while a run goes on, the queue, and jobs that wake the agent.

use reqwest::Method;

use crate::support::*;

fn send(hub: &Hub<'_>, id: &str, name: &str, delivery: &str) {
    hub.post(
        &format!("sessions/{id}/messages"),
        json!({"id": name, "text": name, "delivery": delivery}),
    );
}

fn wait_until_logged(hub: &Hub<'_>, id: &str, inputs: usize) {
    wait_for("the input", || (of_type(&hub.events(id), "input").len() == inputs).then_some(()));
}

fn queue(hub: &Hub<'_>, id: &str) -> Vec<String> {
    let queue = hub.get(&format!("sessions/{id}/queue"));
    queue["queue"].as_array().unwrap().iter().map(|queued| text(&queued["text"]).into()).collect()
}

fn users_texts(site: &Site) -> Vec<String> {
    let texts = texts(&site.model.last_request());
    texts
        .iter()
        .filter_map(|text| text.strip_prefix("user: "))
        .filter(|text| !text.starts_with("[Simplex]"))
        .map(String::from)
        .collect()
}

#[test]
fn a_message_steers_at_the_next_step_while_a_queued_one_waits_for_the_end() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([
        calls(&[("shell", json!({"command": UNTIL_GO})), ("glob", json!({"pattern": "*"}))]),
        say("one"),
        say("two"),
    ]);
    let id = hub.session("approve", "go");
    site.pids(1);
    send(&hub, &id, "later", "queue");
    send(&hub, &id, "left", "steer");
    wait_until_logged(&hub, &id, 3);
    site.write("work/go", "");
    assert_eq!(fields(&hub.finished(&id, 2), "steered", "input"), ["left"]);
    assert_eq!(last_text(&site.model.requests()[1]), "left");
    assert_eq!(users_texts(&site), ["go", "left", "later"]);
    hub.wait_for_status(&id, "idle");
}

#[test]
fn steering_that_arrives_during_the_final_answer_is_not_lost() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (release, released) = std::sync::mpsc::channel::<()>();
    site.model.will([
        Step::then(move |_| released.recv().map(|()| say("early")).unwrap()),
        say("amended"),
        say("alone"),
    ]);
    let id = hub.session("ask", "go");
    site.model.wait_for_requests(1);
    send(&hub, &id, "also", "steer");
    wait_until_logged(&hub, &id, 2);
    release.send(()).unwrap();
    hub.finished(&id, 1);
    send(&hub, &id, "idle", "steer");
    assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["amended", "alone"]);
}

#[test]
fn steering_ends_a_wait_for_a_job_and_not_the_job() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let wait = call("job", json!({"action": "wait", "id": 8}));
    site.model.will([call("shell", json!({"command": UNTIL_GO, "wait": 0})), wait, say("heard")]);
    let id = hub.session("approve", "go");
    wait_for("the wait", || (of_type(&hub.events(&id), "tool_started").len() == 2).then_some(()));
    send(&hub, &id, "listen", "steer");
    assert_has(&results(&hub.finished(&id, 1))[1], &["[job 8: running"]);
    assert!(last_text(&site.model.last_request()) == "listen" && is_alive(site.pids(1)[0]));
}

#[test]
fn an_interrupt_ends_the_run_goes_first_and_spares_background_jobs() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([
        call("shell", json!({"command": UNTIL_GO, "wait": 0})),
        shell(UNTIL_GO),
        say("a"),
        say("b"),
    ]);
    let id = hub.session("approve", "go");
    let pids = site.pids(2);
    send(&hub, &id, "later", "queue");
    send(&hub, &id, "now", "interrupt");
    assert_eq!(
        fields(&hub.finished(&id, 3), "run_finished", "outcome"),
        ["cancelled", "completed", "completed"]
    );
    assert_eq!(users_texts(&site), ["go", "now", "later"]);
    assert_eq!(pids.iter().filter(|&&pid| is_alive(pid)).count(), 1);
}

#[test]
fn the_queue_is_edited_and_survives_compaction_and_the_death_of_everything() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    hub.configure(json!({"worker": {"resume_after_crash": true, "auto_compact_threshold": 5000}}));
    site.model.will([
        shell(UNTIL_GO).using(6000),
        Step::Stall(""),
        say("resumed"),
        say("a"),
        say("c"),
    ]);
    let id = hub.session("approve", "go");
    site.pids(1);
    ["a", "b", "c"].iter().for_each(|name| send(&hub, &id, name, "queue"));
    let route = |name| format!("sessions/{id}/queue/{name}");
    hub.ok(Method::PATCH, &route("a"), json!({"text": "a, edited"}));
    hub.ok(Method::DELETE, &route("b"), Value::Null);
    assert_has(
        &hub.refused(Method::DELETE, &route("b"), Value::Null),
        &["404 That request is not in the queue"],
    );
    assert_has(
        &hub.refused(Method::PATCH, &route("a"), json!({"text": " "})),
        &["400 The message is empty"],
    );
    wait_until_logged(&hub, &id, 6);
    site.write("work/go", "");
    site.model.wait_for_requests(3);
    assert_eq!(queue(&hub, &id), ["a, edited", "c"]);
    let worker = hub.worker(&id);
    hub.kill();
    signal(worker, nix::sys::signal::Signal::SIGKILL);
    hub.restart();
    hub.finished(&id, 4);
    assert_eq!(
        (users_texts(&site), queue(&hub, &id)),
        (vec!["a, edited".into(), "c".into()], vec![])
    );
}

#[test]
fn what_is_withdrawn_from_a_stopped_session_never_runs() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([Step::Stall(""), say("b")]);
    let id = hub.session("ask", "go");
    ["withdrawn", "b"].iter().for_each(|name| send(&hub, &id, name, "queue"));
    wait_until_logged(&hub, &id, 3);
    site.model.wait_for_requests(1);
    hub.tell(&id, "stop");
    hub.ok(Method::DELETE, &format!("sessions/{id}/queue/withdrawn"), Value::Null);
    hub.ok(Method::PATCH, &format!("sessions/{id}/queue/b"), json!({"text": "better"}));
    assert_eq!(
        (&hub.get(&format!("sessions/{id}"))["status"], queue(&hub, &id)),
        (&json!("stopped"), vec!["better".into()])
    );
    hub.ok(Method::PUT, &format!("sessions/{id}/pins/4"), Value::Null);
    assert_eq!(
        hub.post(&format!("sessions/{id}/model"), json!({"provider": "p", "model": "other"}))["status"],
        "stopped"
    );
    hub.tell(&id, "start");
    hub.finished(&id, 2);
    hub.wait_for_status(&id, "idle");
    assert_eq!(users_texts(&site), ["go", "better"]);
    assert_eq!(site.model.last_request()["model"], "other");

    let inputs = hub
        .events(&id)
        .into_iter()
        .filter(|event| event["text"] == "withdrawn" || event["text"] == "better");
    let fetches = inputs.map(|event| call("history_fetch", json!({"event": event["seq"]})));
    let searches =
        ["withdrawn", "better"].map(|query| call("history_search", json!({"query": query})));
    site.model.will(fetches.chain(searches).chain([say("done")]));
    hub.say(&id, "look");
    let found: Vec<_> =
        results(&hub.finished(&id, 3)).iter().map(|result| result.contains("the user")).collect();
    assert_eq!(found, [false, true, false, true]);
}

#[test]
fn a_silent_job_costs_no_model_call_until_it_ends_and_then_wakes_the_agent_once() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([
        call("shell", json!({"command": UNTIL_GO, "wait": 0})),
        say("waiting"),
        say("it has ended"),
        say("more"),
    ]);
    let id = hub.session("approve", "go");
    hub.finished(&id, 1);
    hub.wait_for_status(&id, "idle");
    assert_eq!(site.model.requests().len(), 2);
    site.write("work/go", "");
    hub.finished(&id, 2);
    assert_has(last_text(&site.model.last_request()), &["has ended (exit status 0)"]);
    hub.say(&id, "and?");
    assert_eq!(fields(&hub.finished(&id, 3), "input", "kind"), ["message", "wake", "message"]);
}

#[test]
fn a_job_that_ends_before_a_queued_compaction_still_wakes_the_agent() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (release, released) = std::sync::mpsc::channel::<()>();
    let answer = Step::then(move |_| released.recv().map(|()| say("waiting")).unwrap());
    site.model.will([
        call("shell", json!({"command": UNTIL_GO, "wait": 0})),
        answer,
        say("it has ended"),
    ]);
    let id = hub.session("approve", "go");
    site.model.wait_for_requests(2);
    site.write("work/go", "");
    wait_until_dead(&site.pids(1));
    hub.tell(&id, "compact");
    wait_until_logged(&hub, &id, 2);
    release.send(()).unwrap();
    assert_eq!(
        fields(&hub.finished(&id, 3), "run_finished", "text"),
        ["waiting", "", "it has ended"]
    );
}

#[test]
fn a_job_wakes_nobody_if_the_user_ends_it_or_the_last_run_did_not_complete() {
    for has_failed in [false, true] {
        let site = Site::new();
        let hub = Hub::start(&site);
        let ending = if has_failed { Step::error(402, "No funds") } else { say("waiting") };
        site.model.will([
            call("shell", json!({"command": UNTIL_GO, "wait": 0})),
            ending,
            say("next"),
        ]);
        let id = hub.session("approve", "go");
        hub.finished(&id, 1);
        if has_failed {
            site.write("work/go", "")
        } else {
            drop(hub.tell(&id, "stop-jobs"))
        }
        wait_for("its end", || of_type(&hub.events(&id), "job_ended").first().map(drop));
        hub.say(&id, "and?");
        assert!(!fields(&hub.finished(&id, 2), "input", "kind").contains(&"wake"));
    }
}
