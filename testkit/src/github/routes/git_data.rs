//! The git database: refs, blobs, trees and commits.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::git::TreeEntry;
use crate::github::state::State;

fn ref_json(state: &State, call: &Call, name: &str) -> Result<Value, Reply> {
    let (git, url) = (&state.repo(&call.repo).git, call.url.as_str());
    let sha = git.refs().get(name).or_not_found()?;
    let kind = if name.starts_with("refs/heads/") {
        "commit".to_owned()
    } else {
        git.text(&["cat-file", "-t", sha])?
    };
    let object = json!({"type": kind, "sha": sha, "url": url});
    Ok(json!({"ref": name, "node_id": name, "url": url, "object": object}))
}

fn named_ref(call: &Call) -> String {
    format!("refs/{}", call.param("ref"))
}

pub fn reference(state: &mut State, call: &Call) -> Answer {
    ref_json(state, call, &named_ref(call)).map(Reply::ok)
}

pub fn matching_refs(state: &mut State, call: &Call) -> Answer {
    let prefix = named_ref(call);
    let names = state.repo(&call.repo).git.refs().keys().filter(|name| name.starts_with(&prefix));
    Ok(Reply::ok(names.map(|name| ref_json(state, call, name)).collect::<Result<_, _>>()?))
}

pub fn create_ref(state: &mut State, call: &Call) -> Answer {
    let (git, name) = (&mut state.repo_mut(&call.repo).git, call.required("ref")?);
    if !name.starts_with("refs/") || name.matches('/').count() < 2 || name.starts_with("refs/pull/")
    {
        return Err(Reply::invalid(format!("{name} is not a valid ref name.")));
    }
    if git.refs().contains_key(name) {
        return Err(Reply::invalid("Reference already exists"));
    }
    git.set_ref(name, call.required("sha")?)?;
    ref_json(state, call, name).map(Reply::created)
}

pub fn update_ref(state: &mut State, call: &Call) -> Answer {
    let (git, name, sha) =
        (&mut state.repo_mut(&call.repo).git, named_ref(call), call.required("sha")?);
    let before = git.refs().get(&name).ok_or_else(|| Reply::invalid("Reference does not exist"))?;
    // GitHub checks this for branches alone.
    let is_checked = call.body["force"] != true && name.starts_with("refs/heads/");
    if is_checked && git.merge_base(before, sha).as_ref() != Some(before) {
        return Err(Reply::invalid("Update is not a fast forward"));
    }
    match name.strip_prefix("refs/heads/") {
        Some(branch) => state.move_branch(&call.repo, branch, sha, call.login())?,
        None => git.set_ref(&name, sha)?,
    }
    ref_json(state, call, &name).map(Reply::ok)
}

pub fn delete_ref(state: &mut State, call: &Call) -> Answer {
    let (git, name) = (&mut state.repo_mut(&call.repo).git, named_ref(call));
    git.refs().get(&name).ok_or_else(|| Reply::invalid("Reference does not exist"))?;
    git.delete_ref(&name)?;
    Ok(Reply::no_content())
}

pub fn blob(state: &mut State, call: &Call) -> Answer {
    let sha = call.param("file_sha");
    let bytes = state.repo(&call.repo).git.read_blob(sha).or_not_found()?;
    if call.accept.contains("raw") {
        return Ok(Reply::raw(bytes));
    }
    // GitHub breaks its base64 into lines of 60.
    let content: String =
        bytes.chunks(45).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    Ok(Reply::ok(json!({
        "sha": sha, "node_id": sha, "url": call.url.as_str(),
        "size": bytes.len(), "encoding": "base64", "content": content,
    })))
}

pub fn create_blob(state: &mut State, call: &Call) -> Answer {
    let content = call.required("content")?;
    let bytes = match call.field("encoding") {
        Some("base64") => BASE64_STANDARD.decode(content).map_err(Reply::invalid)?,
        _ => content.into(),
    };
    let sha = state.repo(&call.repo).git.write_blob(&bytes)?;
    Ok(Reply::created(json!({"url": format!("{}/{sha}", call.url), "sha": sha})))
}

fn tree_json(state: &State, call: &Call, name: &str) -> Result<Value, Reply> {
    let git = &state.repo(&call.repo).git;
    let entries = git.read_tree(name, call.query("recursive").is_some()).or_not_found()?;
    let shape = |TreeEntry { mode, kind, sha, path }| json!({"path": path, "mode": mode, "type": kind, "sha": sha});
    let entries: Value = entries.into_iter().map(shape).collect();
    Ok(json!({"sha": name, "url": call.url.as_str(), "truncated": false, "tree": entries}))
}

pub fn tree(state: &mut State, call: &Call) -> Answer {
    tree_json(state, call, call.param("tree_sha")).map(Reply::ok)
}

pub fn create_tree(state: &mut State, call: &Call) -> Answer {
    let git = &state.repo(&call.repo).git;
    let entries = call.body["tree"].as_array().filter(|entries| !entries.is_empty());
    let mut records = String::new();
    for entry in entries.ok_or_else(|| Reply::invalid("Invalid tree info"))? {
        let field = |name: &str| entry[name].as_str();
        let (Some(path), Some(mode)) = (field("path"), field("mode")) else {
            return Err(Reply::invalid("Must supply a valid tree.path and tree.mode"));
        };
        let (mode, sha) = match (field("content"), field("sha")) {
            (Some(content), _) => (mode, git.write_blob(content.as_bytes())?),
            (None, Some(sha)) => (mode, sha.to_owned()),
            (None, None) => ("0", "0".repeat(40)),
        };
        write!(records, "{mode} {sha}\t{path}\0").map_err(Reply::invalid)?;
    }
    let sha = git.write_tree(call.field("base_tree"), &records)?;
    tree_json(state, call, &sha).map(Reply::created)
}

pub fn commit(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    Ok(Reply::ok(
        state
            .git_commit_json(repo, &repo.git.read_commit(call.param("commit_sha")).or_not_found()?),
    ))
}

pub fn create_commit(state: &mut State, call: &Call) -> Answer {
    let repo = state.repo(&call.repo);
    let parents: Vec<_> =
        call.body["parents"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let sha = repo.git.commit_tree(call.required("tree")?, &parents, call.required("message")?)?;
    Ok(Reply::created(state.git_commit_json(repo, &repo.git.read_commit(&sha)?)))
}
