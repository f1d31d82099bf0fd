//! The sessions, and where each one's worker stands.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use simplex_schemas::{
    event::{Failure, Input},
    id::{self, SessionId},
    settings::ApprovalMode,
};
use simplex_store::records::Records;

use super::{
    Commit, Registry, json_column, malformed, now, outbox, text_column, to_json, variant_name,
};
use crate::{
    error::{HubError, Result},
    plan::Copies,
};

/// A session's number in this database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey(pub(super) i64);

/// What the Hub wants of a session's worker. It is stored, so a new Hub carries on with it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Starting,
    Awake,
    /// It exited with nothing to do.
    Asleep,
    Stopping,
    Stopped,
    Removing,
    Failed,
}

impl Phase {
    pub fn is_ending(self) -> bool {
        matches!(self, Self::Stopping | Self::Removing)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Starting,
    Running,
    /// For an approval.
    Waiting,
    Idle,
    Stopping,
    Stopped,
    Failed,
}

/// A session as the API shows it.
#[derive(Serialize)]
pub(crate) struct SessionView {
    id: SessionId,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    title: Option<String>,
    launch: String,
    pub worker: String,
    model: String,
    workspace: Option<String>,
    approval: ApprovalMode,
    created: Timestamp,
    updated: Timestamp,
}

pub(crate) struct NewSession {
    pub id: SessionId,
    pub launch: String,
    pub worker: String,
    pub model: String,
    pub copies: Copies,
    pub workspace: Option<PathBuf>,
    pub approval: ApprovalMode,
    pub prompt: Option<Input>,
}

/// What is needed to run a session's worker.
pub(crate) struct Stored {
    pub id: SessionId,
    pub phase: Phase,
    pub copies: Copies,
    pub workspace: Option<PathBuf>,
    pub approval: ApprovalMode,
    /// Proves to its worker that a connection is this Hub's.
    pub key: String,
}

const VIEW: &str = "SELECT *, log IN (SELECT log FROM approvals) AS asks FROM sessions";

fn view(row: &Row<'_>) -> rusqlite::Result<SessionView> {
    let is_busy = row.get::<_, bool>("running")? || row.get::<_, i64>("queued")? > 0;
    let run_error: Option<Failure> = json_column(row, "run_error")?;
    let (status, error) = match text_column(row, "phase")? {
        Phase::Failed => (Status::Failed, json_column(row, "worker_error")?),
        Phase::Starting => (Status::Starting, None),
        Phase::Stopping | Phase::Removing => (Status::Stopping, None),
        Phase::Stopped => (Status::Stopped, None),
        Phase::Awake | Phase::Asleep if row.get("asks")? => (Status::Waiting, None),
        Phase::Awake | Phase::Asleep if is_busy => (Status::Running, None),
        Phase::Awake | Phase::Asleep if run_error.is_some() => (Status::Failed, run_error),
        Phase::Awake | Phase::Asleep => (Status::Idle, None),
    };
    let time = |name| Timestamp::from_millisecond(row.get(name)?).map_err(malformed);
    Ok(SessionView {
        id: text_column(row, "id")?,
        status,
        error,
        title: row.get("title")?,
        launch: row.get("launch")?,
        worker: row.get("worker")?,
        model: row.get("model")?,
        workspace: row.get("workspace")?,
        approval: text_column(row, "approval")?,
        created: time("created")?,
        updated: time("updated")?,
    })
}

fn gone() -> HubError {
    HubError::NotFound("There is no such session.".into())
}

pub(super) fn phase(db: &Connection, SessionKey(log): SessionKey) -> Result<Phase> {
    let mut query = db.prepare_cached("SELECT phase FROM sessions WHERE log = ?")?;
    query.query_row([log], |row| text_column(row, "phase")).optional()?.ok_or_else(gone)
}

pub(super) fn set_phase(db: &Connection, SessionKey(log): SessionKey, phase: Phase) -> Result<()> {
    db.execute("UPDATE sessions SET phase = ? WHERE log = ?", params![variant_name(phase), log])?;
    if matches!(phase, Phase::Stopped | Phase::Failed) {
        db.execute("DELETE FROM approvals WHERE log = ?", [log])?;
    }
    Ok(())
}

/// Asks for a worker, unless there is one.
pub(super) fn want_worker(db: &Connection, key: SessionKey) -> Result<()> {
    match phase(db, key)? {
        Phase::Starting | Phase::Awake => Ok(()),
        Phase::Removing => Err(gone()),
        Phase::Asleep | Phase::Stopping | Phase::Stopped | Phase::Failed => {
            set_phase(db, key, Phase::Starting)
        }
    }
}

impl Registry {
    pub async fn create(&self, new: NewSession) -> Result<SessionKey> {
        self.change(Commit::Durable, move |db| {
            let workspace = new.workspace.as_ref().map(|path| path.to_string_lossy());
            db.execute(
                "INSERT INTO sessions (id, created, updated, launch, worker, model, workspace, approval, phase)
                 VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, 'starting')",
                params![new.id.as_str(), now(), new.launch, new.worker, new.model, workspace, variant_name(new.approval)],
            )?;
            let key = SessionKey(db.last_insert_rowid());
            db.execute("INSERT INTO setups VALUES (?, ?, ?)", params![key.0, id::random(), to_json(&new.copies)])?;
            new.prompt.iter().try_for_each(|input| outbox::add(db, key, input))?;
            Ok(key)
        })
        .await
    }

    /// Gives a session whose worker is not running new copies of its files.
    pub async fn replace_copies(
        &self,
        key: SessionKey,
        worker: String,
        model: String,
        copies: Copies,
    ) -> Result<()> {
        self.change(Commit::Durable, move |db| {
            if !matches!(phase(db, key)?, Phase::Asleep | Phase::Stopped | Phase::Failed) {
                return Err(HubError::Conflict(
                    "Stop the session before applying a configuration.".into(),
                ));
            }
            db.execute(
                "UPDATE sessions SET worker = ?, model = ? WHERE log = ?",
                params![worker, model, key.0],
            )?;
            db.execute(
                "UPDATE setups SET copies = ? WHERE log = ?",
                params![to_json(&copies), key.0],
            )?;
            Ok(())
        })
        .await
    }

    pub async fn find(&self, id: String) -> Result<SessionKey> {
        self.read(move |db| {
            let mut query = db.prepare_cached("SELECT log FROM sessions WHERE id = ?")?;
            query.query_row([id], |row| row.get(0).map(SessionKey)).optional()?.ok_or_else(gone)
        })
        .await
    }

    pub async fn view(&self, SessionKey(log): SessionKey) -> Result<SessionView> {
        self.read(move |db| {
            let mut query = db.prepare_cached(&format!("{VIEW} WHERE log = ?"))?;
            query.query_row([log], view).optional()?.ok_or_else(gone)
        })
        .await
    }

    /// Newest first.
    pub async fn views(&self) -> Result<Vec<SessionView>> {
        self.read(|db| {
            let mut query = db.prepare_cached(&format!("{VIEW} ORDER BY log DESC"))?;
            Ok(query.query_map([], view)?.collect::<Result<_, _>>()?)
        })
        .await
    }

    pub async fn stored(&self, SessionKey(log): SessionKey) -> Result<Stored> {
        let stored = |row: &Row<'_>| {
            Ok(Stored {
                id: text_column(row, "id")?,
                phase: text_column(row, "phase")?,
                copies: json_column(row, "copies")?,
                workspace: row.get::<_, Option<String>>("workspace")?.map(PathBuf::from),
                approval: text_column(row, "approval")?,
                key: row.get("key")?,
            })
        };
        self.read(move |db| {
            let mut query =
                db.prepare_cached("SELECT * FROM sessions JOIN setups USING (log) WHERE log = ?")?;
            query.query_row([log], stored).optional()?.ok_or_else(gone)
        })
        .await
    }

    /// The sessions whose worker needs looking after.
    pub async fn unsettled(&self) -> Result<Vec<SessionKey>> {
        self.read(|db| {
            let mut query = db.prepare(
                "SELECT log FROM sessions WHERE phase NOT IN ('asleep', 'stopped', 'failed')",
            )?;
            Ok(query.query_map([], |row| row.get(0).map(SessionKey))?.collect::<Result<_, _>>()?)
        })
        .await
    }

    pub async fn phase(&self, key: SessionKey) -> Result<Phase> {
        self.read(move |db| phase(db, key)).await
    }

    /// What a user asks for: `Starting`, `Stopping` or `Removing`.
    pub async fn request(&self, key: SessionKey, wanted: Phase) -> Result<()> {
        self.change(Commit::Durable, move |db| match (phase(db, key)?, wanted) {
            (_, Phase::Starting) => want_worker(db, key),
            (Phase::Removing, _) => Ok(()),
            _ => set_phase(db, key, wanted),
        })
        .await
    }

    /// Moves on from one phase, unless a user has asked for something else meanwhile.
    pub async fn advance(&self, key: SessionKey, from: Phase, to: Phase) -> Result<()> {
        let advance = move |db: &Connection| {
            if phase(db, key)? == from { set_phase(db, key, to) } else { Ok(()) }
        };
        self.change(Commit::Recoverable, advance).await
    }

    /// The worker is gone. Another is wanted if there is work left, or events to fetch about it.
    pub async fn worker_left(&self, key: SessionKey) -> Result<()> {
        self.change(Commit::Recoverable, move |db| {
            let sql = "UPDATE sessions SET phase = iif(running OR queued > 0, 'starting', 'asleep')
                       WHERE log = ? AND phase = 'awake'";
            Ok(db.execute(sql, [key.0]).map(drop)?)
        })
        .await
    }

    /// Gives up on `attempted`, unless a user has meanwhile asked for a stop or a removal.
    pub async fn fail(&self, key: SessionKey, attempted: Phase, failure: Failure) -> Result<()> {
        self.change(Commit::Recoverable, move |db| {
            let wanted = phase(db, key)?;
            if wanted.is_ending() && wanted != attempted {
                return Ok(());
            }
            db.execute(
                "UPDATE sessions SET worker_error = ? WHERE log = ?",
                params![to_json(&failure), key.0],
            )?;
            set_phase(db, key, Phase::Failed)
        })
        .await
    }

    pub async fn set_workspace(&self, key: SessionKey, workspace: PathBuf) -> Result<()> {
        self.change(Commit::Recoverable, move |db| {
            let sql = "UPDATE sessions SET workspace = ? WHERE log = ?";
            Ok(db.execute(sql, params![workspace.to_string_lossy(), key.0]).map(drop)?)
        })
        .await
    }

    pub async fn delete(&self, SessionKey(log): SessionKey) -> Result<()> {
        self.change(Commit::Durable, move |db| {
            Records { db, log }.delete()?;
            Ok(db.execute("DELETE FROM sessions WHERE log = ?", [log]).map(drop)?)
        })
        .await
    }
}
