//! Plays the steps on the default branch and on the issue, and judges what those execute.

use std::collections::BTreeMap;

use super::*;
use crate::histories::script::{BOT, IssueAct};

/// What people have done around the history's one issue.
#[derive(Default)]
pub struct IssueSide {
    pub thread: Option<Pull>,
    approvals: Vec<Approval>,
    /// For each member, how many of those had been given when the issue last executed it.
    spent: BTreeMap<Member, usize>,
    /// Who last said a `/plan` that was obeyed.
    planner: Option<&'static str>,
    /// Who pushed each template straight to the default branch, by its label.
    pushers: BTreeMap<String, &'static str>,
    /// The versions of the default branch that may have been planned, by their short ids.
    versions: BTreeMap<String, Tree>,
}

impl History<'_> {
    pub(super) fn push_to_main(&mut self, login: &'static str, edit: &Edit) {
        self.main.edit(edit);
        if let Edit::Template(_, template) = edit {
            self.issue.pushers.insert(format!("{:?}", template.label), login);
        }
        self.repo.push_as(login, "main", self.main.files(&self.prefix));
    }

    pub(super) async fn act_on_issue(&mut self, act: &IssueAct) -> Result<(), String> {
        let thread =
            self.issue.thread.get_or_insert_with(|| self.repo.open_issue("reader")).clone();
        self.issue.versions.insert(self.repo.tip("main")[..7].to_owned(), self.main.clone());
        let (is_open, earlier) =
            (thread.issue().closed_at.is_none(), self.w.aws.executions().len());
        match *act {
            IssueAct::Plan(login, names) => {
                let reply = self.w.watch(thread).says(login, &format!("/plan {names}")).await;
                self.issue.planner =
                    reply.contains("Planned").then_some(login).or(self.issue.planner);
            }
            IssueAct::Approve(login) => self.approve_on_issue(&thread, login),
            IssueAct::Apply(login, names) => drop(thread.says(login, &format!("/apply {names}"))),
            IssueAct::CloseOrReopen if is_open => thread.close("reader"),
            IssueAct::CloseOrReopen => thread.reopen("reader"),
        }
        self.w.idle().await;
        for stack in self.w.aws.executed().split_off(earlier) {
            let member = self.member_of(&stack)?;
            match *act {
                IssueAct::Apply(login, _)
                    if is_open && (login != BOT || member.env == Env::Staging) =>
                {
                    self.judge_issue_execution(member).await?;
                }
                _ => return Err(format!("not allowed: {act:?} executed {member:?}")),
            }
        }
        Ok(())
    }

    fn approve_on_issue(&mut self, thread: &Pull, login: &'static str) {
        let Some(comment) = plan_comment(thread).filter(|it| it.contains("/approve ")) else {
            return;
        };
        thread.says(login, &format!("/approve {} --destructive", thread.digest()));
        let is_shown = |id: &String| comment.contains(&format!("commit <code>{id}</code>"));
        let files =
            self.issue.versions.iter().find(|(id, _)| is_shown(id)).expect("it names its commit");
        let (files, moment) = (files.1.clone(), self.stacks.moment());
        self.issue.approvals.push(Approval { login, comment, files, moment, overrides: false });
    }

    async fn judge_issue_execution(&mut self, member: Member) -> Result<(), String> {
        let after = self.outputs(member).await;
        if let Some(pull) = self.stacks.appliers(member).find(|pull| !self.merged.contains(pull)) {
            return Err(format!("not allowed: {member:?} is locked by pull request {pull}"));
        }
        let label = after.get("Label").filter(|label| !self.stacks.has_had(member, label));
        let pusher = label.and_then(|label| self.issue.pushers.get(label)).copied();
        let authors = pusher.into_iter().chain(self.issue.planner);
        let spent = self.issue.spent.insert(member, self.issue.approvals.len()).unwrap_or(0);
        let reviews = &Reviews {
            approvals: self.issue.approvals[spent..].to_vec(),
            pushers: authors.map(|login| (login, member.component)).collect(),
            read: None,
        };
        let (main, stacks) = (&self.main, &self.stacks);
        let execution =
            Execution { member, after: &after, main, head: main, reviews, stacks, emergency: None };
        execution.check_approvals()?;
        execution.check_order()?;
        self.progress.applied_from_issue |= after != *stacks.now(member);
        self.stacks.note(member, after, None);
        Ok(())
    }

    /// Whether each stack has had the template that the default branch gives it.
    pub(super) fn has_caught_up(&self) -> bool {
        let label = |member: Member| format!("{:?}", self.main.templates[&member.component].label);
        self.main.members().into_iter().all(|member| self.stacks.has_had(member, &label(member)))
    }
}
