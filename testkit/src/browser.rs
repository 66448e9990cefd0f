//! Headless Chromium, driven by its DevTools protocol over a pipe, so that it listens on no port.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pulldown_cmark::{Options, Parser};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use crate::{tools, world};

/// The protocol is on descriptors 3 and 4. Chromium's sandbox refuses to start as root.
const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox
exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#;

const FLAGS: [&str; 14] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-breakpad",
    "--disable-sync",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// Markdown with GitHub's tables and alerts.
pub fn markdown_to_html(markdown: &str) -> String {
    let options = Options::ENABLE_GFM
        | Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_MATH;
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, Parser::new_ext(markdown, options));
    html
}

/// One tab. Chromium ends when the pipe closes, so it cannot outlive the test.
pub struct Browser {
    pipe: Mutex<Pipe>,
    _process: Child,
    _profile: TempDir,
}

struct Pipe {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: u64,
    session: Option<String>,
    complaints: Vec<String>,
}

impl Browser {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().expect("making a folder");
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "chromium"])
            .arg(tools::program("chromium").expect("finding Chromium"))
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env("HOME", profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("starting Chromium");
        let mut pipe = Pipe {
            input: process.stdin.take().expect("stdin is piped"),
            output: BufReader::new(process.stdout.take().expect("stdout is piped")),
            calls: 0,
            session: None,
            complaints: Vec::new(),
        };
        let tab = pipe.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = pipe.call("Target.attachToTarget", attach).await;
        pipe.session = attached["sessionId"].as_str().map(str::to_owned);
        pipe.call("Log.enable", json!({})).await;
        pipe.call("Runtime.enable", json!({})).await;
        Self { pipe: Mutex::new(pipe), _process: process, _profile: profile }
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        self.pipe.lock().await.call(method, params).await
    }

    /// Follows redirects, and waits until the page has loaded.
    pub async fn open(&self, url: &str) {
        self.run("window.left = true").await;
        self.call("Page.navigate", json!({ "url": url })).await;
        self.until("!window.left && document.readyState == 'complete'").await;
    }

    /// Runs a script that leaves the page, such as a click, and waits until the next has loaded.
    pub async fn follow(&self, script: &str) {
        self.run(&format!("window.left = true; {script}")).await;
        self.until("!window.left && document.readyState == 'complete'").await;
    }

    /// The value of a JavaScript expression; null if it throws.
    pub async fn run(&self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params).await["result"]["value"].take()
    }

    pub async fn until(&self, script: &str) {
        world::until(script, async || self.run(script).await == true).await;
    }

    /// What a person can read now.
    pub async fn text(&self) -> String {
        self.run("document.body.innerText").await.as_str().unwrap_or_default().to_owned()
    }

    pub async fn until_it_shows(&self, text: &str) {
        self.until(&format!("document.body.innerText.includes({})", Value::from(text))).await;
    }

    /// A character, `Tab` or `Enter`.
    pub async fn press(&self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    /// `scheme` is `light` or `dark`.
    pub async fn view(&self, width: u32, scheme: &str) {
        let size = json!({"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size).await;
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", features).await;
    }

    /// Saves a PNG of an element, cut off at `height`.
    pub async fn screenshot(&self, selector: &str, height: u32, file: &Path) {
        let script = format!(
            "(box => ({{x: box.x + scrollX, y: box.y + scrollY, width: box.width, scale: 1,
               height: Math.min(box.height, {height})}}))
             (document.querySelector({}).getBoundingClientRect())",
            Value::from(selector)
        );
        let params = json!({"clip": self.run(&script).await, "captureBeyondViewport": true});
        let shot = self.call("Page.captureScreenshot", params).await;
        let png = BASE64_STANDARD.decode(shot["data"].as_str().expect("there is a picture"));
        std::fs::write(file, png.expect("it is Base64")).expect("writing the picture");
    }

    /// Script errors, and what the content security policy refused.
    pub async fn complaints(&self) -> Vec<String> {
        self.run("0").await;
        std::mem::take(&mut self.pipe.lock().await.complaints)
    }
}

impl Pipe {
    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.as_str().into();
        }
        self.input.write_all(format!("{call}\0").as_bytes()).await.expect("writing to Chromium");
        loop {
            let mut message = self.read().await;
            if message["id"] == self.calls {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
            {
                self.complaints.push(message["params"].to_string());
            }
        }
    }

    async fn read(&mut self) -> Value {
        let mut bytes = Vec::new();
        let read = self.output.read_until(0, &mut bytes);
        let read = tokio::time::timeout(Duration::from_secs(120), read).await;
        read.expect("Chromium answers").expect("reading from Chromium");
        assert_eq!(bytes.pop(), Some(0), "Chromium ended");
        serde_json::from_slice(&bytes).expect("Chromium speaks JSON")
    }
}
