//! Making model requests for a worker that has no network or no key. The worker names a provider,
//! and only the Hub knows its address and its key.

use std::{pin::pin, sync::OnceLock};

use futures_util::StreamExt;
use simplex_models::{Client, ModelError};
use simplex_schemas::{
    event::{Failure, FailureKind},
    frame::{Down, ModelPart, ModelRequest},
    mask::Mask,
    settings::{Address, Wire},
};
use tokio::sync::{mpsc, watch};

use crate::{Hub, plan::Copies};

const MAX_LINE_BYTES: usize = 8 << 20;

/// The one provider that a session may use through the Hub.
struct Route {
    provider: String,
    address: Address,
    mask: Mask,
    client: Client,
}

/// Serves the latest request. A new one, or `None`, calls off the one before. Never returns.
pub(crate) async fn serve<T>(
    hub: &Hub,
    copies: &Copies,
    mut requests: watch::Receiver<Option<ModelRequest>>,
    frames: mpsc::Sender<Down>,
) -> T {
    // A worker whose key is refused exits, so a corrected key is looked up for the next one.
    let known = OnceLock::new();
    let route = || match known.get() {
        Some(route) => Ok(route),
        None => Route::of(hub, copies).map(|route| known.get_or_init(|| route)),
    };
    loop {
        let request = requests.borrow_and_update().clone();
        let answer = async {
            if let Some(ModelRequest { id, provider, body, .. }) = request {
                let send = |part| frames.send(Down::Model { id, part });
                let lines = |lines| send(ModelPart::Lines(lines));
                let forwarded = async { route()?.forward(&provider, body, lines).await }.await;
                let _ = send(forwarded.map_or_else(failed, |()| ModelPart::End)).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            never = answer => return never,
            Ok(()) = requests.changed() => {}
        }
    }
}

fn failed(ModelError { failure, retry_after }: ModelError) -> ModelPart {
    let retry_after_ms = retry_after.map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX));
    ModelPart::Failed { failure, retry_after_ms }
}

fn not_relayed() -> Failure {
    FailureKind::Config.because("the Hub does not relay this provider")
}

impl Route {
    fn of(hub: &Hub, copies: &Copies) -> Result<Self, Failure> {
        let plan = copies.plan(hub).map_err(|problem| FailureKind::Config.because(problem))?;
        let (provider, mask) = (plan.settings.provider, Mask::new(&plan.settings.secrets));
        let address = match provider.wire {
            Wire::Chat(endpoint) if plan.is_relayed => endpoint.address,
            _ => None,
        };
        let address = address.ok_or_else(not_relayed)?;
        Ok(Self { provider: provider.name, address, mask, client: Client::default() })
    }

    /// Passes the response on in whole lines. A provider may echo the key, so all of it is masked.
    async fn forward<Sent: Future>(
        &self,
        provider: &str,
        body: String,
        send: impl Fn(String) -> Sent,
    ) -> Result<(), ModelError> {
        if provider != self.provider {
            return Err(not_relayed().into());
        }
        let response = self.client.post(&self.address, &body.into()).await.map_err(|mut error| {
            error.failure.message = self.mask.apply(&error.failure.message).into_owned();
            error
        });
        let (mut response, mut pending) = (pin!(response?), Vec::new());
        let text = |bytes: &[u8]| self.mask.apply(&String::from_utf8_lossy(bytes)).into_owned();
        while let Some(piece) = response.next().await.transpose()? {
            let whole =
                piece.iter().rposition(|&byte| byte == b'\n').map(|at| pending.len() + at + 1);
            pending.extend(piece);
            if let Some(whole) = whole {
                let lines = text(pending.drain(..whole).as_slice());
                send(lines).await;
            } else if pending.len() > MAX_LINE_BYTES {
                return Err(FailureKind::Limit.because("the reply is over the size limit").into());
            }
        }
        send(text(&pending)).await;
        Ok(())
    }
}
