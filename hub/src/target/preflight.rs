//! Finding out whether and how a worker can run on another machine, and copying the Hub's own
//! executable there if need be.

use std::{collections::HashMap, env::consts::ARCH, fs, sync::OnceLock};

use serde::{Deserialize, Serialize};
use simplex_schemas::config::{LaunchFile, TargetKind};

use super::{TargetError, runner::Runner};

const VERSION: &str = concat!("simplex ", env!("CARGO_PKG_VERSION"));
/// This very program, even after an upgrade has replaced its file.
const OWN: &str = "/proc/self/exe";
const BUILD: &str =
    "RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --target host-tuple --path .";

/// Where a session's worker runs. Stored as JSON in the registry, whose version covers it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub root: String,
    pub executable: String,
    pub user: Option<String>,
    pub workdir: String,
    pub shell: String,
}

pub(crate) struct Findings {
    pub placement: Placement,
    pub workspace: Option<String>,
    pub is_read_only: bool,
}

/// A session that has been `placed` keeps its root and its user.
pub(super) async fn run(
    runner: &mut Runner,
    launch: &LaunchFile,
    workspace: &str,
    placed: Option<&Placement>,
) -> Result<Findings, TargetError> {
    let facts = look(runner, launch, workspace, placed).await?;
    let executable = match facts.0.get("executable") {
        Some(found) => found.clone(),
        None => install(runner, format!("{}/{}", facts.get("root"), copy_name()?)).await?,
    };
    let (root, workdir, shell) = (facts.get("root"), facts.get("workdir"), facts.get("shell"));
    Ok(Findings {
        placement: Placement { root, executable, user: runner.target.user.clone(), workdir, shell },
        workspace: Some(facts.get("workspace")),
        is_read_only: facts.0.contains_key("owner"),
    })
}

/// Says what a session would find, and copies nothing in.
pub(super) async fn test(runner: &mut Runner, launch: &LaunchFile) -> Result<String, TargetError> {
    let facts = look(runner, launch, "", None).await?;
    let executable = match facts.0.get("executable") {
        Some(found) => format!("Simplex is there, at {found}"),
        None => "The first session copies Simplex in".into(),
    };
    let (place, machine, folder) = (runner.name(), facts.get("machine"), facts.get("workspace"));
    Ok(format!("Reached {place} ({machine}), in {folder}. {executable}."))
}

/// Fails if a worker could not run there. Leaves nothing behind.
async fn look(
    runner: &mut Runner,
    launch: &LaunchFile,
    workspace: &str,
    placed: Option<&Placement>,
) -> Result<Facts, TargetError> {
    let copy = tokio::task::spawn_blocking(copy_name).await.map_err(std::io::Error::other)??;
    let written = |path: &Option<std::path::PathBuf>| {
        path.as_ref().map_or(String::new(), |p| p.display().to_string())
    };
    let root = placed.map_or_else(|| written(&launch.root), |placed| placed.root.clone());
    let workdir = launch.target.workdir.as_deref().unwrap_or_default();
    let named = written(&launch.executable);
    let probe = [
        "/bin/sh",
        "-c",
        include_str!("probe.sh"),
        "sh",
        workdir,
        workspace,
        &root,
        &named,
        copy,
        VERSION,
    ];
    let mut facts = Facts::gather(runner, &probe).await?;
    // A folder mounted from the host often belongs to a user that the image knows nothing of.
    let owner = facts.0.get("owner").filter(|owner| !owner.starts_with("0:")).cloned();
    if let Some(owner) =
        owner.filter(|_| launch.target.kind == TargetKind::Docker && placed.is_none())
    {
        if runner.target.user.is_some() && !owner.starts_with(&format!("{}:", facts.get("uid"))) {
            let (workspace, uid) = (facts.get("workspace"), facts.get("uid"));
            let why = format!(
                "user {uid} cannot write to the workspace {workspace}. Set `target.user` to its owner, \"{owner}\"."
            );
            return Err(refusal(runner, &why));
        }
        runner.target.user = Some(owner);
        facts = Facts::gather(runner, &probe).await?;
    }
    if let Some(place) = facts.0.get("unwritable") {
        let uid = facts.get("uid");
        let why = format!(
            "the root is not writable: user {uid} cannot write to {place}. Correct that, or set `management.root` to another folder."
        );
        return Err(refusal(runner, &why));
    }
    let machine = facts.get("machine");
    if !facts.0.contains_key("executable") && machine != format!("Linux {ARCH}") {
        let why = format!(
            "the Hub's executable cannot run: it is for Linux {ARCH}, and that is {machine}. On such \
             a machine, run `{BUILD}`, and put the result on the target's PATH."
        );
        return Err(refusal(runner, &why));
    }
    Ok(facts)
}

fn refusal(runner: &Runner, why: &str) -> TargetError {
    TargetError::Refused(format!("On {}, {why}", runner.name()))
}

struct Facts(HashMap<String, String>);

impl Facts {
    async fn gather(runner: &Runner, probe: &[&str]) -> Result<Self, TargetError> {
        let output = runner.run(probe, &[]).await?;
        let facts = output.text.lines().filter_map(|line| line.split_once(' '));
        let facts = Self(facts.map(|(name, value)| (name.into(), value.into())).collect());
        match facts.0.get("error") {
            Some(why) => Err(refusal(runner, why)),
            None if facts.0.contains_key("root") => Ok(facts),
            None => Err(TargetError::Unreachable(format!(
                "The check of {} was cut short. {}",
                runner.name(),
                output.errors
            ))),
        }
    }

    fn get(&self, name: &str) -> String {
        self.0.get(name).cloned().unwrap_or_default()
    }
}

/// Under the root. Each build has a name of its own, so running workers keep theirs.
fn copy_name() -> std::io::Result<&'static str> {
    static NAME: OnceLock<String> = OnceLock::new();
    if let Some(name) = NAME.get() {
        return Ok(name);
    }
    let hash = blake3::Hasher::new().update_reader(fs::File::open(OWN)?)?.finalize();
    Ok(NAME.get_or_init(|| format!(".bin/simplex-{}", &hash.to_hex()[..16])))
}

async fn install(runner: &Runner, path: String) -> Result<String, TargetError> {
    let own = tokio::fs::read(OWN).await?;
    let command =
        ["/bin/sh", "-c", include_str!("install.sh"), "sh", &path, &own.len().to_string()];
    let output = runner.run(&command, &own).await?;
    if output.text.trim() == VERSION && output.errors.is_empty() {
        return Ok(path);
    } else if output.errors.is_empty() {
        return Err(TargetError::Unreachable(format!(
            "The copy to {} was cut short.",
            runner.name()
        )));
    }
    let remedy = match cfg!(target_feature = "crt-static") {
        true => "Set `management.root` to a folder with room, where programs may run".into(),
        false => format!(
            "This Hub needs a libc like its own machine's. Install a static one with `{BUILD}`"
        ),
    };
    Err(refusal(
        runner,
        &format!("the Hub's executable cannot be copied in and run: {}. {remedy}.", output.errors),
    ))
}
