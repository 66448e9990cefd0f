//! Git's smart HTTP protocol, for fetching only, through `git http-backend`.

use super::Hub;
use super::auth::Caller;
use super::call::{Answer, OrNotFound, Reply};
use super::git::{git_in, run};
use super::server::Incoming;

pub(super) fn serve(hub: &Hub, incoming: &Incoming) -> Answer {
    let uri = &incoming.head.uri;
    let (name, service) = uri.path()[1..].split_once(".git/").or_not_found()?;
    let repo = admit(hub, incoming, name)?;
    let mut backend = git_in(hub.folder.path());
    backend
        .arg("http-backend")
        .env_remove("GIT_DIR")
        .env("GIT_PROJECT_ROOT", hub.folder.path())
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("PATH_INFO", format!("/{repo}.git/{service}"))
        .env("REQUEST_METHOD", incoming.head.method.as_str())
        .env("QUERY_STRING", uri.query().unwrap_or_default());
    for (variable, header) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        backend.envs(incoming.header(header).map(|value| (variable, value)));
    }
    cgi_reply(run(&mut backend, &incoming.body)?)
}

fn admit(hub: &Hub, incoming: &Incoming, name: &str) -> Result<String, Reply> {
    let state = hub.state();
    let Ok(Caller::Token(grant)) = state.authenticate(incoming.header("authorization")) else {
        return Err(Reply::error(401, "Invalid username or token")
            .header("www-authenticate", "Basic realm=\"GitHub\""));
    };
    if let Some(repo) = state.renamed_from(name) {
        let target = incoming.head.uri.to_string().replacen(name, repo.full_name(), 1);
        let moved = Reply::error(301, "Moved Permanently");
        return Err(moved.header("location", format!("{}{target}", state.web_url)));
    }
    state
        .find_repo(name)
        .filter(|repo| grant.repos.contains(repo) && grant.allows("contents", false))
        .or_not_found()
}

fn cgi_reply(mut output: Vec<u8>) -> Answer {
    let blank_line = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").or_not_found()?;
    let mut reply = Reply::raw(output.split_off(blank_line + 4));
    for (name, value) in
        String::from_utf8_lossy(&output).lines().filter_map(|line| line.split_once(": "))
    {
        match name {
            "Status" => {
                reply.status =
                    value.split(' ').next().and_then(|code| code.parse().ok()).unwrap_or(500)
            }
            _ => reply = reply.header(name, value),
        }
    }
    Ok(reply)
}
