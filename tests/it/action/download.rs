//! How the Action gets its program.

use std::fs;

use testkit::github::Event;

use super::runner::{Job, Runner, script};

/// Stands in for a build that takes minutes: it records how it was called, and installs a program.
const CARGO: &str = r#"
echo "$PWD ${AWS_SECRET_ACCESS_KEY:-no-keys} $*" >"$RUNNER_TEMP/cargo"
for root; do :; done
mkdir "$root/bin" && printf '#!/bin/sh\necho result=built >>"$GITHUB_OUTPUT"' >"$root/bin/stackgate"
chmod +x "$root/bin/stackgate""#;

async fn runner() -> Runner {
    let runner = Runner::start([("README.md", "")]).await;
    script(&runner.bin.join("cargo"), CARGO);
    runner
}

/// Runs an event that stackgate ignores, with these changes to the context.
async fn run(runner: &mut Runner, context: &[(&str, &str)]) -> Job {
    let before = runner.context.clone();
    runner.context.extend(context.iter().map(|(name, it)| (name.to_string(), it.to_string())));
    runner.repo.open([("a", "")]).says("author", "Looks good");
    let job = runner.run().await;
    runner.context = before;
    job
}

#[track_caller]
fn assert_not_run(job: Job, why: &str) {
    assert_eq!(job.outputs["result"], "", "a program ran");
    job.step.exits(1).says("::error").says(why);
}

#[tokio::test]
async fn a_release_runs_only_if_it_has_the_right_checksum() {
    let mut runner = runner().await;
    let sha256 = runner.archive_sha256();
    run(&mut runner, &[]).await.ends("ignored", 0);
    run(&mut runner, &[("inputs.sha256", &sha256.to_uppercase())]).await.ends("ignored", 0);
    assert_not_run(run(&mut runner, &[("inputs.sha256", &"0".repeat(64))]).await, "It was not run");

    // Trailing zeros leave the archive readable.
    fs::write(runner.archive(), [fs::read(runner.archive()).unwrap(), vec![0; 8]].concat())
        .unwrap();
    assert_not_run(run(&mut runner, &[]).await, "It was not run");
    fs::write(runner.released("SHA256SUMS"), "").unwrap();
    assert_not_run(run(&mut runner, &[]).await, "It was not run");
    fs::remove_file(runner.released("SHA256SUMS")).unwrap();
    assert_not_run(run(&mut runner, &[]).await, "has no SHA256SUMS");
}

#[tokio::test]
async fn the_source_is_built_only_where_there_is_no_release() {
    let mut runner = runner().await;
    let job = run(&mut runner, &[("github.action_ref", "main")]).await.ends("built", 0);
    let call = fs::read_to_string(job.folder.path().join("cargo")).unwrap();
    let checkout = testkit::tools::checkout().display();
    assert!(call.starts_with(&format!("{checkout} no-keys install --locked --path .")), "{call}");

    let untagged = [("github.action_ref", &*"a".repeat(40)), ("inputs.releases-url", "")];
    run(&mut runner, &untagged).await.ends("built", 0);

    let sha256 = runner.archive_sha256();
    fs::remove_file(runner.archive()).unwrap();
    let job = run(&mut runner, &[]).await.ends("built", 0);
    assert!(job.log.contains("::warning title=stackgate::No release"), "{}", job.log);
    assert_not_run(run(&mut runner, &[("inputs.sha256", &sha256)]).await, "no archive");
    assert_not_run(run(&mut runner, &[("inputs.install", "release")]).await, "no release");
    assert_not_run(run(&mut runner, &[("inputs.install", "$(id)")]).await, "must be auto");
    let unreachable = [("inputs.releases-url", "http://127.0.0.1:1")];
    assert_not_run(run(&mut runner, &unreachable).await, "Could not download");
}

#[tokio::test]
async fn a_sign_in_page_is_no_release() {
    let mut runner = runner().await;
    let page = axum::Router::new().fallback(async || axum::response::Html("Sign in"));
    let (url, _server) = super::serve(page).await;
    run(&mut runner, &[("inputs.releases-url", &url)]).await.ends("built", 0);
}

#[tokio::test]
async fn one_build_serves_every_run_until_the_source_changes() {
    let mut runner = runner().await;
    fs::remove_file(runner.archive()).unwrap();
    let source = tempfile::tempdir().unwrap();
    let copied = [
        "Cargo.toml",
        "Cargo.lock",
        "build.rs",
        "src",
        "migrations",
        "templates",
        "scripts",
        "cache",
    ];
    let mut copy = tokio::process::Command::new("cp");
    copy.current_dir(testkit::tools::checkout()).arg("-r").args(copied).arg(source.path());
    testkit::cli::Run::of(&mut copy).await.ok();
    runner.env.insert("GITHUB_ACTION_PATH".to_owned(), source.path().display().to_string());
    let has_built = |job: &Job| job.folder.path().join("cargo").exists();

    let pull = runner.repo.open([("a", "")]);
    let opened = runner.event();
    let dispatch = Event {
        name: "workflow_dispatch".to_owned(),
        payload: Default::default(),
        ..opened.clone()
    };
    let job = runner.run_event(&dispatch).await;
    assert!(has_built(&job) && job.step.code == 0, "{}", job.step);
    assert!(!has_built(&runner.run_event(&opened).await.ends("built", 0)));
    pull.says("author", "/plan");
    let said = runner.event();
    assert!(!has_built(&runner.run_event(&said).await.ends("built", 0)));

    fs::write(source.path().join("src/new.rs"), "").unwrap();
    assert!(has_built(&runner.run_event(&said).await.ends("built", 0)));
}
