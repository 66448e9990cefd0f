//! The probe of workflow runs and their artifacts.

use std::io::Cursor;

use anyhow::{Context, ensure};
use serde_json::Value;
use sha2::{Digest, Sha256};
use testkit::aws::Loose;
use testkit::github::NewRun;

use super::lab::Lab;
use crate::probe::{Answer, HOLDS};

const FILE: &str = "stackgate-probe.yml";
const WORKFLOW: &str = "\
on: push
permissions: {}
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - run: mkdir -p out/inner && echo built > out/inner/file
      - uses: actions/upload-artifact@v7
        with: {name: probe, path: out, retention-days: 1}
";

pub async fn artifact(lab: Lab) -> Answer {
    let path = format!(".github/workflows/{FILE}");
    let commit = lab.commit(None, &path, WORKFLOW).await?;
    let branch = lab.branch("build", &commit).await?;
    if let Some(repo) = &lab.stand_in {
        let (workflow, commit, branch) = (FILE.to_owned(), commit.clone(), branch.clone());
        let new = NewRun {
            workflow,
            event: "push",
            commit,
            branch,
            fork: None,
            actor: "author".to_owned(),
        };
        repo.start_build(new).succeed("probe", [("inner/file", "built\n")]);
    }
    let runs = format!("GET /actions/workflows/{FILE}/runs?head_sha={commit}&event=push");
    let ended = || async {
        let run = lab.send(&runs, Value::Null).await?.1["workflow_runs"][0].clone();
        Ok((run["status"] == "completed").then_some(run))
    };
    let run = lab.patience.until("the run", ended).await?;
    ensure!(run["conclusion"] == "success", "the run ended in {}", run["conclusion"]);
    let is_traced = run.text("path").starts_with(&path) && run["head_branch"] == *branch;
    ensure!(
        is_traced && run["triggering_actor"]["login"].is_string(),
        "the run does not say where it is from"
    );

    let listed = lab.get(&format!("/actions/runs/{}/artifacts?name=probe", run["id"])).await?;
    let artifact = &listed["artifacts"][0];
    let redirect =
        lab.request(&format!("GET /actions/artifacts/{}/zip", artifact["id"]))?.send().await?;
    let mut location = redirect.headers().get("location").context("it does not redirect")?.clone();
    let bytes = loop {
        let response = lab.http.get(location.to_str()?).send().await?.error_for_status()?;
        match response.headers().get("location") {
            Some(next) => location = next.clone(),
            None => break response.bytes().await?,
        }
    };
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
    ensure!(artifact["digest"] == *digest, "the digest is not that of the download");
    zip::ZipArchive::new(Cursor::new(bytes))?
        .by_name("inner/file")
        .context("the zip's root is not the folder")?;
    Ok(HOLDS)
}
