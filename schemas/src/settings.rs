//! A checked configuration with everything looked up: what a worker runs on.
//!
//! It holds secrets, so it has no `Debug` and is never written to a file.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use crate::id::SessionId;

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub session: SessionId,
    pub settings: Settings,
    pub approval: ApprovalMode,
    pub workspace: PathBuf,
    /// The session's folder. Without one, the log is in memory.
    pub directory: Option<PathBuf>,
    /// Folders that hold credentials, beyond the usual ones. Reading them asks.
    pub private: Vec<PathBuf>,
    /// Commands get the worker's whole environment, and not only the usual variables.
    pub keeps_env: bool,
    /// How the worker before this one ended, if that is known and was not by choice.
    pub last_exit: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub provider: Provider,
    pub prompts: Prompts,
    pub max_exchanges: u32,
    /// In tokens. `None` turns automatic compaction off.
    pub compact_threshold: Option<u64>,
    pub max_auto_compactions: u32,
    pub idle_exit_ms: u64,
    pub resume_after_crash: bool,
    pub hints: Vec<String>,
    /// Variables for commands, beyond the usual ones.
    pub command_env: BTreeMap<String, String>,
    /// Whether anyone can be asked for an approval.
    pub can_ask: bool,
    pub approval_timeout_ms: Option<u64>,
    pub storage: Storage,
    pub secrets: Vec<String>,
}

impl Settings {
    /// Removes all that only the Hub needs when it makes the model requests.
    pub fn leave_key_with_hub(&mut self) {
        self.secrets.clear();
        if let Wire::Chat(endpoint) = &mut self.provider.wire {
            endpoint.address = None;
        }
    }
}

/// Where a worker that is started by hand finds its Hub.
pub struct HubEndpoint {
    pub url: Url,
    pub token: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Provider {
    pub name: String,
    pub model: String,
    pub context_window: Option<u64>,
    pub retry: Retry,
    pub wire: Wire,
    /// Added to the message of a network failure.
    pub if_unreachable: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Wire {
    Chat(Box<ChatEndpoint>),
    Demo,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub url: Url,
    /// Later ones replace earlier ones of the same name.
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChatEndpoint {
    /// `None` if the controller makes the requests.
    pub address: Option<Address>,
    /// Goes into each request's body as it is.
    pub options: Map<String, Value>,
    /// Every turn that called tools must carry `reasoning_content`, even an empty one.
    pub demands_reasoning: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct Retry {
    /// Retries after the first attempt.
    pub max_attempts: u32,
    pub initial_backoff_ms: u64,
    pub max_backoff_ms: u64,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_attempts: 3, initial_backoff_ms: 500, max_backoff_ms: 120_000 }
    }
}

/// Rendered prompt files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prompts {
    pub role: String,
    pub compact: String,
    pub auto_compact: String,
    pub resume: String,
}

/// What goes where in the session's folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Storage {
    pub state: PathBuf,
    pub memory: PathBuf,
    pub max_archives: usize,
    pub restore: Restore,
    /// `None` takes whichever is there.
    pub backend: Option<Backend>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Sqlite,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restore {
    #[default]
    IfPresent,
    /// Begin a new conversation. Earlier ones stay in the log.
    Never,
}

/// The answer to the gate's questions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    #[default]
    Ask,
    Approve,
    Deny,
}

impl FromStr for ApprovalMode {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}
