//! `simplex manage`.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::Stdio,
};

use nix::sys::signal::Signal;

use crate::support::*;

/// A root far longer than a socket's address can be. Dropping it stops its workers.
struct Root(Site, PathBuf);

impl Root {
    fn new() -> Self {
        let site = Site::new();
        let path = site.path("a long folder é/".repeat(20));
        Self(site, path)
    }

    fn verb(&self, verb: &str) -> Value {
        self.0.manage(&self.1, &[verb, "--id", "one"])
    }

    fn keeper(&self) -> i32 {
        self.verb("start")["pid"].as_i64().unwrap() as i32
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.0.stop_workers(&self.1);
    }
}

#[test]
fn every_verb_is_safe_to_repeat() {
    let root = Root::new();
    assert_eq!(root.verb("start")["error"]["code"], "not_found");
    let prepared = root.verb("prepare");
    let folder = root.1.join("one");
    let expected = json!({
        "id": "one", "directory": folder, "workspace": folder.join("workspace"),
        "log": folder.join("worker.log"), "running": false, "pid": null, "last_exit": null,
    });
    assert_eq!([&prepared, &root.verb("prepare"), &root.verb("stop")], [&expected; 3]);

    let started = root.verb("start");
    assert_eq!([&root.verb("start"), &root.verb("prepare"), &root.verb("inspect")], [&started; 3]);
    assert_eq!(root.0.manage(&root.1, &["list"]), json!({"allocations": [started]}));
    assert_eq!(root.verb("remove")["error"]["code"], "running");
    let worker = only_child(root.keeper());

    assert_eq!([root.verb("stop"), root.verb("stop")], [expected.clone(), expected]);
    assert!(!is_alive(worker));
    assert_eq!(root.verb("attach")["error"]["code"], "not_running");
    assert_eq!(
        [root.verb("remove"), root.verb("remove")],
        [json!({"id": "one", "kept": null}), json!({"id": "one", "kept": null})]
    );
    assert!(!folder.exists());
}

#[test]
fn starts_at_the_same_moment_make_one_worker() {
    let root = Root::new();
    root.verb("prepare");
    let pids = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| root.keeper())).map(|start| start.join().unwrap())
    });
    assert_eq!(pids, [pids[0]; 6]);
}

#[test]
fn attach_carries_frames_and_the_worker_outlives_it() {
    let root = Root::new();
    root.verb("prepare");
    let keeper = root.keeper();
    for _ in 0..2 {
        let mut attach = root.0.command(&[
            "manage",
            "attach",
            "--id",
            "one",
            "--root",
            root.1.to_str().unwrap(),
        ]);
        let mut attach = attach.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut frames = BufReader::new(attach.stdout.take().unwrap()).lines();
        assert_eq!(
            frames.next().unwrap().unwrap(),
            r#"{"body":{"hello":{"protocol":1,"is_new":true}}}"#
        );
        attach.stdin.as_mut().unwrap().write_all(b"not a frame\n").unwrap();
        assert!(frames.next().is_none() && attach.wait().unwrap().success());
    }
    assert_eq!(root.keeper(), keeper);
}

#[test]
fn stop_kills_a_worker_that_does_not_respond() {
    let root = Root::new();
    root.verb("prepare");
    let keeper = root.keeper();
    let worker = only_child(keeper);
    signal(worker, Signal::SIGSTOP);
    assert_eq!(
        root.0.manage(&root.1, &["stop", "--id", "one", "--grace-ms", "50"])["running"],
        false
    );
    wait_until_dead(&[keeper, worker]);
}

#[test]
fn remove_deletes_no_file_of_the_users() {
    let root = Root::new();
    root.verb("prepare");
    let kept = root.1.join("one/workspace");
    root.0.write(kept.join("result"), "work");
    assert_eq!(
        [root.verb("remove"), root.verb("remove")].map(|answer| answer["kept"].clone()),
        [json!(kept), json!(kept)]
    );
    assert_eq!(root.0.read(kept.join("result")), "work");

    for name in ["thesis.tex", "allocation.v2"] {
        root.0.write(root.1.join("one").join(name), "mine");
        assert_eq!(
            [root.verb("prepare"), root.verb("remove")]
                .map(|answer| answer["error"]["code"].clone()),
            ["unsupported"; 2]
        );
        assert_eq!(root.0.read(root.1.join("one").join(name)), "mine");
    }
}
