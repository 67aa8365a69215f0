//! Where in each file the breakpoints go, and what each means.

use std::collections::{BTreeSet, HashMap};

use super::{flow, go};
use crate::count::regions::spec::{Point, Region};
use tracewell_host::symbols::{Elf, Mapping, demangle};

/// What a breakpoint means. Several at one address apply in the order given here, so that what ends
/// there comes before what begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// This is Go code, so the other roles concern the goroutine that runs it.
    InGo,
    /// A fiber that has switched to another goes on here.
    ResumeFiber,
    /// A function that is a region has been called from just before here.
    Return,
    /// `setjmp` returns here, and so may `longjmp`.
    Landing,
    /// An exception or a panic has been caught by the caller of this function.
    Catch,
    /// A stretch is a range or an inlined copy; the number pairs its beginning with its ends.
    EndStretch {
        region: usize,
        stretch: u64,
    },
    EnterFunction {
        region: usize,
    },
    BeginStretch {
        region: usize,
        stretch: u64,
    },
    /// The stretch will end when the function that holds it returns.
    LeaveHost {
        region: usize,
        stretch: u64,
    },
    SetJump,
    /// The thread is about to switch to another fiber, which has a stack of its own.
    LeaveFiber,
    /// The thread's goroutine is about to block, to be preempted, or to get a larger stack.
    LeaveGoroutine,
    /// The thread is about to run a goroutine.
    ResumeGoroutine,
    /// The dynamic linker has loaded or unloaded libraries.
    Libraries,
    /// The command's program is about to run, with its libraries loaded.
    ProgramStart,
}

const HOOKS: [(&str, Role); 8] = [
    ("_dl_debug_state", Role::Libraries),
    ("__cxa_begin_catch", Role::Catch),
    ("std::panicking::catch_unwind::cleanup", Role::Catch),
    ("std::panicking::try::cleanup", Role::Catch),
    ("__sigsetjmp", Role::SetJump),
    ("_setjmp", Role::SetJump),
    ("swapcontext", Role::LeaveFiber),
    ("jump_fcontext", Role::LeaveFiber),
];

/// Breakpoints, each with its address as the file states it.
type Sites = Vec<(u64, Role)>;

pub struct Finder {
    regions: Vec<Region>,
    /// The files seen so far, by path and inode.
    files: HashMap<(String, u64), Option<(Elf, Sites)>>,
    /// The first program that ran. A region given by addresses, or by part of a name, is looked for only there.
    program: Option<(String, u64)>,
    pub found: Vec<bool>,
    pub notes: BTreeSet<String>,
}

impl Finder {
    pub fn new(regions: Vec<Region>) -> Self {
        Self {
            found: vec![false; regions.len()],
            regions,
            files: HashMap::new(),
            program: None,
            notes: BTreeSet::new(),
        }
    }

    /// The breakpoints for a mapping of process `pid`, at the addresses that they have there.
    pub fn sites(&mut self, pid: u32, mapping: &Mapping, is_program: bool) -> Sites {
        let key = (mapping.path.clone(), mapping.inode);
        if is_program {
            self.program.get_or_insert_with(|| key.clone());
        }
        if !self.files.contains_key(&key) {
            let elf = mapping.open(pid).filter(Elf::is_64_bit);
            let is_first = self.program.as_ref() == Some(&key);
            let file = elf.map(|elf| {
                let sites = self.search(&elf, mapping, is_program, is_first);
                (elf, sites)
            });
            self.files.insert(key.clone(), file);
        }
        let Some((elf, sites)) = &self.files[&key] else {
            return Vec::new();
        };
        let placed = sites.iter().filter_map(|&(stated, role)| {
            let into_mapping = elf
                .offset_of_address(stated)?
                .checked_sub(mapping.file_offset)?;
            (into_mapping < mapping.end - mapping.start)
                .then_some((mapping.start + into_mapping, role))
        });
        placed.collect()
    }

    /// For each name that no file had, looks for a function of the program whose name contains it.
    pub fn complete_names(&mut self) {
        let Some((key, Some((elf, mut sites)))) = self
            .program
            .as_ref()
            .and_then(|key| self.files.remove_entry(key))
        else {
            return;
        };
        // A stripped program is likely to be a shell or a launcher, whose child has the function.
        let region_count = if elf.has_section(".symtab") {
            self.regions.len()
        } else {
            0
        };
        for region in 0..region_count {
            let Region {
                name: part,
                range: None,
            } = self.regions[region].clone()
            else {
                continue;
            };
            if self.found[region] {
                continue;
            }
            let inlined = elf.inlined_copies(&|raw| may_mean(raw, &part));
            let symbols = elf
                .function_symbols()
                .iter()
                .map(|symbol| &*symbol.name)
                .filter(|raw| may_mean(raw, &part));
            let names = symbols
                .chain(inlined.iter().map(|copy| copy.name))
                .filter_map(source_name);
            let mut names: BTreeSet<_> = names.filter(|name| name.contains(&part)).collect();
            let last_part = format!("::{part}");
            if names.iter().any(|name| name.ends_with(&last_part)) {
                names.retain(|name| name.ends_with(&last_part));
            }
            match Vec::from_iter(names).as_slice() {
                [] => {}
                [name] => {
                    self.notes
                        .insert(format!("{part:?} is taken to mean {name}"));
                    sites.extend(self.function(&elf, region, name, true));
                }
                names => {
                    self.notes.insert(format!(
                        "{part:?} could mean {}",
                        names[..names.len().min(8)].join(", ")
                    ));
                }
            }
        }
        self.files.insert(key, Some((elf, sites)));
    }

    fn search(&mut self, elf: &Elf, mapping: &Mapping, is_program: bool, is_first: bool) -> Sites {
        let hook = |raw: &str| {
            // Only Rust's hooks are mangled, and both hold this, so no other name need be demangled.
            let name = if raw.contains("7cleanup") {
                demangle(raw)
            } else {
                raw.into()
            };
            HOOKS.iter().find(|hook| hook.0 == name).map(|hook| hook.1)
        };
        let hooks = elf
            .function_symbols()
            .iter()
            .filter_map(|symbol| Some((symbol.start, hook(&symbol.name)?)));
        let mut sites: Sites = hooks.collect();
        if is_first {
            sites.push((elf.entry_point(), Role::ProgramStart));
        }
        // glibc's loader has private copies of `strlen` and the like, which the program never calls.
        if mapping.file_name().starts_with("ld-linux") && !is_program {
            return sites;
        }
        // Reading the system's debug packages would add seconds to every run.
        let use_dwarf = is_program || elf.has_section(".debug_info");
        for (region, Region { name, range }) in self.regions.clone().into_iter().enumerate() {
            let Some(range) = range else {
                sites.extend(self.function(elf, region, &name, use_dwarf));
                continue;
            };
            let [starts, ends] = range.map(|point| match point {
                Point::Line { file, line } if use_dwarf => self.line(elf, &file, line),
                Point::Address(address) if is_first => self.address(elf, address),
                _ => Vec::new(),
            });
            if starts.iter().any(|start| ends.contains(start)) {
                self.notes.insert(format!(
                    "{name} begins and ends at the same instruction; the compiler merged its lines"
                ));
            } else if !starts.is_empty() && !ends.is_empty() {
                let begin = Role::BeginStretch { region, stretch: 0 };
                let end = Role::EndStretch { region, stretch: 0 };
                let starts = starts.into_iter().map(|address| (address, begin));
                let ends = ends.into_iter().map(|address| (address, end));
                sites.extend(self.accept(elf, region, starts.chain(ends).collect()));
            }
        }
        sites
    }

    fn function(&mut self, elf: &Elf, region: usize, name: &str, use_dwarf: bool) -> Sites {
        let is_named = |raw: &str| is_named(raw, name);
        let symbols: Vec<_> = elf
            .function_symbols()
            .iter()
            .filter(|symbol| is_named(&symbol.name))
            .collect();
        if symbols.iter().any(|symbol| symbol.is_indirect) {
            self.notes.insert(format!(
                "{name} stands for one of several versions, chosen at load time: name that one"
            ));
            return Vec::new();
        }
        let mut sites: Sites = symbols
            .iter()
            .map(|symbol| (symbol.start, Role::EnterFunction { region }))
            .collect();
        let copies = if use_dwarf {
            elf.inlined_copies(&is_named)
        } else {
            Vec::new()
        };
        for copy in copies {
            let Some(ends) = flow::ends(elf, &copy) else {
                continue;
            };
            let stretch = copy.entry;
            sites.push((ends.entry, Role::BeginStretch { region, stretch }));
            sites.extend(
                ends.exits
                    .into_iter()
                    .map(|address| (address, Role::EndStretch { region, stretch })),
            );
            sites.extend(
                ends.returns
                    .into_iter()
                    .map(|address| (address, Role::LeaveHost { region, stretch })),
            );
        }
        self.accept(elf, region, sites)
    }

    /// Notes that a region is found at `sites`, if there are any. Those in Go code need more breakpoints.
    fn accept(&mut self, elf: &Elf, region: usize, mut sites: Sites) -> Sites {
        if sites.is_empty() {
            return sites;
        }
        if let Some(runtime) = go::Runtime::of(elf) {
            let in_go: Sites = sites
                .iter()
                .filter(|(address, _)| runtime.code.contains(address))
                .map(|&(address, _)| (address, Role::InGo))
                .collect();
            if !in_go.is_empty() {
                let Some(hooks) = runtime.hooks else {
                    self.notes
                        .insert("regions in Go need Go 1.17 or later".to_owned());
                    return Vec::new();
                };
                sites.extend(in_go.into_iter().chain(hooks));
            }
        }
        self.found[region] = true;
        sites
    }

    fn line(&mut self, elf: &Elf, file: &str, line: u64) -> Vec<u64> {
        let by_file = elf.line_addresses(file, line);
        if by_file.len() > 1 {
            let paths: BTreeSet<_> = by_file.into_keys().collect();
            self.notes.insert(format!(
                "{file:?} could mean {}",
                Vec::from_iter(paths).join(", ")
            ));
            return Vec::new();
        }
        by_file.into_values().flatten().collect()
    }

    /// Accepts an address only if an instruction begins there. A breakpoint inside an instruction would
    /// change what the program does.
    fn address(&mut self, elf: &Elf, address: u64) -> Vec<u64> {
        let text = || {
            elf.section(".text")
                .map(|(addresses, _)| addresses)
                .filter(|text| text.contains(&address))
        };
        let start = elf
            .symbol_at(address)
            .map(|symbol| symbol.start)
            .or_else(|| Some(text()?.start));
        let before = start.map(|start| flow::instructions(elf, &(start..address)).last());
        if before.is_some_and(|last| {
            last.is_none_or(|last| !last.is_invalid() && last.next_ip() == address)
        }) {
            return vec![address];
        }
        self.notes.insert(format!(
            "no instruction of the program begins at {address:#x}; see `objdump -d`"
        ));
        Vec::new()
    }
}

fn is_named(raw: &str, name: &str) -> bool {
    raw == name || may_mean(raw, name) && source_name(raw).is_some_and(|full| full == name)
}

/// A quick test that spares most symbols from being demangled: mangling keeps identifiers as they are.
fn may_mean(raw: &str, name: &str) -> bool {
    let path = name.split('<').next().unwrap_or(name);
    let last = path
        .rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .next()
        .unwrap_or_default();
    name.contains("operator") || raw.contains(last)
}

/// The function that a symbol is a copy of, without template arguments. None for a part that is jumped to, not called.
fn source_name(raw: &str) -> Option<String> {
    if raw.contains(".cold") {
        return None;
    }
    let clones = [".constprop.", ".isra.", ".part.", ".llvm.", ".lto_priv."];
    let suffix_start = clones.iter().filter_map(|suffix| raw.find(suffix)).min();
    let name = demangle(&raw[..suffix_start.unwrap_or(raw.len())]);
    // Search backwards for the `<` that matches a final `>`.
    let mut depth = 0;
    let arguments = name.rfind(|c| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0
    });
    let end = arguments
        .filter(|&at| at > 0 && name.ends_with('>'))
        .unwrap_or(name.len());
    Some(name[..end].trim_end_matches("::").to_owned())
}
