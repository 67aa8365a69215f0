//! From source to addresses: where a function was inlined, and where a line begins.

use std::collections::HashMap;
use std::ops::Range;

use addr2line::gimli::{self, AttributeValue, DebuggingInformationEntry, UnitRef};

use super::elf::DwarfReader;

pub(super) type Dwarf = gimli::Dwarf<DwarfReader>;
type Entry = DebuggingInformationEntry<DwarfReader>;

pub struct InlinedCopy {
    /// The function's mangled name.
    pub name: &'static str,
    pub entry: u64,
    /// False if the compiler gave no entry, so that `entry` is merely the start of the first range.
    pub is_entry_stated: bool,
    pub ranges: Vec<Range<u64>>,
    /// The code of the function that it was inlined into.
    pub host: Vec<Range<u64>>,
}

pub(super) fn inlined_copies(
    dwarf: &Dwarf,
    is_wanted: &dyn Fn(&str) -> bool,
) -> gimli::Result<Vec<InlinedCopy>> {
    let mut copies = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(dwarf);
        let mut entries = unit.entries();
        let mut hosts = Vec::<(isize, Vec<Range<u64>>)>::new();
        while let Some(entry) = entries.next_dfs()? {
            hosts.retain(|(depth, _)| *depth < entry.depth());
            if entry.tag() == gimli::DW_TAG_subprogram {
                hosts.push((entry.depth(), ranges(unit, entry)?));
            } else if entry.tag() == gimli::DW_TAG_inlined_subroutine
                && let Some(name) = name(unit, entry, 0).filter(|name| is_wanted(name))
                && let ranges = ranges(unit, entry)?
                && let Some((first, (_, host))) = ranges.first().zip(hosts.last())
            {
                let stated = entry
                    .attr_value(gimli::DW_AT_entry_pc)
                    .and_then(|value| unit.attr_address(value).ok()?);
                copies.push(InlinedCopy {
                    name,
                    entry: stated.unwrap_or(first.start),
                    is_entry_stated: stated.is_some(),
                    ranges,
                    host: host.clone(),
                });
            }
        }
    }
    Ok(copies)
}

fn ranges(unit: UnitRef<DwarfReader>, entry: &Entry) -> gimli::Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    let mut stated = unit.die_ranges(entry)?;
    while let Some(range) = stated.next()? {
        if range.begin < range.end {
            ranges.push(range.begin..range.end);
        }
    }
    Ok(ranges)
}

/// The name of an inlined copy. A copy has no name of its own: it refers to the function's definition,
/// which may refer to a declaration. `hops` counts the references followed, since they may form a loop.
fn name(unit: UnitRef<DwarfReader>, entry: &Entry, hops: u32) -> Option<&'static str> {
    const MAX_HOPS: u32 = 8;
    let text = |attribute| {
        unit.attr_string(entry.attr_value(attribute)?)
            .ok()?
            .to_string()
            .ok()
    };
    let origin = entry
        .attr_value(gimli::DW_AT_abstract_origin)
        .or(entry.attr_value(gimli::DW_AT_specification));
    let origin = if hops < MAX_HOPS { origin } else { None };
    let inherited = || match origin? {
        AttributeValue::UnitRef(offset) => name(unit, &unit.entry(offset).ok()?, hops + 1),
        AttributeValue::DebugInfoRef(offset) => {
            let mut headers = unit.dwarf.units();
            let mut headers = std::iter::from_fn(|| headers.next().ok()?);
            let (offset, header) =
                headers.find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
            let other = unit.dwarf.unit(header).ok()?;
            name(
                other.unit_ref(unit.dwarf),
                &other.entry(offset).ok()?,
                hops + 1,
            )
        }
        _ => None,
    };
    text(gimli::DW_AT_linkage_name)
        .or_else(inherited)
        .or_else(|| text(gimli::DW_AT_name))
}

/// For each source file whose path ends in `file`, the addresses of the statements of `line`. If that
/// line has no code, the next line that has some is used.
pub(super) fn statements(
    dwarf: &Dwarf,
    file: &str,
    line: u64,
) -> gimli::Result<HashMap<String, Vec<u64>>> {
    let mut found = HashMap::<String, (u64, Vec<u64>)>::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let Some(program) = unit.line_program.clone() else {
            continue;
        };
        let mut rows = program.rows();
        let mut paths = HashMap::new();
        while let Some((header, row)) = rows.next_row()? {
            let Some(at) = row
                .line()
                .map(u64::from)
                .filter(|&at| at >= line && row.is_stmt() && !row.end_sequence())
            else {
                continue;
            };
            let path = paths.entry(row.file_index()).or_insert_with(|| {
                let entry = row.file(header)?;
                let text = |value| dwarf.attr_string(&unit, value).ok();
                let parts = [
                    unit.comp_dir,
                    entry.directory(header).and_then(text),
                    text(entry.path_name()),
                ];
                let path: std::path::PathBuf = parts
                    .iter()
                    .flatten()
                    .filter_map(|part| part.to_string().ok())
                    .collect();
                let path: std::path::PathBuf = path.components().collect();
                path.ends_with(file.trim_start_matches("./"))
                    .then(|| path.display().to_string())
            });
            let Some(path) = path else { continue };
            let (nearest, addresses) = found.entry(path.clone()).or_insert((at, Vec::new()));
            if at < *nearest {
                *nearest = at;
                *addresses = Vec::new();
            }
            if at == *nearest {
                addresses.push(row.address());
            }
        }
    }
    Ok(found
        .into_iter()
        .map(|(path, (_, addresses))| (path, addresses))
        .collect())
}
