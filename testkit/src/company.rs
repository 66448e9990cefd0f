//! A company's network on loopback: servers whose certificate comes from a private authority, and
//! a proxy that leads to those servers and nowhere else. The `openssl` program makes the keys.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::task::AbortOnDropHandle;

pub struct CompanyNetwork {
    pub proxy_url: String,
    acceptor: TlsAcceptor,
    traffic: Arc<Traffic>,
    folder: TempDir,
    tasks: Vec<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Traffic {
    /// The ports of the servers.
    ports: Mutex<Vec<u16>>,
    accepted: AtomicUsize,
    tunnelled: AtomicUsize,
}

impl CompanyNetwork {
    pub async fn start() -> Self {
        let folder = TempDir::new().expect("making a folder");
        let acceptor = acceptor(folder.path()).expect("making certificates with openssl");
        let traffic = Arc::<Traffic>::default();
        let counted = traffic.clone();
        let (port, task) = listen(move |client| tunnel(client, counted.clone())).await;
        let proxy_url = format!("http://127.0.0.1:{port}");
        Self { proxy_url, acceptor, traffic, folder, tasks: vec![task] }
    }

    /// The authority's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// Serves a plain server on loopback over TLS too. Returns that address.
    pub async fn serve(&mut self, plain_url: &str) -> String {
        let plain = plain_url.trim_start_matches("http://").to_owned();
        let (acceptor, traffic) = (self.acceptor.clone(), self.traffic.clone());
        let (port, task) = listen(move |client| {
            traffic.accepted.fetch_add(1, Ordering::SeqCst);
            let (accept, plain) = (acceptor.accept(client), plain.clone());
            async move {
                let mut client = accept.await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(plain).await?).await?;
                Ok(())
            }
        })
        .await;
        self.traffic.ports.lock().expect("the list of ports").push(port);
        self.tasks.push(task);
        format!("https://127.0.0.1:{port}")
    }

    /// How many connections came through the proxy, and how many past it, since the last call.
    pub fn take_connections(&self) -> (usize, usize) {
        let [tunnelled, accepted] = [&self.traffic.tunnelled, &self.traffic.accepted]
            .map(|count| count.swap(0, Ordering::SeqCst));
        (tunnelled, accepted.saturating_sub(tunnelled))
    }
}

async fn listen<F: Future<Output = Result<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> (u16, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("listening on loopback");
    let port = listener.local_addr().expect("reading the port").port();
    let task = tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client));
        }
    });
    (port, AbortOnDropHandle::new(task))
}

/// Answers one `CONNECT HOST:PORT`. The host is always taken to be this machine.
async fn tunnel(client: TcpStream, traffic: Arc<Traffic>) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the client left");
    }
    let target = head.strip_prefix("CONNECT ").and_then(|rest| rest.split(' ').next());
    let port: u16 = target.and_then(|it| it.rsplit(':').next()).context("no target")?.parse()?;
    ensure!(traffic.ports.lock().is_ok_and(|ports| ports.contains(&port)), "no such server");
    traffic.tunnelled.fetch_add(1, Ordering::SeqCst);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1",
    ] {
        let arguments = new.split(' ').chain(rest.split_whitespace());
        let output = Command::new("openssl").args(arguments).current_dir(folder).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let chain = vec![CertificateDer::from_pem_file(folder.join("server.pem"))?];
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key"))?;
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = config.with_single_cert(chain, key)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
