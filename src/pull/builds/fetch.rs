//! Asking GitHub for a commit's build, and downloading it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::runs::{BuildOrigin, Chosen, Lack, choose};
use crate::budget::{self, spawn_blocking};
use crate::config::Build;
use crate::files::file_name;
use crate::github::{Client, RunArtifact, WorkflowRun};
use crate::model::{CommitSha, Login};
use crate::pull::JobContext;
use crate::pull::pushes::UNNAMED;
use crate::source::{Artifact, MAX_ARTIFACT_BYTES};
use crate::store::Uploads;

const MAX_DOWNLOAD_TIME: Duration = Duration::from_mins(15);
const AGAIN: &str = "Run it again, or push a new commit.";

/// Finds what a commit's build has uploaded. An error that is a [`Lack`] is the build's own.
pub async fn find(
    client: &Client,
    build: &Build,
    commit: &CommitSha,
    origin: BuildOrigin<'_>,
) -> Result<Uploads> {
    let listed = match client.runs_of(file_name(&build.workflow), commit, origin.event()).await {
        Err(error) if error.status() == Some(403) => {
            let what = "cannot be read: stackgate lacks the permission `actions: read`. Grant it, then say `/plan`.";
            return Err(Lack::failed(build, what).into());
        }
        listed => listed?,
    };
    let unknown = || format!("names `{}`, but GitHub knows no such workflow.", build.workflow);
    let listed = listed.ok_or_else(|| Lack::failed(build, unknown()))?;
    let Chosen { runs, is_repeat } = choose(build, commit, origin, listed)?;
    let mut uploads = Uploads::default();
    for run in &runs {
        let (id, name) = (run.id, &build.artifact);
        let what = match client.artifact_of(id, name).await? {
            Some(artifact) if artifact.expired => format!("has expired. {AGAIN}"),
            Some(artifact) => {
                uploads.artifacts.push(artifact);
                uploads.rebuilt_by.extend(rebuilders(client, run, is_repeat).await?);
                continue;
            }
            None => format!(
                "has no artifact `{name}` in run {id}. Check the `name` and `path` of its upload \
                 step. If the artifact was deleted, run it again."
            ),
        };
        return Err(Lack::failed(build, what).into());
    }
    Ok(uploads)
}

/// Everyone who built the commit again. An artifact does not say which attempt made it.
async fn rebuilders(
    client: &Client,
    run: &WorkflowRun,
    is_repeat: bool,
) -> Result<BTreeSet<Login>> {
    let starter =
        |run: &WorkflowRun| run.triggering_actor.as_ref().map_or(UNNAMED.into(), |it| it.actor());
    let first = if is_repeat { 1 } else { 2 };
    let mut people = BTreeSet::from_iter((run.run_attempt >= first).then(|| starter(run)));
    for attempt in first..run.run_attempt {
        people.insert(starter(&client.run_attempt(run.id, attempt).await?));
    }
    Ok(people)
}

/// Downloads the uploads, and returns the files that all of them have. An error that is a [`Lack`]
/// is the build's own.
pub async fn files(cx: &JobContext, build: &Build, uploads: &Uploads) -> Result<Arc<Artifact>> {
    let mut all = Vec::new();
    for upload in &uploads.artifacts {
        all.push(download(cx, build, upload).await?);
    }
    let agreed = spawn_blocking(move || {
        let others = if all.len() > 1 { all.as_slice() } else { &[] };
        let prints: BTreeSet<_> =
            others.iter().map(|it| it.fingerprint()).collect::<Result<_>>().ok()?;
        all.into_iter().next().filter(|_| prints.len() <= 1)
    });
    let what = "has runs of this commit whose artifacts differ. Push a new commit.";
    Ok(agreed.await?.ok_or_else(|| Lack::failed(build, what))?)
}

async fn download(cx: &JobContext, build: &Build, upload: &RunArtifact) -> Result<Arc<Artifact>> {
    let key = (cx.job.repository.id, upload.id);
    if let Some(artifact) = cx.artifacts.get(key) {
        return Ok(artifact);
    }
    let refused = |why: &dyn std::fmt::Display| Lack::failed(build, format!("is refused: {why}."));
    check_download(build, upload.size_in_bytes, Duration::ZERO)?;
    let gone = || Lack::failed(build, format!("has lost its artifact. {AGAIN}"));
    let mut body = cx.client.download(upload.id).await?.ok_or_else(gone)?;
    let started = Instant::now();
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    let (mut hash, mut size) = (Sha256::new(), 0);
    while let Some(bytes) = body.next().await? {
        size += bytes.len() as u64;
        budget::fetched(bytes.len() as u64);
        check_download(build, size, started.elapsed())?;
        if cx.cancel.is_cancelled() {
            let what = "was not downloaded: that was cancelled. Say `/plan`.";
            return Err(Lack::failed(build, what).into());
        }
        hash.update(&bytes);
        file.write_all(&bytes).await?;
    }
    file.flush().await?;
    let (file, id) = (file.into_std().await, format!("sha256:{}", hex::encode(hash.finalize())));
    if upload.digest.as_ref().is_some_and(|digest| *digest != id) {
        return Err(refused(&"its download does not have the digest that GitHub lists").into());
    }
    let opened = spawn_blocking(move || Artifact::open(file, id)).await?;
    let artifact = Arc::new(opened.map_err(|why| refused(&why))?);
    cx.artifacts.put(key, artifact.clone());
    Ok(artifact)
}

/// Refuses a download that has grown too large, or has taken too long.
fn check_download(build: &Build, bytes: u64, taken: Duration) -> Result<(), Lack> {
    let what = if bytes > MAX_ARTIFACT_BYTES {
        "is refused: its artifact is larger than 2 GiB. Upload less."
    } else if taken > MAX_DOWNLOAD_TIME {
        "was not downloaded: that took over 15 minutes. Say `/plan`."
    } else {
        return Ok(());
    };
    Err(Lack::failed(build, what))
}

#[cfg(test)]
mod tests {
    use testkit::limits::holds;

    use super::*;
    use crate::config::Config;
    use crate::source::in_memory;

    #[test]
    fn the_limits_of_a_download() {
        let config = "builds: {app: {workflow: b.yml, artifact: a, path: out, sources: src}}";
        let config = Config::load(&*in_memory(&[("stackgate.yml", config)])).unwrap().unwrap();
        let check = |bytes: usize, seconds: usize| {
            check_download(&config.builds[0], bytes as u64, Duration::from_secs(seconds as u64))
        };
        let refusal = "`app`…larger than 2 GiB. Upload less.";
        holds("An artifact, as downloaded", 2 << 30, refusal, |bytes| check(bytes, 0));
        let refusal = "`app`…over 15 minutes. Say `/plan`.";
        holds("An artifact's download", 15 * 60, refusal, |seconds| check(0, seconds));
    }
}
