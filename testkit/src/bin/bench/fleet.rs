//! The stacks that are measured: a grid in which each reads two outputs of the level above.

use std::time::Duration;

use testkit::aws::{Aws, Timing};
use testkit::cli::Project;

use crate::report::Base;

pub const TIMING: Timing = Timing {
    request: Duration::from_millis(50),
    change_set: Duration::from_secs(6),
    execution: Duration::from_secs(10),
};
pub const ONE_CHANGE_SET: Base = Base { name: "one change set", time: TIMING.change_set };
/// Sceptre finds a stack only by a name that is made of its project and its folder.
pub const PREFIX: &str = "bench-fleet-";
pub const TWELVE: Fleet = Fleet { levels: 4, width: 3 };

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    None,
    /// Updates a parameter in place, so that no output moves.
    Update,
    /// Replaces the topic, so that the level below has holes.
    Replace,
}

#[derive(Clone, Copy)]
pub struct Fleet {
    pub levels: usize,
    pub width: usize,
}

pub struct Stack {
    pub name: String,
    pub level: usize,
    /// Each parameter, and the stack whose `Arn` fills it.
    pub inputs: Vec<(&'static str, String)>,
}

impl Stack {
    pub fn file(&self, edit: Edit) -> (String, String) {
        let name = &self.name;
        let topic = if edit == Edit::Replace { "new" } else { "old" };
        let value = if edit == Edit::Update { "new" } else { "old" };
        let template = format!(
            "Parameters:
  Left: {{Type: String, Default: none}}
  Right: {{Type: String, Default: none}}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties: {{TopicName: {name}-{topic}}}
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {{Type: String, Value: !Sub '{value} ${{Left}} ${{Right}}'}}
Outputs:
  Arn: {{Value: !Ref Topic}}
"
        );
        (format!("templates/{name}.yaml"), template)
    }
}

impl Fleet {
    /// Upstream first.
    pub fn stacks(self) -> Vec<Stack> {
        let name = |level: usize, column: usize| format!("{PREFIX}{level}-{}", column % self.width);
        let stack = |n: usize| {
            let (level, column) = (n / self.width, n % self.width);
            let inputs =
                |above| vec![("Left", name(above, column)), ("Right", name(above, column + 1))];
            Stack {
                name: name(level, column),
                level,
                inputs: level.checked_sub(1).map(inputs).unwrap_or_default(),
            }
        };
        (0..self.levels * self.width).map(stack).collect()
    }

    pub fn templates(self, edit: Edit) -> Vec<(String, String)> {
        self.stacks().iter().map(|stack| stack.file(edit)).collect()
    }

    /// The templates and `stackgate.yml`.
    pub fn files(self, edit: Edit) -> Vec<(String, String)> {
        let mut config = "version: 1\ncomponents:\n".to_owned();
        for Stack { name, inputs, .. } in self.stacks() {
            let inputs: Vec<_> =
                inputs.iter().map(|(key, from)| format!("{key}: {{output: {from}.Arn}}")).collect();
            let parameters = inputs.join(", ");
            config += &format!(
                "  {name}: {{template: templates/{name}.yaml, on_replace: allow, parameters: {{{parameters}}}}}\n"
            );
        }
        [self.templates(edit), vec![("stackgate.yml".to_owned(), config)]].concat()
    }

    /// Deploys the unedited stacks, and then starts the simulated delays.
    pub async fn deploy(self, aws: &Aws) {
        for stack in self.stacks() {
            let mut parameters = Vec::new();
            for (key, from) in &stack.inputs {
                parameters.push((*key, aws.outputs(from).await["Arn"].clone()));
            }
            let parameters: Vec<_> =
                parameters.iter().map(|(key, value)| (*key, value.as_str())).collect();
            aws.deploy(&stack.name, &stack.file(Edit::None).1, &parameters).await;
        }
        aws.set_timing(TIMING);
    }

    /// A new account with the stacks deployed, and a checkout in which all are edited.
    pub async fn edited(self, edit: Edit) -> (Aws, Project) {
        let aws = Aws::start().await;
        self.deploy(&aws).await;
        let project = Project::new(self.files(edit)).on(&aws);
        (aws, project)
    }
}
