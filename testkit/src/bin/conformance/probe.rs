//! What a probe is, and running many of them so that each cleans up however it ends.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures::future::{BoxFuture, join_all};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::report::Row;

/// What a probe answers where there is only one right answer.
pub const HOLDS: &str = "holds";

/// What a probe found, in a few words. An error says that the assumption is false, or was not tested.
pub type Answer = Result<&'static str>;

/// The most that a probe may take.
const PROBE_TIME: Duration = Duration::from_secs(11 * 60);

/// One assumption, as a function of the place `L` where it is tried.
pub struct Probe<L> {
    pub function: &'static str,
    /// What the stand-in must answer. The real service may give any answer that is no error.
    pub expected: &'static str,
    pub run: fn(L) -> BoxFuture<'static, Answer>,
}

/// Lists probes as `module::function => "the stand-in's answer"`.
macro_rules! probes {
    ($($module:ident::$name:ident => $expected:expr,)*) => {
        vec![$($crate::probe::Probe {
            function: stringify!($name),
            expected: $expected,
            run: |lab| Box::pin($module::$name(lab)),
        }),*]
    };
}
pub(crate) use probes;

impl<L> Probe<L> {
    pub fn name(&self) -> String {
        self.function.replace('_', "-")
    }
}

/// A service that gives each probe a place of its own.
pub trait Service {
    type Lab: Clone;

    /// Makes a place in which every name starts with `prefix`.
    fn lab(&self, prefix: String) -> Self::Lab;

    /// Removes all that was made there.
    fn clean_up(lab: Self::Lab) -> impl Future<Output = Result<()>>;
}

/// One run.
pub struct Suite {
    pub prefix: String,
    only: Vec<String>,
    is_real: bool,
    interrupted: CancellationToken,
}

impl Suite {
    /// Ctrl-C ends the probes, and leaves their clean-up running.
    pub fn new(only: Vec<String>, is_real: bool) -> Self {
        let interrupted = CancellationToken::new();
        let on_signal = interrupted.clone();
        tokio::spawn(async move {
            if tokio::signal::ctrl_c().await.is_ok() {
                eprintln!("Cleaning up");
                on_signal.cancel();
            }
        });
        let prefix = format!("stackgate-probe-{}", hex::encode(rand::random::<[u8; 4]>()));
        Self { prefix, only, is_real, interrupted }
    }

    /// Runs the chosen probes at once, if there is a service to run them on.
    pub async fn run<S: Service>(
        &self,
        service: Option<S>,
        probes: Vec<Probe<S::Lab>>,
    ) -> Vec<Row> {
        let Some(service) = service else { return Vec::new() };
        let chosen =
            probes.iter().filter(|it| self.only.is_empty() || self.only.contains(&it.name()));
        let lab = |number| service.lab(format!("{}-{number:02}", self.prefix));
        join_all(chosen.enumerate().map(|(number, probe)| self.one::<S>(probe, lab(number)))).await
    }

    async fn one<S: Service>(&self, probe: &Probe<S::Lab>, lab: S::Lab) -> Row {
        // In a task of its own, so that a panic skips no clean-up.
        let task = AbortOnDropHandle::new(tokio::spawn((probe.run)(lab.clone())));
        let answer =
            self.interrupted.run_until_cancelled(within(PROBE_TIME, async { task.await? })).await;
        let (mut passed, mut detail) = match answer.unwrap_or_else(|| Err(anyhow!("interrupted"))) {
            Ok(answer) if answer == probe.expected => (true, answer.to_owned()),
            Ok(answer) => {
                (self.is_real, format!("{answer}; the stand-in should say: {}", probe.expected))
            }
            Err(error) => (false, format!("{error:#}")),
        };
        if let Err(error) = S::clean_up(lab).await {
            (passed, detail) = (false, format!("{detail}. NOT CLEANED UP: {error:#}"));
        }
        Row { probe: probe.name(), passed, detail }
    }
}

/// Fails with every error among the results.
pub fn all_of(results: Vec<Result<()>>) -> Result<()> {
    let errors =
        Vec::from_iter(results.into_iter().filter_map(Result::err).map(|it| format!("{it:#}")));
    if errors.is_empty() { Ok(()) } else { Err(anyhow!(errors.join("; "))) }
}

/// Gives up on work that takes longer than `time`.
pub async fn within<T>(time: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(anyhow!("it took over {time:?}")))
}

/// How often a condition is looked at, and for how long.
#[derive(Clone, Copy)]
pub struct Patience {
    pub every: Duration,
    most: Duration,
}

impl Patience {
    pub const REAL: Self =
        Self { every: Duration::from_secs(4), most: Duration::from_secs(6 * 60) };
    pub const STAND_IN: Self =
        Self { every: Duration::from_millis(50), most: Duration::from_secs(120) };

    /// Waits until `look` finds something.
    pub async fn until<T, F>(self, what: &str, look: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let start = Instant::now();
        while start.elapsed() < self.most {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            tokio::time::sleep(self.every).await;
        }
        bail!("gave up waiting for {what}")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    type CleanUps = Arc<AtomicUsize>;

    impl Service for CleanUps {
        type Lab = Self;

        fn lab(&self, _: String) -> Self {
            self.clone()
        }

        async fn clean_up(lab: Self) -> Result<()> {
            lab.fetch_add(1, Ordering::Relaxed);
            Ok(())
        }
    }

    mod odd {
        use super::*;

        pub async fn fails(_: CleanUps) -> Answer {
            bail!("no")
        }

        pub async fn panics(_: CleanUps) -> Answer {
            panic!("no")
        }

        pub async fn differs(_: CleanUps) -> Answer {
            Ok("other")
        }
    }

    #[tokio::test]
    async fn every_probe_cleans_up_and_only_the_real_service_may_answer_otherwise() {
        for is_real in [false, true] {
            let count = CleanUps::default();
            let probes = probes![odd::fails => HOLDS, odd::panics => HOLDS, odd::differs => HOLDS,];
            let rows = Suite::new(Vec::new(), is_real).run(Some(count.clone()), probes).await;
            assert_eq!(Vec::from_iter(rows.iter().map(|it| it.passed)), [false, false, is_real]);
            assert_eq!(count.load(Ordering::Relaxed), 3);
        }
    }
}
