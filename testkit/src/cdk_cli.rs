//! The real CDK CLI, as `scripts/tools cdk` installs it, with everything that calls home turned off.

use anyhow::Result;

use crate::cli::{Project, Run};
use crate::github::Files;
use crate::tools;

/// The files of `examples/cdk`.
pub const EXAMPLE: [&str; 6] =
    [".gitignore", "app.js", "cdk.json", "package.json", "resize/resize.py", "stackgate.yml"];

impl Project {
    /// A checkout of `examples/cdk`.
    pub fn of_cdk_example() -> Self {
        let read = |path| std::fs::read(tools::checkout().join("examples/cdk").join(path));
        Self::new(EXAMPLE.map(|path| (path, read(path).expect("the example has this file"))))
    }

    /// Lets whatever the project runs find the CDK, and keeps that from calling home.
    pub fn with_cdk(self) -> Self {
        let cli = tools::program("cdk").expect("the CDK CLI");
        let folder = cli.parent().expect("it is in a folder").display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap_or_default());
        let modules = tools::folder().join("cdk/node_modules").display().to_string();
        [
            ("PATH", &*path),
            ("NODE_PATH", &modules),
            ("NODE_NO_WARNINGS", "1"),
            ("NO_COLOR", "1"),
            ("CDK_DISABLE_CLI_TELEMETRY", "true"),
            ("CDK_DISABLE_VERSION_CHECK", "true"),
        ]
        .into_iter()
        .fold(self, |project, (name, value)| project.with_env(name, value))
    }

    /// Runs `cdk` with the words of `line`.
    pub async fn cdk(&self, line: &str) -> Run {
        Run::of(self.command("cdk").arg("--no-notices").args(line.split_whitespace())).await
    }

    /// Synthesizes the app afresh, without credentials, and returns what a workflow would upload.
    pub async fn synth(&self) -> Result<Files> {
        let assembly = self.path().join("cdk.out");
        if assembly.exists() {
            std::fs::remove_dir_all(&assembly)?;
        }
        let mut cdk = self.command("cdk");
        cdk.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        Run::of(cdk.args(["--no-notices", "synth", "--quiet", "--no-lookups"])).await.ok();
        Ok(Files::from_dir(&assembly)?)
    }

    /// Bootstraps the account that the project is on.
    pub async fn bootstrap(&self) {
        self.cdk("bootstrap --app cdk.out").await.ok();
    }

    /// Deploys what was last synthesized.
    pub async fn cdk_deploy(&self) -> Run {
        self.cdk("deploy ** --require-approval never --app cdk.out").await
    }
}
