//! Works out where nested templates are, from the top down, before those templates are at hand.

use super::{BoundParameters, Evaluator, StackPosition, TemplateScope, ValueTrace};
use crate::model::Address;
use crate::template::{Node, StackInputs, Template, Value};

/// An evaluator of single expressions. It evaluates one whether or not its resource's condition
/// holds, and all of them share one limit of work.
pub struct Locator<'s>(Evaluator<'s>);

/// The values of one stack's parameters.
#[derive(Default)]
pub struct Bindings(BoundParameters);

/// One stack, root or nested, in which expressions are evaluated.
#[derive(Clone, Copy)]
pub struct StackScope<'a> {
    pub address: &'a Address,
    pub template: &'a Template,
    pub bindings: &'a Bindings,
}

impl<'s> Locator<'s> {
    pub fn new(side: &'s StackInputs) -> Self {
        Self(Evaluator::new(side))
    }

    /// Returns the bindings of the side's root stack.
    pub fn root_bindings(&mut self) -> Bindings {
        Bindings(self.0.root_parameters())
    }

    /// Evaluates an expression. Past the limit of work, the result is `Absent`.
    pub fn value(&mut self, scope: StackScope, node: &Node) -> Value {
        if let Some(text) = node.text() {
            return text.into();
        }
        let StackScope { address, template, bindings } = scope;
        if self.0.is_spent() || !self.0.pay_for_scope(template) {
            return Value::Absent;
        }
        let place =
            StackPosition { address: address.clone(), template, condition: None, root_line: None };
        let value =
            TemplateScope::new(&mut self.0, &place, &bindings.0, template.root()).eval(node);
        if self.0.is_spent() { Value::Absent } else { value }
    }

    /// Returns the bindings of a child, given the `Properties` of its resource in `scope`.
    pub fn pass(&mut self, scope: StackScope, properties: &Node, child: &Template) -> Bindings {
        let all = properties.get("Parameters").map(|it| self.value(scope, it)).unwrap_or_default();
        if !self.0.spend(child.parameters().len()) {
            return Bindings::default();
        }
        let one =
            |name: &String| (name.clone(), (self.0.copy_at(&all, name), ValueTrace::default()));
        let passed = child.parameters().keys().map(one).collect();
        Bindings(self.0.child_parameters(child, passed, properties.line))
    }
}
