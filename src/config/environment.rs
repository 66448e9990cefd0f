//! The top-level `environments:` block.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::reader::{ANY, Format, Reader, advice, given};
use super::{ALL, ApplyWhen, Environment, Holes, OnReplace, Version};
use crate::model::BOT_SUFFIX;
use crate::template::{Field, Node};

pub const KEYS: [&str; 17] = [
    "region",
    "account",
    "plan_role",
    "apply_role",
    "service_role",
    "artifact_bucket",
    "after",
    "approvals",
    "approvers",
    "trusted_bots",
    "holes",
    "apply",
    "branch",
    "macros",
    "replace_freely",
    "stateful",
    "on_replace",
];

const MAX_ENVIRONMENTS: usize = 500;

pub const ON_REPLACE: [(&str, OnReplace); 4] = [
    ("protect", OnReplace::Protect),
    ("block", OnReplace::Block),
    ("allow", OnReplace::Allow),
    ("snapshot-first", OnReplace::SnapshotFirst),
];
const HOLES: [(&str, Holes); 2] = [("forecast", Holes::Forecast), ("reapprove", Holes::Reapprove)];
const APPLY: [(&str, ApplyWhen); 2] =
    [("before-merge", ApplyWhen::BeforeMerge), ("after-merge", ApplyWhen::AfterMerge)];

// A region and a bucket become part of a host name, so neither may hold a `/` or the like.
const REGION: Format = Format {
    expected: "a region such as `eu-west-1`",
    accepts: |text| {
        text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && text.split('-').count() >= 3
            && text.ends_with(|last: char| last.is_ascii_digit())
    },
};
const BUCKET: Format = Format {
    expected: "a bucket's name, without `s3://` or a folder",
    accepts: |text| {
        (3..=63).contains(&text.len())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    },
};
const ACCOUNT: Format = Format {
    expected: "an account's 12 digits",
    accepts: |text| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()),
};
const ROLE: Format = Format {
    expected: "a role's ARN, such as `arn:aws:iam::111111111111:role/NAME`",
    accepts: |text| text.starts_with("arn:") && text.contains(":role/"),
};
const APPROVER: Format = Format {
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
const BOT: Format = Format {
    expected: "a bot's login, such as `dependabot` or `\"dependabot[bot]\"`",
    accepts: |text| {
        let name = bot_name(text);
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    },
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

/// The environments of a config, by name.
pub type Environments = BTreeMap<String, Arc<Environment>>;

/// Names are typed after `/plan`, and `/` and `.` have meanings in references.
pub fn check_name(reader: &mut Reader, field: &Field) {
    let name = &field.key;
    let fits = name.len() <= 100
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if name == ALL {
        reader.error(field.line, "`all` means every member in `/plan all`. Choose another name.");
    } else if !fits {
        let message =
            format!("`{name}` cannot be a name. Use up to 100 letters, digits, `-` and `_`.");
        reader.error(field.line, message);
    }
}

pub fn read_all(reader: &mut Reader, root: &Node, version: Version) -> Environments {
    let mut fields = given(root, "environments").map_or(&[][..], |field| reader.map(field));
    if let Some(extra) = fields.get(MAX_ENVIRONMENTS) {
        reader.error(extra.line, format!("There are more than {MAX_ENVIRONMENTS} environments."));
        fields = &fields[..MAX_ENVIRONMENTS];
    }
    let mut all: Vec<_> = fields.iter().map(|field| read(reader, field, version)).collect();
    if all.is_empty() {
        all.push(Environment::new(&Environment::default().name, version));
    }
    let all = all.into_iter().map(|it| (it.name.clone(), Arc::new(it))).collect();
    reader.variables.clear();
    check_order(reader, fields, &all);
    all
}

fn read(reader: &mut Reader, field: &Field, version: Version) -> Environment {
    check_name(reader, field);
    reader.variables = vec![("${env}", field.key.clone())];
    let fields = reader.map(field);
    reader.only(fields, &KEYS);
    let mut it = Environment::new(&field.key, version);
    for field in fields.iter().filter(|field| !field.value.is_null()) {
        match field.key.as_str() {
            "region" => it.region = reader.text(field, &REGION),
            "account" => it.account = reader.text(field, &ACCOUNT),
            "plan_role" => it.plan_role = reader.text(field, &ROLE),
            "apply_role" => it.apply_role = reader.text(field, &ROLE),
            "service_role" => it.service_role = reader.text(field, &ROLE),
            "artifact_bucket" => it.artifact_bucket = reader.text(field, &BUCKET),
            "after" => it.after = reader.texts(field, &ANY),
            "approvals" => it.approvals = reader.number(field, 100).unwrap_or(it.approvals),
            "approvers" => it.approvers = reader.texts(field, &APPROVER),
            "trusted_bots" => {
                let written: Vec<String> = reader.texts(field, &BOT);
                it.trusted_bots = written.iter().map(|it| bot_name(it) + BOT_SUFFIX).collect();
            }
            "holes" => it.holes = reader.choice(field, &HOLES).unwrap_or_default(),
            "apply" => it.apply = reader.choice(field, &APPLY).unwrap_or_default(),
            "branch" => it.branch = reader.text(field, &ANY),
            "macros" => it.macros = reader.texts(field, &ANY),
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

pub fn unknown(name: &str, all: &Environments) -> String {
    format!("There is no environment `{name}`. {}", advice(name, all.keys().map(String::as_str)))
}

fn check_order(reader: &mut Reader, fields: &[Field], all: &Environments) {
    let mut has_cycle = false;
    for field in fields {
        let Some(after) = field.value.field("after") else { continue };
        if let Some(name) = all[&field.key].after.iter().find(|name| !all.contains_key(*name)) {
            reader.error(after.line, unknown(name, all));
        }
        if !has_cycle && let Some(cycle) = cycle_through(&field.key, all) {
            has_cycle = true;
            let message = format!("`after` goes in a circle: {cycle}. Remove one of these steps.");
            reader.error(after.line, message);
        }
    }
}

fn cycle_through(start: &str, all: &Environments) -> Option<String> {
    let (mut waiting, mut seen) = (VecDeque::from([(start, start.to_owned())]), BTreeSet::new());
    while let Some((name, trail)) = waiting.pop_front() {
        for next in all.get(name).into_iter().flat_map(|it| &it.after) {
            if next == start {
                return Some(format!("{trail} → {next}"));
            }
            if seen.insert(next) {
                waiting.push_back((next, format!("{trail} → {next}")));
            }
        }
    }
    None
}
