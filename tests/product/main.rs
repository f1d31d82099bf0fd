//! Tests through the real binary, against a scripted model on loopback.
#![allow(clippy::unwrap_used)]

mod access;
mod approvals;
mod chaos;
mod compaction;
mod configuration;
mod dialling;
mod docker;
mod edits;
mod hub;
mod library;
mod manager;
mod models;
mod outside;
mod processes;
mod recovery;
mod relay;
mod search;
mod sessions;
mod ssh;
mod storage;
mod support;
mod survival;
mod terminal;
