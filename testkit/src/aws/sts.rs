//! Who is calling, and roles whose credentials expire. Any role can be assumed unless a fault denies it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::wire::{Error, Loose, Reply};
use super::{Caller, Cloud};

#[derive(Clone)]
pub struct Session {
    pub account: String,
    pub caller: Caller,
    pub expires: Timestamp,
}

impl Session {
    pub fn arn(&self) -> String {
        let Self { account, caller: Caller { role, session }, .. } = self;
        match (role.as_ref().and_then(|role| role.rsplit('/').next()), session) {
            (Some(role), Some(session)) => {
                format!("arn:aws:sts::{account}:assumed-role/{role}/{session}")
            }
            _ => format!("arn:aws:iam::{account}:user/test"),
        }
    }
}

impl Cloud {
    /// A key of twelve digits is that account's; one that STS did not issue is the test's own.
    pub(super) fn session(&self, key: &str) -> Session {
        self.state().sessions.get(key).cloned().unwrap_or_else(|| {
            let is_account = key.len() == 12 && key.bytes().all(|byte| byte.is_ascii_digit());
            let account = if is_account { key } else { &self.account }.to_owned();
            Session { account, caller: Caller::default(), expires: Timestamp::MAX }
        })
    }

    pub(super) fn sts(&self, session: &Session, request: &Value) -> Reply {
        match request.text("Action") {
            "GetCallerIdentity" => {
                Ok(json!({"Account": session.account, "Arn": session.arn(), "UserId": "test"}))
            }
            "AssumeRole" | "AssumeRoleWithWebIdentity" => self.assume_role(request),
            other => {
                Err(Error::new(400, "InvalidAction", format!("The test proxy has no {other}")))
            }
        }
    }

    /// The credentials of a role of IAM Identity Center, for any token.
    pub(super) fn sso_credentials(&self, query: &Value) -> Reply {
        let role =
            format!("arn:aws:iam::{}:role/{}", query.text("account_id"), query.text("role_name"));
        let keys =
            &self.assume_role(&json!({"RoleArn": role, "RoleSessionName": "sso"}))?["Credentials"];
        let expires = Timestamp::now() + self.script().session_life;
        Ok(json!({"roleCredentials": {
            "accessKeyId": keys["AccessKeyId"], "secretAccessKey": keys["SecretAccessKey"],
            "sessionToken": keys["SessionToken"], "expiration": expires.as_millisecond(),
        }}))
    }

    fn assume_role(&self, request: &Value) -> Reply {
        let (role, name) = (request.text("RoleArn"), request.text("RoleSessionName"));
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c);
        if !(2..=64).contains(&name.len()) || !name.chars().all(allowed) {
            return Err(Error::invalid(format!(
                "Value '{name}' at 'roleSessionName' failed to satisfy constraint"
            )));
        }
        let account =
            role.split(':').nth(4).ok_or_else(|| Error::invalid(format!("{role} is invalid")))?;
        let session = Session {
            account: account.to_owned(),
            caller: Caller { role: Some(role.to_owned()), session: Some(name.to_owned()) },
            expires: Timestamp::now() + self.script().session_life,
        };
        let key = format!("ASIA{:016X}", rand::random::<u64>());
        let reply = json!({
            "AssumedRoleUser": {"Arn": session.arn(), "AssumedRoleId": format!("AROATEST:{name}")},
            "Credentials": {
                "AccessKeyId": key, "SecretAccessKey": "dummy-role-secret",
                "SessionToken": "dummy-session-token", "Expiration": format!("{:.3}", session.expires),
            },
        });
        self.state().sessions.insert(key, session);
        Ok(reply)
    }
}
