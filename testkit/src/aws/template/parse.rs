//! Reads YAML or JSON into a tree of strings, with short tags spelled out.

use serde_json::{Map, Value, json};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Tag};

pub fn parse(text: &str) -> Result<Value, String> {
    let mut events = Vec::new();
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        events.push(event.map_err(|error| format!("YAML not well-formed. ({error})"))?.0);
    }
    if events.iter().any(|event| matches!(event, Event::Alias { .. })) {
        return Err("YAML aliases are not allowed in CloudFormation templates".to_owned());
    }
    let mut template = node(&mut events.into_iter()).filter(Value::is_object);
    // The order of keys means nothing to CloudFormation.
    template.iter_mut().for_each(Value::sort_all_objects);
    template.ok_or_else(|| "unsupported structure.".to_owned())
}

/// The next node, or nothing at the end of a list or map.
fn node<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> Option<Value> {
    let (value, tag) = match events.next()? {
        Event::Scalar { value, style, tag, .. } => {
            let empty =
                matches!(style, ScalarStyle::Plain { .. }) && matches!(&*value, "" | "~" | "null");
            (if empty { Value::Null } else { value.into() }, tag)
        }
        Event::SequenceStart { tag, .. } => (std::iter::from_fn(|| node(events)).collect(), tag),
        Event::MappingStart { tag, .. } => {
            let entry = || Some((node(events)?.as_str()?.to_owned(), node(events)?));
            (std::iter::from_fn(entry).collect::<Map<_, _>>().into(), tag)
        }
        Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
        _ => return node(events),
    };
    Some(match tag.as_deref().filter(|tag| tag.original_handle() == "!").map(Tag::suffix) {
        None => value,
        Some(name @ ("Ref" | "Condition")) => json!({name: value}),
        Some(name) => json!({format!("Fn::{name}"): value}),
    })
}
