//! A draft as commented YAML. Each `# key: value` line works once its `# ` is removed.

use std::fmt::{self, Formatter};

use super::{Component, ConfigDraft, EnvironmentDefaults, Inputs};

const HEADER: &str = "\
# Drafted by `stackgate init`. `stackgate check` tests it offline, and `stackgate plan` compares
# it with what is deployed.
version: 2

# An environment is an account and a region, with its rules. Pull requests obey the copy of this
# block that is on the default branch.
environments:";

const COMPONENTS: &str = "
# A component is a template and its inputs. Remove those that you do not deploy. Make each `stack`
# the name of the stack that is deployed now, or a plan will offer to create a second one.
#
# A parameter takes a value, {output: component.Output}, {stack: component}, {ssm: /name} or
# {previous: true}. Left out, it takes the template's Default, or else its deployed value.
components:";

impl fmt::Display for ConfigDraft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        for (name, place) in &self.environments {
            writeln!(f, "  {name}:")?;
            self.write_place(f, place)?;
        }
        writeln!(f, "{COMPONENTS}")?;
        for (name, component) in &self.components {
            writeln!(f, "  {name}:\n    template: {}", scalar(&component.template))?;
            self.write_component(f, name, component)?;
        }
        Ok(())
    }
}

impl ConfigDraft {
    fn write_place(&self, f: &mut Formatter<'_>, place: &EnvironmentDefaults) -> fmt::Result {
        let role = |name| format!("arn:aws:iam::111111111111:role/{name}");
        for (key, value, example) in [
            ("region", &place.region, "eu-west-1".to_owned()),
            ("account", &None, "\"111111111111\"".to_owned()),
            ("plan_role", &None, role("stackgate-plan")),
            ("apply_role", &None, role("stackgate-apply")),
            ("service_role", &place.service_role, role("cloudformation")),
            ("artifact_bucket", &place.bucket, "my-artifacts".to_owned()),
        ] {
            match value {
                Some(value) => writeln!(f, "    {key}: {}", scalar(value))?,
                None => writeln!(f, "    # {key}: {example}")?,
            }
        }
        writeln!(f, "    approvals: 1")?;
        if !self.macros.is_empty() {
            writeln!(f, "    # Your templates use these. A macro runs code while a plan is made.")?;
            writeln!(f, "    macros: {}", list(&self.macros))?;
        }
        Ok(())
    }

    fn write_component(&self, f: &mut Formatter<'_>, name: &str, it: &Component) -> fmt::Result {
        let prefix = if self.environments.len() > 1 { "${env}-" } else { "" };
        if let (1, Some(only)) = (self.environments.len(), it.environments.values().next()) {
            let mut all = it.common.clone();
            all.add(only.clone());
            all.stack.get_or_insert_with(|| name.to_owned());
            return write_inputs(f, "    ", &all, &it.missing(Some(only)));
        }
        if it.environments.is_empty() || it.environments.values().any(|own| own.stack.is_none()) {
            writeln!(f, "    stack: {prefix}{name}")?;
        }
        if it.environments.is_empty() {
            return write_inputs(f, "    ", &it.common, &it.missing(None));
        }
        write_inputs(f, "    ", &it.common, &[])?;
        writeln!(f, "    environments:")?;
        for (environment, own) in &it.environments {
            writeln!(f, "      {environment}:")?;
            write_inputs(f, "        ", own, &it.missing(Some(own)))?;
        }
        Ok(())
    }
}

fn write_inputs(f: &mut Formatter<'_>, indent: &str, it: &Inputs, missing: &[&str]) -> fmt::Result {
    if let Some(stack) = &it.stack {
        writeln!(f, "{indent}stack: {}", scalar(stack))?;
    }
    let lists = [("parameter_files", &it.files), ("notification_arns", &it.notification_arns)];
    for (key, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        writeln!(f, "{indent}{key}: {}", list(*items))?;
    }
    for (key, pairs, missing) in [("parameters", &it.parameters, missing), ("tags", &it.tags, &[])]
    {
        if !pairs.is_empty() || !missing.is_empty() {
            writeln!(f, "{indent}{key}:")?;
        }
        for (name, value) in pairs {
            writeln!(f, "{indent}  {}: {}", scalar(name), scalar(value))?;
        }
        for name in missing {
            writeln!(f, "{indent}  # {}: VALUE", scalar(name))?;
        }
    }
    Ok(())
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", items.into_iter().map(|item| scalar(item)).collect::<Vec<_>>().join(", "))
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain {
        return text.to_owned();
    }
    let escaped = text.replace("${env}", "$${env}").replace("${component}", "$${component}");
    serde_json::Value::from(escaped).to_string()
}
