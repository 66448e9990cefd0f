//! One probe's corner of the account: what it makes there, and removing that again.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::aws::{Aws, Loose};

use super::client::{Client, refusal};
use crate::probe::{all_of, within};

/// The most that one stack may take to go.
const STACK_TIME: Duration = Duration::from_secs(4 * 60);

/// A resource that is free, and quick to make.
pub const TOPIC: &str = "Resources:\n  Topic: {Type: AWS::SNS::Topic}\n";
/// Lines that add a resource to a template which ends with its `Resources`.
pub const MORE: &str = "  More: {Type: AWS::SNS::Topic}\n";

#[derive(Clone)]
pub struct Lab {
    pub client: Client,
    pub account: String,
    /// Only to script what AWS would do by itself, such as taking its time.
    pub stand_in: Option<Aws>,
    pub prefix: String,
    pub made: Arc<Mutex<Made>>,
}

/// What may exist. Each thing is noted before it is asked for.
#[derive(Clone, Default)]
pub struct Made {
    stacks: Vec<String>,
    parameters: Vec<String>,
    /// As `/bucket` and `/bucket/key`.
    buckets: Vec<String>,
    objects: Vec<String>,
}

/// Copies the fields of `extra` into `base`.
pub fn with(mut base: Value, extra: Value) -> Value {
    extra.as_object().into_iter().flatten().for_each(|(key, value)| base[key] = value.clone());
    base
}

/// A request that sends this template.
pub fn body(template: impl Into<String>) -> Value {
    json!({"TemplateBody": template.into()})
}

/// A template with a `Function` in Python, whose role may do nothing, not even write a log.
pub fn with_function(code: Value) -> Value {
    let trust = json!({"Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}},
    ]});
    let function = json!({
        "Runtime": "python3.13", "Handler": "index.handle", "Role": {"Fn::GetAtt": ["Role", "Arn"]},
        "Timeout": 30, "Code": code,
    });
    json!({"Resources": {
        "Role": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": trust}},
        "Function": {"Type": "AWS::Lambda::Function", "Properties": function},
    }})
}

/// The entry of a described change set for this logical id, or null.
pub fn entry<'a>(change_set: &'a Value, id: &str) -> &'a Value {
    let mut entries = change_set.list("Changes").iter().map(|it| &it["ResourceChange"]);
    entries.find(|it| it["LogicalResourceId"] == id).unwrap_or(&Value::Null)
}

impl Lab {
    fn made(&self) -> MutexGuard<'_, Made> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names a stack. Stacks are deleted in the reverse of the order in which they are named.
    pub fn stack(&self, name: &str) -> String {
        let name = format!("{}-{name}", self.prefix);
        self.made().stacks.push(name.clone());
        name
    }

    /// Makes a call about a stack.
    pub async fn ask(&self, action: &str, stack: &str, more: Value) -> Result<Value> {
        self.client.cloudformation(action, with(json!({"StackName": stack}), more)).await
    }

    /// Describes a stack. Returns null where there is none.
    pub async fn describe(&self, stack: &str) -> Result<Value> {
        match self.ask("DescribeStacks", stack, json!({})).await {
            Ok(mut reply) => Ok(reply["Stacks"][0].take()),
            failed => refusal(failed, &["does not exist"]).map(|_| Value::Null),
        }
    }

    /// Waits until no operation runs on a stack, and describes it.
    pub async fn settled(&self, stack: &str) -> Result<Value> {
        let look = || async {
            let found = self.describe(stack).await?;
            let status = found.text("StackStatus");
            Ok((status == "REVIEW_IN_PROGRESS" || !status.ends_with("_IN_PROGRESS"))
                .then_some(found))
        };
        self.client.patience.until(stack, look).await
    }

    /// Asks for a change set, and returns its id.
    pub async fn request(&self, stack: &str, request: Value) -> Result<String> {
        let status = self.describe(stack).await?["StackStatus"].take();
        let kind =
            if status.is_null() || status == "REVIEW_IN_PROGRESS" { "CREATE" } else { "UPDATE" };
        let usual = json!({
            "ChangeSetName": format!("probe-{}", rand::random::<u32>()), "ChangeSetType": kind,
            "Capabilities": ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"],
        });
        Ok(self.ask("CreateChangeSet", stack, with(usual, request)).await?.text("Id").to_owned())
    }

    /// Makes a call about a change set, by its id.
    pub async fn ask_set(&self, action: &str, id: &str) -> Result<Value> {
        self.client.cloudformation(action, json!({"ChangeSetName": id})).await
    }

    /// Waits until a change set is made or has failed, and describes it.
    pub async fn finished(&self, id: &str) -> Result<Value> {
        let look = || async {
            let found = self.ask_set("DescribeChangeSet", id).await?;
            Ok(["CREATE_COMPLETE", "FAILED"].contains(&found.text("Status")).then_some(found))
        };
        self.client.patience.until("a change set", look).await
    }

    /// Makes a change set, which may fail, and describes it.
    pub async fn try_plan(&self, stack: &str, request: Value) -> Result<Value> {
        self.finished(&self.request(stack, request).await?).await
    }

    /// Makes a change set, which must not fail, and describes it.
    pub async fn plan(&self, stack: &str, request: Value) -> Result<Value> {
        let set = self.try_plan(stack, request).await?;
        ensure!(
            set["Status"] == "CREATE_COMPLETE",
            "the change set failed: {}",
            set["StatusReason"]
        );
        Ok(set)
    }

    /// Starts to execute a described change set.
    pub async fn start(&self, set: &Value, token: Option<&str>) -> Result<Value> {
        let request = json!({"ChangeSetName": set["ChangeSetId"], "ClientRequestToken": token});
        self.client.cloudformation("ExecuteChangeSet", request).await
    }

    /// Waits for the end of a change set's execution, and describes the stack.
    pub async fn ended(&self, set: &Value) -> Result<Value> {
        let look = || async {
            let now = self.ask_set("DescribeChangeSet", set.text("ChangeSetId")).await?;
            Ok((!["AVAILABLE", "EXECUTE_IN_PROGRESS"].contains(&now.text("ExecutionStatus")))
                .then_some(()))
        };
        self.client.patience.until("the change set to say that it was executed", look).await?;
        self.settled(set.text("StackId")).await
    }

    /// Executes a described change set, which must succeed, and describes the stack.
    pub async fn execute(&self, set: &Value) -> Result<Value> {
        self.start(set, None).await?;
        let stack = self.ended(set).await?;
        let status = stack.text("StackStatus");
        ensure!(
            status.ends_with("_COMPLETE") && !status.contains("ROLLBACK"),
            "a stack ended as {status}"
        );
        Ok(stack)
    }

    pub async fn deploy(&self, stack: &str, request: Value) -> Result<Value> {
        self.execute(&self.plan(stack, request).await?).await
    }

    /// The latest events of a stack, newest first.
    pub async fn events(&self, stack: &str) -> Result<Vec<Value>> {
        Ok(self.ask("DescribeStackEvents", stack, json!({})).await?.list("StackEvents").to_vec())
    }

    pub async fn physical_id(&self, stack: &str, id: &str) -> Result<String> {
        let listed = self.ask("DescribeStackResources", stack, json!({})).await?;
        let found = listed.list("StackResources").iter().find(|it| it["LogicalResourceId"] == id);
        Ok(found
            .with_context(|| format!("the stack has no {id}"))?
            .text("PhysicalResourceId")
            .to_owned())
    }

    /// Detects a stack's drift, and returns the last status.
    pub async fn detect_drift(&self, stack: &str) -> Result<Value> {
        let id =
            self.ask("DetectStackDrift", stack, json!({})).await?["StackDriftDetectionId"].take();
        let look = || async {
            let request = json!({"StackDriftDetectionId": id});
            let found =
                self.client.cloudformation("DescribeStackDriftDetectionStatus", request).await?;
            Ok((found["DetectionStatus"] != "DETECTION_IN_PROGRESS").then_some(found))
        };
        self.client.patience.until("drift detection", look).await
    }

    /// The name of the probe's one SSM parameter.
    pub fn parameter(&self) -> String {
        format!("/{}/value", self.prefix)
    }

    pub async fn put_parameter(&self, value: &str) -> Result<()> {
        self.made().parameters.push(self.parameter());
        let request =
            json!({"Name": self.parameter(), "Value": value, "Type": "String", "Overwrite": true});
        self.client.ssm("PutParameter", request).await.map(drop)
    }

    /// Makes the probe's one bucket, which is named by its prefix.
    pub async fn make_bucket(&self) -> Result<()> {
        let place = match self.client.region.as_str() {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        self.client.s3(&format!("PUT {}", self.bucket()), &[], place.as_bytes()).await
    }

    /// Notes that the bucket may exist, and returns its path.
    pub fn bucket(&self) -> String {
        let path = format!("/{}", self.prefix);
        self.made().buckets = vec![path.clone()];
        path
    }

    /// Stores a new object in the bucket, and returns its URL.
    pub async fn upload(&self, key: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let path = format!("{}/{key}", self.bucket());
        self.made().objects.push(path.clone());
        self.client.s3(&format!("PUT {path}"), &[("if-none-match", "*")], content.as_ref()).await?;
        Ok(format!("https://s3.{}.amazonaws.com{path}", self.client.region))
    }

    /// Tries to remove everything, and fails with all that stays.
    pub async fn clean_up(&self) -> Result<()> {
        let (Made { stacks, parameters, buckets, objects }, mut results) =
            (self.made().clone(), Vec::new());
        let delete = async |path: String| {
            let deleted = self.client.s3(&format!("DELETE {path}"), &[], &[]).await;
            refusal(deleted, &["HTTP 404"]).map(drop).context(path)
        };
        for path in objects {
            results.push(delete(path).await);
        }
        for stack in stacks.into_iter().rev() {
            results.push(within(STACK_TIME, self.delete_stack(&stack)).await.context(stack));
        }
        for path in buckets {
            results.push(delete(path).await);
        }
        for name in parameters {
            let deleted = self.client.ssm("DeleteParameter", json!({"Name": name})).await;
            results.push(refusal(deleted, &["ParameterNotFound"]).map(drop).context(name));
        }
        all_of(results)
    }

    async fn delete_stack(&self, stack: &str) -> Result<()> {
        if self.describe(stack).await?["StackStatus"] == "UPDATE_IN_PROGRESS" {
            refusal(self.ask("CancelUpdateStack", stack, json!({})).await, &["ValidationError"])?;
        }
        let found = self.settled(stack).await?;
        let Some(id) = found["StackId"].as_str() else { return Ok(()) };
        self.ask("DeleteStack", id, json!({})).await?;
        let look = || async {
            let status = self.describe(id).await?["StackStatus"].take();
            ensure!(status != "DELETE_FAILED", "it cannot be deleted");
            Ok((status == "DELETE_COMPLETE").then_some(()))
        };
        self.client.patience.until("its deletion", look).await
    }
}
