//! The Hub's own log: what was configured, who signed in, and which sessions came and went. It is
//! chained as a session's is, and holds no file's content and no key.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::Connection;
use serde::Serialize;
use serde_json::{Value, json};
use simplex_schemas::{id::Seq, mask::Mask, record::Record, settings::ApprovalMode};
use simplex_store::records::Records;

use super::{Commit, Registry, Role, malformed};
use crate::error::Result;

/// Sessions' logs are numbered from 1.
pub(super) const OWN_LOG: i64 = 0;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Happening {
    /// Without a `revision`, the file was deleted.
    ConfigChanged {
        file: String,
        revision: Option<String>,
        by: Editor,
    },
    KeyStored {
        variable: String,
    },
    SignedIn {
        by: &'static str,
        /// Here and below, a token's name.
        token: Option<String>,
    },
    SignedOut {
        token: Option<String>,
    },
    TokenCreated {
        token: String,
        role: Role,
    },
    TokenRevoked {
        token: String,
    },
    PasswordSet,
    PasswordRemoved,
    /// It was created, or given new copies of its files.
    SessionConfigured {
        session: String,
        launch: String,
        worker: String,
        approval: ApprovalMode,
    },
    ApprovalSwitched {
        session: String,
        approval: ApprovalMode,
    },
    SessionForked {
        session: String,
        from: String,
    },
    /// `events` and `link` are the end of its log.
    SessionRemoved {
        session: String,
        events: Seq,
        link: String,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Editor {
    Api,
    /// The Hub found the change on its disk.
    Disk,
}

pub(super) fn append(db: &Connection, happening: &Happening) -> rusqlite::Result<()> {
    let log = Records { db, log: OWN_LOG };
    log.insert(&Record::seal(happening, &log.head()?, Timestamp::now(), &Mask::default()))
}

impl Registry {
    pub async fn record(&self, happening: Happening) -> Result<()> {
        self.write(Commit::Durable, move |db| Ok(append(db, &happening)?)).await
    }

    /// Records how the library's files, with these revisions, differ from the last ones on record.
    pub async fn record_library(&self, now: BTreeMap<String, String>, by: Editor) -> Result<()> {
        self.write(Commit::Durable, move |db| {
            let mut query = db.prepare_cached("SELECT file, revision FROM revisions")?;
            let rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let known: BTreeMap<String, String> = rows.collect::<Result<_, _>>()?;
            let deleted = known.keys().filter(|file| !now.contains_key(*file));
            for file in now.keys().chain(deleted).filter(|file| known.get(*file) != now.get(*file))
            {
                let revision = now.get(file).cloned();
                match &revision {
                    Some(revision) => {
                        db.execute("REPLACE INTO revisions VALUES (?, ?)", [file, revision])?
                    }
                    None => db.execute("DELETE FROM revisions WHERE file = ?", [file])?,
                };
                append(db, &Happening::ConfigChanged { file: file.clone(), revision, by })?;
            }
            Ok(())
        })
        .await
    }

    /// A page of it, as the API shows it.
    pub async fn own_log(&self, after: Seq) -> Result<Vec<Value>> {
        let shown = |Record { envelope, body, .. }: Record| {
            let mut event = json!({"seq": envelope.seq, "time": Timestamp::from_millisecond(envelope.time).ok()});
            let fields: serde_json::Map<_, _> = serde_json::from_str(&body).map_err(malformed)?;
            fields.into_iter().for_each(|(key, value)| event[key] = value);
            Ok(event)
        };
        self.read(move |db| {
            Records { db, log: OWN_LOG }.page(after)?.into_iter().map(shown).collect()
        })
        .await
    }
}
