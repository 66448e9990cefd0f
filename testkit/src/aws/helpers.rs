//! Setting up and looking at AWS from a test. None of this is logged, delayed or faulted, and it
//! panics where it cannot do what was asked.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::cloudformation::{CloudFormation, REVIEW};
use super::emulator::Emulator;
use super::wire::{Loose, Reply};
use super::{Aws, Place};
use crate::background::until;

impl Aws {
    fn cloudformation(&self) -> CloudFormation {
        CloudFormation { cloud: self.cloud.clone(), place: self.place.clone(), caller: None }
    }

    /// Any CloudFormation call, with its parameters and reply as JSON. Scalars are strings.
    pub async fn call(&self, action: &str, request: Value) -> Reply {
        self.cloudformation().call(action, request).await
    }

    /// Any call to SSM or DynamoDB; `target` is such as `DynamoDB_20120810.ListBackups`.
    pub async fn call_json(&self, service: &str, target: &str, request: Value) -> Reply {
        self.cloud.emulator.call_json(&self.place, service, target, request).await
    }

    /// Creates or updates a stack, which must succeed.
    pub async fn deploy(&self, stack: &str, template: &str, parameters: &[(&str, &str)]) {
        let parameter =
            |(key, value): &(&str, &str)| json!({"ParameterKey": key, "ParameterValue": value});
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        let status = self
            .deploy_with(stack, json!({"TemplateBody": template, "Parameters": parameters}))
            .await;
        if !matches!(status.as_str(), "CREATE_COMPLETE" | "UPDATE_COMPLETE") {
            let events = self.call("DescribeStackEvents", json!({"StackName": stack})).await;
            panic!("{stack} ended as {status}: {:#}", events.unwrap_or_default());
        }
    }

    /// Sends these parameters to `CreateStack` or `UpdateStack`, and gives the final status.
    pub async fn deploy_with(&self, stack: &str, mut request: Value) -> String {
        let action = if self.status(stack).await.is_some() { "UpdateStack" } else { "CreateStack" };
        request["StackName"] = stack.into();
        request["Capabilities"] = json!(["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]);
        match self.call(action, request).await {
            Err(error) if !error.message.starts_with("No updates") => {
                panic!("{action} {stack}: {error:?}")
            }
            _ => self.settled(stack).await,
        }
    }

    /// Waits until no operation runs on the stack, and gives its status.
    pub async fn settled(&self, stack: &str) -> String {
        let check = || async {
            let status = self.status(stack).await.unwrap_or_else(|| "DELETE_COMPLETE".to_owned());
            (!status.ends_with("_IN_PROGRESS")).then_some(status)
        };
        until(stack, check).await.expect("the stack settles")
    }

    pub async fn wait_for_status(&self, stack: &str, status: &str) {
        let check = || async { self.status(stack).await.filter(|now| now == status) };
        until(status, check).await.unwrap_or_else(|error| panic!("{stack}: {error}"));
    }

    /// The stack as `DescribeStacks` gives it; null if there is none.
    pub async fn describe(&self, stack: &str) -> Value {
        let reply = self.call("DescribeStacks", json!({"StackName": stack})).await;
        reply.map(|mut reply| reply["Stacks"][0].take()).unwrap_or_default()
    }

    pub async fn status(&self, stack: &str) -> Option<String> {
        self.describe(stack).await["StackStatus"].as_str().map(str::to_owned)
    }

    /// The outputs' true values, which `DescribeStacks` gives only as far as they are ASCII.
    pub async fn outputs(&self, stack: &str) -> BTreeMap<String, String> {
        let outputs = self
            .cloudformation()
            .with(|region| region.stack(stack).map(|stack| stack.outputs.clone()));
        let pair = |output: &Value| {
            (output.text("OutputKey").to_owned(), output.text("OutputValue").to_owned())
        };
        outputs.unwrap_or_else(|error| panic!("{}", error.message)).iter().map(pair).collect()
    }

    /// Puts a stack into any status, and leaves it there. A missing stack is made empty first.
    pub async fn force_status(&self, stack: &str, status: &str) {
        self.cloudformation()
            .with(|region| region.stack_or_shell(&self.place, stack).enter(status, None));
    }

    /// Ends the simulated time of the stack's running execution.
    pub fn finish_execution(&self, stack: &str) {
        let pending =
            self.cloudformation().with(|region| region.stack(stack).ok()?.pending.clone());
        pending.unwrap_or_else(|| panic!("{stack} is not executing")).finish.notify_one();
    }

    /// Makes a bucket for this account and region, and gives its name.
    pub async fn make_bucket(&self) -> String {
        let Place { account, region } = &self.place;
        let bucket = format!("artifacts-{account}-{region}");
        self.put_object(&bucket, "", Vec::new()).await;
        bucket
    }

    /// Makes a bucket that keeps versions and answers only in `region`, and gives its name.
    pub async fn make_versioned_bucket(&self, name: &str, region: &str) -> String {
        let bucket = format!("{name}-{}", self.place.account);
        self.put_object(&bucket, "", Vec::new()).await;
        let enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        self.put_object(&bucket, "?versioning", enabled).await;
        self.cloud.script().bucket_regions.insert(bucket.clone(), region.to_owned());
        bucket
    }

    /// Stores an object, and gives its version if the bucket keeps versions.
    pub async fn put_object(
        &self,
        bucket: &str,
        key: &str,
        content: impl Into<Vec<u8>>,
    ) -> Option<String> {
        let put = self.cloud.emulator.request(
            &self.place,
            "s3",
            Method::PUT,
            &format!("/{bucket}/{key}"),
        );
        let response =
            Emulator::send(put.body(content.into())).await.expect("the emulator answers");
        assert_eq!(
            response.status,
            200,
            "{bucket}/{key}: {}",
            String::from_utf8_lossy(&response.body)
        );
        Some(response.headers.get("x-amz-version-id")?.to_str().ok()?.to_owned())
    }

    pub async fn object(&self, bucket: &str, key: &str) -> Option<Vec<u8>> {
        let get = self.cloud.emulator.request(
            &self.place,
            "s3",
            Method::GET,
            &format!("/{bucket}/{key}"),
        );
        let response = Emulator::send(get).await.expect("the emulator answers");
        (response.status == 200).then(|| response.body.to_vec())
    }

    pub async fn put_parameter(&self, name: &str, value: &str) {
        let request = json!({"Name": name, "Value": value, "Type": "String", "Overwrite": true});
        self.call_json("ssm", "AmazonSSM.PutParameter", request)
            .await
            .expect("putting a parameter");
    }

    pub async fn parameter(&self, name: &str) -> Option<String> {
        let reply =
            self.call_json("ssm", "AmazonSSM.GetParameter", json!({"Name": name})).await.ok()?;
        Some(reply["Parameter"].text("Value").to_owned())
    }

    /// The ARNs of the unexecuted change sets and the empty stacks, in every account and region.
    pub async fn litter(&self) -> Vec<String> {
        let mut litter = Vec::new();
        for region in self.cloud.state().regions.values() {
            let sets =
                region.change_sets.iter().filter(|set| set.root.is_none() && !set.was_executed());
            litter.extend(sets.map(|set| set.id.clone()));
            litter.extend(
                region.live().filter(|stack| stack.status == REVIEW).map(|stack| stack.id.clone()),
            );
        }
        litter
    }
}
