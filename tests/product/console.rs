//! The routes that the console is drawn from: its files, spans of a log, Markdown and attachments.

use base64::prelude::*;
use reqwest::Method;

use crate::support::*;

fn seqs(events: &Value) -> Vec<u64> {
    events.as_array().unwrap().iter().map(|event| event["seq"].as_u64().unwrap()).collect()
}

#[test]
fn spans_cover_a_log_from_either_end_and_each_brings_the_message_that_it_answers() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let steps = (0..50).map(|number| call("glob", json!({"pattern": number.to_string()})));
    site.model.will(steps.chain([say("done")]));
    let id = hub.session("ask", "go");
    let all = hub.finished(&id, 1);
    for is_forwards in [true, false] {
        let (mut after, mut before, mut seen) = (0, all.len() as u64 + 1, Vec::new());
        while after + 1 < before {
            let span = hub.get(&format!(
                "sessions/{id}/span?after={after}&before={before}&first={is_forwards}"
            ));
            let (events, first) = (seqs(&span["events"]), &span["events"][0]);
            assert!(events.len() < 50, "{events:?}");
            if events[0] > 10 {
                assert_eq!(first["type"], "reply");
                assert_eq!(fields(span["earlier"].as_array().unwrap(), "input", "text"), ["go"]);
            }
            (after, before) =
                if is_forwards { (*events.last().unwrap(), before) } else { (after, events[0]) };
            seen.extend(events);
        }
        seen.sort_unstable();
        assert_eq!(seen, seqs(&json!(all)));
    }
    assert!(seqs(&hub.get(&format!("sessions/{id}/span?around=77"))["events"]).contains(&77));
    assert_eq!(hub.get(&format!("sessions/{id}/span?after=9999"))["events"], json!([]));
}

#[test]
fn html_in_markdown_stays_text_and_coloured_code_keeps_every_byte() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let parsed = hub.post("render/markdown", json!({"texts": ["<b>*a*</b> [b](data:x)"]}));
    assert_eq!(
        parsed["documents"][0]["blocks"],
        json!([{"tag": "p", "children": ["<b>", {"tag": "em", "children": ["a"]}, "</b> ", {"tag": "span", "detail": "data:x", "children": ["b"]}]}])
    );
    let mut rng = fastrand::Rng::with_seed(7);
    let bits = ["\"", "fn ", "# é", "\r\n", "\n", "{", "a: 1", "/*", "\0", "'"];
    for language in ["rust", "yaml", "jsonc", "none at all"].repeat(5) {
        let code: String = (0..40).map(|_| *rng.choice(&bits).unwrap()).collect();
        let pieces = hub.post("render/code", json!({"language": language, "text": code}));
        let texts = pieces["pieces"].as_array().unwrap().iter().map(|piece| text(&piece[1]));
        assert_eq!(texts.collect::<String>(), code);
    }
    let long = json!({"texts": ["a".repeat(5 << 20)]});
    assert_has(&hub.refused(Method::POST, "render/markdown", long), &["413 ", "4 MiB"]);
}

#[test]
fn an_attached_file_is_saved_by_its_name_and_stays_out_of_the_log() {
    let site = Site::new();
    let hub = Hub::start(&site);
    site.model.will([say("first"), say("second")]);
    let id = hub.session("ask", "go");
    let (route, data) = (format!("sessions/{id}/messages"), BASE64_STANDARD.encode("content"));
    let file = |name| json!({"name": name, "data": data});
    for (files, why) in [
        (json!([file("../up")]), "without a folder"),
        (json!([file("a"), file("a")]), "the same name"),
        (json!([{"name": "a", "data": "?"}]), "not base64"),
    ] {
        assert_has(&hub.refused(Method::POST, &route, json!({"files": files})), &["400 ", why]);
    }
    hub.post(&route, json!({"id": "m", "files": [file("a b.txt")]}));
    let path = hub.root().join(&id).join("attachments/m/a b.txt");
    let events = hub.finished(&id, 2);
    assert_eq!(of_type(&events, "input")[1]["files"], json!([{"name": "a b.txt", "path": path}]));
    assert_eq!(site.read(&path), "content");
}

#[test]
fn a_file_of_the_console_is_compressed_and_not_sent_twice() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let get = |path| hub.anonymous(Method::GET, path).header("accept-encoding", "gzip");
    let first = get("/main.js").send().unwrap();
    assert_eq!(first.headers()["content-encoding"], "gzip");
    let again = get("/main.js").header("if-none-match", &first.headers()["etag"]);
    assert_eq!(again.send().unwrap().status(), 304);
    assert_eq!(get("/..%2fCargo.toml").send().unwrap().status(), 404);
}
