//! Rules that make chosen requests slow, fail or wait. The AWS proxy and the GitHub stand-in can
//! share one [`Faults`], so that "the seventh outside call" means the same on both sides.
//!
//! ```text
//! let held = faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
//! held.reached().await; // the stack is changing, and the caller has no answer yet
//! service.kill();
//! held.release();
//! ```

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::watch;

/// How long a test waits for a rule to be reached before it gives up.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Aws,
    GitHub,
}

/// What rules see of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub side: Side,
    /// An AWS action such as `CreateChangeSet`, or a GitHub operation.
    pub name: String,
    /// Its path, parameters and body, decoded.
    pub text: String,
}

/// What a rule does to the requests that it picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Serves it late.
    Delay(Duration),
    /// Answers with the service's rate-limit error; no effect.
    Throttle,
    /// Answers with the service's permission error; no effect.
    Deny,
    /// Answers with a server error; no effect.
    FailBefore,
    /// Takes effect, then answers with a server error.
    FailAfter,
    /// Never answers; no effect.
    Hang,
    /// Takes effect, and never answers.
    HangAfter,
    /// Waits for [`Rule::release`] or [`Rule::discard`] before it takes effect.
    HoldBefore,
    /// Takes effect, then waits for [`Rule::release`] or [`Rule::discard`] before it answers.
    HoldAfter,
}

/// The error that a server should answer with, in its own service's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Throttled,
    Denied,
    ServerError,
}

/// Which requests a rule picks: every one that meets all the conditions, unless limited.
#[derive(Clone, Debug, Default)]
pub struct When {
    side: Option<Side>,
    name: Option<String>,
    texts: Vec<String>,
    skip: usize,
    every: Option<usize>,
    times: Option<usize>,
}

impl When {
    pub fn any() -> Self {
        Self::default()
    }

    pub fn named(name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::default() }
    }

    pub fn on(self, side: Side) -> Self {
        Self { side: Some(side), ..self }
    }

    pub fn containing(mut self, text: &str) -> Self {
        self.texts.push(text.to_owned());
        self
    }

    /// Only the `n`th matching request since the rule was added, counting from 1.
    pub fn nth(self, n: usize) -> Self {
        Self { skip: n - 1, ..self.once() }
    }

    /// Only one matching request in `n`, starting with the first.
    pub fn every(self, n: usize) -> Self {
        Self { every: Some(n), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times: Some(times), ..self }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    fn matches(&self, request: &Request) -> bool {
        self.side.is_none_or(|side| side == request.side)
            && self.name.as_ref().is_none_or(|name| *name == request.name)
            && self.texts.iter().all(|text| request.text.contains(text))
    }

    /// Whether to pick the match that has `earlier` matches before it.
    fn picks(&self, earlier: usize) -> bool {
        let every = self.every.unwrap_or(1);
        earlier.checked_sub(self.skip).is_some_and(|index| {
            index.is_multiple_of(every) && self.times.is_none_or(|times| index / every < times)
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Active,
    Released,
    Discarded,
}

/// A rule in force. Dropping this handle leaves it in force.
#[derive(Clone)]
pub struct Rule {
    fault: Fault,
    stage: watch::Sender<Stage>,
    hits: watch::Sender<Vec<Request>>,
}

impl Rule {
    /// Waits for the first request that the rule picked. With a fault that comes after the effect,
    /// that effect is complete by then.
    pub async fn reached(&self) -> Request {
        let mut hits = self.hits.subscribe();
        match tokio::time::timeout(PATIENCE, hits.wait_for(|hits| !hits.is_empty())).await {
            Ok(Ok(hits)) => hits[0].clone(),
            _ => panic!("no request reached the {:?} rule", self.fault),
        }
    }

    /// The requests picked so far.
    pub fn hits(&self) -> Vec<Request> {
        self.hits.borrow().clone()
    }

    /// Ends the rule, and lets the requests that it holds go on.
    pub fn release(&self) {
        self.stage.send_replace(Stage::Released);
    }

    /// Ends the rule, and fails the requests that it holds: one held before its effect has none.
    pub fn discard(&self) {
        self.stage.send_replace(Stage::Discarded);
    }

    async fn held(&self) -> Result<(), Refusal> {
        let mut stage = self.stage.subscribe();
        match stage.wait_for(|stage| *stage != Stage::Active).await.as_deref() {
            Ok(Stage::Released) => Ok(()),
            _ => Err(Refusal::ServerError),
        }
    }

    fn acts_after(&self) -> bool {
        matches!(self.fault, Fault::FailAfter | Fault::HangAfter | Fault::HoldAfter)
    }

    async fn act(&self, request: &Request) -> Result<(), Refusal> {
        self.hits.send_modify(|hits| hits.push(request.clone()));
        match self.fault {
            Fault::Delay(time) => {
                tokio::time::sleep(time).await;
                Ok(())
            }
            Fault::Throttle => Err(Refusal::Throttled),
            Fault::Deny => Err(Refusal::Denied),
            Fault::FailBefore | Fault::FailAfter => Err(Refusal::ServerError),
            Fault::Hang | Fault::HangAfter => std::future::pending().await,
            Fault::HoldBefore | Fault::HoldAfter => self.held().await,
        }
    }
}

struct Installed {
    when: When,
    matched: usize,
    rule: Rule,
}

#[derive(Default)]
struct State {
    rules: Vec<Installed>,
    seen: Vec<(Side, String)>,
}

/// A set of rules. Clones share it.
#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<State>>);

impl Faults {
    pub fn add(&self, when: When, fault: Fault) -> Rule {
        let rule = Rule {
            fault,
            stage: watch::Sender::new(Stage::Active),
            hits: watch::Sender::new(Vec::new()),
        };
        self.state().rules.push(Installed { when, matched: 0, rule: rule.clone() });
        rule
    }

    /// Discards every rule.
    pub fn clear(&self) {
        for installed in self.state().rules.drain(..) {
            if *installed.rule.stage.borrow() == Stage::Active {
                installed.rule.discard();
            }
        }
    }

    /// The side and name of every request so far, in order of arrival.
    pub fn seen(&self) -> Vec<(Side, String)> {
        self.state().seen.clone()
    }

    /// Serves one request under the rules. `effect` is polled only if the request is to take effect.
    pub async fn serve<T>(
        &self,
        request: Request,
        effect: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let (after, before): (Vec<_>, Vec<_>) =
            self.picking(&request).into_iter().partition(Rule::acts_after);
        for rule in before {
            rule.act(&request).await?;
        }
        let reply = effect.await;
        for rule in after {
            rule.act(&request).await?;
        }
        Ok(reply)
    }

    fn picking(&self, request: &Request) -> Vec<Rule> {
        let mut state = self.state();
        state.seen.push((request.side, request.name.clone()));
        let mut picking = Vec::new();
        for Installed { when, matched, rule } in &mut state.rules {
            if *rule.stage.borrow() == Stage::Active && when.matches(request) {
                if when.picks(*matched) {
                    picking.push(rule.clone());
                }
                *matched += 1;
            }
        }
        picking
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no thread panics while it holds the rules")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    fn request(side: Side, name: &str) -> Request {
        Request { side, name: name.to_owned(), text: format!("about {name}") }
    }

    #[tokio::test]
    async fn rules_pick_the_requests_they_describe() {
        let traffic = [(Side::Aws, "A"), (Side::GitHub, "B"), (Side::Aws, "A"), (Side::Aws, "C")];
        for (case, when, expected) in [
            ("by name", When::named("A"), vec![0, 2]),
            ("by text", When::any().containing("about C"), vec![3]),
            ("by side", When::any().on(Side::GitHub), vec![1]),
            ("nth across both sides", When::any().nth(3), vec![2]),
            ("nth of a name", When::named("A").nth(2), vec![2]),
            ("limited", When::any().times(2), vec![0, 1]),
            ("one in three", When::any().every(3), vec![0, 3]),
        ] {
            let faults = Faults::default();
            faults.add(when, Fault::Throttle);
            let mut refused = Vec::new();
            for (index, (side, name)) in traffic.into_iter().enumerate() {
                if faults.serve(request(side, name), async {}).await.is_err() {
                    refused.push(index);
                }
            }
            assert_eq!(refused, expected, "{case}");
        }
    }

    #[tokio::test]
    async fn a_discarded_request_took_effect_only_if_it_was_held_after() {
        for (fault, expected) in [(Fault::HoldBefore, false), (Fault::HoldAfter, true)] {
            let (faults, done) = (Faults::default(), AtomicBool::new(false));
            let rule = faults.add(When::any(), fault);
            let effect = async { done.store(true, Ordering::SeqCst) };
            let (reply, ()) = tokio::join!(faults.serve(request(Side::Aws, "A"), effect), async {
                rule.reached().await;
                rule.discard();
            });
            assert_eq!(reply, Err(Refusal::ServerError));
            assert_eq!(done.load(Ordering::SeqCst), expected, "{fault:?}");
        }
    }
}
