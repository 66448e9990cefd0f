//! However an echo's sources are updated in place, its values are equal. Random stacks are deployed
//! and updated by a small simulation, which shares no code and no table with the prover.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::model::Action;

/// A type, with a property that replaces it, one that is updated in place, and its attributes. An
/// attribute that ends in `+` gets a new value in every update, as `Ref` does where `Ref+` is listed.
const TYPES: [(&str, [&str; 2], &[&str]); 7] = [
    ("AWS::SQS::Queue", ["QueueName", "DelaySeconds"], &["Arn", "QueueName", "QueueUrl"]),
    ("AWS::SNS::Topic", ["TopicName", "DisplayName"], &["TopicArn", "TopicName"]),
    ("AWS::SSM::Parameter", ["Name", "Value"], &["Value+"]),
    ("AWS::IAM::Role", ["RoleName", "Description"], &["Arn", "RoleId"]),
    (
        "AWS::EC2::LaunchTemplate",
        ["LaunchTemplateName", "LaunchTemplateData"],
        &["LatestVersionNumber+"],
    ),
    ("AWS::ECS::Service", ["ServiceName", "DesiredCount"], &["Name", "ServiceArn"]),
    ("Custom::Thing", ["Name", "Size"], &["Arn+", "Id+"]),
];

/// Text, which may be edited, and then what is read: a resource, with an attribute or else `Ref`.
type Expression = ([u8; 2], Option<(usize, Option<&'static str>)>);

struct Simulated {
    kind: usize,
    properties: [Expression; 2],
}

fn random_stack(rng: &mut StdRng) -> Vec<Simulated> {
    let mut stack: Vec<Simulated> = Vec::new();
    for at in 0..rng.random_range(2..9) {
        let properties = [0.03, 0.3].map(|edit_rate| {
            let source = (at > 0 && rng.random_bool(0.6)).then(|| rng.random_range(0..at));
            let read = source.map(|it| {
                (it, TYPES[stack[it].kind].2.choose(rng).copied().filter(|_| rng.random_bool(0.7)))
            });
            ([0, u8::from(rng.random_bool(edit_rate))], read)
        });
        stack.push(Simulated { kind: rng.random_range(0..TYPES.len()), properties });
    }
    stack
}

fn template(stack: &[Simulated]) -> String {
    let resource = |(at, it): (usize, &Simulated)| {
        let (name, properties, _) = TYPES[it.kind];
        let property = |(name, ([old, new], read)): (&&str, &Expression)| {
            let read = read.map(|(source, attribute)| match attribute {
                Some(attribute) => format!("${{R{source}.{}}}", attribute.trim_end_matches('+')),
                None => format!("${{R{source}}}"),
            });
            format!("{name}: !Sub 'r{at}-«{old}¦{new}»{}'", read.unwrap_or_default())
        };
        let properties = properties.iter().zip(&it.properties).map(property).join(", ");
        format!("  R{at}: {{Type: '{name}', Properties: {{{properties}}}}}")
    };
    format!("Resources:\n{}", stack.iter().enumerate().map(resource).join("\n"))
}

/// What an update does to each resource. A custom resource answers with a new id when it likes.
fn update(stack: &[Simulated], rng: &mut StdRng) -> Vec<Option<Action>> {
    let mut done: Vec<Option<Action>> = Vec::new();
    for it in stack {
        let [replacing, in_place] = it.properties.map(|([old, new], read)| {
            old != new
                || read.is_some_and(|(source, attribute)| match done[source] {
                    Some(Action::Update) => attribute.is_some_and(|it| it.ends_with('+')),
                    action => action.is_some(),
                })
        });
        let by_provider = in_place && TYPES[it.kind].0.starts_with("Custom") && rng.random();
        done.push(
            (replacing || by_provider)
                .then_some(Action::Replace)
                .or(in_place.then_some(Action::Update)),
        );
    }
    done
}

#[test]
fn an_echo_is_never_touched_and_what_is_proved_in_place_is_never_replaced() {
    let mut echoes = 0;
    for seed in 0..400 {
        let mut rng = StdRng::seed_from_u64(seed);
        let stack = random_stack(&mut rng);
        let template = template(&stack);
        let [before, after] = sides(&template);
        let (listed, impacts) = judged(&before, &after, rule(OnReplace::Protect));
        let expected = impacts.expected(&listed);
        echoes += listed.len() - expected.len();
        for (at, done) in (0..4).flat_map(|_| update(&stack, &mut rng).into_iter().enumerate()) {
            let most =
                expected.iter().find(|it| *it.address == format!("R{at}")).map(|it| it.action);
            assert!(done <= most, "seed {seed}: R{at} gets {done:?}, not {most:?}, in\n{template}");
        }
    }
    assert!(echoes > 100, "only {echoes} echoes were tried");
}
