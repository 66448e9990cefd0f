//! One stack's config, turned into a stack of the draft.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use minijinja::Value as Yaml;

use super::config::{StackConfig, UNSET, describe, empty, render};
use super::resolvers::{Resolvers, is_no_value, text};
use super::yaml::{each_tag, items, pairs};
use super::{Project, SceptreVariables};
use crate::config::account_of;
use crate::files;
use crate::model::S3Object;
use crate::setup::init::stack::{
    DraftPlace, DraftStack, DraftValue, Generated, Notes, TemplateSource,
};
use crate::template::Template;

/// The settings that a config cannot have, each with what to do instead.
const NO_EQUIVALENT: [(&str, &str); 4] = [
    ("protect", "Give its environment more `approvals`, or the stack a `stack_policy`."),
    ("on_failure", "A stack that fails is rolled back."),
    ("disable_rollback", "A stack that fails is rolled back."),
    ("stack_timeout", "A stack has no time limit."),
];

/// A stack's rendered config, with what is needed to make sense of it.
pub struct Conversion<'a> {
    pub project: &'a Project<'a>,
    /// The config file, from the `config` folder.
    pub path: &'a str,
    /// The same from the repository's root.
    pub file: &'a str,
    pub config: &'a StackConfig,
    /// The name of the set of variables, if it has one.
    pub set: &'a str,
    pub variables: &'a SceptreVariables,
    pub id: &'a dyn Fn(&str) -> String,
    /// Collects the values of `NoEcho` parameters, so that they can be kept out of the build.
    pub secrets: &'a RefCell<Vec<String>>,
    /// See [`Resolvers::steps`].
    pub steps: Cell<usize>,
}

impl Conversion<'_> {
    /// Returns `None` for a stack that Sceptre does not launch.
    pub fn stack(&self, notes: &mut Notes) -> Option<DraftStack> {
        let config = self.config;
        if let Some(key) = ["ignore", "obsolete"].into_iter().find(|it| config.get(it).is_some()) {
            notes.leave_out(
                self.file,
                format!("it is marked `{key}`, so Sceptre does not launch it."),
            );
            return None;
        }
        let (source, template) = self.template(notes)?;
        let role = self.setting(&["sceptre_role", "iam_role"], notes);
        let name = match config.get("stack_name") {
            Some(_) => self.setting(&["stack_name"], notes),
            None => self.setting(&["project_code"], notes).map(|code| {
                format!("{code}-{}", self.path.trim_end_matches(".yaml").replace('/', "-"))
            }),
        };
        let dependencies = config.get("dependencies").map(items).unwrap_or_default();
        let mut stack = DraftStack {
            id: (self.id)(self.path),
            place: DraftPlace {
                region: self.setting(&["region"], notes),
                // A profile would be used in place of the role, and not to assume it.
                profile: self
                    .setting(&["profile"], notes)
                    .filter(|it| role.is_none() && it != "default"),
                service_role: self.setting(&["cloudformation_service_role", "role_arn"], notes),
                account: role.as_deref().and_then(account_of).map(str::to_owned),
                role,
                ..DraftPlace::default()
            },
            bucket: self
                .setting(&["template_bucket_name"], notes)
                .or_else(|| self.argument("artifact_bucket_name")),
            depends_on: dependencies.iter().filter_map(text).map(|it| (self.id)(&it)).collect(),
            source,
            template,
            name,
            ..DraftStack::default()
        };
        if stack.name.is_none() {
            notes.needed.insert(format!("{}: the stack's name, which is only guessed.", self.file));
        }
        self.add_parameters(&mut stack, notes);
        stack.settings.tags = self.literal("stack_tags", notes).and_then(|tags| {
            let tags = pairs(&tags).into_iter().map(|(key, it)| Some((key, text(&it)?)));
            tags.collect::<Option<BTreeMap<_, _>>>()
        });
        stack.settings.notification_arns = self
            .literal("notifications", notes)
            .and_then(|it| items(&it).iter().map(text).collect());
        for (key, advice) in NO_EQUIVALENT.iter().filter(|(key, _)| config.get(key).is_some()) {
            notes.no_equivalent.insert(format!("{}: `{key}`. {advice}", config.at(key)));
        }
        for (event, hooks) in config.get("hooks").map(pairs).unwrap_or_default() {
            each_tag(&hooks, &mut |hook| {
                notes.no_equivalent.insert(format!(
                    "{}: the `{event}` hook `!{}` is not run.",
                    hook.at, hook.name
                ));
            });
        }
        Some(stack)
    }

    fn resolvers(&self) -> Resolvers<'_> {
        let Project { files, folder, .. } = self.project;
        Resolvers {
            files: &***files,
            project: folder,
            config: self.config,
            id: self.id,
            steps: &self.steps,
        }
    }

    /// A setting with its resolvers worked out. Those that need AWS are noted.
    fn literal(&self, key: &str, notes: &mut Notes) -> Option<Yaml> {
        let value = self.config.get(key).filter(|it| !is_no_value(it))?;
        let literal = self.resolvers().literal(value, &mut BTreeSet::new());
        if literal.is_none() {
            each_tag(value, &mut |tag| {
                notes.no_equivalent.insert(format!(
                    "{}: `!{}` in `{key}`, which is left as it is deployed.",
                    tag.at, tag.name
                ));
            });
        }
        literal
    }

    /// The text of the first of these settings that is there.
    fn setting(&self, keys: &[&str], notes: &mut Notes) -> Option<String> {
        text(&self.literal(keys.iter().find(|it| self.config.get(it).is_some())?, notes)?)
    }

    /// One argument of the template's handler.
    fn argument(&self, key: &str) -> Option<String> {
        let value = self.config.get("template")?.get_attr(key).ok()?;
        text(&self.resolvers().literal(&value, &mut BTreeSet::new())?)
    }

    fn add_parameters(&self, stack: &mut DraftStack, notes: &mut Notes) {
        let given = self.config.get("parameters");
        if given.is_some_and(|it| pairs(it).is_empty()) {
            notes.needed.insert(format!(
                "{}: the parameters, which are not a map.",
                self.config.at("parameters")
            ));
        }
        for (name, written) in given.map(pairs).unwrap_or_default() {
            if written.is_none() || is_no_value(&written) {
                continue;
            }
            if stack.template.as_ref().is_some_and(|it| !it.parameters().contains_key(&name)) {
                notes.leave_out(
                    self.file,
                    format!("the parameter `{name}`, which its template does not declare."),
                );
                continue;
            }
            let value = match self.resolvers().parameter(&written) {
                // A secret is not copied, and `{ssm:}` reads no `SecureString`.
                Some(DraftValue::Text(text)) if stack.is_secret(&name) => {
                    self.secrets.borrow_mut().push(text);
                    continue;
                }
                Some(DraftValue::Text(text)) if stack.may_be_secret(&name) => {
                    self.secrets.borrow_mut().push(text);
                    let assumed = format!(
                        "{}: `{name}` is a secret, and keeps its deployed value.",
                        self.file
                    );
                    notes.assumed.insert(assumed);
                    Some(DraftValue::Previous)
                }
                Some(DraftValue::Ssm(_)) if stack.may_be_secret(&name) => None,
                value => value,
            };
            if value.is_none() {
                each_tag(&written, &mut |tag| {
                    notes.no_equivalent.insert(format!(
                        "{}: `!{}`, so `{name}` keeps its deployed value.",
                        tag.at, tag.name
                    ));
                });
            }
            stack.parameters.insert(name, value.unwrap_or(DraftValue::Previous));
        }
    }

    fn template(&self, notes: &mut Notes) -> Option<(TemplateSource, Option<Arc<Template>>)> {
        let Project { folder, templates, .. } = self.project;
        if self.config.get("template").or(self.config.get("template_path")).is_none() {
            notes.leave_out(self.file, "it names no template.");
            return None;
        }
        let handler = self.argument("type").unwrap_or_else(|| "file".to_owned());
        let written = self.argument("path").or_else(|| self.argument("url"));
        let written = written.or_else(|| text(self.config.get("template_path")?));
        let Some(written) = written.filter(|_| ["file", "sam", "s3", "http"].contains(&&*handler))
        else {
            notes.no_equivalent.insert(format!(
                "{}: this use of the `{handler}` template handler.",
                self.config.at("template")
            ));
            return Some((
                TemplateSource::Unknown(format!("it comes from Sceptre's `{handler}` handler")),
                None,
            ));
        };
        let is_code = is_code(&written);
        // Sceptre 1 and the SAM handler take the path from the project's folder.
        let paths = [files::child(folder, "templates"), (*folder).to_owned()]
            .map(|it| files::join(&it, &written));
        let path = paths.into_iter().flatten().find(|it| self.project.files.stat(it).is_ok());
        let local = path.as_ref().and_then(|it| templates.get(it)).cloned();
        Some(match (&*handler, path) {
            ("s3", _) if !is_code => (TemplateSource::S3(format!("s3://{written}")), None),
            ("http", _) if !is_code && S3Object::parse(&written).is_ok() => {
                (TemplateSource::S3(written), None)
            }
            ("s3" | "http", _) => self.generated(None, notes),
            (_, None) => {
                (TemplateSource::Unknown(format!("`{written}` is not in this repository")), None)
            }
            ("sam", Some(_)) if is_code => {
                notes.no_equivalent.insert(format!(
                    "{}: a SAM template that is Jinja too.",
                    self.config.at("template")
                ));
                (
                    TemplateSource::Unknown(format!(
                        "`{written}` has to be rendered, and then built by SAM"
                    )),
                    None,
                )
            }
            ("sam", Some(path)) => (TemplateSource::Sam(path), local),
            (_, Some(path)) if is_code => self.generated(Some(&path), notes),
            (_, Some(path)) => (TemplateSource::File(path), local),
        })
    }

    /// A template that a build has Sceptre make. One in Jinja is rendered here too, if it can be.
    fn generated(
        &self,
        path: Option<&str>,
        notes: &mut Notes,
    ) -> (TemplateSource, Option<Arc<Template>>) {
        let mut sources: BTreeSet<_> =
            self.variables.files.iter().cloned().chain(path.map(str::to_owned)).collect();
        let (resolvers, gap) = (self.resolvers(), UNSET.to_string());
        let written = self.config.get("sceptre_user_data").cloned().unwrap_or_else(empty);
        let is_whole = resolvers.literal(&written, &mut sources).is_some();
        let mut render_with = |path, gap: &str| {
            let data = resolvers.with_gaps(&written, gap, &mut sources);
            let context = Yaml::from_pairs([("sceptre_user_data", data)]);
            render(self.project.files, path, context, self.config)
        };
        let (mut template, mut text) = (None, None);
        if let Some(path) = path.filter(|it| it.ends_with(".j2")) {
            match render_with(path, &gap) {
                Ok(own) => {
                    // It does not depend on the gaps if it is the same whatever fills them.
                    let is_known = !own.contains(UNSET)
                        && (is_whole || render_with(path, "other,text").is_ok_and(|it| it == own));
                    // Sceptre starts each template so.
                    let start = if own.starts_with("---") { "" } else { "---\n" };
                    let own = format!("{start}{own}");
                    template = Template::parse(path, own.as_bytes()).ok().map(Arc::new);
                    text = Some(own).filter(|_| is_known && template.is_some());
                }
                Err(error) => {
                    let why = describe(path, &error);
                    notes.needed.insert(format!("{why} The build will render it."));
                }
            }
        }
        // A template that is only downloaded reads no data.
        let is_plain = path.is_none()
            && !self.argument("url").or(self.argument("path")).is_some_and(|it| is_code(&it));
        let allows_placeholders = !is_whole && (text.is_some() || is_plain);
        each_tag(&written, &mut |tag| {
            if !is_whole && !allows_placeholders && resolvers.is_open(tag) {
                notes.no_equivalent.insert(format!(
                    "{}: `!{}` in `sceptre_user_data`. A build has no credentials, so make it a parameter.",
                    tag.at, tag.name
                ));
            }
        });
        let generated = Generated {
            project: self.project.folder.to_owned(),
            file: files::child(self.set, self.path),
            options: Vec::new(),
            config: self.path.to_owned(),
            sources,
            allows_placeholders,
            text,
        };
        (TemplateSource::Generated(generated), template)
    }
}

/// Whether Sceptre renders or runs a template.
fn is_code(path: &str) -> bool {
    [".j2", ".py"].iter().any(|it| path.ends_with(it))
}
