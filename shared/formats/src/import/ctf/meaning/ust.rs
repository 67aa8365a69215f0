//! LTTng-UST's own helpers: function entry and exit, and the libc wrapper.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::report::Report;
use crate::model::{Owner, StringId};

#[derive(Clone, Copy)]
pub enum UstEvent {
    FunctionEntry,
    FunctionExit,
    /// A program or library is mapped.
    Module,
    Allocate,
    Free,
}

impl UstEvent {
    pub fn named(name: &str) -> Option<Self> {
        let (provider, event) = name.split_once(':')?;
        Some(
            match (provider.strip_prefix("lttng_").unwrap_or(provider), event) {
                ("ust_cyg_profile" | "ust_cyg_profile_fast", "func_entry") => Self::FunctionEntry,
                ("ust_cyg_profile" | "ust_cyg_profile_fast", "func_exit") => Self::FunctionExit,
                ("ust_statedump", "bin_info")
                | ("ust_dl", "dlopen" | "dlmopen")
                | ("ust_lib", "load") => Self::Module,
                ("ust_libc", "malloc" | "calloc" | "realloc" | "memalign" | "posix_memalign") => {
                    Self::Allocate
                }
                ("ust_libc", "free") => Self::Free,
                _ => return None,
            },
        )
    }
}

struct Module {
    file_name: String,
    end: u64,
    /// What to subtract from an address to get the one that `addr2line` wants.
    bias: u64,
}

#[derive(Default)]
struct AddressSpace {
    modules: BTreeMap<u64, Module>,
    names: FxHashMap<u64, StringId>,
}

#[derive(Default)]
pub struct Ust {
    spaces: FxHashMap<Option<i64>, AddressSpace>,
    open_functions: FxHashMap<Owner, Vec<StringId>>,
}

impl Ust {
    pub fn report(&mut self, kind: UstEvent, report: &mut Report) {
        match kind {
            UstEvent::FunctionEntry => {
                let name = self
                    .place(report.int("addr"), report)
                    .unwrap_or(report.label.name);
                self.open_functions
                    .entry(report.owner)
                    .or_default()
                    .push(name);
                report.begin(name);
            }
            UstEvent::FunctionExit => {
                // The fast tracer's exit has no address.
                let name = self
                    .place(report.int("addr"), report)
                    .unwrap_or(StringId::EMPTY);
                self.open_functions
                    .get_mut(&report.owner)
                    .and_then(Vec::pop);
                report.end_bare(name);
            }
            UstEvent::Module => {
                self.add_module(report);
                report.instant();
            }
            UstEvent::Allocate => self.allocate(report),
            UstEvent::Free => free(report, "ptr"),
        }
    }

    fn add_module(&mut self, report: &Report) -> Option<()> {
        let base = report.int("baddr")? as u64;
        let path = report.event.fields.text("path")?;
        let module = Module {
            file_name: path.rsplit('/').next()?.to_owned(),
            end: base.saturating_add(report.int("memsz")? as u64),
            bias: if report.int("is_pic") == Some(0) {
                0
            } else {
                base
            },
        };
        let space = self.spaces.entry(report.event.pid).or_default();
        space.modules.insert(base, module);
        // `clear` would take time in proportion to the largest size that the map ever had.
        space.names = FxHashMap::default();
        Some(())
    }

    /// Names a code address as `module+0xOFFSET`, which is the same in every run. An address outside
    /// all known modules is named by its number.
    fn place(&mut self, address: Option<i64>, report: &mut Report) -> Option<StringId> {
        let address = address? as u64;
        let space = self.spaces.entry(report.event.pid).or_default();
        let name = space.names.entry(address).or_insert_with(|| {
            let name = match space.modules.range(..=address).next_back() {
                Some((_, module)) if address < module.end => {
                    format!("{}+{:#x}", module.file_name, address - module.bias)
                }
                _ => format!("{address:#x}"),
            };
            report.trace.string(&name)
        });
        Some(*name)
    }

    fn allocate(&mut self, report: &mut Report) {
        let bytes = (report.int("size").unwrap_or(0) as u64)
            .saturating_mul(report.int("nmemb").unwrap_or(1) as u64);
        let address = report.int("ptr").or(report.int("out_ptr")).unwrap_or(0) as u64;
        let has_failed = address == 0 || report.int("result").is_some_and(|result| result != 0);
        // A `realloc` that fails keeps the old block, but a `realloc` to 0 bytes frees it.
        if !has_failed || bytes == 0 {
            free(report, "in_ptr");
        }
        if has_failed {
            report.instant();
            return;
        }
        let site = self.place(report.event.context.int("ip"), report);
        let site = site.or_else(|| self.open_functions.get(&report.owner)?.last().copied());
        let heap = heap(report);
        report.trace.allocate(
            heap,
            report.ts_ns,
            site.unwrap_or(report.label.name),
            address,
            bytes,
        );
    }
}

fn heap(report: &mut Report) -> Owner {
    report.event.pid.map_or(Owner::Global, |pid| {
        Owner::Process(report.trace.process(pid))
    })
}

fn free(report: &mut Report, field: &str) {
    if let Some(address) = report.int(field).filter(|&address| address != 0) {
        let heap = heap(report);
        report.trace.free(heap, report.ts_ns, address as u64);
    }
}
