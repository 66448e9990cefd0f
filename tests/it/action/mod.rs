//! The Action, from its own `action.yml`, with a new empty folder for each event.

mod approvals;
mod budget;
mod download;
mod edits;
mod issues;
mod network;
mod outage;
pub mod runner;
mod turns;

use serde_json::Value;
use testkit::faults::{Fault, When};
use testkit::github::{NewPull, NewRun, Pull};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::main_job::{APP, NETWORK};
use runner::{DEPENDABOT, Job, Runner};

const CHAIN: &str = "
version: 1
components:
  network: {template: network.yaml, parameters: {TopicName: orders}}
  app: {template: app.yaml, parameters: {TopicArn: {output: network.TopicArn}}}
";

const ONE: &str = "version: 1\ncomponents: {topic: {template: topic.yaml}}";

fn topic(label: &str) -> [(&'static str, String); 1] {
    let resource = format!("{{Type: AWS::SNS::Topic, Properties: {{DisplayName: {label}}}}}");
    [("topic.yaml", format!("Resources: {{Topic: {resource}}}"))]
}

impl Runner {
    /// With the stack `topic` deployed.
    async fn with_topic(config: &str) -> Self {
        let [(path, template)] = topic("base");
        let runner = Self::start([("stackgate.yml", config), (path, &template)]).await;
        runner.aws.deploy("topic", &template, &[]).await;
        runner
    }

    async fn planned(&self, label: &str) -> Pull {
        let pull = self.repo.open(topic(label));
        self.run().await.ends("planned", 0);
        pull
    }

    pub async fn says(&self, pull: &Pull, login: &str, text: &str) -> Job {
        pull.says(login, text);
        self.run().await
    }
}

/// Serves these routes on loopback for as long as the handle is kept. Returns their address.
async fn serve(routes: axum::Router) -> (String, AbortOnDropHandle<std::io::Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
}

/// Comments without waiting for its run, which an approval does not need. Returns its id.
pub fn approve(pull: &Pull) -> u64 {
    pull.says("reviewer", &format!("/approve {}", pull.digest()))
}

#[track_caller]
fn assert_replied(pull: &Pull, text: &str) {
    let last = pull.replies().pop().unwrap_or_default();
    assert!(last.contains(text), "expected {text:?} in:\n{last}");
}

#[tokio::test]
async fn an_apply_names_its_pull_request_and_commit_and_uses_no_profile() {
    let runner =
        Runner::with_topic(&format!("{ONE}\nenvironments: {{prod: {{profile: mine}}}}")).await;
    let pull = runner.planned("new").await;
    approve(&pull);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);

    let token = runner.aws.executions().remove(0).token.unwrap();
    assert!(
        token.starts_with(&format!("stackgate-pr{}-{}-", pull.number(), pull.head())),
        "{token}"
    );
}

#[tokio::test]
async fn a_chain_with_a_hole_goes_from_plan_to_applied_on_one_approval() {
    let runner = Runner::start([("stackgate.yml", "version: 1\ncomponents: {}")]).await;
    let pull =
        runner.repo.open([("stackgate.yml", CHAIN), ("network.yaml", NETWORK), ("app.yaml", APP)]);

    let plan = runner.run().await.ends("planned", 0);
    assert!(pull.row("app").contains("inputs from network"));
    assert!(pull.status("stackgate/plan").description.contains("1 with holes"));
    assert_eq!(pull.check_runs().len(), 1);
    assert!(plan.summary.contains("| `network` | network | planned | 1 |"), "{}", plan.summary);
    assert!(plan.outputs["digest"].starts_with(&format!("sha256:{}", pull.digest())));
    let counts = ["changes", "create", "update", "replace", "delete", "unknown"];
    assert_eq!(counts.map(|name| &plan.outputs[name]), ["2", "3", "0", "0", "0", "0"]);
    let file = std::fs::read(&plan.outputs["plan-file"]).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&file).unwrap()["digest"], plan.outputs["digest"]);

    runner.says(&pull, "reviewer", &format!("/approve {}", pull.digest())).await.ends("noted", 0);
    assert_replied(&pull, "`reviewer` approved `app`, `network`");
    let applied = runner.says(&pull, "author", "/apply").await.ends("applied", 0);
    assert_eq!(applied.outputs["changes"], "0");
    assert_eq!(runner.aws.executed(), ["network", "app"]);
    let topic = &runner.aws.outputs("network").await["TopicArn"];
    assert_eq!(&runner.aws.outputs("app").await["SubscribedTo"], topic);
    assert_eq!(pull.status("stackgate/apply").state, "success");
    assert!(runner.aws.litter().await.is_empty());

    let group = pull.enqueue("author");
    runner.run().await.ends("noted", 0);
    assert_eq!(runner.repo.status(&group, "stackgate/apply").unwrap().state, "success");
    for token in runner.github.tokens() {
        assert!(!format!("{}{}", applied.step, applied.summary).contains(&token));
    }
}

#[tokio::test]
async fn the_end_of_a_build_plans_its_pull_request() {
    let runner = Runner::start([("stackgate.yml", crate::builds::CONFIG)]).await;
    let pull = runner.repo.open([("src/app", "1")]);
    runner.run().await.ends("noted", 0);
    assert_eq!(pull.status("stackgate/plan").state, "pending");

    runner.repo.start_build(pull.new_run("build.yml")).succeed("site", crate::builds::built("one"));
    runner.run().await.ends("planned", 0);
    approve(&pull);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
    assert_eq!(runner.aws.outputs("app").await["Label"], "one");
}

#[tokio::test]
async fn the_end_of_a_merged_commits_build_goes_on_with_the_merge() {
    let config = crate::builds::CONFIG.replace("prod: {}", "prod: {apply: after-merge}");
    let runner = Runner::start([("stackgate.yml", config)]).await;
    let pull = runner.repo.open([("src/app", "1")]);
    runner.repo.start_build(pull.new_run("build.yml")).succeed("site", crate::builds::built("one"));
    runner.run().await.ends("planned", 0);
    approve(&pull);
    let commit = pull.squash("author");
    runner.run().await.ends("noted", 0);
    let status = || runner.repo.status(&commit, "stackgate/apply").unwrap();
    assert!(status().description.contains("waits for a build"), "{:?}", status());

    let on_main =
        NewRun { commit: commit.clone(), branch: "main".to_owned(), ..pull.new_run("build.yml") };
    let build = runner.repo.start_build(on_main);
    build.succeed("site", crate::builds::built("one"));
    let ended = runner.event();
    for _ in 0..2 {
        runner.run_event(&ended).await.ends("noted", 0);
    }
    assert_eq!(pull.replies().len(), 1, "{:#?}", pull.replies());
    assert_replied(&pull, "Say `/apply` to apply `app`");
    assert!(status().description.contains("Say /apply"), "{:?}", status());
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);

    build.run_again("author");
    build.succeed("site", crate::builds::built("two"));
    runner.run().await.ends("ignored", 0);
    assert_eq!(status().state, "success");
}

#[tokio::test]
async fn dependabot_needs_no_aws_where_it_touches_no_stack() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.repo.open_as(NewPull::by(DEPENDABOT), [("package.json", "{}")]);
    runner.run().await.ends("planned", 0);
    for context in ["stackgate/plan", "stackgate/apply"] {
        assert_eq!(pull.status(context).state, "success");
    }
}

#[tokio::test]
async fn hostile_text_reaches_no_shell_and_commands_no_runner() {
    let runner = Runner::with_topic(ONE).await;
    let folder = tempfile::TempDir::with_prefix("hostile").unwrap();
    let touch = format!("touch${{IFS}}{}/reached", folder.path().display());
    let branch = format!("x';{touch};'\"$({touch})`{touch}`");
    let title = format!("{branch}\n::set-output name=result::applied");
    let new = NewPull { title: &title, branch: Some(&branch), ..NewPull::by("author") };
    let pull = runner.repo.open_as(new, topic("new"));

    let plan = runner.run().await.ends("planned", 0);
    approve(&pull);
    let apply = runner.says(&pull, "author", &format!("/apply {title}")).await.ends("refused", 3);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    for Job { step, .. } in [plan, apply] {
        let lines: Vec<_> = step.stderr.lines().collect();
        let resume = lines[0].strip_prefix("::stop-commands::").expect("commands are off at once");
        assert_eq!((lines[lines.len() - 1], &*step.stdout), (&*format!("::{resume}::"), ""));
    }
}

#[tokio::test]
async fn a_fork_is_checked_offline_until_a_writer_has_it_planned() {
    let runner = Runner::with_topic(ONE).await;
    let fork = NewPull { fork: true, ..NewPull::by("stranger") };
    let pull =
        runner.repo.open_as(fork, [("topic.yaml", "Resources: {A-B: {Type: AWS::SNS::Topic}}")]);
    let broken = runner.run().await.ends("failed", 1);
    assert!(broken.summary.contains("non alphanumeric"), "{}", broken.summary);

    pull.push(topic("new"));
    let checked = runner.run().await.ends("planned", 0);
    assert!(checked.summary.contains("checked offline"), "{}", checked.summary);
    let requests = runner.github.requests();
    assert!(requests.iter().all(|it| it.method == "GET" || it.operation == "git"));

    runner.says(&pull, "stranger", "/plan").await.ends("refused", 3);
    runner.says(&pull, "reviewer", "/plan").await.ends("planned", 0);
    assert_replied(&pull, "say `/plan` again");
    assert!(runner.aws.calls().is_empty());
    runner.says(&pull, "reviewer", "/plan").await.ends("planned", 0);
    approve(&pull);
    runner.says(&pull, "reviewer", "/apply").await.ends("applied", 0);
}

#[tokio::test]
async fn a_merge_applies_nothing_until_someone_says_so() {
    let rules = "{apply: after-merge, approvers: ['@acme/platform', '@reviewer']}";
    let runner = Runner::with_topic(&format!("{ONE}\nenvironments: {{prod: {rules}}}")).await;
    let pull = runner.planned("new").await;
    assert!(!pull.plan_comment().to_lowercase().contains("merging applies"));
    approve(&pull);
    let merge = pull.merge("author");
    runner.run().await.ends("noted", 0);
    let states = || {
        [&pull.head(), &merge].map(|it| runner.repo.status(it, "stackgate/apply").unwrap().state)
    };
    assert_eq!(states(), ["pending"; 2]);
    assert_replied(&pull, "`/apply`");
    assert!(runner.aws.executed().is_empty());

    let held = runner.aws.faults().add(When::named("ExecuteChangeSet").once(), Fault::HoldBefore);
    let meanwhile = async {
        held.reached().await;
        runner.planned("newer").await;
        let locks = runner.repo.git(&["show", "refs/stackgate/locks:state.json"]);
        assert!(locks.contains("topic"), "a plan freed the lock of a running apply: {locks}");
        held.release();
    };
    tokio::join!(runner.says(&pull, "author", "/apply"), meanwhile).0.ends("applied", 0);
    assert_eq!(runner.aws.executed(), ["topic"]);
    assert_eq!(states(), ["success"; 2]);
}

#[tokio::test]
async fn a_missing_permission_is_named_and_a_lost_answer_is_survived() {
    let runner = Runner::with_topic(ONE).await;
    let faults = runner.aws.faults();
    let pull = runner.repo.open(topic("new"));
    let event = runner.event();
    let denial = faults.add(When::named("git/create-tree"), Fault::Deny);
    runner.run_event(&event).await.ends("failed", 1).step.says("`contents: write`");

    denial.release();
    for write in ["git/create-ref", "issues/create-comment"] {
        faults.add(When::named(write).once(), Fault::FailAfter);
    }
    faults.add(When::named("graphql").containing("updateRefs").once(), Fault::FailAfter);
    runner.run_event(&event).await.ends("planned", 0);
    assert_eq!(pull.comments().len(), 1);

    let group = pull.enqueue("author");
    runner.run().await.ends("noted", 0);
    assert_eq!(runner.repo.status(&group, "stackgate/apply").unwrap().state, "failure");
}

#[tokio::test]
async fn an_approval_counts_although_the_first_reads_lack_it() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    runner.github.stick_reads("issues/list-comments", 3);
    approve(&pull);
    runner.run().await.step.ok();
    assert_replied(&pull, "Ready to apply");
}

#[tokio::test]
async fn a_push_is_planned_although_the_first_reads_lack_it() {
    let runner = Runner::with_topic(ONE).await;
    let pull = runner.planned("new").await;
    runner.github.stick_reads("pulls/get", 3);
    pull.push(topic("newer"));
    runner.run().await.ends("planned", 0);
    assert_eq!(pull.status("stackgate/plan").state, "success");
}
