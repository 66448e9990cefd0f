//! IAM statements, trust, managed policies and resource policies.

use super::{SecurityRule, code, codes, labels, walk};
use crate::review::tree::ValueTree;

const STATEMENT: &str = "IAM statement";
const TRUST: &str = "trust";
const RESOURCE_POLICY: &str = "resource policy";
const MANAGED: &str = "managed policy";

pub(super) fn rules(resource_type: &str, resource: &ValueTree) -> Vec<SecurityRule> {
    let is_identity = ["AWS::IAM::", "AWS::SSO::"].iter().any(|it| resource_type.starts_with(it));
    let mut rules = Vec::new();
    walk(resource, &mut |top, key, value| {
        let kind = match top {
            "AssumeRolePolicyDocument" => TRUST,
            _ if is_identity => STATEMENT,
            _ => RESOURCE_POLICY,
        };
        let is_document = key.ends_with("PolicyDocument")
            || ["KeyPolicy", "ResourcePolicy", "AccessPolicies", "InlinePolicy"].contains(&key)
            || (is_identity && key == "Policies");
        for one in value.each() {
            match (key, one) {
                ("Statement", ValueTree::Map(_)) => rules.push(statement(kind, one)),
                (_, ValueTree::Map(_)) => {}
                _ if is_document || key == "Statement" => rules.push(unreadable(kind, one)),
                _ if is_identity => rules.extend(attachment(key, one)),
                _ => {}
            }
        }
    });
    if resource_type.starts_with("AWS::Lambda::") && resource_type.ends_with("Permission") {
        rules.push(permission(resource));
    }
    rules
}

fn unreadable(kind: &'static str, value: &ValueTree) -> SecurityRule {
    SecurityRule::new(kind, code(&value.label()), value).mark(!value.has_secret(), "cannot be read")
}

fn statement(kind: &'static str, statement: &ValueTree) -> SecurityRule {
    let get = |key| labels(statement.get(key));
    let has = |key| statement.get(key).is_some();
    let (actions, resources) = (get("Action"), get("Resource"));
    let principals = principals(statement.get("Principal"));
    let effect = get("Effect");
    let denies = effect == ["Deny"];

    let mut text = match effect.as_slice() {
        [known] if known == "Allow" || denies => known.clone(),
        _ => codes(effect.clone()),
    };
    for (lead, labels) in [
        ("", actions.clone()),
        (" all but", get("NotAction")),
        (" on", resources.clone()),
        (" on all but", get("NotResource")),
        (" for", principals.clone()),
        (" for all but", self::principals(statement.get("NotPrincipal"))),
        (" if", statement.get("Condition").map(ValueTree::show).into_iter().collect()),
    ] {
        if !labels.is_empty() {
            text += &format!("{lead} {}", codes(labels));
        }
    }
    let is_any = |label: &String| label == "*" || label == "*:*";
    let any_action = actions.iter().any(is_any) || has("NotAction");
    // In a resource's own policy, `*` means that resource.
    let any_resource = kind == STATEMENT && (resources.iter().any(is_any) || has("NotResource"));
    let anyone = principals.iter().any(is_any) || has("NotPrincipal");
    let partly = |labels: &[String]| labels.iter().any(|it| it.contains('*') && !is_any(it));
    SecurityRule::new(kind, text, statement)
        .restricting(denies)
        .mark(any_action, "any action")
        .mark(!any_action && partly(&actions), "wildcard action")
        .mark(any_resource, "any resource")
        .mark(!any_resource && kind == STATEMENT && partly(&resources), "wildcard resource")
        .mark(anyone && !has("Condition"), "anyone")
        .mark(anyone && has("Condition"), "anyone who meets the condition")
}

fn principals(principal: Option<&ValueTree>) -> Vec<String> {
    let each = principal.into_iter().flat_map(ValueTree::each);
    each.flat_map(|one| match one {
        ValueTree::Map(kinds) => kinds.values().flat_map(|names| labels(Some(names))).collect(),
        name => vec![name.label()],
    })
    .collect()
}

fn attachment(key: &str, value: &ValueTree) -> Option<SecurityRule> {
    let label = value.label();
    let (kind, lead) = match key {
        "ManagedPolicyArns" | "ManagedPolicies" => (MANAGED, "Has"),
        "PermissionsBoundary" => ("permissions boundary", "Is bounded by"),
        "Roles" => ("attachment", "Applies to role"),
        "Users" => ("attachment", "Applies to user"),
        "Groups" => ("attachment", "Is tied to group"),
        _ => return None,
    };
    let broad = ["AdministratorAccess", "PowerUserAccess", "FullAccess"];
    let rule = SecurityRule::new(kind, format!("{lead} {}", code(&label)), value)
        .restricting(key == "PermissionsBoundary")
        .mark(kind == MANAGED && broad.iter().any(|it| label.contains(it)), "full access");
    Some(rule)
}

fn permission(resource: &ValueTree) -> SecurityRule {
    let get = |key| labels(resource.get(key));
    let target = [get("FunctionName"), get("LayerVersionArn")].concat();
    let sources = ["SourceArn", "SourceAccount", "PrincipalOrgID", "OrganizationId"];
    let sources = sources.map(get).concat();
    let mut text = format!(
        "Allow {} on {} for {}",
        codes(get("Action")),
        codes(target),
        codes(get("Principal"))
    );
    if !sources.is_empty() {
        text += &format!(" from {}", codes(sources.clone()));
    }
    let principal = get("Principal").concat();
    SecurityRule::new(RESOURCE_POLICY, text, resource)
        .mark(get("Action").concat().contains('*'), "wildcard action")
        .mark(principal == "*" && sources.is_empty(), "anyone")
        .mark(principal.ends_with(".amazonaws.com") && sources.is_empty(), "from any account")
}
