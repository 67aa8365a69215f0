//! One recording, from the fork of the command to the finished file.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use tracewell::import::journal::{Moment, Record};

use super::backend::{Backend, Sources};
use super::child::{Child, Program};
use super::journal::Journal;
use super::log::Log;
use super::options::Options;
use super::output::{Output, private_file_beside};
use super::priority::Urgency;
use super::signals::{Received, Signals};
use super::{machine, now_ns, procfs, regions, shell_word, summary};
use crate::count::regions::Tracer;
use crate::{files, terminal};

/// How long a command has to end by itself after a signal, before the file is finished without its end.
const GRACE_NS: i64 = 2_000_000_000;
const SPARE_DESCRIPTORS: usize = 5;
const SEGMENTS_IN_WINDOW: i64 = 10;
const MIN_SEGMENT_NS: i64 = 100_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The command, or all that was attached to, has ended.
    Natural,
    TimeUp,
    Signal(Received),
    WriteFailed,
}

struct Session<'a> {
    options: &'a Options,
    output: &'a Output,
    partial: PathBuf,
    signals: Signals,
    child: Option<Child>,
    sources: Sources,
    tracer: Option<Tracer>,
    log: Log,
    snapshots: Vec<JoinHandle<()>>,
    snapshot_number: u32,
}

/// Gives the exit status.
pub fn record(options: &Options, program: Option<&Program>, output: &Output) -> Result<u8> {
    let signals = Signals::catch()?;
    let child =
        program.map(|program| Child::hold(program, &signals.original_mask, output.takes_stdout())).transpose()?;
    // After the fork, so that the command keeps its own limits.
    files::allow_many_open_files();
    let held = child.as_ref().map(Child::pid).filter(|_| options.pids.is_empty());
    let threads = threads_to_record(options, held)?;
    // A back end that left no descriptors for the journal and for /proc would be of no use.
    let spare: Vec<_> = (0..SPARE_DESCRIPTORS).map(|_| signals.as_fd().try_clone_to_owned()).collect();
    let sources = Sources::open(options, &threads, held.is_some())?;
    drop(spare);
    let tracer = regions::attach(options, held)?;
    let (partial, file) = output.create_journal()?;
    let journal = Journal::new(&partial, file).inspect_err(|_| _ = std::fs::remove_file(&partial));
    let log = Log::new(journal.with_context(|| format!("could not write {}", partial.display()))?);

    let mut session = Session {
        options,
        output,
        partial,
        signals,
        child,
        sources,
        tracer,
        log,
        snapshots: Vec::new(),
        snapshot_number: 0,
    };
    session.start(program, held, &threads)?;
    let urgency = Urgency::take();
    let ending = session.run();
    drop(urgency);
    session.finish(ending)
}

fn threads_to_record(options: &Options, held: Option<u32>) -> Result<Vec<(u32, u32)>> {
    let mut pids = if options.is_whole_system { procfs::processes() } else { Vec::new() };
    for &pid in &options.pids {
        let (pid, _) = procfs::family(pid).with_context(|| format!("there is no process {pid}"))?;
        ensure!(pid != std::process::id(), "the recorder cannot record itself");
        pids.push(pid);
    }
    let mut threads: Vec<_> = held.map(|pid| (pid, pid)).into_iter().collect();
    while let Some(pid) = pids.pop() {
        for tid in procfs::threads(pid) {
            threads.push((pid, tid));
            if !options.is_whole_system {
                pids.extend(procfs::children(pid, tid).into_iter().filter(|&child| child != std::process::id()));
            }
        }
    }
    // Parents come first, unless ids have wrapped.
    threads.sort_unstable_by_key(|&(pid, tid)| (pid, tid != pid, tid));
    threads.dedup();
    Ok(threads)
}

impl Session<'_> {
    fn start(&mut self, program: Option<&Program>, held: Option<u32>, threads: &[(u32, u32)]) -> Result<()> {
        let Self { options, sources, log, .. } = self;
        let words =
            program.iter().flat_map(|program| &program.arguments).map(|word| shell_word(&word.to_string_lossy()));
        sources.describe(options, &words.collect::<Vec<_>>().join(" "), log);
        sources.start(threads, log);
        sources.begin_segment(threads, log);
        if let Some((pid, program)) = held.zip(program) {
            // Until its `exec` it is a copy of the recorder, and that may be too soon to see.
            if !log.has(pid) {
                log.add(log.start_ns, &Record::Present { pid, tid: pid, parent_pid: 0, name: "" });
            }
            log.add_now(&Record::Held { pid });
            log.add_now(&Record::Name { tid: pid, name: &program.name() });
            log.add_now(&Record::Program { pid, arguments: &program.packed_arguments(), is_32_bit: false });
        }
        log.journal.flush();

        match &mut self.child {
            Some(child) => {
                child.nudge()?;
                if !machine::has_host_ids() {
                    sources.drain(now_ns(), log);
                }
                child.release(&sources.filtered_calls).context("could not start the command")
            }
            None if options.duration_ns.is_some() => Ok(()),
            None => {
                summary::say("Recording; Ctrl-C ends it.");
                Ok(())
            }
        }
    }

    fn run(&mut self) -> Ending {
        let mut deadline = self.options.duration_ns.map(|ns| (now_ns().saturating_add(ns), Ending::TimeUp));
        let mut segment_start_ns = now_ns();
        loop {
            let descriptors = self.sources.descriptors().chain([self.signals.as_fd()]);
            let mut descriptors: Vec<_> = descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            let _ = poll(&mut descriptors, self.sources.patience_ms());
            self.sources.step(&mut self.log);
            self.log.journal.flush_if_due();

            while let Some(received) = self.signals.next() {
                if received.signal == Signal::SIGUSR2 && self.options.window_ns.is_some() {
                    self.save_snapshot();
                    continue;
                }
                self.child.iter().for_each(|child| child.pass_on(received));
                if received.asks_to_stop() {
                    let is_first = !matches!(deadline, Some((_, Ending::Signal(_))));
                    let grace_ns = if is_first && self.child.is_some() { GRACE_NS } else { 0 };
                    deadline = Some((now_ns() + grace_ns, Ending::Signal(received)));
                }
            }
            if self.child.as_ref().map_or(self.log.is_empty(), Child::has_ended) {
                return Ending::Natural;
            } else if self.log.journal.failure().is_some() {
                return Ending::WriteFailed;
            } else if let Some((_, ending)) = deadline.filter(|&(deadline_ns, _)| now_ns() >= deadline_ns) {
                return ending;
            }
            if let Some(window_ns) = self.options.window_ns {
                if now_ns() - segment_start_ns >= (window_ns / SEGMENTS_IN_WINDOW).max(MIN_SEGMENT_NS) {
                    self.sources.begin_segment(&self.log.threads(), &mut self.log);
                    segment_start_ns = now_ns();
                }
                self.log.journal.forget_before(now_ns().saturating_sub(window_ns));
            }
        }
    }

    /// Copies the window, and converts the copy while recording goes on.
    fn save_snapshot(&mut self) {
        let output = self.output.snapshot(&mut self.snapshot_number);
        let copy = private_file_beside(&self.partial).and_then(|mut copy| {
            self.log.journal.snapshot_to(self.sources.drained_ns, copy.as_file_mut()).map(|()| copy)
        });
        let save = move || match copy.map_err(anyhow::Error::from).and_then(|copy| output.save(copy.path())) {
            Ok(_) => output.path().iter().for_each(|path| summary::say(&format!("Saved {}", path.display()))),
            Err(error) => terminal::warn(&format!("could not save a snapshot: {error:#}")),
        };
        self.snapshots.retain(|saving| !saving.is_finished());
        self.snapshots.extend(std::thread::Builder::new().spawn(save));
    }

    fn finish(self, ending: Ending) -> Result<u8> {
        let Self { options, output, partial, signals, mut child, sources, tracer, mut log, snapshots, .. } = self;
        let (backend, mut remarks) = (sources.backend, sources.remarks());
        let end_ns = sources.finish(&mut log);
        if let Some((tracer, plan)) = tracer.zip(options.regions.as_ref()) {
            regions::log_calls(tracer, plan, end_ns, &mut log);
        }

        let mut status = None;
        if let Some(child) = child.take_if(|_| ending == Ending::Natural) {
            let pid = child.pid();
            procfs::statistics(pid, pid, Moment::After, &mut |record| log.add(end_ns, record));
            let ended = child.reap();
            log.add(end_ns, &Record::Status { pid, wait_status: ended.wait_status });
            log.add(end_ns, &Record::Exit { tid: pid });
            if backend == Backend::Procfs && options.pids.is_empty() && options.window_ns.is_none() {
                log.add(end_ns, &Record::CommandCpu { ns: ended.cpu_ns });
            }
            if !log.is_empty() && !options.is_whole_system && options.pids.is_empty() {
                remarks.push(format!(
                    "the command left tasks running ({}); they are no longer recorded",
                    log.threads().len()
                ));
            }
            status = Some(ended.exit_status());
        }
        if let Some(child) = child.as_ref().filter(|_| ending == Ending::TimeUp) {
            child.signal(Signal::SIGTERM);
        }
        log.add(end_ns, &Record::End);
        log.journal.flush();
        log.journal.compact();
        snapshots.into_iter().for_each(|saving| drop(saving.join()));

        let write_failure =
            log.journal.failure().map(|cause| format!("recording stopped early: {}: {cause}", partial.display()));
        let saved = output
            .save(&partial)
            .with_context(|| format!("could not finish; {} holds the recording", partial.display()));
        if let Ok(trace) = &saved {
            let _ = std::fs::remove_file(&partial);
            summary::print(trace, output, backend, &remarks);
        }
        if let Some(failure) = &write_failure {
            terminal::error(failure);
        }
        let status = status.or(child.map(|child| outlast(child, ending, &signals))).unwrap_or(0);
        signals.restore();
        saved.map(|_| if write_failure.is_some() { 1 } else { status })
    }
}

/// The exit status, where the recording has ended before the command.
fn outlast(child: Child, ending: Ending, signals: &Signals) -> u8 {
    let killed_by = |received: Received| 128 + received.signal as u8;
    if let Ending::Signal(received) = ending
        && !received.is_from_keyboard
        && !child.has_ended()
    {
        terminal::note(&format!("the command (pid {}) is still running", child.pid()));
        return killed_by(received);
    }
    // It may be using the terminal, which the shell would take back.
    while !child.has_ended() {
        let _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], PollTimeout::from(100u8));
        if let Some(received) = signals.next() {
            child.pass_on(received);
            if received.asks_to_stop() && !received.is_from_keyboard {
                return killed_by(received);
            }
        }
    }
    let status = child.reap().exit_status();
    if ending == Ending::TimeUp && status == 128 + Signal::SIGTERM as u8 { 0 } else { status }
}
