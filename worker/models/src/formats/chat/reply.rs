//! Reading a reply from its chunks.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use simplex_schemas::event::{ModelError, PartKind, Stop, ToolCall, Usage};

use crate::{
    draft::{self, Draft, Meter, Reader, text_of},
    encoder::Fields,
    failure,
};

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
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallChange>>,
}

#[derive(Deserialize)]
struct CallChange {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    /// Where Google puts its signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

#[derive(Default)]
pub(super) struct Chunks {
    /// For each call, the index that it arrived with, and its own fields.
    calls: Vec<(Option<u64>, Fields)>,
    /// The field that reasoning came in.
    reasoning_key: Option<&'static str>,
    details: Vec<Value>,
}

impl Reader for Chunks {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let chunk: Chunk = draft::parse(data)?;
        if let Some(usage) = &chunk.usage {
            draft.meter(|meter| read_usage(usage, meter));
        }
        if chunk.error.is_some() {
            return Err(failure::classify(200, data));
        }
        if let Some(Choice { delta, finish_reason }) = chunk.choices.into_iter().flatten().next() {
            if let Some(change) = delta {
                self.apply(change, draft);
            }
            if let Some(reason) = finish_reason.filter(|reason| !reason.is_empty()) {
                draft.stop = Some(read_stop(&reason, draft)?);
            }
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft<'_>) {
        let mut fields: Fields =
            self.reasoning_key.iter().map(|&key| (key.into(), Value::Null)).collect();
        if !self.details.is_empty() {
            fields.insert("reasoning_details".into(), std::mem::take(&mut self.details).into());
        }
        draft.add_piece(PartKind::Thought, fields);
        for (_, fields) in self.calls.drain(..) {
            draft.add_piece(PartKind::Call, fields);
        }
    }
}

impl Chunks {
    fn apply(&mut self, change: Change, draft: &mut Draft<'_>) {
        let key = change.reasoning_content.as_ref().map(|_| "reasoning_content");
        let other = change.reasoning.as_ref().filter(|text| !text.is_empty()).map(|_| "reasoning");
        self.reasoning_key = key.or(self.reasoning_key).or(other);
        let reasoning =
            change.reasoning_content.filter(|text| !text.is_empty()).or(change.reasoning);
        draft.say(PartKind::Thought, &reasoning.unwrap_or_default());
        for detail in change.reasoning_details.into_iter().flatten().filter(Value::is_object) {
            self.add_detail(detail, draft);
        }
        draft.say(PartKind::Text, text_of(&change.content));
        for part in change.content.as_array().into_iter().flatten() {
            for thought in part["thinking"].as_array().into_iter().flatten() {
                draft.say(PartKind::Thought, text_of(&thought["text"]));
            }
            draft.say(PartKind::Text, text_of(&part["text"]));
        }
        if let Some(refusal) = change.refusal.filter(|text| !text.is_empty()) {
            draft.reply.stop = Stop::Refusal;
            draft.say(PartKind::Text, &refusal);
        }
        for call in change.tool_calls.into_iter().flatten() {
            self.add_to_call(call, draft);
        }
    }

    /// OpenRouter streams a signed text in pieces, and wants it back whole.
    fn add_detail(&mut self, detail: Value, draft: &Draft<'_>) {
        let key = if detail["type"] == "reasoning.summary" { "summary" } else { "text" };
        let open = self.details.last_mut().filter(|open| {
            (&open["type"], &open["index"]) == (&detail["type"], &detail["index"])
                && detail.get("data").is_none()
                && text_of(&open["signature"]).is_empty()
        });
        let Some(open) = open else {
            draft.grow(detail.to_string().len());
            return self.details.push(detail);
        };
        draft.grow(text_of(&detail[key]).len() + text_of(&detail["signature"]).len());
        let mut text =
            if let Value::String(text) = open[key].take() { text } else { String::new() };
        text += text_of(&detail[key]);
        open[key] = text.into();
        draft::pick(&detail, &["signature", "id", "format"])
            .into_iter()
            .for_each(|(k, v)| open[k] = v);
    }

    /// Servers repeat, omit or reuse indexes and ids. A piece continues the latest call with its
    /// index and id, unless it names a function although that call is already whole.
    fn add_to_call(&mut self, change: CallChange, draft: &mut Draft<'_>) {
        let CallChange { index, id, function, extra_content } = change;
        let Function { name, arguments } = function.unwrap_or_default();
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = match arguments {
            Value::Null => String::new(),
            Value::String(text) => text,
            object => object.to_string(),
        };
        let open = draft.reply.calls.iter().zip(&self.calls).rposition(|(call, (its_index, _))| {
            (index.is_none() || index == *its_index)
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
        let at = match open.filter(|&at| !starts_anew(&draft.reply.calls[at])) {
            Some(at) => {
                draft.add_arguments(at, &arguments);
                if draft.reply.calls[at].name.is_empty() {
                    draft.grow(name.len());
                    draft.reply.calls[at].name = name;
                }
                at
            }
            None => {
                self.calls.push((index, Fields::new()));
                draft.add_call(&id, &name, &arguments)
            }
        };
        if let Some(extra) = extra_content {
            draft.grow(extra.to_string().len());
            self.calls[at].1.insert("extra_content".into(), extra);
        }
    }
}

fn read_stop(reason: &str, draft: &mut Draft<'_>) -> Result<Stop, ModelError> {
    match reason {
        "length" | "model_length" | "model_context_window_exceeded" => Ok(Stop::Length),
        "content_filter" | "sensitive" => Ok(draft.filtered()),
        "error" | "network_error" | "abort" | "insufficient_system_resource" => {
            Err(draft::broken_off(reason))
        }
        _ => Ok(Stop::End),
    }
}

fn read_usage(usage: &Value, meter: &mut Meter) {
    let count = |pointer| usage.pointer(pointer).and_then(Value::as_u64);
    let Some(input) = count("/prompt_tokens") else { return };
    // xAI leaves reasoning out of `completion_tokens`, but not out of the total.
    let rest = count("/total_tokens").map(|total| total.saturating_sub(input));
    let cached =
        count("/prompt_tokens_details/cached_tokens").or(count("/prompt_cache_hit_tokens"));
    let output = count("/completion_tokens").max(rest);
    meter.usage = Some(Usage { input, output: output.unwrap_or(0), cached: cached.unwrap_or(0) });
    meter.cache_writes = count("/prompt_tokens_details/cache_write_tokens").unwrap_or(0);
    // With the user's own key at OpenRouter, `cost` is only its fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0);
    meter.cost_usd = usage["cost"].as_f64().map(|cost| cost + upstream);
}
