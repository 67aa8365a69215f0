use crate::table::Cell;
use tracewell_testing::{import_bytes, ints, table, warnings};

#[test]
fn numbers_follow_the_locale_and_what_was_not_counted_is_empty() {
    for (clock, count) in [
        ("1,359.17", "1,234,567"),
        ("1.359,17", "1.234.567"),
        ("1359,17", "1\u{202f}234\u{202f}567"),
    ] {
        let trace = import_bytes(format!(
            "7 lines from the command\n Performance counter stats for 'app':\n\n  {clock} msec task-clock  # 0.8 CPUs\n  \
             {count}  instructions:u  #  1.2  insn per cycle  (49.90%)\n  <not supported>  cycles\n\n  \
             0.408571260 seconds time elapsed\n"
        ));

        let counters = table(&trace, "counters");
        assert_eq!(
            ints(&counters, ("name", "instructions:u"), ["last"]),
            [Some(1_234_567)]
        );
        assert_eq!(
            ints(&counters, ("name", "cycles"), ["samples", "last"]),
            [Some(0), None]
        );
        assert_eq!(
            (counters.rows.len(), counters.cell(2, "last")),
            (3, &Cell::Float(1359.17))
        );
        let estimate = "instructions:u is an estimate: it was counted for part of the time";
        assert_eq!(counters.notes, ["task-clock is in msec", estimate]);
        assert_eq!((warnings(&trace), trace.catalog().span), (vec![], None));
    }
}

#[test]
fn intervals_keep_their_cpu_and_an_event_keeps_its_commas() {
    let trace = import_bytes(
        "1.000100000,CPU1,40,,cpu/event=0x3c,umask=0/,1000,100.00,,\n\
         2.000200000,CPU1,50,,cpu/event=0x3c,umask=0/,1000,100.00,,\n\
         2.000200000,S0-D0-C1,2,9,,faults,1000,100.00,,\n",
    );

    let counters = table(&trace, "counters");
    assert_eq!(
        ints(
            &counters,
            ("name", "cpu/event=0x3c,umask=0/"),
            ["cpu", "samples", "max"]
        ),
        [1, 2, 50].map(Some)
    );
    assert_eq!(
        ints(&counters, ("name", "faults S0-D0-C1"), ["last"]),
        [Some(9)]
    );
    assert_eq!(
        trace.catalog().span.map(|span| span.end_ns),
        Some(2_000_200_000)
    );
}

#[test]
fn a_line_of_metrics_is_no_fault_but_a_broken_count_is() {
    let trace =
        import_bytes("9,Widgets,made,1000,100.00,,\n,,,,,0.5,stalls per insn\n321,,context-swi\n");

    assert_eq!(
        ints(&table(&trace, "counters"), ("name", "made"), ["last"]),
        [Some(9)]
    );
    assert_eq!(
        warnings(&trace),
        ["input: skipped a line that is not a count (line 3)"]
    );
}

#[test]
fn in_json_each_cgroup_has_its_own_row() {
    let line = |count, cgroup| {
        format!(r#"{{"counter-value" : "{count}", "event" : "cycles", "cgroup" : "{cgroup}"}}"#)
    };
    let counters = table(
        &import_bytes(line(100, "a") + "\n" + &line(900, "b") + "\n"),
        "counters",
    );

    assert_eq!(
        ["cycles a", "cycles b"].map(|name| ints(&counters, ("name", name), ["last"])),
        [[Some(100)], [Some(900)]]
    );
}
