//! The snapshots that RDS refuses, and that the emulator would take.

use reqwest::Method;
use serde_json::Value;

use super::emulator::Emulator;
use super::wire::{self, Error, Loose};
use super::{Aws, Call, Cloud};

const NAME_RULE: &str = "is not a valid identifier. Identifiers must begin with a letter; must \
    contain only ASCII letters, digits, and hyphens; and must not end with a hyphen or contain two \
    consecutive hyphens.";

impl Aws {
    /// Has an instance or a cluster refuse this many snapshots, as one that is `backing-up` does.
    pub fn keep_database_busy(&self, identifier: &str, refusals: usize) {
        self.cloud.state().busy_databases.insert(identifier.to_owned(), refusals);
    }
}

impl Cloud {
    /// Refuses a call to RDS that AWS would refuse.
    pub(super) async fn check_rds(&self, call: &Call) -> Result<(), Error> {
        let (kind, name_key, longest, busy) = match call.action.as_str() {
            "CreateDBSnapshot" => ("DBInstance", "DBSnapshot", 255, "InvalidDBInstanceState"),
            "CreateDBClusterSnapshot" => {
                ("DBCluster", "DBClusterSnapshot", 63, "InvalidDBClusterStateFault")
            }
            _ => return Ok(()),
        };
        let invalid = |message: String| Err(Error::new(400, "InvalidParameterValue", message));
        let database = call.parameters.text(&format!("{kind}Identifier"));
        if !is_identifier(call.parameters.text(&format!("{name_key}Identifier")), longest) {
            return invalid(format!("The parameter {name_key}Identifier {NAME_RULE}"));
        }
        if kind == "DBInstance"
            && !self.instance(call, database).await?.text("DBClusterIdentifier").is_empty()
        {
            return invalid(
                "The specified instance is a member of a cluster and a snapshot cannot be created \
                 directly. Please use the CreateDBClusterSnapshot API instead."
                    .to_owned(),
            );
        }
        match self.state().busy_databases.get_mut(database) {
            Some(refusals @ 1..) => {
                *refusals -= 1;
                let why = format!("{database} is not currently in the available state.");
                Err(Error::new(400, busy, format!("Cannot create a snapshot because {why}")))
            }
            _ => Ok(()),
        }
    }

    async fn instance(&self, call: &Call, identifier: &str) -> Result<Value, Error> {
        let action = "DescribeDBInstances";
        let post = self.emulator.request(&call.place, "rds", Method::POST, "/");
        let form = [("Action", action), ("DBInstanceIdentifier", identifier)];
        let response = Emulator::send(post.form(&form)).await?;
        let xml = String::from_utf8_lossy(&response.body);
        Ok(wire::read_reply(action, response.status, &xml)?["DBInstances"]["DBInstance"].take())
    }
}

fn is_identifier(name: &str, longest: usize) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    name.len() <= longest
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.split('-').all(is_word)
}
