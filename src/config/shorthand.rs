//! The AWS CLI's shorthand for a list of structures, such as `Key=a,Value="b,c" Key=d,Value=e`.

/// One structure's fields, in the order in which they are written.
pub type Structure = Vec<(&'static str, String)>;

/// The shorthand of one kind of structure.
pub struct Shorthand {
    /// The first two are its name and its value.
    keys: &'static [&'static str],
}

/// `ResolvedValue` comes along when a file is saved from `describe-stacks`.
pub const PARAMETER: Shorthand =
    Shorthand { keys: &["ParameterKey", "ParameterValue", "UsePreviousValue", "ResolvedValue"] };
pub const TAG: Shorthand = Shorthand { keys: &["Key", "Value"] };

impl Shorthand {
    pub fn keys(&self) -> &'static [&'static str] {
        self.keys
    }

    /// Whether a text is in this shorthand, rather than a plain `Name=value`.
    pub fn starts(&self, text: &str) -> bool {
        let mut after_commas = text.match_indices(',').map(|(at, _)| &text[at + 1..]);
        self.key_at(text).is_some() && after_commas.any(|rest| self.key_at(rest).is_some())
    }

    /// Reads the structures, which white space separates. The error quotes nothing of the text.
    pub fn parse(&self, text: &str) -> Result<Vec<Structure>, &'static str> {
        let (mut all, mut fields, mut rest) = (Vec::new(), Structure::new(), text);
        loop {
            let (key, after) =
                self.key_at(rest).ok_or("only a comma and a key may follow a quote")?;
            if fields.iter().any(|(other, _)| *other == key) {
                return Err("it has a key twice");
            }
            let (value, after) = self.value(after.trim_start())?;
            fields.push((key, value));
            rest = after.trim_start();
            match rest.strip_prefix(',') {
                Some(next) => rest = next,
                None => all.push(std::mem::take(&mut fields)),
            }
            if rest.is_empty() && fields.is_empty() {
                return Ok(all);
            }
        }
    }

    /// The key that a text starts with, and what follows its `=`.
    fn key_at<'t>(&self, text: &'t str) -> Option<(&'static str, &'t str)> {
        let text = text.trim_start();
        let after = |key| text.strip_prefix(key)?.trim_start().strip_prefix('=');
        self.keys.iter().find_map(|key| Some((*key, after(*key)?)))
    }

    /// Reads one value, and returns what follows it. The CLI refuses a bare comma, quote or bracket
    /// in a value, and here they stand for themselves.
    fn value<'t>(&self, text: &'t str) -> Result<(String, &'t str), &'static str> {
        if let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) {
            return quoted(&text[1..], quote).ok_or("a quote is not closed");
        }
        let ends = |(at, character): &(usize, char)| {
            let (before, after) = (&text[..*at], &text[at + character.len_utf8()..]);
            match character {
                ',' => !before.ends_with('\\') && self.key_at(after).is_some(),
                ' ' | '\t' => {
                    after.strip_prefix(self.keys[0]).is_some_and(|it| it.starts_with('='))
                }
                _ => false,
            }
        };
        let end = text.char_indices().find(ends).map_or(text.len(), |(at, _)| at);
        Ok((text[..end].trim_end().replace("\\,", ","), &text[end..]))
    }
}

/// Reads up to the closing quote. A backslash escapes only that quote, or another backslash.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut characters) = (String::new(), text.char_indices().peekable());
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some((value, &text[at + 1..]));
        }
        let escaped = characters.next_if(|(_, it)| character == '\\' && [quote, '\\'].contains(it));
        value.push(escaped.map_or(character, |(_, escaped)| escaped));
    }
    None
}

/// The value of one of a structure's keys.
pub fn get<'s>(structure: &'s Structure, key: &str) -> Option<&'s str> {
    structure.iter().find(|(other, _)| *other == key).map(|(_, value)| value.as_str())
}
