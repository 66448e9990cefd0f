//! The limits on a repository.

use std::time::Duration;

use testkit::limits::{holds, stated_time};

use super::*;
use crate::source::git::GitObjects;

#[test]
fn of_a_file_and_of_the_way_to_it() {
    let refusal = "`big` cannot be read: it is larger than 256 MiB; make it smaller";
    holds("A file that is read whole", 256 << 20, refusal, |bytes| {
        with_sizes(&[("big", "")], &[("big", bytes)]).read("big")
    });
    let refusal = "`d` cannot be read: it is more than 100 folders deep; flatten it";
    holds("Depth of a folder", 100, refusal, |levels| {
        in_memory(&[(&format!("{}file", "d/".repeat(levels)), "")]).list("d")
    });
    holds("Symlinks in one path", 40, "`0`…more than 40; link to the file itself", |links| {
        crate::files::resolve("0", |step| {
            let nth: usize = step.parse().unwrap();
            Ok((nth < links).then(|| (nth + 1).to_string()))
        })
    });
}

#[test]
fn of_a_symlinks_target() {
    let checkout = Checkout::new(&[]);
    holds("A symlink's target", 4096, "a plain file", |bytes| {
        checkout.write(&[("target", &"x".repeat(bytes))]);
        let blob = checkout.git(&["hash-object", "-w", "target"]);
        checkout.git(&["update-index", "--add", "--cacheinfo", &format!("120000,{blob},link")]);
        let objects = Arc::new(GitObjects::new(Git::Checkout(checkout.path().into()), None));
        match Commit::load(objects, &checkout.git(&["write-tree"])).unwrap().files().stat("link") {
            Err(FileError::Missing(_)) => Ok(()),
            Ok(Stat::File { .. }) => Err("a plain file"),
            other => panic!("{other:?}"),
        }
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_what_git_lists() {
    let checkout = Checkout::new(&[]);
    let refusal = "about 500,000 files…over 64 MiB; keep the stacks in a smaller one";
    holds("Git's listing of a commit", 64 << 20, refusal, |bytes| {
        fs::File::create(checkout.path().join("zeros")).unwrap().set_len(bytes as u64).unwrap();
        let blob = checkout.git(&["hash-object", "-w", "zeros"]);
        let output = Git::Checkout(checkout.path().into()).run(&["cat-file", "blob", &blob]);
        output.map(|text| assert_eq!(text.len(), bytes))
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_a_folders_listing() {
    let refusal = "`d` cannot be read: …more than 500000 files and folders; name a smaller folder";
    holds("Files and folders under one folder", 500_000, refusal, |count| {
        let paths = Vec::from_iter((1..count).map(|nth| format!("d/inner/{nth}")));
        in_memory(&Vec::from_iter(paths.iter().map(|path| (path.as_str(), "")))).list("d")
    });
}

#[tokio::test]
#[ignore = "run by scripts/check-limits"]
async fn of_the_time_for_a_fetch() {
    let origin = Checkout::new(&[("a", "1")]);
    let (commit, remote) = (origin.commit(), origin.remote());
    let fetch = async |delay: Duration| {
        let (_folder, git) = cache::CacheFolder::with_repository(&std::env::temp_dir()).unwrap();
        let slow = format!("--upload-pack=sleep {}; git upload-pack", delay.as_secs());
        cache::fetch_into(&git, &[&slow, "--", &remote.url, &commit], &remote.token).await
    };
    let (most, margin) = (stated_time("One fetch", 5 * 60), Duration::from_secs(5));
    let (early, late) = tokio::join!(fetch(most - margin), fetch(most + margin));
    early.unwrap();
    let late = late.unwrap_err();
    assert!(late.is::<GitOutage>() && late.to_string().contains("more than 300 seconds"), "{late}");
}
