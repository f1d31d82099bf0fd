//! A session's events, as a page or as a replay that goes on live, and the Hub's own.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use serde_json::json;
use simplex_schemas::{event::Delta, id::Seq};
use simplex_store::{Follower, News};

use super::{
    Shared,
    feed::{Item, Wanted},
    json::{Path, Query},
};
use crate::{
    Hub,
    error::Result,
    registry::{Bounds, SessionKey, Span},
    supervisor,
};

#[derive(Deserialize)]
pub(super) struct Position {
    #[serde(default)]
    after: Seq,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "delta")]
struct Live {
    #[serde(flatten)]
    delta: Delta,
}

pub(super) async fn read(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(Position { after }): Query<Position>,
    Wanted(feed): Wanted,
    headers: HeaderMap,
) -> Result<Response> {
    let key = hub.registry.find(id).await?;
    let Some(feed) = feed else {
        let events = hub.registry.events(key, after).await?;
        let head = hub.registry.head(key).await?.seq;
        return Ok(Json(json!({"events": events, "head": head})).into_response());
    };
    let resumed = headers.get("last-event-id").and_then(|value| value.to_str().ok()?.parse().ok());
    let follower = supervisor::follow(&hub, key, resumed.unwrap_or(after)).await?;
    let batches = stream::unfold(follower, move |follower| next_batch(hub.clone(), key, follower));
    Ok(feed.respond(batches))
}

pub(super) async fn span(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(bounds): Query<Bounds>,
) -> Result<Json<Span>> {
    hub.registry.span(hub.registry.find(id).await?, bounds).await.map(Json)
}

pub(super) async fn audit(
    State(hub): Shared,
    Query(Position { after }): Query<Position>,
) -> Result<Response> {
    hub.notice_edits().await?;
    Ok(Json(json!({"events": hub.registry.own_log(after).await?})).into_response())
}

async fn next_batch(
    hub: Arc<Hub>,
    key: SessionKey,
    mut follower: Follower,
) -> Option<(Vec<Item>, Follower)> {
    let batch = match follower.next().await? {
        News::Deltas(deltas) => deltas
            .into_iter()
            .map(|delta| Item { name: Some("delta"), ..Item::of(&Live { delta }) })
            .collect(),
        News::Events => {
            let entries = hub
                .registry
                .events(key, follower.seq)
                .await
                .inspect_err(|e| tracing::error!("{e}"))
                .ok()?;
            follower.seq = entries.last()?.seq;
            entries.iter().map(|entry| Item { id: Some(entry.seq), ..Item::of(entry) }).collect()
        }
    };
    Some((batch, follower))
}
