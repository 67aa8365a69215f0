use proptest::prelude::*;

use super::workload_files;
use crate::import::{self, Options};
use crate::model::Trace;
use crate::source::Input;
use crate::table::{Cell, Table};
use tracewell_analysis::analysis::{self, Query};
use tracewell_testing::{answer, import_bytes, ints, table, warnings};

fn dump(heading: &str, [running, sleep, switches]: [i64; 3]) -> String {
    format!(
        "{heading}\n-----\nse.exec_start : {running}.000000\nse.sum_exec_runtime : {running}.000001\n\
         sum_sleep_runtime : {sleep}.000000\nsum_block_runtime : 1.000000\nwait_sum : {switches}.500000\n\
         iowait_sum : 99.000000\navg_atom : 0.000001\nnr_voluntary_switches : {switches}\nnr_involuntary_switches : 1\n\
         prio : 120\nuclamp.min : 7\nse.slice : 3000\nnuma_preferred_nid : -1\ncurrent_node=0, numa_group_id=0\n"
    )
}

/// Each count of the one domain is its position, from 1, times `scale`.
fn schedstat(version: u32, jiffies: u64, scale: u64) -> String {
    let (name, fields) = if version == 17 { ("MC ", 45) } else { ("", 36) };
    let counts: String = (1..=fields)
        .map(|field| format!(" {}", field * scale))
        .collect();
    let cpu = |cpu: u64| {
        format!(
            "cpu{cpu} 0 0 {} 0 0 0 {} 0 0\ndomain0 {name}1,00000003{counts}\n",
            10 * scale,
            (cpu + 1) * scale * 1000
        )
    };
    format!(
        "version {version}\ntimestamp {jiffies}\n{}{}",
        cpu(0),
        cpu(1)
    )
}

fn try_folder(files: &[(&str, &str)]) -> crate::Result<Trace> {
    let input = |&(name, text): &(&str, &str)| {
        Input::from_bytes(format!("log/{name}"), text).found_in("log")
    };
    import::load(files.iter().map(input).collect(), &Options::default())
}

fn folder(files: &[(&str, &str)]) -> Trace {
    try_folder(files).unwrap()
}

fn sched(trace: &Trace, by: &str) -> Table {
    answer(Query::new(trace).with("by", by), "sched")
}

const EXITS: &str = "Attaching 1 probe...\n\n@comm[5]: a]: [b @c\n@nr_involuntary_switches[5]: 1\n@nr_migrations[5]: 0\n\
    @nr_voluntary_switches[5]: 3\n@numa_preferred_nid[5]: -1\n@sum_exec_runtime[6]: 50\n@sum_exec_runtime[5]: 9000001\n\
    @unheard_of[5]: 4\n";

#[test]
fn a_run_is_after_minus_before_and_its_averages_cover_the_run() {
    let trace = folder(&[
        (
            "taskstat-before/1",
            &dump("a (b) (1, #threads: 1)", [10, 5, 2]),
        ),
        (
            "taskstat-after/1",
            &dump("a (b) (1, #threads: 1)", [22, 12, 6]),
        ),
        (
            "taskstat-before/2",
            &dump("gone (2, #threads: 2)", [10, 5, 2]),
        ),
    ]);

    let tasks = table(&trace, "tasks");
    let run = |columns| ints(&tasks, ("name", "a (b)"), columns);
    assert_eq!(
        run(["running_ns", "runnable_ns", "sleeping_ns", "blocked_ns"]),
        [12, 4, 7, 0].map(|ms| Some(ms * 1_000_000))
    );
    assert_eq!(
        run(["pid", "switches", "nr_switches", "avg_atom_ns"]),
        [1, 4, 4, 3_000_000].map(Some)
    );
    assert_eq!(
        run(["prio", "uclamp_min", "se_slice_ns", "numa_preferred_nid"]),
        [120, 7, 3000, -1].map(Some)
    );
    assert_eq!(
        ints(&tasks, ("tid", 2), ["pid", "running_ns", "switches"]),
        [None; 3]
    );
    assert_eq!(warnings(&trace), [""; 0]);
}

#[test]
fn an_id_that_is_used_again_gives_two_threads() {
    let trace = folder(&[
        (
            "taskstat-before/5",
            &dump("old (5, #threads: 1)", [4, 5, 2]),
        ),
        ("pertask.bpftrace.output", EXITS),
        ("taskstat-after/5", &dump("new (5, #threads: 1)", [2, 1, 1])),
    ]);

    let tasks = table(&trace, "tasks");
    assert_eq!(
        ints(&tasks, ("name", "a]: [b @c"), ["running_ns", "switches"]),
        [5_000_000, 1].map(Some)
    );
    assert_eq!(
        ints(&tasks, ("name", "new"), ["running_ns", "switches"]),
        [2_000_001, 2].map(Some)
    );
}

#[test]
fn maps_by_thread_are_tasks_even_with_fields_missing() {
    let tasks = table(&import_bytes(EXITS), "tasks");

    let columns = [
        "running_ns",
        "nr_switches",
        "avg_atom_ns",
        "avg_per_cpu_ns",
        "unheard_of",
    ];
    assert_eq!(
        ints(&tasks, ("tid", 5), columns),
        [Some(9_000_001), Some(4), Some(2_250_000), None, Some(4)]
    );
    assert_eq!(
        ints(&tasks, ("tid", 6), columns),
        [Some(50), None, None, None, None]
    );
}

#[test]
fn workload_files_take_labels_from_the_field_table_and_mark_an_undefined_average() {
    let fields = Input::from_bytes(
        "fields",
        "import os\nstats_map = {\n\"unheard_of\":\"se.unheard_of\",\n}\n",
    );

    let files = workload_files(Input::from_bytes("exits", EXITS), Some(fields)).unwrap();
    let lines: Vec<String> = files[0]
        .1
        .lines()
        .map(|line| line.replace(' ', ""))
        .collect();
    assert_eq!(
        lines[6..],
        [
            "se.sum_exec_runtime:9.000001",
            "se.unheard_of:4",
            "nr_switches:4",
            "avg_atom:2.25000025",
            "avg_per_cpu:-1"
        ]
    );
    assert_eq!(
        files[1].1.lines().last(),
        Some(format!("{:47}:{:>21}", "se.sum_exec_runtime", "5e-05").as_str())
    );
}

#[test]
fn each_version_of_schedstat_has_its_own_order_of_fields() {
    for (version, expected) in [
        (15, [1, 9, 21, 34]),
        (16, [9, 1, 21, 34]),
        (17, [12, 1, 30, 43]),
    ] {
        let trace = folder(&[
            ("later", &schedstat(version, 600, 3)),
            ("sooner", &schedstat(version, 100, 2)),
            ("domain_map.cfg", "domain0:MC\n"),
            ("config-6.1", "CONFIG_HZ_250=y\nCONFIG_HZ=250\n"),
        ]);

        let domains = sched(&trace, "domain");
        let columns = [
            "idle_count",
            "busy_count",
            "newly_idle_gained",
            "remote_wakeups",
        ];
        assert_eq!(ints(&domains, ("cpu", 1), columns), expected.map(Some));
        assert_eq!(
            [domains.cell(0, "domain"), domains.cell(0, "cpus")],
            [&"MC".into(), &"0-1,32".into()]
        );
        assert_eq!(
            ints(&sched(&trace, "cpu"), ("cpu", 1), ["run_ns", "elapsed_ns"]),
            [2000, 2_000_000_000].map(Some)
        );
        let mean = answer(Query::new(&trace).with("mean", "on"), "sched");
        assert_eq!(mean.cell(0, "run_ns").as_f64(), Some(1500.0));
    }
}

#[test]
fn a_count_wraps_at_32_bits() {
    let snapshot =
        |jiffies, calls| format!("version 15\ntimestamp {jiffies}\ncpu0 0 0 {calls} 0 0 0 0 0 0\n");
    let trace = import_bytes(snapshot(1, u32::MAX) + &snapshot(2, 4));

    assert_eq!(
        ints(&sched(&trace, "cpu"), ("cpu", 0), ["schedule_calls"]),
        [Some(5)]
    );
}

const CATEGORIES: &str = "@migrations[7, 0, 1, 1]: 3\n@migrations[7, 1, 10, 0]: 2\n@waking_graph[a, b, 6, c, 1, d, 7]: 9\n";
const QUEUES: &str = "Attaching 5 probes...\n[   Timestamp],CPU  0,CPU  1,\n[         100],  1,  0,\n[         200],  3,  2,\n";

#[test]
fn a_folder_gives_wakers_migrations_in_their_smallest_domain_and_queue_lengths() {
    let trace = folder(&[
        ("sched-category.bpftrace.output", CATEGORIES),
        ("schedstat-after", &schedstat(17, 1, 1)),
        ("runqlen.csv", QUEUES),
    ]);

    assert_eq!(
        ints(
            &sched(&trace, "waker"),
            ("waker", "a, b"),
            ["waker_tid", "tid", "wakeups"]
        ),
        [6, 7, 9].map(Some)
    );
    let migrations = sched(&trace, "migration");
    assert_eq!(
        ints(&migrations, ("domain", "MC"), ["to_cpu", "migrations"]),
        [1, 3].map(Some)
    );
    assert_eq!(
        [migrations.cell(1, "name"), migrations.cell(1, "domain")],
        [&"c, 1, d".into(), &Cell::Empty]
    );
    assert_eq!(
        ints(&table(&trace, "counters"), ("cpu", 0), ["samples", "max"]),
        [2, 3].map(Some)
    );
}

#[test]
fn other_maps_are_tables() {
    let trace = import_bytes(
        "@calls[disk: w, 14]: 2\n@by_cpu[3]: 8\n@s[ls]: count 4, average 5, total 21\n@us: \n\
         (..., 0)    1 |@   |\n[1]    6 |@@@@|\n[2K, 4K)    3 |@@  |\n\n",
    );

    let maps = table(&trace, "maps");
    assert!(trace.catalog().tasks.is_empty());
    assert_eq!(ints(&maps, ("key", "disk: w, 14"), ["value"]), [Some(2)]);
    assert_eq!(
        ints(&maps, ("map", "s"), ["count", "average", "total"]),
        [4, 5, 21].map(Some)
    );
    let buckets = [1, 6, 3].map(|count| ints(&maps, ("count", count), ["from", "below"]));
    assert_eq!(
        buckets,
        [
            [None, Some(0)],
            [Some(1), Some(2)],
            [Some(2048), Some(4096)]
        ]
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_cut_or_edit_of_a_file_makes_a_table_panic(
        which in 0..5usize,
        at in 0..600usize,
        inserted in prop::option::of(r"[-0-9é\[\],:. \n]{1,3}|9{9,20}"),
    ) {
        let mut files = [
            ("taskstat-after/1", dump("a (1, #threads: 1)", [2, 1, 1])),
            ("pertask.bpftrace.output", EXITS.to_owned()),
            ("sched-category.bpftrace.output", CATEGORIES.to_owned()),
            ("schedstat-after", schedstat(17, 1, 1) + &schedstat(17, 2, 2)),
            ("runqlen.csv", QUEUES.to_owned()),
        ];
        let text = &mut files[which].1;
        match inserted {
            Some(inserted) => text.insert_str(at % text.len(), &inserted),
            None => text.truncate(at % text.len()),
        }
        let trace = try_folder(&files.each_ref().map(|(name, text)| (*name, text.as_str()))).unwrap();
        prop_assert!(table(&trace, "tasks").rows.len() <= 4);
        for by in ["cpu", "domain", "waker", "migration"] {
            let _ = analysis::find("sched").unwrap().run(Query::new(&trace).with("by", by));
        }
    }
}
