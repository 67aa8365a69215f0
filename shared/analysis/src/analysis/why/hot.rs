//! Chooses the functions that best explain a set of stack samples.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{SampleRow, StackId, Trace};
use crate::sorting::Sorting;

const FUNCTIONS_NAMED: usize = 2;
const LEAST_FUNCTION_PERCENT: i64 = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HotFunction {
    pub name: String,
    /// Its share of the samples' weight.
    pub percent: i64,
}

#[derive(Default, Clone, Copy)]
struct Sampled {
    samples: i64,
    weight: f64,
}

/// Samples, summed by stack.
#[derive(Default)]
pub struct Stacks(FxHashMap<StackId, Sampled>);

impl Stacks {
    pub fn add(&mut self, sample: SampleRow<'_>) {
        if sample.stack() != StackId::EMPTY {
            let sum = self.0.entry(sample.stack()).or_default();
            sum.samples = sum.samples.saturating_add(sample.samples());
            sum.weight += sample.weight().as_f64();
        }
    }

    /// The functions that have a large share of the weight, the largest first.
    pub fn explain(&self, trace: &Trace) -> Result<Vec<HotFunction>> {
        let mut by_function = FxHashMap::<_, Sampled>::default();
        for (&stack, sampled) in &self.0 {
            let frame = trace.frame(stack)?;
            let sum = by_function
                .entry((frame.function, frame.definition))
                .or_default();
            sum.samples = sum.samples.saturating_add(sampled.samples);
            sum.weight += sampled.weight;
        }
        let all: f64 = by_function.values().map(|sum| sum.weight).sum();
        let mut ranked: Vec<_> = by_function.into_iter().collect();
        ranked.order_by(|left, right| {
            let by_weight = right.1.weight.total_cmp(&left.1.weight);
            by_weight.then(left.0.0.cmp(&right.0.0))
        });
        let mut hottest = Vec::new();
        for ((function, _), sum) in ranked {
            let percent = (sum.weight * 100.0 / all) as i64;
            if percent < LEAST_FUNCTION_PERCENT || hottest.len() == FUNCTIONS_NAMED {
                break;
            }
            let name = trace.text(function)?.to_string();
            // A single sample may be chance.
            if sum.samples != 1 && !matches!(name.as_str(), "" | "[unknown]") {
                hottest.push(HotFunction { name, percent });
            }
        }
        Ok(hottest)
    }
}
