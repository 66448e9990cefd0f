//! The routes, under the names and paths of GitHub's OpenAPI description.

mod app;
mod browser;
mod checks;
mod git_data;
mod graphql;
mod issues;
mod repos;

use std::collections::BTreeMap;

use url::form_urlencoded;

use super::call::{Answer, Call};
use super::state::State;
use super::{builds, suites};

pub(super) struct Route {
    pub operation: &'static str,
    method: &'static str,
    path: &'static str,
    pub needs: Needs,
    pub handler: fn(&mut State, &Call) -> Answer,
}

#[derive(Clone, Copy)]
pub(super) enum Needs {
    /// A page of the web site, outside the API.
    Browser,
    Nothing,
    /// The App's JWT.
    App,
    /// A token with one of these permissions, if any are named. Only `GET` does with `read`.
    Token(&'static [&'static str]),
}

const TOKEN: Needs = Needs::Token(&[]);
const CONTENTS: Needs = Needs::Token(&["contents"]);
const PULLS: Needs = Needs::Token(&["pull_requests"]);
const ISSUES: Needs = Needs::Token(&["issues"]);
const COMMENTS: Needs = Needs::Token(&["issues", "pull_requests"]);
const STATUSES: Needs = Needs::Token(&["statuses"]);
const CHECKS: Needs = Needs::Token(&["checks"]);
const ACTIONS: Needs = Needs::Token(&["actions"]);
const MEMBERS: Needs = Needs::Token(&["members"]);

macro_rules! routes {
    ($($operation:literal $method:ident $path:literal $needs:expr => $handler:path;)*) => {
        &[$(Route { operation: $operation, method: stringify!($method), path: $path, needs: $needs, handler: $handler }),*]
    };
}

/// The first match wins, so a path that ends in a name with slashes comes after its longer kin.
static ROUTES: &[Route] = routes! {
    "apps/get-authenticated" GET "/app" Needs::App => app::get;
    "apps/get-webhook-config-for-app" GET "/app/hook/config" Needs::App => app::hook_config;
    "apps/list-installations" GET "/app/installations" Needs::App => app::installations;
    "apps/get-repo-installation" GET "/repos/{owner}/{repo}/installation" Needs::App => app::repo_installation;
    "apps/create-installation-access-token" POST "/app/installations/{installation_id}/access_tokens" Needs::App => app::token;
    "apps/list-repos-accessible-to-installation" GET "/installation/repositories" TOKEN => app::repositories;
    "apps/list-webhook-deliveries" GET "/app/hook/deliveries" Needs::App => app::deliveries;
    "apps/get-webhook-delivery" GET "/app/hook/deliveries/{delivery_id}" Needs::App => app::delivery;
    "apps/redeliver-webhook-delivery" POST "/app/hook/deliveries/{delivery_id}/attempts" Needs::App => app::redeliver;
    "apps/create-from-manifest" POST "/app-manifests/{code}/conversions" Needs::Nothing => browser::convert_manifest;
    "apps/list-installations-for-authenticated-user" GET "/user/installations" TOKEN => app::user_installations;
    "apps/list-installation-repos-for-authenticated-user" GET "/user/installations/{installation_id}/repositories" TOKEN => app::user_repositories;
    "users/get-authenticated" GET "/user" TOKEN => app::user;
    "users/get-by-username" GET "/users/{username}" Needs::Nothing => app::user_by_login;
    "users/get-by-id" GET "/user/{account_id}" TOKEN => app::user_by_id;
    "teams/get-by-name" GET "/orgs/{org}/teams/{team_slug}" MEMBERS => repos::team;
    "teams/get-membership-for-user-in-org" GET "/orgs/{org}/teams/{team_slug}/memberships/{username}" MEMBERS => repos::membership;

    "repos/get" GET "/repos/{owner}/{repo}" TOKEN => repos::get;
    "repos/get-collaborator-permission-level" GET "/repos/{owner}/{repo}/collaborators/{username}/permission" TOKEN => repos::permission;
    "repos/list-activities" GET "/repos/{owner}/{repo}/activity" CONTENTS => repos::activity;
    "repos/get-branch" GET "/repos/{owner}/{repo}/branches/{branch}" CONTENTS => repos::branch;
    "repos/compare-commits-with-basehead" GET "/repos/{owner}/{repo}/compare/{basehead}" CONTENTS => repos::compare;
    "repos/list-pull-requests-associated-with-commit" GET "/repos/{owner}/{repo}/commits/{commit_sha}/pulls" PULLS => repos::pulls_of_commit;
    "pulls/list" GET "/repos/{owner}/{repo}/pulls" PULLS => repos::pulls;
    "pulls/get" GET "/repos/{owner}/{repo}/pulls/{pull_number}" PULLS => repos::pull;
    "pulls/list-reviews" GET "/repos/{owner}/{repo}/pulls/{pull_number}/reviews" PULLS => repos::reviews;

    "issues/get-comment" GET "/repos/{owner}/{repo}/issues/comments/{comment_id}" COMMENTS => issues::comment;
    "issues/update-comment" PATCH "/repos/{owner}/{repo}/issues/comments/{comment_id}" COMMENTS => issues::edit_comment;
    "issues/delete-comment" DELETE "/repos/{owner}/{repo}/issues/comments/{comment_id}" COMMENTS => issues::delete_comment;
    "reactions/create-for-issue-comment" POST "/repos/{owner}/{repo}/issues/comments/{comment_id}/reactions" COMMENTS => issues::react;
    "issues/list-comments" GET "/repos/{owner}/{repo}/issues/{issue_number}/comments" COMMENTS => issues::comments;
    "issues/create-comment" POST "/repos/{owner}/{repo}/issues/{issue_number}/comments" COMMENTS => issues::add_comment;
    "issues/list-events" GET "/repos/{owner}/{repo}/issues/{issue_number}/events" COMMENTS => repos::dismissals;
    "issues/list-for-repo" GET "/repos/{owner}/{repo}/issues" ISSUES => issues::list;
    "issues/get" GET "/repos/{owner}/{repo}/issues/{issue_number}" COMMENTS => issues::get;
    "issues/create" POST "/repos/{owner}/{repo}/issues" ISSUES => issues::create;
    "issues/update" PATCH "/repos/{owner}/{repo}/issues/{issue_number}" ISSUES => issues::update;

    "repos/create-commit-status" POST "/repos/{owner}/{repo}/statuses/{sha}" STATUSES => checks::set_status;
    "repos/list-commit-statuses-for-ref" GET "/repos/{owner}/{repo}/commits/{ref}/statuses" STATUSES => checks::statuses;
    "checks/create" POST "/repos/{owner}/{repo}/check-runs" CHECKS => checks::create_run;
    "checks/update" PATCH "/repos/{owner}/{repo}/check-runs/{check_run_id}" CHECKS => checks::update_run;
    "checks/list-for-ref" GET "/repos/{owner}/{repo}/commits/{ref}/check-runs" CHECKS => checks::runs;
    "checks/set-suites-preferences" PATCH "/repos/{owner}/{repo}/check-suites/preferences" CHECKS => suites::set_preferences;
    "actions/get-workflow-run" GET "/repos/{owner}/{repo}/actions/runs/{run_id}" ACTIONS => checks::workflow_run;

    "actions/list-workflow-runs" GET "/repos/{owner}/{repo}/actions/workflows/{workflow_id}/runs" ACTIONS => builds::runs;
    "actions/get-workflow-run-attempt" GET "/repos/{owner}/{repo}/actions/runs/{run_id}/attempts/{attempt_number}" ACTIONS => builds::attempt;
    "actions/list-workflow-run-artifacts" GET "/repos/{owner}/{repo}/actions/runs/{run_id}/artifacts" ACTIONS => builds::artifacts;
    "actions/download-artifact" GET "/repos/{owner}/{repo}/actions/artifacts/{artifact_id}/{archive_format}" ACTIONS => builds::download;

    "git/get-ref" GET "/repos/{owner}/{repo}/git/ref/{ref}" CONTENTS => git_data::reference;
    "git/list-matching-refs" GET "/repos/{owner}/{repo}/git/matching-refs/{ref}" CONTENTS => git_data::matching_refs;
    "git/create-ref" POST "/repos/{owner}/{repo}/git/refs" CONTENTS => git_data::create_ref;
    "git/update-ref" PATCH "/repos/{owner}/{repo}/git/refs/{ref}" CONTENTS => git_data::update_ref;
    "git/delete-ref" DELETE "/repos/{owner}/{repo}/git/refs/{ref}" CONTENTS => git_data::delete_ref;
    "git/get-blob" GET "/repos/{owner}/{repo}/git/blobs/{file_sha}" CONTENTS => git_data::blob;
    "git/create-blob" POST "/repos/{owner}/{repo}/git/blobs" CONTENTS => git_data::create_blob;
    "git/get-tree" GET "/repos/{owner}/{repo}/git/trees/{tree_sha}" CONTENTS => git_data::tree;
    "git/create-tree" POST "/repos/{owner}/{repo}/git/trees" CONTENTS => git_data::create_tree;
    "git/get-commit" GET "/repos/{owner}/{repo}/git/commits/{commit_sha}" CONTENTS => git_data::commit;
    "git/create-commit" POST "/repos/{owner}/{repo}/git/commits" CONTENTS => git_data::create_commit;

    "graphql" POST "/graphql" TOKEN => graphql::serve;

    "web/new-app" POST "/settings/apps/new" Needs::Browser => browser::new_app;
    "web/new-app" POST "/organizations/{org}/settings/apps/new" Needs::Browser => browser::new_app;
    "web/storage" GET "/storage/artifacts" Needs::Browser => builds::storage;
    "web/authorize" GET "/login/oauth/authorize" Needs::Browser => browser::authorize;
    "web/access-token" POST "/login/oauth/access_token" Needs::Browser => browser::access_token;
};

/// The operation id, method and path of each route of the REST API.
pub fn operations() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let api = ROUTES.iter().filter(|route| !matches!(route.needs, Needs::Browser));
    let api = api.filter(|route| route.operation != "graphql");
    api.map(|route| (route.operation, route.method, route.path))
}

pub(super) fn find(
    method: &str,
    path: &str,
    api_prefix: &str,
) -> Option<(&'static Route, BTreeMap<&'static str, String>)> {
    ROUTES.iter().filter(|route| route.method == method).find_map(|route| {
        let prefix = match route.needs {
            Needs::Browser => "",
            _ if route.operation == "graphql" => api_prefix.trim_end_matches("/v3"),
            _ => api_prefix,
        };
        Some((route, params(route.path, path.strip_prefix(prefix)?)?))
    })
}

fn params(template: &'static str, path: &str) -> Option<BTreeMap<&'static str, String>> {
    let wanted: Vec<_> = template.split('/').collect();
    let takes_slashes = matches!(wanted.last(), Some(&("{ref}" | "{branch}" | "{basehead}")));
    let given: Vec<_> = path.splitn(wanted.len() + usize::from(!takes_slashes), '/').collect();
    if given.len() != wanted.len() {
        return None;
    }
    let mut params = BTreeMap::new();
    for (wanted, given) in wanted.into_iter().zip(given) {
        if wanted.starts_with('{') {
            params.insert(wanted.trim_matches(['{', '}']), percent_decoded(given));
        } else if wanted != given {
            return None;
        }
    }
    Some(params)
}

fn percent_decoded(segment: &str) -> String {
    let field = format!("={}", segment.replace('+', "%2B").replace('&', "%26"));
    form_urlencoded::parse(field.as_bytes()).map(|(_, value)| value).collect()
}
