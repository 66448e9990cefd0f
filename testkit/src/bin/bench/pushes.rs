//! Later pushes to a pull request that changes twelve stacks, which reuse its last plan's answers.

use testkit::github::{Files, Pull};
use testkit::world::World;

use crate::fleet::{Edit, ONE_CHANGE_SET, TWELVE};
use crate::report::{Measured, Row};
use crate::service::{serve, until_commented};

/// From the webhook of a push to the comment that has its plan. Also counts its change sets.
async fn push(world: &World, pull: &Pull, files: impl Into<Files>) -> (Measured, usize) {
    let made = || world.aws.calls_to("CreateChangeSet").len();
    let (calls, change_sets) = (world.aws.calls().len(), made());
    let commit = pull.push(files);
    let measured = until_commented(world, pull, &commit[..7], calls).await;
    for stack in TWELVE.stacks() {
        assert_eq!(pull.row(&stack.name), "planned | 0 | 1 | 0 | 0");
    }
    (measured, made() - change_sets)
}

pub async fn rows() -> Vec<Row> {
    let world = serve(TWELVE, TWELVE).await;
    let pull = world.open(TWELVE.templates(Edit::Update)).await;
    let first = pull.digest();

    let (path, template) = TWELVE.stacks()[0].file(Edit::Update);
    let (one, made_for_one) =
        push(&world, &pull, [(path, template.replace("'new ", "'newer "))]).await;
    let second = pull.digest();
    let (none, made_for_none) = push(&world, &pull, [("README.md", "A remark")]).await;
    assert!(first != second && second == pull.digest(), "only the first push changes the plan");
    vec![
        Row::new("A second push that changes 1 of those 12", one)
            .figure(format!("change sets: {made_for_one}"))
            .target("1 change set", made_for_one == 1),
        Row::new("One that changes none", none)
            .within(0.25, &ONE_CHANGE_SET)
            .figure(format!("change sets: {made_for_none}")),
    ]
}
