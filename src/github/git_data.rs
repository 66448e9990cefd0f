//! Refs, commits and files, through the API rather than a clone. A ref is named without `refs/`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::json;

use super::api::Result;
use super::{Client, encode};
use crate::model::CommitSha;

const MOVE_REFS: &str =
    "mutation($input: UpdateRefsInput!) { updateRefs(input: $input) { clientMutationId } }";

#[derive(Deserialize)]
struct GitObject {
    sha: String,
    #[serde(default)]
    path: String,
}

impl Client {
    /// Finds the commit that a ref points at, if there is such a ref.
    pub async fn ref_target(&self, name: &str) -> Result<Option<CommitSha>> {
        #[derive(Deserialize)]
        struct GitRef {
            object: GitObject,
        }

        let route = self.route(format!("/git/ref/{}", encode(name)));
        Ok(self.api.find::<GitRef>(&route).await?.map(|found| found.object.sha.into()))
    }

    /// Makes a ref. It fails if there is one of that name.
    pub async fn create_ref(&self, name: &str, commit: &CommitSha) -> Result<()> {
        let body = json!({"ref": format!("refs/{name}"), "sha": commit});
        self.api.post_until_stored(&self.route("/git/refs"), &body).await
    }

    /// Moves a ref, and fails unless it is at `from`. The REST API cannot do that: it takes no old
    /// commit, and checks for a fast-forward only under `refs/heads/`. A lost race gives an error
    /// that does not say so, so read the ref after any.
    pub async fn move_ref(
        &self,
        name: &str,
        from: &CommitSha,
        to: &CommitSha,
    ) -> anyhow::Result<()> {
        let update = json!({"name": format!("refs/{name}"), "beforeOid": from, "afterOid": to});
        let input = json!({
            "repositoryId": self.recent_repository().await?.node_id,
            "refUpdates": [update],
        });
        let answer = self.graphql(MOVE_REFS, json!({"input": input})).await?;
        if let Some(error) = answer.errors.into_iter().next() {
            return Err(error.into_error("the request to move a ref").into());
        }
        anyhow::ensure!(answer.data["updateRefs"].is_object(), "GitHub did not move the ref");
        Ok(())
    }

    /// Reads a file in a commit's top folder, if it is there.
    pub async fn read_file(
        &self,
        commit: &CommitSha,
        name: &str,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        #[derive(Deserialize)]
        struct GitTree {
            tree: Vec<GitObject>,
        }
        #[derive(Deserialize)]
        struct GitBlob {
            content: String,
        }

        let GitTree { tree } = self.api.get(&self.route(format!("/git/trees/{commit}"))).await?;
        let Some(file) = tree.iter().find(|entry| entry.path == name) else { return Ok(None) };
        let blob: GitBlob = self.api.get(&self.route(format!("/git/blobs/{}", file.sha))).await?;
        Ok(Some(BASE64_STANDARD.decode(blob.content.replace('\n', ""))?))
    }

    /// Makes a commit that holds one file and nothing else.
    pub async fn commit_file(
        &self,
        parent: Option<&CommitSha>,
        name: &str,
        content: &str,
    ) -> Result<CommitSha> {
        let tree =
            json!({"tree": [{"path": name, "mode": "100644", "type": "blob", "content": content}]});
        let tree: GitObject = self.api.post_again(&self.route("/git/trees"), &tree).await?;
        let commit = json!({"message": "Update", "tree": tree.sha, "parents": parent.as_slice()});
        let commit: GitObject = self.api.post_again(&self.route("/git/commits"), &commit).await?;
        Ok(commit.sha.into())
    }
}
