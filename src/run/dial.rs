//! A worker that was started by hand, and dials its Hub.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, future::ready, stream};
use simplex_schemas::settings::{HubEndpoint, Setup};
use simplex_system::{bridge, signals::Signals, wire};
use simplex_worker::controller::{self, Connection};
use tokio::{net::TcpStream, sync::mpsc, time::timeout};
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream,
    tungstenite::{ClientRequestBuilder, Error, Message},
};

use crate::{
    exit::{Exit, Refusal},
    screen,
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// For the last frames to leave.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

pub async fn serve(setup: Setup, hub: HubEndpoint) -> Result<Exit, Refusal> {
    let mut signals = Signals::catch()?;
    let (connected, mut connections) = mpsc::channel(1);
    let mut dialling = tokio::task::spawn_local(keep_dialling(hub, connected));
    let mut refusal = None;
    let terminated = async {
        tokio::select! {
            _ = signals.next() => {}
            ended = &mut dialling => refusal = Some(ended.ok().flatten()),
        }
    };
    let connections = stream::poll_fn(move |context| connections.poll_recv(context));
    let served = controller::serve(connections, Some(setup), terminated).await;
    match refusal {
        Some(Some(refusal)) => return Err(refusal),
        Some(None) => {}
        None => drop(timeout(CLOSE_PATIENCE, dialling).await),
    }
    Ok(served.map(|()| Exit::Completed)?)
}

/// Returns when the Hub refuses this worker, or the worker wants no more connections.
async fn keep_dialling(hub: HubEndpoint, connected: mpsc::Sender<Connection>) -> Option<Refusal> {
    let mut pause = FIRST_PAUSE;
    loop {
        let dialled = tokio::select! {
            dialled = dial(&hub) => dialled,
            () = connected.closed() => return None,
        };
        let why = match dialled {
            Ok(socket) => {
                screen::say(&format!("Connected to {}.\n", hub.url));
                carry(socket, &connected).await;
                pause = FIRST_PAUSE;
                "the connection ended".to_owned()
            }
            Err(Error::Http(response)) if is_final(response.status().as_u16()) => {
                let body = String::from_utf8_lossy(response.body().as_deref().unwrap_or_default());
                let said: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
                let said = said["error"]["message"].as_str().unwrap_or("Check `client.endpoint`.");
                return Some(Refusal::usage(format!(
                    "{} refused this worker ({}). {said}",
                    hub.url,
                    response.status()
                )));
            }
            Err(error) => error.to_string(),
        };
        if connected.is_closed() {
            return None;
        }
        let jittered = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        screen::say(&format!(
            "No Hub: {why}. Dialling again in {:.1} s.\n",
            jittered.as_secs_f64()
        ));
        let _ = timeout(jittered, connected.closed()).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// 409 means that the Hub still holds an earlier connection, which it will give up.
fn is_final(status: u16) -> bool {
    status < 500 && ![408, 409, 429].contains(&status)
}

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

async fn dial(hub: &HubEndpoint) -> Result<Socket, Error> {
    let request = ClientRequestBuilder::new(hub.url.as_str().parse()?)
        .with_header("authorization", format!("Bearer {}", hub.token))
        .with_header("simplex-protocol", simplex_schemas::frame::PROTOCOL.to_string());
    let tls = simplex_models::tls(hub.url.scheme() == "wss").map_err(std::io::Error::other)?;
    let tls = Some(Connector::Rustls(tls.into()));
    let connecting = tokio_tungstenite::connect_async_tls_with_config(request, None, true, tls);
    Ok(timeout(CONNECT_TIMEOUT, connecting).await.map_err(std::io::Error::from)??.0)
}

async fn carry(socket: Socket, connected: &mpsc::Sender<Connection>) {
    let (outgoing, incoming) = socket.split();
    let incoming = incoming.scan((), |(), message| ready(message.ok().filter(|m| !m.is_close())));
    let incoming = incoming.filter(|message| ready(message.is_binary())).map(Message::into_data);
    let (bytes, pump) = bridge::open(
        incoming,
        outgoing.with(|bytes| ready(Ok::<_, Error>(Message::Binary(bytes)))),
    );
    if connected.send(wire::open(bytes)).await.is_ok() {
        pump.await;
    }
}
