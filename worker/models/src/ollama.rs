//! Ollama runs a model with a small window unless the model itself says otherwise, and drops old
//! messages from a longer prompt without a word.

use serde_json::{Value, json};
use simplex_schemas::{
    catalogue::Facts,
    event::{Failure, FailureKind, Message, Reply},
    provider::Provider,
};

use crate::{Client, Discovered, Request, discovery, draft::text_of};

/// Memory grows with the window, so a model's whole window has to be asked for.
const USUAL_WINDOW: u64 = 32_768;
/// Its own default, on a machine with little memory.
const OLLAMAS_WINDOW: u64 = 4096;
/// A count below this is no cut: that server counts in some other way.
const SMALLEST_WINDOW: u64 = 1000;
const ALIAS: &str = "-simplex-";

pub(crate) fn is_alias(name: &str) -> bool {
    name.rsplit_once(ALIAS).is_some_and(|(_, window)| window.parse::<u64>().is_ok())
}

/// Chat Completions cannot set the window. So the model gets a second name that has it, which
/// shares the first one's files.
pub(crate) async fn set_window(
    client: &Client,
    provider: &Provider,
) -> Result<Discovered, Failure> {
    let ask = async |path, body| match discovery::beside(provider, "/v1/chat/completions", path) {
        Some(url) => client.look_up(provider, url, Some(body)).await,
        None => Ok(Value::Null),
    };
    let model = &provider.model;
    let shown = ask("/api/show", json!({"model": model})).await?;
    if shown.is_null() {
        return Err(FailureKind::InvalidRequest.because("it does not have this model yet"));
    }
    let family = text_of(&shown["model_info"]["general.architecture"]);
    let most = shown["model_info"][format!("{family}.context_length")].as_u64();
    let mut parameters = text_of(&shown["parameters"]).lines();
    let own = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let abilities = shown["capabilities"].as_array();
    let images = abilities.map(|all| all.iter().any(|ability| ability == "vision"));
    let is_hosted = shown["remote_host"].is_string() || model.ends_with("cloud");
    let usual = if is_hosted { u64::MAX } else { USUAL_WINDOW };
    let window = own.or(most.map(|most| most.min(usual)));
    let wanted = provider.stated.context_window.or(window).unwrap_or(USUAL_WINDOW);
    let mut found = Discovered {
        facts: Facts { context_window: window, images, ..Facts::default() },
        ..Discovered::default()
    };
    if !is_hosted && own != Some(wanted) {
        let name =
            format!("{model}{}{ALIAS}{wanted}", if model.contains(':') { "" } else { ":latest" });
        let create = json!({"model": name, "from": model, "parameters": {"num_ctx": wanted}, "stream": false});
        if ask("/api/create", create).await?["status"] == "success" {
            found.alias = Some(name);
        } else {
            found.facts.context_window = own.or(Some(OLLAMAS_WINDOW));
            found.remark = Some(format!(
                "Ollama would not give `{model}` a window of {wanted} tokens. Start it with \
                 OLLAMA_CONTEXT_LENGTH, and set `context_window` to match."
            ));
        }
    }
    Ok(found)
}

/// What the request takes at the very least: what the one before took, less the reasoning that a
/// template may now leave out, and a token for each word since.
pub(crate) fn fewest_tokens(request: &Request<'_>, origin: &str) -> u64 {
    let words = |text: &str| text.split_whitespace().count() as u64;
    let messages = request.messages;
    let counted = messages.iter().enumerate().rev().find_map(|(at, message)| {
        let reply = message.reply().filter(|reply| reply.origin == origin)?;
        Some((at, reply.usage?.input))
    });
    let (at, before) = counted.unwrap_or_else(|| (0, words(request.system)));
    let reasoning =
        messages[..at].iter().filter_map(Message::reply).map(|r| r.reasoning.len() as u64);
    let images = messages[..at].iter().flat_map(Message::pictures).count();
    let before = if images > 0 { 0 } else { before.saturating_sub(reasoning.sum()) };
    let since = messages[at..].iter().filter_map(Message::content).map(|c| words(&c.text));
    before + since.sum::<u64>()
}

/// A reply to a prompt that was cut short is not to be acted on.
pub(crate) fn check_whole(
    reply: &Reply,
    fewest: Option<u64>,
    window: Option<u64>,
) -> Result<(), Failure> {
    match (reply.usage.map(|usage| usage.input), fewest) {
        (Some(read @ SMALLEST_WINDOW..), Some(fewest)) if read < fewest || Some(read) == window => {
            let message = format!("the server cut the prompt short, to {read} tokens");
            Err(FailureKind::ContextOverflow.because(message))
        }
        _ => Ok(()),
    }
}
