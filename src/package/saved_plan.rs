//! Telling a saved plan from the files around it.

use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::Digest;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The keys that every release's saved plan has.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only whether a file has this shape matters")]
struct SavedPlan {
    version: u64,
    digest: Digest,
    members: Vec<IgnoredAny>,
    saved: StoredPlan,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only whether a file has this shape matters")]
struct StoredPlan {
    members: Vec<IgnoredAny>,
    problems: Vec<IgnoredAny>,
}

/// Whether a file is one that `stackgate plan --out` wrote. Its content tells, since the plans of
/// earlier runs may lie around under any name.
pub fn is_saved_plan(bytes: &[u8]) -> bool {
    reads_as_saved_plan(bytes)
}

/// As [`is_saved_plan`]. Of most files it reads only the start.
pub(super) fn reads_as_saved_plan(file: impl Read) -> bool {
    let mut file = BufReader::new(file);
    if file.fill_buf().is_ok_and(|start| start.starts_with(BYTE_ORDER_MARK)) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    serde_json::from_reader::<_, SavedPlan>(file).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_saved_plan_is_taken_for_one() {
        let released = include_str!("../../tests/it/released/0.1.0/plan.json");
        for (case, text, expected) in [
            ("the first release's", released.to_owned(), true),
            ("saved on Windows", format!("\u{feff}{}", released.replace('\n', "\r\n")), true),
            ("the printed JSON", released.replace("\"saved\"", "\"other\""), false),
            ("data with one of its keys", r#"{"version": 1, "saved": true}"#.to_owned(), false),
            ("an empty file", String::new(), false),
        ] {
            assert_eq!(is_saved_plan(text.as_bytes()), expected, "{case}");
        }
    }
}
