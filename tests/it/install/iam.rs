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

    /// What AWS authorizes before it serves a call: its action, and those that its parameters imply.
    /// `earlier` has the calls that made the change set that it may execute.
    pub fn for_call(call: &Call, earlier: &[Call]) -> Vec<Self> {
        let text = |name: &str| call.parameters[name].as_str();
        let is_versioned = text("Query").is_some_and(|query| query.contains("versionId="));
        let version = if is_versioned { "Version" } else { "" };
        let name = call.action.replace("Head", "Get");
        let name = name.replace("BucketEncryption", "EncryptionConfiguration");
        let action = format!("{}:{name}{version}", call.service);
        let mut request = Self::new(&action, resource(call));
        request = request.with("aws:ResourceAccount", &call.place.account);
        for (parameter, key) in
            [("ChangeSetName", "cloudformation:ChangeSetName"), ("IfNoneMatch", "s3:if-none-match")]
        {
            request.context.extend(text(parameter).map(|value| (key, value.to_owned())));
        }
        let mut requests = Vec::from_iter(text("RoleARN").map(|role| {
            Self::new("iam:PassRole", role)
                .with("iam:PassedToService", "cloudformation.amazonaws.com")
        }));

        let name = text("ChangeSetName").and_then(|arn| arn.split('/').nth(1));
        let made_it = |it: &&Call| it.parameters["ChangeSetName"].as_str() == name;
        let creation = match call.action.as_str() {
            "CreateChangeSet" => Some(call),
            "ExecuteChangeSet" => earlier.iter().find(made_it),
            _ => None,
        };
        if let Some(creation) = creation.filter(|it| it.parameters.get("Tags").is_some()) {
            // Any list of tags may remove one that the stack has.
            requests.extend(["TagResource", "UntagResource"].map(|action| {
                Self::new(&format!("cloudformation:{action}"), resource(creation))
                    .with("cloudformation:CreateAction", &call.action)
            }));
        }
        let body = text("TemplateBody").unwrap_or_default();
        let transforms = ["LanguageExtensions", "Serverless-2016-10-31", "Include"].into_iter();
        requests.extend(transforms.filter(|it| body.contains(&format!("AWS::{it}"))).map(|name| {
            let arn = format!("arn:aws:cloudformation:{}:aws:transform/{name}", call.place.region);
            Self::new(&action, arn)
        }));
        let object = text("TemplateURL").and_then(|url| url.splitn(4, '/').nth(3));
        requests.extend(object.map(|path| {
            Self::new("s3:GetObject", format!("arn:aws:s3:::{path}"))
                .with("aws:ResourceAccount", &call.place.account)
        }));
        if body.contains("AWS::SSM::Parameter::Value<") || body.contains("{{resolve:ssm") {
            requests.push(Self::new("ssm:GetParameters", "*"));
        }
        requests.extend((call.action != "GetCallerIdentity").then_some(request));
        requests
    }
}

fn resource(call: &Call) -> String {
    let text = |name: &str| call.parameters[name].as_str();
    let (region, account) = (&call.place.region, &call.place.account);
    if let Some(name) = text("repositoryName").or(call.parameters["repositoryNames"][0].as_str()) {
        return format!("arn:aws:ecr:{region}:{account}:repository/{name}");
    }
    match (call.stack(), text("Bucket").zip(text("Key"))) {
        (Some(stack), _) => format!("arn:aws:cloudformation:{region}:{account}:stack/{stack}/id"),
        (_, Some((bucket, ""))) => format!("arn:aws:s3:::{bucket}"),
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
        self.allows_with(role, &Value::Null, request)
    }

    /// Whether the role allows it once another policy is attached.
    pub fn allows_with(&self, role: &str, policy: &Value, request: &Request) -> bool {
        let role = self.role(role);
        let inline = many(&role["RolePolicyList"]).iter().map(|policy| &policy["PolicyDocument"]);
        let is_attached = |policy: &&Value| {
            many(&role["AttachedManagedPolicies"]).iter().any(|it| it["PolicyArn"] == policy["Arn"])
        };
        let attached = many(&self.0["Policies"]).iter().filter(is_attached);
        let attached = attached.map(|policy| &policy["PolicyVersionList"][0]["Document"]);
        decide(inline.chain(attached).chain([policy]), request)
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

    /// Whether the role's trust policy lets its principals take this action.
    pub fn admits(&self, role: &str, action: &str) -> bool {
        decide([&self.role(role)["AssumeRolePolicyDocument"]], &Request::new(action, "*"))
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
    statement.get("Action").is_none_or(|patterns| like(patterns, &request.action))
        && !like(&statement["NotAction"], &request.action)
        && statement.get("Resource").is_none_or(|patterns| like(patterns, &request.resource))
        && !like(&statement["NotResource"], &request.resource)
        && conditions.all(|(operator, key, wanted)| {
            let value = request.context.get(key.as_str());
            match operator.as_str() {
                "Null" => (*wanted == "true") == value.is_none(),
                "StringLike" => value.is_some_and(|value| like(wanted, value)),
                "ForAllValues:StringLike" => value.is_none_or(|value| like(wanted, value)),
                "StringNotLike" => !value.is_some_and(|value| like(wanted, value)),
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
