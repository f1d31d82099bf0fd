//! Making room without a model: each old step shrinks to a line that points into the log.

use serde_json::Value;
use simplex_models::NOTE;
use simplex_schemas::{
    event::{Content, Message, Reply, ToolCall, Trimmed},
    id::Seq,
    text,
};

use crate::{carried, context::Context, prompt, room::Room, state::State, weight};

const HEADING: &str = "Your earlier steps, without their output. history_fetch gives any #N whole.";
const ARGUMENT_BYTES: usize = 100;
const LEAST_ARGUMENT: u64 = 60;
const REMINDER: &str = "A reminder of where things stand.";
const REMINDER_SHARE: f64 = 0.2;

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

/// The trimming that makes enough room, if there is one.
/// Once a request `has_summarised`, another summary is no remedy for one large step.
pub(crate) fn plan(
    state: &State,
    room: &Room,
    has_summarised: bool,
    must_do: bool,
) -> Option<Trimmed> {
    let context = &state.context;
    let messages = latest_steps(
        &context.messages[..state.unanswered()],
        room.share(LATEST_SHARE).min(MAX_LATEST),
    );
    let reminder = carried::work_in_hand(state, room.ample_share(REMINDER_SHARE));
    let mut trimmed = Trimmed {
        messages,
        reminder,
        rest_within: None,
        tokens_before: context.tokens,
        tokens_after: 0,
    };
    let applied = |trimmed: &Trimmed| {
        let mut after = context.fork();
        apply(&mut after, trimmed);
        after
    };
    let after = applied(&trimmed);
    let (old, latest) =
        after.messages.split_at(after.messages.len() - (context.messages.len() - messages));
    let residue = after.tokens.saturating_sub(context.tokens_of(weight::of_messages(latest)));
    let prompt = weight::of_prompt(&after.system, &after.tools);
    let residue = residue.max(context.tokens_of(prompt + weight::of_messages(old)));
    // What a summary would leave as well.
    let base = context.tokens_of(
        prompt + old.first().filter(|first| !is_digest(first)).map_or(0, weight::of_message),
    );
    let lines: u64 = old.iter().filter(|message| is_digest(message)).map(weight::of_message).sum();
    let is_lean = lines <= MAX_LINES
        && residue as f64 <= base as f64 + room.limit.saturating_sub(base) as f64 * RESIDUE_SHARE;
    if residue >= room.limit - room.limit / 20
        || !(is_lean || must_do)
        || !(after.tokens < room.limit || has_summarised)
    {
        return None;
    }
    trimmed.tokens_after = after.tokens;
    if after.tokens > room.ceiling {
        trimmed.rest_within = Some(room.weight(room.between() - residue));
        trimmed.tokens_after = applied(&trimmed).tokens;
    }
    (trimmed.tokens_after <= room.ceiling).then_some(trimmed)
}

pub(crate) fn apply(context: &mut Context, trimmed: &Trimmed) {
    context.rewrite(|messages| {
        let mut rest = messages.split_off(trimmed.messages.min(messages.len()));
        trimmed.rest_within.into_iter().for_each(|most| cut_down(&mut rest, most));
        messages.retain(|message| !is_note(message, REMINDER));
        *messages = digest(std::mem::take(messages));
        let reminder = trimmed
            .reminder
            .iter()
            .map(|text| prompt::from_worker(&format!("{REMINDER}\n\n{text}")));
        messages.extend(reminder.map(Message::note).chain(rest));
        simplex_models::rebase(messages);
    });
}

/// Makes steps weigh `most`. The model knows what it wrote, so that is cut first, and then the
/// results. Only if the bare calls are too many do they become lines.
pub(crate) fn cut_down(steps: &mut Vec<Message>, most: u64) {
    fn results(steps: &mut [Message]) -> impl Iterator<Item = &mut Content> {
        steps.iter_mut().filter_map(|m| {
            if let Message::Tool { content, .. } = m { Some(content) } else { None }
        })
    }
    let weights: Vec<_> = results(steps).map(|result| weight::of_text(&result.text)).collect();
    let fixed = |steps: &[Message]| weight::of_messages(steps) - weights.iter().sum::<u64>();
    if weight::of_messages(steps) > most && fixed(steps) > most / 2 {
        let for_replies = most.saturating_sub(weights.iter().sum()).max(most / 2) / 2;
        steps.iter_mut().for_each(|message| shorten(message, for_replies));
    }
    let share = weight::fair_share(weights.iter().copied(), most.saturating_sub(fixed(steps)));
    results(steps).for_each(|result| result.text = weight::clip(&result.text, share, result.seq));
    if weight::of_messages(steps) > most && !weights.is_empty() {
        *steps = digest(std::mem::take(steps));
        if let Some(Message::User(Content { seq: None, text, .. })) = steps.first_mut() {
            *text = weight::clip(text, most, None);
        }
    }
}

/// Leaves a reply without its reasoning, and with its text and arguments within `most` each.
fn shorten(message: &mut Message, most: u64) {
    let Message::Assistant(reply) = message else { return };
    let (mut calls, text) =
        (std::mem::take(&mut reply.calls), weight::clip(&reply.text, most, None));
    let each = most / calls.len().max(1) as u64;
    for call in calls.iter_mut().filter(|call| weight::of_text(&call.arguments) > each) {
        let mut parsed: serde_json::Map<_, _> =
            serde_json::from_str(&call.arguments).unwrap_or_default();
        for value in parsed.values_mut().filter(|value| !value.is_number() && !value.is_boolean()) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if weight::of_text(&text) > each.max(LEAST_ARGUMENT) {
                *value = weight::clip(&text, each / 2, None).into();
            }
        }
        call.arguments = Value::from(parsed).to_string();
    }
    *reply = Reply { text, calls, ..Reply::default() };
}

fn is_note(message: &Message, opening: &str) -> bool {
    matches!(message, Message::User(Content { seq: None, text, .. }) if text.trim_start_matches(NOTE).starts_with(opening))
}

fn is_digest(message: &Message) -> bool {
    is_note(message, HEADING)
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
            Message::User(Content { seq: None, text, .. }) if is_open => Some(
                text.trim_start_matches(NOTE).trim_start_matches(HEADING).trim_start().to_owned(),
            ),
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
