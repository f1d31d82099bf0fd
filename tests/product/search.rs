//! `grep` and `glob`.

use crate::support::*;

fn project() -> Site {
    let site = Site::new();
    for (path, content) in [
        (".git/config", "needle"),
        (".github/ci.yml", "needle"),
        (".gitignore", "target/"),
        ("src/deep/b.rs", "x\r\nNeedle\r\n"),
        ("src/a.rs", "needle one\nhay\nneedle two"),
        ("src/blob", "needle\0"),
        ("target/c.rs", "needle"),
    ] {
        site.write(format!("work/{path}"), content);
    }
    site
}

#[test]
fn grep_finds_lines_in_order_and_skips_what_is_ignored_or_binary() {
    let results = project().results_of(
        [
            json!({"pattern": "needle"}),
            json!({"pattern": "^needle$", "ignore_case": true, "glob": "*.rs"}),
            json!({"pattern": "needle", "path": "target/c.rs"}),
            json!({"pattern": "two", "path": "src", "glob": "src/*.rs"}),
            json!({"pattern": "absent"}),
            json!({"pattern": "x", "path": "none"}),
            json!({"pattern": "("}),
        ]
        .map(|arguments| call("grep", arguments)),
    );
    let expected = [
        "ok: .github/ci.yml:1:needle\nsrc/a.rs:1:needle one\nsrc/a.rs:3:needle two",
        "ok: src/deep/b.rs:2:Needle",
        "ok: target/c.rs:1:needle",
        "ok: src/a.rs:3:needle two",
        "ok: [No matches.]",
        "error: Cannot search none: No such file or directory (os error 2).",
    ];
    assert_eq!(results[..6], expected);
    assert_has(&results[6], &["error: Invalid pattern"]);
}

#[test]
fn glob_lists_matching_paths_in_order() {
    let site = project();
    let absolute = format!("{}/src/*.rs", site.path("work").display());
    let patterns = ["*", "**/*.rs", "./src/*/*.{rs,c}", &absolute, "src/a.rs", "*.rs"];
    let results =
        site.results_of(patterns.map(|pattern| call("glob", json!({"pattern": pattern}))));
    let expected = [
        ".github/\n.gitignore\nsrc/",
        "src/a.rs\nsrc/deep/b.rs",
        "src/deep/b.rs",
        "src/a.rs",
        "src/a.rs",
        "[No matches.]",
    ];
    assert_eq!(results, expected.map(|listing| format!("ok: {listing}")));
}

#[test]
fn a_search_with_too_many_hits_says_so() {
    let site = Site::new();
    site.write("work/f", format!("hit{}\n", "x".repeat(1000)).repeat(1000));
    let result = site.results_of([call("grep", json!({"pattern": "hit"}))]).remove(0);
    assert!(
        result.len() < 33_000 && result.ends_with("x…\n[There are more. Narrow the search.]"),
        "{result}"
    );
}

#[test]
fn grep_shows_the_match_in_a_long_line_and_can_leave_files_out() {
    let site = project();
    site.write("work/long.js", format!("{0}far{0}", "x".repeat(1000)));
    let results = site.results_of([
        call("grep", json!({"pattern": "far"})),
        call("grep", json!({"pattern": "needle", "glob": "!*.rs"})),
    ]);
    let shown = format!("ok: long.js:1:…{}far{}…", "x".repeat(100), "x".repeat(197));
    assert_eq!(results, [&shown, "ok: .github/ci.yml:1:needle"]);
}

#[test]
fn rules_above_the_workspace_count_unless_they_ignore_all_of_it() {
    for (rules, expected) in [("*", "ok: a.log\nb"), ("*.log", "ok: b")] {
        let site = Site::new();
        [".git/config", "work/a.log", "work/b"].iter().for_each(|path| site.write(path, ""));
        site.write(".gitignore", rules);
        assert_eq!(site.results_of([call("glob", json!({"pattern": "*"}))]), [expected]);
    }
}
