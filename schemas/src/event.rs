//! What a session's log can hold. These types are a stored format and part of the API.

use std::{fmt, ops::Add};

use serde::{Deserialize, Serialize};

use crate::id::{ApprovalId, CallId, InputId, JobId, Seq, SessionId};

/// The longest message that a user can send.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Begins a conversation. `role` is kept for all of it, whatever the prompt file becomes.
    SessionStarted {
        session: SessionId,
        role: String,
    },
    /// What every request starts with, until the next compaction. `runtime` is the part of
    /// `system` that describes the worker's surroundings.
    Prompt {
        system: String,
        runtime: String,
        tools: Vec<ToolSpec>,
    },
    /// The surroundings changed. The model reads `text`, since the prompt cannot change.
    RuntimeChanged {
        runtime: String,
        text: String,
    },
    /// A message from the worker to the model.
    Note {
        text: String,
    },
    Input(Input),
    /// Work begins on the oldest input that is a request.
    RunStarted {
        input: InputId,
    },
    Reply(Reply),
    /// A model call failed and will be repeated. Text that it streamed is void.
    Retry {
        attempt: u32,
        delay_ms: u64,
        error: Failure,
    },
    ApprovalRequested(Approval),
    ApprovalResolved {
        id: ApprovalId,
        decision: Decision,
        by: Decider,
    },
    /// Committed before the call runs.
    ToolStarted {
        call: CallId,
    },
    ToolResult {
        call: CallId,
        status: ToolStatus,
        text: String,
    },
    /// A command went on after its call returned.
    JobStarted {
        job: JobId,
        command: String,
    },
    JobEnded {
        job: JobId,
        status: String,
    },
    CompactionStarted {
        trigger: Trigger,
    },
    /// The model has answered a request for a summary, well or not.
    Summarised {
        usage: Option<Usage>,
    },
    Compacted(Compacted),
    RunFinished(RunFinished),
    /// The Hub made its copy the session's log, and raised the epoch. Recent work may be missing.
    Rebuilt,
}

/// Anything that a user sends. An id is acted on once, however often it arrives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub id: InputId,
    #[serde(flatten)]
    pub action: Action,
}

impl From<Action> for Input {
    fn from(action: Action) -> Self {
        Self { id: InputId::random(), action }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Message {
        text: String,
    },
    Continue,
    Compact,
    /// Names its request, so that one which comes late hits nothing else.
    Cancel {
        request: InputId,
    },
    StopJobs,
    Decision {
        approval: ApprovalId,
        decision: Decision,
    },
}

impl Action {
    /// A message, or why `text` cannot be one.
    pub fn message(text: String) -> Result<Self, &'static str> {
        if text.trim().is_empty() {
            Err("The message is empty.")
        } else if text.len() > MAX_MESSAGE_BYTES {
            Err("The message is over the limit of 1 MiB. Put it in a file for the agent to read.")
        } else {
            Ok(Self::Message { text })
        }
    }

    /// Requests queue for a run of their own. Other actions apply at once.
    pub fn is_request(&self) -> bool {
        match self {
            Self::Message { .. } | Self::Continue | Self::Compact => true,
            Self::Cancel { .. } | Self::StopJobs | Self::Decision { .. } => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema, as text so that it is sent the same way every time.
    pub parameters: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub provider: String,
    pub model: String,
    pub text: String,
    pub reasoning: String,
    /// Whether the provider expects `reasoning` back in later requests.
    pub return_reasoning: bool,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: CallId,
    pub name: String,
    /// As the model wrote them, so not always JSON.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    End,
    ToolCalls,
    Length,
    /// The model declined, and `text` says so.
    Refusal,
    /// The provider cut the reply off.
    Filtered,
    Cancelled,
}

/// Tokens. `input` includes `cached`, and `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cached: self.cached.saturating_add(other.cached),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub call: CallId,
    pub tool: String,
    pub arguments: String,
    /// Why the gate asks.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    User,
    Timeout,
    /// The run ended first.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Ok,
    Error,
    Denied,
    Cancelled,
    /// The worker died while the call ran.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Manual,
    Threshold,
    ExchangeCap,
    Overflow,
}

/// Replaces the conversation so far. A worker restores a session from `kept`, this event and
/// what follows it, so restoring costs the same at any length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compacted {
    pub trigger: Trigger,
    /// All of it, as in `memory.md`.
    pub summary: String,
    /// The message that carries the live request over, if there is one.
    pub resume: Option<String>,
    /// Earlier events that still count.
    pub kept: Vec<Seq>,
    pub tokens_before: u64,
    pub tokens_after: u64,
    /// What the run has used so far.
    pub run_usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFinished {
    pub input: InputId,
    pub outcome: Outcome,
    pub text: String,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Failed,
    Cancelled,
    Interrupted,
    Limit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Auth,
    ContextOverflow,
    RateLimit,
    Quota,
    Overloaded,
    InvalidRequest,
    Server,
    Network,
    Compaction,
    Limit,
    Config,
    Storage,
    /// The worker could not be started, or it ended in mid-run.
    Worker,
    /// The container or host cannot be reached or used.
    Target,
    /// The Hub went away while it was making a model request for the worker.
    Relay,
}

impl FailureKind {
    pub fn because(self, message: impl fmt::Display) -> Failure {
        Failure { kind: self, message: message.to_string() }
    }
}

/// Text on its way to becoming an event. It is shown live and never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    #[serde(flatten)]
    pub stream: Stream,
    /// `text` replaces what the stream has shown, instead of adding to it.
    pub start: bool,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stream", rename_all = "snake_case")]
pub enum Stream {
    Text,
    Reasoning,
    Summary,
    Output { call: CallId },
}

impl Event {
    /// Whether this event completes or voids what `stream` has shown.
    pub fn ends(&self, stream: &Stream) -> bool {
        match (self, stream) {
            (Self::ToolResult { call, .. }, Stream::Output { call: running }) => call == running,
            (
                Self::Reply(_)
                | Self::Retry { .. }
                | Self::CompactionStarted { .. }
                | Self::Summarised { .. }
                | Self::RunFinished(_),
                _,
            ) => true,
            _ => false,
        }
    }
}
