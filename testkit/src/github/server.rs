//! From a socket to a route: faults, credentials, permissions, the rate limit and the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit};
use axum::http::request::Parts;
use axum::serve::ListenerExt;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::auth::{Caller, Grant};
use super::call::{Answer, Call, OrNotFound, Reply};
use super::routes::{self, Needs, Route};
use super::state::{Request, State};
use super::{Hub, hooks, smart_http};
use crate::faults::{self, Refusal, Side};

pub(super) const FORBIDDEN: &str = "Resource not accessible by integration";

pub(super) async fn run(hub: Arc<Hub>, listener: std::net::TcpListener) {
    listener.set_nonblocking(true).expect("setting up the socket");
    let listener = tokio::net::TcpListener::from_std(listener).expect("setting up the socket");
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let router = Router::new().fallback(handle).layer(DefaultBodyLimit::max(100 << 20));
    let serving = axum::serve(listener, router.with_state(hub.clone()));
    let (served, ()) = tokio::join!(serving, hooks::deliver(hub));
    served.expect("serving the stand-in");
}

pub(super) struct Incoming {
    pub head: Parts,
    pub body: Bytes,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    fn query(&self) -> BTreeMap<String, String> {
        form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect()
    }

    fn fields(&self) -> Value {
        if self.header("content-type").is_some_and(|kind| kind.contains("form-urlencoded")) {
            form_urlencoded::parse(&self.body).into_owned().collect()
        } else {
            serde_json::from_slice(&self.body).unwrap_or_default()
        }
    }
}

type Found = (&'static Route, BTreeMap<&'static str, String>);

async fn handle(extract::State(hub): extract::State<Arc<Hub>>, head: Parts, body: Bytes) -> Reply {
    let incoming = Incoming { head, body };
    let (method, path) = (incoming.head.method.as_str(), incoming.head.uri.path());
    let by_id = path.contains("/repositories/");
    let by_name = by_id.then(|| hub.state().path_by_name(path, hub.api_prefix)).flatten();
    let found = routes::find(method, by_name.as_deref().unwrap_or(path), hub.api_prefix);
    let wants_page = incoming.header("accept").is_some_and(|it| it.starts_with("text/html"));
    let site = (wants_page && found.is_none()).then(|| hub.state().site.clone()).flatten();
    if let Some(site) = site {
        return Reply::redirect(&site);
    }
    let operation = match &found {
        Some((route, _)) => route.operation,
        None if path.contains(".git/") => "git",
        None => "",
    };
    let text =
        format!("{method} {} {}", incoming.head.uri, String::from_utf8_lossy(&incoming.body));
    let seen = faults::Request { side: Side::GitHub, name: operation.to_owned(), text };
    let faults = hub.faults.clone();
    let effect = async move {
        tokio::task::spawn_blocking(move || serve(&hub, &incoming, operation, found)).await
    };
    match faults.serve(seen, effect).await {
        Ok(Ok(reply)) => reply,
        Ok(Err(panic)) => Reply::error(500, panic),
        Err(Refusal::Throttled) => {
            Reply::error(403, "You have exceeded a secondary rate limit.").header("retry-after", 1)
        }
        Err(Refusal::Denied) => Reply::error(403, FORBIDDEN),
        Err(Refusal::ServerError) => Reply::error(502, "Server Error"),
    }
}

fn serve(hub: &Hub, incoming: &Incoming, operation: &'static str, found: Option<Found>) -> Reply {
    let answer = match found {
        Some(found) => serve_route(&mut hub.state(), incoming, found),
        None if operation == "git" => smart_http::serve(hub, incoming),
        None => Err(Reply::not_found()),
    };
    let reply = answer.unwrap_or_else(|refusal| refusal);
    let path = incoming.head.uri.path();
    let mut state = hub.state();
    state.requests.push(Request {
        method: incoming.head.method.to_string(),
        path: path.strip_prefix(hub.api_prefix).unwrap_or(path).to_owned(),
        query: incoming.query(),
        operation,
        body: incoming.fields(),
        status: reply.status,
        reply: reply.json.clone(),
    });
    let grant = match state.authenticate(incoming.header("authorization")) {
        Ok(Caller::Token(grant)) => Some(grant),
        _ => None,
    };
    let limit = state.limit_of(grant.as_ref());
    reply
        .header("x-ratelimit-limit", limit.hourly)
        .header("x-ratelimit-remaining", limit.remaining)
        .header("x-ratelimit-reset", limit.reset.as_second())
}

fn serve_route(state: &mut State, incoming: &Incoming, (route, params): Found) -> Answer {
    let repo = match (params.get("owner"), params.get("repo")) {
        (Some(owner), Some(name)) => {
            let (name, Parts { method, uri, .. }) = (format!("{owner}/{name}"), &incoming.head);
            if let Some(moved) = state.redirect(&name, method.as_str(), &uri.to_string()) {
                return Err(moved);
            }
            state.find_repo(&name).or_not_found()?
        }
        _ => String::new(),
    };
    let grant = admit(state, incoming, route, &repo)?;
    let call = Call {
        url: Url::parse(&format!("{}{}", state.web_url, incoming.head.uri))
            .map_err(Reply::invalid)?,
        params,
        query: incoming.query(),
        body: incoming.fields(),
        accept: incoming.header("accept").unwrap_or_default().to_owned(),
        has_credentials: incoming.header("authorization").is_some(),
        writes: incoming.head.method != "GET",
        repo,
        grant,
    };
    if !incoming.body.is_empty() && call.body.is_null() {
        return Err(Reply::error(400, "Problems parsing JSON"));
    }
    state.on_replica(route.operation, &call.repo, |state| (route.handler)(state, &call))
}

/// Checks that the caller may use the route, and returns its token's rights.
fn admit(
    state: &mut State,
    incoming: &Incoming,
    route: &Route,
    repo: &str,
) -> Result<Option<Grant>, Reply> {
    if matches!(route.needs, Needs::Browser) {
        return Ok(None);
    }
    if incoming.header("user-agent").is_none() {
        return Err(Reply::error(
            403,
            "Request forbidden by administrative rules. Please make sure your request has a User-Agent header",
        ));
    }
    let caller = state
        .authenticate(incoming.header("authorization"))
        .map_err(|message| Reply::error(401, message))?;
    let write = incoming.head.method != "GET";
    match (route.needs, caller) {
        (Needs::Nothing, _) | (Needs::App, Caller::App) => Ok(None),
        (Needs::Token(any_of), Caller::Token(grant)) => {
            if !repo.is_empty() && !grant.repos.iter().any(|granted| granted == repo) {
                Err(Reply::not_found())
            } else if !any_of.is_empty()
                && !any_of.iter().any(|permission| grant.allows(permission, write))
            {
                Err(Reply::error(403, FORBIDDEN))
            } else if !state.limit_of(Some(&grant)).admit() {
                Err(Reply::error(403, "API rate limit exceeded for installation"))
            } else {
                Ok(Some(grant))
            }
        }
        _ => Err(Reply::error(401, "Requires authentication")),
    }
}
