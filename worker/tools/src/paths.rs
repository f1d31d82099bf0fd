//! Where a path leads, and whether it may be read without asking.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use simplex_system::files;

const MAX_LINKS: usize = 40;

#[derive(Clone)]
pub struct Places {
    pub workspace: PathBuf,
    /// For commands' long output.
    pub output: PathBuf,
    own: Vec<PathBuf>,
    private: Vec<PathBuf>,
}

impl Places {
    /// `own` are the session's notes, which are always readable. `private` hold credentials.
    pub fn new(workspace: &Path, output: &Path, own: &[PathBuf], private: &[PathBuf]) -> Self {
        let (workspace, output) = (real(workspace), real(output));
        let own = own.iter().map(|path| real(path)).chain([output.clone()]).collect();
        // A workspace inside a private folder was put there on purpose.
        let private = private.iter().map(|path| real(path)).filter(|p| !workspace.starts_with(p));
        Self { private: private.collect(), workspace, output, own }
    }

    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        real(&files::resolve(&self.workspace, path))
    }

    pub fn is_private(&self, path: &Path) -> bool {
        is_within(path, &self.private) && !is_within(path, &self.own)
    }

    pub fn is_outside(&self, path: &Path) -> bool {
        !path.starts_with(&self.workspace) && !is_within(path, &self.own)
    }

    /// As short as it can be written.
    pub fn show<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        let relative = path.strip_prefix(&self.workspace).ok();
        relative.filter(|rest| !rest.as_os_str().is_empty()).unwrap_or(path).display()
    }
}

fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Resolves symlinks and `..` in an absolute path, which need not exist.
fn real(path: &Path) -> PathBuf {
    follow(PathBuf::new(), path, &mut 0)
}

fn follow(mut at: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            Component::Prefix(_) | Component::RootDir | Component::Normal(_) => {
                at.push(part);
                if let Ok(target) = fs::read_link(&at) {
                    *links += 1;
                    if *links > MAX_LINKS {
                        // Half-resolved, it could pass for a path that it does not lead to.
                        return "/dev/null/too-many-links".into();
                    }
                    at.pop();
                    at = follow(at, &target, links);
                }
            }
        }
    }
    at
}
