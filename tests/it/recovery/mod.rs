//! One story, told under every kind of trouble. It must always end the same way: nothing executed
//! twice or without approval, no litter, one comment, and true statuses.

mod crashes;
mod outages;
mod unsent;

use testkit::github::Pull;
use testkit::world::{Builder, World, until};

use crate::main_job::{APP, NETWORK};
use crate::world;

const BEFORE: &str = "\
version: 1
components:
  network: {template: network.yaml, parameters: {TopicName: orders}}
";

/// With the update of `network`, this makes each kind of member: updated, new, and with a hole.
const ADDED: &str = "  \
  alerts: {template: network.yaml, parameters: {TopicName: alerts}}
  app: {template: app.yaml, parameters: {TopicArn: {output: alerts.TopicArn}}}
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Open,
    ApplyTooEarly,
    Approve,
    Apply,
}

const STEPS: [Step; 4] = [Step::Open, Step::ApplyTooEarly, Step::Approve, Step::Apply];

struct Story {
    w: World,
    pull: Option<Pull>,
}

fn setting() -> Builder {
    world([("stackgate.yml", BEFORE), ("network.yaml", NETWORK), ("app.yaml", APP)])
        .env("STACKGATE_UPKEEP_INTERVAL", "1s")
}

impl Story {
    async fn start(setting: Builder) -> Self {
        let w = setting.start().await;
        w.aws.deploy("network", NETWORK, &[("TopicName", "orders")]).await;
        Self { w, pull: None }
    }

    fn pull(&self) -> &Pull {
        self.pull.as_ref().expect("the pull request is open")
    }

    /// Does the step's deed, and does not wait.
    fn begin(&mut self, step: Step) {
        if step == Step::Open {
            let (config, network) = (format!("{BEFORE}{ADDED}"), NETWORK.replace("one", "two"));
            self.pull =
                Some(self.w.repo.open([("stackgate.yml", config), ("network.yaml", network)]));
        } else if step == Step::Approve {
            self.pull().says("reviewer", &format!("/approve {}", self.pull().digest()));
        } else {
            self.pull().says("author", "/apply");
        }
    }

    /// Waits for the step's end, and checks all that must hold then.
    async fn verify(&self, step: Step) {
        let (w, pull, commands) = (&self.w, self.pull(), step as usize);
        let answered = || pull.comments().iter().filter(|comment| comment.is_by_bot()).count();
        until("the bot answers", async || answered() > commands).await;
        w.idle().await;
        until("the litter is gone", async || w.aws.litter().await.is_empty()).await;

        let applied = step == Step::Apply;
        let shown = format!("after {step:?}: {:#?}\n{}", pull.replies(), pull.plan_comment());
        let mut executed = w.aws.executed();
        executed.sort();
        let expected: &[&str] = if applied { &["alerts", "app", "network"] } else { &[] };
        assert_eq!(executed, expected, "{shown}");
        assert_eq!(pull.replies().len(), commands, "one reply a command, {shown}");
        for member in ["alerts", "app", "network"] {
            let status = if applied { "applied" } else { "planned" };
            assert!(pull.row(member).starts_with(status), "{shown}");
        }
        assert_eq!(pull.status("stackgate/plan").state, "success", "{shown}");
        let state = if applied { "success" } else { "pending" };
        assert_eq!(pull.status("stackgate/apply").state, state, "{shown}");
        if applied {
            let topic = &w.aws.outputs("alerts").await["TopicArn"];
            assert_eq!(w.aws.outputs("app").await["SubscribedTo"], *topic);
            w.finish().await;
        }
    }

    async fn tell(&mut self) {
        for step in STEPS {
            self.begin(step);
            self.verify(step).await;
        }
    }
}
