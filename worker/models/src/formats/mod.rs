//! The wire formats. Each spells turns out as its provider wants them, and reads its events.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use serde_json::Value;
use simplex_schemas::provider::Format;

use crate::{
    Request,
    draft::Reader,
    encoder::{Target, Turn},
};

pub(crate) struct Dialect {
    /// The body without its list of messages.
    pub opening: fn(&Target<'_>, &Request<'_>) -> Value,
    pub list: &'static str,
    pub items: fn(Turn<'_>, &Target<'_>) -> Vec<Value>,
    /// A user's turn may follow only the model's.
    pub takes_turns: bool,
    /// Goes into the last block of this request and of the one before. Items then end in `}]}`.
    pub cache_marker: Option<&'static str>,
    pub reader: fn() -> Box<dyn Reader>,
    /// How its path ends. A server's list of models is at `/models` in place of this.
    pub path_end: &'static str,
}

impl Dialect {
    pub fn of(format: Format) -> &'static Self {
        match format {
            Format::Chat => &chat::DIALECT,
            Format::Responses => &responses::DIALECT,
            Format::Anthropic => &anthropic::DIALECT,
            Format::Gemini => &gemini::DIALECT,
        }
    }
}
