//! The library: plain files under `configs/`, read afresh each time so that a text editor's
//! changes count.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};
use simplex_schemas::config::{Problem, Source};
use simplex_system::{files, shipped::Shipped};

use crate::{
    error::{HubError, Result},
    threads::lock,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Launch,
    Worker,
    Prompts,
    Policies,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Worker, Self::Launch, Self::Prompts, Self::Policies];
    /// These stay built in until someone edits one, so that an upgrade improves them.
    const BUILT_IN: [Self; 2] = [Self::Prompts, Self::Policies];

    fn folder(self) -> &'static str {
        match self {
            Self::Launch => "launch/",
            Self::Worker => "worker/",
            Self::Prompts => "prompts/",
            Self::Policies => "policies/",
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Launch => ".jsonc",
            Self::Worker | Self::Prompts | Self::Policies => ".yaml",
        }
    }

    /// The file's path in the library. `name` may have its extension or not.
    pub fn path(self, name: &str) -> Result<String> {
        let name = name.strip_suffix(self.extension()).unwrap_or(name);
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
        if name.len() > 200 || name.contains(char::is_control) || !name.split('/').all(is_plain) {
            let rule = "A name has up to 200 characters, and neither it nor a part of it is empty or starts with a dot.";
            return Err(HubError::Invalid(rule.into()));
        }
        Ok([self.folder(), name, self.extension()].concat())
    }

    fn name(self, path: &str) -> Option<&str> {
        path.strip_prefix(self.folder())?.strip_suffix(self.extension())
    }
}

/// Tells one version of a file from another. A file that does not exist has the empty revision.
pub(crate) fn revision(source: Option<&Source>) -> String {
    source.map_or_else(String::new, |source| {
        blake3::hash(source.text.as_bytes()).to_hex()[..16].into()
    })
}

pub(crate) struct Library {
    folder: PathBuf,
    pub shipped: Shipped,
    writing: Mutex<()>,
}

impl Library {
    /// Writes the shipped launch and worker files that are absent.
    pub fn seed(folder: &Path, shipped: Shipped) -> io::Result<Self> {
        let library = Self { folder: folder.to_owned(), shipped, writing: Mutex::default() };
        for (path, text) in shipped.0 {
            if Kind::BUILT_IN.iter().all(|kind| kind.name(path).is_none())
                && folder.join(path).symlink_metadata().is_err()
            {
                library.write(path, text)?;
            }
        }
        Ok(library)
    }

    pub fn names(&self, kind: Kind) -> BTreeSet<String> {
        let built_in = self
            .shipped
            .0
            .iter()
            .filter(|_| Kind::BUILT_IN.contains(&kind))
            .map(|(path, _)| path.to_string());
        let paths = built_in.chain(self.paths_under(kind.folder()));
        paths.filter_map(|path| Some(kind.name(&path)?.to_owned())).collect()
    }

    /// Of each file on disk. One that cannot be read has an empty one.
    pub fn revisions(&self) -> BTreeMap<String, String> {
        let paths = Kind::ALL.into_iter().flat_map(|kind| {
            self.paths_under(kind.folder())
                .into_iter()
                .filter(move |path| kind.name(path).is_some())
        });
        let read = |path: &str| files::read_source(&self.location(path)).ok().flatten();
        paths.map(|path| (path.clone(), revision(read(&path).as_ref()))).collect()
    }

    fn paths_under(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        let paths =
            entries.flat_map(|entry| match (entry.file_name().to_str(), entry.file_type()) {
                (Some(name), _) if name.starts_with('.') => Vec::new(),
                (Some(name), Ok(kind)) if kind.is_dir() => {
                    self.paths_under(&format!("{folder}{name}/"))
                }
                (name, _) => name.into_iter().map(|name| format!("{folder}{name}")).collect(),
            });
        paths.collect()
    }

    pub fn location(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Result<Source> {
        let path = kind.path(name)?;
        self.find(kind, &path)?.ok_or_else(|| {
            let names = self.names(kind).into_iter().collect::<Vec<_>>().join(", ");
            HubError::NotFound(format!("The library has no {path}. It has: {names}."))
        })
    }

    pub fn find(&self, kind: Kind, path: &str) -> Result<Option<Source>, Problem> {
        match files::read_source(&self.location(path))? {
            None if kind == Kind::Prompts => self.shipped.prompt(path),
            None if kind == Kind::Policies => Ok(self.shipped.source(path)),
            found => Ok(found),
        }
    }

    pub fn policy(&self, name: &str) -> Result<Option<Source>, Problem> {
        Kind::Policies.path(name).map_or(Ok(None), |path| self.find(Kind::Policies, &path))
    }

    /// With `expected`, only if the file still has that revision.
    pub fn save(&self, kind: Kind, path: &str, text: &str, expected: Option<&str>) -> Result<()> {
        let _turn = lock(&self.writing);
        let conflict = |what| Err(HubError::Conflict(format!("{path} {what}")));
        match expected {
            Some(expected) if revision(self.find(kind, path)?.as_ref()) != expected => {
                match expected {
                    "" => conflict("exists already. Choose another name."),
                    _ => conflict(
                        "has changed since you opened it. Copy your edits, and open it again.",
                    ),
                }
            }
            _ => Ok(self.write(path, text)?),
        }
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        fs::remove_file(self.location(path)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => HubError::NotFound(format!("The library has no {path}.")),
            _ => error.into(),
        })
    }

    fn write(&self, path: &str, text: &str) -> io::Result<()> {
        let path = self.location(path);
        path.parent().map_or(Ok(()), files::create_private_folder)?;
        files::write_private(&path, text.as_bytes())
    }
}
