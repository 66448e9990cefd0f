//! The limits on what a review keeps.

use testkit::limits::{cuts, numbered, stated};

use super::*;
use crate::model::review::{Detail, PropertyChange};
use crate::review::{VALUE_BYTES, keep};

#[test]
fn a_value_past_the_limit_ends_in_an_ellipsis() {
    let most = stated("One value", 301);
    let [at, past] = [most, most + 1].map(|length| {
        let topic = one("SNS::Topic", &format!("{{DisplayName: {}}}", "é".repeat(length - 2)));
        changes(&forecast_review(None, &topic), "It").remove(0)
    });
    let start = format!("DisplayName: none -> \"{}", "é".repeat(299));
    assert_eq!([at, past], [format!("{start}\""), format!("{start}…")]);
}

#[test]
fn changes_past_the_limits_are_counted() {
    cuts("Changed values of a resource", 60, |count| {
        let topic = one("SNS::Topic", &format!("{{{}}}", numbered(count, "P#: v, ")));
        forecast_review(None, &topic).resources["It"].omitted
    });
    cuts("Changed values of a member", 256 << 10, |bytes| {
        let (entry, mut room) = (Entry::new("It", "T", Action::Update), VALUE_BYTES);
        let omitted = |bytes: usize| {
            let (mut detail, after) = (Detail::default(), Some("v".repeat(bytes - 1)));
            let change = PropertyChange { path: "P".into(), before: None, after };
            keep(&mut detail, &entry, vec![change], &mut room);
            detail.omitted
        };
        [1000, bytes - 1000].map(omitted).iter().sum()
    });
    cuts("Security changes of a member", 300, |count| {
        let open = " R#: {Type: 'AWS::RDS::DBInstance', Properties: {PubliclyAccessible: true}}\n";
        let review =
            forecast_review(None, &side(&format!("Resources:\n{}", numbered(count, open)), &[]));
        assert_eq!(review.security.len(), 300);
        review.security_omitted
    });
}
