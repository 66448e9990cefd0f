//! The rules of the source layout: who may import whom, and where I/O may happen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

/// Each folder of `src/`, with the earlier folders that it may import.
const IMPORTS: &[(&str, &str)] = &[
    ("model", ""),
    ("files", ""),
    ("catalog", ""),
    ("budget", ""),
    ("template", "model catalog budget"),
    ("network", ""),
    ("source", "files budget network"),
    ("config", "model files budget template"),
    ("package", "model files catalog template source"),
    ("graph", "model files budget template config package"),
    ("forecast", "model catalog template"),
    ("impact", "model catalog template config forecast"),
    ("masking", "model catalog template config graph forecast"),
    ("review", "model catalog template forecast masking"),
    ("policy", "model files catalog template config impact masking"),
    (
        "planner",
        "model catalog budget template config package graph forecast impact masking review",
    ),
    ("gate", "model files config impact"),
    ("render", "model catalog graph impact"),
    ("aws", "model files catalog package review planner"),
    (
        "engine",
        "model files catalog budget template config package graph impact masking policy planner gate aws",
    ),
    ("github", "model network render"),
    ("store", "model budget gate engine github"),
    ("notify", "model network render store"),
    ("pull", "model files budget source config graph gate render aws engine github store notify"),
    ("server", "model budget source config gate render aws engine github store notify pull"),
    ("action", "model source config gate render engine github store notify pull"),
    (
        "setup",
        "model files catalog template source config package masking planner gate aws engine github store server",
    ),
    (
        "cli",
        "model catalog template source config package graph forecast impact masking review planner gate render engine store pull server action setup",
    ),
];

/// The folders that only decide, and leave I/O to their callers.
const PURE: &str = "model files catalog template config graph forecast impact masking review policy planner gate render";

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The product's code without its tests and comments, by module path such as `planner::member`.
fn modules() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let module = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        (name.trim_end_matches("/mod").replace('/', "::"), code.join("\n"))
    };
    let is_product = |name: &str| !name.contains("tests") && !["lib", "main"].contains(&name);
    rust_files(&root).into_iter().map(module).filter(|(name, _)| is_product(name)).collect()
}

fn folder(module: &str) -> &str {
    module.split("::").next().unwrap()
}

/// Every path that the code names. `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn paths(code: &str) -> Vec<String> {
    let (mut found, mut groups) = (Vec::new(), Vec::<String>::new());
    for piece in code.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        let path = format!("{}{word}", groups.last().map_or("", String::as_str));
        if piece.ends_with("::{") {
            groups.push(path);
            continue;
        }
        if !word.is_empty() && path.contains("::") {
            found.push(path);
        }
        if piece.ends_with('}') {
            groups.pop();
        }
    }
    found
}

/// The module of ours that a path, written in the module `from`, leads into.
fn target<'a>(from: &str, path: &str, modules: &'a BTreeMap<String, String>) -> Option<&'a str> {
    let mut steps = Vec::from_iter(from.split("::"));
    for step in path.split("::") {
        match step {
            "crate" => steps.clear(),
            "super" => drop(steps.pop()),
            "self" => {}
            name => steps.push(name),
        }
    }
    let mut prefixes = (1..=steps.len()).rev().map(|length| steps[..length].join("::"));
    prefixes.find_map(|name| Some(modules.get_key_value(&name)?.0.as_str()))
}

/// Each pair of modules of which the first imports the second.
fn imports(modules: &BTreeMap<String, String>) -> BTreeSet<(&str, &str)> {
    let mut pairs = BTreeSet::new();
    for (from, code) in modules {
        let targets = paths(code).into_iter().filter_map(|path| target(from, &path, modules));
        pairs.extend(targets.filter(|to| to != from).map(|to| (from.as_str(), to)));
    }
    pairs
}

fn circles<'a>(edges: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Vec<&'a str>> {
    let (mut graph, mut nodes) = (DiGraph::<&str, ()>::new(), BTreeMap::new());
    for (from, to) in edges {
        let [from, to] =
            [from, to].map(|it| *nodes.entry(it).or_insert_with(|| graph.add_node(it)));
        graph.add_edge(from, to, ());
    }
    let groups = tarjan_scc(&graph).into_iter().filter(|group| group.len() > 1);
    groups.map(|group| group.into_iter().map(|node| graph[node]).collect()).collect()
}

fn allowed() -> BTreeSet<(&'static str, &'static str)> {
    IMPORTS.iter().flat_map(|(from, all)| all.split_whitespace().map(|to| (*from, to))).collect()
}

/// Each module that is in a folder which `applies` and has one of the words.
fn offenders(applies: impl Fn(&str) -> bool, words: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (name, code) in modules().iter().filter(|(name, _)| applies(folder(name))) {
        let used = words.iter().filter(|word| code.contains(*word));
        found.extend(used.map(|word| format!("{name}: {word}")));
    }
    found
}

#[test]
fn the_table_names_every_folder_and_no_other() {
    let modules = modules();
    let present = BTreeSet::from_iter(modules.keys().map(|name| folder(name)));
    assert_eq!(BTreeSet::from_iter(IMPORTS.iter().map(|(name, _)| *name)), present);
    assert!(PURE.split_whitespace().all(|name| present.contains(name)));
}

#[test]
fn folders_import_what_the_table_says() {
    let modules = modules();
    let pairs = imports(&modules).into_iter().map(|(from, to)| (folder(from), folder(to)));
    let actual = BTreeSet::from_iter(pairs.filter(|(from, to)| from != to));
    let (extra, unused) = (&actual - &allowed(), &allowed() - &actual);
    assert!(extra.is_empty() && unused.is_empty(), "not allowed: {extra:?}; unused: {unused:?}");
}

#[test]
fn no_circle_runs_between_folders_or_among_the_files_of_the_planner() {
    assert_eq!(circles(allowed()), Vec::<Vec<&str>>::new());
    let place = |name| IMPORTS.iter().position(|(it, _)| *it == name);
    assert!(allowed().into_iter().all(|(from, to)| place(to) < place(from)), "keep it in order");
    let modules = modules();
    let inside = imports(&modules).into_iter().filter(|(from, _)| folder(from) == "planner");
    assert_eq!(circles(inside), Vec::<Vec<&str>>::new());
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    for back in ["use super::b::B;", "use crate::{c, a::{self, b}};", "crate::a::b::run()"] {
        let code = [("a", ""), ("a::b", "use crate::a::d;"), ("a::d", back)];
        let modules = code.map(|(name, code)| (name.to_owned(), code.to_owned())).into();
        assert_eq!(circles(imports(&modules)).len(), 1, "{back}");
    }
}

#[test]
fn the_pure_folders_do_no_io() {
    let io = ["tokio", "std::fs", "TcpStream", "std::process", "std::env", "async fn"];
    assert_eq!(offenders(|name| PURE.split_whitespace().any(|it| it == name), &io), [""; 0]);
}

#[test]
fn nothing_prints_in_a_way_that_panics_when_the_reader_has_gone() {
    assert_eq!(offenders(|_| true, &["println!", "print!"]), [""; 0], "use `cli/output.rs`");
}

#[test]
fn the_types_of_each_client_stay_in_its_folder() {
    for (home, word) in [
        ("aws", "aws_sdk_"),
        ("github", "octocrab::"),
        ("store", "sqlx::"),
        ("network", "reqwest::Client::"),
    ] {
        assert_eq!(offenders(|name| name != home, &[word]), [""; 0]);
        assert_ne!(offenders(|name| name == home, &[word]), [""; 0]);
    }
}

/// Only `scripts/fuzz` builds `fuzz/`, which includes some of the sources.
#[test]
fn the_fuzzer_has_the_modules_and_crates_that_its_sources_use() {
    let read = |path| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
    let [main, own, product] =
        ["fuzz/src/main.rs", "fuzz/Cargo.toml", "Cargo.toml"].map(|path| read(path).unwrap());
    let is_whole = |name: &str| main.contains(&format!("\nmod {name};"));
    let has_item = |name: &str, item: &str| {
        let block = main.split_once(&format!("\nmod {name} {{")).map_or("", |it| it.1);
        let block = block.split("\n}").next().unwrap();
        block.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == item)
    };
    let depends = |manifest: &str, name: &str| {
        manifest.lines().any(|line| line.replace('-', "_").split([' ', '.']).next() == Some(name))
    };
    let (mut lacking, mut checked) = (BTreeSet::new(), 0);
    for (module, code) in modules() {
        let (home, file) = module.split_once("::").unwrap_or((&module, "mod.rs"));
        if !is_whole(home) && !has_item(home, file) {
            continue;
        }
        checked += 1;
        lacking.extend(paths(&code).into_iter().filter(|path| {
            match Vec::from_iter(path.split("::"))[..] {
                ["crate", name, item, ..] => !is_whole(name) && !has_item(name, item),
                ["super", item, ..] => !is_whole(home) && !has_item(home, item),
                [name, ..] => !name.is_empty() && depends(&product, name) && !depends(&own, name),
                [] => false,
            }
        }));
    }
    assert!(checked > 50 && lacking.is_empty(), "add these to fuzz/: {lacking:?}");
}
