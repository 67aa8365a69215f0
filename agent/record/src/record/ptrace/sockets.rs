//! Reads the ends of sockets, and the sets of `poll`, `select` and epoll, from a task that is stopped in a call.

use tracewell::import::journal::{Detail, Record};
use tracewell::model::system_calls::sockets::{Socket, SocketCall, Watching};

use crate::record::procfs::{self, Emit};
use crate::record::sockets::layouts::{
    self, CONTROL_HEADER_BYTES, CREDENTIALS_BYTES, EPOLL_EVENT_BYTES, MAX_EVENTS, MAX_PASSED,
    MAX_POLLED, MESSAGE_CONTROL, MESSAGE_NAME, POLL_ENTRY_BYTES, field,
};
use crate::record::sockets::{self, MAX_CANDIDATES, Sockets, read_address, read_memory};

pub struct SocketReader {
    sockets: Sockets,
    /// True if a filter hides some calls, so that the journal cannot follow how each socket was set up.
    is_filtered: bool,
}

/// A call of a stopped task.
#[derive(Clone, Copy)]
pub struct Stopped {
    pub pid: u32,
    pub tid: u32,
    pub kind: SocketCall,
    pub arguments: [u64; 6],
}

impl SocketReader {
    pub fn new(is_filtered: bool) -> Self {
        Self {
            sockets: Sockets::default(),
            is_filtered,
        }
    }

    /// Reports what a descriptor is now, since the call that opened it may have been filtered out.
    pub fn report_descriptor(&mut self, pid: u32, tid: u32, fd: i32, emit: Emit) {
        let Some(file) = procfs::file_of(tid, fd) else {
            return;
        };
        emit(&Record::Descriptor {
            pid,
            fd,
            file: &file,
        });
        if self.is_filtered {
            self.sockets.report(pid, fd, &file, emit);
        }
    }

    /// Comes before the call's entry is reported. Gives what is to be reported after it.
    pub fn at_entry(&mut self, call: Stopped, emit: Emit) -> Option<Detail> {
        let SocketCall::Watch(watching) = call.kind else {
            return None;
        };
        if watching == Watching::Epoll && !self.is_filtered {
            return None;
        }
        let (count, descriptors) = sockets::watched_by(call.tid, watching, call.arguments)?;
        if self.is_filtered && descriptors.len() <= MAX_CANDIDATES {
            for watch in &descriptors {
                self.report_descriptor(call.pid, call.tid, watch.fd, emit);
            }
        }
        (watching != Watching::Epoll).then_some(Detail::Watched { count, descriptors })
    }

    /// What is to be reported after the call's return.
    pub fn at_return(&mut self, call: Stopped, result: i64) -> Vec<Detail> {
        let received = match call.kind {
            SocketCall::ReceiveMessage if result >= 0 => {
                passed_descriptors(call).unwrap_or_default()
            }
            SocketCall::TakeDescriptor if result >= 0 => vec![result as i32],
            _ => return self.detail(call, result).into_iter().collect(),
        };
        let describe = |fd| Detail::Received {
            fd,
            socket: self.sockets.describe(call.tid, fd).socket,
        };
        received.into_iter().map(describe).collect()
    }

    fn detail(&mut self, call: Stopped, result: i64) -> Option<Detail> {
        let tid = call.tid;
        let [first, second, third, fourth, fifth, sixth] = call.arguments;
        let mut ends = |fd: u64, given| {
            let Socket { local, peer, .. } = self.sockets.ends(tid, fd as i32).unwrap_or_default();
            Some(Detail::Ends { local, peer, given })
        };
        match call.kind {
            SocketCall::Connect | SocketCall::Bind => ends(first, read_address(tid, second, third)),
            SocketCall::SendTo => ends(first, Some(read_address(tid, fifth, sixth)?)),
            SocketCall::SendMessage => {
                let header = read_memory(tid, second.wrapping_add(MESSAGE_NAME as u64), 12)?;
                let address = u64::from_ne_bytes(field(&header, 0)?);
                let length = u32::from_ne_bytes(field(&header, 8)?);
                ends(first, Some(read_address(tid, address, length.into())?))
            }
            _ if result < 0 => None,
            SocketCall::Listen => ends(first, None),
            SocketCall::Accept => ends(result as u64, None),
            SocketCall::ChangeEpoll => {
                layouts::interest(&read_memory(tid, fourth, EPOLL_EVENT_BYTES)?)
            }
            _ if result == 0 => None,
            SocketCall::Watch(Watching::Poll) => {
                let entries = (second as u32 as usize).min(MAX_POLLED);
                let bytes = read_memory(tid, first, entries * POLL_ENTRY_BYTES)?;
                Some(layouts::after_poll(&bytes, second as u32))
            }
            SocketCall::Watch(Watching::Select) => {
                let (_, descriptors) = sockets::watched_by(tid, Watching::Select, call.arguments)?;
                let count = None;
                Some(Detail::Ready { count, descriptors })
            }
            SocketCall::Watch(Watching::Epoll) => {
                let bytes = (result as usize).min(MAX_EVENTS) * EPOLL_EVENT_BYTES;
                Some(layouts::events(&read_memory(tid, second, bytes)?))
            }
            SocketCall::ReceiveMessage | SocketCall::TakeDescriptor => None,
        }
    }
}

/// The descriptors that `recvmsg` has received with `SCM_RIGHTS`. Only the sender's credentials may come before them.
fn passed_descriptors(call: Stopped) -> Option<Vec<i32>> {
    let place = call.arguments[1].wrapping_add(MESSAGE_CONTROL as u64);
    let place = read_memory(call.tid, place, 16)?;
    let start = u64::from_ne_bytes(field(&place, 0)?);
    let length = u64::from_ne_bytes(field(&place, 8)?);
    let most = CREDENTIALS_BYTES + CONTROL_HEADER_BYTES + 4 * MAX_PASSED;
    let control = read_memory(call.tid, start, (length as usize).min(most))?;
    let kind_at = |offset: usize| {
        let level = i32::from_ne_bytes(field(&control, offset + 8)?);
        let kind = i32::from_ne_bytes(field(&control, offset + 12)?);
        (level == libc::SOL_SOCKET).then_some(kind)
    };
    let offset = match kind_at(0)? {
        libc::SCM_CREDENTIALS => CREDENTIALS_BYTES,
        _ => 0,
    };
    if kind_at(offset)? != libc::SCM_RIGHTS {
        return None;
    }
    let length = u64::from_ne_bytes(field(&control, offset)?) as usize;
    let end = offset.saturating_add(length).min(control.len());
    let (numbers, _) = control.get(offset + CONTROL_HEADER_BYTES..end)?.as_chunks();
    Some(numbers.iter().copied().map(i32::from_ne_bytes).collect())
}
