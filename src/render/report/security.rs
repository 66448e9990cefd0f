//! The table of the permissions and network rules that a plan adds and removes.

use std::cmp::Reverse;

use itertools::Itertools;

use super::fold::{Foldable, fold, stacks};
use super::{Tone, shown};
use crate::model::Plan;
use crate::model::prose::code;
use crate::model::review::SecurityChange;
use crate::render::escape::Text;

/// One row of the table of security changes.
#[derive(Debug, Clone)]
pub struct Security {
    pub tone: Tone,
    pub sign: char,
    pub resource: Text,
    pub kind: Text,
    pub rule: Text,
    pub marks: Text,
}

impl Foldable for Security {
    fn texts(&mut self) -> Vec<&mut Text> {
        vec![&mut self.rule]
    }
}

/// Lists the rows, the broad ones first and the rare ones before the common.
pub(super) fn rows(plan: &Plan) -> Vec<Security> {
    let row = |member, change: &SecurityChange| Security {
        tone: if change.marks.is_empty() { Tone::Quiet } else { Tone::Bad },
        sign: if change.added { '+' } else { '−' },
        resource: (code(&change.address) + &shown::constructs(member, [&change.address])).into(),
        kind: (&change.kind).into(),
        rule: (&change.rule).into(),
        marks: change.marks.join(", ").into(),
    };
    let rows =
        plan.members.iter().flat_map(|m| m.review.security.iter().map(move |it| (m, row(m, it))));
    let rows = fold(rows.collect()).into_iter();
    let rows = rows.sorted_by_key(|(members, row)| (Reverse(row.tone), members.len()));
    rows.map(|(members, row)| Security {
        resource: format!("{} in {}", row.resource.plain(), stacks(&members)).into(),
        ..row
    })
    .collect()
}
