//! However a hole is filled, the result is within the forecast made with the hole.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::entries;
use crate::catalog::Schemas;
use crate::forecast::{Prediction, predict_outputs};
use crate::model::cover::breaches;
use crate::template::tests::{hole, side};
use crate::template::{Given, Lookup, StackInputs};

const VALUES: [&str; 6] = ["a", "b", "", "0", "1", "a,b"];
const TYPES: [(&str, &[&str]); 6] = [
    ("AWS::SNS::Topic", &["TopicName: @", "DisplayName: @"]),
    ("AWS::SSM::Parameter", &["Name: @", "Value: @"]),
    ("AWS::RDS::DBInstance", &["Engine: @", "DBName: @", "Port: @"]),
    ("AWS::MSK::Replicator", &["ReplicationInfoList: [{TargetCompressionType: @, Other: @}, @]"]),
    ("AWS::SQS::Queue", &["RedrivePolicy: {a: @, b: [@, @]}", "QueueName: @"]),
    ("Custom::Thing", &["Size: @"]),
];

struct Writer(StdRng);

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.0).unwrap()
    }

    /// Puts an expression in place of each `@`. It may refer to the resources before `resource`.
    fn fill(&mut self, pattern: &str, resource: usize, depth: usize) -> String {
        let mut parts = pattern.split('@');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| text + &self.expression(resource, depth) + part)
    }

    fn expression(&mut self, resource: usize, depth: usize) -> String {
        let leaves =
            ["a", "b", "!Ref P", "!Ref Q", "!ImportValue E", "!Ref S", "!Ref R#", "!GetAtt R#.Arn"];
        let calls = [
            "!If [C, @, @]",
            "!If [D, @, !Ref 'AWS::NoValue']",
            "!Join ['-', [@, @]]",
            "!Sub ['${X}-${P}', {X: @}]",
            "!Select [!Ref Q, [@, @]]",
            "!Select [0, [@, @]]",
            "!Select [0, !Split [',', @]]",
            "!FindInMap [M, !Ref P, k, {DefaultValue: @}]",
            "{Fn::Base64: @}",
        ];
        if depth > 0 && self.0.random_bool(0.5) {
            let call = self.pick(&calls);
            return self.fill(call, resource, depth - 1);
        }
        let earlier = self.0.random_range(0..resource.max(1)).to_string();
        self.pick(if resource == 0 { &leaves[..6] } else { &leaves }).replace('#', &earlier)
    }

    fn resource(&mut self, at: usize) -> String {
        let (resource_type, properties) = TYPES[at];
        let condition = self.pick(&["", "", "", "Condition: C,", "Condition: D,"]);
        let policy = self.pick(&[
            "",
            "DeletionPolicy: Retain,",
            "UpdateReplacePolicy: !If [C, Retain, Delete],",
        ]);
        let properties: Vec<_> = properties.iter().map(|it| self.fill(it, at, 2)).collect();
        format!(
            "  R{at}: {{Type: '{resource_type}', {condition} {policy} Properties: {{{}}}}}\n",
            properties.join(", ")
        )
    }

    fn inputs(&mut self) -> [Given; 4] {
        std::array::from_fn(|_| self.pick(&VALUES).into())
    }
}

fn text(resources: &[String], output: &str) -> String {
    format!(
        "Parameters: {{P: {{Type: String}}, Q: {{Type: String}}, S: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: /s}}}}
Mappings: {{M: {{a: {{k: a}}, b: {{k: a}}, '0': {{k: b}}}}}}
Conditions: {{C: !Equals [!Ref P, a], D: !Or [!Condition C, !Not [!Equals [!Ref Q, '']]]}}
Outputs: {{O: {{Value: {output}}}}}
Resources:\n{}",
        resources.concat()
    )
}

fn given(side: &StackInputs, [p, q, export, ssm]: [Given; 4]) -> StackInputs {
    let side = side.clone().given("P", p).given("Q", q);
    side.finding(Lookup::Export("E".into()), export).finding(Lookup::Ssm("/s".into()), ssm)
}

#[test]
fn however_a_hole_is_filled_the_result_is_within_the_forecast() {
    let (mut compared, mut foreseen) = (0, 0);
    for seed in 0..seeds() {
        let mut writer = Writer(StdRng::seed_from_u64(seed));
        let mut resources: Vec<_> = (0..TYPES.len()).map(|at| writer.resource(at)).collect();
        let (output, deployed) = (writer.expression(TYPES.len(), 2), writer.inputs());
        let old = text(&resources, &output);
        let edited = writer.0.random_range(0..2 * TYPES.len());
        if edited < TYPES.len() {
            resources[edited] = writer.resource(edited);
        }
        let new = text(&resources, &output);
        let (before, template) = (given(&side(&old), deployed.clone()), side(&new));
        let is_hole: [bool; 4] = std::array::from_fn(|_| writer.0.random_bool(0.4));
        let with = |holes: [Given; 4]| {
            let after = given(
                &template,
                std::array::from_fn(|at| if is_hole[at] { &holes } else { &deployed }[at].clone()),
            );
            let entries = entries(&before, &after);
            let outputs =
                predict_outputs(Some(&before), &after, Some(&entries), &Schemas::default()).outputs;
            (entries, outputs.unwrap().remove("O").unwrap())
        };
        let (bound, prediction) = with(std::array::from_fn(|_| hole()));
        for _ in 0..4 {
            let filling = writer.inputs();
            let (actual, outcome) = with(filling.clone());
            let [was, is] = [&deployed, &filling].map(|it| it.each_ref().map(Given::expose));
            let context = format!("seed {seed}: {was:?}, then {is:?} at {is_hole:?}\n{old}\n{new}");
            assert_eq!(breaches(&bound, &actual), [""; 0], "{context}");
            if let Prediction::Known(_) = prediction {
                assert_eq!(outcome, prediction, "{context}");
                foreseen += 1;
            }
            assert!(
                prediction != Prediction::Unchanged || outcome != Prediction::Unknown,
                "{context}"
            );
            compared += actual.len();
        }
    }
    assert!(compared > 1000 && foreseen > 100, "the cases are too tame: {compared}, {foreseen}");
}

/// Set `STACKGATE_TEST_SEEDS` for a longer search.
fn seeds() -> u64 {
    std::env::var("STACKGATE_TEST_SEEDS").map_or(400, |count| count.parse().unwrap())
}
