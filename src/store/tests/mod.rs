//! These run on SQLite, or on PostgreSQL under `STACKGATE_TEST_DATABASE=postgres`.

mod answers;
mod audit;
mod connection;
mod jobs;
mod pulls;
mod transfer;
mod upkeep;

use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::github::{Event, EventKind, PullAction, Repo, User};
use crate::model::PullNumber;

const REPOSITORY: i64 = 1;
const LONG: Duration = Duration::from_hours(1);

pub struct Fixture {
    pub store: Store,
    url: String,
    folder: TempDir,
}

impl Fixture {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = testkit::postgres::database_url(folder.path()).await;
        Self { store: Store::open(&url).await.unwrap(), url, folder }
    }

    /// A job in a queue of its own, which has its name.
    pub async fn leased(&self, name: &str) -> Lease {
        self.add(job(name, name, Class::Apply)).await;
        self.take(Class::Apply).await.unwrap().lease
    }

    async fn add(&self, job: NewJob) -> bool {
        self.store.enqueue(&[job]).await.unwrap()[0]
    }

    async fn take(&self, class: Class) -> Option<LeasedJob> {
        self.store.lease(class.into(), REPOSITORY, LONG).await.unwrap()
    }

    async fn end(&self, lease: &Lease, ending: AttemptEnd) {
        self.store.release(lease, &ending).await.unwrap();
    }

    async fn execute(&self, sql: &'static str) {
        sqlx::query(sql).execute(&self.store.writer).await.unwrap();
    }
}

fn job(id: &str, queue: &str, class: Class) -> NewJob {
    let event = Event {
        repository: Repo { id: REPOSITORY, full_name: "acme/infra".to_owned() },
        installation: Some(1),
        sender: User { id: 1, login: "author".to_owned(), kind: "User".to_owned() },
        kind: EventKind::Pull {
            at: None,
            base: None,
            number: PullNumber(1),
            head: "abc".into(),
            action: PullAction::Opened,
        },
    };
    let route = Route { queue: queue.to_owned(), class, supersedes: class == Class::Plan };
    NewJob { id: id.to_owned(), job: event.into(), route }
}

fn command(id: &str, comment: i64) -> NewJob {
    let mut job = job(id, id, Class::Quick);
    let action = crate::github::CommentAction::Created {
        command: Some("/help".to_owned()),
        stray: Vec::new(),
    };
    let at = jiff::Timestamp::UNIX_EPOCH;
    let JobKind::GitHub(event) = &mut job.job.kind else { unreachable!() };
    let number = PullNumber(1);
    *event = EventKind::Comment { number, id: comment, author: None, at, action, on_issue: false };
    job
}
