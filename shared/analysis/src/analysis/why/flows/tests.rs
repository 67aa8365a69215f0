//! Each test writes a small Chrome trace whose path follows from arithmetic. Times are in milliseconds.

use crate::analysis::why::{Cause, Facts, Findings, Note, Route, Start, Walker};
use crate::analysis::{Job, Query};
use crate::model::Trace;
use crate::testing::{answer, import_bytes};
use crate::time::Span;

pub const MS: i64 = 1_000_000;
pub const MAIN: u32 = 1;
pub const WORKER: u32 = 2;
const HELPER: u32 = 3;

#[derive(Default, Clone)]
pub struct Events(Vec<String>);

impl Events {
    pub fn event(mut self, tid: u32, name: &str, ms: f64, rest: &str) -> Self {
        let ts = ms * 1e3;
        let event = format!(r#"{{"pid":9,"tid":{tid},"name":"{name}","ts":{ts},{rest}}}"#);
        self.0.push(event);
        self
    }

    pub fn slice_with(self, tid: u32, name: &str, start: f64, end: f64, more: &str) -> Self {
        let dur = (end - start) * 1e3;
        self.event(tid, name, start, &format!(r#""ph":"X","dur":{dur}{more}"#))
    }

    pub fn slice(self, tid: u32, name: &str, start: f64, end: f64) -> Self {
        self.slice_with(tid, name, start, end, "")
    }

    /// `args` are the members of a JSON object.
    pub fn slice_about(self, name: &str, start: f64, end: f64, args: &str) -> Self {
        self.slice_with(MAIN, name, start, end, &format!(r#","args":{{{args}}}"#))
    }

    fn flow_with(self, from: (u32, f64), to: (u32, f64), binding: &str) -> Self {
        let id = self.0.len();
        self.event(from.0, "post", from.1, &format!(r#""ph":"s","id":{id}"#))
            .event(
                to.0,
                "post",
                to.1,
                &format!(r#""ph":"f","id":{id}{binding}"#),
            )
    }

    /// A flow that ends in the slice around its head.
    fn flow(self, from: (u32, f64), to: (u32, f64)) -> Self {
        self.flow_with(from, to, r#","bp":"e""#)
    }

    pub fn trace(mut self) -> Trace {
        for (tid, name) in [(MAIN, "main"), (WORKER, "worker"), (HELPER, "helper")] {
            let rest = format!(r#""ph":"M","args":{{"name":"{name}"}}"#);
            self = self.event(tid, "thread_name", 0.0, &rest);
        }
        import_bytes(format!("[{}]", self.0.join(",")).as_str())
    }
}

/// The rows of `why --path`, each as `THREAD CAUSE MILLISECONDS`, with a `?` if the step after it is inferred.
fn path_of(query: Query) -> Vec<String> {
    let table = answer(query.with("path", "on"), "why");
    let row = |row| {
        let text = |column| table.cell(row, column).as_str().unwrap_or_default();
        let ms = table.cell(row, "dur_ns").as_i64().unwrap() as f64 / MS as f64;
        let mark = if text("detail").contains("inferred") {
            "?"
        } else {
            ""
        };
        format!("{} {} {ms}{mark}", text("name"), text("cause"))
    };
    (0..table.rows.len()).map(row).collect()
}

pub fn path(events: Events) -> Vec<String> {
    path_of(Query::new(&events.trace()))
}

pub fn findings(trace: &Trace) -> Findings {
    let job = Job::new(Query::new(trace), |query| async move {
        Findings::find(&query).await
    });
    job.finish().unwrap()
}

pub fn sentences(trace: &Trace) -> Vec<String> {
    let ranked = findings(trace).ranked;
    ranked
        .iter()
        .map(|finding| finding.sentence(trace.catalog()))
        .collect()
}

/// The example in the module's documentation, with a busy thread that nobody waits for.
fn pipeline() -> Trace {
    Events::default()
        .slice(MAIN, "prepare", 0.0, 22.0)
        .slice(WORKER, "decode", 10.0, 50.0)
        .slice(WORKER, "inflate", 15.0, 40.0)
        .slice(WORKER, "resize", 50.0, 70.0)
        .slice(MAIN, "draw", 70.0, 80.0)
        .slice(HELPER, "spin", 0.0, 80.0)
        .flow((MAIN, 10.0), (WORKER, 10.0))
        .flow((MAIN, 20.0), (WORKER, 50.0))
        .flow((WORKER, 70.0), (MAIN, 70.0))
        .trace()
}

#[test]
fn the_path_follows_flows_that_ended_a_gap_and_not_one_that_was_queued() {
    let trace = pipeline();

    assert_eq!(
        path_of(Query::new(&trace)),
        ["main slice 10", "worker slice 60", "main slice 10"]
    );
    assert_eq!(
        sentences(&trace),
        [
            r#"worker spent 25.0 ms of the path in "inflate" (self time)."#,
            r#"worker spent 20.0 ms of the path in "resize" (self time)."#,
            r#"worker spent 15.0 ms of the path in "decode" (self time)."#,
            r#"main spent 10.0 ms of the path in "prepare" (self time)."#,
            r#"main spent 10.0 ms of the path in "draw" (self time)."#,
        ]
    );
}

#[test]
fn a_slice_a_thread_or_a_range_gets_a_path_of_its_own() {
    let trace = pipeline();
    let query = Query::new(&trace);

    let of_slice = query.clone().with("slice", "resize");
    assert_eq!(path_of(of_slice), ["worker slice 20"]);
    let of_thread = query.clone().with("task", "2");
    assert_eq!(path_of(of_thread), ["main slice 10", "worker slice 60"]);
    let of_range = query.within(Span::new(5 * MS, 45 * MS));
    assert_eq!(path_of(of_range), ["main slice 5", "worker slice 35"]);
}

#[test]
fn work_that_needs_two_flows_waited_for_the_later() {
    let events = Events::default()
        .slice(WORKER, "left", 0.0, 30.0)
        .slice(HELPER, "right", 0.0, 60.0)
        .slice(MAIN, "merge", 60.5, 70.0)
        .flow((HELPER, 60.0), (MAIN, 61.0))
        .flow((WORKER, 30.0), (MAIN, 61.25));

    assert_eq!(
        path(events),
        ["helper slice 60", "main flow 0.5", "main slice 9.5"]
    );
}

#[test]
fn a_flow_that_arrived_long_before_its_slice_did_not_end_the_wait() {
    let arriving_at = |ms| {
        Events::default()
            .slice(MAIN, "send", 0.0, 10.0)
            .slice(WORKER, "handle", 90.0, 100.0)
            .flow_with((MAIN, 10.0), (WORKER, ms), "")
    };

    assert_eq!(
        path(arriving_at(11.0)),
        ["worker no slice 90", "worker slice 10"]
    );
    let notes = findings(&arriving_at(11.0).trace()).notes;
    assert!(matches!(notes[0], Note::OutsideSlices { total_ns, .. } if total_ns == 90 * MS));

    // A flow that is long on its way is followed, but its time is not charged to the sender.
    assert_eq!(
        path(arriving_at(90.0)),
        ["main slice 10", "worker flow 80?", "worker slice 10"]
    );
    let found = findings(&arriving_at(90.0).trace());
    assert!(matches!(
        found.ranked[0].facts,
        Facts::Slices(super::facts::SliceFacts::AwaitedFlows { count: 1, .. })
    ));
    assert_eq!(found.ranked[0].cost_ns, 80 * MS);
    assert!(found.notes.contains(&Note::InferredSteps { count: 1 }));
}

#[test]
fn a_flow_that_left_while_its_target_was_busy_is_not_followed() {
    let events = Events::default()
        .slice(MAIN, "send", 0.0, 40.0)
        .slice(WORKER, "earlier", 0.0, 40.0)
        .slice(WORKER, "handle", 40.5, 50.0)
        .flow((MAIN, 39.75), (WORKER, 40.5));

    assert_eq!(
        path(events),
        ["worker slice 40", "worker no slice 0.5", "worker slice 9.5"]
    );
}

#[test]
fn a_slice_is_taken_to_have_waited_only_for_a_flow_that_it_took_up_at_once() {
    let sent_at = |ms| {
        Events::default()
            .slice(MAIN, "join", 0.0, 90.0)
            .slice(WORKER, "compute", 20.0, ms)
            .flow((WORKER, ms), (MAIN, 89.0))
    };

    // Nothing is known of `worker` before 20, so the path returns to the slice that waited.
    assert_eq!(
        path(sent_at(89.0)),
        ["main slice 20", "worker slice 69?", "main slice 1"]
    );
    assert_eq!(path(sent_at(50.0)), ["main slice 90"]);
}

#[test]
fn a_flow_that_is_attached_to_a_whole_slice_leaves_at_its_end() {
    let events = Events::default()
        .slice_with(
            MAIN,
            "produce",
            0.0,
            50.0,
            r#","bind_id":1,"flow_out":true"#,
        )
        .slice_with(
            WORKER,
            "consume",
            50.5,
            60.0,
            r#","bind_id":1,"flow_in":true"#,
        );

    assert_eq!(
        path(events),
        ["main slice 50", "worker flow 0.5?", "worker slice 9.5"]
    );
}

#[test]
fn a_slice_that_never_ends_is_not_counted_as_work() {
    let events = Events::default()
        .event(MAIN, "lost its end", 0.0, r#""ph":"B""#)
        .slice(MAIN, "send", 40.0, 50.0)
        .slice(WORKER, "handle", 50.0, 60.0)
        .flow((MAIN, 50.0), (WORKER, 50.0));

    assert_eq!(
        path(events),
        ["main no slice 40", "main slice 10", "worker slice 10"]
    );
}

#[test]
fn slices_that_overlap_without_nesting_are_counted_once() {
    let trace = Events::default()
        .slice(MAIN, "parent", 0.0, 60.0)
        .slice(MAIN, "late child", 30.0, 100.0)
        .flow((WORKER, 0.0), (MAIN, 0.0))
        .trace();

    let table = answer(Query::new(&trace).with("path", "on"), "why");

    let detail = table.cell(0, "detail").as_str();
    assert_eq!(detail, Some("late child (70%) and parent (30%)"));
}

#[test]
fn flows_that_form_a_loop_at_one_moment_end() {
    let events = Events::default()
        .slice(HELPER, "first", 0.0, 1.0)
        .slice(MAIN, "ping", 10.0, 20.0)
        .slice(WORKER, "pong", 10.0, 15.0)
        .flow((MAIN, 10.0), (WORKER, 10.0))
        .flow((WORKER, 10.0), (MAIN, 10.0));

    assert_eq!(path(events), ["worker no slice 10", "main slice 10"]);
}

#[test]
fn a_segment_has_the_stack_of_its_slices() {
    let trace = pipeline();
    let job = Job::new(Query::new(&trace), |query| async move {
        let start = Start::find(&query).await?.unwrap();
        let mut walker = Walker::new(&query);
        let mut segments = Vec::new();
        walker.walk(start, |segment| segments.push(segment)).await?;
        let inflate = Span::new(15 * MS, 40 * MS);
        let segment = segments.iter().find(|segment| segment.span == inflate);
        walker.stack_of(segment.unwrap())
    });

    let stack = job.finish().unwrap();

    let names: Vec<_> = stack
        .iter()
        .map(|&name| trace.text(name).unwrap())
        .collect();
    assert_eq!(names, ["inflate".into(), "decode".into()]);
}

#[test]
fn the_viewer_gets_the_same_path_with_its_details() {
    let query = Query::new(&pipeline());
    let job = Job::new(
        query.clone(),
        |query| async move { Route::find(&query).await },
    );

    let legs = job.finish().unwrap().unwrap().legs;

    assert_eq!(legs[1].span, Span::new(10 * MS, 70 * MS));
    assert_eq!(legs[1].cause, Cause::Slice);
    let detail = legs[1].detail(&query).unwrap();
    assert_eq!(detail.unwrap(), "inflate (42%) and resize (33%)");
}

#[test]
fn a_sender_is_not_blamed_for_the_time_in_which_its_target_was_busy() {
    let events = Events::default()
        .slice(MAIN, "task", 0.0, 100.0)
        .slice(MAIN, "parse", 0.0, 88.0)
        .slice(MAIN, "on ping", 90.0, 91.0)
        .slice(WORKER, "log", 0.0, 90.0)
        .flow((WORKER, 89.5), (MAIN, 90.0));

    assert_eq!(
        path(events),
        [
            "main slice 88",
            "worker slice 1.5",
            "main flow 0.5?",
            "main slice 10"
        ]
    );
}
