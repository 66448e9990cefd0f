//! Probes of pull requests and their comments.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::aws::Loose;

use super::lab::{Lab, Opened};
use crate::probe::{Answer, HOLDS};

const HISTORY: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on IssueComment {
    lastEditedAt userContentEdits(first: 100) { nodes { editedAt editor { login } } }
    original: userContentEdits(last: 1) { nodes { diff } }
} } }";

async fn comment(lab: &Lab, number: u64, text: &str) -> Result<Value> {
    lab.call(&format!("POST /issues/{number}/comments"), json!({"body": text})).await
}

async fn history(lab: &Lab, comment: &Value) -> Result<Value> {
    lab.graphql(HISTORY, json!({"ids": [comment["node_id"]]})).await
}

pub async fn edit_history(lab: Lab) -> Answer {
    let said = comment(&lab, lab.open_pull().await?.number, "first").await?;
    let node = || async { anyhow::Ok(history(&lab, &said).await?["data"]["nodes"][0].take()) };
    let fresh = lab
        .patience
        .until("the comment", || async { Ok(Some(node().await?).filter(Value::is_object)) });
    ensure!(fresh.await?["lastEditedAt"].is_null(), "a new comment counts as edited");

    lab.call(&format!("PATCH /issues/comments/{}", said["id"]), json!({"body": "second"})).await?;
    // A workflow takes longer than this to start.
    tokio::time::sleep(lab.patience.every).await;
    let edited = node().await?;
    ensure!(edited["lastEditedAt"].is_string(), "the edit does not show");
    let revisions = edited["userContentEdits"].list("nodes");
    ensure!(
        revisions.len() == 2 && revisions[0]["editor"]["login"].is_string(),
        "its revisions are {revisions:?}"
    );
    ensure!(
        edited["original"]["nodes"][0]["diff"] == "first",
        "the last revision is not its first text"
    );
    Ok(HOLDS)
}

pub async fn hidden_comment(lab: Lab) -> Answer {
    let pull = lab.open_pull().await?;
    let said = comment(&lab, pull.number, "first").await?;
    match pull.stand_in {
        Some(pull) => pull.hide_comment("admin", said["id"].as_u64().unwrap_or_default()),
        None => {
            let hide = "mutation($id: ID!) {
                minimizeComment(input: {subjectId: $id, classifier: OUTDATED}) { clientMutationId } }";
            let reply = lab.graphql(hide, json!({"id": said["node_id"]})).await?;
            ensure!(reply["errors"].is_null(), "hiding it: {}", reply["errors"]);
        }
    }
    // As long as an edit is given to show.
    tokio::time::sleep(lab.patience.every).await;
    let node = history(&lab, &said).await?["data"]["nodes"][0].take();
    ensure!(node.is_object() && node["lastEditedAt"].is_null(), "it counts as edited: {node}");
    Ok(HOLDS)
}

pub async fn deleted_comment(lab: Lab) -> Answer {
    let said = comment(&lab, lab.open_pull().await?.number, "first").await?;
    lab.call(&format!("DELETE /issues/comments/{}", said["id"]), Value::Null).await?;
    let gone = || async {
        Ok(Some(history(&lab, &said).await?).filter(|it| it["data"]["nodes"][0].is_null()))
    };
    let reply = lab.patience.until("the deletion", gone).await?;
    ensure!(reply["errors"][0]["type"] == "NOT_FOUND", "the errors are {}", reply["errors"]);
    Ok(HOLDS)
}

pub async fn comment_limit(lab: Lab) -> Answer {
    let text = "x".repeat(65_536);
    ensure!(
        comment(&lab, lab.open_pull().await?.number, &text).await?["body"] == *text,
        "it was cut"
    );
    Ok(HOLDS)
}

pub async fn stale_reads(lab: Lab) -> Answer {
    let (number, mut has_lagged) = (lab.open_pull().await?.number, false);
    let path = format!("/issues/{number}/comments");
    for count in 0..5 {
        let id = comment(&lab, number, "again").await?["id"].take();
        has_lagged |= lab.get(&path).await?[count]["id"] != id;
        lab.current(&path, |listed| listed[count]["id"] == id).await?;
    }
    ensure!(
        lab.get(&format!("{path}?since=2999-01-01T00:00:00Z")).await? == json!([]),
        "`since` filters nothing"
    );
    Ok(if has_lagged { "a read lagged" } else { "no lag was seen" })
}

pub async fn merge_base(lab: Lab) -> Answer {
    let Opened { number, base, base_tip, head_tip, .. } = lab.open_pull().await?;
    let moved = lab.push(&base, &base_tip).await?;
    let compared = lab.get(&format!("/compare/{moved}...{head_tip}?per_page=1&page=2")).await?;
    ensure!(compared["merge_base_commit"]["sha"] == *base_tip, "a later page has no merge base");
    let ahead =
        lab.get(&format!("/compare/{moved}...{head_tip}?per_page=100")).await?["commits"].take();
    ensure!(
        ahead[0]["sha"] == *head_tip && ahead[0]["parents"][0]["sha"] == *base_tip,
        "the commits ahead are not listed"
    );
    let follows = lab.get(&format!("/pulls/{number}")).await?["base"]["sha"] == *moved;
    Ok(if follows { "base.sha follows" } else { "base.sha stays behind" })
}

pub async fn rebase_merge(lab: Lab) -> Answer {
    let Opened { number, base, head, base_tip, stand_in, .. } = lab.open_pull().await?;
    let before = lab.push(&base, &base_tip).await?;
    let path = format!("/pulls/{number}");
    match stand_in {
        Some(pull) => drop(pull.rebase_merge("admin")),
        None => {
            lab.current(&path, |it| it["mergeable"] == true).await?;
            lab.call(&format!("PUT {path}/merge"), json!({"merge_method": "rebase"})).await?;
        }
    }
    let merged = lab.current(&path, |it| it["merged_at"].is_string()).await?;
    let landed = &merged["merge_commit_sha"];
    let listed =
        lab.current(&format!("/activity?ref={base}"), |it| it[0]["after"] == *landed).await?;
    ensure!(
        listed[0]["before"] == *before && merged["head"]["ref"] == *head,
        "the log lacks the tip before it"
    );
    let pulls = format!("/commits/{}/pulls", merged.text("merge_commit_sha"));
    lab.current(&pulls, |it| it[0]["number"] == number).await?;
    Ok(HOLDS)
}
