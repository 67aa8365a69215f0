use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A catalog over a made-up sysfs (`devices/`) and tracefs (`events/`).
fn machine(files: &[(&str, &str)]) -> (TempDir, Catalog) {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let catalog = Catalog::at(
        &root.path().join("devices"),
        Ok(root.path().join("events")).into(),
    );
    (root, catalog)
}

const TRACEFS: [(&str, &str); 4] = [
    ("events/sched/sched_switch/id", "316\n"),
    ("events/sched/sched_waking/id", "319\n"),
    ("events/sched/enable", "0\n"),
    ("events/irq/softirq_entry/id", "140\n"),
];

fn encodings(catalog: &Catalog, list: &str) -> Vec<(u32, u64)> {
    let builders = catalog
        .parse(list)
        .unwrap()
        .into_iter()
        .flat_map(|event| event.builders().unwrap());
    builders
        .map(|builder| (builder.attrs().type_, builder.attrs().config))
        .collect()
}

/// Type, config, and whether user and kernel mode are left out; None if perf does not take the name.
fn opened_by_perf(name: &str) -> Option<[u64; 4]> {
    let output = Command::new("perf")
        .args(["stat", "-vv", "-e", name, "true"])
        .output()
        .expect("perf is installed");
    let log = String::from_utf8_lossy(&output.stderr);
    let attr = log.split_once("perf_event_attr:")?.1.split("---").next()?;
    let field = |key| {
        let mut lines = attr
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        lines
            .find(|words| words.first() == Some(&key))
            .map_or(0, |words| parse_number(words[1]).unwrap())
    };
    Some(["type", "config", "exclude_user", "exclude_kernel"].map(field))
}

#[test]
fn names_open_what_perf_opens() {
    let (_root, catalog) = machine(&[]);
    let mut pairs = Vec::new();
    for event in generic::all() {
        if event.kind == Kind::Cache {
            let perf_name = event.names[0]
                .replace("l1d", "L1-dcache")
                .replace("l1i", "L1-icache");
            let perf_name = perf_name
                .replace("ll-", "LLC-")
                .replace("tlb", "TLB")
                .replace("bpu", "branch");
            let perf_name = perf_name
                .replace("read", "load")
                .replace("write", "store")
                .replace("-accesses", "");
            pairs.push((event.names[0].clone(), perf_name));
        } else {
            pairs.extend(event.names.into_iter().map(|name| (name.clone(), name)));
        }
    }
    let both = [
        "r1a8",
        "cycles:u",
        "faults:k",
        "cs:uk",
        "L1-dcache-load-misses",
        "LLC-stores",
        "dTLB-prefetches",
    ];
    pairs.extend(both.map(|name| (name.to_owned(), name.to_owned())));

    let mut refused = 0;
    for (name, perf_name) in pairs {
        let attrs = *catalog.parse(&name).unwrap()[0].builders().unwrap()[0].attrs();
        let ours = [
            attrs.type_.into(),
            attrs.config,
            attrs.exclude_user(),
            attrs.exclude_kernel(),
        ];
        match opened_by_perf(&perf_name) {
            // On a hybrid CPU, perf adds the core type above bit 32.
            Some([type_, config, user, kernel]) => {
                assert_eq!(ours, [type_, config as u32 as u64, user, kernel], "{name}");
            }
            None => refused += 1,
        }
    }
    // perf refuses writes to l1i, itlb and bpu, and prefetches of the last two: accesses and misses of each.
    assert_eq!(refused, 5 * 2);
}

#[test]
fn there_are_42_cache_events_and_those_that_perf_refuses_follow_the_same_rule() {
    let (_root, catalog) = machine(&[]);
    assert_eq!(catalog.list(Kind::Cache).unwrap().len(), 42);
    assert_eq!(
        encodings(&catalog, "l1i-write-misses,bpu-prefetch-accesses"),
        [(3, 0x1_01_01), (3, 0x0_02_05)]
    );
}

#[test]
fn a_glob_gives_each_tracepoint_under_its_own_name() {
    let (_root, catalog) = machine(&TRACEFS);
    let names: Vec<_> = catalog
        .parse("sched:*:k")
        .unwrap()
        .into_iter()
        .map(|event| event.name)
        .collect();
    assert_eq!(names, ["sched:sched_switch:k", "sched:sched_waking:k"]);
    assert_eq!(
        encodings(&catalog, "*:s?ftirq*, sched:sched_switch"),
        [(2, 140), (2, 316)]
    );
}

#[test]
fn a_mistyped_name_gets_the_nearest_right_ones() {
    let (_root, catalog) = machine(&TRACEFS);
    for (typed, advice) in [
        ("instrctions", "Nearest: instructions"),
        ("page-fault:u", "Nearest: page-faults"),
        ("l1d-raed-misses", "Nearest: l1d-read-misses"),
        ("sched:sched_swich", "Nearest: sched:sched_switch"),
        ("sched_switch", "Nearest: sched:sched_switch"),
        ("cycles:pp", "the modifiers are :u"),
        ("cycles,", "no event is named \"\""),
    ] {
        let message = catalog.parse(typed).unwrap_err().to_string();
        assert!(message.contains(advice), "{typed}: {message}");
    }
}

#[test]
fn a_hybrid_cpu_gets_one_counter_for_each_core_type() {
    let (_root, catalog) = machine(&[
        ("devices/cpu_atom/type", "10\n"),
        ("devices/cpu_atom/cpus", "16-23\n"),
        ("devices/cpu_core/type", "4\n"),
        ("devices/cpu_core/cpus", "0-15\n"),
        ("devices/uncore_imc/type", "12\n"),
    ]);
    assert_eq!(
        encodings(&catalog, "instructions"),
        [(0, 0xa_0000_0001), (0, 0x4_0000_0001)]
    );
    assert_eq!(
        encodings(&catalog, "r3c,task-clock"),
        [(10, 0x3c), (4, 0x3c), (1, 1)]
    );
}

#[test]
fn terms_of_a_unit_are_placed_by_its_format_files() {
    let (_root, catalog) = machine(&[
        ("devices/cpu/type", "4\n"),
        ("devices/cpu/format/event", "config:0-7,32-35\n"),
        ("devices/cpu/format/umask", "config:8-15\n"),
        ("devices/cpu/format/edge", "config:18\n"),
        ("devices/cpu/events/slots", "event=0x00,umask=0x4\n"),
    ]);
    assert_eq!(
        encodings(&catalog, "cpu/event=0x1c2,umask=3,edge/u,cpu/slots/"),
        [(4, 0x1_0004_03c2), (4, 0x400)]
    );
    assert!(
        catalog
            .parse("cpu/umask=0x100/")
            .unwrap_err()
            .to_string()
            .contains("does not fit")
    );
    assert!(
        catalog
            .parse("cpu/unmask=1/")
            .unwrap_err()
            .to_string()
            .contains("it has slots, edge, event, umask")
    );
}

#[test]
fn an_event_that_cannot_be_counted_gives_its_reason() {
    let (root, catalog) = machine(&TRACEFS);
    let reason = |catalog: &Catalog, name| catalog.parse(name).unwrap()[0].probe().unwrap_err();
    assert_eq!(
        reason(&catalog, "context-switches:u"),
        Unavailable::KernelOnly
    );
    assert_eq!(
        reason(&catalog, "sched:sched_switch:u"),
        Unavailable::KernelOnly
    );
    assert_eq!(reason(&catalog, "cpu/event=1/"), Unavailable::NoPmu);

    let unmounted = Unavailable::Tracefs("tracefs is not mounted".to_owned());
    let catalog = Catalog::at(root.path(), Err(unmounted.clone()).into());
    assert_eq!(reason(&catalog, "sched:*"), unmounted);
}
