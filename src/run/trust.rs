//! `./config.yaml` may have come with a cloned repository, and could send the user's keys anywhere.
//! It is used once the user has trusted that very content.

use std::io;

use simplex_schemas::config::{Control, Source};
use simplex_system::files;

use crate::{exit::Refusal, paths, screen};

pub fn require(source: &Source, control: Control) -> Result<(), Refusal> {
    let folder = paths::in_simplex_home("trusted/v1")?;
    let mark = folder
        .join(blake3::hash(format!("{}\0{}", source.name, source.text).as_bytes()).to_string());
    if mark.exists() {
        return Ok(());
    }
    let mut answer = String::new();
    if control == Control::Terminal {
        screen::say(&format!(
            "{} decides where your keys and code are sent. Trust it? [y/N] ",
            source.name
        ));
        io::stdin().read_line(&mut answer)?;
    }
    if !super::chat::is_yes(&answer) {
        let remedy = "is not trusted yet. Read it, then pass `--config config.yaml`.";
        return Err(Refusal::usage(format!("{} {remedy}", source.name)));
    }
    files::create_private_folder(&folder)?;
    Ok(files::open_private(&mark).map(drop)?)
}
