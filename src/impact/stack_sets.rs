//! What an edit of a `StackSet` resource does. A change set lists it as one update, though it
//! updates a stack in every account and region of the set.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use crate::catalog::{STACK_SET, Schemas};
use crate::forecast::{Movement, Prover, forecast};
use crate::model::Entry;
use crate::model::impact::{Impacts, StackSetChange};
use crate::model::prose::counted;
use crate::template::{Given, Resource, StackInputs, Template, Value};

const GROUPS: &str = "StackInstancesGroup";
/// The properties that the instances are made from.
const INPUTS: [&str; 4] = ["TemplateBody", "TemplateURL", "Parameters", GROUPS];

/// Forecasts the change of a stack set's instances. Returns `None` where the edit leaves them alone.
pub fn change(
    entry: &Entry,
    sides: Option<(&Resource, &Resource)>,
    movement: &Movement,
    assess: impl Fn(&Prover, &[Entry]) -> Impacts,
) -> Option<StackSetChange> {
    let changes = |name: &str| entry.attributes.is_empty() || entry.attributes.contains(name);
    if !INPUTS.into_iter().any(changes) {
        return None;
    }
    let (was, is) = sides.map(|(was, is)| (Targets::of(was), Targets::of(is))).unwrap_or_default();
    let is_kept = was.as_ref().zip(is.as_ref()).is_some_and(|(was, is)| was.are_within(is));
    let kept = was.as_ref().zip(is.as_ref()).map(|(was, is)| was.kept_overrides(is));
    let entries = sides.filter(|_| !changes("TemplateURL")).and_then(|(was, is)| {
        let inputs = InstanceInputs::of([was, is], kept.as_deref(), movement);
        if inputs.stay() {
            return Some(Vec::new());
        }
        let [before, after] = inputs.sides()?;
        let mut entries = forecast(Some(&before), &after, &Schemas::default()).entries?;
        // One stack set is looked into, and not another within it.
        entries.iter_mut().for_each(|it| it.opaque |= it.resource_type == STACK_SET);
        let prover = Prover {
            before: &before.evaluate(),
            after: &after.evaluate(),
            stack_tags_differ: false,
        };
        let impacts = assess(&prover, &entries);
        Some(entries.iter().map(|it| (it.clone(), impacts.of(&it.address).clone())).collect())
    });
    Some(StackSetChange {
        instances: is.map_or("an unknown number of stack instances".to_owned(), |it| it.in_words()),
        drops_instances: changes(GROUPS) && !is_kept,
        entries,
    })
}

/// What a stack set's instances are made from, each before and after.
struct InstanceInputs<'a> {
    bodies: [Value; 2],
    parameters: [Value; 2],
    /// The parameters that only some instances get: a pair for each instance that is on both sides.
    overrides: Vec<[Value; 2]>,
    movement: &'a Movement<'a>,
}

impl<'a> InstanceInputs<'a> {
    /// `kept` is `None` where the instances are not known. Then any edit of their groups may give
    /// one of them another's overrides.
    fn of(sides: [&Resource; 2], kept: Option<&[[Value; 2]]>, movement: &'a Movement<'a>) -> Self {
        let [bodies, parameters, groups] =
            ["TemplateBody", "Parameters", GROUPS].map(|name| sides.map(|it| value(it, name)));
        let overrides = kept.map(<[_]>::to_vec).unwrap_or_else(|| {
            let [was, is] = groups.each_ref().map(|groups| {
                Value::List(
                    items(&groups.at("ParameterOverrides")).iter().flat_map(items).collect(),
                )
            });
            let regrouped = (groups[0] != groups[1])
                .then(|| [[was.clone(), Value::Absent], [Value::Absent, is.clone()]]);
            regrouped.map_or_else(|| vec![[was, is]], Vec::from)
        });
        Self { bodies, parameters, overrides, movement }
    }

    fn stay(&self) -> bool {
        let mut all = [&self.bodies, &self.parameters].into_iter().chain(&self.overrides);
        all.all(|[was, is]| was == is && self.is_still(is))
    }

    fn is_still(&self, value: &Value) -> bool {
        value.unknowns().iter().all(|it| !it.moves && !self.movement.moves(&it.origin))
    }

    /// Returns one instance before and after, or `None` where its template cannot be read.
    fn sides(&self) -> Option<[StackInputs; 2]> {
        let side = |body: &Value| {
            let is_text = matches!(body, Value::Text(_) | Value::Concat(_)) && !body.is_secret();
            let text = (is_text && self.is_still(body)).then(|| body.to_string())?;
            Some(StackInputs::new(Arc::new(Template::parse("TemplateBody", text.as_bytes()).ok()?)))
        };
        let mut sides = [side(&self.bodies[0])?, side(&self.bodies[1])?];
        let names = sides.iter().flat_map(|side| side.template.parameters().keys());
        for name in BTreeSet::from_iter(names.cloned()) {
            let of = |lists: &[Value; 2]| lists.each_ref().map(|list| given(list, &name));
            let (shared, own) =
                (of(&self.parameters), Vec::from_iter(self.overrides.iter().map(of)));
            let [old, new] =
                sides.each_ref().map(|it| Some(&it.template.parameters().get(&name)?.default));
            let stays =
                |[was, is]: &[Vec<Value>; 2]| was == is && is.iter().all(|it| self.is_still(it));
            let is_same =
                stays(&shared) && own.iter().all(stays) && (old == new || !shared[1].is_empty());
            let unknown =
                [Given::Kept, if is_same { Given::Kept } else { Given::Unknown { from: None } }];
            let is_overridden = own.iter().flatten().any(|values| !values.is_empty());
            for (side, values, unknown) in itertools::izip!(&mut sides, shared, unknown) {
                let given = match &values[..] {
                    [] if !is_overridden => continue,
                    [Value::Text(text)] if !is_overridden => Given::Known(text.clone()),
                    _ => unknown,
                };
                side.parameters.insert(name.clone(), given);
            }
        }
        Some(sides)
    }
}

fn value(resource: &Resource, name: &str) -> Value {
    resource.property(name).cloned().unwrap_or(Value::Absent)
}

/// The items of a list. One that is not known stands for them all.
fn items(list: &Value) -> Vec<Value> {
    match list {
        Value::List(items) => items.clone(),
        Value::Absent => Vec::new(),
        unknown => vec![unknown.clone()],
    }
}

/// Each value that a list of `ParameterKey` and `ParameterValue` may give to a parameter.
fn given(list: &Value, name: &str) -> Vec<Value> {
    let may_be_it = |item: &Value| item.at("ParameterKey").text().is_none_or(|key| key == name);
    items(list).into_iter().filter(may_be_it).map(|item| item.at("ParameterValue")).collect()
}

/// Where a stack set has instances, each with its `ParameterOverrides`.
#[derive(Default)]
struct Targets {
    /// Each account, with a region.
    accounts: BTreeMap<(String, String), Value>,
    /// Each organizational unit, with a region and with whatever filters its accounts.
    units: BTreeMap<(String, String, String), Value>,
}

impl Targets {
    /// Reads a stack set's targets. Returns `None` where any of them is not known.
    fn of(stack_set: &Resource) -> Option<Self> {
        let mut targets = Self::default();
        for group in items(&value(stack_set, GROUPS)) {
            let deployment = group.at("DeploymentTargets");
            let texts = |list: Value| -> Option<Vec<String>> {
                items(&list).iter().map(|it| it.text().map(str::to_owned)).collect()
            };
            let (regions, accounts) =
                (texts(group.at("Regions"))?, texts(deployment.at("Accounts"))?);
            let units = texts(deployment.at("OrganizationalUnitIds"))?;
            let overrides = std::iter::repeat(Value::List(items(&group.at("ParameterOverrides"))));
            if deployment.at("AccountsUrl") != Value::Absent {
                return None;
            } else if units.is_empty() {
                targets.accounts.extend(itertools::iproduct!(accounts, regions).zip(overrides));
            } else {
                let filter = format!("{} {accounts:?}", deployment.at("AccountFilterType"));
                targets.units.extend(itertools::iproduct!(units, regions, [filter]).zip(overrides));
            }
        }
        Some(targets)
    }

    fn are_within(&self, other: &Self) -> bool {
        self.accounts.keys().all(|it| other.accounts.contains_key(it))
            && self.units.keys().all(|it| other.units.contains_key(it))
    }

    /// Pairs the overrides, before and `after`, of each target that is on both sides.
    fn kept_overrides(&self, after: &Self) -> Vec<[Value; 2]> {
        let pair = |was: &Value, is: Option<&Value>| Some([was.clone(), is?.clone()]);
        let accounts =
            self.accounts.iter().filter_map(|(it, was)| pair(was, after.accounts.get(it)));
        let units = self.units.iter().filter_map(|(it, was)| pair(was, after.units.get(it)));
        accounts.chain(units).dedup().collect()
    }

    fn in_words(&self) -> String {
        let listed = counted(self.accounts.len(), "stack instance");
        let units = BTreeSet::from_iter(self.units.keys().map(|(unit, ..)| unit)).len();
        let regions = BTreeSet::from_iter(self.units.keys().map(|(_, region, _)| region)).len();
        let by_unit = format!(
            "the stack instances of {} in {}",
            counted(units, "organizational unit"),
            counted(regions, "region")
        );
        match (self.accounts.len(), units) {
            (_, 0) => listed,
            (0, _) => by_unit,
            _ => format!("{listed} and {by_unit}"),
        }
    }
}
