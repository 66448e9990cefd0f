mod assets;
mod limits;
mod sam;
mod uploads;
mod urls;

use super::*;
use crate::model::Problem;
use crate::source::in_memory;

fn packaged(template: &str, others: &[(&str, &str)]) -> Result<Package, Vec<Problem>> {
    let files = in_memory(&[&[("app/main.yaml", template)], others].concat());
    let bundle =
        load(&*files, "app/main.yaml", &TemplateCache::default()).map_err(|it| it.problems)?;
    let bucket = Bucket { name: "bucket".into(), url: "https://s3.example/bucket".into() };
    package(&*files, &bundle, Some(&bucket))
}

fn resource(kind: &str, properties: &str) -> String {
    format!("Resources:\n  It:\n    Type: AWS::{kind}\n    Properties: {{{properties}}}\n")
}

fn inline(package: &Package) -> &str {
    let Body::Inline(text) = &package.body else { panic!("uploaded: {:?}", package.body) };
    text
}

fn zipped(package: &Package, files: &[(&str, &str)]) -> Vec<String> {
    let upload = package.uploads.iter().find(|upload| upload.key.ends_with(".zip")).unwrap();
    let payload = upload.blob.payload(&*in_memory(files)).unwrap();
    let PayloadBody::File(path) = &payload.body else { panic!("it is kept in memory") };
    let zip = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
    zip.file_names().map(Into::into).collect()
}

#[test]
fn a_template_with_nothing_local_is_sent_as_it_is() {
    let template =
        format!("# Grüße\r\n{}", resource("Serverless::Function", "CodeUri: 's3://b/k'"));
    let package = packaged(&format!("\u{feff}{template}"), &[]).unwrap();
    assert_eq!((inline(&package), package.uploads.len()), (template.as_str(), 0));

    let large = format!("{template}#{}", " ".repeat(51_200));
    let package = packaged(&large, &[]).unwrap();
    assert!(matches!(&package.body, Body::Url(url) if url.ends_with(&package.uploads[0].key)));
    assert_eq!(package.uploads[0].blob.bytes(), Some(large.as_bytes()));
}

#[test]
fn aliases_are_expanded_with_scalars_as_typed() {
    let package = packaged("A: &a {V: 13.10, N: 0123, R: !Ref X}\nB: {<<: *a}", &[]).unwrap();
    let expanded = r#"{"V":13.10,"N":"0123","R":{"Ref":"X"}}"#;
    assert_eq!(inline(&package), format!(r#"{{"A":{expanded},"B":{expanded}}}"#));
}

#[test]
fn each_kind_of_property_is_rewritten_in_its_own_form() {
    let others = [("app/src/a.py", "1"), ("job.py", "2"), ("app/child.yaml", "Resources: {}")];
    let hash = regex::Regex::new("stackgate/[0-9a-f]{64}").unwrap();
    for (kind, properties, expected) in [
        ("Lambda::Function", "Code: src/", r#""Code":{"S3Bucket":"bucket","S3Key":"KEY.zip"}"#),
        ("Serverless::Function", "CodeUri: ../job.py", r#""CodeUri":"s3://bucket/KEY.zip""#),
        ("Serverless::Function", "Handler: a.run", r#""CodeUri":"s3://bucket/KEY.zip""#),
        ("Glue::Job", "Command: {ScriptLocation: ../job.py}", r#""s3://bucket/KEY.py""#),
        (
            "ApiGateway::RestApi",
            "BodyS3Location: child.yaml",
            r#"{"Bucket":"bucket","Key":"KEY.yaml"}"#,
        ),
        (
            "CloudFormation::Stack",
            "TemplateURL: ./child.yaml",
            "https://s3.example/bucket/KEY.template",
        ),
        (
            "SNS::Topic",
            "Fn::Transform: {Name: AWS::Include, Parameters: {Location: child.yaml}}",
            r#""Location":"s3://bucket/KEY.json""#,
        ),
    ] {
        let package = packaged(&resource(kind, properties), &others).unwrap();
        let body = hash.replace_all(inline(&package), "KEY");
        assert!(body.contains(expected), "{kind}: {body}");
        assert_eq!((package.uploads.len(), package.macros.len()), (1, 0), "{kind}");
    }
}

/// Stored approvals bind this key. It must not change with the `zip` crate.
#[test]
fn a_zip_has_the_same_key_in_every_release() {
    let template = format!(
        "Globals: {{Function: {{CodeUri: src, Handler: a.run}}}}\n{}",
        resource("Serverless::Function", "")
    );
    let code = [("app/src/lib/b.py", "2"), ("app/src/a.py", "1")];
    let package = packaged(&template, &code).unwrap();
    assert_eq!(zipped(&package, &code), ["a.py", "lib/b.py"]);
    let keys: Vec<_> = package.uploads.iter().map(|upload| &upload.key).collect();
    assert_eq!(
        keys,
        ["stackgate/3d3ff4e3747771a9005b19ebab2a8ccf827809e0780dde8660f6d547f79f8764.zip"]
    );
}

#[test]
fn the_digest_binds_code_under_nested_stacks() {
    let root = resource("CloudFormation::Stack", "TemplateURL: a/child.yaml");
    let child = resource("Serverless::Application", "Location: ../../leaf.yaml");
    let leaf = resource("Lambda::Function", "Code: code");
    let [one, again, other] = ["1", "1", "2"].map(|code| {
        packaged(&root, &[("app/a/child.yaml", &child), ("leaf.yaml", &leaf), ("code/a.py", code)])
            .unwrap()
    });
    assert_eq!(Vec::from_iter(one.children.keys()), ["It", "It/It"]);
    assert!(one.children["It/It"].root().to_json().contains("S3Key"));
    assert_eq!((one.uploads.len(), one.digest), (3, again.digest));
    assert_ne!(one.digest, other.digest);
}

#[test]
fn what_cannot_be_packaged_is_refused_with_its_line() {
    let function = resource("Serverless::Function", "CodeUri: src");
    for (case, template, cause) in [
        ("missing", resource("Lambda::Function", "Code: nothing"), "`app/nothing` does not exist"),
        ("outside", resource("Lambda::Function", "Code: ../.."), "outside the repository"),
        ("absolute", resource("Lambda::Function", "Code: /src"), "it is absolute"),
        ("circle", resource("CloudFormation::Stack", "TemplateURL: main.yaml"), "nested in itself"),
        (
            "build",
            format!("{function}    Metadata: {{BuildMethod: esbuild}}"),
            "has a `BuildMethod`",
        ),
    ] {
        let problem = packaged(&template, &[("app/src/a.py", "1")]).expect_err(case)[0].to_string();
        assert!(problem.starts_with("app/main.yaml:4: ") && problem.contains(cause), "{problem}");
    }
    let files = in_memory(&[("main.yaml", &function), ("src/a.py", "1")]);
    let bundle = load(&*files, "main.yaml", &TemplateCache::default()).unwrap();
    assert_eq!(Vec::from_iter(&bundle.files), ["main.yaml", "src"]);
    assert!(package(&*files, &bundle, None).unwrap_err()[0].message.contains("`artifact_bucket`"));
}

#[test]
fn code_that_needs_a_build_is_refused() {
    let dependency = r#"{"dependencies": {"left-pad": "1"}}"#;
    for (runtime, manifest, text, beside, refused) in [
        ("python3.13", "requirements.txt", "requests==2", "a.py", true),
        ("python3.13", "requirements.txt", "# None\r\nboto3>=1\r\n", "a.py", false),
        ("python3.13", "requirements.txt", "requests", "requests-2.dist-info/RECORD", false),
        ("python3.13", "pyproject.toml", "[project]\ndependencies = ['requests']", "a.py", true),
        ("python3.13", "pyproject.toml", "[tool.ruff]", "a.py", false),
        ("python3.13", "Pipfile", "[packages]\nrequests = '*'", "a.py", true),
        (
            "python3.13",
            "Pipfile",
            "[packages]\nboto3 = '*'\n[dev-packages]\npytest = '*'",
            "a.py",
            false,
        ),
        (
            "python3.13",
            "setup.py",
            "setup(install_requires=[\n'boto3', \"backoff\"])",
            "a.py",
            true,
        ),
        ("python3.13", "setup.py", "setup(install_requires=['boto3>=1'])", "a.py", false),
        ("java21", "build.sbt", "", "App.scala", true),
        ("provided.al2023", "main.go", "", "README.md", true),
        ("python3.13", "package.json", dependency, "a.py", false),
        ("nodejs22.x", "package.json", dependency, "a.js", true),
        ("nodejs22.x", "package.json", dependency, "node_modules/left-pad/index.js", false),
        ("nodejs22.x", "package.json", r#"{"devDependencies": {"jest": "1"}}"#, "a.js", false),
        ("nodejs22.x", "tsconfig.json", "{}", "a.ts", true),
        ("provided.al2023", "go.mod", "", "main.go", true),
        ("provided.al2023", "go.mod", "", "bootstrap", false),
        ("!Ref Runtime", "App.csproj", "", "App.cs", true),
    ] {
        let template =
            resource("Serverless::Function", &format!("CodeUri: src, Runtime: {runtime} "));
        let [manifest, beside] = [manifest, beside].map(|name| format!("app/src/{name}"));
        let files = [(manifest.as_str(), text), (beside.as_str(), "")];
        let refusal = packaged(&template, &files).err().map(|problems| problems[0].message.clone());
        assert_eq!(refusal.is_some_and(|it| it.contains(&manifest)), refused, "{manifest}: {text}");
        assert!(packaged(&format!("{template}    Metadata: {{SkipBuild: true}}"), &files).is_ok());
    }
}

#[test]
fn a_manifest_above_the_code_counts_for_what_the_code_imports() {
    let manifests = [
        ("requirements.txt", "Typing-Extensions\ncfn-lint\nvendored"),
        ("app/package.json", r#"{"dependencies": {"@acme/log": "1", "aws-cdk-lib": "2"}}"#),
        ("app/src/vendored/__init__.py", ""),
    ];
    for (properties, name, code, refused) in [
        ("python3.13", "a.py", "import os\r\nimport typing_extensions\r\n", true),
        ("python3.13", "a.py", "from typing_extensions.a import b", true),
        ("python3.13, Layers: [a]", "a.py", "import typing_extensions", false),
        (
            "python3.13",
            "a.py",
            "import os\nimport vendored\ntry:\n  import typing_extensions",
            false,
        ),
        ("nodejs22.x", "a.js", "const log = require('@acme/log/json')", true),
        ("nodejs22.x", "a.mjs", "import log from \"@acme/log\"", true),
        ("nodejs22.x", "a.mjs", "import fs from 'fs'", false),
    ] {
        let template =
            resource("Serverless::Function", &format!("CodeUri: src, Runtime: {properties}"));
        let path = format!("app/src/{name}");
        let result = packaged(&template, &[&manifests[..], &[(&path, code)]].concat());
        assert_eq!(result.is_err(), refused, "{code}");
    }
}

#[test]
fn what_sam_build_wrote_is_taken_as_built() {
    let files = [("app/It/index.mjs", ""), ("app/It/tsconfig.json", "{}"), ("src/index.ts", "")];
    let (built, docker) = ("BuildMethod: esbuild, SamResourceId: It", "Dockerfile: Dockerfile");
    for (case, properties, metadata, is_taken) in [
        ("its folder", "CodeUri: It", built, true),
        ("a function that it skipped", "CodeUri: ../src", built, false),
        ("a source folder of that name", "CodeUri: It", "BuildMethod: esbuild", false),
        ("an image that is not pushed", "ImageUri: 'it:latest'", docker, false),
        ("an image that is", "ImageUri: 'registry.example/it:1'", docker, true),
    ] {
        let function = resource("Serverless::Function", properties);
        let template = format!("{function}    Metadata: {{{metadata}}}");
        assert_eq!(packaged(&template, &files).is_ok(), is_taken, "{case}");
    }
}

#[test]
fn macros_are_found_wherever_they_could_run() {
    let stack = |url| resource("CloudFormation::Stack", &format!("TemplateURL: {url} "));
    let include = |at| {
        format!(
            "Resources: {{Fn::Transform: {{Name: AWS::Include, Parameters: {{Location: '{at}'}}}}}}"
        )
    };
    let (remote, looped) =
        (stack("'https://s3.example/a'"), "{A: {Type: AWS::CloudFormation::Stack}}");
    let others =
        [("app/child.yaml", "Transform: Mine\nResources: {}"), ("app/remote.yaml", &remote)];
    for (case, template, name, file) in [
        ("local child", stack("child.yaml"), "Mine", "app/child.yaml"),
        ("local include", include("child.yaml"), "Mine", "app/child.yaml"),
        ("remote child", remote.clone(), REMOTE_TEMPLATES, "app/main.yaml"),
        ("computed child", stack("!Ref Url"), REMOTE_TEMPLATES, "app/main.yaml"),
        ("remote grandchild", stack("remote.yaml"), REMOTE_TEMPLATES, "app/remote.yaml"),
        ("remote include", include("s3://b/k"), REMOTE_TEMPLATES, "app/main.yaml"),
        ("child in an include", include("remote.yaml"), REMOTE_TEMPLATES, "app/remote.yaml"),
        (
            "child in a loop",
            format!("Resources: {{Fn::ForEach::X: [X, [a], {looped}]}}"),
            REMOTE_TEMPLATES,
            "app/main.yaml",
        ),
        (
            "computed type",
            "Resources: {A: {Type: !Ref Kind }}".into(),
            REMOTE_TEMPLATES,
            "app/main.yaml",
        ),
    ] {
        let found = &packaged(&template, &others).unwrap().macros;
        assert!(found.iter().any(|it| it.0 == name && it.1 == file), "{case}: {found:?}");
    }
}

#[test]
fn a_key_that_a_loop_makes_hides_nothing_and_raises_no_false_alarm() {
    let (stack, url) = ("AWS::CloudFormation::Stack", "Properties: {TemplateURL: 'https://s3/a'}");
    let include = "{Name: AWS::Include, Parameters: {Location: 's3://b/k'}}";
    let local = "Fn::Transform: {Name: AWS::Include, Parameters: {Location: part.yaml}}";
    let part = "A: {Type: T, Properties: {'${K}': {Name: Mine}}}";
    let remote = REMOTE_TEMPLATES;
    for (items, body, expected) in [
        ("[Type]", format!("{{A: {{'${{K}}': {stack}, {url}}}}}"), remote),
        ("[y-p]", format!("{{A: {{'T&{{K}}e': {stack}, {url}}}}}"), remote),
        ("!Ref Keys", format!("{{A: {{'${{K}}': {stack}, {url}}}}}"), remote),
        ("[a]", format!("{{A: {{Fn::ForEach::B: [B, [b], {{Type: {stack}}}], {url}}}}}"), remote),
        ("[Stack]", format!("{{A: {{Type: 'AWS::CloudFormation::${{K}}', {url}}}}}"), remote),
        ("[a]", format!("{{A: !If [C, {{Type: {stack}, {url}}}, {{Type: T}}]}}"), remote),
        ("[Transform]", format!("{{'Fn::${{K}}': {include}}}"), remote),
        ("[Transform]", "{A: {Type: T, 'Fn::${K}': {Name: Mine}}}".into(), "Mine"),
        ("!Ref Keys", "{A: {Type: T, Properties: {'${K}': [{'${K}': Mine}]}}}".into(), "Mine"),
        ("[a]", format!("{{{local}}}"), "Mine"),
        ("[One, Two]", "{'${K}': {Type: T, Properties: {'${K}': {Name: a}}}}".into(), ""),
        ("!Ref Keys", "{'${K}': {Type: T, Properties: {Name: a, '${K}': b}}}".into(), ""),
        ("!Ref Keys", "{A: {Type: T, Properties: {'Tag${K}': {Name: a}}}}".into(), ""),
    ] {
        let template = format!("Resources: {{Fn::ForEach::L: [K, {items}, {body}]}}");
        let found = packaged(&template, &[("app/part.yaml", part)]).unwrap().macros;
        let names = Vec::from_iter(found.iter().map(|it| it.0.as_str()));
        assert_eq!(names.join(" "), expected, "{template}");
    }
}

#[test]
fn the_real_name_is_put_in_except_where_sam_hashes_the_text() {
    let properties = "A: !Sub '${AWS::StackName}-a', B: !Select [0, [!Ref 'AWS::StackName']]";
    let extended = "Transform: AWS::LanguageExtensions\n";
    for (head, kind, expected) in [
        ("", "SNS::Topic", "shop-a"),
        ("", "Serverless::Api", "${AWS::StackName}-a"),
        (extended, "Serverless::Api", "shop-a"),
    ] {
        let package = packaged(&format!("{head}{}", resource(kind, properties)), &[]).unwrap();
        let expected = format!(r#"{{"Fn::Sub":"{expected}"}},"B":{{"Fn::Select":[0,["shop"]]}}"#);
        let named = package.named("shop").unwrap();
        assert!(inline(&named).contains(&expected), "{}", inline(&named));
    }
    assert!(packaged(&resource("SNS::Topic", ""), &[]).unwrap().named("shop").is_none());

    let large = resource("SNS::Topic", &format!("{properties}, C: {}", "c".repeat(51_200)));
    let named = packaged(&large, &[]).unwrap().named("shop").unwrap();
    assert!(matches!(&named.body, Body::Url(url) if url.ends_with(&named.uploads[1].key)));
}

#[test]
fn the_guards_read_a_wide_template_in_linear_time() {
    let many = |entry: &str| {
        let entries = (0..12_000).map(|n| entry.replace('#', &n.to_string()));
        entries.collect::<Vec<_>>().join(",")
    };
    let open = "'Fn::ForEach::x': [a, {Ref: P}, {}]";
    let stack = "S#: {Type: 'AWS::CloudFormation::Stack'}";
    let function = "F#: {Type: 'AWS::Serverless::Function'}";
    let role = "'${a}#}': 'AWS::IAM::Role'";
    for (case, text) in [
        ("keys that may be calls", format!("Resources: {{{open}, {}}}", many("'${a}#}': 1"))),
        (
            "calls beside other keys",
            format!("M: {{{open}, {}, '${{a}}': [{}]}}", many("k#: 1"), many("1")),
        ),
        ("stacks under a wide root", format!("{}, Resources: {{{}}}", many("k#: 1"), many(stack))),
        (
            "wide globals",
            format!(
                "Globals: {{Function: {{{}}}}}, Resources: {{{}}}",
                many("k#: 1"),
                many(function)
            ),
        ),
        ("a resource of many types", format!("Resources: {{{open}, R: {{{}}}}}", many(role))),
    ] {
        let started = std::time::Instant::now();
        let template = Template::parse("t", format!("{{{text}}}").as_bytes()).unwrap();
        let parsing = std::time::Instant::now();
        drop(crate::template::Document::parse("t", format!("{{{text}}}").as_bytes()));
        let parsing = parsing.elapsed();
        sites::Survey::of(template.root());
        crate::template::StackInputs::new(Arc::new(template)).capabilities();
        let limit = parsing * 20 + std::time::Duration::from_secs(2);
        assert!(started.elapsed() < limit, "{case}: {:?}", started.elapsed());
    }
}
