//! A route's live form: server-sent events, or a WebSocket, of which a browser allows many more.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use axum::{
    extract::{
        FromRequestParts,
        ws::{Message, WebSocket, WebSocketUpgrade},
    },
    http::{header, request::Parts},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use simplex_schemas::id::Seq;

use super::access::Caller;
use crate::{Hub, error::HubError};

/// A client that hears nothing for much longer knows that the connection is dead.
const SIGN_OF_LIFE: Duration = Duration::from_secs(15);
const MAX_HEARD_BYTES: usize = 1024;

pub(super) struct Item {
    pub id: Option<Seq>,
    pub name: Option<&'static str>,
    pub json: String,
}

impl Item {
    pub fn of(content: &impl Serialize) -> Self {
        Self { id: None, name: None, json: serde_json::to_string(content).unwrap_or_default() }
    }

    fn event(self) -> Event {
        let event = self.name.into_iter().fold(Event::default(), Event::event);
        self.id.into_iter().fold(event, |event, id| event.id(id.to_string())).data(self.json)
    }
}

/// It ends when its caller is signed out, or their token is revoked.
pub(super) struct Feed {
    form: Form,
    caller: Caller,
    hub: Arc<Hub>,
}

enum Form {
    Events,
    Socket(Box<WebSocketUpgrade>),
}

/// `None` if the client wants one answer.
pub(super) struct Wanted(pub Option<Feed>);

impl FromRequestParts<Arc<Hub>> for Wanted {
    type Rejection = HubError;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Result<Self, HubError> {
        let caller = parts.extensions.get::<Caller>().cloned().ok_or(HubError::Unauthorized)?;
        let socket = WebSocketUpgrade::from_request_parts(parts, hub).await.ok();
        let accept = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
        let events = accept.filter(|accept| accept.contains("text/event-stream"));
        let form =
            socket.map(|socket| Form::Socket(socket.into())).or(events.map(|_| Form::Events));
        Ok(Self(form.map(|form| Feed { form, caller, hub: hub.clone() })))
    }
}

impl Feed {
    pub fn respond(self, batches: impl Stream<Item = Vec<Item>> + Send + 'static) -> Response {
        let batches = batches.take_until(self.caller.shut_out(self.hub));
        match self.form {
            Form::Events => {
                // The comment gets the headers out at once, even if nothing follows for a while.
                let opening = stream::iter([Event::default().comment("")]);
                let events = opening.chain(batches.flat_map(stream::iter).map(Item::event));
                let sse = Sse::new(events.map(Ok::<_, Infallible>));
                sse.keep_alive(KeepAlive::new().interval(SIGN_OF_LIFE)).into_response()
            }
            Form::Socket(upgrade) => upgrade
                .read_buffer_size(MAX_HEARD_BYTES)
                .max_message_size(MAX_HEARD_BYTES)
                .max_frame_size(MAX_HEARD_BYTES)
                .on_upgrade(|socket| send(socket, batches)),
        }
    }
}

/// Each message is a JSON array.
async fn send(mut socket: WebSocket, batches: impl Stream<Item = Vec<Item>>) {
    let mut batches = pin!(batches);
    loop {
        let batch = tokio::select! {
            batch = batches.next() => batch,
            () = tokio::time::sleep(SIGN_OF_LIFE) => Some(Vec::new()),
            heard = socket.recv() => if matches!(heard, Some(Ok(_))) { continue } else { None },
        };
        let Some(batch) = batch else { return };
        let all: Vec<_> = batch.into_iter().map(|item| item.json).collect();
        if socket.send(Message::text(format!("[{}]", all.join(",")))).await.is_err() {
            return;
        }
    }
}
