//! The demo of a CDK app: `examples/cdk` is deployed by the CDK itself, and a pull request changes its code.

use std::path::Path;

use anyhow::{Result, ensure};

use super::story::{heading, say, show_plan};
use crate::aws::{Aws, Timing};
use crate::cdk_cli::EXAMPLE;
use crate::cli::Project;
use crate::github::{BuildRun, Files, NewPull, Pull, Verdict};
use crate::world::World;

const TITLE: &str = "Make the thumbnails larger";

/// The pull request, as the file, the text to find and the text to put there.
const EDITS: [(&str, &str, &str); 2] = [
    ("resize/resize.py", "LONGEST_SIDE = 200", "LONGEST_SIDE = 400"),
    ("app.js", "memorySize: 256", "memorySize: 512"),
];

/// A pull request whose build has started.
pub struct CdkDemo {
    pub world: World,
    pub pull: Pull,
    /// Stands for the workflow's runner.
    checkout: Project,
    run: BuildRun,
}

impl CdkDemo {
    /// Starts everything, deploys the example, and opens the pull request.
    pub async fn open(stackgate: &Path, timing: Timing) -> Result<Self> {
        let aws = Aws::start().await;
        let checkout = Project::of_cdk_example().with_cdk().on(&aws);
        eprintln!("Deploying examples/cdk with `cdk bootstrap` and `cdk deploy`");
        checkout.synth().await?;
        checkout.bootstrap().await;
        checkout.cdk_deploy().await.ok();
        aws.set_timing(timing);

        let files = || Files::from_iter(EXAMPLE.map(|path| (path, checkout.read(path))));
        let world = World::builder(stackgate, files()).aws(&aws).sign_in().start().await;
        EDITS.iter().for_each(|(path, old, new)| checkout.edit(path, old, new));
        let new = NewPull { title: TITLE, branch: Some("larger"), ..NewPull::by("author") };
        let pull = world.repo.open_as(new, files());
        let run = world.repo.start_build(pull.new_run("stackgate-build.yml"));
        Ok(Self { world, pull, checkout, run })
    }

    /// Does what the build workflow does.
    pub async fn build(&self) -> Result<()> {
        self.run.succeed("cdk-out", self.checkout.synth().await?);
        Ok(())
    }

    /// The whole story in the terminal, with each step checked.
    pub async fn play(&self) -> Result<()> {
        let (world, pull) = (&self.world, self.world.watch(self.pull.clone()));
        heading(&format!("author opens a pull request: {TITLE}"));
        world.idle().await;
        show_plan(&pull);
        ensure!(pull.status("stackgate/plan").state == "pending", "it does not wait for the build");

        heading("the workflow runs `cdk synth`, with no credentials, and uploads cdk.out");
        self.build().await?;
        world.idle().await;
        show_plan(&pull);

        heading("reviewer approves the pull request");
        pull.review("reviewer", Verdict::Approved).await;
        say(&pull, "author", "/apply").await;
        ensure!(
            pull.status("stackgate/apply").state == "success",
            "the apply's status is not green"
        );
        world.finish().await;

        heading("cdk diff");
        let diff = self.checkout.cdk("diff --fail --method=template --app cdk.out").await;
        diff.stderr.lines().for_each(|line| println!("{}", format!("    {line}").trim_end()));
        ensure!(diff.code == 0, "the CDK sees a difference");
        println!("\nAn ordinary review shipped new code, and stackgate ran none of it.");
        Ok(())
    }
}
