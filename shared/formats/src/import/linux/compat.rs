//! Finds the 32-bit programs on an x86-64 kernel, whose system calls have other numbers.
//!
//! Raw events do not mark such calls. But an `execve` returns under the number that it has for the new program: it is
//! entered as 59 and left as 11 if a 64-bit program starts a 32-bit one. Children run what their parent runs.

use super::{Architecture, Kernel};
use crate::build::Builder;
use crate::model::TaskId;

const EXECVE_32_BIT: i64 = 11;
const EXECVE_64_BIT: i64 = 59;
/// `fork`, `clone` and `vfork`.
const FORKS_32_BIT: [i64; 3] = [2, 120, 190];

#[derive(Default)]
pub(super) struct Program {
    /// `None` until the task's first system call.
    is_32_bit: Option<bool>,
    /// True from an event that reports an exec until the next system call begins.
    pub is_starting: bool,
}

impl Kernel {
    /// Whether the task runs a 32-bit program. Call it when the task enters a system call.
    #[inline]
    pub(super) fn runs_32_bit_program(&mut self, task: TaskId, trace: &mut Builder) -> bool {
        self.task(task).program.is_starting = false;
        if let Some(is_32_bit) = self.task(task).program.is_32_bit {
            return is_32_bit;
        }
        let parent = trace.task_mut(task).parent;
        let is_32_bit =
            parent.is_some_and(|parent| self.task(parent).program.is_32_bit == Some(true));
        self.task(task).program.is_32_bit = Some(is_32_bit);
        is_32_bit
    }

    /// Looks for a sign of the task's word size in a system call that returned 0 under this number.
    #[inline]
    pub(super) fn learn_word_size(&mut self, task: TaskId, number: i64, trace: &mut Builder) {
        if self.architecture != Some(Architecture::X86_64) {
            return;
        }
        if number == EXECVE_32_BIT || number == EXECVE_64_BIT {
            let is_in_exec = trace
                .open_syscall(task)
                .is_some_and(|call| trace.text(call).starts_with("execve"));
            if is_in_exec || self.task(task).program.is_starting {
                self.task(task).program.is_32_bit = Some(number == EXECVE_32_BIT);
                self.has_32_bit_programs |= number == EXECVE_32_BIT;
            }
        } else if self.has_32_bit_programs && FORKS_32_BIT.contains(&number) {
            // A new task's first event is its return from the fork, even if the trace does not say who its parent is.
            self.task(task).program.is_32_bit.get_or_insert(true);
        }
    }
}
