//! Routes for the named API tokens.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use simplex_schemas::id;

use super::hash;
use crate::{
    api::{
        Shared,
        json::{Body, Path},
    },
    error::{HubError, Result},
    registry::Role,
};

const MAX_NAME_CHARACTERS: usize = 60;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct New {
    name: String,
    role: Role,
}

pub(super) async fn list(State(hub): Shared) -> Result<Json<Value>> {
    let tokens = hub.registry.tokens().await?;
    Ok(Json(json!({"tokens": tokens})))
}

pub(super) async fn create(State(hub): Shared, Body(new): Body<New>) -> Result<Json<Value>> {
    let name = new.name.trim();
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARACTERS
        || name.contains(char::is_control)
    {
        return Err(HubError::Invalid(format!(
            "Give the token a name of one line, and at most {MAX_NAME_CHARACTERS} characters."
        )));
    }
    let token = format!("simplex_{}", id::random());
    let id = hub.registry.add_token(name.to_owned(), new.role, hash(&token).to_string()).await?;
    Ok(Json(json!({"id": id, "token": token})))
}

pub(super) async fn revoke(State(hub): Shared, Path(id): Path<String>) -> Result<Json<Value>> {
    hub.registry.revoke_token(id).await?;
    Ok(Json(json!({})))
}
