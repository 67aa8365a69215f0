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

/// From here on, each block of a megabyte or more gets a mapping of its own. A vector can then grow without leaving its
/// old copy behind. By itself, glibc raises that threshold to 32 MB.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
