//! Turns operands into absolute paths, by their text alone.

use std::path::{Component, Path, PathBuf};

use crate::walk::Walker;
use crate::word::Word;

/// Stands in for a home folder that is not known, so that deleting it is still seen.
/// No path under it is listed.
pub const UNKNOWN_HOME: &str = "/home/\u{1}";
const MAX_PATHS: usize = 256;
const MAX_LENGTH: usize = 4096;

pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

impl Walker {
    pub fn resolve(&self, value: &str) -> Option<PathBuf> {
        let base = if value.starts_with('/') { Path::new("/") } else { self.state.cwd.as_ref()? };
        let is_possible = !value.is_empty() && value.len() <= MAX_LENGTH;
        is_possible
            .then(|| normalise(&base.join(value)))
            .filter(|path| path.as_os_str().len() <= MAX_LENGTH)
    }

    /// The paths that `values` name, and whether any is unknown.
    pub fn paths<'a>(
        &self,
        values: impl Iterator<Item = &'a str>,
        mut has_unknown: bool,
    ) -> (Vec<PathBuf>, bool) {
        let mut paths = Vec::new();
        for (index, value) in
            values.filter(|value| !value.is_empty() && value.len() <= MAX_LENGTH).enumerate()
        {
            match self.resolve(value) {
                _ if index == MAX_PATHS => return (paths, true),
                Some(path) if paths.contains(&path) => {}
                Some(path) if !value.contains(UNKNOWN_HOME) && !path.starts_with(UNKNOWN_HOME) => {
                    paths.push(path)
                }
                _ => has_unknown = true,
            }
        }
        (paths, has_unknown)
    }

    pub fn operand_paths(&self, operands: &[Word]) -> (Vec<PathBuf>, bool) {
        let mut has_options = true;
        let candidates = operands.iter().flat_map(|word| &word.values).flat_map(|value| {
            let is_option = has_options && value.starts_with('-');
            has_options &= value != "--";
            let assigned = value.split_once('=').map(|(_, assigned)| assigned);
            // `-o/tmp/out`
            let attached =
                value.get(2..).filter(|rest| is_option && assigned.is_none() && rest.contains('/'));
            let included = assigned.unwrap_or(value).strip_prefix('@');
            [(!is_option).then_some(value.as_str()), assigned, attached, included]
                .into_iter()
                .flatten()
        });
        self.paths(candidates, operands.iter().any(|word| word.values.is_empty()))
    }

    /// Whether reading this file may give what another command or a socket sends.
    pub fn is_stream(&self, word: &Word) -> bool {
        let is_special = |path: PathBuf| {
            (path.starts_with("/dev") || path.starts_with("/proc")) && !path.ends_with("null")
        };
        word.source.starts_with("<(")
            || word.values.iter().filter_map(|value| self.resolve(value)).any(is_special)
    }
}
