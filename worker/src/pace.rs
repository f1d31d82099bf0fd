//! When one request must compact, and when it must stop.

use simplex_schemas::{
    event::{Failure, FailureKind, Trigger},
    settings::Settings,
};

use crate::context::Context;

#[derive(Default)]
pub(crate) struct Pace {
    /// Since the request began or was last compacted.
    pub exchanges: u32,
    /// The provider refused the last request as too long.
    pub overflow: Option<Failure>,
    compactions: u32,
}

impl Pace {
    /// To be asked before each exchange. A trigger that it returns counts as an attempt.
    pub fn due(
        &mut self,
        settings: &Settings,
        window: Option<u64>,
        context: &Context,
    ) -> Result<Option<Trigger>, Failure> {
        let &Settings { max_exchanges, max_auto_compactions, compact_threshold, .. } = settings;
        let trigger =
            match (self.overflow.take(), compact_threshold.map(|share| share.tokens(window))) {
                (Some(overflow), None) => {
                    return Err(and(
                        overflow,
                        "Compact the session, or set `worker.auto_compact_threshold`.",
                    ));
                }
                (Some(overflow), Some(_)) if context.messages.len() < 2 => {
                    return Err(and(
                        overflow,
                        "There is nothing to compact: send a shorter message.",
                    ));
                }
                (Some(_), Some(_)) => Trigger::Overflow,
                (None, Some(tokens)) if context.has_reply && context.tokens >= tokens => {
                    Trigger::Threshold
                }
                (None, _) if self.exchanges < max_exchanges => return Ok(None),
                (None, Some(_)) => Trigger::ExchangeCap,
                (None, None) => return Err(limit("max_exchanges", max_exchanges)),
            };
        if self.compactions > 0 && self.exchanges <= 1 {
            let remedy = match trigger {
                Trigger::ExchangeCap => "Raise `worker.max_exchanges`",
                Trigger::Overflow => "Use a model with a larger window",
                Trigger::Threshold | Trigger::Manual => "Raise `worker.auto_compact_threshold`",
            };
            return Err(FailureKind::Compaction.because(format!(
                "Compaction was needed again immediately after the last one, so it would loop. {remedy}."
            )));
        }
        if self.compactions >= max_auto_compactions {
            return Err(limit("max_auto_compactions", max_auto_compactions));
        }
        (self.compactions, self.exchanges) = (self.compactions + 1, 0);
        Ok(Some(trigger))
    }
}

fn and(failure: Failure, remedy: &str) -> Failure {
    failure.kind.because(format!("{failure} {remedy}"))
}

fn limit(key: &str, value: u32) -> Failure {
    FailureKind::Limit
        .because(format!("The request reached `worker.{key}` ({value}). Continue to go on."))
}
