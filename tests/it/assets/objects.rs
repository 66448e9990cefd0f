//! Zips and nested templates, in a terminal.

use std::io::{Cursor, Write};

use serde_json::json;
use testkit::aws::{Aws, Loose};
use testkit::faults::{Fault, When};
use zip::write::SimpleFileOptions;

use super::{API, App, bootstrapped, hash, published, unzipped};

const CODE: [(&str, &str); 3] = [(".env", "0"), ("bin/run.sh", "1"), ("index.js", "first-code")];

/// Publishes code as another tool would, in a zip with other bytes than stackgate's.
async fn put_zip(aws: &Aws, version: &str, files: &[(&str, &str)]) {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files.iter().rev() {
        let mode = if name.ends_with(".sh") { 0o775 } else { 0o664 };
        zip.start_file(*name, SimpleFileOptions::default().unix_permissions(mode)).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    let key = format!("{}.zip", hash(version));
    aws.put_object(&aws.cdk_bucket(), &key, zip.finish().unwrap().into_inner()).await;
}

#[tokio::test]
async fn a_plan_writes_only_a_nested_template_and_an_apply_publishes_the_code() {
    let (aws, project) = bootstrapped().await;
    let app = App::new().with_code("one", &CODE);
    app.synth(&project);
    assert!(project.plan().await.ok().entries(API).contains(&"create Child/Handler".to_owned()));
    let nested = aws.object(&aws.cdk_bucket(), &app.nested_key).await.unwrap();
    assert_eq!(format!("{}.json", hash(nested)), app.nested_key);
    assert_eq!(aws.calls_to("PutObject").len(), 1);

    // The same key with other contents is another plan.
    App::new().with_code("one", &[("index.js", "swapped")]).synth(&project);
    project.apply().await.exits(3);
    assert_eq!((published(&aws), aws.executed()), (vec![], vec![]));

    app.synth(&project);
    project.apply().await.ok();
    assert_eq!(
        unzipped(&aws, "one").await,
        ["644 .env 0", "755 bin/run.sh 1", "644 index.js first-code"]
    );
    for put in aws.calls_to("PutObject") {
        let sent = ["IfNoneMatch", "ExpectedBucketOwner", "ServerSideEncryption"];
        assert_eq!(sent.map(|it| put.parameters.text(it)), ["*", aws.account(), "aws:kms"]);
    }
    assert_eq!(aws.calls_to("AssumeRole").len(), 0);
    let again = project.plan().await.ok().member(API);
    assert_eq!((&again["operation"], &again["problems"]), (&json!("nothing"), &json!([])));

    App::new().with_code("one", &[CODE[0], CODE[1], ("index.js", "fixed hash")]).synth(&project);
    project.plan().await.ok().says("is not deployed").says("for it, in `index.js`");

    // Another tool has published the same files already.
    let next = [CODE[1], ("index.js", "second-code"), ("lib/new.js", "2")];
    put_zip(&aws, "two", &next).await;
    App::new().with_code("two", &next).synth(&project);
    let plan = project.plan().await.ok();
    assert!(plan.entries(API).contains(&"update Child/Handler".to_owned()), "{plan}");
    let expected = json!({".env": "removed", "index.js": "changed", "lib/new.js": "added"});
    assert_eq!(plan.member(API)["assets"][0]["files"], expected);
    assert!(!project.read("../plan.json").contains("second-code"));
    project.apply().await.ok();
    assert_eq!(published(&aws), [format!("{}.zip", hash("one"))]);
}

#[tokio::test]
async fn a_key_that_holds_something_else_is_neither_deployed_nor_overwritten() {
    let (aws, project) = bootstrapped().await;
    let (bucket, poison) = (aws.cdk_bucket(), [("index.js", "poison")]);
    put_zip(&aws, "early", &poison).await;
    App::new().with_code("early", &CODE).synth(&project);
    project.plan().await.exits(1).says("overwrites nothing").says("Api.assets.json");

    // It comes after the apply has looked, and before the upload.
    App::new().with_code("late", &CODE).synth(&project);
    project.plan().await.ok();
    let held = aws.faults().add(When::named("PutObject").containing(".zip"), Fault::HoldBefore);
    let (applied, ()) = tokio::join!(project.apply(), async {
        held.reached().await;
        put_zip(&aws, "late", &poison).await;
        held.release();
    });
    applied.exits(1).says("overwrites nothing");
    assert_eq!(unzipped(&aws, "late").await, ["664 index.js poison"]);

    let app = App::new().with_code("nested", &CODE);
    app.synth(&project);
    aws.put_object(&bucket, &app.nested_key, r#"{"Resources": {}}"#).await;
    project.plan().await.exits(1).says("someone has altered it");
    // CDK itself publishes it with its white space.
    aws.put_object(&bucket, &app.nested_key, project.read("cdk.out/Child.nested.template.json"))
        .await;
    project.plan().await.ok();

    aws.give_away_bucket(&bucket);
    project.plan().await.exits(1).says(&format!("It must belong to account {}", aws.account()));
    assert_eq!(aws.executed(), [""; 0]);
}
