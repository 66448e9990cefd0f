//! Probes of executing: tokens, rollback triggers and the clean-up phase.

use std::io::{Cursor, Write};

use anyhow::ensure;
use serde_json::{Value, json};
use testkit::aws::{Finding, Loose};
use zip::write::SimpleFileOptions;

use super::client::refusal;
use super::lab::{Lab, MORE, TOPIC, body, with, with_function};
use crate::probe::{Answer, HOLDS};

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
    let template = with_function(json!({"S3Bucket": lab.prefix, "S3Key": "code.zip"}));
    lab.deploy(&lab.stack("app"), body(template.to_string())).await?;
    Ok(HOLDS)
}

pub async fn kept_alarms(lab: Lab) -> Answer {
    let (watcher, stack) = (lab.stack("alarm"), lab.stack("app"));
    let alarm = json!({
        "AlarmName": watcher, "Namespace": lab.prefix, "MetricName": "none", "Statistic": "Sum",
        "Period": 60, "EvaluationPeriods": 1, "Threshold": 1,
        "ComparisonOperator": "GreaterThanThreshold", "TreatMissingData": "notBreaching",
    });
    let kind = "AWS::CloudWatch::Alarm";
    let template = json!({"Resources": {"Alarm": {"Type": kind, "Properties": alarm}}});
    lab.deploy(&watcher, body(template.to_string())).await?;
    let arn = format!("arn:aws:cloudwatch:{}:{}:alarm:{watcher}", lab.client.region, lab.account);
    let triggers = json!({"RollbackTriggers": [{"Arn": arn, "Type": kind}]});
    lab.deploy(&stack, with(body(TOPIC), json!({"RollbackConfiguration": triggers}))).await?;
    let updated = lab.deploy(&stack, body(TOPIC.to_owned() + MORE)).await?;
    let kept = &updated["RollbackConfiguration"]["RollbackTriggers"][0]["Arn"];
    ensure!(*kept == arn, "the stack has lost its alarm");
    Ok(HOLDS)
}
