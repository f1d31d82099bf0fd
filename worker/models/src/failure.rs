//! What a provider's error means, and what the user can do about it.

use serde_json::Value;
use simplex_schemas::{
    event::{Failure, FailureKind},
    settings::Provider,
    text,
};

use crate::ModelError;

/// How providers say that a request does not fit, in lower case.
const OVERFLOW: [&str; 15] = [
    "exceeds the maximum number of tokens",
    "exceed context limit",
    "context_length_exceeded",
    "maximum context length",
    "maximum prompt length",
    "maximum allowed input length",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "range of input length should be",
    "prompt too long",
    "prompt is too long",
    "prompt exceeds max length",
    "more than max tokens allowed",
    "reduce the length of the messages",
];

const NO_CREDIT: [&str; 2] = ["insufficient_quota", "insufficient balance"];

/// `status` is 200 for an error inside a stream, whose body then has to tell.
pub(crate) fn classify(status: u16, body: &str) -> Failure {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let error = parsed.get("error").unwrap_or(&parsed);
    let said = [&error["message"], error, &parsed["detail"]].into_iter().find_map(Value::as_str);
    let stated = ["status_code", "code"].iter().find_map(|key| error[key].as_u64());
    let code = match (status, stated) {
        (200, Some(code @ 400..600)) => code as u16,
        _ => status,
    };
    let lower = body.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let kind = match code {
        200 if said.is_none() && parsed.get("choices").is_some() => {
            return FailureKind::InvalidRequest.because("the server did not stream its reply");
        }
        401 | 403 => FailureKind::Auth,
        _ if code == 402 || mentions(&NO_CREDIT) => FailureKind::Quota,
        429 => FailureKind::RateLimit,
        _ if code == 413 || mentions(&OVERFLOW) => FailureKind::ContextOverflow,
        200 | 500.. if code == 529 || mentions(&["overloaded"]) => FailureKind::Overloaded,
        // llama.cpp reports a template's complaint as its own failure.
        200 | 500 if mentions(&["invalid_request", "roles must alternate"]) => {
            FailureKind::InvalidRequest
        }
        200 | 408 | 409 | 500.. => FailureKind::Server,
        _ => FailureKind::InvalidRequest,
    };
    let said = text::one_line(said.unwrap_or(body), 1000);
    kind.because(if status == 200 { said } else { format!("HTTP {status}: {said}") })
}

pub(crate) fn is_about_roles(Failure { kind, message }: &Failure) -> bool {
    let (message, words) =
        (message.to_lowercase(), ["role", "alternat", "successive", "consecutive"]);
    *kind == FailureKind::InvalidRequest && words.iter().any(|word| message.contains(word))
}

/// Names the provider, and adds the remedy.
pub(crate) fn explain(mut error: ModelError, provider: &Provider) -> ModelError {
    let remedy = match error.failure.kind {
        FailureKind::Auth => " Check its `api_key`.",
        FailureKind::Quota => " Add credit to the account, then continue.",
        FailureKind::InvalidRequest => " Check its `endpoint`, `model` and `config`.",
        FailureKind::Network => &provider.if_unreachable,
        _ => "",
    };
    let said = error.failure.message.trim_end_matches(['.', ':', ' ']);
    error.failure.message = format!("Provider `{}`: {said}.{remedy}", provider.name);
    error
}
