//! The limits on rules and findings.

use testkit::limits::{holds, numbered, stated};

use super::*;
use crate::files::Files;
use crate::model::Problem;
use crate::source::{in_memory, with_sizes};

fn load(files: &dyn Files) -> Result<(), Problem> {
    let policy = Policy { files: vec!["p".into()], level: Level::Block, owners: BTreeSet::new() };
    RuleSet::load(&policy, files).troubles.pop().map_or(Ok(()), |trouble| Err(trouble.problem))
}

#[test]
fn of_rules() {
    let refusal = "p/a.guard: …the limit is 1048576; make it smaller.";
    holds("A file of rules", 1 << 20, refusal, |bytes| {
        load(&*with_sizes(&[("p/a.guard", "")], &[("p/a.guard", bytes)]))
    });
    let refusal = "stackgate.yml: The policy has more than 8 MiB of rules. Split it.";
    holds("All of a policy's files", 8 << 20, refusal, |bytes| {
        let (text, paths) = ("#".repeat(bytes), (0..9).map(|nth| format!("p/{nth}.guard")));
        let paths = Vec::from_iter(paths);
        let parts = text.as_bytes().chunks(1 << 20).map(|part| str::from_utf8(part).unwrap());
        load(&*in_memory(&Vec::from_iter(paths.iter().map(String::as_str).zip(parts))))
    });
}

#[test]
fn one_finding_stands_for_those_past_the_limit() {
    let most = stated("Findings of one policy on one member", 201);
    let [at, past] = [most, most + 1].map(|count| {
        let template = format!("Resources:\n{}", numbered(count, " R#: {Type: T}\n"));
        Change::to(side(&template)).findings("Resources.*.Type == 'U'")
    });
    assert!(at.len() == most && at.iter().all(|it| !it.message.contains("left out")));
    assert!(past.len() == most && past[200].blocks());
    assert!(past[200].message.starts_with("2 more findings are left out. Fix"), "{:?}", past[200]);
}
