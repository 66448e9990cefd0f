//! A template with the files that `AWS::Include` brings in written in their places.

use itertools::Itertools;

use super::{Field, Kind, Node, StackInputs, Template};

/// Gives the contents of the file that a call of a transform includes, if that is at hand.
type Included<'a> = &'a dyn Fn(&Node) -> Option<&'a Node>;

impl Template {
    /// This template with each included file in the place of its call, and on that call's line.
    pub fn assemble(&self, included: Included) -> Self {
        self.with_root(assemble(self.root(), &["Transform", "Fn::Transform"], included))
    }
}

impl StackInputs {
    /// This side with its included files in their places. Returns `None` where it has none at hand.
    pub fn with_includes(&self) -> Option<Self> {
        if self.assembled.is_empty() {
            return None;
        }
        let mut side = self.clone();
        let mut assembled = std::mem::take(&mut side.assembled);
        side.template = assembled.remove("").unwrap_or(side.template);
        side.children.extend(assembled);
        Some(side)
    }
}

/// `keys` are those under which this node may call a transform.
fn assemble(node: &Node, keys: &[&str], included: Included) -> Node {
    let inner = |node| assemble(node, &["Fn::Transform"], included);
    let fields = match &node.kind {
        Kind::Scalar(..) => return node.clone(),
        Kind::List(items) => {
            return Node { line: node.line, kind: Kind::List(items.iter().map(inner).collect()) };
        }
        Kind::Map(fields) => fields,
    };
    let (mut own, mut files) = (Vec::new(), Vec::new());
    for Field { key, line, value } in fields {
        if !keys.contains(&key.as_str()) {
            own.push(Field { key: key.clone(), line: *line, value: inner(value) });
            continue;
        }
        let calls = match &value.kind {
            Kind::List(calls) => &calls[..],
            Kind::Scalar(..) | Kind::Map(_) => std::slice::from_ref(value),
        };
        let mut others = Vec::new();
        for call in calls {
            match included(call) {
                Some(file) => files.push(file.clone().on_line(call.line)),
                None => others.push(call.clone()),
            }
        }
        if !others.is_empty() {
            let value = Node { line: value.line, kind: Kind::List(others) };
            own.push(Field { key: key.clone(), line: *line, value });
        }
    }
    // In pairs, or each of many files would copy all that came before it.
    let all = [Node { line: node.line, kind: Kind::Map(own) }].into_iter().chain(files);
    all.tree_reduce(Node::merged).unwrap_or_else(|| node.clone())
}
