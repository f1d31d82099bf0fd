//! Paths given on the command line, and the defaults under `~/.simplex`.

use std::{
    env,
    path::{Path, PathBuf},
};

use simplex_system::files;

use crate::exit::Refusal;

pub fn in_simplex_home(name: &str) -> Result<PathBuf, Refusal> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let home = home.ok_or_else(|| Refusal::usage("There is no home folder. Set HOME."))?;
    Ok(home.join(".simplex").join(name))
}

pub fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    Ok(std::path::absolute(files::resolve(Path::new("."), path))?.components().collect())
}

/// The path that was given, or else `default` in `~/.simplex`.
pub fn given_or(given: Option<&Path>, default: &str) -> Result<PathBuf, Refusal> {
    given.map_or_else(|| in_simplex_home(default), absolute)
}
