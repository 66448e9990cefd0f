mod examples;
mod limits;
mod novelty;
mod unknowns;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use super::guard::{self, RuleFile};
use super::{Document, Judgement, RuleSet, Sides, Subject, findings};
use crate::config::{Environment, Policy};
use crate::model::{
    Digest, Entry, EntrySource, Finding, Level, MemberPlan, MemberState, Operation, Spec, StackKey,
    StackSettings,
};
use crate::template::StackInputs;
use crate::template::tests::{hole, side};

/// A change of the stack `app` in `prod`.
#[derive(Default)]
struct Change {
    before: Option<StackInputs>,
    after: Option<StackInputs>,
    /// CloudFormation's own version of the root template.
    processed: Option<&'static str>,
    entries: Vec<Entry>,
    is_forecast: bool,
}

impl Change {
    fn to(after: StackInputs) -> Self {
        Self { after: Some(after), ..Self::default() }
    }

    fn member(&self) -> MemberPlan {
        let [account, region, name] = ["111111111111", "eu-west-1", "app"].map(str::to_owned);
        let stack = StackKey { account, region, name };
        let spec = Spec {
            stack: stack.clone(),
            operation: if self.after.is_some() { Operation::Update } else { Operation::Destroy },
            deployed: None,
            template: Digest::of_bytes(""),
            parameters: BTreeMap::new(),
            lookups: BTreeMap::new(),
            settings: StackSettings::default(),
            source: if self.is_forecast { EntrySource::Forecast } else { EntrySource::ChangeSet },
            entries: self.entries.clone(),
            outputs: BTreeMap::new(),
        };
        let member = MemberPlan::new("app".into(), "prod", "app", stack);
        MemberPlan { state: MemberState::Planned(spec), template: "t.yaml".into(), ..member }
    }

    fn sides(&self) -> Sides<'_> {
        let processed = self.processed.map(|text| ("".into(), side(text).template));
        let (before, after) = (self.before.as_ref(), self.after.as_ref());
        let processed = BTreeMap::from_iter(processed);
        Sides { after, processed, before, expanded: before, knows_tags: true }
    }

    fn findings(&self, rules: &str) -> Vec<Finding> {
        let files = vec![RuleFile { path: "r.guard".into(), text: rules.into() }];
        let policy =
            Policy { files: vec!["r.guard".into()], level: Level::Block, owners: BTreeSet::new() };
        let (rules, member) = (RuleSet { policy, files, troubles: Vec::new() }, self.member());
        let subject = Subject::new(&member, &prod(), &self.sides());
        let judge = |documents: &[Document]| {
            let mut events = Vec::new();
            guard::run(&rules.files, documents, &mut |event| events.push(event));
            Judgement::new(&rules, events, "stopped")
        };
        findings(&subject, &rules, &judge(&subject.after), &judge(&subject.before))
    }

    /// Such as `Violation Bucket; old Violation Logs`.
    fn verdict(&self, rules: &str) -> String {
        let line = |it: &Finding| {
            let age = if it.new || it.is_owed() { "" } else { "old " };
            format!("{age}{:?} {}", it.kind, it.address).trim_end().to_owned()
        };
        Vec::from_iter(self.findings(rules).iter().map(line)).join("; ")
    }
}

fn prod() -> Environment {
    Environment { name: "prod".into(), group: "prod".into(), ..Environment::default() }
}

/// A template with the parameter `P`, and one resource, `It`.
fn one(resource_type: &str, properties: &str) -> StackInputs {
    side(&format!(
        "Parameters: {{P: {{Type: String}}}}\nConditions: {{Wanted: !Equals [!Ref P, yes please]}}\n\
         Resources:\n  It:\n    Type: {resource_type}\n    Properties: {{{properties}}}\n"
    ))
}

fn bucket(properties: &str) -> StackInputs {
    one("AWS::S3::Bucket", properties)
}

const NO_PUBLIC_BUCKETS: &str = include_str!("../../../examples/policies/no-public-buckets.guard");
const NO_OPEN_PORTS: &str = include_str!("../../../examples/policies/no-open-admin-ports.guard");
