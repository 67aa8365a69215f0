//! Keeps masked texts as distinct as their originals were, so that no two rows of a table become one.
//!
//! `token: parse` and `token: emit` are both masked as `token: [masked]`. The first to be met stays so, and the second
//! becomes `token: [masked-2]`. The number says only in what order they came.

use std::collections::HashMap;

use super::{MASK, fingerprint, patterns, replace};

/// It holds fingerprints, since each system call of a trace may have a text of its own.
#[derive(Default, Clone)]
pub(super) struct Numbering {
    /// By original and masked text.
    numbers: HashMap<u64, u32>,
    /// By masked text, how many originals have given it.
    counts: HashMap<u64, u32>,
}

impl Numbering {
    /// Numbers `masked`, which is one text or the arguments of one command line. Each `scope` counts by itself.
    pub fn tell_apart(&mut self, scope: &str, original: &str, masked: &mut [String]) {
        // The numbers of an earlier masking could collide with those given here.
        for text in masked.iter_mut() {
            replace(text, &patterns::NUMBERED_MASK, |_| MASK.to_owned());
        }
        let Some(index) = masked.iter().rposition(|text| text.contains(MASK)) else {
            return;
        };
        let shown = fingerprint((scope, masked.join(" ")));
        let number = *self
            .numbers
            .entry(fingerprint((shown, original)))
            .or_insert_with(|| {
                let count = self.counts.entry(shown).or_default();
                *count += 1;
                *count
            });
        if number > 1 {
            masked[index] = masked[index].replacen(MASK, &format!("[masked-{number}]"), 1);
        }
    }
}
