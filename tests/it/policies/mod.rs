//! Guard rules, from the files of the default branch to the execution that they stop.

mod pull_requests;
mod terminal;

use testkit::aws::Aws;

const NO_PUBLIC_BUCKETS: &str = include_str!("../../../examples/policies/no-public-buckets.guard");
const RULES: &str = "policies/buckets.guard";

/// A bucket whose ACL is a parameter, on line 7.
const BUCKET: &str = "Parameters:
  Acl: {Type: String, Default: Private}
Resources:
  Files:
    Type: AWS::S3::Bucket
    Properties:
      AccessControl: !Ref Acl
";

/// Its output is `PublicRead`, which no plan can tell.
const SOURCE: &str = "Resources:
  Text: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: PublicRead}}
Outputs:
  Acl: {Value: !GetAtt Text.Value}
";

/// `prod` has one policy, which `maintainer` owns.
fn config(more: &str, components: &str) -> String {
    format!(
        "version: 2\nenvironments:\n  prod:\n    policies: [{{files: [policies/*.guard], owners: ['@maintainer']}}]\n    \
         {more}\ncomponents: {{{components}}}\n"
    )
}

fn public(component: &str) -> String {
    format!("{component}: {{template: bucket.yaml, parameters: {{Acl: PublicRead}}}}")
}

/// The stacks that stackgate has executed, in order.
fn executed(aws: &Aws) -> Vec<String> {
    aws.executions().into_iter().filter(|it| it.token.is_some()).map(|it| it.stack).collect()
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
