//! Real recordings, cut and corrupted.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Result;
use crate::import::{self, Options};
use crate::source::Input;

fn recording(name: &str) -> Vec<u8> {
    let bytes = std::fs::read(format!(
        "{}/../../tests/fixtures/kernel/{name}.zst",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    Input::from_bytes(name, bytes)
        .unwrapped()
        .unwrap()
        .read_all(1 << 24)
        .unwrap()
}

/// The time, CPU and name of each event, and whether there was a warning.
fn events(bytes: &[u8]) -> Result<(Vec<String>, bool)> {
    let mut stream = import::events(vec![Input::from_bytes("input", bytes)], &Options::default())?;
    let mut events = Vec::new();
    while stream.advance()? {
        let event = stream.event();
        events.push(format!("{:?} {:?} {}", event.ts_ns, event.cpu, event.name));
    }
    Ok((events, !stream.take_warnings().is_empty()))
}

const NAMES: [&str; 8] = [
    "system.dat",
    "system-v6.dat",
    "system.txt",
    "task.data",
    "task.txt",
    "all.data",
    "pipe.data",
    "pipe.txt",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_cut_file_gives_only_events_of_the_whole_and_says_so(
        name in prop::sample::select(&["system-v6.dat", "system.txt", "task.txt", "pipe.data"]),
        missing in 1..12_000usize,
    ) {
        let whole = recording(name);
        let kept = &whole[..whole.len() - missing];
        let ((all, _), (some, has_warned)) = (events(&whole).unwrap(), events(kept).unwrap());
        let known: HashSet<_> = all.iter().collect();
        prop_assert!(some.len() > all.len() / 3 && some.iter().all(|event| known.contains(event)));
        // Text and piped records do not show a cut that falls between two of them.
        prop_assert!(has_warned || kept.ends_with(b"\n") || name == "pipe.data" && missing % 8 == 0);
    }

    #[test]
    fn no_damage_panics(
        name in prop::sample::select(&NAMES),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..60),
        cut in any::<Option<prop::sample::Index>>(),
    ) {
        let mut bytes = recording(name);
        for (at, byte) in &changes {
            *at.get_mut(&mut bytes) = *byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        if let Err(error) = import::load(vec![Input::from_bytes(name, bytes)], &Options::default()) {
            prop_assert!(error.to_string().starts_with(name), "{error}");
        }
    }
}
