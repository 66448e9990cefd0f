//! Which credentials an environment is reached with.

use crate::config::Environment;
use crate::planner::context::Purpose;

/// Where the credentials for an environment come from. Its account is checked in every case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum CredentialSource {
    /// The environment's `profile` where it has one, else its roles
    Profile,
    /// The environment's roles, as the App and the Action use them
    #[default]
    Roles,
    /// Your own AWS credentials, with no role and no `profile`
    Own,
}

impl CredentialSource {
    /// Returns the named profile that an environment is reached with, if any.
    pub(super) fn profile(self, environment: &Environment) -> Option<&str> {
        environment.profile.as_deref().filter(|_| self == Self::Profile)
    }

    /// Returns the role that is assumed in an environment, if any.
    pub(super) fn role(self, environment: &Environment, purpose: Purpose) -> Option<&str> {
        let role = match purpose {
            Purpose::Plan => &environment.plan_role,
            Purpose::Apply => &environment.apply_role,
        };
        role.as_deref().filter(|_| self != Self::Own && self.profile(environment).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::CredentialSource::{Own, Profile, Roles};
    use super::*;

    #[test]
    fn a_profile_stands_in_for_the_roles_only_where_it_is_asked_for() {
        assert_eq!(CredentialSource::default(), Roles, "the App and the Action ask for nothing");
        for (source, written, expected) in [
            (Profile, Some("acme"), (Some("acme"), None)),
            (Profile, None, (None, Some("plan"))),
            (Roles, Some("acme"), (None, Some("plan"))),
            (Own, Some("acme"), (None, None)),
        ] {
            let (profile, plan_role) = (written.map(str::to_owned), Some("plan".to_owned()));
            let environment = Environment { profile, plan_role, ..Environment::default() };
            let used = (source.profile(&environment), source.role(&environment, Purpose::Plan));
            assert_eq!(used, expected, "{source:?}");
        }
    }
}
