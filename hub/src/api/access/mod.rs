//! Who may use the Hub: whoever has one of its tokens, or a browser that has signed in.

mod address;
mod password;
mod rights;
mod sign_in;
mod tokens;

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Instant,
};

pub(super) use address::guard;
pub(crate) use address::{Address, under_public_path};
use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, Method, header},
    middleware::Next,
    response::Response,
    routing::{delete, get, post},
};
use serde_json::{Value, json};
pub(super) use sign_in::front_door;
use simplex_schemas::id;

use super::Shared;
use crate::{
    Hub,
    error::{HubError, Result},
    registry::{Grant, Role},
    settings,
    threads::lock,
};

/// Secrets are kept as hashes, whose comparison takes constant time.
pub(crate) struct Access {
    pub address: Address,
    token: blake3::Hash,
    code: Mutex<Option<(blake3::Hash, Instant)>>,
    /// Browsers share cookies between ports, so each Hub needs a name of its own.
    cookie_name: String,
    guesses: password::Guesses,
}

/// What a request has shown, in the form that the Hub keeps.
#[derive(Clone)]
enum Proof {
    Token(blake3::Hash),
    Cookie(String),
}

/// Who sent a request. `authenticate` adds it as an extension.
#[derive(Clone)]
pub(super) struct Caller {
    proof: Proof,
    grant: Grant,
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/sign-in", post(sign_in::by_bearer))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/me", get(me))
        .route("/settings", get(show_settings))
        .route("/password", delete(password::remove).put(password::set))
        .route("/tokens", get(tokens::list).post(tokens::create))
        .route("/tokens/{id}", delete(tokens::revoke))
}

fn hash(secret: &str) -> blake3::Hash {
    blake3::hash(secret.as_bytes())
}

pub(super) fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<blake3::Hash> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| hash(token.trim()))
}

impl Access {
    pub fn new(token: &str, data_dir: &Path, address: Address) -> Self {
        Self {
            address,
            token: hash(token),
            code: Mutex::default(),
            cookie_name: format!("simplex_{}", &hash(&data_dir.to_string_lossy()).to_hex()[..8]),
            guesses: password::Guesses::default(),
        }
    }

    /// For a link that signs one browser in.
    pub fn new_code(&self) -> String {
        let code = id::random();
        *lock(&self.code) = Some((hash(&code), Instant::now()));
        code
    }

    /// Covers the token too, so that changing it signs every browser out.
    fn fingerprint(&self, cookie: &str) -> String {
        blake3::keyed_hash(self.token.as_bytes(), cookie.as_bytes()).to_hex().to_string()
    }

    fn cookie(&self, headers: &HeaderMap) -> Option<Proof> {
        let all = String::from_utf8_lossy(headers.get(header::COOKIE)?.as_bytes());
        let mut cookies = all.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        let (_, cookie) = cookies.find(|(name, _)| *name == self.cookie_name)?;
        Some(Proof::Cookie(self.fingerprint(cookie)))
    }
}

impl Proof {
    async fn grant(&self, hub: &Hub) -> Result<Option<Grant>> {
        match self {
            Self::Token(token) if *token == hub.access.token => Ok(Some(Grant::OWNER)),
            Self::Token(token) => hub.registry.grant_of_token(token.to_string()).await,
            Self::Cookie(fingerprint) => hub.registry.grant_of_browser(fingerprint.clone()).await,
        }
    }
}

impl Caller {
    async fn of(hub: &Hub, headers: &HeaderMap) -> Result<Option<Self>> {
        let shown = [bearer(headers).map(Proof::Token), hub.access.cookie(headers)];
        for proof in shown.into_iter().flatten() {
            if let Some(grant) = proof.grant(hub).await? {
                return Ok(Some(Self { proof, grant }));
            }
        }
        Ok(None)
    }

    /// Returns once its token or cookie is no longer good.
    pub async fn shut_out(self, hub: Arc<Hub>) {
        let mut revocations = hub.registry.revocations();
        while matches!(self.proof.grant(&hub).await, Ok(Some(_))) {
            if revocations.changed().await.is_err() {
                return;
            }
        }
    }
}

pub(super) async fn authenticate(
    State(hub): Shared,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let caller = Caller::of(&hub, &parts.headers).await?.ok_or(HubError::Unauthorized)?;
    let is_unsourced = parts.method != Method::GET && !parts.headers.contains_key(header::ORIGIN);
    if is_unsourced && matches!(caller.proof, Proof::Cookie(_)) {
        return Err(HubError::Forbidden("A change made with a cookie needs an Origin header."));
    }
    hub.registry.note_use(&caller.grant).await;
    let needed = rights::needed(&parts.method, parts.uri.path());
    if caller.grant.role < needed {
        return Err(HubError::Forbidden(if needed == Role::Admin {
            "This needs an admin’s rights. Use the password, or an admin’s token."
        } else {
            "This needs an operator’s rights. Use the password, or an operator’s token."
        }));
    }
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

fn describe(grant: &Grant) -> Json<Value> {
    Json(json!({"role": grant.role, "token": grant.token}))
}

async fn me(Extension(caller): Extension<Caller>) -> Json<Value> {
    describe(&caller.grant)
}

async fn show_settings(State(hub): Shared) -> Result<Json<Value>> {
    let has_password = hub.registry.password().await?.is_some();
    let file = hub.data_dir.join(settings::FILE);
    Ok(Json(json!({"file": file.to_string_lossy(), "has_password": has_password})))
}
