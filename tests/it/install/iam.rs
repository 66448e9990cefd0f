//! As much of IAM's evaluation as the shipped policies use. The emulator enforces none.

use std::collections::BTreeMap;

use globset::Glob;
use serde_json::Value;
use testkit::aws::{Aws, Call};
use testkit::cli::Project;

#[derive(Debug, Clone)]
pub struct Request {
    action: String,
    resource: String,
    context: BTreeMap<&'static str, String>,
}

impl Request {
    pub fn new(action: &str, resource: impl Into<String>) -> Self {
        Self { action: action.to_owned(), resource: resource.into(), context: BTreeMap::new() }
    }

    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.context.insert(key, value.to_owned());
        self
    }

    /// What AWS authorizes before it serves a call.
    pub fn for_call(call: &Call) -> Vec<Self> {
        let text = |name: &str| call.parameters[name].as_str();
        let action = format!("{}:{}", call.service, call.action.replace("Head", "Get"));
        let mut request = Self::new(&action, resource(call));
        request = request.with("aws:ResourceAccount", &call.place.account);
        for (parameter, key) in
            [("ChangeSetName", "cloudformation:ChangeSetName"), ("IfNoneMatch", "s3:if-none-match")]
        {
            request.context.extend(text(parameter).map(|value| (key, value.to_owned())));
        }
        let pass = text("RoleARN").map(|role| {
            Self::new("iam:PassRole", role)
                .with("iam:PassedToService", "cloudformation.amazonaws.com")
        });
        let needs_leave = call.action != "GetCallerIdentity";
        needs_leave.then_some(request).into_iter().chain(pass).collect()
    }
}

fn resource(call: &Call) -> String {
    let text = |name: &str| call.parameters[name].as_str();
    let (region, account) = (&call.place.region, &call.place.account);
    match (call.stack(), text("Bucket").zip(text("Key"))) {
        (Some(stack), _) => format!("arn:aws:cloudformation:{region}:{account}:stack/{stack}/id"),
        (_, Some((bucket, key))) => format!("arn:aws:s3:::{bucket}/{key}"),
        _ => text("ChangeSetName").unwrap_or("*").to_owned(),
    }
}

/// An account's roles, as IAM describes them.
pub struct Roles(Value);

impl Roles {
    pub async fn of(aws: &Aws) -> Self {
        let anywhere = Project::new([("README.md", "")]).on(aws);
        let line = "iam get-account-authorization-details --filter Role LocalManagedPolicy";
        Self(anywhere.aws_cli(line).await.ok().json())
    }

    pub fn allows(&self, role: &str, request: &Request) -> bool {
        let role = self.role(role);
        let inline = many(&role["RolePolicyList"]).iter().map(|policy| &policy["PolicyDocument"]);
        let is_attached = |policy: &&Value| {
            many(&role["AttachedManagedPolicies"]).iter().any(|it| it["PolicyArn"] == policy["Arn"])
        };
        let attached = many(&self.0["Policies"]).iter().filter(is_attached);
        let attached = attached.map(|policy| &policy["PolicyVersionList"][0]["Document"]);
        decide(inline.chain(attached), request)
    }

    pub fn trust_policy(&self, role: &str) -> &Value {
        &self.role(role)["AssumeRolePolicyDocument"]
    }

    /// Whether a workflow whose token has this subject may assume the role.
    pub fn trusts(&self, role: &str, subject: &str) -> bool {
        let request = Request::new("sts:AssumeRoleWithWebIdentity", "*")
            .with("token.actions.githubusercontent.com:aud", "sts.amazonaws.com")
            .with("token.actions.githubusercontent.com:sub", subject);
        decide([&self.role(role)["AssumeRolePolicyDocument"]], &request)
    }

    fn role(&self, name: &str) -> &Value {
        let mut roles = many(&self.0["RoleDetailList"]).iter();
        roles.find(|role| role["RoleName"] == name).unwrap_or_else(|| panic!("no role {name}"))
    }
}

fn decide<'a>(policies: impl IntoIterator<Item = &'a Value>, request: &Request) -> bool {
    let statements = policies.into_iter().flat_map(|policy| many(&policy["Statement"]));
    let effects: Vec<_> =
        statements.filter(|it| applies(it, request)).map(|it| &it["Effect"]).collect();
    !effects.is_empty() && effects.iter().all(|effect| *effect == "Allow")
}

fn applies(statement: &Value, request: &Request) -> bool {
    let conditions = statement["Condition"].as_object().into_iter().flatten();
    let mut conditions = conditions.flat_map(|(operator, keys)| {
        keys.as_object().into_iter().flatten().map(move |(key, wanted)| (operator, key, wanted))
    });
    like(&statement["Action"], &request.action)
        && statement.get("Resource").is_none_or(|patterns| like(patterns, &request.resource))
        && !like(&statement["NotResource"], &request.resource)
        && conditions.all(|(operator, key, wanted)| {
            let value = request.context.get(key.as_str());
            match operator.as_str() {
                "Null" => (*wanted == "true") == value.is_none(),
                "StringLike" => value.is_some_and(|value| like(wanted, value)),
                "StringEquals" => {
                    value.is_some_and(|value| many(wanted).iter().any(|it| it == value))
                }
                other => panic!("the test does not know the operator {other}"),
            }
        })
}

fn like(patterns: &Value, text: &str) -> bool {
    let mut patterns = many(patterns).iter().filter_map(Value::as_str);
    patterns.any(|pattern| Glob::new(pattern).expect("a pattern").compile_matcher().is_match(text))
}

/// IAM takes one value wherever it takes a list.
fn many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
