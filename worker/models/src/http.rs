//! Posting a request to a provider.

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use simplex_schemas::{
    event::{Failure, FailureKind},
    settings::Address,
};
use url::Host;

use crate::{ModelError, failure};

pub(crate) type Body = bytes::Bytes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A local model can take this long over a large prompt.
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(900);
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Keeps its connection between requests.
#[derive(Default)]
pub struct Client(OnceLock<Result<reqwest::Client, Failure>>);

impl Client {
    /// The body of a successful response.
    pub async fn post(
        &self,
        endpoint: &Address,
        body: &Body,
    ) -> Result<impl Stream<Item = Result<Body, Failure>> + use<>, ModelError> {
        let client = self.0.get_or_init(|| {
            build(endpoint).map_err(|error| FailureKind::Config.because(root_cause(&*error)))
        });
        let request = client.clone()?.post(endpoint.url.clone()).body(body.clone());
        let response = request.send().await.map_err(|error| {
            let origin = endpoint.url.origin().ascii_serialization();
            let cause = root_cause(&error.without_url());
            FailureKind::Network.because(format!("cannot reach {origin}: {cause}"))
        })?;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let is_json =
            header(response.headers(), "content-type").is_some_and(|t| t.contains("/json"));
        let mut bytes = response.bytes_stream().map_err(|error| {
            let cause = root_cause(&error.without_url());
            FailureKind::Network.because(format!("the reply was cut off: {cause}"))
        });
        if status.is_success() && !is_json {
            return Ok(bytes);
        }
        let mut text = Vec::new();
        while text.len() < MAX_ERROR_BYTES
            && let Some(Ok(piece)) = bytes.next().await
        {
            text.extend(piece);
        }
        let failure = failure::classify(status.as_u16(), &String::from_utf8_lossy(&text));
        Err(ModelError { failure, retry_after })
    }
}

fn build(endpoint: &Address) -> Result<reqwest::Client, Box<dyn Error>> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in &endpoint.headers {
        let mut value = HeaderValue::from_bytes(value.as_bytes())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name)?, value);
    }
    let mut tls = tls(endpoint.url.scheme() == "https")?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let builder = reqwest::Client::builder()
        .user_agent(concat!("simplex/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        // A redirect would take the key to a host that the user did not name.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_LIMIT)
        .tls_backend_preconfigured(tls);
    let is_local = endpoint.url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    Ok(if is_local { builder.no_proxy() } else { builder }.build()?)
}

/// Trusts the usual public authorities, for machines without any, and the machine's own. Those take
/// milliseconds to load, so plain HTTP goes without.
pub fn tls(is_used: bool) -> Result<rustls::ClientConfig, rustls::Error> {
    let mut roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if is_used {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    #[expect(deprecated, reason = "the post-quantum alternative is a much larger C build")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        rustls::ClientConfig::builder_with_provider(ring).with_safe_default_protocol_versions()?;
    Ok(config.with_root_certificates(roots).with_no_client_auth())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let delay = |name, per_second: f64| {
        let number: f64 = header(headers, name)?.trim().parse().ok()?;
        Duration::try_from_secs_f64(number / per_second).ok()
    };
    delay("retry-after-ms", 1000.0).max(delay("retry-after", 1.0))
}

/// The innermost cause, which is the one that says something.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
