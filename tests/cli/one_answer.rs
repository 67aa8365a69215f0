//! Every analysis gives the same table on a source, on its `.twl`, and on the source as the viewer loads it.
//!
//! The fixture of each format goes through [`check`] too, in `formats`.

use std::collections::BTreeMap;
use std::path::Path;

use tracewell::analysis::{ALL, Analysis, Query, SettingKind};
use tracewell::event::Value;
use tracewell::import::linux::TickRate;
use tracewell::import::{self, Options};
use tracewell::model::{Reads, Trace};
use tracewell::source::Input;
use tracewell::time::Span;
use tracewell::{compose, export};
use tracewell_host::files::inputs_at;

use crate::agent;
use crate::support::{Run, Sandbox, corpus, entries, fixture};

type Settings = Vec<(String, String)>;

fn settings(pairs: &[(&str, &str)]) -> Settings {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    pairs.iter().map(owned).collect()
}

/// The rate for the one fixture whose clock counts ticks. The other clocks ignore it.
const TICK_RATE: &str = "2.5GHz";

fn import_options() -> Options {
    let mut options = Options::default();
    options.tick_rate = TickRate::parse(TICK_RATE);
    options
}

/// The names of the input's events, the most frequent first, each with the fields of its first event.
fn commonest_events(inputs: Vec<Input>) -> Vec<(String, Vec<String>)> {
    let mut events = import::events(inputs, &import_options()).unwrap();
    let mut found = BTreeMap::<String, (usize, Vec<String>)>::new();
    while let Some(event) = events.next_event().unwrap() {
        let (count, keys) = found.entry(event.name.to_owned()).or_default();
        if *count == 0 {
            for scope in [event.fields, event.context] {
                scope.each(&mut |key, _: Value| keys.push(key.to_owned()));
            }
        }
        *count += 1;
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
    let named = found.into_iter().filter(|(name, _)| !name.is_empty());
    named.map(|(name, (_, keys))| (name, keys)).collect()
}

/// Pairs of the commonest events. The first shows every field of its event, and the others have each option.
fn latency_settings(events: &[(String, Vec<String>)]) -> Vec<Settings> {
    let [(first, fields), ..] = events else {
        return Vec::new();
    };
    let (second, _) = events.get(1).unwrap_or(&events[0]);
    let fields = fields.join(",");
    let mut all = vec![settings(&[
        ("start", first),
        ("stop", first),
        ("by", &fields),
    ])];
    for option in [
        ("pairs", "on"),
        ("repeats", "queue"),
        ("stops", "all"),
        ("rank", "cpu"),
        ("where", "stop.cpu=0"),
    ] {
        all.push(settings(&[("start", first), ("stop", second), option]));
    }
    all.push(settings(&[
        ("start", "*"),
        ("stop", "*"),
        ("key", "name"),
        ("by-key", "on"),
    ]));
    all
}

/// The defaults, and each option by itself. An option that takes text gets values that the trace is likely to have.
fn settings_to_try(analysis: &Analysis, trace: &Trace, event: &str) -> Vec<Settings> {
    let task = trace.catalog().tasks.first();
    let tid = task.and_then(|task| task.tid).unwrap_or(1).to_string();
    let task_name = task.and_then(|task| task.name.as_deref()).unwrap_or("main");
    let mut all = vec![Settings::new()];
    for setting in analysis.options {
        let values = match (&setting.kind, setting.name) {
            (SettingKind::Switch, _) => vec!["on"],
            (SettingKind::Choice(values), _) => values[1..].to_vec(),
            (_, "task") => vec![&*tid],
            (_, "name") => vec![task_name],
            (_, "cpus") => vec!["0"],
            (_, "bin") => vec!["0.5"],
            (_, "columns") => vec!["tid,running_ns"],
            _ => vec![event],
        };
        all.extend(
            values
                .iter()
                .map(|value| settings(&[(setting.name, value)])),
        );
    }
    all
}

pub fn check(path: &Path) {
    let inputs = inputs_at(path).unwrap();
    let load = |reads: Reads| {
        let mut options = import_options();
        options.reads = reads;
        import::load(inputs.clone(), &options).unwrap()
    };
    let source = load(Reads::Everything);
    let mut options = import_options();
    let mut bytes = Vec::new();
    export::write_twl(&source, &mut bytes, &options.scratch).unwrap();
    let twl = import::load(vec![Input::from_bytes("copy.twl", bytes)], &options).unwrap();
    options.for_drawing = true;
    let parts = import::load_parts(inputs.clone(), &options).unwrap();
    let in_viewer = compose::merge(&parts, &options).unwrap();

    let events = commonest_events(inputs.clone());
    let event = events.first().map_or("main", |(name, _)| name);
    let middle = source.catalog().span.map(|span| {
        let third_ns = span.duration_ns() / 3;
        Span::new(span.start_ns + third_ns, span.end_ns - third_ns)
    });
    for analysis in ALL {
        // The command loads only what the analysis says that it reads.
        let source = match analysis.reads {
            Reads::Everything => source.clone(),
            reads => load(reads),
        };
        let mut tried = settings_to_try(analysis, &source, event);
        if analysis.name == "latency" {
            tried = latency_settings(&events);
            tried.push(Settings::new());
        }
        for settings in tried {
            for span in [Span::ALL].into_iter().chain(middle) {
                let answer = |trace: &Trace| {
                    let mut query = Query::new(trace).within(span);
                    query.settings = settings.clone();
                    let mut table = analysis.run(query).map_err(|error| error.to_string())?;
                    // Links hold the ids of tracks, which differ if some tracks were not loaded.
                    for row in &mut table.rows {
                        row.link = Default::default();
                    }
                    Ok::<_, String>(table)
                };
                let what = (path, analysis.name, &settings, span);
                let expected = answer(&source);
                assert_eq!(answer(&twl), expected, "the .twl of {what:?}");
                assert_eq!(answer(&in_viewer), expected, "in the viewer, {what:?}");
            }
        }
    }
    check_latency_command(path, &events);
}

/// On a source, the command pairs the events as it reads them, and loads no trace.
fn check_latency_command(path: &Path, events: &[(String, Vec<String>)]) {
    let sandbox = Sandbox::new();
    let twl = sandbox.path("copy.twl");
    agent!["convert", path, "--tick-rate", TICK_RATE, "-o", twl].text();
    for settings in latency_settings(events).iter().take(2) {
        let flags = settings.iter().map(|(name, value)| match value.as_str() {
            "on" => format!("--{name}"),
            _ => format!("--{name}={value}"),
        });
        let answer = |input: &Path| {
            let mut command = agent!["latency", input, "--tick-rate", TICK_RATE, "--format=csv"];
            let output = command.args(flags.clone()).output().unwrap();
            (
                output.status.code(),
                String::from_utf8(output.stdout).unwrap(),
            )
        };
        assert_eq!(answer(&twl), answer(path), "{path:?} with {settings:?}");
    }
}

#[test]
fn recorded_kernel_traces_give_one_answer() {
    let mut traces = entries(&fixture("kernel"));
    traces.retain(|path| path.extension().is_some_and(|extension| extension == "zst"));
    assert!(!traces.is_empty());
    for trace in traces {
        check(&trace);
    }
}

#[test]
fn other_fixtures_give_one_answer() {
    for name in [
        "ctf/lttng-ust",
        "export/app.json",
        "export/kernel.txt",
        "pprof/cpu.pb.gz",
        "pprof/heap.pb.gz",
    ] {
        check(&fixture(name));
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn real_ctf_traces_give_one_answer() {
    for name in [
        "barectf-3",
        "perf-to-ctf",
        "zephyr-instrumentation",
        "zephyr-wrapping",
    ] {
        check(&corpus("ctf/real").join(name));
    }
}
