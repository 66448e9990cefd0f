use serde_json::json;

use super::*;

const SECRET: &str = "hunter2";

fn assert_hidden(review: &Review, case: &str) {
    let stored = serde_json::to_string(review).unwrap();
    assert!(!stored.contains(SECRET), "{case}: {stored}");
    assert!(stored.contains("(masked)"), "{case}: {stored}");
}

fn with_password(no_echo: bool, rest: &str, value: &str) -> StackInputs {
    let text = format!("Parameters: {{Pass: {{Type: String, NoEcho: {no_echo}}}}}\n{rest}");
    side(&text, &[("Pass", value)])
}

#[test]
fn a_value_that_is_secret_on_either_side_is_masked_on_both() {
    let it = |id: &str, value: &str| {
        format!("Resources: {{{id}: {{Type: 'AWS::IAM::Role', Properties: {{A: {value}}}}}}}")
    };
    let policy = "{Statement: [{Effect: Allow, Action: '*', Resource: !Ref Pass}]}";
    for (case, (was_secret, before), (is_secret, after)) in [
        ("secret on both", (true, it("It", "!Ref Pass")), (true, it("It", "!Sub 'x${Pass}'"))),
        ("switched on", (false, it("It", "!Ref Pass")), (true, it("It", "other"))),
        ("switched off", (true, it("It", "other")), (false, it("It", "!Ref Pass"))),
        ("switched on and deleted", (false, it("It", "!Ref Pass")), (true, it("New", "a"))),
        ("a literal before", (true, it("It", SECRET)), (true, it("It", "!Ref Pass"))),
        ("moved in a list", (true, it("It", "[a, hunter2]")), (true, it("It", "[!Ref Pass]"))),
        ("in a policy", (true, it("It", "a")), (true, it("It", policy))),
        (
            "under an unknown",
            (true, it("It", "a")),
            (true, it("It", "!Sub '${Pass}${AWS::StackId}'")),
        ),
    ] {
        let before = with_password(was_secret, &before, SECRET);
        let after = with_password(is_secret, &after, &format!("{SECRET}!"));
        assert_hidden(&forecast_review(Some(&before), &after), case);
    }
}

#[test]
fn what_the_values_view_has_in_clear_is_masked() {
    let direct = "Resources: {It: {Type: 'AWS::SSM::Parameter', Properties: {A: !Ref Pass}}}";
    let indirect = "
Resources:
  Holder: {Type: AWS::SSM::Parameter, Properties: {Value: !Ref Pass}}
  It: {Type: AWS::SSM::Parameter, Properties: {A: !GetAtt Holder.Value}}";
    let by_macro = "Transform: Mine\nResources: {It: {Type: 'AWS::SSM::Parameter'}}";
    let by_sam = "
Transform: AWS::Serverless-2016-10-31
Resources: {Fn: {Type: 'AWS::Serverless::Function', Properties: {Description: !Ref Pass}}}";
    for (case, text) in [
        ("direct", direct),
        ("through a resource", indirect),
        ("a macro", by_macro),
        ("SAM", by_sam),
    ] {
        let mut both = with_password(true, text, "");
        both.parameters.insert("Pass".to_owned(), Given::Kept);
        let values = [json!({"A": SECRET}), json!({"A": {SECRET: format!("{SECRET}!")}})];
        let review = reported_review((&both, &both), ("It", "AWS::SSM::Parameter"), values);
        assert_hidden(&review, case);
    }
}

#[test]
fn a_secret_in_a_functions_environment_hides_nothing_else() {
    let text = "
Transform: AWS::Serverless-2016-10-31
Globals: {Function: {Environment: {Variables: {A: !Ref Pass}}}}
Resources:
  Fn: {Type: 'AWS::Serverless::Function', Properties: {Environment: {Variables: {B: !Ref Pass}}}}";
    let both = with_password(true, text, SECRET);
    let values =
        [1, 2].map(|n| json!({"Timeout": n, "Environment": {"A": format!("{SECRET}{n}")}}));
    let review = reported_review((&both, &both), ("Fn", "AWS::Lambda::Function"), values);
    assert_eq!(changes(&review, "Fn"), ["Environment: (masked) -> (masked)", "Timeout: 1 -> 2"]);
}

#[test]
fn what_a_parent_passes_to_a_secret_parameter_is_masked() {
    let child = "Resources: {It: {Type: 'AWS::SSM::Parameter', Properties: {Value: !Ref Pass}}}";
    let parent = |value: &str, no_echo| {
        let properties = format!("{{TemplateURL: child.yaml, Parameters: {{Pass: {value}}}}}");
        let mut parent = one("CloudFormation::Stack", &properties);
        parent.children.insert("It".into(), with_password(no_echo, child, "").template);
        parent
    };
    let review = forecast_review(Some(&parent(SECRET, false)), &parent("hunter22", true));
    assert_hidden(&review, "nested");
    assert_eq!(changes(&review, "It/It"), ["Value: (masked) -> (masked)"]);
}

#[test]
fn the_name_of_a_lookup_can_be_secret_too() {
    let text = "Resources: {It: {Type: 'AWS::SQS::Queue', Properties: {A: VALUE}}}";
    let import = text.replace("VALUE", "{'Fn::ImportValue': !Sub 'db-${Pass}'}");
    let mut after = with_password(true, &import, SECRET);
    let lookup = crate::template::Lookup::Export(format!("db-{SECRET}"));
    after.lookups.insert(lookup, Given::Unknown { from: None });
    assert_hidden(&forecast_review(Some(&with_password(true, text, SECRET)), &after), "an import");
}
