//! `stackgate forecast`: what a change to one stack may do, without AWS.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::{Exit, print};
use crate::catalog::Schemas;
use crate::config::{OnReplace, ParameterFile, ParameterValue};
use crate::forecast::{forecast, hazards, passed_names};
use crate::impact::{ImpactRule, ImpactRules, assess};
use crate::masking::{InputText, hardened};
use crate::model::impact::Impacts;
use crate::model::review::Review;
use crate::model::{Counts, Entry, EntrySource, Problem, any_error};
use crate::package::load_loose;
use crate::planner::{unassigned, undeclared};
use crate::render;
use crate::review::review;
use crate::template::{Given, Lookup, MAX_BYTES, Origin, StackInputs};
const UNKNOWN: Given = Given::Unknown { from: None };

#[derive(clap::Args)]
pub struct ForecastArgs {
    /// The new template
    #[arg(long, value_name = "TEMPLATE")]
    after: PathBuf,
    /// The new parameters and tags, in any format that `parameter_files` takes
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// The deployed template. Without it, the stack is new
    #[arg(long, value_name = "TEMPLATE")]
    before: Option<PathBuf>,
    /// The deployed parameters and tags
    #[arg(long, value_name = "FILE", requires = "before")]
    before_parameters: Option<PathBuf>,
    /// A parameter, export or SSM parameter whose new value is not known. May be repeated
    #[arg(long, value_name = "NAME")]
    unknown: Vec<String>,
    /// What an SSM parameter holds now. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    ssm: Vec<(String, String)>,
    /// What it held when the stack was deployed, if that was something else
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair, requires = "before")]
    before_ssm: Vec<(String, String)>,
    /// The value of `AWS::StackName`
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// The value of `AWS::Region`
    #[arg(long, env = "AWS_REGION")]
    region: Option<String>,
    /// The rule that decides what needs `--destructive`
    #[arg(long, value_enum, value_name = "MODE", default_value = "block")]
    on_replace: OnReplace,
    #[arg(long, value_enum, default_value_t = ForecastFormat::Text)]
    format: ForecastFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ForecastFormat {
    Text,
    Json,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Default)]
struct ForecastReport {
    entries: Option<Vec<Entry>>,
    impacts: Impacts,
    review: Review,
    problems: Vec<Problem>,
}

pub fn run(args: &ForecastArgs) -> Result<Exit> {
    let report = report(args)
        .unwrap_or_else(|problems| ForecastReport { problems, ..ForecastReport::default() });
    let entries = report.entries.as_deref();
    print(&match args.format {
        ForecastFormat::Text => {
            render::forecast(entries, &report.impacts, &report.review, &report.problems)
        }
        ForecastFormat::Json => render::json::pretty(json!({
            "source": if entries.is_some() { EntrySource::Forecast } else { EntrySource::None },
            "counts": render::json::counts(entries.map(Counts::of)),
            "entries": render::json::entries(entries.unwrap_or_default(), &report.impacts),
            "destructive": report.impacts.destructive,
            "problems": report.problems,
        })),
    })?;
    Ok(if any_error(&report.problems) { Exit::Failed } else { Exit::Done })
}

fn report(args: &ForecastArgs) -> Result<ForecastReport, Vec<Problem>> {
    let mut problems = Vec::new();
    let before = args.before.as_deref().map(|path| deployed_side(args, path)).transpose()?;
    let after = new_side(args, before.as_ref(), &mut problems)?;
    problems.extend(hardened(&after, before.as_ref()).check());
    let forecast = forecast(before.as_ref(), &after, &Schemas::default());
    let entries = forecast.entries.as_deref().unwrap_or_default();
    problems.extend(forecast.problems);
    let mut impacts = assess([before.as_ref(), Some(&after), before.as_ref()], entries);
    let rule = ImpactRule { on_replace: args.on_replace, ..ImpactRule::default() };
    ImpactRules(vec![rule]).judge_entries(entries, &mut impacts);
    if let Some(before) = &before {
        problems.extend(hazards(before, &after, entries, &impacts));
        problems.extend(passed_names(&before.evaluate(), &after.evaluate(), &Default::default()));
    }
    problems.dedup();
    let review =
        review(before.as_ref(), Some(&after), &impacts.expected(entries), &BTreeMap::new());
    Ok(ForecastReport { entries: forecast.entries, impacts, review, problems })
}

fn deployed_side(args: &ForecastArgs, path: &Path) -> Result<StackInputs, Vec<Problem>> {
    let (mut side, file) = (load(args, path)?, parameter_file(args.before_parameters.as_deref())?);
    for (name, parameter) in side.template.parameters() {
        let given = match file.parameters.get(name).map(|it| &it.value) {
            // `describe-stacks` prints this in place of a `NoEcho` value.
            Some(value) if parameter.no_echo && value.is_placeholder() => Given::Kept,
            Some(ParameterValue::Text(text)) => Given::Known(text.clone()),
            Some(_) => Given::Kept,
            None => parameter.default.clone().map_or(Given::Kept, Given::Known),
        };
        side.parameters.insert(name.clone(), given);
    }
    side.lookups.extend(ssm_values(&args.before_ssm));
    side.tags = file.tags.unwrap_or_default();
    Ok(side)
}

fn new_side(
    args: &ForecastArgs,
    before: Option<&StackInputs>,
    problems: &mut Vec<Problem>,
) -> Result<StackInputs, Vec<Problem>> {
    let (mut side, file) = (load(args, &args.after)?, parameter_file(args.parameters.as_deref())?);
    let template = side.template.clone();
    let mut missing = Vec::new();
    for (name, parameter) in template.parameters() {
        let deployed = before.and_then(|before| before.parameters.get(name));
        let deployed = deployed.map(|it| it.expose().map(|text| InputText::Plain(text.to_owned())));
        let unset =
            |keep| unassigned(name, parameter, deployed.as_ref(), keep).0.map(|it| it.given());
        let given = match file.parameters.get(name).map(|it| &it.value) {
            _ if args.unknown.contains(name) => Some(UNKNOWN),
            Some(value) if parameter.no_echo && value.is_placeholder() => unset(true),
            Some(ParameterValue::Text(text)) => Some(Given::Known(text.clone())),
            Some(ParameterValue::Previous) => unset(true),
            Some(_) => Some(UNKNOWN),
            None => unset(false),
        };
        missing.extend(given.is_none().then_some((name.as_str(), parameter.line)));
        side.parameters.insert(name.clone(), given.unwrap_or(UNKNOWN));
    }
    if let Some(&(_, line)) = missing.first() {
        let names = Vec::from_iter(missing.iter().map(|(name, _)| *name)).join(", ");
        let message = format!(
            "Parameters: [{names}] must have values. Give them with `--parameters`, or name them with `--unknown`."
        );
        problems.push(Problem::error(message).at(template.file(), line));
    }
    problems.extend(undeclared(&file.parameters, &template));
    problems.extend(file.problems);
    side.tags = file.tags.or(before.map(|before| before.tags.clone())).unwrap_or_default();
    problems.extend(mark_unknown_lookups(&mut side, &args.unknown));
    problems.extend(before.into_iter().flat_map(|_| unread_ssm(&side)));
    Ok(side)
}

fn mark_unknown_lookups(side: &mut StackInputs, names: &[String]) -> Vec<Problem> {
    let (reads, mut problems) = (side.evaluate().refs.reads.clone(), Vec::new());
    for name in names.iter().filter(|name| !side.parameters.contains_key(*name)) {
        let lookups = [Lookup::Export(name.clone()), Lookup::Ssm(name.clone())];
        match lookups.into_iter().find(|lookup| reads.contains_key(lookup)) {
            Some(lookup) => drop(side.lookups.insert(lookup, UNKNOWN)),
            None => {
                let message = format!(
                    "`--unknown {name}` names no parameter of the template, and nothing that it reads."
                );
                problems.push(Problem::error(message).in_file(side.template.file()));
            }
        }
    }
    problems
}

fn unread_ssm(side: &StackInputs) -> Vec<Problem> {
    let inputs = &side.evaluate().inputs;
    let unread = side.template.parameters().iter().filter(|(name, parameter)| {
        parameter.is_ssm()
            && inputs.get(&Origin::Parameter((*name).clone())).is_some_and(|it| !it.is_known())
    });
    let note = |name| {
        format!(
            "`{name}` is read from SSM, so it may have moved. `--ssm NAME=VALUE` gives its value."
        )
    };
    unread.map(|(name, it)| Problem::note(note(name)).at(side.template.file(), it.line)).collect()
}

fn ssm_values(pairs: &[(String, String)]) -> impl Iterator<Item = (Lookup, Given)> {
    pairs.iter().map(|(name, value)| (Lookup::Ssm(name.clone()), Given::Known(value.clone())))
}

/// One byte past the limit is read, so that the parser can refuse the file.
fn read(path: &Path) -> Result<Vec<u8>, Vec<Problem>> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    let problem = |error| {
        Problem::error(format!("The file cannot be read: {error}.")).in_file(path.to_string_lossy())
    };
    read.map(|_| bytes).map_err(|error| vec![problem(error)])
}

fn parameter_file(path: Option<&Path>) -> Result<ParameterFile, Vec<Problem>> {
    let Some(path) = path else { return Ok(ParameterFile::default()) };
    let (name, bytes) = (path.to_string_lossy(), read(path)?);
    if bytes.len() as u64 > ParameterFile::MAX_BYTES {
        return Err(vec![
            Problem::error("The file is too large to be a parameter file.").in_file(name),
        ]);
    }
    let file = ParameterFile::parse(&name, &bytes);
    if any_error(&file.problems) { Err(file.problems) } else { Ok(file) }
}

/// Loads a template with those of its children that are files on disk.
fn load(args: &ForecastArgs, path: &Path) -> Result<StackInputs, Vec<Problem>> {
    let child = |path: &str| read(Some(Path::new(path)).filter(|it| it.is_file())?).ok();
    let bundle = load_loose(&path.to_string_lossy(), &read(path)?, &child)?;
    Ok(StackInputs {
        lookups: ssm_values(&args.ssm).collect(),
        stack_name: args.stack.clone(),
        region: args.region.clone().filter(|region| !region.is_empty()),
        children: bundle.children,
        ..StackInputs::new(bundle.template)
    })
}
