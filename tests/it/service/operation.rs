use testkit::postgres::Postgres;

use super::*;

/// Runs another command with the service's settings; gives its exit code and all that it printed.
async fn run(w: &World, args: &[&str]) -> (i32, String) {
    let mut command = tokio::process::Command::from(w.command());
    let output = command.args(args).output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn a_plan_and_its_approval_survive_a_restore_and_a_move_to_postgres() {
    let settings = world(1).env("STACKGATE_DATABASE_URL", "");
    let w = settings.env("STACKGATE_DATABASE_URL_FILE", "url").prepare().await;
    std::fs::write(w.folder().join("url"), "sqlite://stackgate.db\n").unwrap();
    w.start_service().await;
    let pr = w.open(change(0, "second")).await;
    pr.approve("reviewer").await;
    assert_eq!(run(&w, &["db", "backup", "backup.db"]).await, (0, "Wrote backup.db.\n".into()));
    for args in [&["serve"][..], &["db", "restore", "backup.db"]] {
        let (code, output) = run(&w, args).await;
        assert!(code == 1 && output.contains("another stackgate is using"), "{args:?}: {output}");
    }

    w.service().kill();
    for file in ["stackgate.db", "stackgate.db-wal", "stackgate.db-shm"] {
        std::fs::remove_file(w.folder().join(file)).unwrap();
    }
    let postgres = Postgres::shared().await.database().await;
    for args in [&["db", "restore", "backup.db"][..], &["db", "copy", "--to", &postgres]] {
        let (code, output) = run(&w, args).await;
        assert_eq!(code, 0, "{args:?}: {output}");
    }
    std::fs::write(w.folder().join("url"), postgres).unwrap();
    w.start_service().await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(state(&pr, "stackgate/apply"), "success", "{reply}");
    pr.plan();
    w.finish().await;
}

#[tokio::test]
async fn the_log_is_json_with_ids_and_holds_no_secret_at_any_level() {
    let w = world(1).enterprise().env("STACKGATE_LOG", "trace").start().await;
    let pr = w.open(change(0, "second")).await;
    pr.says("reviewer", "private words").await;
    pr.says("author", "/help\nprivate words").await;
    let service = w.service();
    assert_eq!(service.get("/healthz").await.unwrap().0, 200);
    assert_eq!(service.metric(r#"stackgate_webhooks_total{result="queued"}"#).await, Some(2.));
    assert!(service.stop().await.success());

    let log = service.log();
    for line in log.lines() {
        let fields: Value = serde_json::from_str(line).expect(line);
        let ours = fields["target"].as_str().unwrap().starts_with("stackgate");
        assert!(ours || fields["level"] == "WARN", "a library's requests are logged: {line}");
    }
    let job = &logged(&service, "class", "plan")[0]["spans"][0];
    assert_eq!(job["delivery"], last_event(&w, "pull_request").guid.as_str());
    assert_eq!((&job["repository"], &job["pull"]), (&"acme/infra".into(), &pr.number().into()));
    assert_eq!(logged(&service, "message", "No `roles` are set").len(), 1);

    let database = std::fs::read(w.folder().join("stackgate.db")).unwrap_or_default();
    let kept = log + &String::from_utf8_lossy(&database);
    let key = testkit::github::private_key_pem().lines().nth(2).unwrap().to_owned();
    let others = [w.github.webhook_secret(), key, "private words".into(), "Signature=".into()];
    for secret in w.github.tokens().into_iter().chain(others) {
        assert!(!kept.contains(&secret), "{secret} was kept");
    }
}

#[tokio::test]
async fn the_roles_in_the_settings_file_bind_a_repository() {
    let config = r#"roles: {acme/infra: ["arn:aws:iam::{account}:role/infra-*"]}"#;
    let w = world(1).config(config).prepare().await;
    let environment = |role: &str| {
        let role = w.aws.role(role);
        let roles = format!("{{plan_role: '{role}', apply_role: '{role}'}}");
        let config = format!(
            "version: 1\nenvironments: {{prod: {roles}}}\ncomponents: {{c0: {{template: c0.yaml}}}}"
        );
        components(1).with("stackgate.yml", config)
    };
    w.repo.push("main", environment("infra-deploy"));
    let other = w.github.repo("acme/other", environment("infra-deploy"));
    w.start_service().await;

    let refused = other.open(change(0, "second"));
    w.idle().await;
    assert_eq!(state(&refused, "stackgate/plan"), "failure");
    assert!(w.aws.calls().is_empty());
    let allowed = w.open(change(0, "second")).await;
    assert_eq!(state(&allowed, "stackgate/plan"), "success");
    w.finish().await;
}
