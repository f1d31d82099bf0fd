//! Model requests that go through the controller. One is open at a time, and it waits for as long
//! as there is no controller.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use simplex_models::{ModelError, Relay, Response};
use simplex_schemas::{
    event::{Failure, FailureKind},
    frame::{ModelPart, ModelRequest, Up},
};
use tokio::sync::{Notify, mpsc};

const WAITING_PARTS: usize = 64;

#[derive(Default)]
pub(crate) struct Uplink {
    last_id: Cell<u64>,
    unsent: RefCell<Option<Up>>,
    has_unsent: Notify,
    /// The body of the last request on this connection.
    previous: RefCell<String>,
    answer: RefCell<Option<mpsc::Sender<ModelPart>>>,
}

impl Uplink {
    /// The next frame for the controller. Safe to cancel.
    pub async fn next(&self) -> Up {
        loop {
            if let Some(mut frame) = self.unsent.take() {
                if let Up::Model(Some(request)) = &mut frame {
                    request.shorten(&mut self.previous.borrow_mut());
                }
                return frame;
            }
            self.has_unsent.notified().await;
        }
    }

    pub async fn receive(&self, id: u64, part: ModelPart) {
        let answer = self.answer.borrow().clone().filter(|_| id == self.last_id.get());
        if let Some(answer) = answer {
            let _ = answer.send(part).await;
        }
    }

    /// A request that went out on the lost connection will get no more of its answer.
    pub fn disconnect(&self) {
        self.previous.take();
        if !matches!(*self.unsent.borrow(), Some(Up::Model(Some(_)))) {
            self.answer.take();
        }
    }

    fn send(&self, request: Option<ModelRequest>) {
        self.unsent.replace(Some(Up::Model(request)));
        self.has_unsent.notify_one();
    }
}

/// Calls the request off when dropped.
struct Open<'a>(&'a Uplink, mpsc::Receiver<ModelPart>);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.send(None);
    }
}

impl Open<'_> {
    async fn next(&mut self) -> Result<Option<String>, ModelError> {
        match self.1.recv().await {
            Some(ModelPart::Lines(lines)) => Ok(Some(lines)),
            Some(ModelPart::End) => Ok(None),
            Some(ModelPart::Failed { failure, retry_after_ms }) => {
                Err(ModelError { failure, retry_after: retry_after_ms.map(Duration::from_millis) })
            }
            None => Err(FailureKind::Relay.because("the connection to the Hub was lost").into()),
        }
    }
}

impl Relay for Uplink {
    fn post(
        &self,
        provider: &str,
        body: String,
    ) -> LocalBoxFuture<'_, Result<Response<'_>, ModelError>> {
        let (answer, parts) = mpsc::channel(WAITING_PARTS);
        self.last_id.update(|id| id + 1);
        self.answer.replace(Some(answer));
        self.send(Some(ModelRequest {
            id: self.last_id.get(),
            provider: provider.into(),
            shared: 0,
            body,
        }));
        let mut open = Open(self, parts);
        async move {
            let first = open.next().await?;
            let rest = stream::try_unfold(open, async |mut open| -> Result<_, Failure> {
                Ok(open.next().await.map_err(|error| error.failure)?.map(|lines| (lines, open)))
            });
            Ok(stream::iter(first.map(Ok))
                .chain(rest)
                .map(|lines| lines.map(Into::into))
                .boxed_local())
        }
        .boxed_local()
    }
}
