//! An allocation's folder: making it, describing it and removing it.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use simplex_schemas::id::SessionId;
use simplex_system::files;

use crate::error::{Code, ManageError, io_at};

/// An empty file whose name marks the folder as ours and gives its format. A name cannot be
/// half-written, so it needs no sync of its own.
const MARK: &str = "allocation.v";
const FORMAT: u32 = 1;
const ASIDE: &str = "replaced-";
/// Beside the allocations, since those with the same workspace share a store.
pub const SNAPSHOTS: &str = ".snapshots";
const WORKSPACE: &str = "workspace";

pub struct Allocation {
    pub(crate) id: SessionId,
    pub(crate) folder: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub id: SessionId,
    /// The session's `persistence.directory`.
    pub directory: PathBuf,
    /// For a session that names no workspace of its own.
    pub workspace: PathBuf,
    pub log: PathBuf,
    pub running: bool,
    /// The worker's keeper.
    pub pid: Option<u32>,
    /// What the last worker to end said, or what its keeper said of it.
    pub last_exit: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Removal {
    pub id: SessionId,
    /// The allocation's own workspace, if it has files. They are the user's, so they stay.
    pub kept: Option<PathBuf>,
}

pub fn list(root: &Path) -> Result<Vec<Description>, ManageError> {
    let mut all = Vec::new();
    for id in names_in(root)?.iter().filter_map(|name| name.parse().ok()) {
        match Allocation::new(root, id).inspect() {
            Ok(description) => all.push(description),
            Err(error) if error.code == Code::Io => return Err(error),
            Err(_) => {}
        }
    }
    Ok(all)
}

/// Sorted. A path that is no folder has none.
fn names_in(folder: &Path) -> Result<Vec<String>, ManageError> {
    let entries = match fs::read_dir(folder) {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.map_err(io_at(folder))?,
    };
    let mut names: Vec<String> =
        entries.flatten().map(|e| e.file_name().to_string_lossy().into()).collect();
    names.sort_unstable();
    Ok(names)
}

impl Allocation {
    /// `root` must be absolute.
    pub fn new(root: &Path, id: SessionId) -> Self {
        Self { folder: root.join(id.as_str()), id }
    }

    pub fn prepare(&self) -> Result<Description, ManageError> {
        let failed = io_at(&self.folder);
        files::create_private_folder(&self.folder).map_err(&failed)?;
        let _turn = self.wait_for_turn()?;
        if names_in(&self.folder)?.iter().all(|name| name == WORKSPACE) {
            File::create(self.folder.join(format!("{MARK}{FORMAT}"))).map_err(&failed)?;
        }
        self.check_format()?;
        files::create_private_folder(&self.folder.join(WORKSPACE)).map_err(&failed)?;
        self.describe()
    }

    pub fn inspect(&self) -> Result<Description, ManageError> {
        let _turn = self.open()?;
        self.describe()
    }

    pub fn remove(&self) -> Result<Removal, ManageError> {
        match self.open() {
            Ok(_turn) => self.remove_own_files()?,
            Err(error) if error.code == Code::NotFound => {}
            Err(error) => return Err(error),
        }
        // Only empty folders go this way.
        let workspace = self.folder.join(WORKSPACE);
        let _ = fs::remove_dir(&workspace);
        let _ = fs::remove_dir(&self.folder);
        Ok(Removal { id: self.id.clone(), kept: workspace.exists().then_some(workspace) })
    }

    /// Moves the session's files into a folder of their own, so that it can begin anew.
    pub fn set_aside(&self) -> Result<(), ManageError> {
        let _turn = self.open()?;
        self.check_stopped()?;
        let (earlier, names): (Vec<_>, Vec<_>) =
            names_in(&self.folder)?.into_iter().partition(|name| name.starts_with(ASIDE));
        let aside = self.folder.join(format!("{ASIDE}{}", earlier.len() + 1));
        files::create_private_folder(&aside).map_err(io_at(&aside))?;
        let mut own = names.iter().filter(|name| *name != WORKSPACE && !name.starts_with(MARK));
        own.try_for_each(|name| fs::rename(self.folder.join(name), aside.join(name)))
            .map_err(io_at(&aside))
    }

    fn check_stopped(&self) -> Result<(), ManageError> {
        let running = || {
            Code::Running.because(format!("The worker of {} is running. Stop it first.", self.id))
        };
        if self.is_running()? { Err(running()) } else { Ok(()) }
    }

    fn remove_own_files(&self) -> Result<(), ManageError> {
        self.check_stopped()?;
        // Snapshots that stay behind age out, which is better than a session that cannot go.
        let stores = self.folder.with_file_name(SNAPSHOTS);
        let _ = simplex_snapshots::forget(&stores, self.id.as_str());
        let _ = fs::remove_dir(stores);
        let mut names = names_in(&self.folder)?;
        // The mark goes last, so that a removal that was cut short can be repeated.
        names.sort_by_key(|name| name.starts_with(MARK));
        for path in
            names.iter().filter(|name| *name != WORKSPACE).map(|name| self.folder.join(name))
        {
            let removed =
                if path.is_dir() { files::remove_tree(&path) } else { fs::remove_file(&path) };
            removed.map_err(io_at(&path))?;
        }
        Ok(())
    }

    /// Takes this verb's turn on an allocation that exists.
    pub(crate) fn open(&self) -> Result<File, ManageError> {
        self.check_format()?;
        self.wait_for_turn()
    }

    fn wait_for_turn(&self) -> Result<File, ManageError> {
        let folder = File::open(&self.folder).map_err(io_at(&self.folder))?;
        folder.lock().map_err(io_at(&self.folder))?;
        Ok(folder)
    }

    fn check_format(&self) -> Result<(), ManageError> {
        let (names, folder) = (names_in(&self.folder)?, self.folder.display());
        match names.iter().filter_map(|name| name.strip_prefix(MARK)?.parse::<u32>().ok()).max() {
            Some(FORMAT) => Ok(()),
            Some(_) => Err(Code::Unsupported
                .because(format!("A newer Simplex made {folder}. Upgrade this one."))),
            None if names.iter().all(|name| name == WORKSPACE) => Err(Code::NotFound
                .because(format!("There is no allocation at {folder}. Prepare it first."))),
            None => Err(Code::Unsupported
                .because(format!("{folder} holds other files. Use another id or root."))),
        }
    }

    pub(crate) fn describe(&self) -> Result<Description, ManageError> {
        let running = self.is_running()?;
        Ok(Description {
            id: self.id.clone(),
            directory: self.folder.clone(),
            workspace: self.folder.join(WORKSPACE),
            log: self.log_path(),
            running,
            last_exit: self.last_exit(running),
            pid: self.keeper().filter(|_| running),
        })
    }
}
