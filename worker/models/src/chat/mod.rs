//! The Chat Completions format.

mod reply;
mod request;

pub(crate) use reply::read_reply;
pub(crate) use request::Encoder;
