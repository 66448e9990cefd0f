//! People who sign in to the pages: who they are, and what they may read.

use anyhow::{Context, Result};
use http::{Method, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::{Api, App, Client, Options, Permission, Repo, User, encode};

/// The App as GitHub's sign-in knows it.
pub struct OAuth {
    pub web_url: String,
    pub client_id: String,
    pub client_secret: SecretString,
    pub callback: String,
}

impl OAuth {
    pub fn authorize_url(&self, state: &str, challenge: &str) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("client_id", &self.client_id)
            .append_pair("redirect_uri", &self.callback)
            .append_pair("state", state)
            .append_pair("code_challenge", challenge)
            .append_pair("code_challenge_method", "S256")
            .finish();
        format!("{}/login/oauth/authorize?{query}", self.web_url)
    }

    /// Finds out who signed in. Returns `None` where GitHub refuses the code. The person's token
    /// serves this one question only.
    pub async fn identify(
        &self,
        options: &Options,
        code: &str,
        verifier: &str,
    ) -> Result<Option<User>> {
        #[derive(Deserialize)]
        struct TokenGrant {
            access_token: Option<SecretString>,
            error: Option<String>,
        }

        let site = Api::anonymous(&Options { api_url: self.web_url.clone(), ..options.clone() })?;
        let body = json!({
            "client_id": self.client_id,
            "client_secret": self.client_secret.expose_secret(),
            "redirect_uri": self.callback,
            "code": code,
            "code_verifier": verifier,
        });
        // This route is outside the REST API, and answers with a form unless asked for plain JSON.
        let request = http::Request::builder()
            .method(Method::POST)
            .uri("/login/oauth/access_token")
            .header(header::ACCEPT, "application/json");
        let exchange = async {
            let response =
                site.crab.execute(site.crab.build_request(request, Some(&body))?).await?;
            site.crab.body_to_string(response).await
        };
        let answer = site.in_time("the exchange of a sign-in code", exchange).await?;
        let grant: Option<TokenGrant> = serde_json::from_str(&answer).ok();
        let grant = grant.context("GitHub's answer to a sign-in code could not be read")?;
        match (grant.access_token, grant.error.unwrap_or_default().as_str()) {
            (Some(token), _) => Ok(Some(Api::with_token(options, token)?.get("/user").await?)),
            (None, "bad_verification_code") => Ok(None),
            (None, error) => anyhow::bail!("GitHub refused the sign-in with `{error}`"),
        }
    }
}

impl App {
    /// Makes a client for a repository. Returns `None` where the App is not installed on one of
    /// that name.
    pub async fn client_by_name(&self, owner: &str, name: &str) -> Result<Option<Client>> {
        #[derive(Deserialize)]
        struct Installation {
            id: i64,
        }

        let route = format!("/repos/{}/{}", encode(owner), encode(name));
        let installed = self.api().find(&format!("{route}/installation")).await?;
        let Some(Installation { id }) = installed else { return Ok(None) };
        let builder = self.api().crab.installation_builder(id.unsigned_abs().into());
        let api = Api { crab: builder.build()?, ..self.api().clone() };
        match api.find::<Repo>(&route).await? {
            Some(repo) => Ok(Some(self.client(id, &repo).await?)),
            None => Ok(None),
        }
    }
}

impl Client {
    /// The id must match too, since a login can change hands.
    pub async fn can_read(&self, user: &User) -> Result<bool> {
        #[derive(Deserialize)]
        struct VisitorAccess {
            permission: Permission,
            user: Option<User>,
        }

        let route = self.route(format!("/collaborators/{}/permission", encode(&user.login)));
        let access = self.api().find::<VisitorAccess>(&route).await?;
        Ok(access.is_some_and(|access| {
            access.permission >= Permission::Read && access.user.is_some_and(|it| it.id == user.id)
        }))
    }
}
