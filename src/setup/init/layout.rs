//! Telling environments from how folders and files sit side by side.
//!
//! Each part of a path that does not name a template is a *label*. Two files are *twins* if they are
//! for the same template and their paths differ in one label. Such a label is an environment, and
//! so are the folders beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::names::{is_generic, name_words, slug, stem, words};
use crate::files;

/// These only decide between two readings of a layout, or name an environment that has no sibling.
const USUAL: &str = "dev develop development test testing qa uat stg stage staging preprod \
                     pre-prod nonprod non-prod prd prod production sandbox";
/// Words that say what kind of file it is.
const KINDS: &str = "param params parameter parameters config configs configuration conf deploy \
                     deployment deployments file files env envs environment environments account \
                     accounts region regions tags vars variables values overrides";
/// Words that say that a file is for everyone.
const COMMON: &str = "all common shared default defaults base global";

static REGION: LazyLock<Regex> = LazyLock::new(|| {
    let direction = "(?:central|(?:north|south)?(?:east|west)|north|south)";
    let pattern = format!(r"(?:af|ap|ca|cn|eu|il|me|mx|sa|us)(?:-gov)?-{direction}-\d");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A file that describes one stack, or a part of one.
#[derive(Default)]
pub struct PathEvidence<'a> {
    pub path: &'a str,
    pub template: Option<&'a str>,
    /// The parameters that it sets.
    pub keys: BTreeSet<&'a str>,
    /// The values of its parameters that are called `Environment`, `Stage` or the like.
    pub stated: BTreeSet<String>,
    /// Its own name is that of a stack, and so no environment's.
    pub folders_only: bool,
}

/// What a file's path says about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    pub environment: Option<String>,
    /// The place among the path's parts of the folder that names the environment.
    pub depth: Option<usize>,
    pub region: Option<String>,
    /// The other labels among its folders.
    pub folders: Vec<String>,
    /// What else its own name says.
    pub name: String,
}

struct Label {
    text: String,
    depth: usize,
    /// The folder in which it has its siblings, with a `*` for a file's own name.
    axis: String,
    /// The path without it, which its twins share.
    around: String,
    is_name: bool,
    /// The template is in this folder too.
    holds_template: bool,
}

impl Label {
    /// Whether it is an account's folder, whose stacks share no environment with another's.
    fn is_account(&self) -> bool {
        let above = files::file_name(&self.axis).to_lowercase();
        !self.is_name && (is_account(&self.text) || ["account", "accounts"].contains(&&*above))
    }
}

pub fn is_usual(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
    USUAL.split(' ').any(|it| it == word)
}

fn is_kind(word: &str) -> bool {
    is_generic(word) || KINDS.split(' ').any(|it| it == word)
}

/// Whether a word says nothing about which stack or environment a file is for.
pub fn is_noise(word: &str) -> bool {
    is_kind(word) || COMMON.split(' ').any(|it| it == word)
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl PathEvidence<'_> {
    /// Whether something besides the layout says that this is an environment's name.
    fn attests(&self, text: &str) -> bool {
        is_usual(text) || is_account(text) || self.stated.contains(text)
    }

    fn is_like(&self, other: &Self) -> bool {
        let shared = self.keys.intersection(&other.keys).count();
        let fewer = self.keys.len().min(other.keys.len());
        match (self.template, other.template) {
            // Files that set different parameters are layers of one stack.
            (Some(a), Some(b)) => {
                files::file_name(a) == files::file_name(b) && (shared > 0 || fewer == 0)
            }
            _ => shared * 2 >= fewer,
        }
    }

    fn labels(&self) -> Vec<Label> {
        let own = self.template.filter(|_| !self.folders_only).map(name_words).unwrap_or_default();
        let parts = self.path.split('/').collect_vec();
        let label = |(depth, part): (usize, &&str)| {
            let is_name = depth + 1 == parts.len();
            let part = if is_name { stem(part) } else { part };
            let mut rest = words(&REGION.replace(part, ""));
            let names_template = own.iter().all(|it| rest.contains(it));
            // A template that is called after an environment's folder does not hide it.
            if (names_template || rest.iter().all(|it| own.contains(it))) && !is_usual(part) {
                // Each word goes once, so that `load-test-test` still says `test`.
                for word in &own {
                    if let Some(at) = rest.iter().position(|it| it == word) {
                        rest.remove(at);
                    }
                }
            }
            // `shared-services` is a name, and `shared-prod` is what `prod` shares.
            let is_dropped = if rest.iter().any(|it| is_usual(it)) { is_noise } else { is_kind };
            rest.retain(|it| !is_name || !is_dropped(it));
            if rest.iter().all(|it| is_noise(it)) || (is_name && self.folders_only) {
                return None;
            }
            let (above, below) = (parts[..depth].join("/"), parts[depth + 1..].join("/"));
            let folder = format!("{}/", parts[..=depth].join("/"));
            let text = slug(&rest.join("-"));
            Some(Label {
                around: format!("{above}/*/{}", below.replace(&text, "*")),
                axis: if is_name { format!("{above}/*") } else { above },
                holds_template: self.template.is_some_and(|it| it.starts_with(&folder)),
                text,
                depth,
                is_name,
            })
        };
        parts.iter().enumerate().filter_map(label).collect()
    }
}

/// The labels of a file that is for no template.
pub fn labels_of(path: &str) -> Vec<String> {
    PathEvidence { path, ..PathEvidence::default() }
        .labels()
        .into_iter()
        .map(|it| it.text)
        .collect()
}

pub fn region_in(path: &str) -> Option<String> {
    REGION.find(path).map(|it| it.as_str().to_owned())
}

/// Reads all the paths together, and returns a position for each entry.
pub fn positions(entries: &[PathEvidence]) -> Vec<Position> {
    let mut labels = entries.iter().map(PathEvidence::labels).collect_vec();
    split_names(entries, &mut labels);
    let all = labels.iter().zip(entries).flat_map(|(own, it)| own.iter().map(move |l| (l, it)));

    let mut twinned = BTreeSet::new();
    for group in all.clone().into_group_map_by(|(label, _)| &label.around).values() {
        let has_twin = |(label, entry): &&(&Label, &PathEvidence)| {
            group.iter().any(|(other, its)| other.text != label.text && entry.is_like(its))
        };
        twinned.extend(group.iter().filter(has_twin).map(|(it, _)| (&it.axis, &it.text)));
    }
    let parallel: BTreeSet<_> = twinned.iter().map(|(axis, _)| *axis).collect();
    let hints = |label: &Label, entry: &PathEvidence| {
        entry.attests(&label.text) || words(&label.text).iter().any(|it| entry.attests(it))
    };
    let mut votes: BTreeMap<&String, BTreeMap<&String, bool>> = BTreeMap::new();
    for (label, entry) in all {
        *votes.entry(&label.axis).or_default().entry(&label.text).or_default() |=
            hints(label, entry);
    }
    let rank = |label: &Label, entry: &PathEvidence| {
        let (axis, has_twin) = (&votes[&label.axis], twinned.contains(&(&label.axis, &label.text)));
        let hinted = axis.values().filter(|it| **it).count();
        let is_hinted = hinted * 2 > axis.len() || axis.keys().any(|it| is_usual(it));
        let has_siblings = parallel.contains(&label.axis) || (hinted > 1 && is_hinted);
        if has_siblings && is_hinted && (has_twin || hints(label, entry)) {
            3
        } else if entry.attests(&label.text) {
            2
        } else {
            // At the root, the folders beside `prod` may be anything.
            let is_beside = !label.axis.is_empty() && axis.keys().any(|it| is_usual(it));
            let fits = if label.is_name { has_twin } else { has_siblings || is_beside };
            u8::from(fits && !label.holds_template)
        }
    };
    let ranked = |(own, entry): (&'_ Vec<Label>, &PathEvidence)| {
        let ranks = own.iter().map(|it| rank(it, entry)).enumerate().filter(|(_, it)| *it > 0);
        // Of equals the outermost wins, and `max_by_key` takes the last.
        ranks.rev().max_by_key(|(_, rank)| *rank).map(|(at, _)| at)
    };
    let chosen = labels.iter().zip(entries).map(ranked).collect_vec();
    let known: BTreeSet<_> =
        labels.iter().zip(&chosen).filter_map(|(own, at)| Some(&own[(*at)?].text)).collect();

    let position = |((own, entry), at): ((&Vec<Label>, &PathEvidence), Option<usize>)| {
        let at = at.or_else(|| own.iter().position(|it| known.contains(&it.text)));
        let environment = at.map(|at| &own[at]);
        let is_other = |it: &&Label| environment.is_none_or(|chosen| chosen.text != it.text);
        // A folder that all the environments are in tells no two stacks apart.
        let is_outer = |it: &&Label| {
            !it.is_name
                && votes[&it.axis].len() == 1
                && !known.is_empty()
                && environment.is_none_or(|chosen| it.depth < chosen.depth)
        };
        let others = own.iter().filter(is_other).filter(|it| !it.holds_template && !is_outer(it));
        let (accounts, others): (Vec<_>, Vec<_>) = others.partition(|it| it.is_account());
        let (names, folders): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.is_name);
        let place = accounts.into_iter().chain(environment).sorted_by_key(|it| it.depth);
        let name = names.iter().flat_map(|it| words(&it.text));
        Position {
            environment: Some(place.map(|it| &it.text).join("-")).filter(|it| !it.is_empty()),
            depth: environment.filter(|it| !it.is_name).map(|it| it.depth),
            region: region_in(entry.path),
            folders: folders.iter().map(|it| it.text.clone()).collect(),
            name: name.filter(|word| environment.is_none_or(|it| it.text != *word)).join("-"),
        }
    };
    labels.iter().zip(entries).zip(chosen).map(position).collect()
}

/// Makes two labels of a name such as `orders-prod`. Beside a plain `dev`, however, `prod-eu` is one.
fn split_names(entries: &[PathEvidence], labels: &mut [Vec<Label>]) {
    let name = |own: &[Label]| {
        Some(own.last().filter(|it| it.is_name)?).map(|it| (it.axis.clone(), words(&it.text)))
    };
    let names = labels.iter().map(|own| name(own)).collect_vec();
    let plain = names.iter().zip(entries).filter_map(|(name, entry)| {
        name.as_ref().filter(|(_, words)| words.len() == 1).map(|(axis, _)| (axis, entry))
    });
    let plain = plain.into_group_map();
    for ((own, entry), name) in labels.iter_mut().zip(entries).zip(&names) {
        let Some((axis, words)) = name else { continue };
        let (word, rest) = match &words[..] {
            [] | [_] => continue,
            _ if entry.attests(&words.join("-")) => continue,
            // `prod-test` may be either.
            _ if words.iter().filter(|it| entry.attests(it)).count() > 1 => continue,
            [rest @ .., word] if entry.attests(word) => (word, rest),
            [word, rest @ ..] if entry.attests(word) => (word, rest),
            _ => continue,
        };
        if plain.get(axis).is_some_and(|all| all.iter().any(|it| entry.is_like(it))) {
            continue;
        }
        let Some(whole) = own.pop() else { continue };
        let part = |text: String, other: &str, axis: String| Label {
            around: format!("{}{other}", whole.around),
            axis,
            text,
            depth: whole.depth,
            is_name: true,
            holds_template: false,
        };
        own.push(part(word.clone(), &rest.join("-"), axis.clone()));
        own.push(part(rest.join("-"), word, format!("{axis}*")));
    }
}
