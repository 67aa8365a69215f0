//! Tells whether a command has left tasks running, without stopping them or becoming their parent.
//!
//! Every task that the command starts inherits a perf event from it. The event's descriptor hangs up once the last of
//! them has ended.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::events::{dummy, open};
use super::ring::Ring;
use crate::record::machine;

/// An event with no ring always seems to have hung up, so this one has an empty ring.
pub struct Descendants(Ring);

impl Descendants {
    /// Call it before the process starts any task. It is `None` where perf events are refused.
    pub fn follow(pid: u32) -> Option<Self> {
        // An inherited event can have a ring only if it is bound to a CPU. It is inherited wherever the task runs.
        let cpu = *machine::online_cpus().first()?;
        let mut attributes = dummy();
        attributes.set_inherit(1);
        let event = open(attributes, Some(pid), Some(cpu), -1).ok()?;
        Ring::map(cpu, event, 0).ok().map(Self)
    }

    pub fn is_any_running(&self) -> bool {
        let mut descriptors = [PollFd::new(self.0.owner.as_fd(), PollFlags::empty())];
        poll(&mut descriptors, PollTimeout::ZERO) == Ok(0)
    }
}
