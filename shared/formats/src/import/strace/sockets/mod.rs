//! Follows sockets and epoll sets through a log, so that each call can say which socket it was on or waited for.
//! It also keeps the paths of open files, for the calls that lock or sync one.

mod tables;
#[cfg(test)]
mod tests;
mod text;

use std::borrow::Cow;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::tables::{Table, Tables};
use self::text::Descriptor;
use super::arguments::{first_string, makes_thread};
use super::line::{Returned, number};
use super::threads::Threads;
use crate::build::Builder;
use crate::import::journal::Watch;
use crate::import::open_files::{Concern, EPOLL, OpenFile, Watched, among_ready, among_watched};
use crate::model::system_calls::sockets::{SocketCall, Watching};
use crate::model::system_calls::{CallClass, Effect, Role, Syscall, Transfer};
use crate::model::{StringId, TaskId};
use crate::sorting::Sorting;

/// The name of a file that `-y` has described. That of a socket is the same as in a call on it.
pub(super) fn annotated_name(annotation: Cow<'_, str>) -> Cow<'_, str> {
    let name = text::annotated_ends(&annotation).and_then(|(ends, _)| ends.name());
    name.map_or(annotation, Cow::Owned)
}

#[derive(Clone, Copy)]
struct Facts {
    shape: Syscall,
    socket_call: Option<SocketCall>,
    is_getsockname: bool,
}

#[derive(Default)]
pub(super) struct Sockets {
    /// True for the files of `-ff`, which are read one after the other and not in the order of time.
    pub is_set: bool,
    /// If the call that was just followed locks or syncs a file that `-y` does not name, the path that opened the file.
    pub opened_path: Option<Rc<str>>,
    /// Whether that call reads or writes a file past the page cache.
    pub is_direct: bool,
    /// The tasks of a set that have run a program and started no thread, so that no other file has changed their table.
    alone: FxHashSet<TaskId>,
    facts: FxHashMap<StringId, Facts>,
    tables: Tables,
    /// The tasks in an unfinished `close`, and its file. Another thread may get the number before that call resumes.
    closing: FxHashMap<TaskId, Option<OpenFile>>,
}

/// A call, as far as the log has it.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub task: TaskId,
    pub name: StringId,
    pub text: &'a str,
    pub result: Option<Returned<'a>>,
}

impl Seen<'_> {
    fn success(&self) -> Option<i64> {
        let result = self.result.filter(|result| result.error.is_none())?;
        result.value.filter(|&value| value >= 0)
    }
}

impl Sockets {
    pub fn add_name(&mut self, id: StringId, name: &str) {
        let facts = Facts {
            shape: Syscall::named(name),
            socket_call: SocketCall::of(name),
            is_getsockname: name == "getsockname",
        };
        self.facts.insert(id, facts);
    }

    pub fn exit(&mut self, task: TaskId) {
        self.tables.forget(task);
        self.closing.remove(&task);
    }

    /// The call is unfinished, and other threads' lines follow.
    pub fn suspend(&mut self, call: Seen, trace: &mut Builder) {
        let Some(facts) = self.facts.get(&call.name) else {
            return;
        };
        let table = self.tables.of(call.task, || trace.task_mut(call.task).tid);
        if facts.shape.role == Role::Fork {
            self.tables.begin_fork(call.task, makes_thread(call.text));
        } else if facts.shape.effect == Effect::Close
            && let Some((descriptor, _)) = text::descriptor(call.text)
        {
            let mut table = table.borrow_mut();
            self.closing.insert(call.task, table.find(&descriptor));
            table.close(descriptor.fd);
        }
    }

    /// Applies a call that has ended. If it was on a socket or watched several descriptors, gives what it concerned.
    #[inline]
    pub fn follow(
        &mut self,
        call: Seen,
        threads: &Threads,
        trace: &mut Builder,
    ) -> Option<Concern> {
        let facts = *self.facts.get(&call.name)?;
        let table = self.tables.of(call.task, || trace.task_mut(call.task).tid);
        match facts.shape.role {
            Role::Fork => {
                let is_shared = makes_thread(call.text);
                if is_shared {
                    self.alone.remove(&call.task);
                }
                let child = call.success().filter(|&tid| tid > 0 && !self.is_set);
                let child = child.map(|tid| (tid, threads.find(tid)));
                self.tables.end_fork(call.task, child, is_shared);
                return None;
            }
            Role::Exec if self.is_set && call.success().is_some() => {
                self.alone.insert(call.task);
            }
            _ => {}
        }
        let mut table = table.borrow_mut();
        if self.is_set && !self.alone.contains(&call.task) {
            *table = Table::default();
        }
        if matches!(facts.shape.class, CallClass::Lock | CallClass::Sync)
            && facts.shape.is_on_descriptor()
            && let Some((descriptor, _)) = text::descriptor(call.text)
            && descriptor.annotation.is_none()
        {
            self.opened_path = table.path(descriptor.fd);
        }
        self.is_direct = facts.shape.transfer.is_some() && table.is_on_direct_file(call.text);
        let file = match self.closing.remove(&call.task) {
            Some(closed) => closed,
            None => match facts.socket_call {
                Some(SocketCall::Watch(watching)) => {
                    return Some(watch(watching, call, &mut table));
                }
                _ => apply(facts, call, &mut table),
            },
        };
        let file = Some(file.filter(OpenFile::is_socket)?);
        Some(Concern { file, count: None })
    }
}

/// Applies a call to the table, and gives the socket or epoll that it was on.
#[inline]
fn apply(facts: Facts, call: Seen, table: &mut Table) -> Option<OpenFile> {
    let first = facts
        .shape
        .is_on_descriptor()
        .then(|| text::descriptor(call.text));
    let Some((descriptor, rest)) = first.flatten() else {
        apply_without_descriptor(facts, call, table);
        return None;
    };
    let mut file = table.find(&descriptor);
    if let Some(socket_call) = facts.socket_call {
        // A socket that the log has not shown being made.
        if file.is_none()
            && descriptor.annotation.is_none()
            && socket_call != SocketCall::ChangeEpoll
        {
            file = Some(OpenFile::new_socket(""));
            table.set(descriptor.fd, file.clone());
        }
        if let Some(file) = &file {
            apply_to_socket(socket_call, call, rest, file, table);
        }
    }
    match (facts.shape.effect, call.success()) {
        (Effect::Close, _) => table.close(descriptor.fd),
        (Effect::Duplicate, Some(fd)) => table.duplicate(descriptor.fd, fd as i32, file.clone()),
        (Effect::Control, Some(fd)) if rest.contains("F_DUPFD") => {
            table.duplicate(descriptor.fd, fd as i32, file.clone());
        }
        (_, Some(_)) => {
            if let Some(mut socket) = file.as_ref().and_then(OpenFile::socket) {
                if let Some(transfer) = facts.shape.transfer {
                    socket.transfer(transfer);
                } else if facts.is_getsockname {
                    socket.learn(text::address(rest), None);
                }
            }
        }
        _ => {}
    }
    file
}

#[inline]
fn apply_without_descriptor(facts: Facts, call: Seen, table: &mut Table) -> Option<()> {
    let fd = call.success()? as i32;
    match facts.shape.effect {
        Effect::Create("socket") => table.set(fd, Some(OpenFile::new_socket(""))),
        Effect::Create(EPOLL) => table.set(fd, Some(OpenFile::new_epoll())),
        Effect::Open => {
            table.set(fd, None);
            let flags = call.text.rsplit('"').next().unwrap_or_default();
            let mut flags =
                flags.split(|letter: char| letter != '_' && !letter.is_ascii_uppercase());
            table.set_direct(fd, flags.any(|flag| flag == "O_DIRECT"));
            // With `-y`, the result is followed by the file's name, and so is each later use of it.
            if call.result?.remark.is_empty() {
                table.set_path(fd, Some(Rc::from(&*first_string(call.text)?.0)));
            }
        }
        Effect::Create(_) | Effect::CreateNamed(_) | Effect::Obtain => {
            table.set_direct(fd, false);
            table.set(fd, None);
        }
        Effect::Pair(..) => {
            let (first, rest) = text::descriptor(call.text.split_once('[')?.1)?;
            table.set(first.fd, None);
            table.set(text::descriptor(rest.strip_prefix(", ")?)?.0.fd, None);
        }
        Effect::CloseRange if !call.text.contains("CLOEXEC") => {
            let (first, rest) = text::descriptor(call.text)?;
            let last = text::descriptor(rest.strip_prefix(", ")?);
            table.close_range(first.fd, last.map_or(i32::MAX, |(last, _)| last.fd));
        }
        _ => {}
    }
    Some(())
}

/// `rest` is the call's text after its first argument, which is `file`.
fn apply_to_socket(
    kind: SocketCall,
    call: Seen,
    rest: &str,
    file: &OpenFile,
    table: &mut Table,
) -> Option<()> {
    if kind == SocketCall::ChangeEpoll {
        call.success()?;
        return change_epoll(rest, file, table);
    }
    let mut socket = file.socket()?;
    match kind {
        SocketCall::Connect => {
            socket.connect(None, text::address(rest));
            socket.is_connecting = call.result?.error == Some("EINPROGRESS");
        }
        SocketCall::Bind => socket.bind(None, text::address(rest)),
        SocketCall::Listen => socket.listen(None),
        SocketCall::SendTo => socket.send_to(None, text::receiver(rest)),
        SocketCall::SendMessage => {
            let (_, name) = rest.split_once("msg_name=")?;
            socket.send_to(None, text::address(name).filter(|_| name.starts_with('{')));
            call.success()?;
            socket.transfer(Transfer::Write);
        }
        SocketCall::Accept => {
            socket.listen(None);
            let fd = call.success()? as i32;
            let accepted = OpenFile::new_socket("");
            accepted
                .socket()?
                .accept(socket.ends().local.clone(), text::address(rest));
            table.set(fd, Some(accepted));
        }
        _ => {}
    }
    Some(())
}

/// `rest` is `, EPOLL_CTL_ADD, 5, {events=EPOLLIN, data=0x5}`.
fn change_epoll(rest: &str, epoll: &OpenFile, table: &mut Table) -> Option<()> {
    let (operation, rest) = rest.strip_prefix(", ")?.split_once(", ")?;
    let (descriptor, event) = text::descriptor(rest)?;
    if matches!(operation, "EPOLL_CTL_DEL" | "0x2") {
        epoll.epoll()?.remove(descriptor.fd);
        return Some(());
    }
    let events = text::events(event.strip_prefix(", {")?.trim_start_matches("events="));
    let watched = watched(&descriptor, events, table);
    epoll.epoll()?.insert(watched, text::user_data(event).pop());
    table.sets.add(epoll);
    Some(())
}

fn watched(descriptor: &Descriptor, events: u32, table: &mut Table) -> Watched {
    let fd = descriptor.fd;
    Watched {
        watch: Watch { fd, events },
        file: table.find_any(descriptor),
    }
}

fn watch(watching: Watching, call: Seen, table: &mut Table) -> Concern {
    let concern = match watching {
        Watching::Poll => poll(call, table),
        Watching::Select => select(call, table),
        Watching::Epoll => epoll_wait(call, table),
    };
    concern.unwrap_or_default()
}

/// What strace prints after the result of a call that has found descriptors ready.
fn ready_text<'a>(call: Seen<'a>) -> Option<&'a str> {
    call.success().filter(|&count| count > 0)?;
    Some(call.result?.remark)
}

/// `[{fd=3, events=POLLIN}], 1, 500) = 1 ([{fd=3, revents=POLLIN}])`. A long array ends in `...`.
fn poll(call: Seen, table: &mut Table) -> Option<Concern> {
    let (entries, rest) = text::poll_entries(call.text);
    let length = rest.split(", ").skip(1).find_map(number)?.0;
    let unread = u32::try_from(length)
        .ok()?
        .saturating_sub(entries.len() as u32);
    let in_use = entries.iter().filter(|(descriptor, _)| descriptor.fd >= 0);
    let mut all: Vec<_> = in_use
        .map(|(descriptor, events)| watched(descriptor, *events, table))
        .collect();
    let count = Some(unread.saturating_add(all.len() as u32));
    let file = match ready_text(call) {
        Some(ready) => {
            let (ready, _) = text::poll_entries(ready);
            keep_ready(
                &mut all,
                ready.into_iter().map(|(descriptor, _)| descriptor),
                table,
            );
            among_ready(&all)
        }
        None => among_watched(&all).filter(|_| unread == 0),
    };
    Some(Concern { file, count })
}

/// `5, [3 4], [], NULL, NULL) = 1 (in [3])`.
fn select(call: Seen, table: &mut Table) -> Option<Concern> {
    let (_, mut rest) = number(call.text)?;
    let mut all = Vec::new();
    for events in [Watch::READ, Watch::WRITE, 0] {
        let (set, after) = text::select_set(rest.strip_prefix(", ")?)?;
        all.extend(
            set.iter()
                .map(|descriptor| watched(descriptor, events, table)),
        );
        rest = after;
    }
    // Of a descriptor that is in several sets, the entry for writing stays.
    all.order_by_key(|each| (each.watch.fd, !each.watch.events));
    all.dedup_by_key(|each| each.watch.fd);
    let count = Some(all.len() as u32);
    let file = match ready_text(call) {
        Some(ready) => {
            let sets = ["in ", "out ", "except "].into_iter();
            let sets = sets.filter_map(|name| text::select_set(ready.split_once(name)?.1));
            keep_ready(&mut all, sets.flat_map(|(set, _)| set), table);
            among_ready(&all)
        }
        None => among_watched(&all),
    };
    Some(Concern { file, count })
}

/// Replaces the watched descriptors with the ready ones. Only the former have the annotations of `-y`.
fn keep_ready<'a>(
    all: &mut Vec<Watched>,
    ready: impl Iterator<Item = Descriptor<'a>>,
    table: &mut Table,
) {
    let mut by_fd: FxHashMap<_, _> = all.drain(..).map(|each| (each.watch.fd, each)).collect();
    for descriptor in ready {
        let known = by_fd.remove(&descriptor.fd);
        all.push(known.unwrap_or_else(|| watched(&descriptor, 0, table)));
    }
    all.dedup_by_key(|each| each.watch.fd);
}

/// `4, [{events=EPOLLIN, data=0x5}], 64, -1) = 1`.
fn epoll_wait(call: Seen, table: &mut Table) -> Option<Concern> {
    let (descriptor, rest) = text::descriptor(call.text)?;
    let epoll = table.find(&descriptor)?;
    let set = epoll.epoll()?;
    let file = match ready_text(call) {
        Some(_) => set.among_events(&text::user_data(rest)),
        None => set.among_all(),
    };
    // A log that leaves `epoll_ctl` out shows an empty set.
    let count = Some(set.count()).filter(|&count| count > 0);
    Some(Concern { file, count })
}
