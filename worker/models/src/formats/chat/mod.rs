//! Chat Completions.

mod reply;
mod request;

use super::Dialect;

pub(super) const DIALECT: Dialect = Dialect {
    opening: request::opening,
    list: "messages",
    items: request::items,
    takes_turns: false,
    cache_marker: None,
    reader: || Box::<reply::Chunks>::default(),
    path_end: "/chat/completions",
};
