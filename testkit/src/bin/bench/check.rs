//! `stackgate check` on many components.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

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

    let released = env::var_os("STACKGATE_RELEASED_BINARY").map(PathBuf::from);
    let released = released.expect("STACKGATE_RELEASED_BINARY, which scripts/bench sets");

    let ((few, size), (many, _)) = (project(&templates, 500), project(&templates, 5000));
    let own = tools::stackgate();
    // They take turns, so that a change in the machine's speed reaches them alike.
    let mut runs = [const { Vec::new() }; 3];
    for _ in 0..3 {
        runs[0].push(check(&few, &own, 500).await);
        runs[1].push(check(&many, &own, 5000).await);
        runs[2].push(check(&many, &released, 5000).await);
    }
    let [small, large, released] = runs.map(|mut runs| {
        runs.sort_by_key(|run| run.time);
        runs[1]
    });
    let (of_few, of_release) = (
        Base { name: "500", time: small.time },
        Base { name: "release 0.1.0", time: released.time },
    );
    vec![
        Row::new(
            format!("`check` 500 components ({} MB of real templates)", size / 1_000_000),
            small,
        )
        .target("< 1 s", small.time < Duration::from_secs(1))
        .target("< 200 MB", small.megabytes < 200.0),
        Row::new("`check` 5,000", large)
            .within(0.5, &of_release)
            .within(11.0, &of_few)
            .target("≤ 250 MB", large.megabytes <= 250.0)
            .target("≤ 11 × the memory", large.megabytes <= 11.0 * small.megabytes),
        Row::new("", released).by("release 0.1.0"),
    ]
}

/// Returns a repository, and its templates' size. Each component has a file and bytes of its own, so
/// that no cache helps.
fn project(templates: &[String], count: usize) -> (Project, usize) {
    let project = Project::new([("README.md", "")]).with_env("AWS_REGION", "us-east-1");
    let (mut config, mut size) = ("version: 1\ncomponents:\n".to_owned(), 0);
    for (n, template) in templates.iter().cycle().take(count).enumerate() {
        let blank_lines = "\n".repeat(n / templates.len());
        project.write(format!("c{n}.template"), format!("{blank_lines}{template}"));
        config += &format!("  c{n}: {{template: c{n}.template}}\n");
        size += template.len();
    }
    project.write("stackgate.yml", config);
    (project, size)
}

async fn check(project: &Project, program: &Path, count: usize) -> Measured {
    // Copies of a template export the same names, which `check` rightly reports.
    let (run, measured) = measure(project, None, program, &["check", "--format", "json"]).await;
    assert_eq!(run.json().list("members").len(), count, "{}", run.stderr);
    measured
}
