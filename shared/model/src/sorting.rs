//! Stable sorts that share one copy of the code. Each use of the standard ones adds about 7 kB to the viewer, so those
//! are kept for rows and records.

use std::cmp::Ordering;

pub trait Sorting<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// Works each key out once.
    fn order_by_key<Key: Ord>(&mut self, key: impl FnMut(&T) -> Key);

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }
}

impl<T> Sorting<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = swaps_that_sort(self.len(), &mut |left, right| {
            compare(&self[left], &self[right])
        });
        for (left, right) in swaps {
            self.swap(left, right);
        }
    }

    fn order_by_key<Key: Ord>(&mut self, key: impl FnMut(&T) -> Key) {
        let keys: Vec<Key> = self.iter().map(key).collect();
        let swaps = swaps_that_sort(self.len(), &mut |left, right| keys[left].cmp(&keys[right]));
        for (left, right) in swaps {
            self.swap(left, right);
        }
    }
}

/// Sorts the indices `0..length`, and gives the swaps that put the items in that order. It is the only part that calls
/// the standard sort, and it is not generic.
///
/// For example, `c a b` sorts to the indices `1 2 0`. That is one cycle, which the swaps `(0, 1)` and `(1, 2)` undo.
#[inline(never)]
fn swaps_that_sort(
    length: usize,
    compare: &mut dyn FnMut(usize, usize) -> Ordering,
) -> Vec<(usize, usize)> {
    let mut sources = Vec::from_iter(0..length);
    let mut swaps = Vec::new();
    sources.sort_by(|&left, &right| compare(left, right));
    for start in 0..length {
        let mut at = start;
        while sources[at] != start {
            let from = std::mem::replace(&mut sources[at], at);
            swaps.push((at, from));
            at = from;
        }
        sources[at] = at;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_orders_as_the_standard_stable_sort_does(mut items in prop::collection::vec((0..9u8, any::<u8>()), 0..60)) {
            let (mut by_key, mut compared) = (items.clone(), items.clone());
            by_key.order_by_key(|item| item.0);
            compared.order_by(|left, right| left.0.cmp(&right.0));
            items.sort_by_key(|item| item.0);
            prop_assert_eq!([by_key, compared], [items.clone(), items]);
        }
    }
}
