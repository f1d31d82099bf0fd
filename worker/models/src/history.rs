//! Changes to a history that make a provider accept it.

use serde_json::Value;
use simplex_schemas::event::{Amendment, Eyes, Failure, FailureKind, Message, Part, Reply};

use crate::draft::text_of;

pub(crate) const NO_REPLY: &str = "(no reply)";

/// Whether the message at `at` is a user's that follows something other than a reply.
pub(crate) fn skips_a_turn(messages: &[Message], at: usize) -> bool {
    matches!(messages[..=at], [.., Message::User(_) | Message::Tool { .. }, Message::User(_)])
}

/// Where the messages begin that no reply has followed.
fn unanswered(messages: &[Message]) -> usize {
    messages
        .iter()
        .rposition(|m| m.reply().is_some_and(|r| r.text != NO_REPLY))
        .map_or(0, |at| at + 1)
}

/// A change that may get past `failure`. Providers word their complaints freely, so this is a
/// guess, to be kept only if it helps. Once made, it is not suggested again.
pub fn remedy(messages: &[Message], failure: &Failure, eyes: Eyes<'_>) -> Option<Amendment> {
    let said = failure.message.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let shows =
        |from: usize| messages[from..].iter().flat_map(Message::pictures).any(|p| p.is_shown(eyes));
    let is_about_images = mentions(&["image", "vision", "multimodal", "media"]);
    let blames_the_request = failure.kind == FailureKind::InvalidRequest;
    if !blames_the_request {
        None
    } else if mentions(&["role", "alternat", "successive", "consecutive"])
        && !is_about_images
        && (0..messages.len()).any(|at| skips_a_turn(messages, at))
    {
        Some(Amendment::FillTurns)
    } else if mentions(&["signature", "thinking", "reasoning", "encrypted", "block is bound"])
        && messages
            .iter()
            .filter_map(Message::reply)
            .any(|reply| reply.origin == eyes.origin && !reply.parts.is_empty())
    {
        Some(Amendment::DropReasoning)
    } else if shows(unanswered(messages)) {
        Some(Amendment::WithholdNewImages)
    } else {
        shows(0).then_some(Amendment::WithholdImages)
    }
}

pub fn amend(messages: &mut Vec<Message>, amendment: Amendment, origin: &str) {
    match amendment {
        Amendment::FillTurns => {
            for at in (0..messages.len()).rev() {
                if skips_a_turn(messages, at) {
                    let filler = Reply { text: NO_REPLY.into(), ..Reply::default() };
                    messages.insert(at, Message::Assistant(filler));
                }
            }
        }
        Amendment::DropReasoning => {
            for message in messages {
                if let Message::Assistant(reply) = message
                    && reply.origin == origin
                {
                    (reply.parts, reply.origin) = Default::default();
                }
            }
        }
        Amendment::WithholdNewImages | Amendment::WithholdImages => {
            let from =
                if amendment == Amendment::WithholdImages { 0 } else { unanswered(messages) };
            for picture in messages[from..].iter_mut().flat_map(Message::pictures_mut) {
                picture.refusers.push(origin.into());
            }
        }
    }
}

/// For messages that now follow something other than they did. Claude's thinking is signed together
/// with all before it, so such a reply goes back as another model's would. No count of tokens holds.
pub fn rebase(messages: &mut [Message]) {
    let is_bound = |part: &Part| {
        let fields: Value = serde_json::from_str(&part.fields).unwrap_or_default();
        let mut details = fields["reasoning_details"].as_array().into_iter().flatten();
        fields.get("signature").or(fields.get("data")).is_some()
            || details.any(|detail| text_of(&detail["format"]).starts_with("anthropic"))
    };
    for message in messages {
        if let Message::Assistant(reply) = message {
            reply.usage = None;
            if reply.parts.iter().any(is_bound) {
                (reply.parts, reply.origin, reply.reasoning) = Default::default();
            }
        }
    }
}
