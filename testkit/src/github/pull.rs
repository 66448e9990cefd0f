//! What people do on a pull request, and what they see there.

use serde_json::json;

use super::files::Files;
use super::repo::Repo;
use super::state::{CheckRun, Comment, Issue, Merged, PullState, Review, Status, Verdict, now};

/// Each verb changes the stand-in and queues its webhooks. None waits for their effect.
#[derive(Clone)]
pub struct Pull {
    pub(super) repo: Repo,
    pub(super) number: u64,
}

impl Pull {
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn url(&self) -> String {
        format!("{}/{}/pull/{}", self.repo.github.web_url(), self.repo.name, self.number)
    }

    /// Has every link to a page on GitHub lead to `url`, where this pull request is shown.
    pub fn show_at(&self, url: url::Url) {
        self.repo.github.state().site = Some(url);
    }

    /// Its title, author and the rest of what it shares with an issue.
    pub fn issue(&self) -> Issue {
        self.repo.read(|repo| repo.issue(self.number).clone())
    }

    pub fn head(&self) -> String {
        self.details().head
    }

    pub fn branch(&self) -> String {
        self.details().branch
    }

    pub fn base(&self) -> String {
        self.details().base
    }

    pub fn reviews(&self) -> Vec<Review> {
        self.details().reviews
    }

    /// Oldest first.
    pub fn comments(&self) -> Vec<Comment> {
        self.repo.read(|repo| {
            repo.comments.iter().filter(|comment| comment.issue == self.number).cloned().collect()
        })
    }

    /// The current status of a context on the head commit. Panics where there is none.
    #[track_caller]
    pub fn status(&self, context: &str) -> Status {
        match self.repo.status(&self.head(), context) {
            Some(status) => status,
            None => panic!(
                "the head has no `{context}` status; the comments are {:#?}",
                self.comments()
            ),
        }
    }

    /// The check runs of the head commit.
    pub fn check_runs(&self) -> Vec<CheckRun> {
        self.repo.check_runs(&self.head())
    }

    /// The author pushes a commit. Returns the new head.
    pub fn push(&self, files: impl Into<Files>) -> String {
        self.push_as(&self.issue().author, files)
    }

    /// The commit names the pull request's author, as anyone can make it: only the event tells who pushed.
    pub fn push_as(&self, pusher: &str, files: impl Into<Files>) -> String {
        self.commit_on(&self.head(), pusher, &files.into())
    }

    /// Replaces the branch by one commit on the base's tip.
    pub fn force_push(&self, pusher: &str, files: impl Into<Files>) -> String {
        self.commit_on(&self.base_tip(), pusher, &files.into())
    }

    /// Moves the branch back to a commit that it had.
    pub fn reset(&self, pusher: &str, commit: &str) {
        self.set_head(pusher, commit.to_owned());
    }

    /// The "Update branch" button: merges the base into the head.
    pub fn update_branch(&self, pusher: &str) -> String {
        self.set_head(pusher, self.combined(&[&self.head(), &self.base_tip()]))
    }

    /// Puts the same changes, as one commit, on the base's tip.
    pub fn rebase(&self, pusher: &str) -> String {
        self.set_head(pusher, self.combined(&[&self.base_tip()]))
    }

    /// Returns the comment's id.
    pub fn says(&self, author: &str, body: &str) -> u64 {
        self.repo.github.state().add_comment(&self.repo.name, self.number, author, body).id
    }

    pub fn edit_comment(&self, editor: &str, id: u64, body: &str) {
        self.repo
            .github
            .state()
            .edit_comment(&self.repo.name, id, editor, body)
            .expect("the comment exists");
    }

    /// The pull request's author edits a comment silently, and within the second in which it was
    /// written, so that its times stay equal.
    pub fn edit_comment_at_once(&self, id: u64, body: &str) {
        let editor = self.issue().author;
        self.repo.write(|repo| {
            let comment = repo.comments.iter_mut().find(|it| it.id == id).expect("it exists");
            comment.earlier.push(std::mem::replace(&mut comment.body, body.to_owned()));
            comment.edits.push((editor, comment.updated_at));
        });
    }

    /// Hides a comment as outdated. Its time moves and an `edited` event is sent, but its text and
    /// its edit history stay.
    pub fn hide_comment(&self, sender: &str, id: u64) {
        self.repo.github.state().hide_comment(&self.repo.name, id, sender).expect("it exists");
    }

    pub fn delete_comment(&self, sender: &str, id: u64) {
        self.repo
            .github
            .state()
            .delete_comment(&self.repo.name, id, sender)
            .expect("the comment exists");
    }

    /// Reviews the head commit. Returns the review's id.
    pub fn review(&self, author: &str, verdict: Verdict) -> u64 {
        self.review_at(author, verdict, &self.head())
    }

    /// Reviews a commit that may no longer be the head, as from a stale browser tab.
    pub fn review_at(&self, author: &str, verdict: Verdict, commit: &str) -> u64 {
        self.submit_review(author, verdict, commit, "")
    }

    /// Reviews the head commit, with a text.
    pub fn review_saying(&self, author: &str, verdict: Verdict, body: &str) -> u64 {
        self.submit_review(author, verdict, &self.head(), body)
    }

    fn submit_review(&self, author: &str, verdict: Verdict, commit: &str, body: &str) -> u64 {
        let id = self.repo.github.state().next_id();
        let review = Review {
            body: body.to_owned(),
            id,
            author: author.to_owned(),
            verdict,
            commit: commit.to_owned(),
            outdated_by: None,
            submitted_at: now(),
        };
        self.change(|pull| pull.reviews.push(review.clone()));
        self.emit_review(author, "submitted", &review);
        id
    }

    pub fn dismiss(&self, sender: &str, review: u64) {
        let review = self.change_review(review, |review| review.verdict = Verdict::Dismissed);
        self.emit_review(sender, "dismissed", &review);
    }

    /// What "Dismiss stale approvals" does to a review after the author's push.
    pub fn dismiss_as_stale(&self, review: u64) {
        let head = self.head();
        self.change_review(review, |review| review.outdated_by = Some(head));
        self.dismiss(&self.issue().author, review);
    }

    /// Deletes the fork that it comes from. Its commits stay in the base repository.
    pub fn delete_fork(&self) {
        self.change(|pull| pull.fork_is_deleted = true);
    }

    /// Silently points a review at the present head, as GitHub sometimes does.
    pub fn move_review(&self, review: u64) {
        let head = self.head();
        self.change_review(review, |review| review.commit = head);
    }

    pub fn retarget(&self, sender: &str, base: &str) {
        let (before, tip) = (self.details(), self.repo.tip(base));
        self.change(|pull| (pull.base, pull.base_sha) = (base.to_owned(), tip));
        let changes =
            json!({"base": {"ref": {"from": before.base}, "sha": {"from": before.base_sha}}});
        self.emit(sender, json!({"action": "edited", "changes": changes}));
    }

    pub fn set_draft(&self, draft: bool) {
        self.change(|pull| pull.draft = draft);
        let action = if draft { "converted_to_draft" } else { "ready_for_review" };
        self.emit(&self.issue().author, json!({"action": action}));
    }

    pub fn close(&self, sender: &str) {
        self.repo.write(|repo| repo.issue_mut(self.number).closed_at = Some(now()));
        self.emit(sender, json!({"action": "closed"}));
    }

    pub fn reopen(&self, sender: &str) {
        self.repo.write(|repo| repo.issue_mut(self.number).closed_at = None);
        self.emit(sender, json!({"action": "reopened"}));
    }

    /// Merges with a merge commit, and returns it.
    pub fn merge(&self, sender: &str) -> String {
        self.land(sender, self.combined(&[&self.base_tip(), &self.head()]))
    }

    pub fn squash(&self, sender: &str) -> String {
        self.land(sender, self.combined(&[&self.base_tip()]))
    }

    /// "Rebase and merge": each commit lands anew. Returns the last, which counts as the merge.
    pub fn rebase_merge(&self, sender: &str) -> String {
        let (base, head) = (self.base_tip(), self.head());
        self.land(sender, self.repo.read(|repo| repo.git.replay(&base, &head)).expect("rebasing"))
    }

    /// Puts the pull request in the merge queue. Returns the commit that needs the checks.
    pub fn enqueue(&self, sender: &str) -> String {
        let (base, base_sha) = (self.base(), self.base_tip());
        let sha = self.combined(&[&base_sha, &self.head()]);
        let name = format!("refs/heads/gh-readonly-queue/{base}/pr-{}-{base_sha}", self.number);
        let commit = self
            .repo
            .write(|repo| repo.git.set_ref(&name, &sha).and_then(|()| repo.git.read_commit(&sha)));
        let mut state = self.repo.github.state();
        let group = json!({
            "head_sha": sha, "head_ref": name, "base_sha": base_sha, "base_ref": format!("refs/heads/{base}"),
            "head_commit": state.event_commit_json(state.repo(&self.repo.name), &commit.expect("making the group")),
        });
        state.emit(
            "merge_group",
            &self.repo.name,
            sender,
            json!({"action": "checks_requested", "merge_group": group}),
        );
        sha
    }

    /// The "Re-run" button of the head's newest check run.
    pub fn rerun_check(&self, sender: &str) {
        let run = self.check_runs().pop().expect("the head has a check run");
        let mut state = self.repo.github.state();
        let repo = state.repo(&self.repo.name);
        let mut run = state.check_run_json(repo, &run);
        if !repo.pull(self.number).fork {
            run["pull_requests"] = json!([state.pull_json(repo, self.number)]);
        }
        state.emit(
            "check_run",
            &self.repo.name,
            sender,
            json!({"action": "rerequested", "check_run": run}),
        );
    }

    fn details(&self) -> PullState {
        self.repo.read(|repo| repo.pull(self.number).clone())
    }

    fn change<T>(&self, change: impl FnOnce(&mut PullState) -> T) -> T {
        self.repo.write(|repo| change(repo.pull_mut(self.number)))
    }

    fn change_review(&self, id: u64, change: impl FnOnce(&mut Review)) -> Review {
        self.change(|pull| {
            let review =
                pull.reviews.iter_mut().find(|review| review.id == id).expect("the review exists");
            change(review);
            review.clone()
        })
    }

    fn base_tip(&self) -> String {
        self.repo.tip(&self.base())
    }

    fn commit_on(&self, parent: &str, pusher: &str, files: &Files) -> String {
        let author = self.issue().author;
        let sha = self.repo.write(|repo| repo.git.commit(&author, Some(parent), files));
        self.set_head(pusher, sha.expect("committing"))
    }

    /// A commit with the changes of both the head and the base.
    fn combined(&self, parents: &[&str]) -> String {
        let (head, base) = (self.head(), self.base_tip());
        let message = format!("Combine {head} and {base}");
        self.repo
            .read(|repo| {
                repo.git.commit_tree(&repo.git.merged_tree(&base, &head)?, parents, &message)
            })
            .expect("merging")
    }

    fn set_head(&self, pusher: &str, sha: String) -> String {
        let pull = self.details();
        let mut state = self.repo.github.state();
        let moved = if pull.fork {
            state.move_head(&self.repo.name, self.number, &sha, pusher)
        } else {
            state.move_branch(&self.repo.name, &pull.branch, &sha, pusher)
        };
        moved.expect("moving the head");
        sha
    }

    fn land(&self, sender: &str, sha: String) -> String {
        let base = self.base();
        let mut state = self.repo.github.state();
        let repo = state.repo_mut(&self.repo.name);
        repo.pull_mut(self.number).merged =
            Some(Merged { by: sender.to_owned(), sha: sha.clone() });
        repo.issue_mut(self.number).closed_at = Some(now());
        state.move_branch(&self.repo.name, &base, &sha, sender).expect("moving the base");
        state.emit_pull(&self.repo.name, self.number, sender, json!({"action": "closed"}));
        sha
    }

    fn emit(&self, sender: &str, fields: serde_json::Value) {
        match self.issue().pull {
            Some(_) => {
                self.repo.github.state().emit_pull(&self.repo.name, self.number, sender, fields)
            }
            None => {
                self.repo.github.state().emit_issue(&self.repo.name, self.number, sender, fields)
            }
        }
    }

    fn emit_review(&self, sender: &str, action: &str, review: &Review) {
        let mut state = self.repo.github.state();
        let repo = state.repo(&self.repo.name);
        let mut review = state.review_json(repo, review);
        review["state"] = json!(review["state"].as_str().map(str::to_lowercase));
        let fields = json!({"action": action, "review": review, "pull_request": state.pull_json(repo, self.number)});
        state.emit("pull_request_review", &self.repo.name, sender, fields);
    }
}
