//! Noticing that a command deletes a repository, of which no snapshot has a copy.

use std::path::{Path, PathBuf};

use simplex_shell::Part;

use super::patterns;

/// `paths` are the part's operands, resolved. Only those in the workspace count.
pub(super) fn is_deleted_by(part: &Part, paths: &[PathBuf], workspace: &Path) -> bool {
    let is = |all| patterns::any_command(all, &part.plain);
    let is_unfiltered = || !is("*name *,*path *,*regex *,* -empty*");
    let deletes = is("rm *,shred *") || (is("find * -delete*") && is_unfiltered());
    let is_history = |path: &PathBuf| {
        let Ok(inside) = path.strip_prefix(workspace) else { return false };
        let name = inside.file_name().unwrap_or_default().to_string_lossy();
        let is_glob_for_it = name.starts_with('.')
            && globset::Glob::new(&name).is_ok_and(|glob| glob.compile_matcher().is_match(".git"));
        (inside.iter().any(|name| name == ".git") && !name.ends_with(".lock"))
            || (is_glob_for_it && path.with_file_name(".git").is_dir())
            || path.join(".git").is_dir()
    };
    deletes && paths.iter().any(is_history)
}
