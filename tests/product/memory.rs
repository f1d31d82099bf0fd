//! What every compaction carries over, and reaching what it does not.

use reqwest::Method;

use crate::support::*;

fn search(query: &str) -> Step {
    call("history_search", json!({"query": query}))
}

fn fetch(event: u64, offset: usize) -> Step {
    call("history_fetch", json!({"event": event, "offset": offset}))
}

#[test]
fn three_useless_summaries_lose_no_message_plan_job_or_changed_file() {
    let site =
        Site::with(json!({"worker": {"auto_compact_threshold": 99_999, "max_exchanges": 3}}));
    site.model.will([say("Understood."), Step::error(402, "No funds")]);
    site.ask("Always use tabs.").completed();
    site.ask("Paint it red.").exits(1);
    let plan = json!({"steps": [{"step": "Look", "status": "done"}, {"step": "Paint", "status": "in_progress"}, {"step": "Dry"}]});
    site.model.will([
        call("plan", plan),
        call("shell", json!({"command": "sleep 600", "wait": 0})),
        call("write_file", json!({"path": "a/b.txt", "content": "x"})),
        call("edit_file", json!({"path": "missing", "old": "a", "new": "b"})),
    ]);
    site.model.will((0..5).map(|n| shell(&format!("echo step {n}"))).chain([say("done")]));
    let events = site.ask("Paint it blue.").completed().events;
    assert_eq!(of_type(&events, "compacted").len(), 3);
    let (sent, job) =
        (texts(&site.model.last_request()), &of_type(&events, "job_started")[0]["job"]);
    let expected = format!(
        "do not redo that work:\n\n[#4, done] Always use tabs.\n\n[#9, not finished] Paint it red.\n\n\
         Your plan:\n\n[done] Look\n[in progress] Paint\n[pending] Dry\n\n\
         Jobs that are still running, and not to be started again:\n\nJob {job}: sleep 600\n\n\
         Files that you changed, latest first:\n\na/b.txt\n\n\
         The user's open request:\n\nPaint it blue.\n\nGo on"
    );
    assert_has(&sent[0], &[&expected]);
    assert_eq!(sent.last().unwrap(), "tool: step 4\n[exit status 0]");
}

#[test]
fn the_task_that_an_interrupt_or_a_wake_continues_is_not_called_off() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"worker": {"auto_compact_threshold": 5000}}));
    let background = call("shell", json!({"command": UNTIL_GO, "wait": 0}));
    site.model.will([Step::Stall(""), background, say("waiting").using(6000), say("deployed")]);
    let id = hub.session("approve", "Port the app.");
    site.model.wait_for_requests(1);
    hub.post(
        &format!("sessions/{id}/messages"),
        json!({"text": "Use pnpm, then deploy.", "delivery": "interrupt"}),
    );
    hub.finished(&id, 2);
    site.write("work/go", "");
    hub.finished(&id, 3);
    let sent = texts(&site.model.last_request());
    assert_has(
        &sent[0],
        &["not finished] Port the app.", "open request:\n\nUse pnpm, then deploy."],
    );
    assert_has(sent.last().unwrap(), &["has ended"]);
}

#[test]
fn old_long_messages_are_clipped_with_a_pointer_and_a_pinned_one_is_not() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(json!({"providers": {"p": {"context_window": 16_384}}}));
    site.model.count_tokens(99_999);
    site.model.always(|_| say("Noted."));
    let long =
        |name: &str| format!("{0} the middle of {name} {0}", "some filling words ".repeat(200));
    let id = hub.session("ask", &long("one"));
    for message in [long("two"), "Short.".into(), long("three"), long("four"), long("five")] {
        hub.say(&id, &message);
    }
    let events = hub.finished(&id, 6);
    let second = &of_type(&events, "input")[1]["seq"];
    let route = format!("sessions/{id}/pins/{second}");
    assert_has(&hub.refused(Method::PUT, &format!("sessions/{id}/pins/1"), Value::Null), &["404 "]);
    let note_after = |runs| {
        hub.post(&format!("sessions/{id}/compact"), json!({"focus": "all"}));
        text(&of_type(&hub.finished(&id, runs), "compacted").pop().unwrap()["context"][0]["text"])
            .to_owned()
    };
    assert!(!note_after(7).contains("middle of two"));
    hub.ok(Method::PUT, &route, Value::Null);
    hub.finished(&id, 7);
    let note = note_after(8);
    assert_has(
        &note,
        &[&long("two"), "done] Short.", "[The middle is left out: history_fetch 4 has it.]"],
    );
    hub.tell(&id, "stop");
    assert_has(&note_after(9), &[&long("two")]);
    hub.ok(Method::DELETE, &route, Value::Null);
    assert!(!note_after(10).contains("middle of two"));
}

#[test]
fn of_very_many_messages_the_first_and_the_latest_are_kept() {
    let site = Site::with(
        json!({"providers": {"p": {"context_window": 4096}}, "worker": {"auto_compact_threshold": "75%"}}),
    );
    site.model.count_tokens(4096);
    site.model.always(|_| say("Noted."));
    (0..45).for_each(|n| {
        drop(site.ask(&format!("Message {n}. {}", "More words. ".repeat(20))).completed())
    });
    site.ask("/compact").completed();
    site.ask("go").completed();
    assert_has(
        &texts(&site.model.last_request())[0],
        &["done] Message 0.", "done] Message 44.", " more are left out.]"],
    );
    assert_eq!(site.model.faults(), [""; 0]);
}

#[test]
fn search_finds_parts_of_names_paths_short_words_and_what_was_written_on_either_backend() {
    for backend in ["sqlite", "json"] {
        let site = Site::with(json!({"persistence": {"backend": backend}}));
        site.write("work/a", "MAX_RETRY_COUNT = 7\nsee src/net/http_client.rs:40\n数据库密码在保险箱\nİstanbul\nÉcole \"quoted\" (50%)");
        site.results_of([
            shell("cat a"),
            call("write_file", json!({"path": "b", "content": "one\ntab\there"})),
        ]);
        site.ask("/compact").completed();
        let queries = [
            ("retry_count", "MAX_RETRY_COUNT = 7"),
            ("net/http_cl", "src/net/http_client.rs:40"),
            ("密码", "数据库密码在保险箱"),
            ("箱", "数据库密码在保险箱"),
            ("école \"quoted\" (50%)", "École"),
            ("what was the MAX_RETRY_COUNT?", "MAX_RETRY_COUNT = 7"),
            ("tab\there", "tab\there"),
            ("zzzz* AND (", "ok: [History] "),
            ("İstanbul", "İstanbul"),
            ("qqqq", "Nothing matches."),
            ("qqqq", "Nothing matches."),
            ("ab", "error: [History] Give from 3 letters"),
        ];
        let found = site.results_of(queries.map(|(query, _)| search(query)));
        found.iter().zip(queries).for_each(|(found, (_, expected))| assert_has(found, &[expected]));
    }
}

#[test]
fn fetch_gives_a_result_with_its_call_page_by_page() {
    let site = Site::new();
    let whole = site.results_of([shell("seq 1000")]).remove(0);
    site.ask("/compact").completed();
    site.configure(json!({"providers": {"p": {"context_window": 4096}}}));
    let pages = site.results_of([
        fetch(9, 0),
        fetch(9, 2048),
        fetch(9, 1 << 40),
        fetch(2, 0),
        fetch(99_999, 0),
    ]);
    let first = pages[0]
        .strip_prefix("ok: [History #9, a result]\nCalled shell\ncommand: seq 1000\n\n")
        .unwrap();
    let first = first.strip_suffix("\n[Go on with offset 2048.]").unwrap();
    assert_eq!(format!("ok: {first}{}", pages[1].split_once('\n').unwrap().1), whole);
    assert_eq!(
        pages[3..],
        [2, 99_999].map(|n| format!("error: [History] Event {n} is no message, reply or result."))
    );
}

#[test]
fn max_archives_limits_what_is_searchable_and_prunes_only_what_the_hub_has() {
    let changes = json!({"persistence": {"memory_retention": {"max_archives": 2}}});
    let spans = |n: usize| [shell(&format!("yes out{n}put | head -999 | tr -d t")), say("done")];
    let searches = || (0..4).map(|n| search(&format!("ou{n}pu"))).chain([fetch(9, 0), say("done")]);
    let check = |results: &[String]| {
        let is_found =
            results[results.len() - 5..].iter().map(|result| result.contains("a result"));
        assert_eq!(is_found.collect::<Vec<_>>(), [false, false, true, true, false]);
    };
    let site = Site::with(changes.clone());
    for n in 0..4 {
        site.model.will(spans(n));
        ["go", "/compact"].iter().for_each(|prompt| drop(site.ask(prompt).completed()));
    }
    site.model.will(searches());
    check(&results(&site.ask("go").completed().events));
    let export =
        |root: &std::path::Path, id: &str| site.manage(root, &["export", "--id", id]).to_string();
    assert_has(&export(&site.path("home/.simplex/sessions"), "s"), &["ou0pu"]);

    let hub = Hub::start(&site);
    hub.configure(changes);
    site.model.will((0..4).flat_map(spans).chain(searches()));
    let id = hub.create(json!({"launch": "local", "worker": "test", "approval": "approve"}));
    for _ in 0..4 {
        hub.say(&id, "go");
        hub.tell(&id, "compact");
    }
    hub.finished(&id, 8);
    let kept = wait_for("the pruning", || {
        Some(export(&hub.root(), &id)).filter(|log| !log.contains("ou1pu"))
    });
    assert_has(&kept, &["ou2pu", r#""type":"pruned""#]);
    hub.tell(&id, "stop");
    hub.say(&id, "go");
    let results = results(&hub.finished(&id, 9));
    check(&results);
    assert_has(&results[0], &["ou0pu"]);
    let db = rusqlite::Connection::open(hub.root().join(&id).join("state/state.sqlite3")).unwrap();
    assert_eq!(
        db.query_row("SELECT count(*) FROM blobs WHERE instr(text, 'ou0pu')", [], |row| row.get(0)),
        Ok(0)
    );
}
