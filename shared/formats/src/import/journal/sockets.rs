//! Follows what calls do to sockets and epoll sets, and works out what each `poll`, `select` and `epoll_wait` concerned.

use super::files::Files;
use super::{Detail, Watch};
use crate::import::open_files::{Concern, OpenFile, Watched, among_ready, among_watched};
use crate::model::system_calls::Transfer;
use crate::model::system_calls::sockets::{SocketCall, Watching};

const EINPROGRESS: i64 = 115;
const EPOLL_CTL_DEL: u32 = 2;

/// The part of a call's state that only a [`SocketCall`] has.
pub(super) struct Progress {
    kind: SocketCall,
    arguments: [u64; 3],
    /// What the first argument was at the entry.
    file: Option<OpenFile>,
    result: Option<i64>,
    /// True from the return until the [`Detail`] that follows it. Some never get theirs, and wait for the next call.
    pub awaits_detail: bool,
    /// Set for the calls that watch several descriptors.
    pub concern: Option<Concern>,
    pub accepted: Option<OpenFile>,
}

impl Progress {
    pub fn new(kind: SocketCall, arguments: [u64; 3], file: Option<OpenFile>) -> Self {
        let is_watching = matches!(kind, SocketCall::Watch(_));
        Self {
            kind,
            arguments,
            file,
            result: None,
            awaits_detail: false,
            concern: is_watching.then(Concern::default),
            accepted: None,
        }
    }

    pub fn returned(&mut self, result: i64, pid: u32, files: &mut Files) {
        self.result = Some(result);
        self.awaits_detail = result >= 0;
        match self.kind {
            SocketCall::Connect => {
                self.awaits_detail = true;
                if let Some(mut socket) = self.file.as_ref().and_then(OpenFile::socket) {
                    socket.is_connecting = result == -EINPROGRESS;
                }
            }
            SocketCall::Accept if result >= 0 => {
                self.accepted = Some(files.create(pid, "socket", &[result as i32]));
                // Without BPF, the listener's address is all that will be known.
                let listener = self.file.as_ref().and_then(OpenFile::socket);
                let local = listener.and_then(|listener| listener.ends().local.clone());
                if let Some(mut socket) = self.accepted.as_ref().and_then(OpenFile::socket) {
                    socket.accept(local, None);
                }
            }
            SocketCall::SendTo | SocketCall::SendMessage => {
                if let Some(mut socket) = self.file.as_ref().and_then(OpenFile::socket) {
                    self.awaits_detail = !socket.is_connected;
                    // `sendmmsg` is not among the calls that move bytes.
                    if result >= 0 {
                        socket.transfer(Transfer::Write);
                    }
                }
            }
            SocketCall::ChangeEpoll if result == 0 => self.change_epoll(0, None, pid, files),
            SocketCall::Watch(watching) => self.end_watch(watching, result),
            SocketCall::ReceiveMessage | SocketCall::TakeDescriptor => self.awaits_detail = false,
            _ => {}
        }
    }

    /// `result` is 0 for a call that never returned.
    pub fn end_watch(&mut self, watching: Watching, result: i64) {
        let set = self.file.as_ref().and_then(OpenFile::epoll);
        let Some(concern) = &mut self.concern else {
            return;
        };
        self.awaits_detail = result > 0 || (watching == Watching::Poll && concern.count.is_none());
        if let Some(set) = set.filter(|_| watching == Watching::Epoll) {
            concern.count = Some(set.count());
            concern.file = if result > 0 {
                set.among_events(&[])
            } else {
                set.among_all()
            };
        } else if result > 0 && concern.count != Some(1) {
            concern.file = None;
        }
    }

    /// The call is still open at the end of its thread or of the trace.
    pub fn never_returned(&mut self) {
        if let SocketCall::Watch(watching) = self.kind {
            self.end_watch(watching, 0);
        }
    }

    fn change_epoll(&mut self, events: u32, data: Option<u64>, pid: u32, files: &mut Files) {
        let [_, operation, fd] = self.arguments;
        let fd = fd as i32;
        let Some(epoll) = &self.file else { return };
        if operation as u32 != EPOLL_CTL_DEL {
            files.add_to_epoll(pid, epoll, Watch { fd, events }, data);
        } else if let Some(mut set) = epoll.epoll() {
            set.remove(fd);
            self.awaits_detail = false;
        }
    }

    pub fn add(&mut self, detail: Detail, pid: u32, files: &mut Files) {
        self.awaits_detail = false;
        let with_file = |watch: Watch| Watched {
            watch,
            file: files.get(pid, watch.fd).cloned(),
        };
        match (detail, &mut self.concern) {
            (Detail::Ends { local, peer, given }, _) => self.add_ends(local, peer, given),
            (Detail::Watched { count, descriptors }, Some(concern)) => {
                concern.count = Some(count);
                if descriptors.len() == count as usize {
                    let watched: Vec<_> = descriptors.into_iter().map(with_file).collect();
                    concern.file = among_watched(&watched);
                }
            }
            (Detail::Ready { count, descriptors }, Some(concern)) => {
                let ready: Vec<_> = descriptors.into_iter().map(with_file).collect();
                concern.count = count.or(concern.count);
                concern.file = among_ready(&ready);
            }
            (Detail::Events(events), Some(concern)) => {
                let set = self.file.as_ref().and_then(OpenFile::epoll);
                concern.file = set.and_then(|set| set.among_events(&events));
            }
            (Detail::Interest { events, data }, _) if self.kind == SocketCall::ChangeEpoll => {
                self.change_epoll(events, Some(data), pid, files);
            }
            _ => {}
        }
    }

    fn add_ends(&mut self, local: Option<String>, peer: Option<String>, given: Option<String>) {
        let file = self.accepted.as_ref().or(self.file.as_ref());
        let Some(mut socket) = file.and_then(OpenFile::socket) else {
            return;
        };
        let has_succeeded = self.result.is_some_and(|result| result >= 0);
        match self.kind {
            // After a refusal, the kernel has forgotten the peer.
            SocketCall::Connect => socket.connect(local, peer.or(given)),
            SocketCall::SendTo | SocketCall::SendMessage => socket.send_to(local, given),
            SocketCall::Bind if has_succeeded => socket.bind(local, given),
            SocketCall::Listen if has_succeeded => socket.listen(local),
            SocketCall::Accept if has_succeeded => socket.accept(local, peer),
            _ => {}
        }
    }
}
