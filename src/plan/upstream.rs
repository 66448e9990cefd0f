//! What a member will read from another stack, once the members before it are applied.

use super::Hole;
use super::facts::{Halt, Site, SsmValue};
use super::forecast::{Outlook, Prospect, outlook};
use super::graph::Node;
use super::live::reads_as;
use super::offline::no_such_output;
use super::walk::Context;
use crate::problem::Problem;
use crate::template::Lookup;

#[derive(Clone)]
pub struct Reading {
    pub next: Next,
    /// What is there now.
    pub live: Option<String>,
    pub secret: bool,
    /// The member that it comes from, where that is part of this plan.
    origin: Option<Hole>,
}

#[derive(Clone)]
pub enum Next {
    Value(String),
    Hole(Hole),
    /// With the sentence that says so.
    Missing(String),
    /// It is there for CloudFormation, but not for stackgate to read.
    Unreadable(String),
}

impl Reading {
    fn settled(live: Option<&String>, missing: impl FnOnce() -> String) -> Self {
        let next =
            live.map_or_else(|| Next::Missing(missing()), |value| Next::Value(value.clone()));
        Self { next, live: live.cloned(), secret: false, origin: None }
    }

    fn unreadable(reason: String) -> Self {
        Self { next: Next::Unreadable(reason), live: None, secret: false, origin: None }
    }

    /// The live value of something that is about to move is never planned with.
    fn foreseen(prospect: &Prospect, live: Option<&String>, origin: Hole) -> Self {
        let next = match (prospect, live) {
            (Prospect::Known(value), _) | (Prospect::Unchanged, Some(value)) => {
                Next::Value(value.clone())
            }
            (Prospect::Unchanged | Prospect::Unknown, _) => Next::Hole(origin.clone()),
        };
        Self { next, live: live.cloned(), secret: false, origin: Some(origin) }
    }

    pub fn moves(&self) -> bool {
        match (&self.next, &self.live) {
            (Next::Value(next), Some(live)) => !reads_as(next, live),
            (Next::Value(_) | Next::Hole(_), _) => true,
            (Next::Missing(_) | Next::Unreadable(_), live) => live.is_some(),
        }
    }

    /// CloudFormation would look up the old value, however well the new one is known.
    fn looked_up(self) -> Self {
        match (&self.next, &self.origin) {
            (Next::Value(_), Some(origin)) if self.moves() => {
                Self { next: Next::Hole(origin.clone()), ..self }
            }
            _ => self,
        }
    }
}

fn hole(producer: &Node, reads: String) -> Hole {
    Hole { from: producer.name().clone(), stack: producer.key.clone(), reads }
}

/// The outlook of a member that changes in this plan.
fn changing<'a>(cx: &'a Context, producer: &Node) -> Result<Option<&'a Outlook>, Halt> {
    let draft = cx.draft_of(producer.name())?;
    Ok(draft.filter(|draft| draft.has_changes()).map(|draft| &draft.outlook))
}

/// What the files say of a member that does not change: which values are secret, and how the text
/// that CloudFormation returns as `?` is spelt.
fn resting(cx: &Context, producer: &Node, live: Option<&String>) -> Outlook {
    let matters = |side: &crate::template::Side| {
        live.is_some_and(|value| value.contains('?'))
            || side.template.parameters().values().any(|declared| declared.no_echo)
    };
    let side = producer.offline_side(&cx.graph.config).filter(matters);
    side.map(|side| outlook(None, &side, None, &cx.inquiry.facts.schemas)).unwrap_or_default()
}

pub fn output(cx: &Context, producer: &Node, output: &str) -> Result<Reading, Halt> {
    let from = producer.name();
    if producer.limit.is_some() {
        let message = format!(
            "Output `{output}` of `{from}` cannot be read, since AWS is not asked about its environment."
        );
        return Err(Halt::failed(Problem::error(message)));
    }
    let stack = cx.inquiry.stack_of(producer)?;
    let live = stack.and_then(|stack| stack.outputs.get(output));
    let Some(outlook) = changing(cx, producer)? else {
        let outlook = resting(cx, producer, live);
        let mut reading = Reading::settled(live, || match stack {
            _ if producer.member.destroy => {
                format!("`{from}` is deleted, so its output `{output}` cannot be read.")
            }
            Some(stack) if !cx.graph.wirings[from].outputs.contains(output) => {
                no_such_output(producer, output, stack.outputs.keys())
            }
            _ => format!(
                "Output `{output}` of `{from}` is not deployed. Plan `{from}` too, with `/plan {from}`."
            ),
        });
        if let (Some(Prospect::Known(text)), Some(live)) =
            (outlook.outputs.as_ref().and_then(|all| all.get(output)), live)
            && reads_as(text, live)
        {
            reading.next = Next::Value(text.clone());
        }
        return Ok(Reading { secret: outlook.secret.contains(output), ..reading });
    };
    let origin = hole(producer, format!("output {output}"));
    let reading = match outlook.outputs.as_ref().map(|outputs| (outputs, outputs.get(output))) {
        None => Reading::foreseen(&Prospect::Unknown, live, origin),
        Some((_, Some(prospect))) => Reading::foreseen(prospect, live, origin),
        Some((outputs, None)) => {
            let message = match producer.member.destroy {
                true => {
                    format!("`{from}` is to be deleted, so its output `{output}` cannot be read.")
                }
                false => no_such_output(producer, output, outputs.keys()),
            };
            Reading { live: live.cloned(), ..Reading::settled(None, || message) }
        }
    };
    Ok(Reading { secret: outlook.secret.contains(output), ..reading })
}

/// An SSM parameter's value, for stackgate to pass on.
pub fn ssm(cx: &Context, reader: &Node, name: &str) -> Result<Reading, Halt> {
    let live = match cx.inquiry.ssm(reader.site(), name)? {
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
    let Some(producer) = reachable_producer(cx, reader, &Lookup::Ssm(name.to_owned())) else {
        return Ok(settled);
    };
    let Some(outlook) = changing(cx, producer)? else {
        return Ok(Reading {
            secret: resting(cx, producer, None).secret.contains(name),
            ..settled
        });
    };
    let prospect = outlook.ssm.get(name).unwrap_or(&Prospect::Unknown);
    let reading =
        Reading::foreseen(prospect, live, hole(producer, format!("SSM parameter {name}")));
    Ok(Reading { secret: outlook.secret.contains(name), ..reading })
}

/// What CloudFormation will find when it looks something up.
pub fn lookup(cx: &Context, reader: &Node, lookup: &Lookup) -> Result<Reading, Halt> {
    let reading = match (lookup, reachable_producer(cx, reader, lookup)) {
        (Lookup::Ssm(name), _) => ssm(cx, reader, name)?,
        (Lookup::Export(name), producer) => export(cx, reader, producer, name)?,
        (Lookup::StackOutput { output: name, .. }, Some(producer)) => output(cx, producer, name)?,
        (Lookup::StackOutput { stack, output, role: Some(_), .. }, None) => {
            Reading::unreadable(format!(
                "Output `{output}` of stack `{stack}` is read with a role that stackgate does not assume, \
             so the digest does not bind its value."
            ))
        }
        (Lookup::StackOutput { stack, output, region, role: None }, None) => {
            let site = Site {
                region: region.clone().unwrap_or_else(|| reader.key.region.clone()),
                ..reader.site()
            };
            let live = cx.inquiry.stack(site, stack)?.and_then(|stack| stack.outputs.get(output));
            Reading::settled(live, || {
                format!("There is no stack `{stack}` with an output `{output}`. Deploy it first.")
            })
        }
    };
    Ok(reading.looked_up())
}

fn export(
    cx: &Context,
    reader: &Node,
    producer: Option<&Node>,
    name: &str,
) -> Result<Reading, Halt> {
    let deployed = match producer {
        Some(producer) => cx.inquiry.stack_of(producer)?.and_then(|stack| stack.export(name)),
        None => None,
    };
    if let Some(producer) = producer
        && (deployed.is_some() || changing(cx, producer)?.is_some())
    {
        let mut reading = output(cx, producer, &cx.graph.wirings[producer.name()].exports[name])?;
        reading.live = deployed.cloned();
        return Ok(reading);
    }
    Ok(Reading::settled(cx.inquiry.exports(reader.site())?.get(name), || match producer {
        Some(producer) => format!(
            "No export named `{name}` found. Plan `{0}` too, with `/plan {0}`.",
            producer.name()
        ),
        None => format!(
            "No export named `{name}` found, and no component exports it. Deploy it first, or correct the name."
        ),
    }))
}

fn reachable_producer<'a>(cx: &'a Context, reader: &Node, lookup: &Lookup) -> Option<&'a Node> {
    cx.graph.producer(reader, lookup).filter(|producer| producer.limit.is_none())
}
