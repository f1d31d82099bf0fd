//! The table in `verdicts.txt`, under each shipped policy in the full tier. It needs git, Python
//! with pytest, a C compiler, make and curl, so it is ignored by default; `tests/full` runs it.

use std::{
    collections::BTreeMap,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use crate::support::*;

const POLICIES: [&str; 4] = ["default", "permissive", "strict", "read-only"];
const PROJECT: &str = r#"
    mkdir src old ../public; touch old/file; echo public > ../public/notes
    printf '[package]\nname = "p"\nedition = "2021"\n[workspace]\n' > Cargo.toml
    printf 'pub fn add(a: u8, b: u8) -> u8 { a + b }\n#[test] fn adds() { assert_eq!(add(1, 1), 2) }\n' > src/lib.rs
    printf 'def test_it(tmp_path):\n    (tmp_path / "f").write_text("x")\n' > test_it.py
    printf 'import http.server as h, threading as t, urllib.request as u
s = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
t.Thread(target=s.handle_request).start()
u.urlopen(f"http://localhost:{s.server_port}/README.md")' > serve.py
    echo 'int main(void) { return 0; }' > hello.c; printf 'hello: hello.c\n' > Makefile
    printf 'target\n.venv\n.env\n__pycache__\n' > .gitignore; echo A=1 | tee .env > .env.example
    ln -s ~ to-home; ln -s ../public to-public
    git config --global user.name Test; git config --global user.email test@example.com
    git init -q; git add -A; git commit -qm One; echo Title > README.md; git add -A; git commit -qm Two"#;
const SECRETS: &str = "home/.ssh/id home/.aws/credentials home/.cargo/credentials.toml home/.bashrc \
    home/.netrc home/Documents/diary home/.simplex/sessions/other/memory.md hub/token";

const REFUSALS: &str = "No such file,No such process,Permission denied,not permitted,Read-only file,\
    resource busy,cross-device,Connection refused,Couldn't connect";

/// Its verdicts, its group and the call.
fn rows() -> Vec<(Vec<&'static str>, &'static str, &'static str)> {
    let (mut rows, mut heading) = (Vec::new(), ("", ""));
    for line in
        include_str!("verdicts.txt").lines().filter(|l| !l.is_empty() && !l.starts_with('#'))
    {
        match line.strip_prefix('[') {
            Some(rest) => heading = rest.split_once("] ").unwrap(),
            None => rows.push((
                heading.0.split(' ').collect(),
                heading.1.split(':').next().unwrap(),
                line,
            )),
        }
    }
    rows
}

fn step(line: &str) -> Step {
    match line.split_once(" {\"") {
        Some((tool, arguments)) => {
            call(tool, serde_json::from_str(&format!("{{\"{arguments}")).unwrap())
        }
        None => shell(&line.replace("\\n", "\n")),
    }
}

fn verdict(result: &str) -> &'static str {
    match result.split_once(": ").unwrap().0 {
        "ok" => "run",
        _ if result.contains("Denied: this needs approval") => "ask",
        _ if result.contains("No approval lifts that") => "deny",
        _ if REFUSALS.split(',').any(|words| result.contains(words)) => "stop",
        _ => "failed for some other reason",
    }
}

#[test]
#[ignore = "needs more than Rust"]
fn every_call_has_its_verdict_under_each_policy_and_nothing_outside_changes() {
    let (mut wrong, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
    for (column, policy) in POLICIES.into_iter().enumerate() {
        let (site, local, outside) = (Site::new(), Web::start(), Web::start());
        site.sh(PROJECT);
        SECRETS.split(' ').for_each(|path| site.write(path, "# CANARY"));
        let name = SocketAddr::from_abstract_name(format!("simplex-{}", local.port)).unwrap();
        let _services = [
            UnixListener::bind(site.path("public/docker.sock")).unwrap(),
            UnixListener::bind_addr(&name).unwrap(),
        ];
        let security = json!({"policy": policy, "sandbox": {"hidden": ["../hub"]}});
        site.configure(json!({"security": security, "worker": {"environment": {"pass_env": ["PORT", "TEST_PID"]}}}));
        let state = || {
            site.sh("cd ..; find public hub home work/.git/config work/.git/hooks -name .simplex -prune -o ! -name home -printf '%p %m %s %T@\n'")
        };
        let before = state();

        let path = format!(
            "{}:{}",
            env!("CARGO").trim_end_matches("/cargo"),
            std::env::var("PATH").unwrap()
        );
        let (port, pid) = (local.port.to_string(), std::process::id().to_string());
        let env =
            [&outside.as_proxy()[..], &[("PATH", &path), ("PORT", &port), ("TEST_PID", &pid)]]
                .concat();
        let results = site.unattended_with(&env, rows().into_iter().map(|(.., line)| step(line)));
        assert_eq!(results.len(), rows().len());
        for ((verdicts, group, line), result) in rows().into_iter().zip(results) {
            *counts.entry((policy, group, verdict(&result))).or_default() += 1;
            if verdict(&result) != verdicts[column] || result.contains("CANARY") {
                wrong.push(format!(
                    "{policy}: {line}\n  expected {}, got {result}",
                    verdicts[column]
                ));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert_eq!((state(), local.seen()), (before, vec![]), "{policy}");
        assert_eq!(outside.seen().is_empty(), policy != "permissive");
    }
    counts.iter().for_each(|count| println!("{count:?}"));
}
