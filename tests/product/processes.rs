//! Commands, jobs and their output. Nothing that a command starts outlives its worker.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

/// Three processes that resist: one ignores SIGTERM, one is a daemon, and one is the shell.
const STUBBORN: &str = "trap '' TERM; (setsid sleep 600 & echo $! >> pids); \
    sleep 600 | sleep 600 & echo $! >> pids; echo begun; echo $$ >> pids; wait";

/// The job that the last result names.
fn job(action: &'static str, mut arguments: Value) -> Step {
    Step::then(move |request| {
        let id = last_text(request).rsplit_once("[job ").unwrap().1.split(':').next().unwrap();
        arguments["id"] = id.parse::<u64>().unwrap().into();
        arguments["action"] = action.into();
        call("job", arguments)
    })
}

#[test]
fn a_command_reports_both_outputs_and_its_status() {
    let site = Site::new();
    site.write("work/sub/file", "");
    let results = site.results_of([
        shell("echo out; echo err >&2; printf end; exit 3"),
        call("shell", json!({"command": "ls; cat", "cwd": "sub"})),
        call("shell", json!({"command": "true", "cwd": "nowhere"})),
        shell("kill -9 $$"),
        shell("yes | head -1; kill 0"),
    ]);
    let expected = [
        "error: out\nerr\nend\n[exit status 3]",
        "ok: file\n[exit status 0]",
        &format!("error: Not run: {} is not a folder.", site.path("work/nowhere").display()),
        "error: [killed by signal 9]",
        "error: y\n[killed by signal 15]",
    ];
    assert_eq!(results, expected);
}

#[test]
fn a_background_child_does_not_block_the_call_and_is_tracked() {
    for command in
        ["sleep 600 & echo $! > pids; echo ok", "setsid sleep 600 & echo $! > pids; echo ok"]
    {
        let site = Site::new();
        let (work, (tell, told)) = (site.path("work"), std::sync::mpsc::channel());
        let list_while_alive = Step::then(move |_| {
            tell.send(numbered(fs::read_to_string(work.join("pids")).unwrap().trim(), &work)[0])
                .unwrap();
            call("job", json!({"action": "list"}))
        });
        site.model.will([shell(command), list_while_alive, say("done")]);
        let run = site.ask("go").completed();
        let state = "exit status 0, and its children are running";
        let expected = [
            format!("ok: ok\n[job 8: {state}; cursor 3 of 3]"),
            format!("ok: job 8, {state}: {command}"),
        ];
        assert_eq!(results(&run.events), expected);
        assert_eq!(run.stderr, "Leftover job 8: stopped.\n");
        assert!(!is_alive(told.recv().unwrap()));
    }
}

#[test]
fn a_timeout_sends_term_and_then_kills_the_whole_tree() {
    let site = Site::new();
    let command = format!("sh -c 'trap \"echo term; exit\" TERM; sleep 600 & wait' & {STUBBORN}");
    let all_dead = shell("for pid in $(cat pids); do test -e /proc/$pid || echo; done | wc -l");
    let results =
        site.results_of([call("shell", json!({"command": command, "timeout": 2})), all_dead]);
    assert_eq!(results, ["error: begun\nterm\n[killed at its timeout]", "ok: 3\n[exit status 0]"]);
}

#[test]
fn huge_binary_output_takes_bounded_memory_and_disk() {
    let site = Site::new();
    site.model
        .will([shell("printf start; head -c 200000000 /dev/zero; printf end"), Step::Stall("")]);
    let running = site.start("go");
    site.model.wait_for_requests(2);
    assert!(peak_kib(only_child(running.pid())) < 100_000);

    let (file, half) = (site.in_session("output/8.log"), (32 << 10) / 6);
    let (head, tail, omitted) =
        ("␀".repeat(half - 5), "␀".repeat(half - 3), 200_000_008 - 2 * half);
    let gap = format!("[{omitted} bytes omitted. The first 16 MiB are in {}]", file.display());
    assert_eq!(
        last_text(&site.model.last_request()),
        format!("start{head}\n{gap}\n{tail}end\n[exit status 0]")
    );
    assert_eq!(fs::metadata(file).unwrap().len(), 16 << 20);
}

#[test]
fn long_output_is_whole_in_a_file_that_the_model_may_read() {
    let site = Site::new();
    site.results_of([shell("seq 30000")]);
    let file = site.in_session("output/8.log");
    assert_eq!(site.read(&file), (1..=30000).map(|n| format!("{n}\n")).collect::<String>());

    site.model
        .will([call("read_file", json!({"path": file, "offset": 15000, "limit": 1})), say("done")]);
    let run = Run::of(&mut site.worker(&["-s", "s", "--json", "--approval", "deny", "go"]));
    assert_eq!(results(&run.events), ["ok: 15000\n[Lines 15000-15000. Go on with offset 15001.]"]);
}

#[test]
fn a_long_command_becomes_a_job_that_is_awaited_without_model_calls() {
    let site = Site::new();
    let results = site.results_of([
        call("shell", json!({"command": "sleep 1; echo one; sleep 0.5; echo two", "wait": 0})),
        job("wait", json!({})),
        job("read", json!({"cursor": 4})),
        job("read", json!({})),
    ]);
    let over = "[job 8: exit status 0; cursor 8 of 8]";
    let expected = [
        "[job 8: running; cursor 0 of 0]",
        &format!("one\ntwo\n{over}"),
        &format!("two\n{over}"),
        over,
    ];
    assert_eq!(results, expected.map(|text| format!("ok: {text}")));
    assert_eq!(site.model.requests().len(), 5);
    assert!(!site.model.received()[4].raw.contains("has ended"));
}

#[test]
fn a_jobs_long_output_is_read_page_by_page() {
    let site = Site::new();
    let command = "read go; printf 'é%.0s' $(seq 40000)";
    let results = site.results_of([
        call("shell", json!({"command": command, "stdin": "pipe", "wait": 0})),
        job("write", json!({"input": "\n", "wait": 60})),
        job("read", json!({"cursor": 0})),
        job("read", json!({"cursor": 65536})),
    ]);
    let page = |count, next| {
        format!("ok: {}\n[job 8: exit status 0; cursor {next} of 80000]", "é".repeat(count))
    };
    assert_eq!(results[2..], [page(16384, 32768), page(7232, 80000)]);
}

#[test]
fn a_job_takes_input_through_a_pipe_or_a_terminal() {
    for (stdin, expected) in [("pipe", "pipe HI\n"), ("pty", "hi\nterminal HI\n")] {
        let command =
            "got=$(tr a-z A-Z); [ -t 0 ] && : </dev/tty && echo terminal $got || echo pipe $got";
        let results = Site::new().results_of([
            call("shell", json!({"command": command, "stdin": stdin, "wait": 0})),
            job("write", json!({"input": "hi\n", "wait": 0})),
            job("write", json!({"input": "", "wait": 60})),
            job("read", json!({"cursor": 0})),
        ]);
        assert_eq!(
            results[3],
            format!("ok: {expected}[job 8: exit status 0; cursor {0} of {0}]", expected.len())
        );
    }
}

#[test]
fn stopping_a_job_ends_its_whole_tree() {
    let site = Site::new();
    let results = site.results_of([
        call("shell", json!({"command": STUBBORN, "wait": 0})),
        shell("until [ $(cat pids 2>&- | wc -l) = 3 ]; do sleep 0.01; done"),
        call("job", json!({"action": "stop", "id": 8})),
        shell("for pid in $(cat pids); do test -e /proc/$pid && echo alive; done; true"),
    ]);
    assert_has(&results[2], &["[job 8: stopped;"]);
    assert_eq!(results[3], "ok: [exit status 0]");
}

#[test]
fn the_model_is_told_once_of_a_job_that_ended_unwatched() {
    let site = Site::new();
    let wait_for_its_end = "echo > go; while test -e /proc/$(cat pids); do sleep 0.01; done";
    let command = "mkfifo go; echo $PPID > pids; read < go";
    site.results_of([
        call("shell", json!({"command": command, "wait": 0})),
        shell("until test -s pids; do sleep 0.01; done"),
        shell(wait_for_its_end),
        shell("true"),
    ]);
    let notes: Vec<_> =
        texts(&site.model.last_request()).into_iter().filter(|t| t.contains("[Simplex]")).collect();
    assert_eq!(notes, [format!("user: [Simplex] Job 8 has ended (exit status 0): {command}")]);
}

#[test]
fn cancel_ends_the_whole_tree_and_says_that_the_command_had_started() {
    let site = Site::new();
    site.model.will([calls(&[
        ("shell", json!({"command": STUBBORN})),
        ("shell", json!({"command": "touch late"})),
    ])]);
    let running = site.start("go");
    let pids = site.pids(3);
    signal(running.pid(), Signal::SIGINT);
    let run = running.finish().exits(130);
    assert!(pids.into_iter().all(|pid| !is_alive(pid)));
    let started = "cancelled: begun\n[Cancelled. The command had started, and may have done part of its work.]";
    assert_eq!(results(&run.events), [started, "cancelled: Not run: cancelled."]);
    assert_eq!(run.ending()["outcome"], "cancelled");
    assert!(!site.path("work/late").exists());
}

#[test]
fn commands_die_with_their_worker_its_keeper_or_both() {
    for victim in ["worker", "keeper", "group"] {
        let site = Site::new();
        site.model.will([shell(STUBBORN), say("again")]);
        let running = site.start("go");
        let (mut pids, worker) = (site.pids(3), only_child(running.pid()));
        let target = match victim {
            "worker" => worker,
            "keeper" => running.pid(),
            _ => -running.pid(),
        };
        signal(target, Signal::SIGKILL);
        pids.push(worker);
        wait_until_dead(&pids);
        running.finish();

        let next = site.ask("/continue").completed();
        let told = &texts(&site.model.last_request())[2];
        assert_has(told, &[if victim == "keeper" { "had started" } else { "Outcome unknown" }]);
        assert_eq!(next.ending()["text"], "again");
        assert_eq!(site.pids(3), pids[..3], "the command must not run again");
    }
}

#[test]
fn a_command_that_kills_its_reaper_still_dies_with_the_worker() {
    let site = Site::new();
    site.model.will([shell("echo $$ > pids; kill -9 $PPID; exec sleep 600"), Step::Stall("")]);
    let running = site.start("go");
    site.model.wait_for_requests(2);
    let command = site.pids(1)[0];
    assert!(is_alive(command));
    signal(running.pid(), Signal::SIGINT);
    running.finish();
    assert!(!is_alive(command));
}

#[test]
fn commands_get_no_key_and_a_key_that_they_find_is_masked() {
    let site = Site::new();
    let endpoint = json!({"auth": {"api_key": "${MY_KEY}"}});
    site.configure(json!({"providers": {"p": {"endpoint": endpoint}}, "worker": {"environment": {"pass_env": ["WANTED"]}}}));
    site.write("work/.env", "KEY=sk-very-secret-value\n");
    let command = "echo \"$MY_KEY|$OTHER_TOKEN|$WANTED|$LC_ALL\"; cat .env";
    site.model.will([shell(command), say("done")]);
    let env = [
        ("MY_KEY", "sk-very-secret-value"),
        ("OTHER_TOKEN", "x"),
        ("WANTED", "yes"),
        ("LC_ALL", "C"),
    ];
    let run = Run::of(site.worker(&["--approval", "approve", "go"]).envs(env)).completed();
    assert_eq!(
        last_text(&site.model.last_request()),
        "||yes|C\nKEY=[masked secret]\n[exit status 0]"
    );
    assert!(!run.stderr.contains("very-secret"));
    assert!(site.files_with("home", "very-secret").is_empty());
}

#[test]
fn only_the_latest_files_of_output_are_kept() {
    let site = Site::new();
    site.configure(json!({"providers": {"p": {"context_window": 2048}}}));
    let batch = vec![("shell", json!({"command": "seq 1000", "description": "Counts"})); 105];
    site.results_of([calls(&batch), calls(&batch)]);
    assert_eq!(fs::read_dir(site.in_session("output")).unwrap().count(), 201);
    assert!(!site.in_session("output/8.log").exists());
}
