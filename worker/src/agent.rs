//! The agent loop: log → context → model → gate → tool → log.

use simplex_models::{Model, Request};
use simplex_schemas::{
    event::{Action, Event, Failure, FailureKind, Reply, Stop, Stream, Trigger},
    settings::Setup,
};
use simplex_store::StoreError;
use tokio_util::sync::CancellationToken;

use crate::{gate::Gate, log::Log, pace::Pace, prompt};

/// Why a run ends without an answer.
pub(crate) enum Halt {
    Cancelled,
    Failed(Failure),
    /// The worker cannot go on at all.
    Log(StoreError),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Log(error)
    }
}

/// One run.
pub(crate) struct Agent<'a> {
    pub setup: &'a Setup,
    pub log: &'a Log,
    pub model: &'a Model,
    pub gate: &'a Gate,
    pub cancel: &'a CancellationToken,
}

impl Agent<'_> {
    /// Returns the final answer.
    pub async fn run(&self, action: &Action) -> Result<String, Halt> {
        match action {
            Action::Compact => return self.compact_by_hand().await,
            Action::Continue => drop(self.log.append(self.continuation()?)?),
            Action::Message { .. }
            | Action::Cancel { .. }
            | Action::StopJobs
            | Action::Decision { .. } => {}
        }
        let (mut pace, mut was_empty) = (Pace::default(), false);
        loop {
            let due = pace.due(&self.setup.settings, &self.log.state().context)?;
            if let Some(trigger) = due {
                self.compact(trigger).await?;
            }
            let reply = match self.exchange().await {
                Err(Halt::Failed(failure)) if failure.kind == FailureKind::ContextOverflow => {
                    pace.overflow = Some(failure);
                    continue;
                }
                reply => reply?,
            };
            pace.exchanges += 1;
            self.gate.run_calls(self.log, &reply, self.cancel).await?;
            match next_step(reply, &mut was_empty)? {
                Next::Answer(text) => return Ok(text),
                Next::Remind => {
                    self.log.append(prompt::note(
                        "Your reply was empty. Go on, or give your answer.",
                    ))?;
                }
                Next::GoOn => {}
            }
            if self.cancel.is_cancelled() {
                return Err(Halt::Cancelled);
            }
            self.gate.report_ended_jobs(self.log)?;
        }
    }

    async fn exchange(&self) -> Result<Reply, Halt> {
        let prepare = || {
            let context = &self.log.state().context;
            self.model.prepare(&Request {
                system: &context.system,
                tools: &context.tools,
                messages: &context.messages,
                series: Some(context.since),
                max_output: None,
            })
        };
        let result = self.ask(&prepare, Stream::Text).await;
        match (&result, self.log.draft(&Stream::Text)) {
            (Ok(reply), _) => drop(self.log.append(Event::Reply(reply.clone()))?),
            // The user has read this much, and may refer to it.
            (Err(Halt::Cancelled), text) if !text.is_empty() => {
                let provider = &self.setup.settings.provider;
                let (model, provider) = (provider.model.clone(), provider.name.clone());
                let reply =
                    Reply { provider, model, text, stop: Stop::Cancelled, ..Reply::default() };
                self.log.append(Event::Reply(reply))?;
            }
            (Err(_), _) => {}
        }
        result
    }

    fn continuation(&self) -> Result<Event, Failure> {
        let state = self.log.state();
        match (state.context.messages.is_empty(), &state.summary) {
            (true, None) => Err(FailureKind::InvalidRequest
                .because("There is nothing to continue. Send a message.")),
            (_, Some(_)) if !state.context.has_reply => Ok(Event::Note { text: self.resumption() }),
            _ => Ok(prompt::note("The user asks you to continue from where you stopped.")),
        }
    }

    async fn compact_by_hand(&self) -> Result<String, Halt> {
        if self.log.state().context.messages.is_empty() {
            return Ok("There is nothing to compact.".into());
        }
        self.compact(Trigger::Manual).await.map(|()| String::new())
    }
}

enum Next {
    GoOn,
    Remind,
    Answer(String),
}

/// `was_empty` tells of the reply before, and is updated.
fn next_step(reply: Reply, was_empty: &mut bool) -> Result<Next, Failure> {
    let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
    let is_empty_again = std::mem::replace(was_empty, is_empty) && is_empty;
    match reply.stop {
        Stop::Filtered => Err(FailureKind::InvalidRequest
            .because("The provider's content filter cut the reply off. Rephrase the request.")),
        _ if !reply.calls.is_empty() => Ok(Next::GoOn),
        Stop::Length => Err(FailureKind::Limit.because(
            "The reply was cut off at the model's output limit. Continue to get the rest.",
        )),
        _ if is_empty_again => {
            Err(FailureKind::Server
                .because("The model gave two empty replies. Continue to try again."))
        }
        _ if is_empty => Ok(Next::Remind),
        Stop::End | Stop::ToolCalls | Stop::Refusal | Stop::Cancelled => {
            Ok(Next::Answer(reply.text))
        }
    }
}
