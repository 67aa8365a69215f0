//! Keeps track, during a walk, of the lock that the path's task holds while another task waits for it.
//!
//! # Example
//!
//! ```text
//! ms       0    10         50        90   100
//! main     #####......futex wait......####
//! first    ###########[unlock]
//! second   ..sleep.......#########[unlock]
//! ```
//!
//! At 90 the walk goes to `second`, which released the lock. `second` cannot have held it before 50, when `first` released
//! it, so there the walk goes to `first`. At 10 it returns to `main`: until then, nobody had been in its way.

use super::history::{Call, History};
use super::locks::MutexId;
use super::polled_holds::PolledHolds;
use crate::Result;
use crate::analysis::why::segment::{Cause, Contention, Object, Segment};
use crate::analysis::why::walker::{Handover, Path};
use crate::model::TaskId;

#[derive(PartialEq)]
enum Lock {
    Mutex(MutexId),
    /// A file lock, or a futex that only its stack shows to be a lock.
    Named(Option<String>),
}

impl Lock {
    fn awaited_by(history: &mut History<'_>, waiter: TaskId, call: Call) -> Result<Self> {
        let mutexes = history.mutexes.as_ref();
        Ok(
            match mutexes.and_then(|mutexes| mutexes.awaited_by(call.id)) {
                Some(mutex) => Self::Mutex(mutex),
                None => Self::Named(history.lock_name(waiter, call.id)?),
            },
        )
    }
}

struct Held {
    since_ns: i64,
    contention: Contention,
    /// Set if the waiter is on the path, so that the lock is what led the walk here.
    awaited: Option<Lock>,
}

#[derive(Default)]
pub struct Holding {
    held: Option<Held>,
    /// They are found at the first step of the first walk.
    pub polled: Option<PolledHolds>,
}

impl Holding {
    pub fn forget_walk(&mut self) {
        self.held = None;
    }

    #[inline]
    fn at(&mut self, now_ns: i64) -> Option<&mut Held> {
        self.held.as_mut().filter(|held| held.since_ns < now_ns)
    }

    pub fn is_held_at(&mut self, now_ns: i64) -> bool {
        self.at(now_ns).is_some()
    }

    /// The path has come to a wait for a lock, and cannot tell who ended it. If that is the lock which the task was
    /// thought to hold, its holder is unknown from here on.
    pub fn lose_track(
        &mut self,
        history: &mut History<'_>,
        waiter: TaskId,
        call: Call,
    ) -> Result<()> {
        let lock = Lock::awaited_by(history, waiter, call)?;
        self.held.take_if(|held| held.awaited == Some(lock));
        Ok(())
    }

    /// The path has come to a wait for work, under a lock. The threads of a pool may take turns under a lock to wait for their next job.
    /// Those that queue for that lock are idle too, so it is in nobody's way.
    pub fn let_go(&mut self, path: &mut Path<impl FnMut(Segment)>) {
        if let Some(held) = self.held.take() {
            path.cancel_handovers_since(held.since_ns);
        }
    }

    /// The path has just gone from a wait for a lock to the task that released it.
    pub fn follow(
        &mut self,
        history: &mut History<'_>,
        path: &mut Path<impl FnMut(Segment)>,
        wait: &Segment,
        call: Call,
    ) -> Result<()> {
        let lock = Lock::awaited_by(history, wait.task, call)?;
        match self.at(path.now_ns()) {
            // The holder had to queue for the same lock, behind the task that the path is with now.
            Some(held) if held.awaited.as_ref() == Some(&lock) => {
                held.contention.holder = path.task();
                return Ok(());
            }
            // The holder waited for a second lock. The first is still the one that the path is waiting for.
            Some(held) if held.awaited.is_some() => {}
            _ => {
                self.held = Some(Held {
                    since_ns: wait.span.start_ns,
                    contention: Contention {
                        holder: path.task(),
                        waiter: wait.task,
                        wait: call.id,
                    },
                    awaited: Some(lock),
                });
            }
        }
        path.plan_handover(handover(wait.task, wait.span.start_ns));
        Ok(())
    }

    /// The path has come to a futex call of its task, which may be the release of a mutex.
    pub fn meet(
        &mut self,
        history: &History<'_>,
        path: &mut Path<impl FnMut(Segment)>,
        call: Call,
    ) {
        let mutexes = history.mutexes.as_ref();
        let Some(hold) = mutexes.and_then(|mutexes| mutexes.released_by(call.id)) else {
            return;
        };
        match self.at(path.now_ns()) {
            Some(held) if held.awaited == Some(Lock::Mutex(hold.mutex)) => {
                held.contention.holder = path.task();
                if let Some(previous) = hold.previous_holder {
                    path.plan_handover(handover(previous, hold.since_ns));
                }
            }
            // A hold that began with this very call does not cover the time before it.
            Some(held) if held.awaited.is_some() || held.since_ns <= call.row.start_ns => {}
            _ => {
                self.held = Some(Held {
                    since_ns: hold.since_ns,
                    contention: hold.contention,
                    awaited: None,
                });
            }
        }
    }

    /// As [`Path::emit`], except that time in which a lock was held is charged to that lock.
    #[inline]
    pub fn emit(
        &mut self,
        path: &mut Path<impl FnMut(Segment)>,
        from_ns: i64,
        cause: Cause,
        call: Option<Call>,
    ) {
        while path.has_time_since(from_ns) {
            let now_ns = path.now_ns();
            let polled = self.polled.as_ref();
            let polled = polled.and_then(|holds| holds.before(path.task(), now_ns));
            let (since_ns, contention) = match (self.at(now_ns), polled) {
                (Some(held), _) => (held.since_ns, Some(held.contention)),
                (None, Some((span, contention))) if span.end_ns >= now_ns => {
                    (span.start_ns, Some(contention))
                }
                (None, Some((span, _))) => (span.end_ns, None),
                (None, None) => (from_ns, None),
            };
            let since_ns = since_ns.max(from_ns);
            match contention {
                Some(contention) => {
                    let object = Object::Lock {
                        contention,
                        doing: cause,
                        call: call.map(|call| call.id),
                    };
                    path.emit(since_ns, Cause::Lock, object);
                }
                None => path.emit(since_ns, cause, call.into()),
            }
        }
    }
}

fn handover(to: TaskId, ts_ns: i64) -> Handover {
    Handover {
        to,
        ts_ns,
        inference: None,
    }
}
