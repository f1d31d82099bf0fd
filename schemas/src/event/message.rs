//! A conversation as a model is to read it, in no provider's format.

use serde::{Deserialize, Serialize};

use super::{Image, Reply};
use crate::id::{CallId, Seq};

const REFUSED: &str = "The provider refused this image, so you cannot see it.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User(Content),
    Assistant(Reply),
    Tool { call: CallId, content: Content, is_error: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// The event that holds a user's own message, or a result; `None` for what the worker says.
    pub seq: Option<Seq>,
    pub text: String,
    pub pictures: Vec<Picture>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub image: Image,
    /// For a model that is not shown it.
    pub description: Option<String>,
    /// The origins that refused it.
    pub refusers: Vec<String>,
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

    pub fn is_shown(&self, eyes: Eyes<'_>) -> bool {
        eyes.sees && !self.was_refused(eyes) && self.image.question.is_none()
    }

    fn was_refused(&self, eyes: Eyes<'_>) -> bool {
        self.refusers.iter().any(|origin| origin == eyes.origin)
    }
}

impl Content {
    pub fn new(seq: Option<Seq>, text: String, images: Vec<Image>) -> Self {
        let picture = |image| Picture { image, description: None, refusers: Vec::new() };
        Self { seq, text, pictures: images.into_iter().map(picture).collect() }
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
    /// From the worker.
    pub fn note(text: String) -> Self {
        Self::User(Content::new(None, text, Vec::new()))
    }

    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::User(content) | Self::Tool { content, .. } => Some(content),
            Self::Assistant(_) => None,
        }
    }

    /// The event of a message that the user wrote.
    pub fn said_at(&self) -> Option<Seq> {
        if let Self::User(content) = self { content.seq } else { None }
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
