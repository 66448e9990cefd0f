//! A change set's processed template, made into the new side of a change.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::hashed_ids;
use super::stand_ins::{LIST_ITEMS, StandIns};
use crate::model::Problem;
use crate::template::{Given, Kind, Node, StackInputs, Template};

impl StandIns {
    /// Returns `side` with its template as CloudFormation `processed` it, and with a hole wherever a
    /// stand-in went. `deployed` is the stack's processed template. Fails with a note where a
    /// stand-in cannot be taken out again.
    pub fn processed_side(
        &self,
        side: &StackInputs,
        processed: &Template,
        deployed: Option<&Template>,
    ) -> Result<StackInputs, Problem> {
        let assembled = side.assembled.get("");
        let written = assembled.unwrap_or(&side.template);
        let mut root = processed.root().clone().on_line(written.root().line);
        if let Some(parameters) = written.root().get("Parameters") {
            root.set("Parameters", parameters.clone());
        }
        let was_copied = self.put_holes_back(&mut root);
        if !self.parameters.is_empty() && root.to_json().to_lowercase().contains(&self.prefix) {
            let message = "A transform makes a name or a key of a value that is not known yet.";
            return Err(Problem::note(message).in_file(side.template.file()));
        }
        restore_spelling(&mut root, side, written);
        place(&mut root, written);

        // SAM hashes a function's name into its API's deployment, and leaves no trace of that.
        let mut is_hashed = was_copied;
        written.root().walk(&mut |node| {
            let name = node.get("FunctionName").filter(|_| node.get("Events").is_some());
            is_hashed |= name.is_some_and(|it| self.used_in(it, &|_| false).is_some());
        });
        hashed_ids::open(&mut root, written, deployed, is_hashed);
        let template = Arc::new(side.template.with_root(root));
        Ok(StackInputs { template, assembled: BTreeMap::new(), ..side.clone() })
    }

    /// Writes a reference to its parameter for each stand-in, and says whether there was any.
    fn put_holes_back(&self, root: &mut Node) -> bool {
        let mut found = false;
        for (index, name) in self.parameters.iter().enumerate() {
            let stand_in = self.stand_in(index);
            let reference = |line| Node::map([("Ref", Node::string(name, line))], line);
            root.walk_mut(&mut |node| {
                if let Some(text) = node.get_mut("Fn::Sub").and_then(Node::sub_text_mut) {
                    found |= text.contains(&stand_in);
                    *text = text.replace(&stand_in, &format!("${{{name}}}"));
                }
            });
            root.walk_mut(&mut |node| {
                let line = node.line;
                if node.items().len() == LIST_ITEMS
                    && node.items().iter().all(|it| *it == reference(line))
                {
                    *node = reference(line);
                }
                let Some(text) = node.text().filter(|it| it.contains(&stand_in)) else { return };
                found = true;
                let text = text.replace(&[&*stand_in; LIST_ITEMS].join(","), &stand_in);
                *node = match text == stand_in {
                    true => reference(line),
                    false => {
                        let text =
                            text.replace("${", "${!").replace(&stand_in, &format!("${{{name}}}"));
                        Node::map([("Fn::Sub", Node::string(text, line))], line)
                    }
                };
            });
        }
        found
    }
}

/// `GetTemplate` returns `?` for each character that is not ASCII, so an edit of one would look like
/// no edit. Text that is written whole gets its spelling back, and any other `?` becomes a character
/// that is not ASCII either.
fn restore_spelling(root: &mut Node, side: &StackInputs, written: &Template) {
    let has_wide_value =
        side.parameters.values().filter_map(Given::expose).any(|it| !it.is_ascii());
    let mut texts = Vec::new();
    written.root().walk(&mut |node| texts.extend(node.text()));
    if !has_wide_value && texts.iter().all(|it| it.is_ascii()) {
        return;
    }
    let mut spellings = HashMap::new();
    for text in texts.into_iter().filter(|it| !it.is_ascii() || it.contains('?')) {
        let spelling = spellings.entry(text.replace(|it: char| !it.is_ascii(), "?"));
        spelling
            .and_modify(|it: &mut Option<&str>| *it = it.filter(|it| *it == text))
            .or_insert(Some(text));
    }
    root.walk_mut(&mut |node| {
        if let Kind::Scalar(text, _) = &mut node.kind
            && text.contains('?')
        {
            let spelling = spellings.get(text.as_str()).copied().flatten();
            *text = spelling.map_or_else(|| text.replace('?', "\u{fffd}"), str::to_owned);
        }
    });
}

/// Puts each resource on the line of the one that it is made from, whose id its own starts with.
fn place(root: &mut Node, written: &Template) {
    let sources = written.section("Resources").iter();
    let lines: HashMap<_, _> = sources.map(|it| (it.key.as_str(), it.line)).collect();
    let Some(section) = written.root().field("Resources") else { return };
    for resource in root.get_mut("Resources").map_or(&mut [][..], Node::fields_mut) {
        let mut starts = (1..=resource.key.len()).rev().filter_map(|end| resource.key.get(..end));
        resource.line = starts.find_map(|id| lines.get(id).copied()).unwrap_or(section.line);
        resource.value = resource.value.clone().on_line(resource.line);
    }
}
