//! Reports what strace's lines say: calls, whose halves it joins, signals, exits and stacks.

use rustc_hash::FxHashMap;

use super::arguments::{self, Kind};
use super::call_cost::CallCost;
use super::clock::Timekeeper;
use super::filter::FilterSigns;
use super::line::{self, Body, Ending, Returned};
use super::output;
use super::sockets::{Seen, Sockets};
use super::threads::{Call, Threads};
use crate::build::{Builder, Outcome};
use crate::import::linux::signal_number;
use crate::model::{Args, ArgsWriter, Owner, Source, StackId, StringId, TaskId, TrackKind};
use crate::{Position, WarningKind};

const MAX_FRAMES: usize = 1024;

pub(super) struct Calls<'a> {
    pub trace: &'a mut Builder,
    pub threads: Threads,
    pub sockets: Sockets,
    pub time: Timekeeper,
    pub has_durations: bool,
    /// Calls that began before the log did.
    pub returns_without_entry: u64,
    names: FxHashMap<Box<str>, (StringId, Kind)>,
    call_cost: CallCost,
    filter_signs: FilterSigns,
    args: ArgsWriter,
    /// The last call. The stack that `-k` prints next belongs to it.
    stack_owner: Option<(TaskId, Call)>,
    /// The function and module of each frame of that stack so far, the innermost first.
    frames: Vec<(StringId, StringId)>,
}

impl<'a> Calls<'a> {
    pub fn new(trace: &'a mut Builder, time: Timekeeper) -> Self {
        Self {
            trace,
            threads: Threads::default(),
            sockets: Sockets::default(),
            time,
            has_durations: false,
            returns_without_entry: 0,
            names: FxHashMap::default(),
            call_cost: CallCost::default(),
            filter_signs: FilterSigns::default(),
            args: ArgsWriter::default(),
            stack_owner: None,
            frames: Vec::new(),
        }
    }

    /// Reports a line about a signal or an exit.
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
            Body::Exited { status } => {
                self.exit(task, Some(status));
                self.filter_signs.exit(task);
            }
            Body::Killed { signal } => {
                self.event(
                    task,
                    Body::Signal {
                        name: &format!("killed by {signal}"),
                        details: "",
                    },
                );
                // A shell reports 128 plus the signal's number. The name may be followed by
                // `(core dumped)`.
                let number = signal.split(' ').next().and_then(signal_number);
                self.exit(task, number.map(|number| 128 + number));
            }
            Body::Superseded { by_tid } => {
                // The thread that called `execve` takes over this id, so its open call moves here.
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
        self.sockets.exit(task);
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

    /// Checks that `<... name resumed>` continues the thread's open call. If it does not, the call
    /// began before the log did.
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
        if let Some(&known) = self.names.get(name) {
            return known;
        }
        let found = (self.trace.string(name), Kind::of(name));
        self.names.insert(name.into(), found);
        self.sockets.add_name(found.0, name);
        self.call_cost.learn_name(name, found.0);
        found
    }

    /// Whether a call of this name has been read before.
    #[inline]
    pub fn has_seen(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// Adds `text`, which ends as `ending` says, to the thread's open call.
    #[inline]
    pub fn go_on(&mut self, task: TaskId, text: &str, ending: Ending<'_>) {
        let thread = self.threads.get(task);
        let Some(call) = thread.open else { return };
        let repaired;
        let mut ending = ending;
        if let Ending::Returned { args, .. } | Ending::Unfinished { args } = &mut ending
            && thread.open_text.is_empty()
        {
            repaired = output::without_unended_output(call.kind, args);
            *args = &repaired;
        }
        match ending {
            Ending::Broken => thread.open_text.push_str(text),
            Ending::Unfinished { args } => {
                thread.open_text.push_str(args);
                self.sockets.suspend(
                    Seen {
                        task,
                        name: call.name,
                        text: &thread.open_text,
                        result: None,
                    },
                    self.trace,
                );
            }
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
        if let Some(dur_ns) = dur_ns {
            self.call_cost.add(call.name, dur_ns);
        }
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
        self.pack(task, call, text, Some(result));
        self.report(task, call, dur_ns, outcome);
        match (call.kind, outcome) {
            (Kind::Exit, _) => {
                self.threads.mark_exiting(task);
                self.trace.task_mut(task).exit_status =
                    line::number(text).map(|(code, _)| code & 0xff);
            }
            (Kind::Exec, Outcome::Returned(0)) => {
                self.threads.get(task).has_execed = true;
                self.filter_signs.start_program();
                if let Some((name, cmdline)) = arguments::program(text) {
                    let known = self.trace.task_mut(task);
                    known.name = Some(name);
                    known.set_command_line(cmdline);
                }
            }
            (Kind::Fork, Outcome::Returned(child)) if child > 0 => {
                // In another PID namespace, `--decode-pids=pidns` adds the id that the child's
                // lines bear.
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
    fn pack(&mut self, task: TaskId, call: Call, text: &str, result: Option<Returned<'_>>) {
        let name = call.name;
        let seen = Seen {
            task,
            name,
            text,
            result,
        };
        let concern = self.sockets.follow(seen, &self.threads, self.trace);
        arguments::pack(call.kind, text, result, concern, &mut self.args);
        if let Some(path) = self.sockets.opened_path.take() {
            self.args.text("opened_path", &path);
        }
        if std::mem::take(&mut self.sockets.is_direct) {
            self.args.int("is_direct", 1);
        }
    }

    #[inline]
    fn report(&mut self, task: TaskId, call: Call, dur_ns: Option<i64>, outcome: Outcome) {
        self.end_stack();
        self.stack_owner = Some((task, call));
        if matches!(outcome, Outcome::NeverReturned) {
            self.filter_signs.cut_off(task);
        }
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
            let text = thread.open_text.clone();
            self.pack(task, call, &text, None);
            self.report(
                task,
                call,
                Some(end_ns.saturating_sub(call.start_ns).max(0)),
                Outcome::NeverReturned,
            );
        }
    }

    /// Adds a frame that `-k` printed, such as `/usr/lib/libc.so.6(fsync+0x10) [0xfec20]`.
    pub fn frame(&mut self, text: &str) {
        if self.frames.len() >= MAX_FRAMES {
            self.trace.warn(
                WarningKind::Limit,
                Position::Whole,
                "left out a frame beyond the limit of 1,024 in one stack",
            );
            return;
        }
        let (path, symbol) = text.split_once('(').unwrap_or(("", text));
        let function = match symbol.rsplit_once("+0x") {
            Some((function, _)) if !function.is_empty() => function,
            _ => "[unknown]",
        };
        let function = self.trace.string(function);
        let module = self
            .trace
            .string(path.rsplit('/').next().unwrap_or_default());
        self.frames.push((function, module));
    }

    /// Reports the frames that were collected as one sample, with the call as its innermost frame.
    #[inline]
    fn end_stack(&mut self) {
        if !self.frames.is_empty()
            && let Some((task, call)) = self.stack_owner
        {
            let kernel = self.trace.string("[kernel]");
            let mut stack = StackId::EMPTY;
            for &(function, module) in self.frames.iter().rev() {
                stack = self.trace.frame(stack, function, module);
            }
            stack = self.trace.frame(stack, call.name, kernel);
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
        if self.filter_signs.show_filter(|name| self.has_seen(name)) {
            let note = Source::FILTERED_CALLS.to_owned();
            self.trace.source().notes.push(note);
        }
        self.call_cost.report(self.threads.tasks(), self.trace);
        self.threads.finish(self.trace);
    }
}
