//! What one template may cost, and what is said when it asks for more.

use std::sync::Arc;

use super::{side, template};
use crate::model::{MAX_PROBLEMS, Severity};
use crate::template::StackInputs;

fn lines(count: usize, line: &str) -> String {
    (0..count).map(|n| line.replace('#', &n.to_string()) + "\n").collect()
}

#[test]
fn problems_past_the_limit_are_cut_to_the_worst() {
    let topic = "Resources:\n T:\n  Type: AWS::SNS::Topic\n  Properties:\n";
    let error = "Outputs: {O: {Value: !Ref Missing}}";
    for (case, line) in [
        ("repeated keys", "   DisplayName: a"),
        ("unknown properties", "   P#: a"),
        ("misread numbers", "   Fn::#: 012"),
        ("missing mappings", "   Fn::#: !FindInMap [a, b, c#]"),
    ] {
        let problems = side(&format!("{topic}{}{error}", lines(300, line))).check();
        assert_eq!(problems.len(), MAX_PROBLEMS + 1, "{case}");
        assert!(problems[0].is_error() && problems[0].message.contains("Missing"), "{case}");
        let last = &problems[MAX_PROBLEMS];
        assert!(last.severity == Severity::Note && last.message.starts_with("Only 100"), "{case}");
    }
    let row = "Problems from the check of a member's templates, or from a parameter or tag file";
    testkit::limits::cuts(row, 100, |count| {
        let problems = side(&format!("{topic}{}", lines(count, "   P#: a"))).check();
        count - problems.iter().filter(|it| it.message.contains("is not a property")).count()
    });
}

#[test]
fn a_chain_of_conditions_is_refused_at_a_line_of_the_chain() {
    let chain = |length: usize| {
        let link = |n| format!(" C{n}: !Not [!Condition C{}]\n", n + 1);
        let links: String = (0..length).map(link).collect();
        let resources = "Resources: {R: {Type: AWS::SNS::Topic, Condition: C0}}";
        side(&format!("{resources}\nConditions:\n{links} C{length}: !Equals [a, b]")).check()
    };
    assert_eq!(chain(70), []);
    let problem = chain(200)[0].to_string();
    assert!(problem.starts_with("t.yaml:7") && problem.contains("too deeply nested"), "{problem}");
}

/// Each child is small once it is parsed, or has few values, yet makes the evaluator copy much.
#[test]
fn what_each_nested_stack_copies_is_paid_for() {
    let long = "x".repeat(1 << 20);
    let parent =
        side(&format!("Resources:\n{}", lines(100, " N#: {Type: AWS::CloudFormation::Stack}")));
    for (case, child) in [
        ("a default", r#"{"Parameters": {"P": {"Type": "String", "Default": "@"}}}"#),
        ("a parameter's name", r#"{"Parameters": {"@": {"Type": "String", "Default": ""}}}"#),
        ("a type", r#"{"Resources": {"R": {"Type": "@"}}}"#),
        ("a logical id", r#"{"Resources": {"@": {"Type": "T"}}}"#),
        ("a property's name", r#"{"Resources": {"R": {"Type": "T", "Properties": {"@": 1}}}}"#),
        ("an output's name", r#"{"Outputs": {"@": {"Value": 1}}}"#),
        ("a macro's name", r#"{"Transform": "@"}"#),
    ] {
        let child = template(&child.replace('@', &long));
        let children = (0..100).map(|n| (format!("N{n}").as_str().into(), child.clone())).collect();
        let problem = StackInputs { children, ..parent.clone() }.check()[0].to_string();
        let start = "t.yaml:6";
        assert!(problem.starts_with(start), "{case}: {problem:.200}");
        assert!(
            problem.contains("with its nested stacks up to this one"),
            "{case}: {problem:.200}"
        );
    }
}

#[test]
fn a_template_without_its_tree_reads_as_before() {
    let whole = template("x: &a [1, 2]\nx: *a\nResources: {R: {Type: T, Properties: {P: !Ref Q}}}");
    let bare = || Arc::new(whole.without_tree());
    assert_eq!((bare().to_json(), bare().root()), (whole.to_json(), whole.root()));
    assert_eq!(StackInputs::new(bare()).check(), StackInputs::new(whole.clone()).check());
    let edited = whole.with_root(template("Resources: {}").root().clone());
    assert_eq!(edited.without_tree().root(), edited.root());
}
