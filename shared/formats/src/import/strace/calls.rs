//! Reports what strace's lines say: calls, whose halves it joins, signals, exits and stacks.

use rustc_hash::FxHashMap;

use super::arguments::{self, Kind};
use super::clock::Timekeeper;
use super::line::{self, Body, Ending, Returned};
use super::threads::{Call, Threads};
use crate::WarningKind;
use crate::build::{Builder, Outcome};
use crate::import::linux::signal_number;
use crate::model::{Args, ArgsWriter, Owner, StackId, StringId, TaskId, TrackKind};

const MAX_FRAMES: usize = 1024;

pub(super) struct Calls<'a> {
    pub trace: &'a mut Builder,
    pub threads: Threads,
    pub time: Timekeeper,
    pub has_durations: bool,
    /// Calls that began before the log did.
    pub returns_without_entry: u64,
    names: FxHashMap<Box<str>, (StringId, Kind)>,
    args: ArgsWriter,
    /// The last call, and the functions and modules that `-k` has printed under it, innermost first.
    stack_owner: Option<(TaskId, Call)>,
    frames: Vec<(StringId, StringId)>,
}

impl<'a> Calls<'a> {
    pub fn new(trace: &'a mut Builder, time: Timekeeper) -> Self {
        let (threads, has_durations, returns_without_entry, names, args, stack_owner, frames) =
            Default::default();
        Self {
            trace,
            threads,
            time,
            has_durations,
            returns_without_entry,
            names,
            args,
            stack_owner,
            frames,
        }
    }

    /// A line that is not a call's.
    pub fn event(&mut self, task: TaskId, body: Body<'_>) {
        let now_ns = self.time.now_ns;
        self.end_stack();
        self.stack_owner = None;
        match body {
            Body::Signal { name, details } => {
                let track = self.trace.task_track(task, TrackKind::Instants);
                let name = self.trace.string(name);
                let args = if details.is_empty() {
                    Args::NONE
                } else {
                    self.args.clear().text("info", details).args()
                };
                self.trace.instant(track, now_ns, name.into(), args);
            }
            Body::Exited { status } => self.exit(task, Some(status)),
            Body::Killed { signal } => {
                self.event(
                    task,
                    Body::Signal {
                        name: &format!("killed by {signal}"),
                        details: "",
                    },
                );
                self.exit(
                    task,
                    signal
                        .split(' ')
                        .next()
                        .and_then(signal_number)
                        .map(|number| 128 + number),
                );
            }
            Body::Superseded { by_tid } => {
                self.abandon(task, now_ns);
                if let Some(caller) = self.threads.find(by_tid).filter(|&caller| caller != task) {
                    let from = self.threads.get(caller);
                    let open = from.open.take();
                    let text = std::mem::take(&mut from.open_text);
                    let heir = self.threads.get(task);
                    heir.open = open;
                    heir.open_text = text;
                    self.exit(caller, None);
                }
            }
            Body::Call { .. } | Body::Resumed { .. } => {}
        }
    }

    fn exit(&mut self, task: TaskId, status: Option<i64>) {
        let end_ns = self.time.now_ns.max(self.threads.get(task).free_from_ns);
        self.abandon(task, end_ns);
        self.trace.exit(end_ns, task);
        self.trace.task_mut(task).exit_status = status;
        self.threads.forget(task, self.trace);
    }

    /// Opens a call, which [`go_on`](Self::go_on) continues.
    #[inline]
    pub fn enter(&mut self, task: TaskId, name: &str) {
        let (name, kind) = self.look_up(name);
        self.abandon(task, self.time.now_ns);
        let thread = self.threads.get(task);
        let start_ns = if self.time.is_coarse {
            self.time.now_ns.max(thread.free_from_ns)
        } else {
            self.time.now_ns
        };
        thread.open = Some(Call {
            name,
            kind,
            start_ns,
        });
        thread.open_text.clear();
    }

    #[inline]
    pub fn resume(&mut self, task: TaskId, name: &str) {
        let (name, _) = self.look_up(name);
        if self
            .threads
            .get(task)
            .open
            .is_none_or(|open| open.name != name)
        {
            self.abandon(task, self.time.now_ns);
            self.returns_without_entry += 1;
        }
    }

    #[inline]
    fn look_up(&mut self, name: &str) -> (StringId, Kind) {
        self.names.get(name).copied().unwrap_or_else(|| {
            *self
                .names
                .entry(name.into())
                .or_insert((self.trace.string(name), Kind::of(name)))
        })
    }

    /// Adds `text`, which ends as `ending` says, to the thread's open call.
    #[inline]
    pub fn go_on(&mut self, task: TaskId, text: &str, ending: Ending<'_>) {
        let thread = self.threads.get(task);
        let Some(call) = thread.open else { return };
        match ending {
            Ending::Broken => thread.open_text.push_str(text),
            Ending::Unfinished { args } => thread.open_text.push_str(args),
            Ending::Returned {
                args,
                result,
                dur_ns,
            } if thread.open_text.is_empty() => {
                self.finish_call(task, call, args, result, dur_ns);
            }
            Ending::Returned {
                args,
                result,
                dur_ns,
            } => {
                let mut whole = std::mem::take(&mut thread.open_text);
                whole.push_str(args);
                self.finish_call(task, call, &whole, result, dur_ns);
                self.threads.get(task).open_text = whole;
            }
        }
    }

    #[inline]
    fn finish_call(
        &mut self,
        task: TaskId,
        call: Call,
        text: &str,
        result: Returned<'_>,
        mut dur_ns: Option<i64>,
    ) {
        self.has_durations |= dur_ns.is_some();
        let outcome = match (result.value, result.error) {
            (value, Some(error)) => Outcome::Failed {
                result: value.unwrap_or(-1),
                error: self.trace.string(error),
            },
            (Some(value), None) => Outcome::Returned(value),
            (None, None) if dur_ns.is_some() => Outcome::Unknown,
            (None, None) => {
                dur_ns = Some(self.time.now_ns.saturating_sub(call.start_ns).max(0));
                Outcome::NeverReturned
            }
        };
        arguments::pack(call.kind, text, Some(result), &mut self.args);
        self.report(task, call, dur_ns, outcome);
        match (call.kind, outcome) {
            (Kind::Exit, _) => {
                self.threads.mark_exiting(task);
                self.trace.task_mut(task).exit_status =
                    line::number(text).map(|(code, _)| code & 0xff);
            }
            (Kind::Exec, Outcome::Returned(0)) => {
                self.threads.get(task).has_execed = true;
                if let Some((name, cmdline)) = arguments::program(text) {
                    let known = self.trace.task_mut(task);
                    known.name = Some(name);
                    known.set_command_line(cmdline);
                }
            }
            (Kind::Fork, Outcome::Returned(child)) if child > 0 => {
                // In another PID namespace, `--decode-pids=pidns` adds the id that the child's lines bear.
                let translated = result
                    .remark
                    .split_once("/* ")
                    .and_then(|(_, id)| line::number(id));
                let child = translated.map_or(child, |(id, _)| id);
                self.threads.forked(
                    call.start_ns,
                    task,
                    child,
                    arguments::makes_thread(text),
                    self.trace,
                );
            }
            (Kind::Prctl, Outcome::Returned(0)) if text.contains("PR_SET_NAME") => {
                if let Some((name, _)) = arguments::first_string(text) {
                    self.trace.name_task(task, name.trim_end_matches("..."));
                }
            }
            (Kind::GivesTid, Outcome::Returned(tid)) => self.threads.get(task).own_tid = Some(tid),
            (Kind::GivesPid, Outcome::Returned(pid)) => self.threads.get(task).own_pid = Some(pid),
            _ => {}
        }
    }

    #[inline]
    fn report(&mut self, task: TaskId, call: Call, dur_ns: Option<i64>, outcome: Outcome) {
        self.end_stack();
        self.stack_owner = Some((task, call));
        self.trace.syscall(
            task,
            call.start_ns,
            dur_ns,
            call.name,
            outcome,
            self.args.args(),
        );
        let thread = self.threads.get(task);
        thread.open = None;
        thread.free_from_ns = call.start_ns.saturating_add(dur_ns.unwrap_or(0));
        self.time.latest_ns = self.time.latest_ns.max(thread.free_from_ns);
        if self.time.clock.is_none() {
            self.time.now_ns = self.time.now_ns.max(thread.free_from_ns);
        }
    }

    /// Ends the thread's open call, if it has one, as a call that never returned.
    #[inline]
    pub fn abandon(&mut self, task: TaskId, end_ns: i64) {
        let thread = self.threads.get(task);
        if let Some(call) = thread.open {
            arguments::pack(call.kind, &thread.open_text, None, &mut self.args);
            self.report(
                task,
                call,
                Some(end_ns.saturating_sub(call.start_ns).max(0)),
                Outcome::NeverReturned,
            );
        }
    }

    /// `/usr/lib/libc.so.6(fsync+0x10) [0xfec20]`
    pub fn frame(&mut self, text: &str) {
        let (module, symbol) = text.split_once('(').unwrap_or(("", text));
        let function = symbol
            .rsplit_once("+0x")
            .map_or("", |(function, _)| function);
        if self.frames.len() < MAX_FRAMES {
            let function = self.trace.string(if function.is_empty() {
                "[unknown]"
            } else {
                function
            });
            self.frames.push((
                function,
                self.trace
                    .string(module.rsplit('/').next().unwrap_or_default()),
            ));
        } else {
            self.trace.warn(
                WarningKind::Limit,
                crate::Position::Whole,
                "left out a frame beyond the limit of 1,024 in one stack",
            );
        }
    }

    #[inline]
    fn end_stack(&mut self) {
        if let Some((task, call)) = self.stack_owner.filter(|_| !self.frames.is_empty()) {
            let frames = self
                .frames
                .iter()
                .rev()
                .copied()
                .chain([(call.name, self.trace.string("[kernel]"))]);
            let stack = frames.fold(StackId::EMPTY, |caller, (name, module)| {
                self.trace.frame(caller, name, module)
            });
            let track = self
                .trace
                .track(Owner::Task(task), TrackKind::Samples, "system calls");
            self.trace.sample(track, call.start_ns, stack, 1);
        }
        self.frames.clear();
    }

    pub fn finish(mut self) {
        self.end_stack();
        for task in self.threads.tasks() {
            self.abandon(task, self.time.latest_ns);
        }
        self.threads.finish(self.trace);
    }
}
