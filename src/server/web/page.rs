//! What every page shares: its frame, its clock, and how it fails.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use jiff::Timestamp;
use tracing::error;

use super::Web;
use crate::github::User;

/// What the header of every page needs.
pub struct Frame {
    /// The path of the public URL, without a last slash.
    pub base: String,
    pub github: String,
    pub login: Option<String>,
}

/// Why a page cannot be shown.
#[derive(derive_more::From)]
pub enum Trouble {
    NotSignedIn,
    NotFound,
    NoPlan,
    #[from]
    Fault(anyhow::Error),
}

/// A page, or why there is none.
type Served = Result<Response, Trouble>;

#[derive(Template)]
#[template(path = "web/trouble.html")]
struct TroublePage {
    frame: Frame,
    title: &'static str,
    advice: &'static str,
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

    pub(super) fn or_trouble(&self, user: Option<&User>, result: Served) -> Response {
        let (status, title, advice) = match result {
            Ok(response) => return response,
            Err(Trouble::NotSignedIn) => (
                StatusCode::BAD_REQUEST,
                "You are not signed in",
                "The sign-in was cancelled, took too long, or began in another browser.",
            ),
            Err(Trouble::NotFound) => (
                StatusCode::NOT_FOUND,
                "Nothing to show",
                "There is no such repository here, or you cannot read it on GitHub.",
            ),
            Err(Trouble::NoPlan) => (
                StatusCode::NOT_FOUND,
                "No plan",
                "This pull request has no plan yet, or was closed long ago. If it is being planned, \
                 reload in a moment.",
            ),
            Err(Trouble::Fault(error)) => {
                error!("Could not serve a page: {error:#}");
                let advice = "GitHub or the database did not answer as expected. The server's log says more.";
                (StatusCode::SERVICE_UNAVAILABLE, "Try again", advice)
            }
        };
        (status, html(&TroublePage { frame: self.frame(user), title, advice })).into_response()
    }
}

pub fn html(page: &impl Template) -> Response {
    page.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// A time on a page. It is shown in UTC, which CloudTrail and the server's log use too.
pub struct Time(Timestamp);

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
