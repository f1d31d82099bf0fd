//! A scripted reply as each format streams it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Received, Value, json, sse, text};

/// One for each format.
pub const PLUGINS: [&str; 4] = ["chat-completions", "openai", "anthropic", "google"];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Format {
    pub fn of(path: &str, body: &Value) -> Option<Self> {
        let format = match path {
            _ if path.ends_with("/responses") => Self::Responses,
            _ if path.ends_with("/messages") => Self::Anthropic,
            _ if path.ends_with(":streamGenerateContent?alt=sse") => Self::Gemini,
            _ => Self::Chat,
        };
        body[format.list()].is_array().then_some(format)
    }

    pub fn list(self) -> &'static str {
        match self {
            Self::Chat | Self::Anthropic => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

pub fn without_markers(body: &str) -> String {
    body.replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

/// Valid for one model. Anthropic's is also bound to its text, and to the `at` messages before it.
pub fn signature(request: &Received, at: usize, thought: &str) -> String {
    let mut hasher = DefaultHasher::new();
    if request.format() == Some(Format::Anthropic) {
        let hashes = request.prefixes.get_or_init(|| {
            let opening = json!([request.body["system"], request.body["tools"]]);
            let mut so_far = DefaultHasher::new();
            let hash = |value: &Value| {
                without_markers(&value.to_string()).hash(&mut so_far);
                so_far.finish()
            };
            [&opening].into_iter().chain(request.list()).map(hash).collect()
        });
        (hashes[at], thought).hash(&mut hasher);
    }
    format!("signed-by-{}-{}", request.model(), hasher.finish())
}

/// Its id, name and arguments.
type Call<'a> = (&'a Value, &'a Value, &'a str);

struct Reply<'a> {
    thought: Option<&'a str>,
    signature: String,
    text: Option<&'a str>,
    calls: Vec<Call<'a>>,
    /// The finish reason in Chat's words, and the prompt's tokens.
    end: Option<(&'a str, u64)>,
}

impl Reply<'_> {
    /// Its thought then comes last.
    fn is_cut_in_thought(&self) -> bool {
        self.thought.is_some() && self.end.is_some_and(|(finish, _)| finish == "length")
    }
}

/// Without `end`, the stream is unfinished.
pub fn stream(request: &Received, delta: &Value, end: Option<(&str, u64)>) -> String {
    let thought = delta["reasoning_content"].as_str();
    let calls = delta["tool_calls"].as_array().into_iter().flatten();
    let calls = calls
        .map(|call| (&call["id"], &call["function"]["name"], text(&call["function"]["arguments"])));
    let reply = Reply {
        thought,
        signature: signature(request, request.list().len(), thought.unwrap_or_default()),
        text: delta["content"].as_str(),
        calls: calls.collect(),
        end,
    };
    let events = match (request.format().unwrap(), end) {
        (Format::Chat, None) => return sse(&[(delta.clone(), None)]),
        (Format::Chat, Some((finish, tokens))) => {
            let usage =
                json!({"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 10}});
            return format!(
                "{}data: {usage}\n\ndata: [DONE]\n\n",
                sse(&[(delta.clone(), Some(finish))])
            );
        }
        (Format::Responses, _) => responses(&reply),
        (Format::Anthropic, _) => anthropic(&reply),
        (Format::Gemini, _) => gemini(&reply),
    };
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn responses(reply: &Reply<'_>) -> Vec<Value> {
    let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
    let mut events = Vec::new();
    if let Some(thought) = reply.thought {
        events.push(json!({"type": "response.reasoning_summary_text.delta", "delta": thought}));
        events.push(done(json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": reply.signature})));
    }
    if let Some(text) = reply.text {
        events.push(json!({"type": "response.output_text.delta", "delta": text}));
        events.push(done(json!({"type": "message", "id": "msg_1", "phase": "commentary"})));
    }
    events.extend(reply.calls.iter().map(|(id, name, arguments)| {
        done(json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": arguments}))
    }));
    if reply.is_cut_in_thought() {
        events.rotate_left(2);
    }
    events.extend(reply.end.map(|(finish, tokens)| {
        let reason = [("length", "max_output_tokens"), ("content_filter", "content_filter")];
        let reason = reason.iter().find(|(chat, _)| *chat == finish).map(|(_, reason)| reason);
        let usage = json!({"input_tokens": tokens, "output_tokens": 10});
        let kind = if reason.is_some() { "response.incomplete" } else { "response.completed" };
        json!({"type": kind, "response": {"usage": usage, "incomplete_details": {"reason": reason}}})
    }));
    events
}

fn anthropic(reply: &Reply<'_>) -> Vec<Value> {
    let usage =
        json!({"input_tokens": reply.end.map_or(100, |(_, tokens)| tokens), "output_tokens": 1});
    let mut blocks = Vec::new();
    blocks.extend(reply.thought.map(|thought| {
        (json!({"type": "thinking"}), json!({"thinking": thought, "signature": reply.signature}))
    }));
    blocks.extend(reply.calls.iter().map(|(id, name, arguments)| {
        (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"partial_json": arguments}),
        )
    }));
    // After the calls, where it must not be sent back.
    blocks.extend(reply.text.map(|text| (json!({"type": "text"}), json!({"text": text}))));
    if reply.is_cut_in_thought() {
        blocks.rotate_left(1);
    }
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, (block, delta)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }
    if let Some((finish, _)) = reply.end {
        let reason = match finish {
            "length" => "max_tokens",
            "content_filter" => "refusal",
            _ => "end_turn",
        };
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}));
        events.push(json!({"type": "message_stop"}));
    }
    events
}

/// The first call is always signed, and otherwise a last empty text after a thought.
fn gemini(reply: &Reply<'_>) -> Vec<Value> {
    let mut parts =
        Vec::from_iter(reply.thought.map(|thought| json!({"text": thought, "thought": true})));
    parts.extend(reply.text.map(|text| json!({"text": text})));
    for (at, (id, name, arguments)) in reply.calls.iter().enumerate() {
        let arguments = serde_json::from_str::<Value>(arguments).unwrap_or_default();
        let signature = (at == 0).then_some(&reply.signature);
        parts.push(json!({"functionCall": {"id": id, "name": name, "args": arguments}, "thoughtSignature": signature}));
    }
    if reply.calls.is_empty() && reply.thought.is_some() {
        parts.push(json!({"text": "", "thoughtSignature": reply.signature}));
    }
    let mut events = vec![json!({"candidates": [{"content": {"parts": parts}}]})];
    events.extend(reply.end.map(|(finish, tokens)| {
        let reason = match finish {
            "length" => "MAX_TOKENS",
            "content_filter" => "SAFETY",
            _ => "STOP",
        };
        let usage = json!({"promptTokenCount": tokens, "candidatesTokenCount": 10});
        json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage})
    }));
    events
}
