//! Markdown and code as data that a page builds its elements from. No HTML is ever made of them.

pub(crate) mod code;
pub(crate) mod markdown;
