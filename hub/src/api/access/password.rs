//! The password: setting it, and checking a bounded number of guesses.

use std::{
    collections::VecDeque,
    io,
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier},
};
use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Hub,
    api::{Shared, json::Body},
    error::{HubError, Result},
    registry::Grant,
    threads::{blocking, lock},
};

const CHARACTERS: RangeInclusive<usize> = 12..=256;
const MAX_GUESSES: usize = 5;
const GUESS_MEMORY: Duration = Duration::from_secs(60);

/// Counted for all clients together, since behind a proxy they have one address.
#[derive(Default)]
pub(super) struct Guesses {
    /// Those that were wrong or are being checked.
    recent: Mutex<VecDeque<Instant>>,
    /// A hash takes 19 MiB and a processor, so they take turns.
    turn: Arc<Mutex<()>>,
}

impl Guesses {
    /// Before the check, so that neither many at once nor hanging up gets past the count.
    fn admit(&self) -> Result<Instant> {
        let mut recent = lock(&self.recent);
        recent.retain(|made| made.elapsed() < GUESS_MEMORY);
        if recent.len() >= MAX_GUESSES {
            return Err(HubError::Busy(
                "There have been too many wrong passwords. Wait a minute, or sign in with a token.",
            ));
        }
        let now = Instant::now();
        recent.push_back(now);
        Ok(now)
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce(Argon2<'static>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn.clone();
        blocking(move || {
            let _turn = lock(&turn);
            work(Argon2::default())
        })
        .await
    }
}

/// `None` if the guess is wrong, or there is no password.
pub(super) async fn check(hub: &Hub, guess: String) -> Result<Option<Grant>> {
    let Some((hash, grant)) = hub.registry.password().await? else { return Ok(None) };
    let guesses = &hub.access.guesses;
    let made = guesses.admit()?;
    let is_right = guesses
        .in_turn(move |argon2| Ok(argon2.verify_password(guess.as_bytes(), hash.as_str()).is_ok()))
        .await?;
    if is_right {
        lock(&guesses.recent).retain(|other| *other != made);
    } else {
        tracing::warn!("Someone tried to sign in with a wrong password.");
    }
    Ok(is_right.then_some(grant))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct New {
    password: String,
}

pub(super) async fn set(
    State(hub): Shared,
    Body(New { password }): Body<New>,
) -> Result<Json<Value>> {
    if !CHARACTERS.contains(&password.chars().count()) {
        let (least, most) = CHARACTERS.into_inner();
        return Err(HubError::Invalid(format!("Use a password of {least} to {most} characters.")));
    }
    let hash = hub.access.guesses.in_turn(move |argon2| {
        let hash = argon2.hash_password(password.as_bytes());
        Ok(hash.map_err(|error| io::Error::other(error.to_string()))?.to_string())
    });
    let hash = hash.await?;
    hub.registry.set_password(Some(hash)).await?;
    lock(&hub.access.guesses.recent).clear();
    Ok(Json(json!({})))
}

pub(super) async fn remove(State(hub): Shared) -> Result<Json<Value>> {
    hub.registry.set_password(None).await?;
    Ok(Json(json!({})))
}
