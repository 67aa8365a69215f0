//! Names and categories, found by their text in the file, so that each is decoded once.

use rustc_hash::FxHashMap;

use super::scan;
use crate::build::Builder;
use crate::model::StringId;

#[derive(Default)]
pub struct Names {
    /// By length and words that cover the text, which compare without following a pointer.
    short: FxHashMap<(u8, [u64; 4]), StringId>,
    long: FxHashMap<Box<[u8]>, StringId>,
}

impl Names {
    #[inline]
    pub fn id(&mut self, json: &[u8], trace: &mut Builder) -> StringId {
        let word = |at: usize| json[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        let words = match json.len() {
            0 => return StringId::EMPTY,
            1..8 => [json.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0, 0, 0],
            length @ 8..=32 => [0, 8, 16, 24].map(|at: usize| word(at.min(length - 8))),
            _ => return self.long_id(json, trace),
        };
        *self.short.entry((json.len() as u8, words)).or_insert_with(|| trace.string(&scan::text(json)))
    }

    fn long_id(&mut self, json: &[u8], trace: &mut Builder) -> StringId {
        self.long
            .get(json)
            .copied()
            .unwrap_or_else(|| *self.long.entry(json.into()).or_insert(trace.string(&scan::text(json))))
    }
}
