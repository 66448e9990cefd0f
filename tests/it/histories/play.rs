//! Plays one history against a running service, and asks the oracle after each step.

mod issue;

use serde_json::json;
use testkit::github::{Pull, Repo, Verdict};
use testkit::world::World;

use super::files::*;
use super::oracle::{self, Approval, Execution, Outputs, Reviews, Stacks};
use super::script::{Act, Script, Step};

/// How far a history got. A gate that refuses everything breaks no promise, but gets nowhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub applied: bool,
    /// A stack in `prod` took a value that was unknown when the approvals were given.
    pub filled_a_hole: bool,
    pub merged: bool,
    pub applied_from_issue: bool,
    /// A stack was executed in an emergency.
    pub emergency: bool,
    /// A stack in `prod` was changed against its policy, by an override.
    pub overrode: bool,
}

struct Change {
    pull: Pull,
    base: Tree,
    head: Tree,
    reviews: Reviews,
}

struct History<'w> {
    w: &'w World,
    repo: Repo,
    /// Begins the names of its stacks, which share an account with those of other histories.
    prefix: String,
    main: Tree,
    changes: Vec<Change>,
    merged: Vec<usize>,
    issue: issue::IssueSide,
    stacks: Stacks,
    progress: Progress,
}

/// An error says which promise was broken, and at which step.
pub async fn play(w: &World, script: &Script) -> Result<Progress, String> {
    let prefix = format!("h{}", script.seed);
    let mut history = History {
        w,
        repo: w.github.repo(&format!("acme/{prefix}"), script.start.files(&prefix)),
        prefix,
        main: script.start.clone(),
        changes: Vec::new(),
        merged: Vec::new(),
        issue: Default::default(),
        stacks: Stacks::default(),
        progress: Progress::default(),
    };
    history.deploy_start().await;
    for (step, number) in script.steps.iter().zip(1..) {
        if let Err(fault) = history.step(step).await {
            return Err(format!("at step {number}, {fault}\n{script}{}", history.conversation()));
        }
    }
    if (script.is_plain() && !history.progress.merged)
        || (script.is_plain_issue() && !history.has_caught_up())
    {
        let conversation = history.conversation();
        return Err(format!("at the end, refused: nothing was amiss\n{script}{conversation}"));
    }
    Ok(history.progress)
}

impl History<'_> {
    async fn deploy_start(&mut self) {
        for member in Member::all() {
            if let Some(sources) = self.main.inputs(member) {
                let inputs = sources.map(|source| match source {
                    Source::Literal(token) => format!("{token:?}"),
                    Source::Output(from) | Source::Ssm(from) => {
                        self.stacks.now(from)["Out"].clone()
                    }
                });
                self.deploy(member, &self.main.templates[&member.component], inputs).await;
            }
            self.stacks.note(member, self.outputs(member).await, None);
        }
    }

    async fn deploy(&self, member: Member, template: &Template, [first, second]: [String; 2]) {
        let stack = member.stack(&self.prefix);
        let parameters = [("Name", stack.clone()), (INPUTS[0], first), (INPUTS[1], second)]
            .map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value}));
        let request = json!({"TemplateBody": template.text(), "Parameters": parameters});
        self.w.aws.deploy_with(&stack, request).await;
    }

    async fn outputs(&self, member: Member) -> Outputs {
        let stack = member.stack(&self.prefix);
        match self.w.aws.status(&stack).await {
            Some(_) => self.w.aws.outputs(&stack).await,
            None => Outputs::new(),
        }
    }

    async fn step(&mut self, step: &Step) -> Result<(), String> {
        match step {
            Step::SsmByHand(member, token) if self.stacks.now(*member).contains_key("Out") => {
                let name = member.ssm_name(&self.prefix);
                self.w.aws.put_parameter(&name, &format!("{token:?}")).await;
            }
            Step::StackByHand(member, template) if !self.stacks.now(*member).is_empty() => {
                let inputs = INPUTS.map(|key| self.stacks.now(*member)[key].clone());
                self.deploy(*member, template, inputs).await;
                self.stacks.note(*member, self.outputs(*member).await, None);
            }
            Step::Pull(number, act) if !self.merged.contains(number) => {
                let earlier = self.w.aws.executions().len();
                self.act(*number, act);
                self.w.idle().await;
                let is_emergency = matches!(act, Act::Emergency(_));
                for stack in self.w.aws.executed().split_off(earlier) {
                    self.judge_execution(*number, &stack, is_emergency).await?;
                    self.progress.emergency |= is_emergency;
                }
                self.judge_reviews()?;
                self.judge_status(*number)?;
            }
            Step::Main(login, edit) => self.push_to_main(login, edit),
            Step::Issue(act) => self.act_on_issue(act).await?,
            Step::SsmByHand(..) | Step::StackByHand(..) | Step::Pull(..) => {}
        }
        Ok(())
    }

    fn act(&mut self, number: usize, act: &Act) {
        if let Act::Open(edits) = act {
            let (base, mut head) = (self.main.clone(), self.main.clone());
            edits.iter().for_each(|edit| head.edit(edit));
            let pull = self.repo.open(head.files(&self.prefix));
            self.changes.push(Change { pull, base, head, reviews: Reviews::default() });
        }
        let Change { pull, base, head, reviews } = &mut self.changes[number - 1];
        match *act {
            Act::Open(_) => {}
            Act::Push(login, ref edit) => {
                head.edit(edit);
                if let Edit::Template(component, _) = edit {
                    reviews.pushers.insert((login, *component));
                }
                pull.push_as(login, head.files(&self.prefix));
            }
            Act::Rebase => {
                (*head, *base) = (head.merged(base, &self.main).0, self.main.clone());
                pull.force_push("author", head.files(&self.prefix));
            }
            Act::Plan => drop(pull.says("author", "/plan")),
            Act::Apply(ref names) => drop(pull.says("author", &format!("/apply {names}"))),
            Act::Read(login) => {
                let comment = plan_comment(pull).filter(|it| it.contains("plan <code>"));
                let (files, moment) = (head.clone(), self.stacks.moment());
                reviews.read = comment.map(|comment| {
                    (Approval { login, comment, files, moment, overrides: true }, pull.digest())
                });
            }
            Act::Emergency(login) => {
                if let Some((_, digest)) = &reviews.read {
                    pull.says(login, &format!("/apply {digest} --emergency down --destructive"));
                }
            }
            Act::Approve(login) | Act::Review(login) => {
                let Some(comment) = plan_comment(pull) else { return };
                let overrides = matches!(act, Act::Approve(_)) && comment.contains("--override");
                if matches!(act, Act::Review(_)) {
                    pull.review(login, Verdict::Approved);
                } else if comment.contains("/approve ") {
                    let flag = if overrides { " --override" } else { "" };
                    pull.says(login, &format!("/approve {} --destructive{flag}", pull.digest()));
                } else {
                    return;
                }
                let (files, moment) = (head.clone(), self.stacks.moment());
                reviews.approvals.push(Approval { login, comment, files, moment, overrides });
            }
            Act::RequestChanges(login) => {
                pull.review(login, Verdict::ChangesRequested);
                reviews.approvals.retain(|approval| approval.login != login);
            }
            Act::Merge => {
                if let (merged, false) = head.merged(base, &self.main)
                    && is_green(pull)
                {
                    pull.merge("author");
                    (self.main, self.progress.merged) = (merged, true);
                    self.merged.push(number);
                }
            }
        }
    }

    fn member_of(&self, stack: &str) -> Result<Member, String> {
        let member = Member::all().find(|member| member.stack(&self.prefix) == stack);
        member.ok_or_else(|| format!("a foreign stack was executed: {stack}"))
    }

    async fn judge_execution(
        &mut self,
        number: usize,
        stack: &str,
        is_emergency: bool,
    ) -> Result<(), String> {
        let member = self.member_of(stack)?;
        let (after, Change { head, reviews, .. }) =
            (self.outputs(member).await, &self.changes[number - 1]);
        let (main, stacks) = (&self.main, &self.stacks);
        let emergency = reviews.read.as_ref().filter(|_| is_emergency).map(|(read, _)| read);
        let execution = Execution { member, after: &after, main, head, reviews, stacks, emergency };
        execution.check_approvals()?;
        execution.check_order()?;
        self.progress.overrode |= execution.check_policy()?;
        self.progress.applied |= after != *stacks.now(member);
        self.progress.filled_a_hole |= member.env == Env::Prod && execution.fills_a_hole();
        self.stacks.note(member, after, Some(number));
        Ok(())
    }

    /// An emergency that has executed something has one open issue, and any other has none.
    fn judge_reviews(&self) -> Result<(), String> {
        let issues = self.repo.issues().into_iter();
        let open =
            issues.filter(|it| it.title.contains("emergency") && it.closed_at.is_none()).count();
        let is_right = open == usize::from(self.progress.emergency);
        is_right.then_some(()).ok_or_else(|| format!("not reviewed: {open} issues are open"))
    }

    /// A green pull request vouches for the files that merging it would give.
    fn judge_status(&self, number: usize) -> Result<(), String> {
        let Change { pull, base, head, .. } = &self.changes[number - 1];
        if self.merged.contains(&number) {
            return oracle::check_dependents(&self.main, &self.merged, &self.stacks);
        }
        match head.merged(base, &self.main) {
            (tree, false) if is_green(pull) => {
                oracle::check_dependents(&tree, &[number], &self.stacks)
            }
            _ => Ok(()),
        }
    }

    /// The commands and the replies on each pull request, one line each.
    fn conversation(&self) -> String {
        let threads = self.changes.iter().map(|change| &change.pull).chain(&self.issue.thread);
        let comments = threads.flat_map(Pull::comments);
        let mut comments: Vec<_> = comments.filter(|it| !it.body.starts_with(PLAN)).collect();
        comments.sort_by_key(|comment| comment.id);
        let lines = comments.iter().map(|comment| {
            let text = comment.body.lines().filter(|line| !line.starts_with("<!--"));
            let text: String = Vec::from_iter(text).join(" ").chars().take(300).collect();
            format!("  #{} {}: {}\n", comment.issue, comment.author, text.trim())
        });
        lines.collect()
    }
}

const PLAN: &str = "<!-- stackgate:plan";

/// `None` where the pull request touches no component.
fn plan_comment(pull: &Pull) -> Option<String> {
    pull.comments().into_iter().map(|comment| comment.body).find(|body| body.starts_with(PLAN))
}

fn is_green(pull: &Pull) -> bool {
    pull.repo().status(&pull.head(), "stackgate/apply").is_some_and(|it| it.state == "success")
}
