//! A profile's table of strings. Each is added to the trace when it is first used.

use super::value::Json;
use crate::build::Builder;
use crate::model::StringId;

pub struct Strings<'a> {
    texts: &'a [Json],
    ids: Vec<Option<StringId>>,
}

impl<'a> Strings<'a> {
    /// The strings of a thread, or those that all threads share.
    pub fn of(owner: &'a Json) -> Self {
        let texts = owner
            .get("stringArray")
            .or(owner.get("stringTable"))
            .items();
        Self {
            texts,
            ids: vec![None; texts.len()],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn text(&self, index: &Json) -> Option<&'a str> {
        self.texts.get(index.index()?)?.text()
    }

    pub fn id(&mut self, index: &Json, trace: &mut Builder) -> Option<StringId> {
        let text = self.text(index)?;
        let id = self.ids.get_mut(index.index()?)?;
        Some(*id.get_or_insert_with(|| trace.string(text)))
    }
}
