//! Assembling a reply from its stream.

use std::{cell::Cell, pin::pin};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use simplex_schemas::{
    event::{Failure, FailureKind, Reply, Stop, Stream, ToolCall, Usage},
    id::{self, CallId},
    text,
};
use sse_stream::SseStream;
use tokio::time::{Instant, timeout_at};

use crate::{
    ModelError, failure,
    http::{Body, SILENCE_LIMIT},
};

/// For one event, and for a reply's text, reasoning and calls together.
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 128;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Change>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Change {
    /// Text, or from Mistral a list of text and thinking parts.
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallChange>>,
}

#[derive(Deserialize)]
struct CallChange {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

pub(crate) async fn read_reply(
    bytes: impl futures_util::Stream<Item = Result<Body, Failure>>,
    on_delta: &mut dyn FnMut(Stream, &str),
) -> Result<Reply, ModelError> {
    let unparsed = Cell::new(0);
    let bytes = bytes.map(|piece| {
        unparsed.set(unparsed.get() + piece.as_ref().map_or(0, Body::len));
        if unparsed.get() > 2 * MAX_REPLY_BYTES { Err(too_long()) } else { piece }
    });
    // Some servers leave the last event unterminated.
    let bytes = bytes.chain(stream::iter([Ok(Body::from_static(b"\n\n"))]));
    let mut events = pin!(SseStream::from_bytes_stream(bytes));
    let mut assembly = Assembly { on_delta, parts: Parts::default() };
    // Keep-alives are not progress.
    let mut deadline = Instant::now() + SILENCE_LIMIT;
    let ended = loop {
        let event = match timeout_at(deadline, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(error))) => break broken(error),
            Ok(None) => break FailureKind::Network.because("the reply was cut off before its end"),
            Err(_) => break FailureKind::Network.because("the reply stalled for 15 minutes"),
        };
        unparsed.set(0);
        let data = event.data.as_deref().unwrap_or_default().trim();
        if event.event.as_deref() == Some("error") {
            return Err(failure::classify(200, data).into());
        } else if data == "[DONE]" {
            break FailureKind::Network.because("the reply ended without a finish reason");
        } else if !data.is_empty() && assembly.add(data)? {
            deadline = Instant::now() + SILENCE_LIMIT;
        }
    };
    Ok(assembly.parts.finish().ok_or(ended)?)
}

fn too_long() -> Failure {
    FailureKind::Limit.because("the reply is over the limit of 4 MiB or 128 calls")
}

fn broken(error: sse_stream::Error) -> Failure {
    match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast().map_or_else(|other| FailureKind::Network.because(other), |ours| *ours)
        }
        other => FailureKind::Server.because(format!("the reply is not an event stream: {other}")),
    }
}

struct Assembly<'a> {
    on_delta: &'a mut dyn FnMut(Stream, &str),
    parts: Parts,
}

#[derive(Default)]
struct Parts {
    reply: Reply,
    /// The index that each call arrived with.
    indexes: Vec<Option<u64>>,
    bytes: usize,
    stop: Option<Stop>,
    refused: bool,
}

impl Assembly<'_> {
    /// Returns whether the reply grew.
    fn add(&mut self, data: &str) -> Result<bool, Failure> {
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| {
            let kind = if error.is_eof() { FailureKind::Network } else { FailureKind::Server };
            kind.because(format!(
                "the reply is cut off or malformed: {}",
                text::one_line(data, 200)
            ))
        })?;
        if chunk.error.is_some() {
            return Err(failure::classify(200, data));
        }
        let before = self.parts.bytes;
        if let Some(usage) = &chunk.usage {
            self.parts.reply.usage = read_usage(usage).or(self.parts.reply.usage);
        }
        if let Some(Choice { delta, finish_reason }) = chunk.choices.into_iter().flatten().next() {
            if let Some(change) = delta {
                self.apply(change);
            }
            if let Some(reason) = finish_reason.filter(|reason| !reason.is_empty()) {
                self.parts.stop = Some(read_stop(&reason)?);
            }
        }
        if self.parts.bytes > MAX_REPLY_BYTES || self.parts.reply.calls.len() > MAX_CALLS {
            return Err(too_long());
        }
        Ok(self.parts.bytes > before)
    }

    fn apply(&mut self, change: Change) {
        self.parts.reply.return_reasoning |= change.reasoning_content.is_some();
        let reasoning =
            change.reasoning_content.filter(|text| !text.is_empty()).or(change.reasoning);
        self.write(Stream::Reasoning, reasoning.as_deref());
        self.write(Stream::Text, change.content.as_str());
        for part in change.content.as_array().into_iter().flatten() {
            for thought in part["thinking"].as_array().into_iter().flatten() {
                self.write(Stream::Reasoning, thought["text"].as_str());
            }
            self.write(Stream::Text, part["text"].as_str());
        }
        self.parts.refused |= change.refusal.as_ref().is_some_and(|text| !text.is_empty());
        self.write(Stream::Text, change.refusal.as_deref());
        for call in change.tool_calls.into_iter().flatten() {
            self.parts.add_to_call(call);
        }
    }

    fn write(&mut self, stream: Stream, text: Option<&str>) {
        let Some(text) = text.filter(|text| !text.is_empty()) else { return };
        let Reply { text: answer, reasoning, .. } = &mut self.parts.reply;
        if stream == Stream::Text { answer } else { reasoning }.push_str(text);
        self.parts.bytes += text.len();
        (self.on_delta)(stream, text);
    }
}

impl Parts {
    /// Servers repeat, omit or reuse indexes and ids. A piece continues the latest call with its
    /// index and id, unless it names a function although that call is already whole.
    fn add_to_call(&mut self, CallChange { index, id, function }: CallChange) {
        let Function { name, arguments } = function.unwrap_or_default();
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = match arguments {
            Value::Null => String::new(),
            Value::String(text) => text,
            object => object.to_string(),
        };
        self.bytes += id.len() + name.len() + arguments.len();
        let open = self.reply.calls.iter_mut().zip(&self.indexes).rfind(|(call, its_index)| {
            (index.is_none() || index == **its_index)
                && (id.is_empty() || name.is_empty() || id == call.id.0)
        });
        let is_whole =
            |call: &ToolCall| serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        let starts_anew = |call: &ToolCall| {
            !name.is_empty()
                && !call.name.is_empty()
                && (name != call.name
                    || (is_whole(call) && (id.is_empty() || !arguments.is_empty())))
        };
        match open {
            Some((call, _)) if !starts_anew(call) => {
                call.arguments += &arguments;
                if call.name.is_empty() {
                    call.name = name;
                }
            }
            _ => {
                self.reply.calls.push(ToolCall { id: CallId(id), name, arguments });
                self.indexes.push(index);
            }
        }
    }

    /// `None` unless the provider gave a finish reason.
    fn finish(self) -> Option<Reply> {
        let mut reply = self.reply;
        reply.stop = match self.stop? {
            Stop::End if self.refused => Stop::Refusal,
            Stop::End if !reply.calls.is_empty() => Stop::ToolCalls,
            stop => stop,
        };
        for at in 0..reply.calls.len() {
            let (earlier, rest) = reply.calls.split_at_mut(at);
            let call = &mut rest[0];
            if call.id.0.is_empty() || earlier.iter().any(|other| other.id == call.id) {
                call.id = CallId(format!("call_{}", &id::random()[16..]));
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
        Some(reply)
    }
}

fn read_stop(reason: &str) -> Result<Stop, Failure> {
    match reason {
        "length" | "model_length" | "model_context_window_exceeded" => Ok(Stop::Length),
        "content_filter" | "sensitive" => Ok(Stop::Filtered),
        "error" | "network_error" | "abort" | "insufficient_system_resource" => {
            Err(FailureKind::Server.because(format!("the reply was broken off with `{reason}`")))
        }
        _ => Ok(Stop::End),
    }
}

fn read_usage(usage: &Value) -> Option<Usage> {
    let count = |pointer| usage.pointer(pointer).and_then(Value::as_u64);
    let input = count("/prompt_tokens")?;
    // xAI leaves reasoning out of `completion_tokens`, but not out of the total.
    let rest = count("/total_tokens").map(|total| total.saturating_sub(input));
    let cached =
        count("/prompt_tokens_details/cached_tokens").or(count("/prompt_cache_hit_tokens"));
    let output = count("/completion_tokens").max(rest);
    Some(Usage { input, output: output.unwrap_or(0), cached: cached.unwrap_or(0) })
}

#[cfg(test)]
#[path = "reply_tests.rs"]
mod tests;
