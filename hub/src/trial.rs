//! "Test connection": trying what a file names, with no session and nothing left behind.

use std::{
    cell::Cell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{LocalBoxFuture, join_all};
use serde::Serialize;
use simplex_models::{Model, Relay, Request, Response};
use simplex_schemas::{
    config::{LaunchFile, Source, WorkerFile},
    event::{Content, FailureKind, Message, ModelError, Purpose},
    frame::Ask,
    mask::Mask,
    provider::Provider,
};
use tokio::{runtime::Handle, sync::Notify, time::timeout};

use crate::{Hub, error::Result, plan, target::Target, threads::blocking};

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Serialize)]
pub(crate) struct Outcome {
    /// A provider's, or `target`.
    name: String,
    ok: bool,
    message: String,
    ms: u64,
}

impl Outcome {
    async fn of(name: String, trial: impl Future<Output = Result<String, String>>) -> Self {
        let began = Instant::now();
        let result = timeout(PATIENCE, trial).await.unwrap_or_else(|_| {
            Err(format!("No answer in {} seconds. Check its address.", PATIENCE.as_secs()))
        });
        let (ok, ms) = (result.is_ok(), began.elapsed().as_millis() as u64);
        Self { name, ok, message: result.unwrap_or_else(|why| why), ms }
    }
}

pub(crate) async fn target(hub: &Hub, source: Source) -> Result<Vec<Outcome>> {
    let launch = LaunchFile::parse(source)?;
    launch.check_ready()?;
    plan::check_executable(hub, &launch)?;
    let trial = async { Target::test(&launch).await.map_err(|error| error.to_string()) };
    Ok(vec![Outcome::of("target".into(), trial).await])
}

/// Asks each provider's model for one word. A list of models would prove less: many servers give
/// theirs without a key.
pub(crate) async fn providers(hub: Arc<Hub>, source: Source) -> Result<Vec<Outcome>> {
    // A model client stays on one thread.
    blocking(move || {
        let settings = plan::resolve(&hub, &mut WorkerFile::parse(source)?)?;
        let mask = &Mask::new(&settings.secrets);
        let trials = settings.providers.all.into_iter().map(|(name, provider)| {
            let trial = async move { ask(provider?).await };
            Outcome::of(
                name,
                async move { trial.await.map_err(|why| mask.apply(&why).into_owned()) },
            )
        });
        Ok(Handle::current().block_on(join_all(trials)))
    })
    .await
}

/// Hangs up as soon as the reply begins.
async fn ask(provider: Provider) -> Result<String, String> {
    let model = Model::new(provider, Rc::new(NoRelay), false);
    let request = model.prepare(&Request {
        purpose: Purpose::Title,
        system: "This is a test of the connection.",
        tools: &[],
        messages: &[Message::User(Content::new(None, "Reply with OK.".into(), Vec::new()))],
        series: None,
        max_output: None,
    });
    let (begun, meter) = (Notify::new(), Cell::default());
    let mut on_delta = |_, _: &str| begun.notify_one();
    tokio::select! {
        () = begun.notified() => {}
        reply = model.send(&request, &meter, &mut on_delta) => {
            reply.map_err(|error| error.failure.message)?;
        }
    }
    Ok(format!("{} answered.", model.provider.model))
}

/// The Hub has every provider's address.
struct NoRelay;

impl Relay for NoRelay {
    fn ask(&self, _: Ask) -> LocalBoxFuture<'_, Result<Response<'_>, ModelError>> {
        Box::pin(async { Err(FailureKind::Config.because("it has no address").into()) })
    }
}
