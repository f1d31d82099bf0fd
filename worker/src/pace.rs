//! When one request must compact, and when it must stop.

use simplex_schemas::{
    event::{Failure, FailureKind, Trigger},
    settings::Settings,
};

use crate::{room::Room, state::State, weight};

#[derive(Default)]
pub(crate) struct Pace {
    /// Since the request began or was last summarised.
    pub exchanges: u32,
    /// The provider refused the last request as too long.
    pub overflow: Option<Failure>,
    summaries: u32,
}

impl Pace {
    pub fn due(
        &self,
        settings: &Settings,
        state: &State,
        room: &Room,
        overflow: Option<Failure>,
    ) -> Result<Option<Trigger>, Failure> {
        let (context, is_on) = (&state.context, settings.compact_threshold.is_some());
        let (history, unanswered) = context.messages.split_at(state.unanswered());
        let has_turns =
            |turns| history.iter().filter(|message| message.said_at().is_some()).count() >= turns;
        let is_new = self.exchanges == 0 && self.summaries == 0;
        Ok(Some(match overflow {
            Some(overflow) if !is_on => {
                return Err(and(
                    overflow,
                    "Compact the session, or set `worker.auto_compact_threshold`.",
                ));
            }
            Some(overflow)
                if history.is_empty()
                    || (self.summaries > 0
                        && weight::of_messages(unanswered) > room.share(0.5)) =>
            {
                return Err(and(
                    overflow,
                    "There is nothing more to compact: send a shorter message.",
                ));
            }
            Some(_) => Trigger::Overflow,
            None if is_on && context.has_reply && context.tokens >= room.limit => {
                Trigger::Threshold
            }
            None if is_on && is_new && !history.is_empty() && context.tokens > room.ceiling => {
                Trigger::Threshold
            }
            None if is_new && settings.compact_turns.is_some_and(has_turns) => Trigger::Turns,
            None if self.exchanges < settings.max_exchanges => return Ok(None),
            None if is_on => Trigger::ExchangeCap,
            None => return Err(limit("max_exchanges", settings.max_exchanges)),
        }))
    }

    pub fn has_summarised(&self) -> bool {
        self.summaries > 0
    }

    pub fn has_just_summarised(&self) -> bool {
        self.has_summarised() && self.exchanges <= 1
    }

    /// Fails if there should be no more summaries.
    pub fn count_attempt(
        &mut self,
        settings: &Settings,
        trigger: Trigger,
        room: &Room,
    ) -> Result<(), Failure> {
        if self.has_just_summarised() {
            let remedy = match trigger {
                Trigger::ExchangeCap => "Raise `worker.max_exchanges`".into(),
                _ => format!(
                    "It is due at {} tokens, and the prompt and tools alone take about {}. Raise \
                     `worker.auto_compact_threshold`, or use a model with a larger window",
                    room.limit, room.prompt
                ),
            };
            return Err(FailureKind::Compaction.because(format!(
                "Compaction was needed again immediately after the last one, so it would loop. {remedy}."
            )));
        } else if self.summaries >= settings.max_auto_compactions {
            return Err(limit("max_auto_compactions", settings.max_auto_compactions));
        }
        (self.summaries, self.exchanges) = (self.summaries + 1, 0);
        Ok(())
    }
}

fn and(failure: Failure, remedy: &str) -> Failure {
    failure.kind.because(format!("{failure} {remedy}"))
}

fn limit(key: &str, value: u32) -> Failure {
    FailureKind::Limit
        .because(format!("The request reached `worker.{key}` ({value}). Continue to go on."))
}
