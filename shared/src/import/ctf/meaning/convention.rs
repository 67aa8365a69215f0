//! Events whose names say that they begin and end something.

use rustc_hash::FxHashMap;

use super::super::decode::EventLayout;
use super::report::Report;
use crate::build::Builder;
use crate::model::StringId;

const SUFFIXES: [(&str, &str); 5] =
    [("entry", "exit"), ("enter", "exit"), ("begin", "end"), ("start", "stop"), ("start", "end")];

#[derive(Clone)]
pub enum Convention {
    Instant,
    Begin(StringId),
    End { name: StringId, repeated_fields: Vec<String> },
}

impl Convention {
    /// A name is half of a pair only if the metadata has the other half.
    pub fn of(class: &EventLayout, classes: &FxHashMap<&str, &EventLayout>, trace: &mut Builder) -> Self {
        let Some(at) = class.name.rfind(['_', '.', ':']).filter(|&at| at > 0) else { return Self::Instant };
        let (stem, suffix) = class.name.split_at(at + 1);
        let sibling = |suffix: &str| classes.get(format!("{stem}{suffix}").as_str());
        for (begin, end) in SUFFIXES {
            if suffix == begin && sibling(end).is_some() {
                return Self::Begin(trace.string(&stem[..at]));
            }
            if let Some(beginning) = sibling(begin).filter(|_| suffix == end) {
                let repeated_fields = beginning.payload.iter().map(|member| member.name.clone()).collect();
                return Self::End { name: trace.string(&stem[..at]), repeated_fields };
            }
        }
        Self::Instant
    }

    pub fn report(&self, report: &mut Report) {
        match self {
            Self::Instant => report.instant(),
            Self::Begin(name) => report.begin(*name),
            Self::End { name, repeated_fields } => report.end(*name, repeated_fields),
        }
    }
}
