//! Probes of the values that stacks read and show.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use testkit::aws::Loose;

use super::client::refusal;
use super::lab::{Lab, MORE, TOPIC, body, entry, with};
use crate::probe::{Answer, HOLDS};

fn parameter_template(lab: &Lab) -> String {
    let properties = json!({"Name": lab.parameter(), "Type": "String", "Value": "one"});
    format!("Resources:\n  Setting: {{Type: AWS::SSM::Parameter, Properties: {properties}}}\n")
}

fn reader_template(lab: &Lab) -> String {
    topic_called(&format!("{{{{resolve:ssm:{}}}}}", lab.parameter()).into())
}

fn topic_called(name: &Value) -> String {
    let properties = json!({"TopicName": name});
    format!("Resources:\n  Topic: {{Type: AWS::SNS::Topic, Properties: {properties}}}\n")
}

pub async fn masked_and_mangled(lab: Lab) -> Answer {
    let template = format!(
        "Parameters: {{Key: {{Type: String, NoEcho: true}}}}\n{TOPIC}Outputs: {{Word: {{Value: Grüße}}}}"
    );
    let parameters = json!({"Parameters": [{"ParameterKey": "Key", "ParameterValue": "hidden"}]});
    let stack = lab.deploy(&lab.stack("app"), with(body(template), parameters)).await?;
    ensure!(stack["Parameters"][0]["ParameterValue"] == "****", "a NoEcho value is not ****");
    let word = stack["Outputs"][0].text("OutputValue");
    ensure!(["Gr??e", "Grüße"].contains(&word), "the output is {word}");
    Ok(if word.is_ascii() { "other characters become ?" } else { "other characters stay" })
}

pub async fn exports(lab: Lab) -> Answer {
    let (base, app, name) = (lab.stack("base"), lab.stack("app"), &lab.prefix);
    let importers = || lab.client.cloudformation("ListImports", json!({"ExportName": name}));
    let reader = format!(
        "{TOPIC}  Reader: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: !ImportValue {name}}}}}"
    );
    lab.deploy(
        &base,
        body(format!("{TOPIC}Outputs: {{Word: {{Value: a, Export: {{Name: {name}}}}}}}")),
    )
    .await?;
    refusal(importers().await, &["is not imported by any stack"])?
        .context("an unused export has importers")?;
    lab.deploy(&app, body(reader)).await?;
    ensure!(importers().await?["Imports"] == json!([app]), "its importer is not listed");

    let set = lab.try_plan(&base, body(TOPIC)).await?;
    if set["Status"] != "FAILED" {
        lab.start(&set, None).await?;
        ensure!(lab.ended(&set).await?.list("Outputs").len() == 1, "an export in use was removed");
    }
    Ok(HOLDS)
}

pub async fn ssm_reference(lab: Lab) -> Answer {
    let (stack, template) = (lab.stack("app"), reader_template(&lab));
    lab.put_parameter(&format!("{stack}-old")).await?;
    lab.deploy(&stack, body(&template)).await?;
    lab.put_parameter(&format!("{stack}-new")).await?;
    after_the_move(&lab, &stack, template).await
}

pub async fn output_reference(lab: Lab) -> Answer {
    let (source, stack) = (lab.stack("source"), lab.stack("app"));
    let gives = |age: &str| body(format!("{TOPIC}Outputs: {{Name: {{Value: {stack}-{age}}}}}"));
    let name = json!({"Fn::GetStackOutput": {"StackName": source, "OutputName": "Name"}});
    let template = topic_called(&name);
    lab.deploy(&source, gives("old")).await?;
    lab.deploy(&stack, body(&template)).await?;
    lab.deploy(&source, gives("new")).await?;
    after_the_move(&lab, &stack, template).await
}

/// Updates something else in a stack whose topic takes its name from a value that has moved.
async fn after_the_move(lab: &Lab, stack: &str, template: String) -> Answer {
    let set = lab.plan(stack, body(template + MORE)).await?;
    lab.execute(&set).await?;
    Ok(
        match (
            entry(&set, "Topic").is_null(),
            lab.physical_id(stack, "Topic").await?.ends_with("-new"),
        ) {
            (true, true) => "the change set does not see it",
            (false, _) => "the change set sees it",
            (true, false) => "it is not read again",
        },
    )
}

pub async fn processed_reference(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.put_parameter(&stack).await?;
    lab.deploy(
        &stack,
        body(format!("Transform: AWS::LanguageExtensions\n{}", reader_template(&lab))),
    )
    .await?;
    let processed = lab.ask("GetTemplate", &stack, json!({"TemplateStage": "Processed"})).await?;
    let reference = format!("{{{{resolve:ssm:{}}}}}", lab.parameter());
    ensure!(processed.text("TemplateBody").contains(&reference), "the reference is gone");
    Ok(HOLDS)
}

pub async fn ssm_dates(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(parameter_template(&lab))).await?;
    let found = lab.client.ssm("GetParameters", json!({"Names": [lab.parameter()]})).await?;
    let written = found["Parameters"][0]["LastModifiedDate"].as_f64().context("it has no date")?;
    let mut events = lab.events(&stack).await?;
    events.retain(|it| it["LogicalResourceId"] == "Setting");
    let after = |event: Option<&Value>| {
        let time: Timestamp = event.context("it has no events")?.text("Timestamp").parse()?;
        anyhow::Ok((written * 1000.0) as i64 - time.as_millisecond())
    };
    let (start, end) = (after(events.last())?, after(events.first())?);
    ensure!(
        start >= -1000 && end <= 0,
        "it is dated {start} ms after the first event, and {end} ms after the last"
    );
    Ok(HOLDS)
}

pub async fn conditional_upload(lab: Lab) -> Answer {
    lab.make_bucket().await?;
    let look = lab.client.s3(&format!("HEAD {}/key", lab.bucket()), &[], &[]).await;
    refusal(look, &["HTTP 404"])?.context("a missing object was found")?;
    lab.upload("key", "first").await?;
    refusal(lab.upload("key", "second").await, &["HTTP 412"])?.context("it was overwritten")?;
    Ok(HOLDS)
}

pub async fn drift(lab: Lab) -> Answer {
    let stack = lab.stack("app");
    lab.deploy(&stack, body(parameter_template(&lab))).await?;
    for (value, expected) in [("one", "IN_SYNC"), ("two", "DRIFTED")] {
        lab.put_parameter(value).await?;
        let found = lab.detect_drift(&stack).await?["StackDriftStatus"].take();
        ensure!(found == expected, "it is {found}, not {expected}");
    }
    Ok(HOLDS)
}
