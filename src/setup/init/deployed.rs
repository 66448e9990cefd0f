//! The stacks that are deployed, matched to the repository's templates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::layout::is_usual;
use super::likeness::Outline;
use super::names::{name_words, words};
use super::stack::{
    DraftPlace, DraftSettings, DraftStack, DraftValue, Notes, TemplateSource, ValueFiles,
};
use super::templates::Templates;
use crate::aws::DeployedStack;
use crate::config::SCRATCH_PREFIX;
use crate::masking::published_secrets;
use crate::model::{MASK, reads_as};
use crate::template::{Given, StackInputs, Template};

/// Likenesses, in thousandths: of the same template, and the least for one that has been edited since.
const SAME: usize = 1000;
const EDITED: usize = 700;

/// What is deployed in one account and region.
pub struct Account {
    pub id: String,
    pub region: String,
    /// The profile that it was read with, if one was named.
    pub profile: Option<String>,
    pub stacks: Vec<DeployedStack>,
}

/// The deployed stacks, each with what the `drafted` ones add: its files, links and environment.
/// Those that are named in `of_apps` are left to their CDK apps.
pub fn stacks(
    accounts: &[Account],
    drafted: &[DraftStack],
    of_apps: &BTreeSet<&String>,
    templates: &Templates,
    notes: &mut Notes,
) -> Vec<DraftStack> {
    let outlines = templates.all().map(|it| (it, Outline::of(it))).collect_vec();
    let all = accounts.iter().flat_map(|it| &it.stacks);
    let matcher =
        Matcher { drafted, templates, outlines, secrets: all.flat_map(secret_outputs).collect() };
    let mut stacks = Vec::new();
    for account in accounts {
        let first = stacks.len();
        for deployed in
            account.stacks.iter().filter(|it| !it.is_nested && !of_apps.contains(&it.name))
        {
            match matcher.stack(account, deployed, notes) {
                Ok(stack) => stacks.push(stack),
                Err(why) => notes.leave_out(
                    &format!("stack {} in {}, {}", deployed.name, account.id, account.region),
                    why,
                ),
            }
        }
        // An account's stacks are one environment, unless the files tell several apart in it.
        let named: BTreeSet<_> =
            stacks[first..].iter().filter_map(|it| it.environment.clone()).collect();
        let whole =
            account.profile.clone().or_else(|| named.first().cloned()).filter(|_| named.len() < 2);
        for stack in &mut stacks[first..] {
            let own = words(stack.name.as_deref().unwrap_or_default());
            let by_name = named.iter().filter(|it| own.contains(it)).exactly_one().ok().cloned();
            // A stack that is named for another environment is not in the one that the files know.
            let is_other =
                account.profile.is_none() && by_name.is_none() && own.iter().any(|it| is_usual(it));
            let rest = by_name.or(account.profile.clone()).or(Some("default".to_owned()));
            stack.environment = match whole.clone() {
                Some(whole) if stack.environment.is_some() || !is_other => Some(whole),
                _ => stack.environment.take().or(rest),
            };
        }
    }
    name_components(&mut stacks);
    let used: BTreeSet<_> = stacks.iter().flat_map(|it| &it.files.parameter_files).collect();
    for stack in drafted {
        for path in stack.files.parameter_files.iter().filter(|it| !used.contains(it)) {
            notes.leave_out(path, "no deployed stack is known to have exactly its values.");
        }
        stack
            .files
            .tag_files
            .iter()
            .for_each(|it| notes.leave_out(it, "the deployed tags are written instead."));
        let is_deployed = |name: &&String| stacks.iter().any(|it| it.name.as_ref() == Some(name));
        if let Some(name) = stack.name.as_ref().filter(|it| !is_deployed(it) && stack.is_drafted())
        {
            notes.leave_out(&format!("stack {name}"), "the files name it, but it was not found.");
        }
    }
    stacks
}

/// Names each component after its stack, where one environment has several stacks of a template.
fn name_components(stacks: &mut [DraftStack]) {
    let slot = |it: &DraftStack| {
        (it.key.clone(), it.environment.clone(), it.place.account.clone(), it.place.region.clone())
    };
    let crowded: BTreeSet<_> = stacks.iter().map(slot).duplicates().map(|(key, ..)| key).collect();
    for stack in stacks.iter_mut().filter(|it| crowded.contains(&it.key)) {
        let own = words(stack.name.as_deref().unwrap_or_default());
        stack.key = own.iter().filter(|it| Some(*it) != stack.environment.as_ref()).join("-") + "#";
    }
}

/// The values of a stack's outputs that are made from a `NoEcho` parameter, which AWS shows in clear.
fn secret_outputs(stack: &DeployedStack) -> Vec<&str> {
    let masked = stack.live.no_echo_parameters().map(|name| (name.clone(), Given::Masked));
    let masked: BTreeMap<_, _> = masked.collect();
    if masked.is_empty() {
        return Vec::new();
    }
    let template = Template::parse(&stack.name, stack.template.as_bytes()).ok();
    let side =
        template.map(|it| StackInputs { parameters: masked, ..StackInputs::new(Arc::new(it)) });
    let names = side.as_ref().map(published_secrets);
    let outputs = stack
        .live
        .outputs
        .iter()
        .filter(|(name, _)| names.as_ref().is_none_or(|it| it.contains(*name)));
    outputs.map(|(_, value)| &**value).filter(|it| !it.is_empty()).collect()
}

struct Matcher<'a> {
    drafted: &'a [DraftStack],
    templates: &'a Templates,
    outlines: Vec<(&'a Arc<Template>, Outline)>,
    secrets: Vec<&'a str>,
}

impl Matcher<'_> {
    /// Drafts one deployed stack, or says why not.
    fn stack(
        &self,
        account: &Account,
        deployed: &DeployedStack,
        notes: &mut Notes,
    ) -> Result<DraftStack, String> {
        let DeployedStack { name, live, .. } = deployed;
        if live.is_unmade() || name.starts_with(SCRATCH_PREFIX) {
            return Err(format!("it is {}, so it was never created.", live.status));
        }
        if name.starts_with("StackSet-") {
            return Err("it belongs to a stack set.".to_owned());
        }
        let template = Template::parse(name, deployed.template.as_bytes()).ok();
        let outline = template.as_ref().map(Outline::of);
        let named = self.drafted.iter().filter(|it| {
            let fits =
                |own: &Option<String>, real: &String| own.as_ref().is_none_or(|it| it == real);
            // A folder's name is no proof, so most of the values in it have to be the deployed ones.
            let is_like = || {
                let texts = it.texts();
                texts.iter().filter(|(key, text)| has(deployed, (key, text))).count() * 2
                    >= texts.len()
            };
            it.name.as_ref() == Some(name)
                && (!it.is_named_by_folder || is_like())
                && fits(&it.place.region, &account.region)
                && fits(&it.place.account, &account.id)
        });
        let agreement = |it: &&DraftStack| {
            (
                it.place.profile == account.profile,
                it.texts().into_iter().filter(|it| has(deployed, *it)).count(),
            )
        };
        let named = match &named.max_set_by_key(agreement)[..] {
            [] => None,
            [only] => Some((*only).clone()),
            [first, ..] => Some(DraftStack {
                environment: None,
                files: ValueFiles::default(),
                ..(*first).clone()
            }),
        };
        let mut stack = match named {
            Some(named) if named.is_drafted() => named,
            named => (outline.as_ref().ok_or_else(|| "its template cannot be read.".to_owned()))
                .and_then(|outline| self.by_template(deployed, outline))
                .or_else(|why| named.ok_or(why))?,
        };
        stack.files.tag_files.clear();
        stack.is_named_by_folder = false;
        let likeness = stack
            .template
            .as_ref()
            .zip(outline.as_ref())
            .map(|(own, it)| Outline::of(own).likeness(it));
        if let Some(own) = stack.template.as_ref().filter(|_| likeness != Some(Some(SAME))) {
            notes.assumed.insert(format!(
                "stack {name} is made from {}, which differs from its deployed template.",
                own.file()
            ));
        }
        self.set_parameters(&mut stack, deployed, template.as_ref(), notes);

        let tags = live.tags.iter().filter(|(key, _)| !key.starts_with("aws:"));
        let tags: BTreeMap<_, _> = tags.map(|(key, value)| (key.clone(), value.clone())).collect();
        stack.settings = DraftSettings {
            tags: Some(tags)
                .filter(|all| all.values().all(|it| !self.is_secret(it) && !it.contains('?'))),
            notification_arns: Some(Vec::from_iter(live.notification_arns.clone())),
            termination_protection: Some(live.termination_protection),
            stack_policy: deployed.policy.clone(),
            rollback: Some(live.rollback.clone()),
        };
        stack.place = DraftPlace {
            account: Some(account.id.clone()),
            region: Some(account.region.clone()),
            profile: account.profile.clone(),
            service_role: live.service_role.clone(),
            ..DraftPlace::default()
        };
        // A bucket that the template names itself is not one for uploads.
        let written = stack.template.as_ref().and_then(|it| Outline::of(it).bucket);
        let is_local = matches!(stack.source, TemplateSource::File(_) | TemplateSource::Sam(_));
        let uploaded =
            outline.and_then(|it| it.bucket).filter(|it| is_local && Some(it) != written.as_ref());
        Ok(DraftStack {
            name: Some(name.clone()),
            bucket: stack.bucket.clone().or(uploaded),
            ..stack
        })
    }

    /// Finds the template that is most like the deployed one, and the files that have its values.
    fn by_template(
        &self,
        deployed: &DeployedStack,
        outline: &Outline,
    ) -> Result<DraftStack, String> {
        let own = words(&deployed.name);
        let score = |(template, local): &(&Arc<Template>, Outline)| {
            let path = words(template.file());
            let is_named = name_words(template.file()).iter().all(|it| own.contains(it));
            let likeness = outline
                .likeness(local)
                .filter(|it| *it >= if is_named { EDITED / 2 } else { EDITED })?;
            let shared = own.iter().filter(|it| path.contains(it)).count();
            let has_files = self.files_of(template, deployed).is_some();
            Some((likeness, is_named, shared, has_files, self.templates.is_stack(template.file())))
        };
        let scored = self.outlines.iter().filter_map(|it| Some((score(it)?, it.0)));
        let best = scored.max_set_by_key(|(score, _)| *score);
        let template = match &best[..] {
            [] => return Err("no template in this repository is like its own.".to_owned()),
            [(_, only)] => only,
            several => {
                let paths = several.iter().map(|(_, it)| it.file()).take(5).join("` or `");
                let why = format!("it could be `{paths}`");
                return Ok(DraftStack {
                    key: format!("{}#", deployed.name),
                    source: TemplateSource::Unknown(why),
                    ..DraftStack::default()
                });
            }
        };
        Ok(match self.files_of(template, deployed) {
            Some(it) => {
                let files = it.files.clone();
                DraftStack {
                    key: it.key.clone(),
                    environment: it.environment.clone(),
                    files,
                    ..DraftStack::of(template)
                }
            }
            None => DraftStack::of(template),
        })
    }

    /// The one drafted stack of a template whose parameter files say nothing but what is deployed.
    fn files_of(&self, template: &Template, deployed: &DeployedStack) -> Option<&DraftStack> {
        let agrees = |it: &&DraftStack| {
            let ValueFiles { values, tags, has_policy, .. } = &it.files;
            let mut declared = values
                .iter()
                .filter(|(name, _)| template.parameters().contains_key(*name))
                .peekable();
            it.path() == Some(template.file())
                && declared.peek().is_some()
                && declared
                    .all(|(name, value)| value.as_ref().is_some_and(|it| has(deployed, (name, it))))
                && tags
                    .iter()
                    .flatten()
                    .all(|(key, value)| deployed.live.tags.get(key) == Some(value))
                && !has_policy
        };
        let own = words(&deployed.name);
        let fit = |it: &&DraftStack| {
            (it.environment.as_ref().is_some_and(|it| own.contains(it)), it.files.values.len())
        };
        self.drafted.iter().filter(agrees).max_set_by_key(fit).into_iter().exactly_one().ok()
    }

    fn is_secret(&self, value: &str) -> bool {
        self.secrets.iter().any(|it| value.contains(it))
    }

    /// Gives a stack its deployed values, but for those that its files set or that it takes from elsewhere.
    fn set_parameters(
        &self,
        stack: &mut DraftStack,
        deployed: &DeployedStack,
        template: Option<&Template>,
        notes: &mut Notes,
    ) {
        for (name, it) in &deployed.live.parameters {
            let is_declared =
                stack.template.as_ref().is_none_or(|it| it.parameters().contains_key(name));
            let is_linked = stack
                .parameters
                .get(name)
                .is_some_and(|it| !matches!(it, DraftValue::Text(_) | DraftValue::Previous));
            if !is_declared
                || is_linked
                || stack.texts().get(&**name).is_some_and(|text| has(deployed, (name, text)))
            {
                continue;
            }
            let was_secret =
                template.and_then(|it| it.parameters().get(name)).is_some_and(|it| it.no_echo);
            let is_secret = it.value == MASK
                || was_secret
                || stack.is_secret(name)
                || self.is_secret(&it.value);
            let is_doubtful = !is_secret && it.value.contains('?');
            if is_doubtful {
                notes.needed.insert(format!(
                    "stack {}: `{name}`, whose `?` may be how AWS returns a character that is not ASCII",
                    deployed.name
                ));
            }
            let value = if is_secret || is_doubtful {
                DraftValue::Previous
            } else {
                DraftValue::Text(it.value.clone())
            };
            stack.parameters.insert(name.clone(), value);
        }
    }
}

/// Whether a parameter is seen to be deployed with this value.
fn has(deployed: &DeployedStack, (name, text): (&str, &str)) -> bool {
    deployed
        .live
        .parameters
        .get(name)
        .is_some_and(|it| it.value != MASK && reads_as(text, &it.value))
}
