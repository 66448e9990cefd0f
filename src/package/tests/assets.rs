//! CDK's asset manifests, and what is made of them.

mod limits;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use testkit::oci::{INDEX, Layout};

use super::*;
use crate::files::Files;
use crate::package::assets::{
    Assembly, AssetSource, Bootstrap, Target, earlier_key, published_text, with_assets,
};
use crate::source::working_tree;
use crate::template::StackInputs;

const BUCKET: &str = "cdk-q-assets-${AWS::AccountId}-${AWS::Region}";
const CHILD: &str = "{\n \"Resources\": {\"A\": {\"Type\": \"AWS::SNS::Topic\"}}\n}";

/// A stack in a stage, with a zip, an image and a nested stack.
struct App {
    template: Value,
    manifest: Value,
    files: BTreeMap<&'static str, Vec<u8>>,
    folder: tempfile::TempDir,
}

fn key_of_json(text: &str) -> String {
    format!("{}.json", Digest::of_bytes(text.replace([' ', '\n'], "")).hex())
}

fn file_asset(path: &str, packaging: &str, key: &str) -> Value {
    let destinations = json!({"to": {"bucketName": BUCKET, "objectKey": key}});
    json!({"source": {"path": path, "packaging": packaging}, "destinations": destinations})
}

fn url(bucket: &str, key: &str) -> Value {
    json!({"Fn::Sub": format!("https://s3.${{AWS::Region}}.${{AWS::URLSuffix}}/{bucket}/{key}")})
}

impl App {
    fn new() -> Self {
        let key = key_of_json(CHILD);
        let child = json!({"TemplateURL": url(BUCKET, &key)});
        let template = json!({
            "Resources": {"Child": {"Type": "AWS::CloudFormation::Stack", "Properties": child}},
            "Outputs": {"Uses": {"Value": "s3://bucket/c0de1.zip registry:1mage"}},
        });
        let image =
            json!({"repositoryName": "cdk-q-container-assets-111-eu-west-1", "imageTag": "1mage"});
        let manifest = json!({
            "files": {
                "child": file_asset("child.json", "file", &key),
                "code": file_asset("../code", "zip", "c0de1.zip"),
                "unused": file_asset("../nothing", "zip", "c0de1.jar"),
            },
            "dockerImages": {"image": {"source": {"directory": "../context"}, "destinations": {"to": image}}},
        });
        let files = [
            ("out/stage/child.json", CHILD.into()),
            ("out/code/index.js", "1".into()),
            ("out/images/image.tar", Layout::of(&[b"layer"]).0.tar()),
            ("secret", "2".into()),
        ];
        Self { template, manifest, files: files.into(), folder: tempfile::tempdir().unwrap() }
    }

    fn path(&self, path: &str) -> std::path::PathBuf {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn package(&self) -> Result<Package, Vec<Problem>> {
        fs::write(self.path("out/stage/main.json"), format!("{:#}", self.template)).unwrap();
        fs::write(self.path("out/stage/assets.json"), format!("{:#}", self.manifest)).unwrap();
        self.files.iter().for_each(|(path, bytes)| fs::write(self.path(path), bytes).unwrap());
        let paths = ["out/stage/main.json", "out/stage/assets.json", "out/other.json"];
        package_of(
            &*working_tree(self.folder.path()).unwrap(),
            "out",
            paths,
            ["q", "111", "eu-west-1"],
        )
    }

    #[track_caller]
    fn assert_refused(&self, expected: &str) {
        let problem = self.package().expect_err(expected).remove(0);
        assert!(
            problem.message.contains(expected) && problem.line.is_some(),
            "{expected}: {problem}"
        );
    }
}

fn package_of(
    files: &dyn Files,
    root: &str,
    [template, manifest, neighbour]: [&str; 3],
    bootstrap: [&str; 3],
) -> Result<Package, Vec<Problem>> {
    let cache = TemplateCache::default();
    let origins = Origins { files, cache: &cache, urls: Urls::NONE, inputs: &StackInputs::new };
    let assembly = Assembly { root: root.to_owned(), build: None };
    let bundle =
        origins.load_cdk(template, &assembly, &[manifest.to_owned()]).map_err(|it| it.problems)?;
    let [qualifier, account, region] = bootstrap.map(str::to_owned);
    let (bootstrap, neighbours) =
        (Bootstrap { qualifier, account, region }, vec![neighbour.to_owned()]);
    let bucket = Bucket { name: bootstrap.bucket(), url: "https://s3.example/bootstrap".into() };
    let package = package(files, &bundle, Some(&bucket))?;
    with_assets(package, files, &bundle, &Target { bootstrap, neighbours }, &UploadCache::default())
}

fn destinations(package: &Package) -> Vec<String> {
    package.assets.iter().map(|it| it.destination.to_string()).collect()
}

#[test]
fn the_template_is_sent_as_written_and_the_digest_binds_what_it_names() {
    let mut app = App::new();
    let package = app.package().unwrap();
    assert_eq!((inline(&package), package.macros.len()), (&*format!("{:#}", app.template), 0));
    assert_eq!(Vec::from_iter(package.children.keys()), ["Child"]);
    let [Upload { key, blob }] = &package.uploads[..] else { panic!("{:?}", package.uploads) };
    assert_eq!(*key, format!("{}.json", blob.digest.hex()));
    let expected =
        ["s3://cdk-q-assets-111-eu-west-1/c0de1.zip", "cdk-q-container-assets-111-eu-west-1:1mage"];
    assert_eq!(destinations(&package), expected);

    let mut digests = vec![package.digest];
    let edits: [fn(&mut App); 5] = [
        |app| drop(app.files.insert("out/code/index.js", "2".into())),
        |app| drop(app.files.insert("out/code/.hidden", Vec::new())),
        |app| {
            fs::set_permissions(app.path("out/code/.hidden"), PermissionsExt::from_mode(0o755))
                .unwrap()
        },
        |app| symlink("index.js", app.path("out/code/link.js")).unwrap(),
        |app| drop(app.files.insert("out/images/image.tar", Layout::of(&[b"other"]).0.tar())),
    ];
    for edit in edits {
        edit(&mut app);
        let digest = app.package().unwrap().digest;
        assert!(!digests.contains(&digest), "after {} edits", digests.len());
        digests.push(digest);
    }
    app.manifest["files"]["code"]["displayName"] = "Renamed".into();
    app.manifest["files"]["code"]["destinations"]["to"]["assumeRoleArn"] =
        "arn:aws:iam::111:role/cdk-a".into();
    assert_eq!(Some(app.package().unwrap().digest), digests.pop());

    app.files.insert("out/code/index.js", "3".into());
    let stale = app.package().unwrap().assets.remove(0);
    fs::write(app.path("out/code/index.js"), "4").unwrap();
    let error = stale.payload(&*working_tree(app.folder.path()).unwrap()).unwrap_err();
    assert!(error.to_string().contains("has changed since"), "{error}");
}

#[test]
fn a_manifest_that_reaches_beyond_its_assembly_or_its_bootstrap_is_refused() {
    let to = "/files/code/destinations/to";
    let image = "/dockerImages/image";
    for (holder, key, value, expected) in [
        (to, "bucketName", json!("theirs"), "is meant for the bucket `theirs`"),
        (to, "bucketName", json!("cdk-q-assets-222-eu-west-1"), "is meant for the bucket"),
        (to, "bucketName", json!("cdk-q-assets-111-eu-west-12"), "is meant for the bucket"),
        (to, "bucketName", json!(BUCKET.replace("-q-", "-other-")), "`cdk_qualifier`"),
        ("/files/unused/destinations/to", "bucketName", json!("theirs"), "is meant for the bucket"),
        (to, "region", json!("us-east-1"), "is meant for the region `us-east-1`"),
        (to, "assumeRoleArn", json!("arn:${AWS::Partition}:iam::222:role/a"), "the account `222`"),
        (to, "assumeRoleArn", json!("arn:aws:iam::${AWS::AccountId}:role/admin"), "the role `"),
        (
            &format!("{image}/destinations/to"),
            "repositoryName",
            json!(BUCKET),
            "for the repository",
        ),
        (&format!("{image}/destinations/to"), "imageTag", json!("a/b"), "may have only"),
        (to, "objectKey", json!("a/../b.zip"), "may have only"),
        (to, "objectKey", json!("a+b.zip"), "may have only"),
        (to, "objectKey", json!("stackgate/a.zip"), "among stackgate's own"),
        (to, "objectKey", json!("c0de1.jar"), "are both to be published"),
        (to, "objectKey", json!(["a"]), "`objectKey` is not text"),
        ("/files/code/source", "executable", json!(["sh"]), "is made by a command"),
        (&format!("{image}/source"), "executable", json!(["sh"]), "is made by a command"),
        ("/files/code/source", "path", json!("../../secret"), "is outside the assembly"),
        ("/files/code/source", "path", json!("/etc"), "is outside the assembly"),
        (&format!("{image}/source"), "directory", json!("../.."), "is outside the assembly"),
        ("/files/code/source", "path", json!("../gone"), "`out/gone` does not exist"),
        ("/files/code/source", "packaging", json!("tar"), "is not `file` or `zip`"),
        ("/files/code", "source", json!(1), "has no `source`"),
        ("", "files", json!([]), "`files` is not a map"),
    ] {
        let mut app = App::new();
        app.manifest.pointer_mut(holder).unwrap()[key] = value;
        app.assert_refused(expected);
    }
    for link in ["out/code/link", "out/stage/child.json", "out/images/image.tar"] {
        let mut app = App::new();
        app.files.remove(link);
        symlink("../../secret", app.path(link)).unwrap();
        app.assert_refused("leads outside the assembly");
    }
}

#[test]
fn a_nested_template_is_trusted_only_under_its_own_hash_at_a_fixed_url() {
    let mut app = App::new();
    app.files.insert("out/stage/child.json", CHILD.replace("SNS::Topic", "SQS::Queue").into());
    app.assert_refused("is not its hash");
    app.files.insert(
        "out/stage/child.json",
        format!("\u{feff}{}\r\n", CHILD.replace('\n', "\r\n")).into(),
    );
    assert_eq!(app.package().unwrap().uploads[0].key, key_of_json(CHILD));

    let key = key_of_json(CHILD);
    let plain = url(BUCKET, &key)["Fn::Sub"].clone();
    app.template["Parameters"] = json!({"Bucket": {"Type": "String", "Default": BUCKET}});
    let computed = json!({"Fn::Split": [",", "https://theirs.s3.amazonaws.com/t.json?"]});
    for elsewhere in [
        json!({"Fn::Join": ["", [{"Fn::Join": ["", computed]}, url(BUCKET, &key)]]}),
        url("theirs", &key),
        url("${Bucket}", &key),
        url(BUCKET, &format!("{key}?versionId=1")),
        json!({"Fn::Sub": [plain, {"AWS::AccountId": "222"}]}),
        json!({"Fn::Sub": format!("https://s3.eu-west-1.example.com/{BUCKET}/{key}")}),
        json!({"Fn::Sub": format!("https://s3.cn-north-1.amazonaws.com.cn/{BUCKET}/{key}")}),
        plain.clone(),
    ] {
        app.template["Resources"]["Child"]["Properties"]["TemplateURL"] = elsewhere.clone();
        let Package { children, macros, uploads, .. } = app.package().unwrap();
        assert_eq!((children.len(), uploads.len()), (0, 0), "{elsewhere}");
        assert_eq!(macros[0].0, REMOTE_TEMPLATES);
    }

    // In YAML, white space has a meaning.
    assert_eq!(published_text("a: b", &key_of_json("a:b")), None);
    let compact = r#"{"a b":["\" \\",1]}"#;
    let key = format!("{}.json", Digest::of_bytes(compact).hex());
    assert_eq!(published_text(r#"{ "a b": [ "\" \\" , 1 ] }"#, &key), Some(compact.into()));
}

#[test]
fn an_included_file_gets_a_key_of_stackgates_and_so_does_the_template_around_it() {
    let location = json!({"Fn::Sub": format!("s3://{BUCKET}/unchecked.yaml")});
    let call = json!({"Name": "AWS::Include", "Parameters": {"Location": location}});
    let child = json!({"Resources": {"Fn::Transform": call}}).to_string();
    let mut app = App::new();
    app.files.insert("out/stage/child.json", child.clone().into());
    app.files.insert("out/part.yaml", "A: {Type: AWS::SNS::Topic}".into());
    app.manifest["files"]["part"] = file_asset("../part.yaml", "file", "unchecked.yaml");
    app.manifest["files"]["child"] = file_asset("child.json", "file", &key_of_json(&child));
    app.template["Resources"]["Child"]["Properties"]["TemplateURL"] =
        url(BUCKET, &key_of_json(&child));
    let package = app.package().unwrap();
    let is_ours = |it: &Upload| it.key.starts_with(&format!("stackgate/{}", it.blob.digest.hex()));
    assert_eq!(Vec::from_iter(package.uploads.iter().map(is_ours)), [true, true]);
    assert_eq!((package.macros.len(), package.assets.len()), (0, 2));
}

#[test]
fn an_asset_that_another_stack_lists_is_published_for_the_stack_that_uses_it() {
    let mut app = App::new();
    let mut other = json!({"files": {"shared": file_asset("code", "zip", "5hared.zip")}});
    app.template["Outputs"]["Shared"] = json!({"Value": "5hared.zip"});
    app.files.insert("out/other.json", other.to_string().into());
    assert!(destinations(&app.package().unwrap())[0].ends_with("/5hared.zip"));

    other["files"]["shared"]["destinations"]["to"]["bucketName"] = "theirs".into();
    app.files.insert("out/other.json", other.to_string().into());
    assert_eq!(app.package().unwrap().assets.len(), 2);
}

#[test]
fn an_archive_must_hold_one_whole_image() {
    let (whole, digest) = Layout::of(&[b"one", b"two"]);
    let without = |at: usize| {
        let mut layout = whole.clone();
        layout.0.remove(at);
        layout.tar()
    };
    let mut altered = whole.clone();
    altered.0[0].1 = b"1ne".into();
    let mut both = Layout::default();
    let images = [both.image(&[b"one", b"two"]), both.image(&[b"other"])];
    for (archive, expected) in [
        (without(0), "it lacks the blob"),
        (without(3), "it holds 0 images"),
        (without(4), "it has no `index.json`"),
        (altered.tar(), "does not have that hash"),
        (both.clone().listing(&images).tar(), "it holds 2 images"),
        (whole.tar()[..513].to_vec(), "it is cut short"),
        (vec![0x1f; 2000], "it is no tar file"),
        (Vec::new(), "it has no `index.json`"),
    ] {
        let mut app = App::new();
        app.files.insert("out/images/image.tar", archive);
        app.assert_refused(expected);
    }

    // Docker's default puts an attestation beside the image, in an index of their own.
    let [image, mut attestation] = images;
    attestation["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    let index = both.blob(INDEX, json!({"manifests": [image, attestation]}).to_string());
    let mut app = App::new();
    app.files.insert("out/images/image.tar", both.listing(&[index.clone(), index]).tar());
    let AssetSource::Image(image) = &app.package().unwrap().assets[1].source else { panic!() };
    assert_eq!((image.digest.to_string(), image.blobs.len()), (digest, 3));
}

#[test]
fn the_earlier_zip_is_the_only_one_of_its_form_that_goes() {
    for (case, keys, expected) in [
        ("one", "[bucket/p/aaaaaaaa.zip, asset.aaaaaaaa]", Some("p/aaaaaaaa.zip")),
        ("one that stays beside it", "[p/aaaaaaaa.zip, p/cccccccc.zip]", Some("p/aaaaaaaa.zip")),
        ("two", "[p/aaaaaaaa.zip, p/dddddddd.zip]", None),
        ("another tool's", "[stackgate/aaaaaaaa.zip]", None),
    ] {
        let root = crate::template::Document::parse("t", keys.as_bytes()).unwrap().root;
        let found = earlier_key(&root, "p/bbbbbbbb.zip", |it| it == "p/cccccccc.zip");
        assert_eq!(found.as_deref(), expected, "{case}");
    }
}

#[test]
#[ignore = "needs STACKGATE_TEST_DATA"]
fn the_assets_of_a_real_assembly_are_all_found() {
    let stage = "extras.out/assembly-Prod";
    let paths = ["WebF45B1510.template", "WebF45B1510.assets", "Edge216B1454.assets"];
    let paths = paths.map(|name| format!("{stage}/Prod{name}.json"));
    let (folder, paths) =
        (testkit::tools::test_data("cdk-app"), paths.each_ref().map(String::as_str));
    for bootstrap in [["hnb659fds", "111111111111", "eu-west-1"], ["hnb659fds", "", ""]] {
        let package =
            package_of(&*working_tree(&folder).unwrap(), "extras.out", paths, bootstrap).unwrap();
        assert_eq!(
            (package.children.len(), package.uploads.len(), package.macros.len()),
            (1, 1, 0)
        );
        let sizes = package.assets.iter().map(|it| match &it.source {
            AssetSource::Folder(folder) => folder.contents.file_count(),
            _ => 0,
        });
        assert_eq!(Vec::from_iter(sizes), [5, 2, 0]);
    }
}
