//! Brings an account back to a recorded state, by repeating the requests that led to it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::cloudformation::CloudFormation;
use super::wire::Loose;
use super::{Aws, Caller};

/// The id for the next stack or change set of this name. Like AWS's ids it is never used twice, but
/// the same requests to the same account give the same ids in every process.
pub(super) fn next_id(name: String) -> String {
    static MADE: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().expect("counting does not panic");
    let count = made.entry(name.clone()).and_modify(|count| *count += 1).or_default();
    let hex = hex::encode(Sha256::digest(format!("{name}/{count}")));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
}

impl Aws {
    /// The requests that have changed something in CloudFormation, in order of arrival.
    pub fn writes(&self) -> Vec<Value> {
        let verbs = ["Create", "Execute", "Update", "Delete", "Set", "Cancel"];
        (self.calls().into_iter())
            .filter(|call| call.service == "cloudformation" && call.took_effect)
            .filter(|call| verbs.iter().any(|verb| call.action.starts_with(verb)))
            .map(|call| call.parameters)
            .collect()
    }

    /// Serves one of [`Self::writes`] again. An execution is logged, and takes its simulated time.
    pub async fn repeat(&self, request: &Value) {
        let (cloud, place) = (self.cloud.clone(), self.place.clone());
        let client = CloudFormation { cloud, place, caller: Some(Caller::default()) };
        if let Err(error) = client.call(request.text("Action"), request.clone()).await {
            panic!("repeating {request}: {error:?}");
        }
    }
}
