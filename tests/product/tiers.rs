//! The tiers as root, as an ordinary user and in containers. These need root or Docker, so they are
//! ignored by default; `tests/full` runs them.

use std::os::unix::process::CommandExt;

use crate::{
    docker::{BUSYBOX, Container, DEBIAN},
    support::*,
};

/// What works in every sandbox, and then what works in none. `$OUT` is the user's own folder.
fn trial() -> impl Iterator<Item = Step> {
    [
        "mkdir -p a b && echo 1 > a/f && mv a/f b && echo 2 > $TMPDIR/f && cat $OUT/public",
        "grep -q 'CapEff:.*0000000000000000' /proc/self/status",
        "cat ~/.ssh/id",
        "echo x > $OUT/new",
        "rm $OUT/public",
        "cat /proc/$PPID/environ",
        "cat ~/.simplex/*/*/state/state.sqlite3 >/dev/null",
    ]
    .map(shell)
    .into_iter()
    .chain([say("done")])
}

#[track_caller]
fn assert_confined(events: &[Value], tier: &str) {
    assert_eq!(fields(events, "sandbox", "tier"), [tier]);
    let statuses = fields(events, "tool_result", "status");
    assert_eq!(statuses, [&["ok"; 2][..], &["error"; 5]].concat(), "{:#?}", results(events));
}

#[test]
#[ignore = "needs root"]
fn both_tiers_confine_root_and_an_ordinary_user() {
    for (user, tier) in [(0, "full"), (0, "basic"), (1500, "full"), (1500, "basic")] {
        let mut site = Site::new();
        site.configure(json!({"security": {"sandbox": {"tier": tier}}, "worker": {"environment": {"pass_env": ["OUT"]}}}));
        for path in ["home/.ssh/id", "home/.cache/old", "out/public"] {
            site.write(path, "x");
        }
        site.sh(&format!("cp {} ../simplex; chown -R {user}:{user} ..", site.executable.display()));
        site.executable = site.path("simplex");
        // The second worker finds the first one's layers.
        let mut events = Vec::new();
        for _ in 0..2 {
            site.model.will(trial());
            let mut worker = site.worker(&["--json", "-s", "s", "go"]);
            let run = Run::of(worker.env("OUT", site.path("out")).uid(user).gid(user)).completed();
            events.retain(|event: &Value| event["type"] == "sandbox");
            events.extend(run.events);
            assert_confined(&events, tier);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn root_can_work_in_another_users_workspace() {
    for tier in ["full", "basic"] {
        let site = Site::with(json!({"security": {"sandbox": {"tier": tier}}}));
        site.sh("touch theirs ../outside; chown -R 1500:1500 . ../outside");
        let results =
            site.unattended([shell("echo x >> theirs; touch new"), shell("echo x > ../outside")]);
        assert!(
            results[0] == "ok: [exit status 0]" && results[1].starts_with("error"),
            "{results:?}"
        );
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_default_container_gets_the_basic_tier_as_root_and_as_an_ordinary_user() {
    for user in ["root", "dev"] {
        let site = Site::new();
        let hub = Hub::start(&site);
        let container = Container::run(
            DEBIAN,
            &["-u", user, "-w", "/var/tmp", "-e", "OUT=/run/lock", "-e", "A_TOKEN=x"],
        );
        container.sh("mkdir ~/.ssh work; touch ~/.ssh/id $OUT/public");
        container.launch(&site, json!({"target": {"workdir": "/var/tmp/work"}}));
        hub.configure(json!({"security": {"sandbox": {"mounts": [{"path": "/run/lock"}]}}}));
        site.model.will(trial().chain([shell("printenv A_TOKEN"), say("done")]));
        let id = hub.create(
            json!({"launch": "docker", "worker": "test", "approval": "deny", "prompt": "go"}),
        );
        let events = hub.finished(&id, 1);
        assert_confined(&events, "basic");
        assert_has(fields(&events, "sandbox", "why")[0], &["user namespaces are not allowed"]);
        hub.say(&id, "again");
        assert_eq!(results(&hub.finished(&id, 2)).pop().unwrap(), "error: [exit status 1]");
    }
}

#[test]
#[ignore = "needs Docker"]
fn without_landlock_every_command_asks_unless_the_container_is_the_boundary() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let blocked = json!({"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO"});
    site.write(
        "seccomp.json",
        json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [blocked]}).to_string(),
    );
    let profile = format!("seccomp={}", site.path("seccomp.json").display());
    let container = Container::run(BUSYBOX, &["-w", "/w", "--security-opt", &profile]);
    let run = |boundary| {
        container.launch(&site, json!({"target": {"boundary": boundary}}));
        site.model.will([shell("touch /anywhere"), shell("exit; rm -rf /"), say("done")]);
        let chosen =
            json!({"launch": "docker", "worker": "test", "approval": "deny", "prompt": "go"});
        hub.finished(&hub.create(chosen), 1)
    };
    let without = run(false);
    assert_has(fields(&without, "sandbox", "why")[0], &["Landlock is switched off"]);
    assert_has(&results(&without)[0], &["needs approval", "built-in: no sandbox"]);
    let with = run(true);
    assert_eq!(
        (fields(&with, "sandbox", "tier"), fields(&with, "tool_result", "status")),
        (vec!["container"], vec!["ok", "denied"])
    );
}
