//! Settles what holds for all the tracks of one sampled event.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::model::{Track, TrackKind};

struct Sampled {
    /// The index of its first track.
    first: usize,
    samples: u64,
    is_weighted: bool,
    is_main: bool,
}

/// An event is weighted if any of its tracks is. The main event is the one that the importer chose, or else the one
/// with the most samples. Weights cannot decide that, since those of different events have different units.
pub(super) fn describe_events(tracks: &mut [Track]) {
    let mut events = FxHashMap::<String, Sampled>::default();
    for (index, track) in tracks.iter().enumerate() {
        if track.kind != TrackKind::Samples {
            continue;
        }
        let event = events.entry(track.name.clone()).or_insert(Sampled {
            first: index,
            samples: 0,
            is_weighted: false,
            is_main: false,
        });
        event.samples = event.samples.saturating_add(track.count);
        event.is_weighted |= track.is_weighted;
        event.is_main |= track.is_main_event;
    }

    let rank = |event: &&mut Sampled| (event.is_main, event.samples, Reverse(event.first));
    if let Some(main) = events.values_mut().max_by_key(rank) {
        main.is_main = true;
    }

    for track in tracks {
        if track.kind == TrackKind::Samples
            && let Some(event) = events.get(&track.name)
        {
            track.is_weighted = event.is_weighted;
            track.is_main_event = event.is_main;
        }
    }
}
