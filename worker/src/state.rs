//! What a log amounts to. Live and restored sessions get here by the same fold, which is why a
//! restart changes no byte of the model's context.

use std::collections::{BTreeMap, VecDeque};

use simplex_models::{Content, Message};
use simplex_schemas::{
    event::{
        Action, Compacted, Event, Failure, FailureKind, Image, Input, Limit, ModelChoice,
        ModelInUse, Outcome, Reply, RunFinished, Scope, Spend, ToolStatus, Totals,
    },
    id::{ApprovalId, CallId, InputId, JobId, Seq},
};

use crate::context::{Context, prompt_tokens};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct State {
    /// The `session_started` event; 0 before it.
    pub started: Seq,
    pub role: String,
    /// The surroundings as the model last heard of them.
    pub runtime: String,
    /// The latest compaction's event and summary.
    pub summary: Option<(Seq, String)>,
    pub context: Context,
    pub queue: VecDeque<(Seq, Input)>,
    pub run: Option<Run>,
    /// The latest message, until it has its final answer.
    pub request: Option<Request>,
    /// Calls without a result, and whether each has started.
    pub calls: Vec<(CallId, bool)>,
    /// Runs that were interrupted since anything last got done.
    pub interruptions: u32,
    /// The log was rebuilt, and no worker has closed off its past yet.
    pub is_rebuilt: bool,
    pub approval: Option<ApprovalId>,
    /// Each running job's `job_started` event and command.
    pub jobs: BTreeMap<JobId, (Seq, String)>,
    pub chosen: Option<Chosen>,
    pub in_use: Option<(Seq, ModelInUse)>,
    pub spent: Totals,
    /// The latest raise of each budget, apart for dollars (`true`) and tokens.
    pub raised: BTreeMap<(Scope, bool), (Seq, Limit)>,
    /// The latest run ended at a budget.
    pub is_over_budget: bool,
    /// The `titled` event.
    pub title: Option<Seq>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    /// Its `input` and `run_started` events.
    pub events: [Seq; 2],
    pub input: Input,
    /// As it was when the run began.
    pub chosen: Option<Chosen>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    events: [Seq; 2],
    pub text: String,
    pub images: Vec<Image>,
}

/// A `model_chosen` event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chosen {
    seq: Seq,
    pub choice: ModelChoice,
    pub instead_of: String,
}

impl State {
    pub fn apply(&mut self, seq: Seq, event: Event) {
        self.is_rebuilt = event == Event::Rebuilt;
        self.interruptions = match &event {
            Event::RunFinished(finished) if finished.outcome == Outcome::Interrupted => {
                self.interruptions + 1
            }
            Event::ToolResult { status: ToolStatus::Unknown | ToolStatus::Cancelled, .. } => {
                self.interruptions
            }
            Event::ToolResult { .. } | Event::Compacted(_) | Event::RunFinished(_) => 0,
            _ => self.interruptions,
        };
        if let Some(spend) = event.spend() {
            let Totals { run, request, session } = &mut self.spent;
            [run, request, session].into_iter().for_each(|total| *total = *total + spend);
        }
        match event {
            Event::SessionStarted { role, .. } => {
                *self = Self { started: seq, role, ..Self::default() }
            }
            Event::Prompt { system, runtime, tools } => {
                let context = &mut self.context;
                context.tokens += prompt_tokens(&system, &tools);
                (context.since, context.system, context.tools) = (Some(seq), system, tools);
                self.runtime = runtime;
            }
            Event::RuntimeChanged { runtime, text } => {
                self.runtime = runtime;
                self.context.push(Message::user(text));
            }
            Event::Note { text } => self.context.push(Message::user(text)),
            Event::Titled { .. } => self.title = Some(seq),
            Event::ModelChosen { provider, model, instead_of } => {
                let choice = ModelChoice { provider, model: Some(model) };
                self.chosen = Some(Chosen { seq, choice, instead_of });
            }
            Event::ModelInUse(model) => self.in_use = Some((seq, model)),
            Event::Amended { amendment, origin, .. } => {
                simplex_models::amend(&mut self.context.messages, amendment, &origin);
                self.context.since = Some(seq);
            }
            Event::ImageDescribed { image, text } => self.context.describe(&image, &text),
            Event::Input(Input { action: Action::RaiseBudget { scope, limit }, .. }) => {
                let halves = [Limit { tokens: None, ..limit }, Limit { usd: None, ..limit }];
                let given = halves.into_iter().filter(|half| half.is_set());
                self.raised.extend(given.map(|half| ((scope, half.usd.is_some()), (seq, half))));
            }
            Event::Input(input) if input.action.is_request() => self.queue.push_back((seq, input)),
            Event::RunStarted { input } => self.start_run(seq, &input),
            Event::Reply(reply) => self.add_reply(reply),
            Event::ApprovalRequested(approval) => self.approval = Some(approval.id),
            Event::ApprovalResolved { .. } => self.approval = None,
            Event::ToolStarted { call } => {
                self.calls.iter_mut().for_each(|(id, has_started)| *has_started |= *id == call);
            }
            Event::ToolResult { call, status, text, images } => {
                self.calls.retain(|(id, _)| *id != call);
                let (content, is_error) = (Content::new(text, images), status != ToolStatus::Ok);
                self.context.push(Message::Tool { call, content, is_error });
            }
            Event::JobStarted { job, command } => drop(self.jobs.insert(job, (seq, command))),
            Event::JobEnded { job, .. } => drop(self.jobs.remove(&job)),
            Event::Compacted(Compacted { summary, resume, spent, .. }) => {
                (self.summary, self.spent) = (Some((seq, summary)), spent);
                self.context = Context::default();
                if let Some(text) = resume {
                    let images = self.request.iter().flat_map(|request| request.images.clone());
                    self.context.push(Message::User(Content::new(text, images.collect())));
                }
            }
            Event::RunFinished(finished) => {
                let kind = finished.error.map(|error| error.kind);
                self.context.was_rejected = kind == Some(FailureKind::InvalidRequest);
                let was_answering =
                    self.run.take().is_some_and(|run| run.input.action != Action::Compact);
                self.is_over_budget = was_answering && kind == Some(FailureKind::Budget);
                if was_answering && finished.outcome == Outcome::Completed {
                    (self.request, self.spent.request) = Default::default();
                }
            }
            Event::Input(_)
            | Event::Notice { .. }
            | Event::Rebuilt
            | Event::Retry { .. }
            | Event::Fallback { .. }
            | Event::Charged(_)
            | Event::BudgetReached { .. }
            | Event::CompactionStarted { .. } => {}
        }
    }

    /// The event that ends the open run.
    pub fn ending(&self, outcome: Outcome, text: String, error: Option<Failure>) -> Option<Event> {
        let (input, spent) = (self.run.as_ref()?.input.id.clone(), self.spent.run);
        let (usage, cost_usd) = (spent.usage, spent.cost_usd());
        Some(Event::RunFinished(RunFinished { input, outcome, text, usage, cost_usd, error }))
    }

    /// The oldest request, but an interrupted one is continued before those that queued behind it.
    pub fn next_request(&self) -> Option<InputId> {
        let queue = || self.queue.iter().map(|(_, input)| input);
        let resumption =
            queue().find(|input| self.interruptions > 0 && input.action == Action::Continue);
        resumption.or(queue().next()).map(|input| input.id.clone())
    }

    /// The events that must be replayed before a compaction made now, to get this state back.
    pub fn still_counting(&self) -> Vec<Seq> {
        let mut events = vec![self.started];
        events.extend(self.request.iter().flat_map(|request| request.events));
        events.extend(self.run.iter().flat_map(|run| run.events));
        events.extend(self.queue.iter().map(|(seq, _)| seq));
        events.extend(self.jobs.values().map(|(seq, _)| seq));
        let choices = self.run.iter().map(|run| &run.chosen).chain([&self.chosen]);
        events.extend(choices.flatten().map(|chosen| chosen.seq));
        events.extend(self.in_use.iter().map(|(seq, _)| seq).chain(&self.title));
        events.extend(self.raised.values().map(|(seq, _)| seq));
        events.sort_unstable();
        events.dedup();
        events
    }

    fn start_run(&mut self, seq: Seq, id: &InputId) {
        let at = self.queue.iter().position(|(_, input)| input.id == *id);
        let Some((asked, input)) = at.and_then(|at| self.queue.remove(at)) else { return };
        let events = [asked, seq];
        if let Action::Message { text, images } = input.action.clone() {
            self.context.push(Message::User(Content::new(text.clone(), images.clone())));
            self.context.ends_with_request = true;
            (self.request, self.spent.request) =
                (Some(Request { events, text, images }), Spend::default());
        }
        (self.spent.run, self.is_over_budget) = Default::default();
        self.run = Some(Run { events, input, chosen: self.chosen.clone() });
    }

    fn add_reply(&mut self, reply: Reply) {
        let usage = reply.usage.unwrap_or_default();
        self.calls = reply.calls.iter().map(|call| (call.id.clone(), false)).collect();
        // Providers reject an assistant message with nothing in it.
        if !reply.text.trim().is_empty() || !reply.calls.is_empty() {
            self.context.push(Message::Assistant(reply));
            self.context.has_reply = true;
        }
        if usage.input > 0 {
            self.context.tokens = usage.input.saturating_add(usage.output);
        }
    }
}
