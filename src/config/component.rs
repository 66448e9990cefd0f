//! One component in one environment, with its overrides and files, made into a member.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::cdk::{Part, Slot};
use super::environment::ON_REPLACE;
use super::growth::Weight;
use super::link::Names;
use super::reader::{ANY, Format, PATH, Reader, given};
use super::scope::Scope;
use super::values::Parameters;
use super::variables::COMPONENT;
use super::{Assignment, FILE, Member, ParameterFile, ParameterValue, Setting, TagFile};
use crate::files::{FileError, Files};
use crate::model::{Problem, StackSettings, capped};
use crate::template::{Document, Field, Node, decode};

/// An environment's overrides take all but the last.
pub const KEYS: [&str; 18] = [
    "template",
    "cdk",
    "stacks",
    "template_urls",
    "stack",
    "parameter_files",
    "parameters",
    "tag_files",
    "tags",
    "depends_on",
    "on_replace",
    "destroy",
    "termination_protection",
    "stack_policy",
    "notification_arns",
    "rollback",
    "import",
    "environments",
];

/// Each member holds its own copy of what it shares with others, so a small file can ask for a lot.
pub const MAX_INPUT_BYTES: usize = 64 << 20;

/// The start of a throw-away stack's name. The plan role may delete no other stack.
pub const SCRATCH_PREFIX: &str = "stackgate-plan-";

pub const STACK: Format = Format {
    expected: "a name of up to 128 letters, digits and `-` that starts with a letter",
    accepts: |text| {
        text.len() <= 128
            && text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    },
};

/// The most that CloudFormation takes for a parameter's value.
const MAX_VALUE_BYTES: usize = 4096;

/// A component's settings, then its overrides for a group, and for one environment.
#[derive(Clone, Copy)]
pub struct Layers<'n> {
    pub component: &'n Field,
    pub overrides: [Option<&'n Node>; 2],
}

impl<'n> Layers<'n> {
    fn all(self, key: &str) -> impl Iterator<Item = &'n Field> {
        let layers =
            [&self.component.value].into_iter().chain(self.overrides.into_iter().flatten());
        layers.filter_map(move |layer| given(layer, key))
    }

    fn size(self) -> usize {
        KEYS[..KEYS.len() - 1].iter().flat_map(|key| self.all(key)).map(size).sum()
    }

    pub fn last(self, key: &str) -> Option<&'n Field> {
        self.all(key).last()
    }
}

fn size(field: &Field) -> usize {
    let mut size = 0;
    field.value.walk(&mut |node| {
        let keys: usize = node.fields().iter().map(|field| field.key.len()).sum();
        size += size_of::<Node>() + keys + node.text().map_or(0, str::len);
    });
    size
}

/// Makes each member from its component's settings and files.
pub struct MemberBuilder<'a> {
    pub reader: Reader<'a>,
    pub files: &'a dyn Files,
    pub builds: &'a [super::Build],
    pub names: Names<'a>,
    /// Many members often share one file.
    pub read: HashMap<String, Result<Arc<[u8]>, FileError>>,
    pub parsed: HashMap<String, ParameterFile>,
    /// What the members so far were made from, to hold against [`MAX_INPUT_BYTES`].
    pub bytes: usize,
}

impl MemberBuilder<'_> {
    pub fn member(&mut self, slot: &Slot) -> Member {
        let (layers, scope, is_cdk) = (slot.layers, slot.scope, !matches!(slot.part, Part::Whole));
        let (Field { key: component, line, .. }, environment) =
            (layers.component, &scope.environment);
        self.reader.variables = scope.variables.clone();
        self.reader.variables.set(COMPONENT, Some(component));
        self.bytes += layers.size();
        let known = self.reader.problems.len();
        let reader = &mut self.reader;
        let on_replace = layers.last("on_replace").and_then(|it| reader.choice(it, &ON_REPLACE));
        let (template, urls) =
            super::template::read(reader, layers.all("template"), layers.all("template_urls"));
        let mut member = Member {
            name: self.names.of(&environment.name, component),
            component: component.clone(),
            environment: environment.name.clone(),
            stack: (!is_cdk).then(|| stack_name(reader, layers)).flatten().unwrap_or_default(),
            template,
            urls,
            app: None,
            cdk: None,
            files: BTreeSet::new(),
            shared_files: BTreeMap::new(),
            parameters: Parameters::new(),
            settings: StackSettings::default(),
            unset: BTreeMap::new(),
            depends_on: BTreeSet::new(),
            on_replace: on_replace.unwrap_or(environment.on_replace),
            destroy: layers.last("destroy").and_then(|it| reader.boolean(it)).unwrap_or(false),
            line: *line,
            problems: Vec::new(),
        };
        match layers.last("template") {
            Some(_) => {}
            None if member.destroy || is_cdk => {}
            // An unknown key is reported already, and is most likely this one, misspelt.
            None if layers.component.value.fields().iter().any(|it| !KEYS.contains(&&*it.key)) => {}
            None => self.reader.error(*line, format!("`{component}` needs a `template:` path.")),
        }
        // Each of these wins over those before it.
        let mut kept = self.add_shared(&mut member, scope);
        slot.part.fill(&mut member, &self.names, &mut kept);
        self.add_files(&mut member, layers);
        self.add_parameters(&mut member, layers);
        if is_cdk {
            // Each is for those of the app's stacks that declare it.
            member.parameters.values_mut().for_each(|it| it.is_shared = true);
        }
        self.add_settings(&mut member, layers, &mut kept);
        member.note_unset(&kept, environment.version);
        self.link(&mut member, layers);
        member.problems.extend(self.reader.take_warnings(known));
        member.problems.extend(scope.warnings.iter().cloned());
        if member.destroy {
            // Its files are often deleted in the same change.
            member.problems.clear();
        }
        member.problems = capped(member.problems);
        member
    }

    /// Adds the environment's `parameters` and `tags`. Returns the settings that it keeps.
    fn add_shared(&mut self, member: &mut Member, scope: &Scope) -> BTreeSet<Setting> {
        let shared = |key| given(&scope.block?.value, key);
        self.bytes +=
            ["parameters", "tags"].into_iter().filter_map(shared).map(size).sum::<usize>();
        if let Some(field) = shared("parameters") {
            let fields = self.reader.map(field);
            member.parameters = self.reader.parameters(fields);
            member.parameters.values_mut().for_each(|it| it.is_shared = true);
        }
        match shared("tags") {
            Some(field) if self.reader.is_keep(field) => return [Setting::Tags].into(),
            field => member.settings.tags = field.map(|it| self.reader.tags(it)),
        }
        BTreeSet::new()
    }

    /// Reads one of the member's files. `what` says which kind it is.
    fn file(
        &mut self,
        member: &mut Member,
        what: &str,
        path: &str,
        at: (&str, u32),
    ) -> Option<Arc<[u8]>> {
        member.files.insert(path.to_owned());
        if self.bytes > MAX_INPUT_BYTES {
            return None;
        }
        let read = || self.files.read_up_to(path, ParameterFile::MAX_BYTES);
        match self.read.entry(path.to_owned()).or_insert_with(read) {
            Ok(bytes) => {
                self.bytes += bytes.len();
                Some(bytes.clone())
            }
            Err(error) => {
                member.problems.push(Problem::error(format!("The {what} {error}.")).at(at.0, at.1));
                None
            }
        }
    }

    /// The paths that a key lists in all layers, with their lines.
    fn paths(&mut self, layers: Layers, key: &str) -> Vec<(String, u32)> {
        let listed =
            Vec::from_iter(layers.all(key).flat_map(|field| self.reader.list(field, &PATH)));
        let rooted = |(path, line): (String, u32)| Some((self.reader.rooted(&path, line)?, line));
        listed.into_iter().filter_map(rooted).collect()
    }

    fn add_files(&mut self, member: &mut Member, layers: Layers) {
        for (path, line) in self.paths(layers, "parameter_files") {
            let Some(bytes) = self.file(member, "parameter file", &path, (FILE, line)) else {
                continue;
            };
            let parse = |path: &String| ParameterFile::parse(path, &bytes);
            let file = self.parsed.entry(path).or_insert_with_key(parse).clone();
            self.bytes += file.growth(bytes.len());
            member.parameters.extend(file.parameters);
            member.problems.extend(file.problems);
            let settings = &mut member.settings;
            settings.stack_policy = file.stack_policy.or(settings.stack_policy.take());
            if let Some(tags) = file.tags {
                settings.tags.get_or_insert_default().extend(tags);
            }
        }
        for (path, line) in self.paths(layers, "tag_files") {
            let Some(bytes) = self.file(member, "tag file", &path, (FILE, line)) else { continue };
            let file = TagFile::parse(&path, &bytes);
            self.bytes += file.growth(bytes.len());
            member.settings.tags.get_or_insert_default().extend(file.tags);
            member.problems.extend(file.problems);
        }
    }

    fn add_parameters(&mut self, member: &mut Member, layers: Layers) {
        for field in layers.all("parameters") {
            let fields = self.reader.map(field);
            member.parameters.extend(self.reader.parameters(fields));
        }
    }

    /// Adds the stack settings that the config states itself, and notes those that it keeps.
    fn add_settings(&mut self, member: &mut Member, layers: Layers, kept: &mut BTreeSet<Setting>) {
        let mut written = |setting: Setting| {
            let field = layers.last(&setting.to_string())?;
            let is_kept = self.reader.is_keep(field);
            kept.extend(is_kept.then_some(setting));
            Some((!is_kept).then_some(field))
        };
        let [tags, protection, policy, topics, rollback] = Setting::ALL.map(&mut written);
        if let Some(field) = policy {
            member.settings.stack_policy = field.and_then(|field| self.policy(member, field));
        }
        let (reader, settings) = (&mut self.reader, &mut member.settings);
        for field in layers.all("tags") {
            if !reader.is_keep(field) {
                settings.tags.get_or_insert_default().extend(reader.tags(field));
            }
        }
        settings.tags.take_if(|_| matches!(tags, Some(None)));
        if let Some(field) = protection {
            settings.termination_protection =
                field.and_then(|it| reader.termination_protection(it));
        }
        if let Some(field) = topics {
            settings.notification_arns = field.map(|it| reader.arns(it));
        }
        settings.rollback = rollback.flatten().map(|it| reader.rollback(it));
        let imports = Vec::from_iter(layers.all("import").flat_map(|field| reader.map(field)));
        settings.imports = imports.iter().map(|it| (it.key.clone(), reader.import(it))).collect();
    }

    /// Reads `stack_policy`, which is the policy itself or the path of one.
    fn policy(&mut self, member: &mut Member, field: &Field) -> Option<String> {
        if field.value.text().is_none() || field.value.boolean() == Some(false) {
            return self.reader.stack_policy(&field.value);
        }
        let path = self.reader.path(field)?;
        let bytes = self.file(member, "stack policy", &path, (FILE, field.line))?;
        let document =
            Document::parse(&path, &bytes).map_err(|it| member.problems.push(it)).ok()?;
        let mut reader = Reader::new(&path);
        let policy = reader.stack_policy(&document.root);
        self.bytes += policy.growth(bytes.len());
        member.problems.extend(reader.problems);
        policy
    }

    /// Replaces each reference as written with a member's name, and each file with its text.
    fn link(&mut self, member: &mut Member, layers: Layers) {
        let listed = layers.last("depends_on").map(|field| self.reader.list(field, &ANY));
        for (written, line) in listed.unwrap_or_default() {
            if self.bytes > MAX_INPUT_BYTES || self.reader.is_exhausted() {
                break;
            }
            match self.names.all(member, &written) {
                Ok(names) => {
                    self.bytes += names.len() * size_of::<Node>();
                    member.depends_on.extend(names);
                }
                Err(message) => self.reader.error(line, message),
            }
        }
        for (name, given) in std::mem::take(&mut member.parameters) {
            let own_files = given.is_shared.then(|| std::mem::take(&mut member.files));
            let items = given.value.items().iter().map(|it| self.link_item(member, &given, it));
            let items = items.collect::<Option<Vec<_>>>();
            if let Some(own_files) = own_files {
                let shared = std::mem::replace(&mut member.files, own_files);
                member.shared_files.extend((!shared.is_empty()).then(|| (name.clone(), shared)));
            }
            let Some(mut items) = items else { continue };
            let value = match given.value {
                ParameterValue::List(_) => ParameterValue::list(items),
                _ => items.remove(0),
            };
            member.parameters.insert(name, Assignment { value, ..given });
        }
    }

    fn link_item(
        &mut self,
        member: &mut Member,
        given: &Assignment,
        item: &ParameterValue,
    ) -> Option<ParameterValue> {
        let mut item = item.clone();
        match &mut item {
            ParameterValue::File(path) => {
                return self.text_of(member, given, path).map(ParameterValue::Text);
            }
            ParameterValue::Output { member: name, .. } | ParameterValue::Stack(name) => {
                let found = self.names.one(member, name.as_str());
                let problems = if given.file == FILE {
                    &mut self.reader.problems
                } else {
                    &mut member.problems
                };
                let report = |why| problems.push(Problem::error(why).at(&given.file, given.line));
                *name = found.map_err(report).ok()?;
            }
            _ => {}
        }
        Some(item)
    }

    /// Reads the file that `{file:}` names. One that git does not track may hold credentials.
    fn text_of(&mut self, member: &mut Member, given: &Assignment, path: &str) -> Option<String> {
        let bytes = self.file(member, "file", path, (&given.file, given.line))?;
        let is_built = self.builds.iter().any(|build| build.holds(path));
        let is_allowed = if is_built { Ok(true) } else { self.files.is_tracked(path) };
        let refusal = match (is_allowed, decode(path, &bytes)) {
            (Err(error), _) => format!("The file {error}."),
            (Ok(false), _) => format!(
                "`{{file:}}` reads only what is in git or built, and `{path}` is not. Run `git add` on it."
            ),
            (_, Err(_)) => {
                format!("`{path}` is not UTF-8 text, so it cannot be a parameter's value.")
            }
            (_, Ok(text)) if text.len() <= MAX_VALUE_BYTES => return Some(text.into_owned()),
            (_, Ok(text)) => format!(
                "`{path}` has {} bytes, and CloudFormation takes {MAX_VALUE_BYTES} for a parameter. \
                 Shorten it, or move it into the template.",
                text.len()
            ),
        };
        member.problems.push(Problem::error(refusal).at(&given.file, given.line));
        None
    }
}

fn stack_name(reader: &mut Reader, layers: Layers) -> Option<String> {
    let Field { key: component, line, .. } = layers.component;
    let (name, line) = match layers.last("stack") {
        Some(field) => (reader.text(field, &STACK)?, field.line),
        None if (STACK.accepts)(component) => (component.clone(), *line),
        None => {
            let message = format!(
                "`{component}` cannot be a stack's name. Add `stack:` with {}.",
                STACK.expected
            );
            return reader.fail(*line, message);
        }
    };
    if name.to_ascii_lowercase().starts_with(SCRATCH_PREFIX) {
        let message =
            format!("Names that start with `{SCRATCH_PREFIX}` are kept for plans. Choose another.");
        return reader.fail(line, message);
    }
    Some(name)
}
