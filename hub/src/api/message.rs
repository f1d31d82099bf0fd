//! From a user's text and images to a message that a worker can take.

use serde::Deserialize;
use simplex_schemas::{
    event::{Action, Delivery, Image, MAX_IMAGES, MAX_MESSAGE_BYTES},
    text,
};
use tokio::sync::Semaphore;

use crate::{
    error::{HubError, Result},
    threads::blocking,
};

/// A large image takes hundreds of megabytes to decode.
static DECODING: Semaphore = Semaphore::const_new(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Attached {
    name: Option<String>,
    /// In base64.
    data: String,
}

pub(super) async fn action(
    text: String,
    attached: Vec<Attached>,
    delivery: Delivery,
) -> Result<Action> {
    let images = match attached.len() {
        0 => Vec::new(),
        1..=MAX_IMAGES => {
            let _turn = DECODING.acquire().await;
            blocking(move || attached.into_iter().zip(1..).map(check).collect()).await?
        }
        _ => return Err(HubError::TooLarge(format!("A message takes up to {MAX_IMAGES} images."))),
    };
    let refusal =
        if text.len() > MAX_MESSAGE_BYTES { HubError::TooLarge } else { HubError::Invalid };
    Action::message(text, images, delivery).map_err(|why| refusal(why.into()))
}

fn check((Attached { name, data }, number): (Attached, usize)) -> Result<Image> {
    let name = text::one_line(&name.unwrap_or_else(|| number.to_string()), 200);
    simplex_images::from_base64(&data, &name)
        .map_err(|why| HubError::Invalid(format!("Cannot use the image {name}: {why}.")))
}
