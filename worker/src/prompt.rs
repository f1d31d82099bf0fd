//! What the worker itself says to the model.

use std::env::consts::{ARCH, OS};

use jiff::Timestamp;
use simplex_models::NOTE;
use simplex_schemas::{
    event::{Event, Tier, ToolSpec},
    security::Security,
    settings::Setup,
};

/// The sections `environment.runtime` and `signature.runtime`.
pub(crate) fn runtime(setup: &Setup, tier: Tier, model: &str) -> String {
    let shell = simplex_system::process::shell();
    let hints: String = setup.settings.hints.iter().map(|hint| format!("\n{hint}")).collect();
    let sandbox = sandbox(&setup.settings.security, tier);
    format!(
        "## Environment\n\n\
         Workspace, where commands and relative paths start: {}\n\
         System: {OS} {ARCH}, with {shell}{sandbox}\n\
         Date: {} (UTC){hints}\n\n\
         ## Runtime\n\n\
         Simplex {}, with the model {model}. A message that starts with {NOTE}is from Simplex, not the user.",
        setup.workspace.display(),
        Timestamp::now().strftime("%F"),
        env!("CARGO_PKG_VERSION"),
    )
}

fn sandbox(security: &Security, tier: Tier) -> String {
    let writable = if security.policy.read_only { "" } else { "the workspace and " };
    let mut text = match tier {
        Tier::Full => format!(
            "\nSandbox: writes go to {writable}/tmp, home is hidden, and the network is an HTTP proxy"
        ),
        Tier::Basic => format!(
            "\nSandbox: writes go to {writable}$TMPDIR, home is hidden, and there are no sockets"
        ),
        Tier::None | Tier::Container => String::new(),
    };
    for mount in &security.sandbox.mounts {
        let access = if mount.is_writable() { "writable" } else { "readable" };
        text +=
            format!("\nAlso {access}: {} {}", mount.path.display(), mount.description).trim_end();
    }
    text
}

/// `memory` is the section `memory.runtime`.
pub(crate) fn system(role: &str, runtime: &str, memory: Option<&str>) -> String {
    match memory {
        Some(memory) => format!("{role}\n\n{runtime}\n\n{memory}"),
        None => format!("{role}\n\n{runtime}"),
    }
}

pub(crate) fn tools(setup: &Setup) -> Vec<ToolSpec> {
    simplex_tools::specs(&setup.settings)
}

pub(crate) fn from_worker(text: &str) -> String {
    format!("{NOTE}{text}")
}

pub(crate) fn note(text: &str) -> Event {
    Event::Note { text: from_worker(text) }
}
