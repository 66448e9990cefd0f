//! What is deployed where, from which commit, and whether it has drifted. Pure.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::page::Time;
use crate::model::deployment::PastOperation;
use crate::model::prose::{code, short_list};
use crate::model::{CommitSha, PullNumber, Starter};
use crate::render::Text;
use crate::render::report::Tone;
use crate::store::{Claim, ClaimKind, StackApply, StackCheck, StackFact, StackRecord};

const RESOURCES_SHOWN: usize = 5;

/// One stack's row.
#[derive(Default)]
pub struct StackRow {
    pub name: String,
    /// Empty where it is not known, or is the stack's own name.
    pub member: String,
    pub deployed: Option<Deployed>,
    /// An apply that failed after that.
    pub failed: Option<(Time, StackApply)>,
    pub drift: Option<DriftNote>,
    pub lock: Option<(PullNumber, Time)>,
    pub diverged: Option<PullNumber>,
    pub planned: Vec<PullNumber>,
}

/// The last thing that is known to have settled what a stack holds.
pub struct Deployed {
    pub time: Time,
    pub source: Source,
    pub commit: Option<CommitSha>,
    /// The files differed from that commit.
    pub uncommitted: bool,
}

/// Where what is in a stack came from.
#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    /// With who applied it.
    Applied(PullNumber, String),
    Deleted(PullNumber),
    /// An earlier release executed it, and recorded neither the commit nor the result.
    Unrecorded(PullNumber),
    /// AWS has these words for it, and this server has no record.
    Elsewhere(String),
    Absent,
}

/// What the last drift check says.
pub struct DriftNote {
    pub time: Time,
    pub tone: Tone,
    pub label: &'static str,
    pub detail: Text,
}

/// All that is stored about one stack.
#[derive(Default)]
struct Known {
    /// From the newest record.
    environment: String,
    applied: Option<(Time, StackApply)>,
    checked: Option<(Time, StackCheck)>,
    executed: Option<(PullNumber, Time)>,
    row: StackRow,
}

/// Makes a row for each stack, under a heading for its environment, account and region.
pub fn by_place(
    records: Vec<(i64, StackRecord)>,
    claims: &[Claim],
    planned: Vec<(String, PullNumber)>,
) -> Vec<(String, Vec<StackRow>)> {
    let mut stacks = BTreeMap::<String, Known>::new();
    for (at, record) in records.into_iter().sorted_by_key(|(at, _)| *at) {
        let (known, time) =
            (stacks.entry(record.stack.to_string()).or_default(), Time::from_millis(at));
        (known.environment, known.row.member) = (record.environment, record.member.0);
        match record.fact {
            StackFact::Applied(apply) => known.applied = Some((time, apply)),
            StackFact::Failed(apply) => known.row.failed = Some((time, apply)),
            StackFact::Checked(check) => known.checked = Some((time, check)),
        }
    }
    for claim in claims {
        let known = stacks.entry(claim.stack.to_string()).or_default();
        let held = (claim.holder.pull, Time::from_millis(claim.since));
        match claim.kind {
            ClaimKind::Lock => known.row.lock = Some(held),
            ClaimKind::Diverged => known.row.diverged = Some(held.0),
            ClaimKind::Applied => known.executed = Some(held),
        }
    }
    for (stack, pull) in planned {
        stacks.entry(stack).or_default().row.planned.push(pull);
    }

    let mut places = BTreeMap::<String, (Vec<String>, Vec<StackRow>)>::new();
    for (key, mut known) in stacks {
        let (place, name) = key.rsplit_once('/').unwrap_or(("", &key));
        let (environments, rows) = places.entry(place.to_owned()).or_default();
        environments.push(std::mem::take(&mut known.environment));
        rows.push(known.into_row(name));
    }
    let titled = places.into_iter().map(|(place, (environments, rows))| {
        let named = environments.iter().filter(|it| !matches!(it.as_str(), "" | "default"));
        let named = named.sorted().dedup().join(", ");
        let parts = [named.as_str()].into_iter().chain(place.split('/'));
        (parts.filter(|part| !part.is_empty()).join(" · "), rows)
    });
    titled.sorted_by(|a, b| a.0.cmp(&b.0)).collect()
}

impl Known {
    fn into_row(self, name: &str) -> StackRow {
        let deployed = self.deployed();
        let settled = deployed.as_ref().map(|it| it.time);
        let failed = self.row.failed.filter(|(time, _)| Some(*time) >= settled);
        let executed = self.executed.map(|(_, time)| time);
        let drift = self.checked.map(|(time, check)| DriftNote::new(time, &check, executed));
        let member = Some(self.row.member).filter(|it| it != name).unwrap_or_default();
        StackRow { name: name.to_owned(), member, deployed, failed, drift, ..self.row }
    }

    /// What AWS said at the last check holds, unless this server has applied the stack since, or
    /// AWS tells of that very apply.
    fn deployed(&self) -> Option<Deployed> {
        let bare = |time, source| Deployed { time, source, commit: None, uncommitted: false };
        let own = self.applied.as_ref().map(|(time, apply)| {
            let source = match apply.deletes {
                true => Source::Deleted(apply.pull),
                false => Source::Applied(apply.pull, apply.by.to_string()),
            };
            Deployed { commit: Some(apply.commit.clone()), ..bare(*time, source) }
        });
        let own_time = own.as_ref().map(|it| it.time);
        let seen = self.checked.as_ref().filter(|(time, _)| Some(*time) > own_time);
        let seen = seen.and_then(|(time, check)| match &check.applied {
            _ if check.absent => Some(bare(*time, Source::Absent)),
            // An apply that changes only settings leaves no event, so AWS's may be the older one.
            Some(operation) => {
                Some(elsewhere(operation, *time)).filter(|it| Some(it.time) > own_time)
            }
            None => None,
        });
        let unrecorded = self.executed.filter(|_| self.row.failed.is_none());
        match (own, seen) {
            (Some(own), Some(seen)) if own.is_told_by(&seen) => Some(own),
            (own, seen) => {
                seen.or(own).or(unrecorded.map(|(pull, time)| bare(time, Source::Unrecorded(pull))))
            }
        }
    }
}

impl Deployed {
    fn is_told_by(&self, seen: &Self) -> bool {
        match (&self.source, &seen.source) {
            (Source::Deleted(_), seen) => *seen == Source::Absent,
            (_, _) => self.commit == seen.commit && !seen.uncommitted,
        }
    }
}

fn elsewhere(operation: &PastOperation, checked: Time) -> Deployed {
    let trace = operation.trace.as_ref();
    let words = trace.map_or("outside stackgate".to_owned(), |trace| match trace.starter {
        // The number may be another repository's, so it is no link.
        Starter::PullRequest(number) | Starter::Issue(number) => format!("from #{number}"),
        Starter::Terminal => "from a terminal".to_owned(),
        _ => "by stackgate".to_owned(),
    });
    Deployed {
        time: operation.at.map_or(checked, Time),
        source: Source::Elsewhere(words),
        commit: trace.and_then(|trace| trace.commit.clone()),
        uncommitted: trace.is_some_and(|trace| trace.uncommitted),
    }
}

impl DriftNote {
    /// `executed` is when this server last executed the stack.
    fn new(time: Time, check: &StackCheck, executed: Option<Time>) -> Self {
        let by_hand = Vec::from_iter(check.by_hand.iter().map(code));
        let by_hand = short_list(&by_hand, RESOURCES_SHOWN, ", ", " and ");
        let clauses = [
            (!by_hand.is_empty()).then(|| format!("changed by hand: {by_hand}")),
            check.differs.then(|| "not as its branch's files say".to_owned()),
            check.incomplete.then(|| "some of it could not be checked".to_owned()),
        ];
        let detail = clauses.into_iter().flatten().join("; ");
        let (tone, label, detail) = match () {
            () if executed > Some(time) && detail.is_empty() => {
                (Tone::Quiet, "not checked since its apply", detail)
            }
            () if executed > Some(time) => {
                (Tone::Warn, "not checked since its apply", format!("before that, {detail}"))
            }
            () if !check.by_hand.is_empty() => (Tone::Bad, "drifted", detail),
            () if check.differs => (Tone::Warn, "differs", detail),
            () if check.incomplete => (Tone::Warn, "unknown", detail),
            () => (Tone::Good, "no drift", detail),
        };
        Self { time, tone, label, detail: detail.into() }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::github::Repo;
    use crate::model::{StackKey, Trace};
    use crate::store::Holder;

    fn apply(pull: i64) -> StackApply {
        let (pull, commit) = (PullNumber(pull), format!("c{pull}").into());
        StackApply { pull, commit, by: "author".into(), deletes: false, status: None }
    }

    /// A check at which AWS told of an operation at the time `at`. With no commit, it is someone else's.
    fn seen(at: i64, commit: Option<&str>) -> StackFact {
        let trace = |id: &str| Trace {
            starter: Starter::Terminal,
            commit: Some(id.into()),
            uncommitted: false,
        };
        let applied =
            PastOperation { at: Timestamp::from_millisecond(at).ok(), trace: commit.map(trace) };
        StackFact::Checked(StackCheck { applied: Some(applied), ..StackCheck::default() })
    }

    /// The row in a few words, for a stack that this server last executed at the time 10.
    fn told(facts: Vec<(i64, StackFact)>) -> String {
        let stack = StackKey { account: "1".into(), region: "eu".into(), name: "app".into() };
        let record = |(at, fact)| {
            let (member, environment) = ("prod/app".into(), "prod".to_owned());
            (at, StackRecord { stack: stack.clone(), member, environment, fact })
        };
        let holder =
            Holder { repository: Repo { id: 1, full_name: "a/b".into() }, pull: PullNumber(1) };
        let claim = Claim { stack: stack.clone(), kind: ClaimKind::Applied, holder, since: 10 };
        let mut places = by_place(facts.into_iter().map(record).collect(), &[claim], Vec::new());
        let row = places.remove(0).1.remove(0);
        let deployed = row.deployed.map(|it| match it.source {
            Source::Applied(..) => it.commit.unwrap_or_default().to_string(),
            Source::Elsewhere(words) => words,
            Source::Deleted(_) => "deleted".to_owned(),
            Source::Unrecorded(_) => "unrecorded".to_owned(),
            Source::Absent => "absent".to_owned(),
        });
        let failed = row.failed.map(|(_, apply)| format!("{} failed", apply.commit));
        [deployed, failed, row.drift.map(|it| it.label.to_owned())].into_iter().flatten().join(", ")
    }

    #[test]
    fn a_row_tells_only_what_is_known_to_be_so() {
        use StackFact::{Applied, Checked, Failed};
        let own = || (10, Applied(apply(1)));
        let deleted = (10, Applied(StackApply { deletes: true, ..apply(1) }));
        let none = StackCheck::default;
        let absent = || (20, Checked(StackCheck { absent: true, ..none() }));
        let by_hand = Checked(StackCheck { by_hand: vec!["Size".into()], ..none() });
        for (facts, expected) in [
            (vec![], "unrecorded"),
            (vec![(10, Failed(apply(2)))], "c2 failed"),
            (vec![own(), (20, Failed(apply(2)))], "c1, c2 failed"),
            (vec![own(), (5, Failed(apply(2)))], "c1"),
            (vec![own(), (20, seen(11, Some("c1")))], "c1, no drift"),
            (vec![own(), (20, seen(3, Some("c0")))], "c1, no drift"),
            (vec![own(), (20, seen(15, Some("c9")))], "from a terminal, no drift"),
            (vec![own(), (20, seen(15, None))], "outside stackgate, no drift"),
            (vec![own(), (5, seen(3, None))], "c1, not checked since its apply"),
            (vec![own(), absent()], "absent, no drift"),
            (vec![deleted, absent()], "deleted, no drift"),
            (vec![own(), (20, by_hand)], "c1, drifted"),
            (vec![own(), (20, Checked(StackCheck { differs: true, ..none() }))], "c1, differs"),
            (vec![own(), (20, Checked(StackCheck { incomplete: true, ..none() }))], "c1, unknown"),
        ] {
            assert_eq!(told(facts), expected);
        }
    }
}
