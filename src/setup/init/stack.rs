//! What `init` has learnt about one stack, wherever it learnt it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::Rollback;
use crate::template::Template;

/// One stack of the draft.
#[derive(Clone, Default)]
pub struct DraftStack {
    /// A path from which its component is named. Stacks with the same key are one component.
    pub key: String,
    /// What other stacks call it, in `depends_on` and in [`DraftValue::Output`].
    pub id: String,
    /// `None` where nothing says which environment it is in.
    pub environment: Option<String>,
    pub place: DraftPlace,
    pub bucket: Option<String>,
    pub source: TemplateSource,
    /// The template, where it could be read.
    pub template: Option<Arc<Template>>,
    /// `None` where its name has to be guessed.
    pub name: Option<String>,
    /// Its name is only that of its parameter file's folder, and so a guess too.
    pub is_named_by_folder: bool,
    pub files: ValueFiles,
    pub parameters: BTreeMap<String, DraftValue>,
    pub settings: DraftSettings,
    pub depends_on: BTreeSet<String>,
}

/// Where a stack is, and as whom it is deployed. The stacks of an environment agree on all of it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DraftPlace {
    pub service_role: Option<String>,
    pub role: Option<String>,
    pub profile: Option<String>,
    pub account: Option<String>,
    pub region: Option<String>,
    /// `account` is made up, and only sets this place apart from others.
    pub is_stand_in: bool,
}

/// Where a stack's template comes from.
#[derive(Clone, PartialEq, Eq)]
pub enum TemplateSource {
    File(String),
    /// A template in the repository that `sam build` has to go over.
    Sam(String),
    /// A template that Sceptre makes.
    Generated(Generated),
    /// The stacks that a CDK app has in one environment.
    Cdk(CdkSource),
    S3(String),
    /// It is not known, for this reason. The component is drafted as a comment.
    Unknown(String),
}

impl Default for TemplateSource {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// A CDK app, as far as it is in one environment.
#[derive(Clone, PartialEq, Eq)]
pub struct CdkSource {
    /// The folder of its `cdk.json`.
    pub folder: String,
    /// The folder of its cloud assembly.
    pub output: String,
    pub qualifier: Option<String>,
    /// The names of its stacks. None are known without an assembly.
    pub names: BTreeSet<String>,
    /// The variables that tell a synth without credentials the app's one account or region.
    pub variables: Vec<(&'static str, String)>,
}

impl CdkSource {
    /// What its component and its build are named from.
    pub fn key(&self) -> String {
        format!("{}#cdk", if self.folder.is_empty() { "app" } else { &self.folder })
    }
}

/// A template that Sceptre renders, runs or downloads.
#[derive(Clone, PartialEq, Eq)]
pub struct Generated {
    /// The folder of the Sceptre project.
    pub project: String,
    /// Where the build leaves it, from the build's own folder.
    pub file: String,
    /// The options that give Sceptre its variables.
    pub options: Vec<String>,
    /// The stack's config file, as Sceptre's commands take it.
    pub config: String,
    /// The files outside the project's `config` and `templates` that it is made from.
    pub sources: BTreeSet<String>,
    /// Its data has resolvers that need AWS, but the template shows none of their values.
    pub allows_placeholders: bool,
    /// What it comes to, where that takes no more than Jinja.
    pub text: Option<String>,
}

/// A stack's parameter and tag files, with what they hold.
#[derive(Clone, Default)]
pub struct ValueFiles {
    pub parameter_files: Vec<String>,
    pub tag_files: Vec<String>,
    /// Each parameter that they set, with its value where that is plain text.
    pub values: BTreeMap<String, Option<String>>,
    /// The tags that the parameter files set.
    pub tags: Option<BTreeMap<String, String>>,
    pub has_policy: bool,
}

/// A parameter's value, as the config will have it.
#[derive(Clone, PartialEq, Eq)]
pub enum DraftValue {
    Text(String),
    /// An output of the stack with this [`DraftStack::id`].
    Output {
        id: String,
        output: String,
    },
    /// An output of the deployed stack with this name.
    StackOutput {
        stack: String,
        output: String,
    },
    Ssm(String),
    File(String),
    List(Vec<DraftValue>),
    Previous,
}

impl DraftValue {
    /// The items of a list, or else the value itself.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }
}

/// A stack's settings. One that is `None` is not known, so the draft keeps what is deployed.
#[derive(Clone, Default)]
pub struct DraftSettings {
    pub tags: Option<BTreeMap<String, String>>,
    pub notification_arns: Option<Vec<String>>,
    pub termination_protection: Option<bool>,
    /// The policy as JSON.
    pub stack_policy: Option<String>,
    pub rollback: Option<Rollback>,
}

/// What `init` has to tell its user, a line each.
#[derive(Default)]
pub struct Notes {
    /// The files and deployed stacks that the draft does not use, each with the reason.
    pub left_out: BTreeSet<String>,
    /// What another tool does and the draft does not.
    pub no_equivalent: BTreeSet<String>,
    /// What only the repository's owner can supply.
    pub needed: BTreeSet<String>,
    /// What the draft takes for granted.
    pub assumed: BTreeSet<String>,
}

impl Notes {
    pub fn leave_out(&mut self, what: &str, why: impl AsRef<str>) {
        self.left_out.insert(format!("{what}: {}", why.as_ref()));
    }
}

impl DraftStack {
    /// A stack of a template in the repository, of which nothing else is known.
    pub fn of(template: &Arc<Template>) -> Self {
        Self {
            key: super::names::key_of(template.file()),
            source: TemplateSource::File(template.file().to_owned()),
            template: Some(template.clone()),
            ..Self::default()
        }
    }

    /// The path of its template as it is written in the repository.
    pub fn path(&self) -> Option<&str> {
        match &self.source {
            TemplateSource::File(path) | TemplateSource::Sam(path) => Some(path),
            TemplateSource::Generated(_)
            | TemplateSource::Cdk(_)
            | TemplateSource::S3(_)
            | TemplateSource::Unknown(_) => None,
        }
    }

    /// Its app, if it stands for stacks of the CDK's.
    pub fn app(&self) -> Option<&CdkSource> {
        if let TemplateSource::Cdk(app) = &self.source { Some(app) } else { None }
    }

    /// Whether its template is known, so that it is written as more than a comment.
    pub fn is_drafted(&self) -> bool {
        !matches!(self.source, TemplateSource::Unknown(_))
    }

    /// Whether its template declares this parameter as `NoEcho`.
    pub fn is_secret(&self, name: &str) -> bool {
        let declared = self.template.as_ref().and_then(|it| it.parameters().get(name));
        declared.is_some_and(|it| it.no_echo)
    }

    /// The same, or where its template cannot be read, whether the parameter is called like a secret.
    pub fn may_be_secret(&self, name: &str) -> bool {
        self.is_secret(name) || (self.template.is_none() && super::names::sounds_secret(name))
    }

    /// The parameters whose values are plain text, from its files and its own.
    pub fn texts(&self) -> BTreeMap<&str, &str> {
        let from_files = self.files.values.iter();
        let from_files = from_files.filter_map(|(name, text)| Some((&**name, text.as_deref()?)));
        let own = self.parameters.iter().filter_map(|(name, value)| match value {
            DraftValue::Text(text) => Some((&**name, &**text)),
            _ => None,
        });
        from_files.chain(own).collect()
    }

    /// The ids of the stacks that it depends on, or whose outputs it takes.
    pub fn upstreams(&self) -> BTreeSet<&String> {
        let values = self.parameters.values().flat_map(DraftValue::items);
        let ids = values
            .filter_map(|it| if let DraftValue::Output { id, .. } = it { Some(id) } else { None });
        ids.chain(&self.depends_on).collect()
    }

    /// The parameters that have neither a value nor a `Default`.
    pub fn missing(&self) -> Vec<&str> {
        let declared = self.template.iter().flat_map(|it| it.parameters());
        let required = declared.filter(|(_, it)| it.default.is_none()).map(|(name, _)| &**name);
        let is_given =
            |name: &str| self.parameters.contains_key(name) || self.files.values.contains_key(name);
        required.filter(|name| !is_given(name)).collect()
    }
}
