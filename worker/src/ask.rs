//! Asking the model: retries, live text and cancellation.

use std::time::Duration;

use simplex_models::{ModelError, Prepared};
use simplex_schemas::{
    event::{Event, FailureKind, Reply, Stream},
    settings::Retry,
};

use crate::agent::{Agent, Halt};

impl Agent<'_> {
    /// The reply's text is shown live as `text_stream`.
    pub async fn ask(
        &self,
        prepare: &dyn Fn() -> Prepared,
        text_stream: Stream,
    ) -> Result<Reply, Halt> {
        let retry = self.setup.settings.provider.retry;
        let attempts = async {
            let mut attempt = 0;
            loop {
                self.log.commit()?;
                let request = prepare();
                let error = match self.attempt(&request, &text_stream).await {
                    Ok(reply) => return Ok(reply),
                    Err(error) => error,
                };
                let delay = if error.failure.kind == FailureKind::Relay
                    || self.model.adapt(&request, &error)
                {
                    Duration::ZERO
                } else if error.can_retry() && attempt < retry.max_attempts {
                    attempt += 1;
                    backoff(retry, attempt).max(error.retry_after.unwrap_or_default())
                } else {
                    return Err(error.failure.into());
                };
                let delay_ms = delay.as_millis().try_into().unwrap_or(u64::MAX);
                self.log.append(Event::Retry { attempt, delay_ms, error: error.failure })?;
                self.log.commit()?;
                tokio::time::sleep(delay).await;
            }
        };
        self.cancel.run_until_cancelled(attempts).await.unwrap_or(Err(Halt::Cancelled))
    }

    async fn attempt(&self, request: &Prepared, text_stream: &Stream) -> Result<Reply, ModelError> {
        let (text, reasoning) =
            (self.log.streamer(text_stream.clone()), self.log.streamer(Stream::Reasoning));
        let mut show = |stream, piece: &str| match stream {
            Stream::Reasoning => reasoning(piece),
            _ => text(piece),
        };
        self.model.send(request, &mut show).await
    }
}

/// Doubles with each attempt, less up to a quarter so that workers do not retry in step.
fn backoff(retry: Retry, attempt: u32) -> Duration {
    let doubled = retry.initial_backoff_ms.saturating_mul(2_u64.saturating_pow(attempt - 1));
    let full = doubled.min(retry.max_backoff_ms);
    Duration::from_millis(full - fastrand::u64(..=full / 4))
}
