//! Templates that are named by a URL.

use super::*;
use crate::model::{S3Object, S3Prefix};
use crate::template::{Given, StackInputs};

const TOPIC: &str = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
const BASE: &str = "https://acme.s3.amazonaws.com";

const FILES: [(&str, &str); 4] = [
    ("parts/a.yaml", TOPIC),
    ("parts/a b.yaml", "Resources: {Queue: {Type: AWS::SQS::Queue}}"),
    ("other/a.yaml", TOPIC),
    ("parts/middle.yaml", MIDDLE),
];
const MIDDLE: &str = "Parameters: {Next: {Type: String}}\nResources:\n  \
                      Leaf: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: !Ref Next}}";
const PATHS: [(&str, &str); 4] = [
    ("https://acme.s3.amazonaws.com/parts/", "parts"),
    ("s3://acme/parts/moved", "other"),
    ("https://cdn.example/v1", "parts"),
    ("${Open}/", ""),
];

fn nesting(url: &str) -> String {
    format!(
        "Parameters:\n  Base: {{Type: String}}\n  Open: {{Type: String}}\n  \
         Secret: {{Type: String, NoEcho: true, Default: a}}\n  Name: {{Type: String, Default: a}}\n\
         Conditions: {{Never: !Equals [a, b]}}\nResources:\n  It:\n    \
         Type: AWS::CloudFormation::Stack\n    Condition: Never\n    Properties:\n      \
         TemplateURL: {url}\n"
    )
}

/// Loads `main.yaml`, or else the object `root`, where `s3://platform/shared/` may be read.
pub fn loaded(root: &str, in_s3: &[(&str, &str)]) -> Result<(Bundle, Package), String> {
    let files = in_memory(&[&[("main.yaml", root)], &FILES[..]].concat());
    let object =
        |(url, text): &(&str, &str)| (S3Object::parse(url).unwrap(), Ok(text.as_bytes().into()));
    let urls = Urls {
        paths: &PATHS.iter().map(|(url, path)| (url.to_string(), path.to_string())).collect(),
        environment: "prod",
        sources: &[S3Prefix::parse("s3://platform/shared/").unwrap()],
        objects: &in_s3.iter().map(object).collect(),
    };
    let inputs = |template| StackInputs {
        parameters: [("Base".to_owned(), Given::Known(BASE.to_owned()))].into(),
        ..StackInputs::new(template)
    };
    let origins =
        Origins { files: &*files, cache: &TemplateCache::default(), urls, inputs: &inputs };
    let bundle = match S3Object::parse(root) {
        Ok(object) => origins.load_object(&object),
        Err(_) => origins.load_path("main.yaml"),
    };
    let bundle = bundle.map_err(|broken| broken.problems[0].to_string())?;
    let bucket = Bucket { name: "bucket".into(), url: "https://s3.example/bucket".into() };
    let package = package(&*files, &bundle, Some(&bucket)).map_err(|it| it[0].to_string())?;
    Ok((bundle, package))
}

#[test]
fn a_computed_url_is_packaged_as_the_path_that_it_stands_for() {
    for (url, path) in [
        ("!Sub '${Base}/parts/${Name}.yaml'", "parts/a.yaml"),
        ("!Join [/, [!Ref Base, parts, a%20b.yaml]]", "parts/a b.yaml"),
        ("!Sub 'https://s3.${AWS::Region}.${AWS::URLSuffix}/acme/parts/a.yaml'", "parts/a.yaml"),
        ("!If [Never, x, 'https://acme.s3.eu-west-1.amazonaws.com/parts/a.yaml']", "parts/a.yaml"),
        ("!Sub '${Base}/parts/moved/a.yaml'", "other/a.yaml"),
        ("https://cdn.example/v1/a.yaml?build=7", "parts/a.yaml"),
        ("!Join ['', [!Ref Open, /other/a.yaml]]", "other/a.yaml"),
        ("!Sub ['${Open}/parts/${Name}.yaml', {Open: known}]", "parts/a.yaml"),
    ] {
        let (bundle, package) =
            loaded(&nesting(url), &[]).unwrap_or_else(|it| panic!("{url}: {it}"));
        let (_, local) = loaded(&nesting(path), &[]).unwrap();
        assert_eq!(Vec::from_iter(&bundle.files), ["main.yaml", path], "{url}");
        assert_eq!((package.digest, package.macros), (local.digest, Vec::new()), "{url}");
    }
}

#[test]
fn any_other_url_is_left_to_the_rule_on_remote_templates() {
    let read = [("s3://platform/shared-2/a", TOPIC)];
    for (url, advice) in [
        ("!Sub '${Base}/parts-2/a.yaml'", "map `https://acme.s3.amazonaws.com/parts-2/`"),
        (
            "https://cdn.example/v10/a.yaml?signature=hunter2",
            "is `https://cdn.example/v10/a.yaml`.",
        ),
        ("https://platform.s3.amazonaws.com/shared-2/a", "add `s3://platform/shared-2/`"),
        ("https://platform.s3.amazonaws.com/shared/../a", "If that file is in the repository"),
        ("!Sub 'https://${Open}.example/a.yaml'", "map `https://$${Open}.example/`"),
        ("!Sub 'https://platform.s3.amazonaws.com/shared/${Open}'", "do not tell which template"),
        ("!Sub '${Base}/parts/${Secret}.yaml'", ""),
    ] {
        let (bundle, package) = loaded(&nesting(url), &read).unwrap();
        let [(name, file, line)] = &package.macros[..] else { panic!("{url}: {package:?}") };
        assert_eq!((name.as_str(), inline(&package)), (REMOTE_TEMPLATES, &*nesting(url)));
        let given = bundle.advice.get(&(file.clone(), *line)).map_or("", String::as_str);
        assert!(given.contains(advice) && given.is_empty() == advice.is_empty(), "{url}: {given}");
        assert!(bundle.unread.is_empty() && bundle.children.is_empty(), "{url}");
    }
}

#[test]
fn two_stacks_of_one_template_each_get_their_own_child() {
    let stack = |id: &str, leaf: &str| {
        format!(
            "  {id}: {{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: parts/middle.yaml, \
             Parameters: {{Next: !Sub '${{Base}}/parts/{leaf}'}}}}}}\n"
        )
    };
    let [one, two] = [stack("One", "a.yaml"), stack("Two", "a+b.yaml")];
    let root = format!("Parameters: {{Base: {{Type: String}}}}\nResources:\n{one}{two}");
    let (_, package) = loaded(&root, &[]).unwrap();
    let files = ["One/Leaf", "Two/Leaf"].map(|at| package.children[at].file());
    assert_eq!((files, package.uploads.len()), (["parts/a.yaml", "parts/a b.yaml"], 4));
    assert_ne!(package.children["One"], package.children["Two"]);
}

#[test]
fn what_is_in_s3_is_sent_as_a_copy_and_searched_for_macros() {
    let root = format!(
        "{}  Fn::Transform: {{Name: AWS::Include, Parameters: {{Location: 's3://platform/shared/more'}}}}",
        nesting("https://platform.s3.amazonaws.com/shared/child?versionId=2")
    );
    let child = nesting("./deep/leaf");
    let mut in_s3 = vec![("s3://platform/shared/root", root.as_str())];
    let (bundle, package) = loaded(in_s3[0].0, &in_s3).unwrap();
    assert_eq!((bundle.unread.len(), package.macros.len()), (2, 0));
    assert!(!inline(&package).contains("platform"), "not even while they are unread");
    assert_eq!(Vec::from_iter(&bundle.files), ["", "other", "parts"], "any may be a child's");

    in_s3.extend([
        ("s3://platform/shared/child?versionId=2", child.as_str()),
        ("s3://platform/shared/deep/leaf", "Transform: Mine"),
        ("s3://platform/shared/more", "More: {Fn::Transform: {Name: Theirs}}"),
    ]);
    let (bundle, package) = loaded(in_s3[0].0, &in_s3).unwrap();
    let macros =
        Vec::from_iter(package.macros.iter().map(|(name, file, _)| format!("{name} {file}")));
    assert_eq!(macros, ["Mine s3://platform/shared/deep/leaf", "Theirs s3://platform/shared/more"]);
    assert_eq!((bundle.unread.len(), package.uploads.len()), (0, 3));
    let sent = package.uploads.iter().map(|it| String::from_utf8_lossy(it.blob.bytes().unwrap()));
    assert!(sent.chain([inline(&package).into()]).all(|text| !text.contains("platform")));
}

#[test]
fn what_leads_out_of_bounds_is_refused() {
    let (root, outside) = ("s3://platform/shared/root", "s3://platform/private/a");
    for (case, start, text, expected) in [
        ("the root", outside, TOPIC.to_owned(), "add `s3://platform/private/` to them"),
        (
            "a relative child",
            root,
            nesting("../private/a"),
            "root:12: `s3://platform/private/a` is not under",
        ),
        (
            "the repository's code",
            root,
            resource("Lambda::Function", "Code: parts"),
            "is a local path",
        ),
        (
            "its own folder",
            root,
            resource("Serverless::Function", "Handler: a.b"),
            "is a local path",
        ),
        ("a circle", root, nesting("root"), "is nested in itself"),
        (
            "a mapped folder",
            root,
            nesting("!Sub '${Base}/parts/%2E%2E/other/a.yaml'"),
            "a `..` step",
        ),
        (
            "a missing file",
            root,
            nesting("!Sub '${Base}/parts/z'"),
            "`parts/z` does not exist. `template_urls`",
        ),
    ] {
        let problem = loaded(start, &[(root, &text), (outside, TOPIC)]).expect_err(case);
        assert!(problem.contains(expected), "{case}: {problem}");
    }
}
