//! `stackgate check` on the templates of SAM's own tests.

use testkit::cli::Project;
use testkit::sam::valid_templates;

/// The local paths that those templates name. SAM's tests fill them in, or never read them.
const PATHS: [&str; 5] =
    ["${codeuri}", "${contenturi}", "${definitionuri}", "${templateurl}", "my-code-uri"];

#[tokio::test]
#[ignore = "run by scripts/check-sam-templates"]
async fn check_finds_no_false_error_on_the_templates_of_sam() {
    let paths = valid_templates();
    let mut config = "environments: {main: {artifact_bucket: artifacts}}\ncomponents:\n".to_owned();
    let content = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
    let mut files = PATHS.map(|path| (path.to_owned(), content.to_owned())).to_vec();
    for (index, path) in paths.iter().enumerate() {
        let name = format!("{index}-{}", path.file_name().unwrap().display());
        config += &format!("  t{index}: {{template: {name}}}\n");
        // SAM's tests call the translator themselves, so many of the templates do not name it.
        let mut text = std::fs::read_to_string(path).unwrap();
        if !text.lines().any(|line| line.starts_with("Transform:")) {
            text += "\nTransform: AWS::Serverless-2016-10-31\n";
        }
        files.push((name, text));
    }
    files.push(("stackgate.yml".to_owned(), config));
    let run = Project::new(files).run("check --format json").await;
    let members = run.json()["members"].as_array().unwrap().clone();
    assert_eq!(members.len(), paths.len(), "{run}");

    let problems = members.iter().flat_map(|member| member["problems"].as_array().unwrap());
    let errors = Vec::from_iter(problems.filter(|problem| problem["severity"] == "error"));
    errors.iter().for_each(|it| println!("{}:{}: {}", it["file"], it["line"], it["message"]));
    println!("{} templates, {} errors", paths.len(), errors.len());
    assert!(errors.is_empty());
}
