use super::*;
use crate::model::{Action, Deployed, Digest, Hole, SharedValue, StackKey, StackSettings};

fn key(name: &str) -> StackKey {
    StackKey { account: "111111111111".into(), region: "eu-west-1".into(), name: name.into() }
}

fn source(member: &str, output: &str) -> Hole {
    Hole { from: member.into(), stack: key(member), reads: SharedValue::Output(output.into()) }
}

/// A forecast that may replace `Sub`, with a hole that `network` fills.
fn forecast() -> Spec {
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
        parameters: [
            ("Arn".into(), Input::Hole(source("network", "Arn"))),
            ("Size".into(), Input::Known("1".into())),
        ]
        .into(),
        lookups: BTreeMap::new(),
        settings: StackSettings::default(),
        source: EntrySource::Forecast,
        entries: vec![entry],
        outputs: BTreeMap::new(),
    }
}

fn filled() -> Spec {
    let mut spec = Spec { source: EntrySource::ChangeSet, ..forecast() };
    spec.parameters.insert("Arn".into(), Input::Known("arn".into()));
    spec.entries[0].certain = true;
    spec
}

/// With `Arn` read from where the hole says.
fn verdict(approved: &Spec, now: Spec, value: &str) -> String {
    verdict_on(approved, now, Some(ValueOrigin::new(&source("network", "Arn"), value)))
}

fn verdict_on(approved: &Spec, now: Spec, origin: Option<ValueOrigin>) -> String {
    let parameters = origin.map(|origin| ("Arn".to_owned(), origin)).into_iter().collect();
    let applied = [("network", "Arn"), ("network", "Name"), ("db", "Arn")];
    let trusted = applied.map(|(it, name)| ValueOrigin::new(&source(it, name), "as applied").value);
    let provenance = Provenance { parameters, ..Provenance::default() };
    covers(approved, &now, &provenance, &trusted.into()).err().unwrap_or_default().join("; ")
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
        ("`export X` changed", |now| {
            drop(now.lookups.insert(crate::model::LookupKey::export("X"), Input::Kept))
        }),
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
fn a_hole_may_be_filled_only_from_its_source_with_the_value_that_was_left_there() {
    let read = |member, output, value| Some(ValueOrigin::new(&source(member, output), value));
    for (case, origin, expected) in [
        ("changed by hand", read("network", "Arn", "other"), "not as an approved apply left it"),
        ("a literal", None, "no longer comes from `Arn` of `network`"),
        ("another output", read("network", "Name", "as applied"), "no longer comes from"),
        ("another member", read("db", "Arn", "as applied"), "no longer comes from"),
    ] {
        let verdict = verdict_on(&forecast(), filled(), origin);
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
}

#[test]
fn without_a_forecast_nothing_but_no_changes_is_covered() {
    let unlisted = Spec { source: EntrySource::None, entries: Vec::new(), ..forecast() };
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

#[test]
fn each_item_of_a_list_is_filled_from_its_own_source() {
    let (arn, name) = (source("network", "Arn"), source("network", "Name"));
    let with = |mut spec: Spec, items| {
        spec.parameters.insert("Arn".into(), Input::List(items));
        spec
    };
    let fixed = |text: &str| (Input::Known(text.into()), None);
    let read = |from, text: &str| (Input::Known(text.into()), Some(ValueOrigin::new(from, text)));
    let open = |hole: &Hole| (Input::Hole(hole.clone()), None);
    let approved = with(forecast(), vec![open(&arn).0, fixed("x").0, open(&name).0]);
    let trusted = [ValueOrigin::new(&arn, "a").value, ValueOrigin::new(&name, "n").value].into();
    for (case, items, expected) in [
        ("as approved", vec![read(&arn, "a"), fixed("x"), read(&name, "n")], ""),
        ("half filled", vec![read(&arn, "a"), fixed("x"), open(&name)], ""),
        (
            "swapped",
            vec![read(&name, "n"), fixed("x"), read(&arn, "a")],
            "`Arn[0]` no longer comes from",
        ),
        (
            "typed in",
            vec![read(&arn, "a"), fixed("x"), fixed("n")],
            "`Arn[2]` no longer comes from",
        ),
        (
            "changed by hand",
            vec![read(&arn, "a"), fixed("x"), read(&name, "z")],
            "not as an approved apply",
        ),
        (
            "another literal",
            vec![read(&arn, "a"), fixed("y"), read(&name, "n")],
            "`Arn[1]` changed",
        ),
        ("one fewer", vec![read(&arn, "a"), fixed("x")], "`Arn` changed"),
        (
            "one more",
            vec![read(&arn, "a"), fixed("x"), read(&name, "n"), fixed("y")],
            "`Arn` changed",
        ),
    ] {
        let (inputs, origins): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let keyed =
            |(at, origin): (usize, Option<_>)| Some((Provenance::item_key("Arn", at), origin?));
        let parameters = origins.into_iter().enumerate().filter_map(keyed).collect();
        let provenance = Provenance { parameters, ..Provenance::default() };
        let verdict = covers(&approved, &with(filled(), inputs), &provenance, &trusted);
        let verdict = verdict.err().unwrap_or_default().join("; ");
        assert!(
            verdict.contains(expected) && verdict.is_empty() == expected.is_empty(),
            "{case}: {verdict}"
        );
    }
}
