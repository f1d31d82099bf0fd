//! Where the Hub is reached: at the address it listens on, and perhaps at a public URL.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, header, uri::Authority},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
};
use url::Url;

use super::header_text;
use crate::{
    Hub,
    api::Shared,
    error::{HubError, Result},
};

const SAFETY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) struct Address {
    /// The name in `listen`.
    host: String,
    has_tls: bool,
    /// Its path ends with a slash.
    public: Option<Url>,
}

impl Address {
    pub fn new(listen: &str, has_tls: bool, public: Option<Url>) -> Self {
        let host = listen.rsplit_once(':').map_or(listen, |(host, _)| host).to_owned();
        Self { host, has_tls, public }
    }

    /// The Hub's URL, ending with a slash. Without a public one, it is at `host`.
    pub fn base(&self, host: &str) -> String {
        let scheme = if self.has_tls { "https" } else { "http" };
        self.public.as_ref().map_or_else(|| format!("{scheme}://{host}/"), Url::to_string)
    }

    pub fn link(&self, bound: SocketAddr, code: &str) -> String {
        format!("{}sign-in?code={code}", self.base(&bound.to_string()))
    }

    /// Where a cookie that answers this request is good. That is the public URL, unless the request
    /// comes from a page that was opened directly, as through a tunnel.
    pub(super) fn cookie_scope(&self, headers: &HeaderMap) -> String {
        let is_direct = header_text(headers, header::ORIGIN).is_some_and(|o| !self.is_public(o));
        let (path, is_secure) = match &self.public {
            Some(url) if !is_direct => (url.path(), url.scheme() == "https"),
            _ => ("/", self.has_tls),
        };
        format!("Path={path}{}", if is_secure { "; Secure" } else { "" })
    }

    fn is_public(&self, origin: &str) -> bool {
        self.public.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
    }

    /// Another site can point a name of its own at this machine, but not an address.
    fn knows_host(&self, host: &str) -> bool {
        let public = self.public.as_ref().and_then(Url::host_str);
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            let mut known = ["localhost", self.host.as_str()].into_iter().chain(public);
            known.any(|known| name.eq_ignore_ascii_case(known))
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }

    /// A proxy may have put the Hub's own address in `Host`.
    fn knows_origin(&self, origin: &str, host: &str) -> bool {
        self.is_public(origin) || origin.split_once("://").is_some_and(|(_, site)| site == host)
    }
}

/// For every request: it must be addressed to this Hub, and not sent by another site's page.
pub(crate) async fn guard(State(hub): Shared, request: Request, next: Next) -> Result<Response> {
    let address = &hub.access.address;
    let host = header_text(request.headers(), header::HOST).unwrap_or_default();
    if !address.knows_host(host) {
        return Err(HubError::Forbidden(
            "The Host header names another site. Use localhost or an IP address, or set \
             `public_url` in hub.config.jsonc.",
        ));
    }
    let origin = header_text(request.headers(), header::ORIGIN);
    if origin.is_some_and(|origin| !address.knows_origin(origin, host)) {
        return Err(HubError::Forbidden(
            "The Origin header names another site. Behind a proxy, set `public_url` in \
             hub.config.jsonc.",
        ));
    }
    let mut response = next.run(request).await;
    for (name, value) in SAFETY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(response)
}

/// Serves `routes` under the public URL's path as well, for a proxy that leaves it in place.
pub(crate) fn under_public_path(hub: &Hub, routes: Router) -> Router {
    let path = hub.access.address.public.as_ref().map_or("", Url::path);
    match path.trim_end_matches('/') {
        "" => routes,
        // A layer of `routes` itself would run after the route was chosen.
        prefix => Router::new()
            .fallback_service(routes)
            .layer(from_fn_with_state(Arc::<str>::from(prefix), strip)),
    }
}

async fn strip(State(prefix): State<Arc<str>>, mut request: Request, next: Next) -> Response {
    // The console's relative URLs need the slash.
    if request.uri().path() == &*prefix {
        return Redirect::temporary(&format!("{prefix}/")).into_response();
    }
    let rest = request.uri().path_and_query().and_then(|all| all.as_str().strip_prefix(&*prefix));
    if let Some(uri) = rest.filter(|rest| rest.starts_with('/')).and_then(|rest| rest.parse().ok())
    {
        *request.uri_mut() = uri;
    }
    next.run(request).await
}
