//! Probes of what a token can reach.

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use super::lab::Lab;
use crate::probe::{Answer, HOLDS};

pub async fn route_by_id(lab: Lab) -> Answer {
    let (number, id) = (lab.open_pull().await?.number, lab.get("/").await?["id"].take());
    let root = format!("//repositories/{id}");
    ensure!(lab.get(&format!("{root}/pulls/{number}")).await?["number"] == number, "a read failed");
    lab.call(&format!("POST {root}/issues/{number}/comments"), json!({"body": "by id"})).await?;
    Ok(HOLDS)
}

pub async fn missing_team(lab: Lab) -> Answer {
    let owner = lab.repository.split('/').next().unwrap_or_default();
    match lab.send(&format!("GET //orgs/{owner}/teams/{}", lab.prefix), Value::Null).await?.0 {
        403 => Ok("the token may not read teams"),
        404 => Ok("it is not found"),
        other => bail!("it answers {other}"),
    }
}

pub async fn hourly_limit(lab: Lab) -> Answer {
    let reply = lab.request("GET /")?.send().await?.error_for_status()?;
    let Some(limit) = reply.headers().get("x-ratelimit-limit") else { return Ok("there is none") };
    match limit.to_str()?.parse().context("the limit is no number")? {
        1000_u32 => Ok("1,000, as a workflow has"),
        1001.. => Ok("more than 1,000"),
        fewer => bail!("it is {fewer}"),
    }
}
