//! System calls: by number (`sys_enter`), by name (`sys_enter_read`), and in LTTng's forms (`syscall_entry_read`,
//! `syscall_entry_unknown`, and the old `sys_read` with one `exit_syscall`).

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::compat::Numbering;
use super::{Architecture, Kernel, Moment, errno_name};
use crate::build::{Builder, Outcome};
use crate::event::{Event, EventStream, Fields, Value};
use crate::import::tracepoint::without_system;
use crate::model::system_calls::futex::FutexCall;
use crate::model::system_calls::{Role, Syscall};
use crate::model::{Args, StringId, TaskId, TrackKind};
use crate::{Position, Result, WarningKind};

const MAX_ERRNO: i64 = 4095;
const ARGUMENT_KEYS: [&str; 6] = ["arg0", "arg1", "arg2", "arg3", "arg4", "arg5"];
/// Most of the calls of most programs are among these.
const FREQUENT_CALLS: &str = "read write writev close openat ioctl futex mmap mmap2 munmap mprotect madvise brk poll \
    ppoll pselect6 epoll_wait epoll_pwait recvfrom recvmsg sendto sendmsg clock_gettime clock_nanosleep nanosleep getpid \
    gettid getuid getuid32 rt_sigaction rt_sigprocmask prctl fcntl fcntl64 fstat fstat64 newfstatat lseek pread64 execve";
const ENTRIES_SURVEYED: usize = 5000;

/// How a task entered its open call.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    #[default]
    Named,
    Numbered(i64),
}

/// The entry to a call that the event gives by number.
#[derive(Clone, Copy)]
pub(super) struct RawCall {
    pub number: i64,
    ts_ns: i64,
    registers: [i64; ARGUMENT_KEYS.len()],
    /// How many of the registers the event has.
    count: usize,
}

impl RawCall {
    #[inline]
    fn of(at: Moment) -> Option<Self> {
        let mut call = Self {
            number: at.int("id")?,
            ts_ns: at.ts_ns,
            registers: Default::default(),
            count: 0,
        };
        at.event.fields.each_element("args", &mut |index, value| {
            if let Some(register) = call.registers.get_mut(index) {
                *register = value;
                call.count = index + 1;
            }
        });
        Some(call)
    }

    #[inline]
    pub fn arguments(&self) -> &[i64] {
        &self.registers[..self.count]
    }

    pub fn has_all_arguments(&self) -> bool {
        self.count == self.registers.len()
    }

    #[inline]
    pub fn has_wide_argument(&self) -> bool {
        self.registers
            .iter()
            .any(|&value| u32::try_from(value).is_err())
    }
}

#[derive(Clone, Copy)]
struct Numbered {
    name: StringId,
    first_key: &'static str,
    is_futex: bool,
    is_exit: bool,
}

#[derive(Default)]
pub(super) struct Names {
    numbered: FxHashMap<(i64, Numbering), Numbered>,
    /// The architecture has been stated or guessed, even if it is none that has a table.
    pub is_settled: bool,
    /// The user has named the architecture, so it holds for every program that gives no sign of another.
    pub is_architecture_chosen: bool,
    lacks_architecture: bool,
    lacks_word_size: bool,
}

impl Names {
    #[inline]
    fn of(
        &mut self,
        number: i64,
        numbering: Numbering,
        native: Option<Architecture>,
        trace: &mut Builder,
    ) -> Numbered {
        *self.numbered.entry((number, numbering)).or_insert_with(|| {
            self.lacks_architecture |= native.is_none();
            let compat = native
                .map(Architecture::of_32_bits)
                .filter(|&compat| Some(compat) != native);
            let name_in = |table: Option<Architecture>| table?.syscall_name(number);
            let name = match numbering {
                Numbering::Native => name_in(native),
                Numbering::Compat => name_in(compat),
                Numbering::Unknown => name_in(native).filter(|&name| Some(name) == name_in(compat)),
            };
            self.lacks_word_size |= numbering == Numbering::Unknown && name.is_none();
            let call = name.map(Syscall::named).unwrap_or_default();
            let first_key = if call.is_on_descriptor() {
                "fd"
            } else {
                ARGUMENT_KEYS[0]
            };
            let is_exit = matches!(call.role, Role::ExitThread | Role::ExitProcess);
            Numbered {
                name: trace
                    .string(&name.map_or_else(|| format!("syscall_{number}"), str::to_owned)),
                first_key,
                is_futex: call.role == Role::Futex,
                is_exit,
            }
        })
    }

    pub fn finish(&self, trace: &mut Builder) {
        if self.lacks_architecture {
            trace.warn(
                WarningKind::Unnamed,
                Position::Whole,
                "system calls go by number, since the trace's architecture is unknown or has no table",
            );
        }
        if self.lacks_word_size {
            trace.warn(
                WarningKind::Unnamed,
                Position::Whole,
                "some system calls go by number, since nothing shows whether their program has 32 or 64 bits",
            );
        }
    }
}

impl Kernel {
    /// Handles the event if its name is one of the forms of a system call's entry or exit.
    #[inline]
    pub(super) fn syscall(&mut self, at: Moment, event: &str, trace: &mut Builder) -> Option<()> {
        let (event, is_compat) = event
            .strip_prefix("compat_")
            .map_or((event, false), |event| (event, true));
        let rest = if event == "exit_syscall" {
            "_exit"
        } else {
            event.strip_prefix("sys")?
        };
        let call = rest
            .strip_prefix("call")
            .unwrap_or(rest)
            .strip_prefix('_')?;
        // In old LTTng, `sys_exit` and `sys_exit_group` are entries, and have no result.
        if let Some(call) = call.strip_prefix("exit")
            && let Some(result) = at.int("ret")
        {
            return self.syscall_exit(
                at,
                call.strip_prefix('_').filter(|&call| call != "unknown"),
                result,
                trace,
            );
        }
        match call
            .strip_prefix("enter_")
            .or(call.strip_prefix("entry_"))
            .unwrap_or(call)
        {
            "enter" | "unknown" => self.numbered_entry(at, is_compat, trace),
            call => self.enter_call(at, trace.string(usual_name(call)), usual_name(call), trace),
        }
    }

    fn numbered_entry(&mut self, at: Moment, is_compat: bool, trace: &mut Builder) -> Option<()> {
        let task = at.actor.task()?;
        let call = RawCall::of(at)?;
        // If both the raw and the named tracepoints are on, each call is entered twice. The first entry counts.
        if self.task(task).entry == Entry::Named
            && trace.open_syscall(task).is_some()
            && at.event.name.ends_with("enter")
        {
            return Some(());
        }
        self.task(task).losses_at_entry = self.losses;
        let numbering = if is_compat {
            Some(Numbering::Compat)
        } else if at.event.name.ends_with("unknown") {
            // LTTng marks the calls of 32-bit programs itself.
            Some(Numbering::Native)
        } else {
            self.numbering_or_hold(task, call, trace)
        };
        if let Some(numbering) = numbering {
            self.enter_numbered(task, call, numbering, trace);
        }
        Some(())
    }

    #[inline]
    pub(super) fn enter_numbered(
        &mut self,
        task: TaskId,
        call: RawCall,
        numbering: Numbering,
        trace: &mut Builder,
    ) {
        let Numbered {
            name,
            first_key,
            is_futex,
            is_exit,
        } = self
            .syscalls
            .of(call.number, numbering, self.architecture, trace);
        let args = self.args.clear();
        let mut written = 0;
        if is_futex && let &[address, op, value, ..] = call.arguments() {
            let futex = FutexCall::from_registers(address as u64, op as u64, Some(value as u64));
            futex.write(args);
            written = if futex.value.is_some() { 3 } else { 2 };
        }
        for (index, &value) in call.arguments().iter().enumerate().skip(written) {
            if index == 0 && first_key == "fd" {
                // A descriptor is an `int`, so the upper half of its register means nothing.
                args.int(first_key, (value as i32).into());
            } else if index == 0 {
                args.int(first_key, value);
            } else {
                args.int(ARGUMENT_KEYS[index], value);
            }
        }
        if is_exit {
            trace.task_mut(task).exit_status = args.args().int(first_key).map(|code| code & 0xff);
        }
        trace.syscall_enter(task, call.ts_ns, name, args.args());
        self.task(task).entry = Entry::Numbered(call.number);
    }

    /// Enters a call that the event names. `name` is the interned form of `call`.
    #[inline(always)]
    pub(super) fn enter_call(
        &mut self,
        at: Moment,
        name: StringId,
        call: &str,
        trace: &mut Builder,
    ) -> Option<()> {
        let task = at.actor.task()?;
        self.settle(task, Numbering::Native, trace);
        self.task(task).losses_at_entry = self.losses;
        if !self.was_entered_by_name(task) && trace.open_syscall(task) == Some(name) {
            return Some(());
        }
        // The argument of `exit` is the task's status too.
        let needs_args = trace.keeps(TrackKind::Syscalls) || call.starts_with("exit");
        let args = if needs_args {
            self.named_arguments(at, call, task, trace)
        } else {
            Args::NONE
        };
        trace.syscall_enter(task, at.ts_ns, name, args);
        self.task(task).entry = Entry::Named;
        Some(())
    }

    #[inline]
    pub(super) fn was_entered_by_name(&mut self, task: TaskId) -> bool {
        self.task(task).entry == Entry::Named
    }

    /// Whether events were lost during the task's open call. The task may then have returned and entered another
    /// call unseen, on whichever CPU lost them.
    #[inline]
    pub(super) fn has_lost_since_entry(&mut self, task: TaskId) -> bool {
        self.task(task).losses_at_entry != self.losses
    }

    fn named_arguments(
        &mut self,
        at: Moment,
        call: &str,
        task: TaskId,
        trace: &mut Builder,
    ) -> Args<'_> {
        let args = self.args.clear();
        let mut has_path = false;
        let futex = named_futex(at, call);
        if let Some(futex) = futex {
            futex.write(args);
        }
        at.event.fields.each(&mut |key, value| {
            let key = key
                .strip_prefix("__")
                .and_then(|key| key.strip_suffix("_val"))
                .unwrap_or(key);
            match (key, &value) {
                ("__syscall_nr" | "nr", _) => {}
                ("filename" | "pathname" | "path" | "oldname", Value::Text(path)) if !has_path => {
                    has_path = true;
                    args.text("path", path);
                }
                ("path", _) => {
                    args.value("pathname", &value);
                }
                ("fd", _) => {
                    if let Some(fd) = value.as_i64() {
                        args.int("fd", (fd as i32).into());
                    }
                }
                ("uaddr" | "op", _) if futex.is_some() => {}
                ("val", _) if futex.is_some_and(|futex| futex.value.is_some()) => {}
                ("uaddr", _) if call.starts_with("futex") => {
                    if let Some(address) = value.as_i64() {
                        FutexCall::write_address(address as u64, args);
                    }
                }
                _ => {
                    args.value(key, &value);
                }
            }
        });
        if matches!(call, "exit" | "exit_group") {
            trace.task_mut(task).exit_status = at.int("error_code").map(|code| code & 0xff);
        }
        args.args()
    }

    fn syscall_exit(
        &mut self,
        at: Moment,
        call: Option<&str>,
        result: i64,
        trace: &mut Builder,
    ) -> Option<()> {
        let task = at.actor.task()?;
        let number = if call.is_none() { at.int("id") } else { None };
        if self.hold_exit(task, at.ts_ns, number, result, trace) {
            return Some(());
        }
        if result == 0
            && let Some(number) = number
        {
            self.learn_from_return(task, number, trace);
        }
        let Some(open) = trace.open_syscall(task) else {
            return Some(());
        };
        let is_another_call = match (self.task(task).entry, call) {
            (Entry::Named, Some(call)) => trace.text(open) != usual_name(call),
            // The return from a signal handler has the number -1, and an exec may change the numbering.
            (Entry::Numbered(entered), None) => {
                number.is_some_and(|id| id != entered && id >= 0)
                    && !trace.text(open).starts_with("execve")
            }
            _ => false,
        };
        let is_in_doubt = is_another_call || self.has_lost_since_entry(task);
        leave(task, at.ts_ns, (!is_in_doubt).then_some(result), trace);
        Some(())
    }

    /// Whether it is time for [`guess_architecture`](Self::guess_architecture).
    #[inline]
    pub fn needs_architecture_for(&self, event: &Event) -> bool {
        self.architecture.is_none()
            && !self.syscalls.is_settled
            && event.name.ends_with("sys_enter")
    }

    /// Guesses the architecture of a text trace, which does not name it. The size of the arguments gives
    /// the word size. Of the tables for that size, the one that makes the most numbers frequent calls wins.
    pub fn guess_architecture(
        &mut self,
        from_start: &mut dyn EventStream,
        trace: &mut Builder,
    ) -> Result<()> {
        self.syscalls.is_settled = true;
        let mut numbers = FxHashSet::default();
        let mut entries = 0;
        let mut is_64_bit = false;
        while entries < ENTRIES_SURVEYED && from_start.advance()? {
            let event = from_start.event();
            if without_system(event.name) == "sys_enter" {
                entries += 1;
                if let Some(number) = event.fields.int("id") {
                    numbers.insert(number);
                }
                event.fields.each_element("args", &mut |_, value| {
                    is_64_bit |= value as u64 > u32::MAX.into();
                });
            }
        }
        let score = |table: &Architecture| frequent_calls(*table, numbers.iter().copied());
        let candidates = if is_64_bit {
            [Architecture::Arm64, Architecture::X86_64]
        } else {
            [Architecture::I386, Architecture::Arm]
        };
        self.architecture = candidates
            .into_iter()
            .max_by_key(score)
            .filter(|best| score(best) > 0);
        if let Some(name) = self.architecture.map(Architecture::name) {
            trace.source().notes.push(format!(
                "The trace does not name its architecture; its system calls fit {name} best."
            ));
        }
        Ok(())
    }
}

/// The arguments of a `futex` call from the fields of its own tracepoint.
#[inline]
fn named_futex(at: Moment, call: &str) -> Option<FutexCall> {
    if !call.starts_with("futex") {
        return None;
    }
    let register = |name| at.int(name).map(|value| value as u64);
    let address = register("uaddr")?;
    let op = register("op")?;
    Some(FutexCall::from_registers(address, op, register("val")))
}

/// How many of these numbers are frequent calls on an architecture.
pub(super) fn frequent_calls(table: Architecture, numbers: impl Iterator<Item = i64>) -> usize {
    numbers
        .filter_map(|number| table.syscall_name(number))
        .filter(|name| FREQUENT_CALLS.split(' ').any(|frequent| frequent == *name))
        .count()
}

/// Ends a task's open call. Without a result, it counts as a call that never returned.
#[inline]
pub(super) fn leave(task: TaskId, ts_ns: i64, result: Option<i64>, trace: &mut Builder) {
    let outcome = result.map_or(Outcome::NeverReturned, |result| outcome_of(result, trace));
    trace.syscall_exit(task, ts_ns, outcome, Args::NONE);
}

#[inline]
fn outcome_of(result: i64, trace: &mut Builder) -> Outcome {
    if !(-MAX_ERRNO..0).contains(&result) {
        return Outcome::Returned(result);
    }
    let name =
        errno_name(-result).map_or_else(|| Cow::Owned(format!("errno {}", -result)), Cow::Borrowed);
    Outcome::Failed {
        result,
        error: trace.string(&name),
    }
}

/// A few tracepoints bear the name of the kernel's function, not that of the call.
pub(super) fn usual_name(call: &str) -> &str {
    match call {
        "newstat" | "newlstat" | "newfstat" | "newuname" => &call[3..],
        "sendfile64" => "sendfile",
        "umount" => "umount2",
        "mmap_pgoff" => "mmap2",
        call => call,
    }
}
