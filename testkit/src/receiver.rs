//! A receiver of notifications on loopback, which a test can make slow, broken or busy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::world::until;

/// The part of the address that must reach no log or database.
pub const SECRET_PATH: &str = "T000/B000/secret-of-the-address";

/// How the receiver answers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Accepting,
    /// It takes the request, and never answers.
    Hanging,
    Failing(u16),
    /// It answers 429, and asks for a pause of this many seconds.
    Throttling(u64),
    /// It answers 302, to a page that any `GET` finds.
    Redirecting,
}

/// One request, and how it was answered.
#[derive(Debug, Clone)]
pub struct Received {
    pub headers: HeaderMap,
    pub body: String,
    pub json: Value,
    pub mood: Mood,
    pub at: Instant,
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<(Mood, Vec<Received>)>>);

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, (Mood, Vec<Received>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A stand-in for Slack's incoming webhook, or for someone's own.
pub struct Receiver {
    pub url: String,
    inbox: Inbox,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    pub async fn start(mood: Mood) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listening");
        let url = format!("http://{}/{SECRET_PATH}", listener.local_addr().expect("an address"));
        let inbox = Inbox(Arc::new(Mutex::new((mood, Vec::new()))));
        let routes = Router::new().route(&format!("/{SECRET_PATH}"), post(receive));
        let routes = routes.fallback(async || "elsewhere").with_state(inbox.clone());
        let _server =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
        Self { url, inbox, _server }
    }

    pub fn set_mood(&self, mood: Mood) {
        self.inbox.lock().0 = mood;
    }

    /// The requests that were answered in this mood, oldest first.
    pub fn received(&self, mood: Mood) -> Vec<Received> {
        self.inbox.lock().1.iter().filter(|it| it.mood == mood).cloned().collect()
    }

    /// Waits until that many requests were answered in this mood, and returns all that were.
    pub async fn wait_for(&self, mood: Mood, count: usize) -> Vec<Received> {
        let what = format!("the receiver has had {count} requests while {mood:?}");
        until(&what, async || self.received(mood).len() >= count).await;
        self.received(mood)
    }
}

async fn receive(State(inbox): State<Inbox>, headers: HeaderMap, body: String) -> Response {
    let is_json = headers.get("content-type").is_some_and(|it| it == "application/json");
    let Some(json) = serde_json::from_str(&body).ok().filter(|_| is_json) else {
        return (StatusCode::BAD_REQUEST, "invalid_payload").into_response();
    };
    let mood = inbox.lock().0;
    inbox.lock().1.push(Received { headers, body, json, mood, at: Instant::now() });
    match mood {
        Mood::Accepting => "ok".into_response(),
        Mood::Hanging => std::future::pending().await,
        Mood::Failing(status) => StatusCode::from_u16(status).expect("a status").into_response(),
        Mood::Throttling(seconds) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
        }
        Mood::Redirecting => (StatusCode::FOUND, [("location", "/login")]).into_response(),
    }
}
