//! One component in one environment, with its overrides and files, made into a member.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::environment::ON_REPLACE;
use super::reader::{ANY, Format, Reader, advice, given};
use super::values::Parameters;
use super::{Environment, FILE, Member, ParameterFile, ParameterValue};
use crate::files::{self, FileError, Files};
use crate::model::{MemberName, Problem, ResourceImport, Rollback, StackSettings};
use crate::template::{Document, Field, Node};

/// An environment's overrides take all but the last.
pub const KEYS: [&str; 14] = [
    "template",
    "stack",
    "parameter_files",
    "parameters",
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

const STACK: Format = Format {
    expected: "a name of up to 128 letters, digits and `-` that starts with a letter",
    accepts: |text| {
        text.len() <= 128
            && text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    },
};
const PATH: Format = Format {
    expected: "a path in the repository, in which only `${env}` and `${component}` are filled in",
    accepts: |text| !text.is_empty() && !text.contains("${") && !text.contains("://"),
};
const ARN: Format = Format { expected: "ARNs", accepts: |text| text.starts_with("arn:") };

/// A component's settings, then its overrides for one environment.
#[derive(Clone, Copy)]
pub struct Layers<'n> {
    pub component: &'n Field,
    pub overrides: Option<&'n Node>,
}

impl<'n> Layers<'n> {
    fn all(self, key: &str) -> impl Iterator<Item = &'n Field> {
        let layers = [Some(&self.component.value), self.overrides];
        layers.into_iter().flatten().filter_map(move |layer| given(layer, key))
    }

    fn size(self) -> usize {
        let mut size = 0;
        for field in KEYS[..KEYS.len() - 1].iter().flat_map(|key| self.all(key)) {
            field.value.walk(&mut |node| {
                let keys: usize = node.fields().iter().map(|field| field.key.len()).sum();
                size += size_of::<Node>() + keys + node.text().map_or(0, str::len);
            });
        }
        size
    }

    fn last(self, key: &str) -> Option<&'n Field> {
        self.all(key).last()
    }
}

/// Every member's name, by environment and component.
pub type Names = BTreeMap<String, BTreeMap<String, MemberName>>;

/// Makes each member from its component's settings and files.
pub struct MemberBuilder<'a> {
    pub reader: Reader<'a>,
    pub files: &'a dyn Files,
    pub names: Names,
    /// Many members often share one file.
    pub parsed: HashMap<String, Result<(ParameterFile, usize), FileError>>,
    /// What the members so far were made from, to hold against [`MAX_INPUT_BYTES`].
    pub bytes: usize,
}

impl MemberBuilder<'_> {
    pub fn member(&mut self, layers: Layers, environment: &Environment) -> Member {
        let Field { key: component, line, .. } = layers.component;
        self.reader.variables =
            vec![("${env}", environment.name.clone()), ("${component}", component.clone())];
        self.bytes += layers.size();
        let reader = &mut self.reader;
        let on_replace = layers.last("on_replace").and_then(|it| reader.choice(it, &ON_REPLACE));
        let mut member = Member {
            name: self.names[&environment.name][component].clone(),
            component: component.clone(),
            environment: environment.name.clone(),
            stack: stack_name(reader, layers).unwrap_or_default(),
            template: String::new(),
            files: BTreeSet::new(),
            parameters: Parameters::new(),
            settings: settings(reader, layers),
            depends_on: BTreeSet::new(),
            on_replace: on_replace.unwrap_or(environment.on_replace),
            destroy: layers.last("destroy").and_then(|it| reader.boolean(it)).unwrap_or(false),
            line: *line,
            problems: Vec::new(),
        };
        match layers.last("template") {
            Some(field) => member.template = self.path(field).unwrap_or_default(),
            None if member.destroy => {}
            // An unknown key is reported already, and is most likely this one, misspelt.
            None if layers.component.value.fields().iter().any(|it| !KEYS.contains(&&*it.key)) => {}
            None => self.reader.error(*line, format!("`{component}` needs a `template:` path.")),
        }
        self.add_files(&mut member, layers);
        self.add_inline(&mut member, layers);
        self.link(&mut member, layers);
        if member.destroy {
            // Its files are often deleted in the same change.
            member.problems.clear();
        }
        member
    }

    fn path(&mut self, field: &Field) -> Option<String> {
        let written = self.reader.text(field, &PATH)?;
        self.rooted_path(&written, field.line)
    }

    fn rooted_path(&mut self, written: &str, line: u32) -> Option<String> {
        files::join("", written).map_err(|error| self.reader.error(line, format!("{error}."))).ok()
    }

    fn add_files(&mut self, member: &mut Member, layers: Layers) {
        let listed = layers.all("parameter_files").flat_map(|field| self.reader.list(field, &PATH));
        for (written, line) in listed.collect::<Vec<_>>() {
            if self.bytes > MAX_INPUT_BYTES {
                return;
            }
            let Some(path) = self.rooted_path(&written, line) else { continue };
            let parsed = self.parsed.entry(path.clone()).or_insert_with(|| {
                let bytes = self.files.read_up_to(&path, ParameterFile::MAX_BYTES)?;
                Ok((ParameterFile::parse(&path, &bytes), bytes.len()))
            });
            member.files.insert(path);
            match parsed.clone() {
                Err(error) => member.problems.push(unreadable("parameter file", &error, line)),
                Ok((file, size)) => {
                    self.bytes += size;
                    member.parameters.extend(file.parameters);
                    member.problems.extend(file.problems);
                    let settings = &mut member.settings;
                    settings.stack_policy = file.stack_policy.or(settings.stack_policy.take());
                    if let Some(tags) = file.tags {
                        settings.tags.get_or_insert_default().extend(tags);
                    }
                }
            }
        }
    }

    /// What the config says itself wins over its parameter files.
    fn add_inline(&mut self, member: &mut Member, layers: Layers) {
        for field in layers.all("parameters") {
            let fields = self.reader.map(field);
            member.parameters.extend(self.reader.parameters(fields));
        }
        for field in layers.all("tags") {
            member.settings.tags.get_or_insert_default().extend(self.reader.tags(field));
        }
        if let Some(field) = layers.last("stack_policy") {
            member.settings.stack_policy = match field.value.text() {
                Some(_) => self.policy_file(member, field),
                None => self.reader.stack_policy(&field.value),
            };
        }
    }

    fn policy_file(&mut self, member: &mut Member, field: &Field) -> Option<String> {
        let path = self.path(field)?;
        member.files.insert(path.clone());
        let document = (self.files.read_up_to(&path, ParameterFile::MAX_BYTES))
            .map_err(|error| unreadable("stack policy", &error, field.line))
            .inspect(|bytes| self.bytes += bytes.len())
            .and_then(|bytes| Document::parse(&path, &bytes));
        let document = document.map_err(|problem| member.problems.push(problem)).ok()?;
        let mut reader = Reader::new(&path);
        let policy = reader.stack_policy(&document.root);
        member.problems.extend(reader.problems);
        policy
    }

    /// Replaces each reference as written with a member's name.
    fn link(&mut self, member: &mut Member, layers: Layers) {
        let listed = layers.last("depends_on").map(|field| self.reader.list(field, &ANY));
        for (written, line) in listed.unwrap_or_default() {
            match find(&self.names, &member.environment, &written) {
                Ok(name) => _ = member.depends_on.insert(name),
                Err(message) => self.reader.error(line, message),
            }
        }
        member.parameters.retain(|_, given| {
            let (ParameterValue::Output { member: name, .. } | ParameterValue::Stack(name)) =
                &mut given.value
            else {
                return true;
            };
            let problems =
                if given.file == FILE { &mut self.reader.problems } else { &mut member.problems };
            let found = find(&self.names, &member.environment, name.as_str());
            let report =
                |message| problems.push(Problem::error(message).at(&given.file, given.line));
            found.map(|found| *name = found).map_err(report).is_ok()
        });
    }
}

fn unreadable(what: &str, error: &FileError, line: u32) -> Problem {
    Problem::error(format!("The {what} {error}.")).at(FILE, line)
}

fn find(names: &Names, here: &str, written: &str) -> Result<MemberName, String> {
    let (environment, component) = written.split_once('/').unwrap_or((here, written));
    let Some(members) = names.get(environment) else {
        let advice = advice(environment, names.keys().map(String::as_str));
        return Err(format!("There is no environment `{environment}`. {advice}"));
    };
    members.get(component).cloned().ok_or_else(|| {
        match names.values().find_map(|members| members.get(component)) {
            Some(other) => format!(
                "`{component}` is not in the environment `{environment}`. Add it there, or write \
                 `{other}`."
            ),
            None => {
                let advice = advice(component, members.keys().map(String::as_str));
                format!("There is no component `{component}`. {advice}")
            }
        }
    })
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

fn settings(reader: &mut Reader, layers: Layers) -> StackSettings {
    let imports = layers.all("import").flat_map(|field| reader.map(field)).collect::<Vec<_>>();
    StackSettings {
        termination_protection: layers
            .last("termination_protection")
            .and_then(|it| reader.boolean(it)),
        notification_arns: layers.last("notification_arns").map(|it| arns(reader, it)),
        rollback: layers.last("rollback").map(|it| rollback(reader, it)),
        imports: imports.into_iter().map(|it| (it.key.clone(), import(reader, it))).collect(),
        ..StackSettings::default()
    }
}

fn arns(reader: &mut Reader, field: &Field) -> BTreeSet<String> {
    let arns: BTreeSet<_> = reader.texts(field, &ARN);
    if arns.len() > 5 {
        reader.error(field.line, format!("CloudFormation takes at most 5 `{}`.", field.key));
    }
    arns
}

fn rollback(reader: &mut Reader, field: &Field) -> Rollback {
    let fields = reader.map(field);
    reader.only(fields, &["alarms", "monitoring_minutes"]);
    let minutes = given(&field.value, "monitoring_minutes").and_then(|it| reader.number(it, 180));
    Rollback {
        alarms: given(&field.value, "alarms").map(|it| arns(reader, it)).unwrap_or_default(),
        monitoring_minutes: minutes.unwrap_or_default(),
    }
}

fn import(reader: &mut Reader, field: &Field) -> ResourceImport {
    let (id, fields) = (&field.key, field.value.fields());
    if fields.is_empty() {
        let message =
            format!("Say which resource to import, as in `{id}: {{BucketName: my-bucket}}`.");
        reader.error(field.line, message);
    }
    let pairs = fields.iter().filter_map(|it| Some((it.key.clone(), reader.text(it, &ANY)?)));
    ResourceImport { identifier: pairs.collect() }
}
