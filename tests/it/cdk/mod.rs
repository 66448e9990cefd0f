//! CDK apps: their assemblies as members, in a terminal and on a pull request.

mod pulls;
mod terminal;

use serde_json::{Value, json};
use testkit::aws::Aws;
use testkit::cdk::{Assembly, BOOTSTRAP_VERSION, Stack, logical_id};

/// Makes what `cdk bootstrap` leaves in an account and region.
async fn bootstrap(aws: &Aws) {
    aws.bootstrap_cdk().await;
    aws.put_parameter(BOOTSTRAP_VERSION, "21").await;
}

/// An app of two stacks: a queue, and a function that is given its URL.
#[derive(Clone, Copy)]
struct Shop {
    queue: &'static str,
    code: &'static str,
    is_weak: bool,
}

const SHOP: Shop = Shop { queue: "jobs", code: "one", is_weak: false };

impl Shop {
    fn stacks(self) -> [Stack; 2] {
        let mut output = json!({"Value": {"Ref": logical_id("Jobs")}});
        let url = if self.is_weak {
            let place = json!({"StackName": "Shop-Data", "OutputName": "Url", "Region": {"Ref": "AWS::Region"}});
            json!({"Fn::GetStackOutput": place})
        } else {
            output["Export"] = json!({"Name": "Shop-Data:Url"});
            json!({"Fn::ImportValue": "Shop-Data:Url"})
        };
        let data = (Stack::new("Data").named("Shop-Data").output("Url", output))
            .resource("Jobs", "AWS::SQS::Queue", json!({"QueueName": self.queue}))
            .property("tags", json!({"team": "orders"}))
            .property("terminationProtection", json!(true));
        let api = Stack::new("Api").named("Shop-Api").after("Data");
        [data, api.function("Handler", self.code, json!({"QUEUE": url})).analytics(self.code)]
    }

    fn assembly(self) -> Assembly {
        Assembly::of(self.stacks())
    }
}

fn topic(path: &str, label: impl Into<Value>) -> Stack {
    Stack::new(path).resource("Alerts", "AWS::SNS::Topic", json!({"DisplayName": label.into()}))
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
