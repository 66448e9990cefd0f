//! The service's git cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use testkit::faults::{Fault, When};

use super::*;
use crate::world;

const CONFIG: &str = "components:\n  app: {template: app.yaml, parameters: {Label: a}}\n";

fn caches(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("stackgate-git-")).collect()
}

#[tokio::test]
async fn a_fetch_shows_no_token_ignores_the_machines_settings_and_survives_a_kill() {
    let w = world([("stackgate.yml", CONFIG), ("app.yaml", LABELLED)])
        .env("GIT_CONFIG_PARAMETERS", "'url.file:///nowhere/.insteadof=http://'")
        .start()
        .await;
    fs::write(w.folder().join(".gitconfig"), "not a config").unwrap();
    let held = w.faults.add(When::named("git").once(), Fault::HoldAfter);
    let pr = w.watch(w.repo.open([("stackgate.yml", CONFIG.replace("Label: a", "Label: b"))]));
    held.reached().await;

    let children = ["-ww", "-o", "args=", "--ppid", &w.service().pid().to_string()];
    let arguments = Command::new("ps").args(children).output().unwrap().stdout;
    let arguments = String::from_utf8_lossy(&arguments);
    assert_has(&arguments, "git fetch");
    let killed = caches(w.folder());
    w.service().kill();
    held.release();
    w.start_service().await;
    w.idle().await;

    assert_eq!(pr.row("app"), "planned | 1 | 0 | 0 | 0");
    let now = caches(w.folder());
    assert!(killed.len() == 1 && now.len() == 1 && now != killed, "{killed:?}, then {now:?}");
    for token in w.github.tokens() {
        for secret in [BASE64_STANDARD.encode(format!("x-access-token:{token}")), token] {
            assert!(!arguments.contains(&secret));
            let search = Command::new("grep").args(["-rqF", "--", &secret]).arg(&now[0]).status();
            assert_eq!(search.unwrap().code(), Some(1), "a token is on the disk");
        }
    }
    w.finish().await;
}
