//! Workers that are started by hand: their token, and the WebSocket that they dial.

use axum::{
    Json,
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::{HeaderMap, header},
    response::Response,
};
use futures_util::{SinkExt, StreamExt, future::ready};
use serde_json::{Value, json};
use simplex_schemas::{config::TargetKind, frame::PROTOCOL};
use simplex_system::{bridge, wire};

use super::{Shared, access, json::Path};
use crate::{
    Hub,
    error::{HubError, Result},
    registry::{Phase, SessionKey},
    supervisor,
    target::Connection,
};

/// The session's key, if its worker is one that dials.
async fn token(hub: &Hub, key: SessionKey) -> Result<String> {
    let session = hub.registry.stored(key).await?;
    match session.copies.launch()?.target.kind {
        TargetKind::Manual => Ok(session.key),
        _ => Err(HubError::NotFound("The Hub starts this session's worker itself.".into())),
    }
}

pub(super) async fn endpoint(
    State(hub): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let token = token(&hub, hub.registry.find(id.clone()).await?).await?;
    let host = access::header_text(&headers, header::HOST).unwrap_or_default();
    let base = hub.access.address.base(host).replacen("http", "ws", 1);
    Ok(Json(json!({"endpoint": format!("{base}workers/{id}"), "token": token})))
}

pub(super) async fn accept(
    State(hub): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let stranger =
        HubError::Forbidden("No session takes this token. It may have been deleted or rebuilt.");
    let found = async {
        let key = hub.registry.find(id).await?;
        token(&hub, key).await.map(|token| (key, token))
    };
    let key = match found.await {
        Ok((key, token)) if access::bearer(&headers) == Some(blake3::hash(token.as_bytes())) => key,
        Ok(_) | Err(HubError::NotFound(_)) => return Err(stranger),
        Err(error) => return Err(error),
    };
    if headers.get("simplex-protocol").is_none_or(|version| *version != PROTOCOL.to_string()) {
        return Err(HubError::Invalid(format!(
            "The Hub speaks protocol {PROTOCOL}. Use its version of Simplex."
        )));
    }
    let slot = supervisor::slot(&hub, key).await?;
    let only_one = slot.dialler.clone().try_acquire_owned();
    let only_one =
        only_one.map_err(|_| HubError::Conflict("A worker is connected already.".into()))?;
    Ok(upgrade.max_message_size(bridge::MAX_MESSAGE_BYTES).on_upgrade(move |socket| async move {
        let (connection, pump) = connect(socket);
        if hub.registry.request(key, Phase::Starting).await.is_ok() {
            slot.offer(connection);
            drop(slot);
            pump.await;
        }
        drop(only_one);
    }))
}

fn connect(socket: WebSocket) -> (Connection, impl Future<Output = ()>) {
    let (outgoing, incoming) = socket.split();
    let incoming = incoming.scan((), |(), message| ready(message.ok())).filter_map(|message| {
        ready(if let Message::Binary(bytes) = message { Some(bytes) } else { None })
    });
    let outgoing = outgoing.with(|bytes| ready(Ok::<_, axum::Error>(Message::Binary(bytes))));
    let (bytes, pump) = bridge::open(incoming, outgoing);
    (wire::open(bytes), pump)
}
