use super::*;
use crate::analysis::Query;
use crate::build::Builder;
use crate::model::{Args, Owner, StackId, StringId, Trace};
use crate::testing::{answer, build, import_bytes, ints, table};
use crate::time::Span;

/// Each box as `name offset+total`, indented by its depth.
fn boxes(query: Query, request: TreeRequest) -> Vec<String> {
    let tree = call_tree(query, request).finish().unwrap();
    let describe = |node: &CallNode| {
        let name = &tree.functions[node.function as usize].name;
        format!(
            "{}{name} {}+{}",
            " ".repeat(node.depth as usize),
            node.offset,
            node.total
        )
    };
    tree.nodes.iter().map(describe).collect()
}

fn request(trace: &Trace) -> TreeRequest {
    TreeRequest::new(Measure::all_in(trace.catalog()).remove(0))
}

fn stack_of(trace: &mut Builder, name: &str) -> StackId {
    let function = trace.string(name);
    trace.frame(StackId::EMPTY, function, StringId::EMPTY)
}

#[test]
fn a_recursive_function_counts_once_in_a_sample() {
    let stacks = table(
        &import_bytes("main;walk;walk 3\nmain;walk;visit 4\nmain;visit;walk 2\n"),
        "stacks",
    );

    assert_eq!(
        ints(&stacks, ("name", "walk"), ["self_samples", "total_samples"]),
        [Some(3 + 2), Some(3 + 4 + 2)]
    );
    assert_eq!(
        ints(
            &stacks,
            ("name", "visit"),
            ["self_samples", "total_samples"]
        ),
        [Some(4), Some(4 + 2)]
    );
}

#[test]
fn trees_go_both_ways_with_the_heaviest_first() {
    let trace = import_bytes("main;a;x 1\nmain;b;x 4\nmain;b 2\nidle 3\n");
    let tree = |request| boxes(Query::new(&trace), request);

    assert_eq!(
        tree(request(&trace)),
        [
            "main 0+7", " b 0+6", "  x 0+4", " a 6+1", "  x 6+1", "idle 7+3"
        ]
    );
    assert_eq!(
        tree(TreeRequest {
            direction: Direction::BottomUp,
            ..request(&trace)
        }),
        [
            "x 0+5",
            " b 0+4",
            "  main 0+4",
            " a 4+1",
            "  main 4+1",
            "idle 5+3",
            "b 8+2",
            " main 8+2"
        ]
    );
    assert_eq!(
        tree(TreeRequest {
            max_nodes: 3,
            ..request(&trace)
        }),
        ["main 0+7", " b 0+6", "  x 0+4"]
    );
}

#[test]
fn nested_slices_are_clipped_to_the_range() {
    let trace = build(|trace| {
        let task = trace.task(1);
        let track = trace.task_track(task, TrackKind::Slices);
        for (name, start_ns, dur_ns) in [
            ("frame", 0, 100),
            ("draw", 10, 50),
            ("frame", 100, 100),
            ("swap", 100, 20),
        ] {
            let name = trace.string(name);
            trace.slice(track, start_ns, dur_ns, name.into(), Args::NONE);
        }
    });

    let query = Query::new(&trace).within(Span::new(30, 150));
    assert_eq!(
        boxes(
            query,
            TreeRequest {
                by_thread: true,
                ..request(&trace)
            }
        ),
        [
            "thread 1 0+120",
            " frame 0+120",
            "  draw 0+30",
            "  swap 30+20"
        ]
    );
}

#[test]
fn different_events_and_off_cpu_time_are_never_added_up() {
    let trace = build(|trace| {
        let task = trace.task(1);
        let stack = stack_of(trace, "work");
        for (event, samples) in [("cycles", 5), ("page-faults", 70)] {
            let track = trace.track(Owner::Task(task), TrackKind::Samples, event);
            trace.sample(track, 0, stack, samples);
        }
        trace.off_cpu_sample(task, 10, 900, stack);
    });
    let of = |name, column| {
        ints(
            &answer(Query::new(&trace).with("of", name), "stacks"),
            ("name", "work"),
            [column],
        )
    };

    let first = table(&trace, "stacks");
    assert_eq!(ints(&first, ("name", "work"), ["self_samples"]), [Some(70)]);
    assert_eq!(
        first.notes,
        ["these are the stacks of page-faults; --of also takes cycles, off-cpu"]
    );
    assert_eq!(
        [of("cycles", "self_samples"), of("off-cpu", "self_ns")],
        [[Some(5)], [Some(900)]]
    );
}

#[test]
fn waits_are_charged_to_the_program_and_the_flame_graph_keeps_the_rest() {
    let trace = build(|trace| {
        let task = trace.task(1);
        for (start_ns, dur_ns, caller) in [(0, 70, "fetch"), (100, 30, "[unknown]")] {
            let mut stack = StackId::EMPTY;
            for (function, module) in [
                ("main", "app"),
                (caller, "app"),
                ("recv", "libc.so.6"),
                ("__schedule", "[kernel]"),
            ] {
                let function = trace.string(function);
                let module = trace.string(module);
                stack = trace.frame(stack, function, module);
            }
            trace.off_cpu_sample(task, start_ns, dur_ns, stack);
        }
        let idle = stack_of(trace, "runtime.futex");
        trace.off_cpu_sample(task, 200, 90, idle);
    });

    let stacks = table(&trace, "stacks");

    let times_of = |name| ints(&stacks, ("name", name), ["self_ns", "total_ns"]);
    assert_eq!(stacks.cell(0, "name").as_str(), Some("fetch"));
    assert!(stacks.notes[0].starts_with("90 ns of waits are left out"));
    assert_eq!(times_of("fetch"), [Some(70), Some(70)]);
    assert_eq!(times_of("recv"), [Some(30), Some(30)]);
    assert_eq!(times_of("main"), [Some(0), Some(100)]);
    assert_eq!(
        boxes(Query::new(&trace), request(&trace))[3],
        "   __schedule 0+70"
    );
}
