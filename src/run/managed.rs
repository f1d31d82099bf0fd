//! A worker that the manager started: its controllers connect to the socket that it inherits.

use futures_util::{FutureExt, stream};
use simplex_system::{signals::Signals, socket, wire};
use simplex_worker::controller;

use crate::exit::{Exit, Refusal};

pub async fn serve() -> Result<Exit, Refusal> {
    let mut signals = Signals::catch()?;
    let listener = socket::inherit()
        .map_err(|_| Refusal::usage("Use `simplex manage start` to start a managed worker."))?;
    let connections = stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => return Some((wire::open(stream), listener)),
                // Out of descriptors, most likely. Giving up would cut the Hub off for good.
                Err(_) => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
            }
        }
    });
    controller::serve(connections, None, signals.next().map(|_| ())).await?;
    Ok(Exit::Completed)
}
