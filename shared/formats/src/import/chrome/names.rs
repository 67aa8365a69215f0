//! Names and categories, found by their text in the file, so that each is decoded once.

use rustc_hash::FxHashMap;

use super::scan;
use crate::build::Builder;
use crate::model::StringId;

const SLOT_BITS: u32 = 13;

/// A short text by its length and by words that cover it, which compare without following a pointer.
#[derive(Clone, Copy, Default)]
struct Slot {
    words: [u64; 4],
    length: u32,
    id: StringId,
}

pub struct Names {
    /// A text has one slot, which it takes from whichever text had it last.
    recent: Vec<Slot>,
    all: FxHashMap<Box<[u8]>, StringId>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            recent: vec![Slot::default(); 1 << SLOT_BITS],
            all: FxHashMap::default(),
        }
    }
}

impl Names {
    #[inline(always)]
    pub fn id(&mut self, json: &[u8], trace: &mut Builder) -> StringId {
        let word = |at: usize| {
            json[at.min(json.len() - 8)..]
                .first_chunk()
                .map_or(0, |word| u64::from_le_bytes(*word))
        };
        let (a, b, c, d) = match json.len() {
            0 => return StringId::EMPTY,
            1..8 => (
                json.iter()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte)),
                0,
                0,
                0,
            ),
            8..=32 => (word(0), word(8), word(16), word(24)),
            _ => return self.look_up(json, trace),
        };
        let mixed = (a ^ b.rotate_left(13) ^ c.rotate_left(29) ^ d.rotate_left(43))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (mixed >> (64 - SLOT_BITS)) as usize;
        let length = json.len() as u32;
        let Slot {
            words,
            length: known_length,
            id,
        } = &self.recent[index];
        if (words[0] ^ a) | (words[1] ^ b) | (words[2] ^ c) | (words[3] ^ d) == 0
            && *known_length == length
        {
            return *id;
        }
        let id = self.look_up(json, trace);
        self.recent[index] = Slot {
            words: [a, b, c, d],
            length,
            id,
        };
        id
    }

    fn look_up(&mut self, json: &[u8], trace: &mut Builder) -> StringId {
        let known = self.all.get(json).copied();
        known.unwrap_or_else(|| {
            *self
                .all
                .entry(json.into())
                .or_insert(trace.string(&scan::text(json)))
        })
    }
}
