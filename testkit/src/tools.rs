//! Finds what `scripts/tools` installed.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("testkit is inside the checkout")
}

/// `$STACKGATE_TOOLS`, or `.tools/` in the checkout.
pub fn folder() -> PathBuf {
    env::var_os("STACKGATE_TOOLS").map_or_else(|| checkout().join(".tools"), PathBuf::from)
}

/// A program that `scripts/tools NAME` links under its own name: `ministack`, `aws`, `sceptre` or
/// `chromium`.
pub fn program(name: &str) -> Result<PathBuf> {
    installed(name, &format!("bin/{name}"))
}

/// The program under test: `$STACKGATE_BINARY`, the one that Cargo built for an integration test, or
/// the one beside this program.
pub fn stackgate() -> PathBuf {
    let named = env::var_os("STACKGATE_BINARY").or_else(|| env::var_os("CARGO_BIN_EXE_stackgate"));
    let beside =
        || env::current_exe().expect("this program has a path").with_file_name("stackgate");
    named.map_or_else(beside, PathBuf::from)
}

/// The folder that holds `initdb` and `postgres`.
pub fn postgres() -> Result<PathBuf> {
    installed("postgres", "postgres")
}

/// GitHub's OpenAPI description of its REST API.
pub fn github_api() -> Result<PathBuf> {
    installed("openapi", "openapi/node_modules/@octokit/openapi/generated/api.github.com.json")
}

/// GitHub's OpenAPI description of its webhooks.
pub fn github_webhooks() -> Result<PathBuf> {
    let path = "openapi/node_modules/@octokit/openapi-webhooks/generated/api.github.com.json";
    installed("openapi", path)
}

/// The corpus of recordings and real templates, if `$STACKGATE_TEST_DATA` names one.
pub fn corpus() -> Option<PathBuf> {
    env::var_os("STACKGATE_TEST_DATA").filter(|root| !root.is_empty()).map(PathBuf::from)
}

/// A folder of the [`corpus`], without which the test fails. Mark a test that calls this with
/// `#[ignore = "needs STACKGATE_TEST_DATA"]`, which is how `scripts/test` finds it.
pub fn test_data(name: &str) -> PathBuf {
    let folder = corpus().map(|root| root.join(name)).filter(|folder| folder.is_dir());
    folder.unwrap_or_else(|| panic!("set STACKGATE_TEST_DATA to a folder that holds `{name}`"))
}

fn installed(tool: &str, path: &str) -> Result<PathBuf> {
    let path = folder().join(path);
    path.metadata()
        .with_context(|| format!("{} is missing: run `scripts/tools {tool}`", path.display()))?;
    Ok(path)
}
