//! A draft as commented YAML. Each `# key: value` line works once its `# ` is removed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use itertools::Itertools;

use super::builds::{SCRIPT, WORKFLOW};
use super::environments::UNASSIGNED;
use super::stack::{DraftStack, DraftValue, TemplateSource};
use super::{ConfigDraft, DraftMember};
use crate::config::Setting;
use crate::model::Rollback;

const HEADER: &str = "\
# Drafted by `stackgate init`. `stackgate check` tests it offline, and `stackgate plan` compares
# it with what is deployed.
version: 2";

const KEEP: &str = "
# A stack setting that is left out is cleared. The files do not say what your stacks have of these,
# so each component keeps what is deployed, but for those that it sets.";

const BUILDS: &str = "
# The workflow uploads each of these folders. On your own machine, the script makes them.
builds:";

const ENVIRONMENTS: &str = "
# An environment is an account and a region, with its rules. Pull requests obey the copy of this
# block that is on the default branch.
environments:";

const COMPONENTS: &str = "
# A component is a template and its inputs. Remove those that you do not deploy. Make each `stack`
# the name of the stack that is deployed now, or a plan will offer to create a second one.
#
# A parameter takes a value, {output: component.Output}, {stack: component}, {ssm: /name} or
# {previous: true}. Left out, it takes the template's Default, or else its deployed value.
components:";

/// The order in which a component's keys are written.
const KEYS: [&str; 15] = [
    "template",
    "cdk",
    "stacks",
    "template_urls",
    "<<",
    "stack",
    "depends_on",
    "parameter_files",
    "parameters",
    "tag_files",
    "tags",
    "termination_protection",
    "stack_policy",
    "notification_arns",
    "rollback",
];

/// A member's lines, as YAML. Each is under a key, and under a name too if that key has a map.
type Lines = BTreeMap<(&'static str, Option<String>), String>;

impl fmt::Display for ConfigDraft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        let anchors: BTreeMap<_, _> = self.members.iter().filter_map(DraftMember::kept).collect();
        for (at, (name, kept)) in anchors.iter().enumerate() {
            if at == 0 {
                writeln!(f, "{KEEP}")?;
            }
            writeln!(f, "x-{name}: &{name}")?;
            kept.iter().try_for_each(|setting| writeln!(f, "  {setting}: keep"))?;
        }
        for (at, (name, path, build)) in self.builds.named().into_iter().enumerate() {
            if at == 0 {
                writeln!(f, "{BUILDS}")?;
            }
            let sources = list(build.sources.iter().map(String::as_str).chain([SCRIPT]));
            writeln!(f, "  {name}:\n    workflow: {WORKFLOW}\n    artifact: {name}")?;
            writeln!(f, "    path: {}\n    sources: {sources}", scalar(path))?;
        }
        writeln!(f, "{ENVIRONMENTS}")?;
        let mut environments = self.environments();
        if environments.is_empty() {
            environments.insert("default", Vec::new());
        }
        for (name, members) in &environments {
            write_environment(f, name, members)?;
        }
        writeln!(f, "{COMPONENTS}")?;
        let writer = Writer {
            by_id: self.members.iter().map(|it| (&*it.stack.id, it)).collect(),
            all: &self.members,
            has_several: environments.len() > 1,
        };
        for members in self.components() {
            let text = writer.component(members);
            match &members[0].stack.source {
                TemplateSource::Unknown(why) => {
                    writeln!(
                        f,
                        "\n  # Complete this and remove each `# `: {}.",
                        why.escape_debug().to_string().replace("\\'", "'")
                    )?;
                    text.lines().try_for_each(|line| writeln!(f, "  # {line}"))?;
                }
                _ => text.lines().try_for_each(|line| writeln!(f, "  {line}"))?,
            }
        }
        Ok(())
    }
}

fn write_environment(f: &mut Formatter<'_>, name: &str, members: &[&DraftMember]) -> fmt::Result {
    if name == UNASSIGNED {
        writeln!(
            f,
            "  # No file says where these components are deployed. Move each, and remove this."
        )?;
    }
    writeln!(f, "  {}:", scalar(name))?;
    let place = members.first().map(|it| it.stack.place.clone()).unwrap_or_default();
    let bucket = members.iter().find_map(|it| it.stack.bucket.clone());
    let qualifier = members.iter().find_map(|it| it.stack.app()?.qualifier.clone());
    let account = place.account.as_deref().unwrap_or("111111111111");
    let role = |name| Some(format!("arn:aws:iam::{account}:role/{name}"));
    for (key, value, example) in [
        ("region", &place.region, Some("eu-west-1".to_owned())),
        ("account", &place.account, Some("\"111111111111\"".to_owned())),
        ("profile", &place.profile, None),
        ("plan_role", &place.role, role("stackgate-plan")),
        ("apply_role", &place.role, role("stackgate-apply")),
        ("service_role", &place.service_role, role("cloudformation")),
        ("artifact_bucket", &bucket, Some("my-artifacts".to_owned())),
        ("cdk_qualifier", &qualifier, None),
    ] {
        match (value, example) {
            (Some(value), _) if key == "account" && place.is_stand_in => {
                writeln!(
                    f,
                    "    # Its stacks have the names of another environment's, so it needs its real id."
                )?;
                writeln!(f, "    {key}: {}", scalar(value))?;
            }
            (Some(value), _) => writeln!(f, "    {key}: {}", scalar(value))?,
            (None, Some(example)) => writeln!(f, "    # {key}: {example}")?,
            (None, None) => {}
        }
    }
    writeln!(f, "    approvals: 1")?;
    let sources: BTreeSet<_> = members.iter().flat_map(|it| &it.needs.template_sources).collect();
    if !sources.is_empty() {
        writeln!(f, "    template_sources: {}", list(sources))?;
    }
    let macros: BTreeSet<_> = members.iter().flat_map(|it| &it.needs.macros).collect();
    if !macros.is_empty() {
        writeln!(f, "    # Your templates use these. A macro runs code while a plan is made.")?;
        writeln!(f, "    macros: {}", list(macros))?;
    }
    Ok(())
}

impl DraftMember {
    /// Whether its settings were not read from AWS.
    fn keeps_settings(&self) -> bool {
        self.stack.settings.termination_protection.is_none()
    }

    /// The settings that nothing is known of, after the name of the anchor that keeps them.
    fn kept(&self) -> Option<(String, Vec<Setting>)> {
        let DraftStack { settings, files, .. } = &self.stack;
        let is_app = self.stack.app().is_some();
        let is_set = |setting: &Setting| match setting {
            Setting::Tags | Setting::TerminationProtection | Setting::NotificationArns
                if is_app =>
            {
                true
            }
            Setting::Tags => {
                settings.tags.is_some() || files.tags.is_some() || !files.tag_files.is_empty()
            }
            Setting::StackPolicy => files.has_policy,
            Setting::NotificationArns => settings.notification_arns.is_some(),
            Setting::TerminationProtection | Setting::Rollback => false,
        };
        let (set, kept): (Vec<_>, Vec<_>) = Setting::ALL.into_iter().partition(is_set);
        let name = match &set[..] {
            [] => "keep".to_owned(),
            _ if is_app => "keep-for-cdk".to_owned(),
            _ => format!("keep-but-{}", set.iter().join("-and-")),
        };
        self.keeps_settings().then_some((name, kept))
    }

    /// What a member of `environment` calls it.
    fn seen_from(&self, environment: &str) -> String {
        let Self { environment: own, component, .. } = self;
        if own == environment { component.clone() } else { format!("{own}/{component}") }
    }
}

struct Writer<'a> {
    by_id: BTreeMap<&'a str, &'a DraftMember>,
    all: &'a [DraftMember],
    /// There are several environments.
    has_several: bool,
}

impl Writer<'_> {
    /// What all of a component's members share is written once, with `${env}` where that helps.
    fn component(&self, members: &[DraftMember]) -> String {
        let mut own = members.iter().map(|it| self.lines(it)).collect_vec();
        let mut common = Lines::new();
        for (key, first) in own[0].clone() {
            let named = first.replace(&members[0].environment, "${env}");
            let named = if named.starts_with(['"', '{']) { named } else { quote_names(&named) };
            let fills = |(lines, member): (&Lines, &DraftMember)| {
                lines.get(&key).is_some_and(|it| {
                    it.replace('"', "")
                        == named.replace("${env}", &member.environment).replace('"', "")
                })
            };
            let is_name = ["template", "stack", "parameter_files", "tag_files"].contains(&key.0);
            let shared = if own.iter().all(|it| it.get(&key) == Some(&first)) {
                first
            } else if is_name && !first.contains('$') && own.iter().zip(members).all(fills) {
                named
            } else {
                continue;
            };
            own.iter_mut().for_each(|it| drop(it.remove(&key)));
            common.insert(key, shared);
        }
        let mut text = format!("{}:\n{}", scalar(&members[0].component), block(&common, "  "));
        if own.iter().any(|it| !it.is_empty()) {
            text += "  environments:\n";
            for (member, lines) in members.iter().zip(&own) {
                let nothing = if lines.is_empty() { " {}" } else { "" };
                text += &format!(
                    "    {}:{nothing}\n{}",
                    scalar(&member.environment),
                    block(lines, "      ")
                );
            }
        } else if self.has_several {
            text +=
                &format!("  environments: {}\n", list(members.iter().map(|it| &it.environment)));
        }
        text
    }

    fn lines(&self, member: &DraftMember) -> Lines {
        let DraftMember { environment, component, stack, needs, path } = member;
        let kept = member.kept().map(|(name, _)| format!("*{name}"));
        if let Some(app) = stack.app() {
            let names = if app.names.is_empty() { list(["*"]) } else { list(&app.names) };
            let lines = [("cdk", Some(scalar(&app.output))), ("stacks", Some(names)), ("<<", kept)];
            return lines.into_iter().filter_map(|(key, it)| Some(((key, None), it?))).collect();
        }
        let (settings, files) = (&stack.settings, &stack.files);
        let template = match (&stack.source, path) {
            (_, Some(path)) => scalar(path),
            (TemplateSource::S3(url), _) => format!("{{url: {}}}", scalar(url)),
            _ => "{url: \"s3://BUCKET/KEY\"}".to_owned(),
        };
        let guess = if !self.has_several || environment == UNASSIGNED {
            component.clone()
        } else if environment.starts_with(char::is_alphabetic) {
            format!("{environment}-{component}")
        } else {
            // A stack's name starts with a letter.
            format!("{component}-{environment}")
        };
        let upstreams = stack.depends_on.iter().filter_map(|id| self.drafted(id));
        let upstreams =
            upstreams.filter(|it| it.stack.id != stack.id).map(|it| it.seen_from(environment));
        let some = |items: Vec<String>| (!items.is_empty()).then(|| list(items));
        let rollback = settings.rollback.as_ref().filter(|it| **it != Rollback::default());
        let policy = settings.stack_policy.as_ref().map(|text| {
            let json = serde_json::from_str::<serde_json::Value>(text);
            json.map_or("keep".to_owned(), |mut it| {
                it.sort_all_objects();
                it.to_string().replace("${", "$${")
            })
        });
        let plain = [
            ("template", Some(template)),
            ("<<", kept),
            ("stack", Some(scalar(stack.name.as_ref().unwrap_or(&guess)))),
            ("depends_on", some(upstreams.collect())),
            ("parameter_files", some(files.parameter_files.clone())),
            ("tag_files", some(files.tag_files.clone())),
            (
                "tags",
                (settings.tags.is_none() && !member.keeps_settings()).then(|| "keep".to_owned()),
            ),
            (
                "termination_protection",
                settings.termination_protection.filter(|it| *it).map(|it| it.to_string()),
            ),
            ("stack_policy", policy),
            ("notification_arns", settings.notification_arns.clone().and_then(some)),
            (
                "rollback",
                rollback.map(|it| {
                    format!(
                        "{{alarms: {}, monitoring_minutes: {}}}",
                        list(&it.alarms),
                        it.monitoring_minutes
                    )
                }),
            ),
        ];
        let mut lines: Lines =
            plain.into_iter().filter_map(|(key, it)| Some(((key, None), it?))).collect();
        let mut add = |key, name: &str, value| lines.insert((key, Some(name.to_owned())), value);
        for (url, path) in &needs.template_urls {
            add("template_urls", url, scalar(path));
        }
        for (name, value) in &stack.parameters {
            add("parameters", name, self.value(value, member));
        }
        for name in stack.missing() {
            add("parameters", name, String::new());
        }
        for (name, value) in settings.tags.iter().flatten() {
            add("tags", name, scalar(value));
        }
        lines
    }

    fn drafted(&self, id: &str) -> Option<&DraftMember> {
        self.by_id.get(id).copied().filter(|it| it.stack.is_drafted())
    }

    fn value(&self, value: &DraftValue, from: &DraftMember) -> String {
        let source = |key, text: &str| format!("{{{key}: {}}}", scalar(text));
        let own = |it: &DraftMember, output| {
            source("output", &format!("{}.{output}", it.seen_from(&from.environment)))
        };
        let foreign = |stack: &str, output| source("stack_output", &format!("{stack}.{output}"));
        match value {
            DraftValue::Text(text) => scalar(text),
            DraftValue::Output { id, output } => {
                match self.by_id.get(&**id).map(|it| (it, &it.stack.name)) {
                    Some((it, _)) if it.stack.is_drafted() => own(it, output),
                    Some((it, Some(name))) if it.environment == from.environment => {
                        foreign(name, output)
                    }
                    _ => self.value(&DraftValue::Previous, from),
                }
            }
            DraftValue::StackOutput { stack, output } => {
                let is_it = |it: &&DraftMember| {
                    it.environment == from.environment
                        && it.stack.is_drafted()
                        && it.stack.name.as_ref() == Some(stack)
                };
                self.all
                    .iter()
                    .find(is_it)
                    .map_or_else(|| foreign(stack, output), |it| own(it, output))
            }
            DraftValue::Ssm(name) => source("ssm", name),
            DraftValue::File(path) => source("file", path),
            DraftValue::List(items) => {
                let (items, previous) = (
                    items.iter().map(|it| self.value(it, from)).collect_vec(),
                    self.value(&DraftValue::Previous, from),
                );
                if items.contains(&previous) { previous } else { format!("[{}]", items.join(", ")) }
            }
            DraftValue::Previous => "{previous: true}".to_owned(),
        }
    }
}

/// Lines in the order of [`KEYS`]. One without a value is a comment.
fn block(lines: &Lines, indent: &str) -> String {
    let mut text = String::new();
    for key in KEYS {
        for (at, ((_, name), value)) in lines.iter().filter(|((it, _), _)| *it == key).enumerate() {
            let Some(name) = name else {
                text += &format!("{indent}{key}: {value}\n");
                continue;
            };
            if at == 0 {
                text += &format!("{indent}{key}:\n");
            }
            // Variables are filled into the URLs of `template_urls`, and into no other key.
            let name = if key == "template_urls" { scalar(name) } else { quoted(name) };
            text += &match value.is_empty() {
                true => format!("{indent}  # {name}: VALUE\n"),
                false => format!("{indent}  {name}: {value}\n"),
            };
        }
    }
    text
}

/// Puts quotes around the items of a list that `${env}` has made to need them.
fn quote_names(text: &str) -> String {
    let Some(items) =
        text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).filter(|it| !it.contains('"'))
    else {
        return text.to_owned();
    };
    format!("[{}]", items.split(", ").map(quoted).join(", "))
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", items.into_iter().map(|item| scalar(item.as_ref())).join(", "))
}

/// A text that reads back as it is, with nothing filled in.
fn scalar(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain {
        return text.to_owned();
    }
    // JSON leaves these as they are, and YAML takes them for line breaks or refuses them.
    let is_special =
        |c: char| c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
    let json = serde_json::Value::from(text).to_string();
    json.chars()
        .map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}
