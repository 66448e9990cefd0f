//! A history in which the default branch is pushed to, and applied from an issue.

use super::*;

/// The App that `staging` lists under `automation`, and `prod` does not.
pub const BOT: &str = "deployer[bot]";

/// What someone does on the history's one issue.
#[derive(Clone, Debug)]
pub enum IssueAct {
    /// `/plan`, with these names.
    Plan(&'static str, &'static str),
    Approve(&'static str),
    Apply(&'static str, &'static str),
    CloseOrReopen,
}

impl Script {
    pub fn is_of_issue(&self) -> bool {
        is_of_issue(self.seed)
    }

    /// Whether `author` pushes sound changes and has them planned, approved and applied, with no
    /// event in between. The stacks must then end as the files say.
    pub fn is_plain_issue(&self) -> bool {
        let is_usual = |step: &Step| match step {
            Step::Main(_, Edit::Template(_, it)) if it.out == Out::Nothing => false,
            Step::Main(login, _) | Step::Issue(IssueAct::Plan(login, _)) => *login == "author",
            Step::Issue(act) => !matches!(act, IssueAct::CloseOrReopen),
            _ => false,
        };
        let is_plan = |step: &Step| matches!(step, Step::Issue(IssueAct::Plan(..)));
        let mut later = self.steps.iter().skip_while(|step| !is_plan(step));
        self.is_of_issue()
            && self.steps.iter().all(is_usual)
            && !later.any(|step| matches!(step, Step::Main(..)))
    }
}

/// One seed in four.
pub(super) fn is_of_issue(seed: u64) -> bool {
    seed % 4 == 1
}

impl Writer {
    pub(super) fn write_issue(&mut self) {
        let start = self.main.clone();
        self.push_to_main();
        if self.chance(0.5) {
            for edit in self.addition(&self.main.clone()) {
                self.edit_main("author", edit);
            }
        }
        self.issue_round();
        if self.chance(0.4) {
            // The stacks go back to where they were, and so the plan to what was approved before.
            for member in start.members() {
                self.steps.push(Step::StackByHand(member, start.templates[&member.component]));
            }
            self.on_issue(IssueAct::Plan("author", "all"));
            self.on_issue(IssueAct::Apply("author", ""));
        } else if self.chance(0.4) {
            self.push_to_main();
            self.issue_round();
        }
    }

    fn issue_round(&mut self) {
        let planner = self.pick(&["author", "author", "author", "author", "reviewer"]);
        self.on_issue(IssueAct::Plan(planner, "all"));
        self.issue_events(0.2);
        for login in REVIEWERS {
            self.on_issue(IssueAct::Approve(login));
        }
        self.issue_events(0.4);
        if self.chance(0.5) {
            let (login, names) = self.pick(&[("author", "a"), (BOT, "staging"), (BOT, "")]);
            self.on_issue(IssueAct::Apply(login, names));
            self.issue_events(0.3);
        }
        self.on_issue(IssueAct::Apply("author", ""));
    }

    fn issue_events(&mut self, mut probability: f64) {
        while self.chance(probability) {
            match self.random.random_range(0..10) {
                0..=2 => self.push_to_main(),
                3 => self.overwrite_ssm(),
                4 => self.on_issue(IssueAct::CloseOrReopen),
                5 => self.on_issue(IssueAct::Plan(BOT, "staging")),
                6 => self.on_issue(IssueAct::Approve(BOT)),
                _ => self.other_pull(),
            }
            self.head = self.main.clone();
            probability /= 3.0;
        }
    }

    fn push_to_main(&mut self) {
        let pusher = self.pick(&["author", "author", "author", "reviewer"]);
        let edit = self.template_edit(&self.main.clone());
        self.edit_main(pusher, edit);
    }

    fn edit_main(&mut self, pusher: &'static str, edit: Edit) {
        self.main.edit(&edit);
        self.head = self.main.clone();
        self.steps.push(Step::Main(pusher, edit));
    }

    fn on_issue(&mut self, act: IssueAct) {
        self.steps.push(Step::Issue(act));
    }
}
