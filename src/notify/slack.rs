//! A notification as a message for Slack's incoming webhooks. Pure.
//!
//! Every sentence goes in a `plain_text` object, where Slack finds no mention, link or formatting.

use serde_json::{Value, json};

use crate::model::notification::{Notification, NotificationKind};
use crate::model::prose::clip;
use crate::render::plain;

/// Slack refuses a message with a longer section.
const SECTION_CHARACTERS: usize = 3000;
const MEMBER_CHARACTERS: usize = 400;
const MEMBERS_SHOWN: usize = 10;

pub fn message(notification: &Notification) -> Value {
    let Notification { id, repository, number, url, summary, reason, members, .. } = notification;
    let place = format!("{repository}{}", number.map(|it| format!("#{it}")).unwrap_or_default());
    let title = escape(&format!("{} in {place}", title(notification.kind)));
    let mut sections = vec![words(summary)];
    sections.extend(reason.iter().map(|reason| format!("Reason: {}", plain(reason))));
    // What needs attention comes first, since a long list is cut short.
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|it| (it.status != "failed", it.status == "applied"));
    let shown = members.iter().take(MEMBERS_SHOWN);
    sections.extend(shown.map(|it| format!("• {}", clip(&words(&it.summary), MEMBER_CHARACTERS))));
    if members.len() > MEMBERS_SHOWN {
        sections.push(format!("and {} more", members.len() - MEMBERS_SHOWN));
    }

    let text = |text: &str| json!({"type": "plain_text", "text": escape(text), "emoji": false});
    let link = format!("*<{}|{title}>*", escape(url));
    let link = json!({"type": "mrkdwn", "text": link, "verbatim": true});
    let sections = [link].into_iter().chain(sections.iter().map(|it| text(it)));
    let mut blocks = Vec::from_iter(sections.map(|it| json!({"type": "section", "text": it})));
    blocks.push(json!({"type": "context", "elements": [text(id)]}));
    json!({"text": title, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn title(kind: NotificationKind) -> &'static str {
    match kind {
        NotificationKind::Applied => "Applied",
        NotificationKind::Failed => "Failed",
        NotificationKind::Paused => "Paused",
        NotificationKind::Emergency => "Emergency apply",
        NotificationKind::Drift => "Drift",
        NotificationKind::Recovered => "Recovered",
    }
}

/// A sentence on one line, without the backticks that mark code.
fn words(sentence: &str) -> String {
    plain(sentence).replace('`', "")
}

/// Escapes Slack's three control characters, and cuts the text so that it then fits a section.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if escaped.len() + "&amp;…".len() > SECTION_CHARACTERS {
            return escaped + "…";
        }
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::notification::NotifiedMember;
    use crate::model::{MemberPlan, PullNumber, StackKey};

    #[test]
    fn no_text_mentions_links_or_outgrows_a_message() {
        let hostile = "<!channel> <@U1> <https://evil.test|click> *bold* @here\n".repeat(200);
        let plan = MemberPlan::new("app".into(), "prod", "app", StackKey::default());
        let mut members = vec![NotifiedMember::new(&plan, "applied", hostile.clone()); 60];
        members.push(NotifiedMember::new(&plan, "failed", "`app` failed.".into()));
        let message = message(&Notification {
            id: "id".into(),
            kind: NotificationKind::Emergency,
            timestamp: jiff::Timestamp::UNIX_EPOCH,
            repository: "acme/infra".into(),
            number: Some(PullNumber(7)),
            url: "https://github.test/acme/infra/pull/7".into(),
            actor: None,
            commit: None,
            summary: hostile.clone(),
            reason: Some(hostile),
            members,
        });

        assert_eq!(message["text"], "Emergency apply in acme/infra#7");
        let [link, sections @ .., _id] = &message["blocks"].as_array().unwrap()[..] else {
            panic!()
        };
        let expected = "*<https://github.test/acme/infra/pull/7|Emergency apply in acme/infra#7>*";
        assert_eq!(link["text"]["text"], expected);
        for section in sections {
            let text = section["text"]["text"].as_str().unwrap();
            assert_eq!(section["text"]["type"], "plain_text");
            assert!(text.len() <= SECTION_CHARACTERS && !text.contains(['<', '>', '\n']), "{text}");
        }
        let texts = Vec::from_iter(sections.iter().map(|it| &it["text"]["text"]));
        assert_eq!([texts[2], texts[12]], ["• app failed.", "and 51 more"]);
    }
}
