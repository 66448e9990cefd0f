//! GitHub's CODEOWNERS file.

use std::collections::BTreeSet;

use super::path_pattern::PathPattern;

/// The lines of a CODEOWNERS file.
#[derive(Debug, Clone, Default)]
pub struct CodeOwners(Vec<Line>);

#[derive(Debug, Clone)]
struct Line {
    patterns: Vec<PathPattern>,
    owners: BTreeSet<String>,
}

impl CodeOwners {
    /// Where GitHub looks, in its order.
    pub const PATHS: [&str; 3] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];

    /// Skips a line that it cannot read, as GitHub does.
    pub fn parse(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').lines().filter_map(Line::parse).collect())
    }

    /// The owners of a path, in lower case. The last line that matches decides.
    pub fn of(&self, path: &str) -> BTreeSet<String> {
        let steps = Vec::from_iter(path.split('/'));
        let matches = |line: &&Line| line.patterns.iter().any(|pattern| pattern.matches(&steps));
        self.0.iter().rfind(matches).map(|line| line.owners.clone()).unwrap_or_default()
    }
}

impl Line {
    fn parse(line: &str) -> Option<Self> {
        let line = line.replace("\\ ", "\0");
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let pattern = words.next().filter(|word| !word.starts_with('!'))?.replace('\0', " ");
        let patterns =
            globs(&pattern).iter().map(|it| PathPattern::parse(it)).collect::<Option<_>>()?;
        Some(Self { patterns, owners: words.map(str::to_lowercase).collect() })
    }
}

fn globs(pattern: &str) -> Vec<String> {
    let path = pattern.trim_end_matches('/');
    let glob = match path.strip_prefix('/') {
        Some(anchored) => anchored.to_owned(),
        None if path.contains('/') => path.to_owned(),
        None if path.is_empty() => "*".to_owned(),
        None => format!("**/{path}"),
    };
    if pattern.ends_with('/') {
        vec![format!("{glob}/**")]
    } else if pattern.ends_with("/*") {
        // Unlike in .gitignore, `docs/*` does not reach into folders.
        vec![glob]
    } else {
        vec![format!("{glob}/**"), glob]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_github_does() {
        for (pattern, path, owned) in [
            ("*", "stacks/app.yaml", true),
            ("*.yaml", "stacks/app.yaml", true),
            ("*.yaml", "stacks/app.json", false),
            ("/stacks/", "stacks/db/app.yaml", true),
            ("/stacks/", "old/stacks/app.yaml", false),
            ("stacks/", "old/stacks/app.yaml", true),
            ("stacks/*", "stacks/app.yaml", true),
            ("stacks/*", "stacks/db/app.yaml", false),
            ("stacks/db", "stacks/db/app.yaml", true),
            ("stacks/db", "old/stacks/db/app.yaml", false),
            ("**/prod", "params/prod/app.json", true),
            ("/Stacks/", "stacks/app.yaml", false),
            ("my\\ stacks/", "my stacks/app.yaml", true),
            ("[a].yaml", "a.yaml", false),
            ("#*", "app.yaml", false),
            ("\\[id\\]/", "app/[id]/page.yaml", true),
        ] {
            let owners = CodeOwners::parse(&format!("{pattern} @owner")).of(path);
            assert_eq!(!owners.is_empty(), owned, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_pattern_of_any_length_is_read() {
        let file = CodeOwners::parse(&format!("{} @long", "?".repeat(200_000)));
        assert_eq!([file.of("a").len(), file.of(&"a".repeat(200_000)).len()], [0, 1]);
    }

    #[test]
    fn the_last_match_decides() {
        let file = CodeOwners::parse("\u{feff}* @all\r\n\r\n/db/ @Acme/DBA # data\r\n/db/tmp\r\n");
        assert_eq!(file.of("app.yaml"), ["@all".to_owned()].into());
        assert_eq!(file.of("db/main.yaml"), ["@acme/dba".to_owned()].into());
        assert_eq!(file.of("db/tmp/x.yaml"), [].into());
    }
}
