//! A session's events, as a page or as a replay that goes on live, and the Hub's own.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use simplex_schemas::{event::Delta, id::Seq};
use simplex_store::{Follower, News};

use super::{
    Shared,
    json::{Path, Query},
};
use crate::{Hub, error::Result, registry::SessionKey, supervisor};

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

pub(super) fn wants_stream(headers: &HeaderMap) -> bool {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    accept.is_some_and(|accept| accept.contains("text/event-stream"))
}

pub(super) fn respond(
    events: impl Stream<Item = Result<Event, axum::Error>> + Send + 'static,
) -> Response {
    // The comment gets the headers out at once, even if nothing follows for a while.
    let opening = stream::iter([Ok(Event::default().comment(""))]);
    Sse::new(opening.chain(events)).keep_alive(KeepAlive::default()).into_response()
}

pub(super) async fn read(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(Position { after }): Query<Position>,
    headers: HeaderMap,
) -> Result<Response> {
    let key = hub.registry.find(id).await?;
    if !wants_stream(&headers) {
        let events = hub.registry.events(key, after).await?;
        let head = hub.registry.head(key).await?.seq;
        return Ok(Json(json!({"events": events, "head": head})).into_response());
    }
    let resumed = headers.get("last-event-id").and_then(|value| value.to_str().ok()?.parse().ok());
    let follower = supervisor::follow(&hub, key, resumed.unwrap_or(after)).await?;
    let batches = stream::unfold(follower, move |follower| next_batch(hub.clone(), key, follower));
    Ok(respond(batches.flat_map(stream::iter)))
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
) -> Option<(Vec<Result<Event, axum::Error>>, Follower)> {
    let batch = match follower.next().await? {
        News::Deltas(deltas) => deltas
            .into_iter()
            .map(|delta| Event::default().event("delta").json_data(Live { delta }))
            .collect(),
        News::Events => {
            let entries = hub
                .registry
                .events(key, follower.seq)
                .await
                .inspect_err(|e| tracing::error!("{e}"))
                .ok()?;
            follower.seq = entries.last()?.seq;
            entries
                .iter()
                .map(|entry| Event::default().id(entry.seq.to_string()).json_data(entry))
                .collect()
        }
    };
    Some((batch, follower))
}
