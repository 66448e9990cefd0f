use super::{hole, side};
use crate::template::{GapKind, Given, Lookup, StackInputs, Value};

const CONTEXT: &str = "
Transform: AWS::LanguageExtensions
Parameters:
  Env: {Type: String, Default: prod}
  Zones: {Type: CommaDelimitedList, Default: 'a, b'}
  Hole: {Type: String}
  Password: {Type: String, NoEcho: true, Default: hunter2}
  Image: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /image}
Mappings:
  Sizes: {prod: {Size: large, Ports: [80, 443]}, dev: {Size: small}, hunter2: {Size: leaked}}
Conditions:
  Prod: !Equals [!Ref Env, prod]
  Open: !Equals [!Ref Hole, x]
  Either: !Or [!Condition Open, !Condition Prod]
  Neither: !And [!Condition Open, !Not [!Condition Prod]]
Resources:
  Topic: {Type: AWS::SNS::Topic}
";

pub const EVERYTHING: &str = "
Transform: AWS::LanguageExtensions
Parameters: {A: {Type: CommaDelimitedList, Default: 'x, y'}, B: {Type: Number, MinValue: 1}}
Mappings: {M: {x: {y: [1, 2]}}}
Conditions: {C: !Or [!Equals [!Ref B, 1], !Not [!Condition D]], D: !Equals [a, b]}
Resources:
  Fn::ForEach::L: [I, !Ref A, {'R${I}': {Type: AWS::SNS::Topic, Condition: C, Properties: !If [C, {
    TopicName: !Sub ['${I}-${V}', {V: !Select [1, !Cidr [10.0.0.0/16, 4, 8]]}]}, {
    Tags: !FindInMap [M, !Ref I, y, {DefaultValue: !Split [-, !Base64 a-b]}]}]}}]
Outputs: {O: {Value: !Join [-, [!GetAtt Rx.TopicName, !ImportValue E, !ToJsonString {a: !Length [1, 2]}]],
  Export: {Name: !GetStackOutput {StackName: s, OutputName: o}}}}
";

fn value(expression: &str) -> Value {
    let side = side(&format!("{CONTEXT}Outputs: {{It: {{Value: {expression}}}}}"))
        .given("Hole", hole())
        .finding(Lookup::Export("prod-Vpc".into()), "vpc-1")
        .finding(Lookup::Ssm("/image".into()), "ami-1");
    let value = side.evaluate().outputs["It"].value.clone();
    value.encoded().unwrap_or(value)
}

#[test]
fn functions_give_what_cloudformation_gives() {
    for (expression, expected) in [
        (
            "!Sub '${Env}-${!Env}-${AWS::Partition}-${AWS::URLSuffix}'",
            "prod-${Env}-aws-amazonaws.com",
        ),
        ("!Sub ['${Env}-${N}', {Env: own, N: !Ref 'AWS::AccountId'}]", "own-111111111111"),
        ("!Join [':', [a, !Ref 'AWS::NoValue', !Ref Topic, 3, yes]]", "a:${Topic}:3:true"),
        ("!Join ['+', !Ref Zones]", "a+b"),
        ("!Select [2, !Split ['-', 'a--c']]", "c"),
        ("!Select [0, [!GetAtt Topic.TopicName, !Ref Hole]]", "${Topic.TopicName}"),
        ("!If [Prod, a, b]", "a"),
        ("!If [Open, a, b]", "(a or b)"),
        ("!If [Either, a, b]", "a"),
        ("!If [Neither, a, b]", "b"),
        ("!FindInMap [Sizes, !Ref Env, Ports]", "[80, 443]"),
        ("!FindInMap [Sizes, dev, Ports, {DefaultValue: none}]", "none"),
        (
            "!FindInMap [Sizes, !Ref Hole, Ports]",
            "Fn::FindInMap(Sizes, ${Hole}, Ports, {prod: [80, 443]})",
        ),
        ("!Base64 {Fn::Sub: '${Env}!'}", "cHJvZCE="),
        ("!Cidr [192.168.0.0/24, 3, 5]", "[192.168.0.0/27, 192.168.0.32/27, 192.168.0.64/27]"),
        ("!Cidr [192.168.0.0/24, 9, 5]", "Fn::Cidr(192.168.0.0/24, 9, 5)"),
        ("!GetAZs ''", "Fn::GetAZs(eu-west-1)"),
        ("!ImportValue {Fn::Sub: '${Env}-Vpc'}", "vpc-1"),
        ("!ImportValue Other", "${import Other}"),
        ("!GetStackOutput {StackName: !Ref Env, OutputName: Id}", "${output prod.Id}"),
        ("!Ref Image", "ami-1"),
        ("{Fn::Length: !Ref Zones}", "2"),
        (
            "!ToJsonString {z: 1, a: [!Ref Env, '2', true], n: !Ref 'AWS::NoValue'}",
            r#"{"z":1,"a":["prod","2",true]}"#,
        ),
        (
            "{Fn::ForEach::L: [Z, [a.b, c], {'K&{Z}': !Sub '${Z}-${Env}'}]}",
            "{Kab: a.b-prod, Kc: c-prod}",
        ),
    ] {
        assert_eq!(value(expression).to_string(), expected, "{expression}");
    }
}

#[test]
fn the_forms_of_one_expression_are_equal() {
    for forms in [
        [
            "!GetAtt Topic.A.B",
            "{Fn::GetAtt: [Topic, A.B]}",
            r#"{"Fn::GetAtt": "Topic.A.B"}"#,
            "!Sub '${Topic.A.B}'",
        ],
        [
            "!Sub 'a-${Hole}-${Env}'",
            "!Join ['-', [a, !Ref Hole, prod]]",
            "!Sub ['a${X}prod', {X: !Sub '-${Hole}-'}]",
            "!Join ['', [a, '-', {Ref: Hole}, -prod]]",
        ],
        ["true", "'true'", "True", "on"],
    ] {
        forms.iter().for_each(|form| assert_eq!(value(form), value(forms[0]), "{form}"));
    }
}

#[test]
fn a_no_echo_value_stays_tainted_through_every_function() {
    for expression in [
        "!Ref Password",
        "!Sub 'a${Password}b'",
        "!Join ['-', [!Ref Topic, !Ref Password]]",
        "!Join [!Ref Password, [a, b]]",
        "!Select [0, !Split [t, !Ref Password]]",
        "!Select [!Ref Hole, [!Ref Password]]",
        "!Base64 {Ref: Password}",
        "!If [Open, !Ref Password, b]",
        "!FindInMap [Sizes, !Ref Password, Size]",
        "!FindInMap [Sizes, !Ref Password, Missing]",
        "!ToJsonString {a: !Ref Password}",
        "!ImportValue {Ref: Password}",
        "!GetStackOutput {StackName: !Ref Password, OutputName: Id}",
        "!GetAtt [Topic, !Ref Password]",
        "!GetAZs {Ref: Password}",
        "!Cidr [!Ref Password, 1, 1]",
    ] {
        let side = side(&format!("{CONTEXT}Outputs: {{It: {{Value: {expression}}}}}"));
        let value = value(expression);
        let printed = format!(
            "{value} {value:?} {:?} {:?} {:?}",
            side.evaluate().outputs,
            side.evaluate().refs.clone(),
            side.check()
        );
        assert!(value.is_secret(), "{expression}");
        assert!(
            !["hun", "aHVudGVy", "leaked"].iter().any(|it| printed.contains(it)),
            "{expression}: {printed}"
        );
    }
}

#[test]
fn a_loop_makes_resources_unless_its_items_are_not_known() {
    let addresses = |side: StackInputs| Vec::from_iter(side.evaluate().resources.keys().cloned());
    assert_eq!(addresses(side(EVERYTHING)), ["Rx", "Ry"]);
    for unknown in [hole(), Given::Secret("x".into())] {
        assert_eq!(
            side(EVERYTHING).given("A", unknown).evaluate().gaps[0].kind,
            GapKind::Rewritten
        );
    }
}

#[test]
fn values_pass_into_a_child_and_back() {
    let stack = side(
        "Parameters: {Key: {Type: String, NoEcho: true}}
Resources:
  Reader: {Type: AWS::SNS::Topic, Properties: {TopicName: !GetAtt Child.Outputs.Name}}
  Child: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Zones: 'a,b', Key: !Ref Key}}}",
    )
    .given("Key", "hunter2")
    .nesting(
        "Child",
        "Parameters: {Zones: {Type: CommaDelimitedList}, Key: {Type: String}, Size: {Type: Number, Default: 2}}
Resources: {Queue: {Type: AWS::SQS::Queue}}
Outputs: {Name: {Value: !Sub ['${Z}${Size}${Queue.Arn}${Key}', {Z: !Select [1, !Ref Zones]}]}}",
    )
    .evaluate();
    assert_eq!(Vec::from_iter(stack.resources.keys()), ["Child", "Child/Queue", "Reader"]);
    assert_eq!(
        stack.resources["Reader"].property("TopicName").unwrap().to_string(),
        "b2${Child/Queue.Arn}****"
    );
}

#[test]
fn a_template_that_grows_without_bound_is_refused() {
    let chain = |link: &str, length| -> String {
        let link = |n: usize| {
            format!("  C{n}: {}\n", link.replace('@', &format!("!Condition C{}", n - 1)))
        };
        let links: String = (1..=length).map(link).collect();
        format!(
            "Parameters: {{P: {{Type: String}}}}\nConditions:\n  C0: !Equals [!Ref P, a]\n{links}Resources: {{R: {{Type: A::B::C, Condition: C{length}}}}}"
        )
    };
    let nest =
        |layer: &str, depth| (0..depth).fold("x".to_owned(), |inner, _| layer.replace('@', &inner));
    let output = |value: String| {
        format!("Transform: AWS::LanguageExtensions\nOutputs: {{O: {{Value: {value}}}}}")
    };
    let children: String = (0..400).map(|n| format!("  S{n}: {{Type: AWS::CloudFormation::Stack, Properties: {{P: !GetAtt S{}.Outputs.O}}}}\n", n + 1)).collect();
    for (case, text) in [
        ("doubling conditions", chain("!And [@, @]", 60)),
        ("a long chain of conditions", chain("!Not [@]", 3000)),
        ("a long chain of children", format!("Resources:\n{children}")),
        ("doubling text", output(nest("!Sub ['${A}${A}${A}${A}', {A: @}]", 25))),
        (
            "copies of a long name",
            output(
                nest("!Sub ['${A}${A}${A}${A}', {A: @}]", 6)
                    .replace("A: x", &format!("A: !Ref {}", "N".repeat(100_000))),
            ),
        ),
        ("growing delimiters", output(nest("!Join [@, [a, b, c, d, e, f, g, h, i, j]]", 25))),
        (
            "nested loops",
            output(nest("{Fn::ForEach::L: [I, [a, b, c, d, e, f, g, h], {'${I}': @}]}", 12)),
        ),
    ] {
        let problems = side(&text).check();
        let cause = match case {
            "nested loops" => "too large: with `Fn::ForEach::L` unrolled",
            _ if case.contains("chain") => "too deeply nested",
            _ => "too large",
        };
        assert!(
            problems[0].is_error()
                && problems[0].line.is_some()
                && problems[0].message.contains(cause),
            "{case}: {problems:?}"
        );
    }
}
