//! What the worker itself says to the model.

use std::env::consts::{ARCH, OS};

use jiff::Timestamp;
use simplex_models::NOTE;
use simplex_schemas::{
    event::{Event, ToolSpec},
    settings::Setup,
};

/// The sections `environment.runtime` and `signature.runtime`.
pub(crate) fn runtime(setup: &Setup, model: &str) -> String {
    let shell = simplex_system::process::shell();
    let hints: String = setup.settings.hints.iter().map(|hint| format!("\n{hint}")).collect();
    format!(
        "## Environment\n\n\
         Workspace, where commands and relative paths start: {}\n\
         System: {OS} {ARCH}, with {shell}\n\
         Date: {} (UTC){hints}\n\n\
         ## Runtime\n\n\
         Simplex {}, with the model {model}. A message that starts with {NOTE}is from Simplex, not the user.",
        setup.workspace.display(),
        Timestamp::now().strftime("%F"),
        env!("CARGO_PKG_VERSION"),
    )
}

/// `memory` is the section `memory.runtime`.
pub(crate) fn system(role: &str, runtime: &str, memory: Option<&str>) -> String {
    match memory {
        Some(memory) => format!("{role}\n\n{runtime}\n\n{memory}"),
        None => format!("{role}\n\n{runtime}"),
    }
}

pub(crate) fn tools(setup: &Setup) -> Vec<ToolSpec> {
    simplex_tools::specs(setup.settings.providers.vision.is_some())
}

pub(crate) fn from_worker(text: &str) -> String {
    format!("{NOTE}{text}")
}

pub(crate) fn note(text: &str) -> Event {
    Event::Note { text: from_worker(text) }
}
