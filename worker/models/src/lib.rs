//! Model clients. History becomes a provider's format here, and only at the call.

mod chat;
mod demo;
mod failure;
mod http;

use std::{cell::RefCell, rc::Rc, time::Duration};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::LocalBoxStream};
pub use http::{Client, tls};
use simplex_schemas::{
    event::{Failure, FailureKind, Reply, Stream, ToolSpec},
    id::CallId,
    settings::{ChatEndpoint, Provider, Wire},
};

/// Opens a user-role message that the worker wrote, so the model can tell it from the user's.
pub const NOTE: &str = "[Simplex] ";

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Reply),
    Tool { call: CallId, text: String },
}

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// Requests with the same number differ only by added messages, so each message is encoded
    /// once. `None` for a request that stands alone.
    pub series: Option<u64>,
    pub max_output: Option<u64>,
}

/// A request that is ready to send.
pub struct Prepared {
    payload: Payload,
    /// A user's message follows something other than a reply.
    skips_a_turn: bool,
}

enum Payload {
    Chat(http::Body),
    Demo(Reply),
}

#[derive(Debug, PartialEq)]
pub struct ModelError {
    pub failure: Failure,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
}

impl From<Failure> for ModelError {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None }
    }
}

impl ModelError {
    pub fn can_retry(&self) -> bool {
        use FailureKind::{Network, Overloaded, RateLimit, Server};
        matches!(self.failure.kind, RateLimit | Overloaded | Server | Network)
    }
}

/// The body of a successful response.
pub type Response<'a> = LocalBoxStream<'a, Result<bytes::Bytes, Failure>>;

/// Makes the requests for a provider whose address the worker does not have.
pub trait Relay {
    fn post(
        &self,
        provider: &str,
        body: String,
    ) -> LocalBoxFuture<'_, Result<Response<'_>, ModelError>>;
}

pub struct Model {
    relay: Rc<dyn Relay>,
    provider: Provider,
    http: http::Client,
    encoder: RefCell<chat::Encoder>,
}

impl Model {
    pub fn new(provider: Provider, relay: Rc<dyn Relay>) -> Self {
        Self { relay, provider, http: http::Client::default(), encoder: RefCell::default() }
    }

    pub fn prepare(&self, request: &Request<'_>) -> Prepared {
        let mut encoder = self.encoder.borrow_mut();
        let payload = match &self.provider.wire {
            Wire::Chat(endpoint) => {
                Payload::Chat(encoder.encode(&self.provider, endpoint, request).into())
            }
            Wire::Demo => Payload::Demo(demo::script(request, self.provider.context_window)),
        };
        Prepared { payload, skips_a_turn: encoder.skips_a_turn }
    }

    /// Whether the request is worth preparing again in another shape.
    ///
    /// Some chat templates demand that user and assistant take turns, which a failed or cancelled
    /// request breaks. Filling the gaps is tried when a server speaks of roles, and kept if it helps.
    pub fn adapt(&self, request: &Prepared, error: &ModelError) -> bool {
        request.skips_a_turn
            && failure::is_about_roles(&error.failure)
            && self.encoder.borrow_mut().toggle_filling()
    }

    async fn post(
        &self,
        endpoint: &ChatEndpoint,
        body: &http::Body,
    ) -> Result<Response<'_>, ModelError> {
        match &endpoint.address {
            Some(address) => Ok(self.http.post(address, body).await?.boxed_local()),
            None => {
                self.relay.post(&self.provider.name, String::from_utf8_lossy(body).into()).await
            }
        }
    }

    /// One attempt. A reply is returned only if the provider said that it is complete.
    pub async fn send(
        &self,
        Prepared { payload, .. }: &Prepared,
        on_delta: &mut dyn FnMut(Stream, &str),
    ) -> Result<Reply, ModelError> {
        let Provider { name, model, wire, .. } = &self.provider;
        let reply = match (payload, wire) {
            (Payload::Chat(body), Wire::Chat(endpoint)) => match self.post(endpoint, body).await {
                Ok(bytes) => chat::read_reply(bytes, on_delta).await,
                Err(error) => Err(error),
            },
            (Payload::Demo(reply), _) => Ok(demo::play(reply, on_delta).await),
            (Payload::Chat(_), Wire::Demo) => unreachable!("prepared by another model"),
        };
        match reply {
            Ok(reply) => Ok(Reply { provider: name.clone(), model: model.clone(), ..reply }),
            Err(error) => Err(failure::explain(error, &self.provider)),
        }
    }
}
