//! People who sign in to the pages: who they are.

use anyhow::{Context, Result};
use http::header::ACCEPT;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::{Api, Options, User};

/// The App as GitHub's sign-in knows it.
pub struct OAuth {
    pub web_url: String,
    pub client_id: String,
    pub client_secret: SecretString,
    pub callback: String,
    /// How the REST API is reached, which says who a token is for.
    pub options: Options,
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
    pub async fn identify(&self, code: &str, verifier: &str) -> Result<Option<User>> {
        #[derive(Deserialize)]
        struct TokenGrant {
            access_token: Option<SecretString>,
            error: Option<String>,
        }

        let options = &self.options;
        let site = Api::anonymous(&Options { api_url: self.web_url.clone(), ..options.clone() })?;
        let body = json!({
            "client_id": self.client_id,
            "client_secret": self.client_secret.expose_secret(),
            "redirect_uri": self.callback,
            "code": code,
            "code_verifier": verifier,
        });
        // This route is outside the REST API, and answers with a form unless asked for plain JSON.
        let request =
            http::Request::post("/login/oauth/access_token").header(ACCEPT, "application/json");
        let exchange = async {
            let request = site.crab.build_request(request, Some(&body))?;
            site.crab.body_to_string(site.crab.execute(request).await?).await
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
