//! What all sessions have spent, by day in UTC. A Hub keeps it in its own database, and runs
//! without one share a file.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use simplex_schemas::event::Amount;

use crate::{Format, StoreError};

/// Part of each database's first migration.
pub const TABLE: &str = "CREATE TABLE days (day INTEGER PRIMARY KEY, tokens REAL, usd REAL);
    CREATE TABLE verdicts (day INTEGER PRIMARY KEY, count INTEGER NOT NULL);";

const FORMAT: Format =
    Format { application_id: i32::from_be_bytes(*b"SxLd"), migrations: &[&[TABLE]] };

const DAY_MS: i64 = 86_400_000;

pub fn open(path: &Path) -> Result<Connection, StoreError> {
    path.parent().map_or(Ok(()), simplex_system::files::create_private_folder)?;
    // Two first runs must not both create it.
    let turn = simplex_system::files::open_private(&path.with_extension("lock"))?;
    turn.lock()?;
    FORMAT.open(Some(path))
}

/// `amount` takes the place of `reserved`, which was added before. Times are in milliseconds since 1970.
pub fn add(db: &Connection, time: i64, amount: Amount, reserved: Amount) -> Result<()> {
    let (tokens, usd) = (amount.tokens as f64 - reserved.tokens as f64, amount.usd - reserved.usd);
    let sql = "INSERT INTO days VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET tokens = tokens + ?2, usd = usd + ?3";
    db.prepare_cached(sql)?.execute(params![time / DAY_MS, tokens, usd]).map(drop)
}

pub fn spent(db: &Connection, time: i64) -> Result<Amount> {
    let mut query = db.prepare_cached("SELECT tokens, usd FROM days WHERE day = ?")?;
    Ok(query.query_row([time / DAY_MS], amount).optional()?.unwrap_or_default())
}

/// Counts one more verdict of a judge, unless the day has had `limit`.
pub fn take_verdict(db: &Connection, time: i64, limit: u32) -> Result<bool> {
    let sql = "INSERT INTO verdicts SELECT ?1, 1 WHERE ?2 > 0
               ON CONFLICT DO UPDATE SET count = count + 1 WHERE count < ?2";
    Ok(db.execute(sql, params![time / DAY_MS, limit])? > 0)
}

/// From a row's first two columns.
pub fn amount(row: &Row<'_>) -> Result<Amount> {
    Ok(Amount { tokens: row.get::<_, f64>(0)? as u64, usd: row.get(1)? })
}
