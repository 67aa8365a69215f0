//! Tells which futexes are locks, and who held each of them while another thread waited.
//!
//! A futex also serves as a condition variable, a semaphore or a place to park a thread. Waiting on those is waiting for
//! work. So a futex counts as a lock only where the trace shows it, in one of two ways:
//!
//! - The stack of the wait has a function that takes a lock, such as `pthread_mutex_lock`.
//! - The calls follow a mutex's protocol. A thread waits only while the futex holds the value for "locked, with
//!   waiters". Once it has had its turn, its next call on that futex is a wake, which releases the lock.

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::History;
use super::lock_stacks::{Awaits, FutexName, KnownLocks};
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::segment::Contention;
use crate::model::system_calls::CallClass;
use crate::model::system_calls::futex::{FutexCall, FutexCommand};
use crate::model::{RowId, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::time::Span;

/// "Locked, with waiters" in the mutexes of glibc, Rust and Go's runtime.
const CONTENDED: u32 = 2;
/// The bit that says the same in musl's mutex, and in glibc's robust one.
const HAS_WAITERS: u32 = 1 << 31;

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
    /// See [`KnownLocks::queues`].
    pub queues: FxHashSet<FutexName>,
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
    /// True if the stack of a wait shows it to be a lock, so that its protocol does not matter.
    is_known_lock: bool,
}

impl Futex {
    /// Each task's calls must come together, in time order.
    fn add(&mut self, call: FutexCall, used: Use) {
        if call.command.is_wait() {
            self.has_other_kind_of_wait |= !self.is_known_lock && !may_wait_for_mutex(call);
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
        self.is_known_lock || (self.has_waiter_released_it && !self.has_other_kind_of_wait)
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
        let mut futexes = FxHashMap::<FutexName, Futex>::default();
        let known = KnownLocks::find(history).await?;
        for name in known.locks {
            futexes.entry(name).or_default().is_known_lock = true;
        }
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

        futexes.retain(|name, _| !known.queues.contains(name));
        let mut mutexes = Self {
            queues: known.queues,
            ..Self::default()
        };
        let found = futexes.into_values().filter(Futex::is_mutex);
        for (mutex, futex) in (0..).map(MutexId).zip(found) {
            // Rust's condition variable holds a count, which may happen to be the value of a contended mutex.
            if let Some(longest) = futex
                .waits
                .iter()
                .max_by_key(|wait| wait.span.duration_ns())
                && history.awaited_by_stack(longest.task, longest.span)? != Some(Awaits::Work)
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
