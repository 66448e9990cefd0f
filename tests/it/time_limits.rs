//! The time limits that environment variables set.

use testkit::cli::Project;

#[tokio::test]
async fn a_time_limit_that_is_no_number_stops_the_command() {
    let config = "version: 1\ncomponents: {app: {template: app.yaml}}";
    for variable in ["STACKGATE_AWS_TIMEOUT_SECONDS", "STACKGATE_BUSY_WAIT_SECONDS"] {
        let project = Project::new([
            ("stackgate.yml", config),
            ("app.yaml", "Resources: {Topic: {Type: AWS::SNS::Topic}}"),
        ]);
        let run = project.with_env(variable, "10m").run("check").await;
        run.exits(1).says(&format!("{variable} must be a number of seconds"));
    }
}
