//! Which file each system call was on. It replays all calls in time order against each process's descriptors.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arguments::{Arguments, text};
use super::descriptors::Tables;
use super::folders::Folders;
use crate::Result;
use crate::analysis::Query;
use crate::model::system_calls::{Effect, RealPaths, Role, Syscall, Transfer};
use crate::model::{Catalog, Cursor, LaneId, Owner, Row, RowId, StringId, TaskId, TrackKind};
use crate::time::Span;

/// A call on a file, clipped to the query's time.
pub(super) struct Use {
    pub file: u32,
    pub task: TaskId,
    pub row: Row,
    pub id: RowId,
    /// The ways in which its bytes moved. A copy within one file has both.
    pub transfers: [Option<Transfer>; 2],
}

#[derive(Default)]
pub(super) struct Files {
    names: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, u32>,
    pub has_unnamed: bool,
    /// True if a call was counted under two files.
    pub has_copies: bool,
}

impl Files {
    pub fn name(&self, file: u32) -> Arc<str> {
        self.names[file as usize].clone()
    }

    fn id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = self.names.len() as u32;
        let name: Arc<str> = name.into();
        self.names.push(name.clone());
        self.ids.insert(name, id);
        id
    }
}

/// A descriptor that a call is about to return. These sort by their time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NewDescriptor {
    returned_ns: i64,
    holder: Owner,
    fd: i64,
    file: Option<u32>,
}

struct Replay<'a> {
    catalog: &'a Catalog,
    files: Files,
    tables: Tables<'a>,
    folders: Folders<'a>,
    real_paths: RealPaths,
    /// The task that each parent started with each thread id.
    children: FxHashMap<(TaskId, i64), TaskId>,
    /// A call picks its descriptor as it returns, and another thread may close that number while it waits.
    returning: BinaryHeap<Reverse<NewDescriptor>>,
    /// How many pipes and socket pairs have been made. They have no names, so they are numbered.
    pairs: u64,
}

impl Replay<'_> {
    fn owned_name(&mut self, what: &str, holder: Owner) -> u32 {
        let id = self.catalog.pid_of(holder).or(self.catalog.tid_of(holder));
        match id {
            Some(id) => self.files.id(&format!("{what} of process {id}")),
            None => self.files.id(what),
        }
    }

    /// Puts the descriptors of the calls that have returned by now into their tables.
    #[inline]
    fn install_returned(&mut self, now_ns: i64) {
        while let Some(&Reverse(new)) = self.returning.peek()
            && new.returned_ns <= now_ns
        {
            self.returning.pop();
            if let Some(table) = self.tables.of_holder(new.holder) {
                table.set(new.fd, new.file);
            }
        }
    }

    /// The file behind a descriptor. If the trace does not show its opening, it is named after its number.
    fn descriptor(&mut self, task: TaskId, fd: i64) -> u32 {
        let table = self.tables.of_task(task);
        let holder = match table.known.get(&fd) {
            Some(&Some(file)) => return file,
            Some(None) => self.tables.holder(task),
            None => table.origin,
        };
        self.files.has_unnamed = true;
        let file = self.owned_name(&format!("fd {fd}"), holder);
        self.tables.of_task(task).set(fd, Some(file));
        file
    }

    /// The file that a call names by its path, or else by its descriptor.
    fn named(&mut self, task: TaskId, args: &Arguments<'_>) -> Option<u32> {
        let fd = args.fd.filter(|&fd| fd >= 0);
        let given = text(&args.file).map(|file| self.files.id(file));
        if let Some(folder) = text(&args.cwd) {
            self.real_paths.add(folder);
            *self.folders.of(task) = self.files.id(folder);
        }
        let Some(path) = text(&args.path) else {
            return given.or_else(|| Some(self.descriptor(task, fd?)));
        };
        // Only `strace -y` gives a call both a path and its folder, which it has from /proc.
        if let Some(folder) = text(&args.file) {
            self.real_paths.add(folder);
        }
        let folder = match (given, fd) {
            _ if path.starts_with('/') => {
                return Some(self.files.id(&self.real_paths.resolve("/", path)));
            }
            (Some(folder), _) => folder,
            (None, Some(fd)) => self.descriptor(task, fd),
            (None, None) => *self.folders.of(task),
        };
        let name = self.real_paths.resolve(&self.files.name(folder), path);
        Some(self.files.id(&name))
    }

    /// The file at the other end of a copy.
    fn other_end(&mut self, task: TaskId, args: &Arguments<'_>) -> Option<u32> {
        let given = text(&args.other_file).map(|file| self.files.id(file));
        given.or_else(|| Some(self.descriptor(task, args.other_fd.filter(|&fd| fd >= 0)?)))
    }

    /// Applies a call to the descriptor tables and working directories, and returns the file that it counts under.
    fn call(
        &mut self,
        task: TaskId,
        row: Row,
        (name, call): (&str, Syscall),
        args: &Arguments<'_>,
    ) -> Option<u32> {
        self.install_returned(row.start_ns);
        let effect = call.effect;
        let result = row.as_syscall().success();
        let has_succeeded = result.is_some();
        let mut file = match (effect, text(&args.path)) {
            // The name of such an object is no path.
            (Effect::CreateNamed(_), Some(name)) => Some(self.files.id(name)),
            _ => self.named(task, args),
        };
        // A socket keeps the name of its `connect` or `bind` for the calls that do not repeat it.
        if call.role == Role::Addressed
            && let Some((endpoint, fd)) = text(&args.endpoint).zip(args.fd)
        {
            if !text(&args.file).is_some_and(|name| name.starts_with("socket ")) {
                file = Some(self.files.id(&format!("socket {endpoint}")));
            }
            self.tables.of_task(task).set(fd, file);
        }
        let mut made = [result, None];
        match effect {
            Effect::Close => {
                if let Some(fd) = args.fd {
                    self.tables.of_task(task).set(fd, None);
                }
            }
            _ if !has_succeeded => {}
            _ if call.role == Role::Fork => {
                if let Some(tid) = result
                    && let Some(&child) = self.children.get(&(task, tid))
                {
                    self.tables.fork(task, child);
                    self.folders.fork(task, child, args.has_clone_fs);
                }
            }
            Effect::ChangeDirectory => {
                *self.folders.of(task) = file
                    .unwrap_or_else(|| self.owned_name("unknown folder", self.tables.holder(task)));
            }
            Effect::Unshare if args.has_clone_fs == Some(true) => self.folders.unshare(task),
            Effect::Pair(kind, _) => {
                self.pairs += 1;
                if file.is_none() && args.pair[0].is_some() {
                    let noun = if kind == "pipe" {
                        "pipe"
                    } else {
                        "socket pair"
                    };
                    let what = format!("{noun} {}", self.pairs);
                    file = Some(self.owned_name(&what, self.tables.holder(task)));
                }
                made = args.pair;
            }
            Effect::Create(_) | Effect::Obtain => file = Some(self.files.id(&format!("[{name}]"))),
            Effect::Open | Effect::CreateNamed(_) if text(&args.path).is_none() => file = None,
            _ => {}
        }
        let makes = !matches!(
            effect,
            Effect::None
                | Effect::Close
                | Effect::CloseRange
                | Effect::ChangeDirectory
                | Effect::Unshare
                | Effect::Control
        );
        if let Some(file) = text(&args.result_file) {
            self.real_paths.add(file);
        }
        let result_file = text(&args.result_file).map(|file| self.files.id(file));
        if has_succeeded && (makes || args.is_dupfd || result_file.is_some()) {
            // This makes the table if it is new, so that it is there when the call returns.
            self.tables.of_task(task);
            for fd in made.into_iter().flatten() {
                self.returning.push(Reverse(NewDescriptor {
                    returned_ns: row.end_ns(),
                    holder: self.tables.holder(task),
                    fd,
                    file: result_file.or(file),
                }));
            }
        }
        if matches!(
            effect,
            Effect::Open | Effect::Create(_) | Effect::CreateNamed(_) | Effect::Obtain
        ) {
            result_file.or(file)
        } else {
            file
        }
    }
}

/// One lane of a task's calls.
struct CallLane {
    id: LaneId,
    task: TaskId,
    /// The time in which its calls count; `None` if the query leaves the lane out.
    span: Option<Span>,
    /// To save memory, a lane is open only from when its first row is due until after its last.
    open: Option<Box<OpenLane>>,
}

struct OpenLane {
    rows: Cursor,
    /// The row that is due next. It is `None` until the first one has been read.
    next: Option<Row>,
}

/// The part of a call that lies in `span`. A call that merely ends where the span starts is not in it.
#[inline]
fn clipped(row: Row, span: Span) -> Option<Row> {
    if row.start_ns < span.start_ns && row.end_ns() <= span.start_ns {
        return None;
    }
    let inside = span.intersection(row.span())?;
    Some(Row {
        start_ns: inside.start_ns,
        dur_ns: inside.duration_ns(),
        ..row
    })
}

/// Visits the selected calls that were on a file. The others are read too, since they open what those use.
pub(super) async fn follow(query: &Query, mut visit: impl FnMut(Use)) -> Result<Files> {
    let catalog = query.catalog();
    let children = (0..)
        .map(TaskId)
        .zip(&catalog.tasks)
        .filter_map(|(id, task)| Some(((task.parent?, task.tid?), id)));
    let mut files = Files::default();
    let mut replay = Replay {
        catalog,
        folders: Folders::new(catalog, files.id(".")),
        real_paths: RealPaths::default(),
        files,
        tables: Tables::new(catalog),
        children: children.collect(),
        returning: BinaryHeap::new(),
        pairs: 0,
    };

    let mut lanes = Vec::new();
    let mut due = BinaryHeap::new();
    for (id, track) in catalog.tracks_of_kind(TrackKind::Syscalls) {
        let Some(task) = track.owner.task() else {
            continue;
        };
        let is_selected =
            query.includes(task) && (catalog.is_timed(track) || query.covers_all_time());
        let span = is_selected.then_some(if catalog.is_timed(track) {
            query.span
        } else {
            Span::ALL
        });
        for (lane_id, lane) in track.lane_ids(id).zip(&track.lanes) {
            due.push(Reverse((lane.span().start_ns, lanes.len())));
            lanes.push(CallLane {
                id: lane_id,
                task,
                span,
                open: None,
            });
            replay.tables.expect_lane(task);
        }
    }
    let mut calls = FxHashMap::<StringId, (Arc<str>, Syscall)>::default();
    while let Some(Reverse((_, index))) = due.pop() {
        let CallLane {
            id,
            task,
            span,
            open,
        } = &mut lanes[index];
        let OpenLane { rows, next } = &mut **open.get_or_insert_with(|| {
            let rows = query.trace.rows(*id, Span::ALL).with_args();
            Box::new(OpenLane { rows, next: None })
        });
        if let Some(row) = *next {
            let (name, call) = match calls.entry(row.name_id()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let name = query.trace.text(row.name_id())?;
                    new.insert((name.clone(), Syscall::named(&name)))
                }
            };
            let args = Arguments::of(rows.args(), name, *call);
            let file = replay.call(*task, row, (name, *call), &args);
            let other_file = call.other_fd.and_then(|_| replay.other_end(*task, &args));
            if let Some(span) = *span
                && let Some(row) = clipped(row, span)
            {
                let mut count_under = |file: Option<u32>, transfers| {
                    if let Some(file) = file {
                        visit(Use {
                            file,
                            task: *task,
                            row,
                            id: rows.id(),
                            transfers,
                        });
                    }
                };
                let opposite = call.transfer.map(Transfer::opposite);
                if other_file == file {
                    count_under(file, [call.transfer, opposite]);
                } else {
                    count_under(file, [call.transfer, None]);
                    count_under(other_file, [opposite, None]);
                    replay.files.has_copies |= other_file.is_some();
                }
            }
        }
        *next = rows.next_row()?;
        match *next {
            Some(row) => due.push(Reverse((row.start_ns, index))),
            None => {
                *open = None;
                replay.tables.end_lane(*task);
            }
        }
        query.pause(1).await;
    }
    Ok(replay.files)
}
