//! The breakpoints in one address space.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::detour;
use super::sites::{Finder, Role};
use super::tracee::Tracee;
use tracewell_host::symbols::Mapping;

const INT3: u8 = 0xcc;
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const MAX_INSTRUCTION_BYTES: usize = 15;
const PAGE_BYTES: usize = 4096;
const ARENA_BYTES: u64 = 1 << 16;
/// A detour lies this near its instruction, so that a 32-bit displacement still reaches the same data.
const NEAR_BYTES: u64 = 1 << 30;

#[derive(Clone)]
struct Breakpoint {
    original: u8,
    roles: BTreeSet<Role>,
    detour: Option<u64>,
}

pub struct Space {
    memory: File,
    files: Vec<Mapping>,
    breakpoints: HashMap<u64, Breakpoint>,
    /// The unused parts of the memory that was mapped for detours.
    arenas: Vec<Range<u64>>,
}

impl Space {
    pub fn of(tracee: Tracee) -> io::Result<Self> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{}/mem", tracee.0))?;
        Ok(Self {
            memory,
            files: Vec::new(),
            breakpoints: HashMap::new(),
            arenas: Vec::new(),
        })
    }

    /// The address space of a forked child. Another thread may have set breakpoints since the fork, so all
    /// are written into the child again, and its detours are made afresh.
    pub fn forked(&self, child: Tracee) -> io::Result<Self> {
        let mut space = Self {
            files: self.files.clone(),
            breakpoints: self.breakpoints.clone(),
            ..Self::of(child)?
        };
        space.breakpoints.retain(|&address, breakpoint| {
            breakpoint.detour = None;
            space.memory.write_all_at(&[INT3], address).is_ok()
        });
        Ok(space)
    }

    /// Sets the breakpoints of the files that are mapped now, and forgets those of files that no longer are.
    pub fn scan(&mut self, tracee: Tracee, finder: &mut Finder) -> io::Result<()> {
        let pid = tracee.0.cast_unsigned();
        let mut files = Mapping::of_process(pid)?;
        files.retain(Mapping::is_file);
        // Files are compared by inode and load address, since the path changes when a file is deleted.
        let identity = |file: &Mapping| (file.inode, file.start.wrapping_sub(file.file_offset));
        for gone in self
            .files
            .iter()
            .filter(|old| !files.iter().any(|new| identity(new) == identity(old)))
        {
            self.breakpoints
                .retain(|address, _| !(gone.start..gone.end).contains(address));
        }
        self.files = files;
        let program = fs::read_link(format!("/proc/{pid}/exe"))?;
        for file in self.files.clone() {
            for (address, role) in finder.sites(pid, &file, Path::new(&file.path) == program) {
                self.set(address, role)?;
            }
        }
        Ok(())
    }

    /// Sets a breakpoint. Returns `false` and sets none in generated code, which may be moved or rewritten.
    pub fn set(&mut self, address: u64, role: Role) -> io::Result<bool> {
        if let Some(breakpoint) = self.breakpoints.get_mut(&address) {
            breakpoint.roles.insert(role);
        } else if self
            .files
            .iter()
            .any(|file| (file.start..file.end).contains(&address))
        {
            let [original] = self.read(address)?;
            self.memory.write_all_at(&[INT3], address)?;
            self.breakpoints.insert(
                address,
                Breakpoint {
                    original,
                    roles: [role].into(),
                    detour: None,
                },
            );
        }
        Ok(self.breakpoints.contains_key(&address))
    }

    pub fn roles(&self, address: u64) -> Option<BTreeSet<Role>> {
        self.breakpoints
            .get(&address)
            .map(|breakpoint| breakpoint.roles.clone())
    }

    /// Puts the code back, but remembers the breakpoints: a thread may have met one already.
    pub fn restore(&self) {
        for (&address, breakpoint) in &self.breakpoints {
            // This fails only where the memory is gone.
            let _ = self.memory.write_all_at(&[breakpoint.original], address);
        }
    }

    pub fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(bytes)
    }

    pub fn read_word(&self, address: u64) -> io::Result<u64> {
        self.read(address).map(u64::from_ne_bytes)
    }

    /// Where a thread that has stopped at this breakpoint goes on.
    pub fn detour(&mut self, tracee: Tracee, address: u64) -> io::Result<u64> {
        if let Some(detour) = self
            .breakpoints
            .get(&address)
            .and_then(|breakpoint| breakpoint.detour)
        {
            return Ok(detour);
        }
        let mut code = [0; MAX_INSTRUCTION_BYTES];
        self.memory.read_at(&mut code, address)?;
        for (at, byte) in (address..).zip(&mut code) {
            if let Some(breakpoint) = self.breakpoints.get(&at) {
                *byte = breakpoint.original;
            }
        }
        let detour = self.allocate(tracee, address)?;
        let unmovable =
            || io::Error::other(format!("the instruction at {address:#x} cannot be moved"));
        self.memory.write_all_at(
            &detour::assemble(&code, address, detour).ok_or_else(unmovable)?,
            detour,
        )?;
        if let Some(breakpoint) = self.breakpoints.get_mut(&address) {
            breakpoint.detour = Some(detour);
        }
        Ok(detour)
    }

    /// How many arenas have been mapped. Mapping one stops a thread once more.
    pub fn arena_count(&self) -> usize {
        self.arenas.len()
    }

    fn allocate(&mut self, tracee: Tracee, near: u64) -> io::Result<u64> {
        let fits = |free: &Range<u64>| !free.is_empty() && free.start.abs_diff(near) <= NEAR_BYTES;
        // Another thread may take the gap first, and the kernel then picks a place of its own.
        for _ in 0..4 {
            if let Some(free) = self.arenas.iter_mut().find(|free| fits(free)) {
                free.start += detour::MAX_BYTES;
                return Ok(free.start - detour::MAX_BYTES);
            }
            let hint = free_place(&fs::read(format!("/proc/{}/maps", tracee.0))?, near);
            let start = tracee.map_code(self.find_syscall_instruction()?, hint, ARENA_BYTES)?;
            self.arenas.push(start..start + ARENA_BYTES);
        }
        Err(io::Error::other(format!(
            "there is no free memory near {near:#x}"
        )))
    }

    fn find_syscall_instruction(&self) -> io::Result<u64> {
        let mut pages = self
            .files
            .iter()
            .rev()
            .flat_map(|file| (file.start..file.end).step_by(PAGE_BYTES));
        let in_page = |page: u64| {
            let bytes = self.read::<PAGE_BYTES>(page).ok()?;
            let offset = bytes.windows(2).position(|pair| pair == SYSCALL)?;
            Some(page + offset as u64)
        };
        pages
            .find_map(in_page)
            .ok_or_else(|| io::Error::other("the program has no system call instruction"))
    }
}

/// Finds room for an arena within reach of `near`. It takes the nearest gap below, where the heap does
/// not grow, or else the farthest gap above.
fn free_place(maps: &[u8], near: u64) -> u64 {
    const LOWEST: u64 = 1 << 16;
    let maps = String::from_utf8_lossy(maps);
    let bounds = maps
        .lines()
        .flat_map(|line| line.split([' ', '-']).take(2))
        .filter_map(|hex| u64::from_str_radix(hex, 16).ok());
    // With `LOWEST` in front, each pair of bounds is the start and end of a gap between mappings.
    let bounds: Vec<_> = [LOWEST].into_iter().chain(bounds).collect();
    let top = (near + NEAR_BYTES) & !0xfff;
    let place = |&[start, end]: &[u64; 2]| {
        end.min(top)
            .checked_sub(ARENA_BYTES)
            .filter(|&place| place >= start)
    };
    let places = bounds
        .as_chunks()
        .0
        .iter()
        .filter_map(place)
        .filter(|place| place.abs_diff(near) <= NEAR_BYTES);
    places
        .max_by_key(|&place| (place < near, place))
        .unwrap_or(0)
}
