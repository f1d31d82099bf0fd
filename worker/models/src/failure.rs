//! What a provider's error means, and what the user can do about it.

use std::time::Duration;

use serde_json::Value;
use simplex_schemas::{
    event::{FailureKind, ModelError},
    provider::Provider,
    text,
};

/// How providers say that a request does not fit, in lower case.
const OVERFLOW: [&str; 17] = [
    "exceeds the context length",
    "request too large for",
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

const NO_CREDIT: [&str; 9] = [
    "insufficient_quota",
    "insufficient balance",
    "credit balance is too low",
    "billing_error",
    "api usage limits",
    "monthly spend limit",
    "arrearage",
    // GLM's, which come as 429: no balance, and an expired plan.
    "\"1113\"",
    "\"1309\"",
];

/// Some providers answer a bad key with 400.
const BAD_KEY: [&str; 4] =
    ["api_key_invalid", "incorrect api key", "invalid_api_key", "authentication_error"];

/// Some servers report what is wrong with a request as their own failure.
const BAD_REQUEST: [&str; 5] =
    ["invalid_request", "invalid_prompt", "invalid_image", "roles must alternate", "image input"];

/// `status` is 200 for an error inside a stream, whose body then has to tell.
pub(crate) fn classify(status: u16, body: &str) -> ModelError {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let parsed = parsed.get(0).unwrap_or(&parsed);
    let error = parsed.get("error").unwrap_or(parsed);
    let said = [&error["message"], error, &parsed["detail"]].into_iter().find_map(Value::as_str);
    let stated = ["status_code", "code"].iter().find_map(|key| error[key].as_u64());
    let code = match (status, stated) {
        (200, Some(code @ 400..600)) => code as u16,
        _ => status,
    };
    let is_reply =
        ["choices", "content", "output", "candidates"].iter().any(|key| parsed.get(key).is_some());
    if code == 200 && said.is_none() && is_reply {
        return FailureKind::InvalidRequest.because("the server did not stream its reply").into();
    }
    // OpenRouter passes the real complaint on beside its own.
    let said = [said.or(Some(body)), error["metadata"]["raw"].as_str()].into_iter().flatten();
    let said = text::one_line(&said.collect::<Vec<_>>().join(": "), 1000);
    let message = if status == 200 { said } else { format!("HTTP {status}: {said}") };
    let details = error["details"].as_array().into_iter().flatten();
    let mut delays = details.filter_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
    let retry_after =
        delays.find_map(|delay| Duration::try_from_secs_f64(delay.parse().ok()?).ok());
    ModelError { retry_after, ..kind(code, &body.to_lowercase()).because(message).into() }
}

fn kind(code: u16, body: &str) -> FailureKind {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
    match code {
        // Qwen has OpenAI's word for no credit, and means tokens a minute.
        429 if mentions(&["#token-limit", "allocated quota"]) => FailureKind::RateLimit,
        _ if code == 402 || mentions(&NO_CREDIT) => FailureKind::Quota,
        401 | 403 => FailureKind::Auth,
        200 | 400 if mentions(&BAD_KEY) => FailureKind::Auth,
        // No wait helps a request that is larger than a minute's allowance.
        429 if !mentions(&["request too large for"]) => FailureKind::RateLimit,
        _ if code == 413 || mentions(&OVERFLOW) => FailureKind::ContextOverflow,
        200 if mentions(&["rate_limit", "too_many_requests"]) => FailureKind::RateLimit,
        200 | 500.. if code == 529 || mentions(&["overloaded", "high demand"]) => {
            FailureKind::Overloaded
        }
        200 | 500 if mentions(&BAD_REQUEST) => FailureKind::InvalidRequest,
        200 | 408 | 409 | 499.. => FailureKind::Server,
        _ => FailureKind::InvalidRequest,
    }
}

/// The window that a complaint of overflow names, if it does.
pub fn stated_window(complaint: &str) -> Option<u64> {
    let leads = [
        "context length is ",
        "prompt length is ",
        " > ",
        "tokens allowed (",
        "should be [1, ",
        "context size (",
        "model with ",
        "input length of ",
        "window of ",
        "limit of ",
        "limit is ",
    ];
    let complaint = complaint.to_lowercase();
    leads.iter().find_map(|lead| {
        let number = complaint
            .split_once(lead)?
            .1
            .split(|c: char| !c.is_ascii_digit() && c != ',')
            .next()?;
        number.replace(',', "").parse().ok().filter(|&tokens| tokens >= 1024)
    })
}

/// Names the provider, and adds the remedy.
pub(crate) fn explain(mut error: ModelError, provider: &Provider) -> ModelError {
    let remedy = match error.failure.kind {
        FailureKind::Auth => " Check its `api_key`.",
        FailureKind::Quota => " Add credit to the account, then continue.",
        FailureKind::InvalidRequest => " Check its `endpoint`, `model` and `config`.",
        FailureKind::Network if error.failure.message.starts_with("cannot reach") => {
            &provider.if_unreachable
        }
        _ => "",
    };
    let said = error.failure.message.trim_end_matches(['.', ':', ' ']);
    error.failure.message = format!("Provider `{}`: {said}.{remedy}", provider.name);
    error
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_window_is_told_from_the_other_numbers_in_a_complaint() {
        for (complaint, window) in [
            ("HTTP 400: prompt is too long: 3333404 tokens > 200000 maximum", Some(200_000)),
            ("maximum context length is 8,192 tokens. However, you requested 9000", Some(8192)),
            (
                "The input token count (9999) exceeds the maximum number of tokens allowed (4096).",
                Some(4096),
            ),
            ("Range of input length should be [1, 30720]", Some(30_720)),
            ("request (6031 tokens) exceeds the available context size (4096 tokens)", Some(4096)),
            ("prompt too long; exceeded max context length by 1119046 tokens", None),
        ] {
            assert_eq!(super::stated_window(complaint), window, "{complaint}");
        }
    }
}
