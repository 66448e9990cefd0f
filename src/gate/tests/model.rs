//! Random histories against a model that knows no digests and keeps no history: only who approves
//! which version of each member at this moment.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use super::*;
use crate::gate::{ApprovalEvent, ApprovalKind, PublishedPlan, Push, reviewed, standing};

const MEMBERS: [&str; 2] = ["app", "db"];
/// There are few versions, so that old ones come back. This one replaces a resource.
const DESTRUCTIVE: u8 = 2;

type Versions = [u8; 2];

#[derive(Default)]
struct Model {
    /// Person, member, version, and whether with `--destructive`.
    approves: BTreeSet<(&'static str, usize, u8, bool)>,
    pushed: BTreeSet<(&'static str, usize)>,
    readers: BTreeSet<&'static str>,
    /// By commit, every plan that was shown.
    shown: Vec<Vec<Versions>>,
    altered: bool,
}

impl Model {
    fn approve(&mut self, who: &'static str, member: usize, version: u8, destructive: bool) {
        if !self.altered {
            self.approves.insert((who, member, version, destructive));
        }
    }

    fn allows(&self, member: usize, version: u8, needed: usize) -> bool {
        let counts = |who: &&'static str| {
            !self.readers.contains(who)
                && (needed == 0 || (*who != "author" && !self.pushed.contains(&(*who, member))))
        };
        let said = |who, flag| self.approves.contains(&(who, member, version, flag));
        let people = WRITERS.into_iter().filter(counts);
        people.clone().filter(|who| said(who, false) || said(who, true)).count() >= needed
            && (version != DESTRUCTIVE || people.clone().any(|who| said(who, true)))
    }
}

struct Story {
    random: StdRng,
    model: Model,
    versions: Versions,
    time: i64,
    facts: Facts,
    published: Vec<PublishedPlan>,
    words: Vec<ApprovalEvent>,
    /// What was said since the comment was altered.
    suspect: BTreeSet<String>,
}

fn plan_of(versions: Versions) -> Plan {
    plan(MEMBERS.into_iter().zip(versions).map(|(name, version)| {
        with_spec(member("prod", name), |spec| {
            spec.template = Digest::of_bytes([version]);
            spec.entries[0].action =
                if version == DESTRUCTIVE { Action::Replace } else { Action::Update };
        })
    }))
}

impl Story {
    fn step(&mut self) {
        self.time += 1;
        let who = *WRITERS.choose(&mut self.random).unwrap();
        match self.random.random_range(0..20) {
            0 => self.push(who),
            1 => self.push("author"),
            2 | 3 => _ = self.plan_again(),
            4..=10 => self.approve(who),
            11..=15 => self.review(who),
            16 => {
                self.model.approves.retain(|given| given.0 != who);
                self.say(who, ApprovalKind::Withdraw);
            }
            17 => {
                let writes = self.model.readers.remove(who);
                self.model.readers.extend((!writes).then_some(who));
                self.facts.people.get_mut(who).unwrap().writes = writes;
            }
            18 => self.model.altered = true,
            _ => self.restore(),
        }
    }

    fn push(&mut self, who: &'static str) {
        self.model.shown.push(Vec::new());
        let changed = self.plan_again();
        self.model.pushed.extend(changed.map(|member| (who, member)));
        let touched = changed.map(|member| place(&plan_of(self.versions).members[member]));
        self.facts
            .pushes
            .push(Push { login: who.into(), touched: Some(touched.into_iter().collect()) });
    }

    /// Returns the member that changed, if any.
    fn plan_again(&mut self) -> Option<usize> {
        let changed = Some(self.random.random_range(0..3)).filter(|member| *member < MEMBERS.len());
        if let Some(member) = changed {
            self.versions[member] = self.random.random_range(0..=DESTRUCTIVE);
        }
        let commit = self.model.shown.len() - 1;
        self.model.shown[commit].push(self.versions);
        let plan = plan_of(self.versions);
        self.published.push(PublishedPlan::of(&plan, &commit.to_string().into(), Some(self.time)));
        changed
    }

    fn approve(&mut self, who: &'static str) {
        let old = *self.model.shown.concat().choose(&mut self.random).unwrap();
        let versions = if self.random.random_bool(0.7) { self.versions } else { old };
        let destructive = self.random.random_bool(0.4);
        for (member, version) in versions.into_iter().enumerate() {
            self.model.approve(who, member, version, destructive);
        }
        let digests = plan_of(versions).members.iter().filter_map(MemberPlan::digest).collect();
        self.say(
            who,
            ApprovalKind::Approve {
                digests,
                destructive,
                limits: Default::default(),
                overrides: Default::default(),
            },
        );
    }

    fn review(&mut self, who: &'static str) {
        let commit = self.model.shown.len().saturating_sub(self.random.random_range(1..3));
        for member in 0..MEMBERS.len() {
            let shown: BTreeSet<u8> =
                self.model.shown[commit].iter().map(|it| it[member]).collect();
            if let [version] = Vec::from_iter(shown)[..] {
                self.model.approve(who, member, version, false);
            }
        }
        // An event can be so late that a newer plan is out before the review is first seen.
        let at = self.time;
        if self.random.random_bool(0.2) {
            self.time += 1;
            self.plan_again();
        }
        let digests = reviewed(&self.published, &commit.to_string().into(), at);
        self.say(
            who,
            ApprovalKind::Approve {
                digests,
                destructive: false,
                limits: Default::default(),
                overrides: Default::default(),
            },
        );
    }

    fn restore(&mut self) {
        self.model.altered = false;
        let ids = std::mem::take(&mut self.suspect);
        self.say("", ApprovalKind::Void { ids });
    }

    fn say(&mut self, who: &str, stance: ApprovalKind) {
        let id = self.words.len().to_string();
        self.suspect.extend(self.model.altered.then(|| id.clone()));
        self.words.push(ApprovalEvent { id, login: who.into(), at: self.time, stance });
    }

    /// Says whether the gate let it through.
    fn apply(&mut self, needed: usize, seed: u64) -> bool {
        self.restore();
        let mut arrived = self.words.clone();
        arrived.shuffle(&mut self.random);
        self.facts.approvals = standing(&arrived);
        let plan = plan_of(self.versions);
        let chosen = *[&[0][..], &[1], &[0, 1]].choose(&mut self.random).unwrap();
        let named: BTreeSet<_> = chosen.iter().map(|at| plan.members[*at].name.clone()).collect();
        let allowed = chosen.iter().all(|at| self.model.allows(*at, self.versions[*at], needed));
        let cleared = authorize(&plan, Some(&named), &self.facts)
            .map(|leave| leave.members().iter().map(|it| it.member().name.clone()).collect());
        assert_eq!(cleared.ok(), allowed.then_some(named), "seed {seed}, time {}", self.time);
        allowed
    }
}

#[test]
fn it_authorizes_exactly_what_enough_eligible_people_approved() {
    let mut outcomes = BTreeMap::<(usize, bool), usize>::new();
    for seed in 0..150 {
        let needed = (seed % 3) as usize;
        let mut story = Story {
            random: StdRng::seed_from_u64(seed),
            model: Model::default(),
            versions: [0, 0],
            time: 0,
            facts: facts(&format!(
                "environments: {{prod: {{approvals: {needed}}}}}\n\
                 components: {{app: {{template: app.yaml}}, db: {{template: db.yaml}}}}"
            )),
            published: Vec::new(),
            words: Vec::new(),
            suspect: BTreeSet::new(),
        };
        story.push("author");
        for _ in 0..12 {
            (0..3).for_each(|_| story.step());
            *outcomes.entry((needed, story.apply(needed, seed))).or_default() += 1;
        }
    }
    assert!(outcomes.len() == 6 && outcomes.values().all(|count| *count > 30), "{outcomes:?}");
}
