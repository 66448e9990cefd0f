//! What follows from the name of a region.

/// Returns a region's partition and URL suffix, or `None` where its name does not tell them.
pub fn partition(region: &str) -> Option<(&'static str, &'static str)> {
    match region.split('-').collect::<Vec<_>>()[..] {
        ["cn", _, _] => Some(("aws-cn", "amazonaws.com.cn")),
        ["us", "gov", _, _] => Some(("aws-us-gov", "amazonaws.com")),
        ["eusc", ..] => Some(("aws-eusc", "amazonaws.eu")),
        [_, _, _] | ["${AWS::Region}"] => Some(("aws", "amazonaws.com")),
        _ => None,
    }
}
