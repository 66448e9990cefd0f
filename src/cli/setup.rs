//! `stackgate setup`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use url::Url;

use super::{Exit, note, print};
use crate::server::{http_url, parse_repositories};
use crate::setup::{GitHubSite, Registration, SettingsFolder, register};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("owner").required(true)))]
pub struct SetupArgs {
    /// Where GitHub will reach the server, such as https://stackgate.example.com
    #[arg(long, value_parser = public_url)]
    url: Url,
    /// The organization that owns the repositories, and so the App
    #[arg(long, value_name = "NAME", group = "owner", value_parser = organization)]
    organization: Option<String>,
    /// The repositories are in your personal account
    #[arg(long, group = "owner")]
    personal: bool,
    /// Let outside collaborators sign in to the pages too; others can then install the App, unserved
    #[arg(long)]
    public: bool,
    /// The repositories to work for, as owner/name globs [default: all of the owner's]
    #[arg(long, value_name = "GLOBS", value_delimiter = ',', value_parser = repository)]
    repositories: Vec<String>,
    /// The address of your GitHub Enterprise
    #[arg(long, value_name = "URL", default_value = "https://github.com", value_parser = http_url)]
    github_url: Url,
    /// The folder for the settings and the secrets
    #[arg(long, value_name = "DIR", default_value = "stackgate-server")]
    out: PathBuf,
    /// The loopback port for the browser, if you must forward it [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: SetupArgs) -> Result<Exit> {
    let has_one_owner =
        |pattern: &&String| organization(pattern.split('/').next().unwrap_or_default()).is_ok();
    if let Some(pattern) = args.repositories.iter().find(|it| args.public && !has_one_owner(it)) {
        bail!(
            "anyone can install a public App, so `{pattern}` must name its owner, as in `acme/*`"
        );
    }
    let audience = match (args.public, &args.organization) {
        (true, _) => String::new(),
        (false, owner) => format!(
            "\n\nThe App is private, so only {} can sign in to the plan pages. For other \
             collaborators, make it public under \"Advanced\" in its settings.",
            owner.as_ref().map_or("you".to_owned(), |name| format!("the members of {name}"))
        ),
    };
    let folder = SettingsFolder::prepare(&args.out)?;
    let file = folder.settings_file();
    let registration = Registration {
        // A name is unique on all of GitHub, and has 34 characters at most.
        name: format!("stackgate-{:.24}", args.organization.clone().unwrap_or_else(suffix)),
        public_url: args.url,
        site: GitHubSite::at(&args.github_url),
        organization: args.organization,
        public: args.public,
        repositories: args.repositories,
        folder,
    };
    let announce =
        |url: &str| note(&format!("Open this in a browser on this machine:\n\n  {url}\n"));
    let install = register(registration, args.port.unwrap_or(0), announce).await?;
    let file = file.display();
    print(&format!(
        "The App is registered, and its settings are in {file}. Next:\n\n  \
         1. Install it:  {install}\n  \
         2. Start it:    stackgate serve --config {file}\n  \
         3. Test it:     stackgate doctor --config {file}{audience}"
    ))?;
    Ok(Exit::Done)
}

fn suffix() -> String {
    hex::encode(rand::random::<[u8; 3]>())
}

fn public_url(text: &str) -> Result<Url> {
    let url = http_url(text)?;
    ensure!(
        url.query().or(url.fragment()).is_none() && !url.path().ends_with("/webhook"),
        "give the server's own address; `/webhook` is added to it"
    );
    Ok(url)
}

fn organization(name: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(!name.is_empty() && name.chars().all(allowed), "give only its name, such as `acme`");
    Ok(name.to_owned())
}

fn repository(pattern: &str) -> Result<String> {
    parse_repositories(pattern).map(|_| pattern.trim().to_owned())
}
