//! How a browser gets its cookie, and gives it up.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};
use serde::Deserialize;
use serde_json::json;
use simplex_schemas::id;

use super::{Caller, Proof, describe, hash, password};
use crate::{
    Hub,
    api::{
        Shared, console,
        json::{Body, Query},
    },
    error::{HubError, Result},
    registry::Grant,
    threads::lock,
};

const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const COOKIE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Anyone can send this body.
const MAX_BODY_BYTES: usize = 4096;

type SetCookie = [(HeaderName, String); 1];

/// `/sign-in`, which needs no token.
pub(crate) fn front_door() -> MethodRouter<Arc<Hub>> {
    get(by_link).post(by_secret).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    code: String,
}

async fn by_link(
    State(hub): Shared,
    Query(link): Query<Link>,
    headers: HeaderMap,
) -> Result<Response> {
    let taken = lock(&hub.access.code).take_if(|(code, _)| *code == hash(&link.code));
    // Relative, so that it holds under any path.
    let home = Redirect::to("./");
    Ok(if taken.is_some_and(|(_, made)| made.elapsed() < LINK_LIFETIME) {
        (new_cookie(&hub, &headers, "link", Grant::OWNER).await?, home).into_response()
    } else if Caller::of(&hub, &headers).await?.is_some() {
        home.into_response()
    } else {
        (StatusCode::UNAUTHORIZED, console::page()).into_response()
    })
}

#[derive(Deserialize)]
struct Typed {
    secret: String,
}

/// Tokens are tried first, so no number of wrong passwords shuts one out.
async fn by_secret(
    State(hub): Shared,
    headers: HeaderMap,
    typed: Result<Body<Typed>>,
) -> Result<Response> {
    let malformed = "Send a password or a token, of at most 4 KiB, as `secret` in a JSON object.";
    let Body(Typed { secret }) = typed.map_err(|_| HubError::Invalid(malformed.into()))?;
    let (by, grant) = match Proof::Token(hash(secret.trim())).grant(&hub).await? {
        Some(grant) => ("token", grant),
        None => ("password", password::check(&hub, secret).await?.ok_or(HubError::Unauthorized)?),
    };
    welcome(&hub, &headers, by, grant).await
}

/// A cookie cannot renew itself.
pub(super) async fn by_bearer(
    State(hub): Shared,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Response> {
    match caller.proof {
        Proof::Token(_) => welcome(&hub, &headers, "token", caller.grant).await,
        Proof::Cookie(_) => Err(HubError::Unauthorized),
    }
}

pub(super) async fn sign_out(
    State(hub): Shared,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Response> {
    if let Proof::Cookie(fingerprint) = caller.proof {
        hub.registry.sign_out(fingerprint, caller.grant.token).await?;
    }
    Ok((set_cookie(&hub, &headers, "", Duration::ZERO), Json(json!({}))).into_response())
}

async fn welcome(
    hub: &Hub,
    headers: &HeaderMap,
    by: &'static str,
    grant: Grant,
) -> Result<Response> {
    let who = describe(&grant);
    Ok((new_cookie(hub, headers, by, grant).await?, who).into_response())
}

async fn new_cookie(
    hub: &Hub,
    headers: &HeaderMap,
    by: &'static str,
    grant: Grant,
) -> Result<SetCookie> {
    let cookie = id::random();
    hub.registry.sign_in(hub.access.fingerprint(&cookie), COOKIE_LIFETIME, by, grant).await?;
    Ok(set_cookie(hub, headers, &cookie, COOKIE_LIFETIME))
}

fn set_cookie(hub: &Hub, headers: &HeaderMap, cookie: &str, lifetime: Duration) -> SetCookie {
    let (name, scope) = (&hub.access.cookie_name, hub.access.address.cookie_scope(headers));
    let seconds = lifetime.as_secs();
    [(
        header::SET_COOKIE,
        format!("{name}={cookie}; {scope}; Max-Age={seconds}; HttpOnly; SameSite=Strict"),
    )]
}
