//! Holds a change set against the comparison of the templates, since it can leave changes out.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Differs, compare_options};
use super::diff::Diff;
use super::documented::Documented;
use super::rereads::widen;
use crate::catalog::{Schema, Schemas, is_module, is_sam};
use crate::model::{Action, Address, Entry};
use crate::template::{EvaluatedStack, GapKind, Origin, Resource};

/// Adds to a change set's sorted `entries` each sure difference between the templates that they
/// lack, and each replacement that only the documentation tells of. An action that CloudFormation
/// calls `Dynamic` becomes what the templates say, or else opaque. Returns the addresses whose
/// changes were left out. `before` is `None` where the deployed template cannot be read.
pub fn add_omissions(
    before: Option<&EvaluatedStack>,
    after: &EvaluatedStack,
    entries: &mut Vec<Entry>,
) -> BTreeSet<Address> {
    let Some(before) = before else {
        entries.iter_mut().for_each(|entry| entry.opaque |= is_dynamic(entry));
        return BTreeSet::new();
    };
    let mut check = CrossCheck {
        before,
        after,
        listed: entries.drain(..).map(|entry| (entry.address.clone(), entry)).collect(),
        omitted: BTreeSet::new(),
        replaced: BTreeSet::new(),
    };
    // A live schema may be at hand for the plan and not for its apply, and the two must agree.
    let local = Diff::of(before, after, &Schemas::default(), false).into_entries();
    let (mut local, rewritten): (Vec<_>, Vec<_>) =
        local.into_iter().partition(|entry| check.can_tell(&entry.address));
    check.resolve_dynamic(&local);
    local.extend(rewritten.into_iter().filter(|entry| check.is_edit_under_macro(&entry.address)));
    loop {
        let replaced = check.replaced.len();
        local.iter().for_each(|entry| check.add(entry));
        if check.replaced.len() == replaced {
            break;
        }
    }
    entries.extend(check.listed.into_values());
    check.omitted
}

/// A change set has an uncertain update for the action `Dynamic` alone.
fn is_dynamic(entry: &Entry) -> bool {
    entry.action == Action::Update && !entry.certain
}

struct CrossCheck<'a> {
    before: &'a EvaluatedStack,
    after: &'a EvaluatedStack,
    listed: BTreeMap<Address, Entry>,
    omitted: BTreeSet<Address>,
    /// The replacements that CloudFormation does not know of, and so lists no readers of.
    replaced: BTreeSet<Address>,
}

impl CrossCheck<'_> {
    /// Whether the templates say all there is to say of the resource at an address.
    fn can_tell(&self, address: &Address) -> bool {
        let [was, is] = [self.before, self.after].map(|stack| stack.resources.get(address));
        let is_plain = |it: &Resource| !is_sam(&it.resource_type) && !is_module(&it.resource_type);
        let mut gaps = self.before.gaps.iter().chain(&self.after.gaps);
        let is_hidden = gaps.any(|gap| match &gap.kind {
            GapKind::Rewritten | GapKind::TooLarge => true,
            // A transform may make the resource on the side where it is not written.
            GapKind::Generated => was.is_none() || is.is_none(),
            GapKind::Child(child) => address.is_inside(child),
        });
        !is_hidden && was.or(is).is_some() && was.into_iter().chain(is).all(is_plain)
    }

    /// Whether a resource of one of AWS's types is written on both sides of a template that has a
    /// macro. The macro may do more to it, but must not be a way to hide what is written.
    fn is_edit_under_macro(&self, address: &Address) -> bool {
        let sides = [self.before, self.after];
        let mut gaps = sides.iter().flat_map(|stack| &stack.gaps);
        let types = sides.map(|stack| Some(&stack.resources.get(address)?.resource_type));
        gaps.all(|gap| gap.kind != GapKind::TooLarge)
            && types[0] == types[1]
            && types[0].is_some_and(|it| !is_sam(it) && Schema::bundled(it).is_some())
    }

    fn resolve_dynamic(&mut self, local: &[Entry]) {
        let mut listed = std::mem::take(&mut self.listed);
        let is_doubtful = |it: &&mut Entry| {
            !it.certain && !it.opaque && matches!(it.action, Action::Update | Action::Replace)
        };
        for entry in listed.values_mut().filter(is_doubtful) {
            let is_dynamic = is_dynamic(entry);
            match local.iter().find(|twin| twin.address == entry.address) {
                Some(twin) if twin.may(Action::Create) || twin.may(Action::Delete) => {
                    *entry = twin.clone();
                }
                Some(twin) if is_dynamic => widen(entry, twin.clone()),
                Some(_) => {}
                None => entry.opaque = is_dynamic && !self.can_tell(&entry.address),
            }
        }
        self.listed = listed;
    }

    /// Adds what is sure in one entry of the local comparison, and is not listed.
    fn add(&mut self, local: &Entry) {
        let address = &local.address;
        let is_wholesale =
            |it: &Entry| it.opaque || !matches!(it.action, Action::Update | Action::Replace);
        let mut holders = address.ancestors().chain([address.clone()]);
        if holders.any(|it| self.listed.get(&it).is_some_and(is_wholesale)) {
            return;
        }
        let listed = self.listed.get(address);
        let sides = self.before.resources.get(address).zip(self.after.resources.get(address));
        let Some((before, after)) = sides else {
            if listed.is_none() && local.certain {
                self.listed.insert(address.clone(), local.clone());
                self.omitted.insert(address.clone());
            }
            return;
        };
        let differs = |name: &String, moves: &dyn Fn(&Origin) -> Differs| {
            let [was, is] = [before, after].map(|it| it.field(name).map(|it| &it.value));
            compare_options(was, is, moves)
        };
        let still = &|_: &Origin| Differs::No;
        let is_edited = |name: &String| differs(name, still) == Differs::Yes;
        let follows = |name: &String| {
            let mut reads = after.field(name).into_iter().flat_map(|it| &it.reads);
            reads.any(|it| it.resource().is_some_and(|it| self.replaced.contains(it)))
        };
        // An entry that names no attribute leaves none out.
        let lacks = |name: &String| {
            listed.is_none_or(|Entry { attributes, .. }| {
                !attributes.is_empty()
                    && !attributes.contains("Properties")
                    && !attributes.contains(name)
            })
        };
        let documented = Documented { resource_type: &local.resource_type, sides, moves: still };
        let is_undeclared = |name: &String| {
            documented.may_replace(name) && listed.is_none_or(|it| !it.forced_by.contains(name))
        };
        let is_omitted = |name: &String| lacks(name) && (is_edited(name) || follows(name));
        let has_omission = local.attributes.iter().any(is_omitted);
        let mut extra = local.clone();
        extra
            .attributes
            .retain(|name| is_omitted(name) || (is_edited(name) && is_undeclared(name)));
        extra.forced_by.retain(|name| extra.attributes.contains(name));
        if extra.attributes.is_empty() {
            return;
        }
        let is_sure = after.condition.is_none() && extra.attributes.iter().any(is_edited);
        if extra.forced_by.is_empty() {
            let update = Entry::new(address.clone(), &local.resource_type, Action::Update);
            extra = Entry { attributes: extra.attributes, certain: is_sure, ..update };
        } else if listed.is_none_or(|it| !it.may(Action::Replace)) {
            self.replaced.insert(address.clone());
        }
        self.omitted.extend(has_omission.then(|| address.clone()));
        let entry = self.listed.entry(address.clone());
        entry.and_modify(|entry| widen(entry, extra.clone())).or_insert(extra);
    }
}
