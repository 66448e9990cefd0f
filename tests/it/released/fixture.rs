//! A fixture's file: what the released program stored, and what it did to AWS and GitHub.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use testkit::aws::Aws;
use testkit::github::{Comment, Pull, Repo};
use testkit::tools::checkout;

/// A recording is moved in time to end this long ago, so that its leases have run out.
const AGE_SECONDS: i64 = 120;

/// One line of a fixture.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line {
    /// The first line. It has what differs from one run to the next.
    Recorded {
        second: i64,
        commits: Vec<String>,
    },
    /// A request that changed something in CloudFormation.
    Aws(Value),
    Comment {
        id: u64,
        pull: u64,
        author: String,
        body: String,
        created: i64,
        updated: i64,
    },
    /// The document in one of the Action's refs.
    Ref {
        name: String,
        state: Value,
    },
    /// A migration that the database had.
    Migration {
        version: i64,
        checksum: String,
    },
    /// A row of the database. A column that holds JSON is written as that JSON.
    Row {
        table: String,
        columns: Map<String, Value>,
    },
}

pub fn path(name: &str) -> PathBuf {
    checkout().join("tests/it/released/0.1.0").join(name)
}

/// Writes `stored`, after the writes to AWS and the comments of these pull requests.
pub fn write(name: &str, aws: &Aws, pulls: &[&Pull], stored: Vec<Line>) {
    let commits = super::commits(pulls[0].repo(), pulls);
    let mut lines = vec![Line::Recorded { second: Timestamp::now().as_second(), commits }];
    lines.extend(aws.writes().into_iter().map(Line::Aws));
    lines.extend(pulls.iter().flat_map(|pull| pull.comments()).map(|it| Line::Comment {
        id: it.id,
        pull: it.issue,
        author: it.author,
        body: it.body,
        created: it.created_at.as_second(),
        updated: it.updated_at.as_second(),
    }));
    lines.extend(stored);
    let lines = lines.iter().map(|line| serde_json::to_string(line).unwrap() + "\n");
    std::fs::write(path(name), lines.collect::<String>()).unwrap();
}

/// Reads a fixture, with this run's commits and times in place of the recorded ones.
pub fn read(name: &str, pulls: &[&Pull]) -> Vec<Line> {
    let text = std::fs::read_to_string(path(name)).unwrap();
    let mut lines = text.lines();
    let Ok(Line::Recorded { second, commits }) = serde_json::from_str(lines.next().unwrap()) else {
        panic!("{name} does not begin with the time of its recording")
    };
    let commits = commits.into_iter().zip(super::commits(pulls[0].repo(), pulls)).collect();
    let shift = Timestamp::now().as_second() - AGE_SECONDS - second;
    let present = Present { commits, recorded: second, shift };
    let read = |line| {
        let mut value = serde_json::from_str(line).unwrap();
        present.adapt(&mut value);
        serde_json::from_value(value).unwrap()
    };
    lines.map(read).collect()
}

/// Brings AWS and GitHub to where the released program left them.
pub async fn restore(lines: &[Line], aws: &Aws, repo: &Repo) {
    for line in lines {
        match line {
            Line::Aws(request) => aws.repeat(request).await,
            Line::Comment { id, pull, author, body, created, updated } => {
                repo.restore_comment(Comment {
                    edits: Vec::new(),
                    id: *id,
                    issue: *pull,
                    author: author.clone(),
                    body: body.clone(),
                    earlier: Vec::new(),
                    reactions: Vec::new(),
                    created_at: Timestamp::from_second(*created).unwrap(),
                    updated_at: Timestamp::from_second(*updated).unwrap(),
                });
            }
            Line::Ref { name, state } => repo.overwrite(name, [("state.json", state.to_string())]),
            Line::Recorded { .. } | Line::Migration { .. } | Line::Row { .. } => {}
        }
    }
}

/// How this run differs from the recorded one.
struct Present {
    /// Each recorded commit, with the one that has its files now.
    commits: Vec<(String, String)>,
    recorded: i64,
    shift: i64,
}

impl Present {
    /// Changes whole values only, so that comments and everything that is hashed keep their bytes.
    fn adapt(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.adapt(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.adapt(field)),
            Value::String(text) => {
                if let Some((_, now)) = self.commits.iter().find(|(then, _)| then == text) {
                    text.clone_from(now);
                } else if let Ok(time) = text.parse::<Timestamp>() {
                    *text = (time + jiff::SignedDuration::from_secs(self.shift)).to_string();
                }
            }
            Value::Number(number) => {
                let Some(number) = number.as_i64() else { return };
                let is_time = |per_second: &i64| (number / per_second - self.recorded).abs() < 3600;
                if let Some(per_second) = [1, 1000].into_iter().find(is_time) {
                    *value = (number + self.shift * per_second).into();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}
