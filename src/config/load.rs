//! Finding `stackgate.yml`, and the checks that span its components.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::component::{self, Layers, MAX_INPUT_BYTES, MemberBuilder};
use super::link::Names;
use super::reader::{ANY, Reader, check_name, given, stray_text};
use super::scope::{Environments, Scope, Scopes};
use super::variables::Variables;
use super::{Config, Dependents, FILE, Member, Version};
use crate::files::{FileError, Files};
use crate::model::{Problem, first_errors};
use crate::template::{Document, Field, Kind, MAX_BYTES, Node};

pub const KEYS: [&str; 6] =
    ["version", "vars", "dependents", "builds", "environments", "components"];

const MISNAMED: [&str; 3] = ["stackgate.yaml", ".stackgate.yml", ".stackgate.yaml"];
const DEPENDENTS: [(&str, Dependents); 2] =
    [("affected", Dependents::Affected), ("always", Dependents::Always)];
pub const MAX_MEMBERS: usize = 10_000;
const MAX_PROBLEMS: usize = 50;

/// `rules` has the environments that decide `${account}` and `${region}` in place of the file's own.
pub fn load(files: &dyn Files, rules: &Environments) -> Result<Option<Config>, Vec<Problem>> {
    let Some(bytes) = find(files).map_err(|problem| vec![problem])? else { return Ok(None) };
    let document = Document::parse(FILE, &bytes)
        .map_err(|problem| vec![stray_text(&bytes, &problem).unwrap_or(problem)])?;
    let mut reader = Reader::new(FILE);
    for duplicate in &document.duplicates {
        let (key, earlier) = (&duplicate.key, duplicate.earlier_line);
        reader.error(
            duplicate.line,
            format!("`{key}` is also on line {earlier}. Keep one of the two."),
        );
    }
    let (config, mut problems) = read(reader, &document.root, files, rules);
    problems.retain(Problem::is_error);
    if problems.is_empty() {
        return Ok(Some(config));
    }
    // A component's mistake is met once for each of its environments.
    problems.sort_by(|a, b| (a.line, a).cmp(&(b.line, b)));
    problems.dedup();
    Err(first_errors(problems, MAX_PROBLEMS))
}

fn find(files: &dyn Files) -> Result<Option<Arc<[u8]>>, Problem> {
    for name in [FILE].into_iter().chain(MISNAMED) {
        match files.read_up_to(name, MAX_BYTES as u64) {
            Err(FileError::Missing(_)) => {}
            Ok(bytes) if name == FILE => return Ok(Some(bytes)),
            Err(error) if name == FILE => {
                return Err(Problem::error(format!("{error}.")).in_file(FILE));
            }
            _ => return Err(Problem::error(format!("Rename `{name}` to `{FILE}`.")).in_file(name)),
        }
    }
    Ok(None)
}

fn read(
    mut reader: Reader,
    root: &Node,
    files: &dyn Files,
    rules: &Environments,
) -> (Config, Vec<Problem>) {
    if !root.is_map() {
        reader.error(root.line, "The file needs `version: 2` and a `components:` map.");
    }
    let version = match given(root, "version").map(|it| (it.value.text(), it.line)) {
        None | Some((Some("1"), _)) => Version::One,
        Some((Some("2"), _)) => Version::Two,
        Some((_, line)) => {
            let message = "This release reads `version: 1` and `version: 2`. Change the number, or upgrade stackgate.";
            return (Config::default(), vec![Problem::error(message).at(FILE, line)]);
        }
    };
    // `x-` keys are a place for anchors.
    reader.only(root.fields().iter().filter(|field| !field.key.starts_with("x-")), &KEYS);
    reader.variables = Variables::new(version);
    reader.add_vars(root);
    let dependents = given(root, "dependents").and_then(|it| reader.choice(it, &DEPENDENTS));
    let builds = super::builds::read_all(&mut reader, root);
    let mut scopes = Scopes::read(&mut reader, root, version);
    scopes.place_under(rules);
    let (placed, environments) = (place_all(&mut reader, root, &scopes), scopes.environments());

    let slots = super::cdk::expand(&mut reader, files, placed, rules);
    // Only errors may end the reading early, or a config would pass with members missing.
    reader.problems.retain(Problem::is_error);
    let (names, (read, parsed)) = (Names::new(&scopes, &slots), Default::default());
    let mut builder =
        MemberBuilder { reader, files, builds: &builds, names, read, parsed, bytes: 0 };
    let (mut members, mut apps) = (Vec::new(), Vec::new());
    for slot in &slots {
        crate::budget::checkpoint();
        let member = builder.member(slot);
        apps.extend(member.stands_for().map(|_| Arc::new(member.clone())));
        members.extend(slot.local_name().map(|_| member));
        if builder.bytes > MAX_INPUT_BYTES {
            let message = "The members' settings and parameter files add up to more than 64 MiB. \
                           Give each member only the files that it needs.";
            builder.reader.error(slot.layers.component.line, message);
            break;
        }
        let reader = &builder.reader;
        if reader.is_exhausted() || reader.problems.len() > MAX_PROBLEMS * environments.len() {
            break;
        }
    }
    check_stacks(&mut builder.reader, &members, &environments);
    let members = members.into_iter().map(|it| (it.name.clone(), Arc::new(it))).collect();
    let (dependents, problems) = (dependents.unwrap_or_default(), builder.reader.problems);
    (Config { builds, dependents, environments, members, apps, merged_apps: Vec::new() }, problems)
}

pub fn too_many_members() -> String {
    format!("There are more than {MAX_MEMBERS} members. Move some to another repository.")
}

type Placed<'a> = Vec<(Layers<'a>, &'a Scope<'a>)>;

fn place_all<'a>(reader: &mut Reader, root: &'a Node, scopes: &'a Scopes) -> Placed<'a> {
    let mut placed = Vec::new();
    for component in given(root, "components").map_or(&[][..], |field| reader.map(field)) {
        placed.extend(place(reader, component, scopes));
        if placed.len() > MAX_MEMBERS {
            reader.error(component.line, too_many_members());
            return Vec::new();
        }
    }
    placed
}

/// The environments that a component is in.
fn place<'a>(reader: &mut Reader, component: &'a Field, scopes: &'a Scopes) -> Placed<'a> {
    if !check_name(reader, component) {
        return Vec::new();
    }
    let fields = reader.map(component);
    reader.only(fields, &component::KEYS);
    let Some(listed) = component.value.field("environments") else {
        let layers = Layers { component, overrides: [None; 2] };
        return scopes.all.values().map(|scope| (layers, scope)).collect();
    };
    let mut chosen = BTreeMap::new();
    if let Kind::Map(fields) = &listed.value.kind {
        for field in fields {
            let overrides = reader.map(field);
            reader.only(overrides, &component::KEYS[..component::KEYS.len() - 1]);
            chosen.insert(field.key.clone(), (field.line, Some(&field.value)));
        }
    } else if !listed.value.is_null() {
        chosen
            .extend(reader.list(listed, &ANY).into_iter().map(|(name, line)| (name, (line, None))));
    }
    if chosen.is_empty() {
        reader
            .error(listed.line, "Name an environment here, or remove the key to mean all of them.");
    }
    let mut placed = BTreeMap::<&String, [Option<&Node>; 2]>::new();
    for (written, (line, overrides)) in chosen {
        let named = scopes.named(&written).map_err(|message| reader.error(line, message));
        for name in named.unwrap_or_default() {
            let [of_group, own] = placed.entry(name).or_default();
            *(if *name == written { own } else { of_group }) = overrides;
        }
    }
    placed
        .into_iter()
        .map(|(name, overrides)| (Layers { component, overrides }, &scopes.all[name]))
        .collect()
}

/// Two members on one stack would undo each other's work.
fn check_stacks(reader: &mut Reader, members: &[Member], all: &Environments) {
    let mut owners = HashMap::new();
    for member in members.iter().filter(|member| !member.stack.is_empty()) {
        let environment = &all[&member.environment];
        // Only a plan can tell whether two profiles lead to one account.
        let account = environment.account().ok_or(&environment.profile);
        let stack = (account, &environment.region, &member.stack);
        if let Some(first) = owners.insert(stack, &member.name) {
            let fix = match member.cdk {
                Some(_) => {
                    "Rename one, or give each environment its own `account` or `stacks`".to_owned()
                }
                None => format!(
                    "Give each its own name, as `stack: ${{env}}-{}` does, or each environment its `account`",
                    member.component
                ),
            };
            let message = format!(
                "`{first}` and `{}` are both the stack `{}` in one account and region. {fix}.",
                member.name, member.stack
            );
            reader.error(member.line, message);
        }
    }
}
