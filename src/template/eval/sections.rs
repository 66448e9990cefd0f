//! Resources, nested stacks and outputs.

use std::collections::{BTreeMap, HashMap};

use super::{
    BoundParameters, GLANCES, Outputs, StackPosition, TemplateScope, ValueTrace, origin_weight,
    weight,
};
use crate::catalog::{RESOURCE_ATTRIBUTES, SSM_PARAMETER, is_module, is_nested_stack};
use crate::model::{Address, Problem};
use crate::template::references::{depends_on, function_of};
use crate::template::{Field, GapKind, NameMap, Node, Output, Property, Resource, Template, Value};

impl<'a> TemplateScope<'a, '_> {
    pub(super) fn sections(mut self) -> Outputs {
        let root = self.root;
        root.section("Resources").iter().for_each(|field| self.visit(field));
        self.read_other_sections();
        let outputs = root.section("Outputs").iter();
        outputs.filter_map(|it| Some((it.key.clone(), self.output(it)?))).collect()
    }

    /// Whether a resource or output exists. Returns `None` where it does not, and otherwise the
    /// unknown condition that it rests on, if any.
    fn existence(&mut self, definition: &Node) -> Option<Option<Value>> {
        let own = definition.get("Condition").map(|it| self.traced(|scope| scope.test(it)).0);
        match (own.filter(|own| own.truth() != Some(true)), self.place.condition.as_ref()) {
            (Some(own), _) if own.truth() == Some(false) => None,
            (Some(own), Some(outer)) => {
                Some(Some(Value::call("Fn::And", [self.run.copy(outer), own])))
            }
            (own, outer) => Some(own.or_else(|| outer.map(|outer| self.run.copy(outer)))),
        }
    }

    fn visit(&mut self, field: &'a Field) {
        let is_visited = self.visited.contains_key(field.key.as_str());
        let names = self.place.address.len() + field.key.len() + self.place.template.file().len();
        let searched = field.value.fields().len() / GLANCES;
        if is_visited || !self.run.spend(9 + names / 64 + searched) {
            return;
        }
        self.visited.insert(&field.key, Outputs::new());
        let Some(resource_type) = field.value.get("Type").and_then(Node::text) else { return };
        self.run.spend(resource_type.len() / 64);
        let Some(condition) = self.existence(&field.value) else { return };
        if is_module(resource_type) {
            let message = format!("Only CloudFormation can expand the module `{}`.", field.key);
            let note = Problem::note(&message).at(self.place.template.file(), field.line);
            self.run.stack.refs.unread.push(note);
            self.gap(GapKind::Generated, field.line, message);
        }
        let outer = self.current.replace(&field.key);
        let resource =
            self.doubting(condition.is_some(), |it| it.resource(field, resource_type, condition));
        self.current = outer;
        self.run.stack.resources.insert(self.place.address.child(&field.key), resource);
    }

    fn resource(&mut self, field: &'a Field, kind: &str, condition: Option<Value>) -> Resource {
        let definition = &field.value;
        depends_on(definition).filter_map(Node::text).for_each(|name| self.note_edge(name));
        let attributes = RESOURCE_ATTRIBUTES.iter().filter_map(|name| definition.field(name));
        let merged = self.with_globals(kind, definition);
        let resource = Resource {
            resource_type: kind.to_owned(),
            file: self.place.template.file().to_owned(),
            line: field.line,
            condition,
            attributes: self.each_property(attributes),
            properties: self.properties(merged.as_ref().or(definition.get("Properties"))),
        };
        if let Some(connectors) = definition.get("Connectors") {
            self.read_lookups(connectors);
        }
        match kind {
            _ if is_nested_stack(kind) => self.child(field, &resource),
            SSM_PARAMETER => {
                let names = resource.property("Name").map(|it| self.run.alternatives(it));
                self.run.stack.refs.ssm_writes.extend(names.into_iter().flatten());
            }
            _ if let Some((region, exports)) = resource.cross_region_exports()
                && self.run.spend(exports.len().saturating_mul(weight(region))) =>
            {
                let refs = &mut self.run.stack.refs;
                refs.ssm_writes.extend(exports.keys().cloned());
                refs.ssm_regions.extend(exports.keys().map(|it| (it.clone(), region.to_owned())));
            }
            _ => {}
        }
        resource
    }

    fn properties(&mut self, written: Option<&Node>) -> NameMap<Property> {
        let Some(node) = written else { return NameMap::default() };
        if function_of(node).is_none() {
            return self.each_property(node.fields());
        }
        // `Properties: !If [...]`
        let whole = self.property(node, node.line);
        let mut names = Vec::new();
        let mut branches = vec![&whole.value];
        while let Some(branch) = branches.pop() {
            match branch {
                Value::If(parts) => branches.extend(&parts[1..]),
                Value::Map(map) => names.extend(map.keys()),
                Value::Absent => {}
                _ => {
                    let message = "These properties cannot be worked out.";
                    self.gap(GapKind::Rewritten, node.line, message.to_owned());
                }
            }
        }
        let each = 1 + whole.reads.iter().map(origin_weight).sum::<usize>();
        if !self.run.spend(names.len().saturating_mul(each)) {
            return NameMap::default();
        }
        let property = |name: &String| {
            let (reads, references) = (whole.reads.clone(), whole.references.clone());
            let value = self.run.copy_at(&whole.value, name);
            (name.clone(), Property { line: whole.line, value, reads, references })
        };
        names.into_iter().map(property).collect()
    }

    fn each_property<'f>(
        &mut self,
        fields: impl IntoIterator<Item = &'f Field>,
    ) -> NameMap<Property> {
        let all = fields.into_iter().map(|it| {
            self.run.spend(weight(&it.key));
            (it.key.clone(), self.property(&it.value, it.line))
        });
        all.filter(|(_, property)| property.value != Value::Absent).collect()
    }

    fn property(&mut self, node: &Node, line: u32) -> Property {
        let (value, trace) = self.traced(|scope| scope.eval(node));
        self.note_dynamic_references(&value, line);
        let ValueTrace { references, through_conditions: mut reads } = trace;
        reads.extend(references.iter());
        Property { line, value, reads: reads.into_sorted(), references: references.into_sorted() }
    }

    fn note_edge(&mut self, to: &str) {
        if let Some(from) = self.current.filter(|_| !self.run.is_spent()) {
            let [from, to] = [from, to].map(|id| self.place.address.child(id));
            if self.run.spend(1 + (from.len() + to.len()) / 64) {
                self.run.stack.edges.push((from, to, self.run.doubt == 0));
            }
        }
    }

    /// Notes that what is being evaluated reads a resource, and gives its address.
    pub(super) fn depend_on(&mut self, logical_id: &str, line: u32) -> Address {
        self.note_edge(logical_id);
        let condition = self.search(logical_id).and_then(|it| it.value.get("Condition"));
        if let Some(condition) = condition.filter(|_| self.run.doubt == 0)
            && self.traced(|scope| scope.test(condition)).0.truth() == Some(false)
        {
            let message = format!(
                "`{logical_id}` is not created, since its condition is false, but it is used here."
            );
            self.warn_if_reached(line, message);
        }
        self.place.address.child(logical_id)
    }

    /// Finds a resource whose keys are about to be searched, and pays for that search.
    fn search(&mut self, logical_id: &str) -> Option<&'a Field> {
        let field = *self.resources.get(logical_id)?;
        self.run.spend(field.value.fields().len() / GLANCES).then_some(field)
    }

    fn child(&mut self, field: &'a Field, resource: &Resource) {
        let address = self.place.address.child(&field.key);
        let Some(template) = self.run.side.children.get(&address) else {
            let message = format!("The template of the nested stack `{address}` is not at hand.");
            return self.gap(GapKind::Child(address), field.line, message);
        };
        let root_line = self.place.root_line.unwrap_or(field.line);
        let passed = self.passed(&field.value, resource, template);
        let parameters = self.run.child_parameters(template, passed, root_line);
        let condition = resource.condition.clone();
        let place = StackPosition { address, template, condition, root_line: Some(root_line) };
        // A child takes far more of the call stack than a level of an expression does.
        self.run.depth += 8;
        let outputs = self.run.template(&place, &parameters);
        self.run.depth -= 8;
        self.visited.insert(&field.key, outputs);
    }

    /// What a nested stack's resource gives each of the child's parameters.
    fn passed(&mut self, node: &Node, resource: &Resource, child: &Template) -> BoundParameters {
        let Some(all) = resource.properties.get("Parameters") else { return HashMap::new() };
        let written = node.get("Properties").and_then(|it| it.get("Parameters"));
        let written: Option<BTreeMap<_, _>> = written
            .filter(|it| function_of(it).is_none())
            .map(|map| map.fields().iter().map(|it| (&it.key, &it.value)).collect());
        let mut one = |name: &String| match &written {
            Some(written) => {
                self.traced(|scope| written.get(name).map_or(Value::Absent, |it| scope.eval(it)))
            }
            None => {
                if self.run.is_spent() || !self.run.spend(all.reads.iter().map(origin_weight).sum())
                {
                    return Default::default();
                }
                let [references, through_conditions] =
                    [&all.references, &all.reads].map(|it| it.clone().into());
                (self.run.copy_at(&all.value, name), ValueTrace { references, through_conditions })
            }
        };
        child.parameters().keys().map(|name| (name.clone(), one(name))).collect()
    }

    /// The value of a local child's output, which evaluates the child if that is still to do.
    pub(super) fn child_output(&mut self, logical_id: &str, name: &str) -> Option<Value> {
        let field = self.search(logical_id)?;
        if !is_nested_stack(field.value.get("Type")?.text()?) {
            return None;
        }
        // The child exists, or not, whatever branch asks for it.
        let doubt = std::mem::replace(&mut self.run.doubt, self.place.condition.is_some().into());
        self.run.depth += 4;
        self.visit(field);
        self.run.depth -= 4;
        self.run.doubt = doubt;
        let (output, trace) = self.visited.get(logical_id)?.get(name)?;
        let (value, trace) = (self.run.copy(&output.value), trace.clone());
        self.absorb(&trace);
        self.run.spend(self.run.stack.gaps.len() / 256);
        // Text in a child's output can be trusted only if nothing rewrites the child.
        self.run.stack.gaps.iter().all(|gap| gap.kind != GapKind::Rewritten).then_some(value)
    }

    fn output(&mut self, field: &Field) -> Option<(Output, ValueTrace)> {
        let definition = &field.value;
        let written = definition.get("Value")?;
        self.run.spend(4 + weight(&field.key));
        let condition = self.existence(definition)?;
        self.doubting(condition.is_some(), |scope| {
            let (value, trace) = scope.traced(|scope| scope.eval(written));
            scope.note_dynamic_references(&value, field.line);
            let export = definition.get("Export").map(|it| scope.eval(it).at("Name"));
            let export = export.filter(|name| *name != Value::Absent);
            if let Some(export) = &export {
                let (names, output) =
                    (scope.run.alternatives(export), scope.place.address.child(&field.key));
                scope.run.spend(names.len() * weight(&output));
                let refs = &mut scope.run.stack.refs;
                refs.incomplete |= names.is_empty();
                refs.exports.extend(names.into_iter().map(|name| (name, output.to_string())));
            }
            Some((Output { condition, value, export }, trace))
        })
    }
}
