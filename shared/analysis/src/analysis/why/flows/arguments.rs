//! Finds the argument that tells a slice from others of its name, such as the header of a `Source`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::names::words_of;
use crate::Result;
use crate::event::Value;
use crate::model::{RowId, Trace};

/// A longer text is a payload or a stack, not a name.
const MAX_TEXT_BYTES: usize = 2000;
/// Only the first arguments of a slice are looked at.
const MAX_ARGUMENTS: usize = 64;
/// A text of at least this many hexadecimal digits, and nothing else, is a token or a hash.
const LEAST_TOKEN_DIGITS: usize = 8;
/// A key whose last word is one of these says what the slice worked on.
const NAMING_WORDS: [&str; 15] = [
    "detail", "file", "filename", "func", "function", "label", "location", "module", "path",
    "pathname", "query", "sql", "target", "uri", "url",
];

/// The arguments of one slice, without those that are only ids. A nested key is written as `data.url`.
#[derive(Default)]
pub struct Arguments {
    texts: Vec<(String, String)>,
    pub numbers: BTreeMap<String, f64>,
    /// The arguments that are lists, such as the shapes of tensors, in a form that is only good for comparing.
    pub lists: Vec<String>,
}

impl Arguments {
    pub fn of(trace: &Trace, slice: RowId) -> Result<Self> {
        let mut arguments = Self::default();
        let packed = trace.args(slice)?;
        packed
            .args()
            .visit(&mut |key, value| arguments.add(key, &value));
        Ok(arguments)
    }

    fn add(&mut self, key: &str, value: &Value<'_>) {
        let count = self.texts.len() + self.numbers.len() + self.lists.len();
        if count >= MAX_ARGUMENTS || is_key_of_id(key) {
            return;
        }
        let number = match value {
            Value::Int(number) => *number as f64,
            Value::UInt(number) => *number as f64,
            Value::Float(number) => *number,
            Value::Text(text) if is_readable(text) => {
                self.texts.push((key.to_owned(), text.to_string()));
                return;
            }
            Value::List(items) => {
                self.lists.push(format!("{key}{items:?}"));
                return;
            }
            Value::Map(members) => {
                for (member, value) in members {
                    self.add(&format!("{key}.{member}"), value);
                }
                return;
            }
            _ => return,
        };
        self.numbers.insert(key.to_owned(), number);
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        let (_, text) = self.texts.iter().find(|(known, _)| known == key)?;
        Some(text)
    }
}

fn is_key_of_id(key: &str) -> bool {
    let words = words_of(key);
    let last = words.last().map(String::as_str);
    matches!(last, Some("id" | "ids" | "uuid" | "guid"))
}

/// True for `name` and `fileName`, but not for the name of something else, such as `Trace name`.
fn is_naming_key(key: &str) -> bool {
    let mut words = words_of(key.rsplit('.').next().unwrap_or(key));
    let had_name = words.pop_if(|word| word == "name").is_some();
    words
        .last()
        .map_or(had_name, |word| NAMING_WORDS.contains(&word.as_str()))
}

/// False for a number, an address or a token.
fn is_readable(text: &str) -> bool {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    let is_hex = digits
        .chars()
        .all(|char| char.is_ascii_hexdigit() || char == '-');
    let is_token = is_hex && (digits.len() >= LEAST_TOKEN_DIGITS || digits.len() < text.len());
    text.len() <= MAX_TEXT_BYTES && text.chars().any(char::is_alphabetic) && !is_token
}

/// The identifying argument of each of some slices that have one name.
pub struct Identities {
    /// In the order of the slices.
    pub values: Vec<Option<String>>,
    /// True if at least two of the slices have different values.
    pub differ: bool,
}

impl Identities {
    /// A text whose value differs between the slices is best. Among several, one whose key names a thing is preferred,
    /// and then the one with the most values. A text that never differs counts only if its key names a thing.
    pub fn among(slices: &[Arguments]) -> Self {
        let mut by_key = BTreeMap::<&str, (usize, BTreeSet<&str>)>::new();
        for (key, text) in slices.iter().flat_map(|slice| &slice.texts) {
            let order = by_key.len();
            let (_, values) = by_key.entry(key).or_insert((order, BTreeSet::new()));
            values.insert(text);
        }
        let mut candidates = Vec::new();
        for (key, (order, values)) in by_key {
            let is_naming = is_naming_key(key);
            let differ = values.len() > 1;
            if differ || is_naming {
                candidates.push((differ, is_naming, values.len(), Reverse(order), key));
            }
        }
        let best = candidates.into_iter().max();
        let key = best.map(|(.., key)| key);
        let value_of = |slice: &Arguments| Some(slice.text(key?)?.to_owned());
        Self {
            values: slices.iter().map(value_of).collect(),
            differ: best.is_some_and(|(differ, ..)| differ),
        }
    }

    pub fn read(trace: &Trace, slices: impl Iterator<Item = RowId>) -> Result<Self> {
        let arguments: Result<Vec<_>> = slices.map(|id| Arguments::of(trace, id)).collect();
        Ok(Self::among(&arguments?))
    }

    /// The identifying argument of a slice that has nothing to be compared with.
    pub fn of_one(trace: &Trace, slice: RowId) -> Result<Option<String>> {
        let mut identities = Self::read(trace, std::iter::once(slice))?;
        Ok(identities.values.pop().flatten())
    }
}
