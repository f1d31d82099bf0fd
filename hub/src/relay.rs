//! Making model requests for a worker that has no network or no key. The worker names a provider,
//! and only the Hub knows its address and its key.

use std::pin::pin;

use futures_util::StreamExt;
use simplex_models::{Client, ModelError};
use simplex_schemas::{
    event::FailureKind,
    frame::{Down, ModelPart, ModelRequest},
    mask::Mask,
    settings::Wire,
};
use tokio::sync::{mpsc, watch};

use crate::{Hub, plan::Copies};

const MAX_LINE_BYTES: usize = 8 << 20;

/// Serves the latest request. A new one, or `None`, calls off the one before. Never returns.
pub(crate) async fn serve<T>(
    hub: &Hub,
    copies: &Copies,
    mut requests: watch::Receiver<Option<ModelRequest>>,
    frames: mpsc::Sender<Down>,
) -> T {
    // It is built for the first request's key. A worker whose key is refused exits, and so ends this.
    let client = Client::default();
    loop {
        let request = requests.borrow_and_update().clone();
        let answer = async {
            if let Some(ModelRequest { id, provider, body }) = request {
                let send = |part| frames.send(Down::Model { id, part });
                let lines = |lines| send(ModelPart::Lines(lines));
                let _ = send(forward(hub, copies, &client, &provider, body, lines).await).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            never = answer => return never,
            Ok(()) = requests.changed() => {}
        }
    }
}

/// Passes the response on in whole lines, and returns how it ended.
async fn forward<Sent: Future>(
    hub: &Hub,
    copies: &Copies,
    client: &Client,
    provider: &str,
    body: String,
    send: impl Fn(String) -> Sent,
) -> ModelPart {
    let mut mask = Mask::default();
    let forwarded = async {
        let plan = copies.plan(hub).map_err(|problem| FailureKind::Config.because(problem))?;
        let settings = plan.settings;
        mask = Mask::new(&settings.secrets);
        let address = match settings.provider.wire {
            Wire::Chat(endpoint) if plan.is_relayed && provider == settings.provider.name => {
                endpoint.address
            }
            _ => None,
        };
        let address = address
            .ok_or_else(|| FailureKind::Config.because("the Hub does not relay this provider"))?;
        let (mut response, mut pending) =
            (pin!(client.post(&address, &body.into()).await?), Vec::new());
        let text = |bytes: &[u8]| mask.apply(&String::from_utf8_lossy(bytes)).into_owned();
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
    };
    match forwarded.await {
        Ok(()) => ModelPart::End,
        Err(ModelError { failure, retry_after }) => ModelPart::Failed {
            failure: failure.kind.because(mask.apply(&failure.message)),
            retry_after_ms: retry_after
                .map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX)),
        },
    }
}
