//! A web server that is also a proxy for every host, so that no test leaves the machine.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone)]
pub struct Web {
    pub port: u16,
    pub url: String,
    /// In PEM, for the hosts that it speaks TLS as.
    pub certificate: String,
    tls: Arc<ServerConfig>,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Web {
    pub fn start() -> Self {
        let (tls, certificate) = self_signed(&["index.crates.io", "static.crates.io"]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let web = Self {
            port,
            url: format!("http://127.0.0.1:{port}"),
            certificate,
            tls,
            files: Arc::default(),
            seen: Arc::default(),
        };
        let server = web.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve(&mut stream));
            }
        });
        web
    }

    /// For a worker's or a Hub's environment.
    pub fn as_proxy(&self) -> [(&str, &str); 3] {
        [("HTTP_PROXY", &self.url), ("HTTPS_PROXY", &self.url), ("NO_PROXY", "127.0.0.1")]
    }

    pub fn offer(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.into(), content.into());
    }

    /// Each request's method and target.
    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }

    fn serve(&self, stream: &mut dyn Duplex) -> io::Result<()> {
        let lines = BufReader::new(&mut *stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
            return Ok(());
        };
        self.seen.lock().unwrap().push(request.into());
        if request.starts_with("CONNECT") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            return match request.ends_with(":443") {
                true => self.serve(&mut StreamOwned::new(
                    ServerConnection::new(self.tls.clone()).unwrap(),
                    stream,
                )),
                false => self.serve(stream),
            };
        }
        let body =
            self.files.lock().unwrap().get(&request[4..]).cloned().unwrap_or("hello\n".into());
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )?;
        stream.write_all(&body).and_then(|()| stream.flush())
    }
}

/// Also returns the certificate, as PEM.
pub fn self_signed(hosts: &[&str]) -> (Arc<ServerConfig>, String) {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let made = rcgen::generate_simple_self_signed(hosts).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(super::crypto());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (config.with_single_cert(vec![made.cert.der().clone()], key).unwrap().into(), made.cert.pem())
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}
