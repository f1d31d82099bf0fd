//! What model calls have used and cost, by day, model and session. It outlives the sessions.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde::Serialize;
use simplex_schemas::{
    event::{Charge, Event, Reply, Spend, Usage},
    record::Entry,
    text,
};

use super::Registry;
use crate::error::Result;

/// Days are in UTC, as for budgets. `usd` is for the calls whose cost is known.
pub(super) const TABLE: &str = "CREATE TABLE usage (
    day TEXT, model TEXT, session TEXT, input INTEGER NOT NULL, output INTEGER NOT NULL,
    cached INTEGER NOT NULL, usd REAL NOT NULL, calls INTEGER NOT NULL, unpriced INTEGER NOT NULL,
    PRIMARY KEY (day, model, session)) WITHOUT ROWID;";

const SUMS: &str = "total(input) AS input, total(output) AS output, total(cached) AS cached,
    total(calls) AS calls, total(unpriced) AS unpriced,
    CASE WHEN total(unpriced) < total(calls) THEN round(total(usd), 9) END AS cost";
const LARGEST: &str = "ORDER BY total(usd) DESC, total(input + output) DESC LIMIT 100";

#[derive(Serialize)]
struct Sum {
    usage: Usage,
    calls: u64,
    /// How many of the calls have no known cost.
    unpriced: u64,
    /// Of the others, if there are any.
    cost_usd: Option<f64>,
}

#[derive(Serialize)]
struct Share {
    /// The day, the model or the session's id.
    key: String,
    /// Of a session that still exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(flatten)]
    sum: Sum,
}

#[derive(Serialize)]
pub(crate) struct Spending {
    from: String,
    to: String,
    total: Sum,
    days: Vec<Share>,
    models: Vec<Share>,
    sessions: Vec<Share>,
}

fn day(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}

/// For an event that a worker has just logged. Those that a fork inherits never come here.
pub(super) fn add(db: &Connection, log: i64, entry: &Entry, spend: Spend) -> rusqlite::Result<()> {
    let (Event::Reply(Reply { model, .. }) | Event::Charged(Charge { model, .. })) = &entry.event
    else {
        return Ok(());
    };
    let Usage { input, output, cached } = spend.usage;
    let [input, output, cached] =
        [input, output, cached.min(input)].map(|tokens| u32::try_from(tokens).unwrap_or(u32::MAX));
    let sql =
        "INSERT INTO usage SELECT ?1, ?2, id, ?3, ?4, ?5, ?6, 1, ?7 FROM sessions WHERE log = ?8
               ON CONFLICT DO UPDATE SET input = input + ?3, output = output + ?4,
               cached = cached + ?5, usd = usd + ?6, calls = calls + 1, unpriced = unpriced + ?7";
    let (day, model) = (day(entry.time.min(Timestamp::now())), text::one_line(model, 200));
    let (usd, is_unpriced) = (spend.amount().usd, spend.cost_usd().is_none());
    let mut insert = db.prepare_cached(sql)?;
    insert.execute(params![day, model, input, output, cached, usd, is_unpriced, log]).map(drop)
}

fn sum(row: &Row<'_>) -> rusqlite::Result<Sum> {
    let count = |name: &str| row.get::<_, f64>(name).map(|total| total as u64);
    Ok(Sum {
        usage: Usage { input: count("input")?, output: count("output")?, cached: count("cached")? },
        calls: count("calls")?,
        unpriced: count("unpriced")?,
        cost_usd: row.get("cost")?,
    })
}

impl Registry {
    /// Over that many days, of which today is the last.
    pub async fn spending(&self, days: u16) -> Result<Spending> {
        let now = Timestamp::now();
        let earlier = Duration::from_secs(86_400 * u64::from(days.saturating_sub(1)));
        let (from, to) = (day(now.checked_sub(earlier).unwrap_or(now)), day(now));
        self.read(move |db| {
            let shares = |key: &str, title: &str, order: &str| -> rusqlite::Result<Vec<Share>> {
                let sql = format!(
                    "SELECT {key}, {title}, {SUMS} FROM usage WHERE day >= ? GROUP BY {key} {order}"
                );
                let mut query = db.prepare(&sql)?;
                let rows = query.query_map([&from], |row| {
                    Ok(Share { key: row.get(0)?, title: row.get(1)?, sum: sum(row)? })
                })?;
                rows.collect()
            };
            let title = "(SELECT coalesce(title, id) FROM sessions WHERE id = usage.session)";
            let all = format!("SELECT {SUMS} FROM usage WHERE day >= ?");
            let (total, days) =
                (db.query_row(&all, [&from], sum)?, shares("day", "NULL", "ORDER BY day")?);
            let (models, sessions) =
                (shares("model", "NULL", LARGEST)?, shares("session", title, LARGEST)?);
            Ok(Spending { from, to, total, days, models, sessions })
        })
        .await
    }
}
