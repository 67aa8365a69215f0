//! Which file each system call was on. It replays all calls in time order against each process's descriptors.
//!
//! Importers give what they know under these keys: `fd` and `file` (the first argument, and what it is), `path` and `cwd`,
//! `result_file`, `fd0` and `fd1` (a pipe's ends), and `endpoint` (of a connect or bind).

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::descriptors::Tables;
use crate::Result;
use crate::analysis::Query;
use crate::event::Value;
use crate::model::system_calls::{Effect, Role, Syscall, Transfer};
use crate::model::{Args, Catalog, Cursor, LaneId, Owner, Row, RowId, StringId, TaskId, TrackKind};
use crate::time::Span;

const F_DUPFD_COMMANDS: [i64; 2] = [0, 1030];

/// A call on a file, clipped to the query's time.
pub(super) struct Use {
    pub file: u32,
    pub task: TaskId,
    pub row: Row,
    pub id: RowId,
    pub transfer: Option<Transfer>,
}

#[derive(Default)]
pub(super) struct Files {
    names: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, u32>,
    pub has_unnamed: bool,
}

impl Files {
    pub fn name(&self, file: u32) -> Arc<str> {
        self.names[file as usize].clone()
    }

    fn id(&mut self, name: &str) -> u32 {
        self.ids.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.into());
            *self
                .ids
                .entry(name.into())
                .or_insert(self.names.len() as u32 - 1)
        })
    }
}

#[derive(Default)]
struct Arguments<'a> {
    fd: Option<i64>,
    pair: [Option<i64>; 2],
    file: Option<Value<'a>>,
    path: Option<Value<'a>>,
    cwd: Option<Value<'a>>,
    result_file: Option<Value<'a>>,
    endpoint: Option<Value<'a>>,
    is_dupfd: bool,
}

impl<'a> Arguments<'a> {
    fn of(args: Args<'a>, effect: Effect) -> Self {
        let mut found = Self::default();
        args.visit(&mut |key, value| match key {
            "fd" | "fildes" | "oldfd" | "dfd" | "out_fd" | "fd_in" => {
                found.fd = value.as_i64().map(|fd| (fd as i32).into())
            }
            "fd0" => found.pair[0] = value.as_i64(),
            "fd1" => found.pair[1] = value.as_i64(),
            "file" => found.file = Some(value),
            "path" => found.path = Some(value),
            "cwd" => found.cwd = Some(value),
            "result_file" => found.result_file = Some(value),
            "endpoint" => found.endpoint = Some(value),
            "cmd" | "arg1" | "args" if effect == Effect::Control => {
                found.is_dupfd = value.as_str().is_some_and(|text| text.contains("F_DUPFD"))
                    || value
                        .as_i64()
                        .is_some_and(|command| F_DUPFD_COMMANDS.contains(&command));
            }
            _ => {}
        });
        found
    }
}

fn text<'a>(value: &'a Option<Value<'_>>) -> Option<&'a str> {
    value.as_ref()?.as_str().filter(|text| !text.is_empty())
}

/// When it comes to be, whose it is, its number, and its file.
type NewDescriptor = (i64, Owner, i64, Option<u32>);

struct Replay<'a> {
    catalog: &'a Catalog,
    files: Files,
    tables: Tables<'a>,
    children: FxHashMap<(TaskId, i64), TaskId>,
    /// A call picks its descriptor as it returns, and another thread may close that number while it waits.
    returning: BinaryHeap<Reverse<NewDescriptor>>,
    pairs: u64,
}

impl Replay<'_> {
    fn owned_name(&mut self, what: &str, holder: Owner) -> u32 {
        let id = self.catalog.pid_of(holder).or(self.catalog.tid_of(holder));
        self.files
            .id(&id.map_or_else(|| what.to_owned(), |id| format!("{what} of process {id}")))
    }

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
        let Some(path) = text(&args.path) else {
            return given.or_else(|| Some(self.descriptor(task, fd?)));
        };
        if path.starts_with('/') {
            return Some(self.files.id(path));
        }
        let folder = given
            .or_else(|| *self.tables.of_task(task).known.get(&fd?)?)
            .map(|folder| self.files.name(folder));
        let path = path
            .strip_prefix("./")
            .filter(|path| !path.is_empty())
            .unwrap_or(path);
        Some(match folder.as_deref().or(text(&args.cwd)) {
            Some(folder) if path == "." => self.files.id(folder),
            Some(folder) => self
                .files
                .id(&format!("{}/{path}", folder.trim_end_matches('/'))),
            None => self.files.id(path),
        })
    }

    /// Gives the file that the call counts under.
    fn call(
        &mut self,
        task: TaskId,
        row: Row,
        (name, call): (&str, Syscall),
        args: Args<'_>,
    ) -> Option<u32> {
        while let Some(&Reverse((_, holder, fd, file))) =
            self.returning.peek().filter(|due| due.0.0 <= row.start_ns)
        {
            self.returning.pop();
            if let Some(table) = self.tables.of_holder(holder) {
                table.set(fd, file);
            }
        }
        let effect = call.effect;
        let args = Arguments::of(args, effect);
        let result = row.as_syscall().success();
        let has_succeeded = result.is_some();
        let mut file = self.named(task, &args);
        if let Some((endpoint, fd)) = text(&args.endpoint).zip(args.fd) {
            file = Some(self.files.id(&format!("socket {endpoint}")));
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
                }
            }
            Effect::Pair(kind, _) => {
                self.pairs += 1;
                let what = format!(
                    "{} {}",
                    if kind == "pipe" {
                        "pipe"
                    } else {
                        "socket pair"
                    },
                    self.pairs
                );
                file = file.or_else(|| {
                    args.pair[0].map(|_| self.owned_name(&what, self.tables.holder(task)))
                });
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
                | Effect::Control
        );
        let result_file = text(&args.result_file).map(|file| self.files.id(file));
        if has_succeeded && (makes || args.is_dupfd || result_file.is_some()) {
            self.tables.of_task(task);
            for fd in made.into_iter().flatten() {
                self.returning.push(Reverse((
                    row.end_ns(),
                    self.tables.holder(task),
                    fd,
                    result_file.or(file),
                )));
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
    /// Its rows, and the one that is due next. It holds none until its first row is due, nor after its last.
    open: Option<Box<(Cursor, Option<Row>)>>,
}

/// Visits the selected calls that were on a file. The others are read too, since they open what those use.
pub(super) async fn follow(query: &Query, mut visit: impl FnMut(Use)) -> Result<Files> {
    let catalog = query.catalog();
    let children = (0..)
        .map(TaskId)
        .zip(&catalog.tasks)
        .filter_map(|(id, task)| Some(((task.parent?, task.tid?), id)));
    let mut replay = Replay {
        catalog,
        files: Files::default(),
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
        let (rows, next) = &mut **open
            .get_or_insert_with(|| Box::new((query.trace.rows(*id, Span::ALL).with_args(), None)));
        if let Some(row) = *next {
            let (name, call) = match calls.entry(row.name_id()) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(new) => {
                    let name = query.trace.text(row.name_id())?;
                    new.insert((name.clone(), Syscall::named(&name)))
                }
            };
            let file = replay.call(*task, row, (name, *call), rows.args());
            let inside =
                span.filter(|span| row.start_ns >= span.start_ns || row.end_ns() > span.start_ns);
            if let Some((file, inside)) =
                file.zip(inside.and_then(|span| span.intersection(row.span())))
            {
                let row = Row {
                    start_ns: inside.start_ns,
                    dur_ns: inside.duration_ns(),
                    ..row
                };
                visit(Use {
                    file,
                    task: *task,
                    row,
                    id: rows.id(),
                    transfer: call.transfer,
                });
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
