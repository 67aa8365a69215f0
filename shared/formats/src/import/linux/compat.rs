//! Finds the 32-bit programs on a 64-bit kernel, whose system calls have other numbers. Raw events do not mark them.
//!
//! | Sign | Shows |
//! |---|---|
//! | An argument needs more than 32 bits, as any address on a 64-bit stack does. | 64 bits |
//! | The call also has an event of its own name, which the kernel gives only for its native calls. | 64 bits |
//! | On x86-64, an `execve` returns under the number that it has for the new program, 59 or 11. | either |
//! | The task was forked by a program of known size. | the same |
//! | All arguments are small, some are addresses just below 4 GB, and the numbers fit. | 32 bits |
//! | All arguments are small, and only the 32-bit table has all the numbers. | 32 bits |
//!
//! A task's calls are held back until there is a sign. If none comes, they go by number.

use super::syscalls::{RawCall, frequent_calls};
use super::{Architecture, Kernel};
use crate::build::Builder;
use crate::model::TaskId;

/// Its number on both i386 and arm.
const EXECVE_32_BIT: i64 = 11;
const EXECVE_X86_64: i64 = 59;
/// `fork`, `clone` and `vfork`, on both i386 and arm.
const FORKS_32_BIT: [i64; 3] = [2, 120, 190];
const MAX_HELD_CALLS: usize = 64;
/// Where a 64-bit kernel puts the stacks and libraries of a 32-bit program. Higher values are small negative numbers.
const HIGH_32_BIT_ADDRESSES: std::ops::Range<i64> = 0xc100_0000..0xffff_f000;

/// Which table names a task's calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Numbering {
    #[default]
    Unknown,
    Native,
    /// That of the 32-bit programs of a 64-bit machine.
    Compat,
}

#[derive(Default)]
pub(super) struct Program {
    numbering: Numbering,
    /// False until the task's first system call or exec. Until then it runs what its parent runs.
    has_begun: bool,
    /// True from an event that reports an exec until the next system call begins.
    is_starting: bool,
    held: Vec<HeldCall>,
}

struct HeldCall {
    call: RawCall,
    /// Its time, and its result unless that is in doubt.
    exit: Option<(i64, Option<i64>)>,
}

impl Kernel {
    /// The numbering of a call that the task is entering. `None` if the call has been held back.
    #[inline]
    pub(super) fn numbering_or_hold(
        &mut self,
        task: TaskId,
        call: RawCall,
        trace: &mut Builder,
    ) -> Option<Numbering> {
        if self.compat_architecture().is_none() {
            return Some(Numbering::Native);
        }
        self.task(task).program.is_starting = false;
        if !std::mem::replace(&mut self.task(task).program.has_begun, true)
            && let Some(parent) = trace.task_mut(task).parent
        {
            self.task(task).program.numbering = self.task(parent).program.numbering;
        }
        if call.has_wide_argument() {
            self.settle(task, Numbering::Native, trace);
        } else if self.task(task).program.held.len() == MAX_HELD_CALLS {
            self.release_held_calls(task, trace);
        }
        match self.task(task).program.numbering {
            // A source that leaves the arguments out gives no sign, either way.
            Numbering::Compat => {
                self.has_32_bit_programs = true;
                Some(Numbering::Compat)
            }
            Numbering::Unknown if !call.has_all_arguments() => Some(Numbering::Native),
            Numbering::Unknown => {
                let held = HeldCall { call, exit: None };
                self.task(task).program.held.push(held);
                None
            }
            Numbering::Native => Some(Numbering::Native),
        }
    }

    /// Notes the return from a call that was held back. Returns whether there was one.
    #[inline]
    pub(super) fn hold_exit(
        &mut self,
        task: TaskId,
        ts_ns: i64,
        number: Option<i64>,
        result: i64,
        trace: &mut Builder,
    ) -> bool {
        let Some(entered) = self.task(task).program.held.last() else {
            return false;
        };
        let entered = entered.call.number;
        // This may be an exec, after which the signs are those of another program.
        if entered == EXECVE_32_BIT && result == 0 && self.infer(task) == Numbering::Compat {
            self.release_held_calls(task, trace);
            return false;
        }
        let is_same_call = number.is_none_or(|number| number == entered || number < 0)
            && !self.has_lost_since_entry(task);
        if let Some(held) = self.task(task).program.held.last_mut() {
            held.exit
                .get_or_insert((ts_ns, is_same_call.then_some(result)));
        }
        true
    }

    /// A task has been found to use this numbering, in the calls that were held back too.
    #[inline]
    pub(super) fn settle(&mut self, task: TaskId, numbering: Numbering, trace: &mut Builder) {
        let program = &mut self.task(task).program;
        program.numbering = numbering;
        if program.held.is_empty() {
            return;
        }
        for HeldCall { call, exit } in std::mem::take(&mut program.held) {
            self.enter_numbered(task, call, numbering, trace);
            if let Some((ts_ns, result)) = exit {
                super::syscalls::leave(task, ts_ns, result, trace);
            }
        }
        if let Some(end_ns) = trace.task_mut(task).end_ns {
            trace.abandon_syscall(task, end_ns);
        }
    }

    /// Reports the calls that were held back, since no more signs can be waited for.
    pub(super) fn release_held_calls(&mut self, task: TaskId, trace: &mut Builder) {
        if !self.task(task).program.held.is_empty() {
            let numbering = self.infer(task);
            self.settle(task, numbering, trace);
        }
    }

    /// An event has reported that the task now runs another program.
    pub(super) fn start_program(&mut self, task: TaskId, trace: &mut Builder) {
        // Both perf's record and the tracepoint may report it.
        if !self.task(task).program.is_starting {
            self.release_held_calls(task, trace);
            self.task(task).program = Program {
                has_begun: true,
                is_starting: true,
                ..Program::default()
            };
        }
    }

    /// Looks at a system call that returned 0 under this number, in case it was an exec or a fork.
    #[inline]
    pub(super) fn learn_from_return(&mut self, task: TaskId, number: i64, trace: &mut Builder) {
        // A new task's first event is its return from the fork, even if the trace does not say who its parent is.
        if self.has_32_bit_programs
            && FORKS_32_BIT.contains(&number)
            && !self.task(task).program.has_begun
        {
            self.task(task).program.has_begun = true;
            self.task(task).program.numbering = Numbering::Compat;
        }
        let is_in_exec = trace
            .open_syscall(task)
            .is_some_and(|call| trace.text(call).starts_with("execve"));
        if !is_in_exec && !self.task(task).program.is_starting {
            return;
        }
        self.task(task).program.numbering = match (self.architecture, number) {
            (Some(Architecture::X86_64), EXECVE_32_BIT) => Numbering::Compat,
            (Some(Architecture::X86_64), EXECVE_X86_64) => Numbering::Native,
            _ => Numbering::Unknown,
        };
    }

    /// The architecture of the machine's 32-bit programs, if it is not the machine's own.
    #[inline]
    pub(super) fn compat_architecture(&self) -> Option<Architecture> {
        let native = self.architecture?;
        Some(native.of_32_bits()).filter(|&compat| compat != native)
    }

    /// What a task's held calls show, all of whose arguments fit in 32 bits.
    fn infer(&mut self, task: TaskId) -> Numbering {
        let (Some(native), Some(compat)) = (self.architecture, self.compat_architecture()) else {
            return Numbering::Native;
        };
        let fallback = if self.syscalls.is_architecture_chosen {
            Numbering::Native
        } else {
            Numbering::Unknown
        };
        let held = &self.task(task).program.held;
        let numbers = || held.iter().map(|held| held.call.number);
        let has_all = |table: Architecture| numbers().all(|id| table.syscall_name(id).is_some());
        let mut arguments = held.iter().flat_map(|held| held.call.arguments());
        let has_address = arguments.any(|value| HIGH_32_BIT_ADDRESSES.contains(value));
        let fits = frequent_calls(compat, numbers()) >= frequent_calls(native, numbers());
        if has_all(compat) && (has_address && fits || !has_all(native)) {
            Numbering::Compat
        } else {
            fallback
        }
    }
}
