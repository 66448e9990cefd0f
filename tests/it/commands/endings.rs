//! A pipe or a terminal that closes in the middle of an apply.

use std::process::Stdio;
use std::time::Duration;

use testkit::aws::Timing;
use testkit::cli::Run;
use testkit::faults::{Fault, When};
use testkit::tools;

use super::*;

#[tokio::test]
async fn a_closed_pipe_or_terminal_cancels_and_cleans_up_unless_under_nohup() {
    let (aws, project) = deployed_chain().await;

    project.edit("stackgate.yml", "  app:\n", "  app:\n    tags: {team: orders}\n");

    let endless = Timing { execution: Duration::from_secs(3600), ..Timing::default() };

    for (case, hangups, code, status) in [
        ("pipe", "--default-signal=HUP", 1, "UPDATE_COMPLETE"),
        ("terminal", "--default-signal=HUP", 1, "UPDATE_ROLLBACK_COMPLETE"),
        ("nohup", "--ignore-signal=HUP", 0, "UPDATE_COMPLETE"),
    ] {
        project.write("network.yaml", NETWORK.replace("one", case));
        // A closed pipe is found by the next write, so that execution must have an end to tell of.
        aws.set_stack_timing(
            "network",
            if case == "terminal" { endless } else { Timing::default() },
        );
        let held = aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
        let mut apply = project.command("env");
        apply.arg(hangups).arg(tools::stackgate()).args(["apply", "--yes"]);
        let mut apply = apply.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        held.reached().await;
        if case == "pipe" {
            drop((apply.stdout.take(), apply.stderr.take()));
        } else {
            let twice = format!("kill -s HUP {0}; kill -s HUP {0}", apply.id().unwrap());
            Run::of(project.command("sh").args(["-c", &twice])).await.ok();
        }
        held.release();
        let ended = tokio::time::timeout(Duration::from_secs(120), apply.wait_with_output());
        let ended = ended.await.expect(case).unwrap();
        assert_eq!(ended.status.code(), Some(code), "{case}: {ended:?}");
        assert_eq!(aws.status("network").await.unwrap(), status, "{case}");
        assert_eq!(aws.executed().contains(&"app".to_owned()), code == 0, "{case}");
        assert_eq!(aws.litter().await, NONE, "{case}");
    }
}
