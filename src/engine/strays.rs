//! Deployed stacks that a `cdk:` component may name, and that its assembly does not have.
//!
//! No earlier assembly is at hand to compare with, so only AWS can tell that a stack has left an app.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;

use super::session::EngineSession;
use crate::config::{FILE, Member};
use crate::graph::{EnvironmentRegion, Graph, MemberNode};
use crate::model::prose::{code, short_list};
use crate::model::{AppStacks, MemberName, Problem};

const NAMES_SHOWN: usize = 10;

/// Lists what is deployed under the names that `apps` allow, by environment. It covers the apps that
/// `members` belong to, and the environments that those come `after`.
pub async fn list(
    session: &EngineSession<'_>,
    graph: &Graph,
    apps: &[&Arc<Member>],
    members: &[MemberName],
) -> BTreeMap<String, AppStacks> {
    let nodes = members.iter().map(|name| &graph.nodes[name]).filter(|it| it.limit.is_none());
    let (mut components, mut environments) = (BTreeSet::new(), BTreeSet::new());
    for MemberNode { member, environment, .. } in nodes.map(|it| &**it) {
        environments.extend(member.cdk.is_some().then_some(&environment.name));
        if session.only.is_none() {
            components.extend(member.cdk.is_some().then_some(&member.component));
            environments.extend(&environment.after);
        }
    }
    let is_wanted = |app: &&&Arc<Member>| {
        (components.contains(&app.component) || environments.contains(&app.environment))
            && graph.config.environments.contains_key(&app.environment)
            && !session.tree.limits.contains_key(&app.environment)
            && !session.run.cancel.is_cancelled()
    };
    let wanted = BTreeSet::from_iter(apps.iter().filter(is_wanted).map(|app| &app.environment));
    let one = async |environment: &String| {
        let listed = in_environment(session, graph, apps, environment).await;
        (
            environment.clone(),
            listed.unwrap_or_else(|error| AppStacks::Unlisted(format!("{error:#}"))),
        )
    };
    join_all(Vec::from_iter(wanted.into_iter().map(one))).await.into_iter().collect()
}

async fn in_environment(
    session: &EngineSession<'_>,
    graph: &Graph,
    apps: &[&Arc<Member>],
    environment: &str,
) -> Result<AppStacks> {
    let mut nodes = graph.nodes.values().filter(|it| it.member.environment == environment);
    let site = nodes.find(|it| it.limit.is_none()).map(|it| it.site()).unwrap_or_else(|| {
        let region = graph.config.environments[environment].region.clone().unwrap_or_default();
        EnvironmentRegion { environment: environment.to_owned(), region }
    });
    let clients = session.clients(&site).await?;
    let agrees = |known: &str, here: &str| known.is_empty() || known == here;
    let neighbours = graph.nodes.values().filter(|it| {
        agrees(&it.key.account, &clients.account) && agrees(&it.key.region, &clients.region)
    });
    let neighbours = Vec::from_iter(neighbours.map(|it| &it.member));
    let mut names = clients.stack_names().await?;
    names.retain(|name| apps.iter().any(|app| app.environment == environment && app.may_be(name)));
    let (members, strays) =
        names.into_iter().partition(|name| neighbours.iter().any(|it| it.may_be(name)));
    Ok(AppStacks::Listed { members, strays })
}

/// Warns of each environment's strays, but for those that `is_said` elsewhere.
pub fn warnings(all: &BTreeMap<String, AppStacks>, is_said: impl Fn(&str) -> bool) -> Vec<Problem> {
    let warning = |(environment, stacks): (&String, &AppStacks)| match stacks {
        AppStacks::Listed { strays, .. } => {
            let names = Vec::from_iter(strays.iter().filter(|it| !is_said(it)).map(code));
            (!names.is_empty()).then(|| {
                format!(
                    "Deployed in `{environment}` and allowed by `stacks`, but not in the assembly: {}. \
                     Such a stack is left as it is. To delete it, add a component with its `stack` \
                     and `destroy: true`. To keep it, leave it out of `stacks`.",
                    short_list(&names, NAMES_SHOWN, ", ", " and ")
                )
            })
        }
        AppStacks::Unlisted(why) => Some(format!(
            "Whether a stack has left a CDK app in `{environment}` is not known. That takes \
             `cloudformation:ListStacks`. {why}"
        )),
    };
    all.iter().filter_map(warning).map(|it| Problem::warning(it).in_file(FILE)).collect()
}
