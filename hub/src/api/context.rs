//! Routes that shape what the model will read: the queue, pins and compaction.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use simplex_schemas::{
    event::{Action, Delivery, Event, Input},
    id::{InputId, Seq},
};

use super::{
    Shared,
    json::{Body, Path},
    message,
    sessions::{act, send},
};
use crate::{
    Hub,
    error::{HubError, Result},
    registry::{Change, SessionView},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    text: Option<String>,
    delivery: Option<Delivery>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Focus {
    focus: Option<String>,
}

pub(super) async fn queue(State(hub): Shared, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(json!({"queue": hub.registry.queue(hub.registry.find(id).await?).await?})))
}

pub(super) async fn edit(
    State(hub): Shared,
    Path((id, request)): Path<(String, InputId)>,
    Body(Edit { text, delivery }): Body<Edit>,
) -> Result<Json<Value>> {
    if let Some(text) = &text {
        message::action(text.clone(), Vec::new(), Vec::new(), Delivery::Queue).await?;
    }
    change(hub, id, request, Some((text, delivery))).await
}

pub(super) async fn withdraw(
    State(hub): Shared,
    Path((id, request)): Path<(String, InputId)>,
) -> Result<Json<Value>> {
    change(hub, id, request, None).await
}

async fn change(
    hub: Arc<Hub>,
    id: String,
    request: InputId,
    change: Option<Change>,
) -> Result<Json<Value>> {
    let (key, owner) = (hub.registry.find(id).await?, hub.clone());
    act(
        &hub,
        async move { owner.registry.change_queued(key, request, change).await.map(|()| key) },
    )
    .await?;
    Ok(Json(json!({"queue": hub.registry.queue(key).await?})))
}

pub(super) async fn compact(
    State(hub): Shared,
    Path(id): Path<String>,
    Body(Focus { focus }): Body<Focus>,
) -> Result<Json<SessionView>> {
    let action =
        Action::compact(&focus.unwrap_or_default()).map_err(|why| HubError::Invalid(why.into()))?;
    let key = send(hub.clone(), hub.registry.find(id).await?, action.into()).await?;
    hub.registry.view(key).await.map(Json)
}

pub(super) async fn pin(
    State(hub): Shared,
    Path((id, message)): Path<(String, Seq)>,
) -> Result<Json<Value>> {
    let key = hub.registry.find(id).await?;
    let page = hub.registry.events(key, message.saturating_sub(1)).await?;
    match page.first().filter(|entry| entry.seq == message).map(|entry| &entry.event) {
        Some(
            Event::Reply(_)
            | Event::Input(Input {
                action: Action::Message { .. } | Action::Edit { text: Some(_), .. },
                ..
            }),
        ) => {}
        _ => return Err(HubError::NotFound("That event is no message or reply.".into())),
    }
    send(hub, key, Action::Pin { message }.into()).await.map(|_| Json(json!({})))
}

pub(super) async fn unpin(
    State(hub): Shared,
    Path((id, message)): Path<(String, Seq)>,
) -> Result<Json<Value>> {
    let key = hub.registry.find(id).await?;
    send(hub, key, Action::Unpin { message }.into()).await.map(|_| Json(json!({})))
}
