//! How much a context may hold, and how that is shared out after a compaction.

use simplex_schemas::settings::Threshold;

use crate::{prompt, state::State, weight};

/// The threshold for a compaction by hand or by turns, where none is set.
const USUAL: Threshold = Threshold::Percent(75);
/// After a provider has refused a request as too long, the next has at most this much of its history.
const AFTER_OVERFLOW: f64 = 0.6;
/// A tiny threshold is no reason to cut the user's words, if the window has this many tokens for them.
const AMPLE: u64 = 6000;
const LEAST: u64 = 600;

/// In tokens.
pub(crate) struct Room {
    /// Where compaction is due.
    pub limit: u64,
    /// The most that a request can be, with space left for its reply.
    pub ceiling: u64,
    /// The instructions and the tools, without any summary.
    pub prompt: u64,
    scale: f64,
}

impl Room {
    /// `output` is the limit on a reply, if the user has set one.
    pub fn new(
        state: &State,
        threshold: Option<Threshold>,
        output: Option<u64>,
        has_overflowed: bool,
    ) -> Self {
        let (context, window) =
            (&state.context, state.window().unwrap_or(Threshold::ASSUMED_WINDOW));
        let mut ceiling = window - output.unwrap_or(0).clamp(window / 8, window / 2);
        let threshold = threshold.unwrap_or(USUAL).tokens(state.window());
        if state.window().is_none() {
            ceiling = ceiling.max(threshold);
        }
        let prompt =
            weight::of_prompt(&prompt::system(&state.role, &state.runtime, None), &context.tools);
        let prompt = context.tokens_of(prompt);
        if has_overflowed {
            let history = context.tokens.saturating_sub(prompt);
            ceiling = ceiling
                .min(context.tokens - (history as f64 * (1.0 - AFTER_OVERFLOW)).ceil() as u64);
        }
        Self { limit: threshold.min(ceiling), ceiling, prompt, scale: context.scale }
    }

    /// That part of what the prompt leaves below the limit, as a weight.
    pub fn share(&self, part: f64) -> u64 {
        self.weight((self.limit.saturating_sub(self.prompt) as f64 * part) as u64)
    }

    /// The same, for what must not be lost.
    pub fn ample_share(&self, part: f64) -> u64 {
        let ample = self.ceiling.saturating_sub(self.prompt).clamp(LEAST, AMPLE);
        self.share(part).max(self.weight((ample as f64 * 0.75 * part) as u64))
    }

    /// What a step that is too large is cut down to fit: its results are news, so more than the limit.
    pub fn between(&self) -> u64 {
        self.limit.max(self.ceiling - self.ceiling / 10)
    }

    pub fn weight(&self, tokens: u64) -> u64 {
        (tokens as f64 / self.scale) as u64
    }
}
