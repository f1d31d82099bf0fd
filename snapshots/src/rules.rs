//! Which paths snapshots leave out: `.git`, what is excluded, and what git would ignore.

use std::{
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::folder::{Folder, Status};

const MAX_RULE_BYTES: u64 = 1 << 20;
/// Each level takes an open file and some stack.
const MAX_DEPTH: usize = 128;

/// The rules in force in one folder. Paths are relative to the workspace.
#[derive(Clone)]
pub struct Rules<'a> {
    workspace: &'a Path,
    excluded: &'a [PathBuf],
    /// Outermost first.
    layers: Vec<Rc<Gitignore>>,
    depth: usize,
}

impl<'a> Rules<'a> {
    /// Starts with the rules of a repository around the workspace, unless they hide all of it.
    pub fn around(workspace: &'a Path, excluded: &'a [PathBuf]) -> Self {
        let none = Self { workspace, excluded, layers: Vec::new(), depth: 0 };
        let folders: Vec<_> = workspace.ancestors().collect();
        let top = folders.iter().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let mut rules = none.clone();
        for level in (1..=top).rev() {
            if let Ok(folder) = Folder::root(folders[level]) {
                rules.load(&folder, folders[level]);
            }
            if rules.ignores(folders[level - 1], true) {
                return none;
            }
        }
        if rules.ignores(Path::new("any name at all"), false) { none } else { rules }
    }

    /// The rules inside a folder to which these apply.
    pub fn inside(&self, folder: &Folder, path: &Path) -> Self {
        let mut rules = Self { depth: self.depth + 1, ..self.clone() };
        rules.load(folder, path);
        rules
    }

    fn load(&mut self, folder: &Folder, path: &Path) {
        let exclude = folder.descend(".git/info").and_then(|info| info.file("exclude"));
        for (file, _) in [exclude, folder.file(".gitignore")].into_iter().flatten() {
            // As in git, a file or a line that cannot be read ignores nothing.
            let mut bytes = Vec::new();
            let _ = file.take(MAX_RULE_BYTES).read_to_end(&mut bytes);
            let mut builder = GitignoreBuilder::new(self.workspace.join(path));
            for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
                let _ = builder.add_line(None, line);
            }
            self.layers.extend(builder.build().map(Rc::new));
        }
    }

    pub fn skips(&self, path: &Path, status: Status) -> bool {
        status == Status::Other
            || self.depth > MAX_DEPTH
            || path.file_name().is_some_and(|name| name == ".git")
            || self.excluded.iter().any(|excluded| excluded.as_os_str() == path.as_os_str())
            || self.ignores(path, status == Status::Folder)
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        if self.layers.is_empty() {
            return false;
        }
        let path = self.workspace.join(path);
        let mut verdicts = self.layers.iter().rev().map(|layer| layer.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Those of `paths` that are inside the workspace, relative to it. A symlink counts both as itself
/// and as what it leads to.
pub fn excluded_inside<'a>(
    workspace: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> Vec<PathBuf> {
    let mut inside = Vec::new();
    for path in paths.map(|path| workspace.join(path)) {
        let resolved = path.ancestors().filter_map(|start| {
            let whole = start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?);
            Some(whole.strip_prefix(workspace).ok()?.components().collect::<PathBuf>())
        });
        inside.extend(resolved.filter(|path| !path.as_os_str().is_empty()));
    }
    inside.dedup();
    inside
}
