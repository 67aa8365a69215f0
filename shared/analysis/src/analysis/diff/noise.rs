//! Whether two sets of runs differ by more than chance: Welch's t-test, two-sided, at 95%.

/// The critical values of t for 1 to 6 degrees of freedom.
const CRITICAL_T: [f64; 6] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447];

#[derive(Debug, Clone, Copy)]
pub(super) struct Side {
    pub mean: f64,
    /// The sample standard deviation. It is `None` for a single run.
    pub deviation: Option<f64>,
    runs: f64,
}

impl Side {
    pub fn of(values: &[f64]) -> Option<Self> {
        let runs = values.len() as f64;
        let mean = values.iter().sum::<f64>() / runs;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        (runs > 0.0).then(|| Self {
            mean,
            deviation: (runs > 1.0).then(|| (squares / (runs - 1.0)).sqrt()),
            runs,
        })
    }

    /// `None` unless both sides have several runs.
    pub fn is_within_noise_of(self, other: Self) -> Option<bool> {
        // These are the squared standard errors of the two means.
        let own = self.deviation?.powi(2) / self.runs;
        let others = other.deviation?.powi(2) / other.runs;
        if own + others == 0.0 {
            return Some(self.mean == other.mean);
        }
        // The Welch–Satterthwaite equation gives the degrees of freedom.
        let freedom = (own + others).powi(2)
            / (own.powi(2) / (self.runs - 1.0) + others.powi(2) / (other.runs - 1.0));
        let tabled = CRITICAL_T
            .get((freedom.round() as usize).saturating_sub(1))
            .copied();
        // Beyond the table, a series in 1 / freedom approaches 1.96, the value for the normal distribution.
        let critical = tabled.unwrap_or(1.96 + 2.4 / freedom + 3.0 / freedom.powi(2));
        Some((self.mean - other.mean).abs() <= critical * (own + others).sqrt())
    }
}
