//! `stackgate check` on many components.

use std::fs;
use std::time::Duration;

use serde_json::Value;
use testkit::aws::Loose;
use testkit::cli::Project;
use testkit::tools;

use crate::report::{Base, Measured, Row, measure};

pub async fn rows() -> Vec<Row> {
    let Some(folder) = tools::corpus().map(|root| root.join("templates")) else {
        return Vec::new();
    };
    let read = |path: &str| fs::read_to_string(folder.join(path)).expect("reading the corpus");
    let index: Value = serde_json::from_str(&read("expected.json")).expect("the corpus's index");
    let paths = index.as_object().into_iter().flatten().map(|(path, _)| path);
    let templates: Vec<_> = paths.map(|path| read(path)).collect();

    let ((small, size), (large, _)) = (check(&templates, 500).await, check(&templates, 5000).await);
    let base = Base { name: "500", time: small.time };
    vec![
        Row::new(
            format!("`check` 500 components ({} MB of real templates)", size / 1_000_000),
            small,
        )
        .target("< 1 s", small.time < Duration::from_secs(1))
        .target("< 200 MB", small.megabytes < 200.0),
        Row::new("`check` 5,000", large)
            .within(11.0, &base)
            .target("≤ 11 × the memory", large.megabytes <= 11.0 * small.megabytes),
    ]
}

/// The median of three runs, and the templates' size. Each component has a file and bytes of its own,
/// so that no cache helps.
async fn check(templates: &[String], count: usize) -> (Measured, usize) {
    let project = Project::new([("README.md", "")]).with_env("AWS_REGION", "us-east-1");
    let (mut config, mut size) = ("version: 1\ncomponents:\n".to_owned(), 0);
    for (n, template) in templates.iter().cycle().take(count).enumerate() {
        let blank_lines = "\n".repeat(n / templates.len());
        project.write(format!("c{n}.template"), format!("{blank_lines}{template}"));
        config += &format!("  c{n}: {{template: c{n}.template}}\n");
        size += template.len();
    }
    project.write("stackgate.yml", config);
    let mut runs = Vec::new();
    for _ in 0..3 {
        // Copies of a template export the same names, which `check` rightly reports.
        let (run, measured) =
            measure(&project, None, &tools::stackgate(), &["check", "--format", "json"]).await;
        assert_eq!(run.json().list("members").len(), count, "{}", run.stderr);
        runs.push(measured);
    }
    runs.sort_by_key(|run| run.time);
    (runs[1], size)
}
