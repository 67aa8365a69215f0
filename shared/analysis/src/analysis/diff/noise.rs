//! How far the runs pin a change down: Welch's t-test on the logarithms of the values.
//!
//! A busy machine makes some runs much slower and none much faster, and its noise grows with the length of the run.
//! Logarithms even out both, so that one slow run hides less. Values that are not all positive have no logarithms, and
//! are tested as they are, and also by their ranks.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of comparisons in which a bound holds.
const CONFIDENCE: f64 = 0.95;
/// The share of comparisons that the suggested number of runs should settle.
const POWER: f64 = 0.8;
/// No larger number of runs a side is suggested.
pub(super) const MOST_RUNS: usize = 1000;

#[derive(Debug, Clone, Copy)]
struct Moments {
    mean: f64,
    /// The sample variance, which is 0 for a single value.
    variance: f64,
}

impl Moments {
    fn of(values: &[f64]) -> Option<Self> {
        // Measured from the first value, equal values have a variance of exactly 0.
        let first = values.first()?;
        let count = values.len() as f64;
        let offset = values.iter().map(|value| value - first).sum::<f64>() / count;
        let squares = values.iter().map(|value| (value - first - offset).powi(2));
        Some(Self {
            mean: first + offset,
            variance: squares.sum::<f64>() / (count - 1.0).max(1.0),
        })
    }
}

/// The values of one metric in the runs of one side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Side {
    pub mean: f64,
    pub runs: usize,
    /// How many further runs of the side do not measure the metric.
    pub missing_runs: usize,
    least: f64,
    most: f64,
    variance: f64,
    logarithms: Option<Moments>,
}

impl Side {
    pub fn of(values: &[f64]) -> Option<Self> {
        let plain = Moments::of(values)?;
        let logarithms: Option<Vec<f64>> = values
            .iter()
            .map(|&value| (value > 0.0).then(|| value.ln()))
            .collect();
        Some(Self {
            mean: plain.mean,
            runs: values.len(),
            missing_runs: 0,
            least: values.iter().copied().fold(f64::INFINITY, f64::min),
            most: values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            variance: plain.variance,
            logarithms: logarithms.as_deref().and_then(Moments::of),
        })
    }

    /// The sample standard deviation. It is `None` for a single run, and if some runs lack the metric.
    pub fn deviation(self) -> Option<f64> {
        (self.runs > 1 && self.missing_runs == 0).then(|| self.variance.sqrt())
    }

    pub fn is_always_zero(self) -> bool {
        self.least == 0.0 && self.most == 0.0
    }

    /// Whether every run of one side is above every run of the other.
    pub fn is_apart_from(self, other: Self) -> bool {
        self.most < other.least || other.most < self.least
    }

    /// Whether sides with values that have no logarithms lie apart, and the runs are too many for that to be chance.
    ///
    /// One very slow run can hide any change from the t-test of plain values, but not from this exact test of ranks. Of
    /// all the ways to deal the runs out to the sides, two put them apart. With five runs a side, that is 2 in 252.
    pub fn differs_by_rank(self, other: Self) -> bool {
        let factors = (1..=self.runs).map(|run| (other.runs + run) as f64 / run as f64);
        let ways: f64 = factors.product();
        let has_logarithms = self.logarithms.is_some() && other.logarithms.is_some();
        !has_logarithms && self.is_apart_from(other) && 2.0 / ways < 1.0 - CONFIDENCE
    }
}

/// What the values were tested as.
#[derive(Clone, Copy)]
enum Scale {
    Logarithmic,
    /// `base` is the size of the mean before.
    Plain {
        base: f64,
    },
}

/// A growth from one side to the other, with its noise. Its methods take and give shares: 0.1 is a growth of 10%.
#[derive(Clone, Copy)]
pub(super) struct Growth {
    scale: Scale,
    /// The difference of the means, on that scale.
    estimate: f64,
    variances: [f64; 2],
    runs: [usize; 2],
}

impl Growth {
    /// `None` if the runs show no noise: a side has only one, or each side's runs are all equal.
    pub fn between(before: Side, after: Side) -> Option<Self> {
        if before.runs < 2 || after.runs < 2 {
            return None;
        }
        let runs = [before.runs, after.runs];
        let growth = match before.logarithms.zip(after.logarithms) {
            Some((before, after)) => Self {
                scale: Scale::Logarithmic,
                estimate: after.mean - before.mean,
                variances: [before.variance, after.variance],
                runs,
            },
            None => Self {
                scale: Scale::Plain {
                    base: before.mean.abs(),
                },
                estimate: after.mean - before.mean,
                variances: [before.variance, after.variance],
                runs,
            },
        };
        growth.standard_error().is_normal().then_some(growth)
    }

    /// The two-sided test, for a change in either direction.
    pub fn is_within_noise(self) -> bool {
        let t = self.estimate.abs() / self.standard_error();
        self.distribution()
            .is_none_or(|distribution| 2.0 * distribution.sf(t) >= 1.0 - CONFIDENCE)
    }

    /// The least and the most that the growth may be. Each is a one-sided bound.
    pub fn bounds(self) -> [f64; 2] {
        let margin = self.errors_for(CONFIDENCE) * self.standard_error();
        [self.estimate - margin, self.estimate + margin].map(|bound| match self.scale {
            Scale::Logarithmic => bound.exp_m1(),
            Scale::Plain { base } => bound / base,
        })
    }

    /// How many runs a side would probably give a verdict on `limit`, if they are like those so far. That takes a lower
    /// bound above 0 if the mean is over the limit, and otherwise an upper bound below the limit.
    ///
    /// `None` if it is more than [`MOST_RUNS`].
    pub fn runs_to_tell(self, limit: f64, is_mean_over: bool) -> Option<usize> {
        let limit = match self.scale {
            Scale::Logarithmic => limit.ln_1p(),
            Scale::Plain { base } => limit * base,
        };
        let distance = if is_mean_over {
            self.estimate
        } else {
            limit - self.estimate
        };
        // An estimate may lie next to the limit by chance, while the truth is about a standard error away.
        let distance = distance.max(self.standard_error().min(limit));
        let fewest = self.runs[0].min(self.runs[1]) + 1;
        (fewest..=MOST_RUNS).find(|&runs| {
            let more = Self {
                runs: [runs; 2],
                ..self
            };
            let errors = more.errors_for(CONFIDENCE) + more.errors_for(POWER);
            errors * more.standard_error() <= distance
        })
    }

    /// The squared standard errors of the two means.
    fn squared_errors(self) -> [f64; 2] {
        [0, 1].map(|side| self.variances[side] / self.runs[side] as f64)
    }

    fn standard_error(self) -> f64 {
        self.squared_errors().iter().sum::<f64>().sqrt()
    }

    /// Student's t, with the degrees of freedom of the Welch–Satterthwaite equation.
    fn distribution(self) -> Option<StudentsT> {
        let [before, after] = self.squared_errors();
        let share_before = before / (before + after);
        let [freedom_before, freedom_after] = self.runs.map(|runs| runs as f64 - 1.0);
        let inverse =
            share_before.powi(2) / freedom_before + (1.0 - share_before).powi(2) / freedom_after;
        StudentsT::new(0.0, 1.0, 1.0 / inverse).ok()
    }

    /// How many standard errors the estimate stays below with this probability.
    fn errors_for(self, probability: f64) -> f64 {
        self.distribution().map_or(f64::INFINITY, |distribution| {
            distribution.inverse_cdf(probability)
        })
    }
}
