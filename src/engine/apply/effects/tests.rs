use super::*;
use crate::engine::apply::event_log::tests::events;

const CREATES_FIRST: &str = "Q UPDATE_IN_PROGRESS old Requested update requires the creation of a \
                             new physical resource; hence creating one.";
const DELETES_FIRST: &str = "Q UPDATE_IN_PROGRESS old | Q DELETE_IN_PROGRESS old Requested update \
    requires the replacement of the existing resource; deleting existing resource, then creating a \
    new one.";
const SUCCESS: &str = ". UPDATE_COMPLETE_CLEANUP_IN_PROGRESS";
const ROLLBACK: &str = ". UPDATE_ROLLBACK_IN_PROGRESS | Q UPDATE_COMPLETE old | \
                        . UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS";

fn entry(address: &str, action: Action) -> Entry {
    Entry::new(address, "AWS::SQS::Queue", action)
}

/// The effects in a few words each. `child` has the events of the nested stack `Child`.
fn summary(root: &str, child: &str, entries: &[Entry], free: bool) -> String {
    let (root, child) = (events(root), events(child));
    let stacks = [
        StackEvents { address: &"".into(), events: &root },
        StackEvents { address: &"Child".into(), events: &child },
    ];
    let deletes_stack = root[0].status == "DELETE_IN_PROGRESS";
    let mut found =
        effects(&stacks, &Allowance { entries, deletes_stack, replaces_freely: &|_| free });
    add_silent_deletions(&mut found, &stacks, entries);
    let changes = found.changes.iter().map(|it| {
        format!("{}{} {}", if it.planned { "" } else { "unplanned " }, it.action, it.address)
    });
    let left = [("orphan", &found.orphans), ("retained", &found.retained)];
    let left = left.into_iter().flat_map(|(word, all)| {
        all.iter().map(move |it| format!("{word} {}", it.physical_id.as_deref().unwrap_or("?")))
    });
    let unapproved = found.unapproved_replacements.iter();
    let unapproved = unapproved.map(|it| format!("{:?} {}", it.result, it.address));
    changes.chain(left).chain(unapproved).collect::<Vec<_>>().join(", ")
}

#[test]
fn every_sign_of_a_replacement_is_seen_as_it_begins() {
    for (case, lines, is_seen) in [
        ("creating first", CREATES_FIRST, true),
        ("deleting first", DELETES_FIRST, true),
        ("other words", "Q UPDATE_IN_PROGRESS old | Q UPDATE_IN_PROGRESS new Making it", true),
        ("a silent deletion", "Q UPDATE_IN_PROGRESS old | Q DELETE_IN_PROGRESS old", true),
        (
            "a provider",
            "Q UPDATE_IN_PROGRESS new Requested update required the provider to create a new \
             physical resource",
            true,
        ),
        ("in place", "Q UPDATE_IN_PROGRESS old | Q UPDATE_IN_PROGRESS old Rolling update", false),
        ("a failing provider", "Q UPDATE_IN_PROGRESS old | Q UPDATE_FAILED log-stream No", false),
        ("a creation", "Q CREATE_IN_PROGRESS draft | Q CREATE_IN_PROGRESS new", false),
        ("a removal", "Q DELETE_IN_PROGRESS old", false),
        (
            "a rollback's own",
            ". UPDATE_ROLLBACK_IN_PROGRESS | Q UPDATE_IN_PROGRESS new | Q UPDATE_COMPLETE old",
            false,
        ),
    ] {
        let found = summary(&format!(". UPDATE_IN_PROGRESS | {lines}"), "", &[], false);
        assert_eq!(found, if is_seen { "Stopped Q" } else { "" }, "{case}");
    }
}

#[test]
fn a_new_id_alone_is_no_replacement_in_a_planned_update_that_risks_no_data() {
    use Action::{Replace, Update};
    let (job, silent) = ("AWS::Batch::JobDefinition", "Q UPDATE_IN_PROGRESS old");
    for (case, resource_type, planned, start, done, is_unapproved) in [
        ("a new revision", job, ("Q", Update), silent, Update, false),
        ("a renamed record", "AWS::Route53::RecordSet", ("Q", Update), silent, Update, false),
        ("a planned replacement", job, ("Q", Replace), silent, Replace, false),
        ("announced", job, ("Q", Update), CREATES_FIRST, Replace, true),
        ("not in the plan", job, ("Other", Update), silent, Replace, true),
        ("holds data", "AWS::SQS::Queue", ("Q", Update), silent, Replace, true),
        ("custom", "AWS::CloudFormation::CustomResource", ("Q", Update), silent, Replace, true),
        ("unknown", "Acme::Store::Table", ("Q", Update), silent, Replace, true),
    ] {
        let mut events = events(&format!(". UPDATE_IN_PROGRESS | {start} | Q UPDATE_COMPLETE new"));
        events[1..].iter_mut().for_each(|event| event.resource_type = resource_type.to_owned());
        let entries = &[Entry::new(planned.0, resource_type, planned.1)];
        let allowance = Allowance { entries, deletes_stack: false, replaces_freely: &|_| false };
        let found = effects(&[StackEvents { address: &"".into(), events: &events }], &allowance);
        assert_eq!(found.changes[0].action, done, "{case}");
        assert_eq!(!found.unapproved_replacements.is_empty(), is_unapproved, "{case}");
    }
}

#[test]
fn a_replacement_is_allowed_only_for_its_own_resource() {
    let opaque = |address| Entry { opaque: true, ..entry(address, Action::Update) };
    let at_worst_deleted =
        Entry { milder: [Action::Replace].into(), ..entry("Child/Q", Action::Delete) };
    for (case, entry, free, allowed) in [
        ("planned", entry("Child/Q", Action::Replace), false, true),
        ("milder than planned", at_worst_deleted, false, true),
        ("under an opaque stack", opaque("Child"), false, true),
        ("a free type", entry("Other", Action::Update), true, true),
        ("planned in place", entry("Child/Q", Action::Update), false, false),
        ("its namesake in the root", entry("Q", Action::Replace), false, false),
        ("under a stack that may be replaced", entry("Child", Action::Replace), false, false),
        ("beside an opaque stack", opaque("Chi"), false, false),
    ] {
        let found = summary(". UPDATE_IN_PROGRESS", CREATES_FIRST, &[entry], free);
        assert_eq!(found, if allowed { "" } else { "Stopped Child/Q" }, "{case}");
    }
}

#[test]
fn the_result_of_an_update_is_what_lasted() {
    let replaced = format!("{CREATES_FIRST} | Q UPDATE_COMPLETE new");
    let (done, undone) = (". UPDATE_COMPLETE", ". UPDATE_ROLLBACK_COMPLETE");
    for (case, planned, lines, expected) in [
        (
            "milder than planned",
            Action::Replace,
            format!("Q UPDATE_IN_PROGRESS old | Q UPDATE_COMPLETE old | {done}"),
            "update Q",
        ),
        ("planned, but not needed", Action::Replace, done.to_owned(), ""),
        (
            "the race is lost",
            Action::Update,
            format!("{replaced} | {SUCCESS} | Q DELETE_COMPLETE old | {done}"),
            "unplanned replace Q, Completed Q",
        ),
        (
            "the race is won",
            Action::Update,
            format!("{replaced} | {ROLLBACK} | Q DELETE_COMPLETE new | {undone}"),
            "Stopped Q",
        ),
        (
            "the old one went first",
            Action::Update,
            format!("{DELETES_FIRST} | Q DELETE_COMPLETE old | {ROLLBACK} | {undone}"),
            "unplanned replace Q, DeletedFirst Q",
        ),
        (
            "the old one could not go first",
            Action::Replace,
            format!("{DELETES_FIRST} | Q DELETE_FAILED old | {ROLLBACK} | {undone}"),
            "",
        ),
        (
            "the old one is in use",
            Action::Replace,
            format!("{replaced} | {SUCCESS} | Q DELETE_FAILED old | {done}"),
            "replace Q, orphan old",
        ),
        (
            "the old one is retained",
            Action::Replace,
            format!("{replaced} | {SUCCESS} | Q DELETE_SKIPPED | {done}"),
            "replace Q, retained old",
        ),
        (
            "the rollback leaves the new one",
            Action::Replace,
            format!("{replaced} | {ROLLBACK} | Q DELETE_FAILED new | {undone}"),
            "orphan new",
        ),
        (
            "the rollback fails",
            Action::Replace,
            format!("{replaced} | . UPDATE_ROLLBACK_IN_PROGRESS | . UPDATE_ROLLBACK_FAILED"),
            "replace Q",
        ),
        (
            "a removal fails",
            Action::Delete,
            format!("{SUCCESS} | Q DELETE_FAILED old | {done}"),
            "orphan old",
        ),
        (
            "a removal works the second time",
            Action::Delete,
            format!("{SUCCESS} | Q DELETE_FAILED old | Q DELETE_COMPLETE old | {done}"),
            "delete Q",
        ),
        ("a removal has no events", Action::Delete, done.to_owned(), "delete Q"),
        ("a removal is never reached", Action::Delete, format!("{ROLLBACK} | {undone}"), ""),
        (
            "others change too",
            Action::Update,
            format!("A UPDATE_COMPLETE a | B CREATE_COMPLETE b | Child UPDATE_COMPLETE c | {done}"),
            "unplanned update A, unplanned create B, update Child",
        ),
    ] {
        let lines = format!(". UPDATE_IN_PROGRESS | {lines}");
        assert_eq!(summary(&lines, "", &[entry("Q", planned)], false), expected, "{case}");
    }
}

#[test]
fn a_stack_that_fails_to_go_has_no_orphans() {
    let lines = ". DELETE_IN_PROGRESS | A DELETE_COMPLETE a | Q DELETE_FAILED q | . DELETE_FAILED";
    assert_eq!(summary(lines, "", &[entry("Q", Action::Delete)], false), "delete A");
}

#[test]
fn a_new_nested_stack_is_rolled_back_by_deleting_it() {
    let root = format!(
        ". UPDATE_IN_PROGRESS | Child CREATE_COMPLETE c | {ROLLBACK} | Child DELETE_FAILED c | \
         . UPDATE_ROLLBACK_COMPLETE"
    );
    let child = ". CREATE_IN_PROGRESS | A CREATE_COMPLETE a | B CREATE_COMPLETE b | \
                 . DELETE_IN_PROGRESS | A DELETE_COMPLETE a | B DELETE_FAILED b | . DELETE_FAILED";
    assert_eq!(
        summary(&root, child, &[entry("Child", Action::Create)], false),
        "orphan c, orphan b"
    );
}
