//! What a process has mapped where, for whoever turns sampled addresses into names.

use std::ops::Range;

use rpds::RedBlackTreeMap;

/// One mapping, or what later mappings have left of it.
#[derive(Debug, Clone, PartialEq)]
struct Extent<File> {
    end: u64,
    file_offset: u64,
    file: File,
}

/// Extents by their first address.
///
/// A clone shares its tree with the original, and a change copies only the path to the changed entry. So a forked
/// child costs what it maps itself, however much its parent had mapped.
#[derive(Clone)]
pub struct AddressSpace<File>(RedBlackTreeMap<u64, Extent<File>>);

impl<File> Default for AddressSpace<File> {
    fn default() -> Self {
        Self(RedBlackTreeMap::new())
    }
}

/// Where an address lies.
pub struct Location<'a, File> {
    pub file: &'a File,
    /// Of the address.
    pub file_offset: u64,
    /// The first address of the extent that holds it.
    pub extent_start: u64,
}

impl<File: Clone> AddressSpace<File> {
    /// The new mapping replaces whatever it overlaps, as with `mmap`.
    pub fn map(&mut self, addresses: Range<u64>, file_offset: u64, file: File) {
        let Range { start, end } = addresses;
        if start >= end {
            return;
        }
        let overlapped: Vec<(u64, Extent<File>)> = self
            .0
            .range(..end)
            .rev()
            .take_while(|(_, old)| old.end > start)
            .map(|(&old_start, old)| (old_start, old.clone()))
            .collect();
        for (old_start, old) in overlapped {
            if old.end > end {
                let file_offset = old.file_offset.wrapping_add(end - old_start);
                self.0.insert_mut(end, Extent { file_offset, ..old.clone() });
            }
            if old_start < start {
                self.0.insert_mut(old_start, Extent { end: start, ..old });
            } else {
                self.0.remove_mut(&old_start);
            }
        }
        self.0.insert_mut(start, Extent { end, file_offset, file });
    }

    pub fn find(&self, address: u64) -> Option<Location<'_, File>> {
        let (&extent_start, extent) = self.0.range(..=address).next_back()?;
        let file_offset = extent.file_offset.wrapping_add(address - extent_start);
        (address < extent.end).then_some(Location { file: &extent.file, file_offset, extent_start })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ADDRESSES: usize = 64;

    proptest! {
        /// The twin keeps the file and the offset of every single address.
        #[test]
        fn each_fork_sees_what_was_mapped_before_it_and_nothing_later(
            mappings in prop::collection::vec((0..ADDRESSES, 0..ADDRESSES, 0..1000u64), 0..30),
        ) {
            let mut space = AddressSpace::default();
            let mut twin = [None; ADDRESSES];
            let mut forks = Vec::new();
            for (file, (start, end, file_offset)) in mappings.into_iter().enumerate() {
                space.map(start as u64..end as u64, file_offset, file);
                for (address, offset) in (start..end).zip(file_offset..) {
                    twin[address] = Some((file, offset));
                }
                forks.push((space.clone(), twin));
            }

            for (space, twin) in forks {
                for (address, expected) in (0..).zip(twin) {
                    prop_assert_eq!(space.find(address).map(|found| (*found.file, found.file_offset)), expected);
                }
            }
        }
    }
}
