//! What a model is sent, and an estimate of its size.

use simplex_models::{Message, Picture, Request};
use simplex_schemas::{
    event::{Purpose, Reply, ToolSpec},
    id::Seq,
};

/// Opens a description, unless making one failed.
pub(crate) const DESCRIBED: &str = "Another model looked at it, and says: ";

/// An estimate that errs high for prose and code. Reported usage corrects it at each reply.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes as u64 / 3 + 4
}

/// In bytes, with an image as the text that would cost as much.
pub(crate) fn size(message: &Message) -> usize {
    let picture =
        |Picture { image, .. }: &Picture| image.width as usize * image.height as usize / 250;
    match message {
        Message::User(content) | Message::Tool { content, .. } => {
            content.text.len() + content.pictures.iter().map(picture).sum::<usize>()
        }
        Message::Assistant(Reply { text, reasoning, calls, .. }) => {
            let calls = calls.iter().map(|call| call.name.len() + call.arguments.len());
            text.len() + reasoning.len() + calls.sum::<usize>()
        }
    }
}

pub(crate) fn prompt_tokens(system: &str, tools: &[ToolSpec]) -> u64 {
    let tools = tools.iter().map(|tool| tool.description.len() + tool.parameters.len());
    tokens_in(system.len() + tools.sum::<usize>())
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Context {
    /// The event since which it has only grown; `None` for one that is not the session's.
    pub since: Option<Seq>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub messages: Vec<Message>,
    pub tokens: u64,
    pub has_reply: bool,
    /// The last message is the open request itself.
    pub ends_with_request: bool,
    /// The provider refused the last run, perhaps for something in these messages.
    pub was_rejected: bool,
}

impl Context {
    /// For one question, without tools.
    pub fn alone(system: String, question: Message) -> Self {
        let mut context = Self { tokens: tokens_in(system.len()), system, ..Self::default() };
        context.push(question);
        context
    }

    /// A copy to change.
    pub fn fork(&self) -> Self {
        Self { since: None, ..self.clone() }
    }

    pub fn push(&mut self, mut message: Message) {
        for picture in message.pictures_mut() {
            let mut earlier = self.messages.iter().flat_map(Message::pictures);
            let same = earlier.find(|earlier| {
                earlier.image.id == picture.image.id
                    && earlier.description.as_ref().is_some_and(|text| text.starts_with(DESCRIBED))
            });
            picture.description = same.and_then(|same| same.description.clone());
        }
        self.tokens = self.tokens.saturating_add(tokens_in(size(&message)));
        self.messages.push(message);
        self.ends_with_request = false;
    }

    pub fn describe(&mut self, image: &str, text: &str) {
        let pictures = self.messages.iter_mut().flat_map(Message::pictures_mut);
        for picture in pictures.filter(|picture| picture.image.id == image) {
            picture.description.get_or_insert_with(|| text.into());
        }
    }

    pub fn request(&self, purpose: Purpose, max_output: Option<u64>) -> Request<'_> {
        let Self { system, tools, messages, since, .. } = self;
        Request { purpose, system, tools, messages, series: *since, max_output }
    }
}
