//! The table of results, which is safe to paste into a bug report.

use regex::Regex;

/// How one probe ended.
pub struct Row {
    pub probe: String,
    pub passed: bool,
    pub detail: String,
}

/// Writes the rows as Markdown, without `secrets`, account ids and the queries of URLs.
pub fn table(rows: &[Row], secrets: &[String]) -> String {
    let private = Regex::new(r"\d{12}|\?\S+=\S*").expect("the pattern is valid");
    let mut table = "| Probe | Result | Found |\n|---|---|---|\n".to_owned();
    for Row { probe, passed, detail } in rows {
        let detail = secrets.iter().fold(detail.clone(), |text, secret| text.replace(secret, "…"));
        let detail = private.replace_all(&detail, "…").replace(['\n', '|'], " ");
        table += &format!("| `{probe}` | {} | {detail} |\n", if *passed { "pass" } else { "FAIL" });
    }
    let failed = rows.iter().filter(|row| !row.passed).count();
    table + &format!("\n{} passed, {failed} failed\n", rows.len() - failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_no_account_id_token_or_signed_address() {
        let detail =
            "arn:aws:iam::123456789012:role/a |\nghp_x https://store/a?sig=abc&se=1".to_owned();
        let table = table(&[Row { probe: "p".into(), passed: false, detail }], &["ghp_x".into()]);
        assert!(
            table.contains("| `p` | FAIL | arn:aws:iam::…:role/a   … https://store/a… |"),
            "{table}"
        );
    }
}
