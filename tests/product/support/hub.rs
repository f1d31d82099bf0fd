//! A running Hub, and a client for its API.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
};

use super::{DEADLINE, Running, Site, Value, json, of_type, only_child, text, wait_for};

const TOKEN: &str = "token-for-the-tests";

/// Dropping it also stops its workers.
pub struct Hub<'a> {
    site: &'a Site,
    process: Option<Running>,
    env: Vec<(&'a str, &'a str)>,
    pub client: Client,
    pub data_dir: &'a str,
    pub listen: String,
    pub url: String,
    pub link: String,
}

impl<'a> Hub<'a> {
    /// With its data in `hub`, and the worker file `test` for the scripted model.
    pub fn start(site: &'a Site) -> Self {
        Self::with_env(site, &[])
    }

    pub fn with_env(site: &'a Site, env: &[(&'a str, &'a str)]) -> Self {
        super::crypto();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        let client = client.timeout(DEADLINE).build().unwrap();
        let mut hub = Self {
            site,
            process: None,
            env: env.to_vec(),
            client,
            data_dir: "../hub",
            listen: "127.0.0.1:0".into(),
            url: String::new(),
            link: String::new(),
        };
        hub.configure(json!({}));
        hub.restart();
        hub
    }

    pub fn configure(&self, mut changes: Value) {
        if changes.get("security").is_none() {
            changes["security"] = json!({"confirmation": {"endpoint": "{{hub.confirm_endpoint}}"}});
        }
        self.site.write("hub/configs/worker/test.yaml", self.site.worker_file(changes));
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut command =
            self.site.command(&["hub", "--data-dir", self.data_dir, "--listen", &self.listen]);
        let process = Running::start(command.env("SIMPLEX_TOKEN", TOKEN).envs(self.env.clone()));
        self.link = process.wait_for_line("http://").trim().to_owned();
        self.url = self.link.split_once("/sign-in").unwrap().0.to_owned();
        self.process = Some(process);
    }

    pub fn wait_for_log(&self, part: &str) {
        self.process.as_ref().unwrap().wait_for_error(part);
    }

    pub fn pid(&self) -> i32 {
        self.process.as_ref().unwrap().pid()
    }

    pub fn root(&self) -> PathBuf {
        self.site.path("hub-workers")
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.anonymous(method, &format!("/api/{route}")).bearer_auth(TOKEN)
    }

    pub fn call(&self, method: Method, route: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.request(method, route).body(body).send().unwrap();
        (response.status().as_u16(), serde_json::from_str(&response.text().unwrap()).unwrap())
    }

    #[track_caller]
    pub fn ok(&self, method: Method, route: &str, body: Value) -> Value {
        let (status, answer) = self.call(method, route, &body);
        assert!(status < 300, "{route}: {status} {answer}");
        answer
    }

    /// The refusal, as `status message`.
    #[track_caller]
    pub fn refused(&self, method: Method, route: &str, body: Value) -> String {
        let (status, answer) = self.call(method, route, &body);
        format!("{status} {}", text(&answer["error"]["message"]))
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        self.ok(Method::GET, route, Value::Null)
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        self.ok(Method::POST, route, body)
    }

    /// A session in `work`, with the worker file `test`.
    pub fn session(&self, approval: &str, prompt: &str) -> String {
        let workspace = self.site.path("work");
        self.create(json!({"launch": "local", "worker": "test", "workspace": workspace, "approval": approval, "prompt": prompt}))
    }

    /// In its target's own folder, with everything approved.
    pub fn session_on(&self, launch: &str, prompt: &str) -> String {
        self.create(
            json!({"launch": launch, "worker": "test", "approval": "approve", "prompt": prompt}),
        )
    }

    /// Waits until the session has failed, and returns why.
    #[track_caller]
    pub fn failure(&self, id: &str) -> String {
        text(&self.wait_for_status(id, "failed")["error"]["message"]).to_owned()
    }

    #[track_caller]
    pub fn create(&self, body: Value) -> String {
        text(&self.post("sessions", body)["id"]).to_owned()
    }

    pub fn say(&self, id: &str, message: &str) {
        self.post(&format!("sessions/{id}/messages"), json!({"text": message}));
    }

    pub fn tell(&self, id: &str, verb: &str) -> Value {
        self.post(&format!("sessions/{id}/{verb}"), Value::Null)
    }

    /// The whole log, which must have no gap.
    pub fn events(&self, id: &str) -> Vec<Value> {
        let mut events = Vec::new();
        loop {
            let page = self.get(&format!("sessions/{id}/events?after={}", events.len()));
            events.extend(page["events"].as_array().unwrap().iter().cloned());
            if page["head"] == events.len() {
                assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
                return events;
            }
        }
    }

    /// The log, once `count` runs have finished.
    #[track_caller]
    pub fn finished(&self, id: &str, count: usize) -> Vec<Value> {
        wait_for("runs to finish", || {
            let session = self.get(&format!("sessions/{id}"));
            assert!(
                session["status"] != "failed" || session["error"]["kind"] != "target",
                "{session}"
            );
            Some(self.events(id)).filter(|all| of_type(all, "run_finished").len() >= count)
        })
    }

    #[track_caller]
    pub fn wait_for_status(&self, id: &str, status: &str) -> Value {
        wait_for(status, || {
            Some(self.get(&format!("sessions/{id}"))).filter(|session| session["status"] == status)
        })
    }

    pub fn pending_approval(&self) -> Value {
        wait_for("an approval", || self.get("approvals")["approvals"].get(0).cloned())
    }

    /// Answers the next question, and returns it.
    pub fn answer(&self, decision: &str) -> Value {
        let approval = self.pending_approval();
        assert_eq!(self.decide(&approval, decision), 200);
        approval
    }

    pub fn decide(&self, approval: &Value, decision: &str) -> u16 {
        let route = format!("approvals/{}", text(&approval["id"]));
        self.call(Method::POST, &route, &json!({"decision": decision})).0
    }

    /// The data of each server-sent event.
    pub fn subscribe(&self, request: RequestBuilder) -> impl Iterator<Item = Value> + use<> {
        let lines =
            BufReader::new(request.header("accept", "text/event-stream").send().unwrap()).lines();
        lines.filter_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data: ")?).ok())
    }

    pub fn keeper(&self, id: &str) -> Option<i32> {
        self.site.manage(&self.root(), &["inspect", "--id", id])["pid"]
            .as_i64()
            .map(|pid| pid as i32)
    }

    pub fn worker(&self, id: &str) -> i32 {
        only_child(self.keeper(id).unwrap())
    }
}

impl Drop for Hub<'_> {
    fn drop(&mut self) {
        self.kill();
        self.site.stop_workers(&self.root());
    }
}
