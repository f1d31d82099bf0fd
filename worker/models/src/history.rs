//! A conversation in no provider's format, and the changes that make a refused one acceptable.

use simplex_schemas::{
    event::{Amendment, Failure, FailureKind, Image, Reply},
    id::CallId,
};

pub(crate) const NO_REPLY: &str = "(no reply)";
const REFUSED: &str = "The provider refused this image, so you cannot see it.";

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Content),
    Assistant(Reply),
    Tool { call: CallId, content: Content, is_error: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub text: String,
    pub pictures: Vec<Picture>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub image: Image,
    /// For a model that is not shown it.
    pub description: Option<String>,
    /// The origins that refused it.
    refusers: Vec<String>,
}

/// Who a history is for.
#[derive(Clone, Copy)]
pub struct Eyes<'a> {
    pub origin: &'a str,
    pub sees: bool,
}

impl Eyes<'_> {
    pub const NONE: Self = Self { origin: "", sees: false };
}

impl Picture {
    pub fn wants_description(&self, eyes: Eyes<'_>) -> bool {
        self.description.is_none() && !self.is_shown(eyes) && !self.was_refused(eyes)
    }

    fn is_shown(&self, eyes: Eyes<'_>) -> bool {
        eyes.sees && !self.was_refused(eyes) && self.image.question.is_none()
    }

    fn was_refused(&self, eyes: Eyes<'_>) -> bool {
        self.refusers.iter().any(|origin| origin == eyes.origin)
    }
}

impl Content {
    pub fn new(text: String, images: Vec<Image>) -> Self {
        let picture = |image| Picture { image, description: None, refusers: Vec::new() };
        Self { text, pictures: images.into_iter().map(picture).collect() }
    }

    /// Its text with a note on each image, and the images to show.
    pub fn render(&self, eyes: Eyes<'_>) -> (String, Vec<&Image>) {
        let (mut text, mut shown) = (self.text.clone(), Vec::new());
        for picture @ Picture { image, description, .. } in &self.pictures {
            let instead = match description {
                _ if picture.is_shown(eyes) => "",
                _ if picture.was_refused(eyes) => REFUSED,
                Some(description) => description,
                None => "You cannot see images. The user can set `modality_assist_model`.",
            };
            shown.extend(instead.is_empty().then_some(image));
            let Image { name, width, height, .. } = image;
            text += if text.is_empty() { "" } else { "\n\n" };
            text += format!("[Image {name}, {width}×{height}] {instead}").trim_end();
        }
        (text, shown)
    }
}

impl Message {
    pub fn user(text: String) -> Self {
        Self::User(Content::new(text, Vec::new()))
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::User(content) | Self::Tool { content, .. } => Some(content),
            Self::Assistant(_) => None,
        }
    }

    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Assistant(reply) = self { Some(reply) } else { None }
    }

    pub fn pictures(&self) -> &[Picture] {
        self.content().map_or(&[], |content| &content.pictures)
    }

    pub fn pictures_mut(&mut self) -> &mut [Picture] {
        match self {
            Self::User(content) | Self::Tool { content, .. } => &mut content.pictures,
            Self::Assistant(_) => &mut [],
        }
    }
}

/// Whether the message at `at` is a user's that follows something other than a reply.
pub(crate) fn skips_a_turn(messages: &[Message], at: usize) -> bool {
    matches!(messages[..=at], [.., Message::User(_) | Message::Tool { .. }, Message::User(_)])
}

/// Where the messages begin that no reply has followed.
fn unanswered(messages: &[Message]) -> usize {
    messages
        .iter()
        .rposition(|m| m.reply().is_some_and(|r| r.text != NO_REPLY))
        .map_or(0, |at| at + 1)
}

/// A change that may get past `failure`. Providers word their complaints freely, so this is a
/// guess, to be kept only if it helps. Once made, it is not suggested again.
pub fn remedy(messages: &[Message], failure: &Failure, eyes: Eyes<'_>) -> Option<Amendment> {
    let said = failure.message.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let shows =
        |from: usize| messages[from..].iter().flat_map(Message::pictures).any(|p| p.is_shown(eyes));
    let is_about_images = mentions(&["image", "vision", "multimodal", "media"]);
    let blames_the_request = failure.kind == FailureKind::InvalidRequest;
    if !blames_the_request {
        None
    } else if mentions(&["role", "alternat", "successive", "consecutive"])
        && !is_about_images
        && (0..messages.len()).any(|at| skips_a_turn(messages, at))
    {
        Some(Amendment::FillTurns)
    } else if mentions(&["signature", "thinking", "reasoning", "encrypted", "block is bound"])
        && messages
            .iter()
            .filter_map(Message::reply)
            .any(|reply| reply.origin == eyes.origin && !reply.parts.is_empty())
    {
        Some(Amendment::DropReasoning)
    } else if shows(unanswered(messages)) {
        Some(Amendment::WithholdNewImages)
    } else {
        shows(0).then_some(Amendment::WithholdImages)
    }
}

pub fn amend(messages: &mut Vec<Message>, amendment: Amendment, origin: &str) {
    match amendment {
        Amendment::FillTurns => {
            for at in (0..messages.len()).rev() {
                if skips_a_turn(messages, at) {
                    let filler = Reply { text: NO_REPLY.into(), ..Reply::default() };
                    messages.insert(at, Message::Assistant(filler));
                }
            }
        }
        Amendment::DropReasoning => {
            for message in messages {
                if let Message::Assistant(reply) = message
                    && reply.origin == origin
                {
                    (reply.parts, reply.origin) = Default::default();
                }
            }
        }
        Amendment::WithholdNewImages | Amendment::WithholdImages => {
            let from =
                if amendment == Amendment::WithholdImages { 0 } else { unanswered(messages) };
            for picture in messages[from..].iter_mut().flat_map(Message::pictures_mut) {
                picture.refusers.push(origin.into());
            }
        }
    }
}
