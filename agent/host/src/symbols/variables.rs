//! From addresses to the names of static variables.

use std::collections::HashMap;

use super::elf::Elf;
use super::mapping::Mapping;
use super::table::{SymbolTable, demangle};

/// A file, and its variables once an address has fallen into its data.
struct File {
    elf: Elf,
    variables: Option<SymbolTable>,
}

/// The files that have been opened, by path and inode. `None` for one that could not be read.
#[derive(Default)]
pub struct Variables(HashMap<(String, u64), Option<File>>);

impl Variables {
    /// The variable at an address of process `pid`, such as `cache_lock` or `state+0x28`. `code` is the code that it has mapped.
    pub fn name(&mut self, pid: u32, code: &[Mapping], address: u64) -> Option<String> {
        // A file's data follows its code. The data's own mapping would not do, since most of `.bss` is anonymous memory.
        let mapping = code
            .iter()
            .filter(|mapping| mapping.is_file() && mapping.start <= address)
            .max_by_key(|mapping| mapping.start)?;
        let open = || {
            let elf = mapping.open(pid)?;
            let variables = None;
            Some(File { elf, variables })
        };
        let key = (mapping.path.clone(), mapping.inode);
        let file = self.0.entry(key).or_insert_with(open).as_mut()?;
        let stated = address.wrapping_sub(file.elf.load_bias(mapping)?);
        if !file.elf.is_loaded(stated) {
            return None;
        }
        let variables = file.variables.get_or_insert_with(|| file.elf.variables());
        let symbol = variables.at(stated)?;
        let name = demangle(&symbol.name);
        Some(match stated - symbol.start {
            0 => name.into_owned(),
            offset => format!("{name}+{offset:#x}"),
        })
    }
}
