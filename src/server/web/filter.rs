//! Which of a plan's changes a page shows. It lives in the address, so it can be shared.

use super::page::Params;
use crate::render::report::{Block, Section};

/// Resources on one page.
const PAGE: usize = 1000;
const ACTIONS: [&str; 5] = ["delete", "replace", "update", "create", "import"];

/// Which of a plan's resources the page shows, from its query string.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub member: String,
    pub action: String,
    /// Looked for in the names of members, and in addresses, types and values, in any case.
    pub q: String,
    /// From 0.
    page: usize,
}

/// One page of what a [`Filter`] lets through.
pub struct Matches {
    pub sections: Vec<Section>,
    /// Each action that the other filters leave, with its count and its link.
    pub actions: Vec<(&'static str, usize, String)>,
    /// On all of its pages.
    pub resources: usize,
    /// With no filter.
    pub unfiltered: usize,
    pub earlier: Option<String>,
    pub later: Option<String>,
}

impl Filter {
    pub fn new(params: &Params) -> Self {
        let [member, action, q] = ["member", "action", "q"].map(|it| params.text(it).to_owned());
        Self { member, action, q, page: params.text("page").parse().unwrap_or_default() }
    }

    pub fn is_set(&self) -> bool {
        !(self.member.is_empty() && self.action.is_empty() && self.q.is_empty())
    }

    pub fn apply(&self, mut sections: Vec<Section>) -> Matches {
        let unfiltered = resources(&sections).count();
        sections.retain(|section| self.member.is_empty() || section.name.plain() == self.member);
        let words = self.q.trim().to_lowercase();
        if !words.is_empty() {
            sections.retain_mut(|section| {
                section.name.plain().to_lowercase().contains(&words)
                    || narrow(section, |block| mentions(block, &words))
            });
        }
        let actions = ACTIONS.into_iter().filter_map(|action| {
            let count = resources(&sections).filter(|block| is(block, action)).count();
            let toggled = if self.action == action { "" } else { action };
            let link = Self { action: toggled.to_owned(), page: 0, ..self.clone() }.link();
            (count > 0 || self.action == action).then_some((action, count, link))
        });
        let actions = actions.collect();
        if !self.action.is_empty() {
            sections.retain_mut(|section| narrow(section, |block| is(block, &self.action)));
        }
        let resources = resources(&sections).count();
        let page = self.page.min(resources.saturating_sub(1) / PAGE);
        keep_page(&mut sections, page);
        let link = |page| Self { page, ..self.clone() }.link();
        Matches {
            sections,
            actions,
            resources,
            unfiltered,
            earlier: page.checked_sub(1).map(link),
            later: ((page + 1) * PAGE < resources).then(|| link(page + 1)),
        }
    }

    pub fn only(member: &str) -> String {
        Self { member: member.to_owned(), ..Self::default() }.link()
    }

    fn link(&self) -> String {
        let page = if self.page == 0 { String::new() } else { self.page.to_string() };
        let pairs =
            [("member", &self.member), ("action", &self.action), ("q", &self.q), ("page", &page)];
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.into_iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        format!("?{query}#changes")
    }
}

fn resources(sections: &[Section]) -> impl Iterator<Item = &Block> {
    sections.iter().flat_map(|section| &section.resources)
}

fn is(block: &Block, action: &str) -> bool {
    block.action.is_some_and(|it| it.to_string() == action)
}

fn mentions(block: &Block, words: &str) -> bool {
    let lines = block.lines.iter().map(|line| &line.text);
    let mut texts = [&block.title, &block.resource_type, &block.construct].into_iter().chain(lines);
    texts.any(|text| text.plain().to_lowercase().contains(words))
}

/// Drops the other blocks, and says whether any is left.
fn narrow(section: &mut Section, keep: impl Fn(&Block) -> bool) -> bool {
    section.resources.retain(&keep);
    section.values.retain(&keep);
    !(section.resources.is_empty() && section.values.is_empty())
}

/// A member without resources is on the first page.
fn keep_page(sections: &mut Vec<Section>, page: usize) {
    let mut positions = 0..;
    sections.retain_mut(|section| {
        let is_bare = section.resources.is_empty();
        section.resources.retain(|_| positions.next().is_some_and(|at| at / PAGE == page));
        if is_bare { page == 0 } else { !section.resources.is_empty() }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::report::Report;
    use crate::render::tests::plans;

    #[test]
    fn a_resource_past_the_limit_starts_another_page() {
        let most = testkit::limits::stated("Resources on a web page", 1000);
        for (count, later) in [(most, None), (most + 1, Some("?page=1#changes"))] {
            let sections = Report::new(&plans::huge(1, count, 2), None).sections;
            let page = Filter::default().apply(sections);
            assert_eq!((resources(&page.sections).count(), page.later.as_deref()), (most, later));
        }
    }

    #[test]
    fn every_resource_of_a_large_plan_is_on_exactly_one_page() {
        let plan = plans::huge(7, 300, 2);
        let found = |filter: Filter| filter.apply(Report::new(&plan, None).sections);
        let pages = [0, 1, 2, 99].map(|page| found(Filter { page, ..Filter::default() }));
        assert_eq!(
            pages.each_ref().map(|it| resources(&it.sections).count()),
            [1000, 1000, 100, 100]
        );
        assert_eq!(pages[1].later.as_deref(), Some("?page=2#changes"));
        assert_eq!((&pages[0].earlier, &pages[2].later), (&None, &None));

        for (member, action, q, expected) in [
            ("service-001", "", "", 300),
            ("", "", "Service-001", 300),
            ("", "delete", "", 4),
            ("", "", " dynamodb", 4),
            ("service-001", "delete", "", 0),
        ] {
            let filter =
                Filter { member: member.into(), action: action.into(), q: q.into(), page: 0 };
            assert_eq!(found(filter).resources, expected, "{member} {action} {q}");
        }
    }
}
