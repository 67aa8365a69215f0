//! Columns of integers, each packed at the fewest bytes that hold its largest value, a byte plane at a time.
//!
//! The high planes are mostly zeros, which the block's compression removes. Unlike varints, planes need no branch
//! for a value, so both directions vectorise.
//!
//! For example, the column `1000, 261, 5, 7` is stored as its first value 1000, the least of the others 5, and what is
//! left of those: `256, 0, 2`. That needs two planes, the low bytes `0 0 2` and then the high bytes `1 0 0`.

use super::varint::{self, Decoder};

/// Far above what is written; it bounds what a damaged count can allocate.
const MAX_ENTRIES: u64 = 1 << 20;
/// Set in a column's first byte if it holds the differences between its values. The rest of that byte counts planes.
const IS_DELTA: u8 = 0x10;
/// How many values of a column are looked at to choose between storing values and storing differences.
const VALUES_JUDGED: usize = 256;

pub(super) struct ColumnWriter<'a> {
    out: &'a mut Vec<u8>,
    values: Vec<u64>,
}

impl<'a> ColumnWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>, entries: usize) -> Self {
        varint::put(out, entries as u64);
        Self {
            out,
            values: Vec::with_capacity(entries),
        }
    }

    pub fn put(&mut self, values: impl Iterator<Item = i64>) {
        self.values.clear();
        self.values.extend(values.map(|value| value as u64));
        self.write(0);
    }

    /// For a column whose neighbours may be close to each other, as a counter's are.
    pub fn put_smooth(&mut self, values: impl Iterator<Item = i64> + Clone) {
        let deltas = values.clone().scan(0i64, |last, value| {
            let delta = value.wrapping_sub(*last);
            *last = value;
            Some(delta)
        });
        let bits = |value: i64| 64 - varint::zigzag(value).leading_zeros();
        let delta_bits: u32 = deltas.clone().take(VALUES_JUDGED).map(bits).sum();
        let value_bits: u32 = values.clone().take(VALUES_JUDGED).map(bits).sum();
        // Differences are used only if they save more than a third.
        if delta_bits * 3 >= value_bits * 2 {
            self.put(values);
            return;
        }
        self.values.clear();
        self.values.extend(deltas.map(|delta| delta as u64));
        self.write(IS_DELTA);
    }

    fn write(&mut self, mode: u8) {
        let first = self.values.first().map_or(0, |&first| first as i64);
        let rest = self.values.get_mut(1..).unwrap_or_default();
        let base = rest.iter().map(|&value| value as i64).min().unwrap_or(0);
        let mut all_bits = 0;
        for value in rest.iter_mut() {
            *value = value.wrapping_sub(base as u64);
            all_bits |= *value;
        }
        let planes = (64 - all_bits.leading_zeros()).div_ceil(8);
        self.out.push(mode | planes as u8);
        // The first value stands apart, since that of a time column is absolute and the others are gaps.
        varint::put_signed(self.out, first);
        if !rest.is_empty() {
            varint::put_signed(self.out, base);
        }
        for plane in 0..planes {
            self.out
                .extend(rest.iter().map(|value| (value >> (8 * plane)) as u8));
        }
    }
}

pub(super) struct ColumnReader<'a> {
    bytes: Decoder<'a>,
    values: Vec<i64>,
}

impl<'a> ColumnReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mut bytes = Decoder::new(bytes);
        let entries = bytes.unsigned().filter(|&entries| entries <= MAX_ENTRIES)?;
        Some(Self {
            bytes,
            values: vec![0; entries as usize],
        })
    }

    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// What follows the columns that were read.
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.rest()
    }

    /// Reads the next column into one field of each item.
    #[inline]
    pub fn fill<T>(&mut self, items: &mut [T], mut set: impl FnMut(&mut T, i64)) -> Option<()> {
        for (item, &value) in items.iter_mut().zip(self.column()?) {
            set(item, value);
        }
        Some(())
    }

    pub fn column(&mut self) -> Option<&[i64]> {
        let mode = self.bytes.byte()?;
        let planes = mode & !IS_DELTA;
        if planes > 8 {
            return None;
        }
        let first = self.bytes.signed()?;
        if let Some((head, rest)) = self.values.split_first_mut() {
            *head = first;
            if !rest.is_empty() {
                rest.fill(self.bytes.signed()?);
            }
            for plane in 0..planes {
                let bytes = self.bytes.take(rest.len())?;
                for (value, &byte) in rest.iter_mut().zip(bytes) {
                    *value = value.wrapping_add(i64::from(byte) << (8 * plane));
                }
            }
        }
        if mode & IS_DELTA != 0 {
            let mut sum = 0i64;
            for value in &mut self.values {
                sum = sum.wrapping_add(*value);
                *value = sum;
            }
        }
        Some(&self.values)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_column_reads_back(values in prop::collection::vec((any::<i64>(), 0..64u32), 0..50), level: i64) {
            let values: Vec<i64> = values.into_iter().map(|(value, shift)| value >> shift).collect();
            let smooth: Vec<i64> = values.iter().map(|value| level.wrapping_add(value % 100)).collect();
            let mut bytes = Vec::new();
            let mut writer = ColumnWriter::new(&mut bytes, values.len());
            writer.put(values.iter().copied());
            writer.put_smooth(smooth.iter().copied());

            let mut reader = ColumnReader::new(&bytes).unwrap();
            prop_assert_eq!(reader.column().unwrap(), values);
            prop_assert_eq!(reader.column().unwrap(), smooth);
            prop_assert!(reader.rest().is_empty());
        }
    }
}
