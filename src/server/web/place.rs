//! From what people type, paste or guess to the page that they mean.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect};

use super::Web;
use super::page::Params;
use super::sign_in::Visitor;
use super::trouble::{Served, Trouble};
use crate::model::PullNumber;

/// A repository, or one of its pull requests or issues.
#[derive(Debug, PartialEq, Eq)]
pub struct Place {
    /// `owner/name`.
    pub repository: String,
    pub number: Option<PullNumber>,
}

impl Place {
    /// Reads a path of this server's, and ignores whatever follows the name or the number.
    pub fn of_path(path: &str) -> Option<Self> {
        Self::of_steps(path.strip_prefix("/repos/")?)
    }

    /// Reads `owner/name`, `owner/name#12`, a git remote, or an address on GitHub or under `root`.
    fn of_text(text: &str, root: &str) -> Option<Self> {
        let text = text.trim();
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        let text = text.split('?').next()?;
        if let Some(place) = text.strip_prefix(root).and_then(Self::of_path) {
            return Some(place);
        }
        let path = match text.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?.1,
            // No owner has a dot in its name, and every host has.
            None => {
                text.split_once(['/', ':']).filter(|it| it.0.contains('.')).map_or(text, |it| it.1)
            }
        };
        let place = Self::of_steps(path.trim_matches('/').trim_end_matches(".git"))?;
        Some(Self { number: place.number.or(number(fragment)), ..place })
    }

    fn of_steps(path: &str) -> Option<Self> {
        let mut steps = path.split('/');
        let (owner, name) = steps.next().zip(steps.next())?;
        let is_numbered = matches!(steps.next(), Some("pull" | "pulls" | "issues"));
        let number = steps.next().filter(|_| is_numbered).and_then(number);
        (is_name(owner) && is_name(name))
            .then(|| Self { repository: format!("{owner}/{name}"), number })
    }

    /// Where its page is on this server.
    pub fn path(&self) -> String {
        let pull = self.number.map(|number| format!("/pull/{number}")).unwrap_or_default();
        format!("/repos/{}{pull}", self.repository)
    }
}

fn number(text: &str) -> Option<PullNumber> {
    text.parse().ok().filter(|number| *number > 0).map(PullNumber)
}

/// Whether a text could be the name of an account or a repository.
pub fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=100).contains(&text.len()) && text.bytes().all(is_allowed) && !matches!(text, "." | "..")
}

/// Answers the form that opens a repository.
pub async fn find(State(web): State<Arc<Web>>, _: Visitor, params: Params) -> Served {
    let place = Place::of_text(params.text("name"), &web.root).ok_or(Trouble::NotAPlace)?;
    Ok(Redirect::to(&format!("{}{}", web.root, place.path())).into_response())
}

/// Sends an address such as `…/pull/1/files` to the page that is nearest to it.
pub async fn nearest(State(web): State<Arc<Web>>, uri: Uri) -> Served {
    let place = Place::of_path(uri.path()).ok_or(Trouble::NoSuchPage)?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Redirect::to(&format!("{}{}{query}", web.root, place.path())).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_names_a_repository_or_a_pull_request_leads_to_its_page() {
        let (repository, pull) = (Some("/repos/acme/in.fra"), Some("/repos/acme/in.fra/pull/12"));
        for (text, expected) in [
            (" acme/in.fra/ ", repository),
            ("acme/in.fra#12", pull),
            ("https://github.com/acme/in.fra/pull/12/files?w=1#diff-1", pull),
            ("github.com/acme/in.fra/issues/12#issuecomment-3", pull),
            ("https://github.com/acme/in.fra/tree/12", repository),
            ("https://github.com/acme/in.fra.git", repository),
            ("git@github.com:acme/in.fra.git", repository),
            ("https://ci.example.com/gate/repos/acme/in.fra/pull/12?q=x#changes", pull),
            ("acme/in.fra/pull/-1", repository),
            ("acme", None),
            ("https://github.com/acme", None),
            ("acme/..", None),
            ("acme/<b>", None),
            ("", None),
        ] {
            let place = Place::of_text(text, "https://ci.example.com/gate");
            assert_eq!(place.map(|it| it.path()).as_deref(), expected, "{text}");
        }
    }
}
