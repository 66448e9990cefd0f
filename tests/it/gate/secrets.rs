//! Marked secrets are looked for in everything that stackgate writes.

use std::path::Path;

use testkit::cli::Project;

use super::*;

const DEPLOYED: &str = "marked-deployed-7f3a9c";
const GIVEN: &str = "marked-given-2b8e41";

/// `Kept` has only its deployed value; `Given` comes from the config.
fn template(label: &str) -> String {
    format!(
        "Parameters:
  Kept: {{Type: String, NoEcho: true}}
  Given: {{Type: String, NoEcho: true}}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !Sub '{label}-${{Kept}}-${{Given}}'
  Other:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !Sub '{label}-${{Given}}'
Outputs:
  Careless:
    Value: !Sub '{label}-${{Kept}}-${{Given}}'
"
    )
}

fn rules(given: &str) -> String {
    config("", &format!("{{app: {{template: app.yaml, parameters: {{Given: {given}}}}}}}"))
}

/// The database, its write-ahead log and the service's logs. The git cache is in a folder of its own.
fn files_in(folder: &Path) -> Vec<(String, String)> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    let files = paths.filter(|path| path.is_file() && !path.ends_with("app-key.pem"));
    files.map(|path| (path.display().to_string(), read(&path))).collect()
}

#[tokio::test]
async fn no_secret_reaches_a_comment_a_status_a_log_a_saved_plan_or_the_database() {
    let files = [("stackgate.yml", rules("first")), ("app.yaml", template("one"))];
    let w = world(files).env("STACKGATE_LOG", "trace").start().await;
    w.aws.deploy("app", &template("one"), &[("Kept", DEPLOYED), ("Given", "first")]).await;
    let changed = [("stackgate.yml", rules(GIVEN)), ("app.yaml", template("two"))];

    let project = Project::new(changed.clone()).on(&w.aws);
    let run = project.run("plan --format json --out saved.json").await;
    assert_eq!(run.code, 0, "{}", run.stderr);
    let mut written = vec![
        ("the terminal".to_owned(), run.stdout + &run.stderr),
        ("the saved plan".to_owned(), project.read("saved.json")),
    ];

    let pr = w.open(changed).await;
    pr.approve("reviewer").await;
    w.aws.fail_execution("app", "Other", &format!("`{GIVEN}` is not valid"));
    assert_says(&pr.says("author", "/apply").await, "is not valid");
    w.aws.fail_execution("app", "Setting", &format!("`{DEPLOYED}` is not valid"));
    assert_says(&pr.says("author", "/apply").await, "The reason is withheld");
    assert_applied(&w, &pr).await;
    assert_eq!(w.aws.outputs("app").await["Careless"], format!("two-{DEPLOYED}-{GIVEN}"));
    w.finish().await;

    let requests = w.github.requests().into_iter();
    written
        .extend(requests.map(|request| (request.operation.to_string(), request.body.to_string())));
    written.extend(files_in(w.folder()));
    assert!(written.iter().filter(|(_, text)| text.contains("Careless")).count() >= 3);
    let key = testkit::github::private_key_pem();
    let mut secrets = vec![DEPLOYED.into(), GIVEN.into(), w.github.webhook_secret()];
    secrets.extend(w.github.tokens());
    secrets.extend(key.lines().nth(3).map(str::to_owned));
    for (place, text) in &written {
        for secret in &secrets {
            let around = text.lines().find(|line| line.contains(secret));
            assert!(around.is_none(), "{secret} is in {place}: {:.2000}", around.unwrap());
        }
    }
}
