//! What a log amounts to. Live and restored sessions get here by the same fold, which is why a
//! restart changes no byte of the model's context.

use std::collections::{BTreeMap, VecDeque};

use simplex_models::Message;
use simplex_schemas::{
    event::{
        Action, Compacted, Event, Failure, FailureKind, Input, Outcome, Reply, RunFinished,
        ToolSpec, ToolStatus, Usage,
    },
    id::{ApprovalId, CallId, InputId, JobId, Seq},
};

/// An estimate that errs high for prose and code. Reported usage corrects it at each reply.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes as u64 / 3 + 4
}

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
}

/// What the model is sent. Between two `prompt` events it only grows.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Context {
    /// The `prompt` event.
    pub since: Seq,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub messages: Vec<Message>,
    pub tokens: u64,
    pub has_reply: bool,
    /// The last message is the open request itself.
    pub ends_with_request: bool,
    /// The provider refused the last run, perhaps for something in these messages.
    pub was_rejected: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    /// Its `input` and `run_started` events.
    pub events: [Seq; 2],
    pub input: Input,
    pub usage: Usage,
}

impl Run {
    pub fn ending(&self, outcome: Outcome, text: String, error: Option<Failure>) -> Event {
        let (input, usage) = (self.input.id.clone(), self.usage);
        Event::RunFinished(RunFinished { input, outcome, text, usage, error })
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    events: [Seq; 2],
    pub text: String,
}

impl Context {
    fn push(&mut self, message: Message) {
        self.tokens = self.tokens.saturating_add(tokens_in(size(&message)));
        self.messages.push(message);
        self.ends_with_request = false;
    }
}

pub(crate) fn size(message: &Message) -> usize {
    match message {
        Message::User(text) | Message::Tool { text, .. } => text.len(),
        Message::Assistant(Reply { text, reasoning, calls, .. }) => {
            let calls = calls.iter().map(|call| call.name.len() + call.arguments.len());
            text.len() + reasoning.len() + calls.sum::<usize>()
        }
    }
}

pub(crate) fn prompt_tokens(system: &str, tools: &[ToolSpec]) -> u64 {
    let tools = tools.iter().map(|tool| tool.description.len() + tool.parameters.len());
    tokens_in(system.len() + tools.sum::<usize>())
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
        match event {
            Event::SessionStarted { role, .. } => {
                *self = Self { started: seq, role, ..Self::default() }
            }
            Event::Prompt { system, runtime, tools } => {
                let context = &mut self.context;
                context.tokens += prompt_tokens(&system, &tools);
                (context.since, context.system, context.tools) = (seq, system, tools);
                self.runtime = runtime;
            }
            Event::RuntimeChanged { runtime, text } => {
                self.runtime = runtime;
                self.context.push(Message::User(text));
            }
            Event::Note { text } => self.context.push(Message::User(text)),
            Event::Input(input) if input.action.is_request() => self.queue.push_back((seq, input)),
            Event::RunStarted { input } => self.start_run(seq, &input),
            Event::Reply(reply) => self.add_reply(reply),
            Event::ApprovalRequested(approval) => self.approval = Some(approval.id),
            Event::ApprovalResolved { .. } => self.approval = None,
            Event::ToolStarted { call } => {
                self.calls.iter_mut().for_each(|(id, has_started)| *has_started |= *id == call);
            }
            Event::ToolResult { call, text, .. } => {
                self.calls.retain(|(id, _)| *id != call);
                self.context.push(Message::Tool { call, text });
            }
            Event::JobStarted { job, command } => drop(self.jobs.insert(job, (seq, command))),
            Event::JobEnded { job, .. } => drop(self.jobs.remove(&job)),
            Event::Compacted(Compacted { summary, resume, run_usage, .. }) => {
                self.summary = Some((seq, summary));
                self.context = Context::default();
                resume.into_iter().for_each(|text| self.context.push(Message::User(text)));
                self.run.iter_mut().for_each(|run| run.usage = run_usage);
            }
            Event::Summarised { usage } => self.spend(usage),
            Event::RunFinished(finished) => {
                self.context.was_rejected =
                    finished.error.is_some_and(|error| error.kind == FailureKind::InvalidRequest);
                let was_answering =
                    self.run.take().is_some_and(|run| run.input.action != Action::Compact);
                self.request.take_if(|_| was_answering && finished.outcome == Outcome::Completed);
            }
            Event::Input(_)
            | Event::Rebuilt
            | Event::Retry { .. }
            | Event::CompactionStarted { .. } => {}
        }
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
        events.sort_unstable();
        events.dedup();
        events
    }

    fn start_run(&mut self, seq: Seq, id: &InputId) {
        let at = self.queue.iter().position(|(_, input)| input.id == *id);
        let Some((asked, input)) = at.and_then(|at| self.queue.remove(at)) else { return };
        let events = [asked, seq];
        if let Action::Message { text } = &input.action {
            self.context.push(Message::User(text.clone()));
            self.context.ends_with_request = true;
            self.request = Some(Request { events, text: text.clone() });
        }
        self.run = Some(Run { events, input, usage: Usage::default() });
    }

    fn spend(&mut self, usage: Option<Usage>) {
        self.run.iter_mut().for_each(|run| run.usage = run.usage + usage.unwrap_or_default());
    }

    fn add_reply(&mut self, reply: Reply) {
        self.spend(reply.usage);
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
