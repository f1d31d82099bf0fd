//! Asking a model: budgets, retries, fallbacks, live text and cancellation.

use std::{
    cell::{Cell, Ref, RefCell},
    rc::Rc,
    time::Duration,
};

use jiff::Timestamp;
use simplex_models::{Meter, Model};
use simplex_schemas::event::{
    Amendment, Charge, Event, Failure, FailureKind, ModelError, Purpose, Reply, Spend, Stop,
    Stream, Usage,
};
use tokio::time::Instant;

use crate::{
    agent::{Agent, Halt},
    context::{Context, tokens_in},
    rota::Rota,
};

/// A provider that was fallen back from is left alone for this long, within a run.
const REST: Duration = Duration::from_secs(300);

pub(crate) struct Question {
    pub purpose: Purpose,
    /// `None` for the session's own.
    pub context: Option<RefCell<Context>>,
    pub max_output: Option<u64>,
}

impl Question {
    pub fn about(context: Context, purpose: Purpose) -> Self {
        Self { purpose, context: Some(context.into()), max_output: None }
    }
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
        let rests = self.rests.borrow();
        let is_rested = |model: &Rc<Model>| {
            rests.get(&model.provider.name).is_none_or(|until| *until <= Instant::now())
        };
        chain.iter().position(is_rested).unwrap_or(0)
    }

    /// A reply for the session's own context is logged, also the part of one that is cancelled.
    pub async fn ask(&self, chain: &[Rc<Model>], question: &Question) -> Result<Reply, Halt> {
        let retries = chain.iter().map(|model| model.provider.retry);
        let mut rota = Rota::new(retries, self.lead(chain), Instant::now());
        let (mut trial, mut first_error) = (Trial::default(), None);
        loop {
            let (at, model) = (rota.at, &chain[rota.at]);
            self.discover(model).await?;
            if question.context.is_none() {
                Box::pin(self.describe_images(model)).await?;
            }
            let error =
                match self.attempt(model, trial.question.as_ref().unwrap_or(question)).await? {
                    Ok(reply) if question.context.is_some() => return Ok(reply),
                    Ok(reply) => {
                        for (amendment, error) in trial.amendments {
                            self.log.append(Event::Amended { amendment, error })?;
                        }
                        return self
                            .log
                            .append(Event::Reply(reply.clone()))
                            .map(|_| reply)
                            .map_err(Halt::Log);
                    }
                    Err(error) if error.failure.kind == FailureKind::ContextOverflow => {
                        return Err(error.failure.into());
                    }
                    Err(error) => error,
                };
            if error.failure.kind == FailureKind::Relay
                || self.amend(&mut trial, model, question, &error.failure)
            {
                self.log.append(Event::Retry {
                    attempt: rota.failures(),
                    delay_ms: 0,
                    error: error.failure,
                })?;
                continue;
            } else if at == 0 || first_error.is_none() {
                first_error = Some(error.clone());
            }
            let Some(wait) = rota.after(&error, Instant::now()) else {
                return Err(giving_up(first_error.unwrap_or(error), chain.len() > 1).into());
            };
            let next = &chain[rota.at].provider.name;
            self.rests.borrow_mut().remove(next);
            if rota.at != at {
                trial = Trial::default();
                let (from, to) = (model.provider.name.clone(), next.clone());
                let rest = REST.max(error.retry_after.unwrap_or_default()).min(1000 * REST);
                self.rests.borrow_mut().insert(from.clone(), Instant::now() + rest);
                self.log.append(Event::Fallback { from, to, error: error.failure.clone() })?;
            }
            if rota.at == at || !wait.is_zero() {
                let delay_ms = wait.as_millis().try_into().unwrap_or(u64::MAX);
                self.log.append(Event::Retry {
                    attempt: rota.failures(),
                    delay_ms,
                    error: error.failure,
                })?;
                self.unless_cancelled(tokio::time::sleep(wait)).await?;
            }
        }
    }

    /// One model call, if the budgets allow it. Whatever it uses is logged, unless it ends in a
    /// reply for the session that reports that itself.
    pub async fn attempt(
        &self,
        model: &Model,
        question: &Question,
    ) -> Result<Result<Reply, ModelError>, Halt> {
        let (purpose, tokens) = (question.purpose, self.context_of(question).tokens);
        self.admit(model, tokens).await?;
        let request =
            model.prepare(&self.context_of(question).request(purpose, question.max_output));
        let shown = match purpose {
            Purpose::Reply => Some(Stream::Text),
            Purpose::Summary => Some(Stream::Summary),
            Purpose::Title | Purpose::Image => None,
        };
        let shown =
            shown.map(|text| [text, Stream::Reasoning].map(|stream| self.log.streamer(stream)));
        let mut show = |stream, piece: &str| {
            shown.iter().for_each(|both| both[usize::from(stream == Stream::Reasoning)](piece));
        };
        let meter = Cell::default();
        let result = self.unless_cancelled(model.send(&request, &meter, &mut show)).await;
        let reply = result.as_ref().ok().and_then(|result| result.as_ref().ok());
        if let Some(charge) = charge(model, purpose, meter.get(), tokens, reply.is_some()) {
            self.purse.record(Spend::of(charge.usage, charge.cost_usd).amount())?;
            if purpose != Purpose::Reply || reply.is_none() || charge.estimated {
                self.log.append(Event::Charged(charge))?;
            }
        }
        match result {
            Ok(Ok(reply)) if reply.usage.is_some_and(|usage| usage.input == 0) => {
                Ok(Ok(Reply { usage: None, cost_usd: None, ..reply }))
            }
            // The user has read this much, and may refer to it.
            Err(Halt::Cancelled) if purpose == Purpose::Reply => {
                let text = self.log.draft(&Stream::Text);
                if !text.is_empty() {
                    let reply = Reply { text, stop: Stop::Cancelled, ..Reply::default() };
                    self.log.append(Event::Reply(model.sign(reply)))?;
                }
                Err(Halt::Cancelled)
            }
            result => result,
        }
    }

    fn context_of<'q>(&'q self, question: &'q Question) -> Ref<'q, Context> {
        let own = || Ref::map(self.log.state(), |state| &state.context);
        question.context.as_ref().map_or_else(own, RefCell::borrow)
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
        let remedy = simplex_models::remedy(&refused.messages, refusal, model.sees());
        let Some(amendment) = remedy.filter(|_| question.purpose != Purpose::Image) else {
            return false;
        };
        let mut context = refused.fork();
        drop(refused);
        simplex_models::amend(&mut context.messages, amendment);
        trial.question = Some(Question { context: Some(context.into()), ..*question });
        trial.amendments.push((amendment, refusal.clone()));
        true
    }
}

/// A call that brought neither a count nor any output is taken to be free.
fn charge(
    model: &Model,
    purpose: Purpose,
    mut meter: Meter,
    input: u64,
    is_whole: bool,
) -> Option<Charge> {
    let reported = meter.usage.filter(|usage| usage.input > 0);
    if reported.is_none() && meter.bytes == 0 && !is_whole {
        return None;
    }
    let mut usage = reported.unwrap_or(Usage { input, ..Usage::default() });
    if reported.is_none() || (!is_whole && meter.bytes > 0) {
        usage.output = usage.output.max(tokens_in(meter.bytes));
    }
    meter.usage = Some(usage);
    Some(Charge {
        purpose,
        provider: model.provider.name.clone(),
        model: model.provider.model.clone(),
        usage,
        cost_usd: meter.cost(model.facts().price),
        estimated: reported != Some(usage),
    })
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
