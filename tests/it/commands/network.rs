//! Reaching AWS through a proxy, and under a private certificate authority.

use testkit::cli::Run;
use testkit::company::CompanyNetwork;

use super::*;

#[tokio::test]
async fn every_aws_client_obeys_the_proxy_and_trusts_the_private_authority() {
    let (aws, mut network) = (Aws::start().await, CompanyNetwork::start().await);
    let (endpoint, ca) = (network.serve(aws.endpoint()).await, network.ca_file());
    let ca = ca.to_str().unwrap();
    let project = chain(&aws).with_env("AWS_ENDPOINT_URL", &endpoint);
    let environment = format!("environments: {{prod: {{plan_role: '{}'}}}}", aws.role("plan"));
    project.write("stackgate.yml", format!("{CHAIN}{environment}"));
    let status = async |variables: &[(&str, &str)]| {
        let mut command = project.command(testkit::tools::stackgate());
        command.env("HTTPS_PROXY", &network.proxy_url).envs(variables.iter().copied());
        Run::of(command.arg("status")).await
    };
    let routes = || {
        let (proxied, direct) = network.take_connections();
        (proxied > 0, direct > 0)
    };

    for name in ["AWS_CA_BUNDLE", "SSL_CERT_FILE"] {
        status(&[(name, ca)]).await.ok();
        assert_eq!(routes(), (true, false), "{name}");
        status(&[(name, ca), ("NO_PROXY", "127.0.0.1")]).await.ok();
        assert_eq!(routes(), (false, true), "{name}");
        status(&[(name, "missing.pem")]).await.exits(1).says(name).says("missing.pem");
    }
    status(&[]).await.exits(1).says("name the CA's file in `AWS_CA_BUNDLE`");
    project.write("bad.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    status(&[("AWS_CA_BUNDLE", "bad.pem")]).await.exits(1).says("a file of PEM certificates");

    // A profile's own role is assumed by a client that the SDK makes for itself.
    let profiles = format!(
        "[profile work]\nca_bundle = {ca}\nrole_arn = {}\nsource_profile = work\n\
         aws_access_key_id = dummy\naws_secret_access_key = dummy\n",
        aws.role("admin")
    );
    project.write("../aws-config", profiles);
    project.edit("stackgate.yml", "plan_role:", "profile: work, plan_role:");
    routes();
    status(&[("AWS_CONFIG_FILE", "../aws-config"), ("AWS_ENDPOINT_URL_STS", &endpoint)]).await.ok();
    assert_eq!(routes(), (true, false));
    assert_eq!(aws.calls().pop().unwrap().caller.role, Some(aws.role("admin")));
}
