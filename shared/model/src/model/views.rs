//! A typed view of a [`Row`] for each kind of track.
//!
//! All tracks store the same row type, so that one store serves them all. This file is the only place that knows what
//! a stored row's `name`, `value` and `extra` hold. Each view has the code that writes its rows next to the code that
//! reads them. A view is only a reference to the row, so it costs nothing.
//!
//! | Track | View | `name` | `value` | `extra` |
//! |---|---|---|---|---|
//! | slices, instants | [`SliceRow`] | name | time in children | category |
//! | system calls | [`SyscallRow`] | name | result | name of the error |
//! | states | [`StateRow`] | state | waker | CPU + 1 |
//! | wakeups | [`WakeupRow`] | | waker | |
//! | a CPU | [`CpuRow`] | who is on it | | |
//! | a counter | [`CounterRow`] | | an integer, or a float's bits | |
//! | samples | [`SampleRow`] | stack | weight | number of samples + 1, or 0 if that is the weight |
//! | flows | [`FlowRow`] | name | time to the other end | task at the other end |

use super::{Actor, Flags, Number, Row, StackId, State, StringId, TaskId, TrackKind};
use crate::Result;
use crate::build::{Label, Outcome};

/// The views. A row does not know the kind of its track, so the caller picks the view that the
/// [`TrackKind`] names. Another view gives meaningless values, but never panics.
impl Row {
    #[inline]
    pub fn as_slice(&self) -> SliceRow<'_> {
        SliceRow(self)
    }

    #[inline]
    pub fn as_syscall(&self) -> SyscallRow<'_> {
        SyscallRow(self)
    }

    #[inline]
    pub fn as_state(&self) -> StateRow<'_> {
        StateRow(self)
    }

    #[inline]
    pub fn as_wakeup(&self) -> WakeupRow<'_> {
        WakeupRow(self)
    }

    #[inline]
    pub fn as_cpu(&self) -> CpuRow<'_> {
        CpuRow(self)
    }

    #[inline]
    pub fn as_counter(&self) -> CounterRow<'_> {
        CounterRow(self)
    }

    #[inline]
    pub fn as_sample(&self) -> SampleRow<'_> {
        SampleRow(self)
    }

    #[inline]
    pub fn as_flow(&self) -> FlowRow<'_> {
        FlowRow(self)
    }
}

/// A slice, which is a named span of work, or an instant, which is a slice without a duration.
#[derive(Debug, Clone, Copy)]
pub struct SliceRow<'a>(&'a Row);

impl SliceRow<'_> {
    #[inline]
    pub(crate) fn pack(start_ns: i64, dur_ns: i64, label: Label, flags: Flags) -> Row {
        Row {
            start_ns,
            dur_ns,
            value: 0,
            name: label.name.0,
            extra: label.category.0,
            flags,
        }
    }

    #[inline]
    pub(crate) fn set_children_ns(row: &mut Row, children_ns: i64) {
        row.value = children_ns;
    }

    #[inline]
    pub fn name(self) -> StringId {
        self.0.name_id()
    }

    /// [`StringId::EMPTY`] if it has no category.
    #[inline]
    pub fn category(self) -> StringId {
        StringId(self.0.extra)
    }

    /// The part of its duration that its children cover. On a thread, that includes any slice that begins inside it,
    /// even one that ends after it.
    #[inline]
    pub fn children_ns(self) -> i64 {
        self.0.value
    }

    /// The part of its duration that its children do not cover.
    #[inline]
    pub fn self_ns(self) -> i64 {
        self.0.dur_ns.saturating_sub(self.children_ns())
    }
}

/// A system call.
#[derive(Debug, Clone, Copy)]
pub struct SyscallRow<'a>(&'a Row);

impl SyscallRow<'_> {
    #[inline(always)]
    pub(crate) fn pack(
        start_ns: i64,
        dur_ns: Option<i64>,
        name: StringId,
        outcome: Outcome,
    ) -> Row {
        let (result, error, flags) = match outcome {
            Outcome::Returned(result) => (result, StringId::EMPTY, Flags::NONE),
            Outcome::Failed { result, error } => (result, error, Flags::ERROR),
            Outcome::Unknown => (0, StringId::EMPTY, Flags::NO_RESULT),
            Outcome::NeverReturned => (0, StringId::EMPTY, Flags::NO_RESULT | Flags::UNFINISHED),
        };
        Row {
            start_ns,
            dur_ns: dur_ns.unwrap_or(0),
            value: result,
            name: name.0,
            extra: error.0,
            flags: flags | Flags::NO_DURATION.when(dur_ns.is_none()),
        }
    }

    #[inline]
    pub fn name(self) -> StringId {
        self.0.name_id()
    }

    /// What it returned, even if it failed. `None` if it never returned, or the trace does not give the result.
    #[inline]
    pub fn result(self) -> Option<i64> {
        (!self.0.has(Flags::NO_RESULT)).then_some(self.0.value)
    }

    /// What it returned, if it is known to have succeeded.
    #[inline]
    pub fn success(self) -> Option<i64> {
        (!self.0.has(Flags::ERROR | Flags::NO_RESULT)).then_some(self.0.value)
    }

    /// The name of the error, such as `ENOENT`, if it failed.
    #[inline]
    pub fn error(self) -> Option<StringId> {
        self.0.has(Flags::ERROR).then_some(StringId(self.0.extra))
    }
}

/// A stretch of time that a task spent in one scheduling state.
#[derive(Debug, Clone, Copy)]
pub struct StateRow<'a>(&'a Row);

impl StateRow<'_> {
    #[inline]
    pub(crate) fn pack(
        start_ns: i64,
        dur_ns: i64,
        state: State,
        waker: Actor,
        cpu: Option<u32>,
        flags: Flags,
    ) -> Row {
        Row {
            start_ns,
            dur_ns,
            value: waker.code().into(),
            name: state as u32,
            extra: cpu.map_or(0, |cpu| cpu.wrapping_add(1)),
            flags,
        }
    }

    #[inline]
    pub fn state(self) -> State {
        let known = State::ALL.get(self.0.name as usize);
        known.copied().unwrap_or(State::Unsplit)
    }

    /// Who made the task runnable. It is [`Actor::Unknown`] in every other state, except that a wait which the end of
    /// an exported range cuts off names who ended it later.
    #[inline]
    pub fn waker(self) -> Actor {
        Actor::from_code(self.0.value as u32)
    }

    /// This row, with another [`waker`](Self::waker).
    #[doc(hidden)]
    pub fn with_waker(self, waker: Actor) -> Row {
        Row {
            value: waker.code().into(),
            ..*self.0
        }
    }

    /// The CPU that the task ran on. `None` in every other state, or if the trace does not say.
    #[inline]
    pub fn cpu(self) -> Option<u32> {
        self.0.extra.checked_sub(1)
    }
}

/// The moment at which the track's task was woken.
#[derive(Debug, Clone, Copy)]
pub struct WakeupRow<'a>(&'a Row);

impl WakeupRow<'_> {
    #[inline]
    pub(crate) fn pack(ts_ns: i64, waker: Actor) -> Row {
        Row {
            start_ns: ts_ns,
            value: waker.code().into(),
            ..Row::default()
        }
    }

    #[inline]
    pub fn waker(self) -> Actor {
        Actor::from_code(self.0.value as u32)
    }
}

/// A stretch of time for which one task had a CPU, or for which the CPU was idle.
#[derive(Debug, Clone, Copy)]
pub struct CpuRow<'a>(&'a Row);

impl CpuRow<'_> {
    #[inline]
    pub(crate) fn pack(start_ns: i64, dur_ns: i64, actor: Actor, flags: Flags) -> Row {
        Row {
            start_ns,
            dur_ns,
            name: actor.code(),
            flags,
            ..Row::default()
        }
    }

    /// Who is on the CPU.
    #[inline]
    pub fn actor(self) -> Actor {
        Actor::from_code(self.0.name)
    }
}

/// One value of a counter.
#[derive(Debug, Clone, Copy)]
pub struct CounterRow<'a>(&'a Row);

impl CounterRow<'_> {
    #[inline]
    pub(crate) fn pack(ts_ns: i64, number: Number) -> Row {
        let (value, flags) = match number {
            Number::Int(value) => (value, Flags::NONE),
            Number::Float(value) => (value.to_bits() as i64, Flags::FLOAT),
        };
        Row {
            start_ns: ts_ns,
            value,
            flags,
            ..Row::default()
        }
    }

    #[inline]
    pub fn number(self) -> Number {
        if self.0.has(Flags::FLOAT) {
            Number::Float(f64::from_bits(self.0.value as u64))
        } else {
            Number::Int(self.0.value)
        }
    }
}

/// A stack that was sampled on a CPU, or at which a task left the CPU.
#[derive(Debug, Clone, Copy)]
pub struct SampleRow<'a>(&'a Row);

impl SampleRow<'_> {
    #[inline]
    pub(crate) fn pack(start_ns: i64, dur_ns: i64, stack: StackId, samples: i64) -> Row {
        Row {
            start_ns,
            dur_ns,
            value: samples,
            name: stack.0,
            ..Row::default()
        }
    }

    #[inline]
    pub(crate) fn pack_weighted(ts_ns: i64, stack: StackId, samples: u32, weight: Number) -> Row {
        Row {
            name: stack.0,
            extra: samples.saturating_add(1),
            ..CounterRow::pack(ts_ns, weight)
        }
    }

    /// A stack that was the thread's for a whole stretch of time. Its weight is its duration.
    pub(crate) fn pack_lasting(start_ns: i64, dur_ns: i64, stack: StackId, samples: u32) -> Row {
        Row {
            dur_ns,
            ..Self::pack_weighted(start_ns, stack, samples, Number::Int(dur_ns))
        }
    }

    /// Gives a sample that lasts, and has been shortened, the weight of what is left of it.
    pub(crate) fn weigh_by_duration(row: &mut Row) {
        row.value = row.dur_ns;
    }

    #[inline]
    pub fn stack(self) -> StackId {
        StackId(self.0.name)
    }

    /// How many equal samples the row stands for. An off-CPU sample stands for one. It is 0 if the source gives
    /// only a weight.
    #[inline]
    pub fn samples(self) -> i64 {
        match self.0.extra.checked_sub(1) {
            Some(samples) => samples.into(),
            None => self.0.value,
        }
    }

    /// What the row's samples weigh together, such as the cycles that they stand for. If the source gives no weights,
    /// each sample weighs 1.
    #[inline]
    pub fn weight(self) -> Number {
        self.0.as_counter().number()
    }

    /// True if the source gave a [weight](Self::weight) apart from the number of samples.
    #[inline]
    pub fn is_weighted(self) -> bool {
        self.0.extra != 0
    }
}

/// One end of a flow's arrow. The row's own time and task are those of this end.
#[derive(Debug, Clone, Copy)]
pub struct FlowRow<'a>(&'a Row);

impl FlowRow<'_> {
    pub(crate) fn pack(
        ts_ns: i64,
        name: StringId,
        other_task: TaskId,
        other_ns: i64,
        flags: Flags,
    ) -> Row {
        Row {
            start_ns: ts_ns,
            dur_ns: 0,
            value: other_ns - ts_ns,
            name: name.0,
            extra: other_task.0,
            flags,
        }
    }

    #[inline]
    pub fn name(self) -> StringId {
        self.0.name_id()
    }

    /// The task at the other end.
    #[inline]
    pub fn other_task(self) -> TaskId {
        TaskId(self.0.extra)
    }

    /// How much later the other end is. It is negative if this end is the arrow's head.
    #[inline]
    pub fn offset_ns(self) -> i64 {
        self.0.value
    }

    /// The time of the other end.
    #[inline]
    pub fn other_ns(self) -> i64 {
        self.0.start_ns.saturating_add(self.offset_ns())
    }
}

/// Translates the ids of one trace into those of another.
#[doc(hidden)]
pub trait NewIds {
    fn string(&mut self, old: StringId) -> Result<StringId>;
    fn stack(&mut self, old: StackId) -> Result<StackId>;
    /// `None` if the other trace does not have the task.
    fn task(&self, old: TaskId) -> Option<TaskId>;

    fn actor(&self, old: Actor) -> Actor {
        match old {
            Actor::Task(task) => self.task(task).map_or(Actor::Unknown, Actor::Task),
            nameless => nameless,
        }
    }
}

impl Row {
    /// Replaces every id in a row of a track of this kind, so that the row can be copied to another trace.
    #[doc(hidden)]
    #[inline]
    pub fn renumber(&mut self, kind: TrackKind, ids: &mut impl NewIds) -> Result<()> {
        match kind {
            TrackKind::Cpu => self.name = ids.actor(self.as_cpu().actor()).code(),
            TrackKind::States => self.value = ids.actor(self.as_state().waker()).code().into(),
            TrackKind::Wakeups => self.value = ids.actor(self.as_wakeup().waker()).code().into(),
            TrackKind::Syscalls
            | TrackKind::PolledCalls
            | TrackKind::Slices
            | TrackKind::AsyncSlices
            | TrackKind::Instants => {
                self.name = ids.string(self.name_id())?.0;
                self.extra = ids.string(StringId(self.extra))?.0;
            }
            TrackKind::Samples | TrackKind::OffCpuSamples => {
                self.name = ids.stack(self.as_sample().stack())?.0;
            }
            TrackKind::FlowsOut | TrackKind::FlowsIn => {
                self.name = ids.string(self.name_id())?.0;
                let other_task = ids.task(self.as_flow().other_task());
                self.extra = other_task.map_or(u32::MAX, |task| task.0);
            }
            TrackKind::Counter | TrackKind::Unknown => {}
        }
        Ok(())
    }
}
