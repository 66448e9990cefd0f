//! What every page shares: its frame, its query and its clock.

use std::collections::BTreeMap;
use std::convert::Infallible;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use jiff::Timestamp;

use super::Web;
use crate::github::User;

/// What the header of every page needs.
pub struct Frame {
    /// The path of the public URL, without a last slash.
    pub base: String,
    pub github: String,
    pub login: Option<String>,
}

impl Web {
    pub(super) fn frame(&self, user: Option<&User>) -> Frame {
        let public = self.service.settings.public_url.as_ref();
        Frame {
            base: public.map_or("", |url| url.path().trim_end_matches('/')).to_owned(),
            github: self.oauth.web_url.clone(),
            login: user.map(|user| user.login.clone()),
        }
    }
}

pub fn html(page: &impl Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// An address's query. People edit addresses, so no query is an error.
pub struct Params(BTreeMap<String, String>);

impl Params {
    /// The last value of that name. It is empty where there is none.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

/// A time on a page. It is shown in UTC, which CloudTrail and the server's log use too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Timestamp);

impl Time {
    pub fn from_millis(millis: i64) -> Self {
        Self(Timestamp::from_millisecond(millis).unwrap_or_default())
    }

    pub fn date(&self) -> String {
        self.0.strftime("%Y-%m-%d %H:%M UTC").to_string()
    }

    pub fn clock(&self) -> String {
        self.0.strftime("%H:%M:%S").to_string()
    }
}
