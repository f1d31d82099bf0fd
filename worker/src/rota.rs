//! After a model call fails: which provider is next, and when.

use std::time::Duration;

use simplex_schemas::{event::ModelError, provider::Retry};
use tokio::time::Instant;

/// Rather than wait longer than this, a call goes to another provider.
const BRIEF_WAIT: Duration = Duration::from_secs(60);
/// A provider that asks for a longer wait is not waited for, unless `keep_trying_ms` covers it.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A provider whose replies keep breaking is in no outage, and each attempt costs money.
const MAX_BILLED: u32 = 10;

pub(crate) struct Rota {
    /// The provider whose turn it is.
    pub at: usize,
    entries: Vec<Entry>,
    began: Instant,
}

struct Entry {
    retry: Retry,
    failures: u32,
    /// Those of them that had to be paid for.
    billed: u32,
    /// When it may be tried; `None` once it is given up.
    ready: Option<Instant>,
}

impl Rota {
    /// Each provider comes with how much longer it has asked to be left alone.
    pub fn new(
        providers: impl Iterator<Item = (Retry, Duration)>,
        at: usize,
        now: Instant,
    ) -> Self {
        let entry = |(retry, wait)| Entry {
            retry,
            failures: 0,
            billed: 0,
            ready: (wait <= LONGEST_WAIT).then(|| now + wait),
        };
        Self { at, entries: providers.map(entry).collect(), began: now }
    }

    pub fn failures(&self) -> u32 {
        self.entries[self.at].failures
    }

    /// Moves on to the next attempt, and returns the wait before it. `None` if there is none.
    pub fn after(
        &mut self,
        error: &ModelError,
        was_billed: bool,
        now: Instant,
    ) -> Option<Duration> {
        let patience = Duration::from_millis(self.entries[0].retry.keep_trying_ms);
        let patience = patience.saturating_sub(now - self.began);
        let entry = &mut self.entries[self.at];
        entry.failures += 1;
        entry.billed += u32::from(was_billed);
        let wait = backoff(entry.retry, entry.failures).max(error.retry_after.unwrap_or_default());
        let has_retries = entry.failures <= entry.retry.max_attempts;
        let is_worth_it =
            (has_retries && wait <= LONGEST_WAIT) || (wait < patience && entry.billed < MAX_BILLED);
        entry.ready = now.checked_add(wait).filter(|_| error.can_retry && is_worth_it);
        if entry.ready.is_none() || !has_retries || wait > BRIEF_WAIT {
            let ready = self.entries.iter().enumerate().filter_map(|(at, e)| Some((e.ready?, at)));
            self.at = ready.min()?.1;
        }
        Some(self.entries[self.at].ready?.saturating_duration_since(now))
    }
}

/// Doubles with each attempt, less up to a quarter so that workers do not retry in step.
fn backoff(retry: Retry, attempt: u32) -> Duration {
    let doubled = retry.initial_backoff_ms.max(1).saturating_mul(2_u64.saturating_pow(attempt - 1));
    let full = doubled.min(retry.max_backoff_ms);
    Duration::from_millis(full - fastrand::u64(..=full / 4))
}

#[cfg(test)]
mod tests {
    use simplex_schemas::{
        config::{Control, Lookup, Source, WorkerFile},
        event::FailureKind,
    };

    use super::*;

    fn shipped() -> Retry {
        let source = |text: &str| Source { name: "file".into(), text: text.into() };
        let prompt = source(include_str!("../../prompts/coding_agent.yaml"));
        let lookup = Lookup {
            variable: &|_| Some("k".into()),
            prompt: &|_| Ok(Some(prompt.clone())),
            policy: &|_| Ok(Some(source("rules: [{decision: allow, tool: plan}]"))),
        };
        let mut file =
            WorkerFile::parse(source(include_str!("../../configs/worker/default.yaml"))).unwrap();
        file.resolve(Control::Hub, &lookup).unwrap().providers.driver.retry
    }

    /// Each attempt's provider, and the second at which it is made.
    fn attempts(providers: usize, retry_after: Option<u64>) -> Vec<(usize, u64)> {
        let (began, retry_after) = (Instant::now(), retry_after.map(Duration::from_secs));
        let error = ModelError { retry_after, ..FailureKind::Server.because("down").into() };
        let (mut rota, mut now) =
            (Rota::new(vec![(shipped(), Duration::ZERO); providers].into_iter(), 0, began), began);
        let mut made = vec![(0, 0)];
        while let Some(wait) = rota.after(&error, false, now) {
            now += wait;
            made.push((rota.at, (now - began).as_secs()));
        }
        made
    }

    #[test]
    fn the_shipped_file_waits_out_a_day_and_tries_each_provider_every_two_minutes() {
        let made = attempts(2, None);
        let order: Vec<_> = made.iter().take(13).map(|(provider, _)| *provider).collect();
        assert_eq!(order, [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0]);
        for provider in 0..2 {
            let times: Vec<_> = made.iter().filter(|m| m.0 == provider).map(|m| m.1).collect();
            assert!(times.windows(2).all(|pair| pair[1] - pair[0] <= 121));
            assert!((86_400 - 121..86_400).contains(times.last().unwrap()));
        }
    }

    #[test]
    fn a_wait_of_hours_is_kept_but_fallbacks_go_first_and_one_of_weeks_is_not() {
        assert_eq!(attempts(1, Some(18_000))[..3], [(0, 0), (0, 18_000), (0, 36_000)]);
        assert_eq!(attempts(2, Some(18_000))[..3], [(0, 0), (1, 0), (0, 18_000)]);
        assert_eq!(attempts(2, Some(16 * 86_400)), [(0, 0), (1, 0)]);
    }
}
