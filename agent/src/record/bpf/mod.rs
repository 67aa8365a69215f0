//! Small BPF programs for what tracepoints lack: the paths in system calls, and a task's statistics at its exit.
//!
//! They write into the same rings as the perf events, and act only on the tasks in a map that follows forks.

mod btf;
mod machine_code;
mod statistics;

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use tracewell::import::journal::{CallShape, Effect, Record};

use super::log::Log;
use super::options::Calls;
use super::{architecture, machine};
use btf::Btf;
use machine_code::Argument::{self, Number, Sum, ThisCpu};
use machine_code::{FRAME, Helper, Map, MapKind, Program, RESULT, Register, Test};
use statistics::Statistics;

const MAX_TASKS: u32 = 1 << 15;
const MAX_CALL_NUMBER: u32 = 1024;

/// The stack: eight bytes for keys and pointers, then a message, which is its kind and its payload.
const SCRATCH: i32 = -512;
const MESSAGE: i32 = SCRATCH + 8;
const PAYLOAD: i32 = MESSAGE + 4;
const MAX_PAYLOAD_BYTES: i32 = -PAYLOAD;

const PATH: i32 = 0;
const PAIR: i32 = 1;
const EXEC: i32 = 2;
const EXIT: i32 = 3;

/// Where every program keeps its argument, which is the tracepoint's arguments.
const CONTEXT: Register = 6;

/// In `pt_regs` at a call's return: the call's number, then its first, second and fourth arguments.
const REGISTERS: [(&str, u32); 4] = if cfg!(target_arch = "aarch64") {
    [("syscallno", 0), ("orig_x0", 0), ("regs", 8), ("regs", 24)]
} else if cfg!(target_arch = "riscv64") {
    [("a7", 0), ("orig_a0", 0), ("a1", 0), ("a3", 0)]
} else {
    [("orig_ax", 0), ("di", 0), ("si", 0), ("r10", 0)]
};

pub struct Probes {
    /// By host id; `None` for every task.
    followed: Option<Map>,
    outputs: Map,
    statistics: Statistics,
    attached: Vec<OwnedFd>,
}

impl Probes {
    pub fn load(is_whole_system: bool, calls: &Calls) -> Result<Self> {
        let cpus = machine::online_cpus().into_iter().max().unwrap_or(0) + 1;
        let outputs = Map::new(MapKind::PerfEvents, cpus).context("BPF is refused")?;
        let followed = (!is_whole_system).then(|| Map::new(MapKind::Hash, MAX_TASKS)).transpose()?;
        let btf = Btf::of_this_kernel()?;
        let statistics = Statistics::locate(&btf).context("the kernel's BTF lacks its tasks")?;
        let mut probes = Self { followed, outputs, statistics, attached: Vec::new() };
        probes.attach(&btf, calls).context("a BPF program could not be loaded")?;
        Ok(probes)
    }

    fn attach(&mut self, btf: &Btf, calls: &Calls) -> Result<()> {
        let offset = |structure, path| {
            let member = btf.structure(structure).and_then(|outer| btf.member(outer, path));
            member.map(|member| member.offset).with_context(|| format!("{structure} has no {path}"))
        };
        if let Some(followed) = &self.followed {
            let program = self.on_fork(followed, offset("task_struct", "pid")? as i32);
            self.attached.push(program.attach(c"sched_process_fork")?);
        }
        for (kind, tracepoint) in [(EXEC, c"sched_process_exec"), (EXIT, c"sched_process_exit")] {
            let program = self.copying_statistics(kind, offset("task_struct", "signal")? as i32);
            self.attached.push(program.attach(tracepoint)?);
        }
        if *calls != Calls::None {
            let [number, first, second, fourth] = REGISTERS.map(|(name, plus)| offset("pt_regs", name).map(|at| at + plus));
            let pointers = pointer_table(calls, [first?, second?, 0, fourth?])?;
            self.attached.push(self.on_return(&pointers, number? as i32).attach(c"sys_exit")?);
        }
        Ok(())
    }

    pub fn send_to(&self, cpu: u32, event_fd: i32) -> std::io::Result<()> {
        self.outputs.insert(cpu, event_fd as u32)
    }

    pub fn follow(&self, host_id: u32) {
        if let Some(followed) = &self.followed {
            let _ = followed.insert(host_id, 0);
        }
    }

    /// Leaves the current task's id in the scratch space.
    fn exit_unless_followed(&self, program: &mut Program) {
        if let Some(followed) = &self.followed {
            program.call(Helper::CurrentIds, &[]);
            program.store_32(SCRATCH, RESULT);
            program.call(Helper::MapLookup, &[Argument::Map(followed), Sum(FRAME, SCRATCH)]);
            program.exit_if(RESULT, Test::Equal, 0);
        }
    }

    fn send(&self, program: &mut Program, kind: i32, message_bytes: Argument) {
        program.set(1, Number(kind));
        program.store_32(MESSAGE, 1);
        let outputs = Argument::Map(&self.outputs);
        program.call(Helper::Output, &[Sum(CONTEXT, 0), outputs, ThisCpu, Sum(FRAME, MESSAGE), message_bytes]);
    }

    fn on_fork(&self, followed: &Map, id_offset: i32) -> Program {
        let mut program = begin();
        self.exit_unless_followed(&mut program);
        let child = 7;
        program.load_64(child, CONTEXT, 8);
        program.call(Helper::ReadKernel, &[Sum(FRAME, SCRATCH), Number(4), Sum(child, id_offset)]);
        program.call(Helper::MapUpdate, &[Argument::Map(followed), Sum(FRAME, SCRATCH), Sum(FRAME, SCRATCH), Number(0)]);
        program
    }

    fn copying_statistics(&self, kind: i32, process_offset: i32) -> Program {
        let mut program = begin();
        self.exit_unless_followed(&mut program);
        if let Some(followed) = self.followed.as_ref().filter(|_| kind == EXIT) {
            program.call(Helper::MapDelete, &[Argument::Map(followed), Sum(FRAME, SCRATCH)]);
        }
        let (task, process, mut end) = (7, 8, PAYLOAD);
        program.call(Helper::CurrentTask, &[]);
        program.set(task, Sum(RESULT, 0));
        program.call(Helper::ReadKernel, &[Sum(FRAME, SCRATCH), Number(8), Sum(task, process_offset)]);
        program.load_64(process, FRAME, SCRATCH);
        for member in &self.statistics.members {
            let source = Sum(if member.is_of_process { process } else { task }, member.offset as i32);
            program.call(Helper::ReadKernel, &[Sum(FRAME, end), Number(member.bytes as i32), source]);
            end += member.bytes as i32;
        }
        self.send(&mut program, kind, Number(end - MESSAGE));
        program
    }

    /// At the return, the kernel has read the path itself, so its page is in memory. At the entry it may not be.
    fn on_return(&self, pointers: &Map, number_offset: i32) -> Program {
        let mut program = begin();
        let (registers, entry, pointer, length) = (7, 8, 9, 7);
        program.load_64(registers, CONTEXT, 0);
        program.call(Helper::ReadKernel, &[Sum(FRAME, SCRATCH), Number(4), Sum(registers, number_offset)]);
        program.call(Helper::MapLookup, &[Argument::Map(pointers), Sum(FRAME, SCRATCH)]);
        program.exit_if(RESULT, Test::Equal, 0);
        program.load_32(entry, RESULT, 0);
        program.exit_if(entry, Test::Equal, 0);
        self.exit_unless_followed(&mut program);

        program.set(pointer, Sum(entry, -PATH_ENTRY));
        program.unless(entry, Test::SignedBelow, PAIR_ENTRY, |program| program.set(pointer, Sum(entry, -PAIR_ENTRY)));
        program.add(pointer, registers);
        program.call(Helper::ReadKernel, &[Sum(FRAME, SCRATCH), Number(8), Sum(pointer, 0)]);
        program.load_64(pointer, FRAME, SCRATCH);
        program.unless(entry, Test::SignedBelow, PAIR_ENTRY, |program| {
            program.call(Helper::ReadUser, &[Sum(FRAME, PAYLOAD), Number(8), Sum(pointer, 0)]);
            self.send(program, PAIR, Number(4 + 8));
        });
        program.exit_if(entry, Test::Above, PAIR_ENTRY - 1);
        program.call(Helper::ReadUserString, &[Sum(FRAME, PAYLOAD), Number(MAX_PAYLOAD_BYTES), Sum(pointer, 0)]);
        program.set(length, Sum(RESULT, 0));
        program.exit_if(length, Test::SignedBelow, 1);
        program.exit_if(length, Test::Above, MAX_PAYLOAD_BYTES);
        self.send(&mut program, PATH, Sum(length, 4));
        program
    }

    /// Logs what a program has sent.
    pub fn report(&mut self, ts_ns: i64, pid: u32, tid: u32, message: &[u8], log: &mut Log) -> Option<()> {
        let (kind, payload) = message.split_first_chunk()?;
        match i32::from_ne_bytes(*kind) {
            PATH => {
                let text = std::ffi::CStr::from_bytes_until_nul(payload).ok()?;
                let is_cut = text.count_bytes() as i32 == MAX_PAYLOAD_BYTES - 1;
                let path = if is_cut { text.to_string_lossy() + "…" } else { text.to_string_lossy() };
                log.add(ts_ns, &Record::Path { tid, path: &path });
            }
            PAIR => {
                let descriptors = payload.as_chunks().0.first_chunk()?.map(i32::from_ne_bytes);
                log.add(ts_ns, &Record::Pair { tid, descriptors });
            }
            EXEC => self.statistics.at_exec(pid, payload),
            _ => self.statistics.at_exit(ts_ns, pid, tid, payload, log),
        }
        Some(())
    }
}

fn begin() -> Program {
    let mut program = Program::default();
    program.set(CONTEXT, Sum(1, 0));
    program
}

/// An entry of the table is one of these, plus where in `pt_regs` the pointer is; or 0.
const PATH_ENTRY: i32 = 1 << 16;
const PAIR_ENTRY: i32 = 2 << 16;

fn pointer_table(calls: &Calls, argument_offsets: [u32; 4]) -> Result<Map> {
    let (table, chosen) = (Map::new(MapKind::Array, MAX_CALL_NUMBER)?, calls.numbers_with_descriptors());
    for number in (0..MAX_CALL_NUMBER).filter(|number| chosen.is_empty() || chosen.contains(number)) {
        match architecture().and_then(|native| native.syscall_name(number.into())).map(CallShape::of) {
            Some(CallShape { path: Some(index), .. }) => table.insert(number, PATH_ENTRY as u32 + argument_offsets[index])?,
            Some(CallShape { effect: Effect::Pair(_, index), .. }) => {
                table.insert(number, PAIR_ENTRY as u32 + argument_offsets[index])?;
            }
            _ => {}
        }
    }
    Ok(table)
}
