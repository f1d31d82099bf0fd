//! Reading, writing and editing files.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::support::*;

fn read(path: &str) -> Step {
    call("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Step {
    call("write_file", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Step {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

#[test]
fn an_edit_keeps_the_bom_mixed_line_endings_and_foreign_bytes() {
    let site = Site::new();
    site.write("work/f", b"\xef\xbb\xbfone\r\ntwo\nthree caf\xe9\r\nfour\r\nfive");
    site.results_of([
        edit("f", "two", "2"),
        edit("f", "one\n2\nthree", "1\n2\n3"),
        edit("f", "four\n", "four\nmore\n"),
    ]);
    assert_eq!(
        fs::read(site.path("work/f")).unwrap(),
        b"\xef\xbb\xbf1\r\n2\n3 caf\xe9\r\nfour\r\nmore\r\nfive"
    );
}

#[test]
fn an_edit_that_is_ambiguous_or_misses_changes_nothing() {
    let site = Site::new();
    site.write("work/f", "a a");
    let all = call("edit_file", json!({"path": "f", "old": "a", "new": "b", "all": true}));
    let results = site.results_of([
        edit("f", "a", "b"),
        edit("f", "x", "y"),
        edit("f", "", "y"),
        read("f"),
        all,
    ]);
    let expected = [
        "error: Cannot edit f: `old` matches more than once. Add the text around it, or set `all`.",
        "error: Cannot edit f: `old` is not in it. Read it again, and copy the text exactly.",
        "error: Cannot edit f: `old` is empty. To create a file, use write_file.",
        "ok: a a",
        "ok: Replaced 2 matches in f.",
    ];
    assert_eq!(results, expected);
    assert_eq!(site.read("work/f"), "b b");
}

#[test]
fn a_stale_write_is_refused_until_the_file_is_read_again() {
    let site = Site::new();
    site.write("work/f", "first");
    let path = site.path("work/f");
    let changed_meanwhile = Step::then(move |_| {
        fs::write(path, "other").unwrap();
        write("f", "mine")
    });
    let results = site.results_of([
        write("f", "blind"),
        read("f"),
        changed_meanwhile,
        edit("f", "th", "TH"),
        write("f", "mine"),
        read("f"),
        write("f", "mine"),
        edit("f", "mine", "ours"),
        write("f", "last"),
    ]);
    let stale = "error: Cannot write f: it has changed since you read it. Read it again first.";
    let (edited, written) = ("ok: Replaced 1 match in f.", "ok: Wrote 4 bytes to f.");
    let unread = "error: Cannot write f: it exists, and you have not read it. Read it first.";
    assert_eq!(
        results,
        [unread, "ok: first", stale, edited, stale, "ok: oTHer", written, edited, written]
    );
    assert_eq!(site.read("work/f"), "last");
}

#[test]
fn a_write_cannot_replace_what_the_model_could_not_see() {
    let site = Site::new();
    site.configure(
        json!({"providers": {"p": {"endpoint": {"auth": {"api_key": "sk-a-literal-key"}}}}}),
    );
    site.write("work/env", "KEY=sk-a-literal-key");
    site.write("work/latin", b"caf\xe9");
    let write_back =
        |path| Step::then(move |request| write(path, &format!("{}!", last_text(request))));
    let results =
        site.results_of([read("env"), write_back("env"), read("latin"), write_back("latin")]);
    assert_has(&results[1], &["error: ", "Use edit_file"]);
    assert_has(&results[3], &["error: ", "Use edit_file"]);
    assert_eq!(site.read("work/env"), "KEY=sk-a-literal-key");
}

#[test]
fn changed_files_keep_their_mode_and_links_and_new_ones_get_their_folders() {
    let site = Site::new();
    site.write("work/script", "old");
    site.write("work/shared", "old");
    fs::set_permissions(site.path("work/script"), fs::Permissions::from_mode(0o751)).unwrap();
    symlink("script", site.path("work/soft")).unwrap();
    fs::hard_link(site.path("work/shared"), site.path("work/hard")).unwrap();
    site.results_of([
        edit("soft", "old", "new"),
        edit("hard", "old", "n"),
        write("a b/é/c.txt", "x\r\n"),
    ]);
    assert_eq!(
        [site.read("work/script"), site.read("work/shared"), site.read("work/a b/é/c.txt")],
        ["new", "n", "x\r\n"]
    );
    assert_eq!(fs::metadata(site.path("work/script")).unwrap().permissions().mode() & 0o777, 0o751);
    assert!(site.path("work/soft").is_symlink());
    assert_eq!(fs::read_dir(site.path("work")).unwrap().count(), 5);
}

#[test]
fn a_read_is_bounded_and_says_how_to_go_on() {
    let site = Site::new();
    site.configure(json!({"providers": {"p": {"context_window": 2048}}}));
    site.write("work/lines", (1..=500).map(|n| format!("{n:03}\n")).collect::<String>());
    site.write("work/wide", format!("a{}", "é".repeat(2000)));
    let from = |offset| call("read_file", json!({"path": "lines", "offset": offset}));
    let results = site.results_of([read("lines"), from(499), from(501), read("wide")]);
    assert!(
        results[0].ends_with("255\n256\n[Lines 1-256. Go on with offset 257.]"),
        "{}",
        results[0]
    );
    let cut = format!(
        "ok: a{}\n[Line 1 is cut here. Use the shell for the rest of it.]",
        "é".repeat(511)
    );
    assert_eq!(results[1..], ["ok: 499\n500\n", "ok: [The file ends before line 501.]", &cut]);
}

#[test]
fn what_is_not_a_text_file_gets_a_clear_error_and_never_blocks() {
    let site = Site::new();
    site.write("work/folder/binary", b"\x7fELF\0\0");
    nix::unistd::mkfifo(&site.path("work/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let results = site.results_of([
        read("folder"),
        read("folder/binary"),
        read("pipe"),
        write("pipe", "x"),
        read("none"),
    ]);
    let expected = [
        "error: Cannot read folder: it is a folder. List it with glob.",
        "error: Cannot read folder/binary: it is not UTF-8 text. Inspect it with the shell.",
        "error: Cannot read pipe: it is not a regular file.",
        "error: Cannot write pipe: it is not a regular file.",
        "error: Cannot read none: No such file or directory (os error 2).",
    ];
    assert_eq!(results, expected);
}

#[test]
fn calls_of_one_reply_see_each_others_effects_and_answer_in_order() {
    let site = Site::new();
    let batch = calls(&[
        ("write_file", json!({"path": "f", "content": "1"})),
        ("grep", json!({"pattern": "1"})),
        ("read_file", json!({"path": "f"})),
        ("shell", json!({"command": "echo -n 2 > f"})),
        ("read_file", json!({"path": "f"})),
    ]);
    site.model.will([batch, say("done")]);
    let run = site.ask("go").completed();
    assert_eq!(
        results(&run.events),
        ["ok: Wrote 1 bytes to f.", "ok: f:1:1", "ok: 1", "ok: [exit status 0]", "ok: 2"]
    );
    let order: String =
        run.events.iter().filter_map(|event| text(&event["type"]).strip_prefix("tool_")).collect();
    let (alone, together) = ("startedresult", "startedstartedresultresult");
    assert_eq!(order, [alone, together, alone, alone].concat());
}

#[test]
fn a_malformed_call_is_a_result_that_the_model_can_act_on() {
    let results = Site::new().results_of([
        call("rm", json!({})),
        call("shell", json!({"command": "pwd", "workdir": "/"})),
        call("read_file", json!({"path": 3})),
        call("shell", json!(["pwd"])),
    ]);
    assert_has(&results[0], &["error: There is no tool `rm`", "read_file"]);
    assert_has(&results[1], &["Not run", "unknown field `workdir`", "`cwd`"]);
    assert_has(&results[2], &["Not run", "path: invalid type"]);
    assert_has(&results[3], &["Not run"]);
}
