use crate::import::{self, Options};
use crate::source::Input;
use tracewell_analysis::analysis::Info;
use tracewell_testing::{import_bytes, ints, table, warnings};

fn complete(name: &str, ts: u32, dur: u32) -> String {
    format!(
        r#"{{"name":"{name}","ph":"X","pid":1,"tid":1,"ts":{ts},"dur":{dur},"args":{{"list":[{{"a":"}},{{"}},{{"b":1}}]}}}}"#
    )
}

/// Events of 1 µs, 2 µs apart, whose arguments look like the gap between two events.
fn ticks(count: u32) -> Vec<String> {
    (0..count)
        .map(|index| complete("tick", 2 * index, 1))
        .collect()
}

#[test]
fn every_form_of_the_file_gives_the_same_slices_on_any_number_of_threads() {
    let events = ticks(40).join(",\n");
    let forms = [
        format!("[{events}]"),
        format!("[\n{events},\n"),
        format!("[{events},{{}}]"),
        format!(
            r#"{{"before":{{"ph":[1]}},"traceEvents" : [{events}],"after":[{{"a":1}},{{"b":2}}]}}"#
        ),
        ticks(40).join("\n"),
        format!(
            "[{}]\n[{}]",
            ticks(40)[..9].join(","),
            ticks(40)[9..].join(",")
        ),
    ];
    for (form, extra_threads) in forms.iter().flat_map(|form| [(form, 0), (form, 3)]) {
        let trace = import::load(
            vec![Input::from_bytes("input", form.as_str())],
            &Options {
                extra_threads,
                ..Options::default()
            },
        )
        .unwrap();

        assert_eq!(
            ints(
                &table(&trace, "slices"),
                ("name", "tick"),
                ["count", "total_ns"]
            ),
            [Some(40), Some(40_000)],
            "{form}"
        );
        assert_eq!(warnings(&trace), [""; 0], "{form}");
    }
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_events_and_one_warning() {
    let prefix = r#"{"traceEvents":["#;
    let events = ticks(8);
    let file = format!("{prefix}{}]}}", events.join(","));
    for length in prefix.len() + events[0].len()..file.len() {
        let trace = import_bytes(&file[..length]);

        let whole_events = events
            .iter()
            .filter(|event| file[..length].contains(*event))
            .count();
        assert_eq!(Info::of(trace.catalog()).slices, whole_events as u64);
        assert_eq!(warnings(&trace).len(), 1, "{}", &file[..length]);
    }
}

#[test]
fn a_damaged_event_is_skipped_with_its_place_and_the_rest_loads() {
    for damage in [
        r#"{"name":"x",,}"#,
        r#"{"name":"x","args":{"a":{{"#,
        r#"{"name":"cut"#,
        "garbage",
    ] {
        let before = format!("[{},\n", complete("first", 500, 1));
        let trace = import_bytes(format!("{before}{damage}\n{}]", ticks(20).join(",\n")));

        assert_eq!(Info::of(trace.catalog()).slices, 21, "{damage}");
        assert_eq!(
            warnings(&trace),
            [format!(
                "input: skipped an event that is not valid JSON (byte {})",
                before.len()
            )]
        );
    }
}

#[test]
fn halves_pair_in_time_order_and_an_end_of_another_name_closes_nothing() {
    let trace = import_bytes(
        r#"[{"ph":"E","pid":1,"ts":10},
            {"ph":"B","pid":1,"ts":0,"name":"outer"}, {"ph":"B","pid":1,"ts":2,"name":"inner"},
            {"ph":"E","pid":1,"ts":3,"name":"stray"}, {"ph":"E","pid":1,"ts":5.5,"name":"inner"},
            {"ph":"B","pid":1,"ts":11,"name":"open"}]"#,
    );

    let slices = table(&trace, "slices");
    let columns = ["count", "unfinished", "total_ns", "self_ns"];
    assert_eq!(
        ints(&slices, ("name", "outer"), columns),
        [Some(1), Some(0), Some(10_000), Some(6_500)]
    );
    assert_eq!(
        ints(&slices, ("name", "open"), columns),
        [Some(0), Some(1), None, None]
    );
    assert_eq!(
        warnings(&trace),
        ["input: skipped the end of a slice whose beginning is not in the trace"]
    );
}

#[test]
fn async_slices_nest_only_under_their_own_id() {
    let trace = import_bytes(
        r#"[{"ph":"b","id":1,"pid":1,"ts":0,"name":"fetch"}, {"ph":"b","id":2,"pid":1,"ts":1,"name":"fetch"},
            {"ph":"b","id":1,"pid":1,"ts":2,"name":"dns"},   {"ph":"e","id":1,"pid":1,"ts":3,"name":"dns"},
            {"ph":"e","id":2,"pid":1,"ts":5,"name":"fetch"}, {"ph":"e","id":1,"pid":1,"ts":10,"name":"fetch"},
            {"ph":"S","id":1,"pid":1,"ts":0,"name":"old"},   {"ph":"F","id":1,"pid":2,"ts":7,"name":"old"}]"#,
    );

    let slices = table(&trace, "slices");
    assert_eq!(
        ints(&slices, ("name", "fetch"), ["count", "total_ns", "self_ns"]),
        [Some(2), Some(14_000), Some(13_000)]
    );
    assert_eq!(
        ints(&slices, ("name", "old"), ["count", "total_ns"]),
        [Some(1), Some(7_000)]
    );
}

#[test]
fn each_series_of_a_counter_is_a_track_and_integers_stay_exact() {
    let trace = import_bytes(
        r#"[{"ph":"C","pid":1,"ts":2,"name":"heap","args":{"used":9007199254740993,"share":"0.5"}},
            {"ph":"C","pid":1,"ts":1,"name":"heap","args":{"used":9007199254740992}}]"#,
    );

    let counters = table(&trace, "counters");
    assert_eq!(
        ints(&counters, ("name", "heap used"), ["samples", "min", "last"]),
        [Some(2), Some(1 << 53), Some((1 << 53) + 1)]
    );
    assert_eq!(counters.cell(0, "last").as_f64(), Some(0.5));
}

#[test]
fn the_stack_of_a_slice_is_said_to_be_left_out() {
    let trace = import_bytes(r#"[{"ph":"X","pid":1,"tid":2,"ts":1,"dur":1,"name":"load","sf":7}]"#);
    assert_eq!(
        trace.catalog().sources[0].notes,
        ["Stacks of events that are not samples are not read: 1."]
    );
}

#[test]
fn samples_find_frames_that_come_later() {
    let trace = import_bytes(
        r#"{"traceEvents":[{"ph":"P","pid":1,"tid":2,"ts":1,"name":"cpu","sf":7}],
            "samples":[{"tid":2,"ts":2,"name":"cpu","sf":"7"}],
            "stackFrames":{"7":{"name":"leaf","parent":"1"},"1":{"name":"main"}}}"#,
    );

    let info = Info::of(trace.catalog());
    assert_eq!((info.samples, info.threads, info.events), (2, 1, 2));
    let mut events = crate::event::from_tracks(trace).unwrap();
    assert!(events.advance().unwrap());
    assert_eq!(
        events.event().fields.get("stack").unwrap().to_string(),
        r#"["leaf","main"]"#
    );
}

#[test]
fn names_are_decoded_and_raw_control_characters_are_kept_with_a_warning() {
    let trace = import_bytes(format!(
        "[{},{}]",
        complete(r"caf\u00e9", 0, 1),
        complete("a\tb", 1, 1)
    ));

    let slices = table(&trace, "slices");
    assert_eq!(
        [0, 1].map(|row| slices.cell(row, "name").as_str()),
        [Some("a\tb"), Some("café")]
    );
    assert_eq!(warnings(&trace).len(), 1);
}

#[test]
fn an_id_with_a_decimal_point_is_a_number() {
    let trace = import_bytes(r#"[{"ph":"X","name":"a","ts":1,"dur":2,"pid":10.0,"tid":11.0}]"#);
    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 11), ["pid", "slices"]),
        [Some(10), Some(1)]
    );
}

#[test]
fn a_full_buffer_is_a_loss_of_unknown_size() {
    let slice = r#"{"ph":"X","name":"a","pid":1,"tid":1,"ts":0,"dur":5}"#;
    let with_stats = |discarded: u32| {
        let stats = format!(r#"{{"traced_buf":[{{"chunks_discarded":{discarded}}}]}}"#);
        format!(r#"{{"traceEvents":[{slice}],"metadata":{{"trace_processor_stats":{stats}}}}}"#)
    };
    let with_event = format!(r#"[{slice},{{"ph":"M","name":"trace_buffer_overflowed","pid":1}}]"#);
    let lost =
        |json: String| tracewell_analysis::analysis::Info::of(import_bytes(json).catalog()).lost;

    assert_eq!(
        [with_stats(0), with_stats(558), with_event].map(lost),
        [Some(0), None, None]
    );
}
