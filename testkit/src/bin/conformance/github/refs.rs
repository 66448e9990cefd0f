//! Probes of refs and commits.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use testkit::aws::Loose;
use tokio::process::Command;

use super::lab::Lab;
use crate::probe::{Answer, HOLDS};

/// Makes a ref outside the branches. Returns its name, its commit, and two children of that.
async fn contested(lab: &Lab) -> Result<(String, String, [String; 2])> {
    let (name, first) = (format!("{}/cell", lab.prefix), lab.commit(None, "cell", "first").await?);
    ensure!(lab.create_ref(&name, &first).await? == 201, "the ref was not made");
    let child = |text| lab.commit(Some(&first), "cell", text);
    let children = [child("one").await?, child("two").await?];
    Ok((name, first, children))
}

pub async fn create_ref_once(lab: Lab) -> Answer {
    let (name, _, [other, _]) = contested(&lab).await?;
    let status = lab.create_ref(&name, &other).await?;
    ensure!(status == 422, "making it again: {status}");
    Ok(HOLDS)
}

pub async fn fast_forward(lab: Lab) -> Answer {
    let (name, _, [one, two]) = contested(&lab).await?;
    let line = format!("PATCH /git/refs/{name}");
    lab.call(&line, json!({"sha": one, "force": false})).await?;
    let (status, _) = lab.send(&line, json!({"sha": two, "force": false})).await?;
    ensure!([200, 422].contains(&status), "the stale write: {status}");
    Ok(if status == 200 { "not checked outside branches" } else { "checked" })
}

pub async fn compare_and_swap(lab: Lab) -> Answer {
    let (name, first, children) = contested(&lab).await?;
    let repository = lab.get("/").await?["node_id"].take();
    let swap = async |to: &String| {
        let query =
            "mutation($input: UpdateRefsInput!) { updateRefs(input: $input) { clientMutationId } }";
        let update = json!({"name": format!("refs/{name}"), "beforeOid": first, "afterOid": to});
        let input = json!({"input": {"repositoryId": repository, "refUpdates": [update]}});
        // Both at once, so they do not wait for their turns.
        let request =
            lab.request("POST /graphql")?.json(&json!({"query": query, "variables": input}));
        let reply: Value = request.send().await?.error_for_status()?.json().await?;
        anyhow::Ok(reply["errors"].is_null())
    };
    let (one, two) = tokio::try_join!(swap(&children[0]), swap(&children[1]))?;
    ensure!(one != two, "{} of two writers won", if one { "both" } else { "neither" });
    let winner = &children[usize::from(two)];
    lab.current(&format!("/git/ref/{name}"), |it| it["object"]["sha"] == *winner).await?;
    Ok(HOLDS)
}

/// Fetches, with this option, a commit that is no branch's tip. Returns the objects that it brought.
async fn fetch(lab: &Lab, option: &str) -> Result<String> {
    let commit = lab.commit(None, "file", "first").await?;
    lab.push(&lab.branch("moved", &commit).await?, &commit).await?;
    let (folder, repository) = (tempfile::tempdir()?, lab.get("/").await?);
    let login = BASE64_STANDARD.encode(format!("x-access-token:{}", lab.token));
    let git = async |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&folder).kill_on_drop(true);
        git.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        let done =
            git.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {login}")).output().await?;
        ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        Ok(String::from_utf8(done.stdout)?)
    };
    git(&["init", "--bare"]).await?;
    git(&["remote", "add", "origin", repository.text("clone_url")]).await?;
    git(&["fetch", option, "origin", &commit]).await?;
    git(&["cat-file", "--batch-all-objects", "--batch-check"]).await
}

pub async fn fetch_by_id(lab: Lab) -> Answer {
    ensure!(fetch(&lab, "--depth=1").await?.contains("blob"), "its file did not come");
    Ok(HOLDS)
}

pub async fn fetch_without_trees(lab: Lab) -> Answer {
    let objects = fetch(&lab, "--filter=tree:0").await?;
    ensure!(objects.contains("commit") && !objects.contains("tree"), "it brought {objects}");
    Ok(HOLDS)
}

pub async fn push_activity(lab: Lab) -> Answer {
    let before = lab.commit(None, "file", "first").await?;
    let branch = lab.branch("pushed", &before).await?;
    let after = lab.push(&branch, &before).await?;
    let listed =
        lab.current(&format!("/activity?ref={branch}"), |it| it[0]["after"] == *after).await?;
    ensure!(
        listed[0]["before"] == *before && listed[0]["actor"]["login"].is_string(),
        "it names no pusher"
    );
    Ok(HOLDS)
}

pub async fn status_limit(lab: Lab) -> Answer {
    let commit = lab.commit(None, "file", "first").await?;
    let line = format!("POST /statuses/{commit}");
    let status = |length| json!({"state": "pending", "context": lab.prefix, "description": "x".repeat(length)});
    lab.call(&line, status(140)).await?;
    let (code, _) = lab.send(&line, status(141)).await?;
    Ok(if code == 422 { "a long description is refused" } else { "a long description is taken" })
}
