//! Security group rules, and the settings that make a resource public.

use super::{SecurityRule, code, codes, labels, walk};
use crate::review::tree::ValueTree;

pub(super) const PUBLIC: &str = "public access";

const PEERS: [&str; 8] = [
    "CidrIp",
    "CidrIpv6",
    "SourceSecurityGroupId",
    "SourceSecurityGroupName",
    "SourcePrefixListId",
    "DestinationSecurityGroupId",
    "DestinationPrefixListId",
    "SourceSecurityGroupOwnerId",
];

/// A property at any depth, the values that open the resource, and the mark.
const OPENINGS: [(&str, &[&str], &str); 9] = [
    ("AccessControl", &["PublicRead", "PublicReadWrite", "AuthenticatedRead"], "public"),
    ("PubliclyAccessible", &["true"], "public"),
    ("EndpointPublicAccess", &["true"], "public"),
    ("Scheme", &["internet-facing"], "public"),
    ("AssociatePublicIpAddress", &["true"], "public address"),
    ("MapPublicIpOnLaunch", &["true"], "public address"),
    ("AssignPublicIp", &["ENABLED"], "public address"),
    ("AuthType", &["NONE"], "no authentication"),
    ("AuthorizationType", &["NONE"], "no authentication"),
];

const BLOCKS: [&str; 4] =
    ["BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"];

pub(super) fn rules(resource_type: &str, resource: &ValueTree) -> Vec<SecurityRule> {
    let mut rules = Vec::new();
    for (name, inbound) in [("SecurityGroupIngress", true), ("SecurityGroupEgress", false)] {
        let inline = resource.get(name).into_iter().flat_map(ValueTree::each);
        let alone = (resource_type.strip_prefix("AWS::EC2::") == Some(name)).then_some(resource);
        rules.extend(inline.chain(alone).map(|rule| traffic(rule, inbound)));
    }
    walk(resource, &mut |_, key, value| rules.extend(exposure(key, value)));
    rules
}

fn traffic(rule: &ValueTree, inbound: bool) -> SecurityRule {
    let (kind, way) = if inbound { ("inbound rule", "from") } else { ("outbound rule", "to") };
    if !matches!(rule, ValueTree::Map(_)) {
        return SecurityRule::new(kind, code(&rule.label()), rule);
    }
    let one = |key| rule.get(key).map(ValueTree::label).unwrap_or_default();
    let protocol = one("IpProtocol");
    let (from, to) = (one("FromPort"), one("ToPort"));
    let ports = match (protocol.as_str(), from == to) {
        ("-1", _) => "All traffic".to_owned(),
        (_, true) => code(format!("{protocol} {from}").trim()),
        (_, false) => code(&format!("{protocol} {from}-{to}")),
    };
    let peers = PEERS.map(|key| labels(rule.get(key))).concat();
    let is_open = peers.iter().any(|peer| peer.ends_with("/0"));
    let group = rule.get("GroupId").map(|group| format!(" in {}", code(&group.label())));
    let text = format!("{ports} {way} {}{}", codes(peers), group.unwrap_or_default());
    SecurityRule::new(kind, text, rule)
        .mark(is_open, if inbound { "open to the internet" } else { "to anywhere" })
}

fn exposure(key: &str, value: &ValueTree) -> Option<SecurityRule> {
    let values = labels(Some(value));
    let is = |wanted: &str| values.iter().any(|value| value.eq_ignore_ascii_case(wanted));
    let is_hidden = value
        .each()
        .iter()
        .any(|it| matches!(it, ValueTree::Pending { .. } | ValueTree::Masked(_)));
    let rule = || {
        let source = ValueTree::Map([(key.to_owned(), value.clone())].into());
        SecurityRule::new(PUBLIC, format!("{} is {}", code(key), codes(values.clone())), &source)
    };
    if BLOCKS.contains(&key) {
        let blocks = !is("false") && !is_hidden;
        return Some(rule().restricting(blocks).mark(!blocks, "allows public access"));
    }
    let (_, opening, mark) = OPENINGS.iter().find(|(name, ..)| *name == key)?;
    let opens = opening.iter().any(|value| is(value));
    (opens || is_hidden).then(|| rule().mark(opens, mark))
}
