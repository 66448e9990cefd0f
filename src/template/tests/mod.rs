mod blowups;
mod bounds;
mod checks;
mod corpus;
mod cross_stack;
mod functions;
mod parsing;

use std::sync::Arc;

use super::{Given, Lookup, StackInputs, Template};

pub fn template(text: &str) -> Arc<Template> {
    Arc::new(
        Template::parse("t.yaml", text.as_bytes()).unwrap_or_else(|it| panic!("{it:?}\n{text}")),
    )
}

/// The stack `app`, in a known account and region.
pub fn side(text: &str) -> StackInputs {
    StackInputs {
        stack_name: Some("app".to_owned()),
        region: Some("eu-west-1".to_owned()),
        account: Some("111111111111".to_owned()),
        ..StackInputs::new(template(text))
    }
}

pub fn hole() -> Given {
    Given::Unknown { from: Some("network".to_owned()) }
}

impl From<&str> for Given {
    fn from(text: &str) -> Self {
        Self::Known(text.to_owned())
    }
}

impl StackInputs {
    pub fn given(mut self, name: &str, value: impl Into<Given>) -> Self {
        self.parameters.insert(name.to_owned(), value.into());
        self
    }

    pub fn finding(mut self, lookup: Lookup, value: impl Into<Given>) -> Self {
        self.lookups.insert(lookup, value.into());
        self
    }

    pub fn nesting(mut self, address: &str, text: &str) -> Self {
        self.children.insert(address.into(), template(text));
        self
    }
}
