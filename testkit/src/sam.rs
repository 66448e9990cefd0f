//! The real SAM translator, and the templates of its own tests.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::tools;

/// The templates of SAM's unit and integration tests, but for those that are meant to fail.
pub fn valid_templates() -> Vec<PathBuf> {
    let checkout = std::env::var_os("STACKGATE_SAM_CHECKOUT");
    let checkout = PathBuf::from(checkout.expect("run `scripts/check-sam-templates FOLDER`"));
    let folders = ["tests/translator/input", "integration/resources/templates"];
    let (mut pending, mut paths) = (folders.map(|it| checkout.join(it)).to_vec(), Vec::new());
    while let Some(path) = pending.pop() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Ok(entries) = std::fs::read_dir(&path) {
            pending.extend(entries.map(|entry| entry.expect("a readable folder").path()));
        } else if name.ends_with(".yaml") && !name.starts_with("error_") {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// `aws-sam-translator`, which is installed beside the emulator.
pub struct Translator {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Translator {
    pub fn start() -> Self {
        let mut python = Command::new(tools::folder().join("ministack/bin/python"));
        python.args(["-c", include_str!("sam.py")]).env_clear();
        python.env("AWS_DEFAULT_REGION", "eu-west-1").env("AWS_EC2_METADATA_DISABLED", "true");
        python.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        let process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.expect("run `scripts/tools ministack`");
        Self { replies: BufReader::new(process.stdout.take().expect("it is piped")), process }
    }

    /// Returns the processed form of a JSON template, or `None` where SAM refuses it.
    pub fn translate(&mut self, template: &str, parameters: &Value) -> Option<String> {
        let requests = self.process.stdin.as_mut().expect("it is piped");
        requests
            .write_all(format!("[{template},{parameters}]\n").as_bytes())
            .expect("it is running");
        let mut reply = String::new();
        assert!(self.replies.read_line(&mut reply).expect("a reply") > 0, "the translator ended");
        Some(reply).filter(|it| it != "null\n")
    }
}

impl Drop for Translator {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        _ = self.process.wait();
    }
}
