//! Getting a summary from a model, however much there is to summarise.

use simplex_schemas::{
    event::{Eyes, Failure, FailureKind, Message, Purpose, Reply, Stop},
    text,
};

use crate::{
    agent::{Agent, Halt},
    attempt::Question,
    carried::{self, Allowance},
    context::Context,
    roles::Chain,
    trimming, weight,
};

/// Up to this window, a summary's length is limited so that it fits beside what it summarises.
const SMALL_WINDOW: u64 = 32_768;
const SMALLEST_PART_BYTES: usize = 512;
const TASK_WEIGHT: u64 = 2000;

/// A request for a summary.
pub(crate) struct Brief {
    pub chain: Chain,
    pub window: Option<u64>,
    pub instruction: String,
    /// What the prompt will have for it.
    pub bytes: usize,
    /// No request as long as the context fits the driver's window.
    pub has_overflowed: bool,
}

impl Brief {
    fn max_output(&self) -> Option<u64> {
        let small = self.window.filter(|&window| window <= SMALL_WINDOW);
        small.map(|window| (window / 5).min(self.bytes as u64 / 3).max(256))
    }

    fn fits(&self, context: &Context) -> bool {
        let needed =
            context.tokens.saturating_add(self.max_output().unwrap_or(self.bytes as u64 / 3));
        self.window.is_none_or(|window| needed <= window - window / 16)
    }
}

impl Agent<'_> {
    /// Summarises the context's first `count` messages.
    ///
    /// The request extends the last one if it can, so that the provider has it cached. The last step
    /// is kept anyway, and is left out if it is what does not fit.
    pub async fn summarise(&self, brief: &Brief, count: usize) -> Result<String, Halt> {
        let mut history = self.log.state().context.fork();
        history.truncate(count);
        let last_step = trimming::latest_steps(&history.messages, 0);
        let asking = |count| {
            let mut context = history.clone();
            context.truncate(count);
            context.push(Message::note(brief.instruction.clone()));
            context
        };
        let counts =
            [(!brief.has_overflowed).then_some(count), (last_step < count).then_some(last_step)];
        for context in
            counts.into_iter().flatten().map(asking).filter(|c| brief.fits(c) && !c.was_rejected)
        {
            match self.ask_for_summary(brief, context).await {
                Err(Halt::Failed(failure)) if self.may_be_too_long(&failure) => {}
                // With its tools in view, a model may go on with the task.
                Ok(reply) if !reply.calls.is_empty() => break,
                reply => return Ok(summary_in(reply?)?),
            }
        }
        // No one message is worth more than a few parts.
        self.summarise_in_parts(
            brief,
            &transcript(
                &history.messages,
                brief.window.map_or(u64::MAX, |window| window.saturating_mul(2)),
            ),
        )
        .await
    }

    /// Not every provider words an overflow in a way that we know.
    fn may_be_too_long(&self, failure: &Failure) -> bool {
        failure.kind == FailureKind::ContextOverflow
            || (failure.kind == FailureKind::InvalidRequest
                && self.log.state().context.was_rejected)
    }

    /// For history that does not fit beside the instruction, or that the provider rejects. Each
    /// part's summary is the next one's memory.
    async fn summarise_in_parts(&self, brief: &Brief, transcript: &str) -> Result<String, Halt> {
        let mut summary = self.log.state().summary.as_ref().map(|(_, summary)| summary.clone());
        let (mut rest, mut most) = (
            transcript,
            brief.window.map_or(usize::MAX, |tokens| (tokens as usize).saturating_mul(2)),
        );
        // No part but the first would tell what the work is for.
        let allowance =
            Allowance::of(brief.window.map_or(TASK_WEIGHT, |window| TASK_WEIGHT.min(window / 8)));
        let task = carried::write(&self.log.state(), &[], &allowance, None).1.text;
        while !rest.is_empty() {
            let part = text::head(rest, most);
            let message = format!(
                "{}\n\n{task}\n\nThe conversation's next part:\n\n{part}",
                brief.instruction
            );
            let context = Context::alone(
                self.system_with(summary.as_deref(), brief.bytes),
                Message::note(message),
            );
            let can_halve = part.len() > SMALLEST_PART_BYTES;
            if can_halve && !brief.fits(&context) {
                most = part.len() * 3 / 4;
                continue;
            }
            match self.ask_for_summary(brief, context).await {
                Err(Halt::Failed(failure)) if self.may_be_too_long(&failure) && can_halve => {
                    most = part.len() / 2
                }
                reply => (summary, rest) = (Some(summary_in(reply?)?), &rest[part.len()..]),
            }
        }
        Ok(summary.unwrap_or_default())
    }

    async fn ask_for_summary(&self, brief: &Brief, context: Context) -> Result<Reply, Halt> {
        let question = Question {
            max_output: brief.max_output(),
            ..Question::about(context, Purpose::Summary)
        };
        self.ask(&brief.chain, &question).await
    }
}

fn summary_in(reply: Reply) -> Result<String, Failure> {
    let is_usable = match reply.stop {
        Stop::End => !reply.text.trim().is_empty(),
        // One that ran on is cut to size anyway. One that reasoning left no room for is not.
        Stop::Length => reply.text.len() >= reply.reasoning.len().clamp(100, 4096),
        Stop::ToolCalls | Stop::Refusal | Stop::Cancelled => false,
    };
    if !is_usable {
        return Err(FailureKind::Compaction.because("The model wrote no whole summary."));
    }
    Ok(reply.text)
}

fn transcript(messages: &[Message], heaviest: u64) -> String {
    let turns = messages.iter().map(|message| match message {
        Message::User(said) => format!("User: {}\n\n", said.render(Eyes::NONE).0),
        Message::Tool { content, .. } => {
            format!("Tool output: {}\n\n", content.render(Eyes::NONE).0)
        }
        Message::Assistant(reply) => {
            let calls =
                reply.calls.iter().map(|call| format!("\nCalled {} {}", call.name, call.arguments));
            format!("Assistant: {}{}\n\n", reply.text, calls.collect::<String>())
        }
    });
    turns.map(|turn| weight::clip(&turn, heaviest, None)).collect()
}
