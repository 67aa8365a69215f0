//! Names and categories, found by their text in the file, so that each is decoded once.

use rustc_hash::FxHashMap;

use super::scan;
use crate::build::Builder;
use crate::model::StringId;

const SLOT_BITS: u32 = 13;
/// 2^64 divided by the golden ratio. Multiplying by it mixes all bits of a word into the top ones.
const FIBONACCI_HASH: u64 = 0x9e37_79b9_7f4a_7c15;

/// A text of up to 32 bytes. It is held as four words, which overlap if the text is shorter, so it
/// can be compared without following a pointer.
#[derive(Clone, Copy, Default)]
struct Slot {
    words: [u64; 4],
    length: u32,
    id: StringId,
}

pub struct Names {
    /// A cache of short texts. Each can be in only one slot, and evicts the text that was there.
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
        let words = match json.len() {
            0 => return StringId::EMPTY,
            1..8 => {
                let packed = json
                    .iter()
                    .fold(0, |word, &byte| word << 8 | u64::from(byte));
                [packed, 0, 0, 0]
            }
            8..=32 => [word(0), word(8), word(16), word(24)],
            _ => return self.look_up(json, trace),
        };
        let mixed = words[0]
            ^ words[1].rotate_left(13)
            ^ words[2].rotate_left(29)
            ^ words[3].rotate_left(43);
        let index = (mixed.wrapping_mul(FIBONACCI_HASH) >> (u64::BITS - SLOT_BITS)) as usize;
        let length = json.len() as u32;

        let slot = &self.recent[index];
        // Comparing word by word like this keeps the words in registers, and takes one branch.
        let difference = (slot.words[0] ^ words[0])
            | (slot.words[1] ^ words[1])
            | (slot.words[2] ^ words[2])
            | (slot.words[3] ^ words[3]);
        if difference == 0 && slot.length == length {
            return slot.id;
        }
        let id = self.look_up(json, trace);
        self.recent[index] = Slot { words, length, id };
        id
    }

    fn look_up(&mut self, json: &[u8], trace: &mut Builder) -> StringId {
        if let Some(&known) = self.all.get(json) {
            return known;
        }
        let id = trace.string(&scan::text(json));
        self.all.insert(json.into(), id);
        id
    }
}
