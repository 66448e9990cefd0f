//! Replies recorded from real AWS, replayed as XML to the real SDK, two changes to a page.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testkit::aws::{Aws, Loose, Recording};
use testkit::cli::{Project, Run};
use testkit::tools::test_data;

const TEMPLATE: &str = "Resources: {Topic: {Type: AWS::SNS::Topic}}";

fn read_all(folder: &Path) -> Vec<Value> {
    let read = |path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let all: Vec<Value> =
        fs::read_dir(folder).unwrap().map(|file| read(file.unwrap().path())).collect();
    assert!(!all.is_empty(), "{} is empty", folder.display());
    all
}

/// A view of a recording, or its other view where only that was recorded.
fn view(recording: &Value, wanted: &str) -> Value {
    let mut views =
        [wanted, "describe", "describe_with_values"].into_iter().map(|key| &recording[key]);
    views.find(|view| view.is_object()).unwrap().clone()
}

/// Plans one stack for each recording: `s0`, `s1` and so on.
async fn plan(recordings: &[Value]) -> Run {
    let aws = Aws::start().await;
    aws.set_page_size(2);
    let replies: Vec<_> = recordings.iter().map(|recording| view(recording, "describe")).collect();
    let mut config = "version: 1\ncomponents:\n".to_owned();
    for (n, recording) in recordings.iter().enumerate() {
        let (stack, plain) = (format!("s{n}"), replies[n].clone());
        config += &format!("  {stack}: {{template: topic.yaml}}\n");
        aws.deploy(&stack, TEMPLATE, &[]).await;
        let is_child = |reply: &&Value| {
            reply["ParentChangeSetId"].is_string()
                && reply["ParentChangeSetId"] == plain["ChangeSetId"]
        };
        let children = replies.iter().filter(is_child).cloned().collect();
        aws.replay(
            &stack,
            Recording { plain, with_values: view(recording, "describe_with_values"), children },
        );
    }
    let project =
        Project::new([("stackgate.yml", config.as_str()), ("topic.yaml", TEMPLATE)]).on(&aws);
    let run = project.plan().await;
    assert_eq!(aws.litter().await, [""; 0]);
    assert!(
        aws.calls_to("DescribeChangeSet")
            .iter()
            .any(|call| call.parameters["NextToken"].is_string())
    );
    run
}

fn entry(
    address: &str,
    kind: &str,
    action: &str,
    replacement: &str,
    mut attributes: Vec<&str>,
) -> Value {
    let (action, certain) = match (action, replacement) {
        ("Add", _) => ("create", true),
        ("Remove", _) => ("delete", true),
        ("Import", _) => ("import", true),
        ("Modify", "False") => ("update", true),
        ("Modify", "True") => ("replace", true),
        ("Modify", "Conditional") => ("replace", false),
        other => panic!("this test has no rule for {other:?}"),
    };
    attributes.retain(|_| matches!(action, "update" | "replace"));
    attributes.sort_unstable();
    attributes.dedup();
    json!({"address": address, "type": kind, "action": action, "certain": certain, "attributes": attributes})
}

#[track_caller]
fn assert_entries(member: &Value, mut expected: Vec<Value>, case: &Value) {
    let fields = |entry: &Value| -> Value {
        ["address", "type", "action", "certain", "attributes"]
            .into_iter()
            .map(|key| (key, entry[key].clone()))
            .collect()
    };
    expected.sort_by_key(|entry| entry.text("address").to_owned());
    assert_eq!(member["status"], "planned", "{case}: {member:#}");
    assert_eq!(member.list("entries").iter().map(fields).collect::<Vec<_>>(), expected, "{case}");
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn every_case_maps_to_its_expected_entries() {
    let folder = test_data("recorded/cases");
    let cases = read_all(&folder);
    let plan = plan(&cases).await.ok().json();
    for member in plan.list("members") {
        let case = &cases[member.text("member")[1..].parse::<usize>().unwrap()];
        let expected = |item: &Value| {
            let attributes = item.list("attributes").iter().filter_map(Value::as_str).collect();
            let (id, kind) = (item.text("logical_id"), item.text("resource_type"));
            entry(id, kind, item.text("action"), item.text("replacement"), attributes)
        };
        assert_entries(member, case.list("expected").iter().map(expected).collect(), &case["id"]);
    }
    assert_eq!(plan.list("members").len(), cases.len());
}

fn entries_of(prefix: &str, reply: &Value, all: &[Value]) -> Vec<Value> {
    let mut entries = Vec::new();
    for change in reply.list("Changes").iter().map(|change| &change["ResourceChange"]) {
        let address = format!("{prefix}{}", change.text("LogicalResourceId"));
        let targets = change.list("Details").iter().map(|detail| &detail["Target"]);
        let attributes = targets
            .map(|target| target["Name"].as_str().unwrap_or(target.text("Attribute")))
            .collect();
        entries.push(entry(
            &address,
            change.text("ResourceType"),
            change.text("Action"),
            change.text("Replacement"),
            attributes,
        ));
        if change["ChangeSetId"].is_string() {
            let child =
                all.iter().find(|child| child["ChangeSetId"] == change["ChangeSetId"]).unwrap();
            entries.extend(entries_of(&format!("{address}/"), child, all));
        }
    }
    entries
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn every_reply_maps_to_entries_with_nested_stacks_followed() {
    let folder = test_data("recorded/replies");
    let mut recordings = read_all(&folder);
    // One source put a file's name where AWS had put the child's id.
    let child =
        recordings.iter().find(|recording| recording["id"] == "viewer-nested-child").unwrap();
    let child = view(child, "describe")["ChangeSetId"].clone();
    let root =
        recordings.iter_mut().find(|recording| recording["id"] == "viewer-nested-root").unwrap();
    root["describe_with_values"]["Changes"][0]["ResourceChange"]["ChangeSetId"] = child;
    let replies: Vec<_> = recordings.iter().map(|recording| view(recording, "describe")).collect();
    let run = plan(&recordings).await.exits(1);
    for (n, reply) in replies.iter().enumerate() {
        let member = run.member(&format!("s{n}"));
        if reply["Status"] == "FAILED" {
            assert_eq!(member["status"], "failed");
            let reason = reply.text("StatusReason");
            assert!(
                member
                    .list("problems")
                    .iter()
                    .any(|problem| problem.text("message").contains(reason)),
                "{member:#}"
            );
        } else {
            assert_entries(&member, entries_of("", reply, &replies), &recordings[n]["id"]);
        }
    }
    assert!(run.stdout.contains("Stack/BucketToReplace"), "a nested stack's entries are listed");
}
