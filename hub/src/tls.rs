//! Serving HTTPS from the certificate files that the settings name.

use std::{collections::VecDeque, fmt::Display, io, path::Path, sync::Arc, time::Duration};

use axum::serve::Listener;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use simplex_schemas::config::{HubFile, Problem};
use simplex_system::files;
use tokio::{
    task::{AbortHandle, JoinSet},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;

/// `None` if the settings ask for no TLS.
pub(crate) fn acceptor(settings: &HubFile, folder: &Path) -> Result<Option<TlsAcceptor>, Problem> {
    let Some(tls) = &settings.tls else { return Ok(None) };
    let unreadable = |key: &str, path: &Path, why: &dyn Display| {
        let message =
            format!("cannot use {}: {why}. Name a PEM file with the {key}.", path.display());
        settings.problem(&["tls", key], message)
    };
    let path = files::resolve(folder, &tls.certificate);
    let chain = CertificateDer::pem_file_iter(&path)
        .and_then(|all| all.collect::<Result<Vec<_>, _>>())
        .map_err(|error| unreadable("certificate", &path, &error))?;
    if chain.is_empty() {
        return Err(unreadable("certificate", &path, &"it holds no certificate"));
    }
    let path = files::resolve(folder, &tls.key);
    let key =
        PrivateKeyDer::from_pem_file(&path).map_err(|error| unreadable("key", &path, &error))?;
    #[expect(deprecated, reason = "the post-quantum alternative is a much larger C build")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            let message = format!("cannot be used: {error}. Name a certificate and its own key.");
            settings.problem(&["tls"], message)
        })?;
    Ok(Some(Arc::new(config).into()))
}

type Shaken<L> = (TlsStream<<L as Listener>::Io>, <L as Listener>::Addr);

/// Shakes hands with many clients at once, so that a slow one holds up nobody.
pub(crate) struct TlsListener<L: Listener> {
    plain: L,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<Shaken<L>>>,
    /// Those that began last, finished or not. An older one is given up.
    latest: VecDeque<AbortHandle>,
}

impl<L: Listener<Addr: 'static>> TlsListener<L> {
    pub fn new(plain: L, acceptor: TlsAcceptor) -> Self {
        Self { plain, acceptor, handshakes: JoinSet::new(), latest: VecDeque::new() }
    }

    fn begin(&mut self, stream: L::Io, peer: L::Addr) {
        let handshake = timeout(HANDSHAKE_PATIENCE, self.acceptor.accept(stream));
        let task = self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
        self.latest.push_back(task);
        if self.latest.len() > MAX_HANDSHAKES
            && let Some(oldest) = self.latest.pop_front()
        {
            oldest.abort();
        }
    }
}

impl<L: Listener<Addr: 'static>> Listener for TlsListener<L> {
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = self.plain.accept() => self.begin(stream, peer),
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.plain.local_addr()
    }
}
