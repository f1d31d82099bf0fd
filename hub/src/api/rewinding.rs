//! Routes for going back: what each step changed, rewinding and forking.

use axum::{Json, extract::State, http::StatusCode, response::IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};
use simplex_schemas::{
    config::TargetKind,
    event::{Action, Event, Input, Rewind},
    id::{Seq, SessionId},
};

use super::{
    Shared,
    json::{Body, Path, Query},
    sessions::{act, send},
};
use crate::{
    error::{HubError, Result},
    registry::Phase,
};

#[derive(Deserialize)]
pub(super) struct After {
    #[serde(default)]
    after: Seq,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    before: Seq,
    restore: Restore,
    #[serde(default)]
    overwrite: bool,
    #[serde(default)]
    preview: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Restore {
    Files,
    Conversation,
    Both,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fork {
    before: Option<Seq>,
}

pub(super) async fn snapshots(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(After { after }): Query<After>,
) -> Result<Json<Value>> {
    let found =
        hub.registry.events_of_type(hub.registry.find(id).await?, "snapshot", after).await?;
    Ok(Json(json!({"snapshots": found})))
}

/// Answers once the worker has done it.
pub(super) async fn rewind(
    State(hub): Shared,
    Path(id): Path<String>,
    Body(asked): Body<Asked>,
) -> Result<Json<Value>> {
    let (key, Asked { before, restore, overwrite, preview }) =
        (hub.registry.find(id).await?, asked);
    if hub.registry.current_request(key).await?.is_some() {
        return Err(HubError::Conflict(
            "The session has unfinished requests. Cancel or withdraw them first.".into(),
        ));
    }
    let (files, conversation) = (restore != Restore::Conversation, restore != Restore::Files);
    let input =
        Input::from(Action::Rewind(Rewind { before, files, conversation, overwrite, preview }));
    let (mut seen, mut changes, mut result) =
        (hub.registry.head(key).await?.seq, hub.registry.changes(), json!({}));
    send(hub.clone(), key, input.clone()).await?;
    loop {
        let phase = hub.registry.phase(key).await?;
        let page = hub.registry.events(key, seen).await?;
        if page.is_empty() && matches!(phase, Phase::Failed | Phase::Stopped | Phase::Unreachable) {
            // It must not happen hours later, when nobody expects it.
            let _ = hub.registry.change_queued(key, input.id, None).await;
            return Err(HubError::Conflict(
                "The session's worker is out of reach. Start it, and try again.".into(),
            ));
        } else if page.is_empty() {
            let _ = changes.changed().await;
        }
        for entry in page {
            seen = entry.seq;
            match entry.event {
                Event::RewindPreviewed { files, .. } => result = json!({"files": files}),
                Event::Rewound { files, .. } => result = json!({"files": files, "event": seen}),
                Event::Input(Input { action: Action::Withdraw { request }, .. })
                    if request == input.id =>
                {
                    return Err(HubError::Conflict("The rewind was withdrawn.".into()));
                }
                Event::RunFinished(finished) if finished.input == input.id => {
                    result["text"] = finished.text.into();
                    let why = finished
                        .error
                        .map_or("The rewind was cancelled.".into(), |error| error.message);
                    return result
                        .get("files")
                        .is_some()
                        .then_some(Json(result))
                        .ok_or(HubError::Conflict(why));
                }
                _ => {}
            }
        }
    }
}

pub(super) async fn fork(
    State(hub): Shared,
    Path(id): Path<String>,
    Body(Fork { before }): Body<Fork>,
) -> Result<impl IntoResponse> {
    let (source, id) = (hub.registry.find(id).await?, SessionId::random());
    if hub.registry.stored(source).await?.copies.launch()?.target.kind == TargetKind::Manual {
        return Err(HubError::Conflict(
            "This worker is started by hand. Fork it there, with `simplex run --fork`.".into(),
        ));
    }
    let created = json!({"id": id});
    act(&hub.clone(), async move { hub.registry.fork(source, id, before).await }).await?;
    Ok((StatusCode::CREATED, Json(created)))
}
