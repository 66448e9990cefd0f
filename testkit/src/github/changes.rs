//! Changes that both people and API clients make, each with its webhook.

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::shapes::joined;
use super::state::{Comment, Issue, PullState, State, is_bot, now};

impl State {
    pub fn add_issue(
        &mut self,
        repo: &str,
        author: &str,
        title: &str,
        pull: Option<PullState>,
    ) -> u64 {
        let id = self.next_id();
        let issues = &mut self.repo_mut(repo).issues;
        let number = issues.len() as u64 + 1;
        issues.push(Issue {
            id,
            number,
            author: author.to_owned(),
            title: title.to_owned(),
            body: String::new(),
            labels: Vec::new(),
            created_at: now(),
            closed_at: None,
            pull,
        });
        number
    }

    pub fn add_comment(&mut self, repo: &str, issue: u64, author: &str, body: &str) -> Comment {
        let created_at = now();
        let comment = Comment {
            id: self.next_id(),
            issue,
            author: author.to_owned(),
            body: body.to_owned(),
            earlier: Vec::new(),
            edits: Vec::new(),
            reactions: Vec::new(),
            created_at,
            updated_at: created_at,
        };
        self.repo_mut(repo).comments.push(comment.clone());
        self.emit_comment(repo, author, &comment, json!({"action": "created"}));
        comment
    }

    pub fn hide_comment(&mut self, repo: &str, id: u64, sender: &str) -> Option<()> {
        let comment = self.repo_mut(repo).comments.iter_mut().find(|comment| comment.id == id)?;
        comment.updated_at = now().max(comment.updated_at + SignedDuration::from_secs(1));
        let comment = comment.clone();
        self.emit_comment(repo, sender, &comment, json!({"action": "edited", "changes": {}}));
        Some(())
    }

    pub fn edit_comment(
        &mut self,
        repo: &str,
        id: u64,
        editor: &str,
        body: &str,
    ) -> Option<Comment> {
        let comment = self.repo_mut(repo).comments.iter_mut().find(|comment| comment.id == id)?;
        let before = std::mem::replace(&mut comment.body, body.to_owned());
        comment.earlier.push(before.clone());
        comment.edits.push((editor.to_owned(), now()));
        // A test edits within the second; a person would not.
        let soonest = SignedDuration::from_secs(i64::from(!is_bot(editor)));
        comment.updated_at = now().max(comment.created_at + soonest).max(comment.updated_at);
        let comment = comment.clone();
        self.emit_comment(
            repo,
            editor,
            &comment,
            json!({"action": "edited", "changes": {"body": {"from": before}}}),
        );
        Some(comment)
    }

    pub fn delete_comment(&mut self, repo: &str, id: u64, sender: &str) -> Option<()> {
        let comments = &mut self.repo_mut(repo).comments;
        let comment = comments.remove(comments.iter().position(|comment| comment.id == id)?);
        self.emit_comment(repo, sender, &comment, json!({"action": "deleted"}));
        Some(())
    }

    fn emit_comment(&mut self, repo: &str, sender: &str, comment: &Comment, fields: Value) {
        let home = self.repo(repo);
        let subject = json!({"issue": self.issue_json(home, comment.issue), "comment": self.comment_json(home, comment)});
        self.emit("issue_comment", repo, sender, joined(subject, fields));
    }

    /// Points a branch at `after`, which moves the open pull requests from that branch too.
    pub fn move_branch(
        &mut self,
        repo: &str,
        branch: &str,
        after: &str,
        sender: &str,
    ) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let git = &mut self.repo_mut(repo).git;
        let before = git.tip(branch);
        git.set_ref(&name, after)?;
        let forced = before
            .as_ref()
            .is_some_and(|before| git.merge_base(before, after).as_ref() != Some(before));
        let commit = git.read_commit(after)?;
        let commit = self.event_commit_json(self.repo(repo), &commit);
        let created = before.is_none();
        let moved =
            json!({"ref": name, "before": before.unwrap_or("0".repeat(40)), "after": after});
        let kind = match (created, forced) {
            (true, _) => "branch_creation",
            (_, true) => "force_push",
            _ => "push",
        };
        let activity = json!({
            "id": self.next_id(), "node_id": "N_activity", "timestamp": now(),
            "activity_type": kind, "actor": self.user_json(sender),
        });
        self.repo_mut(repo).activity.push(joined(moved.clone(), activity));
        let push = json!({
            "created": created, "deleted": false, "forced": forced, "base_ref": null,
            "compare": commit["url"], "commits": [commit], "head_commit": commit,
            "pusher": {"name": sender},
        });
        self.emit("push", repo, sender, joined(moved, push));
        self.open_suite(repo, sender, branch, after, commit);

        let follows = |issue: &&Issue| {
            issue.closed_at.is_none()
                && issue.pull.as_ref().is_some_and(|pull| !pull.fork && pull.branch == branch)
        };
        let numbers: Vec<_> =
            self.repo(repo).issues.iter().filter(follows).map(|issue| issue.number).collect();
        numbers.into_iter().try_for_each(|number| self.move_head(repo, number, after, sender))
    }

    pub fn move_head(&mut self, repo: &str, number: u64, after: &str, sender: &str) -> Result<()> {
        let home = self.repo_mut(repo);
        home.git.set_ref(&format!("refs/pull/{number}/head"), after)?;
        let before = std::mem::replace(&mut home.pull_mut(number).head, after.to_owned());
        self.emit_pull(
            repo,
            number,
            sender,
            json!({"action": "synchronize", "before": before, "after": after}),
        );
        Ok(())
    }
}
