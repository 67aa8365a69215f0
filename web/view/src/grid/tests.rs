use super::*;
use crate::cells;
use crate::model::TaskId;
use crate::table::{Total, Unit};
use tracewell_testing::build;

/// `make` starts `cc`, which starts two compilers.
fn tasks() -> Grid {
    let trace = build(|trace| {
        let make = trace.task(1);
        let cc = trace.fork(0, Some(make), 2);
        for tid in [3, 4] {
            _ = trace.fork(0, Some(cc), tid);
        }
    });
    let mut table = Table::new(&[
        ("name", Unit::Text),
        ("tid", Unit::Id),
        ("running_ns", Unit::Duration),
        ("p50_ns", Unit::Duration),
        ("max_ns", Unit::Duration),
    ])
    .with_total(Total::None, &["p50_ns"])
    .with_total(Total::Max, &["max_ns"]);
    for (tid, name, ns) in [
        (3, "cc1", Some(700)),
        (4, "cc1", Some(200)),
        (1, "make", Some(50)),
        (2, "cc", None),
    ] {
        table.push(cells![name, tid, ns, ns, ns]).task = Some(TaskId(tid - 1));
    }
    Grid::new(table, trace.catalog())
}

fn text(line: &Line) -> String {
    "-".repeat(line.depth as usize)
        + &line
            .cells
            .iter()
            .map(|(text, _)| text.as_str())
            .collect::<Vec<_>>()
            .join("|")
}

fn lines(view: View) -> Vec<String> {
    tasks()
        .page(&view, Clock::Since(0), 0, 10)
        .lines
        .iter()
        .map(text)
        .collect()
}

fn names(view: View) -> Vec<String> {
    lines(view)
        .iter()
        .map(|line| line.split('|').take(2).collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn unknown_values_sort_last_both_ways() {
    let sorted = |descends| {
        names(View {
            sort: Some(("running_ns".into(), descends)),
            ..View::default()
        })
    };

    assert_eq!(sorted(false), ["make 1", "cc1 4", "cc1 3", "cc 2"]);
    assert_eq!(sorted(true), ["cc1 3", "cc1 4", "make 1", "cc 2"]);
}

#[test]
fn groups_add_up_only_what_can_be_added() {
    let grouped = View {
        shape: Shape::GroupedBy("name".into()),
        ..View::default()
    };

    assert_eq!(
        lines(grouped.clone()),
        [
            "cc1 (2)||900 ns||700 ns",
            "make (1)||50 ns||50 ns",
            "cc (1)||||"
        ]
    );
    assert_eq!(
        text(
            &tasks()
                .page(&grouped, Clock::Since(0), 0, 10)
                .totals
                .unwrap()
        ),
        "Total||950 ns||700 ns"
    );
    assert_eq!(
        tasks().to_table(&grouped).cell(0, "running_ns").as_i64(),
        Some(900)
    );
}

#[test]
fn a_tree_keeps_descent_through_a_filter_and_folds() {
    let tree = View {
        shape: Shape::ProcessTree,
        ..View::default()
    };

    assert_eq!(
        names(tree.clone()),
        ["make 1", "-cc 2", "--cc1 3", "--cc1 4"]
    );
    assert_eq!(
        names(View {
            filter: "1".into(),
            ..tree.clone()
        }),
        ["make 1", "-cc1 3", "-cc1 4"]
    );
    assert_eq!(
        names(View {
            toggled: [3].into(),
            ..tree
        }),
        ["make 1", "-cc 2"]
    );
}

#[test]
fn a_tracers_summary_is_last_in_any_order_and_in_no_total() {
    let trace = tracewell_testing::import_bytes(
        r#"[{"ph":"X","cat":"Trace","name":"PyTorch Profiler (0)","pid":2,"tid":2,"ts":0,"dur":1000},
            {"ph":"X","name":"long","pid":1,"tid":1,"ts":0,"dur":100},
            {"ph":"X","name":"short","pid":1,"tid":1,"ts":100,"dur":40}]"#,
    );
    let mut grid = Grid::new(tracewell_testing::table(&trace, "slices"), trace.catalog());

    for shape in [Shape::Flat, Shape::GroupedBy("name".to_owned())] {
        for (column, descends) in [("total_ns", true), ("max_ns", true), ("name", false)] {
            let view = View {
                sort: Some((column.to_owned(), descends)),
                shape: shape.clone(),
                ..View::default()
            };
            let page = grid.page(&view, Clock::Since(0), 0, 10);
            assert!(text(&page.lines[2]).starts_with("PyTorch"), "{view:?}");
            let totals = text(&page.totals.unwrap());
            assert_eq!(totals, "Total|2||140 µs|40.0 µs|||100 µs|");
        }
    }
}
