//! Drafts of small repositories, read back as configs.

mod cdk;
mod deployed;
mod layouts;
mod sceptre;

use std::collections::BTreeMap;

use itertools::Itertools;

use super::deployed::Account;
use super::{ConfigDraft, SceptreVariables};
use crate::config::{self, Config, ParameterValue};
use crate::source::in_memory;

const WEB: &str = "\
Parameters: {Size: {Type: String}, Debug: {Type: String, Default: 'off'}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Size}}}
Outputs: {Arn: {Value: !Ref Topic}}
";

/// What `init` makes of a repository.
struct Drafted {
    text: String,
    report: String,
    config: Config,
    companions: BTreeMap<String, String>,
}

fn draft(files: &[(&str, &str)]) -> Drafted {
    draft_with(files, &SceptreVariables::default(), None)
}

/// Fails unless the draft is a valid config.
fn draft_with(
    files: &[(&str, &str)],
    variables: &SceptreVariables,
    deployed: Option<&[Account]>,
) -> Drafted {
    let draft = ConfigDraft::of(&in_memory(files), variables, deployed).unwrap();
    let text = draft.to_string();
    let config = Config::load(&*in_memory(&[files, &[(config::FILE, &text)]].concat()));
    let config = config.unwrap_or_else(|problems| panic!("{problems:?} in:\n{text}")).unwrap();
    let report = draft.sections().into_iter().flat_map(|(_, lines)| lines).join("\n");
    Drafted { text, report, config, companions: draft.companions().into_iter().collect() }
}

impl Drafted {
    /// Each member as `environment/component`, followed by its files.
    fn members(&self) -> Vec<String> {
        let members = self.config.members.values().map(|it| {
            let name = format!("{}/{}", it.environment, it.component);
            [&name].into_iter().chain(&it.files).join(" ")
        });
        members.sorted().collect()
    }

    #[track_caller]
    fn member(&self, name: &str) -> &config::Member {
        self.config
            .members
            .get(&name.into())
            .unwrap_or_else(|| panic!("no {name} in:\n{}", self.text))
    }

    #[track_caller]
    fn value(&self, member: &str, name: &str) -> Option<ParameterValue> {
        self.member(member).parameters.get(name).map(|it| it.value.clone())
    }

    #[track_caller]
    fn says(&self, part: &str) {
        assert!(self.report.contains(part), "expected {part:?} in:\n{}", self.report);
    }

    #[track_caller]
    fn has(&self, part: &str) {
        assert!(self.text.contains(part), "expected {part:?} in:\n{}", self.text);
    }

    #[track_caller]
    fn never_shows(&self, secret: &str) {
        for text in self.companions.values().chain([&self.text, &self.report]) {
            assert!(!text.contains(secret), "{secret} is in:\n{text}");
        }
    }
}

fn text(text: &str) -> Option<ParameterValue> {
    Some(ParameterValue::Text(text.to_owned()))
}
