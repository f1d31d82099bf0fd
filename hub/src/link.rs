//! One connection to a worker. What arrives is checked before it is stored or shown.

use std::{io, time::Duration};

use simplex_schemas::{
    event::{Failure, FailureKind},
    frame::{Down, PROTOCOL, Up, Welcome},
    record::Head,
};
use simplex_system::wire::{Reader, Writer};
use tokio::time::{sleep, timeout};

use crate::{
    Hub,
    error::HubError,
    registry::{Phase, SessionKey},
    supervisor::Slot,
    target::Connection,
};

const HELLO_PATIENCE: Duration = Duration::from_secs(30);
/// Events that have already arrived share a transaction, up to this size.
const BATCH_BYTES: usize = 1 << 20;

/// How a connection ended.
pub(crate) enum End {
    /// By the worker's choice, or because the Hub gave up waiting for it to stop.
    Left,
    Lost,
    Failed(Failure),
    /// The fault is the Hub's own, and the worker goes on.
    Hub(HubError),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::InvalidData { broke_protocol(error) } else { Self::Lost }
    }
}

impl From<HubError> for End {
    fn from(error: HubError) -> Self {
        Self::Hub(error)
    }
}

fn broke_protocol(how: impl std::fmt::Display) -> End {
    End::Failed(FailureKind::Worker.because(format!("The worker broke the protocol: {how}.")))
}

/// Reads the worker's first frame, and returns whether it needs its setup.
pub(crate) async fn hello((reader, _): &mut Connection) -> Result<bool, End> {
    match timeout(HELLO_PATIENCE, reader.next()).await.map_err(|_| End::Lost)?? {
        Up::Hello { protocol: PROTOCOL, needs_setup } => Ok(needs_setup),
        Up::Hello { protocol, .. } => Err(End::Failed(FailureKind::Worker.because(format!(
            "The worker speaks protocol {protocol}, and the Hub {PROTOCOL}. Stop the session, and \
             use one version of Simplex for both."
        )))),
        _ => Err(broke_protocol("it did not say hello")),
    }
}

pub(crate) struct Link<'a> {
    pub hub: &'a Hub,
    pub key: SessionKey,
    pub slot: &'a Slot,
    pub stop_timeout: Duration,
}

impl Link<'_> {
    pub async fn serve(&self, connection: Connection, welcome: Welcome) -> End {
        let ended = tokio::select! {
            ended = self.converse(connection, welcome) => ended,
            ended = self.overdue() => ended,
        };
        ended.err().unwrap_or(End::Left)
    }

    async fn converse(
        &self,
        (mut reader, mut writer): Connection,
        welcome: Welcome,
    ) -> Result<(), End> {
        let head = welcome.head.clone();
        writer.send([Down::Welcome(welcome)]).await?;
        match reader.next().await? {
            Up::Ready => {}
            Up::Failed(failure) => return Err(End::Failed(failure)),
            _ => return Err(broke_protocol("it did not answer the welcome")),
        }
        let deliver = async {
            // A failed write is left for the reader to notice, after the worker's last frames.
            match self.deliver(&mut writer).await {
                Err(End::Lost) => std::future::pending().await,
                delivered => delivered,
            }
        };
        tokio::select! {
            ended = self.receive(&mut reader, head) => ended,
            ended = deliver => ended,
        }
    }

    async fn deliver(&self, writer: &mut Writer<Down>) -> Result<(), End> {
        let (mut sent, mut wakes) = (0, self.slot.wakes.subscribe());
        loop {
            let mail = self.hub.registry.mail(self.key, sent).await?;
            match (mail.phase, mail.next) {
                (Phase::Stopping | Phase::Removing, _) => {
                    writer.send([Down::Stop]).await?;
                    return std::future::pending().await;
                }
                (_, Some((number, input))) => {
                    writer.send([Down::Input(input)]).await?;
                    sent = number;
                }
                (Phase::Starting, None) => {
                    self.hub.registry.advance(self.key, Phase::Starting, Phase::Awake).await?
                }
                (_, None) => drop(wakes.changed().await),
            }
        }
    }

    /// Returns once the worker has had its time to stop. Apart from `deliver`, whose writes a
    /// stuck worker can block.
    async fn overdue(&self) -> Result<(), End> {
        let mut wakes = self.slot.wakes.subscribe();
        while !self.hub.registry.phase(self.key).await?.is_ending() {
            let _ = wakes.changed().await;
        }
        sleep(self.stop_timeout).await;
        Ok(())
    }

    async fn receive(&self, reader: &mut Reader<Up>, mut head: Head) -> Result<(), End> {
        loop {
            let mut frame = Some(reader.next().await);
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(Ok(Up::Event(record))) = frame.take_if(|f| matches!(f, Ok(Up::Event(_))))
            {
                let entry =
                    record.verify(&head).and_then(|()| record.entry()).map_err(broke_protocol)?;
                head = record.envelope.head();
                bytes += record.size();
                batch.push((record, entry));
                frame = if bytes < BATCH_BYTES { reader.next_now() } else { None };
            }
            if !batch.is_empty() {
                let entries = self.hub.registry.copy(self.key, batch).await?;
                self.slot
                    .live
                    .send_modify(|live| entries.iter().for_each(|e| live.advance(e.seq, &e.event)));
            }
            match frame.transpose()? {
                None | Some(Up::Event(_)) => {}
                Some(Up::Delta(delta)) => self.slot.live.send_modify(|live| live.push(delta)),
                Some(Up::Bye) => return Ok(()),
                Some(Up::Failed(failure)) => return Err(End::Failed(failure)),
                Some(Up::Hello { .. } | Up::Ready) => return Err(broke_protocol("it began again")),
            }
        }
    }
}
