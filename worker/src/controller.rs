//! Serving a controller over frames. Controllers come and go, and the session works on.

use std::{cell::Cell, io, pin::pin, rc::Rc, time::Duration};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::{FusedFuture, ready},
};
use simplex_schemas::{
    event::{Failure, FailureKind, Outcome},
    frame::{Down, PROTOCOL, Up, Welcome},
    id::Seq,
};
use simplex_system::wire::{Reader, Writer};
use tokio::time::{sleep, timeout};

use crate::{Session, Update};

/// For a handshake, and for the last events to leave.
const PATIENCE: Duration = Duration::from_secs(10);
/// A worker that nobody configures exits after this.
const UNCLAIMED_LIMIT: Duration = Duration::from_secs(600);
const MAX_HANDSHAKES: usize = 8;

pub type Connection = (Reader<Down>, Writer<Up>);

/// Runs the session that the first controller sets up, until it is stopped, idle or `terminated`.
pub async fn serve(
    connections: impl Stream<Item = Connection>,
    terminated: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let needs_setup = Cell::new(true);
    let greetings =
        connections.map(|connection| timeout(PATIENCE, greet(connection, needs_setup.get())));
    let greeted =
        greetings.buffer_unordered(MAX_HANDSHAKES).filter_map(|g| ready(g.ok().flatten()));
    let (mut greeted, mut terminated) = (Box::pin(greeted), pin!(terminated.fuse()));
    let (mut first, Welcome { key, head, setup }) = tokio::select! {
        Some(first) = greeted.next() => first,
        () = &mut terminated => return Ok(()),
        () = sleep(UNCLAIMED_LIMIT) => return Ok(()),
    };
    needs_setup.set(false);
    let idle_ms = setup
        .as_ref()
        .map(|setup| setup.settings.idle_exit_ms)
        .map(|ms| if ms == 0 { u64::MAX } else { ms });
    let setup = setup.ok_or_else(|| FailureKind::Worker.because("The controller sent no setup."));
    let session = match setup.and_then(|setup| Session::open(*setup, &head)) {
        Ok(session) => session,
        Err(failure) => {
            drop(greeted);
            return Err(refuse(&mut first, failure).await);
        }
    };
    let mut work = pin!(session.work(idle_ms.map(Duration::from_millis)));
    let mut link = pin!(relay(&session, first, head.seq).fuse());
    let mut caught_up = None;
    let result = loop {
        tokio::select! {
            biased;
            result = &mut work => break result,
            () = &mut terminated => session.stop(Outcome::Interrupted),
            writer = &mut link => caught_up = writer.ok(),
            Some((mut connection, welcome)) = greeted.next() => {
                let stranger = FailureKind::Auth.because("This worker belongs to another Hub.");
                match if welcome.key == key { session.check_copy(&welcome.head) } else { Err(stranger) } {
                    Ok(()) => link.set(relay(&session, connection, welcome.head.seq).fuse()),
                    Err(failure) => drop(refuse(&mut connection, failure).await),
                }
            }
        }
    };
    // Whoever comes now must find no worker, and start another.
    drop(greeted);
    let farewell = async {
        let mut writer = if link.is_terminated() { caught_up? } else { link.await.ok()? };
        writer.send([result.clone().map_or_else(Up::Failed, |()| Up::Bye)]).await.ok()
    };
    let _ = timeout(PATIENCE, farewell).await;
    result
}

async fn greet(mut connection: Connection, needs_setup: bool) -> Option<(Connection, Welcome)> {
    connection.1.send([Up::Hello { protocol: PROTOCOL, needs_setup }]).await.ok()?;
    match connection.0.next().await.ok()? {
        Down::Welcome(welcome) => Some((connection, welcome)),
        Down::Input(_) | Down::Stop => None,
    }
}

async fn refuse(connection: &mut Connection, failure: Failure) -> Failure {
    let _ = timeout(PATIENCE, connection.1.send([Up::Failed(failure.clone())])).await;
    failure
}

/// Carries input down and events up. Gives the writer back once the session has closed and all of
/// its events are sent.
async fn relay(
    session: &Rc<Session>,
    connection: Connection,
    after: Seq,
) -> io::Result<Writer<Up>> {
    let (mut reader, mut writer) = connection;
    let listen = async {
        loop {
            match reader.next().await? {
                Down::Input(input) => session.accept(input),
                Down::Stop => session.stop(Outcome::Cancelled),
                Down::Welcome(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
    };
    let report = async move {
        writer.send([Up::Ready]).await?;
        let mut feed = session.follow(after);
        while let Some(update) = feed.next().await.map_err(io::Error::other)? {
            match update {
                Update::Records(records) => writer.send(records.into_iter().map(Up::Event)).await?,
                Update::Deltas(deltas) => writer.send(deltas.into_iter().map(Up::Delta)).await?,
            }
        }
        Ok(writer)
    };
    tokio::select! {
        ended = listen => ended,
        ended = report => ended,
    }
}
