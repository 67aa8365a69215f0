//! The copy of `/proc/kallsyms` in a trace.dat. It is most of the file and few events need it, so it is read late.

use std::cell::LazyCell;

use crate::import::tracepoint::hex;
use crate::sorting::Sorting;

type Table = Vec<(u64, Box<str>)>;

pub(super) struct Symbols(LazyCell<Table, Box<dyn FnOnce() -> Table>>);

impl Symbols {
    pub fn new(kallsyms: impl FnOnce() -> String + 'static) -> Self {
        Self(LazyCell::new(Box::new(|| {
            let symbol = |line: &str| {
                let mut words = line.split_ascii_whitespace();
                let address = hex(words.next()?)?;
                let kind = words.next()?;
                let name = words.next()?;
                // Hidden addresses are all 0, and Arm marks code and data with symbols that start with `$`.
                (address != 0 && kind != "A" && !name.starts_with('$'))
                    .then(|| (address, name.into()))
            };
            let mut table: Table = kallsyms().lines().filter_map(symbol).collect();
            table.order_by_key(|&(address, _)| address);
            table
        })))
    }

    /// The function that holds the address. Nothing tells where the last function ends, so it matches
    /// only at its start.
    pub fn name(&self, address: u64) -> Option<&str> {
        let after = self.0.partition_point(|&(start, _)| start <= address);
        let (start, name) = self.0.get(after.checked_sub(1)?)?;
        (after < self.0.len() || *start == address).then_some(name)
    }
}
