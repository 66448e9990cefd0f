//! The folder that `setup` writes and `serve` reads.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::Registration;
use crate::github::User;

const SETTINGS: &str = "server.yml";
const PRIVATE_KEY: &str = "private-key.pem";
const WEBHOOK_SECRET: &str = "webhook-secret";
const CLIENT_SECRET: &str = "client-secret";

/// A new App. GitHub gives its secrets only once.
#[derive(Deserialize)]
pub struct NewApp {
    id: u64,
    pub html_url: String,
    owner: User,
    client_id: String,
    client_secret: SecretString,
    webhook_secret: SecretString,
    pem: SecretString,
}

/// The folder in which `setup` writes the server's settings and secrets.
pub struct SettingsFolder(PathBuf);

impl SettingsFolder {
    /// Checks that the folder can be written. It is called before there is an App, so that no key is
    /// made that cannot be saved.
    pub fn prepare(path: &Path) -> Result<Self> {
        let unwritable = || format!("cannot write in {}; choose another `--out`", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unwritable)?;
        tempfile::tempfile_in(path).with_context(unwritable)?;
        for file in [SETTINGS, PRIVATE_KEY, WEBHOOK_SECRET, CLIENT_SECRET].map(|it| path.join(it)) {
            let (is_free, file) = (file.symlink_metadata().is_err(), file.display());
            ensure!(is_free, "{file} exists, and is never overwritten; choose another `--out`");
        }
        Ok(Self(path.to_owned()))
    }

    pub fn settings_file(&self) -> PathBuf {
        self.0.join(SETTINGS)
    }

    pub(super) fn save(&self, app: &NewApp, registration: &Registration) -> Result<()> {
        self.write(PRIVATE_KEY, app.pem.expose_secret())?;
        self.write(WEBHOOK_SECRET, app.webhook_secret.expose_secret())?;
        self.write(CLIENT_SECRET, app.client_secret.expose_secret())?;
        self.write(SETTINGS, &settings(app, registration))?;
        // The folder may well be inside a checkout.
        if self.0.join(".gitignore").exists() {
            return Ok(());
        }
        self.write(".gitignore", &format!("/{PRIVATE_KEY}\n/{WEBHOOK_SECRET}\n/{CLIENT_SECRET}\n"))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.join(name);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()))
            .with_context(|| format!("writing {}", path.display()))
    }
}

/// Values are written as JSON, which is YAML too.
fn settings(app: &NewApp, registration: &Registration) -> String {
    let Registration { public_url, site, repositories, .. } = registration;
    let repositories = match repositories.as_slice() {
        [] => json!([format!("{}/*", app.owner.login)]),
        named => json!(named),
    };
    let [url, web_url, api_url, client_id] =
        [public_url.as_str(), &site.web_url, &site.api_url, &app.client_id].map(|it| json!(it));
    let (id, owner) = (app.id, &app.owner.login);
    format!(
        r#"# For `stackgate serve --config`. Paths start at this file's folder.
public_url: {url}
github_app_id: {id}
github_web_url: {web_url}
github_api_url: {api_url}
github_client_id: {client_id}
github_private_key_file: {PRIVATE_KEY}
github_webhook_secret_file: {WEBHOOK_SECRET}
github_client_secret_file: {CLIENT_SECRET}

# Events from any other repository are ignored.
repositories: {repositories}

# Without `roles`, each of those repositories may use any role that the server can assume.
# roles:
#   "{owner}/infra": ["arn:aws:iam::111111111111:role/stackgate-*"]
"#
    )
}
