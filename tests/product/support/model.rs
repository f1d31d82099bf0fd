//! A scripted model server in all four formats. It records requests, and rejects what a provider
//! would.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use rustls::{ServerConnection, StreamOwned};

use super::{
    Value,
    formats::{self, Format},
    json, rules, wait_for,
};

pub enum Step {
    /// A whole reply, in any format: its one Chat delta, its finish reason and its prompt tokens.
    Reply(Value, &'static str, u64),
    /// Status, extra header lines and body.
    Raw(u16, &'static str, String),
    /// Sends this text, and then nothing until the client hangs up.
    Stall(&'static str),
    /// Sends this text, and then only keep-alives.
    Ping(&'static str),
    /// This delta, and then the connection closes.
    Cut(Value),
    /// Decides when the request arrives.
    Then(Box<dyn FnOnce(&Value) -> Step + Send>),
}

impl Step {
    pub fn using(self, tokens: u64) -> Self {
        let Self::Reply(delta, finish, _) = self else { panic!("not a reply") };
        Self::Reply(delta, finish, tokens)
    }

    /// With reasoning, which is signed where the format has signatures.
    pub fn thinking(self, thought: &str) -> Self {
        let Self::Reply(mut delta, finish, tokens) = self else { panic!("not a reply") };
        delta["reasoning_content"] = thought.into();
        Self::Reply(delta, finish, tokens)
    }

    pub fn then(decide: impl FnOnce(&Value) -> Self + Send + 'static) -> Self {
        Self::Then(Box::new(decide))
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::Raw(status, "", json!({"error": {"message": message}}).to_string())
    }
}

pub fn say(text: &str) -> Step {
    Step::Reply(json!({"content": text}), "stop", 100)
}

pub fn calls(calls: &[(&str, Value)]) -> Step {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let id = format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments.to_string()}})
    });
    Step::Reply(json!({"tool_calls": calls.collect::<Vec<_>>()}), "tool_calls", 100)
}

pub fn call(name: &str, arguments: Value) -> Step {
    calls(&[(name, arguments)])
}

pub fn shell(command: &str) -> Step {
    call("shell", json!({"command": command}))
}

/// A command that needs approval under the default policy.
pub fn asking(command: &str) -> Step {
    call("shell", json!({"command": command, "rights": "network"}))
}

/// A stream with one chunk for each delta and finish reason.
pub fn sse(chunks: &[(Value, Option<&str>)]) -> String {
    let chunk = |(delta, finish): &(Value, _)| json!({"choices": [{"delta": delta, "finish_reason": finish}]});
    chunks.iter().map(|each| format!("data: {}\n\n", chunk(each))).collect()
}

/// Each message after the system prompt, as `role: content`.
pub fn texts(request: &Value) -> Vec<String> {
    let messages = request["messages"].as_array().unwrap()[1..].iter();
    messages
        .map(|m| format!("{}: {}", super::text(&m["role"]), super::text(&m["content"])))
        .collect()
}

pub fn last_text(request: &Value) -> &str {
    super::text(&request["messages"].as_array().unwrap().last().unwrap()["content"])
}

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub raw: String,
    pub body: Value,
    /// A hash of all that comes before each message.
    pub(super) prefixes: OnceLock<Vec<u64>>,
}

impl Received {
    pub fn format(&self) -> Option<Format> {
        Format::of(&self.path, &self.body)
    }

    /// Its messages, items or contents.
    pub fn list(&self) -> &[Value] {
        self.body[self.format().unwrap().list()].as_array().unwrap()
    }

    pub fn model(&self) -> &str {
        let in_path = || self.path.rsplit('/').next().unwrap().split(':').next().unwrap();
        self.body["model"].as_str().unwrap_or_else(in_path)
    }
}

type Answer = Box<dyn FnMut(&Value) -> Step + Send>;
type Rule = Box<dyn Fn(&Value) -> Option<&'static str> + Send>;

#[derive(Default)]
struct Script {
    steps: VecDeque<Step>,
    summaries: VecDeque<Step>,
    rule: Option<Rule>,
    always: Option<Answer>,
    pages: HashMap<String, Value>,
    lookups: Vec<Received>,
    faults: Vec<String>,
    window: Option<u64>,
    forgets: bool,
    received: Vec<Received>,
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub fn start() -> Self {
        Self::listen("http://127.0.0.1", |stream| stream)
    }

    /// Also returns its self-signed certificate, as PEM.
    pub fn start_with_tls() -> (Self, String) {
        let (config, certificate) = super::web::self_signed(&["localhost"]);
        let wrap =
            move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        (Self::listen("https://localhost", wrap), certificate)
    }

    fn listen<S: Read + Write + Send + 'static>(
        origin: &str,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{origin}:{}", listener.local_addr().unwrap().port());
        let model = Self { url, script: Arc::default() };
        let server = model.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().map(wrap) {
                let server = server.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        model
    }

    pub fn will(&self, steps: impl IntoIterator<Item = Step>) {
        self.script.lock().unwrap().steps.extend(steps);
    }

    /// In place of a script.
    pub fn always(&self, answer: impl FnMut(&Value) -> Step + Send + 'static) {
        self.script.lock().unwrap().always = Some(Box::new(answer));
    }

    /// For requests for a summary. Once these run out, the answer is `SUMMARY`.
    pub fn will_summarise(&self, steps: impl IntoIterator<Item = Step>) {
        self.script.lock().unwrap().summaries.extend(steps);
    }

    /// Answers 400 to any list of messages that `rule` has a complaint about.
    pub fn reject(&self, rule: impl Fn(&Value) -> Option<&'static str> + Send + 'static) {
        self.script.lock().unwrap().rule = Some(Box::new(rule));
    }

    pub fn limit_window(&self, bytes: usize, complaint: &'static str) {
        self.reject(move |messages| (messages.to_string().len() > bytes).then_some(complaint));
    }

    /// Counts a token for every four bytes, reports that as usage, and refuses more than `window`.
    pub fn count_tokens(&self, window: u64) {
        self.script.lock().unwrap().window = Some(window);
    }

    /// Keeps no requests, for a long run.
    pub fn forget(&self) {
        self.script.lock().unwrap().forgets = true;
    }

    /// Answers what is asked at a path that is no model's.
    pub fn publish(&self, path: &str, page: Value) {
        self.script.lock().unwrap().pages.insert(path.into(), page);
    }

    /// The requests that were not for a reply.
    pub fn lookups(&self) -> Vec<Received> {
        self.script.lock().unwrap().lookups.clone()
    }

    /// Each rule of its format that a request has broken, and each overflow.
    pub fn faults(&self) -> Vec<String> {
        self.script.lock().unwrap().faults.clone()
    }

    pub fn received(&self) -> Vec<Received> {
        self.script.lock().unwrap().received.clone()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.received().into_iter().map(|received| received.body).collect()
    }

    pub fn last_request(&self) -> Value {
        self.requests().pop().unwrap()
    }

    pub fn wait_for_requests(&self, count: usize) {
        wait_for("requests", || {
            (self.script.lock().unwrap().received.len() >= count).then_some(())
        });
    }

    fn serve(&self, stream: impl Read + Write) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let received = read_request(&mut reader)?;
        let mut step = self.next_step(&received);
        while let Step::Then(decide) = step {
            step = decide(&received.body);
        }
        if self.script.lock().unwrap().window.is_some() && matches!(step, Step::Reply(.., 1..)) {
            step = step.using(received.raw.len() as u64 / 4);
        }
        let (status, headers, body) = match &step {
            Step::Reply(delta, finish, tokens) => {
                (200, "", formats::stream(&received, delta, Some((finish, *tokens))))
            }
            Step::Raw(status, headers, body) => (*status, *headers, body.clone()),
            Step::Stall(text) | Step::Ping(text) => {
                (200, "", formats::stream(&received, &json!({"content": text}), None))
            }
            Step::Cut(delta) => (200, "", formats::stream(&received, delta, None)),
            Step::Then(_) => unreachable!(),
        };
        let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}");
        reader.get_mut().write_all(response.as_bytes()).ok()?;
        let ping = b": ping\n\ndata: {\"type\": \"ping\"}\n\n";
        while matches!(step, Step::Ping(_)) && reader.get_mut().write_all(ping).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        matches!(step, Step::Stall(_)).then(|| drop(reader.read(&mut [0])))
    }

    fn next_step(&self, received: &Received) -> Step {
        let mut script = self.script.lock().unwrap();
        let Some(format) = received.format() else {
            script.lookups.push(received.clone());
            let page = script.pages.get(received.path.split('?').next().unwrap());
            return page.map_or(Step::error(404, "no such page"), |page| {
                Step::Raw(200, "", page.to_string())
            });
        };
        if !script.forgets {
            script.received.push(received.clone());
        }
        let tokens =
            received.raw.len() as u64 / 4 + received.body["max_tokens"].as_u64().unwrap_or(0);
        if let Some(window) = script.window.filter(|&window| tokens > window) {
            let complaint = format!(
                "This model's maximum context length is {window} tokens. You requested {tokens}."
            );
            script.faults.push(complaint.clone());
            return Step::error(400, &complaint);
        }
        if let Err(fault) = rules::check(received) {
            script.faults.push(format!("{fault}: {}", received.raw));
            Step::error(400, fault)
        } else if let Some(complaint) =
            script.rule.as_ref().and_then(|rule| rule(&received.body[format.list()]))
        {
            Step::error(400, complaint)
        } else if received.list().last().unwrap().to_string().contains("handoff summary") {
            script.summaries.pop_front().unwrap_or_else(|| say("SUMMARY"))
        } else if let Some(answer) = &mut script.always {
            answer(&received.body)
        } else {
            script.steps.pop_front().unwrap_or_else(|| Step::error(400, "the script has ended"))
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<Received> {
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut raw = String::new();
    let length = headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?;
    (reader.take(length).read_to_string(&mut raw).ok()? as u64 == length).then_some(())?;
    Some(Received {
        path,
        headers,
        body: serde_json::from_str(&raw).unwrap_or_default(),
        raw,
        prefixes: OnceLock::new(),
    })
}
