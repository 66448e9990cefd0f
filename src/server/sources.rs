//! Where a setting comes from: `STACKGATE_LISTEN` in the environment, else `listen` in the file.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::Spanned;

const PREFIX: &str = "STACKGATE_";

/// The environment variables and the file that settings are read from. A variable wins.
pub struct Sources {
    variables: BTreeMap<String, String>,
    path: PathBuf,
    file: BTreeMap<String, Spanned<Value>>,
    /// The keys that were asked for: any other in the file is a mistake.
    known: RefCell<BTreeSet<String>>,
    snapshot: RefCell<Snapshot>,
}

/// What the settings were read from, so that a job's process gets the same whatever has happened to
/// the files since. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// With each secret in the place of the name of its file.
    variables: BTreeMap<String, String>,
    file: String,
}

struct GivenSetting {
    text: String,
    /// For messages.
    origin: String,
}

impl Sources {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) else {
                continue;
            };
            let value = value.into_string().map_err(|_| anyhow!("{name} is not UTF-8 text"))?;
            variables.insert(name.to_owned(), value);
        }
        let text = path.map(read).transpose()?;
        Self::new(variables, path.unwrap_or(Path::new("")), &text.unwrap_or_default())
    }

    pub fn new(variables: BTreeMap<String, String>, path: &Path, text: &str) -> Result<Self> {
        // The parser's own message quotes the file, which may hold a secret.
        let file: Option<_> = serde_saphyr::from_str(text)
            .map_err(|error| anyhow!("{}: {}", path.display(), error.without_snippet()))?;
        let file = file.unwrap_or_default();
        let snapshot = Snapshot { variables: variables.clone(), file: text.to_owned() }.into();
        Ok(Self { variables, path: path.to_owned(), file, known: RefCell::default(), snapshot })
    }

    /// Reads the same settings again, and no file.
    pub fn restore(snapshot: Snapshot) -> Result<Self> {
        Self::new(snapshot.variables, Path::new(""), &snapshot.file)
    }

    /// What [`Self::restore`] needs. Call it once every secret has been read.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.borrow().clone()
    }

    pub fn get<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let in_file = self.in_file(key)?;
        let found = self.in_environment(key).or(in_file);
        found.map(|found| parse(&found.text).context(found.origin)).transpose()
    }

    pub fn or<T>(&self, key: &str, default: &str, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.get(key, &parse)?.map_or_else(|| parse(default), Ok)
    }

    /// Reads a secret that is given in place, or in the file that `KEY_file` names.
    pub fn secret(&self, key: &str) -> Result<Option<SecretString>> {
        let file_key = format!("{key}_file");
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let in_file = (self.in_file(key)?, self.in_file(&file_key)?, folder);
        let given = match (self.in_environment(key), self.in_environment(&file_key)) {
            (None, None) => in_file,
            (secret, file) => (secret, file, Path::new("")),
        };
        match given {
            (Some(one), Some(other), _) => {
                bail!("{} and {} are both set: keep one", one.origin, other.origin)
            }
            (None, Some(file), folder) => {
                let secret = read_secret(&folder.join(file.text)).context(file.origin)?;
                let variables = &mut self.snapshot.borrow_mut().variables;
                variables.remove(&variable(&file_key));
                variables.insert(variable(key), secret.expose_secret().to_owned());
                Ok(Some(secret))
            }
            (secret, None, _) => Ok(secret.map(|secret| secret.text.into())),
        }
    }

    /// A setting with a structure, which only the file can give.
    pub fn table<T>(&self, key: &str, parse: impl Fn(&Value) -> Result<T>) -> Result<Option<T>> {
        self.entry(key).map(|(value, origin)| parse(value).context(origin)).transpose()
    }

    /// Fails on a key in the file that nothing asked for. Call it once every setting has been read.
    pub fn refuse_unknown_keys(&self) -> Result<()> {
        let known = self.known.borrow();
        let Some((key, entry)) = self.file.iter().find(|(key, _)| !known.contains(*key)) else {
            return Ok(());
        };
        let nearest = known.iter().min_by_key(|it| strsim::levenshtein(it, &key.to_lowercase()));
        let nearest = nearest.map_or("", String::as_str);
        bail!("{} is not a setting; the nearest is `{nearest}`", self.origin(key, entry))
    }

    /// An empty variable counts as unset, since that is what Compose makes of a missing one.
    fn in_environment(&self, key: &str) -> Option<GivenSetting> {
        let origin = variable(key);
        let text = self.variables.get(&origin)?.trim();
        (!text.is_empty()).then(|| GivenSetting { text: text.to_owned(), origin })
    }

    fn in_file(&self, key: &str) -> Result<Option<GivenSetting>> {
        let Some((value, origin)) = self.entry(key) else { return Ok(None) };
        let text = match value {
            Value::Null => return Ok(None),
            Value::Array(items) => items.iter().map(scalar).collect::<Option<Vec<_>>>(),
            value => scalar(value).map(|text| vec![text]),
        };
        let text =
            text.with_context(|| format!("{origin} must be text or a whole number"))?.join(",");
        Ok((!text.is_empty()).then_some(GivenSetting { text, origin }))
    }

    /// A key's value in the file, with its origin. From then on the key counts as known.
    fn entry(&self, key: &str) -> Option<(&Value, String)> {
        self.known.borrow_mut().insert(key.to_owned());
        self.file.get(key).map(|entry| (&entry.value, self.origin(key, entry)))
    }

    fn origin(&self, key: &str, entry: &Spanned<Value>) -> String {
        format!("{}:{}: `{key}`", self.path.display(), entry.referenced.line())
    }
}

pub fn variable(key: &str) -> String {
    format!("{PREFIX}{}", key.to_uppercase())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))
}

/// Editors add a line end, and some a byte order mark: neither is part of the secret.
fn read_secret(path: &Path) -> Result<SecretString> {
    match read(path)?.trim_start_matches('\u{feff}').trim() {
        "" => bail!("{} is empty", path.display()),
        secret => Ok(secret.into()),
    }
}
