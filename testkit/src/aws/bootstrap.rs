//! What `cdk bootstrap` leaves in an account and region, but for its roles.

use serde_json::json;

use super::{Aws, REGION};

const ENCRYPTION: &str = "<ServerSideEncryptionConfiguration><Rule>\
    <ApplyServerSideEncryptionByDefault><SSEAlgorithm>aws:kms</SSEAlgorithm></ApplyServerSideEncryptionByDefault>\
    </Rule></ServerSideEncryptionConfiguration>";

impl Aws {
    pub fn cdk_bucket(&self) -> String {
        format!("cdk-hnb659fds-assets-{}-{}", self.account(), self.region())
    }

    pub fn cdk_repository(&self) -> String {
        format!("cdk-hnb659fds-container-assets-{}-{}", self.account(), self.region())
    }

    /// Makes the default bootstrap's bucket, repository and version parameter.
    pub async fn bootstrap_cdk(&self) {
        let place = match self.region() {
            REGION => String::new(),
            other => format!(
                "<CreateBucketConfiguration><LocationConstraint>{other}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        self.put_object(&self.cdk_bucket(), "", place).await;
        self.put_object(&self.cdk_bucket(), "?encryption", ENCRYPTION).await;
        let request =
            json!({"repositoryName": self.cdk_repository(), "imageTagMutability": "IMMUTABLE"});
        self.cloud
            .emulate_ecr(&self.place, "CreateRepository", request)
            .await
            .expect("a repository");
        self.put_parameter(crate::cdk::BOOTSTRAP_VERSION, "34").await;
    }

    /// Makes a bucket another account's, which lets anyone read and write it.
    pub fn give_away_bucket(&self, bucket: &str) {
        self.cloud.script().foreign_buckets.push(bucket.to_owned());
    }
}
