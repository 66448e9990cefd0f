//! Runs the real program in a temporary git repository.
//!
//! ```text
//! let project = Project::new([("stackgate.yml", CONFIG), ("app.yaml", APP)]).on(&aws);
//! assert_eq!(project.plan().await.ok().entries("app"), ["create Topic"]);
//! project.apply().await.ok();
//! ```

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::aws::Aws;
use crate::tools;

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Project {
    home: TempDir,
    env: Vec<(String, String)>,
}

impl Project {
    /// A repository with these files committed on `main`.
    pub fn new<P: AsRef<Path>, T: AsRef<[u8]>>(files: impl IntoIterator<Item = (P, T)>) -> Self {
        let project = Self { home: TempDir::new().expect("a temporary folder"), env: Vec::new() };
        fs::create_dir(project.path()).expect("a folder for the repository");
        project.git(&["init", "--quiet", "--initial-branch=main"]);
        for (path, text) in files {
            project.write(path, text);
        }
        project.commit();
        project
    }

    /// Points the program at this proxy. Without one, it has no credentials.
    pub fn on(mut self, aws: &Aws) -> Self {
        self.env.extend(aws.env());
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self) -> PathBuf {
        self.home.path().join("repository")
    }

    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("making its folder");
        fs::write(path, text).expect("writing a file");
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Replaces every `from` in a file, which must hold one.
    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "{path} does not contain {from:?}");
        self.write(path, text.replace(from, to));
    }

    pub fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=Change"]);
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) {
        let identity = ["-c", "user.name=author", "-c", "user.email=author@example.com"];
        let mut git = self.command("git").into_std();
        let output = git.args(identity).args(arguments).output().expect("running git");
        assert!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Any program, in the repository, with none of the user's settings or credentials.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path()).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.envs(std::env::vars().filter(|(name, _)| name == "PATH" || name == "TMPDIR"));
        command.env("HOME", self.home.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        // A command that should be offline finds a closed loopback port, never the real AWS.
        command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").envs(self.env.clone());
        command
    }

    /// Runs `stackgate` with the words of `line`.
    pub async fn run(&self, line: &str) -> Run {
        Run::of(self.command(tools::stackgate()).args(line.split_whitespace())).await
    }

    /// Runs the AWS CLI with the words of `line`, against the proxy.
    pub async fn aws_cli(&self, line: &str) -> Run {
        let endpoint = self.env.iter().rfind(|(name, _)| name == "AWS_ENDPOINT_URL");
        let (_, endpoint) = endpoint.expect("the project is on a proxy");
        let mut aws = self.command(tools::program("aws").expect("the AWS CLI"));
        Run::of(aws.args(["--endpoint-url", endpoint]).args(line.split_whitespace())).await
    }

    /// Plans everything as JSON, and saves the plan outside the repository for [`Self::apply`].
    pub async fn plan(&self) -> Run {
        self.run("plan --format json --out ../plan.json").await
    }

    pub async fn apply(&self) -> Run {
        self.run("apply --plan ../plan.json --format json").await
    }

    pub async fn apply_destructive(&self) -> Run {
        self.run("apply --plan ../plan.json --format json --destructive").await
    }
}

/// A finished command.
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub async fn of(command: &mut Command) -> Self {
        let program = command.as_std().get_program().display().to_string();
        let output = tokio::time::timeout(PATIENCE, command.output()).await;
        let output = output.unwrap_or_else(|_| panic!("{program} did not finish"));
        let output = output.unwrap_or_else(|error| panic!("starting {program}: {error}"));
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}: {self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that either stream has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "expected {text:?}: {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> Value {
        let json = self.json();
        let mut members = json["members"].as_array().into_iter().flatten();
        match members.find(|member| member["member"] == name) {
            Some(member) => member.clone(),
            None => panic!("no member is called {name}: {self}"),
        }
    }

    /// A member's entries as `update Topic`, or `replace? Topic` where uncertain.
    #[track_caller]
    pub fn entries(&self, member: &str) -> Vec<String> {
        let line = |entry: &Value| {
            let word = |key: &str| entry[key].as_str().unwrap_or_default();
            let doubt = if entry["certain"] == false { "?" } else { "" };
            format!("{}{doubt} {}", word("action"), word("address"))
        };
        self.member(member)["entries"].as_array().into_iter().flatten().map(line).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "exit code {}\n-- stdout\n{}\n-- stderr\n{}",
            self.code, self.stdout, self.stderr
        )
    }
}
