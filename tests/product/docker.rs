//! Workers in containers of the real Docker engine. They need the images that `tests/images` makes
//! and a static binary, so they are ignored by default; `tests/full` runs them.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Command,
};

use reqwest::Method;

use crate::support::*;

pub const BUSYBOX: &str = "simplex-test-busybox";
pub const DEBIAN: &str = "simplex-test-debian";

#[track_caller]
fn docker(arguments: &[&str]) -> String {
    Run::of(Command::new("docker").args(arguments)).completed().stdout.trim().to_owned()
}

/// Without a network. Removed when dropped.
pub struct Container(String);

impl Container {
    pub fn run(image: &str, flags: &[&str]) -> Self {
        let name = format!("simplex-test-{}", fastrand::u64(..));
        docker(
            &[
                &["run", "-d", "--network", "none", "--name", &name],
                flags,
                &[image, "sleep", "3600"],
            ]
            .concat(),
        );
        Self(name)
    }

    pub fn sh(&self, command: &str) -> String {
        docker(&["exec", &self.0, "sh", "-c", command])
    }

    fn wait_until(&self, condition: &str) {
        wait_for(condition, || {
            (self.sh(&format!("{condition} && echo yes; true")) == "yes").then_some(())
        });
    }

    /// Writes the launch file `docker`, with the model relayed.
    pub fn launch(&self, site: &Site, mut management: Value) {
        management["target"]["kind"] = "docker".into();
        management["target"]["container"] = self.0.clone().into();
        management["relayModel"] = true.into();
        site.write(
            "hub/configs/launch/docker.jsonc",
            json!({"management": management}).to_string(),
        );
    }

    fn session(&self, site: &Site, hub: &Hub, management: Value) -> String {
        self.launch(site, management);
        hub.session_on("docker", "go")
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rm", "-f", &self.0]).output();
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_bare_container_without_a_network_runs_a_task_and_never_gets_the_key() {
    let site = Site::new();
    let hub = Hub::start(&site);
    hub.configure(
        json!({"providers": {"p": {"endpoint": {"auth": {"api_key": "sk-stays-with-the-hub-1"}}}}}),
    );
    let container = Container::run(BUSYBOX, &["-w", "/project", "-e", "OWN=value"]);
    assert!(
        hub.get("containers")["containers"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": container.0, "image": BUSYBOX}))
    );
    let path = "hub/configs/launch/docker.jsonc";
    site.write(path, site.read(path).replace("\"relayModel\": false", "\"relayModel\": true"));
    let mut copies = Vec::new();
    for name in ["one", "two"] {
        let write = call("write_file", json!({"path": name, "content": "made"}));
        site.model.will([write, shell(&format!("echo $PWD $OWN $0; cat {name}")), say("done")]);
        let chosen = json!({"launch": "docker", "worker": "test", "container": container.0, "approval": "approve", "prompt": "go"});
        let id = hub.create(chosen);
        assert_eq!(
            results(&hub.finished(&id, 1))[1],
            "ok: /project value /bin/sh\nmade\n[exit status 0]"
        );
        assert_eq!(hub.get(&format!("sessions/{id}"))["workspace"], "/project");
        copies.push(container.sh("ls -i /.simplex/hub-workers/.bin"));
    }
    assert!(copies[0] == copies[1] && copies[0].lines().count() == 1, "{copies:?}");
    assert_eq!(site.model.received()[0].headers["authorization"], "Bearer sk-stays-with-the-hub-1");
    assert_eq!(container.sh("grep -rl sk-stays-with /.simplex /project; true"), "");

    for session in hub.get("sessions")["sessions"].as_array().unwrap() {
        hub.ok(Method::DELETE, &format!("sessions/{}", text(&session["id"])), Value::Null);
    }
    assert_eq!(container.sh("echo $(ls /.simplex/hub-workers) $(ls /project)"), "one two");
}

#[test]
#[ignore = "needs Docker"]
fn debian_as_an_ordinary_user_gets_its_setup_and_cancel_kills_inside_it() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let container = Container::run(DEBIAN, &["--cap-drop", "ALL"]);
    container.sh("mkdir tools && echo 'export PATH=$HOME/tools:$PATH ENV_NAME=ml' > activate");
    site.model.will([
        shell("echo $(id -un) $PWD $ENV_NAME ${PATH%%:*}"),
        shell("setsid sleep 600 & echo $! > pid; sleep 5; touch late"),
    ]);
    let id = container.session(
        &site,
        &hub,
        json!({"target": {"setup": "echo chatter; source activate"}}),
    );
    container.wait_until("test -s pid");
    hub.tell(&id, "cancel");
    let results = results(&hub.finished(&id, 1));
    assert_eq!(results[0], "ok: dev /home/dev ml /home/dev/tools\n[exit status 0]");
    assert_has(&results[1], &["cancelled: "]);
    assert_eq!(
        container.sh(
            "cat /proc/[0-9]*/comm | grep -cx sleep; ls late /proc/$(cat pid) 2>/dev/null; true"
        ),
        "1"
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_run_survives_its_hub_its_stream_its_worker_and_its_containers_restart() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    hub.configure(json!({"worker": {"resume_after_crash": true}}));
    let container = Container::run(BUSYBOX, &["-w", "/w"]);
    let step = |n| {
        shell(&format!(
            "setsid sleep 600 & echo $! > pid{n}; echo {n} >> ran; until test -e go{n}; do sleep 0.05; done; kill $!"
        ))
    };
    site.model.will([step(1), step(2), shell("true"), step(3), say("done")]);
    let id = container.session(&site, &hub, json!({}));
    container.wait_until("test -s pid1");
    hub.restart();
    container.wait_until("kill -9 $(ps | awk '/manage [a]ttach/ {print $1}') 2>/dev/null");
    container.sh("touch go1");

    container.wait_until("test -s pid2");
    container.sh("keeper=$(cat /.simplex/hub-workers/*/worker.pid); kill -9 $(cat /proc/$keeper/task/$keeper/children)");
    container.wait_until("test -s pid3");
    assert_eq!(container.sh("ls -d /proc/$(cat pid2) 2>/dev/null; true"), "");

    docker(&["kill", &container.0]);
    assert_has(text(&hub.wait_for_status(&id, "unreachable")["error"]["message"]), &["is stopped"]);
    assert_has(
        text(&of_type(&hub.events(&id), "run_finished")[0]["error"]["message"]),
        &["killed by signal 9"],
    );
    docker(&["start", &container.0]);
    assert_eq!(
        fields(&hub.finished(&id, 3), "run_finished", "outcome"),
        ["interrupted", "interrupted", "completed"]
    );
    assert_eq!(container.sh("echo $(cat ran)"), "1 2 3");
}

#[test]
#[ignore = "needs Docker"]
fn history_outlives_a_container_and_is_rebuilt_on_another() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (old, new) = (Container::run(BUSYBOX, &[]), Container::run(DEBIAN, &[]));
    site.model.will([say("first"), shell("id -un"), say("second")]);
    let id = old.session(&site, &hub, json!({}));
    let before = hub.finished(&id, 1);
    drop(old);
    assert_has(text(&hub.wait_for_status(&id, "failed")["error"]["message"]), &["container"]);
    assert_eq!(hub.events(&id), before);

    let chosen = json!({"container": new.0});
    assert_has(
        &hub.refused(Method::POST, &format!("sessions/{id}/apply"), chosen.clone()),
        &["409 ", "Rebuild"],
    );
    hub.post(&format!("sessions/{id}/rebuild"), chosen);
    hub.say(&id, "again");
    assert_eq!(results(&hub.finished(&id, 2)), ["ok: dev\n[exit status 0]"]);
    assert_eq!(texts(&site.model.last_request())[..2], ["user: go", "assistant: first"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_mount_that_belongs_to_another_user_is_worked_on_as_that_user() {
    let site = Site::new();
    let hub = Hub::start(&site);
    chown(site.path("work"), Some(1003), Some(1003)).unwrap();
    let mount = format!("{}:/project", site.path("work").display());
    let container =
        Container::run(DEBIAN, &["--cap-drop", "ALL", "-u", "0", "-v", &mount, "-w", "/project"]);
    let id = container.session(&site, &hub, json!({"target": {"user": "dev"}}));
    assert_has(
        &hub.failure(&id),
        &["user 1500 cannot write to the workspace /project", "\"1003:1003\""],
    );
    site.model.will([shell("touch made"), say("done")]);
    hub.finished(&container.session(&site, &hub, json!({})), 1);
    assert_eq!(fs::metadata(site.path("work/made")).unwrap().uid(), 1003);
}

#[test]
#[ignore = "needs Docker"]
fn a_failed_start_names_its_cause_leaves_nothing_and_can_be_corrected() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let container = Container::run(DEBIAN, &["--tmpfs", "/noexec:noexec,mode=777"]);
    container.sh("printf '#!/bin/sh\\necho simplex 0.0.1' > old; chmod +x old");
    let mut id = String::new();
    for (management, cause) in [
        (
            json!({"root": "/etc/simplex"}),
            "the root is not writable: user 1500 cannot write to /etc/simplex",
        ),
        (json!({"root": "/noexec/root"}), "cannot be copied in and run"),
        (
            json!({"executable": "/home/dev/old"}),
            "version mismatch: /home/dev/old says \"simplex 0.0.1\"",
        ),
        (
            json!({"target": {"workdir": "/none"}}),
            "the folder /none, which is `target.workdir`, is missing",
        ),
        (json!({"target": {"user": "nobody-at-all"}}), "`target.user` must exist"),
    ] {
        container.session(&site, &hub, management).clone_into(&mut id);
        assert_has(&hub.failure(&id), &[cause]);
        assert_eq!(
            container.sh(
                "find /noexec /home/dev /tmp /var/tmp -mindepth 1 -name '*simplex*' -o -name root"
            ),
            ""
        );
    }
    let broken = container.session(&site, &hub, json!({"target": {"setup": "source none"}}));
    assert_has(&hub.failure(&broken), &["`target.setup` failed", "none: No such file"]);
    assert_eq!(container.sh("find . -name '*simplex*'"), "");

    container.launch(&site, json!({}));
    site.model.will([say("done")]);
    ["apply", "start"].iter().for_each(|verb| drop(hub.tell(&id, verb)));
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);

    docker(&["kill", &container.0]);
    assert_has(&hub.failure(&hub.session_on("docker", "go")), &["is stopped. Start it"]);
    assert_eq!(docker(&["inspect", "-f", "{{.State.Running}}", &container.0]), "false");
    assert_has(
        &hub.refused(Method::DELETE, &format!("sessions/{id}"), Value::Null),
        &["409 ", "is stopped"],
    );
    drop(container);
    assert_has(&hub.failure(&hub.session_on("docker", "go")), &["no such container"]);
    hub.ok(Method::DELETE, &format!("sessions/{id}"), Value::Null);
}

#[test]
#[ignore = "needs Docker"]
fn a_binary_that_cannot_run_in_the_container_says_what_to_run() {
    let mut site = Site::new();
    site.executable = env!("CARGO_BIN_EXE_simplex").into();
    let hub = Hub::start(&site);
    let container = Container::run(BUSYBOX, &[]);
    assert_has(
        &hub.failure(&container.session(&site, &hub, json!({}))),
        &["needs a libc", "+crt-static"],
    );
    assert_eq!(container.sh("ls -A /.simplex 2>/dev/null; true"), "");

    let container = Container::run(DEBIAN, &["-u", "0"]);
    container.sh("rm /bin/uname; printf '#!/bin/sh\\n[ $1 = -s ] && echo Linux || echo riscv64' > /bin/uname; chmod +x /bin/uname");
    assert_has(
        &hub.failure(&container.session(&site, &hub, json!({}))),
        &["that is Linux riscv64", "cargo install"],
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_full_disk_stops_its_session_alone_and_room_lets_it_go_on() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let container = Container::run(BUSYBOX, &["--tmpfs", "/small:exec,size=200m"]);
    site.model.will([shell("cat /dev/zero > /small/junk; seq 5000")]);
    let id = container.session(&site, &hub, json!({"root": "/small/root"}));
    assert_has(&hub.failure(&id), &["Cannot use the session's log in /small/root", "full"]);
    site.model.will([say("unharmed"), say("done")]);
    hub.finished(&hub.session("ask", "other"), 1);
    container.sh("rm /small/junk");
    hub.tell(&id, "continue");
    assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["", "done"]);
}

#[test]
#[ignore = "needs Docker"]
fn a_hub_without_permission_on_the_socket_says_so() {
    let mut site = Site::new();
    // Root passes any check of a mode, unless it gives that power up.
    let hub = format!(
        "#!/bin/sh\nexec setpriv --bounding-set=-all --inh-caps=-all {} \"$@\"",
        site.executable.display()
    );
    site.install_script("unprivileged", &hub);
    site.executable = site.path("bin/unprivileged");
    let socket = tempfile::tempdir().unwrap();
    let _closed = std::os::unix::net::UnixListener::bind(socket.path().join("s")).unwrap();
    fs::set_permissions(socket.path().join("s"), fs::Permissions::from_mode(0o000)).unwrap();
    let host = format!("unix://{}/s", socket.path().display());
    let hub = Hub::with_env(&site, &[("DOCKER_HOST", &host)]);
    assert_has(
        &hub.refused(Method::GET, "containers", Value::Null),
        &["no permission on Docker's socket"],
    );
}

#[test]
fn docker_host_and_the_current_context_say_which_daemon_is_missing() {
    let site = Site::new();
    let context =
        json!({"Name": "mine", "Endpoints": {"docker": {"Host": "unix:///none/context.sock"}}});
    site.write("home/.docker/contexts/meta/x/meta.json", context.to_string());
    site.write("home/.docker/config.json", r#"{"currentContext": "mine"}"#);
    site.write(
        "hub/configs/launch/docker.jsonc",
        r#"{"management": {"target": {"kind": "docker", "container": "c"}}}"#,
    );
    for (env, socket) in [
        (&[][..], "/none/context.sock"),
        (&[("DOCKER_HOST", "unix:///none/host.sock")], "/none/host.sock"),
    ] {
        let hub = Hub::with_env(&site, env);
        assert_has(
            &hub.failure(&hub.session_on("docker", "go")),
            &["Cannot reach the Docker daemon", socket],
        );
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_write_that_does_not_fit_leaves_no_gap_in_either_backend() {
    for backend in ["sqlite", "json"] {
        let site = Site::new();
        let hub = Hub::start(&site);
        hub.configure(json!({"persistence": {"backend": backend}}));
        let container =
            Container::run(BUSYBOX, &["--tmpfs", "/small:exec,size=200m", "-w", "/small"]);
        site.model.will([shell("head -c 300000 /dev/zero > room; cat /dev/zero > junk; rm room; touch /filled; sleep 600"), say("done")]);
        let management = json!({"root": "/small/root", "target": {"boundary": true}});
        let id = container.session(&site, &hub, management);
        container.wait_until("test -e /filled");
        hub.say(&id, &"x".repeat(900_000));
        assert_has(&hub.failure(&id), &["Cannot use the session's log"]);
        container.sh("rm junk");
        hub.tell(&id, "start");
        assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["", "done"]);
    }
}

#[test]
#[ignore = "needs Docker"]
fn a_spoilt_copy_is_replaced_and_a_missing_route_names_the_relay() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let container = Container::run(BUSYBOX, &[]);
    let id = hub.create(
        json!({"launch": "docker", "worker": "test", "container": container.0, "prompt": "go"}),
    );
    assert_has(&hub.failure(&id), &["cannot reach", "`management.relayModel`"]);
    hub.tell(&id, "stop");
    container.sh("chmod -x /.simplex/hub-workers/.bin/*");
    hub.tell(&id, "continue");
    hub.finished(&id, 2);
}

#[test]
#[ignore = "needs Docker"]
fn in_a_container_an_approval_outlives_the_hub_and_an_idle_worker_exits_until_input() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    hub.configure(json!({"worker": {"idle_exit_ms": 1000}}));
    let container = Container::run(BUSYBOX, &[]);
    container.launch(&site, json!({}));
    site.model.will([shell("echo >> ran"), say("first"), say("second")]);
    let id = hub.create(json!({"launch": "docker", "worker": "test", "prompt": "one"}));
    let approval = hub.pending_approval();
    hub.restart();
    hub.decide(&approval, "approve");
    hub.finished(&id, 1);
    container.wait_until("! ps | grep -qE -e '--[m]anaged|[a]ttach'");
    hub.say(&id, "two");
    assert_eq!(fields(&hub.finished(&id, 2), "run_finished", "text"), ["first", "second"]);
    assert_eq!(
        container.sh("echo $(wc -l < ran) $(grep -c started /.simplex/hub-workers/*/worker.log)"),
        "1 2"
    );
}
