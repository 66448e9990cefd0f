//! The credentials of a profile that `aws login` made, which the AWS CLI holds and renews.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::process::Command;

/// A provider that asks `aws configure export-credentials`.
#[derive(Debug)]
pub struct LoginProfile(pub String);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ExportedKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl LoginProfile {
    async fn export(&self) -> Result<Credentials> {
        let mut command = Command::new("aws");
        command.args(["configure", "export-credentials", "--format", "process"]);
        command.arg(format!("--profile={}", self.0)).stdin(Stdio::null()).kill_on_drop(true);
        let output = command.output().await.context(
            "a profile from `aws login` needs the AWS CLI on PATH, and it did not start",
        )?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "the AWS CLI has no credentials for `{}`: {}",
            self.0,
            said.trim()
        );
        // The parser's own message could quote a key.
        let keys = serde_json::from_slice::<ExportedKeys>(&output.stdout).ok();
        let ExportedKeys { access_key_id, secret_access_key, session_token, expiration } =
            keys.context("`aws configure export-credentials` printed no credentials")?;
        let expiry = expiration.map(Into::into);
        Ok(Credentials::new(access_key_id, secret_access_key, session_token, expiry, "AwsLogin"))
    }
}

impl ProvideCredentials for LoginProfile {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.export().await.map_err(CredentialsError::provider_error)
        })
    }
}
