//! AWS for one test: a proxy on loopback, in front of the MiniStack emulator, that behaves as AWS
//! does where the emulator does not, and that can be slow, throttle and fail.
//!
//! `script.rs` has the switches, and `helpers.rs` sets up and inspects stacks. Tests share the
//! emulator and are kept apart by their accounts, so take those from [`Aws::account`] and
//! [`new_account`] rather than writing them out.

mod bootstrap;
mod cloudformation;
mod ecr;
mod emulator;
mod front;
mod helpers;
mod rds;
mod repeat;
mod script;
mod sts;
mod template;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::serve::ListenerExt;
pub use script::{Finding, Recording, Replacement, Timing};
use serde_json::Value;
pub use template::parse as parse_template;
use tokio_util::task::AbortOnDropHandle;
pub use wire::{Error, Loose, Reply, read_reply, write_form};

use self::emulator::Emulator;
use self::script::Script;
use crate::background::runtime;
use crate::faults::Faults;

pub const REGION: &str = "us-east-1";

/// An account that no other test uses.
pub fn new_account() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(123_456_789_012);
    NEXT.fetch_add(1, Ordering::Relaxed).to_string()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub account: String,
    pub region: String,
}

impl Place {
    fn arn(&self, kind: &str, name: &str) -> String {
        let Self { account, region } = self;
        let id = repeat::next_id(format!("{account}/{region}/{kind}/{name}"));
        format!("arn:aws:cloudformation:{region}:{account}:{kind}/{name}/{id}")
    }
}

/// The role's ARN and the session's name, if the caller assumed a role.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub role: Option<String>,
    pub session: Option<String>,
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Call {
    /// As in IAM: `cloudformation`, `s3`, `ecr`, `ssm`, `sts`, `rds` or `dynamodb`.
    pub service: String,
    pub action: String,
    pub parameters: Value,
    pub place: Place,
    pub caller: Caller,
    pub at: Instant,
    /// It was served without an error, whether or not the caller was told so.
    pub took_effect: bool,
    /// The code of the error that the proxy answered with.
    pub error: Option<String>,
}

impl Call {
    /// The name of the stack in `StackName`, which may hold its id.
    pub fn stack(&self) -> Option<&str> {
        let name = self.parameters["StackName"].as_str()?;
        Some(name.split('/').nth(1).unwrap_or(name))
    }
}

/// An operation that really began. A request that repeats its token, or deletes an empty stack, is none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Execution {
    pub stack: String,
    /// `CREATE`, `UPDATE`, `IMPORT` or `DELETE`.
    pub verb: String,
    pub change_set: Option<String>,
    pub token: Option<String>,
    pub place: Place,
    pub caller: Caller,
}

#[derive(Default)]
struct State {
    regions: HashMap<Place, cloudformation::Region>,
    sessions: HashMap<String, sts::Session>,
    buckets: HashMap<Place, Instant>,
    calls: Vec<Call>,
    executions: Vec<Execution>,
    /// How many more snapshots each instance or cluster refuses.
    busy_databases: HashMap<String, usize>,
    /// By the name of an ECR repository.
    layers: HashMap<(Place, String), ecr::Layers>,
}

struct Cloud {
    emulator: &'static Emulator,
    account: String,
    faults: Faults,
    script: Mutex<Script>,
    state: Mutex<State>,
}

impl Cloud {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the proxy has not panicked")
    }

    /// May be taken while the state is held, never the other way round.
    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().expect("the proxy has not panicked")
    }
}

/// A proxy, seen from one account and region. It stops listening when the last clone is dropped.
#[derive(Clone)]
pub struct Aws {
    cloud: Arc<Cloud>,
    place: Place,
    endpoint: String,
    _server: Arc<AbortOnDropHandle<std::io::Result<()>>>,
}

impl Aws {
    pub async fn start() -> Self {
        Self::with_faults(Faults::default()).await
    }

    pub async fn with_faults(faults: Faults) -> Self {
        let place = Place { account: new_account(), region: REGION.to_owned() };
        let cloud = Arc::new(Cloud {
            emulator: Emulator::shared().await,
            account: place.account.clone(),
            faults,
            script: Mutex::default(),
            state: Mutex::default(),
        });
        let bound = runtime().spawn(tokio::net::TcpListener::bind("127.0.0.1:0")).await;
        let listener = bound.expect("binding does not panic").expect("a loopback port");
        let endpoint = format!("http://{}", listener.local_addr().expect("it is bound"));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = axum::Router::new().fallback(front::handle).with_state(cloud.clone());
        let server = runtime().spawn(async { axum::serve(listener, router).await });
        Self { cloud, place, endpoint, _server: Arc::new(AbortOnDropHandle::new(server)) }
    }

    /// The same proxy, with helpers and [`Self::env`] for another account or region.
    pub fn at(&self, account: &str, region: &str) -> Self {
        Self {
            place: Place { account: account.to_owned(), region: region.to_owned() },
            ..self.clone()
        }
    }

    pub fn account(&self) -> &str {
        &self.place.account
    }

    pub fn region(&self) -> &str {
        &self.place.region
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The ARN of a role in this account.
    pub fn role(&self, name: &str) -> String {
        format!("arn:aws:iam::{}:role/{name}", self.account())
    }

    pub fn faults(&self) -> &Faults {
        &self.cloud.faults
    }

    /// The variables that point a child process here, with dummy keys and none of the user's profiles.
    pub fn env(&self) -> Vec<(String, String)> {
        let variables = [
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ACCESS_KEY_ID", self.account()),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret-key"),
            ("AWS_REGION", self.region()),
            ("AWS_DEFAULT_REGION", self.region()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }

    /// Every request so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.cloud.state().calls.clone()
    }

    pub fn calls_to(&self, action: &str) -> Vec<Call> {
        self.cloud.state().calls.iter().filter(|call| call.action == action).cloned().collect()
    }

    pub fn executions(&self) -> Vec<Execution> {
        self.cloud.state().executions.clone()
    }

    /// The stack of each execution, in order.
    pub fn executed(&self) -> Vec<String> {
        self.executions().into_iter().map(|execution| execution.stack).collect()
    }
}
