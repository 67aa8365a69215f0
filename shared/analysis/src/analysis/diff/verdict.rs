//! What a gate says of the rows that it limits.

use super::change::Change;
use super::gate::Gate;
use super::noise::{Growth, MOST_RUNS};

/// They are ordered from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The runs rule out a growth of more than the limit.
    Within,
    /// The runs are too few for their noise.
    CannotTell,
    /// The mean grew by more than the limit, and the runs rule out that it did not grow.
    Over,
}

#[derive(Debug, Clone)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The outcome and its evidence, for people.
    pub text: String,
    /// True if it gives the change in wall time, as the headline of a comparison does.
    pub is_on_wall_time: bool,
}

/// `None` if a side does not measure the row.
pub(super) fn outcome(gate: &Gate, change: &Change) -> Option<Outcome> {
    let is_mean_over = change.relative()? > gate.limit();
    // Where the runs show no noise, the means decide.
    let bounds = change.growth().map(Growth::bounds);
    let has_plainly_grown = change.is_plain_to_see() && change.amount() > 0.0;
    let has_plainly_shrunk = change.is_plain_to_see() && change.amount() < 0.0;
    let is_growth_sure = has_plainly_grown || bounds.is_none_or(|[least, _]| least > 0.0);
    let is_excess_ruled_out =
        has_plainly_shrunk || bounds.is_none_or(|[_, most]| most <= gate.limit());
    Some(if is_mean_over && is_growth_sure {
        Outcome::Over
    } else if !is_mean_over && is_excess_ruled_out {
        Outcome::Within
    } else {
        Outcome::CannotTell
    })
}

impl Verdict {
    /// For a gate on a system call that no run made.
    pub(super) fn of_absent_call(gate: &Gate, call: &str) -> Self {
        let percent = gate.percent;
        Self {
            outcome: Outcome::Within,
            text: format!("Within the limit of {percent}%. Neither side calls {call}."),
            is_on_wall_time: false,
        }
    }

    /// `others` counts the further rows of the gate that have this outcome.
    pub(super) fn new(gate: &Gate, change: &Change, outcome: Outcome, others: usize) -> Self {
        let percent = gate.percent;
        let opening = match outcome {
            Outcome::Within => format!("Within the limit of {percent}%."),
            Outcome::CannotTell => format!("Cannot tell whether the limit of {percent}% is kept."),
            Outcome::Over => format!("Over the limit of {percent}%."),
        };
        let mut sentences = vec![opening, change.sentence("")];
        if let Some(growth) = change.growth() {
            let [least, most] = growth.bounds().map(|bound| bound * 100.0);
            // The bounds say less than the runs do if they leave open a direction that is plain to see.
            let is_overruled = change.is_plain_to_see() && least <= 0.0 && most >= 0.0;
            if least.is_finite() && most.is_finite() && !is_overruled {
                sentences.push(format!(
                    "Allowing for noise, the change is between {least:+.1}% and {most:+.1}%."
                ));
            }
            if outcome == Outcome::CannotTell {
                sentences.push(advice(gate, change, growth));
            }
        } else if change.fewest_runs() == 1 {
            sentences.push("With one run on a side, noise is not allowed for.".to_owned());
        }
        if others > 0 {
            let all = others + 1;
            sentences.push(format!("It grew most of {all} rows with this verdict."));
        }
        Self {
            outcome,
            text: sentences.join(" "),
            is_on_wall_time: change.is_wall_time(),
        }
    }
}

fn advice(gate: &Gate, change: &Change, growth: Growth) -> String {
    let is_mean_over = change.relative() > Some(gate.limit());
    match growth.runs_to_tell(gate.limit(), is_mean_over) {
        Some(runs) => {
            let more = runs - change.fewest_runs();
            format!("About {runs} runs a side would tell, which is {more} more.")
        }
        None => format!(
            "Even {MOST_RUNS} runs a side may not tell; choose a wider limit or a steadier metric."
        ),
    }
}
