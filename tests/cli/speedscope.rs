//! speedscope's format, typed and as py-spy wrote it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, fixture, row};

/// The self weight and the total weight of the one function that has the members of `wanted`.
#[track_caller]
pub fn weights(stacks: &Value, wanted: Value) -> [f64; 2] {
    let function = row(stacks, wanted);
    ["self_weight", "total_weight"].map(|column| function[column].as_f64().unwrap())
}

/// Writes profiles whose frames are `a`, `b`, and another `b`.
fn write(sandbox: &Sandbox, profiles: Value) -> PathBuf {
    let frames = json!([{"name": "a"}, {"name": "b", "file": "b.js", "line": 1}, {"name": "b", "file": "b.js", "line": 9}]);
    let document = json!({"profiles": profiles, "shared": {"frames": frames}});
    sandbox.write("profile", document.to_string())
}

fn evented(unit: &str, events: &[(&str, u32, u32)]) -> Value {
    let events: Vec<Value> = events
        .iter()
        .map(|(kind, frame, at)| json!({"type": kind, "frame": frame, "at": at}))
        .collect();
    json!({"type": "evented", "name": "main", "unit": unit, "startValue": 0, "endValue": 20, "events": events})
}

fn sampled(name: &str, unit: &str, weight: u32) -> Value {
    json!({"type": "sampled", "name": name, "unit": unit, "startValue": 0, "samples": [[0]], "weights": [weight]})
}

pub fn sampled_fixture(_: &Sandbox) -> PathBuf {
    let input = fixture("text/speedscope.json");
    let stacks = agent!["stacks", input, "--strict"].json();
    let video = json!({"name": "decode", "module": "video.js", "line": 9, "self_share": 0.6});
    assert_has(&stacks[0], &video, &input);
    assert_eq!(
        weights(&stacks, json!({"file": "src/audio.js"})),
        [1.5e6; 2]
    );
    assert_eq!(weights(&stacks, json!({"name": "player"})), [2.5e6, 10e6]);
    let span = json!({"start_ns": 10_000_000, "end_ns": 20_000_000});
    assert_has(&agent!["info", input].json(), &span, &input);
    input
}

#[test]
fn events_give_stacks_in_any_unit_and_slices_in_time() {
    let events = [
        ("O", 0, 0),
        ("O", 1, 2),
        ("C", 1, 5),
        ("O", 2, 5),
        ("C", 2, 9),
        ("C", 0, 10),
    ];
    for (unit, scale, slices) in [
        ("microseconds", 1000.0, 3),
        ("bytes", 1.0, 0),
        ("none", 1.0, 0),
    ] {
        let sandbox = Sandbox::new();
        let input = write(&sandbox, json!([evented(unit, &events)]));

        let stacks = agent!["stacks", input, "--strict"].json();
        assert_eq!(
            weights(&stacks, json!({"name": "a"})),
            [3.0 * scale, 10.0 * scale]
        );
        assert_eq!(weights(&stacks, json!({"line": 1})), [3.0 * scale; 2]);
        assert_eq!(weights(&stacks, json!({"line": 9})), [4.0 * scale; 2]);
        assert_eq!(agent!["info", input].json()["slices"], slices);
        if slices > 0 {
            let times = json!({"name": "a", "total_ns": 10_000, "self_ns": 3_000});
            assert_has(&agent!["slices", input].json()[0], &times, unit);
        }
    }
}

#[test]
fn a_range_counts_the_part_of_each_weight_that_lies_in_it() {
    // In both, `a` runs for 20 ms, and calls `b` from 4 to 14.
    let events = [("O", 0, 0), ("O", 1, 4), ("C", 1, 14), ("C", 0, 20)];
    let samples = json!({
        "type": "sampled", "unit": "milliseconds", "samples": [[0], [0, 1], [0]], "weights": [4, 10, 6],
    });
    for profile in [evented("milliseconds", &events), samples] {
        let sandbox = Sandbox::new();
        let source = write(&sandbox, json!([profile]));
        let mut inputs = vec![source.clone()];
        for name in ["copy.twl", "copy.json", "copy.pftrace"] {
            agent!["convert", source, "-o", sandbox.path(name)].text();
            inputs.push(sandbox.path(name));
        }
        for (begin, end, self_and_total) in [
            ("+3ms", "+6ms", [1e6, 3e6]),
            ("+6ms", "+9ms", [0.0, 3e6]),
            ("+12ms", "+17ms", [3e6, 5e6]),
        ] {
            for input in &inputs {
                let stacks = agent!["stacks", input, "--begin", begin, "--end", end].json();
                let found = weights(&stacks, json!({"name": "a"}));
                assert_eq!(found, self_and_total, "{input:?} from {begin}");
            }
            let part = sandbox.path(&format!("part{begin}.twl"));
            agent![
                "convert", source, "--begin", begin, "--end", end, "-o", part
            ]
            .text();
            let stacks = agent!["stacks", part].json();
            assert_eq!(weights(&stacks, json!({"name": "a"})), self_and_total);
        }
        let before_b = agent!["stacks", source, "--end", "+4ms"].json();
        assert_eq!(before_b.as_array().unwrap().len(), 1, "{before_b}");
    }
}

#[test]
fn unbalanced_events_are_read_with_a_warning() {
    let cases: [(&[_], _, _); 4] = [
        (&[("O", 0, 0)], 20.0, "never closed"),
        (
            &[("O", 0, 0), ("O", 1, 1), ("C", 0, 4)],
            4.0,
            "before those inside",
        ),
        (&[("O", 0, 0), ("C", 1, 1), ("C", 0, 4)], 4.0, "not open"),
        (
            &[("O", 0, 0), ("O", 1, 5), ("C", 1, 3), ("C", 0, 6)],
            6.0,
            "earlier than",
        ),
    ];
    for (events, total, warning) in cases {
        let sandbox = Sandbox::new();
        let input = write(&sandbox, json!([evented("nanoseconds", events)]));

        let stacks = agent!["stacks", input].json();
        assert_eq!(weights(&stacks, json!({"name": "a"}))[1], total);
        let warnings = agent!["info", input].json()["warnings"].to_string();
        assert!(warnings.contains(warning), "{warnings}");
    }
}

#[test]
fn threads_add_up_and_different_measures_do_not() {
    let sandbox = Sandbox::new();
    let profiles = json!([
        sampled("one", "microseconds", 1),
        sampled("two", "nanoseconds", 5),
        sampled("Memory", "bytes", 64),
        sampled("Instructions", "none", 700),
        sampled("Misses", "none", 3),
        sampled("Wall time profile for 10:0:12", "microseconds", 9),
    ]);
    let input = write(&sandbox, profiles);

    for (event, weight) in [
        ("samples", 1005.0),
        ("bytes", 64.0),
        ("Instructions", 700.0),
        ("Misses", 3.0),
        ("Wall time", 9000.0),
    ] {
        let stacks = agent!["stacks", input, "--of", event].json();
        assert_eq!(
            weights(&stacks, json!({"name": "a"})),
            [weight; 2],
            "{event}"
        );
    }
}

/// The file has 6, 5 and 2 samples in three lines of `heavy`, 5 in `light` and 24 in `nap`, of 20 ms each.
#[test]
fn py_spy_gives_threads_and_whole_functions() {
    let input = fixture("profiles/py-spy.json");

    let stacks = agent!["stacks", input, "--strict"].json();
    assert_eq!(weights(&stacks, json!({"name": "heavy"})), [260e6; 2]);
    assert_eq!(weights(&stacks, json!({"name": "light"})), [100e6; 2]);
    let tasks = agent!["tasks", input].json();
    assert_eq!(row(&tasks, json!({"name": "sleeper"}))["tid"], 22963);
    let sql = "select distinct function from samples where tid = 22963";
    assert_eq!(
        agent!["query", sql, input].json(),
        json!([{"function": "nap"}])
    );
}

#[test]
fn a_file_that_is_cut_before_its_frames_is_an_error() {
    let sandbox = Sandbox::new();
    let whole = std::fs::read(fixture("profiles/py-spy.json")).unwrap();

    let error = agent!["stacks", sandbox.write("cut.json", &whole[..300])].failure(1);
    assert!(error.contains("cut.json: the list of frames"), "{error}");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn published_files_have_the_weights_that_they_list() {
    // In each profile, `c` is the leaf for 1 + 1 + 3 of 14 units. The sampled file has two, in seconds.
    for (name, scale) in [("sampled", 2e9), ("evented", 1.0)] {
        let stacks = agent![
            "stacks",
            corpus(&format!("published/speedscope-{name}.json"))
        ]
        .json();
        assert_eq!(weights(&stacks, json!({"name": "c"})), [5.0 * scale; 2]);
        assert_eq!(weights(&stacks, json!({"name": "a"})), [0.0, 14.0 * scale]);
    }
}
