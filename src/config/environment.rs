//! One environment's rules, read from its block.

use super::group::Place;
use super::reader::{ANY, Format, Reader, given};
use super::variables::{ACCOUNT, REGION};
use super::{ApplyWhen, Environment, Holes, OnReplace, Version};
use crate::model::{ACTIONS_BOT, BOT_SUFFIX};
use crate::template::Field;

pub const KEYS: [&str; 28] = [
    "region",
    "regions",
    "account",
    "accounts",
    "profile",
    "vars",
    "parameters",
    "tags",
    "plan_role",
    "apply_role",
    "service_role",
    "artifact_bucket",
    "cdk_qualifier",
    "after",
    "approvals",
    "approvers",
    "trusted_bots",
    "automation",
    "holes",
    "emergency",
    "apply",
    "branch",
    "macros",
    "policies",
    "template_sources",
    "replace_freely",
    "stateful",
    "on_replace",
];

pub const ON_REPLACE: [(&str, OnReplace); 4] = [
    ("protect", OnReplace::Protect),
    ("block", OnReplace::Block),
    ("allow", OnReplace::Allow),
    ("snapshot-first", OnReplace::SnapshotFirst),
];
const HOLES: [(&str, Holes); 2] = [("forecast", Holes::Forecast), ("reapprove", Holes::Reapprove)];
const APPLY: [(&str, ApplyWhen); 2] =
    [("before-merge", ApplyWhen::BeforeMerge), ("after-merge", ApplyWhen::AfterMerge)];

// A bucket becomes part of a host name, so it may hold no `/` or the like.
const BUCKET: Format = Format {
    expected: "a bucket's name, without `s3://` or a folder",
    accepts: |text| {
        (3..=63).contains(&text.len())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    },
};
const QUALIFIER: Format = Format {
    expected: "the `--qualifier` of `cdk bootstrap`: up to 10 letters, digits, `-` and `_`",
    accepts: |text| {
        (1..=10).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    },
};
const ROLE: Format = Format {
    expected: "a role's ARN, such as `arn:aws:iam::111111111111:role/NAME`",
    accepts: |text| text.starts_with("arn:") && text.contains(":role/") && text.len() <= 2048,
};
pub(super) const APPROVER: Format = Format {
    expected: "`\"@person\"`, `\"@org/team\"` or `codeowners`",
    accepts: |text| {
        text == "codeowners"
            || text.strip_prefix('@').is_some_and(|name| {
                let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
                let word =
                    |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(fits);
                name.splitn(2, '/').all(word)
            })
    },
};
const PERSON_OR_TEAM: Format = Format {
    expected: "`\"@person\"` or `\"@org/team\"`",
    accepts: |text| text.starts_with('@') && (APPROVER.accepts)(text),
};
const BOT: Format = Format {
    expected: "a bot's login, such as `dependabot` or `\"dependabot[bot]\"`",
    accepts: |text| {
        let name = bot_name(text);
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    },
};
const AUTOMATION: Format = Format {
    expected: "the login of a GitHub App of your own, such as `acme-deployer` (any writer can act \
               as `github-actions`)",
    accepts: |text| (BOT.accepts)(text) && bot_name(text) + BOT_SUFFIX != ACTIONS_BOT,
};
const RESOURCE_TYPE: Format = Format {
    expected: "resource types such as `AWS::ECS::TaskDefinition`",
    accepts: |text| text.contains("::"),
};
// A type that silently matched nothing would leave its data unguarded.
const STATEFUL: Format = Format {
    expected: "a list of resource types, such as `[Custom::Ledger, \"Acme::*\"]`",
    accepts: |text| {
        let fits = |c: char| c.is_ascii_alphanumeric() || ":_@-".contains(c);
        text.contains("::") && text.strip_suffix('*').unwrap_or(text).chars().all(fits)
    },
};

/// Reads one of a block's environments, and gives the reader its `${account}` and `${region}`. Its
/// `after` is still as written.
pub fn read(reader: &mut Reader, block: &Field, place: &Place, version: Version) -> Environment {
    let mut it = Environment { group: block.key.clone(), ..Environment::new(&place.name, version) };
    it.region = place.region(reader, block);
    reader.variables.set(REGION, it.region.as_deref());
    it.account = place.account(reader, block);
    // A role tells the account where nothing else does.
    let role = |reader: &mut Reader, key| reader.text(given(&block.value, key)?, &ROLE);
    reader.variables.set(ACCOUNT, it.account());
    it.plan_role = role(reader, "plan_role");
    reader.variables.set(ACCOUNT, it.account());
    it.apply_role = role(reader, "apply_role");
    reader.variables.set(ACCOUNT, it.account());
    for field in block.value.fields().iter().filter(|field| !field.value.is_null()) {
        match field.key.as_str() {
            "profile" => it.profile = reader.text(field, &ANY),
            "service_role" => it.service_role = reader.text(field, &ROLE),
            "artifact_bucket" => it.artifact_bucket = reader.text(field, &BUCKET),
            "cdk_qualifier" => {
                it.cdk_qualifier = reader.text(field, &QUALIFIER).unwrap_or_default()
            }
            "after" => it.after = reader.texts(field, &ANY),
            "approvals" => it.approvals = reader.number(field, 100).unwrap_or(it.approvals),
            "approvers" => it.approvers = reader.texts(field, &APPROVER),
            "trusted_bots" => {
                let written: Vec<String> = reader.texts(field, &BOT);
                it.trusted_bots = written.iter().map(|it| bot_name(it) + BOT_SUFFIX).collect();
            }
            "automation" => {
                let written: Vec<String> = reader.texts(field, &AUTOMATION);
                it.automation = written.iter().map(|it| bot_name(it) + BOT_SUFFIX).collect();
            }
            "holes" => it.holes = reader.choice(field, &HOLES).unwrap_or_default(),
            "emergency" => {
                let written: Vec<String> = reader.texts(field, &PERSON_OR_TEAM);
                it.emergency = written.iter().map(|it| it.to_lowercase()).collect();
            }
            "apply" => it.apply = reader.choice(field, &APPLY).unwrap_or_default(),
            "branch" => it.branch = reader.text(field, &ANY),
            "macros" => it.macros = reader.texts(field, &ANY),
            "policies" => it.policies = super::policies::read_all(reader, field),
            "template_sources" => it.template_sources = super::template::sources(reader, field),
            "replace_freely" => it.replace_freely = reader.texts(field, &RESOURCE_TYPE),
            "stateful" => {
                let written: Vec<String> = reader.texts(field, &STATEFUL);
                it.stateful = written.iter().map(|it| it.to_lowercase()).collect();
            }
            "on_replace" => it.on_replace = reader.choice(field, &ON_REPLACE).unwrap_or_default(),
            _ => {}
        }
    }
    it
}

/// A bot's login in lower case, without the `@` or the `[bot]` that people may write.
fn bot_name(written: &str) -> String {
    let login = written.trim_start_matches('@').to_lowercase();
    login.strip_suffix(BOT_SUFFIX).unwrap_or(&login).to_owned()
}
