//! From Guard's verdicts on both sides of a change to findings: which are new, and what each says.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use itertools::Itertools;

use super::document::{Document, Part, Spot, Step, comparable, is_under};
use super::guard::{Event, FailedCheck, Verdict};
use super::rule_set::{RuleSet, Trouble};
use super::subject::Subject;
use super::typing::NO_RESOURCES;
use crate::catalog::is_sam;
use crate::model::prose::{clip, code, short_list};
use crate::model::{Action, Address, Digest, Finding, FindingKind, Operation, Problem};

/// The most findings that are kept of one policy for one member. One more stands for the rest.
const MAX_FINDINGS: usize = 200;
const DETAILS_SHOWN: usize = 3;
const MESSAGE_CHARACTERS: usize = 1000;
const VALUE_CHARACTERS: usize = 80;

/// What came of running a policy's rules on one side.
#[derive(Default)]
pub struct Judgement {
    pub verdicts: Vec<Verdict>,
    pub troubles: Vec<Trouble>,
}

impl Judgement {
    /// Reads the events of a run. Unless they came to their end, `stopped` says why not.
    pub fn new(rules: &RuleSet, events: Vec<Event>, stopped: &str) -> Self {
        let (mut judgement, mut last) = (Self::default(), None);
        for event in events {
            match event {
                Event::Began(name) => last = Some(name),
                Event::Judged(verdict) => judgement.verdicts.push(verdict),
                Event::Invalid { file, line, message } => {
                    let path = &rules.files[file].path;
                    let problem = Problem { line, ..Problem::error(message).in_file(path) };
                    judgement.troubles.push(Trouble { rules: path.clone(), problem });
                }
                Event::Done { rules: count } => {
                    if count == 0 && judgement.troubles.is_empty() && rules.troubles.is_empty() {
                        judgement.troubles.push(rules.stopped("These files have no rule."));
                    }
                    return judgement;
                }
            }
        }
        let at = last.map(|name| format!(" at {}", code(name))).unwrap_or_default();
        let message = format!("Guard {stopped}{at}, so none of these rules was judged.");
        Self { verdicts: Vec::new(), troubles: vec![rules.stopped(message)] }
    }
}

/// One failed check, or one unknown that a rule reads.
struct Breach<'a> {
    kind: FindingKind,
    verdict: &'a Verdict,
    spot: Spot<'a>,
    check: FailedCheck,
    /// What is wrong, as a clause. It is empty where the rule's own message must do.
    detail: String,
    /// The deployed stack cannot be trusted to have the same value, if the resource changes.
    is_reread: bool,
    is_new: bool,
}

/// Weighs a policy's verdicts on the new side against those on the deployed one.
pub fn findings(
    subject: &Subject,
    rules: &RuleSet,
    after: &Judgement,
    before: &Judgement,
) -> Vec<Finding> {
    let mut new = breaches(subject, rules, &subject.after, after);
    match_deployed(subject, &mut new, breaches(subject, rules, &subject.before, before));
    let operation = subject.member.spec().map(|spec| spec.operation);
    new.retain(|it| it.is_new || operation != Some(Operation::Destroy));

    let finder = Finder { subject, rules };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in &new {
        let key = (it.kind, it.verdict.file, &it.verdict.rule, &it.spot.address, it.is_new);
        groups.entry(key).or_default().push(it);
    }
    let troubles = rules.troubles.iter().chain(&after.troubles);
    let mut findings = Vec::from_iter(troubles.map(|it| finder.of_trouble(it)));
    findings.extend(subject.gaps.iter().map(|(address, why)| finder.of_gap(address, why)));
    findings.extend(groups.values().map(|group| finder.of_breaches(group)));
    for finding in &mut findings {
        finding.new &=
            finding.kind != FindingKind::Pending && operation != Some(Operation::Nothing);
    }
    findings.sort_by_key(|it| (!it.new, it.kind));
    if findings.len() > MAX_FINDINGS + 1 {
        let rest = findings.split_off(MAX_FINDINGS);
        findings.push(finder.of_too_many(&rest));
    }
    findings
}

fn breaches<'a>(
    subject: &Subject,
    rules: &RuleSet,
    documents: &'a [Document],
    judgement: &'a Judgement,
) -> Vec<Breach<'a>> {
    let mut all = Vec::new();
    for verdict in &judgement.verdicts {
        let document = &documents[verdict.document];
        let is_for_sam = rules.files[verdict.file].text.contains("AWS::Serverless");
        let counts = |Breach { spot, kind, .. }: &Breach| {
            let id = spot.address.rsplit('/').next().unwrap_or_default();
            let resource_type = document.json["Resources"][id]["Type"].as_str();
            match resource_type.filter(|_| spot.part == Part::Resource) {
                Some(NO_RESOURCES) => false,
                // Any other rule is for what SAM makes of it.
                Some(it) if is_sam(it) => is_for_sam,
                _ => !document.notes.is_superseded || (is_for_sam && *kind == FindingKind::Broken),
            }
        };
        all.extend(of_verdict(subject, document, verdict).into_iter().filter(counts));
    }
    all
}

fn of_verdict<'a>(
    subject: &Subject,
    document: &'a Document,
    verdict: &'a Verdict,
) -> Vec<Breach<'a>> {
    let breach = |kind, check: FailedCheck, detail| {
        let spot = document.spot(&check.path);
        let is_provisional = document.notes.provisional.contains(&spot.address);
        let kind = if is_provisional { FindingKind::Pending } else { kind };
        let mut reread = document.notes.reread.iter();
        let is_reread = reread
            .any(|it| *it == check.path || is_under(it, &check.path) || is_under(&check.path, it));
        Breach { kind, verdict, spot, check, detail, is_reread, is_new: true }
    };
    let (mut all, mut awaited) = (Vec::new(), Vec::new());
    for path in &verdict.unknowns {
        let (unknown, spot) = (&document.unknowns[path], document.spot(path));
        let values = spot.value.map(|it| Digest::of_bytes(comparable(it)));
        let check = FailedCheck { path: path.clone(), values, ..FailedCheck::default() };
        let name = if path.starts_with("/Plan/Entries") {
            "Plan.Entries".into()
        } else {
            name(subject, &spot)
        };
        let kind = if unknown.is_pending { FindingKind::Pending } else { FindingKind::Unjudged };
        all.push(breach(kind, check, format!("{} {}", code(name), unknown.why)));
        awaited.extend(unknown.is_pending.then_some((path, spot)));
    }
    for check in &verdict.failures {
        let spot = document.spot(&check.path);
        let is_unknown = |path: &String| check.path == *path || is_under(&check.path, path);
        // Such a check may pass once the value is known.
        let rests_on = |(path, at): &(&String, Spot)| {
            check.path.is_empty()
                || (check.missing.is_none() && is_under(path, &check.path))
                || (check.is_alternative && (at.address == spot.address || at.part == Part::Plan))
        };
        // Guard fails `[*]` on an empty list, but a rule on every entry has nothing against none.
        let is_vacuous = check.path == "/Plan/Entries" && check.missing.is_some();
        if !is_vacuous && !verdict.unknowns.iter().any(is_unknown) && !awaited.iter().any(rests_on)
        {
            all.push(breach(
                FindingKind::Violation,
                check.clone(),
                detail(subject, document, check, &spot),
            ));
        }
    }
    if let Some(error) = verdict.error.as_ref().filter(|_| awaited.is_empty()) {
        let why =
            if subject.has_secrets { "its reason could quote a `NoEcho` value" } else { error };
        let detail = format!("The rule could not be evaluated: {why}");
        all.push(breach(FindingKind::Broken, FailedCheck::default(), detail));
    }
    all
}

/// The steps of a spot that may be shown: the keys of a parsed text could be part of a secret.
fn shown_steps<'s>(subject: &Subject, spot: &'s Spot) -> &'s [Step] {
    if subject.has_secrets { &spot.steps[..spot.written_steps] } else { &spot.steps }
}

/// Such as `Properties.Tags[0].Key`.
fn name(subject: &Subject, spot: &Spot) -> String {
    let steps = shown_steps(subject, spot).iter().map(|step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Item(at) => format!("[{at}]"),
    });
    String::from_iter(steps).trim_start_matches('.').to_owned()
}

fn detail(subject: &Subject, document: &Document, check: &FailedCheck, spot: &Spot) -> String {
    let name = name(subject, spot);
    let may_quote = !subject.has_secrets
        || spot.part == Part::Entry
        || document.notes.harmless.contains(&check.path);
    match (&check.missing, spot.value.filter(|it| may_quote && !it.is_object() && !it.is_array())) {
        (Some(rest), _) => {
            let dot = if name.is_empty() || rest.starts_with('[') { "" } else { "." };
            format!("{} is missing", code(format!("{name}{dot}{rest}")))
        }
        (None, Some(value)) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("{} is {}", code(name), code(clip(&text, VALUE_CHARACTERS)))
        }
        (None, None) if name.is_empty() => String::new(),
        (None, None) => format!("{} does not pass", code(name)),
    }
}

/// Marks the breaches that the deployed stack has too. Each of its own excuses only one.
fn match_deployed(subject: &Subject, new: &mut [Breach], old: Vec<Breach>) {
    let key = |it: &Breach| {
        let keys = it.spot.steps.iter().filter(|step| matches!(step, Step::Key(_)));
        let FailedCheck { missing, values, clause, .. } = &it.check;
        let rule = (it.verdict.file, &it.verdict.rule, clause);
        Digest::of("", &(it.kind, rule, &it.spot.address, Vec::from_iter(keys), missing, values))
    };
    let mut old = old.into_iter().into_group_map_by(key);
    // An item of a list is first looked for by what it holds, since an insertion moves it.
    let tests: [fn(&Spot, &Spot) -> bool; 2] = [|a, b| a.item == b.item, |a, b| a.steps == b.steps];
    for is_same in tests {
        for breach in new.iter_mut().filter(|it| it.is_new && may_be_old(subject, it)) {
            let Some(twins) = old.get_mut(&key(breach)) else { continue };
            if let Some(at) = twins.iter().position(|it| is_same(&it.spot, &breach.spot)) {
                twins.swap_remove(at);
                breach.is_new = false;
            }
        }
    }
}

fn may_be_old(subject: &Subject, breach: &Breach) -> bool {
    let entry = subject.entry(&breach.spot.address).filter(|_| breach.spot.part == Part::Resource);
    let is_listed = |step: &Step| matches!(step, Step::Key(key) if entry.is_some_and(|it| it.attributes.contains(key)));
    let spec = subject.member.spec();
    let is_hidden = || {
        let mut entries = spec.into_iter().flat_map(|it| &it.entries);
        entries.any(|it| it.opaque && breach.spot.address.is_inside(&it.address))
    };
    match (breach.kind, breach.spot.part) {
        (FindingKind::Broken | FindingKind::Pending, _) | (_, Part::Plan | Part::Entry) => false,
        // A deletion gives no resource another value.
        _ if spec.is_some_and(|it| it.operation == Operation::Destroy) => true,
        // Inside an opaque nested stack, a resource may change without an entry of its own.
        (kind, _) if is_hidden() && (breach.is_reread || kind == FindingKind::Unjudged) => false,
        _ if breach.is_reread => entry.is_none(),
        // The same expression may have another value, and then CloudFormation lists the property.
        (FindingKind::Unjudged, _) => {
            entry.is_none_or(|it| it.action == Action::Update && !it.opaque)
                && !breach.spot.steps.iter().take(2).any(is_listed)
        }
        (FindingKind::Violation, _) => true,
    }
}

/// Makes the findings of one policy for one member.
struct Finder<'a> {
    subject: &'a Subject<'a>,
    rules: &'a RuleSet,
}

impl Finder<'_> {
    /// `about` tells it from the rule's other findings at the address.
    fn finding(
        &self,
        (kind, rule, address): (FindingKind, &str, &Address),
        about: impl serde::Serialize,
        problem: Problem,
    ) -> Finding {
        let (policy, stack) = (&self.rules.policy, &self.subject.member.stack);
        let named = (stack, policy.level, &policy.owners, kind, rule, address, about);
        Finding {
            id: Digest::of("stackgate.finding.v1", &named),
            kind,
            rule: rule.to_owned(),
            level: policy.level,
            owners: policy.owners.clone(),
            address: address.clone(),
            message: problem.message,
            file: problem.file.filter(|it| !it.is_empty()),
            line: problem.line,
            new: true,
            is_overridden: false,
        }
    }

    fn of_trouble(&self, Trouble { rules, problem }: &Trouble) -> Finding {
        self.finding((FindingKind::Broken, rules, &Address::default()), (), problem.clone())
    }

    fn of_gap(&self, address: &Address, why: &Problem) -> Finding {
        let is_pending = self.subject.is_provisional;
        let kind = if is_pending { FindingKind::Pending } else { FindingKind::Unjudged };
        let message = format!("The rules cannot see all of the stack. {}", why.message);
        let place = match &why.file {
            Some(file) if self.subject.member.files.contains(file) => why.clone(),
            _ => Problem::note("").in_file(&self.subject.member.template),
        };
        let rules = self.rules.policy.files.join(", ");
        self.finding((kind, &rules, address), &why.message, Problem { message, ..place })
    }

    fn of_breaches(&self, group: &[&Breach]) -> Finding {
        let Breach { kind, verdict, spot, is_new, .. } = group[0];
        let sentence =
            |it: &str| format!("{}{}", it, if it.ends_with(['.', '!', '?']) { "" } else { "." });
        let authored: IndexSet<_> =
            group.iter().filter_map(|it| it.check.message.as_deref()).collect();
        let details: IndexSet<_> =
            group.iter().map(|it| it.detail.clone()).filter(|it| !it.is_empty()).collect();
        let details = short_list(&Vec::from_iter(details), DETAILS_SHOWN, "; ", "; and ");
        let clause = group.iter().map(|it| &it.check.clause).find(|it| !it.is_empty());
        let wanted =
            clause.filter(|_| authored.is_empty()).map(|it| format!("The rule wants {}", code(it)));
        let parts = authored.iter().copied().chain([details.as_str()]).chain(wanted.as_deref());
        let message = match parts.filter(|it| !it.is_empty()).map(sentence).join(" ") {
            text if text.is_empty() => "The rule fails.".to_owned(),
            text => text,
        };
        let (file, line) = self.subject.place(spot);
        let checks = group.iter().map(|Breach { spot, check, .. }| {
            let is_entries = spot.part == Part::Plan;
            let steps = shown_steps(self.subject, spot).iter();
            let steps = steps.filter(|it| !is_entries || matches!(it, Step::Key(_)));
            (Vec::from_iter(steps), &check.missing, &check.clause)
        });
        let about = (&self.rules.files[verdict.file].path, BTreeSet::from_iter(checks));
        let problem = Problem { line, ..Problem::error(message).in_file(file) };
        Finding {
            new: *is_new,
            ..self.finding((*kind, &verdict.rule, &spot.address), about, problem)
        }
    }

    /// The rest are sorted as all findings are, so the first is the worst.
    fn of_too_many(&self, rest: &[Finding]) -> Finding {
        let message = format!(
            "{} more findings are left out. Fix those that are shown, or split the stack.",
            rest.len()
        );
        let ids = BTreeSet::from_iter(rest.iter().filter(|it| it.new).map(|it| it.id));
        let is_pending = !rest[0].new && rest.iter().any(|it| it.kind == FindingKind::Pending);
        let kind = if is_pending { FindingKind::Pending } else { rest[0].kind };
        let (rules, problem) = (self.rules.policy.files.join(", "), Problem::error(message));
        let problem = problem.in_file(&self.subject.member.template);
        Finding {
            new: rest[0].new,
            ..self.finding((kind, &rules, &Address::default()), ids, problem)
        }
    }
}

/// Masks what `scrub` finds in a message, and only then cuts it, so that no secret is left in part.
pub fn finish(finding: &mut Finding, scrub: impl Fn(&str) -> String) {
    finding.message = clip(&scrub(&finding.message), MESSAGE_CHARACTERS);
}
