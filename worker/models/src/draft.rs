//! A reply as it arrives, in any format. It becomes a `Reply` only if its provider finishes it.

use std::{cell::Cell, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;
use simplex_schemas::{
    event::{
        Failure, FailureKind, ModelError, Part, PartKind, Reply, Stop, Stream, ToolCall, Usage,
    },
    id::{self, CallId},
    provider::Timeouts,
    text,
};
use tokio::time::{Instant, timeout_at};

use crate::{Response, encoder::Fields, events::Events, failure, formats::Dialect};

/// For a reply's text, reasoning, signatures and calls together.
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 128;
/// Only the counts follow a finish reason, and some servers then leave the connection open.
const AFTER_FINISH_MS: u64 = 10_000;
const MAX_PIECES: usize = 4096;
/// Starts the id of a call that came without one, or with another call's.
pub(crate) const MADE_UP_ID: &str = "call_sx";

/// What an attempt has used so far.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    /// An event has arrived.
    pub has_begun: bool,
    pub usage: Option<Usage>,
    /// Of the input, what went into the provider's cache.
    pub(crate) cache_writes: u64,
    /// What the provider says that it charges.
    pub(crate) cost_usd: Option<f64>,
    /// Of the reply.
    pub bytes: usize,
}

/// A `Part` in the making.
pub(crate) struct Piece {
    pub kind: PartKind,
    pub text: String,
    pub fields: Fields,
}

pub(crate) struct Draft<'a> {
    meter: &'a Cell<Meter>,
    on_delta: &'a mut dyn FnMut(Stream, &str),
    pub reply: Reply,
    pub pieces: Vec<Piece>,
    /// The provider has said that the reply is complete.
    pub stop: Option<Stop>,
    /// Nothing more is to be read.
    pub is_over: bool,
}

/// Reads one format's events into a draft.
pub(crate) trait Reader {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError>;

    fn finish(&mut self, _draft: &mut Draft<'_>) {}
}

pub(crate) fn too_long() -> Failure {
    FailureKind::Limit.because("the reply is over the limit of 4 MiB or 128 calls")
}

pub(crate) fn silent(key: &str, limit_ms: u64) -> Failure {
    let seconds = limit_ms as f64 / 1000.0;
    FailureKind::Network.because(format!("nothing came for {seconds} s (`timeouts.{key}`)"))
}

pub(crate) fn broken_off(reason: &str) -> ModelError {
    FailureKind::Server.because(format!("the reply was broken off with `{reason}`")).into()
}

pub(crate) fn parse<T: DeserializeOwned>(data: &str) -> Result<T, Failure> {
    serde_json::from_str(data).map_err(|error| {
        let kind = if error.is_eof() { FailureKind::Network } else { FailureKind::Server };
        kind.because(format!("the reply is cut off or malformed: {}", text::one_line(data, 200)))
    })
}

/// The text at `value`, or nothing.
pub(crate) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Those of `keys` that `object` has something for.
pub(crate) fn pick(object: &Value, keys: &[&str]) -> Fields {
    let present = keys.iter().filter(|key| !object[key].is_null() && object[key] != "");
    present.map(|&key| (key.into(), object[key].clone())).collect()
}

impl<'a> Draft<'a> {
    pub fn new(meter: &'a Cell<Meter>, on_delta: &'a mut dyn FnMut(Stream, &str)) -> Self {
        Self {
            meter,
            on_delta,
            reply: Reply::default(),
            pieces: Vec::new(),
            stop: None,
            is_over: false,
        }
    }

    pub async fn read(
        mut self,
        dialect: &Dialect,
        bytes: Response<'_>,
        Timeouts { first_token_ms, idle_ms }: Timeouts,
    ) -> Result<Reply, ModelError> {
        let (mut events, mut reader) = (Events::new(bytes), (dialect.reader)());
        let (mut limit, mut since) = (("first_token_ms", first_token_ms), Instant::now());
        let ended = loop {
            let deadline = since + Duration::from_millis(limit.1);
            let event = match timeout_at(deadline, events.next()).await {
                Ok(Ok(Some(event))) => event,
                Ok(Ok(None)) => {
                    break FailureKind::Network.because("the reply was cut off before its end");
                }
                Ok(Err(failure)) => break failure,
                Err(_) => break silent(limit.0, limit.1),
            };
            let (data, before, had_stopped) =
                (event.data.trim(), self.meter.get().bytes, self.stop.is_some());
            self.meter(|meter| meter.has_begun = true);
            if event.is_error {
                return Err(failure::classify(200, data));
            } else if data != "[DONE]" {
                reader.read(data, &mut self)?;
            }
            let bytes = self.meter.get().bytes;
            if bytes > MAX_REPLY_BYTES
                || self.reply.calls.len() > MAX_CALLS
                || self.pieces.len() > MAX_PIECES
            {
                return Err(too_long().into());
            } else if self.is_over || data == "[DONE]" {
                break FailureKind::Network.because("the reply ended without a finish reason");
            } else if self.stop.is_some() && (!had_stopped || bytes > before) {
                (limit.1, since) = (AFTER_FINISH_MS, Instant::now());
            } else if bytes > before {
                // Keep-alives are not progress.
                (limit, since) = (("idle_ms", idle_ms), Instant::now());
            }
        };
        if !events.stray.is_empty() && (self.stop.is_none() || events.stray.contains(['{', '<'])) {
            let mut error = failure::classify(200, &events.stray);
            if !self.meter.get().has_begun && !events.stray.starts_with(['{', '[']) {
                error.failure.message.insert_str(0, "`endpoint` gave no event stream, but: ");
            }
            return Err(error);
        }
        reader.finish(&mut self);
        Ok(self.finish().ok_or(ended)?)
    }

    pub fn meter(&self, change: impl FnOnce(&mut Meter)) {
        let mut meter = self.meter.get();
        change(&mut meter);
        self.meter.set(meter);
    }

    pub fn grow(&self, bytes: usize) {
        self.meter(|meter| meter.bytes += bytes);
    }

    /// Adds to the reply's text or reasoning, and shows it.
    pub fn say(&mut self, kind: PartKind, text: &str) {
        let (stream, all) = match kind {
            _ if text.is_empty() => return,
            PartKind::Thought => (Stream::Reasoning, &mut self.reply.reasoning),
            PartKind::Text | PartKind::Call => (Stream::Text, &mut self.reply.text),
        };
        all.push_str(text);
        self.grow(text.len());
        (self.on_delta)(stream, text);
    }

    /// Returns its place in `pieces`.
    pub fn add_piece(&mut self, kind: PartKind, fields: Fields) -> usize {
        self.grow(fields.values().map(|value| value.to_string().len()).sum());
        self.pieces.push(Piece { kind, text: String::new(), fields });
        self.pieces.len() - 1
    }

    /// Says `text` as a part of that piece.
    pub fn write(&mut self, piece: usize, text: &str) {
        self.pieces[piece].text += text;
        self.say(self.pieces[piece].kind, text);
    }

    /// Returns its place in the reply's calls.
    pub fn add_call(&mut self, id: &str, name: &str, arguments: &str) -> usize {
        self.grow(id.len() + name.len() + arguments.len());
        let call =
            ToolCall { id: CallId(id.into()), name: name.into(), arguments: arguments.into() };
        self.reply.calls.push(call);
        self.reply.calls.len() - 1
    }

    pub fn add_arguments(&mut self, call: usize, text: &str) {
        self.grow(text.len());
        self.reply.calls[call].arguments += text;
    }

    pub fn filtered(&mut self) -> Stop {
        self.reply.filtered = true;
        Stop::Refusal
    }

    fn finish(self) -> Option<Reply> {
        let mut reply = Reply { usage: self.meter.get().usage, ..self.reply };
        reply.stop = match self.stop? {
            Stop::End if reply.stop == Stop::Refusal => Stop::Refusal,
            Stop::End if !reply.calls.is_empty() => Stop::ToolCalls,
            stop => stop,
        };
        for at in 0..reply.calls.len() {
            let (earlier, rest) = reply.calls.split_at_mut(at);
            let call = &mut rest[0];
            if call.id.0.is_empty() || earlier.iter().any(|other| other.id == call.id) {
                call.id = CallId(format!("{MADE_UP_ID}{}", &id::random()[18..]));
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
        if self.pieces.iter().any(|piece| !piece.fields.is_empty()) {
            let part = |Piece { kind, text, fields }| Part {
                kind,
                text,
                fields: Value::from(fields).to_string(),
            };
            reply.parts = self.pieces.into_iter().map(part).collect();
        }
        Some(reply)
    }
}

#[cfg(test)]
#[path = "draft_tests.rs"]
mod tests;
