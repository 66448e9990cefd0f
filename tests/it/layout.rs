//! The rules of the source layout.

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// Each file, tests apart, that is in a folder which `applies` and has one of the words.
fn offenders(applies: impl Fn(&str) -> bool, words: &[&str]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for path in sources(&root) {
        let name = path.strip_prefix(&root).unwrap().display().to_string();
        if applies(name.split('/').next().unwrap()) && !name.contains("tests") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.extend(
                words
                    .iter()
                    .filter(|word| code.contains(*word))
                    .map(|word| format!("{name}: {word}")),
            );
        }
    }
    found
}

#[test]
fn the_pure_folders_do_no_io() {
    let pure = |folder: &str| {
        [
            "config", "template", "model", "catalog", "graph", "masking", "forecast", "review",
            "planner", "gate", "render",
        ]
        .contains(&folder)
    };
    let io = [
        "tokio",
        "std::fs",
        "TcpStream",
        "std::process",
        "std::env",
        "crate::aws",
        "crate::store",
        "async fn",
    ];
    assert_eq!(offenders(pure, &io), [""; 0]);
}

#[test]
fn the_types_of_each_client_stay_in_its_folder() {
    for (home, word) in [("aws", "aws_sdk_"), ("github", "octocrab::"), ("store", "sqlx::")] {
        assert_eq!(offenders(|folder| folder != home, &[word]), [""; 0]);
    }
}

#[test]
fn the_engine_knows_nothing_of_github() {
    assert_eq!(offenders(|folder| folder == "engine", &["crate::github", "crate::pull"]), [""; 0]);
}
