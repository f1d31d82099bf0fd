//! The body of a request.

use serde_json::{Value, json};
use simplex_schemas::event::Image;

use crate::{
    NOTE, Request,
    encoder::{self, Answer, Block, Call, Shown, Target, Turn},
};

pub(super) fn opening(target: &Target<'_>, request: &Request<'_>) -> Value {
    let has_other_limit = target.provider.options.contains_key("max_completion_tokens");
    json!({
        "model": target.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        "max_tokens": request.max_output.filter(|_| !has_other_limit),
        "tools": encoder::tools(request, |name, description, parameters| {
            let function = json!({"name": name, "description": description, "parameters": parameters});
            json!({"type": "function", "function": function})
        }),
    })
}

pub(super) fn items(turn: Turn<'_>, target: &Target<'_>) -> Vec<Value> {
    match turn {
        Turn::System(text) => vec![json!({"role": "system", "content": text})],
        Turn::User(Shown { text, images }) => vec![user(&text, &images)],
        Turn::Assistant { blocks, reasoning, .. } => vec![assistant(blocks, reasoning, target)],
        Turn::Results(answers) => {
            let result = |Answer { call, content, .. }: &Answer<'_>| json!({"role": "tool", "tool_call_id": call.id, "content": content.text});
            let mut items: Vec<_> = answers.iter().map(result).collect();
            // Only a user's message can hold an image, and not every server lets it follow a result.
            let images: Vec<_> =
                answers.into_iter().flat_map(|answer| answer.content.images).collect();
            if !images.is_empty() {
                let mut filler = json!({"role": "assistant", "content": "I will look at it."});
                if target.provider.plugin.preset().demands_reasoning {
                    filler["reasoning_content"] = "".into();
                }
                items.push(filler);
                items.push(user(&format!("{NOTE}Here is each image that you read."), &images));
            }
            items
        }
    }
}

fn user(text: &str, images: &[&Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let image = |image: &&Image| json!({"type": "image_url", "image_url": {"url": encoder::data_url(image)}});
    let parts = [json!({"type": "text", "text": text})].into_iter().chain(images.iter().map(image));
    json!({"role": "user", "content": parts.collect::<Value>()})
}

fn assistant(blocks: Vec<Block<'_>>, reasoning: &str, target: &Target<'_>) -> Value {
    let (mut message, mut calls) = (json!({"role": "assistant", "content": ""}), Vec::new());
    let preset = target.provider.plugin.preset();
    for block in blocks {
        match block {
            // A field without a value is the one that the reasoning came in.
            Block::Thought(_, fields) => {
                for (key, value) in fields {
                    if key != "reasoning" || preset.takes_reasoning {
                        message[key] = if value.is_null() { reasoning.into() } else { value };
                    }
                }
            }
            Block::Text(text, _) => message["content"] = text.into(),
            Block::Call(Call { id, name, arguments, .. }, fields) => {
                let function = json!({"name": name, "arguments": arguments});
                let call = json!({"id": id, "type": "function", "function": function});
                calls.push(encoder::with(call, fields));
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        if preset.demands_reasoning && message.get("reasoning_content").is_none() {
            message["reasoning_content"] = "".into();
        }
    }
    message
}
