//! The account that an App writes as. Renaming the App changes its login, on old comments too, and
//! keeps its id.

use serde::Deserialize;

use super::api::Result;
use super::{Api, Client, User, encode};

/// An App's account, as it was when it was looked up.
#[derive(Clone)]
pub(super) struct AppAccount {
    pub login: String,
    /// `None` where GitHub does not show the account to whoever asked.
    pub id: Option<i64>,
}

impl AppAccount {
    /// Asks for the App's name with its own signature, and has `asker` look for its account.
    pub async fn look_up(app: &Api, asker: &Api) -> Result<Self> {
        #[derive(Deserialize)]
        struct AppSlug {
            slug: String,
        }

        let login = format!("{}[bot]", app.get::<AppSlug>("/app").await?.slug);
        let user = find_user(asker, &format!("/users/{}", encode(&login))).await?;
        Ok(Self { login, id: user.map(|it| it.id) })
    }
}

impl Client {
    /// The login that this client's account has now.
    pub(super) async fn current_login(&self) -> Result<String> {
        let user = match self.account {
            Some(id) => find_user(&self.api, &format!("/user/{id}")).await?,
            None => None,
        };
        Ok(user.map_or_else(|| self.login.clone(), |it| it.login))
    }
}

/// An enterprise may hide accounts, so a refusal is an answer here.
async fn find_user(api: &Api, route: &str) -> Result<Option<User>> {
    match api.find(route).await {
        Err(error) if error.status() == Some(403) => Ok(None),
        found => found,
    }
}
