//! Tests against material and servers that we did not write. They need the folder that
//! `SIMPLEX_SHARED` names, so they are ignored by default; `tests/full` runs them.

use std::{env, fs, path::PathBuf, process::Command};

use reqwest::Method;

use crate::support::*;

fn shared(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("SIMPLEX_SHARED").expect("set SIMPLEX_SHARED")).join(path)
}

#[test]
#[ignore = "needs SIMPLEX_SHARED"]
fn the_references_minimal_file_runs_with_only_its_url_and_workspace_changed() {
    let manual = fs::read_to_string(shared("reference/simplex.txt")).unwrap();
    let file = &manual
        [manual.find("\nproviders:\n").unwrap()..manual.find("\nThis example uses").unwrap()];
    let site = Site::new();
    let hub = Hub::with_env(&site, &[("MODEL_API_KEY", "sk-for-the-reference")]);
    let file = file.replace("https://api.deepseek.com", &site.model.url);
    let file = file.replace("/absolute/path/to/project", site.path("work").to_str().unwrap());
    let saved = hub.ok(Method::PUT, "configs/worker/minimal", json!({"text": file}));
    assert_eq!((&saved["problem"], &saved["warnings"]), (&Value::Null, &json!([])));

    site.model.will([shell("echo here > proof"), say("done")]);
    let id = hub.create(json!({"launch": "local", "worker": "minimal", "prompt": "go"}));
    hub.decide(&hub.pending_approval(), "approve");
    assert_eq!(fields(&hub.finished(&id, 1), "run_finished", "text"), ["done"]);
    assert_eq!(site.read("work/proof"), "here\n");
    let sent = site.model.received().remove(0);
    assert_eq!(
        [
            &sent.path,
            &sent.headers["authorization"],
            text(&sent.body["model"]),
            text(&sent.body["reasoning_effort"])
        ],
        ["/chat/completions", "Bearer sk-for-the-reference", "deepseek-flash", "high"]
    );
}

#[test]
#[ignore = "needs SIMPLEX_SHARED"]
fn each_recorded_chat_completion_gives_its_expected_result() {
    let cases: Vec<_> = fs::read_dir(shared("recordings/chat"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(cases.len() >= 29);
    for case in cases {
        let expected: Value =
            serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
        let status = expected["status"].as_u64().unwrap() as u16;
        let body = fs::read_to_string(case.join(if status == 200 {
            "response.sse"
        } else {
            "response.json"
        }))
        .unwrap();
        let site = Site::new();
        site.configure(json!({"providers": {"p": {"retry": {"max_attempts": 0}}}}));
        site.model.will([Step::Raw(status, "", body), say("done")]);
        let run = Run::of(&mut site.worker(&["--json", "--approval", "deny", "go"]));
        if expected["stop"] == "error" {
            let message =
                text(&expected["error_message"]).split_whitespace().collect::<Vec<_>>().join(" ");
            assert_has(
                &run.error(),
                &[&format!("{}: ", text(&expected["error_kind"])), message.trim_end_matches('.')],
            );
            continue;
        }
        let reply = of_type(&run.events, "reply")[0];
        for field in ["text", "reasoning", "stop", "usage"] {
            assert_eq!(reply[field], expected[field], "{field} of {}", case.display());
        }
        let named = |call: &Value, arguments: Value| (call["name"].clone(), arguments);
        let made = reply["calls"].as_array().unwrap().iter();
        let made = made.map(|call| {
            named(call, serde_json::from_str(text(&call["arguments"])).unwrap_or_default())
        });
        let wanted = expected["tool_calls"]
            .as_array()
            .unwrap()
            .iter()
            .map(|call| named(call, call["arguments"].clone()));
        assert_eq!(made.collect::<Vec<_>>(), wanted.collect::<Vec<_>>(), "{}", case.display());
    }
}

#[test]
#[ignore = "needs SIMPLEX_SHARED"]
fn on_a_real_server_with_a_4096_token_window_a_conversation_streams_compacts_and_goes_on() {
    let port = free_port().to_string();
    let installation = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("local-model");
    let mut serve = Command::new("bash");
    let mut server = Running::start(
        serve.arg(shared("local-model/serve")).arg(installation).args([&port, "4096"]),
    );
    let site = Site::new();
    let hub = Hub::start(&site);
    let url = format!("http://127.0.0.1:{port}");
    // The first start installs the server and downloads its model.
    wait_long_for("the model server", 15 * DEADLINE, || {
        server.assert_running();
        hub.client
            .get(format!("{url}/health"))
            .send()
            .ok()
            .filter(|response| response.status() == 200)
    });

    // The shipped file, as the first-run form fills it. The model is too small to know when to stop.
    hub.post(
        "providers",
        json!({"provider": "server", "base_url": url, "model": "smol", "context_window": 4096}),
    );
    let path = "hub/configs/worker/server.yaml";
    site.write(
        path,
        site.read(path)
            .replace("    retry:", "    config: {temperature: 0, max_tokens: 60}\n    retry:"),
    );
    let id = hub.create(json!({"launch": "local", "worker": "server"}));
    let mut feed = hub.subscribe(
        hub.request(Method::GET, &format!("sessions/{id}/events")).timeout(15 * DEADLINE),
    );
    let mut turn = |number: usize| {
        let notes: String =
            (0..25).map(|n| format!("Crate {number}-{n} holds {} pears. ", n * 7)).collect();
        hub.say(&id, &format!("{notes}\nWhat fruit is in the crates? Answer in one word."));
        let mut seen = Vec::new();
        let ending = feed
            .by_ref()
            .inspect(|event| seen.push(event.clone()))
            .find(|event| event["type"] == "run_finished");
        let reply = of_type(&seen, "reply").pop().unwrap_or_else(|| panic!("{ending:?}"));
        assert!(!text(&reply["text"]).is_empty() && of_type(&seen, "retry").is_empty(), "{reply}");
        assert!(fields(&seen, "delta", "stream").contains(&"text"));
        (reply["usage"]["input"].as_u64().unwrap(), !of_type(&seen, "compacted").is_empty())
    };
    let (first, _) = turn(0);
    assert!(first < 2048, "the prompt and one message take {first} tokens");
    let turns: Vec<_> =
        (1..15).map(&mut turn).take_while(|(_, has_compacted)| !has_compacted).collect();
    assert!((2..14).contains(&turns.len()), "{turns:?}");
    let (after, _) = turn(20);
    assert!(after < turns.last().unwrap().0, "{after} tokens after {turns:?}");
    assert!(!site.read(hub.root().join(&id).join("memory.md")).trim().is_empty());
}
