//! Asking until there is an answer: retries, fallbacks, and changes to a refused history.

use std::{rc::Rc, time::Duration};

use jiff::Timestamp;
use simplex_models::Model;
use simplex_schemas::event::{Amendment, Event, Failure, FailureKind, ModelError, Purpose, Reply};
use tokio::time::Instant;

use crate::{
    agent::{Agent, Halt},
    attempt::Question,
    rota::Rota,
};

/// A provider that was fallen back from is passed over for this long, within a run.
const REST: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) struct Rest {
    since: Instant,
    /// How long the provider itself asked to be left alone.
    asked: Duration,
}

/// A refused history with changes that may help, and the refusal that led to each.
#[derive(Default)]
struct Trial {
    question: Option<Question>,
    amendments: Vec<(Amendment, Failure)>,
}

impl Agent<'_> {
    /// The place in `chain` of the provider to try first.
    pub fn lead(&self, chain: &[Rc<Model>]) -> usize {
        let is_rested = |rest: Rest| rest.since.elapsed() >= REST.max(rest.asked);
        chain.iter().position(|model| self.rest(model).is_none_or(is_rested)).unwrap_or(0)
    }

    fn rest(&self, model: &Model) -> Option<Rest> {
        self.rests.borrow().get(&model.provider.name).copied()
    }

    /// A reply for the session's own context is logged, also the part of one that is cancelled.
    pub async fn ask(&self, chain: &[Rc<Model>], question: &Question) -> Result<Reply, Halt> {
        let entries = chain.iter().map(|model| {
            let wait = self.rest(model).map(|rest| rest.asked.saturating_sub(rest.since.elapsed()));
            (model.provider.retry, wait.unwrap_or_default())
        });
        let lead = self.lead(chain);
        let mut rota = Rota::new(entries, lead, Instant::now());
        let (mut trial, mut reported) = (Trial::default(), None::<ModelError>);
        loop {
            let (at, model) = (rota.at, &chain[rota.at]);
            self.discover(model).await?;
            if question.context.is_none() {
                Box::pin(self.describe_images(model)).await?;
            }
            let spent = self.log.state().spent.session;
            let error =
                match self.attempt(model, trial.question.as_ref().unwrap_or(question)).await? {
                    Ok(reply) if question.context.is_some() => return Ok(reply),
                    Ok(reply) => return self.accept(reply, trial),
                    Err(error) => error,
                };
            let kind = error.failure.kind;
            if kind == FailureKind::ContextOverflow && at == lead {
                if question.context.is_none() {
                    self.learn_window(model, &error.failure)?;
                }
                return Err(error.failure.into());
            } else if kind == FailureKind::Relay
                || self.amend(&mut trial, model, question, &error.failure)
            {
                self.retry(&rota, Duration::ZERO, error.failure).await?;
                continue;
            }
            // Compaction may yet help a fallback. Failing that, the first provider's error matters most.
            let is_overflow =
                |error: &ModelError| error.failure.kind == FailureKind::ContextOverflow;
            if is_overflow(&error)
                || reported.as_ref().is_none_or(|earlier| at == 0 && !is_overflow(earlier))
            {
                reported = Some(error.clone());
            }
            let was_billed = spent != self.log.state().spent.session;
            let Some(wait) = rota.after(&error, was_billed, Instant::now()) else {
                return Err(giving_up(reported.unwrap_or(error), chain.len() > 1).into());
            };
            if rota.at != at {
                trial = Trial::default();
                self.fall_back(model, &chain[rota.at], &error)?;
            }
            if rota.at == at || !wait.is_zero() {
                self.retry(&rota, wait, error.failure).await?;
            }
        }
    }

    fn accept(&self, reply: Reply, trial: Trial) -> Result<Reply, Halt> {
        for (amendment, error) in trial.amendments {
            self.log.append(Event::Amended { amendment, origin: reply.origin.clone(), error })?;
        }
        self.log.append(Event::Reply(reply.clone()))?;
        Ok(reply)
    }

    async fn retry(&self, rota: &Rota, wait: Duration, error: Failure) -> Result<(), Halt> {
        let delay_ms = wait.as_millis().try_into().unwrap_or(u64::MAX);
        self.log.append(Event::Retry { attempt: rota.failures(), delay_ms, error })?;
        self.unless_cancelled(tokio::time::sleep(wait)).await
    }

    fn fall_back(&self, from: &Model, to: &Model, error: &ModelError) -> Result<(), Halt> {
        let (from, to) = (from.provider.name.clone(), to.provider.name.clone());
        let rest = Rest { since: Instant::now(), asked: error.retry_after.unwrap_or_default() };
        self.rests.borrow_mut().remove(&to);
        self.rests.borrow_mut().insert(from.clone(), rest);
        Ok(self.log.append(Event::Fallback { from, to, error: error.failure.clone() }).map(drop)?)
    }

    /// Returns whether there is a change left to try.
    fn amend(
        &self,
        trial: &mut Trial,
        model: &Model,
        question: &Question,
        refusal: &Failure,
    ) -> bool {
        let refused = self.context_of(trial.question.as_ref().unwrap_or(question));
        let remedy = simplex_models::remedy(&refused.messages, refusal, model.eyes());
        let Some(amendment) = remedy.filter(|_| question.purpose != Purpose::Image) else {
            return false;
        };
        let mut context = refused.fork();
        drop(refused);
        context.rewrite(|messages| simplex_models::amend(messages, amendment, model.eyes().origin));
        trial.question = Some(Question { context: Some(context.into()), ..*question });
        trial.amendments.push((amendment, refusal.clone()));
        true
    }
}

fn giving_up(
    ModelError { failure, can_retry, retry_after }: ModelError,
    had_fallbacks: bool,
) -> Failure {
    let until = retry_after.filter(|wait| can_retry && wait.as_secs() >= 60);
    let until = until.and_then(|wait| Timestamp::now().checked_add(wait).ok()).map(|time| {
        format!(
            " It asks to wait until {} UTC. Continue then, or switch the model.",
            time.strftime("%F %R")
        )
    });
    let others = if had_fallbacks { " Its fallbacks failed too." } else { "" };
    failure.kind.because(format!("{failure}{}{others}", until.unwrap_or_default()))
}
