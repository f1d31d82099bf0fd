//! Routes that take Markdown and code apart for the console.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::json::Body;
use crate::{
    error::{HubError, Result},
    render::{code, markdown},
    threads::blocking,
};

const MAX_BYTES: usize = 4 << 20;

/// Highlighting is slow, and must not take the sessions' processors.
static HIGHLIGHTING: Semaphore = Semaphore::const_new(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Texts {
    texts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Code {
    language: String,
    text: String,
}

fn check(bytes: usize) -> Result<()> {
    let refusal = || HubError::TooLarge("The text is over the limit of 4 MiB.".into());
    (bytes <= MAX_BYTES).then_some(()).ok_or_else(refusal)
}

pub(super) async fn markdown(Body(Texts { texts }): Body<Texts>) -> Result<Json<Value>> {
    check(texts.iter().map(|text| text.len() + 1).sum())?;
    blocking(move || {
        let documents: Vec<_> = texts.iter().map(|text| markdown::parse(text)).collect();
        Ok(Json(json!({"documents": documents})))
    })
    .await
}

pub(super) async fn code(Body(Code { language, text }): Body<Code>) -> Result<Json<Value>> {
    check(text.len())?;
    let _turn = HIGHLIGHTING.acquire().await;
    blocking(move || Ok(Json(json!({"pieces": code::pieces(&language, &text)})))).await
}
