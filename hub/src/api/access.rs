//! Who may use the Hub: whoever has its token, or a browser that has signed in.

use std::{
    net::IpAddr,
    path::Path,
    sync::Mutex,
    time::{Duration, Instant},
};

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use serde_json::json;
use simplex_schemas::id;

use super::{Shared, console, json::Query};
use crate::{
    Hub,
    error::{HubError, Result},
    threads::lock,
};

const LINK_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const COOKIE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

const SAFETY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Secrets are kept as hashes, whose comparison takes constant time.
pub(crate) struct Access {
    token: blake3::Hash,
    code: Mutex<Option<(blake3::Hash, Instant)>>,
    /// Browsers share cookies between ports, so each Hub needs a name of its own.
    cookie_name: String,
    host: String,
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
    pub fn new(token: &str, data_dir: &Path, listen: &str) -> Self {
        Self {
            token: hash(token),
            code: Mutex::default(),
            cookie_name: format!("simplex_{}", &hash(&data_dir.to_string_lossy()).to_hex()[..8]),
            host: listen.rsplit_once(':').map_or(listen, |(host, _)| host).to_owned(),
        }
    }

    /// For a link that signs one browser in.
    pub fn new_code(&self) -> String {
        let code = id::random();
        *lock(&self.code) = Some((hash(&code), Instant::now()));
        code
    }

    /// Another site can point a name of its own at this machine, but not an address.
    fn knows_host(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            ["localhost", &self.host].iter().any(|known| name.eq_ignore_ascii_case(known))
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        bearer(headers) == Some(self.token)
    }

    /// Covers the token too, so that changing it signs every browser out.
    fn fingerprint(&self, cookie: &str) -> String {
        blake3::keyed_hash(self.token.as_bytes(), cookie.as_bytes()).to_hex().to_string()
    }
}

async fn is_signed_in(hub: &Hub, headers: &HeaderMap) -> Result<bool> {
    let cookies = headers
        .get(header::COOKIE)
        .map(|all| String::from_utf8_lossy(all.as_bytes()))
        .unwrap_or_default();
    let mut cookies = cookies.split(';').filter_map(|cookie| cookie.trim().split_once('='));
    match cookies.find(|(name, _)| *name == hub.access.cookie_name) {
        Some((_, cookie)) => hub.registry.is_signed_in(hub.access.fingerprint(cookie)).await,
        None => Ok(false),
    }
}

/// For every request: it must be addressed to this Hub, and not sent by another site's page.
pub(super) async fn guard(State(hub): Shared, request: Request, next: Next) -> Result<Response> {
    let host = header_text(request.headers(), header::HOST).unwrap_or_default();
    if !hub.access.knows_host(host) {
        let remedy = "The Host header names another site. Use localhost, an IP address, or the name in `--listen`.";
        return Err(HubError::Forbidden(remedy));
    }
    let origin = header_text(request.headers(), header::ORIGIN);
    if origin.is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| site != host)) {
        return Err(HubError::Forbidden("The Origin header names another site."));
    }
    let mut response = next.run(request).await;
    for (name, value) in SAFETY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(response)
}

pub(super) async fn authenticate(
    State(hub): Shared,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    if !hub.access.has_token(&parts.headers) {
        if !is_signed_in(&hub, &parts.headers).await? {
            return Err(HubError::Unauthorized);
        } else if parts.method != Method::GET && !parts.headers.contains_key(header::ORIGIN) {
            return Err(HubError::Forbidden("A change made with a cookie needs an Origin header."));
        }
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

#[derive(Deserialize)]
pub(super) struct Link {
    #[serde(default)]
    code: String,
}

pub(super) async fn sign_in_by_link(
    State(hub): Shared,
    Query(link): Query<Link>,
    headers: HeaderMap,
) -> Result<Response> {
    let taken = lock(&hub.access.code).take_if(|(code, _)| *code == hash(&link.code));
    Ok(match taken {
        Some((_, made)) if made.elapsed() < LINK_LIFETIME => {
            (new_cookie(&hub, "link").await?, Redirect::to("/")).into_response()
        }
        _ if is_signed_in(&hub, &headers).await? => Redirect::to("/").into_response(),
        _ => (StatusCode::UNAUTHORIZED, console::page()).into_response(),
    })
}

pub(super) async fn sign_in_by_token(
    State(hub): Shared,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    if !hub.access.has_token(&headers) {
        return Err(HubError::Unauthorized);
    }
    Ok((new_cookie(&hub, "token").await?, Json(json!({}))))
}

async fn new_cookie(hub: &Hub, by: &'static str) -> Result<[(HeaderName, String); 1]> {
    let (name, cookie, seconds) =
        (&hub.access.cookie_name, id::random(), COOKIE_LIFETIME.as_secs());
    hub.registry.sign_in(hub.access.fingerprint(&cookie), COOKIE_LIFETIME, by).await?;
    Ok([(
        header::SET_COOKIE,
        format!("{name}={cookie}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict"),
    )])
}
