//! The bounds here are those of `scipy.stats.ttest_ind(log(after), log(before), equal_var=False).confidence_interval(0.9)`.

use super::super::measure::{Kind, Measure};
use super::super::{Diff, Gate, Outcome, Run, Verdict, verdict};
use crate::table::{Column, Unit};

fn compare(before_ms: &[f64], after_ms: &[f64]) -> Diff {
    let wall = Column::new("wall_ns", Unit::Duration);
    let lasting = |ms: &f64| Run {
        measures: vec![Measure::new(Kind::Run, vec![], &wall, ms * 1e6)],
        ..Run::default()
    };
    let [before, after] =
        [before_ms, after_ms].map(|side| Vec::from_iter(side.iter().map(lasting)));
    Diff::new(&before, &after)
}

fn judge(before_ms: &[f64], after_ms: &[f64]) -> Verdict {
    let verdicts = compare(before_ms, after_ms).judge(&"10%".parse().unwrap());
    verdicts.unwrap().remove(0)
}

#[track_caller]
fn check(verdict: &Verdict, outcome: Outcome, words: &str) {
    assert_eq!(verdict.outcome, outcome, "{}", verdict.text);
    assert!(verdict.text.contains(words), "{}", verdict.text);
}

#[test]
fn a_growth_that_only_the_one_sided_test_finds_is_over_and_no_longer_noise() {
    let before = [90.0, 100.0, 110.0];
    let after = [108.0, 118.0, 128.0];
    check(&judge(&before, &after), Outcome::Over, "+0.3% and +39.0%");
    let smaller = judge(&before, &[107.0, 117.0, 127.0]);
    check(&smaller, Outcome::CannotTell, "-0.6% and +37.9%");

    // The two-sided p is 0.095.
    let mut diff = compare(&before, &after);
    assert!(diff.headline().unwrap().contains("within noise"));
    diff.judge(&"10%".parse().unwrap()).unwrap();
    assert!(!diff.headline().unwrap().contains("within noise"));
}

#[test]
fn only_runs_that_rule_out_the_limit_are_within_it() {
    let steady = judge(
        &[100.0, 104.0, 98.0, 101.0, 102.0],
        &[103.0, 101.0, 105.0, 99.0, 104.0],
    );
    check(&steady, Outcome::Within, "-1.3% and +4.2%");

    let noisy = judge(
        &[100.0, 130.0, 90.0, 120.0, 95.0],
        &[105.0, 125.0, 92.0, 118.0, 96.0],
    );
    check(&noisy, Outcome::CannotTell, "-15.3% and +19.3%");
    // By the noncentral t distribution, 33 runs are the fewest with a power of 80%.
    let advice = |runs: u32| {
        format!(
            "About {runs} runs a side would tell, which is {} more.",
            runs - 5
        )
    };
    assert!(
        (32..=34).any(|runs| noisy.text.ends_with(&advice(runs))),
        "{}",
        noisy.text
    );
}

#[test]
fn a_large_growth_that_slow_runs_hide_asks_for_more_runs() {
    let verdict = judge(
        &[100.0, 104.0, 98.0, 270.0, 102.0],
        &[147.0, 150.0, 340.0, 144.0, 163.0],
    );
    check(&verdict, Outcome::CannotTell, "-10.5% and +133.0%");
    // By the noncentral t distribution, it takes 16.
    check(&verdict, Outcome::CannotTell, "About 16 runs");
}

#[test]
fn degrees_of_freedom_may_be_a_fraction_near_1() {
    let verdict = judge(&[100.0, 102.0], &[150.0, 190.0]);
    check(&verdict, Outcome::CannotTell, "-19.6% and +247.4%");
}

#[test]
fn values_with_a_0_are_tested_without_logarithms() {
    let verdict = judge(&[0.0, 10.0, 20.0], &[30.0, 50.0, 55.0]);
    check(&verdict, Outcome::Over, "+141.5% and +558.5%");
    check(&judge(&[0.0; 3], &[30.0, 50.0, 55.0]), Outcome::Over, "new");
    check(
        &judge(&[0.0; 3], &[0.0, 0.0, 9.0]),
        Outcome::CannotTell,
        "new",
    );
}

#[test]
fn where_the_runs_show_no_noise_the_means_decide() {
    check(&judge(&[100.0; 3], &[110.0; 3]), Outcome::Within, "+10.0%");
    check(&judge(&[100.0; 3], &[111.0; 3]), Outcome::Over, "+11.0%");
    check(
        &judge(&[100.0], &[111.0]),
        Outcome::Over,
        "noise is not allowed for",
    );
    check(
        &judge(&[100.0], &[109.0]),
        Outcome::Within,
        "noise is not allowed for",
    );
}

/// Runs on a busy machine: each is delayed by an exponential share of its length, 30% on average.
struct BusyMachine {
    /// The state of Knuth's linear congruential generator.
    state: u64,
}

impl BusyMachine {
    fn run(&mut self, length_ms: f64) -> f64 {
        self.state = self
            .state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        let uniform = ((self.state >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        length_ms * (1.0 - 0.3 * uniform.ln())
    }

    /// The percentages of comparisons that end within the limit, unable to tell, and over it.
    fn outcomes(&mut self, runs: usize, after_ms: f64) -> [f64; 3] {
        const COMPARISONS: usize = 2000;
        let gate: Gate = "10%".parse().unwrap();
        let mut counts = [0.0; 3];
        for _ in 0..COMPARISONS {
            let [before, after] =
                [100.0, after_ms].map(|ms| Vec::from_iter((0..runs).map(|_| self.run(ms))));
            let outcome = verdict::outcome(&gate, &compare(&before, &after).changes[0]);
            counts[outcome.unwrap() as usize] += 1.0;
        }
        counts.map(|count| 100.0 * count / COMPARISONS as f64)
    }
}

/// With `--nocapture`, this prints the figures of the manual.
#[test]
fn under_skewed_noise_a_gate_is_rarely_wrong() {
    let mut machine = BusyMachine { state: 1 };
    for runs in [1, 2, 3, 5, 10] {
        let same = machine.outcomes(runs, 100.0);
        let slower = machine.outcomes(runs, 147.0);
        println!(
            "{runs} runs, [within, cannot tell, over]: same {same:.1?}, 47% slower {slower:.1?}"
        );
        if runs > 1 {
            assert!(same[Outcome::Over as usize] <= 6.0);
            assert!(slower[Outcome::Within as usize] <= 1.0);
        }
        // In scipy, the test finds 86% with five runs. The two-sided test of the plain values finds 67%.
        if runs >= 5 {
            assert!(slower[Outcome::Over as usize] >= 80.0);
        }
    }
}
