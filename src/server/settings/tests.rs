use secrecy::ExposeSecret;

use super::*;

const REQUIRED: [(&str, &str); 4] = [
    ("STACKGATE_GITHUB_APP_ID", "7"),
    ("STACKGATE_GITHUB_PRIVATE_KEY", "key"),
    ("STACKGATE_GITHUB_WEBHOOK_SECRET", "secret"),
    ("STACKGATE_REPOSITORIES", "acme/infra, Labs/*"),
];

fn load_at(path: &Path, variables: &[(&str, &str)], file: &str) -> Result<Settings> {
    let variables = REQUIRED.iter().chain(variables).map(|(k, v)| (k.to_string(), v.to_string()));
    Settings::read(&Sources::new(variables.collect(), path, file)?)
}

fn load(variables: &[(&str, &str)], file: &str) -> Result<Settings> {
    load_at(Path::new("server.yml"), variables, file)
}

#[test]
fn the_environment_wins_over_the_file_and_the_file_over_defaults() {
    let file = "\u{feff}# Ours\r\nlisten: 127.0.0.1:1\r\n\r\nworkers: 3\r\nretention: 2d\r\n";
    let variables = [("STACKGATE_LISTEN", "127.0.0.1:2"), ("STACKGATE_WORKERS", "")];
    let settings = load(&variables, file).unwrap();
    assert_eq!(settings.listen, "127.0.0.1:2");
    assert_eq!(settings.jobs.workers, 3);
    assert_eq!(settings.retention, Duration::from_hours(48));
    assert_eq!(settings.database_url.expose_secret(), "sqlite://stackgate.db");
}

#[test]
fn secrets_are_read_from_files_beside_the_settings() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old"), "\u{feff}before\r\n").unwrap();
    let file = "github_previous_webhook_secret_file: old";
    let settings = load_at(&folder.path().join("server.yml"), &[], file).unwrap();
    let secrets = settings.github.webhook_secrets.iter().map(|it| it.expose_secret());
    assert_eq!(secrets.collect::<Vec<_>>(), ["secret", "before"]);
}

#[test]
fn the_web_address_follows_the_api() {
    for (api, web) in [
        ("https://api.github.com", "https://github.com/"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com/"),
        ("https://api.example.com/api/v3/", "https://api.example.com/"),
    ] {
        let settings = load(&[("STACKGATE_GITHUB_API_URL", api)], "").unwrap();
        assert_eq!(settings.github.web_url.as_str(), web);
    }
}

#[test]
fn only_the_named_repositories_are_allowed() {
    let access = load(&[], "").unwrap().access;
    for (name, allowed) in [
        ("acme/infra", true),
        ("ACME/Infra", true),
        ("labs/anything", true),
        ("acme/infra-2", false),
        ("labs-2/anything", false),
    ] {
        assert_eq!(access.allows(name), allowed, "{name}");
    }
    assert!(access.roles("acme/infra").unwrap().is_none());
}

#[test]
fn a_repository_has_the_roles_of_every_entry_that_names_it_and_no_others() {
    let file = r#"
roles:
  acme/*: ["arn:aws:iam::1:role/plan"]
  acme/infra: ["arn:aws:iam::2:role/*"]
"#;
    let access = load(&[], file).unwrap().access;
    for (repository, role, allowed) in [
        ("acme/infra", "arn:aws:iam::1:role/plan", true),
        ("acme/infra", "arn:aws:iam::2:role/path/apply", true),
        ("acme/site", "arn:aws:iam::2:role/apply", false),
        ("labs/toy", "arn:aws:iam::1:role/plan", false),
    ] {
        let roles = access.roles(repository).unwrap().unwrap();
        assert_eq!(roles.is_match(role), allowed, "{repository} {role}");
    }
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let messages = [
        load(&[("STACKGATE_GITHUB_APP_ID", ""), ("STACKGATE_REPOSITORIES", " ")], ""),
        load(&[("STACKGATE_GITHUB_APP_ID", "Iv1.abc")], ""),
        load(&[("STACKGATE_REPOSITORIES", "acme")], ""),
        load(&[("STACKGATE_LISTEN", "8080")], ""),
        load(&[("STACKGATE_LEASE", "0s")], ""),
        load(&[("STACKGATE_GITHUB_WEBHOOK_SECRET_FILE", "secret.txt")], ""),
        load(&[], "github_client_secret_file: absent.txt"),
        load(&[], "\nretention: 90"),
        load(&[], "workers: 0"),
        load(&[], "log: info\nrole: {}"),
        load(&[], "roles:"),
        load(&[], "roles: {acme/infra: [deploy]}"),
        load(&[], "github_client_secret: hunter2\nlog: [info"),
    ]
    .map(|result| format!("{:#}", result.err().unwrap()));
    assert!(!messages.concat().contains("hunter2"));
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_jobs_process_gets_the_settings_that_its_server_started_with() {
    let folder = tempfile::tempdir().unwrap();
    let (old, database) = (folder.path().join("old"), folder.path().join("database"));
    std::fs::write(&old, "before").and(std::fs::write(&database, "sqlite://other.db")).unwrap();
    let file = "github_previous_webhook_secret_file: old\nworkers: 3\nroles: {acme/infra: []}";
    let variables = [("STACKGATE_DATABASE_URL_FILE", database.to_str().unwrap())];
    let first = load_at(&folder.path().join("server.yml"), &variables, file).unwrap();
    drop(folder);
    let again = Settings::restore(first.snapshot).unwrap();
    assert_eq!(again.github.webhook_secrets[1].expose_secret(), "before");
    assert_eq!(again.database_url.expose_secret(), "sqlite://other.db");
    assert!(again.jobs.workers == 3 && again.access.roles.is_some());
}

#[test]
fn a_job_gets_a_quarter_of_a_small_container_unless_its_memory_is_set() {
    let memory = |file: &str, available| {
        let sources = Sources::new(Default::default(), Path::new("server.yml"), file).unwrap();
        budget(&sources, available).map(|it| it.memory / MIB).map_err(|it| format!("{it:#}"))
    };
    for (file, available, expected) in [
        ("", None, 1024),
        ("", Some(512 * MIB), 128),
        ("", Some(64 << 30), 1024),
        ("job_memory: 300MiB", Some(512 * MIB), 300),
        ("job_memory: 2 gb", None, 2048),
    ] {
        assert_eq!(memory(file, available), Ok(expected), "{file} in {available:?}");
    }
    for wrong in ["512", "0MiB", "1.5GiB", "lots", "-1g", "99999999999999999g"] {
        let said = memory(&format!("job_memory: {wrong}"), None).unwrap_err();
        assert!(said.contains("server.yml:1: `job_memory`") && said.contains("`512MiB`"), "{said}");
    }
}
