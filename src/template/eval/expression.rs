//! Expressions, and the intrinsic functions that read the template.

use std::collections::HashMap;

use itertools::Itertools;

use super::TemplateScope;
use super::inputs::reads_stack_name;
use super::work::{GLANCES, node_weight, weight};
use crate::model::Problem;
use crate::template::functions::{self, BASE64, NUMBER, Piece, concat};
use crate::template::references::function_of;
use crate::template::{Field, Kind, Lookup, NameMap, Node, Origin, Style, Value};

impl<'a> TemplateScope<'a, '_> {
    pub(super) fn eval(&mut self, node: &Node) -> Value {
        if !self.run.enter(node) {
            return Value::Absent;
        }
        self.run.depth += 1;
        let value = match (&node.kind, function_of(node)) {
            (_, Some((function, argument))) => self.function(function, argument),
            (Kind::Scalar(..), _) => scalar(node),
            (Kind::List(items), _) => Value::list(items.iter().map(|item| self.eval(item))),
            (Kind::Map(fields), _) => {
                let values = fields.iter().map(|it| (it.key.clone(), self.eval(&it.value)));
                Value::Map(values.filter(|(_, value)| *value != Value::Absent).collect())
            }
        };
        self.run.depth -= 1;
        value
    }

    fn function(&mut self, function: &str, argument: &Node) -> Value {
        let line = argument.line;
        match (function, argument.items()) {
            ("Ref", _) if let Kind::Scalar(name, Style::Quoted) = &argument.kind => {
                if self.run.enter(argument) { self.reference(name, line) } else { Value::Absent }
            }
            ("Ref", _) => match self.eval(argument) {
                Value::Text(name) => self.reference(&name, line),
                name => self.any_resource(function, name),
            },
            ("Fn::GetAtt", _) => self.get_att(argument),
            ("Fn::Sub", [text, variables]) => self.substitute(text, Some(variables)),
            ("Fn::Sub", [text]) => self.substitute(text, None),
            ("Fn::Sub", _) => self.substitute(argument, None),
            ("Fn::If", [condition, yes, no]) => {
                self.choose(condition, |scope, holds| scope.eval(if holds { yes } else { no }))
            }
            ("Fn::And" | "Fn::Or" | "Fn::Not", operands) => {
                let operands = operands.iter().map(|operand| self.test(operand)).collect();
                self.apply(function, operands)
            }
            ("Fn::Equals", operands) => {
                let values = operands.iter().map(|it| unmask_placeholder(self.eval(it))).collect();
                self.apply(function, values)
            }
            ("Fn::FindInMap", [map, first, second, rest @ ..]) => self.find_in_map(
                [map, first, second],
                rest.first().and_then(|it| it.get("DefaultValue")),
            ),
            ("Fn::ImportValue", _) => {
                let (name, trace) = self.traced(|scope| scope.eval(argument));
                self.absorb(&trace);
                let found = self.look_up(&name, Lookup::Export, &trace, line);
                self.run.stack.refs.has_unnamed_import |= found.is_none();
                found.unwrap_or_else(|| Value::call(function, [name]))
            }
            ("Fn::GetStackOutput", _) => self.stack_output(argument),
            ("Fn::GetAZs", _) => match self.eval(argument) {
                region if region == Value::Absent || region.text() == Some("") => {
                    Value::call(function, [self.reference("AWS::Region", line)])
                }
                region => Value::call(function, [region]),
            },
            ("Fn::ToJsonString", _) => self.json(argument),
            (BASE64 | "Fn::Length", _) | (_, []) => {
                let argument = self.eval(argument);
                self.apply(function, vec![argument])
            }
            (_, arguments) => {
                let arguments = arguments.iter().map(|argument| self.eval(argument)).collect();
                self.apply(function, arguments)
            }
        }
    }

    fn apply(&mut self, function: &str, arguments: Vec<Value>) -> Value {
        // These two can give far more than they take, so they are paid for first.
        let affordable = match (function, &arguments[..]) {
            ("Fn::Join", [with, list @ Value::List(items)]) => {
                self.run.pay_for(with, items.len()) && self.run.pay_to_search(list)
            }
            ("Fn::Split", [on, text]) => {
                let texts = text.expose().zip(on.expose());
                self.run.spend(texts.map_or(0, |(text, on)| text.matches(on).count()))
            }
            ("Fn::Cidr", _) => self.run.spend(256),
            ("Fn::Select", [_, list]) => self.run.pay_to_search(list),
            _ => true,
        };
        let result = affordable.then(|| functions::apply(function, &arguments)).flatten();
        result.unwrap_or_else(|| Value::call(function, arguments))
    }

    fn reference(&mut self, name: &str, line: u32) -> Value {
        if let Some((value, trace)) = self.parameters.get(name) {
            self.absorb(trace);
            return self.run.copy(value);
        }
        self.pseudo(name).unwrap_or_else(|| {
            let address = self.depend_on(name, line);
            self.unknown(Origin::Ref(address))
        })
    }

    fn unknown(&mut self, origin: Origin) -> Value {
        // With its place in the trace, it takes the room of several values.
        self.run.spend(2);
        self.trace.references.insert(origin.clone());
        Value::unknown(origin)
    }

    /// A reference whose target is not known may be to any resource.
    fn any_resource(&mut self, function: &str, argument: Value) -> Value {
        if self.run.is_spent() {
            return Value::Absent;
        }
        let ids = self.resources.keys().sorted();
        let addresses = ids.map(|id| self.place.address.child(id)).collect_vec();
        self.run.spend(addresses.iter().map(|it| weight(it)).sum());
        let all = addresses.into_iter().map(|it| self.unknown(Origin::Attribute(it, "*".into())));
        Value::call(function, [argument, Value::list(all)])
    }

    fn get_att(&mut self, argument: &Node) -> Value {
        let argument_value = self.eval(argument);
        let parts: Option<Vec<&str>> = match &argument_value {
            Value::List(parts) => parts.iter().map(Value::text).collect(),
            whole => whole.text().map(|text| vec![text]),
        };
        match parts.map(|parts| parts.join(".")).as_deref().and_then(|it| it.split_once('.')) {
            Some((resource, attribute)) => self.attribute(resource, attribute, argument.line),
            None => self.any_resource("Fn::GetAtt", argument_value),
        }
    }

    fn attribute(&mut self, resource: &str, attribute: &str, line: u32) -> Value {
        let address = self.depend_on(resource, line);
        let unknown = self.unknown(Origin::Attribute(address, attribute.to_owned()));
        let output = attribute.strip_prefix("Outputs.");
        output.and_then(|output| self.child_output(resource, output)).unwrap_or(unknown)
    }

    fn substitute(&mut self, text: &Node, variables: Option<&Node>) -> Value {
        let Some(source) = text.text() else {
            let arguments = [text].into_iter().chain(variables).map(|it| self.eval(it));
            return Value::call("Fn::Sub", arguments.collect_vec());
        };
        self.run.spend(source.len() / 64);
        let variables = variables.map_or(&[][..], Node::fields).iter();
        let variables: HashMap<&str, Value> =
            variables.map(|it| (it.key.as_str(), self.eval(&it.value))).collect();
        let part = |piece| match piece {
            Piece::Text(text) => Value::from(text),
            _ if !self.run.spend(1) => Value::Absent,
            Piece::Unsure(inside) => {
                self.run.spend(2);
                Value::call("Fn::Sub", [Value::Text(format!("${{{inside}}}"))])
            }
            Piece::Variable(name) => match (variables.get(name), name.split_once('.')) {
                (Some(value), _) => self.run.copy(value),
                (None, Some((id, attribute))) => self.attribute(id, attribute, text.line),
                (None, None) => self.reference(name, text.line),
            },
        };
        concat(functions::pieces(source).into_iter().map(part))
    }

    /// `Fn::If`. An unknown condition keeps both branches.
    fn choose(&mut self, condition: &Node, branch: impl Fn(&mut Self, bool) -> Value) -> Value {
        let condition = self.test(condition);
        match condition.truth() {
            Some(holds) => branch(self, holds),
            None => self.doubting(true, |scope| {
                Value::choice(condition, branch(scope, true), branch(scope, false))
            }),
        }
    }

    /// A condition, by name or written out: `true`, `false` or something unknown.
    pub(super) fn test(&mut self, node: &Node) -> Value {
        let named = node.get("Condition").unwrap_or(node);
        let value = match named.text() {
            Some(name) if self.conditions.contains_key(name) => Value::from(name),
            _ => self.eval(named),
        };
        match value.text().and_then(|name| self.conditions.get_key_value(name)) {
            Some((name, definition)) => self.condition(name, definition),
            None if value.truth().is_some() || value.is_pending() => value,
            None => Value::call("Condition", [value]),
        }
    }

    fn condition(&mut self, name: &'a str, definition: &Node) -> Value {
        let decided = match self.decided.insert(name, None) {
            Some(Some(decided)) => decided,
            Some(None) => {
                let message = format!("The condition `{name}` depends on itself.");
                self.report(definition.line, Problem::error(message));
                return Value::call("Condition", [name.into()]);
            }
            None => {
                self.run.depth += 1;
                let is_paid = self.run.spend(1);
                let decided =
                    self.traced(|it| if is_paid { it.test(definition) } else { Value::Absent });
                self.run.depth -= 1;
                self.run.stack.refs.needs_real_name |= reads_stack_name(&decided.1);
                decided
            }
        };
        if self.run.spend(decided.1.weight()) {
            self.trace.through_conditions.extend(decided.1.all());
        }
        let value = self.run.copy(&decided.0);
        self.decided.insert(name, Some(decided));
        value
    }

    fn find_in_map(&mut self, keys: [&Node; 3], default: Option<&Node>) -> Value {
        let line = keys[0].line;
        let (keys, trace) = self.traced(|scope| {
            keys.map(|key| match key.plain() {
                Some(text) if key.boolean().is_none() => Value::from(text),
                _ => scope.eval(key),
            })
        });
        self.absorb(&trace);
        // A nested stack's name is made from its parent's, and cannot be put into its template.
        self.run.stack.refs.needs_real_name |=
            !self.place.address.is_root() && reads_stack_name(&trace);
        let keys = keys.map(unmask_placeholder);
        let secret = keys.iter().any(Value::is_secret);
        let found = self.mappings.and_then(|maps| self.narrow(maps, &keys));
        match (found, default, keys.iter().all(|key| key.expose().is_some())) {
            (Some(value), _, true) => value.tainted_if(secret),
            (None, Some(default), _) => self.eval(default).tainted_if(secret),
            (found, default, _) => {
                if found.is_none() && !secret {
                    let at = keys.iter().join("`, `");
                    self.warn_if_reached(line, format!("`Mappings` has no value at `{at}`."));
                }
                let default = default.map(|it| self.doubting(true, |scope| scope.eval(it)));
                let rest = found.into_iter().chain(default).map(|value| value.tainted_if(secret));
                Value::call("Fn::FindInMap", keys.into_iter().chain(rest).collect::<Vec<_>>())
            }
        }
    }

    /// What the keys lead to. An unknown key leaves a map of all that it could choose.
    fn narrow(&mut self, node: &Node, keys: &[Value]) -> Option<Value> {
        let Some((key, rest)) = keys.split_first() else { return Some(self.eval(node)) };
        self.run.spend(node.fields().len() / GLANCES + node_weight(node)).then_some(())?;
        if let Some(key) = key.expose() {
            let boolean =
                |it: &&Field| matches!(key, "true" | "false") && it.key.eq_ignore_ascii_case(key);
            let field = node.field(key).or_else(|| node.fields().iter().find(boolean))?;
            return self.narrow(&field.value, rest);
        }
        let choice = |it: &Field| Some((it.key.clone(), self.narrow(&it.value, rest)?));
        let choices: NameMap<_> = node.fields().iter().filter_map(choice).collect();
        (!choices.is_empty()).then_some(Value::Map(choices))
    }

    fn stack_output(&mut self, argument: &Node) -> Value {
        let (arguments, trace) = self.traced(|scope| scope.eval(argument));
        self.absorb(&trace);
        let optional = |key| match arguments.get(key) {
            Some(value) => value.text().map(|text| Some(text.to_owned())),
            None => Some(None),
        };
        let found = match (optional("OutputName"), optional("Region"), optional("RoleArn")) {
            (Some(Some(output)), Some(region), Some(role)) => {
                let lookup = |stack| {
                    let (output, region, role) = (output.clone(), region.clone(), role.clone());
                    Lookup::StackOutput { stack, output, region, role }
                };
                self.look_up(&arguments.at("StackName"), lookup, &trace, argument.line)
            }
            _ => None,
        };
        self.run.stack.refs.has_unnamed_lookup |= found.is_none();
        found.unwrap_or_else(|| Value::call("Fn::GetStackOutput", [arguments]))
    }

    /// `Fn::ToJsonString`, from the tree, which knows the order of keys and what is a number.
    fn json(&mut self, node: &Node) -> Value {
        if !self.run.enter(node) {
            return Value::Absent;
        }
        let enclosed = |open: &str, members: Vec<Value>, close: &str| {
            let members = functions::apply("Fn::Join", &[",".into(), Value::list(members.clone())])
                .unwrap_or_else(|| Value::call("Fn::Join", [",".into(), Value::list(members)]));
            concat([open.into(), members, close.into()])
        };
        let json = match (&node.kind, function_of(node)) {
            (_, Some(("Fn::If", arguments))) if let [condition, yes, no] = arguments.items() => {
                self.choose(condition, |scope, holds| scope.json(if holds { yes } else { no }))
            }
            (_, Some(_)) => json_of(self.eval(node)),
            (Kind::Scalar(..), _) => self.run.copy(&Value::Text(node.to_json())),
            (Kind::List(items), _) => {
                enclosed("[", items.iter().map(|it| self.json(it)).collect(), "]")
            }
            (Kind::Map(fields), _) => {
                let member = |field: &Field| match self.json(&field.value) {
                    Value::Absent => Value::Absent,
                    value => concat([json_of(field.key.as_str().into()), ":".into(), value]),
                };
                enclosed("{", fields.iter().map(member).collect(), "}")
            }
        };
        // Each level around it copies it again.
        if self.run.pay_to_search(&json) { json } else { Value::Absent }
    }
}

fn json_of(value: Value) -> Value {
    let secret = value.is_secret();
    let texts: Option<Vec<&str>> = value.children().map(Value::expose).collect();
    let json = match (&value, value.expose(), texts) {
        (Value::Absent, ..) => return Value::Absent,
        (_, Some(text), _) => serde_json::Value::from(text),
        (Value::List(_), _, Some(texts)) => serde_json::Value::from(texts),
        _ => return Value::call("Fn::ToJsonString", [value]),
    };
    Value::Text(json.to_string()).tainted_if(secret)
}

/// Offline, a region or account that is not known is the text `${AWS::Region}` or
/// `${AWS::AccountId}`, so that names still match. Nothing may be decided by that text.
fn unmask_placeholder(value: Value) -> Value {
    match value.text() {
        Some(text) if text.contains("${AWS::") => Value::call("Fn::Sub", [value]),
        _ => value,
    }
}

fn scalar(node: &Node) -> Value {
    match (node.text(), node.boolean()) {
        (None, _) => Value::Absent,
        (_, Some(boolean)) => Value::boolean(boolean),
        (Some(text), _) if node.plain().is_some_and(functions::is_inexact_number) => {
            Value::call(NUMBER, [text.into()])
        }
        (Some(text), _) => text.into(),
    }
}
