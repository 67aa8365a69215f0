//! The Firefox Profiler's formats, typed and as Python and samply wrote them.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent;
use crate::speedscope::weights;
use crate::support::{Run, Sandbox, assert_has, corpus, fixture, read_json, row};

fn write(sandbox: &Sandbox, profile: &Value) -> PathBuf {
    sandbox.write("profile", profile.to_string())
}

fn gecko() -> Value {
    read_json(fixture("text/gecko.json"))
}

/// A processed profile of version 49. `main` calls `parse`, which has two of the three samples.
fn processed() -> Value {
    json!({
        "meta": {"preprocessedProfileVersion": 49, "categories": [{"name": "DOM"}]},
        "libs": [{"name": "app"}],
        "threads": [{
            "name": "main", "pid": "7", "tid": "8.1",
            "stringArray": ["main", "parse", "src/a.js", "app"],
            "resourceTable": {"name": [3], "lib": [0]},
            "funcTable": {"name": [0, 1], "isJS": [false, true], "resource": [0, -1], "fileName": [null, 2], "lineNumber": [null, 7]},
            "frameTable": {"func": [0, 1], "address": [16, -1]},
            "stackTable": {"frame": [0, 1], "prefix": [null, 0]},
            "samples": {"stack": [1, 1, 0], "time": [1, 2, 3], "weight": null, "weightType": "samples"},
        }],
    })
}

pub fn gecko_fixture(_: &Sandbox) -> PathBuf {
    let input = fixture("text/gecko.json");
    let stacks = agent!["stacks", input, "--strict"].json();
    let decode = json!({
        "name": "decode", "module": "audio.js", "file": "https://example.com:8080/audio.js", "line": 4, "self_samples": 2
    });
    assert_has(&stacks[0], &decode, &input);
    let main = json!({"name": "main", "module": "player", "self_samples": 1, "total_samples": 3});
    assert_has(&stacks[1], &main, &input);
    let seek = json!({"name": "Seek", "total_ns": 1_200_000});
    assert_has(&agent!["slices", input].json()[0], &seek, &input);
    input
}

#[test]
fn the_oldest_and_the_newest_processed_layouts_give_the_same() {
    let mut old = processed();
    old["meta"]["preprocessedProfileVersion"] = json!(20);
    old["threads"][0]["libs"] = old["libs"].take();
    let thread = &processed()["threads"][0];
    let new = json!({
        "meta": {"preprocessedProfileVersion": 70},
        "libs": [{"name": "app"}],
        "shared": {
            "stringArray": thread["stringArray"],
            "sources": {"filename": [2]},
            "funcTable": {"name": [0, 1], "isJS": [false, true], "source": [null, 0], "lineNumber": [null, 7]},
            "frameTable": {"func": [0, 1], "lib": [0, -1]},
            "stackTable": {"frame": [0, 1], "prefixOffset": [0, 1]},
        },
        "threads": [{"name": "main", "pid": "7", "tid": 8, "samples": {"stack": [1, 1, 0], "timeDeltas": [1, 1, 1]}}],
    });
    for layout in [old, processed(), new] {
        let sandbox = Sandbox::new();
        let input = write(&sandbox, &layout);

        let stacks = agent!["stacks", input, "--strict"].json();
        let parse = json!({"name": "parse", "file": "src/a.js", "line": 7, "self_samples": 2});
        assert_has(&stacks[0], &parse, &layout);
        let main = json!({"name": "main", "module": "app", "self_samples": 1, "total_samples": 3});
        assert_has(&stacks[1], &main, &layout);
        let ids = json!({"pid": 7, "tid": 8});
        assert_has(&agent!["tasks", input].json()[0], &ids, &layout);
        let span = json!({"start_ns": 1_000_000, "end_ns": 3_000_000});
        assert_has(&agent!["info", input].json(), &span, &layout);
    }
}

#[test]
fn samples_count_by_their_weights() {
    for (weight_type, event, scale) in [
        ("samples", "samples", 1.0),
        ("tracing-ms", "time", 1e6),
        ("bytes", "bytes", 1.0),
    ] {
        let sandbox = Sandbox::new();
        let mut profile = processed();
        profile["threads"][0]["samples"]["weightType"] = json!(weight_type);
        profile["threads"][0]["samples"]["weight"] = json!([2, -3, 10]);
        let input = write(&sandbox, &profile);

        let stacks = agent!["stacks", input, "--of", event].json();
        assert_eq!(
            weights(&stacks, json!({"name": "main"})),
            [10.0 * scale, 12.0 * scale]
        );
        let negative = agent!["stacks", input, "--of", format!("{event} (negative)")].json();
        assert_eq!(
            weights(&negative, json!({"name": "parse"})),
            [3.0 * scale; 2]
        );
    }
}

#[test]
fn another_process_is_moved_to_its_parents_clock() {
    let mut child = gecko();
    child["meta"]["startTime"] = json!(1_700_000_000_100_i64);
    child["threads"][0]["pid"] = json!(60);
    // Old versions have it as a string among the threads.
    for (list, entry) in [
        ("processes", child.clone()),
        ("threads", json!(child.to_string())),
    ] {
        let sandbox = Sandbox::new();
        let mut parent = gecko();
        parent[list].as_array_mut().unwrap().push(entry);

        let info = agent!["info", write(&sandbox, &parent)].json();
        let expected =
            json!({"processes": 2, "samples": 6, "start_ns": 1_000_000, "end_ns": 103_000_000});
        assert_has(&info, &expected, list);
    }
}

#[test]
fn markers_with_and_without_phases_become_slices_and_instants() {
    let timing = |name| json!({"type": "UserTiming", "name": name, "startTime": 2, "endTime": 9});
    let tracing = |interval| json!({"type": "tracing", "interval": interval});
    let with_phases = json!({
        "name": [0, 1, 0, 3], "phase": [2, 1, 3, 0], "startTime": [1, 2, 0, 6], "endTime": [0, 9, 5, 0],
        "category": [0, 0, 0, 0], "data": [null, timing("load"), null, {"type": "Text", "text": 2}],
    });
    let without_phases = json!({
        "name": [0, 1, 0, 3], "time": [1, 9, 5, 6],
        "data": [tracing("start"), timing("load"), tracing("end"), {"type": "Text", "text": 2}],
    });
    for markers in [with_phases, without_phases] {
        let sandbox = Sandbox::new();
        let mut profile = processed();
        profile["meta"]["markerSchema"] =
            json!([{"name": "Text", "fields": [{"key": "text", "format": "unique-string"}]}]);
        profile["threads"][0]["markers"] = markers;
        let input = write(&sandbox, &profile);

        // The two overlap, and neither is the other's child.
        let slices = agent!["slices", input, "--strict"].json();
        assert_eq!(row(&slices, json!({"name": "main"}))["self_ns"], 4_000_000);
        assert_eq!(row(&slices, json!({"name": "load"}))["self_ns"], 7_000_000);
        assert_eq!(agent!["info", input].json()["instants"], 1);
        let exported = sandbox.path("out.json");
        agent!["convert", input, "-o", exported].text();
        let events = read_json(exported)["traceEvents"].take();
        assert_eq!(
            row(&events, json!({"name": "app"}))["args"]["text"],
            "src/a.js"
        );
    }
}

#[test]
fn the_changes_of_a_memory_counter_add_up() {
    let samples = json!({"time": [1, 2, 3], "count": [100, 50, -120]});
    for (key, table) in [
        ("samples", samples.clone()),
        ("sampleGroups", json!([{"samples": samples}])),
    ] {
        let sandbox = Sandbox::new();
        let mut profile = processed();
        profile["counters"] =
            json!([{"name": "malloc", "category": "Memory", "pid": "7", key: table}]);

        let counters = agent!["counters", write(&sandbox, &profile)].json();
        let malloc = row(&counters, json!({"name": "malloc", "pid": 7}));
        assert_eq!(
            ["max", "last"].map(|of| malloc[of].as_f64()),
            [Some(150.0), Some(30.0)]
        );
    }
}

#[test]
fn a_stack_that_is_its_own_caller_is_skipped_with_a_warning() {
    let sandbox = Sandbox::new();
    let mut profile = processed();
    profile["threads"][0]["stackTable"]["prefix"] = json!([null, 1]);

    let info = agent!["info", write(&sandbox, &profile)].json();
    assert_eq!(info["samples"], 1);
    assert!(info["warnings"].to_string().contains("(2 times)"), "{info}");
}

#[test]
fn deep_json_is_an_error_and_a_long_shared_argument_is_cut() {
    let sandbox = Sandbox::new();
    let deep = format!(r#"{{"meta": {{"stackwalk": {}"#, "[".repeat(200));
    let error = agent!["info", sandbox.write("deep", deep)].failure(1);
    assert!(error.contains("recursion limit"), "{error}");

    let mut profile = processed();
    profile["meta"]["markerSchema"] =
        json!([{"name": "Text", "data": [{"key": "text", "format": "unique-string"}]}]);
    let thread = &mut profile["threads"][0];
    thread["stringArray"]
        .as_array_mut()
        .unwrap()
        .push(json!("é".repeat(3000)));
    thread["markers"] = json!({"name": [3], "time": [1], "data": [{"type": "Text", "text": 4}]});
    let exported = sandbox.path("out.json");
    agent!["convert", write(&sandbox, &profile), "-o", exported].text();
    let events = read_json(exported)["traceEvents"].take();
    assert_eq!(
        row(&events, json!({"name": "app"}))["args"]["text"],
        "é".repeat(2048)
    );
}

#[test]
fn python_gives_the_counts_of_its_own_folded_stacks() {
    let stacks = agent!["stacks", fixture("profiles/python.json"), "--strict"].json();
    let folded = std::fs::read_to_string(fixture("profiles/python.folded")).unwrap();

    for name in ["heavy", "light", "nap", "<module>", "Thread.join"] {
        let lines = folded
            .lines()
            .filter(|line| line.contains(&format!(":{name}:")));
        let counts = lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap());
        let total = &row(&stacks, json!({"name": name}))["total_samples"];
        assert_eq!(*total, counts.sum::<u32>(), "{name}");
    }
}

#[test]
fn python_functions_stay_whole_although_threads_give_them_other_lines() {
    let sandbox = Sandbox::new();
    let mut profile = processed();
    profile["meta"]["product"] = json!("Python");
    let mut second = profile["threads"][0].clone();
    second["funcTable"]["lineNumber"] = json!([null, 9]);
    profile["threads"].as_array_mut().unwrap().push(second);

    let stacks = agent!["stacks", write(&sandbox, &profile)].json();
    assert_eq!(row(&stacks, json!({"name": "parse"}))["self_samples"], 4);
}

/// The profile has 80 samples at 0x112e and 23 at 0x1151. `nm` put `heavy` at 0x1129 and `light` at 0x114c.
#[test]
fn samply_has_offsets_until_its_symbols_are_added() {
    let profile = fixture("profiles/samply.json");

    let alone = agent!["stacks", profile].json();
    assert_has(
        &alone[0],
        &json!({"name": "work+0x112e", "self_samples": 80}),
        &profile,
    );
    assert!(agent!["info", profile].text().contains("--symfs"));
    let named = agent!["stacks", fixture("profiles/samply.syms.json"), profile].json();
    assert_has(
        &named[0],
        &json!({"name": "heavy", "module": "work", "self_samples": 80}),
        &profile,
    );
    assert_has(
        &named[1],
        &json!({"name": "light", "self_samples": 23}),
        &profile,
    );
    // This is the sum of `threadCPUDelta`, which is in microseconds.
    let tasks = agent!["tasks", profile].json();
    assert_eq!(
        row(&tasks, json!({"name": "work"}))["cpu_ns"],
        1_084_992_000
    );
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn addresses_are_named_from_a_program_of_the_same_build() {
    use std::process::Command;

    const BUILD_ID: &str = "00112233445566778899aabbccddeeff00112233";
    let sandbox = Sandbox::new();
    let program = sandbox.path("work");
    // Its addresses begin at 0x400000, so they differ from the offsets in the file.
    Command::new("cc")
        .args([
            "-O1",
            "-no-pie",
            &format!("-Wl,--build-id=0x{BUILD_ID}"),
            "-o",
        ])
        .args([&program, &fixture("profiles/work.c")])
        .text();
    let symbols = Command::new("nm").arg(&program).text();
    let heavy = symbols
        .lines()
        .find_map(|line| line.strip_suffix(" T heavy"))
        .unwrap();
    let relative = u64::from_str_radix(heavy, 16).unwrap() - 0x40_0000;

    for (build_id, name) in [
        (BUILD_ID, "heavy".to_owned()),
        ("ff", format!("work+{relative:#x}")),
    ] {
        let mut profile = gecko();
        profile["libs"] = json!([{
            "name": "work", "path": program, "codeId": build_id, "start": 0x40_1000, "end": 0x40_2000, "offset": 0x1000
        }]);
        profile["threads"][0]["stringTable"][1] = json!(format!("0x{heavy}"));

        let stacks = agent!["stacks", write(&sandbox, &profile)].json();
        assert_has(
            &stacks[0],
            &json!({"name": name, "self_samples": 2}),
            build_id,
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn published_profiles_have_all_their_samples() {
    let wrapped = corpus("published/firefox-63.json");
    let listed = read_json(&wrapped)["profile"]["threads"][0]["samples"]["data"].take();
    let info = agent!["info", wrapped].json();
    assert_eq!(info["samples"], listed.as_array().unwrap().len());
    // The recording says that it lasted 49.4 ms.
    assert!(info["end_ns"].as_i64().unwrap() < 49_400_000);

    // It has three threads with seven samples each.
    let processed = corpus("published/firefox-processed.json");
    assert_has(
        &agent!["info", processed].json(),
        &json!({"threads": 3, "samples": 21}),
        &processed,
    );
}
