//! A session's history as a download, from the Hub's copy.

use axum::{body::Body, extract::State, http::header, response::IntoResponse};
use futures_util::stream;
use serde::Deserialize;
use simplex_manager::Export;

use super::{
    Shared,
    json::{Path, Query},
};
use crate::error::{HubError, Result};

#[derive(Deserialize)]
pub(super) struct Wanted {
    #[serde(default)]
    format: Export,
}

pub(super) async fn download(
    State(hub): Shared,
    Path(id): Path<String>,
    Query(Wanted { format }): Query<Wanted>,
) -> Result<impl IntoResponse> {
    let key = hub.registry.find(id.clone()).await?;
    let (media_type, extension) = match format {
        Export::Json => ("application/json", "json"),
        Export::Markdown => ("text/markdown; charset=utf-8", "md"),
    };
    let pages = stream::try_unfold(Some(0), move |after| {
        let hub = hub.clone();
        async move {
            let Some(after) = after else { return Ok::<_, HubError>(None) };
            let page = hub.registry.events(key, after).await?;
            let last = page.last().map(|entry| entry.seq);
            let opening = (after == 0).then(|| format.opening().to_owned());
            let closing = format.closing().filter(|_| last.is_none()).map(str::to_owned);
            let entries = page.into_iter().flat_map(|entry| format.lines(entry));
            let lines = opening.into_iter().chain(entries).chain(closing);
            Ok(Some((lines.map(|line| line + "\n").collect::<String>(), last)))
        }
    });
    let disposition = format!(r#"attachment; filename="{id}.{extension}""#);
    let headers =
        [(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)];
    Ok((headers, Body::from_stream(pages)))
}
