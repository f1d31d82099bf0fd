//! Tests through the real binary, against a scripted model on loopback.
#![allow(clippy::unwrap_used)]

mod access;
mod approvals;
mod audit;
mod budgets;
mod chaos;
mod compaction;
mod configuration;
mod dialling;
mod docker;
mod edits;
mod history;
mod hub;
mod images;
mod library;
mod long_runs;
mod manager;
mod memory;
mod models;
mod outages;
mod outside;
mod processes;
mod providers;
mod recovery;
mod relay;
mod search;
mod sessions;
mod ssh;
mod steering;
mod storage;
mod support;
mod survival;
mod terminal;
