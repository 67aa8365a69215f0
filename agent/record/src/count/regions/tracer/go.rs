//! What the tracer knows of Go's runtime on x86-64.
//!
//! A call in Go belongs to a goroutine, and not to a thread. When the goroutine blocks or is preempted, its thread runs
//! others, and it may go on in another thread. Its stack moves whenever it grows.

use std::io;
use std::ops::Range;

use tracewell_host::symbols::Elf;

use super::sites::Role;
use super::space::Space;

/// A goroutine gives up its thread only through the first two functions, and gets one only through the third.
const HOOKS: [(&str, Role); 3] = [
    ("runtime.mcall", Role::LeaveGoroutine),
    ("runtime.morestack.abi0", Role::LeaveGoroutine),
    ("runtime.gogo.abi0", Role::ResumeGoroutine),
];

/// The offset of `stack.hi` in the runtime's type `g`.
const STACK_TOP_OFFSET: u64 = 8;
/// The offset of `g` in the runtime's type `gobuf`, which begins with the stack pointer.
const GOROUTINE_OFFSET: u64 = 16;

/// The address of a goroutine's `g`, which stays the same for as long as it lives.
pub type Goroutine = u64;

pub struct Runtime {
    /// Where the Go code is. What lies outside is C, whose calls stay on their thread.
    pub code: Range<u64>,
    /// `None` before Go 1.17, which does not keep the goroutine in a register, and has other names for these.
    pub hooks: Option<Vec<(u64, Role)>>,
}

impl Runtime {
    /// `None` if the file has no Go in it.
    pub fn of(elf: &Elf) -> Option<Self> {
        let code = elf.address_of("runtime.text")?..elf.address_of("runtime.etext")?;
        let hooks = HOOKS
            .into_iter()
            .map(|(name, role)| Some((elf.address_of(name)?, role)))
            .collect();
        Some(Self { code, hooks })
    }
}

/// A stack pointer as it would be if the goroutine's stack never moved: relative to the top of that stack.
pub fn steady_stack_pointer(goroutine: Goroutine, sp: u64, space: &Space) -> io::Result<u64> {
    let top = space.read_word(goroutine.wrapping_add(STACK_TOP_OFFSET))?;
    Ok(sp.wrapping_sub(top))
}

/// At the entry of `runtime.gogo`: the goroutine that is about to run, and the stack pointer that it will have.
pub fn resumed(sp: u64, space: &Space) -> io::Result<(Goroutine, u64)> {
    // The one argument lies above the return address.
    let saved_state = space.read_word(sp + 8)?;
    let goroutine = space.read_word(saved_state.wrapping_add(GOROUTINE_OFFSET))?;
    Ok((goroutine, space.read_word(saved_state)?))
}
