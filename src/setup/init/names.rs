//! Reading the words of a path, and making names from them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::config::ALL;
use crate::files;

/// A file with only these words in its name is called after its folder.
const GENERIC: [&str; 10] = [
    "template",
    "templates",
    "main",
    "stack",
    "stacks",
    "cloudformation",
    "cfn",
    "cf",
    "sam",
    "infrastructure",
];
const SECRET: &str = "password passwd secret token apikey accesskey privatekey masterkey";
const MAX_NAME: usize = 80;

/// The words of a text, in lower case, with `webProd` as two. `pre-prod` is one word, since it is not a kind of `prod`.
pub fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut spaced = String::new();
    for next in text.chars() {
        if next.is_ascii_uppercase() && spaced.ends_with(|it: char| it.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(next);
    }
    for word in spaced.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()) {
        let word = word.to_ascii_lowercase();
        match words.last_mut() {
            Some(last) if ["pre", "non"].contains(&last.as_str()) => *last += &format!("-{word}"),
            _ => words.push(word),
        }
    }
    words
}

pub fn is_generic(word: &str) -> bool {
    GENERIC.contains(&word)
}

/// Whether a file's name says that its values are made up, as in `params.example.json`.
pub fn is_example(path: &str) -> bool {
    words(stem(path)).iter().any(|it| ["example", "sample", "dist"].contains(&&**it))
}

/// Whether a file is in a folder of examples, or of what is no longer deployed.
pub fn is_set_aside(path: &str) -> bool {
    let aside = "archive archived deprecated example examples obsolete old sample samples";
    let mut folders = crate::files::parent(path).split('/').map(|it| words(it).join("-"));
    folders.any(|folder| aside.split(' ').any(|it| it == folder))
}

/// Whether a parameter or a variable is called like a secret, and not like where one is kept.
pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    SECRET.split(' ').any(|it| name.contains(it))
        && !["arn", "name", "id", "path"].iter().any(|it| name.ends_with(it))
}

/// How many of their outer folders two files share.
pub fn nearness(a: &str, b: &str) -> usize {
    files::parent(a).split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count()
}

/// A file's name without its extension, nor a `.cfn` or `.template` before that.
pub fn stem(path: &str) -> &str {
    let name = files::file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem.trim_end_matches(".cfn").trim_end_matches(".template")
}

/// The words that a template goes by: those of its file, or else of the nearest folder that has any.
pub fn name_words(template: &str) -> Vec<String> {
    let parts = [stem(template)].into_iter().chain(files::parent(template).rsplit('/'));
    let mut telling = parts.map(|part| words(part).into_iter().filter(|it| !is_generic(it)));
    telling.find_map(|it| Some(it.collect_vec()).filter(|it| !it.is_empty())).unwrap_or_default()
}

/// The key of a component that is named after this file. The extension follows a `#`: it tells two
/// files apart, and is no part of a name.
pub fn key_of(path: &str) -> String {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    format!("{}#{extension}", files::child(files::parent(path), stem(path)))
}

/// A text with only the letters, digits and `-` that any name may have.
pub fn slug(text: &str) -> String {
    let name =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).join("-");
    name[..name.len().min(MAX_NAME)].trim_end_matches('-').to_owned()
}

/// `wanted`, or the first of `wanted-2`, `wanted-3` and so on that is free, which is then taken.
pub fn take(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{wanted}-{number}"));
    let mut names = [wanted.to_owned()].into_iter().chain(numbered);
    names.find(|it| it != ALL && taken.insert(it.to_lowercase())).unwrap_or_default()
}

/// Names each key by its last part, with as many of its folders in front as make it unique.
pub fn components<'a>(keys: impl IntoIterator<Item = &'a str>) -> BTreeMap<String, String> {
    let choices = |key: &str| {
        let path = key.split_once('#').map_or(key, |(path, _)| path);
        let parts = path.split('/').filter(|it| !words(it).iter().all(|word| is_generic(word)));
        let parts = parts.collect_vec();
        let name = |from: usize| {
            slug(parts[from..].join("-").trim_start_matches(|c: char| !c.is_ascii_alphabetic()))
        };
        (0..parts.len()).rev().map(name).filter(|it| !it.is_empty()).dedup().collect_vec()
    };
    let all: BTreeMap<_, _> = keys.into_iter().map(|key| (key, choices(key))).collect();
    let wanted = all.values().unique().flatten().counts();
    let mut taken = BTreeSet::new();
    let name = |(key, choices): (&&str, &Vec<String>)| {
        let best = choices.iter().find(|it| wanted[it] == 1 && *it != ALL).or(choices.last());
        // The checkout's folder is no name, since it differs from one machine to the next.
        ((*key).to_owned(), take(best.map_or("app", String::as_str), &mut taken))
    };
    all.iter().map(name).collect()
}
