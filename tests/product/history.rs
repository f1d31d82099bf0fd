//! What goes back to each provider, whatever happened in the session.

use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering},
};

use nix::sys::signal::Signal;

use crate::support::*;

/// Each provider's name is also its model's.
const PROVIDERS: [(&str, &str); 8] = [
    ("p", "chat-completions"),
    ("mistral", "chat-completions"),
    ("deepseek-x", "deepseek"),
    ("gpt", "openai"),
    ("claude", "anthropic"),
    ("other-claude", "anthropic"),
    ("gemini", "google"),
    ("other-gemini", "google"),
];

fn odd_call(rng: &mut fastrand::Rng, request: &Value) -> Value {
    // A provider takes its own ids back, and no other takes these.
    let own = match request["model"].as_str() {
        Some("mistral") => format!("{:09}", rng.u32(..1_000_000_000)),
        Some("claude" | "gpt") => format!("toolu_{:050}", rng.u64(..)),
        _ => format!("call-{}", rng.u64(..)),
    };
    let id = rng.choice([json!(own), json!(own), json!("repeated1"), Value::Null]).unwrap();
    let long = "n".repeat(90);
    let (name, arguments) = *rng
        .choice(&[
            ("shell", r#"{"command": "true"}"#),
            ("glob", r#"{"pattern": "*"}"#),
            ("read_file", r#"{"path": "a.png"}"#),
            ("read_file", r#"{"path": "blank"}"#),
            ("shell", r#"{"command": "sleep 0.01 &"}"#),
            ("shell", r#"{"command": "tr"#),
            ("shell", "[1]"),
            ("9 no.such/töol", ""),
            (&long, "{}"),
            ("", "{}"),
        ])
        .unwrap();
    json!({"id": id, "function": {"name": name, "arguments": arguments}})
}

fn odd_step(rng: &mut fastrand::Rng, request: &Value, keeper: i32) -> Step {
    let mut delta = json!({});
    if rng.bool() {
        delta["reasoning_content"] = rng.choice(["", "Hm."]).into();
    }
    if rng.bool() {
        delta["content"] = rng.choice(["", " \n", "Text. ", "Text"]).into();
    }
    if rng.usize(..3) > 0 {
        let calls = (0..rng.usize(1..4)).map(|index| {
            let mut call = odd_call(rng, request);
            call["index"] = index.into();
            call
        });
        delta["tool_calls"] = calls.collect();
    }
    let during_a_call = |signal: &str, pid| {
        let command = format!("kill -{signal} {pid}; sleep 60");
        let Step::Reply(mut both, ..) = calls(&[
            ("shell", json!({"command": command, "rights": "full"})),
            ("glob", json!({"pattern": "*"})),
        ]) else {
            unreachable!()
        };
        (0..2).for_each(|at| both["tool_calls"][at]["id"] = Value::Null);
        Step::Reply(both, "tool_calls", 100).thinking("Risky.")
    };
    match rng.usize(..24) {
        0 => Step::error(402, "No funds"),
        1 => Step::error(500, "Down"),
        2 => Step::Raw(200, "", String::new()),
        3 => during_a_call("KILL", only_child(keeper)),
        4 => during_a_call("INT", keeper),
        5 | 6 => {
            let (pid, how) = rng
                .choice([(keeper, Signal::SIGINT), (only_child(keeper), Signal::SIGKILL)])
                .unwrap();
            // Now and then, the text arrives first.
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(3));
                signal(pid, how);
            });
            Step::Stall("Half an ")
        }
        7 => Step::Reply(delta, "length", 100),
        8 => Step::Reply(delta, "content_filter", 100),
        9 => Step::Reply(delta, "stop", 9000),
        _ => Step::Reply(delta, "stop", 100),
    }
}

#[test]
fn every_request_is_valid_after_any_cancels_crashes_odd_replies_and_switches() {
    let seeds = std::env::var("SIMPLEX_SEEDS").map_or(4, |count| count.parse().unwrap());
    let mut exercised = std::collections::BTreeSet::new();
    for seed in 0..seeds {
        let (site, mut rng) = (Site::new(), fastrand::Rng::with_seed(seed));
        let providers = PROVIDERS.iter().enumerate().map(|(at, (name, plugin))| {
            let next = PROVIDERS[(at + rng.usize(1..PROVIDERS.len())) % PROVIDERS.len()].0;
            let changes = json!({"fallbacks": [next], "retry": {"max_attempts": 0}, "context_window": 99_999});
            (name.to_string(), site.provider(plugin, name, changes))
        });
        let worker = json!({"auto_compact_threshold": 9000});
        site.configure(json!({"providers": providers.collect::<Value>(), "worker": worker}));
        site.write("work/a.png", png(8, 8));
        site.write("work/blank", " \n");
        let keeper = Arc::new(AtomicI32::new(0));
        let (current, mut dice) = (keeper.clone(), rng.fork());
        site.model.always(move |request| {
            let keeper = wait_for("its process", || {
                Some(current.load(Ordering::SeqCst)).filter(|&pid| pid > 0)
            });
            odd_step(&mut dice, request, keeper)
        });
        for _ in 0..50 {
            let prompt = *rng
                .choice(&[
                    &["go"][..],
                    &["go"],
                    &["go"],
                    &["go"],
                    &["/continue"],
                    &["-i", "a.png", "see"],
                ])
                .unwrap();
            let prompt = if rng.usize(..20) == 0 { &["/compact"] } else { prompt };
            let flags =
                ["-s", "s", "--approval", "approve", "-m", rng.choice(PROVIDERS).unwrap().0];
            let running = Running::start(&mut site.worker(&[&flags, prompt].concat()));
            keeper.store(running.pid(), Ordering::SeqCst);
            let run = running.finish();
            keeper.store(0, Ordering::SeqCst);
            assert!(run.status != Some(2) && !run.stderr.contains("panicked"), "{}", run.stderr);
            assert_eq!(site.model.faults(), [""; 0], "seed {seed}");
        }
        let long = site.model.received().into_iter().filter(|request| request.list().len() > 5);
        exercised.extend(long.map(|request| request.model().to_string()));
    }
    assert_eq!(exercised.len(), PROVIDERS.len(), "only {exercised:?} saw a long history");
}

#[test]
fn over_200_steps_and_a_crash_each_request_extends_the_one_before() {
    for plugin in PLUGINS {
        let site = Site::with(json!({"providers": {"p": {"plugin": plugin}}}));
        let step = |n: usize| match n % 50 {
            7 => {
                calls(&[("glob", json!({"pattern": "*"})), ("read_file", json!({"path": "a.png"}))])
            }
            _ => call("glob", json!({"pattern": format!("é{n}")})).thinking(&format!("Step {n}.")),
        };
        site.write("work/a.png", png(8, 8));
        site.model.will((0..100).map(step).chain([Step::Stall("")]));
        let running = site.start("go");
        site.model.wait_for_requests(101);
        signal(only_child(running.pid()), Signal::SIGKILL);
        running.finish();
        site.model.will((100..200).map(step).chain([say("done").thinking("So."), say("more")]));
        site.ask("/continue").completed();
        site.ask("and?").completed();
        let received = site.model.received();
        let bodies: Vec<_> = received.iter().map(|request| without_markers(&request.raw)).collect();
        assert_eq!((bodies.len(), site.model.faults()), (203, vec![]));
        for pair in bodies.windows(2) {
            assert!(
                pair[1].starts_with(pair[0].strip_suffix("]}").unwrap()),
                "{plugin}: {}",
                pair[1]
            );
        }
        let signed = if plugin == "chat-completions" { "reasoning_content" } else { "signed-by-m" };
        let expected = if plugin == "google" { 201 } else { 197 };
        assert_eq!(bodies[202].matches(signed).count(), expected, "{plugin}");
    }
}

#[test]
fn anthropics_cache_is_marked_at_the_prompt_the_last_request_and_this_one() {
    let site = Site::with(json!({"providers": {"p": {"plugin": "anthropic"}}}));
    site.results_of([shell("true"), calls(&vec![("glob", json!({"pattern": "*"})); 25])]);
    let request = site.model.last_request();
    let marked = |blocks: &Value| -> Vec<_> {
        let blocks = blocks.as_array().unwrap().iter().enumerate();
        blocks.filter(|(_, block)| block.get("cache_control").is_some()).map(|(at, _)| at).collect()
    };
    let messages: Vec<_> =
        request["messages"].as_array().unwrap().iter().map(|m| marked(&m["content"])).collect();
    assert_eq!(marked(&request["system"]), [0]);
    assert_eq!(messages, [vec![], vec![], vec![0], vec![], vec![24]]);
}

#[test]
fn reasoning_goes_only_to_the_model_that_made_it_and_is_there_when_that_one_returns() {
    for plugin in PLUGINS {
        let site = Site::with(json!({"providers": {"p": {"plugin": plugin}}}));
        site.results_of([shell("true").thinking("Private.")]);
        let has_it = |model: &str| {
            site.model.will([say("done")]);
            site.ask_with(&["-m", model, "go"]).completed();
            let request = site.model.received().pop().unwrap();
            (
                request.model().to_owned(),
                request.raw.contains("signed-by-m-") || request.raw.contains("Private."),
            )
        };
        assert_eq!(
            [has_it("p/other"), has_it("p")],
            [("other".into(), false), ("m".into(), true)],
            "{plugin}"
        );
        let elsewhere = Model::start();
        site.configure(json!({"providers": {"p": {"plugin": plugin, "endpoint": {"base_url": elsewhere.url}}}}));
        elsewhere.will([say("done")]);
        site.ask("go").completed();
        let sent = elsewhere.received().remove(0).raw;
        assert!(!sent.contains("signed-by") && !sent.contains("Private."), "{plugin}");
    }
}

#[test]
fn reasoning_that_masking_has_spoilt_is_left_out_for_good() {
    let key = "sk-that-the-model-thought-of";
    let site = Site::with(
        json!({"providers": {"p": {"plugin": "anthropic", "endpoint": {"auth": {"api_key": key}}}}}),
    );
    site.model.will([
        shell("true").thinking(key),
        shell("true").thinking("Fine."),
        say("done"),
        say("more"),
    ]);
    assert_eq!(
        fields(&site.ask("go").completed().events, "amended", "amendment"),
        ["drop_reasoning"]
    );
    site.ask("again").completed();
    assert_eq!(site.model.faults().len(), 1);
    assert_eq!(site.model.received().pop().unwrap().raw.matches("signed-by").count(), 1);
}
