//! `agent why` on profiles, and the files and lines of native functions.

use serde_json::json;

use crate::agent;
use crate::support::{Run, assert_has, corpus, row};

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn real_profiles_get_the_function_that_their_programs_spin_in() {
    for (file, function) in [
        ("linux/folded/locks.folded", "spin"),
        ("linux/perf-script/locks-flat.txt", "spin"),
        ("published/firefox-63.json", "gamma"),
    ] {
        let why = agent!["why", corpus(file)].json();
        let stacks = agent!["stacks", corpus(file)].json();

        let share = &row(&stacks, json!({"name": function}))["total_share"];
        assert_has(
            &why[0],
            &json!({"kind": "cpu", "function": function, "share": share}),
            file,
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_profile_whose_weight_lies_in_four_samples_names_nothing() {
    let why = agent!["why", corpus("published/uneven-periods.perf.gz")].json();

    assert_eq!(why, json!([]));
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_function_in_a_perf_data_has_its_file_and_line() {
    let data = corpus("linux/perf-data/locks-cpu-clock-g.data");

    let why = agent!["why", data, "--symfs", corpus("linux/perf-data/symfs")].json();

    // `readelf --debug-dump=info` gives this place.
    let summary = why[0]["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("spin (locks.c:9) ran on a CPU"),
        "{summary}"
    );
}
