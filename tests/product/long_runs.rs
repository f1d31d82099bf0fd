//! Long runs in small windows: nothing overflows, and nothing that matters is forgotten.

use crate::support::*;

const RULE: &str = "Never touch the folder vendor/, whatever happens.";
const TASK: &str = "Count every crate of pears in the warehouse.";

fn with_window(plugin: &str, claimed: u64, real: u64) -> Site {
    let site = Site::with(json!({
        "providers": {"p": {"plugin": plugin, "context_window": claimed}},
        "worker": {"auto_compact_threshold": "75%", "max_auto_compactions": 100},
    }));
    site.model.count_tokens(real);
    site
}

fn printing(step: usize, lines: usize) -> Step {
    shell(&format!("yes 'crate {step} holds some pears' | head -{lines}"))
}

fn count(events: &[Value], kind: &str) -> usize {
    of_type(events, kind).len()
}

fn fact(number: usize) -> (String, String) {
    let name = match number % 4 {
        0 => format!("DB_PORT_{number}"),
        1 => format!("src/module{number}/lib.rs"),
        2 => format!("parseHeader{number}"),
        _ => format!("第{number}号仓库"),
    };
    (name, format!("value-{:x}", number * 7919 + 4096))
}

fn marathon(steps: usize, facts: usize) {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.post("providers", json!({"provider": "server", "base_url": site.model.url, "model": "m", "context_window": 16_384}));
    site.model.count_tokens(16_384);
    site.model.forget();
    site.model.will([say("Understood.")]);
    let id = hub.create(json!({"launch": "local", "worker": "server", "approval": "approve", "workspace": site.path("work"), "prompt": RULE}));
    hub.finished(&id, 1);
    for (number, (name, value)) in (0..facts).map(fact).enumerate() {
        site.write(
            format!("work/{number}"),
            format!("{0}\n{name} is {value}\n{0}", "noise ".repeat(100)),
        );
    }
    site.model.reject(|messages| {
        let sent = messages.to_string();
        (!sent.contains(RULE) || !sent.contains(TASK)).then_some("the task or the rule is missing")
    });
    let mut script = (0..steps)
        .map(move |n| {
            if n % (steps / facts) == 0 {
                shell(&format!("cat {}", n / (steps / facts)))
            } else {
                printing(n, 20 + n % 7 * 25)
            }
        })
        .chain((0..facts).map(|number| call("history_search", json!({"query": fact(number).0}))));
    site.model.always(move |_| script.next().unwrap_or_else(|| say("done")));
    hub.say(&id, TASK);
    wait_long_for("the run", 10 * DEADLINE, || {
        (hub.get(&format!("sessions/{id}"))["status"] != "running").then_some(())
    });
    let events = hub.events(&id);
    assert_eq!(
        fields(&events, "run_finished", "text"),
        ["Understood.", "done"],
        "{:?}",
        events.last()
    );
    assert_eq!((site.model.faults(), count(&events, "retry")), (vec![], 0));
    assert!(
        (1..=steps / 100).contains(&count(&events, "compacted")),
        "{}",
        count(&events, "compacted")
    );
    for (number, found) in fields(&events, "tool_result", "text")[steps..].iter().enumerate() {
        let (name, value) = fact(number);
        assert_eq!(found.lines().nth(3), Some(&*format!("{name} is {value}")), "{found}");
    }
}

#[test]
fn hundreds_of_steps_in_16k_keep_the_task_and_the_rule_and_every_fact_is_found() {
    marathon(400, 20);
}

#[test]
#[ignore = "slow without optimisation"]
fn five_thousand_steps_in_16k_keep_the_task_and_the_rule_and_every_fact_is_found() {
    marathon(5000, 100);
}

#[test]
fn no_request_overflows_in_any_format_window_or_mix_of_steps() {
    let seeds = std::env::var("SIMPLEX_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        let (window, reports) = ([4096, 8192, 16_384][seed % 3], rng.bool());
        let site = with_window(PLUGINS[seed % 4], window, window);
        site.write("work/digits", "1234567890 ".repeat(9).replace("0 1", "0\n1").repeat(500));
        site.write("work/words", "the quick brown fox jumps over it\n".repeat(2000));
        site.write("work/kanji", "日本語の文章です。\n".repeat(2000));
        site.model.will_summarise(
            (0..100).map(|n| say(&"A long and useless summary. ".repeat(n % 3 * 40 + 1))),
        );
        let mut steps = 0;
        site.model.always(move |_| {
            let reads = (0..*rng.choice(&[1, 1, 1, 2, 9]).unwrap()).map(|_| {
                let path = rng.choice(["digits", "words", "kanji"]).unwrap();
                ("read_file", json!({"path": path, "limit": rng.usize(1..400)}))
            });
            let reads: Vec<_> = reads.collect();
            steps += 1;
            let step = if steps % 15 == 0 { say("done") } else { calls(&reads) };
            step.thinking(&"Let me think. ".repeat(rng.usize(..20))).using(reports.into())
        });
        for turn in [RULE, TASK, "And again."] {
            let run = site.ask(turn);
            assert_eq!(
                (run.status, site.model.faults()),
                (Some(0), vec![]),
                "seed {seed}: {}",
                run.ending()
            );
        }
        let received = site.model.received();
        assert!(
            received
                .iter()
                .all(|request| request.raw.contains(RULE) || request.raw.contains("next part")),
            "seed {seed}"
        );
    }
}

#[test]
fn a_long_task_the_plan_and_a_running_job_are_in_every_request_after_them() {
    for (window, padding) in [(4096, 45), (16_384, 450)] {
        let site = with_window("chat-completions", window, window);
        let task = format!("{0}{RULE}{0}", "Some more of the task. ".repeat(padding));
        site.model.will_summarise((0..100).map(|_| say(&"Useless. ".repeat(300))));
        site.model.will([
            call("plan", json!({"steps": [{"step": "Weigh the pears"}]})),
            call("shell", json!({"command": "sleep 600", "wait": 0})),
        ]);
        site.model.will(
            (0..80)
                .map(|n| printing(n, window as usize / 200).thinking("Hm."))
                .chain([say("done")]),
        );
        let events = site.ask(&task).completed().events;
        let job = format!("ob {}: ", of_type(&events, "job_started")[0]["job"]);
        for request in &site.model.received()[2..] {
            assert_has(&request.raw, &[&task, "Weigh the pears", &job]);
        }
        assert!(count(&events, "trimmed") > 3 && site.model.faults().is_empty());
    }
}

#[test]
fn in_the_smallest_window_no_shape_of_step_fails_the_run_or_hides_its_result() {
    let shapes: [fn(usize) -> Step; 3] = [
        |n| printing(n, 30).thinking(&"Let me think about it. ".repeat(300)),
        |n| shell(&format!("echo crate {n} holds; # {}", "a long script ".repeat(600))),
        |n| {
            calls(&vec![
                ("shell", json!({"command": format!("yes crate {n} holds | head -99")}));
                14 + n
            ])
        },
    ];
    for shape in shapes {
        let site = with_window("chat-completions", 4096, 4096);
        site.model.will((0..12).map(shape).chain([say("done")]));
        site.ask(TASK).completed();
        let mut replies = site.model.requests();
        replies.retain(|request| !last_text(request).contains("handoff summary"));
        replies[1..].iter().zip(0..).for_each(|(request, n)| {
            assert!(
                last_text(request).contains(&format!("crate {n} holds"))
                    || last_text(request).contains("history_fetch"),
                "{request}"
            );
        });
        assert_eq!(site.model.faults(), [""; 0]);
    }
}

#[test]
fn a_window_of_a_million_is_trimmed_once_and_needs_no_summary() {
    let site = with_window("chat-completions", 1_000_000, 1_000_000);
    site.model.forget();
    site.write("work/words", "the quick brown fox jumps over it\n".repeat(2000));
    site.model.will(
        (0..8)
            .map(|_| calls(&vec![("read_file", json!({"path": "words"})); 16]))
            .chain([say("done")]),
    );
    let events = site.ask("go").completed().events;
    assert_eq!(
        (count(&events, "trimmed"), count(&events, "compacted"), site.model.faults()),
        (1, 0, vec![])
    );
}

#[test]
fn dropping_old_output_costs_no_call_and_no_attempt_and_survives_a_restart() {
    let site = Site::with(json!({
        "providers": {"p": {"plugin": "anthropic", "context_window": 16_384}},
        "worker": {"auto_compact_threshold": "75%", "max_auto_compactions": 0},
    }));
    site.model.count_tokens(16_384);
    site.model
        .will((0..30).map(|n| printing(n, 100).thinking("Hm.")).chain([say("done"), say("more")]));
    let events = site.ask(TASK).completed().events;
    assert!((1..5).contains(&count(&events, "trimmed")) && site.model.requests().len() == 31);
    site.ask("and?").completed();
    let bodies: Vec<_> =
        site.model.received().iter().map(|request| without_markers(&request.raw)).collect();
    let resets =
        bodies.windows(2).filter(|pair| !pair[1].starts_with(pair[0].strip_suffix("]}").unwrap()));
    assert_eq!((resets.count(), site.model.faults()), (count(&events, "trimmed"), vec![]));
    assert_has(
        &bodies[31],
        &["#9 shell yes 'crate 0 holds", &"crate 29 holds some pears\\n".repeat(100), "signed-by"],
    );
}

#[test]
fn a_batch_of_one_and_a_half_windows_stays_whole_and_points_to_what_is_cut() {
    let site = with_window("chat-completions", 16_384, 16_384);
    site.write("work/words", "the quick brown fox jumps over it\n".repeat(2000));
    site.model.will([calls(&vec![("read_file", json!({"path": "words"})); 12]), say("done")]);
    site.ask(TASK).completed();
    let results: Vec<_> = texts(&site.model.last_request())
        .into_iter()
        .filter(|text| text.starts_with("tool: "))
        .collect();
    assert!(results.len() == 12 && results.iter().all(|result| result.contains("history_fetch")));
    assert_eq!(site.model.faults(), [""; 0]);
}

#[test]
fn a_window_half_as_large_as_configured_is_learnt_from_one_refusal_and_remembered() {
    for names_it in [true, false] {
        let site = with_window("chat-completions", 32_768, if names_it { 16_384 } else { 99_999 });
        if !names_it {
            site.model.limit_window(60_000, "prompt too long");
        }
        let mut refusals = 0;
        for _ in 0..2 {
            site.model.will((0..40).map(|n| printing(n, 100)).chain([say("done")]));
            let events = site.ask(TASK).completed().events;
            refusals += of_type(&events, "model_in_use")
                .iter()
                .filter(|e| e["learned_window"].is_u64())
                .count();
        }
        assert_eq!((refusals, site.model.requests().len()), (1, 83));
    }
}

#[test]
fn a_reply_that_the_full_window_cuts_off_goes_on_after_compaction() {
    let site = Site::with(
        json!({"providers": {"p": {"context_window": 8000}}, "worker": {"auto_compact_threshold": "75%"}}),
    );
    site.model.will([
        Step::Reply(json!({"content": "The first half"}), "length", 7990),
        say("and the rest"),
    ]);
    assert_eq!(site.ask("go").completed().ending()["text"], "and the rest");
}
