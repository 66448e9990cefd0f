//! The tutorial, the recipes and the examples, played from the very text that people read.
//!
//! | A block of | Is |
//! |---|---|
//! | `yaml` | A whole file, whose first line is `# PATH`. |
//! | `diff` | Edits. Each starts with `# PATH`, and its old text must be in that file exactly once. |
//! | `console` | Commands after `$ `. Each other line, but for `…`, must be part of what they print. |

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::json;
use testkit::aws::{Aws, new_account};
use testkit::cli::Project;
use testkit::tools;
use testkit::world::{PullRequest, World};

use crate::world;

const HOME: &str = "eu-west-1";
const STAGING: &str = "111111111111";
const PROD: &str = "222222222222";

/// The texts of a repository's files, by path.
type Texts = BTreeMap<String, String>;

fn read(path: &str) -> String {
    fs::read_to_string(tools::checkout().join(path)).unwrap_or_else(|it| panic!("{path}: {it}"))
}

/// Returns the language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Makes the edits of a `diff` block.
fn patch(files: &mut Texts, diff: &str) {
    for edit in format!("\n{diff}").split("\n# ").skip(1) {
        let (path, lines) = edit.split_once('\n').unwrap();
        let side = |without| {
            let lines = lines.lines().filter(|line| !line.starts_with(without));
            format!("\n{}\n", lines.map(|line| &line[1..]).join("\n"))
        };
        let (old, new) = (side('+'), side('-'));
        let text = files.get_mut(path).unwrap_or_else(|| panic!("there is no {path}"));
        assert_eq!(text.matches(&old).count(), 1, "{path} must have this once:{old}");
        *text = text.replace(&old, &new);
    }
}

/// Gives each account id in the manual one of its own, since all tests share the emulator.
#[derive(Default)]
struct Accounts(BTreeMap<String, String>);

impl Accounts {
    fn replace(&mut self, text: &str) -> String {
        let own = |id: &Captures| self.0.entry(id[0].into()).or_insert_with(new_account).clone();
        Regex::new(r"\b\d{12}\b").unwrap().replace_all(text, own).into_owned()
    }

    fn example(&mut self, folder: &str, paths: &[&str]) -> Texts {
        let file = |path: &&str| (path.to_string(), read(&format!("examples/{folder}/{path}")));
        paths.iter().map(file).map(|(path, text)| (path, self.replace(&text))).collect()
    }
}

/// Runs the commands of a `console` block. A command succeeds unless `echo $?` shows otherwise, and
/// changes as many stacks as it asks about.
async fn play(project: &Project, aws: &Aws, transcript: &str) {
    let transcript = format!("\n{transcript}");
    let mut commands = transcript.split("\n$ ").skip(1).peekable();
    while let Some(command) = commands.next() {
        let code = commands.next_if(|next| next.starts_with("echo $?"));
        let code = code.map_or(0, |it| it.lines().nth(1).unwrap().parse().unwrap());
        let mut lines = command.lines();
        let line = lines.next().unwrap().strip_prefix("stackgate ").unwrap();
        // There is no terminal here. The question itself is tested in `commands::asking`.
        let (asked, shown): (Vec<_>, Vec<_>) = lines.partition(|it| it.ends_with("[y/N] y"));
        let answer = if asked.is_empty() { "" } else { " --yes" };
        let before = aws.executions().len();
        let run = project.run(&format!("{line}{answer}")).await.exits(code);
        let stacks = asked.iter().flat_map(|it| it.split(' ')).find_map(|it| it.parse().ok());
        assert_eq!(aws.executions().len() - before, stacks.unwrap_or(0), "{line}: {run}");
        shown.iter().flat_map(|line| line.split('…')).fold(run, |run, part| run.says(part.trim()));
    }
}

#[tokio::test]
async fn the_tutorial_prints_what_it_shows_and_leaves_nothing() {
    let aws = Aws::start().await;
    let (project, mut files) = (Project::new([("unused", "")]).on(&aws), Texts::new());
    // The reader starts in an empty folder, which is no git repository.
    fs::remove_dir_all(project.path()).unwrap();
    for (language, text) in blocks(&read("docs/tutorial.md")) {
        match language {
            "yaml" => drop(files.insert(text.lines().next().unwrap()[2..].into(), text.into())),
            "diff" => patch(&mut files, text),
            "console" => play(&project, &aws, text).await,
            other => panic!("a block of {other:?} cannot be played"),
        }
        files.iter().for_each(|(path, text)| project.write(path, text));
    }
    let stacks = aws.executed().into_iter().map(|it| it.replace("tutorial-", "")).collect_vec();
    let built =
        ["staging-alerts", "staging-orders", "staging-orders", "prod-alerts", "prod-orders"];
    assert_eq!(stacks[..built.len()], built);
    let left = aws.at(aws.account(), HOME).call("DescribeStacks", json!({})).await.unwrap();
    assert!(!left.to_string().contains("tutorial-"), "{left}");
}

#[tokio::test]
async fn one_component_reaches_twenty_accounts_and_two_regions_from_thirty_lines() {
    let (aws, mut accounts) = (Aws::start().await, Accounts::default());
    let files = accounts.example("accounts", &["stackgate.yml", "baseline.yaml"]);
    assert_eq!(accounts.0.len(), 20);
    assert!(files["stackgate.yml"].lines().count() - accounts.0.len() <= 30);
    let project = Project::new(files).on(&aws);

    let page = read("docs/accounts.md");
    for (_, transcript) in blocks(&page).filter(|(language, _)| *language == "console") {
        play(&project, &aws, transcript).await;
    }

    let executions = aws.executions();
    assert_eq!(executions.len(), 40);
    for (nth, account) in accounts.0.values().enumerate() {
        let (is_canary, apply_role) = (nth < 2, aws.at(account, HOME).role("stackgate-apply"));
        let by_role =
            executions.iter().positions(|it| it.caller.role.as_ref() == Some(&apply_role));
        assert_eq!(by_role.map(|at| at < 4).collect_vec(), [is_canary; 2], "{account}");
        for region in [HOME, "us-east-1"] {
            let outputs = aws.at(account, region).outputs("baseline").await;
            assert_eq!(outputs["RetentionDays"], if is_canary { "30" } else { "365" });
        }
    }
    let last = aws.at(accounts.0.values().last().unwrap(), HOME).describe("baseline").await;
    assert_eq!(last["Tags"], json!([{"Key": "account", "Value": "support"}]));
}

/// `examples/shop`, deployed and served, with the steps of one recipe from `docs/tasks.md`.
struct Recipe {
    w: World,
    accounts: Accounts,
    /// The files after each step.
    steps: Vec<Texts>,
}

impl Recipe {
    async fn start(heading: &str) -> Self {
        let (page, mut accounts) = (read("docs/tasks.md"), Accounts::default());
        let mut files =
            accounts.example("shop", &["stackgate.yml", "stacks/data.yaml", "stacks/web.yaml"]);
        let w = world(Vec::from_iter(files.clone())).start().await;
        Project::new(files.clone()).on(&w.aws).run("apply --yes").await.ok();
        let section = page.split("\n## ").find(|it| it.starts_with(heading)).unwrap();
        let step = |(_, diff)| {
            patch(&mut files, &accounts.replace(diff));
            files.clone()
        };
        let steps = blocks(section).map(step).collect();
        Self { w, accounts, steps }
    }

    /// AWS, in the account that has this id in the manual.
    fn at(&self, account: &str, region: &str) -> Aws {
        self.w.aws.at(&self.accounts.0[account], region)
    }

    async fn open(&self, step: usize) -> PullRequest<'_> {
        self.w.open(Vec::from_iter(self.steps[step].clone())).await
    }

    /// Plays a step that an ordinary review allows, and returns the plan that was approved.
    async fn ship(&self, step: usize) -> String {
        let pr = self.open(step).await;
        let plan = pr.plan_comment();
        pr.approve("reviewer").await;
        apply_and_merge(&pr).await;
        plan
    }

    /// Merges a step that adds an environment, and plans `name` on an issue.
    async fn merge_and_plan(&self, name: &str) -> PullRequest<'_> {
        let pr = self.open(0).await;
        assert_eq!(pr.status("stackgate/apply").state, "success", "{}", pr.plan_comment());
        pr.merge("author").await;
        let issue = self.w.issue();
        issue.says("author", &format!("/plan {name}")).await;
        issue
    }

    /// The stacks that were executed since the example was deployed.
    fn executed(&self) -> Vec<String> {
        self.w.aws.executed().split_off(4)
    }

    async fn logs(&self, account: &str, action: &str, request: serde_json::Value) -> String {
        let (aws, target) = (self.at(account, HOME), format!("Logs_20140328.{action}"));
        aws.call_json("logs", &target, request).await.unwrap().to_string()
    }

    /// The physical id of a resource in `data`.
    async fn in_data(&self, account: &str, id: &str) -> serde_json::Value {
        let request = json!({"StackName": "data", "LogicalResourceId": id});
        let reply = self.at(account, HOME).call("DescribeStackResource", request).await.unwrap();
        reply["StackResourceDetail"]["PhysicalResourceId"].clone()
    }
}

async fn apply_and_merge(pr: &PullRequest<'_>) {
    let reply = pr.says("author", "/apply").await;
    assert_eq!(pr.status("stackgate/apply").state, "success", "{reply}\n{}", pr.plan_comment());
    pr.merge("author").await;
}

#[tokio::test]
async fn an_image_is_promoted_with_ordinary_reviews() {
    let recipe = Recipe::start("Promote an image").await;
    let tag = async |account| recipe.at(account, HOME).outputs("web").await["ImageTag"].clone();
    recipe.ship(0).await;
    assert_eq!([tag(STAGING).await, tag(PROD).await], ["2.4.0", "2.3.1"]);
    recipe.ship(1).await;
    assert_eq!([tag(STAGING).await, tag(PROD).await], ["2.4.0", "2.4.0"]);
    assert_eq!(recipe.executed(), ["web", "web"]);
    recipe.w.finish().await;
}

#[tokio::test]
async fn an_environment_is_merged_and_then_applied() {
    let recipe = Recipe::start("Add an environment").await;
    let issue = recipe.merge_and_plan("dev").await;
    issue.approve("reviewer").await;
    issue.says("author", "/apply").await;
    assert_eq!(recipe.executed(), ["data", "web"]);
    assert_eq!(recipe.at("333333333333", HOME).status("web").await.unwrap(), "CREATE_COMPLETE");
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_region_is_added_and_the_first_one_is_left_alone() {
    let recipe = Recipe::start("Add a region").await;
    let issue = recipe.merge_and_plan("prod").await;
    issue.approve("reviewer").await;
    issue.says("author", "/apply").await;
    assert_eq!(recipe.executed(), ["data", "web"]);
    assert_eq!(recipe.at(PROD, "us-east-1").status("web").await.unwrap(), "CREATE_COMPLETE");
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_component_is_renamed_and_nothing_changes() {
    let recipe = Recipe::start("Rename a component").await;
    let pr = recipe.open(0).await;
    assert!(pr.row("prod/storefront").contains("no changes"), "{}", pr.plan_comment());
    assert_eq!(pr.status("stackgate/apply").state, "success");
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_resource_is_imported_in_each_environment() {
    let recipe = Recipe::start("Import an existing resource").await;
    for account in [STAGING, PROD] {
        recipe.logs(account, "CreateLogGroup", json!({"logGroupName": "/shop/audit"})).await;
    }
    recipe.ship(0).await;
    for account in [STAGING, PROD] {
        assert_eq!(recipe.at(account, HOME).status("data").await.unwrap(), "IMPORT_COMPLETE");
        assert_eq!(recipe.in_data(account, "Audit").await, "/shop/audit");
    }
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_resource_moves_to_another_stack_with_what_it_holds() {
    let recipe = Recipe::start("Rename a resource").await;
    let stream = json!({"logGroupName": "/shop/web", "logStreamName": "yesterday"});
    recipe.logs(PROD, "CreateLogStream", stream).await;
    recipe.ship(0).await;
    let plan = recipe.ship(1).await;
    assert!(plan.contains("retained"), "{plan}");
    recipe.ship(2).await;
    assert_eq!(recipe.in_data(PROD, "WebLog").await, "/shop/web");
    let kept = recipe.logs(PROD, "DescribeLogStreams", json!({"logGroupName": "/shop/web"})).await;
    assert!(kept.contains("yesterday"), "{kept}");
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_secret_behind_a_dynamic_reference_is_deployed_and_never_seen() {
    const PASSWORD: &str = "correct-horse-battery";
    let recipe = Recipe::start("Use a secret").await;
    for account in [STAGING, PROD] {
        let value = json!({"password": PASSWORD}).to_string();
        let secret = json!({"Name": "shop/database", "SecretString": value});
        let aws = recipe.at(account, HOME);
        aws.call_json("secretsmanager", "secretsmanager.CreateSecret", secret).await.unwrap();
    }
    let pr = recipe.open(0).await;
    pr.approve("reviewer").await;
    apply_and_merge(&pr).await;
    assert!(recipe.in_data(PROD, "Database").await.is_string());
    let seen = format!("{:?}{:?}{}", pr.comments(), recipe.w.aws.calls(), recipe.w.logs());
    assert!(seen.contains("{{resolve:secretsmanager:shop/database") && !seen.contains(PASSWORD));
    assert_eq!(recipe.w.aws.calls_to("GetSecretValue").len(), 0);
    recipe.w.finish().await;
}

#[tokio::test]
async fn a_stack_is_deleted_only_with_the_flag() {
    let recipe = Recipe::start("Delete a stack").await;
    let pr = recipe.open(0).await;
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert!(reply.contains("--destructive") && recipe.executed().is_empty(), "{reply}");
    pr.approve_destructive("reviewer").await;
    apply_and_merge(&pr).await;
    for account in [STAGING, PROD] {
        let aws = recipe.at(account, HOME);
        assert_eq!((aws.status("web").await, aws.status("data").await.is_some()), (None, true));
    }
    recipe.w.finish().await;
}
