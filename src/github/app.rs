//! The GitHub App itself: its installations, and its log of deliveries.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use octocrab::{EncodingKey, Octocrab};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::limits::WriteLimiter;
use super::{Api, Client, Options, Repo};

/// A GitHub App, which gives out a client for each repository that it is installed on.
pub struct App {
    api: Api,
    login: OnceCell<String>,
    installations: Mutex<HashMap<i64, InstallationClients>>,
}

struct InstallationClients {
    limiter: Arc<WriteLimiter>,
    /// By repository id. Each holds its token.
    clients: HashMap<i64, Client>,
}

/// One attempt by GitHub to send a webhook.
#[derive(Debug, Clone, Deserialize)]
pub struct Delivery {
    pub id: i64,
    /// `X-GitHub-Delivery`, the same for every attempt.
    pub guid: String,
    pub delivered_at: Timestamp,
    /// 0 where nothing answered.
    pub status_code: u16,
    pub event: String,
}

impl App {
    /// Signs in as the App. It makes no request.
    pub fn new(options: &Options, id: u64, private_key: &SecretString) -> Result<Self> {
        let key = EncodingKey::from_rsa_pem(private_key.expose_secret().as_bytes())
            .map_err(|_| anyhow!("the App's private key is not an RSA key in PEM form"))?;
        let api = Api::new(options, Octocrab::builder().app(id.into(), key))?;
        Ok(Self { api, login: OnceCell::new(), installations: Mutex::default() })
    }

    /// The API with the App's own signature, for the routes under `/app`.
    pub fn api(&self) -> &Api {
        &self.api
    }

    pub async fn client(&self, installation: i64, repo: &Repo) -> Result<Client> {
        let login = self.login().await?;
        let mut installations = self.installations.lock().await;
        let InstallationClients { limiter, clients } =
            installations.entry(installation).or_insert_with(|| InstallationClients {
                limiter: Arc::new(WriteLimiter::new(self.api.options.write_interval)),
                clients: HashMap::new(),
            });
        if let Some(client) = clients.get(&repo.id).filter(|client| client.repo() == repo) {
            return Ok(client.clone());
        }
        let crab = self.api.crab.installation_builder(installation.unsigned_abs().into());
        let crab = crab.repository_ids(vec![repo.id.unsigned_abs().into()]).build()?;
        let api = Api { crab, limiter: limiter.clone(), options: self.api.options.clone() };
        let client = Client::of_installation(api, repo.clone(), login.to_owned());
        clients.insert(repo.id, client.clone());
        Ok(client)
    }

    /// The id of a repository's installation. `None` if it is deleted, or does not have the App.
    pub async fn installation_of(&self, repo: &Repo) -> Result<Option<i64>> {
        #[derive(Deserialize)]
        struct InstallationId {
            id: i64,
        }

        let route = format!("/repos/{}/installation", repo.full_name);
        Ok(self.api.find::<InstallationId>(&route).await?.map(|found| found.id))
    }

    /// The ids of the installations that are not suspended.
    pub async fn active_installations(&self) -> Result<Vec<i64>> {
        let installations: Vec<Value> = self.api.list("/app/installations").await?;
        let active = installations.iter().filter(|it| it["suspended_at"].is_null());
        Ok(active.filter_map(|it| it["id"].as_i64()).collect())
    }

    /// Lists an installation's repositories that are not archived.
    pub async fn repositories(&self, installation: i64) -> Result<Vec<Repo>> {
        const PAGE: usize = 100;
        let crab =
            self.api.crab.installation_builder(installation.unsigned_abs().into()).build()?;
        let limiter = Arc::new(WriteLimiter::new(self.api.options.write_interval));
        let api = Api { crab, limiter, options: self.api.options.clone() };
        let mut repositories = Vec::new();
        for page in 1.. {
            let route = format!("/installation/repositories?per_page={PAGE}&page={page}");
            let listed: Vec<Value> =
                serde_json::from_value(api.get::<Value>(&route).await?["repositories"].take())?;
            for repository in listed.iter().filter(|it| it["archived"] != true) {
                repositories.push(Repo::deserialize(repository)?);
            }
            if listed.len() < PAGE {
                break;
            }
        }
        Ok(repositories)
    }

    /// Lists the deliveries since a time, newest first. GitHub keeps three days of them.
    pub async fn deliveries_since(&self, since: Timestamp) -> Result<Vec<Delivery>> {
        let recent = |delivery: &Delivery| delivery.delivered_at >= since;
        Ok(self.api.list_while("/app/hook/deliveries", recent).await?)
    }

    /// Reads a delivery's payload. Returns `None` once GitHub has forgotten it.
    pub async fn payload(&self, delivery: &Delivery) -> Result<Option<String>> {
        let route = format!("/app/hook/deliveries/{}", delivery.id);
        let detail = self.api.find::<Value>(&route).await?;
        Ok(detail.map(|detail| detail["request"]["payload"].to_string()))
    }

    async fn login(&self) -> Result<&str> {
        #[derive(Deserialize)]
        struct AppSlug {
            slug: String,
        }

        let ask = async || {
            let AppSlug { slug } = self.api.get("/app").await?;
            anyhow::Ok(format!("{slug}[bot]"))
        };
        Ok(self.login.get_or_try_init(ask).await?)
    }
}
