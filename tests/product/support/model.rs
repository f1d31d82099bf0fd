//! A scripted Chat Completions server. It records requests, and rejects what a provider would.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{Value, json, wait_for};

pub enum Step {
    /// A whole reply: its one delta, its finish reason and its prompt tokens.
    Reply(Value, &'static str, u64),
    /// Status, extra header lines and body.
    Raw(u16, &'static str, String),
    /// Sends this text, and then nothing until the client hangs up.
    Stall(&'static str),
    /// Decides when the request arrives.
    Then(Box<dyn FnOnce(&Value) -> Step + Send>),
}

impl Step {
    pub fn using(self, tokens: u64) -> Self {
        let Self::Reply(delta, finish, _) = self else { panic!("not a reply") };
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
}

type Rule = Box<dyn Fn(&Value) -> Option<&'static str> + Send>;

#[derive(Default)]
struct Script {
    steps: VecDeque<Step>,
    summaries: VecDeque<Step>,
    rule: Option<Rule>,
    always: Option<fn(&Value) -> Step>,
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
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(super::crypto());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
        let wrap =
            move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        (Self::listen("https://localhost", wrap), made.cert.pem())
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
    pub fn always(&self, answer: fn(&Value) -> Step) {
        self.script.lock().unwrap().always = Some(answer);
    }

    /// For requests without tools. Once these run out, the answer is `SUMMARY`.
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
        let mut step = self.next_step(received.clone());
        while let Step::Then(decide) = step {
            step = decide(&received.body);
        }
        let is_stalled = matches!(step, Step::Stall(_));
        let (status, headers, body) = match step {
            Step::Reply(delta, finish, tokens) => {
                let usage = json!({"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 10}});
                (
                    200,
                    "",
                    format!("{}data: {usage}\n\ndata: [DONE]\n\n", sse(&[(delta, Some(finish))])),
                )
            }
            Step::Raw(status, headers, body) => (status, headers, body),
            Step::Stall(text) => (200, "", sse(&[(json!({"content": text}), None)])),
            Step::Then(_) => unreachable!(),
        };
        let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}");
        reader.get_mut().write_all(response.as_bytes()).ok()?;
        is_stalled.then(|| drop(reader.read(&mut [0])))
    }

    fn next_step(&self, received: Received) -> Step {
        let mut script = self.script.lock().unwrap();
        let body = received.body.clone();
        script.received.push(received);
        if let Err(fault) = check_history(body["messages"].as_array().unwrap()) {
            Step::error(400, fault)
        } else if let Some(complaint) =
            script.rule.as_ref().and_then(|rule| rule(&body["messages"]))
        {
            Step::error(400, complaint)
        } else if body.get("tools").is_none() {
            script.summaries.pop_front().unwrap_or_else(|| say("SUMMARY"))
        } else if let Some(answer) = script.always {
            answer(&body)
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
    reader.take(headers.get("content-length")?.parse().ok()?).read_to_string(&mut raw).ok()?;
    Some(Received { path, headers, body: serde_json::from_str(&raw).ok()?, raw })
}

fn check_history(messages: &[Value]) -> Result<(), &'static str> {
    let mut unanswered = VecDeque::new();
    for message in messages {
        let calls = message["tool_calls"].as_array().cloned().unwrap_or_default();
        if message["role"] == "tool" {
            if unanswered.pop_front().as_ref() != Some(&message["tool_call_id"]) {
                return Err("a result is out of order, or has no call");
            }
        } else if !unanswered.is_empty() {
            return Err("a call has no result");
        }
        if calls.is_empty() && super::text(&message["content"]).is_empty() {
            return Err("a message is empty");
        }
        for call in calls {
            let arguments =
                serde_json::from_str::<Value>(super::text(&call["function"]["arguments"]));
            if !arguments.is_ok_and(|parsed| parsed.is_object()) || unanswered.contains(&call["id"])
            {
                return Err("a call is malformed");
            }
            unanswered.push_back(call["id"].clone());
        }
    }
    if !unanswered.is_empty() || messages.last().unwrap()["role"] == "assistant" {
        return Err("the request does not end with a user or a result");
    }
    Ok(())
}
