//! Changing library files: checks, earlier versions, new names, templates and tests of a connection.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use reqwest::Method;

use crate::support::*;

fn policy(number: usize) -> String {
    format!("# version {number}\nextends: default\n")
}

fn save(hub: &Hub<'_>, file: &str, text: &str) -> Value {
    hub.ok(Method::PUT, &format!("configs/{file}"), json!({"text": text}))
}

/// Newest first.
fn earlier(hub: &Hub<'_>, file: &str) -> Vec<String> {
    let route = format!("configs/versions/{file}");
    let read =
        |version: &Value| text(&hub.get(&format!("{route}?id={}", version["id"]))["text"]).into();
    hub.get(&route)["versions"].as_array().unwrap().iter().map(read).collect()
}

#[test]
fn a_text_is_checked_at_its_lines_without_being_saved() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let check = |file: &str, text: &str| {
        let answer = hub.post(&format!("configs/check/{file}"), json!({"text": text}));
        let places = answer["findings"].as_array().unwrap().iter();
        let places: Value = places.map(|f| json!([f["severity"], f["line"], f["key"]])).collect();
        json!([answer["loads"], places])
    };
    assert_eq!(
        check("launch/new", "{\n\"env\": {},\n\"env\": {}}"),
        json!([false, [["error", 3, "env"]]])
    );
    assert_eq!(
        check(
            "launch/new",
            "{\"management\":\n{\"target\": {\"kind\": \"ssh\", \"host\": \"YOUR_HOST\"}},\n\"evn\": 1}"
        ),
        json!([true, [["error", 2, "management.target.host"], ["warning", 3, "evn"]]])
    );
    site.write("hub/configs/policies/broken.yaml", "\n\n\nrules: 1");
    assert_eq!(check("policies/new", "extends: broken"), json!([true, [["error", null, ""]]]));
    assert!(!site.path("hub/configs/launch/new.jsonc").exists());
}

#[test]
fn a_save_keeps_comments_line_endings_and_a_link_and_the_old_text_privately() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let windows = |number| policy(number).replace('\n', "\r\n");
    site.write("home/dotfiles/mine.yaml", windows(1));
    fs::create_dir_all(site.path("hub/configs/policies")).unwrap();
    symlink("../../../home/dotfiles/mine.yaml", site.path("hub/configs/policies/mine.yaml"))
        .unwrap();
    assert_eq!(save(&hub, "policies/mine", &policy(2))["text"], windows(2));
    assert_eq!(site.read("home/dotfiles/mine.yaml"), windows(2));
    assert_eq!(earlier(&hub, "policies/mine"), [windows(1)]);
    let store = fs::metadata(site.path("hub/configs/policies/.versions")).unwrap();
    assert_eq!(store.permissions().mode() & 0o777, 0o700);

    hub.post("configs/rename/policies/mine", json!({"name": "team/mine"}));
    save(&hub, "policies/team/mine", &policy(3));
    assert_eq!(site.read("home/dotfiles/mine.yaml"), windows(3));
}

#[test]
fn the_last_hundred_texts_are_kept_but_no_refused_or_unchanged_one() {
    let site = Site::new();
    let hub = Hub::start(&site);
    for number in (0..=102).chain([102]) {
        save(&hub, "policies/mine", &policy(number));
    }
    hub.refused(Method::PUT, "configs/policies/mine", json!({"text": "rules: ["}));
    assert_eq!(earlier(&hub, "policies/mine"), (2..102).rev().map(policy).collect::<Vec<_>>());
    let gone = hub.refused(Method::GET, "configs/versions/policies/mine?id=1", Value::Null);
    assert_has(&gone, &["404 ", "no such version"]);
}

#[test]
fn a_renamed_or_deleted_file_loses_no_text_and_is_on_record() {
    let site = Site::new();
    let hub = Hub::start(&site);
    save(&hub, "policies/a", &policy(1));
    save(&hub, "policies/a", &policy(2));
    for (name, expected) in [("strict", "409 policies/strict.yaml exists"), ("../b", "400 A name")]
    {
        let refusal = hub.refused(Method::POST, "configs/rename/policies/a", json!({"name": name}));
        assert_has(&refusal, &[expected]);
    }
    let renamed = hub.post("configs/rename/policies/a", json!({"name": "team/b.yaml"}));
    assert_eq!(renamed, json!({"name": "team/b"}));
    hub.ok(Method::DELETE, "configs/policies/team/b", Value::Null);

    assert_eq!(earlier(&hub, "policies/team/b"), [policy(2), policy(1)]);
    assert_eq!(earlier(&hub, "policies/a"), [policy(2)]);
    assert_eq!(
        hub.get("configs")["deleted"],
        json!([{"kind": "policies", "name": "a"}, {"kind": "policies", "name": "team/b"}])
    );
    let audit = hub.get("audit");
    let changes = audit["events"].as_array().unwrap().iter().filter(|event| event["by"] == "api");
    let changes: Vec<_> = changes.map(|e| (text(&e["file"]), e["revision"].is_string())).collect();
    let (a, b) = ("policies/a.yaml", "policies/team/b.yaml");
    assert_eq!(changes, [(a, true), (a, true), (b, true), (a, false), (b, false)]);
}

#[test]
fn every_template_can_be_saved_and_lacks_only_what_the_user_must_name() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let mut unready = Vec::new();
    for template in hub.get("configs/templates")["templates"].as_array().unwrap() {
        let file = format!("{}/my-{}", text(&template["kind"]), text(&template["id"]));
        let saved = save(&hub, &file, text(&template["text"]));
        assert_eq!(saved["warnings"], json!([]), "{file}");
        unready.extend(saved["problem"].is_string().then_some(file));
    }
    assert_eq!(unready, ["worker/my-worker", "launch/my-docker", "launch/my-ssh"]);
    assert!(!site.path("hub/configs/templates").exists());
}

#[test]
fn each_provider_is_tried_once_and_its_key_is_not_shown() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let provider = |model, changes| site.provider("chat-completions", model, changes);
    let closed = format!("http://127.0.0.1:{}", free_port());
    hub.configure(json!({"providers": {
        "locked": provider("locked", json!({"endpoint": {"auth": {"api_key": "sk-not-the-right-one"}}})),
        "off": provider("off", json!({"endpoint": {"base_url": closed}})),
    }}));
    site.model.always(|request| match text(&request["model"]) {
        "locked" => Step::error(401, "Bad key sk-not-the-right-one"),
        _ => say("OK"),
    });
    let answer = hub.post("configs/test/worker/test", json!({}));
    let results = answer["results"].as_array().unwrap();
    let verdicts: Vec<_> = results.iter().map(|r| (text(&r["name"]), r["ok"] == true)).collect();
    assert_eq!(verdicts, [("locked", false), ("off", false), ("p", true)]);
    assert_has(text(&results[0]["message"]), &["Bad key", "Check its `api_key`."]);
    assert_has(text(&results[1]["message"]), &["cannot reach", &closed]);
    assert!(!answer.to_string().contains("sk-not-the"));
    assert_eq!(site.model.requests().len(), 2);
}

#[test]
fn a_target_is_tried_from_an_unsaved_text_and_left_as_it_was() {
    let site = Site::new();
    let home = site.path("host");
    fs::create_dir(&home).unwrap();
    // Stands in for `ssh`: its last argument is the command.
    let ssh = format!(
        "#!/bin/sh\nfor last; do :; done\nexport HOME={0}\ncd && eval \"$last\"",
        home.display()
    );
    site.install_script("ssh", &ssh);
    let path = format!("{}:/usr/bin:/bin", site.path("bin").display());
    let hub = Hub::with_env(&site, &[("PATH", &path)]);
    let test = |workdir: &str| {
        let file =
            json!({"management": {"target": {"kind": "ssh", "host": "box", "workdir": workdir}}});
        hub.post("configs/test/launch/new", json!({"text": file.to_string()}))["results"][0].clone()
    };
    let (reached, refused) = (test("~"), test("~/missing"));
    assert_eq!([&reached["ok"], &refused["ok"]], [true, false], "{reached}");
    assert_has(text(&reached["message"]), &["Reached the host box", "copies Simplex in"]);
    assert_has(text(&refused["message"]), &["`target.workdir`, is missing"]);
    assert_eq!(fs::read_dir(home).unwrap().count(), 0);
}
