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

use super::account::AppAccount;
use super::limits::WriteLimiter;
use super::types::WithId;
use super::{Api, Client, Options, Repo, encode};

/// A GitHub App, which gives out a client for each repository that it is installed on.
pub struct App {
    /// The API with the App's own signature, for the routes under `/app`.
    pub api: Api,
    /// Kept only once its id is known, since the login can change.
    account: OnceCell<AppAccount>,
    /// By installation.
    limiters: Mutex<HashMap<i64, Arc<WriteLimiter>>>,
    /// By installation and repository id. Each holds its token.
    clients: Mutex<HashMap<(i64, i64), Client>>,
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
        let (account, limiters, clients) = Default::default();
        Ok(Self { api, account, limiters, clients })
    }

    pub async fn client(&self, installation: i64, repo: &Repo) -> Result<Client> {
        let client = self.unnamed_client(installation, repo).await?;
        let account = self.account(&client.api).await?;
        Ok(Client { login: account.login, account: account.id, ..client })
    }

    /// Finds out which account the App writes as, if that is public, so that the first job need not.
    /// It asks as nobody, since no token is made before a repository's job needs one.
    pub async fn learn_account(&self) -> Result<()> {
        self.account(&Api::anonymous(&self.api.options)?).await.map(drop)
    }

    async fn account(&self, asker: &Api) -> Result<AppAccount> {
        let account = match self.account.get() {
            Some(account) => account.clone(),
            None => AppAccount::look_up(&self.api, asker).await?,
        };
        if account.id.is_some() {
            // Another job may have been first, with the same account.
            let _ = self.account.set(account.clone());
        }
        Ok(account)
    }

    /// A repository's client, before it is told whose account it writes as.
    async fn unnamed_client(&self, installation: i64, repo: &Repo) -> Result<Client> {
        let (mut clients, key) = (self.clients.lock().await, (installation, repo.id));
        if let Some(client) = clients.get(&key).filter(|client| client.repo == *repo) {
            return Ok(client.clone());
        }
        let mut limiters = self.limiters.lock().await;
        let limiter = limiters.entry(installation).or_insert_with(|| self.new_limiter()).clone();
        let crab = self.api.crab.installation_builder(installation.unsigned_abs().into());
        let crab = crab.repository_ids(vec![repo.id.unsigned_abs().into()]).build()?;
        let api = Arc::new(Api { crab, limiter, ..self.api.clone() });
        let client = Client::new(api, repo.clone(), None, String::new());
        clients.insert(key, client.clone());
        Ok(client)
    }

    /// Makes a client for a repository. Returns `None` where the App is not installed on one of
    /// that name.
    pub async fn client_by_name(&self, full_name: &str) -> Result<Option<Client>> {
        let Some(installation) = self.installation_of(full_name).await? else { return Ok(None) };
        let api = self.as_installation(installation)?;
        let route = format!("/repos/{}", encode(full_name));
        let Some(repo) = api.find::<Repo>(&route).await? else { return Ok(None) };
        self.client(installation, &repo).await.map(Some)
    }

    /// The API with a token for all of an installation's repositories.
    fn as_installation(&self, installation: i64) -> Result<Api> {
        let crab = self.api.crab.installation_builder(installation.unsigned_abs().into());
        Ok(Api { crab: crab.build()?, ..self.api.clone() })
    }

    /// The id of a repository's installation. `None` if it is deleted, or does not have the App.
    pub async fn installation_of(&self, full_name: &str) -> Result<Option<i64>> {
        let route = format!("/repos/{}/installation", encode(full_name));
        Ok(self.api.find::<WithId>(&route).await?.map(|found| found.id))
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
        let api = Api { limiter: self.new_limiter(), ..self.as_installation(installation)? };
        let mut repositories = Vec::new();
        for page in 1.. {
            let route = format!("/installation/repositories?per_page={PAGE}&page={page}");
            let listed =
                Vec::<Value>::deserialize(&api.get::<Value>(&route).await?["repositories"])?;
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

    fn new_limiter(&self) -> Arc<WriteLimiter> {
        Arc::new(WriteLimiter::new(self.api.options.write_interval, self.api.options.write_burst))
    }
}
