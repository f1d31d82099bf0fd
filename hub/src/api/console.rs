//! The console's files. A release has them built in, and a debug build reads them from the source
//! tree. They hold no data, so they need no sign-in.

use axum::{
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use base64::prelude::*;

#[derive(rust_embed::Embed)]
#[folder = "console/"]
struct Files;

pub(super) async fn file(uri: Uri, headers: HeaderMap) -> Response {
    let response = match uri.path().trim_start_matches('/') {
        "" => page(),
        name => named(name),
    };
    match response.headers().get(header::ETAG) {
        Some(tag) if headers.get(header::IF_NONE_MATCH) == Some(tag) => {
            (StatusCode::NOT_MODIFIED, response.headers().clone()).into_response()
        }
        _ => response,
    }
}

pub(super) fn page() -> Response {
    named("index.html")
}

fn named(name: &str) -> Response {
    let Some(file) = Files::get(name) else { return StatusCode::NOT_FOUND.into_response() };
    let headers = [
        (header::CONTENT_TYPE, format!("{}; charset=utf-8", file.metadata.mimetype())),
        (
            header::ETAG,
            format!("W/\"{}\"", BASE64_STANDARD.encode(&file.metadata.sha256_hash()[..12])),
        ),
        (header::CACHE_CONTROL, "no-cache".into()),
    ];
    (headers, file.data).into_response()
}
