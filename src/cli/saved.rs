//! A saved plan: the JSON that `plan` prints, with the plan's stored form under `saved`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::model::{Digest, Plan};
use crate::{render, template};

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
struct File {
    digest: Digest,
    members: Vec<Listed>,
    saved: Plan,
}

#[derive(Deserialize)]
struct Listed {
    digest: Option<Digest>,
}

pub fn write(path: &Path, plan: &Plan) -> Result<()> {
    let mut json = render::json::plan(plan);
    json["saved"] = serde_json::to_value(plan)?;
    std::fs::write(path, render::json::pretty(json) + "\n")
        .with_context(|| format!("saving the plan to `{}`", path.display()))
}

/// Reads a saved plan. Returns `None` where it does not hash to the digests that the file shows.
pub fn read(path: &Path) -> Result<Option<Plan>> {
    let name = path.display().to_string();
    let bytes = std::fs::read(path).with_context(|| format!("reading `{name}`"))?;
    let text = template::decode(&name, &bytes).map_err(|problem| anyhow::anyhow!("{problem}"))?;
    let not_a_plan =
        || format!("`{name}` is not a saved plan. Write one with `stackgate plan --out FILE`");
    let Versioned { version } = serde_json::from_str(&text).with_context(not_a_plan)?;
    ensure!(
        version == 1,
        "`{name}` has version {version}, which this release cannot read. Upgrade, or plan again"
    );
    let File { digest, members, saved } = serde_json::from_str(&text).with_context(not_a_plan)?;
    let listed = members.iter().map(|member| member.digest);
    Ok((saved.digest() == digest && listed.eq(saved.members.iter().map(|member| member.digest())))
        .then_some(saved))
}
