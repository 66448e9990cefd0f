//! GitHub's JSON, with every field that its OpenAPI description requires.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::auth::{APP_ID, APP_LOGIN, CLIENT_ID};
use super::git::Commit;
use super::state::{
    CheckRun, Comment, Issue, PullState, RepoState, Review, State, Status, Verdict, is_bot,
};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

const USER_LINKS: &str = "avatar events followers following gists organizations received_events repos starred subscriptions";
const REPO_LINKS: &str = "archive assignees blobs branches collaborators comments commits compare contents \
    contributors deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment \
    issue_events issues keys labels languages merges milestones notifications pulls releases ssh stargazers \
    statuses subscribers subscription svn tags teams trees";

/// The fields of both objects; `more` wins.
pub(super) fn joined(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

/// Adds the same value under each of `names`.
pub(super) fn filled(object: Value, names: &str, value: &Value) -> Value {
    joined(object, names.split(' ').map(|name| (name, value.clone())).collect())
}

/// An object with its ids, its `url`, and a `NAME_url` for each of `links`.
pub(super) fn linked(id: u64, url: &str, links: &str, fields: Value) -> Value {
    let links = links
        .split_whitespace()
        .map(|name| (format!("{name}_url"), format!("{url}/{name}")))
        .collect();
    joined(joined(links, json!({"id": id, "node_id": format!("N_{id}"), "url": url})), fields)
}

/// A stable id for something that is known only by its name.
pub fn id_of(name: &str) -> u64 {
    let hash = Sha256::digest(name.to_lowercase());
    u64::from(u32::from_be_bytes([0, hash[0], hash[1], hash[2]])) + 1
}

impl State {
    pub fn repo_url(&self, repo: &RepoState) -> String {
        format!("{}/repos/{}", self.api_url, repo.full_name())
    }

    fn issue_page(&self, repo: &RepoState, number: u64) -> String {
        let kind = if repo.issue(number).pull.is_some() { "pull" } else { "issues" };
        format!("{}/{}/{kind}/{number}", self.web_url, repo.full_name())
    }

    pub fn user_json(&self, login: &str) -> Value {
        let kind = match login {
            _ if is_bot(login) => "Bot",
            _ if self.owners.iter().any(|owner| owner == login) => "Organization",
            _ => "User",
        };
        let (id, login) = (id_of(login), self.shown_login(login));
        let fields = json!({"login": login, "type": kind, "gravatar_id": "", "site_admin": false});
        linked(id, &format!("{}/user/{id}", self.api_url), &format!("html {USER_LINKS}"), fields)
    }

    pub fn app_json(&self) -> Value {
        let fields = json!({
            "slug": self.app.login.trim_end_matches("[bot]"), "name": "stackgate", "description": "", "client_id": CLIENT_ID,
            "owner": self.user_json(self.owners.first().map_or("admin", String::as_str)),
            "html_url": format!("{}/apps/stackgate", self.web_url),
            "permissions": self.app.permissions, "events": self.app.events,
            "created_at": LONG_AGO, "updated_at": LONG_AGO,
        });
        linked(APP_ID, &format!("{}/app", self.api_url), "external", fields)
    }

    pub fn installation_json(&self, id: u64) -> Value {
        let owner = &self.owners[id as usize - 1];
        // The description asks for an enterprise's fields too.
        let account = filled(self.user_json(owner), "name slug", &json!(owner));
        let account = filled(account, "created_at updated_at", &json!(LONG_AGO));
        let fields = json!({
            "account": account, "app_id": APP_ID, "app_slug": "stackgate",
            "target_id": id_of(owner), "target_type": "Organization", "repository_selection": "all",
            "permissions": self.app.permissions, "events": self.app.events,
            "created_at": LONG_AGO, "updated_at": LONG_AGO,
            "single_file_name": null, "suspended_by": null, "suspended_at": null,
        });
        linked(
            id,
            &format!("{}/app/installations/{id}", self.api_url),
            "access_tokens html repositories",
            fields,
        )
    }

    pub fn repo_json(&self, repo: &RepoState) -> Value {
        let page = format!("{}/{}", self.web_url, repo.full_name());
        let fields = json!({
            "name": repo.full_name().split('/').nth(1), "full_name": repo.full_name(), "owner": self.user_json(repo.owner()),
            "private": !repo.public, "visibility": if repo.public { "public" } else { "private" },
            "html_url": page, "clone_url": format!("{page}.git"), "default_branch": repo.default_branch,
            "topics": [], "has_issues": repo.has_issues,
        });
        let object = linked(repo.id, &self.repo_url(repo), REPO_LINKS, fields);
        let object =
            filled(object, "description homepage language mirror_url license", &Value::Null);
        let object = filled(object, "created_at updated_at pushed_at", &json!(LONG_AGO));
        let object = filled(
            object,
            "fork archived disabled has_projects has_wiki has_pages has_discussions has_downloads",
            &json!(false),
        );
        let counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count";
        filled(object, counts, &json!(0))
    }

    /// A fork is never served: its commits are reached through the base repository.
    pub fn fork_json(&self, repo: &RepoState, owner: &str) -> Value {
        let name = repo.name.replacen(repo.owner(), owner, 1);
        let page = format!("{}/{name}", self.web_url);
        let fields = json!({
            "id": id_of(&name), "full_name": name, "fork": true, "owner": self.user_json(owner),
            "html_url": page, "clone_url": format!("{page}.git"),
        });
        joined(self.repo_json(repo), fields)
    }

    /// The fields that an issue and a pull request have in common.
    fn thread_json(&self, repo: &RepoState, issue: &Issue) -> Value {
        let labels = issue.labels.iter().map(|name| {
            let fields =
                json!({"name": name, "color": "ededed", "default": false, "description": null});
            linked(id_of(name), &format!("{}/labels", self.repo_url(repo)), "", fields)
        });
        json!({
            "number": issue.number, "title": issue.title, "body": issue.body, "user": self.user_json(&issue.author),
            "state": if issue.closed_at.is_some() { "closed" } else { "open" }, "locked": false,
            "html_url": self.issue_page(repo, issue.number), "labels": labels.collect::<Vec<_>>(),
            "comments": repo.comments.iter().filter(|comment| comment.issue == issue.number).count(),
            "created_at": issue.created_at, "updated_at": issue.closed_at.unwrap_or(issue.created_at), "closed_at": issue.closed_at,
            "assignee": null, "assignees": [], "milestone": null, "active_lock_reason": null, "author_association": "CONTRIBUTOR",
        })
    }

    pub fn issue_json(&self, repo: &RepoState, number: u64) -> Value {
        let issue = repo.issue(number);
        let url = format!("{}/issues/{number}", self.repo_url(repo));
        let mut object = linked(
            issue.id,
            &url,
            "comments events labels repository",
            self.thread_json(repo, issue),
        );
        object["reactions"] = no_reactions(&url);
        if issue.pull.is_some() {
            let url = format!("{}/pulls/{number}", self.repo_url(repo));
            object["pull_request"] =
                filled(json!({}), "url html_url diff_url patch_url", &json!(url));
        }
        object
    }

    pub fn pull_json(&self, repo: &RepoState, number: u64) -> Value {
        let (issue, pull) = (repo.issue(number), repo.pull(number));
        let url = format!("{}/pulls/{number}", self.repo_url(repo));
        let links = "comments commits diff issue patch review_comment review_comments statuses";
        let relations = "self html issue comments review_comments review_comment commits statuses";
        let merged = pull.merged.as_ref();
        let fields = json!({
            "head": self.head_json(repo, issue, pull),
            "base": side(self.repo_json(repo), &pull.base, &pull.base_sha),
            "updated_at": pull.updated_at,
            "draft": pull.draft, "merged": merged.is_some(), "merged_at": merged.and(issue.closed_at),
            "merged_by": merged.map(|merged| self.user_json(&merged.by)),
            "merge_commit_sha": merged.map(|merged| &merged.sha),
            "mergeable": null, "mergeable_state": "unknown", "maintainer_can_modify": false, "auto_merge": null,
            "requested_reviewers": [], "requested_teams": [], "_links": filled(json!({}), relations, &json!({"href": url})),
        });
        let object = linked(issue.id, &url, links, joined(self.thread_json(repo, issue), fields));
        filled(object, "additions deletions changed_files commits review_comments", &json!(0))
    }

    fn head_json(&self, repo: &RepoState, issue: &Issue, pull: &PullState) -> Value {
        let home =
            if pull.fork { self.fork_json(repo, &issue.author) } else { self.repo_json(repo) };
        let head = side(home, &pull.branch, &pull.head);
        if pull.fork_is_deleted { filled(head, "repo", &Value::Null) } else { head }
    }

    pub fn comment_json(&self, repo: &RepoState, comment: &Comment) -> Value {
        let url = format!("{}/issues/comments/{}", self.repo_url(repo), comment.id);
        let fields = json!({
            "body": comment.body, "user": self.user_json(&comment.author), "author_association": "CONTRIBUTOR",
            "html_url": format!("{}#issuecomment-{}", self.issue_page(repo, comment.issue), comment.id),
            "issue_url": format!("{}/issues/{}", self.repo_url(repo), comment.issue),
            "created_at": comment.created_at, "updated_at": comment.updated_at, "reactions": no_reactions(&url),
            "performed_via_github_app": (comment.author == APP_LOGIN).then(|| self.app_json()),
        });
        linked(comment.id, &url, "", fields)
    }

    pub fn review_json(&self, repo: &RepoState, review: &Review) -> Value {
        let state = match review.verdict {
            Verdict::Approved => "APPROVED",
            Verdict::ChangesRequested => "CHANGES_REQUESTED",
            Verdict::Commented => "COMMENTED",
            Verdict::Dismissed => "DISMISSED",
        };
        let url = format!("{}/reviews/{}", self.repo_url(repo), review.id);
        let fields = json!({
            "user": self.user_json(&review.author), "body": review.body, "state": state, "commit_id": review.commit,
            "submitted_at": review.submitted_at, "author_association": "CONTRIBUTOR",
            "_links": filled(json!({}), "html pull_request", &json!({"href": url})),
        });
        linked(review.id, &url, "html pull_request", fields)
    }

    pub fn status_json(&self, repo: &RepoState, status: &Status) -> Value {
        let fields = json!({
            "state": status.state, "context": status.context, "description": status.description,
            "target_url": status.target_url, "creator": self.user_json(&status.creator),
            "created_at": status.created_at, "updated_at": status.created_at,
        });
        linked(
            status.id,
            &format!("{}/statuses/{}", self.repo_url(repo), status.sha),
            "avatar",
            fields,
        )
    }

    pub fn check_run_json(&self, repo: &RepoState, run: &CheckRun) -> Value {
        let url = format!("{}/check-runs/{}", self.repo_url(repo), run.id);
        let fields = json!({
            "name": run.name, "head_sha": run.head_sha, "status": run.status, "conclusion": run.conclusion,
            "external_id": run.external_id, "details_url": run.details_url.as_ref().unwrap_or(&self.web_url),
            "started_at": run.started_at, "completed_at": run.conclusion.as_ref().map(|_| run.started_at),
            "check_suite": {"id": id_of(&run.head_sha)}, "app": self.app_json(), "pull_requests": [],
            "output": {
                "title": run.title, "summary": run.summary, "text": run.text,
                "annotations_count": run.annotations.len(), "annotations_url": format!("{url}/annotations"),
            },
        });
        linked(run.id, &url, "html", fields)
    }

    /// A commit as the git data routes give it.
    pub fn git_commit_json(&self, repo: &RepoState, commit: &Commit) -> Value {
        let object = |sha: &String| {
            let url = format!("{}/git/commits/{sha}", self.repo_url(repo));
            json!({"sha": sha, "node_id": sha, "url": url, "html_url": url})
        };
        let fields = json!({
            "author": signature(commit), "committer": signature(commit), "message": commit.message, "comment_count": 0,
            "tree": object(&commit.tree), "parents": commit.parents.iter().map(object).collect::<Vec<_>>(),
            "verification": {"verified": false, "reason": "unsigned", "signature": null, "payload": null, "verified_at": null},
        });
        joined(object(&commit.sha), fields)
    }

    pub fn commit_json(&self, repo: &RepoState, commit: &Commit) -> Value {
        let inner = self.git_commit_json(repo, commit);
        let user = self.user_json(&commit.author);
        let object = json!({
            "sha": commit.sha, "node_id": commit.sha, "author": user, "committer": user, "parents": inner["parents"], "commit": inner,
        });
        filled(object, "url html_url comments_url", &inner["url"])
    }

    /// A commit as webhooks give it.
    pub fn event_commit_json(&self, repo: &RepoState, commit: &Commit) -> Value {
        json!({
            "id": commit.sha, "tree_id": commit.tree, "message": commit.message, "timestamp": commit.date, "distinct": true,
            "url": format!("{}/commits/{}", self.repo_url(repo), commit.sha),
            "author": signature(commit), "committer": signature(commit),
        })
    }
}

fn side(repo: Value, branch: &str, sha: &str) -> Value {
    let label = format!("{}:{branch}", repo["owner"]["login"].as_str().unwrap_or_default());
    json!({"label": label, "ref": branch, "sha": sha, "user": repo["owner"], "repo": repo})
}

fn signature(commit: &Commit) -> Value {
    json!({"name": commit.author, "email": format!("{}@example.com", commit.author), "date": commit.date})
}

fn no_reactions(url: &str) -> Value {
    filled(
        json!({"url": format!("{url}/reactions")}),
        "total_count +1 -1 laugh confused heart hooray eyes rocket",
        &json!(0),
    )
}
