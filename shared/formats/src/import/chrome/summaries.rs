//! Recognises the slices that a tracer adds to sum up the others.

use super::record::Record;
use super::scan;

/// A program may give its own slices such names too, so the category or the arguments must also fit.
#[inline]
pub fn is_summary(record: &Record, bytes: &[u8]) -> bool {
    let name = scan::unquoted(record.name.of(bytes));
    let has_argument = |key| scan::member(record.args.of(bytes), key).is_some();
    // LLVM's time profiler, which Clang and LLD use, adds `Total NAME` for each name.
    let is_llvm_total = name.starts_with(b"Total ") && has_argument("avg ms");
    // Kineto, the profiler in PyTorch, adds `PyTorch Profiler (0)` around each recording.
    let is_kineto_span = scan::unquoted(record.category.of(bytes)) == b"Trace"
        && (name.starts_with(b"PyTorch Profiler") || has_argument("Op count"));
    // Only whole slices count, since the end of a pair would have to go to the track of its begin.
    record.phase == b'X' && (is_llvm_total || is_kineto_span)
}
