//! Which stacks of an assembly go to which of their component's environments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::assembly::{self, ListedStack, MANIFEST};
use super::patterns::is_reserved;
use super::{CdkApp, CdkStack, StackPatterns};
use crate::config::component::Layers;
use crate::config::link::Names;
use crate::config::load::{MAX_MEMBERS, too_many_members};
use crate::config::reader::{Format, Reader};
use crate::config::scope::{Environments, Scope};
use crate::config::variables::COMPONENT;
use crate::config::{Environment, Member, Setting};
use crate::files::{self, Files};
use crate::model::Problem;
use crate::model::prose::{code, short_list};

const PATTERN: Format = Format {
    expected: "stack names in which `*` stands for any text, such as `[\"Shop-*\"]`",
    accepts: |text| {
        (1..=128).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-*".contains(c))
    },
};
const MAX_PATTERNS: usize = 2000;
const MAX_DEPENDENCIES: usize = 250_000;

/// The keys that are about one stack, each with what to do in its place.
const REFUSED: [(&str, &str); 5] = [
    ("template", "Keep one of the two."),
    ("template_urls", "The assembly has its nested templates."),
    ("stack", "The app names its stacks, and `stacks` lists the names that it may use."),
    ("import", "Use `cdk import`."),
    (
        "destroy",
        "Take the stack out of the app, and add a component with its `stack` and `destroy: true`.",
    ),
];

/// What one member is made from.
pub struct Slot<'a> {
    pub layers: Layers<'a>,
    pub scope: &'a Scope<'a>,
    pub part: Part,
}

/// What a member is of its component.
pub enum Part {
    /// All of a component that has a `template`.
    Whole,
    /// The stand-in of an app whose stacks are members.
    App(Arc<CdkApp>),
    /// The stand-in of an app whose assembly is absent, or cannot be used for this reason.
    Unread(Arc<CdkApp>, Option<Problem>),
    /// One stack, with the environment and name of each that it depends on.
    Stack(Arc<CdkApp>, Arc<CdkStack>, Vec<(String, String)>),
}

impl Slot<'_> {
    /// Its member's name without the environment. Returns `None` where it makes no member.
    pub fn local_name(&self) -> Option<String> {
        let component = &self.layers.component.key;
        match &self.part {
            Part::Whole | Part::Unread(..) => Some(component.clone()),
            Part::App(_) => None,
            Part::Stack(_, stack, _) => Some(format!("{component}:{}", stack.name)),
        }
    }
}

impl Part {
    /// Gives a member what comes from its app. The component's own settings then go on top.
    pub fn fill(&self, member: &mut Member, names: &Names, kept: &mut BTreeSet<Setting>) {
        let app = match self {
            Self::Whole => return,
            Self::App(app) | Self::Unread(app, _) | Self::Stack(app, ..) => app,
        };
        member.app = Some(app.clone());
        let Self::Stack(_, stack, dependencies) = self else {
            member.template = files::child(&app.root, MANIFEST);
            member.files.insert(app.root.clone());
            if let Self::Unread(_, problem) = self {
                member.problems.extend(problem.clone());
            }
            return;
        };
        member.name = member.name.with_stack(&stack.name);
        (member.stack, member.template) = (stack.name.clone(), stack.template.clone());
        member.files.extend([&stack.root, &stack.assembly].map(|it| files::child(it, MANIFEST)));
        member.files.extend(stack.asset_manifests.iter().chain(&stack.metadata).cloned());
        member.problems.extend(stack.warnings.iter().cloned());
        for (environment, name) in dependencies {
            member.depends_on.insert(names.of(environment, &member.component).with_stack(name));
        }
        let settings = &mut member.settings;
        if !(kept.contains(&Setting::Tags) && stack.tags.is_empty()) {
            settings.tags.get_or_insert_default().extend(stack.tags.clone());
        }
        settings.termination_protection = Some(stack.termination_protection);
        settings.notification_arns.clone_from(&stack.notification_arns);
        kept.extend(stack.notification_arns.is_none().then_some(Setting::NotificationArns));
        member.cdk = Some(stack.clone());
    }
}

/// A `cdk:` component in one of its environments.
struct Home<'a> {
    layers: Layers<'a>,
    scope: &'a Scope<'a>,
    app: Arc<CdkApp>,
    /// The environment as the rules have it, which says where its stacks really go.
    environment: &'a Environment,
}

impl<'a> Home<'a> {
    fn slot(&self, part: Part) -> Slot<'a> {
        Slot { layers: self.layers, scope: self.scope, part }
    }

    /// Counts how much of a stack's account and region the environment states. Returns `None` where
    /// it states another.
    fn fit(&self, stack: &CdkStack) -> Option<u8> {
        let part =
            |wanted: &Option<String>, stated: Option<&str>| match wanted.as_deref().zip(stated) {
                Some((wanted, stated)) => (wanted == stated).then_some(1),
                None => Some(0),
            };
        let account = part(&stack.account, self.environment.account())?;
        Some(account + part(&stack.region, self.environment.region.as_deref())?)
    }
}

/// Lists what each member is made from, with the assemblies read.
pub fn expand<'a>(
    reader: &mut Reader,
    files: &dyn Files,
    placed: Vec<(Layers<'a>, &'a Scope<'a>)>,
    rules: &'a Environments,
) -> Vec<Slot<'a>> {
    let (mut slots, mut apps) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (layers, scope) in placed {
        if layers.last("cdk").is_none() {
            if let Some(field) = layers.last("stacks") {
                reader
                    .error(field.line, "`stacks` goes with `cdk`. For a template, write `stack`.");
            }
            slots.push(Slot { layers, scope, part: Part::Whole });
        } else if let Some(app) = read_app(reader, layers, scope) {
            let environment =
                rules.get(&scope.environment.name).map_or(&scope.environment, |it| it);
            let homes = apps.entry((&layers.component.key, app.root.clone())).or_default();
            homes.push(Home { layers, scope, app: Arc::new(app), environment });
        }
        // Each environment reads its own copy of `stacks`, and meets each mistake in it again.
        if layers.last("cdk").is_some() && reader.is_exhausted() {
            return Vec::new();
        }
    }
    // The stand-in of an app whose stacks are members is none itself.
    let (mut assemblies, mut stand_ins) = (BTreeMap::new(), 0);
    for ((_, root), homes) in apps {
        let read = assemblies.entry(root).or_insert_with_key(|root| assembly::read(files, root));
        let stacks = read.as_ref().map(|read| match read {
            Ok(stacks) => {
                place(stacks, &homes, MAX_MEMBERS.saturating_sub(slots.len() - stand_ins))
            }
            Err(problem) => Err(problem.clone()),
        });
        match stacks.transpose() {
            Ok(Some(stacks)) => {
                slots.extend(homes.iter().map(|home| home.slot(Part::App(home.app.clone()))));
                slots.extend(stacks);
                stand_ins += homes.len();
            }
            unread => {
                let problem = unread.err();
                let part = |home: &Home| Part::Unread(home.app.clone(), problem.clone());
                slots.extend(homes.iter().map(|home| home.slot(part(home))));
            }
        }
    }
    slots
}

fn read_app(reader: &mut Reader, layers: Layers, scope: &Scope) -> Option<CdkApp> {
    reader.variables = scope.variables.clone();
    reader.variables.set(COMPONENT, Some(&layers.component.key));
    for (key, fix) in REFUSED {
        if let Some(field) = layers.last(key) {
            reader.error(field.line, format!("`{key}` does not go with `cdk`. {fix}"));
        }
    }
    let folder = layers.last("cdk")?;
    let root = reader.path(folder)?;
    if root.is_empty() || files::file_name(&root).ends_with(".json") {
        return reader
            .fail(folder.line, "`cdk` takes the folder that a synth writes, such as `cdk.out`.");
    }
    let Some(listed) = layers.last("stacks") else {
        let message = format!(
            "`{}` needs `stacks`, since an app can name any stack. It takes {}.",
            layers.component.key, PATTERN.expected
        );
        return reader.fail(layers.component.line, message);
    };
    let known = reader.errors;
    let patterns: BTreeSet<String> = reader.texts(listed, &PATTERN);
    if reader.errors == known && !(1..=MAX_PATTERNS).contains(&patterns.len()) {
        let message = format!("`stacks` takes 1 to {MAX_PATTERNS} names. A `*` stands for many.");
        return reader.fail(listed.line, message);
    }
    Some(CdkApp { root, stacks: StackPatterns(Vec::from_iter(patterns)) })
}

/// Makes a slot of each stack in each environment that it goes to, but no more than `most`.
fn place<'a>(
    stacks: &[ListedStack],
    homes: &[Home<'a>],
    most: usize,
) -> Result<Vec<Slot<'a>>, Problem> {
    let here = |it: &CdkStack, message| {
        Problem::error(message).in_file(files::child(&it.assembly, MANIFEST))
    };
    let (mut placed, mut taken) = (Vec::new(), BTreeMap::new());
    for ListedStack { stack, .. } in stacks {
        let own = homes_of(stack, homes).map_err(|message| here(stack, message))?;
        for home in &own {
            let environment = &home.environment.name;
            if let Some(first) = taken.insert((environment, &stack.name), &stack.path) {
                return Err(here(
                    stack,
                    format!(
                        "{} and {} are both the stack `{}` in the environment `{environment}`. Give \
                     each its own name, or its own environment.",
                        code(first),
                        code(&stack.path),
                        stack.name
                    ),
                ));
            }
        }
        if taken.len() > most {
            return Err(here(stack, too_many_members()));
        }
        placed.push(own);
    }
    let (mut slots, mut edges) = (Vec::new(), 0);
    for (ListedStack { stack, dependencies }, own) in stacks.iter().zip(&placed) {
        let shared = Arc::new(stack.clone());
        for home in own {
            let firsts = dependencies.iter().flat_map(|&first| {
                let name = &stacks[first].stack.name;
                nearest(home, &placed[first])
                    .map(move |it| (it.environment.name.clone(), name.clone()))
            });
            let firsts = Vec::from_iter(firsts);
            edges += firsts.len();
            if edges > MAX_DEPENDENCIES {
                let message = format!(
                    "The stacks have more than {MAX_DEPENDENCIES} dependencies. Split the app."
                );
                return Err(here(stack, message));
            }
            slots.push(home.slot(Part::Stack(home.app.clone(), shared.clone(), firsts)));
        }
    }
    Ok(slots)
}

/// The copies of a dependency that a stack waits for: that in its own environment, or else those in
/// its group, or else all.
fn nearest<'h, 'a>(
    own: &Home,
    homes: &[&'h Home<'a>],
) -> impl Iterator<Item = &'h Home<'a>> + use<'h, 'a> {
    let own = own.environment;
    let nearness =
        |it: &&Home| (it.environment.name == own.name, it.environment.group == own.group);
    homes.iter().copied().max_set_by_key(nearness).into_iter()
}

/// Finds the environments that a stack goes to, or says why there is none. One that leaves its
/// account or region open comes last, and is checked once a plan knows them.
fn homes_of<'h, 'a>(stack: &CdkStack, homes: &'h [Home<'a>]) -> Result<Vec<&'h Home<'a>>, String> {
    let name = &stack.name;
    if is_reserved(name) {
        return Err(format!(
            "The app has a stack `{name}`. That name is kept for `cdk bootstrap` or for plans, so \
             choose another."
        ));
    }
    let listed = |homes: &[&Home]| {
        let names = Vec::from_iter(homes.iter().map(|it| code(&it.environment.name)));
        short_list(&names, 5, ", ", " and ")
    };
    let fitting = Vec::from_iter(homes.iter().filter(|home| home.fit(stack).is_some()));
    let Some(first) = fitting.first() else {
        return Err(format!(
            "The stack `{name}` is for `{}`, which is none of the component's environments: {}. \
             Change its `env` in the app, or merge an environment for it.",
            stack.place(),
            listed(&Vec::from_iter(homes))
        ));
    };
    let allowed = fitting.iter().copied().filter(|home| home.app.stacks.allow(name));
    let chosen = allowed.max_set_by_key(|home| home.fit(stack));
    if chosen.is_empty() {
        return Err(format!(
            "The app has a stack `{name}`, which the `stacks` of `{}` do not allow in {}. Rename \
             it, or add it there.",
            first.layers.component.key,
            listed(&fitting)
        ));
    }
    chosen.iter().try_for_each(|home| check_roles(stack, home.environment))?;
    Ok(chosen)
}

/// An app that asks for a role of its own may count on that role's limits, which would not hold.
fn check_roles(stack: &CdkStack, environment: &Environment) -> Result<(), String> {
    let used =
        [("apply_role", &environment.apply_role), ("service_role", &environment.service_role)];
    for (asked, (key, used)) in stack.own_roles.iter().zip(used) {
        // By name, since a manifest leaves the account and the partition open.
        if let Some(role) = asked
            && used.as_deref().map(files::file_name) != Some(files::file_name(role))
        {
            return Err(format!(
                "The stack `{}` asks for the role {}, but only the roles of the environment `{}` \
                 are used. Take it out of the app's synthesizer, or merge it as that \
                 environment's `{key}`.",
                stack.name,
                code(role),
                environment.name
            ));
        }
    }
    Ok(())
}
