//! Probes of where a hook's reason is to be found.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::aws::Loose;

use super::lab::{Lab, TOPIC, body};
use super::roles::{allow, role};
use crate::probe::{Answer, HOLDS};

const REASON: &str = "It is refused";

/// Has a Guard hook refuse one kind of operation, on this stack alone. Returns the hook's name.
async fn refuse(lab: &Lab, stack: &str, operation: &str) -> Result<String> {
    let name = format!("Stackgate::Probe::H{}", lab.prefix.replace('-', ""));
    // The emulator has no hooks.
    if lab.stand_in.is_some() {
        return Ok(name);
    }
    lab.make_bucket().await?;
    lab.upload("rule.guard", "rule never { Nothing exists }").await?;
    let (role, _) = role(lab, "reader", json!([allow(lab, &["s3:Get*", "s3:List*"])])).await?;
    let properties = json!({
        "Alias": name, "ExecutionRole": role, "FailureMode": "FAIL", "HookStatus": "ENABLED",
        "RuleLocation": {"Uri": format!("s3://{}/rule.guard", lab.prefix)},
        "TargetOperations": [operation],
        "StackFilters": {"FilteringCriteria": "ALL", "StackNames": {"Include": [stack]}},
    });
    let hook = json!({"Type": "AWS::CloudFormation::GuardHook", "Properties": properties});
    lab.deploy(&lab.stack("hook"), body(json!({"Resources": {"Hook": hook}}).to_string())).await?;
    Ok(name)
}

fn is_reason(result: &Value, status: &str) -> bool {
    result[status] == "HOOK_COMPLETE_FAILED" && !result.text("HookStatusReason").is_empty()
}

pub async fn change_set_hook(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    let hook = refuse(&lab, &stack, "CHANGE_SET").await?;
    lab.stand_in.iter().for_each(|aws| aws.fail_change_set_hook(&stack, &hook, REASON));
    let set = lab.try_plan(&stack, body(TOPIC)).await?;
    let reason = set.text("StatusReason");
    ensure!(reason.to_lowercase().contains("hook"), "it is {}: {reason}", set["Status"]);
    let target = json!({"TargetType": "CHANGE_SET", "TargetId": set["ChangeSetId"]});
    let listed = lab.client.cloudformation("ListHookResults", target).await?;
    let mut results = listed.list("HookResults").iter();
    results.find(|it| is_reason(it, "Status")).context("no result has a reason")?;
    Ok(HOLDS)
}

pub async fn resource_hook(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    let hook = refuse(&lab, &stack, "RESOURCE").await?;
    lab.stand_in.iter().for_each(|aws| aws.fail_resource_hook(&stack, "Topic", &hook, REASON));
    let set = lab.plan(&stack, body(TOPIC)).await?;
    lab.start(&set, None).await?;
    lab.ended(&set).await?;
    let events = lab.events(&stack).await?;
    events.iter().find(|it| is_reason(it, "HookStatus")).context("no event has a reason")?;
    Ok(HOLDS)
}
