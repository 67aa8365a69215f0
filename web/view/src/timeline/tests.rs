use super::strip::{Cell, FULL};
use super::*;
use crate::analysis::Query;
use crate::build::{Builder, Leaving, WakePhase};
use crate::model::{Actor, ArgsWriter, Owner, TrackId};
use crate::table::{Table, Unit};
use crate::time::Span;
use tracewell_testing::build;

fn thread(trace: &mut Builder, pid: i64, tid: i64, name: &str) -> TaskId {
    let task = trace.task(tid);
    trace.set_pid(task, pid);
    trace.name_task(task, name);
    task
}

fn slice(trace: &mut Builder, task: TaskId, name: &str, start_ns: i64, dur_ns: i64) {
    let track = trace.task_track(task, TrackKind::Slices);
    let name = trace.string(name);
    trace.slice(
        track,
        start_ns,
        dur_ns,
        name.into(),
        ArgsWriter::default().int("at", start_ns).args(),
    );
}

/// 1,000 ns: `game` has two threads, and `tool`, which is less busy, has one.
fn two_processes() -> Timeline {
    Timeline::new(build(|trace| {
        let [tool, game, loader] = [(5, 5, "tool"), (7, 7, "game"), (7, 8, "loader")]
            .map(|(pid, tid, name)| thread(trace, pid, tid, name));
        slice(trace, tool, "scan", 900, 100);
        slice(trace, game, "frame", 0, 600);
        slice(trace, game, "draw", 100, 200);
        slice(trace, game, "draw", 400, 50);
        slice(trace, loader, "decode", 500, 300);
    }))
}

/// Ten nanoseconds to a pixel.
fn camera() -> Camera {
    Camera {
        viewport: Viewport::of(Span::new(0, 1_000)),
        width_px: 100.0,
        columns: 100,
        height_px: 500.0,
        ..Camera::default()
    }
}

fn titles(timeline: &Timeline, arrangement: Arrangement) -> Vec<String> {
    let bands = timeline
        .scene(&Camera {
            arrangement,
            ..camera()
        })
        .unwrap()
        .bands;
    bands
        .iter()
        .map(|(band, _)| {
            format!(
                "{}{} {}",
                "-".repeat(band.level.into()),
                band.title,
                band.note
            )
        })
        .collect()
}

fn cells(timeline: &Timeline, camera: &Camera, band: usize, strip: usize) -> Vec<Cell> {
    timeline.scene(camera).unwrap().bands[band].1[strip]
        .cells()
        .collect()
}

fn probe(timeline: &Timeline, band: usize, strip: usize, share: f64) -> Option<Probe> {
    let (band, strips) = &timeline.scene(&camera()).unwrap().bands[band];
    timeline
        .probe(
            &camera(),
            share,
            f64::from(band.place.top_px + strips[strip].top_px + 1),
        )
        .unwrap()
}

fn finish<T>(work: impl Future<Output = Result<T>>) -> T {
    let mut work = std::pin::pin!(work);
    let mut polls = std::iter::repeat_with(|| {
        work.as_mut()
            .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
    });
    polls
        .find_map(|poll| {
            if let std::task::Poll::Ready(result) = poll {
                Some(result.unwrap())
            } else {
                None
            }
        })
        .unwrap()
}

#[test]
fn the_busiest_process_comes_first_and_one_thread_needs_no_group() {
    let timeline = two_processes();

    assert_eq!(
        titles(&timeline, Arrangement::default()),
        ["game 7", "-game 7", "-loader 8", "tool 5"]
    );
    assert_eq!(
        titles(
            &timeline,
            Arrangement {
                filter: "LOAD".into(),
                ..Arrangement::default()
            }
        ),
        ["game 7", "-loader 8"]
    );
    let pinned = Arrangement {
        pinned: vec!["game/loader".into()],
        all_folded: Some(true),
        ..Arrangement::default()
    };
    assert_eq!(
        titles(&timeline, pinned),
        ["game/loader 8", "game 7", "tool 5"]
    );
}

#[test]
fn a_band_moves_within_its_group_and_a_pinned_one_among_the_pinned() {
    let timeline = two_processes();
    let [game, main, loader] = [0, 1, 2].map(BandId);
    let moved = |from: &Arrangement, band, to| {
        timeline
            .moved(from, band, to)
            .map(|(arrangement, _)| arrangement)
    };

    let first = moved(
        &Arrangement::default(),
        (loader, false),
        Destination::At(0.0),
    )
    .unwrap();
    assert_eq!(moved(&first, (loader, false), Destination::Up), None);
    assert_eq!(moved(&first, (main, false), Destination::Down), None);
    let second = moved(&first, (game, false), Destination::Down).unwrap();
    assert_eq!(
        titles(&timeline, second),
        ["tool 5", "game 7", "-loader 8", "-game 7"]
    );
    let pinned = Arrangement {
        pinned: vec!["tool".into(), "game/loader".into()],
        ..Arrangement::default()
    };
    assert_eq!(
        moved(&pinned, (loader, true), Destination::Up)
            .unwrap()
            .pinned,
        ["game/loader", "tool"]
    );
}

#[test]
fn a_result_is_a_counter_by_its_value_and_counts_the_rows_that_it_cannot_draw() {
    let timeline = two_processes();
    let mut result = Table::new(&[("ts_ns", Unit::Time), ("value", Unit::Number)]);
    for (ts_ns, value) in [
        (Some(500i64), Some(8i64)),
        (None, Some(99)),
        (Some(100), Some(3)),
        (Some(700), None),
    ] {
        result.push(crate::cells![ts_ns, value]);
    }
    link_result(&mut result, timeline.catalog());
    timeline.add_result(
        "q".into(),
        trace_of_result(&result, Span::new(0, 1_000), &Default::default()).unwrap(),
    );
    let camera = Camera {
        arrangement: Arrangement {
            queries: vec!["q".into()],
            ..Arrangement::default()
        },
        ..camera()
    };

    assert_eq!(
        titles(&timeline, camera.arrangement.clone())[..2],
        ["q 2 of 4 rows ≤ 8", "game 7"]
    );
    assert_eq!(
        [0.3, 0.9].map(|share| timeline
            .probe(&camera, share, 10.0)
            .unwrap()
            .unwrap()
            .amount),
        ["3", "8"]
    );
}

#[test]
fn a_folded_group_shows_how_many_of_its_threads_were_busy() {
    let folded = Camera {
        arrangement: Arrangement {
            all_folded: Some(true),
            ..Arrangement::default()
        },
        ..camera()
    };
    let cells = cells(&two_processes(), &folded, 0, 0);

    assert_eq!(
        [20, 55, 70, 85].map(|x| cells[x].front_height),
        [128, FULL, 128, 0]
    );
}

#[test]
fn a_folded_group_counts_every_one_of_hundreds_of_threads() {
    // 200 threads work early on. Later, 100 less busy ones do, and then 100 that live for less than a pixel.
    let timeline = Timeline::new(build(|trace| {
        for (tids, start_ns, dur_ns) in
            [(1..201, 0, 400), (201..301, 600, 200), (301..401, 900, 10)]
        {
            for tid in tids {
                let task = thread(trace, 1, tid, "worker");
                slice(trace, task, "work", start_ns, dur_ns);
            }
        }
    }));
    let folded = Camera {
        arrangement: Arrangement {
            all_folded: Some(true),
            ..Arrangement::default()
        },
        ..camera()
    };
    let cells = cells(&timeline, &folded, 0, 0);

    for (x, height) in [(20, FULL), (50, 0), (70, FULL / 2), (90, FULL / 2)] {
        assert!(
            cells[x].front_height.abs_diff(height) <= 1,
            "{x}: {:?}",
            cells[x]
        );
    }
}

#[test]
fn a_regular_expression_reads_letters_of_any_alphabet() {
    let timeline = Timeline::new(build(|trace| {
        let task = thread(trace, 1, 1, "main");
        slice(trace, task, "Übertragung", 0, 10);
    }));
    let query = Query::new(timeline.trace());

    for pattern in ["^über", "^.ber", r"^\w+$", "[äöü]"] {
        let found = finish(timeline.search(
            &query,
            &Search {
                text: pattern.into(),
                is_regex: true,
            },
        ));
        assert_eq!(found.unwrap().count, 1, "{pattern}");
    }
}

#[test]
fn too_many_events_are_refused_rather_than_arranged_in_part() {
    let timeline = Timeline::new(build(|trace| {
        let task = thread(trace, 1, 1, "main");
        for index in 0..250_001 {
            slice(trace, task, "step", index * 10, 5);
        }
    }));
    let query = Query::new(timeline.trace());
    let filter = |extent| EventFilter {
        extent,
        ..EventFilter::default()
    };

    let table = finish(timeline.events(&query, &filter(EventExtent::AllToArrange)));
    assert!(
        table.rows.is_empty() && table.notes[0].contains("More than 250,000"),
        "{:?}",
        table.notes
    );
    assert!(finish(async {
        Ok(timeline
            .events(&query, &filter(EventExtent::AllToSave))
            .await
            .is_err())
    }));
}

#[test]
fn a_scene_costs_pixels_however_many_events_there_are() {
    let timeline = Timeline::new(build(|trace| {
        let task = thread(trace, 1, 1, "main");
        for index in 0..50_000 {
            trace.sampled_state(task, index * 100, 25, crate::model::State::Running);
        }
    }));
    let cells = cells(
        &timeline,
        &Camera {
            viewport: Viewport::of(Span::new(0, 5_000_000)),
            ..camera()
        },
        0,
        0,
    );

    assert_eq!(cells.len(), 100);
    assert!(
        cells
            .iter()
            .all(|cell| cell.front == Ink::RUNNING && cell.front_height.abs_diff(FULL / 4) <= 2),
        "{cells:?}"
    );
}

#[test]
fn a_counter_keeps_its_spike_and_holds_its_value() {
    let timeline = Timeline::new(build(|trace| {
        let track = trace.counter_track(Owner::Global, "depth", Unit::Count);
        for (ts_ns, value) in [(100, 10), (501, 100), (502, 10), (800, 50)] {
            trace.counter(track, ts_ns, value as i64);
        }
        trace.include_time(1_000);
    }));
    let cells = cells(&timeline, &camera(), 1, 0);

    assert_eq!(
        [5, 30, 50, 60, 99].map(|x| cells[x].back_height),
        [0, 36, FULL, 36, 133]
    );
    assert_eq!(probe(&timeline, 1, 0, 0.9).unwrap().amount, "50");
}

#[test]
fn the_pointer_finds_what_it_is_on_or_just_beside() {
    let timeline = two_processes();
    let found =
        [0.2, 0.35, 0.47].map(|share| probe(&timeline, 1, 1, share).map(|probe| probe.span));

    assert_eq!(
        found,
        [Some(Span::new(100, 300)), None, Some(Span::new(400, 450))]
    );
}

#[test]
fn steps_walk_the_stack_and_unfold_what_hides_their_end() {
    let timeline = two_processes();
    let draw = probe(&timeline, 1, 1, 0.2).unwrap().row;
    let hiding = Arrangement {
        all_folded: Some(true),
        filter: "tool".into(),
        ..Arrangement::default()
    };
    let go = |step| timeline.locate(Target::From(draw, step), &hiding).unwrap();

    let spans = [Step::Parent, Step::Next, Step::Previous, Step::Child]
        .map(|step| go(step).and_then(|to| to.span));
    assert_eq!(
        spans,
        [
            Some(Span::new(0, 600)),
            Some(Span::new(400, 450)),
            None,
            None
        ]
    );
    assert_eq!(
        titles(&timeline, go(Step::Parent).unwrap().arrangement),
        ["game 7", "-game 7", "-loader 8", "tool 5"]
    );
}

#[test]
fn details_split_a_slice_by_state_and_a_wait_leads_to_its_waker() {
    let timeline = Timeline::new(build(|trace| {
        let [reader, writer] =
            [(1, "reader"), (2, "writer")].map(|(id, name)| thread(trace, id, id, name));
        trace.switch(0, 0, Actor::Idle, Leaving::Preempted, Actor::Task(reader));
        trace.switch(
            400,
            0,
            Actor::Task(reader),
            Leaving::Sleeping,
            Actor::Task(writer),
        );
        trace.wakeup(600, reader, Actor::Task(writer), WakePhase::Done);
        trace.switch(
            700,
            0,
            Actor::Task(writer),
            Leaving::Sleeping,
            Actor::Task(reader),
        );
        trace.include_time(1_000);
        slice(trace, reader, "read", 300, 500);
    }));
    let section = |id, wanted: &str| {
        let details = finish(timeline.details(&Query::new(timeline.trace()), id, Colouring::Name));
        let (_, entries) = details
            .sections
            .into_iter()
            .find(|(heading, _)| heading == wanted)
            .unwrap();
        entries
            .iter()
            .map(|entry| format!("{}: {}", entry.label, entry.value))
            .collect::<Vec<_>>()
    };

    let meanwhile = [
        "running: 200 ns (40.0%)",
        "runnable: 100 ns (20.0%)",
        "sleeping: 200 ns (40.0%)",
    ];
    assert_eq!(
        section(
            probe(&timeline, 2, 1, 0.5).unwrap().row,
            "The thread meanwhile"
        ),
        meanwhile
    );
    for share in [0.5, 0.65, 0.9] {
        assert_eq!(
            section(probe(&timeline, 2, 0, share).unwrap().row, "Arrows"),
            ["wakeup from: writer 2"]
        );
    }
}

#[test]
fn a_wait_is_labelled_with_the_function_of_the_program() {
    let timeline = Timeline::new(build(|trace| {
        let app = thread(trace, 1, 1, "app");
        trace.switch(0, 0, Actor::Idle, Leaving::Preempted, Actor::Task(app));
        trace.switch(100, 0, Actor::Task(app), Leaving::Sleeping, Actor::Idle);
        trace.wakeup(890, app, Actor::Interrupt, WakePhase::Done);
        trace.switch(900, 0, Actor::Idle, Leaving::Preempted, Actor::Task(app));
        let mut stack = Default::default();
        for (function, module) in [
            ("fetch", "app"),
            ("recv", "libc.so.6"),
            ("__schedule", "[kernel]"),
        ] {
            let function = trace.string(function);
            let module = trace.string(module);
            stack = trace.frame(stack, function, module);
        }
        trace.off_cpu_sample(app, 101, 799, stack);
    }));

    let scene = timeline.scene(&camera()).unwrap();

    let strips = scene.bands.iter().flat_map(|(_, strips)| strips);
    let labels: Vec<_> = strips
        .flat_map(|strip| &strip.labels)
        .map(|(_, label)| label.as_str())
        .collect();
    assert!(labels.contains(&"sleeping in fetch"), "{labels:?}");
    assert!(!labels.contains(&"__schedule"), "{labels:?}");
}

#[test]
fn a_search_takes_names_and_arguments_dims_the_rest_and_goes_round() {
    let timeline = two_processes();
    let query = Query::new(timeline.trace());
    let count = |text: &str, is_regex| {
        finish(timeline.search(
            &query,
            &Search {
                text: text.into(),
                is_regex,
            },
        ))
        .map(|found| found.count)
    };

    assert_eq!(
        [
            count("", false),
            count("900", false),
            count("^d", true),
            count("DRAW", false)
        ],
        [None, Some(1), Some(3), Some(2)]
    );
    assert_eq!(
        [0, 1].map(|strip| cells(&timeline, &camera(), 1, strip)[20].front),
        [Ink::DIMMED, Ink::of_name("draw")]
    );
    let (number, second) = timeline.next_hit(None, 200, true).unwrap();
    assert_eq!(
        (number, timeline.next_hit(Some(second), 0, true).unwrap().0),
        (2, 1)
    );
}

#[test]
fn events_come_in_time_order_and_those_of_a_name_longest_first() {
    let timeline = two_processes();
    let query = Query::new(timeline.trace());
    let starts = |query: &Query, filter| {
        let table = finish(timeline.events(query, &filter));
        (0..table.rows.len())
            .filter_map(|row| table.cell(row, "args.at").as_i64())
            .collect::<Vec<_>>()
    };
    let short = probe(&timeline, 1, 1, 0.42).unwrap().row;

    assert_eq!(
        starts(
            &query.clone().within(Span::new(350, 850)),
            EventFilter::default()
        ),
        [0, 400, 500]
    );
    assert_eq!(
        starts(
            &query,
            EventFilter {
                like: Some(short),
                ..EventFilter::default()
            }
        ),
        [100, 400]
    );
    let comparison = finish(timeline.compare(&query, short)).unwrap();
    assert_eq!(
        (comparison.count, comparison.longer, comparison.mean_ns),
        (2, Some(1), 125)
    );
}

#[test]
fn ids_from_a_link_to_another_trace_are_errors() {
    let timeline = two_processes();
    let stray = RowId {
        lane: LaneId {
            track: TrackId(99),
            index: 99,
        },
        ordinal: 99,
    };

    assert!(
        timeline
            .locate(Target::From(stray, Step::Next), &Arrangement::default())
            .is_err()
    );
    assert!(
        timeline
            .scene(&Camera {
                selected: Some(stray),
                ..camera()
            })
            .unwrap()
            .selected
            .is_none()
    );
    assert_eq!(timeline.tasks_of(&[(BandId(99), true)]), None);
}
