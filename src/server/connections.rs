//! Accepting connections, under limits that keep slow and idle clients from holding the server up.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

/// Half of the usual limit on open files, so that the database, git and AWS keep theirs.
const MAX_CONNECTIONS: usize = 512;

/// When all are taken, the oldest makes room once it has had this long. Real requests take less.
const FAIR_TURN: Duration = Duration::from_secs(2);

/// From connecting to the end of the request's headers.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// For the whole exchange. It ends a client that does not read its answer.
const LIFETIME: Duration = Duration::from_mins(5);

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until it is told to stop, and then until the requests that have begun are answered.
pub async fn serve(listener: TcpListener, router: Router, stopping: &CancellationToken) {
    let mut open = OpenConnections::default();
    let accepting = async {
        loop {
            open.make_room().await;
            match listener.accept().await {
                Ok((stream, _)) => open.add(exchange(stream, router.clone(), stopping.clone())),
                Err(error) => {
                    // Most likely no file can be opened, so one is closed.
                    warn!("Could not accept a connection: {error}");
                    open.end_oldest_if_due();
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    stopping.run_until_cancelled(accepting).await;
    drop(listener);
    while open.tasks.join_next().await.is_some() {}
}

/// Answers one request. No connection is kept alive, so none is idle, and no proxy in front can
/// send a request down one that is just being closed.
async fn exchange(stream: TcpStream, router: Router, stopping: CancellationToken) {
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEAD_BYTES);
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    let served = async {
        if let Some(ended) = stopping.run_until_cancelled(connection.as_mut()).await {
            return ended;
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    };
    if let Ok(Err(error)) = timeout(LIFETIME, served).await {
        debug!("A connection ended early: {error}");
    }
}

#[derive(Default)]
struct OpenConnections {
    tasks: JoinSet<()>,
    /// The oldest first.
    by_age: VecDeque<(Instant, AbortHandle)>,
}

impl OpenConnections {
    fn add(&mut self, connection: impl Future<Output = ()> + Send + 'static) {
        self.by_age.push_back((Instant::now(), self.tasks.spawn(connection)));
    }

    /// Returns once one more connection is within the limit.
    async fn make_room(&mut self) {
        loop {
            while self.tasks.try_join_next().is_some() {}
            self.by_age.retain(|(_, task)| !task.is_finished());
            let is_full = self.by_age.len() >= MAX_CONNECTIONS;
            let Some((oldest, _)) = self.by_age.front().filter(|_| is_full) else { return };
            tokio::select! {
                () = sleep_until(*oldest + FAIR_TURN) => self.end_oldest_if_due(),
                _ = self.tasks.join_next() => {}
            }
        }
    }

    fn end_oldest_if_due(&mut self) {
        if let Some((_, task)) = self.by_age.pop_front_if(|(at, _)| at.elapsed() >= FAIR_TURN) {
            task.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use testkit::limits::{stated, stated_time};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn at_the_limit_only_a_connection_that_has_had_its_turn_makes_room() {
        let mut open = OpenConnections::default();
        for _ in 0..stated("Open connections", 512) {
            assert_eq!(open.make_room().now_or_never(), Some(()));
            open.add(std::future::pending());
        }
        open.by_age.iter_mut().for_each(|(since, _)| *since += LIFETIME);
        assert_eq!(open.make_room().now_or_never(), None);

        open.by_age[0].0 = Instant::now() - Duration::from_secs(2);
        open.make_room().await;
        assert_eq!(open.by_age.len(), 511);
        assert!(open.tasks.join_next().await.unwrap().unwrap_err().is_cancelled());
    }

    /// Sends a request after a pause, to a route that takes a while. Returns the answer's status.
    async fn status(pause: Duration, request: &str, work: Duration) -> Option<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let router = Router::new().fallback(move || sleep(work));
        tokio::spawn(exchange(listener.accept().await.unwrap().0, router, Default::default()));
        sleep(pause).await;
        client.write_all(request.as_bytes()).await.ok()?;
        let mut answer = [0; 12];
        client.read_exact(&mut answer).await.ok()?;
        Some(String::from_utf8_lossy(&answer[9..]).into_owned())
    }

    fn head(bytes: usize) -> String {
        let start = "GET / HTTP/1.1\r\nx: ";
        format!("{start}{}\r\n\r\n", "x".repeat(bytes - start.len() - 4))
    }

    #[tokio::test]
    async fn the_limit_on_the_size_of_headers() {
        let (most, none) = (stated("A request's headers", 64 << 10), Duration::ZERO);
        assert_eq!(status(none, &head(most), none).await.unwrap(), "200");
        // One that is a byte longer is refused before that byte arrives.
        assert_eq!(status(none, &head(most + 1)[..most], none).await.unwrap(), "431");
    }

    #[tokio::test]
    #[ignore = "run by scripts/check-limits"]
    async fn the_limits_on_a_connections_time() {
        let (head, none, margin) = (head(100), Duration::ZERO, Duration::from_secs(2));
        let to_send = stated_time("The time for the headers", 10);
        let in_all = stated_time("A connection", 5 * 60);
        let (early, late, quick, slow) = tokio::join!(
            status(to_send - margin, &head, none),
            status(to_send + margin, &head, none),
            status(none, &head, in_all - margin),
            status(none, &head, in_all + margin),
        );
        assert_eq!([early, quick], [Some("200".to_owned()), Some("200".to_owned())]);
        assert_eq!([late, slow], [None, None]);
    }
}
