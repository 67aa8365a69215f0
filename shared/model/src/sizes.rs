//! How large the pieces of a trace grow. Tests shrink them, so that a few hundred rows make a deep index and spill.

use std::sync::atomic::{AtomicBool, Ordering};

static ARE_SMALL: AtomicBool = AtomicBool::new(cfg!(test));

/// Makes the pieces small for the rest of this process.
pub fn shrink_for_tests() {
    ARE_SMALL.store(true, Ordering::Relaxed);
}

#[inline]
fn choose(usual: usize, in_tests: usize) -> usize {
    if ARE_SMALL.load(Ordering::Relaxed) {
        in_tests
    } else {
        usual
    }
}

#[inline]
pub(crate) fn chunk_rows() -> usize {
    choose(2048, 16)
}

/// The most marks in the summary of one node of a lane's index.
pub(crate) fn summary_marks() -> usize {
    choose(2048, 16)
}

/// The memory that the builder allows for each track's unsorted rows, before it spills them.
pub(crate) fn budget_bytes_per_log() -> usize {
    choose(96 << 10, 1 << 10)
}
