//! Signing in by GitHub. A session holds who the person is, and no token.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Web;
use super::cookies::Cookie;
use super::page::{self, Frame, Trouble};
use crate::github::User;

const SESSION: Cookie = Cookie { name: "stackgate_session", life: Duration::from_hours(8) };
const ATTEMPT: Cookie = Cookie { name: "stackgate_sign_in", life: Duration::from_mins(10) };

/// Leaves a cookie well inside the 4,096 bytes that browsers keep.
const DESTINATION_BYTES: usize = 1000;

/// Ties GitHub's answer to the browser that asked.
#[derive(Serialize, Deserialize)]
struct SignInAttempt {
    state: String,
    verifier: String,
    to: String,
}

/// Someone who is signed in. Anyone else is sent to do so.
pub struct Visitor(pub User);

impl FromRequestParts<Arc<Web>> for Visitor {
    type Rejection = Redirect;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Redirect> {
        web.user(&parts.headers).map(Self).ok_or_else(|| {
            let here = parts.uri.path_and_query().map_or("/", |it| it.as_str());
            let to: String = url::form_urlencoded::byte_serialize(here.as_bytes()).collect();
            Redirect::to(&format!("{}/auth/sign-in?to={to}", web.root))
        })
    }
}

impl Web {
    pub(super) fn user(&self, headers: &HeaderMap) -> Option<User> {
        self.cookies.get(&SESSION, headers, Timestamp::now())
    }
}

#[derive(askama::Template)]
#[template(path = "web/home.html")]
struct Home {
    frame: Frame,
}

pub async fn home(State(web): State<Arc<Web>>, headers: HeaderMap) -> Response {
    page::html(&Home { frame: web.frame(web.user(&headers).as_ref()) })
}

/// The query that begins a sign-in, with the page to return to.
#[derive(Deserialize)]
pub struct Start {
    #[serde(default)]
    to: String,
}

pub async fn start(State(web): State<Arc<Web>>, Query(Start { to }): Query<Start>) -> Response {
    let random = || BASE64.encode(rand::random::<[u8; 32]>());
    // It is only ever put after the public URL, so a leading slash keeps it on this site.
    let is_ours = to.starts_with('/')
        && to.len() <= DESTINATION_BYTES
        && to.bytes().all(|byte| byte.is_ascii_graphic());
    let to = if is_ours { to } else { "/".to_owned() };
    let attempt = SignInAttempt { state: random(), verifier: random(), to };
    let challenge = BASE64.encode(Sha256::digest(&attempt.verifier));
    let cookie = web.cookies.set(&ATTEMPT, &attempt, Timestamp::now());
    let github = web.oauth.authorize_url(&attempt.state, &challenge);
    ([(header::SET_COOKIE, cookie)], Redirect::to(&github)).into_response()
}

/// The query with which GitHub sends the browser back.
#[derive(Deserialize)]
pub struct Callback {
    code: Option<String>,
    state: Option<String>,
}

pub async fn finish(
    State(web): State<Arc<Web>>,
    Query(answer): Query<Callback>,
    headers: HeaderMap,
) -> Response {
    let signed_in = async {
        let attempt = web.cookies.get::<SignInAttempt>(&ATTEMPT, &headers, Timestamp::now());
        let attempt = attempt.filter(|it| Some(&it.state) == answer.state.as_ref());
        let (attempt, code) = attempt.zip(answer.code).ok_or(Trouble::NotSignedIn)?;
        let user = web.oauth.identify(&code, &attempt.verifier).await?;
        let user = user.ok_or(Trouble::NotSignedIn)?;
        let session = web.cookies.set(&SESSION, &user, Timestamp::now());
        let cookies = [session, web.cookies.clear(&ATTEMPT)].map(|it| (header::SET_COOKIE, it));
        let back = Redirect::to(&format!("{}{}", web.root, attempt.to));
        Ok((AppendHeaders(cookies), back).into_response())
    };
    web.or_trouble(None, signed_in.await)
}

/// Signs the user out. Another site's form arrives without the cookie, and so signs nobody out.
pub async fn end(State(web): State<Arc<Web>>, headers: HeaderMap) -> Response {
    let clear = web.user(&headers).map(|_| [(header::SET_COOKIE, web.cookies.clear(&SESSION))]);
    (clear, Redirect::to(&format!("{}/", web.root))).into_response()
}
