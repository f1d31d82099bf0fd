//! The named API tokens and the password, as hashes. Deleting one signs its browsers out.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use simplex_schemas::id;
use tokio::sync::watch;

use super::{Commit, Happening, Registry, audit, now, text_column, variant_name};
use crate::error::{HubError, Result};

pub(super) const TABLES: &str = "CREATE TABLE credentials (
    id TEXT PRIMARY KEY, name TEXT UNIQUE, -- NULL for the password
    role TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, created INTEGER NOT NULL, used INTEGER);";

/// A use is noted this seldom, so that reading does not mean writing.
const USE_PRECISION_MS: i64 = 60_000;

/// Each may do all that the one before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Viewer,
    Operator,
    Admin,
}

/// What a secret is good for.
#[derive(Clone)]
pub(crate) struct Grant {
    pub role: Role,
    /// The name, if it is a named token.
    pub token: Option<String>,
    pub(super) credential: Option<String>,
    used: Option<i64>,
}

impl Grant {
    /// Of the Hub's own token and link.
    pub const OWNER: Self = Self { role: Role::Admin, token: None, credential: None, used: None };
}

pub(super) fn grant(row: &Row<'_>) -> rusqlite::Result<Grant> {
    Ok(Grant {
        role: text_column(row, "role")?,
        token: row.get("name")?,
        credential: row.get("id")?,
        used: row.get("used")?,
    })
}

#[derive(Serialize)]
pub(crate) struct TokenView {
    id: String,
    name: String,
    role: Role,
    created: Option<Timestamp>,
    used: Option<Timestamp>,
}

fn token_view(row: &Row<'_>) -> rusqlite::Result<TokenView> {
    let time = |ms: Option<i64>| ms.and_then(|ms| Timestamp::from_millisecond(ms).ok());
    Ok(TokenView {
        id: row.get("id")?,
        name: row.get("name")?,
        role: text_column(row, "role")?,
        created: time(row.get("created")?),
        used: time(row.get("used")?),
    })
}

fn insert(db: &Connection, name: Option<&str>, role: Role, hash: &str) -> Result<String> {
    let id = id::random();
    let values = params![id, name, variant_name(role), hash, now()];
    db.execute("INSERT INTO credentials VALUES (?, ?, ?, ?, ?, NULL)", values)?;
    Ok(id)
}

impl Registry {
    /// Signals whenever a token or a cookie may have become worthless.
    pub fn revocations(&self) -> watch::Receiver<()> {
        self.revocations.subscribe()
    }

    /// A `write` that is recorded, and that watchers of `revocations` hear of.
    pub(super) async fn revoke(
        &self,
        work: impl FnOnce(&Connection) -> Result<Happening> + Send + 'static,
    ) -> Result<()> {
        let revocations = self.revocations.clone();
        self.write(Commit::Durable, move |db| {
            audit::append(db, &work(db)?)?;
            // From here it is sent even if the caller has gone. No watcher reads before the commit.
            revocations.send_replace(());
            Ok(())
        })
        .await
    }

    pub async fn tokens(&self) -> Result<Vec<TokenView>> {
        self.read(|db| {
            let mut query =
                db.prepare("SELECT * FROM credentials WHERE name IS NOT NULL ORDER BY rowid")?;
            let tokens = query.query_map([], token_view)?.collect::<Result<Vec<_>, _>>()?;
            Ok(tokens)
        })
        .await
    }

    /// Returns its id.
    pub async fn add_token(&self, name: String, role: Role, hash: String) -> Result<String> {
        self.write(Commit::Durable, move |db| {
            if db.prepare("SELECT 1 FROM credentials WHERE name = ?")?.exists([&name])? {
                let taken = format!("There is a token named “{name}”. Choose another name.");
                return Err(HubError::Conflict(taken));
            }
            let id = insert(db, Some(&name), role, &hash)?;
            audit::append(db, &Happening::TokenCreated { token: name, role })?;
            Ok(id)
        })
        .await
    }

    pub async fn revoke_token(&self, id: String) -> Result<()> {
        self.revoke(move |db| {
            let delete = "DELETE FROM credentials WHERE id = ? AND name IS NOT NULL RETURNING name";
            let name: Option<String> = db.query_row(delete, [id], |row| row.get(0)).optional()?;
            let token = name.ok_or_else(|| HubError::NotFound("There is no such token.".into()))?;
            Ok(Happening::TokenRevoked { token })
        })
        .await
    }

    pub async fn grant_of_token(&self, hash: String) -> Result<Option<Grant>> {
        self.read(move |db| {
            let mut query =
                db.prepare_cached("SELECT * FROM credentials WHERE hash = ? AND name IS NOT NULL")?;
            Ok(query.query_row([hash], grant).optional()?)
        })
        .await
    }

    /// A full disk must not shut the token out, so a failure is only logged.
    pub async fn note_use(&self, grant: &Grant) {
        if grant.token.is_none() || grant.used.is_some_and(|used| now() - used < USE_PRECISION_MS) {
            return;
        }
        let id = grant.credential.clone();
        let noted = self.write(Commit::Recoverable, move |db| {
            Ok(db.execute("UPDATE credentials SET used = ? WHERE id = ?", params![now(), id])?)
        });
        if let Err(error) = noted.await {
            tracing::warn!("{error}");
        }
    }

    /// Its hash, and what it is good for.
    pub async fn password(&self) -> Result<Option<(String, Grant)>> {
        self.read(|db| {
            let query = "SELECT * FROM credentials WHERE name IS NULL";
            Ok(db.query_row(query, [], |row| Ok((row.get("hash")?, grant(row)?))).optional()?)
        })
        .await
    }

    /// `None` removes it.
    pub async fn set_password(&self, hash: Option<String>) -> Result<()> {
        self.revoke(move |db| {
            db.execute("DELETE FROM credentials WHERE name IS NULL", [])?;
            match hash {
                Some(hash) => insert(db, None, Role::Admin, &hash).map(|_| Happening::PasswordSet),
                None => Ok(Happening::PasswordRemoved),
            }
        })
        .await
    }
}
