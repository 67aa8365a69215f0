//! The words for the findings of a profile.

use super::{counted, hot, optional};
use crate::analysis::why::profile::{ProfileFacts, ProfileNote, Quantity, Spent};
use crate::table::{Cell, Unit};
use crate::time::format_duration;

impl ProfileFacts {
    /// `thread` names the finding's task.
    pub(super) fn sentence(&self, thread: &str) -> String {
        let amount = self.amount_in_words();
        let owner = if self.is_beside_path {
            Some(thread)
        } else {
            self.process.as_deref()
        };
        let whose = optional(owner, |process| format!(" of {process}"));
        let function = match &self.spent {
            Spent::InFunction(function) => function,
            Spent::InCollector => return format!("The garbage collector{whose} {amount}."),
            Spent::InUnnamedCode { module } => {
                let module = module
                    .as_ref()
                    .filter(|&module| Some(module) != self.process.as_ref());
                let module = optional(module, |module| format!(" in {module}"));
                return format!("Code without function names{module}{whose} {amount}.");
            }
            Spent::InInterpreter => {
                return format!(
                    "Interpreted code{whose} {amount}. These stacks do not name its functions."
                );
            }
            Spent::Widely => {
                let who = self.process.as_deref().unwrap_or("The program");
                return format!("{who} {amount}, with no one function that explains much of it.");
            }
        };
        let process = optional(owner, |process| format!("In {process}, "));
        let comma = if function.caller.is_some() { "," } else { "" };
        let few = optional(function.few_samples, |samples| {
            format!(", going by only {}", counted(samples, "sample"))
        });
        let callees = optional(hot::largest_callees(function), |callees| {
            format!(" That includes {callees}.")
        });
        let path = optional(hot::call_path(function), |path| format!(" Path: {path}."));
        format!(
            "{process}{}{comma} {amount}{few}.{callees}{path}",
            hot::with_place(function)
        )
    }

    /// As in `ran for about 1.20 s`.
    fn amount_in_words(&self) -> String {
        let time = self.cost_ns.map(format_duration);
        let number = |unit| Cell::from(self.weight.round() as i64).for_people(unit);
        let percent = format!("{:.0}%", self.share * 100.0);
        match (&self.quantity, time) {
            (Quantity::CpuTime, Some(time)) => format!("ran on a CPU for about {time}"),
            (Quantity::Contention, Some(time)) => {
                format!(
                    "accounts for {time} of waiting for locks or channels, summed over all waiters"
                )
            }
            (_, Some(time)) => format!("took about {time}"),
            (Quantity::CpuTime, None) => format!("has {percent} of the CPU's work"),
            (Quantity::Time, None) => format!("has {percent} of the samples"),
            (Quantity::Contention, None) => {
                format!("accounts for {percent} of the waiting for locks or channels")
            }
            (Quantity::BytesInUse, None) => {
                format!("allocated {} that is still in use", number(Unit::Bytes))
            }
            (Quantity::Bytes, None) => format!("allocated {}", number(Unit::Bytes)),
            (Quantity::Objects(event) | Quantity::Other(event), None) => {
                format!("accounts for {percent} of \"{event}\"")
            }
        }
    }
}

impl ProfileNote {
    pub(super) fn sentence(&self) -> String {
        match self {
            Self::OnlySamples => "This is a profile, so it has no critical path. Functions are ranked by their share of it, with what they call.".into(),
            Self::MayBeWaiting => "The profile does not say whether a sampled thread was running or waiting.".into(),
            Self::IncludesWaits => "Threads were sampled while they waited too. The kind \"wall\" is time whose stacks do not show whether it was running or waiting.".into(),
            Self::BesideSlices => "The functions come from the trace's samples. Their time may be in the findings about slices too.".into(),
            Self::Idle { percent } => format!("{percent}% of the samples are of threads that were idle. The shares leave them out."),
            Self::InEngine { percent } => format!("{percent}% is in \"(program)\", which is the JavaScript engine's or its host's own code, and has no stack."),
            Self::TooFewSamples => "There are too few samples to tell where the time went.".into(),
        }
    }
}
