//! Parameters, pseudo parameters and lookups.

use super::{BoundParameters, Evaluator, TemplateScope, ValueTrace, weight};
use crate::model::partition;
use crate::template::functions::ssm_references;
use crate::template::{Given, Lookup, Origin, Parameter, Read, Template, Unknown, Value};

fn value_of(given: &Given, origin: Origin) -> Value {
    let (moves, from) = match given {
        Given::Known(text) => return Value::Text(text.clone()),
        Given::Secret(text) => return Value::Secret(text.clone()),
        Given::Masked => return value_of(&UNKNOWN, origin).tainted_if(true),
        Given::Kept => (false, None),
        Given::Unknown { from } => (true, from.clone()),
    };
    Value::Unknown(Box::new(Unknown { origin, moves, from, secret: false }))
}

const UNKNOWN: Given = Given::Unknown { from: None };
/// The work that a lookup counts for when it is first read, since several lists then have it.
const LOOKUP_WORK: usize = 16;

impl Evaluator<'_> {
    pub(super) fn root_parameters(&mut self) -> BoundParameters {
        let side = self.side;
        let bind = |(name, parameter): (&String, &Parameter)| {
            let origin = Origin::Parameter(name.clone());
            let default = parameter.default.clone().map_or(UNKNOWN, Given::Known);
            let given = value_of(side.parameters.get(name).unwrap_or(&default), origin.clone());
            let mut trace =
                ValueTrace { references: vec![origin.clone()].into(), ..ValueTrace::default() };
            let value = self.typed(parameter, given, &mut trace, parameter.line);
            self.stack.inputs.insert(origin, value.clone());
            (name.clone(), (value, trace))
        };
        side.template.parameters().iter().map(bind).collect()
    }

    /// `passed` is what the parent gives each parameter, which may be `Absent`.
    pub(super) fn child_parameters(
        &mut self,
        child: &Template,
        mut passed: BoundParameters,
        line: u32,
    ) -> BoundParameters {
        let bind = |(name, parameter): (&String, &Parameter)| {
            let (given, mut trace) = passed.remove(name).unwrap_or_default();
            let default = match &parameter.default {
                Some(default) => Value::from(default.as_str()),
                None => Value::call("Missing", [name.as_str().into()]),
            };
            self.spend(weight(name));
            let given = self.or_default(given, &default);
            let value = self.typed(parameter, given, &mut trace, line);
            (name.clone(), (value, trace))
        };
        child.parameters().iter().map(bind).collect()
    }

    fn or_default(&mut self, given: Value, default: &Value) -> Value {
        match given {
            Value::Absent => self.copy(default),
            Value::If(parts) => {
                let [condition, yes, no] = *parts;
                Value::choice(
                    condition,
                    self.or_default(yes, default),
                    self.or_default(no, default),
                )
            }
            given => given,
        }
    }

    /// What a `Ref` to the parameter gives.
    fn typed(
        &mut self,
        declared: &Parameter,
        given: Value,
        trace: &mut ValueTrace,
        line: u32,
    ) -> Value {
        let mut value = given.tainted_if(declared.no_echo);
        if declared.is_ssm() {
            self.stack.refs.needs_real_name |= reads_stack_name(trace);
            value = self.look_up(&value, Lookup::Ssm, trace, line).unwrap_or_else(|| {
                // Whatever is stored under a name that is not known may move.
                let stored = value_of(&UNKNOWN, Origin::Lookup(Lookup::Ssm("?".to_owned())));
                let stored = stored.tainted_if(value.is_secret());
                Value::call("Ssm", [value, stored])
            });
        }
        self.stack.secrets.extend(value.secrets());
        match value.expose() {
            Some(text) if declared.is_list() && self.spend(text.matches(',').count()) => {
                Value::list(text.split(',').map(|item| item.trim().into()))
                    .tainted_if(value.is_secret())
            }
            _ => value,
        }
    }

    /// Notes every lookup that `name` may stand for, and gives the value where it is just one.
    fn look_up(
        &mut self,
        name: &Value,
        lookup: impl Fn(String) -> Lookup,
        trace: &mut ValueTrace,
        line: u32,
    ) -> Option<Value> {
        let certain = self.doubt == 0 && name.text().is_some();
        let mut found = Vec::new();
        for lookup in self.alternatives(name).into_iter().map(lookup) {
            self.spend(if self.stack.refs.reads.contains_key(&lookup) { 0 } else { LOOKUP_WORK });
            let read = self.stack.refs.reads.entry(lookup.clone());
            read.or_insert(Read { line, certain }).certain |= certain;
            let absent = if matches!(lookup, Lookup::Ssm(_)) { &UNKNOWN } else { &Given::Kept };
            let given = self.side.lookups.get(&lookup).unwrap_or(absent);
            let origin = Origin::Lookup(lookup);
            let value = value_of(given, origin.clone());
            found.push(self.copy(&value));
            self.stack.inputs.insert(origin.clone(), value);
            trace.references.insert(origin);
            if self.is_spent() {
                break;
            }
        }
        self.stack.refs.has_unnamed_lookup |= name.expose().is_none() || found.is_empty();
        match name {
            Value::Text(_) => found.pop(),
            _ if found.is_empty() => None,
            _ => Some(Value::call("Lookup", [name.clone(), Value::List(found)])),
        }
    }
}

pub(super) fn reads_stack_name(trace: &ValueTrace) -> bool {
    trace.all().any(|origin| matches!(origin, Origin::Pseudo(name) if name == "AWS::StackName"))
}

impl<'s> TemplateScope<'_, 's> {
    pub(super) fn pseudo(&mut self, name: &str) -> Option<Value> {
        let (side, read) = (self.run.side, &mut self.run.stack.read_place);
        let noted = |is_read: &mut bool, part: &'s Option<String>| {
            *is_read = true;
            part.as_deref()
        };
        let known = match name {
            "AWS::NoValue" => return Some(Value::Absent),
            "AWS::StackName" | "AWS::StackId" if !self.place.address.is_root() => {
                self.trace.references.insert(Origin::Pseudo(name.to_owned()));
                let stack = Value::unknown(Origin::Ref(self.place.address.clone()));
                return Some(Value::call(name, [stack]));
            }
            "AWS::StackName" => noted(&mut read.stack_name, &side.stack_name),
            "AWS::AccountId" => noted(&mut read.account, &side.account),
            "AWS::Region" => noted(&mut read.region, &side.region),
            "AWS::Partition" => {
                noted(&mut read.region, &side.region).and_then(partition).map(|it| it.0)
            }
            "AWS::URLSuffix" => {
                noted(&mut read.region, &side.region).and_then(partition).map(|it| it.1)
            }
            "AWS::StackId" | "AWS::NotificationARNs" => None,
            _ => return None,
        };
        let origin = Origin::Pseudo(name.to_owned());
        self.trace.references.insert(origin.clone());
        Some(known.map_or_else(|| Value::unknown(origin), Value::from))
    }

    /// `trace` is what went into the name.
    pub(super) fn look_up(
        &mut self,
        name: &Value,
        lookup: impl Fn(String) -> Lookup,
        trace: &ValueTrace,
        line: u32,
    ) -> Option<Value> {
        self.run.stack.refs.needs_real_name |= reads_stack_name(trace);
        let line = self.place.root_line.unwrap_or(line);
        self.run.look_up(name, lookup, &mut self.trace, line)
    }

    /// Notes the `{{resolve:ssm:…}}` in a finished value. The text stays, as it does in a change set.
    pub(super) fn note_dynamic_references(&mut self, value: &Value, line: u32) {
        match value {
            Value::Text(text) if !text.contains('{') => {}
            Value::Text(text) => {
                for name in ssm_references(text) {
                    let line = self.place.root_line.unwrap_or(line);
                    self.run.look_up(&name.into(), Lookup::Ssm, &mut ValueTrace::default(), line);
                }
            }
            // The name may be a part of the secret, so it is not noted.
            Value::Secret(text) => {
                let has_any = ssm_references(text.expose()).next().is_some();
                self.run.stack.refs.has_unnamed_lookup |= has_any;
            }
            _ => self.doubting(matches!(value, Value::If(_)), |scope| {
                value.children().for_each(|child| scope.note_dynamic_references(child, line));
            }),
        }
    }
}
