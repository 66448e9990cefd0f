use super::*;
use crate::plan::{Action, Deployed, Hole, Settings, StackKey};

fn key(name: &str) -> StackKey {
    StackKey { account: "111111111111".into(), region: "eu-west-1".into(), name: name.into() }
}

/// A forecast that may replace `Sub`, with a hole that `network` fills.
fn forecast() -> Spec {
    let hole = Hole { from: "network".into(), stack: key("network"), reads: "output Arn".into() };
    let entry = Entry {
        certain: false,
        attributes: ["TopicArn".to_owned()].into(),
        fate: Some(Fate::Retained),
        ..Entry::new("Sub", "AWS::SNS::Subscription", Action::Replace)
    };
    Spec {
        stack: key("app"),
        operation: Operation::Update,
        deployed: Some(Deployed {
            stack_id: "id".into(),
            fingerprint: Digest::of_bytes("deployed"),
        }),
        template: Digest::of_bytes("template"),
        parameters: [("Arn".into(), Input::Hole(hole)), ("Size".into(), Input::Known("1".into()))]
            .into(),
        lookups: BTreeMap::new(),
        settings: Settings::default(),
        source: Source::Forecast,
        entries: vec![entry],
        outputs: BTreeMap::new(),
    }
}

fn filled() -> Spec {
    let mut spec = Spec { source: Source::ChangeSet, ..forecast() };
    spec.parameters.insert("Arn".into(), Input::Known("arn".into()));
    spec.entries[0].certain = true;
    spec
}

fn verdict(approved: &Spec, now: Spec, upstream_state: &str) -> String {
    let mut member = MemberPlan::new("app".into(), "default", "app", key("app"));
    member.upstream_states.insert("network".into(), Digest::of_bytes(upstream_state));
    member.spec = Some(now);
    covers(approved, &member, &[Digest::of_bytes("as applied")].into())
        .err()
        .unwrap_or_default()
        .join("; ")
}

type Edit = fn(&mut Spec);

#[test]
fn an_approved_forecast_covers_what_stays_within_it() {
    let cases: [(&str, Edit); 4] = [
        ("just as forecast", |_| {}),
        ("milder", |now| now.entries[0].action = Action::Update),
        ("fewer entries", |now| now.entries.clear()),
        ("no changes at all", |now| {
            (now.operation, now.entries) = (Operation::Nothing, Vec::new())
        }),
    ];
    for (case, edit) in cases {
        let mut now = filled();
        edit(&mut now);
        assert_eq!(verdict(&forecast(), now, "as applied"), "", "{case}");
    }
}

#[test]
fn anything_beyond_a_forecast_is_named() {
    let cases: [(&str, Edit); 13] = [
        ("would delete `Sub`", |now| now.entries[0].action = Action::Delete),
        ("`Other`, which the forecast did not list", |now| now.entries[0].address = "Other".into()),
        ("`Sub`, which the forecast did not list", |now| {
            now.entries[0].resource_type = "A::B::C".into()
        }),
        ("`Endpoint` of `Sub`", |now| now.entries[0].attributes = ["Endpoint".to_owned()].into()),
        ("cannot be read", |now| now.entries[0].opaque = true),
        ("not keep the data", |now| now.entries[0].fate = Some(Fate::Deleted)),
        ("parameter `Size` changed", |now| drop(now.parameters.insert("Size".into(), Input::Kept))),
        ("`export X` changed", |now| drop(now.lookups.insert("export X".into(), Input::Kept))),
        ("the template", |now| now.template = Digest::of_bytes("other")),
        ("the deployed stack changed", |now| now.deployed = None),
        ("another stack", |now| now.stack = key("other")),
        ("settings changed", |now| now.settings.service_role = Some("admin".into())),
        ("the stack as a whole", |now| now.operation = Operation::Destroy),
    ];
    for (expected, edit) in cases {
        let mut now = filled();
        edit(&mut now);
        let verdict = verdict(&forecast(), now, "as applied");
        assert!(verdict.contains(expected), "{expected}: {verdict}");
    }
}

#[test]
fn a_hole_may_be_filled_only_by_an_approved_apply() {
    assert!(
        verdict(&forecast(), filled(), "changed by hand")
            .contains("not as an approved apply left it")
    );
}

#[test]
fn without_a_forecast_nothing_but_no_changes_is_covered() {
    let unlisted = Spec { source: Source::None, entries: Vec::new(), ..forecast() };
    assert!(verdict(&unlisted, filled(), "as applied").contains("could not be listed"));
    let nothing = Spec { operation: Operation::Nothing, entries: Vec::new(), ..filled() };
    assert_eq!(verdict(&unlisted, nothing, "as applied"), "");
}

#[test]
fn an_approved_change_set_covers_only_itself() {
    assert_eq!(verdict(&filled(), filled(), "any"), "");
    let less = Spec { entries: Vec::new(), ..filled() };
    assert_eq!(verdict(&filled(), less, "any"), "it would no longer replace `Sub`");
}

/// Stored approvals and saved plans name specs by these digests.
#[test]
fn the_digest_format_is_stable() {
    assert_eq!(
        [forecast().digest().short(), filled().digest().short()],
        ["948fd374053c3ebff98f7137590831fd", "5d2c6637fef1b904176ae8af11c76c2b"]
    );
}
