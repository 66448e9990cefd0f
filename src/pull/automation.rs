//! Whose commands are obeyed: a writer's, and within limits those of the Apps in `automation`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::commits::versions;
use super::trigger::CommandComment;
use super::{Command, JobContext, names};
use crate::config::{Config, FILE};
use crate::model::Login;

/// What becomes of a command, going by who said it.
#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    Obeyed,
    /// It is a person's who has no write access.
    Denied,
    /// It is a bot's. With the sentence that answers it.
    Refused(String),
    /// It may well be meant for some other bot.
    Ignored,
}

/// Whether a command is obeyed, going by who said it.
pub async fn is_obeyed(cx: &JobContext, said: &CommandComment) -> Result<bool> {
    Ok(admit(cx, said).await? == Admission::Obeyed)
}

/// Holds a person's command against their access, and a bot's against the default branch's rules.
/// Whether it may apply each member is left to the gate.
pub async fn admit(cx: &JobContext, said: &CommandComment) -> Result<Admission> {
    if !said.sender.is_bot() {
        let can_write = cx.client.permission(&said.sender.actor()).await?.can_write();
        return Ok(if can_write { Admission::Obeyed } else { Admission::Denied });
    }
    let repository = cx.client.recent_repository().await?;
    let tip = cx.client.branch_tip(&repository.default_branch).await?;
    let Some(tip) = tip.filter(|_| !cx.client.is_us(&said.sender)) else {
        return Ok(Admission::Ignored);
    };
    if !cx.client.may_have(&tip, FILE).await? {
        return Ok(Admission::Ignored);
    }
    let [rules] = versions(cx, &repository, [&tip]).await?;
    Ok(admission(&rules.config, &said.sender.actor(), said.command.as_ref().ok()))
}

/// Whether any environment lists the bot.
pub fn is_listed(rules: &Config, bot: &Login) -> bool {
    rules.environments.values().any(|it| it.automation.contains(bot.as_str()))
}

fn admission(rules: &Config, bot: &Login, command: Option<&Command>) -> Admission {
    if !is_listed(rules, bot) {
        let is_used = rules.environments.values().any(|it| !it.automation.is_empty());
        return match is_used && matches!(command, Some(Command::Plan(_) | Command::Apply(_))) {
            true => Admission::Refused(format!(
                "Not done: no environment on the default branch lists `{bot}` under `automation`."
            )),
            false => Admission::Ignored,
        };
    }
    let Some(Command::Plan(words) | Command::Apply(words)) = command else {
        return Admission::Refused(
            "Not done: a bot may only say `/plan NAME…` and `/apply NAME…`. It can never approve."
                .to_owned(),
        );
    };
    let members = words.iter().flat_map(|word| rules.named(word));
    let homes =
        members.filter_map(|it| rules.environments.get(&rules.members.get(&it)?.environment));
    let closed = homes.filter(|it| !it.automation.contains(bot.as_str()));
    match BTreeSet::from_iter(closed.map(|it| &it.name)) {
        closed if closed.is_empty() => Admission::Obeyed,
        closed => Admission::Refused(format!(
            "Not done: `{bot}` is not under `automation` in {}. Name only other stacks.",
            names(closed)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::in_memory;

    fn load(staging: &str) -> Result<Config, String> {
        let config = format!(
            "environments: {{staging: {{region: eu-west-1, {staging}}}, prod: {{region: us-east-1}}}}\n\
             components: {{app: {{template: app.yaml}}}}"
        );
        let loaded = Config::load(&*in_memory(&[(FILE, &config), ("app.yaml", "")]));
        loaded.map(Option::unwrap).map_err(|problems| problems[0].to_string())
    }

    #[test]
    fn a_bot_may_plan_and_apply_where_it_is_listed_and_do_nothing_else() {
        let approve = format!("/approve {}", "0".repeat(32));
        for (staging, line, expected) in [
            ("automation: deployer", "/plan staging", "Obeyed"),
            ("automation: ['@Deployer[bot]']", "/apply", "Obeyed"),
            ("automation: deployer", "/plan app", "not under `automation` in `prod`"),
            ("automation: deployer", "/apply all", "not under `automation` in `prod`"),
            ("automation: deployer", &approve, "can never approve"),
            ("automation: deployer", "/approve", "can never approve"),
            ("automation: deployer", "/unlock", "may only say"),
            ("automation: other", "/plan staging", "no environment"),
            ("automation: other", &approve, "Ignored"),
            ("trusted_bots: deployer", "/apply", "Ignored"),
        ] {
            let command = Command::parse(line).unwrap().ok();
            let found =
                admission(&load(staging).unwrap(), &"deployer[bot]".into(), command.as_ref());
            assert!(format!("{found:?}").contains(expected), "{staging}, {line}: {found:?}");
        }
    }

    #[test]
    fn the_account_of_every_workflow_cannot_be_listed() {
        for written in ["github-actions", "'github-actions[bot]'", "[ci, '@GitHub-Actions[BOT]']"] {
            let error = load(&format!("automation: {written}")).unwrap_err();
            assert!(error.contains("stackgate.yml:1") && error.contains("any writer"), "{error}");
        }
    }
}
