//! The one path of every tool call: decide, run, record.

use std::{cell::RefCell, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use simplex_schemas::{
    event::{Approval, Decider, Decision, Event, Reply, Stop, Stream, ToolCall, ToolStatus},
    id::{ApprovalId, JobId},
    settings::{ApprovalMode, Setup},
};
use simplex_store::StoreError;
use simplex_tools::{Call, Change, Effect, EndedJob, Invocation, Outcome, Toolbox};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{log::Log, prompt, recall::History};

const PARALLEL_CALLS: usize = 8;

const CUT_OFF: &str = "Not run: your reply hit the output limit, so this call may be incomplete. \
    Do the work in smaller calls.";
const NOBODY_TO_ASK: &str = "Denied: this needs approval, and there is nobody to ask. The user can \
    run in a terminal, pass `--approval approve`, or set `security.confirmation` for a Hub session.";

pub(crate) struct Gate {
    pub tools: Toolbox,
    /// Cancelled while a message waits to steer the run.
    pub steered: RefCell<CancellationToken>,
    mode: ApprovalMode,
    can_ask: bool,
    patience: Duration,
    max_archives: usize,
    asked: RefCell<Option<(ApprovalId, oneshot::Sender<Decision>)>>,
}

/// The call to run, or the result that it gets instead.
type Verdict = Result<Call, Outcome>;

impl Gate {
    pub fn new(tools: Toolbox, setup: &Setup) -> Self {
        let patience =
            setup.settings.approval_timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        Self {
            tools,
            steered: RefCell::default(),
            mode: setup.approval,
            can_ask: setup.settings.can_ask,
            patience,
            max_archives: setup.settings.storage.max_archives,
            asked: None.into(),
        }
    }

    /// An answer to anything but the open question is ignored.
    pub fn answer(&self, approval: &ApprovalId, decision: Decision) {
        if let Some((_, waiting)) = self.asked.borrow_mut().take_if(|(id, _)| id == approval) {
            let _ = waiting.send(decision);
        }
    }

    /// Gives every call of the reply a result, in order. Neighbouring read-only calls run together.
    /// Returns whether any failed.
    pub async fn run_calls(
        &self,
        log: &Log,
        reply: &Reply,
        window: Option<u64>,
        cancel: &CancellationToken,
    ) -> Result<bool, StoreError> {
        // One result takes at most a sixth of the window.
        let result_bytes = (window.unwrap_or(u64::MAX) / 2).clamp(1 << 10, 32 << 10) as usize;
        let mut has_failed = false;
        let parse = |call| match reply.stop {
            Stop::Length => Err(CUT_OFF.into()),
            _ if reply.filtered => Err("Not run: the provider cut your reply off.".into()),
            Stop::End | Stop::ToolCalls | Stop::Refusal | Stop::Cancelled => Call::parse(call),
        };
        let is_read_only =
            |(_, parsed): &(_, Result<Call, _>)| parsed.as_ref().is_ok_and(Call::is_read_only);
        let mut calls = reply.calls.iter().map(|call| (call, parse(call))).peekable();
        while let Some(first) = calls.next() {
            let mut group = vec![first];
            while let Some(next) =
                calls.next_if(|next| is_read_only(&group[0]) && is_read_only(next))
            {
                group.push(next);
            }
            let mut verdicts = Vec::new();
            for (call, parsed) in group {
                verdicts.push(match parsed {
                    Ok(parsed) => (call, self.decide(log, call, parsed, cancel).await?),
                    Err(why) => (call, Err(Outcome::new(ToolStatus::Error, why))),
                });
            }
            has_failed |= self.run_together(log, verdicts, result_bytes, cancel).await?;
        }
        Ok(has_failed)
    }

    async fn decide(
        &self,
        log: &Log,
        call: &ToolCall,
        parsed: Call,
        cancel: &CancellationToken,
    ) -> Result<Verdict, StoreError> {
        let denied = |why| Ok(Err(Outcome::new(ToolStatus::Denied, why)));
        let cancelled = || Ok(Err(Outcome::new(ToolStatus::Cancelled, "Not run: cancelled.")));
        let reason = match (self.question(&parsed), self.mode) {
            _ if cancel.is_cancelled() => return cancelled(),
            (None, _) | (_, ApprovalMode::Approve) => return Ok(Ok(parsed)),
            (_, ApprovalMode::Deny) => {
                return denied("Denied: this session's approval mode is `deny`.");
            }
            (_, ApprovalMode::Ask) if !self.can_ask => return denied(NOBODY_TO_ASK),
            (Some(reason), ApprovalMode::Ask) => reason,
        };
        match self.ask(log, call, reason, cancel).await? {
            (_, Decider::Withdrawn) => cancelled(),
            (Decision::Approve, _) => Ok(Ok(parsed)),
            (Decision::Deny, Decider::User) => denied("Denied by the user."),
            (Decision::Deny, Decider::Timeout) => denied("Denied: nobody answered in time."),
        }
    }

    /// Why the call needs approval, if it does.
    fn question(&self, call: &Call) -> Option<String> {
        let places = self.tools.places();
        let (verb, path, always) = match self.tools.effect(call) {
            Effect::Own => return None,
            Effect::Execute => return Some("Runs a command".into()),
            Effect::Read(path) => ("Reads", path, false),
            Effect::Write(path) => ("Writes", path, true),
        };
        let shown = places.show(&path);
        if places.is_private(&path) {
            Some(format!("{verb} {shown}, which may hold credentials"))
        } else if places.is_outside(&path) {
            Some(format!("{verb} {shown}, outside the workspace"))
        } else {
            always.then(|| format!("{verb} {shown}"))
        }
    }

    async fn ask(
        &self,
        log: &Log,
        call: &ToolCall,
        reason: String,
        cancel: &CancellationToken,
    ) -> Result<(Decision, Decider), StoreError> {
        let (id, ToolCall { id: call, name: tool, arguments }) =
            (ApprovalId::random(), call.clone());
        let (waiting, answer) = oneshot::channel();
        self.asked.replace(Some((id.clone(), waiting)));
        log.append(Event::ApprovalRequested(Approval {
            id: id.clone(),
            call,
            tool,
            arguments,
            reason,
        }))?;
        log.commit()?;
        let (decision, by) = tokio::select! {
            biased;
            () = cancel.cancelled() => (Decision::Deny, Decider::Withdrawn),
            Ok(decision) = answer => (decision, Decider::User),
            () = tokio::time::sleep(self.patience) => (Decision::Deny, Decider::Timeout),
        };
        log.append(Event::ApprovalResolved { id, decision, by })?;
        Ok((decision, by))
    }

    async fn run_together(
        &self,
        log: &Log,
        verdicts: Vec<(&ToolCall, Verdict)>,
        result_bytes: usize,
        cancel: &CancellationToken,
    ) -> Result<bool, StoreError> {
        let (mut runs, mut has_failed) = (Vec::new(), false);
        for (ToolCall { id, .. }, verdict) in verdicts {
            let started =
                verdict.is_ok().then(|| log.append(Event::ToolStarted { call: id.clone() }));
            let job = JobId(started.transpose()?.unwrap_or_default());
            runs.push(async move {
                let on_output = &log.streamer(Stream::Output { call: id.clone() });
                let history =
                    History { log, max_archives: self.max_archives, result_bytes, cancel };
                let steered = &self.steered.borrow().clone();
                let recall = &|question| history.answer(question).boxed_local();
                let outcome = match verdict {
                    Ok(call) => {
                        self.tools
                            .run(
                                call,
                                Invocation {
                                    job,
                                    result_bytes,
                                    cancel,
                                    steered,
                                    on_output,
                                    recall,
                                },
                            )
                            .await
                    }
                    Err(instead) => instead,
                };
                (id.clone(), job, outcome)
            });
        }
        log.commit()?;
        let mut results = stream::iter(runs).buffered(PARALLEL_CALLS);
        while let Some((call, job, Outcome { status, text, images, change })) = results.next().await
        {
            has_failed |= status != ToolStatus::Ok;
            log.append(Event::ToolResult { call, status, text, images })?;
            if let Some(change) = change {
                log.append(match change {
                    Change::Job(command) => Event::JobStarted { job, command },
                    Change::File(path) => Event::FileChanged { path },
                    Change::Plan(steps) => Event::PlanChanged { steps },
                })?;
            }
        }
        Ok(has_failed)
    }

    /// Records the jobs that have ended, and tells the model of those it has not seen end. Only
    /// between exchanges: a message must not come between a call and its result. Returns whether it
    /// told of any.
    pub fn report_ended_jobs(&self, log: &Log) -> Result<bool, StoreError> {
        let (running, mut has_news) = (log.state().jobs.clone(), false);
        for (job, (_, command)) in running {
            let Some(EndedJob { status, is_known }) = self.tools.jobs.take_end(job) else {
                continue;
            };
            let note = prompt::note(&format!("Job {job} has ended ({status}): {command}"));
            log.append(Event::JobEnded { job, status })?;
            if !is_known {
                has_news = log.append(note).map(|_| true)?;
            }
        }
        Ok(has_news)
    }
}
