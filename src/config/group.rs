//! `accounts` and `regions`, which make several environments of one block.

use std::collections::HashMap;

use itertools::Itertools;

use super::reader::{Format, Reader, check_name, given};
use crate::template::{Field, Kind};

// A region becomes part of a host name, so it may hold no `/` or the like.
pub const REGION: Format = Format {
    expected: "a region such as `eu-west-1`",
    accepts: |text| {
        text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && text.len() < 64
            && text.split('-').count() >= 3
            && text.ends_with(|last: char| last.is_ascii_digit())
    },
};
pub const ACCOUNT: Format = Format {
    expected: "an account's 12 digits",
    accepts: |text| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()),
};

/// One of the environments that a block makes, with what `accounts` and `regions` give it.
pub struct Place {
    pub name: String,
    pub account: Option<Choice>,
    pub region: Option<Choice>,
}

/// One item of `accounts` or `regions`.
#[derive(Clone)]
pub struct Choice {
    /// What it adds to an environment's name.
    pub name: String,
    pub value: String,
    line: u32,
}

/// Lists a block's environments, but no more than `most`.
pub fn places(reader: &mut Reader, block: &Field, most: usize) -> Vec<Place> {
    let accounts = choices(reader, block, ["accounts", "account"], &ACCOUNT);
    let regions = choices(reader, block, ["regions", "region"], &REGION);
    let place = |(account, region): (&Option<Choice>, &Option<Choice>)| {
        let parts = [(account, accounts.len()), (region, regions.len())];
        let parts = parts.into_iter().filter(|(_, count)| *count > 1);
        let parts = parts.filter_map(|(choice, _)| Some(&choice.as_ref()?.name));
        let name = [&block.key].into_iter().chain(parts).join("-");
        Place { name, account: account.clone(), region: region.clone() }
    };
    accounts.iter().cartesian_product(&regions).take(most).map(place).collect()
}

impl Place {
    /// Reads its account, which is the block's `account` where there are no `accounts`.
    pub fn account(&self, reader: &mut Reader, block: &Field) -> Option<String> {
        let listed = self.account.as_ref().map(|it| it.value.clone());
        listed.or_else(|| reader.text(given(&block.value, "account")?, &ACCOUNT))
    }

    /// Reads its region, which is the block's `region` where there are no `regions`.
    pub fn region(&self, reader: &mut Reader, block: &Field) -> Option<String> {
        let listed = self.region.as_ref().map(|it| it.value.clone());
        listed.or_else(|| reader.text(given(&block.value, "region")?, &REGION))
    }
}

/// Reads `accounts` or `regions`. Where there is none, the one choice is `None`.
fn choices(
    reader: &mut Reader,
    block: &Field,
    [plural, singular]: [&str; 2],
    format: &Format,
) -> Vec<Option<Choice>> {
    let field = block.value.field(plural).filter(|it| reader.needs_version_2(plural, it.line));
    let Some(field) = field else { return vec![None] };
    if let Some(single) = given(&block.value, singular) {
        reader.error(single.line, format!("Keep either `{singular}` or `{plural}`, not both."));
    }
    let known = reader.problems.len();
    let mut all: Vec<_> = match &field.value.kind {
        Kind::Map(named) if singular == "account" => {
            let choice = |it: &Field| {
                check_name(reader, it).then_some(())?;
                Some(Choice {
                    name: it.key.clone(),
                    value: reader.text(it, format)?,
                    line: it.line,
                })
            };
            named.iter().filter_map(choice).collect()
        }
        _ => {
            let listed = reader.list(field, format).into_iter();
            listed.map(|(value, line)| Choice { name: value.clone(), value, line }).collect()
        }
    };
    let mut seen = HashMap::new();
    all.retain(|Choice { value, line, .. }| {
        let Some(first) = seen.insert(value.clone(), *line) else { return true };
        reader.error(*line, format!("`{value}` is also on line {first}. Keep one of the two."));
        false
    });
    if all.is_empty() && reader.problems.len() == known {
        reader.error(field.line, format!("`{plural}` is empty. List one, or remove the key."));
    }
    if all.is_empty() { vec![None] } else { all.into_iter().map(Some).collect() }
}
