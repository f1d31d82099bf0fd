//! Our own estimate of tokens, and cutting text down to fit one. A context's `scale` turns a weight
//! into the provider's tokens.

use simplex_schemas::{
    event::{Message, Picture, Reply, ToolSpec},
    id::Seq,
    text,
};

/// For what each format wraps them in.
const MESSAGE: u64 = 8;
const CALL: u64 = 24;
/// The line that `clip` leaves.
pub(crate) const POINTER: u64 = 30;

/// Digits, signs and other scripts take several times the tokens that English words do.
pub(crate) fn of_text(text: &str) -> u64 {
    let sixteenths = text.bytes().map(|byte| match byte {
        b' ' => 3,
        b'a'..=b'z' => 4,
        0x80.. => 6,
        b'A'..=b'Z' => 7,
        b'0'..=b'9' | b'\n' => 12,
        _ => 9,
    });
    sixteenths.sum::<u64>().div_ceil(16)
}

pub(crate) fn of_picture(Picture { image, .. }: &Picture) -> u64 {
    u64::from(image.width) * u64::from(image.height) / 750
}

pub(crate) fn of_message(message: &Message) -> u64 {
    MESSAGE
        + match message {
            Message::User(content) | Message::Tool { content, .. } => {
                of_text(&content.text) + content.pictures.iter().map(of_picture).sum::<u64>()
            }
            Message::Assistant(Reply { text, reasoning, calls, .. }) => {
                let calls =
                    calls.iter().map(|call| CALL + of_text(&call.name) + of_text(&call.arguments));
                of_text(text) + of_text(reasoning) + calls.sum::<u64>()
            }
        }
}

pub(crate) fn of_messages(messages: &[Message]) -> u64 {
    messages.iter().map(of_message).sum()
}

pub(crate) fn of_prompt(system: &str, tools: &[ToolSpec]) -> u64 {
    let tools =
        tools.iter().map(|tool| MESSAGE + of_text(&tool.description) + of_text(&tool.parameters));
    MESSAGE + of_text(system) + tools.sum::<u64>()
}

/// The most that each of `weights` may keep for all to fit in `total`. Light ones stay whole.
pub(crate) fn fair_share(weights: impl Iterator<Item = u64>, mut total: u64) -> u64 {
    let mut weights: Vec<_> = weights.collect();
    weights.sort_unstable();
    for (weight, left) in weights.iter().zip((1..=weights.len() as u64).rev()) {
        if *weight > total / left {
            return total / left;
        }
        total -= weight;
    }
    u64::MAX
}

/// `text` within `most`, or as near as a pointer allows. It keeps its start and its end, and names
/// the event that has all of it.
pub(crate) fn clip(text: &str, most: u64, event: Option<Seq>) -> String {
    let weight = of_text(text);
    if weight <= most.max(POINTER) {
        return text.to_owned();
    }
    let pointer = event.map_or_else(String::new, |seq| format!(": history_fetch {seq} has it"));
    let room = most.saturating_sub(POINTER);
    let mut bytes = (text.len() as u64 * room / weight / 2) as usize;
    while of_text(text::head(text, bytes)) + of_text(text::tail(text, bytes)) > room {
        bytes = bytes * 3 / 4;
    }
    format!(
        "{}\n[The middle is left out{pointer}.]\n{}",
        text::head(text, bytes),
        text::tail(text, bytes)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_clipped_to_a_fair_share_fit_together_and_short_ones_stay_whole() {
        let mut rng = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let mut text = || {
                let pieces = (0..rng.usize(1..5)).map(|_| {
                    rng.choice(["word ", "1\n", "日本"]).unwrap().repeat(rng.usize(..400))
                });
                pieces.collect::<String>()
            };
            let texts = [text(), text(), "Never push.".into(), text()];
            let total = rng.u64(4 * POINTER..3000);
            let share = fair_share(texts.iter().map(|text| of_text(text)), total);
            let clipped = texts.each_ref().map(|text| clip(text, share, Some(9_999_999)));
            assert!(clipped.iter().map(|text| of_text(text)).sum::<u64>() <= total);
            assert_eq!(clipped[2], "Never push.");
        }
    }
}
