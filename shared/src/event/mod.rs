//! Named events with fields: what stream formats decode to, and what `agent events` prints.

mod value;

pub use value::{Fields, NoFields, Value};

use crate::{Result, Warnings};

/// One event, borrowed from the stream that decoded it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Event<'a> {
    /// `None` in a trace that has order but no clock.
    pub ts_ns: Option<i64>,
    pub name: &'a str,
    pub cpu: Option<u32>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub task_name: Option<&'a str>,
    /// The payload.
    pub fields: &'a dyn Fields,
    /// Every other scope.
    pub context: &'a dyn Fields,
}

impl<'a> Event<'a> {
    pub fn new(ts_ns: Option<i64>, name: &'a str) -> Self {
        Self { ts_ns, name, cpu: None, pid: None, tid: None, task_name: None, fields: &NoFields, context: &NoFields }
    }
}

/// Events in time order, decoded one at a time.
pub trait EventStream {
    /// Moves to the next event; `false` at the end.
    fn advance(&mut self) -> Result<bool>;

    /// The current event. Call it only after [`advance`](Self::advance) returned `true`.
    fn event(&self) -> Event<'_>;

    /// Hands over the warnings gathered so far.
    fn take_warnings(&mut self) -> Warnings;
}
