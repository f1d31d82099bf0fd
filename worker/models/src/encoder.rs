//! From history to a request's body. What every format needs is done here: only a provider's own
//! reasoning goes back to it, and each call gets an id, a name and arguments that it will take.

use std::collections::HashSet;

use serde_json::{Map, Value};
use simplex_schemas::{
    catalogue::Facts,
    event::{Content, Eyes, Image, Message, Part, PartKind, Reply, ToolCall, ToolSpec},
    provider::Provider,
};

use crate::{
    Request,
    formats::Dialect,
    history::{NO_REPLY, skips_a_turn},
};

pub(crate) type Fields = Map<String, Value>;

/// Who a request is for.
pub(crate) struct Target<'a> {
    pub provider: &'a Provider,
    /// As the server knows it.
    pub model: &'a str,
    pub facts: Facts,
    pub eyes: Eyes<'a>,
}

pub(crate) enum Turn<'a> {
    System(&'a str),
    User(Shown<'a>),
    Assistant {
        blocks: Vec<Block<'a>>,
        reasoning: &'a str,
        is_own: bool,
    },
    /// One for each call of the turn before.
    Results(Vec<Answer<'a>>),
}

pub(crate) struct Shown<'a> {
    /// Never blank.
    pub text: String,
    pub images: Vec<&'a Image>,
}

/// A part of a reply, with the fields that this provider put on it.
pub(crate) enum Block<'a> {
    Thought(&'a str, Fields),
    Text(&'a str, Fields),
    Call(Call, Fields),
}

#[derive(Clone)]
pub(crate) struct Call {
    pub id: String,
    pub name: String,
    /// A JSON object.
    pub arguments: String,
    /// This provider made it, and gave it no id.
    pub is_nameless: bool,
}

impl Call {
    pub fn object(&self) -> Fields {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }
}

pub(crate) struct Answer<'a> {
    pub call: Call,
    pub content: Shown<'a>,
    pub is_error: bool,
}

/// Remembers the last request, so that the next one of its series encodes only what is new.
#[derive(Default)]
pub(crate) struct Encoder {
    series: Option<u64>,
    /// The body up to the end of its last item.
    open: Vec<u8>,
    messages: usize,
    ids: HashSet<String>,
    /// Those of the latest reply.
    calls: Vec<Call>,
    /// Where in `open` the latest reply begins, which is where the request before it ended.
    last_request_end: Option<usize>,
}

impl Encoder {
    pub fn encode(
        &mut self,
        dialect: &Dialect,
        target: &Target<'_>,
        request: &Request<'_>,
    ) -> Vec<u8> {
        if self.open.is_empty() || request.series != self.series {
            let open = opening(dialect, target, request);
            *self = Self { series: request.series, open, ..Self::default() };
            self.add(dialect, target, Turn::System(request.system));
        }
        while let Some(message) = request.messages.get(self.messages) {
            if dialect.takes_turns && skips_a_turn(request.messages, self.messages) {
                let blocks = vec![Block::Text(NO_REPLY, Fields::new())];
                self.add(dialect, target, Turn::Assistant { blocks, reasoning: "", is_own: false });
            }
            let (turn, count) = match message {
                Message::User(content) => (Turn::User(shown(content, target)), 1),
                Message::Assistant(reply) => (self.assistant(reply, target), 1),
                Message::Tool { .. } => {
                    let answers = self.answers(&request.messages[self.messages..], target);
                    let count = answers.len().max(1);
                    (Turn::Results(answers), count)
                }
            };
            self.add(dialect, target, turn);
            self.messages += count;
        }
        let ends = self.last_request_end.into_iter().chain([self.open.len()]);
        let (mut body, mut done) = (Vec::with_capacity(self.open.len() + 100), 0);
        for (end, marker) in ends.filter_map(|end| Some((end, dialect.cache_marker?))) {
            let at = end - "}]}".len();
            body.extend_from_slice(&self.open[done..at]);
            body.extend_from_slice(marker.as_bytes());
            done = at;
        }
        body.extend_from_slice(&self.open[done..]);
        body.extend_from_slice(b"]}");
        body
    }

    fn add(&mut self, dialect: &Dialect, target: &Target<'_>, turn: Turn<'_>) {
        for item in (dialect.items)(turn, target) {
            if self.open.last() != Some(&b'[') {
                self.open.push(b',');
            }
            self.open.extend_from_slice(item.to_string().as_bytes());
        }
    }

    fn assistant<'a>(&mut self, reply: &'a Reply, target: &Target<'_>) -> Turn<'a> {
        self.last_request_end = Some(self.open.len());
        let is_own = reply.origin == target.eyes.origin;
        self.calls = reply.calls.iter().map(|call| self.legal(call, is_own)).collect();
        let mut calls = self.calls.iter().cloned();
        let block = |Part { kind, text, fields }: &'a Part| {
            let fields = serde_json::from_str(fields).unwrap_or_default();
            Some(match kind {
                PartKind::Thought => Block::Thought(text, fields),
                PartKind::Text => Block::Text(text, fields),
                PartKind::Call => Block::Call(calls.next()?, fields),
            })
        };
        let mut blocks: Vec<_> = reply.parts.iter().filter(|_| is_own).filter_map(block).collect();
        if !blocks.iter().any(|block| matches!(block, Block::Text(..))) && !reply.text.is_empty() {
            let at = blocks.iter().position(|block| matches!(block, Block::Call(..)));
            blocks.insert(at.unwrap_or(blocks.len()), Block::Text(&reply.text, Fields::new()));
        }
        blocks.extend(calls.map(|call| Block::Call(call, Fields::new())));
        Turn::Assistant { blocks, reasoning: &reply.reasoning, is_own }
    }

    /// Results are logged in the order of their calls.
    fn answers<'a>(&self, messages: &'a [Message], target: &Target<'_>) -> Vec<Answer<'a>> {
        let answer = |(message, call): (&'a Message, &Call)| match message {
            Message::Tool { content, is_error, .. } => Some(Answer {
                call: call.clone(),
                content: shown(content, target),
                is_error: *is_error,
            }),
            Message::User(_) | Message::Assistant(_) => None,
        };
        messages.iter().zip(&self.calls).map_while(answer).collect()
    }

    fn legal(&mut self, ToolCall { id, name, arguments }: &ToolCall, is_own: bool) -> Call {
        let is_nameless = is_own && id.0.starts_with(crate::draft::MADE_UP_ID);
        let id = match &id.0 {
            id if is_own && !is_nameless && !self.ids.contains(id) => id.clone(),
            // Nine letters and digits, which is all that the strictest provider takes.
            _ => blake3::hash(&self.ids.len().to_le_bytes()).to_hex()[..9].to_owned(),
        };
        self.ids.insert(id.clone());
        let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let lead =
            (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
        // Servers parse old calls too, and one malformed call would fail every later request.
        let is_object = serde_json::from_str::<Fields>(arguments).is_ok();
        Call {
            id,
            name: lead.into_iter().chain(name.chars().map(legal)).take(64).collect(),
            arguments: if is_object { arguments } else { "{}" }.into(),
            is_nameless,
        }
    }
}

fn shown<'a>(content: &'a Content, target: &Target<'_>) -> Shown<'a> {
    let (text, images) = content.render(target.eyes);
    Shown { text: if text.trim().is_empty() { "(blank)".into() } else { text }, images }
}

/// The body up to where its list of messages opens.
fn opening(dialect: &Dialect, target: &Target<'_>, request: &Request<'_>) -> Vec<u8> {
    let max_output = request.max_output.or(target.provider.stated.max_output);
    let mut body = (dialect.opening)(target, &Request { max_output, ..*request });
    for (models, options) in target.provider.plugin.preset().options {
        if target.model.starts_with(models) {
            merge(&mut body, &serde_json::from_str(options).unwrap_or_default());
        }
    }
    merge(&mut body, &target.provider.options.clone().into());
    let mut body = if let Value::Object(body) = body { body } else { Fields::new() };
    // An option set to null removes our default, for a server that rejects it.
    body.retain(|_, value| !value.is_null());
    if request.tools.is_empty() {
        let about_tools = ["tools", "tool_choice", "parallel_tool_calls", "toolConfig"];
        body.retain(|name, _| !about_tools.contains(&name.as_str()));
    }
    body.insert(dialect.list.into(), Value::Array(Vec::new()));
    let mut bytes = Value::from(body).to_string().into_bytes();
    bytes.truncate(bytes.len() - "]}".len());
    bytes
}

fn merge(into: &mut Value, changes: &Value) {
    match changes {
        Value::Object(changes) if into.is_object() => {
            changes.iter().for_each(|(key, change)| merge(&mut into[key], change));
        }
        other => *into = other.clone(),
    }
}

/// Each tool as `spell` writes its name, description and schema.
pub(crate) fn tools(request: &Request<'_>, spell: fn(&str, &str, Value) -> Value) -> Value {
    let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
        spell(name, description, serde_json::from_str(parameters).unwrap_or_default())
    };
    request.tools.iter().map(tool).collect()
}

/// `base` with the provider's own fields added.
pub(crate) fn with(mut base: Value, fields: Fields) -> Value {
    fields.into_iter().for_each(|(key, value)| base[key] = value);
    base
}

pub(crate) fn data_url(Image { media_type, data, .. }: &Image) -> String {
    format!("data:{media_type};base64,{data}")
}
