mod hostile;
mod limits;
pub mod plans;
mod routine;

use insta::assert_snapshot;

use super::*;
use crate::model::{Edge, EdgeKind, ProgressEvent, Shown};

const LINK: &str = "https://stackgate.example/repos/acme/infra/pull/7";

fn pull(plan: &Plan) -> PullContext<'static> {
    let next = NextStep {
        summary: "1 approval, then `/apply`.".to_owned(),
        reasons: Vec::new(),
        commands: vec![format!("/approve {}", plan.digest().short())],
    };
    let is_open = !plan.failed() && plan.members.iter().any(|member| !member.is_settled());
    PullContext {
        marker: "<!-- stackgate:plan -->",
        head: "0123456789abcdef",
        next: is_open.then_some(next),
        link: Some(LINK.to_owned()),
        ..PullContext::default()
    }
}

/// Digests move with the stored format, which has tests of its own.
fn assert_words(name: &str, plan: &Plan, text: &str) {
    assert_snapshot!(name, text.replace(&plan.digest().short(), "DIGEST"));
}

#[test]
fn the_comment_and_the_statuses() {
    let mut statuses = String::new();
    for (name, plan) in [
        ("no_changes", plans::no_changes()),
        ("small_update", plans::small_update()),
        ("database_replacement", plans::database_replacement()),
        ("holes", plans::holes()),
        ("iam_change", plans::iam_change()),
        ("failure", plans::failure()),
        ("pause", plans::pause()),
        ("broken_template", plans::broken_template()),
        ("untouched", Plan::default()),
    ] {
        assert_words(name, &plan, &comment(&plan, &pull(&plan)));
        statuses += &format!("{name}\n  {}\n  {}\n", plan_status(&plan), apply_status(&plan));
    }
    assert_snapshot!("statuses", statuses);
}

#[test]
fn after_a_push_it_says_what_changed_and_what_holds() {
    let mut previous = plans::holes();
    previous.put(plans::small_update().members.remove(0));
    previous.put(plans::listing("legacy", Vec::new()));
    previous.members.retain(|member| member.name.as_str() != "macro");
    let plan = plans::holes();
    let approval = ShownApproval {
        overrides: false,
        login: "reviewer".into(),
        members: ["network".into()].into(),
        destructive: true,
    };
    let pull = PullContext { previous: Some(&previous), approvals: vec![approval], ..pull(&plan) };
    let text = comment(&plan, &pull);
    assert_snapshot!(text[text.find("#### Since").unwrap()..text.find("<details").unwrap()]);
}

#[test]
fn during_an_apply_each_row_shows_its_progress() {
    let plan = plans::holes();
    let mut live = Live::new(["app".into(), "network".into()]);
    live.record(&ProgressEvent::Stage {
        member: "network".into(),
        stage: crate::model::Activity::Executing,
    });
    for (address, status) in [("Key", "UPDATE_COMPLETE"), ("Topic", "UPDATE_IN_PROGRESS")] {
        let (address, status) = (address.into(), status.into());
        live.record(&ProgressEvent::Resource {
            member: "network".into(),
            address,
            status,
            reason: None,
        });
    }
    let text = comment(&plan, &PullContext { live: Some(&live), ..PullContext::default() });
    assert!(text.starts_with("### 🔵 Applying: "), "{text}");
    assert!(text.contains("| `app` | app | waiting |"), "{text}");
    assert!(text.contains("| `network` | network | executing; 1 done; now `Topic` |"), "{text}");
}

#[test]
fn a_huge_plan_keeps_its_totals_and_every_risk() {
    let plan = plans::huge(200, 500, 10);
    let text = comment(&plan, &pull(&plan));
    assert!(text.len() < 65_535, "{}", text.len());
    assert_eq!(text.matches("**Its data is lost.**").count(), 20);
    assert_eq!(text.matches("| planned |").count(), 200);

    // The snapshot keeps one member's fold, and two of any lines that differ only in their numbers.
    let shape = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
    let mut seen = std::collections::BTreeMap::<String, usize>::new();
    let is_early = |line: &&str| {
        let count = seen.entry(shape(line)).or_default();
        *count += 1;
        *count <= 2 || shape(line) == **line
    };
    let (second, end) = (text.match_indices("<details").nth(1), text.find("Detail is left out"));
    let text = format!("{}{}", &text[..second.unwrap().0], &text[end.unwrap()..]);
    let short = comment::tidy(&text.lines().filter(is_early).collect::<Vec<_>>().join("\n"));
    assert_words("huge", &plan, &short);
}

#[test]
fn more_risks_and_members_than_fit_are_counted() {
    let plan = plans::huge(2000, 2, 1);
    let text = comment(&plan, &pull(&plan));
    assert!(text.len() < 65_535, "{}", text.len());
    for expected in [
        "Plan: 2000 to update, 2000 to destroy",
        "> - … and 1850 more",
        "| **Total** | | 2000 stacks | 0 | 2000 | 0 | 2000 |",
        "/approve ",
        LINK,
    ] {
        assert!(text.contains(expected), "{expected}");
    }
    assert_eq!(check_run(&plan, None).annotations.len(), 50);
}

#[test]
fn the_terminal_has_the_same_content_and_colour_only_if_asked() {
    let mut plan = plans::failure();
    plan.put(plans::iam_change().members.remove(0));
    plan.put(plans::database_replacement().members.remove(0));
    let (plain, coloured) = (text(&plan, Extent::Whole, false), text(&plan, Extent::Whole, true));
    assert_words("terminal", &plan, &plain);
    assert_ne!(coloured, plain);
    assert_eq!(regex::Regex::new("\x1b\\[[0-9]+m").unwrap().replace_all(&coloured, ""), plain);
}

#[test]
fn a_check_prints_parameters_and_edges() {
    let mut app = plans::checked("app");
    let values =
        [("Size", Shown::Text("large".into())), ("Pass", Shown::Masked), ("Arn", Shown::Unknown)];
    app.parameters = values.map(|(name, value)| (name.to_owned(), value)).into();
    let reason = "imports `vpc-Id`".to_owned();
    app.edges.push(Edge { from: "network".into(), kind: EdgeKind::Import, reason });
    assert_snapshot!(text(&plans::plan([app, plans::checked("network")]), Extent::Whole, false));
}

#[test]
fn annotations_are_on_the_lines_that_matter_with_errors_first() {
    let mut plan = plans::database_replacement();
    plan.put(plans::broken_template().members.remove(0));
    let line = |it: &Annotation| {
        format!(
            "{}:{} {} [{}] {}\n",
            it.path,
            it.start_line,
            format!("{:?}", it.level).to_lowercase(),
            it.title,
            it.message
        )
    };
    assert_snapshot!(check_run(&plan, None).annotations.iter().map(line).collect::<String>());
}

#[test]
fn a_replacement_is_not_blamed_on_a_value_that_stays() {
    let text = markdown(&plans::two_causes());
    for expected in [
        "because `TopicArn` changes with its parameter.",
        "TopicArn: \"new\"  # forces replacement",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(!text.contains("Endpoint"), "{text}");
}
