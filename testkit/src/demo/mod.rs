//! The demo: `examples/orders` is deployed, and a pull request changes all three of its stacks.

mod cdk;
mod page;
mod story;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use self::cdk::CdkDemo;
pub use self::page::serve_page;
pub use self::story::play;
use crate::aws::Timing;
use crate::github::{Files, NewPull, Pull};
use crate::tools;
use crate::world::World;

const TITLE: &str = "Rename the topic, and set failed orders aside";

/// The pull request, as the file, the text to find and the text to put there.
const EDITS: [(&str, &str, &str); 8] = [
    ("stackgate.yml", "TopicName: orders\n", "TopicName: order-events\n"),
    (
        "stackgate.yml",
        "queue.QueueArn}\n",
        "queue.QueueArn}\n      FailedQueueArn: {output: queue.FailedQueueArn}\n",
    ),
    ("stacks/queue.yaml", "Resources:\n", "Resources:\n  Failed:\n    Type: AWS::SQS::Queue\n\n"),
    (
        "stacks/queue.yaml",
        "VisibilityTimeout: 30\n",
        "VisibilityTimeout: 30\n      RedrivePolicy:\n        \
         deadLetterTargetArn: !GetAtt Failed.Arn\n        maxReceiveCount: 5\n",
    ),
    (
        "stacks/queue.yaml",
        "Outputs:\n",
        "Outputs:\n  FailedQueueArn:\n    Value: !GetAtt Failed.Arn\n",
    ),
    ("stacks/worker.yaml", "Parameters:\n", "Parameters:\n  FailedQueueArn:\n    Type: String\n"),
    (
        "stacks/worker.yaml",
        "Resource: !Ref QueueArn\n",
        "Resource: !Ref QueueArn\n              - Effect: Allow\n                \
         Action: sqs:SendMessage\n                Resource: !Ref FailedQueueArn\n",
    ),
    (
        "stacks/worker.yaml",
        "Outputs:\n",
        "Outputs:\n  SetsAsideIn:\n    Value: !Ref FailedQueueArn\n",
    ),
];

/// Slow enough to watch an apply go from stack to stack.
pub const LIFELIKE: Timing = Timing {
    request: Duration::ZERO,
    change_set: Duration::from_secs(1),
    execution: Duration::from_secs(4),
};

/// Starts everything, deploys the example, and opens the pull request without waiting for its plan.
pub async fn open(stackgate: &Path, timing: Timing) -> Result<(World, Pull)> {
    let example = tools::checkout().join("examples/orders");
    let read = |path: &str| std::fs::read_to_string(example.join(path));
    let world = World::builder(stackgate, Files::from_dir(&example)?).sign_in().start().await;
    let aws = &world.aws;
    aws.deploy("topic", &read("stacks/topic.yaml")?, &[("TopicName", "orders")]).await;
    let topic = output(&world, "topic", "TopicArn").await?;
    aws.deploy("queue", &read("stacks/queue.yaml")?, &[("TopicArn", &topic)]).await;
    let queue = output(&world, "queue", "QueueArn").await?;
    aws.deploy("worker", &read("stacks/worker.yaml")?, &[("QueueArn", &queue)]).await;
    aws.set_timing(timing);

    let mut change = Files::new();
    for edits in EDITS.chunk_by(|one, next| one.0 == next.0) {
        let mut text = read(edits[0].0)?;
        for (path, old, new) in edits {
            ensure!(text.contains(old), "{path} no longer has {old:?}");
            text = text.replacen(old, new, 1);
        }
        change = change.with(edits[0].0, text);
    }
    let new = NewPull { title: TITLE, branch: Some("failed-orders"), ..NewPull::by("author") };
    let pull = world.repo.open_as(new, change);
    Ok((world, pull))
}

async fn output(world: &World, stack: &str, name: &str) -> Result<String> {
    world
        .aws
        .outputs(stack)
        .await
        .remove(name)
        .with_context(|| format!("`{stack}` has no output {name}"))
}
