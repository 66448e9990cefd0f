//! A CDK stack's code, images and nested templates, from the assembly to the bootstrap.

mod hosts;
mod images;
mod memory;
mod objects;

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testkit::aws::{Aws, Loose};
use testkit::cdk::{Assembly, BUCKET, Stack};
use testkit::cli::Project;
use testkit::github::Files;

pub const CONFIG: &str = "
version: 2
environments:
  prod: {}
components:
  shop: {cdk: cdk.out, stacks: [Api]}
";
const API: &str = "shop:Api";
const REPOSITORY: &str = "cdk-hnb659fds-container-assets-${AWS::AccountId}-${AWS::Region}";

fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An app of one stack. A file whose name ends in `.sh` is executable.
#[derive(Clone)]
pub struct App {
    stack: Stack,
    files: BTreeMap<String, Vec<u8>>,
    /// The key of its nested template.
    nested_key: String,
}

impl App {
    pub fn new() -> Self {
        Self { stack: Stack::new("Api"), files: BTreeMap::new(), nested_key: String::new() }
    }

    fn file_asset(&mut self, name: &str, path: &str, packaging: &str, key: &str) {
        self.stack.assets["files"][&key[..64]] = json!({
            "displayName": name,
            "source": {"path": path, "packaging": packaging},
            "destinations": {"here": {
                "bucketName": BUCKET,
                "objectKey": key,
                "assumeRoleArn": "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/cdk-hnb659fds-file-publishing-role",
            }},
        });
    }

    /// Adds a nested stack with a function. The key of its code is the hash of `version` alone.
    pub fn with_code(mut self, version: &str, code: &[(&str, &str)]) -> Self {
        let (folder, key) = (format!("asset.{}", hash(version)), format!("{}.zip", hash(version)));
        self.files
            .extend(code.iter().map(|(name, text)| (format!("{folder}/{name}"), (*text).into())));
        self.file_asset("Child/Handler/Code", &folder, "zip", &key);
        let child = json!({"Resources": {"Handler": {"Type": "AWS::Lambda::Function", "Properties": {
            "Code": {"S3Bucket": {"Fn::Sub": BUCKET}, "S3Key": key},
            "Description": "white  space \" stays",
            "Handler": "index.handler",
            "Role": {"Fn::Sub": "arn:aws:iam::${AWS::AccountId}:role/function"},
            "Runtime": "nodejs22.x",
        }}}});
        let key = format!("{}.json", hash(child.to_string()));
        self.files.insert("Child.nested.template.json".to_owned(), format!("{child:#}").into());
        self.file_asset("Child Template", "Child.nested.template.json", "file", &key);
        let [region, suffix] = ["AWS::Region", "AWS::URLSuffix"].map(|it| json!({"Ref": it}));
        let parts = json!(["https://s3.", region, ".", suffix, "/", {"Fn::Sub": BUCKET}, format!("/{key}")]);
        self.stack.template["Resources"]["Child"] = json!({
            "Type": "AWS::CloudFormation::Stack",
            "Properties": {"TemplateURL": {"Fn::Join": ["", parts]}},
        });
        Self { nested_key: key, ..self }
    }

    /// Adds an image whose tag is the hash of `version`, and its archive if it is built.
    pub fn with_image(mut self, version: &str, archive: Option<Vec<u8>>) -> Self {
        let tag = hash(version);
        self.stack.assets["dockerImages"][&tag] = json!({
            "displayName": "Worker",
            "source": {"directory": format!("asset.{tag}")},
            "destinations": {"here": {"repositoryName": REPOSITORY, "imageTag": tag}},
        });
        self.files.extend(archive.map(|bytes| (format!("images/{tag}.tar"), bytes)));
        let uri = json!({"Fn::Sub": format!("registry/{REPOSITORY}:{tag}")});
        let properties = json!({"Type": "String", "Value": uri});
        Self { stack: self.stack.resource("Image", "AWS::SSM::Parameter", properties), ..self }
    }

    /// Changes the manifest's entry for the code of this version.
    fn edit_asset(mut self, version: &str, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.stack.assets["files"][hash(version)]);
        self
    }

    fn all_files(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let assembly = Assembly::of([self.stack]).0.into_iter();
        assembly.map(|(path, text)| (path, text.into_bytes())).chain(self.files)
    }

    /// Writes it to `cdk.out`, in place of what is there.
    pub fn synth(&self, project: &Project) {
        let folder = project.path().join("cdk.out");
        drop(std::fs::remove_dir_all(&folder));
        for (path, bytes) in self.clone().all_files() {
            project.write(format!("cdk.out/{path}"), bytes);
            if path.ends_with(".sh") {
                std::fs::set_permissions(folder.join(path), PermissionsExt::from_mode(0o755))
                    .unwrap();
            }
        }
    }
}

impl From<App> for Files {
    fn from(app: App) -> Self {
        app.all_files().fold(Self::new(), |files, (path, bytes)| match path.ends_with(".sh") {
            true => files.executable(path, bytes),
            false => files.with(path, bytes),
        })
    }
}

/// A project whose `.gitignore` is like the one that `cdk init` writes, but lets `cdk.out` in.
async fn bootstrapped() -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.bootstrap_cdk().await;
    let project = Project::new([("stackgate.yml", CONFIG), (".gitignore", "*.js")]).on(&aws);
    (aws, project)
}

/// The keys of the zips and the tags of the images that stackgate has tried to publish.
fn published(aws: &Aws) -> Vec<String> {
    let name = |call: testkit::aws::Call| match call.action.as_str() {
        "PutObject" => {
            Some(call.parameters.text("Key").to_owned()).filter(|it| !it.ends_with(".json"))
        }
        "InitiateLayerUpload" => Some("a layer".to_owned()),
        "PutImage" => Some(call.parameters.text("imageTag").to_owned()),
        _ => None,
    };
    aws.calls().into_iter().filter_map(name).collect()
}

/// Each file of the published code of this version, as `MODE NAME TEXT`.
async fn unzipped(aws: &Aws, version: &str) -> Vec<String> {
    let bytes = aws.object(&aws.cdk_bucket(), &format!("{}.zip", hash(version))).await;
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes.expect("it is published"))).unwrap();
    Vec::from_iter((0..zip.len()).map(|index| {
        let (mut file, mut text) = (zip.by_index(index).unwrap(), String::new());
        file.read_to_string(&mut text).unwrap();
        format!("{:o} {} {text}", file.unix_mode().unwrap() & 0o777, file.name())
    }))
}
