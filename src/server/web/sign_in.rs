//! Signing in by GitHub. A session holds who the person is, and no token.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Web;
use super::cookies::Cookie;
use super::page::{self, Frame, Params};
use super::trouble::{Served, Trouble};
use crate::github::User;

const SESSION: Cookie =
    Cookie { name: Cow::Borrowed("stackgate_session"), life: Duration::from_hours(8) };

/// GitHub signs a person in again without asking. After a sign-out, that must take a click.
const SIGNED_OUT: Cookie =
    Cookie { name: Cow::Borrowed("stackgate_signed_out"), life: Duration::from_hours(30 * 24) };

/// Keeps the address at GitHub, which carries the destination, to a length that servers take.
const DESTINATION_BYTES: usize = 1000;

/// One sign-in, as OAuth's `state` carries it through GitHub and back.
struct SignInAttempt {
    /// Names the cookie that ties it to a browser. Each tab's attempt has its own.
    id: String,
    /// The page to return to.
    to: String,
}

impl SignInAttempt {
    fn new(id: String, to: &str) -> Self {
        // It is only ever put after the public URL, so a leading slash keeps it on this site.
        let is_ours = to.starts_with('/')
            && to.len() <= DESTINATION_BYTES
            && to.bytes().all(|byte| byte.is_ascii_graphic());
        Self { id, to: if is_ours { to } else { "/" }.to_owned() }
    }

    fn of_state(state: &str) -> Self {
        let (id, to) = state.split_once('.').unwrap_or_default();
        Self::new(id.to_owned(), &String::from_utf8_lossy(&BASE64.decode(to).unwrap_or_default()))
    }

    fn state(&self) -> String {
        format!("{}.{}", self.id, BASE64.encode(&self.to))
    }

    /// It holds the PKCE verifier.
    fn cookie(&self) -> Cookie {
        let name = format!("stackgate_sign_in_{}", self.id).into();
        Cookie { name, life: Duration::from_mins(10) }
    }
}

/// Someone who is signed in. Anyone else is sent to do so.
pub struct Visitor(pub User);

impl FromRequestParts<Arc<Web>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Response> {
        if let Some(user) = web.user(&parts.headers) {
            return Ok(Self(user));
        }
        if web.cookies.get::<()>(&SIGNED_OUT, &parts.headers, Timestamp::now()).is_some() {
            return Err(Trouble::SignedOut.into_response());
        }
        let here = parts.uri.path_and_query().map_or("/", |it| it.as_str());
        Err(Redirect::to(&format!("{}{}", web.root, path(here))).into_response())
    }
}

impl Web {
    pub(super) fn user(&self, headers: &HeaderMap) -> Option<User> {
        self.cookies.get(&SESSION, headers, Timestamp::now())
    }
}

/// The path that begins a sign-in, which ends at the path `to`.
pub fn path(to: &str) -> String {
    format!(
        "/auth/sign-in?to={}",
        String::from_iter(url::form_urlencoded::byte_serialize(to.as_bytes()))
    )
}

#[derive(askama::Template)]
#[template(path = "web/home.html")]
struct Home {
    frame: Frame,
}

pub async fn home(State(web): State<Arc<Web>>, headers: HeaderMap) -> Response {
    page::html(&Home { frame: web.frame(web.user(&headers).as_ref()) })
}

pub async fn start(State(web): State<Arc<Web>>, params: Params) -> Response {
    let attempt = SignInAttempt::new(hex::encode(rand::random::<[u8; 16]>()), params.text("to"));
    let verifier = BASE64.encode(rand::random::<[u8; 32]>());
    let cookie = web.cookies.set(&attempt.cookie(), &verifier, Timestamp::now());
    let challenge = BASE64.encode(Sha256::digest(&verifier));
    let github = web.oauth.authorize_url(&attempt.state(), &challenge);
    ([(header::SET_COOKIE, cookie)], Redirect::to(&github)).into_response()
}

/// Receives the browser that GitHub sends back.
pub async fn finish(State(web): State<Arc<Web>>, params: Params, headers: HeaderMap) -> Served {
    let (attempt, code) = (SignInAttempt::of_state(params.text("state")), params.text("code"));
    let verifier = web.cookies.get::<String>(&attempt.cookie(), &headers, Timestamp::now());
    let user = match verifier.filter(|_| !code.is_empty()) {
        Some(verifier) => web.oauth.identify(code, &verifier).await?,
        None => None,
    };
    let back = Redirect::to(&format!("{}{}", web.root, attempt.to));
    match user {
        Some(user) => {
            let session = web.cookies.set(&SESSION, &user, Timestamp::now());
            let cleared = [&attempt.cookie(), &SIGNED_OUT].map(|it| web.cookies.clear(it));
            let cookies = [session].into_iter().chain(cleared).map(|it| (header::SET_COOKIE, it));
            Ok((AppendHeaders(cookies), back).into_response())
        }
        // Another tab has signed in meanwhile.
        None if web.user(&headers).is_some() => Ok(back.into_response()),
        None => Err(Trouble::SignInFailed(attempt.to)),
    }
}

/// Signs the user out. Another site's form arrives without the cookie, and so signs nobody out.
pub async fn end(State(web): State<Arc<Web>>, headers: HeaderMap) -> Response {
    let cookies = web.user(&headers).map(|_| {
        let both =
            [web.cookies.clear(&SESSION), web.cookies.set(&SIGNED_OUT, &(), Timestamp::now())];
        AppendHeaders(both.map(|it| (header::SET_COOKIE, it)))
    });
    (cookies, Redirect::to(&format!("{}/", web.root))).into_response()
}
