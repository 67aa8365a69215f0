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

use super::evidence::object_of;
use super::history::{Call, History};
use super::locks::MutexId;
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

struct Held {
    since_ns: i64,
    contention: Contention,
    /// Set if the waiter is on the path, so that the lock is what led the walk here.
    awaited: Option<Lock>,
}

#[derive(Default)]
pub struct Holding(Option<Held>);

impl Holding {
    #[inline]
    fn at(&mut self, now_ns: i64) -> Option<&mut Held> {
        self.0.as_mut().filter(|held| held.since_ns < now_ns)
    }

    /// The path has just gone from a wait for a lock to the task that released it.
    pub fn follow(
        &mut self,
        history: &History<'_>,
        path: &mut Path<impl FnMut(Segment)>,
        wait: &Segment,
        call: Call,
    ) -> Result<()> {
        let mutexes = history.mutexes.as_ref();
        let lock = match mutexes.and_then(|mutexes| mutexes.awaited_by(call.id)) {
            Some(mutex) => Lock::Mutex(mutex),
            None => Lock::Named(object_of(&history.query.trace, call.id)?),
        };
        match self.at(path.now_ns()) {
            // The holder had to queue for the same lock, behind the task that the path is with now.
            Some(held) if held.awaited.as_ref() == Some(&lock) => {
                held.contention.holder = path.task();
                return Ok(());
            }
            // The holder waited for a second lock. The first is still the one that the path is waiting for.
            Some(held) if held.awaited.is_some() => {}
            _ => {
                self.0 = Some(Held {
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
            Some(_) => {}
            None => {
                self.0 = Some(Held {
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
        if let Some(held) = self.at(path.now_ns()) {
            let object = Object::Lock {
                contention: held.contention,
                doing: cause,
                call: call.map(|call| call.id),
            };
            path.emit(from_ns.max(held.since_ns), Cause::Lock, object);
        }
        path.emit(from_ns, cause, call.into());
    }
}

fn handover(to: TaskId, ts_ns: i64) -> Handover {
    Handover {
        to,
        ts_ns,
        inference: None,
    }
}
