//! The names of system calls and error numbers.
//!
//! Each line of a table is a number, then the names that count on from it: `3 close stat` says that
//! `close` is 3 and `stat` is 4.

use std::sync::LazyLock;

/// Numbers from 403 on mean the same on every architecture.
const COMMON: &str = include_str!("common.txt");
const ARM_PRIVATE_BASE: i64 = 0xf_0000;
const ARM_PRIVATE: &str = "1 breakpoint cacheflush usr26 usr32 set_tls get_tls";

type Names = LazyLock<Vec<&'static str>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    I386,
    Arm64,
    Arm,
    Riscv64,
}

impl Architecture {
    /// From `uname -m`, or Rust's name for the target.
    pub fn from_machine(machine: &str) -> Option<Self> {
        Some(match machine {
            "x86_64" | "x86-64" | "amd64" => Self::X86_64,
            "x86" | "i386" | "i486" | "i586" | "i686" => Self::I386,
            "aarch64" | "aarch64_be" | "arm64" => Self::Arm64,
            "riscv64" => Self::Riscv64,
            _ if machine.starts_with("arm") => Self::Arm,
            _ => return None,
        })
    }

    /// The architecture of a 32-bit program on such a machine.
    pub fn of_32_bits(self) -> Self {
        match self {
            Self::X86_64 => Self::I386,
            Self::Arm64 => Self::Arm,
            other => other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::I386 => "i386",
            Self::Arm64 => "arm64",
            Self::Arm => "arm",
            Self::Riscv64 => "riscv64",
        }
    }

    pub fn syscall_name(self, number: i64) -> Option<&'static str> {
        static PRIVATE: Names = LazyLock::new(|| by_number(&[ARM_PRIVATE]));
        if self == Self::Arm && number >= ARM_PRIVATE_BASE {
            return name_at(&PRIVATE, number - ARM_PRIVATE_BASE);
        }
        name_at(self.syscall_names(), number)
    }

    pub fn syscall_number(self, name: &str) -> Option<i64> {
        self.syscall_names()
            .iter()
            .position(|known| !known.is_empty() && *known == name)
            .map(|number| number as i64)
    }

    fn syscall_names(self) -> &'static [&'static str] {
        static X86_64: Names = LazyLock::new(|| by_number(&[include_str!("x86_64.txt"), COMMON]));
        static I386: Names = LazyLock::new(|| by_number(&[include_str!("i386.txt"), COMMON]));
        static ARM: Names = LazyLock::new(|| by_number(&[include_str!("arm.txt"), COMMON]));
        static GENERIC: Names = LazyLock::new(|| by_number(&[include_str!("generic.txt"), COMMON]));
        match self {
            Self::X86_64 => &X86_64,
            Self::I386 => &I386,
            Self::Arm => &ARM,
            Self::Arm64 | Self::Riscv64 => &GENERIC,
        }
    }
}

/// `ENOENT` for 2. It knows the kernel's own numbers too, such as `ERESTARTSYS`, which only tracers see.
pub fn errno_name(errno: i64) -> Option<&'static str> {
    static NAMES: Names = LazyLock::new(|| by_number(&[include_str!("errno.txt")]));
    name_at(&NAMES, errno)
}

/// 9 for `SIGKILL`, as x86, Arm and RISC-V number them.
pub(crate) fn signal_number(name: &str) -> Option<i64> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
        TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS RTMIN";
    let name = name.strip_prefix("SIG")?;
    let real_time = || Some(32 + i64::from(name.strip_prefix("RT_")?.parse::<u8>().ok()?));
    (1..)
        .zip(NAMES.split(' '))
        .find_map(|(number, known)| (known == name).then_some(number))
        .or_else(real_time)
}

fn name_at(names: &[&'static str], number: i64) -> Option<&'static str> {
    names
        .get(usize::try_from(number).ok()?)
        .copied()
        .filter(|name| !name.is_empty())
}

fn by_number(tables: &[&'static str]) -> Vec<&'static str> {
    let mut names = Vec::new();
    for word in tables.iter().flat_map(|table| table.split_whitespace()) {
        match word.parse() {
            Ok(number) => names.resize(number, ""),
            Err(_) => names.push(word),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::Architecture::*;
    use super::*;

    #[test]
    fn each_architecture_numbers_its_calls_its_own_way() {
        let all = [X86_64, I386, Arm64, Arm, Riscv64];
        assert_eq!(
            all.map(|each| each.syscall_number("openat").unwrap()),
            [257, 295, 56, 322, 56]
        );
        assert_eq!(all.map(|each| each.syscall_name(435)), [Some("clone3"); 5]);
        assert_eq!(Arm.syscall_name(0xf_0005), Some("set_tls"));
        assert_eq!(
            [-1, 400, 1 << 40].map(|number| X86_64.syscall_name(number)),
            [None; 3]
        );
    }

    #[test]
    fn errors_include_those_that_restart_a_call() {
        assert_eq!(
            [2, 110, 516, 0].map(errno_name),
            [
                Some("ENOENT"),
                Some("ETIMEDOUT"),
                Some("ERESTART_RESTARTBLOCK"),
                None
            ]
        );
    }
}
