//! What a member will read from another stack, once the members before it are applied.

use itertools::Itertools;

use super::context::{Context, Planned};
use super::foreign;
use super::offline::{may_gain_outputs, no_such_output};
use super::queries::{Halt, SsmValue};
use crate::config::ParameterValue;
use crate::forecast::{Prediction, predict_outputs};
use crate::graph::MemberNode;
use crate::masking::InputText;
use crate::model::{Address, Entry, EntrySource, Hole, MemberName, Problem, SharedValue, reads_as};
use crate::template::Lookup;

/// One value that a member reads from outside its stack, as it is now and as it will be.
#[derive(Clone)]
pub struct Reading {
    pub next: NextValue,
    /// What is there now.
    pub live: Option<InputText>,
    /// The member that offers it, and under which name. `None` where no member does.
    pub source: Option<Hole>,
    /// That member changes in this plan, so `next` is a prediction.
    is_foreseen: bool,
    /// `next` follows from that member's files and inputs, whatever is deployed.
    pub is_computed: bool,
}

/// What a member will find once the members before it are applied.
#[derive(Clone)]
pub enum NextValue {
    Value(InputText),
    Hole(Hole),
    /// With the sentence that says so.
    Missing(String),
    /// It is there for CloudFormation, but not for stackgate to read.
    Unreadable(String),
}

impl Reading {
    fn new(next: NextValue, live: Option<&String>) -> Self {
        let live = live.cloned().map(InputText::Plain);
        Self { next, live, source: None, is_foreseen: false, is_computed: false }
    }

    fn settled(live: Option<&String>, missing: impl FnOnce() -> String) -> Self {
        Self::new(live.map_or_else(|| NextValue::Missing(missing()), |it| plain(it)), live)
    }

    fn unreadable(reason: String) -> Self {
        Self::new(NextValue::Unreadable(reason), None)
    }

    /// Returns it with both of its values made secret, if `is_secret`.
    pub fn hidden_if(mut self, is_secret: bool) -> Self {
        if is_secret {
            self.live.iter_mut().for_each(InputText::hide);
            if let NextValue::Value(text) = &mut self.next {
                text.hide();
            }
        }
        self
    }

    /// The live value of something that is about to move is never planned with.
    fn foreseen(prediction: &Prediction, live: Option<&String>, origin: Hole) -> Self {
        let next = match (prediction, live) {
            (Prediction::Known(value), _) | (Prediction::Unchanged, Some(value)) => plain(value),
            (Prediction::Unchanged | Prediction::Unknown, _) => NextValue::Hole(origin.clone()),
        };
        let is_computed = matches!(prediction, Prediction::Known(_));
        Self { source: Some(origin), is_foreseen: true, is_computed, ..Self::new(next, live) }
    }

    /// Whether the member will read something other than what is there now.
    pub fn moves(&self) -> bool {
        match (&self.next, &self.live) {
            (NextValue::Value(next), Some(live)) => !reads_as(next.expose(), live.expose()),
            (NextValue::Value(_) | NextValue::Hole(_), _) => true,
            (NextValue::Missing(_) | NextValue::Unreadable(_), live) => live.is_some(),
        }
    }

    /// CloudFormation would look up the old value, however well the new one is known.
    fn looked_up(self) -> Self {
        match (&self.next, &self.source) {
            (NextValue::Value(_), Some(origin)) if self.is_foreseen && self.moves() => {
                Self { next: NextValue::Hole(origin.clone()), ..self }
            }
            _ => self,
        }
    }
}

fn plain(text: &str) -> NextValue {
    NextValue::Value(InputText::Plain(text.to_owned()))
}

fn hole(producer: &MemberNode, reads: SharedValue) -> Hole {
    Hole { from: producer.name().clone(), stack: producer.key.clone(), reads }
}

/// Whether an output or an SSM parameter is secret. Only a plan knows the deployed side.
fn is_secret(cx: &Context, from: &MemberName, planned: Option<&Planned>, name: &str) -> bool {
    let earlier = cx.queries.fetched.published_secrets.get(from);
    cx.taints().publishes(from, name)
        || planned.is_some_and(|planned| planned.secrets.outputs.contains(name))
        || earlier.is_some_and(|names| names.contains(name))
}

/// How the files spell a deployed output that CloudFormation returns with a `?`.
fn spelling(cx: &Context, producer: &MemberNode, output: &str, live: &str) -> Option<String> {
    let side = live.contains('?').then(|| producer.offline_side(&cx.graph.config))??;
    match predict_outputs(None, &side, None, &cx.queries.fetched.schemas).outputs?.remove(output)? {
        Prediction::Known(text) => reads_as(&text, live).then_some(text),
        Prediction::Unchanged | Prediction::Unknown => None,
    }
}

/// Reads another member's output, as it is and as it will be.
pub fn output(cx: &Context, from: &MemberName, output: &str) -> Result<Reading, Halt> {
    let producer = &cx.graph.nodes[from];
    if producer.limit.is_some() {
        let message = format!(
            "Output `{output}` of `{from}` cannot be read, since AWS is not asked about its environment."
        );
        return Err(Halt::failed(Problem::error(message)));
    }
    let stack = cx.queries.stack_of(producer)?;
    let live = stack.and_then(|stack| stack.outputs.get(output));
    let planned = cx.changing(from)?;
    let secret = is_secret(cx, from, planned, output);
    let origin = hole(producer, SharedValue::Output(output.to_owned()));
    let Some(Planned { analysis, .. }) = planned else {
        let mut reading = Reading::settled(live, || match stack {
            _ if producer.member.destroy => {
                format!("`{from}` is deleted, so its output `{output}` cannot be read.")
            }
            Some(stack) if !cx.graph.refs[from].outputs.contains(output) => {
                no_such_output(producer, output, &stack.outputs)
            }
            _ => format!("Output `{output}` of `{from}` is not deployed. {}", cx.plan_too(from)),
        });
        if let Some(text) = live.and_then(|live| spelling(cx, producer, output, live)) {
            reading.next = plain(&text);
        }
        return Ok(Reading { source: Some(origin), ..reading }.hidden_if(secret));
    };
    let outputs = analysis.predicted.outputs.as_ref().filter(|outputs| {
        outputs.contains_key(output) || !analysis.after.as_ref().is_some_and(may_gain_outputs)
    });
    let reading = match outputs.map(|outputs| (outputs, outputs.get(output))) {
        None => Reading::foreseen(&Prediction::Unknown, live, origin),
        Some((_, Some(prediction))) => Reading::foreseen(prediction, live, origin),
        Some(_) if producer.member.destroy => {
            let why =
                format!("`{from}` is to be deleted, so its output `{output}` cannot be read.");
            Reading::new(NextValue::Missing(why), live)
        }
        Some((has, None)) => {
            Reading::new(NextValue::Missing(no_such_output(producer, output, has)), live)
        }
    };
    Ok(reading.hidden_if(secret))
}

/// An SSM parameter's value, for stackgate to pass on.
pub fn ssm(cx: &Context, reader: &MemberNode, name: &str) -> Result<Reading, Halt> {
    let live = match cx.queries.ssm(reader, name)? {
        SsmValue::Plain(value) => Some(value),
        SsmValue::Missing => None,
        SsmValue::Secure => {
            return Ok(Reading::unreadable(format!(
                "SSM parameter `{name}` is a SecureString, which stackgate never reads. \
                 Use `{{{{resolve:ssm-secure:{name}}}}}` in the template."
            )));
        }
    };
    let settled = Reading::settled(live, || {
        format!("SSM parameter `{name}` does not exist. Create it, or correct the name.")
    });
    let Some(producer) = cx.reachable_producer(reader, &Lookup::Ssm(name.to_owned())) else {
        return Ok(settled.hidden_if(cx.graph.has_unseen_beside(reader)));
    };
    let (from, origin) = (producer.name(), hole(producer, SharedValue::Ssm(name.to_owned())));
    let planned = cx.changing(from)?;
    let reading = match planned.map(|planned| planned.analysis.predicted.ssm.get(name)) {
        Some(next) => Reading::foreseen(next.unwrap_or(&Prediction::Unknown), live, origin),
        None => Reading { source: Some(origin), ..settled },
    };
    Ok(reading.hidden_if(is_secret(cx, from, planned, name)))
}

/// What CloudFormation will find when it looks something up.
pub fn lookup(cx: &Context, reader: &MemberNode, lookup: &Lookup) -> Result<Reading, Halt> {
    let reading = match (lookup, cx.reachable_producer(reader, lookup)) {
        (Lookup::Ssm(name), _) => ssm(cx, reader, name)?,
        (Lookup::Export(name), _) => export(cx, reader, name)?,
        (Lookup::StackOutput { output: name, .. }, Some(from)) => output(cx, from.name(), name)?,
        (Lookup::StackOutput { stack, output, role: Some(_), .. }, None) => {
            Reading::unreadable(format!(
                "Output `{output}` of stack `{stack}` is read with a role that stackgate does not assume, \
             so the digest does not bind its value."
            ))
        }
        (Lookup::StackOutput { stack, output, role: None, .. }, None) => {
            let deployed = cx.queries.stack(reader.site_of(lookup), stack)?;
            let live = deployed.and_then(|stack| stack.outputs.get(output));
            Reading::settled(live, || {
                format!("There is no stack `{stack}` with an output `{output}`. Deploy it first.")
            })
        }
    };
    Ok(reading.looked_up())
}

fn export(cx: &Context, reader: &MemberNode, name: &str) -> Result<Reading, Halt> {
    let listed = || cx.queries.exports(reader.site()).map(|exports| exports.get(name));
    let Some(producer) = cx.reachable_producer(reader, &Lookup::Export(name.to_owned())) else {
        let settled = Reading::settled(listed()?, || {
            format!(
                "No export named `{name}` found, and no component exports it. Deploy it first, or correct the name."
            )
        });
        return Ok(settled.hidden_if(cx.graph.has_unseen_beside(reader)));
    };
    let (from, planned) = (producer.name(), cx.changing(producer.name())?);
    let source = &cx.graph.refs[from].exports[name];
    let deployed = cx.queries.stack_of(producer)?.and_then(|stack| stack.export(name));
    let origin = hole(producer, SharedValue::Export(name.to_owned()));
    let reading = match (Address::from(source).ancestors().last(), planned) {
        (Some(child), Some(planned)) => {
            Reading::foreseen(&nested_prediction(planned, &child), listed()?, origin)
        }
        (None, _) if deployed.is_some() || planned.is_some() => {
            Reading { live: deployed.cloned().map(InputText::Plain), ..output(cx, from, source)? }
        }
        _ => {
            let why = format!("No export named `{name}` found. {}", cx.plan_too(from));
            Reading { source: Some(origin), ..Reading::settled(listed()?, || why) }
        }
    };
    Ok(reading.hidden_if(is_secret(cx, from, planned, source)))
}

/// What the nested stack at `child` exports is expected to stay, unless something in it is made anew.
fn nested_prediction(planned: &Planned, child: &Address) -> Prediction {
    let shakes = |entry: &Entry| {
        let holds = *child == entry.address || child.is_inside(&entry.address);
        (holds || entry.address.is_inside(child)) && (entry.opaque || entry.destroys_or_replaces())
    };
    let listed = planned.plan.spec().filter(|spec| spec.source != EntrySource::None);
    let stays = listed.is_some_and(|spec| !spec.entries.iter().any(shakes));
    if stays { Prediction::Unchanged } else { Prediction::Unknown }
}

/// Reads a value that the config names as AWS knows it, for stackgate to pass on.
pub fn named(cx: &Context, reader: &MemberNode, lookup: &Lookup) -> Result<Reading, Halt> {
    match lookup {
        Lookup::Ssm(name) => ssm(cx, reader, name),
        Lookup::Export(name) if cx.reachable_producer(reader, lookup).is_some() => {
            export(cx, reader, name)
        }
        _ => of_foreign_stack(cx, reader, lookup),
    }
}

fn of_foreign_stack(cx: &Context, reader: &MemberNode, lookup: &Lookup) -> Result<Reading, Halt> {
    let name = foreign::stack_name(&cx.queries, reader, lookup)?;
    let stack = name.map(|name| cx.queries.stack(reader.site(), name)).transpose()?.flatten();
    let live = stack.and_then(|stack| stack.outputs.get(foreign::output_name(stack, lookup)?));
    let place = format!("{} of account {}", reader.key.region, reader.key.account);
    let reading = Reading::settled(live, || match (lookup, stack) {
        (Lookup::StackOutput { stack: name, output, .. }, Some(stack)) => {
            let has = stack.outputs.keys().join("`, `");
            let has = if has.is_empty() { "none".to_owned() } else { format!("`{has}`") };
            format!("Stack `{name}` has no output `{output}`. It has {has}.")
        }
        (Lookup::StackOutput { stack, .. }, None) => {
            format!("There is no stack `{stack}` in {place}. Deploy it first, or correct the name.")
        }
        (Lookup::Export(name) | Lookup::Ssm(name), _) => format!(
            "No export named `{name}` found in {place}. Deploy it first, or correct the name."
        ),
    });
    Ok(reading.hidden_if(foreign::is_secret(cx.graph, &cx.queries, cx.taints(), reader, lookup)?))
}

/// What a parameter, or an item of one, takes from a selected member.
pub fn assigned_reading<'a>(
    cx: &'a Context,
    node: &MemberNode,
    value: &ParameterValue,
) -> Option<(&'a MemberName, Result<Reading, Halt>)> {
    match value {
        ParameterValue::Output { member, output: name } => {
            let from = cx.selected(&cx.graph.nodes[member])?;
            Some((from.name(), output(cx, member, name)))
        }
        other => {
            let lookup = other.lookup()?;
            let from = cx.selected(cx.graph.producer(node, &lookup)?)?;
            Some((from.name(), named(cx, node, &lookup)))
        }
    }
}
