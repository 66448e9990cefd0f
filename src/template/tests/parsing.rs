use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use testkit::limits::holds;

use super::template;
use crate::template::{Document, StackInputs, Template};

fn json(bytes: impl AsRef<[u8]>) -> String {
    Document::parse("t.yaml", bytes.as_ref()).unwrap().root.to_json()
}

#[test]
fn every_way_to_write_a_file_gives_the_same_tree() {
    let expected = r#"{"A":{"Fn::GetAtt":["B","C.D"]},"E":[{"Ref":"F"},1.10,"012",true,"é"]}"#
        .replace('é', "\\u00e9");
    let yaml = "A: !GetAtt B.C.D\nE:\n- !Ref F\n- 1.10\n- 012\n- yes\n- é\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (case, bytes) in [
        ("short forms", yaml.into()),
        ("its own JSON", expected.clone().into_bytes()),
        ("tabbed JSON", expected.replace(',', ",\n\t").replace("\":", "\":\t").into_bytes()),
        (
            "a byte order mark and CRLF",
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes(),
        ),
        ("UTF-16", utf16),
        ("document markers", format!("---\n{yaml}---\n").into_bytes()),
    ] {
        assert_eq!(json(bytes), expected, "{case}");
    }
}

#[test]
fn a_lone_dash_is_text_as_in_yaml_1_1() {
    assert_eq!(json("[-, -, '[-]', {a: -}, a -]"), r#"["-","-","[-]",{"a":"-"},"a -"]"#);
}

#[test]
fn what_only_yaml_1_1_reads_is_read() {
    for (text, expected) in [
        ("é: \"a\"# why\nB: [a,# why\n  b]# more", r#"{"\u00e9":"a","B":["a","b"]}"#),
        ("A: {Fn::Join:['', [a]], B:{C: d}}", r#"{"A":{"Fn::Join":["",["a"]],"B":{"C":"d"}}}"#),
        ("A:\n  B:\n  |\n   a\n  C:\n  >-\n    b\n", r#"{"A":{"B":"a\n","C":"b"}}"#),
        ("A: !Sub\r\n|# why\r\n  \"a\"# text\r\n", r##"{"A":{"Fn::Sub":"\"a\"# text\n"}}"##),
    ] {
        assert_eq!(json(text), expected, "{text}");
    }
}

#[test]
fn a_comment_in_json_is_named() {
    for (text, line) in [
        ("// Note\n{}", 1),
        ("/* Note\n */\n{}", 1),
        ("{ // Note\n\"A\": 1}", 1),
        ("\u{feff}{\r\n\"A\": \"http://a/*\\\"\",\r\n\"B\": [true, -1.5] /* Note */}", 3),
        ("{\"A\": null}\n// Note", 2),
    ] {
        let problem = Document::parse("t", text.as_bytes()).unwrap_err().to_string();
        assert!(problem.starts_with(&format!("t:{line}: JSON has no comments")), "{problem}");
    }
    assert_eq!(json("{Path: /*, Url: //a/*/}"), r#"{"Path":"/*","Url":"//a/*/"}"#);
}

#[test]
fn aliases_and_merge_keys_are_expanded_and_flagged() {
    let document = Document::parse("t", b"A: &a {X: 1, Y: 1}\nB: {Y: 2, <<: *a}\nC: *a").unwrap();
    assert_eq!(
        document.root.to_json(),
        r#"{"A":{"X":1,"Y":1},"B":{"Y":2,"X":1},"C":{"X":1,"Y":1}}"#
    );
    assert!(document.uses_aliases && document.duplicates.is_empty());
    assert!(!template("A: &unused 1").uses_aliases());
}

#[test]
fn the_last_of_a_repeated_key_wins_with_a_warning() {
    let document = Document::parse("t", b"A: 1\nB: 2\nA: 3").unwrap();
    assert_eq!(document.root.to_json(), r#"{"A":3,"B":2}"#);
    assert_eq!(
        document.duplicates[0].warning("t").to_string(),
        "t:3: `A` is also on line 1, and this one wins."
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let bomb: String =
        (1..40).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}]\n", m = n - 1)).collect();
    let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (case, bytes, says) in [
        ("syntax", b"A: 1\nB: [\n".to_vec(), "not valid YAML or JSON"),
        ("a pasted space", "A:\u{a0}1\nB: 2".into(), "a no-break space"),
        ("Latin-1", b"A: 1\nB: caf\xe9".to_vec(), "t:2: This is not UTF-8"),
        ("two documents", b"A: 1\n---\nB: 2".to_vec(), "t:3: A second YAML document"),
        ("a Jinja placeholder", b"A: {{ name }}".to_vec(), "t:1: A key must be plain text"),
        ("an alias in itself", b"A: &a [*a]".to_vec(), "inside the value"),
        ("empty", Vec::new(), "not a CloudFormation template"),
        ("depth by aliases", format!("a0: &a0 x\n{tower}").into_bytes(), "100 levels"),
        ("expansion", format!("a0: &a0 x\n{bomb}").into_bytes(), "more than 500000 values"),
    ] {
        let problem = Template::parse("t", &bytes).unwrap_err().to_string();
        assert!(problem.contains(says), "{case}: {problem}");
    }
}

fn parsed(text: String) -> Result<Document, crate::model::Problem> {
    Document::parse("t", text.as_bytes())
}

#[test]
fn the_limit_on_a_documents_size() {
    let refusal = "t: The file is larger than 4 MiB. Split it.";
    holds("A document", 4 << 20, refusal, |bytes| parsed("#".repeat(bytes)));
}

#[test]
fn the_limit_on_nesting_is_the_same_in_json_and_through_an_alias() {
    let nested = |levels, inner| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
    let (row, refusal) = ("Nesting of lists and maps", "t:2: …100 levels deep. Simplify or split");
    for inner in ["", "1"] {
        holds(row, 100, refusal, |levels| parsed(format!("\n{}", nested(levels, inner))));
        holds(row, 100, refusal, |levels| {
            parsed(format!("\n{{\"A\": {}}}", nested(levels - 1, inner)))
        });
        holds(row, 100, refusal, |levels| {
            parsed(format!("A: &a {}\nB: {}", nested(50, inner), nested(levels - 51, "*a")))
        });
    }
}

#[test]
fn the_limits_on_what_aliases_expand_to() {
    let refusal = "t:3: The file has more than 500000 values, …. Simplify or split it.";
    holds("Keys and values", 500_000, refusal, |count| {
        // The anchor names 1,000, which count twice. The file has six others, besides the `x`s.
        let (named, aliases) = ("[k, v], ".repeat(333), "*a, ".repeat(497));
        let rest = "x, ".repeat(count - 499_006);
        parsed(format!("A: &a [{named}]\nB: [{aliases}]\nC: [{rest}]"))
    });
    let refusal = "t:3: The file is larger than 8 MiB, …. Simplify or split it.";
    holds("The text of keys and values", 8 << 20, refusal, |bytes| {
        let (named, aliases) = ("x".repeat(8 << 10), "*a, ".repeat(1021));
        let rest = "x".repeat(bytes - 1023 * named.len() - "ABC".len());
        parsed(format!("A: &a {named}\nB: [{aliases}]\nC: {rest}"))
    });
}

#[test]
fn macros_are_found_wherever_they_are() {
    let found = template(
        "Transform: [AWS::LanguageExtensions, Top, {Name: AWS::Lookalike}]\n\
         Resources:\n  A:\n    Fn::Transform: [{Name: AWS::Include}, {Name: Inner}]\n  \
         B: !Transform {Name: !Ref Chosen}",
    );
    let expected = [("Top", 1), ("AWS::Lookalike", 1), ("Inner", 4), (r#"{"Ref":"Chosen"}"#, 5)];
    assert_eq!(found.macros(), expected.map(|(name, line)| (name.to_owned(), line)));
}

#[test]
fn a_damaged_template_never_panics() {
    let splinters =
        ["{}", "[]", "~", "'${'", "é", "-1", "99999999999", ".", "''", "[[]]", "C", "A", "x, x"];
    let word = regex::Regex::new(r"[\w./]+").unwrap();
    let mut random = StdRng::seed_from_u64(3);
    let mut parsed = 0;
    for _ in 0..600 {
        let damage = |found: &regex::Captures| match random.random_bool(0.02) {
            true => splinters[random.random_range(0..splinters.len())].to_owned(),
            false => found[0].to_owned(),
        };
        let text = word.replace_all(super::functions::EVERYTHING, damage);
        if let Ok(template) = Template::parse("t", text.as_bytes()) {
            let side = StackInputs::new(template.into());
            let _ = (side.check(), side.capabilities());
            parsed += 1;
        }
    }
    assert!(parsed > 100, "only {parsed} reached the evaluator");
}
