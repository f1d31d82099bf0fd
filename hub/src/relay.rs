//! Making model requests for a worker that has no network or no key. The worker names a provider,
//! and only the Hub knows its address and its key.

use std::{collections::BTreeMap, pin::pin};

use futures_util::StreamExt;
use simplex_models::{Client, Discovered};
use simplex_schemas::{
    event::{Failure, FailureKind, ModelChoice, ModelError},
    frame::ModelRequest,
    mask::Mask,
    provider::{Provider, Providers},
};

use crate::{Hub, plan::Copies};

const MAX_LINE_BYTES: usize = 8 << 20;

/// The providers that a session may use through the Hub: those of its worker file.
pub(crate) struct Routes {
    providers: Providers,
    clients: BTreeMap<String, Client>,
    mask: Mask,
}

impl Routes {
    pub fn of(hub: &Hub, copies: &Copies) -> Result<Self, Failure> {
        let plan = copies.plan(hub).map_err(|problem| FailureKind::Config.because(problem))?;
        let (providers, mask) = (plan.settings.providers, Mask::new(&plan.settings.secrets));
        let names = providers.all.keys().filter(|_| plan.is_relayed);
        let clients = names.map(|name| (name.clone(), Client::default())).collect();
        Ok(Self { providers, clients, mask })
    }

    pub async fn discover(&self, choice: &ModelChoice) -> Result<Discovered, Failure> {
        let (client, provider) = self.to(choice)?;
        client.discover(&provider).await.map_err(|failure| self.masked(failure))
    }

    fn to(&self, choice: &ModelChoice) -> Result<(&Client, Provider), Failure> {
        let route = self.clients.get(&choice.provider).zip(self.providers.find(choice).ok());
        route.ok_or_else(|| FailureKind::Config.because("the Hub does not relay this provider"))
    }

    fn masked(&self, Failure { kind, message }: Failure) -> Failure {
        kind.because(self.mask.apply(&message))
    }

    /// Passes the response on in whole lines. A provider may echo the key, so all of it is masked.
    pub async fn forward<Sent: Future>(
        &self,
        ModelRequest { to, body, .. }: ModelRequest,
        send: impl Fn(String) -> Sent,
    ) -> Result<(), ModelError> {
        let (client, provider) = self.to(&to)?;
        let response = client.post(&provider, &body.into()).await;
        let response =
            response.map_err(|error| ModelError { failure: self.masked(error.failure), ..error });
        let (mut response, mut pending) = (pin!(response?), Vec::new());
        // The worker's own time limits start here.
        send(String::new()).await;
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
