//! What a template that CDK wrote says besides its resources.

use std::collections::BTreeMap;

use super::{Field, NameMap, Node, Resource, Template, Value};
use crate::catalog::cdk::{ASSET_KEY, BOOTSTRAP_PARAMETER, EXPORT_WRITER, PATH_KEY, is_own_key};

/// The hex digits of an asset's hash.
const HASH_DIGITS: usize = 64;

impl Template {
    /// The SSM parameter with the bootstrap's version, if only the template's `Rules` use it.
    pub fn bootstrap_version(&self) -> Option<&str> {
        let declared = self.parameters().get(BOOTSTRAP_PARAMETER).filter(|it| it.is_ssm())?;
        let path = declared.default.as_deref().filter(|it| it.starts_with("/cdk-bootstrap/"))?;
        let is_other = |it: &&Field| !["Parameters", "Rules"].contains(&it.key.as_str());
        let mut others = self.root().fields().iter().filter(is_other);
        let uses = |it: &Field| has_text(&it.value, |text| text.contains(BOOTSTRAP_PARAMETER));
        (!others.any(uses)).then_some(path)
    }

    /// The construct path of a resource, such as `Data/Orders/Resource`.
    pub fn construct_path(&self, logical_id: &str) -> Option<&str> {
        self.root().get("Resources")?.get(logical_id)?.get("Metadata")?.get(PATH_KEY)?.text()
    }

    /// Finds a resource or an output that uses one of CDK's assets. One that only names the bootstrap's
    /// bucket, as a policy does, is not such.
    pub(super) fn find_asset_user(&self) -> Option<&Field> {
        let is_store = |text: &str| text.contains("cdk-") && text.contains("-assets-");
        let has_hash = |text: &str| {
            text.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() == HASH_DIGITS)
        };
        let uses_asset = |Field { value, .. }: &&Field| {
            let Some(body) = value.get("Properties").or(value.get("Value")) else { return false };
            match has_text(body, is_store) {
                true => has_text(body, |text| has_hash(text) || text.ends_with(".zip")),
                // `sam build` keeps the key, and puts a local path with the hash in the bucket's place.
                false => {
                    value.get("Metadata").is_some_and(|it| it.get(ASSET_KEY).is_some())
                        && has_text(body, |text| has_hash(text) && !text.contains("asset."))
                }
            }
        };
        self.root()
            .section("Resources")
            .iter()
            .chain(self.root().section("Outputs"))
            .find(uses_asset)
    }
}

fn has_text(node: &Node, test: impl Fn(&str) -> bool) -> bool {
    let mut found = false;
    node.walk(&mut |it| found = found || it.text().is_some_and(&test));
    found
}

impl Resource {
    /// The region that it writes SSM parameters in, and their values by name, if it is the writer of a
    /// strong reference across regions.
    pub fn cross_region_exports(&self) -> Option<(&str, &NameMap<Value>)> {
        let writer =
            self.property("WriterProps").filter(|_| self.resource_type == EXPORT_WRITER)?;
        let Value::Map(exports) = writer.get("exports")? else { return None };
        Some((writer.get("region")?.text()?, exports))
    }

    /// Its `Metadata` without CDK's own keys. Returns `None` where that is not a plain map.
    pub fn authored_metadata(&self) -> Option<BTreeMap<&String, &Value>> {
        let is_own =
            |key: &str, value: &Value| is_own_key(key) && value.is_known() && !value.is_secret();
        match self.attribute("Metadata") {
            None => Some(BTreeMap::new()),
            Some(Value::Map(all)) => {
                Some(all.iter().filter(|(key, it)| !is_own(key, it)).collect())
            }
            Some(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Template {
        Template::parse("t.yaml", text.replace("HASH", &"a1".repeat(32)).as_bytes()).unwrap()
    }

    #[test]
    fn an_asset_is_told_from_a_mention_of_its_bucket() {
        let asset = "Metadata: {'aws:asset:path': asset.HASH}";
        for (resource, expected) in [
            ("Properties: {Code: {S3Bucket: cdk-q-assets-1-r, S3Key: abc.zip}}", true),
            (
                "Properties: {TemplateURL: !Sub 'https://s3/cdk-q-assets-${AWS::Region}/HASH.json'}",
                true,
            ),
            ("Properties: {Image: 1.dkr.ecr/cdk-q-container-assets-1-r:HASH}", true),
            (&format!("Properties: {{Code: {{S3Bucket: own, S3Key: HASH.zip}}}}, {asset}"), true),
            (&format!("Properties: {{Code: ../asset.HASH}}, {asset}"), false),
            ("Properties: {Resource: 'arn:aws:s3:::cdk-q-assets-1-r/*'}", false),
            ("Properties: {Code: {S3Bucket: own, S3Key: HASH.zip}}", false),
        ] {
            let template = parse(&format!("Resources: {{It: {{Type: A::B::C, {resource}}}}}"));
            assert_eq!(template.asset_user().is_some(), expected, "{resource}");
        }
    }

    #[test]
    fn the_bootstrap_version_is_set_aside_only_while_no_resource_reads_it() {
        let with = |default: &str, name: &str| {
            parse(&format!(
                "Parameters: {{BootstrapVersion: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: {default}}}}}
Rules: {{Check: {{Assertions: [{{Assert: !Ref BootstrapVersion}}]}}}}
Resources: {{It: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: {name}}}}}}}"
            ))
        };
        let path = "/cdk-bootstrap/q/version";
        assert_eq!(with(path, "plain").bootstrap_version(), Some(path));
        assert_eq!(with(path, "!Sub 'v${BootstrapVersion}'").bootstrap_version(), None);
        assert_eq!(with("/app/size", "plain").bootstrap_version(), None);
    }
}
