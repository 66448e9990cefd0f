//! The capabilities that a change set must acknowledge.

use std::collections::BTreeSet;

use super::source::LANGUAGE_EXTENSIONS;
use super::{Loops, StackInputs, Template};
use crate::catalog::{NESTED_STACK, is_module};
use crate::model::Address;

const IAM: &str = "CAPABILITY_IAM";
const NAMED_IAM: &str = "CAPABILITY_NAMED_IAM";
const AUTO_EXPAND: &str = "CAPABILITY_AUTO_EXPAND";
const NAMES: [&str; 5] =
    ["GroupName", "InstanceProfileName", "ManagedPolicyName", "RoleName", "UserName"];

impl StackInputs {
    /// The capabilities that the template and its children need; all of them where it cannot tell.
    /// CloudFormation asks for them even for a resource whose condition is false.
    pub fn capabilities(&self) -> BTreeSet<String> {
        let root = Address::default();
        let templates = self.children.iter().chain([(&root, &self.template)]);
        templates.flat_map(|(stack, it)| self.needs(stack, it)).map(str::to_owned).collect()
    }

    fn needs(&self, stack: &Address, template: &Template) -> Vec<&'static str> {
        let all = vec![AUTO_EXPAND, IAM, NAMED_IAM];
        let mut needs = Vec::new();
        for (transform, _) in template.transforms() {
            if transform != LANGUAGE_EXTENSIONS {
                return all;
            }
            needs.push(AUTO_EXPAND);
        }
        let loops = Loops::of(template.root());
        for resource in template.written_resources() {
            let mut is_iam = false;
            for resource_type in loops.types(&resource.value) {
                let Some(resource_type) = resource_type else { return all };
                let is_remote = resource_type == NESTED_STACK
                    && !self.children.contains_key(&stack.child(&resource.key));
                if is_remote || is_module(resource_type) {
                    return all;
                }
                is_iam |= resource_type.starts_with("AWS::IAM::");
            }
            if is_iam {
                needs.push(IAM);
                let has_name = |map| NAMES.iter().any(|it| !loops.values(map, it).is_empty());
                let properties = loops.values(&resource.value, "Properties");
                needs.extend(properties.into_iter().any(has_name).then_some(NAMED_IAM));
                resource.value.walk(&mut |node| {
                    needs.extend(NAMES.iter().find_map(|it| node.get(it)).map(|_| NAMED_IAM));
                });
            }
        }
        needs
    }
}
