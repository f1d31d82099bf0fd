//! The browsers that are signed in, by the hash of their cookie.

use std::time::Duration;

use rusqlite::params;

use super::{Commit, Happening, Registry, audit, now};
use crate::error::Result;

pub(super) const TABLES: &str =
    "CREATE TABLE browsers (hash TEXT PRIMARY KEY, expires INTEGER NOT NULL) WITHOUT ROWID;";

impl Registry {
    pub async fn sign_in(&self, hash: String, lifetime: Duration, by: &'static str) -> Result<()> {
        self.write(Commit::Durable, move |db| {
            audit::append(db, &Happening::SignedIn { by })?;
            db.execute("DELETE FROM browsers WHERE expires < ?", [now()])?;
            let expires = now() + lifetime.as_millis() as i64;
            Ok(db
                .execute("INSERT INTO browsers VALUES (?, ?)", params![hash, expires])
                .map(drop)?)
        })
        .await
    }

    pub async fn is_signed_in(&self, hash: String) -> Result<bool> {
        self.read(move |db| {
            let mut query =
                db.prepare_cached("SELECT 1 FROM browsers WHERE hash = ? AND expires > ?")?;
            Ok(query.exists(params![hash, now()])?)
        })
        .await
    }
}
