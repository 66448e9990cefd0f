//! The limits on what is shown.

use testkit::limits::{cuts, stated};

use super::*;
use crate::model::Problem;

#[test]
fn a_graph_past_the_limit_is_not_drawn() {
    let most = stated("Edges in the comment's graph", 60);
    let arrows = |count: usize| {
        let dependent = |nth| {
            let mut member = plans::checked(&format!("app{nth}"));
            member.edges.push(Edge::after("network".into()));
            member
        };
        let plan = plans::plan((0..count).map(dependent).chain([plans::checked("network")]));
        markdown(&plan).matches("] --> ").count()
    };
    assert_eq!([most, most + 1].map(arrows), [most, 0]);
}

#[test]
fn a_problem_past_the_limit_on_annotations_is_in_the_summary() {
    cuts("Annotations of the check run", 50, |count| {
        let error = |line| Problem::error(format!("Error {line}.")).at("a.yaml", line);
        let run = check_run(&Plan::broken((1..=count as u32).map(error).collect()), None);
        assert!(run.summary.contains(&format!("Error {count}.")));
        count - run.annotations.len()
    });
}
