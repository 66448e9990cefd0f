//! Plans to render. Their entries and reviews come from real templates.

use std::collections::BTreeMap;

use crate::config::OnReplace;
use crate::impact::tests::{judged, rule};
use crate::model::effects::{Effects, Leftover, ResourceChange};
use crate::model::{MemberState, Problem, *};
use crate::review::review;
use crate::review::tests::side;
use crate::template::{Given, StackInputs};

const NETWORK: &str = "
Parameters: {TopicName: {Type: String}}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref TopicName}}
Outputs:
  TopicArn: {Value: !Ref Topic}";

const APP: &str = "
Parameters: {TopicArn: {Type: String}}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {VisibilityTimeout: 30}}
  Sub:
    Type: AWS::SNS::Subscription
    Properties: {Protocol: sqs, Endpoint: !GetAtt Queue.Arn, TopicArn: !Ref TopicArn}";

const DATABASE: &str = "
Parameters: {Password: {Type: String, NoEcho: true}}
Resources:
  Database:
    Type: AWS::RDS::DBInstance
    Properties:
      Engine: postgres
      StorageEncrypted: false
      MasterUserPassword: !Ref Password
  Uploads: {Type: AWS::S3::Bucket, Properties: {VersioningConfiguration: {Status: Enabled}}}
  Logs: {Type: AWS::Logs::LogGroup, UpdateReplacePolicy: Retain, Properties: {LogGroupName: old}}";

const ACCESS: &str = "
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      Policies:
        - PolicyName: work
          PolicyDocument:
            Statement: [{Effect: Allow, Action: 's3:GetObject', Resource: 'arn:aws:s3:::uploads/in'}]
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: 10.0.0.0/8}]";

fn key(name: &str) -> StackKey {
    StackKey { account: "111111111111".into(), region: "eu-west-1".into(), name: name.into() }
}

fn stack_id(name: &str) -> String {
    format!("arn:aws:cloudformation:eu-west-1:111111111111:stack/{name}/1")
}

pub fn checked(name: &str) -> MemberPlan {
    let member = MemberPlan::new(name.into(), "default", name, key(name));
    MemberPlan { template: "stack.yaml".into(), ..member }
}

pub fn listing(name: &str, entries: Vec<Entry>) -> MemberPlan {
    let spec = Spec {
        stack: key(name),
        operation: if entries.is_empty() { Operation::Nothing } else { Operation::Update },
        deployed: Some(Deployed { stack_id: stack_id(name), fingerprint: Digest::of_bytes("") }),
        template: Digest::of_bytes(name),
        parameters: BTreeMap::new(),
        lookups: BTreeMap::new(),
        settings: StackSettings::default(),
        source: EntrySource::ChangeSet,
        entries,
        outputs: BTreeMap::new(),
    };
    MemberPlan { state: MemberState::Planned(spec), ..checked(name) }
}

pub fn changing(name: &str, before: &StackInputs, after: &StackInputs) -> MemberPlan {
    changing_under(name, before, after, OnReplace::Protect)
}

pub fn changing_under(
    name: &str,
    before: &StackInputs,
    after: &StackInputs,
    on_replace: OnReplace,
) -> MemberPlan {
    let (entries, impacts) = judged(before, after, rule(on_replace));
    let review = review(Some(before), Some(after), &impacts.expected(&entries), &BTreeMap::new());
    MemberPlan { review, impacts, ..listing(name, entries) }
}

fn text(text: &str) -> Option<Shown> {
    Some(Shown::Text(text.to_owned()))
}

pub fn plan(members: impl IntoIterator<Item = MemberPlan>) -> Plan {
    let mut plan = Plan::default();
    members.into_iter().for_each(|member| plan.put(member));
    plan
}

fn after_network(mut member: MemberPlan) -> MemberPlan {
    let hole = Hole {
        from: "network".into(),
        stack: key("network"),
        reads: crate::model::SharedValue::Output("TopicArn".into()),
    };
    let spec = spec_of(&mut member);
    spec.parameters.insert("TopicArn".into(), Input::Hole(hole));
    spec.operation = Operation::Update;
    spec.source = if spec.entries.is_empty() { EntrySource::None } else { EntrySource::Forecast };
    let reason = "parameter `TopicArn` takes its output `TopicArn`".to_owned();
    member.edges.push(Edge { from: "network".into(), kind: EdgeKind::Output, reason });
    member
}

pub fn no_changes() -> Plan {
    plan([listing("app", Vec::new())])
}

pub fn small_update() -> Plan {
    let with = |seconds| {
        let queue = format!("{{Type: 'AWS::SQS::Queue', Properties: {{DelaySeconds: {seconds}}}}}");
        side(&format!("Resources: {{Queue: {queue}}}"), &[])
    };
    plan([changing("app", &with(30), &with(60))])
}

pub fn database_replacement() -> Plan {
    let after = DATABASE.replace("false", "true").replace("Uploads", "Files").replace("old", "new");
    let (before, after) =
        (side(DATABASE, &[("Password", "one")]), side(&after, &[("Password", "two")]));
    plan([changing("data", &before, &after)])
}

pub fn holes() -> Plan {
    let named = |name| side(NETWORK, &[("TopicName", name)]);
    let mut network = changing("network", &named("orders"), &named("events"));
    let change = ValueChange { before: text("orders"), after: text("events") };
    network.parameter_changes.insert("TopicName".into(), change);
    let change = ValueChange { before: text("arn:orders"), after: Some(Shown::Unknown) };
    spec_of(&mut network).outputs.insert("TopicArn".into(), change);

    let mut after = side(APP, &[]);
    after.parameters.insert("TopicArn".into(), Given::Unknown { from: Some("network".into()) });
    let app = changing("app", &side(APP, &[("TopicArn", "arn:orders")]), &after);
    plan([network, after_network(app), after_network(listing("macro", Vec::new()))])
}

pub fn iam_change() -> Plan {
    let after = ACCESS.replace("s3:GetObject", "s3:*").replace("10.0.0.0/8", "0.0.0.0/0");
    plan([changing("access", &side(ACCESS, &[]), &side(&after, &[]))])
}

fn spec_of(member: &mut MemberPlan) -> &mut Spec {
    let MemberState::Planned(spec) = &mut member.state else { panic!("it is not planned") };
    spec
}

fn reached(member: &mut MemberPlan, status: Status, outcome: Outcome) {
    let outcome = Outcome { stack_id: Some(stack_id(&member.name.0.replace('.', ""))), ..outcome };
    *member = match status {
        Status::Paused => member.clone().advance(|spec| MemberState::Paused { spec, outcome }),
        _ => member.clone().finished(outcome),
    };
}

/// `network` is applied, and `app` ends as it is told to.
fn after_an_apply(status: Status, outcome: Outcome) -> Plan {
    let mut plan = holes();
    let [app, rest, network] = &mut plan.members[..] else { unreachable!() };
    let outputs = [("TopicArn".to_owned(), Shown::Text("arn:events".into()))].into();
    let made = |entry: &Entry| ResourceChange {
        address: entry.address.clone(),
        resource_type: entry.resource_type.clone(),
        action: entry.action,
        planned: true,
    };
    let changes = network.spec().into_iter().flat_map(|spec| &spec.entries).map(made).collect();
    let effects = Some(Effects { changes, ..Effects::default() });
    let done = Outcome { executed: true, seconds: 42, outputs, effects, ..Outcome::default() };
    reached(network, Status::Applied, done);
    reached(app, status, outcome);
    *rest = rest.clone().advance(|spec| MemberState::Blocked { spec, by: vec!["app".into()] });
    plan
}

pub fn failure() -> Plan {
    let failure = Failure {
        address: Some("Workers/Queue".into()),
        reason: "Resource handler returned message: \"Access denied\"".into(),
        stack_status: Some("UPDATE_ROLLBACK_COMPLETE".into()),
    };
    let outcome =
        Outcome { executed: true, seconds: 95, failure: Some(failure), ..Outcome::default() };
    after_an_apply(Status::Failed, outcome)
}

pub fn pause() -> Plan {
    let differences = vec!["it would delete `Queue`, which the forecast did not list".to_owned()];
    after_an_apply(Status::Paused, Outcome { differences, ..Outcome::default() })
}

pub fn broken_template() -> Plan {
    let error = Problem::error("Parameters: [A, B] must have values").at("stack.yaml", 3);
    let warning = Problem::warning("`Name` is given twice").at("stack.yaml", 9);
    plan([MemberPlan {
        state: MemberState::PlanFailed,
        problems: vec![error, warning],
        ..checked("app")
    }])
}

/// One member in `risky` deletes a table.
pub fn huge(members: usize, resources: usize, risky: usize) -> Plan {
    let member = |m| {
        let entry = |r| match r {
            0 if m % risky == 0 => {
                Entry::new(format!("Orders{m}"), "AWS::DynamoDB::Table", Action::Delete)
            }
            _ => Entry {
                attributes: ["Tags".to_owned()].into(),
                ..Entry::new(format!("Queue{r:03}x{m}"), "AWS::SQS::Queue", Action::Update)
            },
        };
        listing(&format!("service-{m:03}"), (0..resources).map(entry).collect())
    };
    plan((0..members).map(member))
}

/// `text` in every place that takes a user's, or AWS's, words.
pub fn saying(text: &str) -> Plan {
    let quoted = serde_json::Value::from(text).to_string();
    let template = |n| {
        let statement = format!("{{Effect: Allow, Action: [{quoted}, a{n}*]}}");
        let policies = format!("[{{PolicyDocument: {{Statement: [{statement}]}}}}]");
        let values = format!("{{RoleName: r{n}, Policies: {policies}, Tags: {{{quoted}: {n}}}}}");
        side(&format!("Resources: {{It: {{Type: 'AWS::IAM::Role', Properties: {values}}}}}"), &[])
    };
    let mut member = changing(text, &template(1), &template(2));
    let entry =
        Entry { forced_by: [text.to_owned()].into(), ..Entry::new(text, text, Action::Replace) };
    spec_of(&mut member).entries.push(entry);
    let change = ValueChange { before: self::text(text), after: None };
    member.parameter_changes.insert(text.into(), change);
    member.problems = vec![Problem::error(text).at(text, 1), Problem::warning(text)];
    let failure = Failure {
        address: Some(text.into()),
        reason: text.into(),
        stack_status: Some(text.into()),
    };
    let (address, resource_type, said) = (text.into(), text.to_owned(), Some(text.to_owned()));
    let left = Leftover { address, resource_type, physical_id: said.clone(), reason: said.clone() };
    let effects = Effects {
        orphans: vec![left.clone()],
        retained: vec![left],
        events_error: said,
        ..Effects::default()
    };
    let outcome = Outcome {
        executed: true,
        effects: Some(effects),
        outputs: [(text.to_owned(), Shown::Text(text.into()))].into(),
        failure: Some(failure),
        differences: vec![text.into()],
        ..Outcome::default()
    };
    reached(&mut member, Status::Failed, outcome);
    let state = MemberState::PlanBlocked { by: vec![text.into()] };
    let mut waiting = MemberPlan { state, ..checked("\u{10ffff}") };
    waiting.edges.push(Edge { from: text.into(), kind: EdgeKind::DependsOn, reason: text.into() });
    plan([member, waiting])
}

/// `Sub` takes another topic, and also reads the ARN of a queue that is updated.
pub fn two_causes() -> Plan {
    let after = side(&APP.replace("30", "60"), &[("TopicArn", "new")]);
    plan([changing("app", &side(APP, &[("TopicArn", "old")]), &after)])
}
