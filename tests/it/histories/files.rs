//! The repository of a history: three components in two environments, and the edits to them.

use std::collections::BTreeMap;
use std::fmt;

use testkit::github::Files;

pub const COMPONENTS: [char; 3] = ['a', 'b', 'c'];

/// Each template has these parameters, and shows each in an output of the same name.
pub const INPUTS: [&str; 2] = ["First", "Second"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Env {
    Staging,
    Prod,
}

pub const ENVS: [Env; 2] = [Env::Staging, Env::Prod];

impl fmt::Display for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Prod { "prod" } else { "staging" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub component: char,
    pub env: Env,
}

impl Member {
    pub fn all() -> impl Iterator<Item = Self> {
        COMPONENTS.into_iter().flat_map(|component| ENVS.map(|env| Self { component, env }))
    }

    pub fn stack(self, prefix: &str) -> String {
        format!("{prefix}-{}-{}", self.env, self.component)
    }

    /// The SSM parameter in which the stack keeps a copy of its output `Out`.
    pub fn ssm_name(self, prefix: &str) -> String {
        format!("/{}/out", self.stack(prefix))
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.env, self.component)
    }
}

/// A text that a history makes up only once, so that it can be recognised wherever it turns up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Token(pub u32);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{:03}", self.0)
    }
}

/// Where an input comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Literal(Token),
    Output(Member),
    Ssm(Member),
}

impl Source {
    pub fn upstream(self) -> Option<Member> {
        match self {
            Self::Literal(_) => None,
            Self::Output(member) | Self::Ssm(member) => Some(member),
        }
    }
}

/// What a template offers to other stacks, as its output `Out` and in SSM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Out {
    TopicArn,
    FirstInput,
    Literal(Token),
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Template {
    /// Changes with every edit, so it stands for the whole text.
    pub label: Token,
    /// Ends the topic's name. A new one replaces the topic.
    pub topic: Token,
    pub out: Out,
}

impl Template {
    pub fn text(&self) -> String {
        let Self { label, topic, out } = self;
        let out = match out {
            Out::TopicArn => Some("!Ref Topic".to_owned()),
            Out::FirstInput => Some("!Ref First".to_owned()),
            Out::Literal(token) => Some(format!("{token:?}")),
            Out::Nothing => None,
        };
        let shared = out.iter().map(|value| {
            let properties = format!("Name: !Sub '/${{Name}}/out', Type: String, Value: {value} ");
            format!("  Shared: {{Type: AWS::SSM::Parameter, Properties: {{{properties}}}}}\n")
        });
        let output = out.iter().map(|value| format!("  Out: {{Value: {value} }}\n"));
        let (shared, output) = (String::from_iter(shared), String::from_iter(output));
        format!(
            "Parameters:
  Name: {{Type: String}}
  First: {{Type: String}}
  Second: {{Type: String}}
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub '${{Name}}-{topic:?}'
      DisplayName: !Sub '{label:?} ${{First}} ${{Second}}'
{shared}Outputs:
  Label: {{Value: {label:?}}}
  First: {{Value: !Ref First}}
  Second: {{Value: !Ref Second}}
{output}"
        )
    }
}

/// A component's entry in `stackgate.yml`. With no environments, there is no entry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub inputs: BTreeMap<Env, [Source; 2]>,
    pub destroy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub staging_approvals: usize,
    pub prod_approvals: usize,
    /// Where this is set, nobody else may approve for `prod`.
    pub prod_approver: Option<&'static str>,
    pub prod_after_staging: bool,
    /// Who may declare an emergency in `staging`, and in `prod`.
    pub on_call: [Option<&'static str>; 2],
    /// `prod` has [`POLICY`], which [`POLICY_OWNER`] may override.
    pub prod_policy: bool,
}

pub const POLICY_OWNER: &str = "reviewer";

/// No topic shows a token that ends in 3 or 7. One can come from a template, a literal or a hole.
const POLICY: &str = r"Resources.Topic.Properties.DisplayName != /v\d\d[37]/";

/// Whether a stack with these outputs breaks [`POLICY`].
pub fn breaks_policy(outputs: &BTreeMap<String, String>) -> bool {
    let mut shown = ["Label"].iter().chain(&INPUTS).filter_map(|key| outputs.get(*key));
    shown.any(|value| value.rsplit_once('v').is_some_and(|(_, it)| it.ends_with(['3', '7'])))
}

#[derive(Clone, Debug)]
pub enum Edit {
    Template(char, Template),
    /// Adds the member if it is missing.
    Inputs(Member, [Source; 2]),
    /// Takes the member out of the config, which leaves its stack alone.
    Drop(Member),
    Destroy(char),
    Rules(Rules),
}

/// The files of one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub rules: Rules,
    pub entries: BTreeMap<char, Entry>,
    pub templates: BTreeMap<char, Template>,
}

impl Tree {
    pub fn edit(&mut self, edit: &Edit) {
        match *edit {
            Edit::Template(component, template) => drop(self.templates.insert(component, template)),
            Edit::Inputs(member, sources) => {
                self.entry(member.component).inputs.insert(member.env, sources);
            }
            Edit::Drop(member) => drop(self.entry(member.component).inputs.remove(&member.env)),
            Edit::Destroy(component) => self.entry(component).destroy = true,
            Edit::Rules(rules) => self.rules = rules,
        }
    }

    fn entry(&mut self, component: char) -> &mut Entry {
        self.entries.entry(component).or_default()
    }

    /// `None` unless the config wants the member's stack to exist.
    pub fn inputs(&self, member: Member) -> Option<[Source; 2]> {
        let entry = &self.entries[&member.component];
        entry.inputs.get(&member.env).copied().filter(|_| !entry.destroy)
    }

    pub fn destroys(&self, member: Member) -> bool {
        let entry = &self.entries[&member.component];
        entry.destroy && entry.inputs.contains_key(&member.env)
    }

    pub fn upstreams(&self, member: Member) -> impl Iterator<Item = Member> {
        self.inputs(member).into_iter().flatten().filter_map(Source::upstream)
    }

    pub fn is_read(&self, member: Member) -> bool {
        Member::all().any(|reader| self.upstreams(reader).any(|it| it == member))
    }

    /// Upstreams come first.
    pub fn members(&self) -> Vec<Member> {
        Member::all().filter(|member| self.inputs(*member).is_some()).collect()
    }

    /// `theirs` with what changed from `base` to `self`, and whether git would see a conflict.
    pub fn merged(&self, base: &Self, theirs: &Self) -> (Self, bool) {
        fn take<T: Clone + PartialEq>(ours: &T, base: &T, merged: &mut T) -> bool {
            let conflict = ours != base && merged != base && merged != ours;
            if ours != base {
                merged.clone_from(ours);
            }
            conflict
        }
        let mut tree = theirs.clone();
        let mut conflict = take(&self.rules, &base.rules, &mut tree.rules);
        for (name, entry) in &mut tree.entries {
            conflict |= take(&self.entries[name], &base.entries[name], entry);
        }
        for (name, template) in &mut tree.templates {
            conflict |= take(&self.templates[name], &base.templates[name], template);
        }
        (tree, conflict)
    }

    /// `prefix` begins the name of each stack.
    pub fn files(&self, prefix: &str) -> Files {
        let templates = self.templates.iter().map(|(name, it)| (format!("{name}.yaml"), it.text()));
        let files = Files::from_iter(templates).with("policy.guard", POLICY);
        files.with("stackgate.yml", self.config(prefix))
    }

    /// The rules and each entry are one line, between lines that never change, so that git merges
    /// them as [`Self::merged`] does.
    fn config(&self, prefix: &str) -> String {
        let Rules {
            staging_approvals,
            prod_approvals,
            prod_approver,
            prod_after_staging,
            on_call,
            prod_policy,
        } = self.rules;
        let [staging_list, prod_list] =
            on_call.map(|it| it.map(|it| format!(", emergency: '@{it}'")).unwrap_or_default());
        let approvers = prod_approver.map(|it| format!(", approvers: '@{it}'")).unwrap_or_default();
        let after = if prod_after_staging { ", after: staging" } else { "" };
        let policy = format!(", policies: {{files: policy.guard, owners: '@{POLICY_OWNER}'}}");
        let policy = if prod_policy { &policy } else { "" };
        let mut config = format!(
            "version: 1\nenvironments: {{staging: {{on_replace: allow, automation: deployer, approvals: {staging_approvals}{staging_list}}}, \
             prod: {{on_replace: allow, approvals: {prod_approvals}{approvers}{after}{prod_list}{policy}}}}}\ncomponents:\n"
        );
        for (name, entry) in &self.entries {
            config += &format!("  # {name}\n  {}\n", entry.line(*name, prefix));
        }
        config
    }
}

impl Entry {
    fn line(&self, name: char, prefix: &str) -> String {
        if self.inputs.is_empty() {
            return format!("# There is no {name}.");
        }
        let value = |source: Source| match source {
            Source::Literal(token) => format!("{token:?}"),
            Source::Output(member) => format!("{{output: {member:?}.Out}}"),
            Source::Ssm(member) => format!("{{ssm: {}}}", member.ssm_name(prefix)),
        };
        let stack = format!("'{prefix}-${{env}}-{name}'");
        let environments = self.inputs.iter().map(|(env, sources)| match sources.map(value) {
            _ if self.destroy => format!("{env}: {{destroy: true}}"),
            [first, second] => format!(
                "{env}: {{parameters: {{Name: {stack}, First: {first}, Second: {second}}}}}"
            ),
        });
        let environments = Vec::from_iter(environments).join(", ");
        format!(
            "{name}: {{template: {name}.yaml, stack: {stack}, environments: {{{environments}}}}}"
        )
    }
}
