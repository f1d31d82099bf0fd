//! A byte stream over a connection that carries messages, such as a WebSocket.

use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    time::timeout,
};
use tokio_util::bytes::Bytes;

pub const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// A network can drop a connection without a word, so silence is broken by an empty message.
const HEARTBEAT: Duration = Duration::from_secs(20);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// The stream, and the work that feeds it. That ends when the connection does, and closes it once
/// the stream is closed or dropped.
pub fn open(
    mut incoming: impl Stream<Item = Bytes> + Unpin,
    mut outgoing: impl Sink<Bytes> + Unpin,
) -> (DuplexStream, impl Future<Output = ()>) {
    let (near, far) = tokio::io::duplex(MAX_MESSAGE_BYTES);
    let (mut read, mut write) = tokio::io::split(far);
    let receive = async move {
        while let Ok(Some(bytes)) = timeout(SILENCE_LIMIT, incoming.next()).await {
            // With nobody left to read it, what remains to send still has to go.
            let _ = write.write_all(&bytes).await;
        }
    };
    let send = async move {
        let mut buffer = vec![0; MAX_MESSAGE_BYTES];
        loop {
            let length = match timeout(HEARTBEAT, read.read(&mut buffer)).await {
                Ok(Ok(length @ 1..)) => length,
                Ok(_) => break,
                Err(_) => 0,
            };
            if outgoing.send(Bytes::copy_from_slice(&buffer[..length])).await.is_err() {
                break;
            }
        }
        let _ = outgoing.close().await;
        // The other side's last words may still be on their way.
        tokio::time::sleep(HEARTBEAT).await;
    };
    (near, async {
        tokio::select! {
            () = receive => {}
            () = send => {}
        }
    })
}
