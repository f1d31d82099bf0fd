//! Gemini's `streamGenerateContent`.

use serde_json::{Value, json};
use simplex_schemas::event::{Image, ModelError, PartKind, Stop, Usage};

use super::Dialect;
use crate::{
    Request,
    draft::{self, Draft, Reader, text_of},
    encoder::{self, Answer, Block, Call, Shown, Target, Turn},
    failure,
};

pub(super) const DIALECT: Dialect = Dialect {
    opening,
    list: "contents",
    items,
    takes_turns: true,
    cache_marker: None,
    reader: || Box::new(Candidates),
    path_end: "/models/",
};

const SIGNATURE: &str = "thoughtSignature";
/// A step's first call must be signed. This says that another model made it.
const UNSIGNED: &str = "skip_thought_signature_validator";

fn opening(_: &Target<'_>, request: &Request<'_>) -> Value {
    let functions = encoder::tools(
        request,
        |name, description, schema| json!({"name": name, "description": description, "parametersJsonSchema": schema}),
    );
    json!({
        "generationConfig": request.max_output.map(|tokens| json!({"maxOutputTokens": tokens})),
        "tools": [{"functionDeclarations": functions}],
        "systemInstruction": {"parts": [{"text": request.system}]},
    })
}

fn items(turn: Turn<'_>, _: &Target<'_>) -> Vec<Value> {
    let (role, parts): (_, Vec<_>) = match turn {
        Turn::System(_) => return Vec::new(),
        Turn::User(Shown { text, images }) => {
            ("user", images.into_iter().map(inline).chain([json!({"text": text})]).collect())
        }
        Turn::Assistant { blocks, is_own, .. } => {
            let mut parts: Vec<_> = blocks.into_iter().filter_map(part).collect();
            let first_call = parts.iter_mut().find(|part| part.get("functionCall").is_some());
            if let Some(call) = first_call.filter(|_| !is_own) {
                call[SIGNATURE] = UNSIGNED.into();
            }
            ("model", parts)
        }
        Turn::Results(answers) => ("user", answers.into_iter().map(result).collect()),
    };
    vec![json!({"role": role, "parts": parts})]
}

fn inline(Image { media_type, data, .. }: &Image) -> Value {
    json!({"inlineData": {"mimeType": media_type, "data": data}})
}

fn naming(call: &Call) -> Value {
    if call.is_nameless {
        json!({"name": call.name})
    } else {
        json!({"id": call.id, "name": call.name})
    }
}

fn part(block: Block<'_>) -> Option<Value> {
    Some(match block {
        Block::Thought(_, fields) | Block::Text("", fields) if fields.is_empty() => return None,
        Block::Thought(text, fields) => {
            encoder::with(json!({"text": text, "thought": true}), fields)
        }
        Block::Text(text, fields) => encoder::with(json!({"text": text}), fields),
        Block::Call(call, fields) => {
            let mut function = naming(&call);
            function["args"] = call.object().into();
            encoder::with(json!({"functionCall": function}), fields)
        }
    })
}

fn result(Answer { call, content: Shown { text, images }, is_error }: Answer<'_>) -> Value {
    let mut response = naming(&call);
    response["response"][if is_error { "error" } else { "output" }] = text.into();
    if !images.is_empty() {
        response["parts"] = images.into_iter().map(inline).collect();
    }
    json!({"functionResponse": response})
}

struct Candidates;

impl Reader for Candidates {
    fn read(&mut self, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let chunk: Value = draft::parse(data)?;
        let (candidate, counts) = (&chunk["candidates"][0], &chunk["usageMetadata"]);
        if let Some(input) = counts["promptTokenCount"].as_u64() {
            let [answer, thoughts, cached] =
                ["candidatesTokenCount", "thoughtsTokenCount", "cachedContentTokenCount"]
                    .map(|name| counts[name].as_u64().unwrap_or(0));
            let usage = Usage { input, output: answer.saturating_add(thoughts), cached };
            draft.meter(|meter| meter.usage = Some(usage));
        }
        if !chunk["error"].is_null() {
            return Err(failure::classify(200, data));
        }
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            add_part(part, draft);
        }
        draft.stop = match text_of(&candidate["finishReason"]) {
            _ if chunk["promptFeedback"]["blockReason"].is_string() => Some(draft.filtered()),
            "" | "FINISH_REASON_UNSPECIFIED" => draft.stop,
            "STOP" => Some(Stop::End),
            "MAX_TOKENS" | "CONTINUATION" => Some(Stop::Length),
            "SAFETY"
            | "RECITATION"
            | "LANGUAGE"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "MODEL_ARMOR"
            | "ESCALATION"
            | "PUP_LIMITED_DISABLED"
            | "IMAGE_SAFETY" => Some(draft.filtered()),
            reason @ "MISSING_THOUGHT_SIGNATURE" => return Err(failure::classify(400, reason)),
            reason => return Err(draft::broken_off(reason)),
        };
        Ok(())
    }
}

/// Text comes in many parts, which are joined. A signature stays on the part that carried it.
fn add_part(part: &Value, draft: &mut Draft<'_>) {
    let fields = draft::pick(part, &[SIGNATURE]);
    if let Some(call) = part.get("functionCall") {
        let arguments = call.get("args").map(Value::to_string).unwrap_or_default();
        draft.add_call(text_of(&call["id"]), text_of(&call["name"]), &arguments);
        draft.add_piece(PartKind::Call, fields);
        return;
    }
    let kind = if part["thought"] == true { PartKind::Thought } else { PartKind::Text };
    let piece = match draft.pieces.last() {
        Some(last) if last.kind == kind && last.fields.is_empty() && fields.is_empty() => {
            draft.pieces.len() - 1
        }
        _ => draft.add_piece(kind, fields),
    };
    draft.write(piece, text_of(&part["text"]));
}
