//! An environment's `profile`, and `--credentials`.

use testkit::aws::new_account;

use super::*;

const ONE: &str =
    "components: {network: {template: network.yaml, parameters: {TopicName: orders}}}";

/// A project with these environments, whose user has this `~/.aws/config`.
fn project(aws: &Aws, environments: &str, profiles: &str) -> Project {
    let config = format!("version: 2\n{ONE}\nenvironments: {environments}");
    let project = Project::new([("stackgate.yml", config.as_str()), ("network.yaml", NETWORK)]);
    project.write("../aws-config", profiles);
    let path = project.path().join("../aws-config");
    project.on(aws).with_env("AWS_CONFIG_FILE", path.to_str().unwrap())
}

/// A profile with the keys of an account.
fn profile(name: &str, account: &str) -> String {
    format!("[profile {name}]\naws_access_key_id = {account}\naws_secret_access_key = dummy\n")
}

#[tokio::test]
async fn a_profile_stands_in_for_the_roles_and_for_keys_in_the_environment() {
    let aws = Aws::start().await;
    let prod = aws.at(&new_account(), aws.region());
    let (plan, apply, admin) = (prod.role("plan"), prod.role("apply"), prod.role("admin"));
    let environments =
        format!("{{prod: {{profile: acme, plan_role: '{plan}', apply_role: '{apply}'}}}}");
    let profiles = format!("[profile acme]\nrole_arn = {admin}\nsource_profile = me\n");
    let project = project(&aws, &environments, &(profiles + &profile("me", &new_account())))
        .with_env("AWS_ENDPOINT_URL_STS", aws.endpoint());
    let last_role = || aws.calls().pop().unwrap().caller.role;

    project.run("apply --yes").await.ok();
    assert_eq!(aws.executions()[0].caller.role, Some(admin));
    assert_eq!(prod.status("network").await.unwrap(), "CREATE_COMPLETE");
    project.run("status --credentials roles").await.ok();
    assert_eq!(last_role(), Some(plan));

    project.edit("stackgate.yml", "profile: acme", "profile: me");
    project.run("plan").await.exits(1).says("the credentials of the profile `me` are for account");
    project.edit("stackgate.yml", "profile: me", "profile: nobody");
    project.run("plan").await.exits(1).says("using the AWS profile `nobody`");
}

#[tokio::test]
async fn ones_own_credentials_must_be_for_the_account_of_the_roles() {
    let aws = Aws::start().await;
    let (own, other) = (aws.role("plan"), aws.at(&new_account(), aws.region()).role("plan"));
    let environments =
        format!("{{dev: {{plan_role: '{own}', profile: x}}, prod: {{plan_role: '{other}'}}}}");
    let project = project(&aws, &environments, "");

    project.run("apply --yes --credentials own --only prod").await.exits(1).says("are for account");
    assert_eq!(aws.calls_to("CreateChangeSet").len(), 0);
    project.run("apply --yes --credentials own --only dev").await.ok();
    assert_eq!(aws.executed(), ["network"]);
    assert_eq!(aws.calls_to("AssumeRole").len(), 0);
}

#[tokio::test]
async fn a_profile_gives_the_account_and_region_and_is_left_alone_with_its_environment() {
    let aws = Aws::start().await;
    let dev = aws.at(&new_account(), "eu-north-1");
    let profiles = profile("dev", dev.account()) + "region = eu-north-1\n";
    let environments = "{dev: {profile: dev}, prod: {profile: prod}, mine: {}}";
    let project = project(&aws, environments, &(profiles + &profile("prod", &new_account())));
    // Without any region, the SDK would look for an instance's.
    project.write("../aws-config", project.read("../aws-config") + "[default]\nregion = us-east-1");

    let mut command = project.command(testkit::tools::stackgate());
    command.env_remove("AWS_REGION").env_remove("AWS_DEFAULT_REGION");
    testkit::cli::Run::of(command.args(["apply", "--yes", "--only", "dev"])).await.ok();
    assert_eq!(dev.status("network").await.unwrap(), "CREATE_COMPLETE");
    assert!(aws.calls().iter().all(|call| call.place.account == dev.account()));
}

#[tokio::test]
async fn many_roles_are_assumed_with_one_sign_in() {
    let aws = Aws::start().await;
    let environment = |name| {
        format!("{name}: {{plan_role: '{}'}}", aws.at(&new_account(), aws.region()).role("plan"))
    };
    let environments = format!("{{{}}}", ["a", "b", "c"].map(environment).join(", "));
    let project = project(&aws, &environments, "[default]\ncredential_process = sh ../sign-in");
    let keys = r#"{"Version": 1, "AccessKeyId": "dummy", "SecretAccessKey": "dummy"}"#;
    project.write("../sign-in", format!("echo asked >> ../prompts; echo '{keys}'"));

    let mut command = project.command(testkit::tools::stackgate());
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    testkit::cli::Run::of(command.arg("status")).await.ok().says("3 not deployed");
    assert_eq!(project.read("../prompts"), "asked\n");
}

/// Runs `status` with no keys in the environment.
async fn status_without_keys(project: &Project, variables: &[(&str, &str)]) -> testkit::cli::Run {
    let mut command = project.command(testkit::tools::stackgate());
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    // Whatever ignored the endpoint would meet a closed loopback port, never the real AWS.
    command.env("HTTPS_PROXY", "http://127.0.0.1:1").envs(variables.iter().copied());
    testkit::cli::Run::of(command.arg("status")).await
}

#[tokio::test]
async fn a_mistake_in_a_profile_is_named_at_once_for_each_environment() {
    let aws = Aws::start().await;
    let role = format!("role_arn = {}", aws.role("admin"));
    let profiles = profile("prod", aws.account())
        + &format!("[profile orphan]\n{role}\nsource_profile = nobody\n")
        + "[profile half]\naws_access_key_id = 1\n"
        + "[profile broken]\ncredential_process = echo asked >> ../prompts; exit 1\n";
    let project = project(&aws, "{a: {region: us-east-1}, b: {region: eu-west-1}}", &profiles);
    for (name, expected) in [
        ("prd", "there is no AWS profile `prd`. Did you mean `prod`?"),
        ("orphan", "no AWS profile `nobody`, which is the `source_profile` of `orphan`"),
        ("half", "aws_secret_access_key"),
        ("broken", "exit"),
    ] {
        let run =
            status_without_keys(&project, &[("AWS_PROFILE", name)]).await.exits(1).says(expected);
        assert!(!run.to_string().contains("already taken"), "{run}");
    }
    assert!(project.read("../prompts").lines().count() <= 2, "it is not asked again and again");
    assert_eq!(aws.calls().len(), 0);
}

#[tokio::test]
async fn a_profile_of_sso_signs_in_with_its_cached_token() {
    let aws = Aws::start().await;
    let profiles = format!(
        "[profile work]\nsso_session = acme\nsso_account_id = {}\nsso_role_name = admin\n\
         [sso-session acme]\nsso_region = us-east-1\nsso_start_url = https://sso.example.com/start\n",
        aws.account()
    );
    let project = project(&aws, "{prod: {profile: work}}", &profiles);
    let endpoint = [("AWS_ENDPOINT_URL_SSO", aws.endpoint())];
    status_without_keys(&project, &endpoint).await.exits(1).says("SSO");

    // The file is named after the SHA-1 of the session's name.
    let token = r#"{"accessToken": "dummy", "expiresAt": "2099-01-01T00:00:00Z"}"#;
    project.write("../.aws/sso/cache/293abb6b76d7791c0732cc517d38c4b5c734b87f.json", token);
    status_without_keys(&project, &endpoint).await.ok();
    assert_eq!(aws.calls().pop().unwrap().caller.role, Some(aws.role("admin")));
}

#[tokio::test]
async fn a_profile_of_aws_login_gets_its_credentials_from_the_aws_cli() {
    let aws = Aws::start().await;
    let account = new_account();
    let profiles = format!("[profile me]\nlogin_session = arn:aws:iam::{account}:user/me\n");
    let project = project(&aws, "{prod: {}}", &profiles);
    let path =
        format!("{}:{}", project.path().join("../bin").display(), std::env::var("PATH").unwrap());
    let variables = [("AWS_PROFILE", "me"), ("PATH", &path)];
    project.write("../bin/aws", "#!/bin/sh\necho \"$@\" > ../arguments; cat ../keys\n");
    let mut chmod = project.command("chmod");
    testkit::cli::Run::of(chmod.args(["+x", "../bin/aws"])).await.ok();
    status_without_keys(&project, &variables).await.exits(1).says("no credentials for `me`: cat");

    let keys = serde_json::json!({
        "Version": 1, "AccessKeyId": account, "SecretAccessKey": "dummy", "SessionToken": "dummy",
        "Expiration": "2099-01-01T00:00:00+00:00",
    });
    project.write("../keys", keys.to_string());
    status_without_keys(&project, &variables).await.ok();
    assert_eq!(
        project.read("../arguments"),
        "configure export-credentials --format process --profile=me\n"
    );
    assert_eq!(aws.calls().pop().unwrap().place.account, account);
}
