//! Forecasts against the real translator. A value in one of SAM's own templates is made a hole, and
//! the forecast must cover what SAM makes once that is filled, with the very values that it showed.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value as Json, json};
use testkit::sam::{Translator, valid_templates};

use super::*;
use crate::catalog::SAM_APPLICATION;
use crate::template::Template;

/// The place of each value in a template that a parameter could give, with a name for its kind.
fn values(node: &Json, pointer: &str, kind: &str, found: &mut Vec<(String, String)>) {
    match node {
        Json::Object(map) if map.keys().any(|key| key == "Ref" || key.starts_with("Fn::")) => {}
        Json::Object(map) => {
            for (key, value) in map.iter().filter(|(key, _)| *key != "Type") {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                // The name of a resource or an event is left out, in favour of its type.
                let step = value["Type"].as_str().unwrap_or(key);
                values(value, &pointer, &format!("{kind}.{step}"), found);
            }
        }
        Json::Array(items) if !items.is_empty() => {
            values(&items[0], &format!("{pointer}/0"), kind, found);
        }
        Json::Array(_) | Json::Null => {}
        _ => found.push((pointer.to_owned(), kind.to_owned())),
    }
}

/// Each resource's type and values, with every hash left open.
fn contents(side: &StackInputs) -> BTreeSet<String> {
    static HASH: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"[0-9a-f]{40}\b|[0-9a-f]{10,}\b|[0-9a-f]*<hash>").unwrap()
    });
    let stack = side.evaluate();
    let lines = stack.resources.iter().flat_map(|(address, resource)| {
        let fields = resource.properties.iter().chain(&resource.attributes);
        let fields = fields.map(move |(name, it)| format!("{address}.{name} = {}", it.value));
        fields.chain([format!("{address} is {}", resource.resource_type)])
    });
    lines.map(|line| HASH.replace_all(&line, "#").into_owned()).collect()
}

/// One template with one of its values taken from the parameter `Hole`.
struct Case<'a> {
    written: Json,
    pointer: &'a str,
    /// It has the language extensions, which write each parameter's value in before SAM runs.
    has_extensions: bool,
}

impl Case<'_> {
    fn processed(&self, sam: &mut Translator, value: &str) -> Option<StackInputs> {
        let mut sent = self.written.clone();
        if self.has_extensions {
            *sent.pointer_mut(self.pointer).unwrap() = value.into();
        }
        Some(side(&sam.translate(&sent.to_string(), &json!({"Hole": value}))?).given("Hole", value))
    }

    /// The written side, with the hole open.
    fn side(&self) -> StackInputs {
        let mut written = self.written.clone();
        let extensions = self.has_extensions.then_some("AWS::LanguageExtensions");
        written["Transform"] = json!(Vec::from_iter(extensions.into_iter().chain([SAM_TRANSFORM])));
        side(&written.to_string()).given("Hole", hole())
    }

    /// Says how the forecasts went: for a new stack, for a new value, and for the deployed value.
    fn outcome(&self, sam: &mut Translator, value: &str) -> Result<&'static str, String> {
        let side = self.side();
        let Ok(stand_ins) = StandIns::new(&side, &Digest::of_bytes("sent")) else {
            return Ok("no forecast, by rule");
        };
        let Some(real) = self.processed(sam, value) else {
            return Ok("SAM takes no parameter there");
        };
        let Some(trial) = self.processed(sam, &stand_ins.stand_in(0)) else {
            return Ok("no forecast, since SAM refuses the stand-in");
        };
        let other = self.processed(sam, &format!("{value}2"));
        for before in [None, other.as_ref(), Some(&real)] {
            let (schemas, deployed) = (Schemas::default(), before.map(|it| &*it.template));
            let Ok(after) = stand_ins.processed_side(&side, &trial.template, deployed) else {
                return Ok("no forecast, since the stand-in is in a name");
            };
            let foreseen = forecast(before, &after, &schemas).entries.ok_or("it lists nothing")?;
            let actual = crate::forecast::forecast(before, &real, &schemas).entries.unwrap();
            let (shown, made) = (contents(&after.given("Hole", value)), contents(&real));
            let mut wrong = breaches(&foreseen, &actual);
            wrong.extend(made.symmetric_difference(&shown).cloned());
            if !wrong.is_empty() {
                return Err(wrong.join("\n    "));
            }
        }
        Ok("right")
    }
}

#[test]
#[ignore = "run by scripts/check-sam-templates"]
fn forecasts_are_right_on_the_templates_of_sam() {
    let (mut sam, mut tried) = (Translator::start(), BTreeSet::new());
    let mut counts = BTreeMap::<_, usize>::new();
    for path in valid_templates() {
        let template = Template::parse("t.yaml", &std::fs::read(&path).unwrap()).unwrap();
        // SAM asks the application repository about these, and CloudFormation alone runs a macro.
        let has_others = template.transforms().iter().any(|(name, _)| name != SAM_TRANSFORM);
        if has_others || template.resource_types().contains(SAM_APPLICATION) {
            continue;
        }
        let root: Json = serde_json::from_str(&template.root().to_json()).unwrap();
        let mut found = Vec::new();
        values(&root, "", "", &mut found);
        let is_read = |kind: &str| {
            let is_property = kind.contains("::Serverless::") && kind.contains(".Properties.");
            (is_property || kind.starts_with(".Globals.")) && !kind.contains(".Definition")
        };
        for (pointer, kind) in found {
            if !is_read(&kind) || !tried.insert(kind.clone()) {
                continue;
            }
            let mut written = root.clone();
            let value =
                std::mem::replace(written.pointer_mut(&pointer).unwrap(), json!({"Ref": "Hole"}));
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            written["Parameters"]["Hole"] = json!({"Type": "String"});
            for has_extensions in [false, true] {
                let case = Case { written: written.clone(), pointer: &pointer, has_extensions };
                let outcome = case.outcome(&mut sam, &value).unwrap_or_else(|wrong| {
                    println!("{} {pointer} ({has_extensions}):\n    {wrong}", path.display());
                    "wrong"
                });
                if !has_extensions && outcome.starts_with("no forecast") {
                    println!("{kind}: {outcome}");
                }
                let transforms =
                    if has_extensions { "with the language extensions" } else { "SAM alone" };
                *counts.entry((transforms, outcome)).or_default() += 1;
            }
        }
    }
    println!("{} kinds of value were made a hole.", tried.len());
    for ((transforms, outcome), count) in &counts {
        println!("{transforms}, {outcome}: {count}");
    }
    assert!(counts.keys().all(|(_, outcome)| *outcome != "wrong"));
    assert!(counts[&("SAM alone", "right")] > tried.len() / 2);
}
