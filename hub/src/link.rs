//! One connection to a worker. What arrives is checked before it is stored or shown.

use std::{io, time::Duration};

use simplex_schemas::{
    event::{Event, Failure, FailureKind},
    frame::{Ask, Down, PROTOCOL, Up, Welcome},
    record::Head,
};
use simplex_system::wire::{Reader, Writer};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    Hub,
    asks::{self, Asked},
    error::HubError,
    plan::Copies,
    registry::{Phase, SessionKey},
    supervisor::Slot,
    target::Connection,
};

const HELLO_PATIENCE: Duration = Duration::from_secs(30);
/// Events that have already arrived share a transaction, up to this size.
const BATCH_BYTES: usize = 1 << 20;
const WAITING_ANSWERS: usize = 16;

/// How a connection ended.
pub(crate) enum End {
    /// By the worker's choice, or because the Hub gave up waiting for it to stop.
    Left,
    Lost,
    /// The target does not answer, or is down.
    Unreachable(Failure),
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

/// Reads the worker's first frame, and returns whether it has yet to open its session.
pub(crate) async fn hello((reader, _): &mut Connection) -> Result<bool, End> {
    match timeout(HELLO_PATIENCE, reader.next()).await.map_err(|_| End::Lost)?? {
        Up::Hello { protocol: PROTOCOL, is_new } => Ok(is_new),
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
    pub copies: &'a Copies,
}

impl Link<'_> {
    pub async fn serve(&self, connection: Connection, welcome: Welcome) -> End {
        self.converse(connection, welcome).await.err().unwrap_or(End::Left)
    }

    async fn converse(
        &self,
        (mut reader, mut writer): Connection,
        welcome: Welcome,
    ) -> Result<(), End> {
        let (head, edits_follow) = (welcome.head.clone(), welcome.edits_follow);
        // A worker that hangs up during the welcome may have said why.
        if let Err(End::Hub(error)) = self.welcome(&mut writer, welcome).await {
            return Err(error.into());
        }
        match reader.next().await? {
            Up::Ready => {}
            Up::Failed(failure) => return Err(End::Failed(failure)),
            _ => return Err(broke_protocol("it did not answer the welcome")),
        }
        let ((requests, requested), (relayed, answers)) =
            (mpsc::channel(WAITING_ANSWERS), mpsc::channel(WAITING_ANSWERS));
        let deliver = async {
            // A failed write is left for the reader to notice, after the worker's last frames.
            match self.deliver(&mut writer, answers, edits_follow).await {
                Err(End::Lost) => std::future::pending().await,
                delivered => delivered,
            }
        };
        tokio::select! {
            ended = self.receive(&mut reader, head, &requests, &relayed) => ended,
            never = asks::serve(self, requested, relayed.clone()) => never,
            ended = deliver => ended,
        }
    }

    async fn welcome(&self, writer: &mut Writer<Down>, welcome: Welcome) -> Result<(), End> {
        let (mut sent, last) = (0, if welcome.log_follows { welcome.head.seq } else { 0 });
        writer.send([Down::Welcome(welcome)]).await?;
        while sent < last {
            let page = self.hub.registry.records(self.key, sent).await?;
            sent = page.last().map_or(last, |record| record.envelope.seq);
            writer.send(page.into_iter().map(Down::Event)).await?;
        }
        Ok(())
    }

    async fn deliver(
        &self,
        writer: &mut Writer<Down>,
        mut answers: mpsc::Receiver<Down>,
        mut is_held: bool,
    ) -> Result<(), End> {
        // No work begins before the Hub knows for good that the session has a log.
        let _ = self.slot.live.subscribe().wait_for(|live| live.head() > 0).await;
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
                (_, None) if is_held => {
                    writer.send([Down::CaughtUp]).await?;
                    is_held = false;
                }
                (phase @ (Phase::Starting | Phase::Unreachable), None) => {
                    self.hub.registry.advance(self.key, phase, Phase::Awake).await?;
                }
                (_, None) => loop {
                    tokio::select! {
                        biased;
                        _ = wakes.changed() => break,
                        Some(answer) = answers.recv() => writer.send([answer]).await?,
                    }
                },
            }
        }
    }

    async fn receive(
        &self,
        reader: &mut Reader<Up>,
        mut head: Head,
        requests: &mpsc::Sender<Asked>,
        replies: &mpsc::Sender<Down>,
    ) -> Result<(), End> {
        let mut last_body = String::new();
        loop {
            let mut frame = Some(reader.next().await);
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(Ok(Up::Event(record))) = frame.take_if(|f| matches!(f, Ok(Up::Event(_))))
            {
                let entry =
                    record.verify(&head).and_then(|()| record.entry()).map_err(broke_protocol)?;
                if record.envelope.epoch != head.epoch {
                    return Err(broke_protocol("only the Hub raises the epoch"));
                }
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
                if let Some(last) = entries.iter().rfind(|e| matches!(e.event, Event::Compacted(_)))
                {
                    // If there is no room for it, the next one covers it.
                    let _ = replies.try_send(Down::Stored(last.seq));
                }
            }
            match frame.transpose()? {
                None | Some(Up::Event(_)) => {}
                Some(Up::Delta(delta)) => self.slot.live.send_modify(|live| live.push(delta)),
                Some(Up::Ask { id, mut ask }) => {
                    if let Ask::Model(request) = ask {
                        let made_up =
                            || broke_protocol("a model request is too long, or builds on none");
                        ask = Ask::Model(request.restore(&mut last_body).ok_or_else(made_up)?);
                    }
                    let _ = requests.send((id, Some(ask))).await;
                }
                Some(Up::CallOff { id }) => drop(requests.send((id, None)).await),
                Some(Up::Bye) => return Ok(()),
                Some(Up::Failed(failure)) => return Err(End::Failed(failure)),
                Some(Up::Hello { .. } | Up::Ready) => return Err(broke_protocol("it began again")),
            }
        }
    }
}
