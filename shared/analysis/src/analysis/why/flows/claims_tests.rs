//! Findings of traces without flows. Times are in milliseconds.

use super::tests::{Events, MAIN, MS, WORKER, findings, path, sentences};
use crate::analysis::why::Note;
use crate::analysis::{Query, answers_to_keep};
use crate::model::Trace;

/// Each finding as `FUNCTION OBJECT MILLISECONDS`.
fn brief(trace: &Trace) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings(trace).ranked {
        let function = finding.function.as_deref().unwrap_or("-");
        let object = finding.object.as_deref().unwrap_or("-");
        lines.push(format!("{function} {object} {}", finding.cost_ns / MS));
    }
    lines
}

/// Slices of 1 ms, each with a name of its own.
fn with_small_slices(mut events: Events, starts: std::ops::Range<u32>) -> Events {
    for start in starts {
        events = events.slice(MAIN, &format!("f{start}"), start.into(), (start + 1).into());
    }
    events
}

#[test]
fn a_parent_of_small_slices_is_named_and_the_root_is_not() {
    let events = Events::default()
        .slice(MAIN, "compile", 0.0, 100.0)
        .slice(MAIN, "frontend", 0.0, 70.0)
        .slice(MAIN, "parse", 0.0, 50.0)
        .slice(MAIN, "backend", 70.0, 100.0)
        .slice(MAIN, "emit", 70.0, 99.0);
    let trace = with_small_slices(events, 0..70).trace();

    assert_eq!(brief(&trace), ["parse - 50", "emit - 29", "frontend - 20"]);
    assert!(sentences(&trace)[2].contains(r#"in "frontend", not counting time in "parse"."#));
}

#[test]
fn a_name_is_split_by_the_argument_that_tells_its_slices_apart() {
    let header = |events: Events, name: &str, start, end| {
        let args = format!(r#""phase":"parse","token":"{start}abcdef0123","header":"{name}""#);
        events.slice_about("Source", start, end, &args)
    };
    let mut events = Events::default().slice(MAIN, "compile", 0.0, 100.0);
    events = header(events, "vector", 0.0, 60.0);
    events = header(events, "bits/stl_vector.h", 5.0, 55.0);
    events = header(events, "map", 60.0, 92.0);
    events = header(events, "new", 92.0, 96.0);
    events = header(events, "ios", 96.0, 99.0);
    let trace = events.trace();

    assert_eq!(
        brief(&trace),
        ["Source vector 60", "Source map 32", "Source - 7"]
    );
    assert_eq!(
        sentences(&trace)[0],
        r#"main spent 60.0 ms of the path in "Source" `vector`. Together with 1 slice of the same name inside, it has 60.0 ms of self time."#
    );
}

#[test]
fn the_self_time_of_nested_namesakes_is_not_called_that_of_the_outer_slice() {
    let trace = Events::default()
        .slice_about("Source", 0.0, 60.0, r#""detail":"regex""#)
        .slice_about("Source", 1.0, 59.0, r#""detail":"string""#)
        .slice(MAIN, "ParseClass", 10.0, 30.0)
        .slice_about("Source", 12.0, 17.0, r#""detail":"members.def""#)
        .slice(MAIN, "Backend", 60.0, 100.0)
        .trace();

    // The three have 2, 38 and 5 ms of their own.
    let end =
        "`regex`. Together with 2 slices of the same name inside, it has 45.0 ms of self time.";
    assert!(
        sentences(&trace)[0].ends_with(end),
        "{:?}",
        sentences(&trace)
    );
}

#[test]
fn threads_of_one_name_are_told_apart() {
    let renderer = |pid: u32, process: &str, work: &str| {
        format!(
            r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"{process}"}}}},
            {{"ph":"M","name":"thread_name","pid":{pid},"tid":775,"args":{{"name":"Main"}}}},
            {{"ph":"X","name":"{work}","pid":{pid},"tid":775,"ts":0,"dur":{pid}000}}"#
        )
    };
    for (other, expected) in [
        ("Renderer", "Main (pid 90)"),
        ("WebUI", "Main (Renderer, pid 90)"),
    ] {
        let json = format!(
            "[{},{}]",
            renderer(90, "Renderer", "layout"),
            renderer(70, other, "parse")
        );
        let trace = crate::testing::import_bytes(json);

        assert!(
            sentences(&trace)[0].starts_with(expected),
            "{:?}",
            sentences(&trace)
        );
        assert!(findings(&trace).note_sentences(trace.catalog())[0].contains("pid 70)"));
    }
}

#[test]
fn a_slice_without_an_argument_gets_that_of_its_caller() {
    let trace = Events::default()
        .slice_about("script", 0.0, 100.0, r#""data":{"url":"app.js"}"#)
        .slice(MAIN, "run", 1.0, 99.0)
        .trace();

    assert_eq!(brief(&trace), ["run app.js 98"]);
}

#[test]
fn a_name_that_is_called_from_many_places_is_summed() {
    let mut events = Events::default();
    for step in 0..50 {
        let start = f64::from(step) * 2.0;
        events = events
            .slice(MAIN, &format!("step {step}"), start, start + 2.0)
            .slice(MAIN, "alloc", start + 1.0, start + 2.0);
    }

    let mut found = brief(&events.trace());
    found.sort();
    assert_eq!(found, ["- - 50", "alloc - 50"]);
}

#[test]
fn a_slice_that_outlasts_its_parent_is_not_charged_to_that_parent() {
    let events = Events::default()
        .slice(MAIN, "declaration", 0.0, 2.0)
        .slice(MAIN, "include", 1.0, 60.0)
        .slice(MAIN, "link", 60.0, 100.0);

    assert_eq!(brief(&events.trace()), ["include - 59", "link - 40"]);
}

#[test]
fn the_path_stays_on_the_thread_that_ends_last_and_a_note_gives_other_work() {
    let events = Events::default()
        .slice(WORKER, "index", 0.0, 90.0)
        .slice(MAIN, "load", 0.0, 100.0);
    let trace = events.clone().trace();

    assert_eq!(path(events), ["main slice 100"]);
    assert_eq!(brief(&trace), ["load - 100"]);
    let notes = findings(&trace).note_sentences(trace.catalog());
    assert_eq!(
        notes[0],
        r#"Meanwhile, worker spent 90.0 ms in "index" (self time)."#
    );
    assert!(notes[1].contains("that of main alone"), "{notes:?}");
}

#[test]
fn a_path_that_mostly_waits_is_listed_with_the_work_beside_it() {
    let trace = Events::default()
        .slice(MAIN, "Thread.join", 0.0, 100.0)
        .slice(WORKER, "index", 0.0, 70.0)
        .slice(WORKER, "Condition.wait", 70.0, 99.0)
        .trace();

    assert_eq!(brief(&trace), ["Thread.join - 100", "index - 70"]);
    assert!(sentences(&trace)[1].starts_with("Meanwhile, worker"));
    assert!(findings(&trace).notes.contains(&Note::ListsOtherThreads));
}

#[test]
fn the_slice_with_which_a_profiler_marks_its_session_is_no_work() {
    let json = r#"[{"ph":"X","pid":"Spans","tid":"Profiler","name":"Profiler (0)","ts":0,"dur":100000},
        {"ph":"X","pid":1,"tid":1,"name":"matmul","ts":1000,"dur":60000},
        {"ph":"X","pid":1,"tid":1,"name":"relu","ts":61000,"dur":38000}]"#;

    assert_eq!(
        brief(&crate::testing::import_bytes(json)),
        ["matmul - 60", "relu - 38"]
    );
}

#[test]
fn the_async_slices_of_clangs_headers_are_its_threads_work() {
    let source = r#""cat":"Source","id":0"#;
    let trace = Events::default()
        .slice(MAIN, "compile", 0.0, 100.0)
        .event(
            MAIN,
            "Source",
            10.0,
            &format!(r#""ph":"b",{source},"args":{{"detail":"vector"}}"#),
        )
        .event(MAIN, "Source", 80.0, &format!(r#""ph":"e",{source}"#))
        .trace();

    assert_eq!(brief(&trace), ["Source vector 70", "compile - 30"]);
}

#[test]
fn a_short_trace_gets_findings_and_one_without_slices_gets_no_all_clear() {
    let short = Events::default().slice(MAIN, "draw", 0.0, 2.0).trace();
    assert_eq!(brief(&short), ["draw - 2"]);

    let instants = Events::default()
        .event(MAIN, "tick", 0.0, r#""ph":"i""#)
        .event(MAIN, "tick", 90.0, r#""ph":"i""#);
    assert_eq!(findings(&instants.trace()).notes, [Note::NoPath]);
}

#[test]
fn a_long_slice_is_found_among_more_names_than_the_tree_holds() {
    let events = with_small_slices(Events::default(), 0..3000).slice(MAIN, "flush", 3000.0, 7000.0);
    let trace = events.trace();

    assert_eq!(brief(&trace), ["flush - 4000", "- - 3000"]);
    assert!(sentences(&trace)[0].contains("at least"));
}

#[test]
fn a_slice_with_an_argument_keeps_the_time_of_a_child_that_is_only_a_part_of_it() {
    let trace = Events::default()
        .slice_about("Source", 0.0, 60.0, r#""detail":"regex""#)
        .slice(MAIN, "ParseClass", 10.0, 30.0)
        .slice_about("Backend", 60.0, 100.0, r#""Trace name":"profile""#)
        .trace();

    assert_eq!(brief(&trace), ["Source regex 60", "Backend - 40"]);
}

#[test]
fn a_large_file_of_slices_stores_its_findings() {
    let trace = Events::default().slice(MAIN, "draw", 0.0, 20.0).trace();

    let answers = answers_to_keep(&Query::new(&trace)).unwrap();

    assert!(answers.iter().any(|(key, _)| key.starts_with("why/")));
}
