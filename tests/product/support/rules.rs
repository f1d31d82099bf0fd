//! What each format demands of a request, at its strictest.
//!
//! A model named `recorded` takes any signature, one named `mistral` only ids of nine letters and
//! digits, and one named `deepseek-…` demands its reasoning back.

use std::collections::{HashSet, VecDeque};

use super::{
    Received, Value,
    formats::{Format, signature},
};

type Verdict = Result<(), &'static str>;

fn demand(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

fn all(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.trim().is_empty())
}

fn is_plain(value: &Value, longest: usize) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    value
        .as_str()
        .is_some_and(|text| (1..=longest).contains(&text.len()) && text.chars().all(legal))
}

fn is_object_text(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| serde_json::from_str::<Value>(text).is_ok_and(|v| v.is_object()))
}

/// Calls, and the results that they are waiting for.
struct Checker<'a> {
    request: &'a Received,
    seen: HashSet<&'a str>,
    unanswered: VecDeque<&'a Value>,
}

pub fn check(request: &Received) -> Verdict {
    let mut checker = Checker { request, seen: HashSet::new(), unanswered: VecDeque::new() };
    let (format, list) = (request.format().unwrap(), request.list());
    for (at, item) in list.iter().enumerate() {
        match format {
            Format::Chat => checker.chat(at, item),
            Format::Responses => checker.responses(at, item),
            Format::Anthropic => checker.anthropic(at, item),
            Format::Gemini => checker.gemini(at, item),
        }?;
    }
    checker.is_settled()?;
    let last = list.last().ok_or("there is no message")?;
    demand(
        last["role"] == "user" || last["role"] == "tool" || last["type"] == "function_call_output",
        "the request does not end with a user or a result",
    )?;
    let (body, markers) = (&request.body, request.raw.matches(r#""cache_control":"#).count());
    demand(
        checker.seen.is_empty() || !all(&body["tools"]).is_empty(),
        "there are calls and no tools",
    )?;
    match format {
        Format::Chat | Format::Gemini => Ok(()),
        Format::Responses => demand(
            body["store"] == false
                && all(&body["tools"]).iter().all(|tool| tool["strict"] == false),
            "it is stored, or a tool is strict",
        ),
        Format::Anthropic => {
            demand(request.headers.contains_key("anthropic-version"), "it has no version")?;
            demand(body["max_tokens"].is_u64() && markers <= 4, "no limit, or too many markers")
        }
    }
}

impl<'a> Checker<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, has_object: bool) -> Verdict {
        let starts_well = name
            .as_str()
            .is_some_and(|name| !name.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        demand(is_plain(name, 64) && starts_well && has_object, "a call is malformed")?;
        let is_legal = match (self.request.model(), self.request.format().unwrap()) {
            (_, Format::Gemini) if id.is_null() => true,
            ("mistral", _) => {
                id.as_str().is_some_and(|id| id.len() == 9 && id.chars().all(char::is_alphanumeric))
            }
            (_, Format::Chat) => is_plain(id, 40),
            _ => is_plain(id, 64),
        };
        demand(
            is_legal && id.as_str().is_none_or(|id| self.seen.insert(id)),
            "an id is illegal or repeated",
        )?;
        self.unanswered.push_back(id);
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Verdict {
        demand(self.unanswered.pop_front() == Some(id), "a result is out of order, or has no call")
    }

    fn is_settled(&self) -> Verdict {
        demand(self.unanswered.is_empty(), "a call has no result")
    }

    fn signed(&self, found: &Value, at: usize, thought: &str) -> Verdict {
        let is_valid =
            self.request.model() == "recorded" || *found == signature(self.request, at, thought);
        demand(is_valid, "a signature is invalid")
    }

    fn chat(&mut self, at: usize, message: &'a Value) -> Verdict {
        demand((at == 0) == (message["role"] == "system"), "the system message is misplaced")?;
        if message["role"] == "tool" {
            self.result(&message["tool_call_id"])?;
        } else {
            self.is_settled()?;
        }
        let (calls, content) = (all(&message["tool_calls"]), &message["content"]);
        let has_parts = message["role"] == "user" && has_text(&content[0]["text"]);
        demand(
            has_text(content) || has_parts || (content.is_string() && !calls.is_empty()),
            "a message is empty",
        )?;
        let owes_reasoning = self.request.model().starts_with("deepseek") && !calls.is_empty();
        demand(
            !owes_reasoning || message["reasoning_content"].is_string(),
            "reasoning_content must be passed back",
        )?;
        calls.iter().try_for_each(|call| {
            self.call(
                &call["id"],
                &call["function"]["name"],
                is_object_text(&call["function"]["arguments"]),
            )
        })
    }

    fn responses(&mut self, at: usize, item: &'a Value) -> Verdict {
        demand(item.get("id").is_none(), "items are not persisted")?;
        match item["type"].as_str() {
            Some("reasoning") => {
                let next = self.request.list().get(at + 1).unwrap_or(&Value::Null);
                let is_followed = next["role"] == "assistant" || next["type"] == "function_call";
                demand(is_followed && item["summary"].is_array(), "reasoning lacks its item")?;
                self.signed(&item["encrypted_content"], at, "")
            }
            Some("function_call") => {
                self.call(&item["call_id"], &item["name"], is_object_text(&item["arguments"]))
            }
            Some("function_call_output") => self.result(&item["call_id"]),
            _ => {
                let kind = if item["role"] == "user" { "input_text" } else { "output_text" };
                demand(
                    item["content"][0]["type"] == kind && item["content"][0]["text"] != "",
                    "a message is empty",
                )?;
                self.is_settled()
            }
        }
    }

    fn anthropic(&mut self, at: usize, message: &'a Value) -> Verdict {
        let (blocks, is_users) = (all(&message["content"]), message["role"] == "user");
        demand(
            !blocks.is_empty() && (is_users || at > 0),
            "a message is empty, or the first is no user's",
        )?;
        for (place, block) in blocks.iter().enumerate() {
            match (block["type"].as_str().unwrap(), is_users) {
                ("tool_result", true) => {
                    demand(
                        has_text(&block["content"]) || !all(&block["content"]).is_empty(),
                        "a result is empty",
                    )?;
                    self.result(&block["tool_use_id"])
                }
                ("tool_use", false) => {
                    self.call(&block["id"], &block["name"], block["input"].is_object())
                }
                ("text", _) => {
                    demand(has_text(&block["text"]), "a text is blank").and(self.is_settled())
                }
                ("image", true) => self.is_settled(),
                ("thinking" | "redacted_thinking", false) => {
                    let is_placed =
                        place + 1 < blocks.len() && block.get("cache_control").is_none();
                    demand(is_placed, "thinking is last, or marked")?;
                    self.signed(
                        &block["signature"],
                        at,
                        block["thinking"].as_str().unwrap_or_default(),
                    )
                }
                _ => Err("a block is misplaced"),
            }?;
        }
        if is_users { self.is_settled() } else { Ok(()) }
    }

    fn gemini(&mut self, at: usize, content: &'a Value) -> Verdict {
        let (parts, is_users) = (all(&content["parts"]), content["role"] == "user");
        demand(!parts.is_empty() && is_users == at.is_multiple_of(2), "turns must alternate")?;
        let names: Vec<_> = self.request.list()[at.saturating_sub(1)]["parts"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|part| part["functionCall"].get("name"))
            .collect();
        for (place, part) in parts.iter().enumerate() {
            let (call, response, mark) =
                (&part["functionCall"], &part["functionResponse"], &part["thoughtSignature"]);
            if !mark.is_null() && mark != "skip_thought_signature_validator" {
                self.signed(mark, at, "")?;
            }
            if call.is_object() {
                demand(
                    mark.is_string() || !self.unanswered.is_empty(),
                    "a first call has no signature",
                )?;
                self.call(&call["id"], &call["name"], call["args"].is_object())?;
            } else if response.is_object() {
                demand(
                    names.get(place) == Some(&&response["name"])
                        && response["response"].is_object(),
                    "a result is malformed",
                )?;
                self.result(&response["id"])?;
            } else {
                demand(part["text"] != "" || mark.is_string(), "a text is empty")?;
            }
        }
        if is_users { self.is_settled() } else { Ok(()) }
    }
}
