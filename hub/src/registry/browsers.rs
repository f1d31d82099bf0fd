//! The browsers that are signed in, by the hash of their cookie.

use std::time::Duration;

use rusqlite::{OptionalExtension, params};

use super::{Commit, Grant, Happening, Registry, audit, credentials::grant, now};
use crate::error::{HubError, Result};

pub(super) const TABLES: &str = "CREATE TABLE browsers (
    hash TEXT PRIMARY KEY, expires INTEGER NOT NULL,
    credential TEXT REFERENCES credentials ON DELETE CASCADE -- NULL for the Hub's token or link
) WITHOUT ROWID;";

impl Registry {
    pub async fn sign_in(
        &self,
        hash: String,
        lifetime: Duration,
        by: &'static str,
        Grant { credential, token, .. }: Grant,
    ) -> Result<()> {
        self.write(Commit::Durable, move |db| {
            db.execute("DELETE FROM browsers WHERE expires < ?", [now()])?;
            let added = db.execute(
                "INSERT INTO browsers SELECT ?1, ?2, ?3
                 WHERE ?3 IS NULL OR ?3 IN (SELECT id FROM credentials)",
                params![hash, now() + lifetime.as_millis() as i64, credential],
            )?;
            // It can have been revoked since it was checked.
            if added == 0 {
                return Err(HubError::Unauthorized);
            }
            Ok(audit::append(db, &Happening::SignedIn { by, token })?)
        })
        .await
    }

    pub async fn sign_out(&self, hash: String, token: Option<String>) -> Result<()> {
        self.revoke(move |db| {
            db.execute("DELETE FROM browsers WHERE hash = ?", [hash])?;
            Ok(Happening::SignedOut { token })
        })
        .await
    }

    pub async fn grant_of_browser(&self, hash: String) -> Result<Option<Grant>> {
        self.read(move |db| {
            let mut query = db.prepare_cached(
                "SELECT id, name, used, iif(credential IS NULL, 'admin', role) AS role
                 FROM browsers LEFT JOIN credentials ON id = credential
                 WHERE browsers.hash = ? AND expires > ?",
            )?;
            Ok(query.query_row(params![hash, now()], grant).optional()?)
        })
        .await
    }
}
