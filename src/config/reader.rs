//! Reading typed settings out of a document, collecting every problem on the way.

use super::ALL;
use super::variables::Variables;
use crate::files;
use crate::model::spelling::comparable;
use crate::model::{Problem, capped};
use crate::template::{Field, Kind, Node};

/// How many errors, and how many warnings, are kept while one file is read. Far fewer are shown.
const MAX_KEPT: usize = 5000;

/// A kind of text, with how to describe it to someone who got it wrong.
pub struct Format {
    pub expected: &'static str,
    pub accepts: fn(&str) -> bool,
}

pub const ANY: Format = Format { expected: "some text", accepts: |text| !text.is_empty() };
pub const PATH: Format = Format {
    expected: "a path in the repository, with no `${…}` but those that are filled in",
    accepts: |text| !text.is_empty() && !text.contains("${") && !text.contains("://"),
};

/// What a copy from a web page or a chat leaves in a file, for when it does not parse.
pub fn stray_text(bytes: &[u8], problem: &Problem) -> Option<Problem> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let suspect = |(line, number): (&str, u32)| {
        let indent = &line[..line.len() - line.trim_start().len()];
        let message = match line.trim_start() {
            rest if rest.starts_with("```") => "This is a Markdown code fence. Remove it.",
            rest if rest.starts_with("//") => {
                "JSON has no comments, and YAML's start with `#`. Remove this one."
            }
            rest if indent.contains('\u{a0}') || rest.contains(":\u{a0}") => {
                "This line has a no-break space. Type an ordinary space in its place."
            }
            _ if indent.contains('\t') && !text.contains('{') => {
                "YAML cannot be indented with tabs. Use spaces."
            }
            _ => return None,
        };
        Some(Problem { message: message.to_owned(), line: Some(number), ..problem.clone() })
    };
    text.lines().zip(1..=problem.line?.saturating_add(1)).find_map(suspect)
}

/// Reads typed values out of one file's YAML tree, and collects a problem for each wrong one.
pub struct Reader<'a> {
    pub file: &'a str,
    pub variables: Variables,
    /// How much text has been made so far, with variables filled in.
    pub filled_bytes: usize,
    pub problems: Vec<Problem>,
    /// How many errors there have been, with those that were dropped as repeats.
    pub errors: usize,
}

/// A key with nothing after it counts as absent.
pub fn given<'n>(node: &'n Node, key: &str) -> Option<&'n Field> {
    node.field(key).filter(|field| !field.value.is_null())
}

/// `Did you mean …?`, or else what there is to choose from.
pub fn advice<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&word, &other.to_lowercase());
    let nearest = comparable(&word, known.iter().copied())
        .map(|it| (likeness(it), it))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, near)) if likeness > 0.82 => format!("Did you mean `{near}`?"),
        _ if known.len() > 20 || known.iter().any(|it| it.len() > 255) => {
            "Check the spelling.".to_owned()
        }
        _ => format!("Choose from `{}`.", known.join("`, `")),
    }
}

/// Names are typed after `/plan`, and `/` and `.` have meanings in references. Returns false for one
/// that is too long to read on with, since each of its members would copy it.
pub fn check_name(reader: &mut Reader, field: &Field) -> bool {
    let name = &field.key;
    let is_short = name.len() <= 100;
    let fits = is_short
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if name == ALL {
        reader.error(field.line, "`all` means every member in `/plan all`. Choose another name.");
    } else if !fits {
        let message =
            format!("`{name}` cannot be a name. Use up to 100 letters, digits, `-` and `_`.");
        reader.error(field.line, message);
    }
    is_short
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a str) -> Self {
        Self {
            file,
            variables: Variables::default(),
            filled_bytes: 0,
            problems: Vec::new(),
            errors: 0,
        }
    }

    pub fn error(&mut self, line: u32, message: impl Into<String>) {
        self.errors += 1;
        if self.errors <= MAX_KEPT {
            self.problems.push(Problem::error(message).at(self.file, line));
        }
    }

    pub fn warn(&mut self, line: u32, message: impl Into<String>) {
        if self.problems.len() < MAX_KEPT {
            self.problems.push(Problem::warning(message).at(self.file, line));
        }
    }

    pub fn fail<T>(&mut self, line: u32, message: impl Into<String>) -> Option<T> {
        self.error(line, message);
        None
    }

    /// Reports each key that is not one of `known`.
    pub fn only<'n>(&mut self, fields: impl IntoIterator<Item = &'n Field>, known: &[&str]) {
        for field in fields.into_iter().filter(|field| !known.contains(&field.key.as_str())) {
            if self.is_exhausted() {
                return;
            }
            let advice = advice(&field.key, known.iter().copied());
            self.error(field.line, format!("Unknown key `{}`. {advice}", field.key));
        }
    }

    pub fn map<'n>(&mut self, field: &'n Field) -> &'n [Field] {
        if !field.value.is_map() && !field.value.is_null() {
            let message = format!("`{}` takes a map: indented `key: value` lines.", field.key);
            self.error(field.line, message);
        }
        field.value.fields()
    }

    /// Takes out the warnings that came after the first `known` problems. They fail no config.
    pub fn take_warnings(&mut self, known: usize) -> Vec<Problem> {
        let mut warnings = Vec::from_iter(self.problems.extract_if(known.., |it| !it.is_error()));
        warnings.sort();
        warnings.dedup();
        capped(warnings)
    }

    /// Reads a path, and returns it as one from the repository's root.
    pub fn path(&mut self, field: &Field) -> Option<String> {
        let written = self.text(field, &PATH)?;
        self.rooted(&written, field.line)
    }

    pub fn rooted(&mut self, written: &str, line: u32) -> Option<String> {
        files::join("", written).map_err(|error| self.error(line, format!("{error}."))).ok()
    }

    pub fn text(&mut self, field: &Field, format: &Format) -> Option<String> {
        self.checked(&field.key, &field.value, format)
    }

    /// A list, or one item without the brackets, with lines.
    pub fn list(&mut self, field: &Field, format: &Format) -> Vec<(String, u32)> {
        let items = match &field.value.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(&field.value),
        };
        items
            .iter()
            .filter_map(|it| Some((self.checked(&field.key, it, format)?, it.line)))
            .collect()
    }

    pub fn texts<C: FromIterator<String>>(&mut self, field: &Field, format: &Format) -> C {
        self.list(field, format).into_iter().map(|(text, _)| text).collect()
    }

    fn checked(&mut self, key: &str, node: &Node, format: &Format) -> Option<String> {
        let expected = format.expected;
        let Some(text) = node.text() else {
            return self.fail(node.line, format!("`{key}` takes {expected}."));
        };
        match self.expand(text, node.line)? {
            text if (format.accepts)(&text) => Some(text),
            text => self.fail(node.line, format!("`{key}` takes {expected}, not `{text}`.")),
        }
    }

    pub fn choice<T: Copy>(&mut self, field: &Field, choices: &[(&str, T)]) -> Option<T> {
        let word = &self.expand(field.value.text().unwrap_or_default(), field.line)?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        chosen.map(|(_, value)| *value).or_else(|| {
            let advice = advice(word, choices.iter().map(|(name, _)| *name));
            self.fail(field.line, format!("`{}` cannot be `{word}`. {advice}", field.key))
        })
    }

    pub fn boolean(&mut self, field: &Field) -> Option<bool> {
        field.value.boolean().or_else(|| self.choice(field, &[("true", true), ("false", false)]))
    }

    pub fn number(&mut self, field: &Field, most: u32) -> Option<u32> {
        let number = self.expand(field.value.text().unwrap_or_default(), field.line)?.parse().ok();
        number.filter(|number| *number <= most).or_else(|| {
            self.fail(field.line, format!("`{}` takes a whole number from 0 to {most}.", field.key))
        })
    }
}
