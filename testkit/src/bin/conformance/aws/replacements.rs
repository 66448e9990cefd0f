//! Probes of the ways in which a resource is replaced, and of the events that tell of each.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::aws::{Loose, Replacement, Timing};

use super::change_sets::{child, failed_for, nested};
use super::lab::{Lab, MORE, TOPIC, body, entry, with_function};
use crate::probe::{Answer, HOLDS};

const ANNOUNCEMENT: &str = "Requested update requires the creation of a new physical resource";

fn named_topic(name: &str) -> String {
    format!("Resources:\n  Topic: {{Type: AWS::SNS::Topic, Properties: {{TopicName: {name}}}}}\n")
}

fn announces(event: &Value) -> bool {
    event.text("ResourceStatusReason").starts_with(ANNOUNCEMENT)
}

pub async fn replacement_events(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(named_topic(&format!("{stack}-old")))).await?;
    let old = lab.physical_id(&stack, "Topic").await?;
    lab.deploy(&stack, body(named_topic(&format!("{stack}-new")))).await?;
    let events = lab.events(&stack).await?;
    let age = |what: &str, is_it: &dyn Fn(&Value) -> bool| {
        events.iter().position(is_it).with_context(|| format!("no event tells of {what}"))
    };
    let announced = age("the replacement", &announces)?;
    let cleaning =
        age("the clean-up", &|it| it["ResourceStatus"] == "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")?;
    let deleted = age("the old topic's deletion", &|it| {
        it["ResourceStatus"] == "DELETE_COMPLETE" && it["PhysicalResourceId"] == *old
    })?;
    ensure!(announced > cleaning && cleaning > deleted, "the old topic went before the clean-up");
    Ok(HOLDS)
}

pub async fn cancel_keeps_old(lab: Lab) -> Answer {
    // Nobody signals it, so the update lasts until it is cancelled.
    let wait = "  Handle: {Type: AWS::CloudFormation::WaitConditionHandle}
  Wait: {Type: AWS::CloudFormation::WaitCondition, Properties: {Handle: !Ref Handle, Timeout: 300}}\n";
    let stack = lab.stack("root");
    lab.make_bucket().await?;
    let root = async |name: &str| {
        let url = lab.upload(name, named_topic(&format!("{stack}-{name}"))).await?;
        anyhow::Ok(TOPIC.to_owned() + &child("Child", &url, ""))
    };
    lab.deploy(&stack, body(root("old").await?)).await?;
    let inner = lab.physical_id(&stack, "Child").await?;
    let old = lab.physical_id(&inner, "Topic").await?;
    if let Some(aws) = &lab.stand_in {
        aws.set_stack_timing(
            &stack,
            Timing { execution: Duration::from_secs(600), ..Timing::default() },
        );
        aws.replace_unplanned(&stack, "Child/Topic", Replacement::CreateFirst);
    }
    let set = lab.plan(&stack, body(root("new").await? + wait)).await?;
    lab.start(&set, None).await?;
    let look = || async { Ok(lab.events(&inner).await?.into_iter().find(announces)) };
    lab.client.patience.until("the replacement in the nested stack", look).await?;
    lab.stand_in.iter().for_each(|aws| aws.set_stack_timing(&stack, Timing::default()));
    lab.ask("CancelUpdateStack", &stack, json!({})).await?;

    let status = lab.ended(&set).await?["StackStatus"].take();
    ensure!(status == "UPDATE_ROLLBACK_COMPLETE", "the stack is {status}");
    let is_lost = |it: &Value| {
        it["PhysicalResourceId"] == *old && it.text("ResourceStatus").starts_with("DELETE")
    };
    ensure!(!lab.events(&inner).await?.iter().any(is_lost), "the old topic was deleted");
    ensure!(lab.physical_id(&inner, "Topic").await? == old, "the new topic stayed");
    Ok(HOLDS)
}

/// Deploys two versions of a stack, and checks that an event tells in this sentence of `Thing`'s replacement.
async fn announced(
    lab: &Lab,
    template: impl Fn(&str) -> Value,
    how: Replacement,
    sentence: &str,
) -> Result<&'static str> {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(template("old").to_string())).await?;
    lab.stand_in.iter().for_each(|aws| aws.replace_unplanned(&stack, "Thing", how));
    lab.deploy(&stack, body(template("new").to_string())).await?;
    let mut events = lab.events(&stack).await?;
    events.retain(|it| it["LogicalResourceId"] == "Thing");
    let reasons =
        Vec::from_iter(events.iter().filter_map(|it| it["ResourceStatusReason"].as_str()));
    ensure!(reasons.iter().any(|it| it.starts_with(sentence)), "its events say {reasons:?}");
    Ok(HOLDS)
}

pub async fn deleting_first(lab: Lab) -> Answer {
    let metric = json!({"MetricName": "none", "MetricNamespace": lab.prefix, "MetricValue": "1"});
    let template = |name: &str| {
        let filter = json!({
            "FilterName": name, "FilterPattern": "none", "LogGroupName": {"Ref": "Logs"},
            "MetricTransformations": [metric],
        });
        json!({"Resources": {
            "Logs": {"Type": "AWS::Logs::LogGroup", "Properties": {"LogGroupName": lab.prefix}},
            "Thing": {"Type": "AWS::Logs::MetricFilter", "Properties": filter},
        }})
    };
    let sentence = "Requested update requires the replacement of the existing resource";
    announced(&lab, template, Replacement::DeleteFirst, sentence).await
}

/// Answers each request with the property `Name` as the physical id.
const PROVIDER: &str = "import json, urllib.request
def handle(event, context):
    reply = {key: event[key] for key in ('StackId', 'RequestId', 'LogicalResourceId')}
    reply.update(Status='SUCCESS', PhysicalResourceId=event['ResourceProperties']['Name'])
    request = urllib.request.Request(
        event['ResponseURL'], json.dumps(reply).encode(), {'Content-Type': ''}, method='PUT')
    urllib.request.urlopen(request)
";

pub async fn replaced_by_provider(lab: Lab) -> Answer {
    let template = |name: &str| {
        let token = json!({"Fn::GetAtt": ["Function", "Arn"]});
        let properties = json!({"ServiceToken": token, "ServiceTimeout": 60, "Name": name});
        let mut template = with_function(json!({"ZipFile": PROVIDER}));
        template["Resources"]["Thing"] = json!({"Type": "Custom::Thing", "Properties": properties});
        template
    };
    let sentence = "Requested update required the provider to create a new physical resource";
    announced(&lab, template, Replacement::ByProvider, sentence).await
}

pub async fn placeholder_execution(lab: Lab) -> Answer {
    let stack = lab.stack("root");
    let gives = format!("{TOPIC}Outputs: {{Name: {{Value: {stack}-kept}}}}");
    let takes = format!("Parameters: {{Name: {{Type: String}}}}\n{}", named_topic("!Ref Name"));
    lab.make_bucket().await?;
    let template = TOPIC.to_owned()
        + &child("A", &lab.upload("a", gives).await?, "")
        + &child("B", &lab.upload("b", takes).await?, "Parameters: {Name: !GetAtt A.Outputs.Name}");
    lab.deploy(&stack, body(&template)).await?;
    let inner = lab.physical_id(&stack, "B").await?;
    let set = lab.try_plan(&stack, nested(template + MORE)).await?;
    if failed_for(&set, &["Nested change set"])? {
        return Ok("the change set fails");
    }
    let is_listed = match entry(&set, "B")["ChangeSetId"].as_str() {
        Some(id) => !entry(&lab.finished(id).await?, "Topic").is_null(),
        None => false,
    };
    lab.execute(&set).await?;
    ensure!(!lab.events(&inner).await?.iter().any(announces), "the child's topic was replaced");
    Ok(if is_listed { "it is listed, and does not happen" } else { "none is listed" })
}
