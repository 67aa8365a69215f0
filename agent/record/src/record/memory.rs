//! Keeps the recorder's peak of memory low.

/// Gives freed memory back to the system. glibc keeps it for later, but each stage of finishing a recording wants blocks
/// of other sizes than the stage before, so their peaks would add up.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
