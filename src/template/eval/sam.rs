//! The parts of a template that only a transform reads, and that end up in resources all the same.

use super::work::node_weight;
use super::{GLANCES, TemplateScope};
use crate::template::{Kind, Node};

impl TemplateScope<'_, '_> {
    /// A SAM resource's properties over those that `Globals` gives its type. Returns `None` where
    /// it gives none.
    pub(super) fn with_globals(&mut self, kind: &str, definition: &Node) -> Option<Node> {
        let (all, kind) = (self.globals?, kind.strip_prefix("AWS::Serverless::")?);
        self.run.spend(all.fields().len() / GLANCES);
        let globals = all.get(kind)?;
        let ignored = definition.get("IgnoreGlobals");
        if ignored.and_then(Node::text) == Some("*") {
            return None;
        }
        let (ignored, mut size) = (ignored.map_or(&[][..], Node::items), 0);
        globals.walk(&mut |node| size += node_weight(node));
        self.run.spend(size + globals.fields().len() * ignored.len()).then_some(())?;
        let mut fields = globals.fields().to_vec();
        fields.retain(|field| ignored.iter().all(|it| it.text() != Some(&field.key)));
        let globals = Node { line: definition.line, kind: Kind::Map(fields) };
        Some(match definition.get("Properties").filter(|own| !own.is_null()) {
            Some(own) => globals.merged(own.clone()),
            None => globals,
        })
    }

    /// Notes the lookups of the APIs that SAM makes by itself, which it may not, and of
    /// CodeDeploy's hooks.
    pub(super) fn read_other_sections(&mut self) {
        let (root, globals) = (self.root, self.globals);
        let apis = ["Api", "HttpApi"].into_iter().filter_map(|name| globals?.get(name));
        for section in apis.chain(root.get("Hooks")) {
            self.doubting(true, |scope| scope.read_lookups(section));
        }
    }

    /// Notes the lookups of a part that becomes a resource of its own, such as `Connectors`.
    pub(super) fn read_lookups(&mut self, part: &Node) {
        let outer = self.current.take();
        let (value, _) = self.traced(|scope| scope.eval(part));
        self.note_dynamic_references(&value, part.line);
        self.current = outer;
    }
}
