//! Programs compare our JSON as text, so its keys are sorted, whatever order `serde_json` keeps.

use super::*;

#[tokio::test]
async fn every_document_has_its_keys_sorted() {
    let (_aws, project) = deployed_chain().await;
    project.edit("stackgate.yml", "orders", "invoices");
    let mut documents = Vec::new();
    for command in ["check", "plan --out plan.json", "status", "drift"] {
        documents.push((command, project.run(&format!("{command} --format json")).await.stdout));
    }
    documents.push(("the saved plan", project.read("plan.json")));
    for (name, text) in documents {
        let mut sorted: serde_json::Value = serde_json::from_str(&text).expect(name);
        sorted.sort_all_objects();
        assert_eq!(text, format!("{sorted:#}\n"), "{name}");
    }
}
