//! What the weights of stacks mean, and how they are written.

use serde::{Deserialize, Serialize};

use crate::model::Number;
use crate::table::{Cell, Unit};

/// Weights are kept as integers, so that their sums are exact. This says what such an integer stands for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weighing {
    /// What a weight counts, such as `cycles`. It is empty for a time or a size, and if the source does not say.
    pub noun: String,
    /// How many of a weight's digits lie behind the decimal point. With 2, the weight 150 stands for 1.5.
    pub decimals: u16,
    /// False if a weight is just a number of samples.
    pub is_weighted: bool,
    /// True if the number of samples is known as well.
    pub has_samples: bool,
}

impl Weighing {
    /// The value that a weight stands for.
    pub fn number(&self, weight: i64) -> Number {
        if self.decimals == 0 {
            Number::Int(weight)
        } else {
            Number::Float(weight as f64 / 10f64.powi(self.decimals.into()))
        }
    }

    /// Writes a value for people, as in `1.20 s` or `3,000 cycles`.
    pub fn describe(&self, value: Number, unit: Unit) -> String {
        let amount = Cell::from(value).for_people(unit);
        if self.noun.is_empty() {
            amount
        } else {
            format!("{amount} {}", self.noun)
        }
    }

    /// Whether several profiles can be compared by weight. If only some of them have weights, a period of a million
    /// would stand against a count of 1, so their samples are compared where those are known.
    pub(crate) fn agree<'a>(mut all: impl Iterator<Item = &'a Self> + Clone) -> bool {
        all.clone().all(|each| each.is_weighted) || all.any(|each| !each.has_samples)
    }
}

/// The decimals to keep of weights that add up to `total`. Twelve digits of the total are kept, which leaves out the
/// rounding errors of floating-point sums, so the result does not depend on the order of the samples.
pub(super) fn decimals_for(total: f64) -> u16 {
    const DIGITS: f64 = 12.0;
    (DIGITS - total.log10().ceil()).clamp(0.0, f64::MAX_10_EXP.into()) as u16
}
