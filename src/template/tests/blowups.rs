//! Small templates that ask for gigabytes.

use serde_json::json;

use super::side;

#[test]
fn a_long_name_is_not_copied_for_each_stack_that_it_may_be_read_from() {
    let either = json!({"Fn::Sub": ["${a}".repeat(6), {"a": {"Fn::If": ["Unknown", "a", "b"]}}]});
    let long = json!({"Fn::Join": ["x".repeat(10_000), vec![""; 1000]]});
    let template = json!({
        "Parameters": {"P": {"Type": "String"}},
        "Conditions": {"Unknown": {"Fn::Equals": [{"Ref": "P"}, "a"]}},
        "Outputs": {"O": {"Value": {"Fn::GetStackOutput": {"StackName": either, "OutputName": long}}}},
    });
    let stack = side(&template.to_string()).evaluate();
    assert!(!stack.is_as_written());
    assert!((1..10).contains(&stack.refs.reads.len()), "{} of 64", stack.refs.reads.len());
}
