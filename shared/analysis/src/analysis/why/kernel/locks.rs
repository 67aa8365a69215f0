//! Tells which futexes are locks, and who held each of them while another thread waited.
//!
//! A futex also serves as a condition variable, a semaphore or a place to park a thread. Waiting on those is waiting for
//! work. So a futex counts as a lock only where the trace shows it, in one of two ways:
//!
//! - The stack of the wait has a function that takes a lock, such as `pthread_mutex_lock`.
//! - The calls follow a mutex's protocol. A thread waits only while the futex holds the value for "locked, with
//!   waiters". Once it has had its turn, its next call on that futex is a wake, which releases the lock.

use rustc_hash::FxHashMap;

use super::history::History;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::segment::Contention;
use crate::model::system_calls::CallClass;
use crate::model::system_calls::futex::{FutexCall, FutexCommand};
use crate::model::{ProcessId, RowId, StackId, TaskId, Trace, TrackKind};
use crate::sorting::Sorting;
use crate::time::Span;

/// "Locked, with waiters" in the mutexes of glibc, Rust and Go's runtime.
const CONTENDED: u32 = 2;
/// The bit that says the same in musl's mutex, and in glibc's robust one.
const HAS_WAITERS: u32 = 1 << 31;

/// Parts of the names of functions that wait for a lock.
const TAKES_A_LOCK: [&str; 9] = [
    "lll_lock_wait",
    "mutex_lock",
    "mutex_timedlock",
    "mutex_clocklock",
    "mutex_cond_lock",
    "pthread_rwlock_",
    "Mutex::lock",
    "RwLock::",
    "RawMutex",
];
/// Parts of the names of functions that wait for something to happen.
const AWAITS_WORK: [&str; 4] = ["cond_wait", "cond_timedwait", "cond_clockwait", "Condvar"];
/// A lock's own functions are among the innermost frames of user code.
const FRAMES_EXAMINED: usize = 8;

/// A time in which a task held a mutex for which another was waiting. It ends with the call that releases the mutex.
#[derive(Clone, Copy)]
pub struct Hold {
    pub mutex: MutexId,
    pub since_ns: i64,
    pub contention: Contention,
    /// Who released the mutex at `since_ns`. `None` if that is when the waiter began to wait.
    pub previous_holder: Option<TaskId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MutexId(u32);

/// The futexes whose calls follow a mutex's protocol.
#[derive(Default)]
pub struct Mutexes {
    /// By the call that waited.
    waits: FxHashMap<RowId, MutexId>,
    /// By the call that released the mutex.
    holds: FxHashMap<RowId, Hold>,
}

#[derive(Clone, Copy)]
struct Use {
    call: RowId,
    task: TaskId,
    span: Span,
}

/// All calls on one futex.
#[derive(Default)]
struct Futex {
    waits: Vec<Use>,
    wakes: Vec<Use>,
    /// The task whose wait is the last call that was read.
    last_waiter: Option<TaskId>,
    has_waiter_released_it: bool,
    has_other_kind_of_wait: bool,
}

impl Futex {
    /// Each task's calls must come together, in time order.
    fn add(&mut self, call: FutexCall, used: Use) {
        if call.command.is_wait() {
            self.has_other_kind_of_wait |= !may_wait_for_mutex(call);
            self.has_waiter_released_it |= is_lock_command(call);
            self.last_waiter = Some(used.task);
            if self.has_other_kind_of_wait {
                self.waits = Vec::new();
                self.wakes = Vec::new();
            } else {
                self.waits.push(used);
            }
        } else if call.command.is_wake() && !self.has_other_kind_of_wait {
            self.has_waiter_released_it |= self.last_waiter.take() == Some(used.task);
            self.wakes.push(used);
        }
    }

    fn is_mutex(&self) -> bool {
        self.has_waiter_released_it && !self.has_other_kind_of_wait
    }
}

fn is_lock_command(call: FutexCall) -> bool {
    matches!(call.command, FutexCommand::LockPi | FutexCommand::LockPi2)
}

fn may_wait_for_mutex(call: FutexCall) -> bool {
    match call.value {
        Some(value) => value == CONTENDED || value & HAS_WAITERS != 0,
        // glibc's condition variables and semaphores use `FUTEX_WAIT_BITSET`.
        None => call.command == FutexCommand::Wait || is_lock_command(call),
    }
}

/// For a call that a poll found, where the calls around it are unknown: whether it is how glibc waits for a mutex.
pub fn is_glibc_mutex_wait(call: FutexCall) -> bool {
    is_lock_command(call) || (call.command == FutexCommand::Wait && call.value == Some(CONTENDED))
}

impl Mutexes {
    pub async fn find(history: &mut History<'_>) -> Result<Self> {
        let whole = Query::new(&history.query.trace);
        let mut futexes = FxHashMap::<(Option<ProcessId>, u64), Futex>::default();
        for (id, track) in whole.tracks(TrackKind::Syscalls) {
            let Some(task) = track.owner.task() else {
                continue;
            };
            let process = whole.catalog().process_of(track.owner);
            let scan = whole.scan_with_args(id, |row, rows| {
                if let Ok(CallClass::Futex) = history.class_of(row.as_syscall().name())
                    && let Some(call) = FutexCall::of(rows.args())
                {
                    let used = Use {
                        call: rows.id(),
                        task,
                        span: row.span(),
                    };
                    let futex = futexes.entry((process, call.address)).or_default();
                    futex.add(call, used);
                }
            });
            scan.await?;
        }

        let mut mutexes = Self::default();
        let found = futexes.into_values().filter(Futex::is_mutex);
        for (mutex, futex) in (0..).map(MutexId).zip(found) {
            // Rust's condition variable holds a count, which may happen to be the value of a contended mutex.
            if let Some(longest) = futex
                .waits
                .iter()
                .max_by_key(|wait| wait.span.duration_ns())
                && history.is_taking_lock(longest.task, longest.span)? != Some(false)
            {
                mutexes.add(mutex, futex);
            }
        }
        Ok(mutexes)
    }

    fn add(&mut self, mutex: MutexId, mut futex: Futex) {
        self.waits
            .extend(futex.waits.iter().map(|wait| (wait.call, mutex)));
        futex.waits.order_by_key(|wait| wait.span.start_ns);
        futex.wakes.order_by_key(|wake| wake.span.start_ns);

        // Both lists are in time order, so a wait that is over at one release is over at all later ones.
        let mut waits = futex.waits.iter().peekable();
        let mut previous: Option<&Use> = None;
        for release in &futex.wakes {
            let released_ns = release.span.start_ns;
            while waits
                .next_if(|wait| wait.span.end_ns <= released_ns)
                .is_some()
            {}
            if let Some(wait) = waits.peek()
                && wait.span.start_ns < released_ns
            {
                let handed_over = previous.filter(|other| other.span.start_ns > wait.span.start_ns);
                let hold = Hold {
                    mutex,
                    // A walk that goes to the previous holder must arrive inside its call.
                    since_ns: handed_over
                        .map_or(wait.span.start_ns, |other| other.span.start_ns + 1),
                    contention: Contention {
                        holder: release.task,
                        waiter: wait.task,
                        wait: wait.call,
                    },
                    previous_holder: handed_over.map(|other| other.task),
                };
                self.holds.insert(release.call, hold);
            }
            previous = Some(release);
        }
    }

    pub fn awaited_by(&self, call: RowId) -> Option<MutexId> {
        self.waits.get(&call).copied()
    }

    pub fn released_by(&self, call: RowId) -> Option<Hold> {
        self.holds.get(&call).copied()
    }
}

impl History<'_> {
    /// Whether the stack of a wait on a futex shows that the task is taking a lock. `None` if it does not tell.
    pub fn is_taking_lock(&mut self, task: TaskId, wait: Span) -> Result<Option<bool>> {
        let stack = self.stack_in(task, wait, false)?;
        if let Some(&known) = self.takes_lock.get(&stack) {
            return Ok(known);
        }
        let takes_lock = takes_lock(&self.query.trace, stack)?;
        self.takes_lock.insert(stack, takes_lock);
        Ok(takes_lock)
    }
}

fn takes_lock(trace: &Trace, stack: StackId) -> Result<Option<bool>> {
    let mut examined = 0;
    for frame in trace.frames(stack)? {
        if trace.text(frame.module)?.starts_with("[kernel") {
            continue;
        }
        let function = trace.text(frame.function)?;
        if TAKES_A_LOCK.iter().any(|part| function.contains(part)) {
            return Ok(Some(true));
        }
        if AWAITS_WORK.iter().any(|part| function.contains(part)) {
            return Ok(Some(false));
        }
        examined += 1;
        if examined == FRAMES_EXAMINED {
            break;
        }
    }
    Ok(None)
}
