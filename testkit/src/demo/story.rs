//! The whole story in the terminal, with each step checked.

use anyhow::{Result, ensure};

use super::output;
use crate::github::Pull;
use crate::world::{PullRequest, World};

/// One approval applies three stacks, although two of them have inputs that do not exist yet.
pub async fn play(world: &World, pull: Pull) -> Result<()> {
    let pull = world.watch(pull);
    heading(&format!("author opens a pull request: {}", pull.issue().title));
    world.idle().await;
    show_plan(&pull);

    say(&pull, "author", "/apply").await;
    ensure!(world.aws.executed().is_empty(), "something ran without an approval");

    say(&pull, "reviewer", &format!("/approve {} --destructive", pull.digest())).await;
    say(&pull, "author", "/apply").await;
    show_plan(&pull);
    let executed = world.aws.executed();
    ensure!(executed == ["topic", "queue", "worker"], "these stacks were executed: {executed:?}");
    ensure!(pull.status("stackgate/apply").state == "success", "the apply's status is not green");

    heading("the stacks' real outputs");
    let topic = handed_on(world, ("topic", "TopicArn"), ("queue", "SubscribedTo")).await?;
    ensure!(topic.ends_with(":order-events"), "the topic was not renamed");
    handed_on(world, ("queue", "FailedQueueArn"), ("worker", "SetsAsideIn")).await?;
    world.finish().await;
    println!("\nOne approval applied three stacks, and no change set was left behind.");
    Ok(())
}

pub(super) fn heading(text: &str) {
    println!("\n==> {text}\n");
}

/// Stops where the members' folded diffs begin.
fn quote(comment: &str) {
    let unfolded = comment.lines().take_while(|line| !line.starts_with("<details><summary><code>"));
    let visible = unfolded.filter(|line| !line.starts_with("<!--"));
    visible.for_each(|line| println!("{}", format!("    {line}").trim_end()));
}

pub(super) fn show_plan(pull: &Pull) {
    quote(&pull.plan_comment());
    for context in ["stackgate/plan", "stackgate/apply"] {
        let status = pull.status(context);
        println!("    [{}] {context}: {}", status.state, status.description);
    }
}

pub(super) async fn say(pull: &PullRequest<'_>, author: &str, command: &str) {
    heading(&format!("{author} says {command}"));
    quote(&pull.says(author, command).await);
}

/// Checks that one stack's output reached the next stack, and returns it.
async fn handed_on(world: &World, from: (&str, &str), to: (&str, &str)) -> Result<String> {
    let (given, taken) = (output(world, from.0, from.1).await?, output(world, to.0, to.1).await?);
    println!("    {}.{} = {given}\n    {}.{} = {taken}", from.0, from.1, to.0, to.1);
    ensure!(given == taken, "`{}` does not use the new value", to.0);
    Ok(given)
}
