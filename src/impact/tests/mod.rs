mod echoes;
mod flag;
mod simulation;
mod stack_sets;

use itertools::Itertools;

use super::{ImpactRule, ImpactRules, assess, impact_of};
use crate::catalog::Schemas;
use crate::config::OnReplace;
use crate::forecast::forecast;
use crate::model::Entry;
use crate::model::impact::Impacts;
use crate::review::tests::side;
use crate::template::StackInputs;

pub fn rule(on_replace: OnReplace) -> ImpactRule {
    ImpactRule { on_replace, ..ImpactRule::default() }
}

/// The forecast of a change, judged by one rule.
pub fn judged(
    before: &StackInputs,
    after: &StackInputs,
    rule: ImpactRule,
) -> (Vec<Entry>, Impacts) {
    let entries = forecast(Some(before), after, &Schemas::default()).entries.unwrap();
    let mut impacts = assess([Some(before), Some(after), Some(before)], &entries);
    ImpactRules(vec![rule]).judge_entries(&entries, &mut impacts);
    (entries, impacts)
}

/// Such as `Queue change; Table data-loss!`, where `!` needs the flag.
fn summary((entries, impacts): &(Vec<Entry>, Impacts)) -> String {
    let one = |entry: &Entry| {
        let impact = serde_json::json!(impact_of(entry, impacts.of(&entry.address)));
        let flag = if impacts.destructive.contains(&entry.address) { "!" } else { "" };
        format!("{} {}{flag}", entry.address, impact.as_str().unwrap())
    };
    entries.iter().map(one).join("; ")
}

/// Both sides of a template in which each `«old¦new»` is edited.
pub fn sides(template: &str) -> [StackInputs; 2] {
    let edit = regex::Regex::new("(?s)«(.*?)¦(.*?)»").unwrap();
    ["$1", "$2"].map(|which| side(&edit.replace_all(template, which), &[]))
}

fn edited(resources: &str, rule: ImpactRule) -> String {
    let [before, after] =
        sides(&format!("Resources:\n  Z: {{Type: AWS::SNS::Topic}}\n  {resources}"));
    summary(&judged(&before, &after, rule))
}
