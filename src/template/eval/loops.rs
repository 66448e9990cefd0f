//! `Fn::ForEach`, unrolled before anything else is evaluated.

use itertools::Itertools;

use super::TemplateScope;
use super::work::MAX_WORK;
use crate::model::Problem;
use crate::template::functions::NUMBER;
use crate::template::node::has_repeats;
use crate::template::references::function_of;
use crate::template::{Field, GapKind, Kind, Node, Value};

impl TemplateScope<'_, '_> {
    pub(super) fn unroll_template(mut self) -> Node {
        // What a collection reads may be made by a loop itself, so nothing is reported yet.
        let root = self.root;
        self.doubting(true, |scope| scope.unroll(root))
    }

    fn unroll(&mut self, node: &Node) -> Node {
        let line = node.line;
        if !self.run.enter(node) {
            return Node::string("", line);
        }
        let kind = match (&node.kind, function_of(node)) {
            (_, Some(("Ref", name)))
                if let Some((_, item)) =
                    self.bindings.iter().rfind(|(it, _)| Some(&**it) == name.text()) =>
            {
                self.run.spend(item.len() / 64);
                return Node::string(item, line);
            }
            (_, Some((function @ "Fn::Sub", argument))) => {
                let mut argument = self.unroll(argument);
                if let Some(text) = argument.sub_text_mut() {
                    *text = self.bind(text);
                }
                return Node::map([(function, argument)], line);
            }
            (Kind::Scalar(..), _) => node.kind.clone(),
            (Kind::List(items), _) => Kind::List(items.iter().map(|it| self.unroll(it)).collect()),
            (Kind::Map(fields), _) => {
                let mut unrolled = Vec::with_capacity(fields.len());
                self.unroll_fields(fields, &mut unrolled);
                self.refuse_repeats(&unrolled);
                Kind::Map(unrolled)
            }
        };
        Node { line, kind }
    }

    fn unroll_fields(&mut self, fields: &[Field], unrolled: &mut Vec<Field>) {
        for field in fields {
            if !field.key.starts_with("Fn::ForEach::") {
                let (key, value) = (self.bind(&field.key), self.unroll(&field.value));
                unrolled.push(Field { key, line: field.line, value });
                continue;
            }
            let Some((identifier, items, body)) = self.read_loop(&field.value) else {
                let message = format!("The items of `{}` are not known.", field.key);
                self.gap(GapKind::Rewritten, field.line, message);
                continue;
            };
            for item in items {
                self.run.spend(1 + identifier.len() / 64);
                self.bindings.push((identifier.to_owned(), item));
                self.unroll_fields(body.fields(), unrolled);
                self.bindings.pop();
                if self.run.is_spent() {
                    return self.blame_loop(field);
                }
            }
        }
    }

    /// Says that the limit of work was passed in a loop. An outer one then takes the blame.
    fn blame_loop(&mut self, field: &Field) {
        let message = format!(
            "The template is too large: with `{}` unrolled, it comes to more than {MAX_WORK} values. \
             Loop over fewer items, or split it.",
            field.key
        );
        let problem = Problem::error(message).at(self.place.template.file(), field.line);
        self.run.excess = (!self.run.is_too_deep).then_some(problem);
    }

    /// Items that are secret count as unknown, since they would show in logical ids.
    fn read_loop<'n>(&mut self, node: &'n Node) -> Option<(&'n str, Vec<String>, &'n Node)> {
        let [identifier, collection, body] = node.items() else { return None };
        let collection = self.unroll(collection);
        let Value::List(items) = self.eval(&collection) else { return None };
        let text = |item: &Value| match item {
            Value::Call(name, digits) if name == NUMBER => Some(digits.first()?.to_string()),
            item => item.text().map(str::to_owned),
        };
        Some((identifier.text()?, items.iter().map(text).collect::<Option<_>>()?, body))
    }

    /// Fills in `${Identifier}`, and `&{Identifier}`, which keeps only letters and digits.
    fn bind(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        for (identifier, item) in self.bindings.iter().rev() {
            let growth = text.matches('{').count().saturating_mul(item.len());
            if !text.contains('{') || !self.run.spend(1 + (text.len() + growth) / 64) {
                break;
            }
            if identifier.len() > text.len() {
                continue;
            }
            text = text.replace(&["${", identifier, "}"].concat(), item);
            if text.contains('&') {
                let alphanumeric = item.replace(|it: char| !it.is_ascii_alphanumeric(), "");
                text = text.replace(&["&{", identifier, "}"].concat(), &alphanumeric);
            }
        }
        self.run.spend(text.len() / 64);
        text
    }

    fn refuse_repeats(&mut self, fields: &[Field]) {
        if !self.run.is_spent()
            && has_repeats(fields)
            && let Some(Field { key, line, .. }) = fields.iter().duplicates_by(|it| &it.key).next()
        {
            let message =
                format!("`Fn::ForEach` makes `{key}` twice. Put its identifier in the key.");
            self.report(*line, Problem::error(message));
        }
    }
}
