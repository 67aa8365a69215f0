//! What a descriptor refers to, with what a trace has shown so far of a socket's ends or of an epoll's set.
//!
//! The importers of journals and of strace logs keep these in their tables of descriptors, and report to them what each
//! call did. A clone shares its state with the original, as the copies of `dup` and `fork` do.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use super::journal::Watch;
use crate::model::ArgsWriter;
use crate::model::system_calls::Transfer;
use crate::model::system_calls::sockets::{Candidate, Likelihood, Socket, most_likely};

pub(super) const EPOLL: &str = "anon_inode:[eventpoll]";
/// The most descriptors of an epoll set that are compared when a wait times out.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone)]
pub(super) struct OpenFile {
    /// A path, or a label such as `pipe #3`. A socket goes by it until it has an address. It is empty if unknown.
    pub label: Rc<str>,
    state: Option<State>,
}

#[derive(Clone)]
enum State {
    Socket(Rc<RefCell<SocketState>>),
    Epoll(Rc<RefCell<EpollSet>>),
}

impl OpenFile {
    pub fn plain(label: &str) -> Self {
        Self {
            label: label.into(),
            state: None,
        }
    }

    pub fn new_socket(label: &str) -> Self {
        Self {
            label: label.into(),
            state: Some(State::Socket(Rc::default())),
        }
    }

    /// An epoll descriptor whose set is known, and empty so far.
    pub fn new_epoll() -> Self {
        Self {
            label: EPOLL.into(),
            state: Some(State::Epoll(Rc::default())),
        }
    }

    /// What a descriptor is, given its link in `/proc` and what it was taken to be until now.
    pub fn linked(link: &str, known: Option<&Self>) -> Self {
        let is_socket = link.starts_with("socket:[");
        match known {
            Some(known) if *known.label == *link => known.clone(),
            // The call that made the socket did not say its inode.
            Some(known) if is_socket && known.is_socket() && !known.label.contains('[') => Self {
                label: link.into(),
                state: known.state.clone(),
            },
            _ if is_socket => Self::new_socket(link),
            _ => Self::plain(link),
        }
    }

    #[inline]
    pub fn is_socket(&self) -> bool {
        matches!(self.state, Some(State::Socket(_)))
    }

    /// False for a socket of which no address is known.
    pub fn is_named(&self) -> bool {
        self.socket().is_none_or(|socket| socket.name.is_some())
    }

    #[inline]
    pub fn socket(&self) -> Option<RefMut<'_, SocketState>> {
        match &self.state {
            Some(State::Socket(socket)) => Some(socket.borrow_mut()),
            _ => None,
        }
    }

    pub fn epoll(&self) -> Option<RefMut<'_, EpollSet>> {
        match &self.state {
            Some(State::Epoll(set)) => Some(set.borrow_mut()),
            _ => None,
        }
    }

    /// Writes its name under `key`.
    #[inline]
    pub fn write_name(&self, key: &str, args: &mut ArgsWriter) {
        let socket = self.socket();
        let name = socket.as_ref().and_then(|socket| socket.name.as_deref());
        let name = name.unwrap_or(&self.label);
        if !name.is_empty() {
            args.text(key, name);
        }
    }

    /// Writes `file`, and for a socket `endpoint` and `is_server`.
    #[inline]
    pub fn write(&self, args: &mut ArgsWriter) {
        self.write_name("file", args);
        if let Some(socket) = self.socket().filter(|socket| !socket.is_side_unknown) {
            socket.ends.write_endpoint(args);
        }
    }
}

#[derive(Default)]
pub(super) struct SocketState {
    ends: Socket,
    /// The name of `ends`, which nearly every call needs.
    name: Option<String>,
    /// True if both ends are known, but not which of them is the service.
    is_side_unknown: bool,
    pub is_connected: bool,
    pub is_connecting: bool,
    /// True if it has sent something, and received nothing since.
    pub has_sent_last: bool,
    has_received: bool,
}

impl SocketState {
    pub fn ends(&self) -> &Socket {
        &self.ends
    }

    /// Takes the addresses that are given, and keeps the others.
    pub fn learn(&mut self, local: Option<String>, peer: Option<String>) {
        self.ends.local = local.or(self.ends.local.take());
        self.ends.peer = peer.or(self.ends.peer.take());
        self.name = self.ends.name();
    }

    /// Takes the addresses of a connection whose side is known already. Any other is left to [`found`](Self::found).
    pub fn refine(&mut self, ends: &Socket) {
        if self.ends.is_server || self.ends.peer.is_some() {
            self.learn(ends.local.clone(), ends.peer.clone());
        }
    }

    fn take_side(&mut self, is_server: bool) {
        self.ends.is_server = is_server;
        self.is_side_unknown = false;
    }

    /// The socket was set up outside the trace. What the trace has shown of it counts for more.
    pub fn found(&mut self, ends: Socket, is_connected: bool) {
        if self.ends.endpoint().is_none() {
            self.take_side(ends.is_server || self.ends.is_server);
            self.is_connected = is_connected;
            self.has_received |= ends.is_server;
            self.learn(ends.local, ends.peer);
        }
    }

    /// The same for a connection of which nothing says who began it.
    pub fn found_without_side(&mut self, ends: Socket) {
        if self.ends.endpoint().is_none() {
            self.found(ends, true);
            self.is_side_unknown = true;
        }
    }

    /// A socket that asks for a certain address is taken for a server, until it connects or is the first to send.
    pub fn bind(&mut self, local: Option<String>, given: Option<String>) {
        self.take_side(given.is_some());
        self.learn(local.or(given), None);
    }

    pub fn listen(&mut self, local: Option<String>) {
        self.take_side(true);
        self.learn(local, None);
    }

    pub fn connect(&mut self, local: Option<String>, peer: Option<String>) {
        self.take_side(false);
        self.is_connected = peer.is_some();
        self.ends.peer = None;
        self.learn(local, peer);
    }

    pub fn accept(&mut self, local: Option<String>, peer: Option<String>) {
        self.take_side(true);
        self.is_connected = true;
        self.learn(local, peer);
    }

    /// A socket that is not connected has sent a datagram. Unless that is a server's reply, the receiver is now its peer.
    pub fn send_to(&mut self, local: Option<String>, receiver: Option<String>) {
        let is_reply = self.ends.is_server && self.has_received;
        if !self.is_connected && !is_reply && receiver.is_some() {
            self.take_side(false);
            self.learn(local, receiver);
        }
    }

    /// A call has sent or received without an error.
    #[inline]
    pub fn transfer(&mut self, transfer: Transfer) {
        self.is_connecting = false;
        self.has_sent_last = transfer == Transfer::Write;
        if transfer == Transfer::Read {
            self.has_received = true;
            // Only a server receives before it has a peer.
            self.ends.is_server |= self.ends.peer.is_none() && self.ends.local.is_some();
        }
    }

    fn likelihood(&self, watch: Watch) -> Likelihood {
        let has_peer = self.is_connected || self.ends.peer.is_some();
        let has_asked = !self.ends.is_server && (self.is_connecting || self.has_sent_last);
        if !has_peer || self.name.is_none() {
            Likelihood::Background
        } else if has_asked || watch.waits_to_write() {
            Likelihood::Awaited
        } else {
            Likelihood::Connected
        }
    }
}

/// A descriptor that a call watches, and what it is, if that is known.
#[derive(Clone)]
pub(super) struct Watched {
    pub watch: Watch,
    pub file: Option<OpenFile>,
}

fn choose<'a>(watched: impl Iterator<Item = &'a Watched>, least: Likelihood) -> Option<OpenFile> {
    let watched: Vec<_> = watched.collect();
    if let [only] = watched[..] {
        return only.file.clone();
    }
    let candidate = |each: &'a Watched| {
        let socket = each.file.as_ref().and_then(OpenFile::socket);
        Candidate {
            descriptor: each,
            likelihood: socket.as_ref().map_or(Likelihood::Background, |socket| {
                socket.likelihood(each.watch)
            }),
            endpoint: socket.and_then(|socket| socket.ends.endpoint().map(str::to_owned)),
        }
    };
    let candidates: Vec<_> = watched.into_iter().map(candidate).collect();
    most_likely(&candidates, least)?.file.clone()
}

/// The file that a call concerned, of those that it found ready.
pub(super) fn among_ready(ready: &[Watched]) -> Option<OpenFile> {
    let concerned = choose(ready.iter(), Likelihood::Background);
    for each in ready {
        if let Some(mut socket) = each.file.as_ref().and_then(OpenFile::socket) {
            socket.is_connecting = false;
        }
    }
    concerned
}

/// The file that a `poll` or a `select` concerned, if it found none ready.
pub(super) fn among_watched(watched: &[Watched]) -> Option<OpenFile> {
    choose(watched.iter(), Likelihood::Connected)
}

#[derive(Default)]
pub(super) struct EpollSet {
    /// By descriptor, each with its user data.
    members: BTreeMap<i32, (Watched, Option<u64>)>,
    by_data: BTreeSet<(u64, i32)>,
    /// The sockets that are no server's. In a set of thousands, only those are compared.
    outgoing: BTreeSet<i32>,
}

impl EpollSet {
    pub fn count(&self) -> u32 {
        self.members.len() as u32
    }

    pub fn insert(&mut self, mut watched: Watched, data: Option<u64>) {
        let fd = watched.watch.fd;
        self.remove(fd);
        if let Some(file) = &mut watched.file {
            // A set does not keep another alive, so that a damaged trace cannot make a chain of them.
            file.state.take_if(|state| matches!(state, State::Epoll(_)));
            if file.socket().is_some_and(|socket| !socket.ends.is_server) {
                self.outgoing.insert(fd);
            }
        }
        self.by_data.extend(data.map(|data| (data, fd)));
        self.members.insert(fd, (watched, data));
    }

    pub fn remove(&mut self, fd: i32) {
        self.outgoing.remove(&fd);
        if let Some((_, Some(data))) = self.members.remove(&fd) {
            self.by_data.remove(&(data, fd));
        }
    }

    /// The file that a wait concerned, given the user data of its events.
    pub fn among_events(&self, events: &[u64]) -> Option<OpenFile> {
        let mut ready = Vec::new();
        for &data in events {
            let mut owners = self.by_data.range((data, i32::MIN)..=(data, i32::MAX));
            // Data that several descriptors share does not say which of them it was.
            if let (Some((_, fd)), None) = (owners.next(), owners.next()) {
                ready.extend(self.members.get(fd).map(|(watched, _)| watched.clone()));
            }
        }
        among_ready(&ready).or_else(|| self.only_member())
    }

    fn only_member(&self) -> Option<OpenFile> {
        let (_, (first, _)) = self.members.first_key_value()?;
        first.file.clone().filter(|_| self.members.len() == 1)
    }

    /// The file that a wait concerned, if it returned no event.
    pub fn among_all(&self) -> Option<OpenFile> {
        if self.members.len() <= MAX_CANDIDATES {
            let members = self.members.values().map(|(watched, _)| watched);
            return choose(members, Likelihood::Awaited);
        }
        if self.outgoing.len() > MAX_CANDIDATES {
            return None;
        }
        let is_awaited = |each: &&Watched| {
            let socket = each.file.as_ref().and_then(OpenFile::socket);
            socket.is_some_and(|socket| socket.likelihood(each.watch) == Likelihood::Awaited)
        };
        let outgoing = self.outgoing.iter().filter_map(|fd| self.members.get(fd));
        let awaited = outgoing.map(|(watched, _)| watched).filter(is_awaited);
        choose(awaited, Likelihood::Awaited)
    }
}

/// The epoll sets to which a process has added descriptors. Closing a descriptor takes it out of them.
#[derive(Default)]
pub(super) struct OwnSets(Vec<Weak<RefCell<EpollSet>>>);

impl OwnSets {
    pub fn add(&mut self, epoll: &OpenFile) {
        if let Some(State::Epoll(set)) = &epoll.state
            && !self.0.iter().any(|own| own.as_ptr() == Rc::as_ptr(set))
        {
            self.0.retain(|own| own.strong_count() > 0);
            self.0.push(Rc::downgrade(set));
        }
    }

    #[inline]
    pub fn close(&self, fd: i32) {
        for set in self.0.iter().filter_map(Weak::upgrade) {
            set.borrow_mut().remove(fd);
        }
    }
}

/// What a `poll`, a `select` or an `epoll_wait` concerned.
#[derive(Default)]
pub(super) struct Concern {
    pub file: Option<OpenFile>,
    /// How many descriptors it watched.
    pub count: Option<u32>,
}

impl Concern {
    pub fn write(&self, args: &mut ArgsWriter) {
        if let Some(file) = &self.file {
            file.write(args);
        }
        if let Some(count) = self.count {
            args.int("descriptors", count.into());
        }
    }
}
