//! The words for findings that slices and flows explain.

use super::threads::thread_name;
use super::{counted, optional, quoted};
use crate::analysis::why::finding::Finding;
use crate::analysis::why::flows::facts::{
    Activity, Difference, InnerDifference, Label, Outlier, SliceFacts, SliceTime,
};
use crate::model::{Catalog, State};
use crate::table::format_count;
use crate::time::format_duration;

/// An argument is cut to about this length. The column `object` has all of it.
const MAX_ARGUMENT_CHARS: usize = 48;
/// Of a path that is too long, no more than this is kept, or else its last part.
const PATH_END_CHARS: usize = 28;

impl Finding {
    pub(super) fn about_slices(&self, facts: &SliceFacts, catalog: &Catalog) -> String {
        let who = self.name(catalog);
        let cost = format_duration(self.cost_ns);
        match facts {
            SliceFacts::Outlier(outlier) => outlier.sentence(),
            SliceFacts::InSlices(time) => time.sentence(&who, self.cost_ns),
            SliceFacts::InSmallSlices { names, largest } => format!(
                "{who} spent {cost} of the path in slices of {} that are not listed by themselves; the largest is {}, with {}.",
                counted(*names, "name"),
                quoted(&largest.name),
                format_duration(largest.time_ns)
            ),
            SliceFacts::AwaitedFlows {
                name,
                count,
                sender,
            } => {
                let name = quoted(name);
                let sender = thread_name(catalog, *sender);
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

impl Label {
    fn words(&self) -> String {
        let argument = optional(self.argument.as_deref(), |text| {
            format!(" {}", backquoted(text))
        });
        format!("{}{argument}", quoted(&self.name))
    }
}

/// A long path keeps its end, and any other long text its start.
fn backquoted(text: &str) -> String {
    let Some((cut, _)) = text.char_indices().nth(MAX_ARGUMENT_CHARS) else {
        return format!("`{text}`");
    };
    let is_code = text.contains(['<', '\'', '"', '*']);
    // Compilers give paths such as `/usr/bin/../lib/../include/map`, of which the part up to the last `..` says nothing.
    let tail = text
        .rfind("/../")
        .map_or(text, |index| &text[index + "/..".len()..]);
    let ends = || {
        tail.match_indices(['/', '\\'])
            .map(|(index, _)| &tail[index..])
    };
    let end_within = |most: usize| ends().find(|end| (2..=most).contains(&end.chars().count()));
    match end_within(PATH_END_CHARS).or_else(|| end_within(MAX_ARGUMENT_CHARS)) {
        Some(end) if !is_code => format!("`…{end}`"),
        _ => format!("`{}…`", &text[..cut]),
    }
}

/// The words for a time that is less than `whole_ns`.
fn part_of(time_ns: i64, whole_ns: i64) -> String {
    let time = format_duration(time_ns);
    if time == format_duration(whole_ns) {
        "nearly all".to_owned()
    } else {
        time
    }
}

impl SliceTime {
    pub(super) fn sentence(&self, who: &str, cost_ns: i64) -> String {
        let at_least = if self.is_lower_bound { "at least " } else { "" };
        let cost = format_duration(cost_ns);
        let label = self.label.words();
        let count = format_count(self.count);
        let slices = match (self.count, self.is_rest) {
            (1, false) => label,
            (1, true) => format!("another {label}"),
            (_, false) => format!("{count} slices {label}"),
            (_, true) => format!("{count} other slices {label}"),
        };
        let mut words = if self.is_on_path {
            format!("{who} spent {at_least}{cost} of the path in {slices}")
        } else {
            format!("Meanwhile, {who} spent {at_least}{cost} in {slices}")
        };
        if self.self_ns == cost_ns && self.nested == 0 {
            words += " (self time)";
        }
        if let Some(caller) = &self.within {
            let label = caller.label.words();
            words += &if caller.time_ns == cost_ns {
                format!(", within {label}")
            } else {
                format!(
                    ", {} of it within {label}",
                    part_of(caller.time_ns, cost_ns)
                )
            };
        }
        words += &match self.not_counting.as_slice() {
            [] => String::new(),
            [only] => format!(", not counting time in {}", quoted(only)),
            [first, second] => format!(
                ", not counting time in {} and {}",
                quoted(first),
                quoted(second)
            ),
            [first, others @ ..] => format!(
                ", not counting time in {} and {} other names",
                quoted(first),
                others.len()
            ),
        };
        words += ".";
        words + &self.breakdown(cost_ns)
    }

    /// The sentences on how the time is divided among the slices, and inside them.
    fn breakdown(&self, cost_ns: i64) -> String {
        let mut words = match (
            self.longest.as_deref().map(backquoted),
            self.in_one_ns.map(|time_ns| part_of(time_ns, cost_ns)),
        ) {
            (Some(argument), Some(time)) => {
                format!(" The longest, {argument}, has {time} of that.")
            }
            (Some(argument), None) => format!(" The longest is {argument}."),
            (None, Some(time)) => format!(" One of them has {time} of that."),
            (None, None) => String::new(),
        };
        if self.nested > 0 && self.self_ns > cost_ns / 2 {
            words += &format!(
                " Together with {} of the same name inside, {} {} of self time.",
                counted(self.nested, "slice"),
                if self.count == 1 {
                    "it has"
                } else {
                    "they have"
                },
                format_duration(self.self_ns)
            );
        } else if let Some(inner) = &self.largest_inside {
            let inside = format!(
                "{} is in {}",
                format_duration(inner.time_ns),
                quoted(&inner.name)
            );
            words += &if self.self_ns > cost_ns / 2 {
                format!(
                    " Of the total, {} is self time.",
                    part_of(self.self_ns, cost_ns)
                )
            } else {
                format!(" Further in, {inside}.")
            };
        }
        words
    }
}

impl Outlier {
    fn sentence(&self) -> String {
        let which = if self.is_first { "The first" } else { "One" };
        let mut words = format!(
            "{which} {} took {}, where the median of {} like it is {}.",
            self.label.words(),
            format_duration(self.dur_ns),
            format_count(self.count),
            format_duration(self.median_ns)
        );
        match &self.in_slices {
            Some(InnerDifference::Child {
                difference,
                count,
                usual_count,
            }) => {
                let label = difference.what.words();
                words += &difference.words(&format!("in {label}"));
                if *usual_count > 0 && count / 2 >= *usual_count {
                    let count = format_count(*count);
                    words += &format!(
                        " It had {count} of those, against {}.",
                        format_count(*usual_count)
                    );
                }
            }
            Some(InnerDifference::SelfTime) => {
                words += " Most of the extra time is in none of the slices inside it.";
            }
            None => {}
        }
        match &self.in_kernel {
            Some(difference) => words += &difference.about_activity(),
            None if self.in_slices.is_none() => words += " It has no slices inside it.",
            None => {}
        }
        words
    }
}

impl<What> Difference<What> {
    fn words(&self, doing: &str) -> String {
        let time = format_duration(self.time_ns);
        match self.usual_ns {
            0 => format!(" It spent {time} {doing}, where a usual one spends none."),
            usual_ns => format!(
                " It spent {time} {doing}, where a usual one spends {}.",
                format_duration(usual_ns)
            ),
        }
    }
}

impl Difference<Activity> {
    fn about_activity(&self) -> String {
        let hottest = |function: &String| format!(" Its samples point to {function}.");
        match &self.what {
            Activity::Call { name, object } => {
                let longest = optional(object.as_ref(), |object| {
                    format!(" The longest call was on {object}.")
                });
                self.words(&format!("in {name}")) + &longest
            }
            Activity::State { state, function } => {
                let doing = match state {
                    State::Running => "running",
                    State::Runnable => "waiting for a CPU",
                    State::Sleeping => "waiting",
                    State::Blocked => "blocked",
                    State::Unsplit => "in an unknown state",
                };
                self.words(doing) + &optional(function.as_ref(), hottest)
            }
            Activity::Sampled { function } => hottest(function),
        }
    }
}
