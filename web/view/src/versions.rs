//! Tells a hosted file that has changed from one that only got a new `ETag`.
//!
//! Some hosts, such as GitHub Pages, give every file a new `ETag` and date at each deploy. So a new version proves
//! nothing, and the bytes must decide. A hash is kept of every range that was read. When the host names another version,
//! those ranges are fetched again. If all are the same, everything that the viewer knows is also true of the new
//! version, just as if it had opened that one, and it can go on without mixing two files.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// Ranges with a gap up to this size between them are fetched again as one, which takes less time than a round trip.
const BRIDGED_BYTES: u64 = 128 << 10;
/// Ranges are joined only up to this size.
const MAX_JOINED_BYTES: u64 = 4 << 20;

/// A range of a file, and the `ETag` or date that came with it.
pub struct Fetched {
    pub version: Option<String>,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The range belongs with all that was read before.
    Same,
    Changed,
    /// The host answers with several versions, as it may during a deploy. Asking again later may help.
    Unsettled,
}

pub struct Versions {
    /// The version of which all that was read is true.
    accepted: String,
    /// The last version that was found to differ, so that it is not fetched again at each attempt.
    refused: Option<String>,
    /// The hash of each range that was read, by its start and end.
    hashes: BTreeMap<(u64, u64), u64>,
}

impl Versions {
    pub fn new(first: String) -> Self {
        Self {
            accepted: first,
            refused: None,
            hashes: BTreeMap::new(),
        }
    }

    /// Decides whether the range at `offset` may be used. If its version is new, `fetch` is asked for what was read
    /// before, and must give exactly the range that it is asked for.
    pub fn admit<E>(
        &mut self,
        offset: u64,
        fetched: &Fetched,
        fetch: impl FnMut(Range<u64>) -> Result<Fetched, E>,
    ) -> Result<Verdict, E> {
        let Some(version) = &fetched.version else {
            return Ok(Verdict::Changed);
        };
        if self.refused.as_ref() == Some(version) {
            return Ok(Verdict::Changed);
        }
        if *version != self.accepted {
            match self.compare_with(version, fetch)? {
                Verdict::Same => self.accepted.clone_from(version),
                Verdict::Changed => {
                    self.refused = Some(version.clone());
                    return Ok(Verdict::Changed);
                }
                Verdict::Unsettled => return Ok(Verdict::Unsettled),
            }
        }
        let end = offset + fetched.bytes.len() as u64;
        self.hashes.insert((offset, end), hash(&fetched.bytes));
        Ok(Verdict::Same)
    }

    fn compare_with<E>(
        &self,
        version: &str,
        mut fetch: impl FnMut(Range<u64>) -> Result<Fetched, E>,
    ) -> Result<Verdict, E> {
        let mut unchecked = self.hashes.iter().peekable();
        for request in self.requests() {
            let fetched = fetch(request.clone())?;
            if fetched.version.as_deref() != Some(version) {
                return Ok(Verdict::Unsettled);
            }
            while let Some((&(start, end), &expected)) =
                unchecked.next_if(|&(&(_, end), _)| end <= request.end)
            {
                let within = (start - request.start) as usize..(end - request.start) as usize;
                if fetched.bytes.get(within).map(hash) != Some(expected) {
                    return Ok(Verdict::Changed);
                }
            }
        }
        Ok(Verdict::Same)
    }

    /// Ranges in rising order, such that each range that was read lies whole in one of them.
    fn requests(&self) -> Vec<Range<u64>> {
        let mut requests = Vec::<Range<u64>>::new();
        for &(start, end) in self.hashes.keys() {
            match requests.last_mut() {
                Some(last) if end <= last.end => {}
                Some(last)
                    if start <= last.end + BRIDGED_BYTES
                        && end - last.start <= MAX_JOINED_BYTES =>
                {
                    last.end = end;
                }
                _ => requests.push(start..end),
            }
        }
        requests
    }
}

/// A CRC would not do. Each block of a `.twl` file ends in its own, which gives all blocks of one length the same CRC.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const MIB: u64 = 1 << 20;
    /// They overlap, nest, lie close together and lie far apart.
    const READ: [Range<u64>; 6] = [
        0..100,
        50..200,
        60..70,
        5000..6000,
        2 * MIB..2 * MIB + 10,
        3 * MIB - 10..3 * MIB,
    ];
    const NEXT: Range<u64> = MIB..MIB + 10;

    struct Host {
        version: &'static str,
        file: Vec<u8>,
        requests: Cell<usize>,
    }

    impl Host {
        fn new(version: &'static str) -> Self {
            Self {
                version,
                file: (0..=250).collect::<Vec<u8>>().repeat(13_000),
                requests: Cell::new(0),
            }
        }

        fn get(&self, range: Range<u64>) -> Fetched {
            self.requests.update(|count| count + 1);
            Fetched {
                version: Some(self.version.to_owned()),
                bytes: self.file[range.start as usize..range.end as usize].to_vec(),
            }
        }

        fn read(&self, versions: &mut Versions, range: Range<u64>) -> Verdict {
            let fetch = |again| Ok::<_, ()>(self.get(again));
            versions
                .admit(range.start, &self.get(range), fetch)
                .unwrap()
        }
    }

    fn opened() -> Versions {
        let host = Host::new("first");
        let mut versions = Versions::new("first".to_owned());
        for range in READ {
            assert_eq!(host.read(&mut versions, range), Verdict::Same);
        }
        assert_eq!(host.requests.get(), READ.len());
        versions
    }

    #[test]
    fn the_same_bytes_under_a_new_version_are_compared_once() {
        let mut versions = opened();
        let host = Host::new("second");

        assert_eq!(host.read(&mut versions, NEXT), Verdict::Same);
        assert_eq!(host.read(&mut versions, NEXT), Verdict::Same);
        // The first four ranges are fetched again as one.
        assert_eq!(host.requests.get(), 2 + 3);
    }

    #[test]
    fn a_change_at_either_end_of_any_range_that_was_read_is_found() {
        for offset in READ.iter().flat_map(|range| [range.start, range.end - 1]) {
            let mut versions = opened();
            let mut host = Host::new("second");
            host.file[offset as usize] ^= 1;

            assert_eq!(host.read(&mut versions, NEXT), Verdict::Changed);
            host.requests.set(0);
            assert_eq!(host.read(&mut versions, NEXT), Verdict::Changed);
            assert_eq!(host.requests.get(), 1);
            assert_eq!(
                Host::new("restored").read(&mut versions, NEXT),
                Verdict::Same
            );
        }
    }

    #[test]
    fn an_earlier_version_must_agree_with_what_was_read_since() {
        let mut versions = opened();
        let mut second = Host::new("second");
        second.file[NEXT.start as usize] ^= 1;

        assert_eq!(second.read(&mut versions, NEXT), Verdict::Same);
        assert_eq!(
            Host::new("first").read(&mut versions, 0..1),
            Verdict::Changed
        );
    }

    #[test]
    fn one_version_does_not_vouch_for_another() {
        let mut versions = opened();
        let stale_cache = Host::new("first");

        let fetch = |again| Ok::<_, ()>(stale_cache.get(again));
        let verdict = versions.admit(NEXT.start, &Host::new("second").get(NEXT), fetch);
        assert_eq!(verdict, Ok(Verdict::Unsettled));
    }
}
