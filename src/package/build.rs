//! Noticing Lambda code that would be broken if it were zipped as it stands.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::sites::Site;
use crate::files::{self, FileError, Files};
use crate::template::{Document, decode};

const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// A file that declares a build.
struct Manifest {
    /// How its name ends. It is at the top of the code's folder.
    name: &'static str,
    /// How the names of the runtimes that it matters to start.
    runtimes: &'static [&'static str],
    /// Whether a path shows that the build has been run.
    is_output: fn(&str) -> bool,
    /// The packages that its text asks for and Lambda lacks. `None` is a build whatever it says.
    asks: fn(&str) -> Option<Vec<String>>,
}

const fn compiled(name: &'static str, runtimes: &'static [&'static str]) -> Manifest {
    let is_output = |path: &str| {
        path == "bootstrap" || [".class", ".jar", ".dll"].iter().any(|end| path.ends_with(end))
    };
    Manifest { name, runtimes, is_output, asks: |_| None }
}

const fn python(name: &'static str, asks: fn(&str) -> Option<Vec<String>>) -> Manifest {
    let is_output = |path: &str| path.contains(".dist-info/") || path.contains(".egg-info/");
    Manifest { name, runtimes: &["python"], is_output, asks }
}

const MANIFESTS: [Manifest; 19] = [
    python("requirements.txt", |text| Some(python_packages(text.lines()))),
    python("Pipfile", pipfile_asks),
    python("setup.py", setup_asks),
    python("pyproject.toml", pyproject_asks),
    Manifest {
        name: "package.json",
        runtimes: &["nodejs"],
        is_output: |path| path.contains("node_modules/"),
        asks: package_json_asks,
    },
    Manifest {
        name: "tsconfig.json",
        runtimes: &["nodejs"],
        is_output: |path| {
            [".js", ".mjs", ".cjs"].iter().any(|end| path.ends_with(end))
                && !path.contains("node_modules/")
                && !path.contains(".config.")
                && !path.starts_with('.')
        },
        asks: |_| None,
    },
    Manifest {
        name: "Gemfile",
        runtimes: &["ruby"],
        is_output: |path| path.contains("gems/"),
        asks: |text| {
            let gems = text.lines().filter_map(|line| line.strip_prefix("gem "));
            Some(gems.filter(|it| !it.contains("aws-sdk")).map(str::to_owned).collect())
        },
    },
    compiled("go.mod", &["go", "provided"]),
    compiled("Cargo.toml", &["provided"]),
    compiled("pom.xml", &["java", "provided"]),
    compiled("build.gradle", &["java", "provided"]),
    compiled("build.gradle.kts", &["java", "provided"]),
    compiled("build.sbt", &["java", "provided"]),
    compiled(".csproj", &["dotnet", "provided"]),
    compiled(".fsproj", &["dotnet", "provided"]),
    // A module's manifest is often above its functions, so source at the top says as much.
    compiled(".go", &["provided"]),
    compiled(".rs", &["provided"]),
    compiled(".java", &["java"]),
    compiled(".cs", &["dotnet"]),
];

/// The names in lines such as `requests>=2`.
fn python_packages<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let lines = lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let name =
        |line: &'a str| line.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    let names = lines.filter_map(name).filter(|it| !matches!(*it, "boto3" | "botocore" | "python"));
    names.map(str::to_owned).collect()
}

fn pipfile_asks(text: &str) -> Option<Vec<String>> {
    let table = text.parse::<toml::Table>().ok()?;
    let packages = table.get("packages").and_then(toml::Value::as_table);
    Some(python_packages(packages.into_iter().flatten().map(|(name, _)| name.as_str())))
}

fn setup_asks(text: &str) -> Option<Vec<String>> {
    let Some((_, after)) = text.split_once("install_requires") else { return Some(Vec::new()) };
    let (list, _) = after.trim_start_matches([' ', '=']).strip_prefix('[')?.split_once(']')?;
    Some(python_packages(list.split(['"', '\'']).skip(1).step_by(2)))
}

fn pyproject_asks(text: &str) -> Option<Vec<String>> {
    let table = text.parse::<toml::Table>().ok()?;
    let find =
        |path: &[&str]| path[1..].iter().try_fold(table.get(path[0])?, |it, key| it.get(key));
    let listed = find(&["project", "dependencies"]).and_then(toml::Value::as_array);
    let poetry = find(&["tool", "poetry", "dependencies"]).and_then(toml::Value::as_table);
    let listed = listed.into_iter().flatten().filter_map(toml::Value::as_str);
    let poetry = poetry.into_iter().flatten().map(|(name, _)| name.as_str());
    Some(python_packages(listed.chain(poetry)))
}

fn package_json_asks(text: &str) -> Option<Vec<String>> {
    let Document { root, .. } = Document::parse("", text.as_bytes()).ok()?;
    let names = root.section("dependencies").iter().map(|it| it.key.clone());
    Some(names.filter(|name| !name.starts_with("@aws-sdk/")).collect())
}

impl Manifest {
    fn matters_to(&self, site: &Site) -> bool {
        let is_for = |runtime: &str| self.runtimes.iter().any(|it| runtime.starts_with(it));
        // Without a runtime, a source file may be a helper of code that needs no build.
        let is_source = self.name.starts_with('.') && !self.name.ends_with("proj");
        site.runtime.as_deref().map_or(!is_source, is_for)
    }

    fn read(&self, files: &dyn Files, path: &str) -> Result<Option<Vec<String>>, FileError> {
        let bytes = files.read_up_to(path, MAX_MANIFEST_BYTES)?;
        Ok(decode(path, &bytes).ok().and_then(|text| (self.asks)(&text)))
    }
}

/// Names all that [`unbuilt`] goes by, so that the functions which share a folder share the answer.
pub fn question(folder: &str, site: &Site) -> String {
    let facts = MANIFESTS.iter().map(|it| it.matters_to(site)).chain([stands_alone(site)]);
    facts.map(|holds| if holds { '1' } else { '0' }).chain(folder.chars()).collect()
}

/// Whether the code is known to have nothing to import from but its own folder and its runtime.
fn stands_alone(site: &Site) -> bool {
    site.runtime.is_some() && !site.has_layers
}

/// Returns the manifest whose build has not been run for the code of a site. `paths` are the files
/// of its `folder`.
pub fn unbuilt(
    files: &dyn Files,
    folder: &str,
    paths: &[String],
    site: &Site,
) -> Result<Option<String>, FileError> {
    let inside = files::child(folder, "");
    let names = || paths.iter().filter_map(|path| Some((path.strip_prefix(&inside)?, path)));
    let mut imported = None;
    for manifest in &MANIFESTS {
        if !manifest.matters_to(site) || names().any(|(name, _)| (manifest.is_output)(name)) {
            continue;
        }
        let is_manifest = |name: &str| {
            // A layer keeps its files one folder down.
            let name = name.trim_start_matches("python/").trim_start_matches("nodejs/");
            let is_ending = manifest.name.starts_with('.') && !name.contains('/');
            name == manifest.name || (is_ending && name.ends_with(manifest.name))
        };
        if let Some((_, path)) = names().find(|(name, _)| is_manifest(name)) {
            if manifest.read(files, path)?.is_none_or(|packages| !packages.is_empty()) {
                return Ok(Some(path.clone()));
            }
        } else if stands_alone(site) {
            // One above the folder is often for tools, so it counts only for what the code imports.
            for (path, packages) in above(files, folder, manifest) {
                let imported =
                    imported.get_or_insert_with(|| foreign_imports(files, folder, paths));
                if packages.iter().any(|it| imported.contains(&module_name(it))) {
                    return Ok(Some(path));
                }
            }
        }
    }
    Ok(None)
}

/// Lists the manifests of one kind in the folders above `folder`, with the packages that they name.
fn above(files: &dyn Files, folder: &str, manifest: &Manifest) -> Vec<(String, Vec<String>)> {
    let folders =
        std::iter::successors(Some(folder), |it| (!it.is_empty()).then(|| files::parent(it)));
    let paths = folders.skip(1).map(|it| files::child(it, manifest.name));
    paths.filter_map(|path| Some((path.clone(), manifest.read(files, &path).ok()??))).collect()
}

/// Spells a package and the module that it installs alike.
fn module_name(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

/// Returns the modules that the files at the top of a folder import as soon as they are loaded, and
/// that the folder does not hold.
fn foreign_imports(files: &dyn Files, folder: &str, paths: &[String]) -> BTreeSet<String> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let python = r"(?:import|from) +(\w+)[\w.]*(?: +import | +as |\s*$)";
        let node =
            r#"(?:import .*from |(?:const|let|var) .*= *require\()["']((?:@[\w.-]+/)?[\w.-]+)"#;
        Regex::new(&format!("(?m)^(?:{node}|{python})")).expect("the pattern is valid")
    });
    let is_code = |path: &&String| {
        let name = files::file_name(path);
        files::parent(path) == folder
            && [".py", ".js", ".mjs", ".cjs"].iter().any(|end| name.ends_with(end))
            && !name.contains("test")
    };
    let mut imported = BTreeSet::new();
    for path in paths.iter().filter(is_code) {
        let Ok(bytes) = files.read_up_to(path, MAX_MANIFEST_BYTES) else { continue };
        for found in IMPORT.captures_iter(&String::from_utf8_lossy(&bytes)) {
            imported.extend(found.iter().skip(1).flatten().map(|it| module_name(it.as_str())));
        }
    }
    for name in paths.iter().filter_map(|path| path.strip_prefix(&files::child(folder, ""))) {
        imported.remove(&module_name(name.split(['/', '.']).next().unwrap_or(name)));
    }
    imported
}
