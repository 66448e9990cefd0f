use super::*;

fn rows(resource_type: &str, before: Option<&str>, after: &str) -> Vec<String> {
    let before = before.map(|properties| one(resource_type, properties));
    let review = forecast_review(before.as_ref(), &one(resource_type, after));
    let row = |it: &crate::model::review::SecurityChange| {
        let sign = if it.added { '+' } else { '-' };
        format!("{sign} {}: {} [{}]", it.kind, it.rule, it.marks.join(", "))
    };
    review.security.iter().map(row).collect()
}

#[test]
fn new_grants_are_listed_and_broad_ones_marked() {
    for (resource_type, properties, expected) in [
        (
            "IAM::Role",
            "{Policies: [{PolicyDocument: {Statement: {Effect: Allow, Action: '*', Resource: '*'}}}]}",
            "+ IAM statement: Allow `*` on `*` [any action, any resource]",
        ),
        (
            "IAM::Policy",
            r#"{PolicyDocument: '{"Statement": [{"Effect": "Allow", "NotAction": "iam:*", "Resource": "a/*"}]}'}"#,
            "+ IAM statement: Allow all but `iam:*` on `a/*` [any action, wildcard resource]",
        ),
        (
            "IAM::Role",
            "{AssumeRolePolicyDocument: {Statement: [{Effect: Allow, Action: 'sts:AssumeRole', Principal: {AWS: '*'}}]}}",
            "+ trust: Allow `sts:AssumeRole` for `*` [anyone]",
        ),
        (
            "IAM::Role",
            "{ManagedPolicyArns: [policy/AdministratorAccess]}",
            "+ managed policy: Has `policy/AdministratorAccess` [full access]",
        ),
        (
            "S3::BucketPolicy",
            "{PolicyDocument: {Statement: [{Effect: Allow, Action: 's3:Get*', Principal: '*', Condition: {Bool: {a: true}}}]}}",
            "+ resource policy: Allow `s3:Get*` for `*` if `{Bool: {a: true}}` [wildcard action, anyone who meets the condition]",
        ),
        (
            "Lambda::Permission",
            "{Action: 'lambda:InvokeFunction', FunctionName: f, Principal: s3.amazonaws.com}",
            "+ resource policy: Allow `lambda:InvokeFunction` on `f` for `s3.amazonaws.com` [from any account]",
        ),
        (
            "EC2::SecurityGroup",
            "{SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: 0.0.0.0/0}]}",
            "+ inbound rule: `tcp 22` from `0.0.0.0/0` [open to the internet]",
        ),
        (
            "EC2::SecurityGroupIngress",
            "{IpProtocol: -1, CidrIpv6: '::/0', GroupId: sg-1}",
            "+ inbound rule: All traffic from `::/0` in `sg-1` [open to the internet]",
        ),
        (
            "EC2::SecurityGroupEgress",
            "{IpProtocol: udp, FromPort: 1, ToPort: 9, CidrIp: 10.0.0.0/8}",
            "+ outbound rule: `udp 1-9` to `10.0.0.0/8` []",
        ),
        (
            "RDS::DBInstance",
            "{PubliclyAccessible: true}",
            "+ public access: `PubliclyAccessible` is `true` [public]",
        ),
        (
            "KMS::Key",
            r#"{KeyPolicy: !Sub '{"Statement": {"Effect": "Deny", "Action": "${AWS::StackId}"}}'}"#,
            "+ resource policy: Deny `${AWS::StackId}` []",
        ),
        (
            "KMS::Key",
            "{KeyPolicy: !ImportValue policy}",
            "+ resource policy: `${import policy}` [cannot be read]",
        ),
    ] {
        assert_eq!(rows(resource_type, None, properties), [expected]);
    }
}

#[test]
fn only_what_differs_is_listed() {
    let policy = |statements: &str| format!("{{PolicyDocument: {{Statement: [{statements}]}}}}");
    let (a, b) = ("{Effect: Allow, Action: [a, b]}", "{Effect: Deny, Action: c}");
    for (case, before, after, expected) in [
        (
            "reordered",
            format!("{a}, {b}"),
            format!("{b}, {{Sid: x, Effect: Allow, Action: [b, a]}}"),
            vec![],
        ),
        (
            "a deny goes",
            format!("{a}, {b}"),
            a.into(),
            vec!["- IAM statement: Deny `c` [lifts a restriction]"],
        ),
        ("a grant goes", format!("{a}, {b}"), b.into(), vec!["- IAM statement: Allow `a`, `b` []"]),
    ] {
        assert_eq!(
            rows("IAM::Policy", Some(&policy(&before)), &policy(&after)),
            expected,
            "{case}"
        );
    }
    let blocked = "{PublicAccessBlockConfiguration: {BlockPublicAcls: true}}";
    assert_eq!(rows("S3::Bucket", None, blocked), [""; 0]);
    assert_eq!(
        rows("S3::Bucket", Some(blocked), "{}"),
        ["- public access: `BlockPublicAcls` is `true` [lifts a restriction]"]
    );
}

#[test]
fn a_grant_behind_an_unknown_condition_is_listed() {
    let text = "
Parameters: {Hole: {Type: String}}
Conditions: {Open: !Equals [!Ref Hole, open]}
Resources:
  It:
    Type: AWS::EC2::SecurityGroup
    Properties:
      SecurityGroupIngress:
        - !If [Open, {IpProtocol: -1, CidrIp: 0.0.0.0/0}, !Ref AWS::NoValue]";
    assert_eq!(forecast_review(None, &side(text, &[])).security[0].marks, ["open to the internet"]);
}

#[test]
fn a_role_that_a_transform_makes_is_read_from_the_values_view_or_said_to_be_unknown() {
    let sam = side("{Transform: 'AWS::Serverless-2016-10-31', Resources: {}}", &[]);
    let entries = [Entry::new("FnRole", "AWS::IAM::Role", Action::Create)];
    let after = Some(serde_json::json!({"Properties": {"ManagedPolicyArns": ["S3FullAccess"]}}));
    let reported = [("FnRole".into(), Reported { before: None, after })].into();
    for (reported, mark) in [(reported, "full access"), (BTreeMap::new(), "cannot be read")] {
        assert_eq!(review(None, Some(&sam), &entries, &reported).security[0].marks, [mark]);
    }
}
