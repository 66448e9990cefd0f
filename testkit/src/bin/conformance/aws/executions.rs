//! Probes of executing: tokens, events, cancelling and the clean-up phase.

use std::io::{Cursor, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use testkit::aws::{Finding, Loose, Replacement, Timing};
use zip::write::SimpleFileOptions;

use super::change_sets::child;
use super::client::refusal;
use super::lab::{Lab, MORE, TOPIC, body};
use crate::probe::{Answer, HOLDS};

const ANNOUNCEMENT: &str = "Requested update requires the creation of a new physical resource";

fn named_topic(name: &str) -> String {
    format!("Resources:\n  Topic: {{Type: AWS::SNS::Topic, Properties: {{TopicName: {name}}}}}\n")
}

fn announces(event: &Value) -> bool {
    event.text("ResourceStatusReason").starts_with(ANNOUNCEMENT)
}

pub async fn request_token(lab: Lab) -> Answer {
    let (stack, token) = (lab.stack("app"), lab.prefix.as_str());
    lab.deploy(&stack, body(TOPIC)).await?;
    let set = lab.plan(&stack, body(TOPIC.to_owned() + MORE)).await?;
    lab.start(&set, Some(token)).await?;
    let repeat = lab.start(&set, Some(token)).await;
    let refused = refusal(repeat, &["TokenAlreadyExists", "InvalidChangeSetStatus"])?;
    lab.ended(&set).await?;
    let mut own = lab.events(&stack).await?;
    own.retain(|it| it["ClientRequestToken"] == token && it["LogicalResourceId"] == *stack);
    for status in ["UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"] {
        let count = own.iter().filter(|it| it["ResourceStatus"] == status).count();
        ensure!(count == 1, "{count} events of {status} have the token");
    }
    Ok(refused.map_or("a repeat is accepted", |_| "a repeat is refused"))
}

pub async fn repeated_deletion(lab: Lab) -> Answer {
    let deployed = lab.deploy(&lab.stack("app"), body(TOPIC)).await?;
    let id = deployed.text("StackId");
    let delete = || lab.ask("DeleteStack", id, json!({"ClientRequestToken": lab.prefix}));
    delete().await?;
    let refused = refusal(delete().await, &["TokenAlreadyExists"])?;
    let status = lab.settled(id).await?["StackStatus"].take();
    ensure!(status == "DELETE_COMPLETE", "the stack is {status}");
    Ok(refused.map_or("a repeat is accepted", |_| "a repeat is refused"))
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

pub async fn failed_clean_up(lab: Lab) -> Answer {
    let (stack, name) = (lab.stack("app"), &lab.bucket()[1..]);
    let bucket = format!("  Logs: {{Type: AWS::S3::Bucket, Properties: {{BucketName: {name}}}}}\n");
    lab.deploy(&stack, body(TOPIC.to_owned() + &bucket)).await?;
    lab.upload("log", "a line").await?;
    if let Some(aws) = &lab.stand_in {
        let reason = "The bucket is not empty";
        aws.add_finding(
            &stack,
            Finding { resource: "Logs", path: "/Resources/Logs", reason, fatal: false },
        );
        aws.fail_clean_up(&stack, "Logs", reason);
    }
    let set = lab.plan(&stack, body(TOPIC)).await?;
    let findings = lab.ask_set("DescribeEvents", set.text("ChangeSetId")).await?;
    lab.execute(&set).await?;
    let is_orphan =
        |it: &Value| it["LogicalResourceId"] == "Logs" && it["ResourceStatus"] == "DELETE_FAILED";
    ensure!(lab.events(&stack).await?.iter().any(is_orphan), "no event says DELETE_FAILED");
    let warns =
        findings.list("OperationEvents").iter().any(|it| it["ValidationFailureMode"] == "WARN");
    Ok(if warns { "early validation warns" } else { "early validation is silent" })
}

pub async fn stored_zip(lab: Lab) -> Answer {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file(
        "index.py",
        stored.last_modified_time(zip::DateTime::default()).unix_permissions(0o644),
    )?;
    zip.write_all(b"def handle(event, context): pass\n")?;
    lab.make_bucket().await?;
    lab.upload("code.zip", zip.finish()?.into_inner()).await?;
    let trust = json!({"Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}},
    ]});
    let function = json!({
        "Runtime": "python3.13", "Handler": "index.handle", "Role": {"Fn::GetAtt": ["Role", "Arn"]},
        "Code": {"S3Bucket": lab.prefix, "S3Key": "code.zip"},
    });
    let template = json!({"Resources": {
        "Role": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": trust}},
        "Function": {"Type": "AWS::Lambda::Function", "Properties": function},
    }});
    lab.deploy(&lab.stack("app"), body(template.to_string())).await?;
    Ok(HOLDS)
}
