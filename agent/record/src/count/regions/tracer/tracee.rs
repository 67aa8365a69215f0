//! The ptrace requests on one thread. They take signals by number, since nix's type lacks the real-time ones.

use std::{fs, io, mem};

use libc::{c_int, c_uint, user_regs_struct};
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub i32);

impl Tracee {
    pub fn seize(self) -> io::Result<()> {
        // `EXITKILL` kills the program with the tracer, since the breakpoints left in it would crash it later.
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT;
        Ok(ptrace::seize(self.pid(), options)?)
    }

    pub fn request(self, request: c_uint, signal: c_int) -> io::Result<()> {
        self.raw(request, 0, signal as usize)
    }

    /// The other thread of a clone, fork or exec event.
    pub fn event_subject(self) -> io::Result<Self> {
        Ok(Self(ptrace::getevent(self.pid())? as i32))
    }

    pub fn registers(self) -> io::Result<user_regs_struct> {
        Ok(ptrace::getregs(self.pid())?)
    }

    pub fn set_registers(self, registers: user_regs_struct) -> io::Result<()> {
        Ok(ptrace::setregs(self.pid(), registers)?)
    }

    /// Whether its SIGTRAP came from a breakpoint instruction, rather than from another process.
    pub fn hit_breakpoint(self) -> io::Result<bool> {
        Ok(ptrace::getsiginfo(self.pid())?.si_code == libc::SI_KERNEL)
    }

    pub fn has_pending_trap(self) -> bool {
        let pending = self
            .status("SigPnd:")
            .and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        pending.is_some_and(|mask| mask >> (libc::SIGTRAP - 1) & 1 == 1)
    }

    pub fn process(self) -> Option<i32> {
        let (pid, _) = crate::record::procfs::family(self.0.cast_unsigned())?;
        Some(pid.cast_signed())
    }

    /// Makes the stopped thread call `mmap` for executable memory, through the `syscall` instruction at `gadget`.
    pub fn map_code(self, gadget: u64, hint: u64, length: u64) -> io::Result<u64> {
        let saved = self.registers()?;
        let mut mask = 0u64;
        let all_but_trap = !(1u64 << (libc::SIGTRAP - 1));
        self.raw(libc::PTRACE_GETSIGMASK, 8, &raw mut mask as usize)?;
        self.raw(libc::PTRACE_SETSIGMASK, 8, &raw const all_but_trap as usize)?;
        self.set_registers(user_regs_struct {
            rip: gadget,
            rax: libc::SYS_mmap as u64,
            rdi: hint,
            rsi: length,
            rdx: (libc::PROT_READ | libc::PROT_EXEC) as u64,
            r10: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64,
            r8: u64::MAX,
            r9: 0,
            ..saved
        })?;
        let stepped = self.step().and_then(|()| self.registers());
        self.set_registers(saved)?;
        self.raw(libc::PTRACE_SETSIGMASK, 8, &raw const mask as usize)?;
        match stepped?.rax.cast_signed() {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            address => Ok(address.cast_unsigned()),
        }
    }

    fn step(self) -> io::Result<()> {
        let mut signal = 0;
        loop {
            self.request(libc::PTRACE_SINGLESTEP, signal)?;
            // SAFETY: all zeros is a valid `siginfo_t`, which the call fills in.
            let (code, status) = unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                // The report is left in place, so that the main loop still learns of an exit.
                let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
                libc::waitid(libc::P_PID, self.0.cast_unsigned(), &mut info, flags);
                (info.si_code, info.si_status())
            };
            signal = match (code, status >> 8) {
                (libc::CLD_TRAPPED, 0) if status == libc::SIGTRAP => return Ok(()),
                (libc::CLD_TRAPPED, 0) => status,
                (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP) => 0,
                _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            };
        }
    }

    fn status(self, key: &str) -> Option<String> {
        let status = fs::read(format!("/proc/{}/status", self.0)).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
    }

    fn raw(self, request: c_uint, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: callers pass numbers, or a pointer to a live value of the size that the request uses.
        let result = unsafe { libc::ptrace(request as _, self.0, address, data) };
        if result < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }
}
