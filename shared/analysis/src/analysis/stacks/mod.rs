//! Where stacks spend their weight: a table by function, and the call tree behind a flame graph.

mod changes;
mod paths;
mod table;
#[cfg(test)]
mod tests;
mod tree;

pub use changes::TreeChanges;
#[doc(hidden)]
pub use paths::Paths;
use serde::{Deserialize, Serialize};
pub use table::{ANALYSIS, FunctionWeight, FunctionWeights, by_function};
pub use tree::{CallNode, CallTree, Direction, Function, TreeRequest, call_tree};

use crate::model::{Catalog, TrackKind};
use crate::table::Unit;

/// What a stack weighs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    /// Samples of one event. Those of different events are never added up.
    Samples(String),
    /// The time for which tasks stayed off the CPU.
    OffCpu,
    /// The time in nested slices, whose names stand for functions.
    Slices,
}

impl Measure {
    /// The measures that a trace has. The one that a user most likely wants comes first.
    pub fn all_in(catalog: &Catalog) -> Vec<Self> {
        let mut measures = Vec::new();
        for (_, track) in catalog.tracks_of_kind(TrackKind::Samples) {
            if !measures
                .iter()
                .any(|known| matches!(known, Self::Samples(event) if *event == track.name))
            {
                measures.push(Self::Samples(track.name.clone()));
            }
        }
        if catalog.has(TrackKind::OffCpuSamples) {
            measures.push(Self::OffCpu);
        }
        let has_slices = catalog
            .tracks
            .iter()
            .any(|track| track.kind.holds_slices() && catalog.is_timed(track));
        if has_slices {
            measures.push(Self::Slices);
        }
        measures
    }

    /// The name in a menu, which is also the value of `--of`.
    pub fn name(&self) -> &str {
        match self {
            Self::Samples(event) if event.is_empty() => "samples",
            Self::Samples(event) => event,
            Self::OffCpu => "off-cpu",
            Self::Slices => "slices",
        }
    }

    #[doc(hidden)]
    pub fn unit_in(&self, catalog: &Catalog) -> Unit {
        let Self::Samples(event) = self else {
            return Unit::Duration;
        };
        let units = catalog
            .tracks_of_kind(TrackKind::Samples)
            .filter(|(_, track)| track.name == *event);
        units
            .map(|(_, track)| track.unit)
            .find(|unit| matches!(unit, Unit::Duration | Unit::Bytes))
            .unwrap_or(Unit::Count)
    }
}
