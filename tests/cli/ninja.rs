//! Telling the builds of a Ninja log apart.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, fixture};

/// 2023-11-14 22:13:20 UTC.
const DATE_MS: i64 = 1_700_000_000_000;

/// The outputs of each build, in name order and joined by spaces. The default must be the last build.
fn builds(log: &Path) -> Vec<String> {
    let outputs = |choice: &str| {
        let slices = agent!["slices", log, "--build", choice].json();
        let mut names: Vec<_> = slices
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["name"].as_str().unwrap())
            .collect();
        names.sort_unstable();
        names.join(" ")
    };
    let count = agent!["info", log].json()["notes"]
        .as_array()
        .unwrap()
        .len()
        .max(1);
    assert_eq!(
        agent!["slices", log].json(),
        agent!["slices", log, "--build", count.to_string()].json()
    );
    (1..=count)
        .map(|number| outputs(&number.to_string()))
        .collect()
}

/// Each line is a start, an end, an mtime and an output. All times are milliseconds, and mtimes count from `DATE_MS`.
fn write_log(sandbox: &Sandbox, version: u32, lines: &[(i64, i64, Option<i64>, &str)]) -> PathBuf {
    let mut text = format!("# ninja log v{version}\n");
    for (start_ms, end_ms, mtime_ms, output) in lines {
        let mtime_ns = mtime_ms.map_or(0, |ms| (DATE_MS + ms) * 1_000_000 + 1);
        text += &format!("{start_ms}\t{end_ms}\t{mtime_ns}\t{output}\t{output}\n");
    }
    sandbox.write(".ninja_log", text)
}

fn builds_of(version: u32, lines: &[(i64, i64, Option<i64>, &str)]) -> Vec<String> {
    builds(&write_log(&Sandbox::new(), version, lines))
}

#[test]
fn lines_that_are_a_little_out_of_order_are_one_build() {
    let lines = [
        (0, 700, Some(700), "a"),
        (1, 698, Some(698), "b"),
        (700, 900, Some(900), "c"),
        (698, 899, Some(899), "d"),
        (0, 500, Some(60_500), "a"),
        (1, 499, Some(60_499), "b"),
    ];
    assert_eq!(builds_of(5, &lines), ["a b c d", "a b"]);
}

#[test]
fn builds_whose_ends_go_on_rising_are_told_apart() {
    assert_eq!(
        builds_of(5, &[(0, 300, Some(300), "a"), (0, 2000, Some(2310), "b")]),
        ["a", "b"]
    );
    assert_eq!(
        builds_of(7, &[(0, 300, Some(0), "a"), (0, 2000, Some(310), "b")]),
        ["a", "b"]
    );
    assert_eq!(
        builds_of(7, &[(0, 300, Some(0), "a"), (0, 305, Some(310), "b")]),
        ["a", "b"]
    );
}

#[test]
fn steps_whose_mtimes_are_missing_or_old_stay_in_their_build() {
    let lines = [
        (0, 100, Some(100), "a"),
        (100, 110, Some(110), "unchanged"),
        (0, 5, Some(-86_400_000), "copy"),
        (5, 400, Some(60_400), "a"),
        (400, 410, Some(110), "unchanged"),
        (410, 9000, Some(60_411), "stamp"),
        (9000, 9100, None, "install"),
    ];
    assert_eq!(
        builds_of(5, &lines),
        ["a unchanged", "a copy install stamp unchanged"]
    );
}

#[test]
fn a_first_step_with_an_old_mtime_belongs_to_the_build_that_waited_for_it() {
    let lines = [
        (0, 80, Some(-60_000), "copy"),
        (1, 500, Some(500), "a"),
        (81, 600, Some(600), "b"),
    ];
    assert_eq!(builds_of(5, &lines), ["a b copy"]);
}

#[test]
fn compacted_steps_are_told_apart_even_if_their_ends_rise() {
    let lines = [
        (0, 200, Some(60_000), "a"),
        (0, 300, Some(0), "old"),
        (200, 900, Some(60_200), "b"),
    ];
    assert_eq!(builds_of(7, &lines), ["old", "a b"]);

    let waited = [(0, 200, Some(60_000), "a"), (200, 300, Some(0), "copy")];
    assert_eq!(builds_of(7, &waited), ["a copy"]);
}

/// The times are those of a CMake project, after a full build and then `cmake`.
#[test]
fn a_regeneration_whose_mtime_was_restated_is_not_the_last_build() {
    let in_order = [
        (0, 10, Some(0), "a"),
        (10, 500, Some(10), "b"),
        (15, 63, Some(1800), "build.ninja"),
    ];
    assert_eq!(builds_of(7, &in_order), ["build.ninja", "a b"]);
    let shuffled = [
        (10, 500, Some(500), "b"),
        (16, 49, Some(1900), "build.ninja"),
        (0, 10, Some(10), "a"),
    ];
    assert_eq!(builds_of(5, &shuffled), ["build.ninja", "a b"]);

    let appended = [
        (0, 500, Some(0), "a"),
        (0, 400, Some(60_000), "a"),
        (15, 63, Some(120_015), "build.ninja"),
    ];
    assert_eq!(builds_of(7, &appended), ["a", "a", "build.ninja"]);
}

#[test]
fn compacted_steps_that_wrote_their_output_early_stay_in_their_build() {
    let mut lines = [
        (400, 760, Some(755), "library"),
        (20, 1530, Some(25), "stamp"),
        (760, 1800, Some(790), "link"),
        (0, 400, Some(395), "a"),
        (0, 300, Some(-60_000), "old"),
        (1, 200, Some(195), "b"),
    ];
    for _ in 0..lines.len() {
        assert_eq!(
            builds_of(5, &lines),
            ["old", "a b library link stamp"],
            "{lines:?}"
        );
        lines.rotate_left(1);
    }
}

#[test]
fn a_compacted_copy_of_a_packaged_file_is_no_build() {
    let sandbox = Sandbox::new();
    let log = sandbox.write(
        ".ninja_log",
        "# ninja log v5\n117\t228\t1798570394349548773\tc\t1\n\
         1\t117\t1798570394241548772\tb\t2\n0\t110\t1779294449000000000\ta\t3\n",
    );
    assert_eq!(builds(&log), ["a b c"]);
}

#[test]
fn builds_are_called_inferred_only_if_mtimes_alone_divide_them() {
    let sandbox = Sandbox::new();
    let compacted = [(16, 49, Some(60_016), "a"), (0, 300, Some(0), "b")];
    let info = agent!["info", write_log(&sandbox, 7, &compacted)].json();
    assert!(info["warnings"].to_string().contains("inferred"), "{info}");
    let expected = json!({"start_ns": 16_000_000, "end_ns": 49_000_000, "notes": [
        "Build 1 (inferred from mtimes): 1 step in 300 ms, from 2023-11-14 22:13:20 UTC.",
        "Build 2 (shown, inferred from mtimes): 1 step in 33.0 ms, from 2023-11-14 22:14:20 UTC.",
    ]});
    assert_has(&info, &expected, "compacted");

    let appended = [(0, 300, Some(0), "a"), (0, 200, Some(60_000), "a")];
    let info = agent!["info", write_log(&sandbox, 7, &appended)].json();
    assert!(!info.to_string().contains("inferred"), "{info}");
}

#[test]
fn a_build_goes_on_after_the_machine_has_slept() {
    let lines = [
        (0, 500, Some(0), "a"),
        (500, 900, Some(500), "b"),
        (901, 1500, Some(3_600_901), "c"),
    ];
    assert_eq!(builds_of(7, &lines), ["a b c"]);
}

#[test]
fn mtimes_are_read_in_each_unit_that_ninja_has_used() {
    // Seconds and nanoseconds on Unix, and seconds and units of 100 ns on Windows.
    let units: [(u32, i64, i64); 4] = [
        (4, 1_700_000_000, 1),
        (5, 1_700_000_000, 1_000_000_000),
        (5, 721_703_200, 1),
        (5, 721_703_200, 10_000_000),
    ];
    for (version, origin_s, per_second) in units {
        let [first, second, third] = [2, 1, 65].map(|after_s| (origin_s + after_s) * per_second);
        let text = format!(
            "# ninja log v{version}\n0\t2000\t{first}\ta\tcc\ta.c\n0\t1000\t{second}\tb\tcc b.c\n0\t5000\t{third}\tc\tcc c.c\n"
        );
        let sandbox = Sandbox::new();
        let notes = json!({"notes": [
            "Build 1 (inferred from mtimes): 2 steps in 2.00 s, from 2023-11-14 22:13:20 UTC.",
            "Build 2 (shown, inferred from mtimes): 1 step in 5.00 s, from 2023-11-14 22:14:20 UTC.",
        ]});
        assert_has(
            &agent!["info", sandbox.write("log", &text)].json(),
            &notes,
            text,
        );
    }
}

/// `make` in the folder of these logs says how they were made.
#[test]
fn the_builds_of_real_logs_are_found_also_after_compacting() {
    for version in ["v5", "v7"] {
        let log = |state| fixture(&format!("ninja/{version}-{state}.ninja_log"));
        assert_eq!(
            builds(&log("appended")),
            ["a b c config d link", "b link", "test"],
            "{version}"
        );
        for state in ["recompact", "restat"] {
            assert_eq!(
                builds(&log(state)),
                ["a c config d", "b link", "test"],
                "{version} {state}"
            );
        }
    }
}

#[test]
fn all_builds_lie_end_to_end_and_a_missing_one_is_an_error() {
    let sandbox = Sandbox::new();
    let log = write_log(
        &sandbox,
        7,
        &[(0, 300, Some(0), "a"), (0, 200, Some(60_000), "a")],
    );

    let all = json!({"slices": 2, "processes": 2, "end_ns": 500_000_000, "warnings": []});
    assert_has(&agent!["info", log, "--build", "all"].json(), &all, "all");
    let warnings = agent!["info", log].json()["warnings"].to_string();
    assert!(
        warnings.contains("only the last of 2 builds is shown"),
        "{warnings}"
    );
    let error = agent!["slices", log, "--build", "3"].failure(2);
    assert!(
        error.contains("has no build 3, since it holds 2"),
        "{error}"
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn published_logs_give_the_builds_that_their_mtimes_show() {
    let steps = |name: &str| -> Vec<usize> {
        builds(&corpus(name))
            .iter()
            .map(|outputs| outputs.split(' ').count())
            .collect()
    };
    assert_eq!(steps("faults/ninja-lines-out-of-order.ninja_log"), [6]);
    assert_eq!(steps("faults/ninja-two-builds.ninja_log"), [2, 1]);
    // Its lines have seven values of mtime minus end, each to within 0.2 s, and at least 20 s apart. The step
    // for `build.ninja` is in the compacted part, so its date is unknown and it comes first.
    assert_eq!(
        steps("published/several-builds.ninja_log"),
        [1, 2, 6, 4, 6, 1, 9]
    );
}
