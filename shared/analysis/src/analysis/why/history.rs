//! What a task was doing at a moment, and if it waited, on what.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::analysis::Query;
use crate::event::Fields;
pub use crate::model::system_calls::CallClass;
use crate::model::system_calls::Syscall;
use crate::model::{
    Actor, Cursor, Flags, LaneId, ProcessId, Row, RowId, Seeker, State, StringId, TaskId, TrackId,
    TrackKind,
};
use crate::time::Span;

/// In a trace of calls alone, one that can wait and takes longer than this did wait.
const WAITING_CALL_NS: i64 = 500_000;
pub const ROWS_PER_BATCH: u64 = 4096;
/// A walk that has visited this many tasks drops their rows, and reads again those that it comes back to.
const MAX_OPEN_TASKS: usize = if cfg!(test) { 2 } else { 1 << 14 };

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    Running,
    Runnable,
    Disk,
    PageFault,
    Lock,
    /// A pipe, a socket, a signal or a condition.
    Ipc,
    Child,
    Timer,
    Unknown,
}

impl Cause {
    /// Those that say what the path waited for.
    pub const WAITS: [Self; 6] = [
        Self::Disk,
        Self::PageFault,
        Self::Lock,
        Self::Ipc,
        Self::Child,
        Self::Timer,
    ];

    pub fn name(self) -> &'static str {
        [
            "running",
            "runnable",
            "disk",
            "page fault",
            "lock",
            "ipc",
            "child",
            "timer",
            "unknown",
        ][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    pub id: RowId,
    pub row: Row,
    pub class: CallClass,
}

#[derive(Clone, Copy)]
pub struct Stretch {
    pub span: Span,
    pub state: State,
    /// Who ended a wait.
    pub waker: Actor,
    pub is_sampled: bool,
}

impl Stretch {
    #[inline]
    fn of_state(row: Row, next: Option<Row>) -> Self {
        let waker = next
            .filter(|next| next.state() == State::Runnable)
            .map_or(Actor::Unknown, |next| next.waker());
        Self {
            span: row.span(),
            state: row.state(),
            waker,
            is_sampled: row.has(Flags::ESTIMATED),
        }
    }

    /// Of a task that has calls and no states.
    fn inferred(span: Span, state: State) -> Self {
        Self {
            span,
            state,
            waker: Actor::Unknown,
            is_sampled: false,
        }
    }
}

fn has_waited(call: Row, class: CallClass) -> bool {
    call.dur_ns >= WAITING_CALL_NS && !matches!(class, CallClass::Other | CallClass::Memory)
}

/// Goes through one task's waits in time order.
pub struct WaitCursor {
    rows: Cursor,
    are_states: bool,
    least_ns: i64,
    /// The next row says who ended it.
    open_wait: Option<Row>,
}

#[derive(Default, Clone, Copy)]
struct Tracks {
    states: Option<TrackId>,
    calls: Option<TrackId>,
    samples: Option<TrackId>,
    /// Where its [`Seekers`] were put last. They may have been dropped since.
    seekers_index: u32,
}

/// Each holds on to the rows that it read last.
struct Seekers {
    task: TaskId,
    states: Option<Seeker>,
    calls: Option<Seeker>,
}

fn first_lane(track: TrackId) -> LaneId {
    LaneId { track, index: 0 }
}

pub struct History<'q> {
    pub query: &'q Query,
    /// By task.
    tracks: Vec<Tracks>,
    seekers: Vec<Seekers>,
    /// Set by a caller that goes through time once, in one direction.
    pub is_one_way: bool,
    classes: FxHashMap<StringId, CallClass>,
    /// Futexes that one task both waited on and woke, as it does a mutex and not a condition. Found on first need.
    mutexes: Option<FxHashSet<(Option<ProcessId>, i64)>>,
}

impl<'q> History<'q> {
    pub fn new(query: &'q Query) -> Self {
        let catalog = query.catalog();
        let mut tracks = vec![Tracks::default(); catalog.tasks.len()];
        for (id, track) in (0..)
            .map(TrackId)
            .zip(&catalog.tracks)
            .filter(|(_, track)| catalog.is_timed(track))
        {
            let first_of_kind = match (track.kind, track.owner.task()) {
                (TrackKind::States, Some(task)) => &mut tracks[task.0 as usize].states,
                (TrackKind::Syscalls, Some(task)) => &mut tracks[task.0 as usize].calls,
                (TrackKind::Samples, Some(task)) => &mut tracks[task.0 as usize].samples,
                _ => continue,
            };
            first_of_kind.get_or_insert(id);
        }
        Self {
            query,
            tracks,
            seekers: Vec::new(),
            is_one_way: false,
            classes: FxHashMap::default(),
            mutexes: None,
        }
    }

    #[inline]
    fn seekers_of(&mut self, task: TaskId) -> Option<&mut Seekers> {
        let tracks = self.tracks.get_mut(task.0 as usize)?;
        if self
            .seekers
            .get(tracks.seekers_index as usize)
            .is_none_or(|seekers| seekers.task != task)
        {
            if self.seekers.len() == MAX_OPEN_TASKS {
                self.seekers.clear();
            }
            tracks.seekers_index = self.seekers.len() as u32;
            let seeker = |track| Seeker::new(first_lane(track), self.is_one_way);
            let [states, calls] = [tracks.states, tracks.calls].map(|track| track.map(seeker));
            self.seekers.push(Seekers {
                task,
                states,
                calls,
            });
        }
        self.seekers.get_mut(tracks.seekers_index as usize)
    }

    pub fn samples_of(&self, task: TaskId) -> Option<TrackId> {
        self.tracks.get(task.0 as usize)?.samples
    }

    /// The last call that a task entered before `ts_ns`.
    #[inline]
    pub fn call_before(&mut self, task: TaskId, ts_ns: i64) -> Result<Option<Call>> {
        let trace = &self.query.trace;
        let Some(calls) = self
            .seekers_of(task)
            .and_then(|seekers| seekers.calls.as_mut())
        else {
            return Ok(None);
        };
        let Some((id, row)) = calls.before(trace, ts_ns)? else {
            return Ok(None);
        };
        Ok(Some(Call {
            id,
            row,
            class: self.class_of(row.name_id())?,
        }))
    }

    /// The last stretch of a task that began before `ts_ns`.
    #[inline]
    pub fn stretch_before(&mut self, task: TaskId, ts_ns: i64) -> Result<Option<Stretch>> {
        let trace = &self.query.trace;
        let Some(states) = self
            .seekers_of(task)
            .and_then(|seekers| seekers.states.as_mut())
        else {
            return self.stretch_from_calls(task, ts_ns);
        };
        let Some((_, row)) = states.before(trace, ts_ns)? else {
            return Ok(None);
        };
        let is_wait = !matches!(row.state(), State::Running | State::Runnable);
        let next = if is_wait {
            states.following(trace)?
        } else {
            None
        };
        Ok(Some(Stretch::of_state(row, next)))
    }

    /// Those that touch `range` and last `least_ns`, waits for a CPU included.
    pub fn waits_of(&self, task: TaskId, range: Span, least_ns: i64) -> Option<WaitCursor> {
        let tracks = self.tracks.get(task.0 as usize)?;
        let rows = self
            .query
            .trace
            .rows(first_lane(tracks.states.or(tracks.calls)?), range);
        Some(WaitCursor {
            rows,
            are_states: tracks.states.is_some(),
            least_ns,
            open_wait: None,
        })
    }

    /// Adds the waits among the next [`ROWS_PER_BATCH`] rows, and says whether more may follow.
    pub fn read_waits(
        &mut self,
        cursor: &mut WaitCursor,
        waits: &mut Vec<Stretch>,
    ) -> Result<bool> {
        for _ in 0..ROWS_PER_BATCH {
            let next = cursor.rows.next_row()?;
            waits.extend(
                cursor
                    .open_wait
                    .take()
                    .map(|wait| Stretch::of_state(wait, next)),
            );
            match next {
                None => return Ok(false),
                Some(row) if row.dur_ns < cursor.least_ns => {}
                Some(row) if cursor.are_states => {
                    cursor.open_wait = next.filter(|_| row.state() != State::Running)
                }
                Some(row) if has_waited(row, self.class_of(row.name_id())?) => {
                    waits.push(Stretch::inferred(row.span(), State::Unsplit));
                }
                Some(_) => {}
            }
        }
        Ok(true)
    }

    /// False where a wait is plainly for work, a timer or a child. It reads no arguments, as [`explain`](Self::explain) does.
    pub fn may_be_stall(&mut self, task: TaskId, wait: Stretch) -> Result<bool> {
        let can_stall = |call: Call| {
            matches!(
                call.class,
                CallClass::Futex | CallClass::Lock | CallClass::Sync
            )
        };
        Ok(matches!(wait.state, State::Runnable | State::Blocked)
            || self
                .call_before(task, wait.span.start_ns.saturating_add(1))?
                .is_some_and(can_stall))
    }

    /// Where a task next ran after `ts_ns`, at which a wait for a CPU ended.
    pub fn cpu_at(&mut self, task: TaskId, ts_ns: i64) -> Result<Option<u32>> {
        let trace = &self.query.trace;
        let Some(states) = self
            .seekers_of(task)
            .and_then(|seekers| seekers.states.as_mut())
        else {
            return Ok(None);
        };
        states.before(trace, ts_ns)?;
        Ok(states.following(trace)?.and_then(|next| next.cpu()))
    }

    fn stretch_from_calls(&mut self, task: TaskId, ts_ns: i64) -> Result<Option<Stretch>> {
        let stretch = Stretch::inferred;
        let Some(Call { row, class, .. }) = self.call_before(task, ts_ns)? else {
            let start_ns = self
                .query
                .catalog()
                .task(task)
                .and_then(|task| task.start_ns)
                .filter(|&start_ns| start_ns < ts_ns);
            return Ok(start_ns.map(|start_ns| stretch(Span::new(start_ns, ts_ns), State::Running)));
        };
        Ok(Some(match has_waited(row, class) {
            true if row.end_ns() >= ts_ns => stretch(row.span(), State::Unsplit),
            true => stretch(Span::new(row.end_ns(), ts_ns), State::Running),
            false => stretch(Span::new(row.start_ns, ts_ns), State::Running),
        }))
    }

    /// What a wait was for, and the call that it was in.
    pub async fn explain(&mut self, task: TaskId, wait: Stretch) -> Result<(Cause, Option<Call>)> {
        let call = self
            .call_before(task, wait.span.start_ns.saturating_add(1))?
            .filter(|call| call.row.end_ns() > wait.span.start_ns);
        let is_blocked = wait.state == State::Blocked;
        let Some(Call { id, row, class }) = call else {
            let has_calls = self.tracks[task.0 as usize].calls.is_some();
            let cause = if has_calls {
                Cause::PageFault
            } else {
                Cause::Disk
            };
            return Ok((if is_blocked { cause } else { Cause::Unknown }, None));
        };
        let trace = &self.query.trace;
        let has_timed_out = match class {
            CallClass::Poll => row.value == 0 && !row.has(Flags::NO_RESULT),
            _ => {
                row.has(Flags::ERROR)
                    && matches!(&*trace.text(row.extra_id())?, "ETIMEDOUT" | "EAGAIN")
                    && wait.waker.task().is_none()
            }
        };
        let cause = match class {
            CallClass::Wait | CallClass::Fork => Cause::Child,
            CallClass::Sync => Cause::Disk,
            CallClass::Memory => Cause::Unknown,
            _ if is_blocked => Cause::Disk,
            CallClass::Sleep => Cause::Timer,
            _ if has_timed_out => Cause::Timer,
            CallClass::Futex => self.futex_cause(task, id, wait).await?,
            CallClass::Lock => Cause::Lock,
            CallClass::Poll | CallClass::Message => Cause::Ipc,
            // Neither a timer nor a disk wakes through a task, so the file need not be looked up.
            CallClass::Transfer if wait.waker.task().is_some() => Cause::Ipc,
            CallClass::Transfer => match trace.args(id)?.args().text("file") {
                Some(file) if file.contains("timerfd") => Cause::Timer,
                Some(file) if !file.starts_with('/') => Cause::Ipc,
                // Waits for a disk are not interruptible.
                _ if wait.state == State::Sleeping => Cause::Ipc,
                _ => Cause::Unknown,
            },
            CallClass::Other => Cause::Unknown,
        };
        Ok((cause, call))
    }

    async fn futex_cause(&mut self, task: TaskId, call: RowId, wait: Stretch) -> Result<Cause> {
        let catalog = self.query.catalog();
        if self.mutexes.is_none() {
            self.mutexes = Some(self.find_mutexes().await?);
        }
        let args = self.query.trace.args(call)?;
        let process = catalog.task(task).and_then(|task| task.process);
        let futex = args.args().int("address").map(|address| (process, address));
        if futex
            .zip(self.mutexes.as_ref())
            .is_some_and(|(futex, mutexes)| mutexes.contains(&futex))
        {
            return Ok(Cause::Lock);
        }
        // A join is woken by the kernel as the thread exits, from no call on a futex.
        let waking_call = wait
            .waker
            .task()
            .map(|waker| self.call_before(waker, wait.span.end_ns))
            .transpose()?
            .flatten();
        Ok(
            if waking_call.is_some_and(|call| call.class != CallClass::Futex) {
                Cause::Child
            } else {
                Cause::Ipc
            },
        )
    }

    async fn find_mutexes(&mut self) -> Result<FxHashSet<(Option<ProcessId>, i64)>> {
        let whole = Query::new(&self.query.trace);
        let mut mutexes = FxHashSet::default();
        for (id, track) in whole.tracks(TrackKind::Syscalls) {
            let mut roles = FxHashMap::<i64, [bool; 2]>::default();
            let scan = whole.scan_with_args(id, |row, rows| {
                if self
                    .class_of(row.name_id())
                    .is_ok_and(|class| class == CallClass::Futex)
                    && let Some(address) = rows.args().int("address")
                {
                    // FUTEX_WAKE, FUTEX_UNLOCK_PI and FUTEX_WAKE_BITSET. Without the operation, a wake is what woke someone.
                    let is_wake = rows
                        .args()
                        .int("op")
                        .map_or(row.value > 0, |op| matches!(op & 0x7f, 1 | 7 | 10));
                    roles.entry(address).or_default()[usize::from(is_wake)] = true;
                }
            });
            scan.await?;
            let process = whole.catalog().process_of(track.owner);
            mutexes.extend(
                roles
                    .into_iter()
                    .filter(|(_, roles)| *roles == [true; 2])
                    .map(|(address, _)| (process, address)),
            );
        }
        Ok(mutexes)
    }

    #[inline]
    fn class_of(&mut self, name: StringId) -> Result<CallClass> {
        if let Some(&class) = self.classes.get(&name) {
            return Ok(class);
        }
        let class = Syscall::named(&self.query.trace.text(name)?).class;
        self.classes.insert(name, class);
        Ok(class)
    }
}
