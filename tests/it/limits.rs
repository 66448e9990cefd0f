//! Each row of `docs/limits.md` has a test, which stands beside its code.

use std::path::Path;

use testkit::{limits, tools};

fn sources(folder: &Path) -> String {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let text = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => std::fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(|path| text(&path)).collect()
}

#[test]
fn a_test_names_each_row_of_the_page() {
    let code = ["src", "tests"].map(|folder| sources(&tools::checkout().join(folder))).concat();
    let rows = Vec::from_iter(limits::rows().into_iter().map(|(what, _)| what));
    assert!(rows.len() > 100, "the tables were not found");
    let untested = Vec::from_iter(rows.iter().filter(|row| !code.contains(&format!("\"{row}\""))));
    assert!(untested.is_empty(), "give each to a function of `testkit::limits`: {untested:#?}");
}
