//! Small cloud assemblies, laid out as `cdk synth` writes them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::github::Files;

/// The SSM parameter that `cdk bootstrap` writes, and that every stack reads.
pub const BOOTSTRAP_VERSION: &str = "/cdk-bootstrap/hnb659fds/version";
/// The bootstrap's bucket, as a template or an asset manifest spells it.
pub const BUCKET: &str = "cdk-hnb659fds-assets-${AWS::AccountId}-${AWS::Region}";

const VERSION: &str = "55.0.0";

/// One stack of an app.
#[derive(Clone)]
pub struct Stack {
    /// Its construct path: `Api`, or `Prod/Api` in a stage.
    path: String,
    pub template: Value,
    /// Its entry in the manifest.
    pub artifact: Value,
    /// Its asset manifest.
    pub assets: Value,
    metadata: Vec<Value>,
    /// Its assets' files, from the assembly's root.
    files: BTreeMap<String, String>,
}

impl Stack {
    /// A stack with no resources of its own, for any account and region. In a stage, `Prod/Api` is
    /// called `Prod-Api`.
    pub fn new(path: &str) -> Self {
        let id = id_of(path);
        let role = |kind: &str| {
            format!(
                "arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:role/cdk-hnb659fds-{kind}-role-${{AWS::AccountId}}-${{AWS::Region}}"
            )
        };
        let artifact = json!({
            "type": "aws:cloudformation:stack",
            "environment": "aws://unknown-account/unknown-region",
            "displayName": path,
            "dependencies": [format!("{id}.assets")],
            "additionalMetadataFile": format!("{id}.metadata.json"),
            "properties": {
                "templateFile": format!("{id}.template.json"),
                "terminationProtection": false,
                "assumeRoleArn": role("deploy"),
                "cloudFormationExecutionRoleArn": role("cfn-exec"),
            },
        });
        let too_old =
            json!({"Fn::Contains": [["1", "2", "3", "4", "5"], {"Ref": "BootstrapVersion"}]});
        let template = json!({
            "Resources": {},
            "Parameters": {"BootstrapVersion": {
                "Type": "AWS::SSM::Parameter::Value<String>",
                "Default": BOOTSTRAP_VERSION,
                "Description": "Version of the CDK Bootstrap resources in this environment. [cdk:skip]",
            }},
            "Rules": {"CheckBootstrapVersion": {"Assertions": [{"Assert": {"Fn::Not": [too_old]}}]}},
        });
        let assets = json!({"version": VERSION, "files": {}, "dockerImages": {}});
        let (metadata, files) = Default::default();
        let stack = Self { path: path.to_owned(), template, artifact, assets, metadata, files };
        let stack = stack.analytics("v2:deflate64:one");
        if path.contains('/') { stack.named(&path.replace('/', "-")) } else { stack }
    }

    pub fn named(self, name: &str) -> Self {
        self.property("stackName", json!(name))
    }

    pub fn env(mut self, account: &str, region: &str) -> Self {
        self.artifact["environment"] = json!(format!("aws://{account}/{region}"));
        self
    }

    /// Sets one of its `properties` in the manifest, such as `tags`.
    pub fn property(mut self, key: &str, value: Value) -> Self {
        self.artifact["properties"][key] = value;
        self
    }

    /// Makes it depend on the stack at this construct path.
    pub fn after(mut self, path: &str) -> Self {
        self.artifact["dependencies"].as_array_mut().expect("a list").push(json!(id_of(path)));
        self
    }

    /// Adds the resource of a construct, such as `Jobs`. Its logical id is [`logical_id`].
    pub fn resource(mut self, construct: &str, kind: &str, properties: Value) -> Self {
        let path = format!("{}/{construct}/Resource", self.path);
        self.template["Resources"][logical_id(construct)] =
            json!({"Type": kind, "Properties": properties, "Metadata": {"aws:cdk:path": path}});
        self
    }

    /// Adds an entry such as `{"Value": …, "Export": …}` to `Outputs`.
    pub fn output(mut self, name: &str, output: Value) -> Self {
        self.template["Outputs"][name] = output;
        self
    }

    /// Sets what CDK reports of its own use, which moves with each release of CDK or Node.
    pub fn analytics(mut self, text: &str) -> Self {
        self.template["Resources"]["CDKMetadata"] = json!({
            "Type": "AWS::CDK::Metadata",
            "Properties": {"Analytics": text},
            "Metadata": {"aws:cdk:path": format!("{}/CDKMetadata/Default", self.path)},
        });
        self
    }

    /// Adds an `error` or a `warning`.
    pub fn annotated(mut self, level: &str, text: &str) -> Self {
        self.metadata.push(json!({"type": format!("aws:cdk:{level}"), "data": text, "trace": []}));
        self
    }

    /// Adds a function whose code is a folder with this `index.js`.
    pub fn function(mut self, construct: &str, code: &str, variables: Value) -> Self {
        let hash = hex::encode(Sha256::digest(code));
        let folder = format!("{}asset.{hash}", if self.path.contains('/') { "../" } else { "" });
        self.files.insert(format!("asset.{hash}/index.js"), code.to_owned());
        self.add_asset(&hash, "zip", json!({"path": folder, "packaging": "zip"}));
        let properties = json!({
            "Code": {"S3Bucket": {"Fn::Sub": BUCKET}, "S3Key": format!("{hash}.zip")},
            "Environment": {"Variables": variables},
            "Handler": "index.handler",
            "Role": {"Fn::Sub": "arn:aws:iam::${AWS::AccountId}:role/function"},
            "Runtime": "nodejs22.x",
        });
        self = self.resource(construct, "AWS::Lambda::Function", properties);
        let metadata = &mut self.template["Resources"][logical_id(construct)]["Metadata"];
        (metadata["aws:asset:path"], metadata["aws:asset:property"]) =
            (json!(folder), json!("Code"));
        self
    }

    fn add_asset(&mut self, hash: &str, extension: &str, source: Value) {
        let destination = json!({"bucketName": BUCKET, "objectKey": format!("{hash}.{extension}")});
        self.assets["files"][hash] = json!({"source": source, "destinations": {"current_account-current_region": destination}});
    }
}

/// The logical id of a construct's resource: its path's letters, and a hash.
pub fn logical_id(construct: &str) -> String {
    let hash = hex::encode_upper(&Sha256::digest(construct)[..4]);
    format!("{}{hash}", construct.replace('/', ""))
}

fn id_of(path: &str) -> String {
    if path.contains('/') { logical_id(path) } else { path.to_owned() }
}

/// The files of an assembly, by their paths inside it.
pub struct Assembly(pub BTreeMap<String, String>);

impl Assembly {
    pub fn of(stacks: impl IntoIterator<Item = Stack>) -> Self {
        let mut files = BTreeMap::new();
        let mut manifests = BTreeMap::<String, Map<String, Value>>::new();
        manifests
            .entry(String::new())
            .or_default()
            .insert("Tree".into(), json!({"type": "cdk:tree"}));
        for mut stack in stacks {
            let (id, mut folder) = (id_of(&stack.path), String::new());
            if let Some((stage, _)) = stack.path.split_once('/') {
                let name = format!("assembly-{stage}");
                folder = format!("{name}/");
                let properties = json!({"directoryName": name, "displayName": stage});
                let artifact = json!({"type": "cdk:cloud-assembly", "properties": properties});
                manifests.entry(String::new()).or_default().insert(name, artifact);
            }
            let (template, file) = (format!("{:#}", stack.template), format!("{id}.template.json"));
            let hash = hex::encode(Sha256::digest(&template));
            stack.add_asset(&hash, "json", json!({"path": file, "packaging": "file"}));
            let metadata = json!({format!("/{}", stack.path): stack.metadata});
            files.insert(format!("{folder}{file}"), template);
            files.insert(format!("{folder}{id}.assets.json"), format!("{:#}", stack.assets));
            files.insert(format!("{folder}{id}.metadata.json"), format!("{metadata:#}"));
            files.extend(stack.files);
            let assets = json!({"type": "cdk:asset-manifest", "properties": {"file": format!("{id}.assets.json")}});
            let artifacts = [(format!("{id}.assets"), assets), (id, stack.artifact)];
            manifests.entry(folder).or_default().extend(artifacts);
        }
        for (folder, artifacts) in manifests {
            let manifest = json!({"version": VERSION, "artifacts": artifacts});
            files.insert(format!("{folder}manifest.json"), format!("{manifest:#}"));
            files.insert(format!("{folder}cdk.out"), json!({"version": VERSION}).to_string());
        }
        Self(files)
    }

    /// Changes one of its JSON files.
    pub fn edit(mut self, path: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut value = serde_json::from_str(&self.0[path]).expect("JSON");
        change(&mut value);
        self.0.insert(path.to_owned(), format!("{value:#}"));
        self
    }

    /// Its files as they are in a folder, such as `cdk.out`.
    pub fn under(&self, folder: &str) -> Vec<(String, String)> {
        self.0.iter().map(|(path, text)| (format!("{folder}/{path}"), text.clone())).collect()
    }
}

/// What a build uploads.
impl From<Assembly> for Files {
    fn from(assembly: Assembly) -> Self {
        assembly.0.into_iter().collect()
    }
}
