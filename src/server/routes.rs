//! The routes for machines: GitHub's webhook, the probes and the metrics.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use futures::TryStreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tracing::{debug, error, warn};

use super::Service;
use super::intake::IntakeResult;
use super::readiness::Readiness;
use crate::github::{Event, is_signed};

/// GitHub sends nothing larger.
const MAX_BODY: usize = 25 << 20;

/// A body is held before its signature can be checked. Few real ones pass this size. What they send
/// beyond it comes out of [`SHARED_BYTES`], so that strangers can neither fill the memory nor keep
/// an ordinary webhook out.
const OWN_BYTES: usize = 128 << 10;
static SHARED_BYTES: Semaphore = Semaphore::const_new(3 * MAX_BODY);

/// GitHub has stopped waiting by then.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub fn router(service: &Arc<Service>) -> Router {
    let readiness = Arc::new(Readiness::default());
    Router::new()
        .route("/webhook", post(webhook))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(move |service| ready(service, readiness)))
        .route("/metrics", get(metrics))
        .with_state(service.clone())
}

/// Why a webhook was not accepted: the status, the name in the metrics, and the advice.
struct ErrorReply(StatusCode, &'static str, String);

fn unsigned() -> ErrorReply {
    ErrorReply(StatusCode::UNAUTHORIZED, "unsigned", "check the App's webhook secret".into())
}

fn too_large() -> ErrorReply {
    ErrorReply(StatusCode::PAYLOAD_TOO_LARGE, "too-large", "the limit is 25 MiB".into())
}

fn busy() -> ErrorReply {
    ErrorReply(StatusCode::SERVICE_UNAVAILABLE, "busy", "it will be fetched later".into())
}

fn malformed(why: impl Into<String>) -> ErrorReply {
    ErrorReply(StatusCode::BAD_REQUEST, "malformed", why.into())
}

/// The answer's text shows in the App's list of deliveries on GitHub.
async fn webhook(State(service): State<Arc<Service>>, request: Request) -> (StatusCode, String) {
    let started = Instant::now();
    let (status, result, detail) = match receive(&service, request).await {
        Ok(receipt) => (StatusCode::ACCEPTED, receipt.into(), String::new()),
        Err(ErrorReply(status, result, advice)) => (status, result, format!(": {advice}")),
    };
    service.metrics.webhook(result, started.elapsed());
    (status, format!("{result}{detail}\n"))
}

async fn receive(service: &Service, request: Request) -> Result<IntakeResult, ErrorReply> {
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let signature = header("x-hub-signature-256").ok_or_else(unsigned)?;
    let (body, room) = read_in_time(body).await?;
    if !is_signed(&body, signature, &service.settings.github.webhook_secrets) {
        warn!("Refused a webhook: its signature does not match the webhook secret");
        return Err(unsigned());
    }

    let required = |name| {
        let value = header(name).filter(|value| (1..=100).contains(&value.len()));
        value.ok_or_else(|| malformed(format!("there is no valid `{name}` header")))
    };
    let (delivery, name) = (required("x-github-delivery")?, required("x-github-event")?);
    let event = Event::parse(name, &payload(&body)).map_err(|error| {
        warn!(delivery, "Refused delivery {delivery}: {error:#}");
        malformed(format!("{error:#}"))
    })?;
    // Many requests may be waiting for the disk.
    drop((body, room));
    debug!(delivery, "Received a `{name}` event");
    service.accept(delivery, event.map(Into::into)).await.map_err(|error| {
        error!(delivery, "Could not accept delivery {delivery}: {error:#}");
        ErrorReply(StatusCode::SERVICE_UNAVAILABLE, "not-stored", "it will be fetched later".into())
    })
}

async fn read_in_time(body: Body) -> Result<(Vec<u8>, SemaphorePermit<'static>), ErrorReply> {
    let late = |_| malformed("the body came too slowly: the limit is 10 seconds");
    timeout(BODY_TIMEOUT, read(body)).await.map_err(late)?
}

/// Reads a body, and returns it with the room that it takes. Only bytes that have arrived take any.
async fn read(body: Body) -> Result<(Vec<u8>, SemaphorePermit<'static>), ErrorReply> {
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    let take = |bytes: usize| SHARED_BYTES.try_acquire_many(bytes as u32).map_err(|_| busy());
    let (mut chunks, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), take(0)?);
    while let Some(chunk) =
        chunks.try_next().await.map_err(|_| malformed("the body is cut short"))?
    {
        let size = bytes.len() + chunk.len();
        if size > MAX_BODY {
            return Err(too_large());
        }
        room.merge(take(size.saturating_sub(OWN_BYTES) - room.num_permits())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, room))
}

/// A hook whose content type is `form` wraps its JSON in a field.
fn payload(body: &[u8]) -> Cow<'_, [u8]> {
    let field = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next());
    field.flatten().map_or(body.into(), |(_, json)| json.into_owned().into_bytes().into())
}

/// GitHub and AWS are left out: without them the server can still store events for later.
async fn ready(
    State(service): State<Arc<Service>>,
    readiness: Arc<Readiness>,
) -> (StatusCode, &'static str) {
    if service.stopping.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n");
    }
    match timeout(PROBE_TIMEOUT, readiness.can_store(&service.store)).await {
        Ok(true) => (StatusCode::OK, "ready\n"),
        Ok(false) => (StatusCode::SERVICE_UNAVAILABLE, "the database cannot store events\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

async fn metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    let backlog = timeout(PROBE_TIMEOUT, service.store.backlog()).await.ok().and_then(Result::ok);
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    (content_type, service.metrics.render(backlog.as_ref()))
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};
    use testkit::limits::{cuts, holds, stated_time};

    use super::*;

    fn said(ErrorReply(status, _, advice): ErrorReply) -> String {
        format!("{status}: {advice}")
    }

    fn room(body: Body) -> Result<SemaphorePermit<'static>, String> {
        read(body).now_or_never().unwrap().map(|(_, room)| room).map_err(said)
    }

    #[test]
    fn the_limits_on_the_size_of_bodies() {
        let declared = |bytes| room(vec![0u8; bytes].into());
        let chunked =
            |bytes| room(Body::from_stream(stream::iter([std::io::Result::Ok(vec![0u8; bytes])])));
        holds("A webhook's body", 25 << 20, "413…the limit is 25 MiB", declared);
        holds("A webhook's body", 25 << 20, "413…the limit is 25 MiB", chunked);
        cuts("A body that always has room", 128 << 10, |bytes| {
            declared(bytes).unwrap().num_permits()
        });

        let held = [20 << 20; 3].map(|bytes| declared(bytes + (128 << 10)).unwrap());
        holds("The room that bodies share", 75 << 20, "503…fetched later", |bytes| {
            declared(bytes - (60 << 20) + (128 << 10))
        });
        drop(held);
    }

    #[tokio::test]
    #[ignore = "run by scripts/check-limits"]
    async fn the_limit_on_the_time_for_a_body() {
        let after = async |pause| {
            let chunk = tokio::time::sleep(pause).map(|()| std::io::Result::Ok("{}"));
            read_in_time(Body::from_stream(stream::once(chunk))).await.map(drop).map_err(said)
        };
        let (most, margin) = (stated_time("The time for the body", 10), Duration::from_secs(2));
        let (early, late) = tokio::join!(after(most - margin), after(most + margin));
        let refusal = "400 Bad Request: the body came too slowly: the limit is 10 seconds";
        assert_eq!((early, late), (Ok(()), Err(refusal.to_owned())));
    }
}
