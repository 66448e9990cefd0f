//! A pull request whose verbs wait for the service, and what the bot shows on it.

use std::ops::Deref;

use super::World;
use crate::github::{Comment, Files, Pull, Verdict};

/// How the plan's comment begins.
const PLAN_MARKER: &str = "<!-- stackgate:plan";

/// Everything that only reads, such as `status` and `comments`, comes from [`Pull`].
pub struct PullRequest<'w> {
    pub(super) world: &'w World,
    pub(super) pull: Pull,
}

impl Deref for PullRequest<'_> {
    type Target = Pull;

    fn deref(&self) -> &Pull {
        &self.pull
    }
}

macro_rules! waiting {
    ($(fn $verb:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("[`Pull::", stringify!($verb), "`], then waits for the service.")]
        pub async fn $verb(&self, $($argument: $kind),*) $(-> $result)? {
            let result = self.pull.$verb($($argument),*);
            self.world.idle().await;
            result
        }
    )*};
}

impl PullRequest<'_> {
    /// The same verbs, without the waiting.
    pub fn now(&self) -> &Pull {
        &self.pull
    }

    waiting! {
        fn push(files: impl Into<Files>) -> String;
        fn push_as(pusher: &str, files: impl Into<Files>) -> String;
        fn force_push(pusher: &str, files: impl Into<Files>) -> String;
        fn update_branch(pusher: &str) -> String;
        fn rebase(pusher: &str) -> String;
        fn edit_comment(editor: &str, id: u64, body: &str);
        fn delete_comment(sender: &str, id: u64);
        fn review(author: &str, verdict: Verdict) -> u64;
        fn review_at(author: &str, verdict: Verdict, commit: &str) -> u64;
        fn review_saying(author: &str, verdict: Verdict, body: &str) -> u64;
        fn dismiss(sender: &str, review: u64);
        fn retarget(sender: &str, base: &str);
        fn set_draft(draft: bool);
        fn close(sender: &str);
        fn reopen(sender: &str);
        fn merge(sender: &str) -> String;
        fn squash(sender: &str) -> String;
        fn rebase_merge(sender: &str) -> String;
        fn dismiss_as_stale(review: u64);
        fn enqueue(sender: &str) -> String;
        fn rerun_check(sender: &str);
    }

    /// Comments, and returns what the bot said in new comments; empty if it said nothing.
    pub async fn says(&self, author: &str, body: &str) -> String {
        let id = self.pull.says(author, body);
        self.world.idle().await;
        self.replies_after(id).join("\n\n")
    }

    /// `/approve` with the digest that the plan's comment offers.
    pub async fn approve(&self, author: &str) -> String {
        self.says(author, &format!("/approve {}", self.digest())).await
    }

    pub async fn approve_destructive(&self, author: &str) -> String {
        self.says(author, &format!("/approve {} --destructive", self.digest())).await
    }
}

/// What stackgate shows on a pull request, whether it runs as a service or as an Action.
impl Pull {
    /// The plan's comment. Panics unless there is exactly one.
    #[track_caller]
    pub fn plan(&self) -> Comment {
        let mut plans: Vec<_> = self.comments().into_iter().filter(is_plan).collect();
        assert_eq!(plans.len(), 1, "expected one plan among {:#?}", self.comments());
        plans.remove(0)
    }

    /// The text of [`Self::plan`].
    #[track_caller]
    pub fn plan_comment(&self) -> String {
        self.plan().body
    }

    /// The digest in the plan's comment.
    #[track_caller]
    pub fn digest(&self) -> String {
        let comment = self.plan_comment();
        let digits =
            |rest: &str| rest.chars().take_while(char::is_ascii_hexdigit).collect::<String>();
        let offered = ["/approve ", "sha256:", "plan <code>"]
            .into_iter()
            .flat_map(|lead| comment.split(lead).skip(1));
        match offered.map(digits).find(|digest| digest.len() >= 32) {
            Some(digest) => digest[..32].to_owned(),
            None => panic!("no digest in:\n{comment}"),
        }
    }

    /// A member's row in the plan's table, from its status on: `planned | 0 | 1 | 0 | 0`.
    #[track_caller]
    pub fn row(&self, member: &str) -> String {
        let (comment, start) = (self.plan_comment(), format!("| `{member}` | "));
        let rows = comment.lines().skip_while(|line| !line.starts_with("| Member | Component |"));
        match rows.filter_map(|line| line.strip_prefix(&start)?.split_once(" | ")).next() {
            Some((_component, rest)) => rest.trim_end_matches([' ', '|']).to_owned(),
            None => panic!("no row for `{member}` in:\n{comment}"),
        }
    }

    /// The bot's comments other than the plan, oldest first.
    pub fn replies(&self) -> Vec<String> {
        self.replies_after(0)
    }

    /// Those that are newer than a comment or a review.
    pub fn replies_after(&self, id: u64) -> Vec<String> {
        let is_reply =
            |comment: &Comment| comment.id > id && comment.is_by_bot() && !is_plan(comment);
        self.comments().into_iter().filter(is_reply).map(|comment| comment.body).collect()
    }
}

fn is_plan(comment: &Comment) -> bool {
    comment.is_by_bot() && comment.body.starts_with(PLAN_MARKER)
}
