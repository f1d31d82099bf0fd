//! Manual and automatic compaction.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

const TOO_LONG: &str = "This model's maximum context length is exceeded.";

fn with_worker(worker: Value) -> Site {
    let site = Site::new();
    site.configure(json!({"worker": worker}));
    site
}

fn system(request: &Value) -> &str {
    text(&request["messages"][0]["content"])
}

fn full() -> Step {
    shell("true").using(5000)
}

#[test]
fn past_the_threshold_the_task_goes_on_from_a_summary() {
    let site = with_worker(json!({"auto_compact_threshold": 5000}));
    site.model.will([shell("echo early"), full(), shell("true"), say("done")]);
    let run = site.ask("the task").completed();
    let [first, _, summary, resumed, _] = &site.model.requests()[..] else {
        panic!("not five requests")
    };
    assert_has(&texts(summary).concat(), &["the task", "early", "User's rules"]);
    assert!(
        system(resumed).starts_with(system(first))
            && system(resumed).ends_with("memory.md:\n\nSUMMARY")
    );
    let resumption = &texts(resumed)[0];
    assert_has(resumption, &["user: [Simplex] ", "open request:\n\nthe task"]);
    assert_eq!(site.read(site.in_session("memory.md")), "SUMMARY");
    assert_eq!(fields(&run.events, "compacted", "trigger"), ["threshold"]);
    assert_eq!(run.ending()["usage"], json!({"input": 5400, "output": 50, "cached": 0}));
}

#[test]
fn a_final_answer_completes_and_the_next_message_survives_its_compaction() {
    let site = with_worker(json!({"auto_compact_threshold": 5000}));
    site.model.will([say("first answer").using(9000), say("second answer")]);
    assert!(of_type(&site.ask("one").completed().events, "compaction_started").is_empty());
    site.ask("two").completed();
    let requests = site.model.requests();
    assert_eq!(texts(&requests[1])[..2], ["user: one", "assistant: first answer"]);
    let after = texts(&requests[2]);
    assert!(after[0].ends_with("do not redo that work:\n\n[#4, done] one"), "{after:?}");
    assert_eq!(after[1..], ["assistant: first answer", "user: two"]);
}

#[test]
fn no_threshold_means_no_compaction_and_a_percentage_is_of_the_window() {
    for (threshold, compactions) in
        [(Value::Null, 0), (json!(0), 0), (json!("53%"), 0), (json!("50%"), 1)]
    {
        let site = Site::new();
        site.configure(json!({"providers": {"p": {"context_window": 10000}}, "worker": {"auto_compact_threshold": threshold}}));
        site.model.will([full(), say("done")]);
        assert_eq!(
            of_type(&site.ask("go").completed().events, "compacted").len(),
            compactions,
            "{threshold}"
        );
    }
}

#[test]
fn the_exchange_cap_is_a_fallback_and_each_request_has_its_own_attempts() {
    let site = with_worker(
        json!({"auto_compact_threshold": 99999, "max_exchanges": 2, "max_auto_compactions": 2}),
    );
    site.model.will((0..8).map(|_| shell("true")).chain([say("done")]));
    let run = site.ask("go").exits(3);
    assert_eq!(fields(&run.events, "compacted", "trigger"), ["exchange_cap"; 2]);
    assert_has(&run.error(), &["`worker.max_auto_compactions` (2)"]);
    assert_eq!(of_type(&site.ask("/continue").completed().events, "compacted").len(), 1);
}

#[test]
fn an_immediate_retrigger_fails_instead_of_looping() {
    let site = with_worker(json!({"auto_compact_threshold": 5000}));
    site.model.will([full(), full()]);
    let run = site.ask("go").exits(1);
    assert_has(&run.error(), &["compaction: ", "immediately", "`worker.auto_compact_threshold`"]);
    assert_eq!(site.model.requests().len(), 3);
}

#[test]
fn a_blank_or_failed_summary_ends_the_request_and_keeps_the_history() {
    let cut_short = Step::Reply(json!({"content": "## Requ"}), "length", 1);
    for summary in [cut_short, say(" \n"), Step::error(400, "no")] {
        let site = with_worker(json!({"auto_compact_threshold": 5000}));
        site.model.will([full(), say("done")]);
        site.model.will_summarise([summary]);
        assert_has(
            &site.ask("the task").exits(1).error(),
            &["Compaction failed, and the history is unchanged."],
        );
        assert_eq!(site.model.requests().len(), 2);
        assert!(!site.in_session("memory.md").exists() && !site.path("work/ran").exists());
        site.configure(json!({}));
        site.ask("/continue").completed();
        assert_eq!(
            texts(&site.model.last_request())[..3],
            ["user: the task", "assistant: ", "tool: [exit status 0]"]
        );
    }
}

#[test]
fn a_model_that_calls_a_tool_instead_is_asked_again_without_tools() {
    let site = with_worker(json!({"auto_compact_threshold": 5000}));
    site.model.will([full(), say("done")]);
    site.model.will_summarise([shell("touch ran")]);
    assert_eq!(fields(&site.ask("go").completed().events, "compacted", "summary"), ["SUMMARY"]);
    let has_tools: Vec<_> =
        site.model.requests().iter().map(|r| r.get("tools").is_some()).collect();
    assert_eq!(has_tools, [true, true, false, true]);
    assert!(!site.path("work/ran").exists());
}

#[test]
fn cancel_stops_the_summary_too() {
    let site = with_worker(json!({"auto_compact_threshold": 5000}));
    site.model.will([full()]);
    site.model.will_summarise([Step::Stall("half a summary")]);
    let running = site.start("go");
    site.model.wait_for_requests(2);
    signal(running.pid(), Signal::SIGINT);
    let run = running.finish().exits(130);
    assert!(of_type(&run.events, "compacted").is_empty() && !run.stdout.contains("half a summary"));
}

#[test]
fn after_a_manual_compaction_and_a_restart_continue_resumes_from_memory() {
    let site = Site::new();
    site.model.will([say("answer"), say("resumed")]);
    site.ask("one").completed();
    assert_eq!(
        fields(&site.ask("/compact").completed().events, "compacted", "trigger"),
        ["manual"]
    );
    assert_has(last_text(&site.model.last_request()), &["handoff summary of this conversation"]);
    assert_eq!(site.ask("/compact").completed().ending()["text"], "There is nothing to compact.");
    assert_eq!(site.model.requests().len(), 2);

    fs::remove_file(site.in_session("memory.md")).unwrap();
    site.ask("/continue").completed();
    let request = site.model.last_request();
    assert!(system(&request).ends_with("SUMMARY") && last_text(&request).contains("continue"));
    assert_eq!(site.read(site.in_session("memory.md")), "SUMMARY");
}

#[test]
fn an_oversized_summary_is_whole_in_its_file_and_bounded_in_the_prompt() {
    let site = Site::new();
    let summary = "é".repeat(50_000);
    site.model.will([say(&"x".repeat(200_000)), say("done")]);
    site.model.will_summarise([say(&summary)]);
    for prompt in ["one", "/compact", "two"] {
        site.ask(prompt).completed();
    }
    let request = site.model.last_request();
    let memory = &system(&request)[system(&request).find("## Memory").unwrap()..];
    assert!((32_760..=32_768).contains(&memory.len()), "{}", memory.len());
    assert_has(memory, &["memory.md", "é\n[The summary is cut here.]"]);
    assert_eq!(site.read(site.in_session("memory.md")), summary);
}

#[test]
fn memory_is_replaced_carried_into_the_next_summary_and_archived() {
    let site = Site::new();
    site.configure(
        json!({"persistence": {"memory": "old/notes", "memory_retention": {"max_archives": 2}}}),
    );
    for summary in ["S1", "S2", "S3"] {
        site.results_of([]);
        site.model.will_summarise([say(summary)]);
        site.ask("/compact").completed();
    }
    assert!(system(&site.model.last_request()).ends_with("\n\nS2"));
    let archives = fs::read_dir(site.in_session("old/notes")).unwrap();
    let mut archived: Vec<_> = archives.map(|entry| site.read(entry.unwrap().path())).collect();
    archived.sort();
    assert_eq!(
        (site.read(site.in_session("memory.md")), archived),
        ("S3".into(), vec!["S2".into(), "S3".into()])
    );
}

#[test]
fn a_history_that_is_too_long_is_summarised_in_parts_that_leave_nothing_out() {
    let site = Site::new();
    site.model.limit_window(8000, TOO_LONG);
    site.model.will([shell("seq 10000 11400"), say("done")]);
    site.ask("go").exits(1);
    site.ask("/compact").completed();
    let accepted = site
        .model
        .requests()
        .into_iter()
        .filter(|request| request["messages"].to_string().len() <= 8000);
    let parts = accepted
        .filter_map(|request| Some(last_text(&request).split_once("next part:\n\n")?.1.to_owned()));
    assert_has(
        &parts.collect::<String>(),
        &[&(10000..=11400).map(|n| format!("{n}\n")).collect::<String>()],
    );
}

#[test]
fn with_compaction_off_an_overflow_names_the_setting_and_compact_still_recovers() {
    let site = Site::new();
    site.model.limit_window(8000, TOO_LONG);
    site.model.will([shell("seq 10000 14000"), say("done")]);
    assert_has(
        &site.ask("go").exits(1).error(),
        &["context_overflow: ", "`worker.auto_compact_threshold`"],
    );
    site.ask("/compact").completed();
    assert_eq!(site.ask("/continue").completed().ending()["text"], "done");
    assert_has(&texts(&site.model.last_request())[0], &["open request:\n\ngo"]);
}

#[test]
fn compact_rescues_a_history_that_is_rejected_in_unknown_words() {
    let site = Site::new();
    site.model.limit_window(8000, "Nope.");
    site.model.will([shell("seq 10000 14000"), say("done")]);
    assert_has(&site.ask("go").exits(1).error(), &["invalid_request: "]);
    site.ask("/compact").completed();
    assert_eq!(site.ask("/continue").completed().ending()["text"], "done");
}

#[test]
fn a_message_far_over_the_window_costs_few_calls_to_get_past() {
    let site = Site::new();
    site.configure(json!({"providers": {"p": {"context_window": 4000}}, "worker": {"auto_compact_threshold": "75%"}}));
    site.model.limit_window(12_000, TOO_LONG);
    site.model.will([say("done")]);
    assert_has(&site.ask(&"x".repeat(120_000)).exits(1).error(), &["send a shorter message"]);
    site.ask("hi").completed();
    assert!(site.model.requests().len() < 10);
}

#[test]
fn a_prompt_that_alone_is_over_the_threshold_is_summarised_once_and_explained() {
    let site = with_worker(json!({"auto_compact_threshold": 1000}));
    site.model.count_tokens(99_999);
    site.model.always(|_| shell("seq 50"));
    let run = site.ask("go").exits(1);
    assert_has(&run.error(), &["due at 1000 tokens, and the prompt and tools alone take about 1"]);
    assert_eq!(of_type(&run.events, "compacted").len(), 1);
}

#[test]
fn a_focus_reaches_the_summary_whose_request_extends_the_one_before() {
    for plugin in PLUGINS {
        let site = Site::with(json!({"providers": {"p": {"plugin": plugin}}}));
        site.results_of([shell("true").thinking("Hm.")]);
        let events = site.ask("/compact keep the API decisions").completed().events;
        let [.., before, summary] = &site.model.received()[..] else { panic!("too few requests") };
        assert!(
            without_markers(&summary.raw)
                .starts_with(without_markers(&before.raw).strip_suffix("]}").unwrap())
        );
        assert_has(
            &summary.list().last().unwrap().to_string(),
            &["most room to this: keep the API decisions"],
        );
        let done = of_type(&events, "compacted")[0];
        assert_eq!(done["kept"]["messages"], json!([{"seq": 4, "text": "go", "standing": "done"}]));
        assert!(done["tokens_before"].is_u64() && done["tokens_after"].is_u64());
    }
}

#[test]
fn a_count_of_turns_compacts_too() {
    let site = with_worker(json!({"auto_compact_turns": 2}));
    site.model.always(|_| say("done"));
    let triggers = ["a", "b", "c", "d", "e"]
        .map(|turn| fields(&site.ask(turn).completed().events, "compacted", "trigger").concat());
    assert_eq!(triggers, ["", "", "turns", "", "turns"]);
}

#[test]
fn a_kill_during_a_summary_or_between_its_parts_leaves_the_history_as_it_was() {
    for parts_before in 0..3 {
        let site = Site::new();
        site.model.count_tokens(99_999);
        site.model.will([shell("seq 10000 14000"), say("done")]);
        site.ask("the task").completed();
        let before = site.model.last_request();
        let small = json!({"context_window": 4096});
        site.configure(json!({"providers": {"q": site.provider("chat-completions", "small", small)}, "compact_model": "q"}));
        site.model
            .will_summarise((0..parts_before).map(|_| say("PART")).chain([Step::Stall("half")]));
        let running = site.start("/compact");
        site.model.wait_for_requests(3 + parts_before);
        signal(only_child(running.pid()), Signal::SIGKILL);
        running.finish();
        site.results_of([]);
        let after = site.model.last_request();
        assert!(system(&after) == system(&before) && texts(&after).starts_with(&texts(&before)));
        assert!(!site.in_session("memory.md").exists());
    }
}

/// A JSON log has a line for each commit, so cutting it there is what a kill just then leaves.
#[test]
fn a_session_goes_on_from_every_commit_around_its_trimmings_and_compactions() {
    let site = Site::with(json!({
        "providers": {"p": {"context_window": 6000}}, "persistence": {"backend": "json"},
        "worker": {"auto_compact_threshold": "75%", "max_exchanges": 7},
    }));
    site.model.count_tokens(6000);
    site.model
        .will((0..9).map(|n| shell(&format!("yes step {n} | head -300"))).chain([say("done")]));
    let events = site.ask("the task").completed().events;
    assert!(["trimmed", "compacted"].iter().all(|kind| !of_type(&events, kind).is_empty()));
    let path = site.in_session("state/state.jsonl");
    let log = site.read(&path);
    site.model.always(|_| say("done"));
    for (end, _) in log.match_indices('\n').skip(1) {
        site.write(&path, &log[..=end]);
        let _ = fs::remove_file(site.in_session("memory.md"));
        site.ask("/continue").completed();
        assert_has(&site.model.last_request().to_string(), &["the task"]);
        assert_eq!(
            site.in_session("memory.md").exists(),
            log[..end].contains(r#""type":"compacted""#)
        );
    }
    assert_eq!(site.model.faults(), [""; 0]);
}
