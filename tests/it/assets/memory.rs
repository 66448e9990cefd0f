//! The service's memory while it publishes large assets.

use std::time::Duration;

use testkit::oci::Layout;
use testkit::world::World;

use super::hosts::repository;
use super::{App, hash};
use crate::world;

const ZIP_BYTES: usize = 250_000_000;
const IMAGE_BYTES: usize = 1_000_000_000;
/// Far less than either.
const ALLOWED_GROWTH_MB: u64 = 100;

fn peak_mb(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1000
}

/// Waits for longer than [`World::idle`] does, since an unoptimised build hashes slowly.
async fn work_done(w: &World) {
    w.github.webhooks_sent().await;
    while w.service().metric("stackgate_jobs_pending").await != Some(0.0) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    w.idle().await;
}

#[tokio::test]
#[ignore = "takes minutes; see docs/cdk-assets.md"]
async fn memory_stays_flat_from_the_artifact_to_the_upload() {
    let w = world(repository()).start().await;
    w.aws.bootstrap_cdk().await;
    let pr = w.open([("src/app", "0.5")]).await;
    let mut peaks = Vec::new();
    for (version, zip_bytes, image_bytes) in [("small", 1, 1), ("large", ZIP_BYTES, IMAGE_BYTES)] {
        let (layout, digest) = Layout::of(&[&vec![7; image_bytes]]);
        let app = App::new().with_code(version, &[("index.js", &"x".repeat(zip_bytes))]);
        let app = app.with_image(version, Some(layout.tar()));
        drop(layout);
        pr.push([("src/app", version)]).await;
        w.repo.start_build(pr.new_run("build.yml")).succeed("app", app);
        work_done(&w).await;
        pr.approve("reviewer").await;
        pr.now().says("author", "/apply");
        work_done(&w).await;
        let pushed = w.aws.image(&w.aws.cdk_repository(), &hash(version)).await;
        assert_eq!(pushed, Some(digest), "{:#?}", pr.replies());
        peaks.push(peak_mb(w.service().pid()));
    }
    println!("peak memory: {} MB with tiny assets, {} MB with large ones", peaks[0], peaks[1]);
    assert!(peaks[1] - peaks[0] < ALLOWED_GROWTH_MB);
    w.finish().await;
}
