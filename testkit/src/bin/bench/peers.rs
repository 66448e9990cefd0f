//! Sceptre and the AWS CLI, each doing the same work in its fastest ordinary way.

use std::path::Path;

use testkit::aws::Aws;
use testkit::cli::Project;
use testkit::tools;

use crate::fleet::{Fleet, PREFIX, Stack};
use crate::report::{Measured, measure};

#[derive(Clone, Copy)]
pub enum Peer {
    Sceptre,
    Cli,
}

pub const ALL: [Peer; 2] = [Peer::Sceptre, Peer::Cli];

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sceptre => "Sceptre",
            Self::Cli => "AWS CLI",
        }
    }

    /// Creates, shows and deletes a change set for every stack, all at once.
    pub async fn preview(self, fleet: Fleet, aws: &Aws, project: &Project) -> Measured {
        let (run, measured) = match self {
            // With no answer to its question, it deletes the change sets and exits with an error.
            Self::Sceptre => {
                sceptre(fleet, aws, project, &["update", "--change-set", "fleet"]).await
            }
            Self::Cli => {
                let preview = |Stack { name, .. }: &Stack| {
                    format!(
                        "(arn=$(cfn deploy --no-execute-changeset --stack-name {name} --template-file templates/{name}.yaml \
                         | grep -o 'arn:.*') && cfn describe-change-set --change-set-name $arn \
                         && cfn delete-change-set --change-set-name $arn) &\n"
                    )
                };
                shell(aws, project, &fleet.stacks().iter().map(preview).collect::<String>()).await
            }
        };
        let deleted = aws.calls_to("DeleteChangeSet").len();
        assert_eq!(
            (deleted, aws.executed().len()),
            (fleet.stacks().len(), 0),
            "{}: {run}",
            self.name()
        );
        measured
    }

    pub async fn deploy(self, fleet: Fleet, aws: &Aws, project: &Project) -> Measured {
        let (run, measured) = match self {
            Self::Sceptre => sceptre(fleet, aws, project, &["launch", "--yes", "fleet"]).await,
            // No output moves, so each stack keeps its parameters and nothing has to be looked up.
            Self::Cli => {
                let deploy = |Stack { name, .. }: &Stack| {
                    format!(
                        "cfn deploy --stack-name {name} --template-file templates/{name}.yaml &\n"
                    )
                };
                let stacks = fleet.stacks();
                let levels = stacks.chunk_by(|a, b| a.level == b.level);
                let levels: Vec<String> =
                    levels.map(|level| level.iter().map(deploy).collect()).collect();
                shell(aws, project, &levels.join("wait\n")).await
            }
        };
        assert_eq!(aws.executed().len(), fleet.stacks().len(), "{}: {run}", self.name());
        run.ok();
        measured
    }
}

type Finished = (testkit::cli::Run, Measured);

async fn sceptre(fleet: Fleet, aws: &Aws, project: &Project, arguments: &[&str]) -> Finished {
    project.write("config/config.yaml", format!("project_code: bench\nregion: {}\n", aws.region()));
    let file = |name: &str| format!("fleet/{}.yaml", name.trim_start_matches(PREFIX));
    for Stack { name, inputs, .. } in fleet.stacks() {
        let inputs: Vec<_> = inputs
            .iter()
            .map(|(key, from)| format!("{key}: !stack_output '{}::Arn'", file(from)))
            .collect();
        let config =
            format!("template: {{path: {name}.yaml}}\nparameters: {{{}}}\n", inputs.join(", "));
        project.write(format!("config/{}", file(&name)), config);
    }
    measure(project, Some(aws), &tools::program("sceptre").expect("Sceptre"), arguments).await
}

async fn shell(aws: &Aws, project: &Project, jobs: &str) -> Finished {
    let cli = tools::program("aws").expect("the AWS CLI").display().to_string();
    let script = format!(
        "cfn() {{ \"$0\" --endpoint-url {} cloudformation \"$@\"; }}\n{jobs}wait",
        aws.endpoint()
    );
    measure(project, Some(aws), Path::new("sh"), &["-c", &script, &cli]).await
}
