use crate::import::{self, Options};
use crate::source::Input;
use tracewell_analysis::analysis::Info;
use tracewell_testing::{import_bytes, ints, table};

/// A big-endian record whose body is 64-bit words and then bytes.
fn record(kind: u32, words: &[u64], bytes: &[u8]) -> Vec<u8> {
    let user_mode = 2u16;
    let size = (8 + 8 * words.len() + bytes.len()) as u16;
    let words: Vec<u8> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
    [
        &kind.to_be_bytes()[..],
        &user_mode.to_be_bytes(),
        &size.to_be_bytes(),
        &words,
        bytes,
    ]
    .concat()
}

const TASK: u64 = 7 << 32 | 7;

/// Piped output of `cpu-clock`, whose samples have an address, a task and a time.
fn pipe_of(records: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let attribute = record(64, &[1 << 32 | 64, 0, 0, 0b111, 0, 0, 0, 0], b"");
    [b"2ELIFREP\0\0\0\0\0\0\0\x10".to_vec(), attribute]
        .into_iter()
        .chain(records)
        .flatten()
        .collect()
}

#[test]
fn without_a_symbolizer_a_function_is_a_module_and_an_offset() {
    let trace = import_bytes(pipe_of([
        record(1, &[TASK, 0x1000, 0x3000, 0x500], b"/lib/outer.so\0\0\0"),
        record(1, &[TASK, 0x2000, 0x1000, 0], b"/lib/inner.so\0\0\0"),
        record(9, &[0x2010, TASK, 100], b""),
        record(9, &[0x3010, TASK, 200], b""),
    ]));
    let samples = |name| ints(&table(&trace, "stacks"), ("name", name), ["self_samples"]);
    assert_eq!(
        ["inner.so+0x10", "outer.so+0x2510"].map(samples),
        [[Some(1)]; 2]
    );
    assert!(trace.catalog().sources[0].notes[0].contains("agent open"));
}

#[test]
fn records_come_in_time_order_though_rounds_overlap() {
    // In each round one CPU is emptied late, and brings records as new as the first of the next round.
    let round = |round: u64| {
        let cpu = move |first: u64| {
            (0..500).map(move |step| record(9, &[0, TASK, round * 1000 + first + 2 * step], b""))
        };
        cpu(2).chain(cpu(901)).chain([record(68, &[], b"")])
    };
    let input = Input::from_bytes("input", pipe_of((0..40).flat_map(round)));
    let mut events = import::events(vec![input], &Options::default()).unwrap();
    let times: Vec<_> =
        std::iter::from_fn(|| events.advance().unwrap().then(|| events.event().ts_ns)).collect();
    assert!(times.is_sorted() && times.len() == 40_000);
}

#[test]
fn what_is_not_read_is_named_and_spoils_no_figure() {
    let mut filtered = record(13, &[999], b"");
    filtered[4] = 0x80;
    let off_cpu = record(9, &[0, TASK, u64::MAX << 32], b"");
    let deferred = record(22, &[1, 0], b"");
    let samples = [100, 300].map(|ts_ns| record(9, &[0, TASK, ts_ns], b""));
    let info = Info::of(
        import_bytes(pipe_of(
            samples.into_iter().chain([filtered, deferred, off_cpu]),
        ))
        .catalog(),
    );

    assert_eq!(
        (info.start_ns, info.end_ns, info.lost),
        (Some(100), Some(300), Some(0))
    );
    assert!(
        ["deferred", "--off-cpu"]
            .iter()
            .all(|cause| info.warnings.concat().contains(cause)),
        "{:?}",
        info.warnings
    );
}
