//! Tests through the real binary, against a scripted model on loopback.
#![allow(clippy::unwrap_used)]

mod access;
mod approvals;
mod compaction;
mod configuration;
mod edits;
mod hub;
mod library;
mod manager;
mod models;
mod outside;
mod processes;
mod search;
mod sessions;
mod support;
mod survival;
mod terminal;
