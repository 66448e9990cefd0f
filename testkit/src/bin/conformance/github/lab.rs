//! One probe's branches and pull requests, and removing them again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::aws::Loose;
use testkit::github::{NewPull, Pull, Repo};

use crate::probe::{Patience, all_of};

#[derive(Clone)]
pub struct Lab {
    pub http: reqwest::Client,
    pub patience: Patience,
    pub api: String,
    pub repository: String,
    pub token: String,
    /// Only for what stackgate never asks of GitHub, such as opening a pull request.
    pub stand_in: Option<Repo>,
    pub prefix: String,
    /// The refs that may exist, without `refs/`.
    pub made: Arc<Mutex<Vec<String>>>,
    /// GitHub asks that writes are made one at a time, and paced.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

/// A pull request between two branches of one probe.
pub struct Opened {
    pub number: u64,
    pub base: String,
    pub head: String,
    /// The tips of both when it was opened.
    pub base_tip: String,
    pub head_tip: String,
    pub stand_in: Option<Pull>,
}

impl Lab {
    fn made(&self) -> MutexGuard<'_, Vec<String>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a request such as `GET /pulls/1`, under the repository, or `GET //user`, outside it.
    pub fn request(&self, line: &str) -> Result<reqwest::RequestBuilder> {
        let (method, path) = line.split_once(' ').context("a method and a path")?;
        let url = match path {
            "/graphql" => format!("{}/graphql", self.api.trim_end_matches("/v3")),
            _ if path.starts_with("//") => format!("{}{}", self.api, &path[1..]),
            _ => format!("{}/repos/{}{}", self.api, self.repository, path.trim_end_matches('/')),
        };
        Ok(self.http.request(method.parse()?, url).bearer_auth(&self.token))
    }

    /// Sends a request, and returns its status and its JSON.
    pub async fn send(&self, line: &str, body: Value) -> Result<(u16, Value)> {
        let mut request = self.request(line)?;
        if !line.starts_with("GET") && self.stand_in.is_none() {
            let _turn = self.turn.lock().await;
            tokio::time::sleep(self.patience.every / 4).await;
        }
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().await?;
        Ok((response.status().as_u16(), response.json().await.unwrap_or_default()))
    }

    /// Sends a request that must succeed.
    pub async fn call(&self, line: &str, body: Value) -> Result<Value> {
        let (status, reply) = self.send(line, body).await?;
        ensure!(status < 300, "{line}: {status} {}", reply["message"]);
        Ok(reply)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(&format!("GET {path}"), Value::Null).await
    }

    pub async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        self.call("POST /graphql", json!({"query": query, "variables": variables})).await
    }

    /// Reads a path until its reply `is_current`.
    pub async fn current(&self, path: &str, is_current: impl Fn(&Value) -> bool) -> Result<Value> {
        self.patience
            .until(path, || async { Ok(Some(self.get(path).await?).filter(&is_current)) })
            .await
    }

    /// Makes a commit that adds one file. With no parent it has none of the repository's workflows.
    pub async fn commit(&self, parent: Option<&str>, path: &str, content: &str) -> Result<String> {
        let mut tree =
            json!({"tree": [{"path": path, "mode": "100644", "type": "blob", "content": content}]});
        if let Some(parent) = parent {
            tree["base_tree"] =
                self.get(&format!("/git/commits/{parent}")).await?["tree"]["sha"].take();
        }
        let tree = self.call("POST /git/trees", tree).await?["sha"].take();
        let commit =
            json!({"message": self.prefix, "tree": tree, "parents": Vec::from_iter(parent)});
        Ok(self.call("POST /git/commits", commit).await?.text("sha").to_owned())
    }

    /// Makes a ref, such as `heads/NAME`, and returns GitHub's status.
    pub async fn create_ref(&self, name: &str, commit: &str) -> Result<u16> {
        self.made().push(name.to_owned());
        Ok(self
            .send("POST /git/refs", json!({"ref": format!("refs/{name}"), "sha": commit}))
            .await?
            .0)
    }

    /// Makes a branch at a commit, and returns its name.
    pub async fn branch(&self, name: &str, commit: &str) -> Result<String> {
        let name = format!("{}-{name}", self.prefix);
        let status = self.create_ref(&format!("heads/{name}"), commit).await?;
        ensure!(status == 201, "making a branch: {status}");
        Ok(name)
    }

    /// Adds a commit to a branch that is at `tip`, and returns it.
    pub async fn push(&self, branch: &str, tip: &str) -> Result<String> {
        let commit = self.commit(Some(tip), tip, "more").await?;
        self.call(&format!("PATCH /git/refs/heads/{branch}"), json!({"sha": commit})).await?;
        Ok(commit)
    }

    pub async fn open_pull(&self) -> Result<Opened> {
        let base_tip = self.commit(None, "base", "base").await?;
        let head_tip = self.commit(Some(&base_tip), "head", "head").await?;
        let (base, head) =
            (self.branch("base", &base_tip).await?, self.branch("head", &head_tip).await?);
        let new = NewPull { branch: Some(&head), base: Some(&base), ..NewPull::by("author") };
        let stand_in = self.stand_in.as_ref().map(|repo| repo.open_branch(new));
        let number = match &stand_in {
            Some(pull) => pull.number(),
            None => {
                let request = json!({"title": self.prefix, "head": head, "base": base});
                self.call("POST /pulls", request).await?["number"]
                    .as_u64()
                    .context("it has no number")?
            }
        };
        Ok(Opened { number, base, head, base_tip, head_tip, stand_in })
    }

    /// Deletes the refs, which closes their pull requests. Fails with all that stay.
    pub async fn clean_up(&self) -> Result<()> {
        let (made, mut results) = (self.made().clone(), Vec::new());
        for name in made.into_iter().rev() {
            let deleted = self.send(&format!("DELETE /git/refs/{name}"), Value::Null).await;
            let check = |(status, reply): (u16, Value)| {
                ensure!(
                    status == 204 || reply["message"] == "Reference does not exist",
                    "deleting {name}: {status}"
                );
                Ok(())
            };
            results.push(deleted.and_then(check));
        }
        all_of(results)
    }
}
