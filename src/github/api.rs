//! Requests to the REST API as one caller, with its timeouts, retries and rate limits.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use octocrab::{
    DefaultOctocrabBuilderConfig, NoAuth, NoSvc, NotLayerReady, Octocrab, OctocrabBuilder,
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tracing::{debug, warn};

use super::limits::{WriteLimiter, pause_for};
use crate::network::{NetworkSettings, Redirects, explain};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);

/// 100,000 items. A longer list is an error, never a short list.
const MAX_PAGES: usize = 1000;

/// Where GitHub is, and how it is paced.
#[derive(Debug, Clone)]
pub struct Options {
    /// `https://HOST/api/v3` on GitHub Enterprise Server.
    pub api_url: String,
    /// For one request, from connecting to its last byte.
    pub timeout: Duration,
    /// The steady pace of writes, after a burst.
    pub write_interval: Duration,
    /// Writes that may go out back to back.
    pub write_burst: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".to_owned(),
            timeout: Duration::from_secs(20),
            write_interval: Duration::from_secs(1),
            // With one more each second, a minute has at most 80, which is GitHub's limit, and a
            // lone plan never waits.
            write_burst: 20,
        }
    }
}

/// Why a request to GitHub failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("GitHub answered {status} to {request}: {message}")]
    Status { request: String, status: u16, message: String },
    #[error("GitHub's rate limit refused {request}: {message}")]
    Limited { request: String, message: String },
    /// The status is that of the request for a token, so it says nothing of what was asked for.
    #[error("GitHub gave the App no token for {request} ({status}: {message})")]
    NoToken { request: String, status: u16, message: String },
    /// The request may have had its effect.
    #[error("GitHub did not answer {request}: {cause}")]
    Silence { request: String, cause: String },
    #[error("GitHub's answer to {request} could not be read: {cause}")]
    Unreadable { request: String, cause: String },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether GitHub may have given up on the request as too much work. It has no one way to say so.
    pub fn is_giving_up(&self) -> bool {
        matches!(self, Self::Silence { .. } | Self::Status { status: 406 | 422 | 500.., .. })
    }

    /// Whether the trouble is GitHub's or the network's, so that waiting may end it.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Limited { .. } | Self::Silence { .. } => true,
            Self::Status { status, .. } => *status >= 500,
            Self::NoToken { status, message, .. } => {
                matches!(status, 429 | 500..) || message.contains("rate limit")
            }
            Self::Unreadable { .. } => false,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// The REST API as one caller. Routes start with `/` and may have a query; put names through
/// [`encode`]. A `POST` is sent again only where GitHub refused it for its rate limit: after any
/// other failure it may have been stored.
#[derive(Clone)]
pub struct Api {
    pub(super) crab: Octocrab,
    /// What `crab` sends its requests through.
    pub(super) http: reqwest::Client,
    /// Shared by everything that GitHub counts together.
    pub(super) limiter: Arc<WriteLimiter>,
    pub(super) options: Arc<Options>,
}

struct Response {
    request: String,
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

impl Api {
    pub fn anonymous(options: &Options) -> anyhow::Result<Self> {
        Self::new(options, Octocrab::builder())
    }

    pub fn with_token(options: &Options, token: SecretString) -> anyhow::Result<Self> {
        Self::new(options, bearing(token)?)
    }

    pub(super) fn new(options: &Options, builder: Builder) -> anyhow::Result<Self> {
        let http = NetworkSettings::from_env().client(Redirects::SameOrigin)?.build();
        let http = http.context("making a GitHub client (are CA certificates installed?)")?;
        Self::over(http, options.clone(), builder)
    }

    /// Another API on the same connections, with rate limits of its own.
    pub(super) fn beside(&self, api_url: String, token: SecretString) -> anyhow::Result<Self> {
        let options = Options { api_url, ..(*self.options).clone() };
        Self::over(self.http.clone(), options, bearing(token)?)
    }

    fn over(http: reqwest::Client, options: Options, builder: Builder) -> anyhow::Result<Self> {
        let url = options.api_url.trim_end_matches('/');
        let builder = builder.base_uri(url).with_context(|| format!("`{url}` is not a URL"))?;
        let crab = builder.build_with_reqwest(http.clone());
        Ok(Self {
            crab: crab.map_err(|error| anyhow::anyhow!(explain(&error)))?,
            http,
            limiter: Arc::new(WriteLimiter::new(options.write_interval, options.write_burst)),
            options: Arc::new(options),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        retry(|| self.send(Method::GET, route, None)).await?.json()
    }

    /// Gets a route. Returns `None` for a 404 and for nothing else.
    pub async fn find<T: DeserializeOwned>(&self, route: &str) -> Result<Option<T>> {
        or_missing(self.get(route).await)
    }

    /// Every page of a route that answers with an array.
    pub async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        self.list_while(route, |_| true).await
    }

    /// The items of [`Self::list`] up to the first that is not `wanted`.
    pub async fn list_while<T: DeserializeOwned>(
        &self,
        route: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let separator = if route.contains('?') { '&' } else { '?' };
        let mut page = format!("{route}{separator}per_page=100");
        let path = path_of(route);
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let reply = retry(|| self.send(Method::GET, &page, None)).await?;
            for item in reply.json::<Vec<T>>()? {
                if !wanted(&item) {
                    return Ok(items);
                }
                items.push(item);
            }
            // Only the link's query is taken, so the token goes to no host but the configured one.
            let Some(query) = next_query(&reply.headers) else { return Ok(items) };
            page = format!("{path}?{query}");
        }
        let cause = format!("it has more than {MAX_PAGES} pages");
        Err(Error::Unreadable { request: format!("GET {path}"), cause })
    }

    /// Posts once. Ask for [`IgnoredAny`] where the answer does not matter.
    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        self.send(Method::POST, route, Some(body)).await?.json()
    }

    pub async fn patch<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        retry(|| self.send(Method::PATCH, route, Some(body))).await?.json()
    }

    /// Sends a `POST` again after any failure, so it must do no harm if it is stored twice.
    pub(super) async fn post_until_stored(&self, route: &str, body: &Value) -> Result<()> {
        self.post_again::<IgnoredAny>(route, body).await.map(drop)
    }

    /// Posts until GitHub answers, where a repeat does no harm and the answer matters.
    pub async fn post_again<T: DeserializeOwned>(&self, route: &str, body: &Value) -> Result<T> {
        retry(|| self.post(route, body)).await
    }

    /// Sends a request within the rate limit, and again only where that limit refused it.
    async fn send(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Response> {
        let mut attempt = 1;
        loop {
            match method {
                Method::GET => self.limiter.wait_to_read().await,
                _ => self.limiter.wait_to_write().await,
            }
            let mut reply = self.exchange(&method, route, body).await?;
            if let Some(moved) = reply.moved_to(&self.options.api_url) {
                reply = self.exchange(&method, &moved, body).await?;
            }
            let pause = pause_for(reply.status, &reply.headers, &reply.body, Timestamp::now());
            if let Some(pause) = pause {
                warn!(seconds = pause.as_secs(), "Reached GitHub's rate limit: waiting {pause:?}");
                self.limiter.pause(pause);
            }
            let limited = pause.is_some() && matches!(reply.status.as_u16(), 403 | 429);
            match reply.checked() {
                Err(_) if limited && attempt < ATTEMPTS => attempt += 1,
                Err(Error::Status { request, message, .. }) if limited => {
                    return Err(Error::Limited { request, message });
                }
                result => return result,
            }
        }
    }

    async fn exchange(
        &self,
        method: &Method,
        route: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let request = format!("{method} {}", path_of(route));
        let exchange = async {
            let builder = http::Request::builder().method(method).uri(route);
            let builder = builder.header(http::header::ACCEPT, "application/vnd.github+json");
            let response = self.crab.execute(self.crab.build_request(builder, body)?).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok((status, headers, self.crab.body_to_string(response).await?))
        };
        let (status, headers, body) = self.in_time(&request, exchange).await?;
        debug!(status = status.as_u16(), "GitHub answered {request}");
        Ok(Response { request, status, headers, body })
    }

    pub(super) async fn in_time<T>(
        &self,
        request: &str,
        call: impl Future<Output = octocrab::Result<T>>,
    ) -> Result<T> {
        let (request, timeout) = (request.to_owned(), self.options.timeout);
        match tokio::time::timeout(timeout, call).await {
            Ok(Ok(value)) => Ok(value),
            // octocrab makes this error only when it asks for an installation's token.
            Ok(Err(octocrab::Error::GitHub { source, .. })) => {
                let status = source.status_code.as_u16();
                Err(Error::NoToken { request, status, message: source.message })
            }
            Ok(Err(error)) => Err(Error::Silence { request, cause: explain(&error) }),
            Err(_) => Err(Error::Silence { request, cause: format!("waited {timeout:?}") }),
        }
    }
}

type Builder = OctocrabBuilder<NoSvc, DefaultOctocrabBuilderConfig, NoAuth, NotLayerReady>;

/// octocrab panics on a token that cannot be a header.
fn bearing(token: SecretString) -> anyhow::Result<Builder> {
    let is_plain = token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic());
    anyhow::ensure!(is_plain, "GitHub's token has a space or a line break in it: remove that");
    Ok(Octocrab::builder().personal_token(token))
}

impl Response {
    /// The route that a redirect names, as after a repository was renamed. One that leads out of the
    /// API is not followed, since the token would go along.
    fn moved_to(&self, api_url: &str) -> Option<String> {
        let location = self.headers.get(http::header::LOCATION)?.to_str().ok()?;
        let route = location.strip_prefix(api_url.trim_end_matches('/'))?;
        let is_moved = matches!(self.status.as_u16(), 301 | 307 | 308);
        (is_moved && route.starts_with("/repositories/")).then(|| route.to_owned())
    }

    fn checked(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let body: Value = self.json().unwrap_or_default();
        let message = body["message"].as_str().or(self.status.canonical_reason());
        let message = message.unwrap_or("no reason given").to_owned();
        Err(Error::Status { request: self.request, status: self.status.as_u16(), message })
    }

    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let body = if self.body.is_empty() { "null" } else { &self.body };
        let request = self.request.clone();
        serde_json::from_str(body)
            .map_err(|it| Error::Unreadable { request, cause: it.to_string() })
    }
}

pub(super) async fn retry<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    for failures in 0..ATTEMPTS - 1 {
        match call().await {
            // A rate limit has been waited for already.
            Err(error @ Error::Limited { .. }) => return Err(error),
            Err(error) if error.is_outage() => warn!("Trying again: {error}"),
            result => return result,
        }
        tokio::time::sleep(FIRST_BACKOFF * 2u32.pow(failures)).await;
    }
    call().await
}

pub(super) fn or_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.status() == Some(404) => Ok(None),
        result => result.map(Some),
    }
}

/// Escapes a name for a route. A `/` stays, since branch names keep theirs.
pub fn encode(name: &str) -> String {
    let escaped: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    escaped.replace('+', "%20").replace("%2F", "/")
}

fn path_of(route: &str) -> &str {
    route.split('?').next().unwrap_or(route)
}

fn next_query(headers: &HeaderMap) -> Option<&str> {
    let links = headers.get(http::header::LINK)?.to_str().ok()?;
    let next = links.split('<').find(|link| link.contains(r#"rel="next""#))?;
    Some(next.split_once('>')?.0.split_once('?')?.1)
}
