use serde_json::json;

use super::*;
use crate::model::review::{Cause, CauseOrigin, Rename};

#[test]
fn a_change_is_shown_at_the_deepest_path_that_holds_it() {
    let long = "x".repeat(1000);
    let near = "x".repeat(20);
    let (long_a, long_b) = (format!("{{A: {long}a}}"), format!("{{A: {long}b}}"));
    let late = format!("A: …{near}a\" -> …{near}b\"");
    for (case, before, after, expected) in [
        ("a value", "{A: one}", "{A: two}", vec![r#"A: "one" -> "two""#]),
        ("a number", "{A: 1}", "{A: '2'}", vec!["A: 1 -> 2"]),
        ("a new key", "{A: {B: 1}}", "{A: {B: 1, C: 2}}", vec!["A.C: none -> 2"]),
        ("an insertion", "{A: [1, 2]}", "{A: [0, 1, 2]}", vec!["A[0]: none -> 0"]),
        ("an item", "{A: [{K: a, V: 1}]}", "{A: [{K: a, V: 2}]}", vec!["A[0].V: 1 -> 2"]),
        ("an order", "{A: [1, 2]}", "{A: [2, 1]}", vec!["A (order): [1, 2] -> [2, 1]"]),
        ("JSON in a string", r#"{A: '{"b": 1}'}"#, r#"{A: '{"b": 2}'}"#, vec!["A.b: 1 -> 2"]),
        ("a late difference", &long_a, &long_b, vec![&late]),
        ("text like a mark", "{A: a}", "{A: (masked)}", vec![r#"A: "a" -> "(masked)""#]),
        ("mangled text", "{A: {B: 'caf?', C: 1}}", "{A: {B: café, C: 2}}", vec!["A.C: 1 -> 2"]),
        (
            "a line of a script",
            r#"{UserData: !Base64 "a\nb\nc"}"#,
            r#"{UserData: !Base64 "a\nx\nc"}"#,
            vec![r#"UserData line 2: "b" -> none"#, r#"UserData line 2: none -> "x""#],
        ),
    ] {
        let (before, after) = (one("EC2::Instance", before), one("EC2::Instance", after));
        assert_eq!(changes(&forecast_review(Some(&before), &after), "It"), expected, "{case}");
    }
}

const TOPIC: &str = "
Parameters: {Name: {Type: String}}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name}}
  Sub:
    Type: AWS::SNS::Subscription
    Properties:
      Protocol: sqs
      TopicArn: !Ref Topic
Outputs:
  Arn: {Value: !Ref Topic}
  Name: {Value: !Ref Name}
";

#[test]
fn a_replacement_is_traced_to_its_cause_and_its_line() {
    let (before, after) = (side(TOPIC, &[("Name", "a")]), side(TOPIC, &[("Name", "b")]));
    let review = forecast_review(Some(&before), &after);
    let cause = |attribute: &str, origin| [Cause { attribute: attribute.to_owned(), origin }];
    assert_eq!(
        review.resources["Topic"].causes,
        cause("TopicName", CauseOrigin::Parameter("Name".into()))
    );
    assert_eq!(
        review.resources["Sub"].causes,
        cause("TopicArn", CauseOrigin::Resource("Topic".into()))
    );
    assert_eq!(changes(&review, "Sub"), ["TopicArn: ${Topic} -> ${Topic} (known after apply)"]);
    assert_eq!(review.resources["Sub"].place.as_ref().unwrap().line, 9);
    assert_eq!(review.feeds.keys().collect::<Vec<_>>(), ["Arn"]);
}

#[test]
fn the_values_view_gives_the_old_value_but_never_passes_it_off_as_the_new() {
    let text = "
Resources:
  Source: {Type: AWS::SSM::Parameter, Properties: {Value: a}}
  Copy: {Type: AWS::SSM::Parameter, Properties: {Value: !GetAtt Source.Value}}";
    let update = |address| Entry {
        attributes: ["Value".to_owned()].into(),
        ..Entry::new(address, "AWS::SSM::Parameter", Action::Update)
    };
    let stale = Some(json!({"Properties": {"Value": "a"}}));
    let reported = [("Copy".into(), Reported { before: stale.clone(), after: stale })].into();
    let (before, after) = (side(text, &[]), side(&text.replace(": a}", ": b}"), &[]));
    let review =
        review(Some(&before), Some(&after), &[update("Copy"), update("Source")], &reported);
    assert_eq!(changes(&review, "Copy"), [r#"Value: "a" -> ${Source.Value} (known after apply)"#]);
}

#[test]
fn under_a_macro_the_values_are_cloudformations() {
    let text = "{Transform: Mine, Resources: {It: {Type: 'AWS::SQS::Queue', Properties: {A: 1}}}}";
    let sides = (&side(text, &[]), &side(&text.replace('1', "2"), &[]));
    let values = [json!({"A": 10}), json!({"A": "{{changeSet:KNOWN_AFTER_APPLY}}"})];
    let review = reported_review(sides, ("It", "AWS::SQS::Queue"), values);
    assert_eq!(changes(&review, "It"), ["A: 10 -> (known after apply)"]);
}

#[test]
fn a_delete_and_a_like_create_are_a_rename() {
    let queue = |id: &str, kind: &str, values: &str| {
        side(&format!("Resources: {{{id}: {{Type: 'AWS::{kind}', Properties: {values}}}}}"), &[])
    };
    let before = queue("Old", "SQS::Queue", "{A: 1, B: 2, C: 3}");
    for (case, kind, values, renamed) in [
        ("the same", "SQS::Queue", "{A: 1, B: 2, C: 3}", true),
        ("one edit", "SQS::Queue", "{A: 1, B: 2, C: 4}", true),
        ("unlike", "SQS::Queue", "{A: 1, B: 5, C: 4}", false),
        ("another type", "SNS::Topic", "{A: 1, B: 2, C: 3}", false),
    ] {
        let renames = forecast_review(Some(&before), &queue("New", kind, values)).renames;
        let expected = renamed.then(|| Rename { from: "Old".into(), to: "New".into() });
        assert_eq!(renames, Vec::from_iter(expected), "{case}");
    }
}

#[test]
fn a_review_stays_small_and_says_what_it_left_out() {
    let values: Vec<_> = (0..30).map(|n| format!("P{n}: {}", "v".repeat(40))).collect();
    let resource = |n| {
        format!(
            "  R{n}: {{Type: 'AWS::RDS::DBInstance', Properties: {{PubliclyAccessible: true, {}}}}}\n",
            values.join(", ")
        )
    };
    let text = format!("Resources:\n{}", (0..500).map(resource).collect::<String>());
    let review = forecast_review(None, &side(&text, &[]));
    let details = || review.resources.values();
    assert_eq!(details().map(|it| it.changes.len() + it.omitted).sum::<usize>(), 500 * 31);
    assert_eq!(review.security.len() + review.security_omitted, 500);
    assert!(serde_json::to_string(&review).unwrap().len() < 700_000);
}

/// Real AWS's values view is the judge of the values that the evaluator shows.
#[test]
#[ignore = "needs STACKGATE_TEST_DATA"]
fn the_values_shown_agree_with_recordings_from_aws() {
    let folder = testkit::tools::test_data("recorded/cases");
    let mut compared = 0;
    for file in std::fs::read_dir(folder).unwrap() {
        let case: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        if case["before"].is_null() || case["needs"] != json!([]) {
            continue;
        }
        let [before, after] = ["before", "after"].map(|name| {
            let given = case[name]["parameters"].as_object().into_iter().flatten();
            let given: Vec<_> = given.map(|(k, v)| (k.as_str(), v.as_str().unwrap())).collect();
            side(case[name]["template"].as_str().unwrap(), &given)
        });
        let review = forecast_review(Some(&before), &after);
        for change in case["describe_with_values"]["Changes"].as_array().into_iter().flatten() {
            let change = &change["ResourceChange"];
            let detail = review.resources.get(change["LogicalResourceId"].as_str().unwrap());
            for ours in detail.into_iter().flat_map(|detail| &detail.changes) {
                for (shown, context) in
                    [(&ours.before, "BeforeContext"), (&ours.after, "AfterContext")]
                {
                    let theirs = change[context]["Properties"][&ours.path].as_str();
                    let shown =
                        shown.as_ref().and_then(|it| serde_json::from_str::<String>(it).ok());
                    // The recordings have stand-ins for random names, and another region.
                    let is_comparable = |text: &&str| !text.contains(['<', '{']);
                    if let (Some(shown), Some(theirs)) = (shown, theirs.filter(is_comparable)) {
                        assert_eq!(shown, theirs, "{} {}", case["id"], ours.path);
                        compared += 1;
                    }
                }
            }
        }
    }
    assert!(compared > 50, "only {compared} values were compared");
}
