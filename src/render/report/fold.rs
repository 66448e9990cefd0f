//! Says once what is the same in many stacks, so that the one that differs stands out.

use std::fmt::Debug;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::model::MemberPlan;
use crate::model::prose::{and_list, code};
use crate::render::escape::Text;

/// More names than this are counted.
const NAMED: usize = 3;

/// Something that is said of one stack, and may be as true of another.
pub trait Foldable: Clone + Debug {
    /// The texts in which the stack's own account, region and names may stand.
    fn texts(&mut self) -> Vec<&mut Text>;
}

/// Groups the items that are equal, in order of first sight. Items that differ only in each stack's
/// own account, region and names are equal too, and then show a placeholder for those.
pub fn fold<T: Foldable>(items: Vec<(&MemberPlan, T)>) -> Vec<(Vec<&MemberPlan>, T)> {
    let keyed = Vec::from_iter(items.into_iter().map(|(member, exact)| {
        let mut general = exact.clone();
        let texts = general.texts().into_iter();
        // The counts keep a placeholder that someone typed from passing for one of ours.
        let counts = Vec::from_iter(texts.map(|text| generalize(text, member)));
        (member, [(format!("{exact:?}"), exact), (format!("{counts:?}{general:?}"), general)])
    }));
    let sizes = keyed.iter().flat_map(|(_, forms)| forms).map(|(key, _)| key.clone()).counts();
    let mut groups: IndexMap<_, (Vec<&MemberPlan>, T)> = IndexMap::new();
    for (member, [exact, general]) in keyed {
        let (key, item) = if sizes[&general.0] > sizes[&exact.0] { general } else { exact };
        groups.entry(key).or_insert((Vec::new(), item)).0.push(member);
    }
    groups.into_values().collect()
}

/// Puts placeholders for what is the member's own. Returns how many of each it put.
fn generalize(text: &mut Text, member: &MemberPlan) -> [usize; 4] {
    let own = [
        (&member.stack.account, "‹account›"),
        (&member.stack.region, "‹region›"),
        (&member.stack.name, "‹stack›"),
        (&member.environment, "‹environment›"),
    ];
    own.map(|(word, placeholder)| {
        let whole = text.plain();
        let is_alone = |at: &usize| {
            !whole[..*at].ends_with(char::is_alphanumeric)
                && !whole[at + word.len()..].starts_with(char::is_alphanumeric)
        };
        let found = whole.match_indices(word.as_str()).filter(|_| !word.is_empty());
        let places = Vec::from_iter(found.map(|(at, _)| at).filter(is_alone));
        let mut general = whole.to_owned();
        places.iter().rev().for_each(|at| general.replace_range(*at..at + word.len(), placeholder));
        *text = general.into();
        places.len()
    })
}

/// Names the stacks of a group, such as `` `a` and `b` `` or ``20 stacks (`a`, `b`, `c`, …)``.
pub fn stacks(members: &[&MemberPlan]) -> String {
    let names = Vec::from_iter(members.iter().map(|member| code(member.name.as_str())).dedup());
    match names.len() {
        ..=NAMED => and_list(&names),
        all => format!("{all} stacks ({}, …)", names[..NAMED].join(", ")),
    }
}
