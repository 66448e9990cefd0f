//! A member's parameters and lookups, resolved against what is deployed and what goes before it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::context::Context;
use super::live::LiveStack;
use super::offline::must_have_values;
use super::queries::{Halt, gather};
use super::upstream::{self, NextValue, Reading};
use crate::catalog::cdk::BOOTSTRAP_PARAMETER;
use crate::config::{Assignment, ParameterValue};
use crate::graph::MemberNode;
use crate::masking::{InputText, Secrets};
use crate::model::review::UNKNOWN;
use crate::model::{
    Hole, Input, LookupKey, MASK, Problem, Provenance, Shown, StackKey, ValueOrigin, reads_as,
};
use crate::template::{CrossStackRefs, Given, Lookup, Parameter, StackInputs, Template};

/// One parameter's value, and where it comes from.
#[derive(Clone)]
pub enum Resolved {
    Sent {
        text: InputText,
        /// Set where the value was read from another member.
        origin: Option<ValueOrigin>,
    },
    /// Left to CloudFormation, which types a `Default` in its own way.
    Default(InputText),
    /// The deployed value, unless it is masked.
    Previous(Option<InputText>),
    Hole(Hole),
    /// Items that are each `Sent` or a `Hole`, with their joined text once none is a hole.
    List {
        items: Vec<Resolved>,
        text: Option<InputText>,
    },
}

impl Resolved {
    /// Joins items with commas. One secret among them makes the text secret.
    fn list(items: Vec<Self>) -> Self {
        let texts: Option<Vec<_>> = items.iter().map(Self::text).collect();
        let text = texts.map(|texts| {
            let mut text = InputText::Plain(texts.iter().map(|it| it.expose()).join(","));
            if texts.iter().any(|it| it.is_secret()) {
                text.hide();
            }
            text
        });
        Self::List { items, text }
    }
    /// Returns its text, where that is known.
    pub fn text(&self) -> Option<&InputText> {
        match self {
            Self::Sent { text, .. } | Self::Default(text) | Self::Previous(Some(text)) => {
                Some(text)
            }
            Self::List { text, .. } => text.as_ref(),
            Self::Previous(None) | Self::Hole(_) => None,
        }
    }

    /// Makes its text a secret.
    pub fn hide(&mut self) {
        match self {
            Self::Sent { text, .. } | Self::Default(text) | Self::Previous(Some(text)) => {
                text.hide()
            }
            Self::List { items, text } => {
                items.iter_mut().for_each(Self::hide);
                text.iter_mut().for_each(InputText::hide);
            }
            Self::Previous(None) | Self::Hole(_) => {}
        }
    }

    /// Returns it as the evaluator takes it.
    pub fn given(&self) -> Given {
        match self {
            Self::Hole(hole) => Given::Unknown { from: Some(hole.from.to_string()) },
            Self::List { items, .. }
                if let Some(hole) = items.iter().find(|it| it.text().is_none()) =>
            {
                hole.given()
            }
            _ => self.text().map_or(Given::Kept, InputText::given),
        }
    }

    /// Shows a list that has a hole item by item, since an approval covers its other items.
    pub fn shown_with_holes(&self) -> Option<Shown> {
        let Self::List { items, text: None } = self else { return None };
        let item = |it: &Self| match it.text() {
            None => UNKNOWN.to_owned(),
            Some(text) if text.is_secret() => MASK.to_owned(),
            Some(text) => text.expose().to_owned(),
        };
        Some(Shown::Text(items.iter().map(item).join(",")))
    }

    /// Returns it as the digest binds it.
    pub fn input(&self, stack: &StackKey, name: &str) -> Input {
        match self {
            Self::Hole(hole) => Input::Hole(hole.clone()),
            Self::List { items, .. } => {
                let item =
                    |(at, it): (usize, &Self)| it.input(stack, &Provenance::item_key(name, at));
                Input::List(items.iter().enumerate().map(item).collect())
            }
            _ => self.text().map_or(Input::Kept, |text| text.stored(stack, name)),
        }
    }

    /// Returns where it was read, if that was from another member.
    pub fn origin(&self) -> Option<ValueOrigin> {
        match self {
            Self::Sent { origin, .. } => origin.clone(),
            Self::Default(_) | Self::Previous(_) | Self::Hole(_) | Self::List { .. } => None,
        }
    }

    /// Returns where each item of a list was read, under its key in a [`Provenance`].
    pub fn item_origins(&self, name: &str) -> Vec<(String, ValueOrigin)> {
        let Self::List { items, .. } = self else { return Vec::new() };
        let origin =
            |(at, it): (usize, &Self)| Some((Provenance::item_key(name, at), it.origin()?));
        items.iter().enumerate().filter_map(origin).collect()
    }

    /// Returns it as `CreateChangeSet` takes it: left out, kept, or given.
    pub fn request(&self) -> Option<Option<String>> {
        match self {
            Self::Sent { text, .. } => Some(Some(text.expose().to_owned())),
            Self::List { text, .. } => text.as_ref().map(|text| Some(text.expose().to_owned())),
            Self::Previous(_) => Some(None),
            Self::Default(_) | Self::Hole(_) => None,
        }
    }
}

/// The deployed parameters. A masked one is `None`.
pub type Previous = BTreeMap<String, Option<InputText>>;

/// Reads a stack's deployed parameters.
pub fn previous(stack: &LiveStack, template: Option<&Template>) -> Previous {
    let no_echo =
        |name| template.and_then(|it| it.parameters().get(name)).is_some_and(|it| it.no_echo);
    let values = stack.parameters.iter().map(|(name, deployed)| {
        let is_shown = deployed.value != MASK && !no_echo(name);
        (name.clone(), is_shown.then(|| InputText::Plain(deployed.value.clone())))
    });
    values.collect()
}

/// Resolves each parameter that the template declares. Fails where one has no value.
pub fn parameters(
    cx: &Context,
    node: &MemberNode,
    template: &Template,
    previous: &Previous,
    problems: &mut Vec<Problem>,
) -> Result<BTreeMap<String, Resolved>, Halt> {
    let mut missing = Vec::new();
    let resolved = gather(template.parameters().iter().map(|(name, declared)| {
        let assignment = node.member.parameters.get(name);
        let is_masked = declared.no_echo || previous.get(name).is_some_and(Option::is_none);
        let mut value = match assignment {
            Some(given) if is_masked && given.value.is_placeholder() => {
                let problem = placeholder(name, previous.contains_key(name));
                problems.push(problem.at(&given.file, given.line));
                // On a new stack the error stands, and the `Default` must not.
                (!previous.contains_key(name)).then_some(Resolved::Previous(None))
            }
            Some(given) => assigned(cx, node, given)?,
            None => None,
        };
        if value.is_none() {
            let problem;
            (value, problem) = unassigned(name, declared, previous.get(name), assignment.is_some());
            let is_cdks = node.member.cdk.is_some() && name == BOOTSTRAP_PARAMETER;
            let problem = problem.filter(|it| it.is_error() || !is_cdks);
            problems.extend(problem.map(|it| it.at(&node.member.template, declared.line)));
        }
        missing.extend(value.is_none().then_some(name.as_str()));
        Ok(value.map(|value| (name.clone(), value)))
    }))?;
    if !missing.is_empty() {
        let message = must_have_values(&missing, "or give them a `Default`");
        return Err(Halt::failed(node.here(Problem::error(message))));
    }
    Ok(resolved.into_iter().flatten().collect())
}

/// Says what becomes of a `NoEcho` parameter that is given `****`, which is never sent.
fn placeholder(name: &str, is_deployed: bool) -> Problem {
    let given = format!("`{name}` is `{MASK}`, which AWS prints in place of a `NoEcho` value");
    if is_deployed {
        Problem::note(format!("{given}, so it keeps the deployed one."))
    } else {
        Problem::error(format!(
            "{given}, and none is deployed that could be kept. Give it a value."
        ))
    }
}

/// Resolves the value that the config gives a parameter. Returns `None` for `{previous: true}`.
pub fn assigned(
    cx: &Context,
    node: &MemberNode,
    given: &Assignment,
) -> Result<Option<Resolved>, Halt> {
    resolve(cx, node, given, &given.value)
}

/// Resolves an assignment's value, or one item of it.
fn resolve(
    cx: &Context,
    node: &MemberNode,
    given: &Assignment,
    value: &ParameterValue,
) -> Result<Option<Resolved>, Halt> {
    let sent = |text, origin| Ok(Some(Resolved::Sent { text, origin }));
    let plain = |text: &String| sent(InputText::Plain(text.clone()), None);
    let reading = match (value, value.lookup()) {
        (ParameterValue::Text(text), _) => return plain(text),
        (ParameterValue::Stack(member), _) => return plain(&cx.graph.nodes[member].key.name),
        (ParameterValue::List(items), _) => {
            let items = gather(items.iter().map(|item| resolve(cx, node, given, item)))?;
            return Ok(Some(Resolved::list(items.into_iter().flatten().collect())));
        }
        (ParameterValue::Output { member, output }, _) => upstream::output(cx, member, output)?,
        (_, Some(lookup)) => upstream::named(cx, node, &lookup)?,
        (_, None) => return Ok(None),
    };
    match reading.next {
        NextValue::Value(text) => {
            let origin = reading.source.map(|source| ValueOrigin {
                is_computed: reading.is_computed,
                ..ValueOrigin::new(&source, text.expose())
            });
            sent(text, origin)
        }
        NextValue::Hole(hole) => Ok(Some(Resolved::Hole(hole))),
        NextValue::Missing(why) | NextValue::Unreadable(why) => {
            Err(Halt::failed(Problem::error(why).at(&given.file, given.line)))
        }
    }
}

/// Returns the value of a parameter that is omitted or, with `keep`, set to `{previous: true}`, and
/// what there is to say about that.
pub fn unassigned(
    name: &str,
    declared: &Parameter,
    deployed: Option<&Option<InputText>>,
    keep: bool,
) -> (Option<Resolved>, Option<Problem>) {
    let Some(deployed) = deployed else {
        return (declared.default.clone().map(InputText::Plain).map(Resolved::Default), None);
    };
    if let Some(default) = declared.default.as_ref().filter(|_| !keep && !declared.no_echo) {
        let differs = deployed.as_ref().is_none_or(|it| !reads_as(default, it.expose()));
        let warning = Problem::warning(format!(
            "`{name}` has no value, so it goes back to its `Default`, which is not what is deployed. \
             To keep the deployed value, set it to `{{previous: true}}`."
        ));
        let value = Resolved::Default(InputText::Plain(default.clone()));
        return (Some(value), differs.then_some(warning));
    }
    let problem = if deployed.is_none() && !declared.no_echo {
        Some(Problem::error(format!(
            "`{name}` is deployed as `NoEcho`, and keeping its value without `NoEcho` would print it. \
             Keep `NoEcho: true`, or give it a new value."
        )))
    } else {
        (!keep)
            .then(|| Problem::note(format!("`{name}` has no value, so it keeps the deployed one.")))
    };
    (Some(Resolved::Previous(deployed.clone())), problem)
}

/// Warns of each output that may have lost characters on its way to a parameter. CloudFormation
/// returns `?` for each character of an output that is not ASCII. Where the files do not tell the
/// true spelling, the `?` is what would be passed on.
pub fn perhaps_mangled(
    cx: &Context,
    node: &MemberNode,
    parameters: &BTreeMap<String, Resolved>,
) -> Vec<Problem> {
    let warning = |(name, assignment, value): (&String, &Assignment, &ParameterValue)| {
        let ParameterValue::Output { member, output } = value else { return None };
        let text = match parameters.get(name)? {
            Resolved::List { items, .. } => {
                items.get(assignment.value.items().iter().position(|it| it == value)?)?.text()?
            }
            single => single.text()?,
        };
        if !text.expose().contains('?') || !text.expose().is_ascii() {
            return None;
        }
        let side = cx.graph.nodes[member].offline_side(&cx.graph.config)?;
        let wide = |given: &Given| matches!(given, Given::Known(text) if !text.is_ascii());
        (side.parameters.values().any(wide) || !side.template.root().to_json().is_ascii()).then(|| {
            Problem::warning(format!(
                "Output `{output}` of `{member}` has a `?`, which is also how CloudFormation returns a character \
                 that is not ASCII. If it stands for one, pass the value through an export or SSM instead."
            ))
            .at(&assignment.file, assignment.line)
        })
    };
    node.member.values().filter_map(warning).collect()
}

/// What a stack finds for each of its lookups.
pub type Found = BTreeMap<Lookup, Given>;

/// What CloudFormation looks up for a side, with the side's references to other stacks.
pub struct Lookups {
    pub refs: CrossStackRefs,
    pub readings: BTreeMap<Lookup, Reading>,
}

/// Fills in `side.lookups`. An SSM-typed parameter can decide what else is looked up, so this goes
/// on until nothing new is.
pub fn lookups(cx: &Context, node: &MemberNode, side: &mut StackInputs) -> Result<Lookups, Halt> {
    let mut readings = BTreeMap::new();
    loop {
        let refs = side.evaluate().refs.clone();
        if !cx.graph.knows(node.name(), &refs) {
            return Err(cx.relink(node.name(), refs));
        }
        let new = refs.reads.keys().filter(|lookup| !readings.contains_key(*lookup));
        let new = gather(new.map(|it| Ok((it.clone(), upstream::lookup(cx, node, it)?))))?;
        let settled = !new.iter().any(|(lookup, _)| matches!(lookup, Lookup::Ssm(_)));
        for (lookup, reading) in new {
            let reading = reading.hidden_if(feeds_no_echo(side, &lookup));
            let given = resolved(&reading).map_or(Given::Kept, |value| value.given());
            side.lookups.insert(lookup.clone(), given);
            readings.insert(lookup, reading);
        }
        if settled {
            readings.retain(|lookup, _| refs.reads.contains_key(lookup));
            return Ok(Lookups { refs, readings });
        }
    }
}

fn feeds_no_echo(side: &StackInputs, lookup: &Lookup) -> bool {
    let Lookup::Ssm(path) = lookup else { return false };
    let mut hidden = side.template.parameters().iter().filter(|(_, it)| it.no_echo && it.is_ssm());
    hidden.any(|(name, _)| side.parameters.get(name).and_then(Given::expose) == Some(path))
}

fn resolved(reading: &Reading) -> Option<Resolved> {
    match &reading.next {
        NextValue::Value(text) => {
            // CloudFormation finds what is there, whatever the files predict.
            let found = reading.source.as_ref().zip(reading.live.as_ref());
            let origin = found.map(|(source, live)| ValueOrigin::new(source, live.expose()));
            Some(Resolved::Sent { text: text.clone(), origin })
        }
        NextValue::Hole(hole) => Some(Resolved::Hole(hole.clone())),
        NextValue::Missing(_) | NextValue::Unreadable(_) => None,
    }
}

impl Lookups {
    /// The lookups that have a value or a hole, under the names that the digest binds.
    pub fn resolved(&self, secrets: &Secrets) -> BTreeMap<LookupKey, Resolved> {
        let input = |(lookup, reading): (&Lookup, &Reading)| {
            let key = match lookup {
                Lookup::Export(name) => LookupKey::export(name),
                Lookup::Ssm(name) => LookupKey::ssm(name),
                Lookup::StackOutput { stack, output, region, .. } => {
                    LookupKey::output(region.as_deref(), stack, output)
                }
            };
            Some((key.masked(|text| secrets.scrub_inputs(text)), resolved(reading)?))
        };
        self.readings.iter().filter_map(input).collect()
    }

    /// Returns a problem for each lookup that finds nothing. A missing export fails no change set,
    /// only its execution. CloudFormation judges SSM names itself.
    pub fn problems(&self, file: &str) -> Vec<Problem> {
        let problem = |(lookup, reading): (&Lookup, &Reading)| {
            let read = &self.refs.reads[lookup];
            let is_fatal = read.certain && !matches!(lookup, Lookup::Ssm(_));
            let problem = match &reading.next {
                NextValue::Missing(why) if is_fatal => Problem::error(why),
                NextValue::Missing(why) | NextValue::Unreadable(why) => Problem::warning(why),
                NextValue::Value(_) | NextValue::Hole(_) => return None,
            };
            Some(problem.at(file, read.line))
        };
        self.readings.iter().filter_map(problem).collect()
    }

    /// What the deployed stack found. An export cannot change while it is imported.
    pub fn deployed(&self) -> Found {
        let given = |reading: &Reading| reading.live.as_ref().map_or(Given::Kept, InputText::given);
        self.readings.iter().map(|(lookup, reading)| (lookup.clone(), given(reading))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Severity::{Error, Note, Warning};

    #[test]
    fn a_parameter_without_a_value_takes_its_default_or_what_is_deployed() {
        let (plain, masked) = (Some(Some("old")), Some(None));
        for (case, default, no_echo, deployed, keep, expected) in [
            ("new stack", Some("new"), false, None, false, ("default", None)),
            ("new stack, previous", Some("new"), false, None, true, ("default", None)),
            ("nothing to take", None, false, None, false, ("missing", None)),
            ("default as deployed", Some("old"), false, plain, false, ("default", None)),
            ("default differs", Some("new"), false, plain, false, ("default", Some(Warning))),
            ("no default", None, false, plain, false, ("previous", Some(Note))),
            ("previous beats the default", Some("new"), false, plain, true, ("previous", None)),
            (
                "NoEcho is kept over its default",
                Some("new"),
                true,
                masked,
                false,
                ("previous", Some(Note)),
            ),
            ("NoEcho switched off", None, false, masked, true, ("previous", Some(Error))),
        ] {
            let yaml = format!(
                "Parameters: {{P: {{Type: String, NoEcho: {no_echo}{}}}}}\nResources: {{R: {{Type: AWS::SNS::Topic}}}}",
                default.map(|text| format!(", Default: {text}")).unwrap_or_default()
            );
            let template = Template::parse("t.yaml", yaml.as_bytes()).unwrap();
            let deployed =
                deployed.map(|value: Option<&str>| value.map(|it| InputText::Plain(it.to_owned())));
            let (value, problem) =
                unassigned("P", &template.parameters()["P"], deployed.as_ref(), keep);
            let taken = match value {
                Some(Resolved::Default(_)) => "default",
                Some(Resolved::Previous(_)) => "previous",
                _ => "missing",
            };
            assert_eq!((taken, problem.map(|problem| problem.severity)), expected, "{case}");
        }
    }
}
