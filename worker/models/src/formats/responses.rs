//! OpenAI Responses. Nothing is stored at the provider, so items go back whole and without ids.

use serde_json::{Value, json};
use simplex_schemas::event::{ModelError, PartKind, Stop, Usage};

use super::Dialect;
use crate::{
    Request,
    draft::{self, Draft, Reader, text_of},
    encoder::{self, Answer, Block, Call, Fields, Shown, Target, Turn},
    failure,
};

pub(super) const DIALECT: Dialect = Dialect {
    opening,
    list: "input",
    items,
    takes_turns: false,
    cache_marker: None,
    reader: || Box::<Items>::default(),
    path_end: "/responses",
};

fn opening(target: &Target<'_>, request: &Request<'_>) -> Value {
    let may_reason = target.facts.reasoning != Some(false);
    json!({
        "model": target.model,
        "stream": true,
        "store": false,
        "include": may_reason.then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": request.max_output,
        // Strict, the default, would make every parameter required.
        "tools": encoder::tools(request, |name, description, parameters| json!({
            "type": "function", "name": name, "description": description,
            "parameters": parameters, "strict": false,
        })),
        "instructions": request.system,
    })
}

fn items(turn: Turn<'_>, _: &Target<'_>) -> Vec<Value> {
    match turn {
        Turn::System(_) => Vec::new(),
        Turn::User(shown) => {
            vec![json!({"type": "message", "role": "user", "content": content(shown)})]
        }
        Turn::Assistant { blocks, .. } => {
            let mut items: Vec<_> = blocks.into_iter().filter_map(item).collect();
            // Reasoning is refused without the item that followed it.
            while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
            items
        }
        Turn::Results(answers) => answers.into_iter().map(result).collect(),
    }
}

fn content(Shown { text, images }: Shown<'_>) -> Value {
    let image = |image| json!({"type": "input_image", "image_url": encoder::data_url(image), "detail": "auto"});
    [json!({"type": "input_text", "text": text})]
        .into_iter()
        .chain(images.into_iter().map(image))
        .collect()
}

fn result(Answer { call, content: shown, .. }: Answer<'_>) -> Value {
    let output = if shown.images.is_empty() { shown.text.into() } else { content(shown) };
    json!({"type": "function_call_output", "call_id": call.id, "output": output})
}

fn item(block: Block<'_>) -> Option<Value> {
    Some(match block {
        Block::Thought(_, fields) if fields.is_empty() => return None,
        Block::Thought(_, fields) => {
            encoder::with(json!({"type": "reasoning", "summary": []}), fields)
        }
        Block::Text("", _) => return None,
        Block::Text(text, fields) => {
            let content = json!([{"type": "output_text", "text": text}]);
            encoder::with(
                json!({"type": "message", "role": "assistant", "content": content}),
                fields,
            )
        }
        Block::Call(Call { id, name, arguments, .. }, _) => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        }
    })
}

/// Deltas are shown as they come. What counts is each item as it is done.
#[derive(Default)]
struct Items {
    /// Calls that have begun and are not done: each one's item, and its arguments so far.
    open: Vec<(Value, String)>,
    /// How much of the reply's text belongs to items that are done.
    settled: usize,
}

impl Reader for Items {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let mut event: Value = draft::parse(data)?;
        let item = event.get_mut("item").map(Value::take).unwrap_or_default();
        let (delta, response) = (text_of(&event["delta"]), &event["response"]);
        match text_of(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" => draft.say(PartKind::Text, delta),
            "refusal.delta" => {
                draft.reply.stop = Stop::Refusal;
                draft.say(PartKind::Text, delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                draft.say(PartKind::Thought, delta)
            }
            "output_item.added" if item["type"] == "function_call" => {
                draft.grow(data.len());
                self.open.push((item, String::new()));
            }
            "function_call_arguments.delta" => {
                draft.grow(delta.len());
                let call = self.open.iter_mut().rfind(|(call, _)| call["id"] == event["item_id"]);
                call.into_iter().for_each(|(_, arguments)| *arguments += delta);
            }
            "output_item.done" => self.settle(&item, draft),
            ending @ ("completed" | "incomplete") => {
                read_usage(&response["usage"], draft);
                draft.stop = Some(match text_of(&response["incomplete_details"]["reason"]) {
                    "content_filter" => draft.filtered(),
                    "" if ending == "completed" && self.open.is_empty() => Stop::End,
                    "" if ending == "completed" => {
                        return Err(draft::broken_off("an unfinished call"));
                    }
                    _ => Stop::Length,
                });
                draft.is_over = true;
            }
            "failed" => {
                read_usage(&response["usage"], draft);
                return Err(failure::classify(
                    200,
                    &json!({"error": response["error"]}).to_string(),
                ));
            }
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(failure::classify(200, data));
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft<'_>) {
        if draft.reply.text.len() > self.settled {
            self.settle(&json!({"type": "message"}), draft);
        }
        for (call, arguments) in &self.open {
            draft.add_call(text_of(&call["call_id"]), text_of(&call["name"]), arguments);
        }
    }
}

impl Items {
    fn settle(&mut self, item: &Value, draft: &mut Draft<'_>) {
        match text_of(&item["type"]) {
            "message" => {
                if draft.reply.text.len() == self.settled {
                    let parts = item["content"].as_array().into_iter().flatten();
                    parts.for_each(|part| draft.say(PartKind::Text, text_of(&part["text"])));
                }
                let piece = draft.add_piece(PartKind::Text, draft::pick(item, &["phase"]));
                draft.pieces[piece].text = draft.reply.text[self.settled..].to_owned();
                self.settled = draft.reply.text.len();
            }
            "reasoning" => {
                let mut fields = draft::pick(item, &["summary", "content", "encrypted_content"]);
                fields.retain(|_, value| *value != json!([]));
                // A summary alone is of no use to the model.
                if fields.keys().any(|key| key != "summary") {
                    draft.add_piece(PartKind::Thought, fields);
                }
            }
            "function_call" => {
                let begun =
                    self.open.iter().position(|(call, _)| call["call_id"] == item["call_id"]);
                let streamed = begun.map(|at| self.open.remove(at).1).unwrap_or_default();
                let [id, name] = ["call_id", "name"].map(|key| text_of(&item[key]));
                let arguments = item["arguments"].as_str().unwrap_or(&streamed);
                draft.meter(|meter| meter.bytes -= streamed.len());
                draft.add_call(id, name, arguments);
                draft.add_piece(PartKind::Call, Fields::new());
            }
            _ => {}
        }
    }
}

fn read_usage(usage: &Value, draft: &Draft<'_>) {
    let count = |pointer| usage.pointer(pointer).and_then(Value::as_u64);
    let Some(input) = count("/input_tokens") else { return };
    let [output, cached, written] = [
        "/output_tokens",
        "/input_tokens_details/cached_tokens",
        "/input_tokens_details/cache_write_tokens",
    ]
    .map(|pointer| count(pointer).unwrap_or(0));
    draft.meter(|meter| {
        (meter.usage, meter.cache_writes) = (Some(Usage { input, output, cached }), written)
    });
}
