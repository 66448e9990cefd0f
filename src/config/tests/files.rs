//! The AWS CLI's shorthand, tag files, and what is left in a file by mistake.

use super::*;

fn parameters(text: &str) -> Vec<(String, ParameterValue)> {
    let file = ParameterFile::parse("params", text.as_bytes());
    assert_eq!(file.problems, [], "{text}");
    file.parameters.into_iter().map(|(name, it)| (name, it.value)).collect()
}

#[test]
fn shorthand_is_read_by_its_grammar() {
    for (line, expected) in [
        (r#"ParameterKey=P,ParameterValue="""#, text("")),
        ("ParameterKey=P,ParameterValue=''", text("")),
        ("ParameterKey=P,ParameterValue=", text("")),
        (r#"ParameterKey=P,ParameterValue="a,b ParameterKey=c""#, text("a,b ParameterKey=c")),
        (r#"ParameterKey="P",ParameterValue="say \"x\" \\ \n""#, text(r#"say "x" \ \n"#)),
        (r#"ParameterKey=P,ParameterValue='{"a": "é"}'"#, text(r#"{"a": "é"}"#)),
        (r"ParameterKey=P,ParameterValue=a\,b", text("a,b")),
        ("ParameterKey=P,ParameterValue=a,b", text("a,b")),
        ("ParameterValue=x=1,ParameterKey=P", text("x=1")),
        ("ParameterKey = P , ParameterValue = two words", text("two words")),
        ("ParameterKey=P,ParameterValue=a,UsePreviousValue=false", text("a")),
        ("ParameterKey=P,ParameterValue=/a,ResolvedValue=b", text("/a")),
        ("ParameterKey=P,UsePreviousValue=True", ParameterValue::Previous),
    ] {
        for file in [line.to_owned(), serde_json::json!([line]).to_string()] {
            assert_eq!(parameters(&file), [("P".to_owned(), expected.clone())], "{file}");
        }
    }
    let several = "ParameterKey=A,ParameterValue=1  ParameterKey=B,ParameterValue='' ParameterKey=C,ParameterValue=";
    let expected = [("A", "1"), ("B", ""), ("C", "")].map(|(name, it)| (name.to_owned(), text(it)));
    assert_eq!(parameters(several), expected);
}

#[test]
fn a_refusal_names_the_cause_and_no_value() {
    for (file, expected) in [
        ("A=1\nexport B=hunter2", "2: This file is not run, so `export` means nothing"),
        ("SET B=hunter2", "1: This file is not run, so `set`"),
        ("ParameterKey=A,ParameterValue=\"hunter2", "a quote is not closed"),
        ("ParameterKey=A,ParameterValue='a'hunter2", "only a comma and a key may follow a quote"),
        ("ParameterKey=A,ParameterValue=hunter2,ParameterValue=b", "a key twice"),
        ("ParameterKey=A", "needs either `ParameterValue` or"),
        ("{\n\"A\": \"hunter2\", // why\n\"B\": 1}", "2: JSON has no comments"),
        ("{\"A\": \"//\",\n\"B\": 1 /* hunter2 */}", "2: JSON has no comments"),
        (r#"[{"Key": "A", "Value": "hunter2"}]"#, "list this file under `tag_files`"),
    ] {
        let problems = ParameterFile::parse("params", file.as_bytes()).problems;
        assert!(
            problems[0].is_error() && problems[0].to_string().contains(expected),
            "{problems:?}"
        );
        assert!(!format!("{problems:?}").contains("hunter2"), "{problems:?}");
    }
    assert_eq!(parameters("{Path: /*}"), [("Path".to_owned(), text("/*"))]);
}

#[test]
fn tags_arrive_as_typed_in_every_format_however_it_is_saved() {
    let list = r#"[{"Key": "acme:cost", "Value": "0123"},
                   {"key": "Team", "value": "a, b"}]"#;
    for clean in [
        list.to_owned(),
        format!(r#"{{"Tags": {list}}}"#),
        "acme:cost: 0123\n\nTeam: a, b".to_owned(),
        "parameters: {Size: 1}\ntags: {'acme:cost': 0123, Team: 'a, b'}".to_owned(),
        r#"["acme:cost=0123", "Team=a, b"]"#.to_owned(),
        "# Tags\nacme:cost=0123\nTeam = a, b".to_owned(),
        "Key=acme:cost,Value=0123 Key=Team,Value='a, b'".to_owned(),
    ] {
        let windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [clean.as_bytes(), windows.as_bytes(), &utf16] {
            let TagFile { tags, problems } = TagFile::parse("tags", bytes);
            assert_eq!(problems, [], "{clean}");
            assert_eq!(
                serde_json::json!(tags),
                serde_json::json!({"acme:cost": "0123", "Team": "a, b"})
            );
        }
    }
    for bad in
        ["team", "team:", "team: {a: b}", r#"[{"ParameterKey": "A", "ParameterValue": "b"}]"#]
    {
        let problems = TagFile::parse("tags", bad.as_bytes()).problems;
        assert!(problems[0].to_string().starts_with("tags:1: A tag needs a key"), "{problems:?}");
    }
}
