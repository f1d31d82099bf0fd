//! The `simplex` executable: arguments in, an exit status out.

mod audit;
mod exit;
mod hub;
mod manage;
mod paths;
mod run;
mod screen;
mod shipped;

use clap::{Parser, Subcommand};
use simplex_system::launcher;

use crate::exit::{Exit, Refusal};

/// A self-hosted Hub for long-running AI agents.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the Hub and its web console, and print a sign-in link
    Hub(hub::Arguments),
    /// Run a worker in the foreground: one request, or a chat
    Run(run::Arguments),
    /// Manage the allocations on this machine; prints JSON
    #[command(subcommand)]
    Manage(manage::Verb),
    /// Check that no log has been altered
    #[command(subcommand)]
    Audit(audit::Verb),
}

fn main() {
    if std::env::args_os().nth(1).is_some_and(|first| first == launcher::ARGUMENT) {
        // SAFETY: nothing has started a thread.
        unsafe { launcher::main() }
    }
    let command = Arguments::parse().command;
    let ended =
        simplex_system::harden::protect().map_err(Refusal::from).and_then(|()| match command {
            Command::Hub(arguments) => hub::main(arguments),
            Command::Run(arguments) => run::main(arguments),
            Command::Audit(verb) => audit::main(verb),
            Command::Manage(verb) => manage::main(verb),
        });
    let exit = ended.unwrap_or_else(|Refusal { exit, message }| {
        screen::say(&format!("simplex: {message}\n"));
        exit
    });
    std::process::exit(exit as i32)
}

/// Runs `work` on this thread, and does not wait for what it leaves blocked, such as a read of the
/// terminal.
fn on_this_thread(work: impl Future<Output = Result<Exit, Refusal>>) -> Result<Exit, Refusal> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    ended
}
