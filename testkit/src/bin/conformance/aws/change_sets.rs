//! Probes of making, reading and deleting change sets.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::aws::{Loose, Timing};

use super::client::refusal;
use super::lab::{Lab, MORE, TOPIC, body, entry, with};
use crate::probe::{Answer, HOLDS};

/// Whether a described change set failed only because it has nothing to do.
pub fn is_empty(set: &Value) -> bool {
    let sentences = ["didn't contain changes", "No updates are to be performed"];
    set["Status"] == "FAILED" && sentences.iter().any(|it| set.text("StatusReason").contains(it))
}

/// Whether a described change set has failed. It is an error if its reason has none of these words.
pub fn failed_for(set: &Value, words: &[&str]) -> Result<bool> {
    let (has_failed, reason) = (set["Status"] == "FAILED", set.text("StatusReason"));
    ensure!(
        !has_failed || words.iter().any(|it| reason.contains(it)),
        "the change set failed: {reason}"
    );
    Ok(has_failed)
}

/// The lines of a nested stack's resource.
pub fn child(id: &str, url: &str, more: &str) -> String {
    format!(
        "  {id}: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: '{url}', {more}}}}}\n"
    )
}

/// A request that also asks for the change sets of nested stacks.
pub fn nested(template: String) -> Value {
    with(body(template), json!({"IncludeNestedStacks": true}))
}

/// Deploys a topic and a nested stack `Child`. Returns the stack's name and its template.
async fn parent(lab: &Lab) -> Result<(String, String)> {
    lab.make_bucket().await?;
    let template = TOPIC.to_owned() + &child("Child", &lab.upload("child", TOPIC).await?, "");
    let stack = lab.stack("root");
    lab.deploy(&stack, body(&template)).await?;
    Ok((stack, template))
}

pub async fn missing_stack(lab: Lab) -> Answer {
    let asked = lab.ask("DescribeStacks", &lab.prefix, json!({})).await;
    let refused = refusal(asked, &["does not exist"])?.context("it was described")?;
    ensure!(refused.code == "ValidationError", "{refused}");
    Ok(HOLDS)
}

pub async fn no_changes(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(TOPIC)).await?;
    let set = lab.try_plan(&stack, body(TOPIC)).await?;
    ensure!(is_empty(&set), "{}: {}", set["Status"], set["StatusReason"]);
    Ok(HOLDS)
}

pub async fn empty_stack(lab: Lab) -> Answer {
    let stack = lab.stack("new");
    let set = lab.plan(&stack, body(TOPIC)).await?;
    ensure!(entry(&set, "Topic")["Action"] == "Add", "the topic is not listed");
    lab.ask_set("DeleteChangeSet", set.text("ChangeSetId")).await?;
    let look = || async {
        let asked = lab.ask_set("DescribeChangeSet", set.text("ChangeSetId")).await;
        refusal(asked, &["ChangeSetNotFound"])
    };
    lab.client.patience.until("the change set to go", look).await?;
    let status = lab.describe(&stack).await?["StackStatus"].take();
    ensure!(status == "REVIEW_IN_PROGRESS", "the stack is {status}");
    Ok(HOLDS)
}

pub async fn delete_while_creating(lab: Lab) -> Answer {
    let stack = lab.stack("new");
    let slow = Timing { change_set: Duration::from_secs(600), ..Timing::default() };
    lab.stand_in.iter().for_each(|aws| aws.set_stack_timing(&stack, slow));
    let id = lab.request(&stack, body(TOPIC)).await?;
    let refused = refusal(lab.ask_set("DeleteChangeSet", &id).await, &["InvalidChangeSetStatus"])?;
    Ok(refused.map_or("allowed", |_| "refused"))
}

pub async fn stale_change_set(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(TOPIC)).await?;
    let stale = lab.plan(&stack, body(TOPIC.to_owned() + MORE)).await?;
    let other = TOPIC.to_owned() + &MORE.replace("More", "Other");
    lab.ask("UpdateStack", &stack, body(other)).await?;
    lab.settled(&stack).await?;
    let started = lab.start(&stale, None).await;
    refusal(started, &["InvalidChangeSetStatus", "ChangeSetNotFound"])?
        .context("it was executed")?;
    Ok(HOLDS)
}

pub async fn only_notifications(lab: Lab) -> Answer {
    let (topic, stack) = (lab.stack("topic"), lab.stack("app"));
    tokio::try_join!(lab.deploy(&topic, body(TOPIC)), lab.deploy(&stack, body(TOPIC)))?;
    let arns = json!([lab.physical_id(&topic, "Topic").await?]);
    let (larger, none) = (TOPIC.to_owned() + MORE, json!([]));
    for (template, sent, expected) in
        [(TOPIC, &arns, 1), (&larger, &Value::Null, 1), (&larger, &none, 0)]
    {
        let now =
            lab.deploy(&stack, with(body(template), json!({"NotificationARNs": sent}))).await?;
        ensure!(
            now.list("NotificationARNs").len() == expected,
            "{sent} left {}",
            now["NotificationARNs"]
        );
    }
    Ok(HOLDS)
}

pub async fn scratch_name(lab: Lab) -> Answer {
    let template = "Mappings: {Names: {shop: {Label: shop}}}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: !FindInMap [Names, !Ref 'AWS::StackName', Label]}";
    match lab.try_plan(&lab.stack("scratch"), body(template)).await {
        Ok(set) => ensure!(set["Status"] == "FAILED", "the missing key was accepted"),
        refused => drop(refusal(refused, &["ValidationError"])?),
    }
    Ok(HOLDS)
}

pub async fn nested_no_changes(lab: Lab) -> Answer {
    let (stack, template) = parent(&lab).await?;
    let set = lab.plan(&stack, nested(template + MORE)).await?;
    if let Some(id) = entry(&set, "Child")["ChangeSetId"].as_str() {
        let inner = lab.finished(id).await?;
        ensure!(inner.list("Changes").is_empty(), "the child lists changes");
        ensure!(inner["Status"] != "FAILED" || is_empty(&inner), "{}", inner["StatusReason"]);
    }
    lab.ask_set("DeleteChangeSet", set.text("ChangeSetId")).await?;
    Ok(HOLDS)
}

pub async fn nested_placeholder(lab: Lab) -> Answer {
    let gives = format!("{TOPIC}Outputs: {{Pair: {{Value: 'a,b'}}}}");
    let takes = "Parameters: {Pair: {Type: CommaDelimitedList}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Select [1, !Ref Pair]}}}";
    lab.make_bucket().await?;
    let template = TOPIC.to_owned()
        + &child("A", &lab.upload("a", gives).await?, "")
        + &child("B", &lab.upload("b", takes).await?, "Parameters: {Pair: !GetAtt A.Outputs.Pair}");
    let stack = lab.stack("root");
    lab.deploy(&stack, body(&template)).await?;
    lab.plan(&stack, body(template.clone() + MORE)).await?;
    let set = lab.try_plan(&stack, nested(template + MORE)).await?;
    if set["Status"] != "FAILED" {
        return Ok("works with IncludeNestedStacks");
    }
    ensure!(set.text("StatusReason").contains("Nested change set"), "{}", set["StatusReason"]);
    Ok("fails with IncludeNestedStacks")
}

pub async fn nested_removal(lab: Lab) -> Answer {
    let (stack, _) = parent(&lab).await?;
    let set = lab.plan(&stack, nested(TOPIC.to_owned())).await?;
    let removed = entry(&set, "Child");
    ensure!(removed["Action"] == "Remove", "the child is not removed");
    let is_listed = removed["ChangeSetId"].is_string();
    Ok(if is_listed { "its resources are listed" } else { "its resources are not listed" })
}

pub async fn name_in_use(lab: Lab) -> Answer {
    let name = &lab.prefix;
    let template = format!(
        "Resources: {{Queue: {{Type: AWS::SQS::Queue, Properties: {{QueueName: {name}}}}}}}"
    );
    lab.deploy(&lab.stack("old"), body(&template)).await?;
    let set = lab.try_plan(&lab.stack("new"), body(&template)).await?;
    Ok(if failed_for(&set, &["ResourceExistenceCheck"])? {
        "the change set fails"
    } else {
        "noticed only while executing"
    })
}

pub async fn child_name(lab: Lab) -> Answer {
    let (stack, _) = parent(&lab).await?;
    let larger = lab.upload("larger", TOPIC.to_owned() + MORE).await?;
    let set = lab.plan(&stack, nested(TOPIC.to_owned() + &child("Child", &larger, ""))).await?;
    let inner = lab.finished(entry(&set, "Child").text("ChangeSetId")).await?;
    let name = inner.text("ChangeSetName");
    ensure!(name.starts_with(set.text("ChangeSetName")), "the child's is called {name}");
    Ok(HOLDS)
}

pub async fn name_length(lab: Lab) -> Answer {
    let template = "Resources:
  Targets:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
    Properties: {TargetType: lambda, Name: !Sub '${AWS::StackName}-targets'}";
    let set = lab.try_plan(&lab.stack("scratch"), body(template)).await?;
    Ok(if failed_for(&set, &["EarlyValidation"])? { "checked" } else { "not checked" })
}
