//! Making room without a model: each old step shrinks to a line that points into the log.

use serde_json::Value;
use simplex_models::NOTE;
use simplex_schemas::{
    event::{Content, Message, Reply, ToolCall, Trimmed},
    id::Seq,
    text,
};

use crate::{context::Context, prompt, room::Room, weight};

const HEADING: &str = "Your earlier steps, without their output. history_fetch gives any #N whole.";
const ARGUMENT_BYTES: usize = 100;

/// The latest steps stay whole within this share of the room, and this weight.
const LATEST_SHARE: f64 = 0.25;
const MAX_LATEST: u64 = 40_000;
/// A summary is due instead once what trimming leaves has taken this share of the room, or its lines
/// have this weight. That also bounds what a restored worker has to read.
const RESIDUE_SHARE: f64 = 0.5;
const MAX_LINES: u64 = 20_000;

/// Where the latest steps begin that weigh no more than `most`. The last step counts whatever it
/// weighs. None is parted from its results, and none comes before a message of the user's.
pub(crate) fn latest_steps(messages: &[Message], most: u64) -> usize {
    let (mut start, mut weight) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        weight += weight::of_message(message);
        if message.said_at().is_some() || (weight > most && start < messages.len()) {
            break;
        } else if message.reply().is_some() {
            start = at;
        }
    }
    start
}

/// The trimming that makes enough room, if there is one. Messages from `unanswered` on are not history.
/// Once a request `has_summarised`, another summary is no remedy for one large step.
pub(crate) fn plan(
    context: &Context,
    unanswered: usize,
    room: &Room,
    has_summarised: bool,
    must_do: bool,
) -> Option<Trimmed> {
    let messages =
        latest_steps(&context.messages[..unanswered], room.share(LATEST_SHARE).min(MAX_LATEST));
    let mut after = context.fork();
    apply(&mut after, messages, None);
    let latest = context.tokens_of(weight::of_messages(&context.messages[messages..]));
    let residue = after.tokens.saturating_sub(latest);
    let opening = after.messages.first().filter(|first| first.said_at().is_none());
    let base =
        weight::of_prompt(&after.system, &after.tools) + opening.map_or(0, weight::of_message);
    let base = context.tokens_of(base);
    let lines: u64 = after.messages.iter().filter(|m| is_digest(m)).map(weight::of_message).sum();
    let is_lean = lines <= MAX_LINES
        && residue as f64 <= base as f64 + room.limit.saturating_sub(base) as f64 * RESIDUE_SHARE;
    if residue >= room.limit - room.limit / 20
        || !(is_lean || must_do)
        || !(after.tokens < room.limit || has_summarised)
    {
        return None;
    }
    let rest_within = (after.tokens > room.ceiling).then(|| room.weight(room.limit - residue));
    if rest_within.is_some() {
        after = context.fork();
        apply(&mut after, messages, rest_within);
    }
    let (tokens_before, tokens_after) = (context.tokens, after.tokens);
    (tokens_after <= room.ceiling).then_some(Trimmed {
        messages,
        rest_within,
        tokens_before,
        tokens_after,
    })
}

/// Shrinks the steps in the first `count` messages, and then the rest if they must be `rest_within`.
pub(crate) fn apply(context: &mut Context, count: usize, rest_within: Option<u64>) {
    context.rewrite(|messages| {
        let mut rest = messages.split_off(count.min(messages.len()));
        rest_within.into_iter().for_each(|most| cut_down(&mut rest, most));
        *messages = digest(std::mem::take(messages));
        messages.append(&mut rest);
        simplex_models::rebase(messages);
    });
}

/// Clips results until the steps weigh `most`. If their calls alone weigh more, they become lines.
pub(crate) fn cut_down(steps: &mut Vec<Message>, most: u64) {
    fn results(steps: &mut [Message]) -> impl Iterator<Item = &mut Content> {
        steps.iter_mut().filter_map(|m| {
            if let Message::Tool { content, .. } = m { Some(content) } else { None }
        })
    }
    let weights: Vec<_> = results(steps).map(|result| weight::of_text(&result.text)).collect();
    let fixed = weight::of_messages(steps) - weights.iter().sum::<u64>();
    let share = weight::fair_share(weights.into_iter(), most.saturating_sub(fixed));
    results(steps).for_each(|result| result.text = weight::clip(&result.text, share, result.seq));
    if weight::of_messages(steps) > most {
        *steps = digest(std::mem::take(steps));
        let long = steps.iter_mut().filter(|message| message.said_at().is_none());
        for message in long {
            match message {
                Message::User(Content { text, .. }) => *text = weight::clip(text, most, None),
                Message::Assistant(reply) => {
                    let text = weight::clip(&reply.text, most, None);
                    *reply = Reply { text, ..Reply::default() };
                }
                Message::Tool { .. } => {}
            }
        }
    }
}

fn is_digest(message: &Message) -> bool {
    matches!(message, Message::User(Content { seq: None, text, .. }) if text.trim_start_matches(NOTE).starts_with(HEADING))
}

/// The user's messages and the model's answers stay, and so does what it said on the way.
fn digest(messages: Vec<Message>) -> Vec<Message> {
    let (mut kept, mut calls) = (Vec::<Message>::new(), Vec::new().into_iter());
    for message in messages {
        let is_open = kept.last().is_some_and(is_digest);
        let line = match message {
            Message::Assistant(reply) if !reply.calls.is_empty() => {
                calls = reply.calls.into_iter();
                Some(reply.text.trim())
                    .filter(|said| !said.is_empty())
                    .map(|said| format!("You said: {said}"))
            }
            Message::Tool { content, is_error, .. } => {
                calls.next().map(|call| line(&call, content.seq, is_error))
            }
            Message::User(Content { seq: None, text, .. }) if is_open => Some(text),
            other => {
                kept.push(other);
                continue;
            }
        };
        if !is_open {
            kept.push(Message::note(prompt::from_worker(HEADING)));
        }
        if let (Some(Message::User(digest)), Some(line)) = (kept.last_mut(), line) {
            digest.text.extend(["\n", &line]);
        }
    }
    kept
}

fn line(
    ToolCall { name, arguments, .. }: &ToolCall,
    result: Option<Seq>,
    is_error: bool,
) -> String {
    let parsed: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap_or_default();
    let mut values: Vec<_> = parsed.values().filter_map(Value::as_str).collect();
    // A path says more than the content that is written there.
    values.sort_by_key(|value| value.len() > ARGUMENT_BYTES);
    let call = text::one_line(&format!("{name} {}", values.join(" ")), ARGUMENT_BYTES);
    format!("#{} {call}{}", result.unwrap_or_default(), if is_error { " (failed)" } else { "" })
}
