//! The body of a request.

use serde_json::{Map, Value, json};
use simplex_schemas::{
    event::{Reply, ToolCall},
    settings::{ChatEndpoint, Provider},
};

use crate::{Message, Request};

/// Remembers the last request, so that the next one of its series encodes only what is new.
#[derive(Default)]
pub(crate) struct Encoder {
    series: Option<u64>,
    /// The body up to the end of its last message.
    open: Vec<u8>,
    messages: usize,
    /// In the last request, a user's message followed something other than a reply.
    pub skips_a_turn: bool,
    fills_turns: bool,
}

impl Encoder {
    /// Switches between leaving skipped turns out and filling them. Returns whether it now fills.
    pub fn toggle_filling(&mut self) -> bool {
        *self = Self { fills_turns: !self.fills_turns, ..Self::default() };
        self.fills_turns
    }

    pub fn encode(
        &mut self,
        provider: &Provider,
        endpoint: &ChatEndpoint,
        request: &Request<'_>,
    ) -> Vec<u8> {
        if request.series.is_none() || request.series != self.series {
            let open = opening(&provider.model, &endpoint.options, request);
            *self =
                Self { series: request.series, open, messages: 0, skips_a_turn: false, ..*self };
        }
        for (at, message) in request.messages.iter().enumerate().skip(self.messages) {
            if let [.., Message::User(_) | Message::Tool { .. }, Message::User(_)] =
                request.messages[..=at]
            {
                self.skips_a_turn = true;
                if self.fills_turns {
                    self.open.extend(br#",{"role":"assistant","content":"(no reply)"}"#);
                }
            }
            let message = match message {
                Message::User(text) => json!({"role": "user", "content": text}),
                Message::Assistant(reply) => assistant(reply, provider, endpoint),
                Message::Tool { call, text } => {
                    json!({"role": "tool", "tool_call_id": call, "content": text})
                }
            };
            self.open.push(b',');
            self.open.extend(message.to_string().as_bytes());
        }
        self.messages = request.messages.len();
        [&self.open[..], b"]}"].concat()
    }
}

fn opening(model: &str, options: &Map<String, Value>, request: &Request<'_>) -> Vec<u8> {
    let mut body = Map::new();
    body.insert("model".into(), model.into());
    body.insert("stream".into(), true.into());
    body.insert("stream_options".into(), json!({"include_usage": true}));
    if let Some(tokens) = request.max_output
        && !options.contains_key("max_completion_tokens")
    {
        body.insert("max_tokens".into(), tokens.into());
    }
    body.extend(options.clone());
    // An option set to null removes our default, for a server that rejects it.
    body.retain(|_, value| !value.is_null());
    if request.tools.is_empty() {
        body.retain(|name, _| name != "tool_choice" && name != "parallel_tool_calls");
    } else {
        let tools = request.tools.iter().map(|tool| {
            let parameters: Value = serde_json::from_str(&tool.parameters).unwrap_or_default();
            let function =
                json!({"name": tool.name, "description": tool.description, "parameters": parameters});
            json!({"type": "function", "function": function})
        });
        body.insert("tools".into(), tools.collect());
    }
    let mut bytes = Value::from(body).to_string().into_bytes();
    bytes.pop();
    let system = json!({"role": "system", "content": request.system});
    bytes.extend(format!(r#","messages":[{system}"#).as_bytes());
    bytes
}

fn assistant(reply: &Reply, provider: &Provider, endpoint: &ChatEndpoint) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    if reply.calls.is_empty() {
        return message;
    }
    message["tool_calls"] = reply.calls.iter().map(call).collect();
    let is_its_own = reply.provider == provider.name && reply.model == provider.model;
    if is_its_own && reply.return_reasoning {
        message["reasoning_content"] = reply.reasoning.as_str().into();
    } else if endpoint.demands_reasoning {
        message["reasoning_content"] = "".into();
    }
    message
}

fn call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    // Servers parse old calls too, and one malformed call would fail every later request.
    let is_object = serde_json::from_str::<Map<_, _>>(arguments).is_ok();
    let arguments = if is_object { arguments } else { "{}" };
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = name.chars().map(legal).take(64).collect();
    let name = if name.is_empty() { "_" } else { &name };
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}
