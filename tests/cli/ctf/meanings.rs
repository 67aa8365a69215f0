//! What the events of each tracer become.

use serde_json::{Value, json};

use super::{bare_trace, rows};
use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, entries, fixture, row};

/// Its CPU, the events discarded there so far, and the time and name of each of its events.
type Packet<'a> = (u8, u8, &'a [(u8, &'a str)]);

#[track_caller]
fn assert_row(table: &Value, name: &str, expected: Value) {
    assert_has(row(table, json!({ "name": name })), &expected, name);
}

#[test]
fn zephyr_threads_go_by_address_and_what_follows_a_switch_says_why_it_was() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(
        &sandbox,
        "0 thread_switched_in thread_id=1 name=main
        5 thread_create thread_id=2 name=unknown
        5 thread_info thread_id=2 name=unknown stack_size=2048
        6 thread_name_set thread_id=2 name=worker
        8 thread_ready thread_id=2 name=worker
        10 thread_switched_out thread_id=1 name=main
        10 thread_switched_in thread_id=2 name=worker
        12 semaphore_take_enter id=7
        13 semaphore_take_blocking id=7
        20 thread_switched_out thread_id=2 name=worker
        20 thread_switched_in thread_id=1 name=main
        21 mutex_lock_enter id=16
        22 mutex_lock_exit id=16 ret=0
        25 mutex_unlock_enter id=16
        26 mutex_unlock_exit id=16 ret=0
        50 isr_enter
        51 thread_ready thread_id=2 name=worker
        53 isr_exit
        60 thread_switched_out thread_id=1 name=main
        60 thread_switched_in thread_id=2 name=worker
        62 semaphore_take_exit id=7 ret=0
        63 timer_start id=9
        64 timer_stop id=9
        65 thread_abort thread_id=2 name=worker
        70 thread_switched_out thread_id=2 name=worker
        70 thread_switched_in thread_id=1 name=main
        100 named_event name=done",
    );

    let tasks = agent!["tasks", trace, "--strict"].json();
    assert_row(
        &tasks,
        "main",
        json!({"running_ns": 80, "runnable_ns": 20, "involuntary_switches": 2}),
    );
    let worker = json!({"tid": 2, "running_ns": 20, "runnable_ns": 2 + 9, "sleeping_ns": 31, "unsplit_ns": 3, "start_ns": 5,
        "end_ns": 70, "stack_size_bytes": 2048});
    assert_row(&tasks, "worker", worker);
    let slices = agent!["slices", trace].json();
    assert_eq!(slices.as_array().unwrap().len(), 5);
    for (name, total_ns) in [
        ("semaphore_take", 50),
        ("isr", 3),
        ("mutex_lock", 1),
        ("mutex 0x10 held", 4),
    ] {
        assert_row(&slices, name, json!({"count": 1, "total_ns": total_ns}));
    }
}

#[test]
fn without_ready_events_a_zephyr_switch_is_neither_voluntary_nor_involuntary() {
    let sandbox = Sandbox::new();
    let script =
        "0 thread_switched_in thread_id=1 name=main\n10 thread_switched_out thread_id=1 name=main
        20 thread_switched_in thread_id=1 name=main\n30 thread_switched_out thread_id=1 name=main";

    let tasks = agent!["tasks", bare_trace(&sandbox, script)].json();
    assert_row(
        &tasks,
        "main",
        json!({"switches": 2, "voluntary_switches": null, "involuntary_switches": null}),
    );
}

/// A user trace of LTTng's.
fn user_trace(sandbox: &Sandbox, thread: Option<u8>, packets: &[Packet]) -> std::path::PathBuf {
    let names = [
        "app:job_begin",
        "app:job_end",
        "app:call_begin",
        "app:call_end",
    ];
    let context = if thread.is_some() {
        "event.context := struct { u8 _vtid; };"
    } else {
        ""
    };
    let mut metadata = format!(
        r#"/* CTF 1.8 */ typealias integer {{ size = 8; }} := u8;
        trace {{ major = 1; minor = 8; byte_order = le; }}; env {{ tracer_name = "lttng-ust"; }};
        stream {{ event.header := struct {{ u8 timestamp, id; }}; {context}
            packet.context := struct {{ u8 timestamp_begin, timestamp_end, packet_size, events_discarded, cpu_id; }}; }};"#
    );
    for (id, name) in names.iter().enumerate() {
        let fields = if name.contains("call") {
            "u8 _worker_id;"
        } else {
            "u8 _unused;"
        };
        metadata +=
            &format!("event {{ name = {name:?}; id = {id}; fields := struct {{ {fields} }}; }};");
    }
    let mut streams = std::collections::BTreeMap::<u8, Vec<u8>>::new();
    for &(cpu, discarded, events) in packets {
        let mut packet = vec![events[0].0, events[events.len() - 1].0, 0, discarded, cpu];
        for &(time, name) in events {
            packet.extend([
                time,
                names
                    .iter()
                    .position(|known| known.ends_with(name))
                    .unwrap() as u8,
            ]);
            packet.extend(thread);
            packet.push(1);
        }
        packet[2] = packet.len() as u8 * 8;
        streams.entry(cpu).or_default().extend(packet);
    }
    for (cpu, stream) in streams {
        sandbox.write(&format!("trace/channel0_{cpu}"), stream);
    }
    sandbox.write("trace/metadata", metadata);
    sandbox.path("trace")
}

#[test]
fn a_slice_that_is_open_while_events_are_lost_is_unfinished() {
    for name in ["job", "call"] {
        let [begin, end] = ["begin", "end"].map(|half| format!("{name}_{half}"));
        // Every slice takes 2 ns. The end at 12 and the beginning at 98 are lost.
        let packets: [Packet; 2] = [
            (0, 0, &[(0, &begin), (2, &end), (10, &begin)]),
            (0, 2, &[(100, &end), (110, &begin), (112, &end)]),
        ];
        let sandbox = Sandbox::new();

        let slices = agent!["slices", user_trace(&sandbox, Some(7), &packets)].json();
        assert_row(
            &slices,
            &format!("app:{name}"),
            json!({"count": 2, "max_ns": 2, "unfinished": 1}),
        );
    }
}

#[test]
fn without_thread_ids_a_slice_whose_thread_moved_is_unfinished() {
    // Every job takes 2 ns. The second moves from CPU 0 to CPU 1, and the third moves back.
    let packets: [Packet; 2] = [
        (
            0,
            0,
            &[
                (0, "job_begin"),
                (2, "job_end"),
                (10, "job_begin"),
                (100, "job_end"),
            ],
        ),
        (1, 0, &[(12, "job_end"), (98, "job_begin")]),
    ];
    let sandbox = Sandbox::new();

    let slices = agent!["slices", user_trace(&sandbox, None, &packets)].json();
    assert_row(
        &slices,
        "app:job",
        json!({"count": 1, "max_ns": 2, "unfinished": 2}),
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn zephyr_run_times_are_exact_under_both_headers() {
    let folder = corpus("upstream/zephyr");
    for name in ["sched-32bit", "sched-64bit"] {
        let tasks = agent!["tasks", folder.join(name)].json();
        for line in std::fs::read_to_string(folder.join(format!("{name}.tasks-exact.csv")))
            .unwrap()
            .lines()
            .skip(1)
        {
            let cells: Vec<&str> = line.split(',').collect();
            let [tid, running_ns] = [0, 3].map(|index| cells[index].parse::<i64>().unwrap());
            assert_row(
                &tasks,
                cells[1],
                json!({"tid": tid, "running_ns": running_ns}),
            );
        }
    }
    assert_has(
        &agent!["info", folder.join("named-events")].json(),
        &json!({"events": 17, "end_ns": 16_001_807_125u64}),
        "",
    );
    let functions = agent!["info", folder.join("instrumentation")].json();
    assert_has(
        &functions,
        &json!({"slices": 205, "unfinished_slices": 212 - 205, "start_ns": 6_997_446}),
        "",
    );
}

#[test]
fn names_pair_by_convention_only_where_both_halves_exist() {
    let sandbox = Sandbox::new();
    let script = "0 db:query_begin\n1 db:io_entry\n4 db:io_exit\n10 db:query_end\n11 job.start\n13 job.stop\n14 db:lone_start";
    let slices = agent!["slices", bare_trace(&sandbox, script), "--strict"].json();

    assert_eq!(slices.as_array().unwrap().len(), 3);
    assert_row(&slices, "db:query", json!({"total_ns": 10, "self_ns": 7}));
    assert_row(&slices, "job", json!({"total_ns": 2}));
}

#[test]
fn pairs_that_carry_an_id_may_overlap() {
    let sandbox = Sandbox::new();
    let script = "0 job_start job_id=1\n1 job_start job_id=2\n2 job_start job_id=3\n10 job_stop job_id=1\n100 job_stop job_id=2";
    let slices = agent!["slices", bare_trace(&sandbox, script), "--strict"].json();
    assert_row(
        &slices,
        "job",
        json!({"count": 2, "min_ns": 10, "max_ns": 99, "unfinished": 1}),
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn ros_callbacks_are_named_by_node_topic_and_symbol() {
    let trace = corpus("ctf/real/lttng-ust-ros2");
    let slices = rows(&mut agent!["slices", trace]);

    assert_eq!(
        slices
            .iter()
            .map(|slice| slice["count"].as_u64().unwrap())
            .sum::<u64>(),
        6065
    );
    for start in [
        "/source | timer 5.00 ms | std::_Bind<void (SourceNode::*",
        "/sink | /topic_b | SinkNode::SinkNode(",
    ] {
        assert!(
            slices
                .iter()
                .any(|slice| slice["name"].as_str().unwrap().starts_with(start)),
            "{start} in {slices:?}"
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn reactions_keep_their_nanoseconds_and_triggers_their_logical_time() {
    let sandbox = Sandbox::new();
    let folder = corpus("upstream/reactor-cpp");
    let slices = agent!["slices", folder.join("trace"), "--strict"].json();
    assert_row(
        &slices,
        "Main.src.tick",
        json!({"count": 3, "min_ns": 4010, "p50_ns": 4110, "max_ns": 4210}),
    );
    assert_row(
        &slices,
        "Main.sink.print",
        json!({"count": 3, "min_ns": 100, "p50_ns": 170, "max_ns": 240}),
    );

    agent!["convert", folder.join("trace"), "-o", sandbox.path("t.twl")].text();
    let events = agent!["events", sandbox.path("t.twl")].json();
    let script = crate::support::read_json(folder.join("trace.ctf_to_json.json"));
    let instants: Vec<_> = script["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "i")
        .collect();
    assert!(!instants.is_empty());
    for instant in instants {
        let mut args = instant["args"].clone();
        args["cname"] = instant["cname"].clone();
        row(
            &events,
            json!({"name": instant["name"], "pid": instant["pid"], "tid": instant["tid"], "fields": args, "ts_ns": args["timestamp_ns"]}),
        );
    }
}

/// The figures follow from `fixtures/ctf/allocator.c`.
#[test]
fn lttng_ust_gives_functions_and_allocations() {
    let trace = fixture("ctf/lttng-ust");
    let of_program = |command: &str, columns: &[&str]| {
        let mut rows = rows(&mut agent![command, trace, "--strict"]);
        rows.retain(|row| row["name"].as_str().unwrap().starts_with("allocator+0x"));
        let mut numbers: Vec<Vec<_>> = rows
            .iter()
            .map(|row| {
                columns
                    .iter()
                    .map(|&name| row[name].as_i64().unwrap())
                    .collect()
            })
            .collect();
        numbers.sort();
        numbers
    };

    assert_eq!(of_program("slices", &["count"]), [[1], [1], [3]]);
    let sites = of_program(
        "memory",
        &["allocations", "bytes", "peak_bytes", "live_bytes"],
    );
    assert_eq!(
        sites,
        [
            [1, 4321, 4321, 4321],
            [3, 3000, 3000, 1000],
            [5, 3500, 700, 0]
        ]
    );
    assert_row(
        &agent!["memory", trace, "--by=size"].json(),
        "700",
        json!({"allocations": 5, "live_bytes": 0}),
    );
    // The tracer's own library allocates 312 bytes first.
    assert_row(
        &agent!["counters", trace].json(),
        "live bytes",
        json!({"max": 312 + 2000 + 4321}),
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn both_function_tracers_pair_every_exit() {
    let folder = corpus("ctf/real");
    for (name, exits) in [
        ("lttng-ust-cyg-profile", 2487),
        ("lttng-ust-cyg-profile-fast", 2579),
    ] {
        assert_has(
            &agent!["info", folder.join(name)].json(),
            &json!({"slices": exits, "unfinished_slices": 3}),
            name,
        );
    }
}

/// Another tracer's name turns the shortcuts for LTTng's events off, and a `.twl` file has the rows that `info` only counts.
#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_quick_ways_through_a_kernel_trace_give_what_the_general_way_does() {
    let original = corpus("ctf/real/lttng-kernel-build/kernel");
    let sandbox = Sandbox::new();
    for file in entries(&original).iter().filter(|file| file.is_file()) {
        let mut bytes = std::fs::read(file).unwrap();
        if file.ends_with("metadata") {
            let at = bytes
                .windows(13)
                .position(|name| name == b"lttng-modules")
                .unwrap();
            bytes[at] = b'x';
        }
        sandbox.write(
            &format!("renamed/{}", file.file_name().unwrap().display()),
            bytes,
        );
    }
    let [quick, general] = [
        (&original, "quick.twl"),
        (&sandbox.path("renamed"), "general.twl"),
    ]
    .map(|(trace, name)| {
        agent!["convert", trace, "-o", sandbox.path(name)].text();
        sandbox.path(name)
    });

    for table in ["tasks", "syscalls"] {
        assert_eq!(
            agent![table, quick].json(),
            agent![table, general].json(),
            "{table}"
        );
    }
    assert_eq!(
        agent!["info", original].json(),
        agent!["info", quick].json()
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn kernel_traces_go_through_the_scheduler() {
    let folder = corpus("ctf/real");
    for (name, switches) in [("lttng-kernel-build", 1691), ("perf-to-ctf", 562)] {
        assert_eq!(
            agent!["info", folder.join(name)].json()["switches"],
            switches,
            "{name}"
        );
    }
}

#[test]
fn without_thread_ids_slices_that_could_be_each_others_are_marked_as_inferred() {
    for name in ["job", "call"] {
        let [begin, end] = ["begin", "end"].map(|half| format!("{name}_{half}"));
        // One thread is preempted at 11. Nothing says which of the two ends at 20.
        let events = [
            (0, &*begin),
            (2, &end),
            (10, &begin),
            (11, &begin),
            (20, &end),
            (40, &end),
        ];
        let sandbox = Sandbox::new();

        let slices = agent!["slices", user_trace(&sandbox, None, &[(0, 0, &events)])].json();
        assert_row(
            &slices,
            &format!("app:{name}"),
            json!({"count": 1, "max_ns": 2}),
        );
        assert_row(
            &slices,
            &format!("app:{name} (inferred)"),
            json!({"count": 2, "total_ns": 39}),
        );
    }
}

#[test]
fn a_zephyr_mutex_that_is_handed_over_is_held_twice() {
    let sandbox = Sandbox::new();
    // The trace begins while `low` runs. It locks twice, and `high` gets the mutex inside its second unlock.
    let script = "10 mutex_lock_exit id=16 ret=0
        11 mutex_lock_exit id=16 ret=0
        12 mutex_unlock_enter id=16
        13 mutex_unlock_exit id=16 ret=0
        29 mutex_unlock_enter id=16
        30 thread_switched_out thread_id=1 name=low
        31 thread_switched_in thread_id=2 name=high
        32 mutex_lock_exit id=16 ret=0
        36 mutex_unlock_enter id=16
        37 mutex_unlock_exit id=16 ret=0
        90 thread_switched_out thread_id=2 name=high
        90 thread_switched_in thread_id=1 name=low
        91 mutex_unlock_exit id=16 ret=0";

    let slices = agent!["slices", bare_trace(&sandbox, script)].json();
    let holds = json!({"count": 2, "min_ns": 37 - 32, "max_ns": 30 - 10, "unfinished": 0});
    assert_row(&slices, "mutex 0x10 held", holds);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_corpus_has_every_hold_of_its_mutex() {
    let slices = agent!["slices", corpus("faults/zephyr-mutex-handover")].json();
    assert_row(&slices, "mutex 0x20001f00 held", json!({"count": 21}));
}

#[test]
fn a_zephyr_silence_beyond_the_wrap_of_the_clock_is_found_from_a_timeout() {
    let sandbox = Sandbox::new();
    // The script has the true times, of which the stream keeps 32 bits. The sleep takes 10 s, and the wait 5 s.
    let trace = |sleep_us: u64| {
        let script = format!(
            "0 thread_switched_in thread_id=1 name=main
            1000 k_sleep_enter timeout={sleep_us}
            2000 thread_switched_out thread_id=1 name=main
            10000002000 thread_switched_in thread_id=1 name=main
            10000003000 k_sleep_exit timeout={sleep_us} ret=0
            10000004000 semaphore_take_enter timeout=5000000
            10000005000 thread_switched_out thread_id=1 name=main
            15000005000 thread_switched_in thread_id=1 name=main
            15000006000 semaphore_take_exit timeout=5000000 ret={}
            15500006000 idle",
            -11_i32 as u32
        );
        bare_trace(&sandbox, &script)
    };

    let slices = agent!["slices", trace(10_000_000)].json();
    assert_row(&slices, "k_sleep", json!({"total_ns": 10_000_002_000_u64}));
    assert_row(
        &slices,
        "semaphore_take",
        json!({"total_ns": 5_000_002_000_u64}),
    );
    let tasks = agent!["tasks", trace(10_000_000)].json();
    assert_row(&tasks, "main", json!({"running_ns": 500_006_000}));
    let info = agent!["info", trace(10_000_000)].json();
    let warning = info["warnings"][0].as_str().unwrap();
    assert!(
        warning.contains("inferred from a timeout (2 times"),
        "{warning}"
    );
    let info = agent!["info", trace(10_000_000)].text();
    assert!(
        info.contains("silences whose length is inferred: 1."),
        "{info}"
    );

    // No number of wraps makes this sleep last 8 s.
    let refusal = agent!["info", trace(8_000_000), "--strict"].failure(1);
    assert!(refusal.contains("ended before its timeout"), "{refusal}");
}
