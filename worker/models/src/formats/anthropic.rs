//! Anthropic Messages.

use std::collections::HashMap;

use serde_json::{Value, json};
use simplex_schemas::event::{Image, ModelError, PartKind, Stop, Usage};

use super::Dialect;
use crate::{
    Request,
    draft::{self, Draft, Reader, text_of},
    encoder::{self, Answer, Block, Fields, Shown, Target, Turn},
    failure,
};

pub(super) const DIALECT: Dialect = Dialect {
    opening,
    list: "messages",
    items,
    takes_turns: false,
    // A marker looks only 20 blocks back, which one step with many calls exceeds.
    cache_marker: Some(r#","cache_control":{"type":"ephemeral"}"#),
    reader: || Box::<Blocks>::default(),
    path_end: "/messages",
};

/// The format demands a limit. For a model that nothing is known of, one that any would take.
const UNKNOWN_MAX_OUTPUT: u64 = 8192;
const MAX_OUTPUT: u64 = 64_000;
const ANSWER_AFTER_THINKING: u64 = 4096;

fn opening(target: &Target<'_>, request: &Request<'_>) -> Value {
    // Input and limit together have to fit the window.
    let room = target.facts.context_window.map_or(MAX_OUTPUT, |window| MAX_OUTPUT.min(window / 5));
    let usual = target.facts.max_output.unwrap_or(UNKNOWN_MAX_OUTPUT).min(room);
    let thinking =
        target.provider.options.get("thinking").and_then(|t| t["budget_tokens"].as_u64());
    let least = thinking.map_or(0, |budget| budget.saturating_add(ANSWER_AFTER_THINKING));
    json!({
        "model": target.model,
        "stream": true,
        "max_tokens": request.max_output.unwrap_or(usual).max(least),
        "tools": encoder::tools(request, |name, description, schema| {
            json!({"name": name, "description": description, "input_schema": schema})
        }),
        "system": [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}],
    })
}

fn items(turn: Turn<'_>, _: &Target<'_>) -> Vec<Value> {
    let (role, content) = match turn {
        Turn::System(_) => return Vec::new(),
        Turn::User(shown) => ("user", content(shown)),
        Turn::Assistant { blocks, .. } => ("assistant", assistant(blocks)),
        Turn::Results(answers) => ("user", answers.into_iter().map(result).collect()),
    };
    vec![json!({"role": role, "content": content})]
}

fn content(Shown { text, images }: Shown<'_>) -> Vec<Value> {
    let image = |Image { media_type, data, .. }: &Image| json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}});
    images.into_iter().map(image).chain([json!({"type": "text", "text": text})]).collect()
}

fn result(Answer { call, content: shown, is_error }: Answer<'_>) -> Value {
    let content = if shown.images.is_empty() { json!(shown.text) } else { json!(content(shown)) };
    json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error})
}

/// Refused are: unsigned thinking, thinking at the end, blank text, and text after a call.
fn assistant(blocks: Vec<Block<'_>>) -> Vec<Value> {
    let (mut content, mut first_call) = (Vec::new(), None);
    for block in blocks {
        match block {
            Block::Thought(_, fields) if fields.contains_key("data") => {
                content.push(encoder::with(json!({"type": "redacted_thinking"}), fields));
            }
            Block::Thought(text, fields) if fields.contains_key("signature") => {
                content.push(encoder::with(json!({"type": "thinking", "thinking": text}), fields));
            }
            Block::Text(text, _) if !text.trim().is_empty() => {
                content.insert(
                    first_call.unwrap_or(content.len()),
                    json!({"type": "text", "text": text}),
                );
                first_call = first_call.map(|at| at + 1);
            }
            Block::Call(call, _) => {
                first_call.get_or_insert(content.len());
                let input = call.object();
                content.push(
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}),
                );
            }
            Block::Thought(..) | Block::Text(..) => {}
        }
    }
    while content.pop_if(|block| text_of(&block["type"]).ends_with("thinking")).is_some() {}
    content
}

#[derive(Default)]
struct Blocks {
    /// By the provider's index: the piece, and the call if it is one.
    open: HashMap<u64, (usize, Option<usize>)>,
    /// Later events repeat only some of the counts.
    counts: Fields,
}

impl Reader for Blocks {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let event: Value = draft::parse(data)?;
        let index = event["index"].as_u64().unwrap_or(0);
        match text_of(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => self.start(index, &event["content_block"], draft),
            "content_block_delta" => self.extend(index, &event["delta"], draft),
            "message_delta" => {
                self.count(&event["usage"], draft);
                draft.stop = match text_of(&event["delta"]["stop_reason"]) {
                    "" => draft.stop,
                    "max_tokens" | "model_context_window_exceeded" => Some(Stop::Length),
                    "refusal" => Some(draft.filtered()),
                    _ => Some(Stop::End),
                };
            }
            "message_stop" => draft.is_over = true,
            _ if !event["error"].is_null() => return Err(failure::classify(200, data)),
            _ => {}
        }
        Ok(())
    }
}

impl Blocks {
    fn start(&mut self, index: u64, block: &Value, draft: &mut Draft<'_>) {
        let (kind, call) = match text_of(&block["type"]) {
            "text" => (PartKind::Text, None),
            "thinking" | "redacted_thinking" => (PartKind::Thought, None),
            "tool_use" => {
                // Some compatible servers send the arguments here, whole.
                let input = block["input"].as_object().filter(|input| !input.is_empty());
                let input = input.map_or_else(String::new, |_| block["input"].to_string());
                let call = draft.add_call(text_of(&block["id"]), text_of(&block["name"]), &input);
                (PartKind::Call, Some(call))
            }
            _ => return,
        };
        let piece = draft.add_piece(kind, draft::pick(block, &["data"]));
        self.open.insert(index, (piece, call));
        self.extend(index, block, draft);
    }

    fn extend(&self, index: u64, delta: &Value, draft: &mut Draft<'_>) {
        match self.open.get(&index) {
            Some(&(_, Some(call))) => draft.add_arguments(call, text_of(&delta["partial_json"])),
            Some(&(piece, None)) => {
                draft.write(piece, delta["text"].as_str().unwrap_or(text_of(&delta["thinking"])));
                let more = text_of(&delta["signature"]);
                if !more.is_empty() {
                    draft.grow(more.len());
                    let signature =
                        draft.pieces[piece].fields.entry("signature").or_insert(Value::Null);
                    *signature = format!("{}{more}", text_of(signature)).into();
                }
            }
            None => {}
        }
    }

    fn count(&mut self, usage: &Value, draft: &Draft<'_>) {
        let names = [
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
            "output_tokens",
        ];
        self.counts.extend(draft::pick(usage, &names));
        let [fresh, written, cached, output] =
            names.map(|name| self.counts.get(name).and_then(Value::as_u64).unwrap_or(0));
        let input = fresh.saturating_add(written).saturating_add(cached);
        draft.meter(|meter| {
            meter.usage = (!self.counts.is_empty()).then_some(Usage { input, output, cached });
            meter.cache_writes = written;
        });
    }
}
