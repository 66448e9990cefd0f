//! Noticing Lambda code that would be broken if it were zipped as it stands.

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
    /// Whether its text asks for anything that Lambda lacks.
    asks: fn(&str) -> bool,
}

const fn compiled(name: &'static str, runtimes: &'static [&'static str]) -> Manifest {
    let is_output = |path: &str| {
        path == "bootstrap" || [".class", ".jar", ".dll"].iter().any(|end| path.ends_with(end))
    };
    Manifest { name, runtimes, is_output, asks: |_| true }
}

const fn python(name: &'static str, asks: fn(&str) -> bool) -> Manifest {
    let is_output = |path: &str| path.contains(".dist-info/") || path.contains(".egg-info/");
    Manifest { name, runtimes: &["python"], is_output, asks }
}

const MANIFESTS: [Manifest; 11] = [
    python("requirements.txt", |text| text.lines().any(is_python_dependency)),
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
        asks: |_| true,
    },
    Manifest {
        name: "Gemfile",
        runtimes: &["ruby"],
        is_output: |path| path.contains("gems/"),
        asks: |text| text.lines().any(|it| it.starts_with("gem ") && !it.contains("aws-sdk")),
    },
    compiled("go.mod", &["go", "provided"]),
    compiled("Cargo.toml", &["provided"]),
    compiled("pom.xml", &["java", "provided"]),
    compiled("build.gradle", &["java", "provided"]),
    compiled("build.gradle.kts", &["java", "provided"]),
    compiled(".csproj", &["dotnet", "provided"]),
];

fn is_python_dependency(line: &str) -> bool {
    let line = line.trim();
    let name = line.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next();
    !line.is_empty() && !line.starts_with('#') && !matches!(name, Some("boto3" | "botocore"))
}

fn pyproject_asks(text: &str) -> bool {
    let Ok(table) = text.parse::<toml::Table>() else { return true };
    let find =
        |path: &[&str]| path[1..].iter().try_fold(table.get(path[0])?, |it, key| it.get(key));
    let listed = find(&["project", "dependencies"]).and_then(toml::Value::as_array);
    let poetry = find(&["tool", "poetry", "dependencies"]).and_then(toml::Value::as_table);
    let listed = listed.into_iter().flatten().filter_map(toml::Value::as_str);
    let poetry = poetry.into_iter().flatten().map(|(name, _)| name.as_str());
    listed.chain(poetry).any(|name| name != "python" && is_python_dependency(name))
}

fn package_json_asks(text: &str) -> bool {
    let Ok(Document { root, .. }) = Document::parse("", text.as_bytes()) else { return true };
    root.section("dependencies").iter().any(|it| !it.key.starts_with("@aws-sdk/"))
}

/// The manifest among `paths`, the files of `folder`, whose build has not been run.
pub fn unbuilt<'a>(
    files: &dyn Files,
    folder: &str,
    paths: &'a [String],
    runtime: Option<&str>,
) -> Result<Option<&'a str>, FileError> {
    let inside = files::child(folder, "");
    let names = || paths.iter().filter_map(|path| Some((path.strip_prefix(&inside)?, path)));
    for manifest in &MANIFESTS {
        let matters = runtime.is_none_or(|it| manifest.runtimes.iter().any(|r| it.starts_with(r)));
        let is_manifest = |name: &str| {
            // A layer keeps its files one folder down.
            let name = name.trim_start_matches("python/").trim_start_matches("nodejs/");
            let is_ending = manifest.name.starts_with('.') && !name.contains('/');
            name == manifest.name || (is_ending && name.ends_with(manifest.name))
        };
        if matters
            && let Some((_, path)) = names().find(|(name, _)| is_manifest(name))
            && !names().any(|(name, _)| (manifest.is_output)(name))
            && decode(path, &files.read_up_to(path, MAX_MANIFEST_BYTES)?)
                .map_or(true, |text| (manifest.asks)(&text))
        {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
