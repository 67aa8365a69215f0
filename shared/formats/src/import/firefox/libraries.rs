//! The programs and shared libraries that a profile lists.

use std::ops::Range;

use super::value::Json;
use crate::build::Builder;
use crate::import::json::file_name;
use crate::model::StringId;
use crate::sorting::Sorting;

pub struct Library {
    pub name: StringId,
    pub path: StringId,
    /// The id of its debug information, in upper case.
    pub breakpad_id: StringId,
    /// On Linux, its build id. It is empty if it is not known.
    pub code_id: StringId,
    /// Where it was mapped. The processed format does not say, and has relative addresses instead.
    addresses: Range<u64>,
    /// The address to which others are relative.
    base: u64,
}

#[derive(Default)]
pub struct Libraries {
    all: Vec<Library>,
    /// Indices into `all`, in the order of their addresses.
    by_address: Vec<usize>,
}

impl Libraries {
    pub fn of(list: &Json, trace: &mut Builder) -> Self {
        // In version 3 of the Gecko format, the list is JSON within a string.
        let embedded = list.text().and_then(|text| serde_json::from_str(text).ok());
        let mut all = Vec::new();
        for entry in embedded.as_ref().unwrap_or(list).items() {
            let text = |key| entry.get(key).text().unwrap_or_default();
            let address = |key| entry.get(key).int().unwrap_or(0) as u64;
            all.push(Library {
                name: trace.string(file_name(text("name"))),
                path: trace.string(text("path")),
                breakpad_id: trace.string(text("breakpadId")),
                code_id: trace.string(text("codeId")),
                addresses: address("start")..address("end"),
                base: address("start").saturating_sub(address("offset")),
            });
        }
        let mut by_address: Vec<usize> = (0..all.len()).collect();
        by_address.order_by_key(|&index| all[index].addresses.start);
        Self { all, by_address }
    }

    pub fn get(&self, index: &Json) -> Option<&Library> {
        self.all.get(index.index()?)
    }

    /// The library that holds an address, and the address relative to that library.
    pub fn locate(&self, address: u64) -> Option<(&Library, u64)> {
        let starts_before = |&index: &usize| self.all[index].addresses.start <= address;
        let last = self
            .by_address
            .partition_point(starts_before)
            .checked_sub(1)?;
        let library = &self.all[self.by_address[last]];
        let is_inside = library.addresses.contains(&address);
        is_inside.then(|| (library, address - library.base))
    }
}
