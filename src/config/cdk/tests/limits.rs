//! The limits on an assembly.

use serde_json::Map;
use testkit::limits::{holds, numbered, stated};

use super::*;
use crate::config::cdk::assembly;
use crate::model::Problem;
use crate::source::with_sizes;

const MANIFEST: &str = "out/manifest.json";
const ONE_PLACE: &str = "components: {shop: {cdk: out, stacks: '*'}}";

fn stack() -> Value {
    json!({
        "type": "aws:cloudformation:stack",
        "environment": "aws://unknown-account/unknown-region",
        "properties": {"templateFile": "t"},
    })
}

fn stage(folder: &str) -> Value {
    json!({"type": "cdk:cloud-assembly", "properties": {"directoryName": folder}})
}

/// `count` copies of an artifact, whose ids are `prefix` and a number from 0.
fn many(prefix: &str, count: usize, artifact: &Value) -> Map<String, Value> {
    (0..count).map(|nth| (format!("{prefix}{nth}"), artifact.clone())).collect()
}

fn manifest(artifacts: impl IntoIterator<Item = (String, Value)>) -> String {
    json!({"artifacts": Map::from_iter(artifacts)}).to_string()
}

fn only_manifest(text: String) -> Option<Assembly> {
    Some(Assembly([("manifest.json".to_owned(), text)].into()))
}

fn read(files: &[(&str, &str)]) -> Result<usize, Problem> {
    assembly::read(&*in_memory(files), "out").unwrap().map(|stacks| stacks.len())
}

/// Reads an assembly whose one stack has this property.
fn with_property(key: &str, value: Value) -> Result<usize, Problem> {
    let mut stack = stack();
    stack["properties"][key] = value;
    read(&[(MANIFEST, &manifest(many("S", 1, &stack)))])
}

#[test]
fn of_stacks_and_stages() {
    let refusal = "stackgate.yml:1: `stacks` takes 1 to 2000 names. A `*` stands for many.";
    holds("Names in `stacks`", 2000, refusal, |count| {
        load(&ONE_PLACE.replace("'*'", &format!("[{}]", numbered(count, "S#, "))), None)
    });
    let refusal = "out/in/manifest.json: There are more than 2000 stacks. Split the app.";
    holds("Stacks of an app", 2000, refusal, |count| {
        let outer = manifest(many("S", 1, &stack()).into_iter().chain(many("In", 1, &stage("in"))));
        let inner = manifest(many("T", count - 1, &stack()));
        read(&[(MANIFEST, &outer), ("out/in/manifest.json", &inner)])
    });
    let refusal = "out/manifest.json: There are more than 500 stages…Split the app.";
    holds("Stages of an app", 500, refusal, |count| {
        let all =
            manifest(many("S", 1, &stack()).into_iter().chain(many("In", count, &stage("in"))));
        read(&[(MANIFEST, &all), ("out/in/manifest.json", "{}")])
    });
    holds(
        "Depth of stages",
        10,
        "in/manifest.json: …more than 10 deep. Split the app.",
        |levels| {
            let (outer, innermost) =
                (manifest(many("In", 1, &stage("in"))), manifest(many("S", 1, &stack())));
            let paths = Vec::from_iter(
                (0..=levels).map(|at| format!("out/{}manifest.json", "in/".repeat(at))),
            );
            let mut files =
                Vec::from_iter(paths.iter().map(|path| (path.as_str(), outer.as_str())));
            files[levels].1 = &innermost;
            read(&files)
        },
    );
}

#[test]
fn of_one_stack() {
    let of_stack = |rest| format!("out/manifest.json: The stack `S0` {rest}");
    holds("A CDK stack's tags", 50, &of_stack("has more than 50 tags. Remove some."), |count| {
        with_property("tags", many("k", count, &json!("v")).into())
    });
    let refusal = of_stack("has a tag `k` of more than 1536 bytes. Shorten it.");
    holds("One such tag", 1536, &refusal, |bytes| {
        with_property("tags", json!({"k": "v".repeat(bytes - 1)}))
    });
    holds("A CDK stack's `notificationArns`", 5, &of_stack("needs at most 5"), |count| {
        with_property("notificationArns", (0..count).map(|nth| format!("arn:{nth}")).collect())
    });
    let refusal = of_stack("has a `templateFile` of more than 1024 bytes. Shorten its id.");
    holds("A path in a manifest", 1024, &refusal, |bytes| {
        with_property("templateFile", "t".repeat(bytes - "out/".len()).into())
    });
    let refusal = of_stack("has more than 20 asset manifests. Split it.");
    holds("A stack's asset manifests", 20, &refusal, |count| {
        let assets =
            |id: &String| json!({"type": "cdk:asset-manifest", "properties": {"file": id}});
        let (ids, mut stack) = (Vec::from_iter((0..count).map(|nth| format!("A{nth}"))), stack());
        stack["dependencies"] = json!(ids);
        let all = ids.iter().map(|id| (id.clone(), assets(id))).chain(many("S", 1, &stack));
        read(&[(MANIFEST, &manifest(all))])
    });
}

#[test]
fn warnings_past_the_limit_are_said_to_be_left_out() {
    let most = stated("CDK's warnings for a stack", 10);
    let [at, past] = [most, most + 1].map(|count| {
        let web =
            (0..count).fold(Stack::new("Web"), |it, n| it.annotated("warning", &n.to_string()));
        let config = load(ONE_PLACE, Some(Assembly::of([web]))).unwrap();
        config.members[&"shop:Web".into()].cdk.as_ref().unwrap().warnings.clone()
    });
    assert_eq!((at.len(), &past[..most]), (most, &at[..]));
    assert_eq!(
        past[most..],
        [Problem::warning("CDK has more warnings, which `cdk synth` prints.")]
    );
}

#[test]
fn of_a_files_size() {
    let refusal = "out/manifest.json: …the limit is 67108864; make it smaller.";
    holds("A manifest or a metadata file", 64 << 20, refusal, |bytes| {
        let text = manifest(many("S", 1, &stack()));
        assembly::read(&*with_sizes(&[(MANIFEST, &text)], &[(MANIFEST, bytes)]), "out").unwrap()
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_the_size_of_all_files() {
    let refusal = "out/m: …more than 512 MiB. Split the app.";
    holds("All manifests and metadata", 512 << 20, refusal, |bytes| {
        let mut stack = stack();
        stack["additionalMetadataFile"] = "m".into();
        let (text, each) = (manifest(many("S", 511, &stack)), 1 << 20);
        let padded = |text: &str, bytes: usize| text.to_owned() + &" ".repeat(bytes - text.len());
        read(&[(MANIFEST, &padded(&text, bytes - 511 * each)), ("out/m", &padded("{}", each))])
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_dependencies() {
    let refusal =
        "out/manifest.json: The stacks have more than 250000 dependencies. Split the app.";
    holds("Dependencies between an app's members", 250_000, refusal, |count| {
        let waiting = |firsts: usize| {
            let mut stack = stack();
            stack["dependencies"] = (0..firsts).map(|nth| format!("A{nth}")).collect();
            stack
        };
        let all = [
            many("A", 500, &stack()),
            many("B", 500, &waiting(500)),
            many("C", 1, &waiting(count - 500 * 500)),
        ];
        load(ONE_PLACE, only_manifest(manifest(all.into_iter().flatten())))
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_members_counts_each_stack_and_no_app() {
    let refusal = "out/manifest.json: There are more than 10000 members. Move some";
    holds("Members", 10_000, refusal, |count| {
        let [eu, us] = ["eu-west-#, ", "us-east-#, "].map(|region| numbered(50, region));
        let config = format!(
            "version: 2\nenvironments: {{eu: {{regions: [{eu}]}}, us: {{regions: [{us}]}}}}\ncomponents:\n \
             a: {{cdk: out, stacks: '*', environments: eu}}\n \
             b: {{cdk: out, stacks: '*', environments: us}}\n{}",
            numbered(count - 100 * 100, " x#: {template: t, environments: eu-eu-west-1}\n")
        );
        load(&config, only_manifest(manifest(many("S", 100, &stack()))))
    });
}
