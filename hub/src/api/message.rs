//! From a user's text, images and files to a message that a worker can take.

use base64::prelude::*;
use serde::Deserialize;
use simplex_schemas::{
    event::{Action, Delivery, File, Image, MAX_IMAGES, MAX_MESSAGE_BYTES},
    text,
};
use tokio::sync::Semaphore;

use crate::{
    error::{HubError, Result},
    threads::blocking,
};

/// A large image takes hundreds of megabytes to decode.
static DECODING: Semaphore = Semaphore::const_new(2);

const MAX_FILES: usize = 8;
/// Of all together. In base64 and beside 8 images, they still fit a frame.
const MAX_FILE_BYTES: usize = 16 << 20;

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
    files: Vec<Attached>,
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
    Action::message(text, images, check_files(files)?, delivery).map_err(|why| refusal(why.into()))
}

fn check((Attached { name, data }, number): (Attached, usize)) -> Result<Image> {
    let name = text::one_line(&name.unwrap_or_else(|| number.to_string()), 200);
    simplex_images::from_base64(&data, &name)
        .map_err(|why| HubError::Invalid(format!("Cannot use the image {name}: {why}.")))
}

fn check_files(attached: Vec<Attached>) -> Result<Vec<File>> {
    let bytes: usize =
        attached.iter().map(|file| file.data.trim_end_matches('=').len() * 3 / 4).sum();
    if attached.len() > MAX_FILES || bytes > MAX_FILE_BYTES {
        return Err(HubError::TooLarge(
            "A message takes up to 8 files, of 16 MiB together.".into(),
        ));
    }
    let mut files: Vec<File> = Vec::new();
    for Attached { name, data } in attached {
        let name = name.unwrap_or_default();
        let is_plain = !matches!(&*name, "" | "." | "..")
            && !name.contains(|c: char| c == '/' || c.is_control());
        let why = match BASE64_STANDARD.decode(&data) {
            _ if !is_plain || name.len() > 200 => {
                "it needs a name of up to 200 bytes, without a folder"
            }
            _ if files.iter().any(|other| other.name == name) => "another has the same name",
            Err(_) => "its data is not base64",
            Ok(_) => {
                files.push(File { name, data: Some(data.into()), path: None });
                continue;
            }
        };
        return Err(HubError::Invalid(format!(
            "Cannot attach `{}`: {why}.",
            text::one_line(&name, 200)
        )));
    }
    Ok(files)
}
