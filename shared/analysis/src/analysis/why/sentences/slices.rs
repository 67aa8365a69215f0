//! The words for findings that slices and flows explain.

use super::{counted, name_of, quoted};
use crate::analysis::why::finding::Finding;
use crate::analysis::why::flows::facts::SliceFacts;
use crate::model::Catalog;
use crate::table::format_count;
use crate::time::format_duration;

impl Finding {
    pub(super) fn about_slices(&self, facts: &SliceFacts, catalog: &Catalog) -> String {
        let who = self.name(catalog);
        let cost = format_duration(self.cost_ns);
        match facts {
            SliceFacts::Outlier {
                name,
                count,
                median_ns,
                longest_ns,
            } => format!(
                "One {name} took {}, where the median of {} is {}.",
                format_duration(*longest_ns),
                format_count(*count),
                format_duration(*median_ns)
            ),
            SliceFacts::InSlice { name } => format!(
                "{who} spent {cost} of the path in {} (self time).",
                quoted(name)
            ),
            SliceFacts::InSmallSlices {
                names,
                largest,
                largest_ns,
            } => format!(
                "{who} spent {cost} of the path in slices of {} that are not listed by themselves; the largest is {}, with {}.",
                counted(*names, "name"),
                quoted(largest),
                format_duration(*largest_ns)
            ),
            SliceFacts::AwaitedFlows {
                name,
                count,
                sender,
            } => {
                let name = quoted(name);
                let sender = name_of(catalog, *sender);
                let flows = match count {
                    1 => format!("the flow {name} from {sender}"),
                    _ => format!(
                        "{} {name} (the slowest from {sender})",
                        counted(*count, "flow")
                    ),
                };
                format!(
                    "{cost} of the path passed between the sending of {flows} and the work that followed on {who}. The trace does not show why."
                )
            }
        }
    }
}
