//! Probes of service roles and of what IAM asks for. The stand-in enforces no policy.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::aws::Loose;

use super::change_sets::{failed_for, is_empty};
use super::client::refusal;
use super::lab::{Lab, MORE, TOPIC, body, with};
use crate::probe::{Answer, HOLDS};

const PLANNING: [&str; 3] = [
    "cloudformation:CreateChangeSet",
    "cloudformation:DescribeChangeSet",
    "cloudformation:DescribeStacks",
];
const DENIED: [&str; 3] = ["AccessDenied", "not authorized", "Access Denied"];

/// Allows these actions on the probe's own things, and on AWS's transforms.
pub fn allow(lab: &Lab, actions: &[&str]) -> Value {
    let (own, prefix) = (&lab.account, &lab.prefix);
    let resources = [
        format!("arn:aws:cloudformation:*:{own}:stack/{prefix}-*"),
        format!("arn:aws:cloudformation:*:{own}:changeSet/probe-*"),
        "arn:aws:cloudformation:*:aws:transform/*".to_owned(),
        format!("arn:aws:iam::{own}:role/{prefix}-*"),
        format!("arn:aws:sns:*:{own}:{prefix}-*"),
        format!("arn:aws:s3:::{prefix}*"),
    ];
    json!({"Effect": "Allow", "Action": actions, "Resource": resources})
}

/// Makes a role that CloudFormation, its hooks and this account can assume. Returns its ARN, and the lab as
/// that role has it.
pub async fn role(lab: &Lab, name: &str, statements: Value) -> Result<(String, Lab)> {
    let (stack, account) = (lab.stack(name), &lab.account);
    let services = ["cloudformation.amazonaws.com", "hooks.cloudformation.amazonaws.com"];
    let principal = json!({"Service": services, "AWS": account});
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal});
    let document = |statements: Value| json!({"Version": "2012-10-17", "Statement": statements});
    let properties = json!({
        "RoleName": stack, "AssumeRolePolicyDocument": document(json!([trust])),
        "Policies": [{"PolicyName": "probe", "PolicyDocument": document(statements)}],
    });
    let template =
        json!({"Resources": {"Role": {"Type": "AWS::IAM::Role", "Properties": properties}}});
    lab.deploy(&stack, body(template.to_string())).await?;

    let arn = format!("arn:aws:iam::{account}:role/{stack}");
    let assume = || async {
        match lab
            .client
            .sts("AssumeRole", json!({"RoleArn": arn, "RoleSessionName": "probe"}))
            .await
        {
            Ok(session) => Ok(Some(session)),
            failed => refusal(failed, &DENIED).map(|_| None),
        }
    };
    let client = lab.client.with_session(&lab.client.patience.until("the new role", assume).await?);
    Ok((arn, Lab { client, ..lab.clone() }))
}

async fn service_role(lab: &Lab) -> Result<Value> {
    let statements =
        json!([allow(lab, &["sns:*", "s3:Get*", "s3:List*", "cloudformation:CreateChangeSet"])]);
    Ok(json!({"RoleARN": role(lab, "service", statements).await?.0}))
}

pub async fn only_role(lab: Lab) -> Answer {
    let (passed, stack) = (service_role(&lab).await?, lab.stack("app"));
    lab.deploy(&stack, body(TOPIC)).await?;
    let set = lab.try_plan(&stack, with(body(TOPIC), passed)).await?;
    ensure!(set["Status"] != "FAILED" || is_empty(&set), "{}", set["StatusReason"]);
    Ok(if is_empty(&set) { "it is no change" } else { "it is a change" })
}

pub async fn kept_role(lab: Lab) -> Answer {
    let planner = role(&lab, "planner", json!([allow(&lab, &PLANNING)]));
    let (passed, (_, planner)) = tokio::try_join!(service_role(&lab), planner)?;
    let stack = lab.stack("app");
    lab.deploy(&stack, with(body(TOPIC), passed.clone())).await?;
    let updated = lab.execute(&planner.plan(&stack, body(TOPIC.to_owned() + MORE)).await?).await?;
    ensure!(updated["RoleARN"] == passed["RoleARN"], "the stack has lost its role");
    Ok(HOLDS)
}

pub async fn import_alone(lab: Lab) -> Answer {
    let (passed, name) = (service_role(&lab).await?, &lab.prefix);
    lab.make_bucket().await?;
    let template = format!(
        "Resources: {{Logs: {{Type: AWS::S3::Bucket, DeletionPolicy: Retain, Properties: {{BucketName: {name}}}}}}}"
    );
    let import = json!({"ChangeSetType": "IMPORT", "ResourcesToImport": [{
        "ResourceType": "AWS::S3::Bucket", "LogicalResourceId": "Logs",
        "ResourceIdentifier": {"entry.1.key": "BucketName", "entry.1.value": name},
    }]});
    let words = "you cannot modify or add";
    Ok(match lab.try_plan(&lab.stack("app"), with(with(body(template), import), passed)).await {
        Ok(set) if set.text("StatusReason").contains(words) => "refused",
        Ok(set) => failed_for(&set, &[]).map(|_| "allowed")?,
        failed => refusal(failed, &[words]).map(|_| "refused")?,
    })
}

pub async fn drift_unknown(lab: Lab) -> Answer {
    let detect = ["cloudformation:DetectStackDrift", "cloudformation:DetectStackResourceDrift"];
    let unscoped = [
        "cloudformation:DescribeStackDriftDetectionStatus",
        "cloudformation:BatchDescribeTypeConfigurations",
    ];
    let statements =
        json!([allow(&lab, &detect), {"Effect": "Allow", "Action": unscoped, "Resource": "*"}]);
    let ((_, blind), stack) = (role(&lab, "blind", statements).await?, lab.stack("app"));
    lab.deploy(&stack, body(TOPIC)).await?;
    lab.stand_in
        .iter()
        .for_each(|aws| aws.hide_from_drift_detection(&stack, "Topic", "Access denied"));
    let found = blind.detect_drift(&stack).await?;
    if found["DetectionStatus"] == "DETECTION_FAILED" {
        return Ok("DETECTION_FAILED");
    }
    ensure!(found["StackDriftStatus"] == "UNKNOWN", "it is {}", found["StackDriftStatus"]);
    Ok("UNKNOWN")
}

pub async fn tag_permission(lab: Lab) -> Answer {
    let (_, planner) = role(&lab, "planner", json!([allow(&lab, &PLANNING)])).await?;
    planner.plan(&lab.stack("plain"), body(TOPIC)).await?;
    let tagged = with(body(TOPIC), json!({"Tags": [{"Key": "team", "Value": "orders"}]}));
    let refused = refusal(planner.plan(&lab.stack("tagged"), tagged).await, &["TagResource"])?;
    Ok(refused.map_or("not needed", |_| "needed"))
}

pub async fn change_set_name(lab: Lab) -> Answer {
    let condition =
        json!({"Condition": {"StringLike": {"cloudformation:ChangeSetName": "probe-*"}}});
    let deletion = with(allow(&lab, &["cloudformation:DeleteChangeSet"]), condition);
    let (_, planner) = role(&lab, "planner", json!([allow(&lab, &PLANNING), deletion])).await?;
    let set = planner.plan(&lab.stack("app"), body(TOPIC)).await?;
    let refused =
        refusal(planner.ask_set("DeleteChangeSet", set.text("ChangeSetId")).await, &DENIED)?;
    Ok(refused.map_or("the name is enough", |_| "the ARN is needed"))
}

pub async fn include_credentials(lab: Lab) -> Answer {
    let statements = json!([allow(&lab, &PLANNING), allow(&lab, &["iam:PassRole"])]);
    let (passed, (_, planner)) =
        tokio::try_join!(service_role(&lab), role(&lab, "planner", statements))?;
    lab.make_bucket().await?;
    lab.upload("part", MORE.trim()).await?;
    let include = json!({"Name": "AWS::Include", "Parameters": {"Location": format!("s3://{}/part", lab.prefix)}});
    let request = with(body(format!("{TOPIC}  Fn::Transform: {include}")), passed);
    let set = planner.try_plan(&lab.stack("app"), request).await?;
    Ok(if failed_for(&set, &DENIED)? { "the caller's" } else { "the service role's" })
}

pub async fn transform_permission(lab: Lab) -> Answer {
    let transforms = "arn:aws:cloudformation:*:aws:transform/*";
    let denial = json!({"Effect": "Deny", "Action": "cloudformation:*", "Resource": transforms});
    let (_, planner) = role(&lab, "planner", json!([allow(&lab, &PLANNING), denial])).await?;
    let request = body(format!("Transform: AWS::LanguageExtensions\n{TOPIC}"));
    let is_denied = match planner.try_plan(&lab.stack("app"), request).await {
        Ok(set) => failed_for(&set, &DENIED)?,
        failed => refusal(failed, &DENIED)?.is_some(),
    };
    Ok(if is_denied { "needed" } else { "not needed" })
}

pub async fn session_tags(lab: Lab) -> Answer {
    let (arn, _) = role(&lab, "untagged", json!([allow(&lab, &PLANNING)])).await?;
    let tags = json!([{"Key": "pod", "Value": "probe"}]);
    let request = json!({"RoleArn": arn, "RoleSessionName": "probe", "Tags": tags});
    let refused = refusal(lab.client.sts("AssumeRole", request).await, &["TagSession"])?;
    Ok(refused.map_or("not needed", |_| "needed"))
}
