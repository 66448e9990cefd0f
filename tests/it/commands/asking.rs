//! `apply` without a saved plan, and what else only a person at a shell meets.

use std::process::Stdio;

use testkit::cli::Run;
use testkit::tools;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const QUESTION: &str = "[y/N] ";

/// Runs a program on a pseudo-terminal, which is connected to this script's stdin and stdout.
const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/// Runs `apply` on a terminal. Once it asks, this calls `meanwhile` and then types `answer`.
async fn answering(project: &Project, meanwhile: impl FnOnce(), answer: &str) -> Run {
    let mut command = project.command("python3");
    command.args(["-c", ON_A_TERMINAL]).arg(tools::stackgate()).arg("apply").env("NO_COLOR", "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut shown = Vec::new();
    while !String::from_utf8_lossy(&shown).contains(QUESTION) {
        let read = screen.read_buf(&mut shown).await.unwrap();
        assert!(read > 0, "it never asked: {}", String::from_utf8_lossy(&shown));
    }
    assert!(String::from_utf8_lossy(&shown).contains("AWS::SNS::Topic"), "the plan comes first");
    meanwhile();
    keys.write_all(answer.as_bytes()).await.unwrap();
    screen.read_to_end(&mut shown).await.unwrap();
    let code = child.wait().await.unwrap().code().unwrap();
    Run { code, stdout: String::from_utf8_lossy(&shown).into_owned(), stderr: String::new() }
}

#[tokio::test]
async fn only_a_yes_applies_and_only_the_plan_that_was_shown() {
    let aws = Aws::start().await;
    let project = chain(&aws);
    let (end_of_input, interrupt) = ("\x04", "\x03");
    for answer in ["no\n", "\n", end_of_input, interrupt] {
        answering(&project, || (), answer).await.exits(3).says("Nothing was applied");
    }
    let edit = || project.edit("network.yaml", "one", "two");
    answering(&project, edit, "yes\n").await.exits(3).says("does not match the plan above");
    assert_eq!(aws.executed(), NONE);

    answering(&project, || (), "Y\n").await.ok().says("Apply this plan to 2 stacks?");
    assert_eq!(aws.executed(), ["network", "app"]);
    assert_eq!(aws.litter().await, NONE);
}

#[tokio::test]
async fn without_a_terminal_it_needs_yes_which_does_not_allow_destruction() {
    let (aws, project) = deployed_chain().await;
    project.run("apply").await.ok().says("no changes");

    project.edit("stackgate.yml", "orders", "sales");
    let refused = project.run("apply --destructive --format json").await.exits(3).says("`--yes`");
    assert_eq!(members(&refused), ["app planned", "network planned"]);
    project.run("apply --yes").await.exits(3).says("--destructive");
    project.run("apply --plan plan.json --only app").await.exits(2);
    assert_eq!(aws.executed(), NONE);

    let applied = project.run("apply --yes --destructive --format json").await.ok();
    assert_eq!(members(&applied), ["app applied", "network applied"]);

    project.edit("app.yaml", "Resources:", "Resourses:");
    project.edit("network.yaml", "one", "two");
    project.run("apply --yes").await.exits(1).says("app.yaml");
    assert_eq!(aws.executed(), ["network", "app"]);
}

#[tokio::test]
async fn a_saved_plan_is_not_zipped_with_the_code_around_it() {
    let aws = Aws::start().await;
    let bucket = aws.make_bucket().await;
    let config = format!(
        "environments: {{dev: {{artifact_bucket: {bucket}}}}}\ncomponents: {{layer: {{template: layer.yaml}}}}"
    );
    let layer = "Resources: {Layer: {Type: AWS::Lambda::LayerVersion, Properties: {Content: .}}}";
    let files = [("stackgate.yml", config.as_str()), ("layer.yaml", layer), ("index.py", "pass")];
    let project = Project::new(files).on(&aws);
    let digest =
        project.run("plan --format json --out old.json").await.ok().json()["digest"].take();

    project.write("plan.json", "");
    let again = project.run("plan --format json --out plan.json").await.ok();
    assert_eq!(again.json()["digest"], digest);
    assert_eq!(members(&project.run("plan --format json --base main").await.ok()), NONE);
    project.run("apply --plan plan.json").await.ok();
    assert!(!aws.executions()[0].token.as_ref().unwrap().contains("dirty"));
}

#[tokio::test]
async fn bash_completes_commands_and_their_options() {
    let project = Project::new([("README", "")]);
    project.write("complete.bash", project.run("completions bash").await.ok().stdout);
    let script = r#"source complete.bash; COMP_WORDS=(stackgate status --on); COMP_CWORD=2
        _stackgate stackgate --on status; echo "${COMPREPLY[@]}""#;
    let completed = Run::of(project.command("bash").args(["-c", script])).await.ok();
    assert_eq!(completed.stdout.trim(), "--only");
    project.run("completions zsh").await.ok().says("#compdef stackgate");
}
