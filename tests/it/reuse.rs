//! A push makes change sets only for the members whose inputs or deployed stacks have changed.

use std::cell::Cell;

use serde_json::json;
use testkit::aws::{Aws, Loose};
use testkit::cli::Project;
use testkit::faults::{Fault, When};
use testkit::world::{PullRequest, World};

use crate::night::stored;
use crate::world;

const SSM_TYPED: &str = "{Type: 'AWS::SSM::Parameter::Value<String>', Default: /typed}";
const NO_ECHO: &str = "{Type: String, NoEcho: true}";
const NEW_STACK: &str = "stackgate-plan";

/// A topic whose name for display is `label` and then `value`.
fn topic(parameter: &str, value: &str, label: &str) -> String {
    format!(
        "Parameters:\n  In: {parameter}\nResources:\n  Topic:\n    Type: AWS::SNS::Topic\n    \
         Properties:\n      DisplayName: !Join ['-', [{label}, {value}]]\n"
    )
}

fn plain(label: &str) -> String {
    topic("{Type: String, Default: a}", "!Ref In", label)
}

fn child(label: &str) -> String {
    let typed = SSM_TYPED.replace("/typed", "/child");
    topic(&format!("{typed}\n  Own: {{Type: String, Default: a}}"), "!Ref In, !Ref Own", label)
}

/// Someone else's stack.
fn base(export: &str, output: &str) -> String {
    let outputs =
        format!("{{E: {{Value: {export}, Export: {{Name: team}}}}, O: {{Value: {output}}}}}");
    format!("{}Outputs: {outputs}", plain(&format!("{export}{output}")))
}

/// One member for each thing that CloudFormation reads. Only the new `importer` imports, since an
/// export that is in use cannot change.
fn templates(label: &str) -> Vec<(&'static str, String)> {
    let reading = |value| topic("{Type: String, Default: a}", value, label);
    let nesting =
        "  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml}}";
    vec![
        ("plain.yaml", plain(label)),
        ("secret.yaml", topic(NO_ECHO, "!Ref In", label)),
        ("typed.yaml", topic(SSM_TYPED, "!Ref In", label)),
        ("dynamic.yaml", reading("'{{resolve:ssm:/dynamic}}'")),
        ("importer.yaml", reading(if label == "old" { "none" } else { "!ImportValue team" })),
        ("reader.yaml", reading("{'Fn::GetStackOutput': {StackName: base, OutputName: O}}")),
        ("parent.yaml", plain(label) + nesting),
        ("child.yaml", child(label)),
        ("macro.yaml", format!("Transform: AWS::LanguageExtensions\n{}", plain(label))),
    ]
}

const COMPONENTS: &str = "components:
  plain: {template: plain.yaml, parameters: {In: a}}
  secret: {template: secret.yaml, parameters: {In: {ssm: /secret}}}
  kept: {template: secret.yaml, parameters: {In: {previous: true}}}
  typed: {template: typed.yaml}
  dynamic: {template: dynamic.yaml}
  importer: {template: importer.yaml}
  reader: {template: reader.yaml}
  parent: {template: parent.yaml}
  macro: {template: macro.yaml}
";

/// Tells which stacks have had a change set since it was last asked.
struct Watch<'a> {
    world: &'a World,
    seen: Cell<usize>,
}

impl<'a> Watch<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, seen: Cell::new(world.aws.calls_to("CreateChangeSet").len()) }
    }

    fn made(&self) -> String {
        let calls = self.world.aws.calls_to("CreateChangeSet");
        let new = calls[self.seen.replace(calls.len())..].iter().filter_map(|call| call.stack());
        let mut stacks =
            Vec::from_iter(new.map(|it| if it.starts_with(NEW_STACK) { "(new)" } else { it }));
        stacks.sort();
        stacks.join(" ")
    }

    /// Pushes a file that no member uses.
    async fn nudge(&self, pr: &PullRequest<'_>) -> String {
        pr.push([("README.md", rand::random::<u64>().to_string())]).await;
        self.made()
    }
}

#[tokio::test]
async fn a_push_makes_a_change_set_only_where_something_that_goes_into_it_has_changed() {
    let aws = Aws::start().await;
    for (name, value) in
        [("/typed", "a"), ("/dynamic", "a"), ("/child", "a"), ("/secret", "hunter-1")]
    {
        aws.put_parameter(name, value).await;
    }
    aws.deploy("base", &base("a", "a"), &[]).await;
    let kept = topic(NO_ECHO, "!Ref In", "old");
    aws.deploy("kept", &kept, &[("In", "hunter-2")]).await;
    let bucket = aws.make_bucket().await;
    let config =
        format!("version: 2\nenvironments: {{prod: {{artifact_bucket: {bucket}}}}}\n{COMPONENTS}");
    let files = [templates("old"), vec![("stackgate.yml", config.clone())]].concat();
    Project::new(files.clone()).on(&aws).run("apply --yes").await.ok();
    let w = world(files).aws(&aws).start().await;
    let watch = Watch::new(&w);

    let config = config + "  fresh: {template: fresh.yaml}\n";
    let added = vec![("stackgate.yml", config.clone()), ("fresh.yaml", plain("new"))];
    let pr = w.open([templates("new"), added].concat()).await;
    let all = "(new) dynamic importer kept macro parent plain reader secret typed";
    assert_eq!(watch.made(), all, "{}", pr.plan_comment());
    assert_eq!(pr.status("stackgate/plan").state, "success", "{}", pr.plan_comment());
    assert_eq!(watch.nudge(&pr).await, "macro");
    let reused = pr.plan_comment();
    pr.says("author", "/plan").await;
    assert_eq!((watch.made().as_str(), pr.plan_comment()), (all, reused));

    // What CloudFormation looks up moves, and so does a value that stackgate passes on.
    for (name, value) in
        [("/typed", "b"), ("/dynamic", "b"), ("/child", "b"), ("/secret", "hunter-3")]
    {
        aws.put_parameter(name, value).await;
    }
    aws.deploy("base", &base("b", "b"), &[]).await;
    assert_eq!(watch.nudge(&pr).await, "dynamic importer macro parent reader secret typed");

    // Stacks are updated by hand. Nothing but the time shows that `kept` was, and `parent` shows nothing.
    aws.deploy("plain", &plain("other"), &[]).await;
    aws.deploy("kept", &kept, &[("In", "hunter-4")]).await;
    let listed = aws.call("ListStackResources", json!({"StackName": "parent"})).await.unwrap();
    let mut resources = listed.list("StackResourceSummaries").iter();
    let nested = resources.find(|it| it["LogicalResourceId"] == "Child").unwrap();
    let own = json!([{"ParameterKey": "Own", "ParameterValue": "b"}]);
    let update = json!({"UsePreviousTemplate": true, "Parameters": own});
    assert_eq!(aws.deploy_with(nested.text("PhysicalResourceId"), update).await, "UPDATE_COMPLETE");
    assert_eq!(watch.nudge(&pr).await, "kept macro parent plain");

    // A template, a child, a parameter and a setting are edited.
    let config =
        config.replace("{In: a}", "{In: b}").replace("typed.yaml", "typed.yaml, tags: {a: b}");
    pr.push([
        ("fresh.yaml", plain("newer")),
        ("child.yaml", child("newer")),
        ("stackgate.yml", config),
    ])
    .await;
    assert_eq!(watch.made(), "(new) macro parent plain typed");

    // What may hold a secret was only in memory.
    let database = stored(&w);
    assert!(database.contains(r#""values":{"Topic""#) && !database.contains("hunter"));
    w.restart().await;
    assert_eq!(watch.nudge(&pr).await, "dynamic kept macro secret");

    let nested = When::named("DescribeStacks").containing("Child");
    w.faults.add(nested, Fault::Deny);
    assert_eq!(watch.nudge(&pr).await, "macro parent", "its nested stack cannot be read");
    assert_eq!(pr.status("stackgate/plan").state, "success", "{}", pr.plan_comment());
    w.finish().await;
}

#[tokio::test]
async fn only_whole_answers_are_reused_by_their_own_pull_request_and_all_else_is_judged_anew() {
    let config = |rules: &str| {
        format!(
            "version: 2\nenvironments: {{prod: {{approvals: 0, {rules}}}}}\ncomponents: {{app: {{template: app.yaml}}}}"
        )
    };
    let w = world([("stackgate.yml", config("")), ("app.yaml", plain("old"))]).start().await;
    w.aws.deploy("app", &plain("old"), &[]).await;
    let watch = Watch::new(&w);

    w.faults.add(When::named("CreateChangeSet").once(), Fault::Deny);
    let pr = w.open([("app.yaml", plain("new"))]).await;
    assert_eq!(
        (watch.made().as_str(), pr.status("stackgate/plan").state.as_str()),
        ("app", "failure")
    );
    let values = When::named("DescribeChangeSet").containing("IncludePropertyValues");
    w.faults.add(values.once(), Fault::Deny);
    assert_eq!(watch.nudge(&pr).await, "app", "the last was not answered");
    assert_eq!(watch.nudge(&pr).await, "app", "the last had no values");

    let policies = "policies: [{files: [named.guard], owners: ['@maintainer']}]";
    let rule = "rule renamed { AWS::SNS::Topic { Properties.DisplayName == 'old-a' } }";
    w.repo.push("main", [("stackgate.yml", config(policies).as_str()), ("named.guard", rule)]);
    assert_eq!(watch.nudge(&pr).await, "");
    assert!(pr.plan_comment().contains("**Blocking policy** `renamed`"), "{}", pr.plan_comment());

    let roles =
        format!("plan_role: '{}', apply_role: '{}'", w.aws.role("plan"), w.aws.role("apply"));
    w.repo.push("main", [("stackgate.yml", config(&roles))]);
    pr.update_branch("author").await;
    assert_eq!(watch.made(), "app", "another role asks");

    let other = w.open([("app.yaml", plain("new"))]).await;
    assert_eq!(watch.made(), "app");
    other.close("author").await;
    other.reopen("author").await;
    assert_eq!(watch.nudge(&other).await, "app", "closing it dropped its answer");

    // CloudFormation changes its mind, for a reason that no key holds. The apply finds that out.
    w.aws.alter_changes("app", |changes| changes[0]["Replacement"] = "True".into());
    assert_eq!(
        (watch.nudge(&pr).await.as_str(), pr.row("app").as_str()),
        ("", "planned | 0 | 1 | 0 | 0")
    );
    let reply = pr.says("author", "/apply").await;
    assert_eq!(watch.made(), "app", "{reply}");
    assert!(w.aws.calls_to("ExecuteChangeSet").is_empty(), "{reply}");
    assert_eq!(
        (watch.nudge(&pr).await.as_str(), pr.row("app").as_str()),
        ("app", "planned | 0 | 0 | 1 | 0")
    );
    w.finish().await;
}
