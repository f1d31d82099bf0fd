//! Kills Hubs, workers and streams at random while messages flow, and then checks the promises.
//!
//! `SIMPLEX_FAULTS` and `SIMPLEX_SEED` set the number of faults and their order. The timing between
//! processes is not repeatable.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;
use reqwest::Method;

use crate::support::*;

/// Runs the command on this machine, so that there is a stream to cut and no sshd to need.
const SSH_STAND_IN: &str = "#!/bin/sh\nfor command; do :; done\nexec sh -c \"$command\"";

/// Two commands and an answer. Each command is one of a kind, and starts a daemon that only Simplex can end.
fn agent(request: &Value) -> Step {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let step =
        match texts(request).iter().rev().take(3).filter(|text| text.starts_with("tool")).count() {
            2 => say("done"),
            _ => {
                let command = format!(
                    "echo {} >> ran; setsid sleep 601 & wait",
                    NEXT.fetch_add(1, Ordering::Relaxed)
                );
                call("shell", json!({"command": command, "timeout": 0.04}))
            }
        };
    step.using(request["messages"].to_string().len() as u64 / 3)
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Returns whether there was anything to kill.
fn strike(hub: &mut Hub, fault: &str, id: &str) -> bool {
    let victim = match fault {
        "hub" => {
            hub.restart();
            return true;
        }
        "stream" => processes_with(&format!("attach\0--id\0{id}")).pop(),
        "worker" => hub.keeper(id).and_then(|keeper| children(keeper).into_iter().min()),
        "keeper" => hub.keeper(id),
        _ => hub.keeper(id).map(|keeper| -keeper),
    };
    victim.inspect(|&pid| try_signal(pid, Signal::SIGKILL)).is_some()
}

#[test]
fn nothing_is_lost_doubled_or_left_behind() {
    let (faults, mut rng) =
        (setting("SIMPLEX_FAULTS", 60), fastrand::Rng::with_seed(setting("SIMPLEX_SEED", 1)));
    let site = Site::new();
    site.install_script("ssh", SSH_STAND_IN);
    site.model.always(agent);
    let path = format!("{}:/usr/bin:/bin", site.path("bin").display());
    let mut hub = Hub::with_env(&site, &[("PATH", &path)]);
    let worker = json!({"resume_after_crash": true, "auto_compact_threshold": 3000});
    let mut ids = Vec::new();
    for (kind, backend, relays) in
        [("local", "sqlite", false), ("ssh", "sqlite", false), ("ssh", "json", true)]
    {
        let target = json!({"kind": kind, "host": if kind == "ssh" { "here" } else { "" }});
        let management = json!({"target": target, "executable": site.executable, "root": hub.root(), "relayModel": relays});
        site.write("hub/configs/launch/local.jsonc", json!({"management": management}).to_string());
        hub.configure(json!({"worker": worker, "persistence": {"backend": backend}}));
        ids.push(hub.session("approve", "first"));
        hub.finished(ids.last().unwrap(), 1);
    }

    let mut sent = vec![vec!["first".to_owned()]; ids.len()];
    let mut struck = BTreeMap::<_, u64>::new();
    for number in 0.. {
        if struck.values().sum::<u64>() == faults {
            break;
        }
        let (to, message) = (rng.usize(..ids.len()), format!("m{number}"));
        let (route, body) =
            (format!("sessions/{}/messages", ids[to]), json!({"text": message, "id": message}));
        // The fault may fall before, during or after the message's acknowledgement.
        let request = hub.request(Method::POST, &route).body(body.to_string());
        let sending =
            thread::spawn(|| request.send().is_ok_and(|response| response.status() == 200));
        let longest = if rng.bool() { 5_000 } else { 200_000 };
        thread::sleep(Duration::from_micros(rng.u64(..longest)));
        let fault = rng
            .choice(["hub", "hub", "stream", "stream", "stream", "worker", "keeper", "both"])
            .unwrap();
        let victim = if rng.bool() { to } else { rng.usize(..ids.len()) };
        *struck.entry(fault).or_default() += u64::from(strike(&mut hub, fault, &ids[victim]));
        if !sending.join().unwrap() {
            wait_for("room in the queue", || {
                (hub.call(Method::POST, &route, &body).0 == 200).then_some(())
            });
        }
        sent[to].push(message);
    }

    let (mut events_in_all, mut started) = (0, 0);
    for (id, mut sent) in ids.iter().zip(sent) {
        hub.post(&format!("sessions/{id}/messages"), json!({"text": "last", "id": "last"}));
        sent.push("last".into());
        let has_ended =
            |events: &Vec<Value>| fields(events, "run_finished", "input").contains(&"last");
        wait_for("the last message", || Some(hub.events(id)).filter(has_ended));
        // A worker that was still dying may have parked that one.
        let next =
            text(&hub.post(&format!("sessions/{id}/messages"), json!({"text": "after"}))["id"])
                .to_owned();
        sent.push("after".into());
        let events = wait_for("the end", || {
            Some(hub.events(id))
                .filter(|all| fields(all, "run_finished", "input").contains(&&*next))
        });
        assert_eq!(fields(&events, "run_finished", "text").pop(), Some("done"));

        let messages =
            of_type(&events, "input").into_iter().filter_map(|input| input["text"].as_str());
        assert_eq!(messages.collect::<Vec<_>>(), sent);
        let runs = fields(&events, "run_started", "input");
        assert_eq!(
            (&runs, runs.len()),
            (&fields(&events, "run_finished", "input"), of_type(&events, "input").len())
        );
        assert_eq!(site.manage(&hub.root(), &["export", "--id", id]), json!({"events": events}));
        assert!(!fields(&events, "run_finished", "outcome").contains(&"failed"));
        (events_in_all, started) =
            (events_in_all + events.len(), started + of_type(&events, "tool_started").len());
    }
    let ran = site.read("work/ran");
    assert!(
        ran.lines().collect::<BTreeSet<_>>().len() == ran.lines().count()
            && ran.lines().count() <= started
    );
    let is_ours = |pid: &i32| {
        fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == site.path("work"))
    };
    assert_eq!(
        processes_with("sleep\x00601").into_iter().filter(is_ours).collect::<Vec<_>>(),
        [0; 0]
    );
    println!(
        "faults {struck:?}; {events_in_all} events; {started} commands started, {} ran",
        ran.lines().count()
    );
}
