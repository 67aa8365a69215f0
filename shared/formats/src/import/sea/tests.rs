use crate::import::{self, Options};
use crate::model::Trace;
use crate::source::Input;
use tracewell_testing::{ints, table, warnings};

fn record(ts_ns: u64, kind: u8, flags: u8, words: &[u64]) -> Vec<u8> {
    ts_ns
        .to_le_bytes()
        .into_iter()
        .chain([kind, flags])
        .chain(words.iter().flat_map(|word| word.to_le_bytes()))
        .collect()
}

/// A task named by string 1.
fn task(start_ns: u64, end_ns: u64) -> Vec<u8> {
    [record(start_ns, 0, 0x04, &[1]), record(end_ns, 1, 0, &[])].concat()
}

fn load(files: &[(&str, Vec<u8>)], cut: Option<&str>) -> crate::Result<Trace> {
    let strings = [
        ("pid-7/1.str", b"draw".to_vec()),
        ("pid-7/2.str", b"malloc:size<64>(count)".to_vec()),
    ];
    let inputs = files
        .iter()
        .chain(&strings)
        .map(|(name, bytes)| Input::from_bytes(format!("run/{name}"), bytes.clone()));
    import::load(
        inputs.collect(),
        &Options {
            cut: cut.map(str::to_owned),
            ..Options::default()
        },
    )
}

#[test]
fn sync_markers_give_an_offset_and_a_rate() {
    // The collector's clock runs at half the speed: 10 s of it are 1 s of ftrace, and 11 s are 3 s.
    let marker = |ftrace: &str, own_ns: u64| {
        format!("a-7 [000] .... {ftrace}: tracing_mark_write: IntelSEAPI_Time_Sync: {own_ns}\n")
    };
    let ftrace = [
        marker("1.000000", 10_000_000_000),
        marker("1.000000", 10_000_000_000),
        marker("3.000000", 11_000_000_000),
    ];
    let files = [
        ("pid-7/app/7.sea", task(10_100_000_000, 10_200_000_000)),
        ("nop-0.ftrace", ftrace.concat().into()),
    ];
    let trace = load(&files, None).unwrap();

    assert_eq!(
        ints(&table(&trace, "slices"), ("name", "draw"), ["total_ns"]),
        [Some(200_000_000)]
    );
    assert_eq!(
        trace
            .catalog()
            .span
            .map(|span| (span.start_ns, span.end_ns)),
        Some((1_000_000_000, 3_000_000_000))
    );
    assert_eq!(table(&trace, "tasks").rows.len(), 1);
}

#[test]
fn a_cut_can_be_picked_and_a_killed_process_ends_in_zeros() {
    let files = [
        ("pid-7/app/7!warm.sea", task(10, 20)),
        (
            "pid-7/app/7!run-1.sea",
            [task(30, 70), vec![0; 999]].concat(),
        ),
    ];
    let total = |cut| {
        ints(
            &table(&load(&files, cut).unwrap(), "slices"),
            ("name", "draw"),
            ["total_ns"],
        )
    };

    assert_eq!(
        [None, Some("warm"), Some("run")].map(total),
        [[Some(50)], [Some(10)], [Some(40)]]
    );
    assert_eq!(warnings(&load(&files, None).unwrap()), [""; 0]);
    assert!(
        load(&files, Some("cold"))
            .is_err_and(|error| error.to_string().contains(r#"["run", "warm"]"#))
    );
}

#[test]
fn blocks_are_charged_to_the_task_that_was_open_when_they_were_allocated() {
    let live = |ts_ns, blocks: f64| record(ts_ns, 6, 0x24, &[2, blocks.to_bits()]);
    let files = [
        ("pid-7/app/7.sea", task(10, 20)),
        (
            "pid-7/Memory/7.sea",
            [live(15, 3.0), live(25, 1.0)].concat(),
        ),
    ];
    let memory = table(&load(&files, None).unwrap(), "memory");
    assert_eq!(
        ints(
            &memory,
            ("name", "draw"),
            ["allocations", "peak_bytes", "live_bytes"]
        ),
        [3, 192, 64].map(Some)
    );
}

#[test]
fn a_cut_file_gives_its_whole_records() {
    let bytes = [task(10, 20), task(30, 70)].concat();
    let trace = load(
        &[("pid-7/app/7.sea", bytes[..bytes.len() - 3].to_vec())],
        None,
    )
    .unwrap();
    assert_eq!(
        ints(
            &table(&trace, "slices"),
            ("name", "draw"),
            ["count", "unfinished"]
        ),
        [1, 1].map(Some)
    );
    assert!(warnings(&trace)[0].contains("7.sea: cut or damaged"));
}
