//! V8's profiles, in each layout that V8 and DevTools have written.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, read_json, row};

fn write(sandbox: &Sandbox, profile: &Value) -> PathBuf {
    sandbox.write("profile", profile.to_string())
}

fn node(id: i64, name: &str, url: &str, line: i64, column: i64) -> Value {
    let frame =
        json!({"functionName": name, "url": url, "lineNumber": line, "columnNumber": column});
    json!({"id": id, "callFrame": frame})
}

/// `main` calls `parse`. Of the samples at 1010, 1020 and 1030 µs, the first two are in `parse`.
fn whole() -> Value {
    let mut nodes = [
        node(1, "(root)", "", -1, -1),
        node(2, "main", "file:///a.js", 0, 0),
        node(3, "parse", "file:///a.js", 6, 0),
    ];
    nodes[0]["children"] = json!([2]);
    nodes[1]["children"] = json!([3]);
    json!({"nodes": nodes, "startTime": 1000, "endTime": 1030, "samples": [3, 3, 2], "timeDeltas": [10, 10, 10]})
}

fn without(mut profile: Value, keys: &[&str]) -> Value {
    for key in keys {
        profile.as_object_mut().unwrap().remove(*key);
    }
    profile
}

fn event(name: &str, phase: &str, tid: i64, ts: i64, data: Value) -> Value {
    json!({"name": name, "ph": phase, "pid": 1, "tid": tid, "ts": ts, "id": "0x1", "args": {"data": data}})
}

/// The profile of `whole`, in chunks that another thread wrote.
fn chunks(start: Value) -> Vec<Value> {
    let mut nodes = whole()["nodes"].take();
    nodes[1] = without(nodes[1].take(), &["children"]);
    nodes[2]["parent"] = json!(2);
    let first = json!({"cpuProfile": {"nodes": nodes, "samples": [3]}, "timeDeltas": [10]});
    let second = json!({"cpuProfile": {"samples": [3, 2]}, "timeDeltas": [10, 10]});
    vec![
        event("Profile", "P", 5, 1000, start),
        event("ProfileChunk", "P", 9, 1015, first),
        event("ProfileChunk", "P", 9, 1035, second),
        without(event("ProfileChunk", "P", 9, 1040, json!({})), &["args"]),
    ]
}

#[test]
fn functions_of_one_name_stay_apart() {
    let sandbox = Sandbox::new();
    let nodes = [
        node(1, "parse", "file:///a/index.js", 3, 0),
        node(2, "parse", "file:///b/index.js", 3, 0),
        node(3, "", "file:///min.js", 0, 10),
        node(4, "", "file:///min.js", 0, 90),
        node(5, "hot", "file:///min.js", 8, 0),
    ];
    let samples = [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5];
    let profile =
        json!({"nodes": nodes, "startTime": 0, "samples": samples, "timeDeltas": vec![1; 11]});

    let stacks = agent!["stacks", write(&sandbox, &profile)].json();
    assert_eq!(stacks.as_array().unwrap().len(), 5);
    let hot = json!({"name": "hot", "module": "min.js", "file": "file:///min.js", "line": 9, "self_samples": 3});
    assert_has(&stacks[0], &hot, "the first row");
}

#[test]
fn every_layout_gives_the_same_functions_and_times() {
    let old_node = |id, name, line, children: Value| json!({"functionName": name, "url": "file:///a.js", "lineNumber": line, "children": children, "id": id});
    let parse = old_node(3, "parse", 7, json!([]));
    let head = old_node(
        1,
        "(root)",
        0,
        json!([old_node(2, "main", 1, json!([parse]))]),
    );
    let mut out_of_order = whole();
    out_of_order["samples"] = json!([3, 2, 3]);
    out_of_order["timeDeltas"] = json!([10, 20, -10]);
    let stored = json!({"cpuProfile": whole()});
    let layouts = [
        whole(),
        out_of_order,
        json!({"id": 2, "result": {"profile": whole()}}),
        json!({"head": head, "startTime": 0.001, "endTime": 0.00103, "samples": [3, 3, 2], "timestamps": [1010, 1020, 1030]}),
        json!([event("CpuProfile", "I", 5, 1040, stored.clone())]),
        json!([event("CpuProfile", "X", 5, 1000, stored)]),
        json!(chunks(json!({"startTime": 1000}))),
        // The profiler's clock is not the trace's.
        json!(chunks(json!({"startTime": 90_000_000}))),
    ];
    for layout in layouts {
        let sandbox = Sandbox::new();
        let input = write(&sandbox, &layout);

        let stacks = agent!["stacks", input, "--strict"].json();
        assert_eq!(stacks.as_array().unwrap().len(), 2, "{layout}");
        let parse = json!({"name": "parse", "line": 7, "self_samples": 2});
        assert_has(&stacks[0], &parse, &layout);
        let main = json!({"name": "main", "line": 1, "self_samples": 1, "total_samples": 3});
        assert_has(&stacks[1], &main, &layout);
        let late = agent!["stacks", input, "--begin", "1025us"].json();
        let only_main = json!({"name": "main", "total_samples": 1});
        assert_has(&late[0], &only_main, &layout);
    }
}

/// `slow` has 20 samples that are 10 ms apart, and `quick` then has 10,000 that are 10 µs apart. Two are out of order.
fn uneven() -> Value {
    let nodes = [
        node(1, "slow", "file:///a.js", 0, 0),
        node(2, "quick", "file:///a.js", 4, 0),
        node(3, "(idle)", "", -1, -1),
    ];
    let samples = [vec![1; 20], vec![2; 10_000], vec![3]].concat();
    let mut deltas = [vec![0], vec![10_000; 20], vec![10; 10_000]].concat();
    deltas[5..8].copy_from_slice(&[20_000, -10_000, 20_000]);
    json!({"nodes": nodes, "startTime": 0, "endTime": 300_000, "samples": samples, "timeDeltas": deltas})
}

/// The profile of `uneven` in a trace, whose thread is in a task for 400 ms.
fn uneven_in_trace() -> Value {
    let chunk = json!({"cpuProfile": without(uneven(), &["timeDeltas"]), "timeDeltas": uneven()["timeDeltas"]});
    json!([
        event("Profile", "P", 5, 0, json!({"startTime": 0})),
        event("ProfileChunk", "P", 9, 300_000, chunk),
        {"ph": "X", "name": "RunTask", "pid": 1, "tid": 5, "ts": 0, "dur": 400_000},
        {"ph": "X", "name": "Raster", "pid": 1, "tid": 6, "ts": 0, "dur": 300_000}
    ])
}

#[test]
fn a_sample_weighs_the_time_until_the_next() {
    for layout in [uneven(), uneven_in_trace()] {
        let sandbox = Sandbox::new();
        let input = write(&sandbox, &layout);
        let exported = sandbox.path("out.json");
        agent!["convert", input, "-o", exported].text();

        for input in [input, exported] {
            let stacks = agent!["stacks", input].json();
            let slow = json!({"name": "slow", "self_samples": 20, "self_ns": 200_000_000});
            assert_has(&stacks[0], &slow, &input);
            let why = agent!["why", input].json();
            assert_eq!(
                row(&why, json!({"function": "slow"}))["cost_ns"],
                200_000_000
            );
            assert_eq!(
                row(&why, json!({"function": "quick"}))["cost_ns"],
                100_000_000
            );
        }
    }
}

#[test]
fn the_functions_of_a_trace_have_shares_of_its_path_and_belong_to_their_thread() {
    let sandbox = Sandbox::new();
    let input = write(&sandbox, &uneven_in_trace());

    let why = agent!["why", input].json();
    assert_eq!(why[0]["function"], "RunTask");
    assert_has(
        &why[1],
        &json!({"function": "slow", "share": 0.5, "tid": 5}),
        &why,
    );
    let of_other = agent!["why", input, "--task", "6"].json();
    assert_eq!(of_other.as_array().unwrap().len(), 1, "{of_other}");
}

#[test]
fn times_are_not_added_to_the_counts_of_another_file() {
    let sandbox = Sandbox::new();
    let counted = sandbox.write("a.folded", "main;parse 7\n");

    let stacks = agent!["stacks", write(&sandbox, &whole()), counted].json();
    assert_has(
        &stacks[0],
        &json!({"name": "parse", "self_samples": 7, "self_share": 0.7}),
        &stacks,
    );
}

#[test]
fn samples_without_times_are_spread_evenly_with_a_warning() {
    let sandbox = Sandbox::new();
    let input = write(&sandbox, &without(whole(), &["timeDeltas"]));

    let late = agent!["stacks", input, "--begin", "1015us"].json();
    assert_has(
        &late[0],
        &json!({"name": "main", "total_samples": 1}),
        &input,
    );
    let warnings = agent!["info", input].json()["warnings"].to_string();
    assert!(warnings.contains("spread evenly"), "{warnings}");
}

#[test]
fn totals_serve_where_there_are_no_samples() {
    for (key, total, weight) in [
        ("hitCount", json!(4), 4.0),
        ("selfTime", json!(1.5), 1_500_000.0),
        ("selfSize", json!(512), 512.0),
    ] {
        let sandbox = Sandbox::new();
        let leaf = json!({"functionName": "parse", key: total});
        let profile = json!({"head": {"functionName": "main", key: total, "children": [leaf]}});
        let input = write(&sandbox, &profile);

        let stacks = agent!["stacks", input].json();
        let main = row(&stacks, json!({"name": "main"}));
        assert_eq!(main["self_weight"].as_f64(), Some(weight), "{key}");
        assert_eq!(main["total_weight"].as_f64(), Some(2.0 * weight), "{key}");
        assert_eq!(agent!["info", input].json()["start_ns"], Value::Null);
    }
}

#[test]
fn an_old_tree_may_be_of_any_depth() {
    let sandbox = Sandbox::new();
    let callers = r#"{"functionName": "walk", "children": ["#.repeat(20_000);
    let leaf = r#"{"functionName": "leaf", "hitCount": 3}"#;
    let text = format!(r#"{{"head": {callers}{leaf}{}}}"#, "]}".repeat(20_000));

    let stacks = agent!["stacks", sandbox.write("deep", text)].json();
    assert_eq!(row(&stacks, json!({"name": "walk"}))["total_samples"], 3);
}

#[test]
fn a_worker_keeps_its_own_samples() {
    let sandbox = Sandbox::new();
    let mut events = chunks(json!({"startTime": 1000}));
    events.push(event(
        "CpuProfile",
        "I",
        6,
        1040,
        json!({"cpuProfile": whole()}),
    ));
    let input = write(&sandbox, &json!(events));

    let sql = "select tid, count(*) as samples from samples group by tid order by tid";
    assert_eq!(
        agent!["query", sql, input].json(),
        json!([{"tid": 5, "samples": 3}, {"tid": 6, "samples": 3}])
    );
}

#[test]
fn two_profiles_of_one_thread_and_time_are_not_added_up() {
    let mut by_debugger = chunks(json!({"startTime": 1000, "source": "Inspector"}));
    for event in &mut by_debugger {
        event["id"] = json!("0x2");
    }
    let stored = event("CpuProfile", "I", 5, 1040, json!({"cpuProfile": whole()}));
    for second in [by_debugger, vec![stored]] {
        let sandbox = Sandbox::new();
        let first = chunks(json!({"startTime": 1000, "source": "Internal"}));
        let input = write(&sandbox, &json!([first, second].concat()));

        let stacks = agent!["stacks", input].json();
        assert_eq!(row(&stacks, json!({"name": "main"}))["total_samples"], 3);
    }
}

#[test]
fn an_export_does_not_repeat_a_whole_profile() {
    let sandbox = Sandbox::new();
    let stored = event("CpuProfile", "I", 5, 1040, json!({"cpuProfile": whole()}));
    let exported = sandbox.path("out.json");
    agent!["convert", write(&sandbox, &json!([stored])), "-o", exported].text();

    assert_eq!(agent!["info", exported].json()["samples"], 3);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn published_profiles_have_all_their_samples() {
    let old = corpus("published/node-10.cpuprofile");
    let listed = read_json(&old)["samples"].as_array().unwrap().len();
    assert_eq!(agent!["info", old].json()["samples"], listed);
    // Two nodes of `d` have a `hitCount` of 14.
    let stacks = agent!["stacks", old].json();
    assert_eq!(row(&stacks, json!({"name": "d"}))["self_samples"], 28);

    // This is the sum of the lengths of `samples` in its `CpuProfile` events.
    let worker = corpus("published/devtools-66-worker.json.gz");
    assert_eq!(agent!["info", worker].json()["samples"], 8239);

    let same_names = agent!["stacks", corpus("faults/cpuprofile-same-names.cpuprofile")].json();
    assert_eq!(same_names.as_array().unwrap().len(), 5);
    assert_eq!(same_names[0]["name"], "hot");
}
