//! Just enough of the BPF instruction set and system call for a few small programs, with no compiler at build time.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

pub type Register = u8;
/// Holds a helper's result. Registers 1 to 5 are its arguments, and 6 to 9 survive it.
pub const RESULT: Register = 0;
/// Points past the 512 bytes of stack.
pub const FRAME: Register = 10;

#[derive(Clone, Copy)]
pub enum Helper {
    MapLookup = 1,
    MapUpdate = 2,
    MapDelete = 3,
    CurrentIds = 14,
    Output = 25,
    CurrentTask = 35,
    ReadUser = 112,
    ReadKernel = 113,
    ReadUserString = 114,
    ReadKernelString = 115,
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(i32),
    /// A register plus a constant.
    Sum(Register, i32),
    Map(&'a Map),
    /// `BPF_F_CURRENT_CPU`.
    ThisCpu,
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x10,
    Above = 0x20,
    Below = 0xa0,
    SignedBelow = 0xc0,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

#[derive(Default)]
pub struct Program {
    instructions: Vec<Instruction>,
    /// The jumps to the end.
    exits: Vec<usize>,
}

impl Program {
    fn push(&mut self, code: u8, to: Register, from: Register, offset: i16, immediate: i32) {
        let registers = if cfg!(target_endian = "little") {
            from << 4 | to
        } else {
            to << 4 | from
        };
        self.instructions.push(Instruction {
            code,
            registers,
            offset,
            immediate,
        });
    }

    pub fn set(&mut self, to: Register, value: Argument) {
        match value {
            Argument::Number(number) => self.push(0xb7, to, 0, 0, number),
            // A 32-bit move clears the upper half.
            Argument::ThisCpu => self.push(0xb4, to, 0, 0, -1),
            Argument::Sum(from, constant) => {
                self.push(0xbf, to, from, 0, 0);
                if constant != 0 {
                    self.push(0x07, to, 0, 0, constant);
                }
            }
            Argument::Map(map) => {
                self.push(0x18, to, 1, 0, map.0.as_raw_fd());
                self.push(0, 0, 0, 0, 0);
            }
        }
    }

    pub fn add(&mut self, to: Register, from: Register) {
        self.push(0x0f, to, from, 0, 0);
    }

    pub fn subtract(&mut self, to: Register, from: Register) {
        self.push(0x1f, to, from, 0, 0);
    }

    pub fn load_32(&mut self, to: Register, base: Register, offset: i32) {
        self.push(0x61, to, base, offset as i16, 0);
    }

    pub fn load_64(&mut self, to: Register, base: Register, offset: i32) {
        self.push(0x79, to, base, offset as i16, 0);
    }

    pub fn store_32(&mut self, base: Register, offset: i32, from: Register) {
        self.push(0x63, base, from, offset as i16, 0);
    }

    pub fn store_64(&mut self, base: Register, offset: i32, from: Register) {
        self.push(0x7b, base, from, offset as i16, 0);
    }

    pub fn call(&mut self, helper: Helper, arguments: &[Argument]) {
        for (register, &argument) in (1..).zip(arguments) {
            self.set(register, argument);
        }
        self.push(0x85, 0, 0, 0, helper as i32);
    }

    pub fn exit_if(&mut self, register: Register, test: Test, number: i32) {
        self.exits.push(self.instructions.len());
        self.push(0x05 | test as u8, register, 0, 0, number);
    }

    pub fn unless(
        &mut self,
        register: Register,
        test: Test,
        number: i32,
        body: impl FnOnce(&mut Self),
    ) {
        let jump = self.instructions.len();
        self.push(0x05 | test as u8, register, 0, 0, number);
        body(self);
        self.aim_here(jump);
    }

    fn aim_here(&mut self, jump: usize) {
        self.instructions[jump].offset = (self.instructions.len() - jump - 1) as i16;
    }

    /// It runs at the tracepoint until the descriptor closes, so nothing outlives the recorder.
    pub fn attach(mut self, tracepoint: &CStr) -> io::Result<OwnedFd> {
        const LOAD: i32 = 5;
        const OPEN_RAW_TRACEPOINT: i32 = 17;
        const RAW_TRACEPOINT: u32 = 17;
        for jump in std::mem::take(&mut self.exits) {
            self.aim_here(jump);
        }
        self.set(RESULT, Argument::Number(0));
        self.push(0x95, 0, 0, 0, 0);
        // The helpers that read memory are open only to licences that the GPL accepts.
        let code = self.instructions.as_ptr() as u64;
        let licence = c"Dual MIT/GPL".as_ptr() as u64;
        let program = create(
            LOAD,
            &[
                pair(RAW_TRACEPOINT, self.instructions.len() as u32),
                code,
                licence,
            ],
        )?;
        create(
            OPEN_RAW_TRACEPOINT,
            &[
                tracepoint.as_ptr() as u64,
                pair(program.as_raw_fd() as u32, 0),
            ],
        )
    }
}

#[derive(Clone, Copy)]
pub enum MapKind {
    Hash = 1,
    Array = 2,
    PerfEvents = 4,
    PerCpuArray = 6,
}

/// Its keys are `u32`.
pub struct Map(OwnedFd);

impl Map {
    pub fn new(kind: MapKind, capacity: u32, value_bytes: u32) -> io::Result<Self> {
        create(0, &[pair(kind as u32, 4), pair(value_bytes, capacity)]).map(Self)
    }

    /// For a map whose values are `u32` too.
    pub fn insert(&self, key: u32, value: u32) -> io::Result<()> {
        bpf(
            2,
            &[
                pair(self.0.as_raw_fd() as u32, 0),
                &raw const key as u64,
                &raw const value as u64,
                0,
            ],
        )
        .map(drop)
    }
}

/// Two 32-bit members of `union bpf_attr`.
fn pair(first: u32, second: u32) -> u64 {
    let [low, high] = if cfg!(target_endian = "little") {
        [first, second]
    } else {
        [second, first]
    };
    u64::from(high) << 32 | u64::from(low)
}

fn bpf(command: i32, attributes: &[u64]) -> io::Result<i32> {
    // SAFETY: these commands only read, from `attributes` and from the pointers in it, which callers keep alive.
    Ok(Errno::result(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            attributes.as_ptr(),
            size_of_val(attributes),
        )
    })? as i32)
}

fn create(command: i32, attributes: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: these commands return a new descriptor.
    bpf(command, attributes).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}
