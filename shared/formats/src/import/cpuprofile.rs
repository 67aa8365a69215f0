//! `.cpuprofile`, as Node.js, Deno and Chrome's DevTools save it.

use serde::Deserialize;

use super::{Files, Format, v8};
use crate::build::Builder;
use crate::model::TrackKind;
use crate::source::Head;
use crate::{Position, Result, WarningKind};

pub const FORMAT: Format = Format::new("cpuprofile", "V8 CPU profile", sniff, import);

/// Times are in microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    nodes: Vec<v8::Node>,
    start_time: f64,
    end_time: Option<f64>,
    samples: Vec<u64>,
    time_deltas: Vec<f64>,
}

/// A Chrome trace with profile chunks has `callFrame` too, but there it follows an event's `ph`.
fn sniff(head: &Head) -> bool {
    let first_key = head
        .text
        .trim_start()
        .strip_prefix('{')
        .and_then(|members| members.split('"').nth(1));
    matches!(first_key, Some("nodes" | "startTime" | "endTime"))
        && head
            .text
            .split_once("\"callFrame\"")
            .is_some_and(|(before, _)| !before.contains("\"ph\""))
}

/// Reads a profile whose end is cut off, by adding the brackets that it lacks.
fn mend(text: &str) -> Option<Profile> {
    let with_ending = |ending: &str| serde_json::from_str(&format!("{text}{ending}")).ok();
    if let Some(profile) = with_ending("}") {
        return Some(profile);
    }
    // The list of times comes last. The cut may have shortened its last number, so drop that.
    let mut profile = with_ending("0]}")?;
    profile.time_deltas.pop()?;
    Some(profile)
}

/// Converts the fraction separately, since an `f64` cannot hold a large count of nanoseconds
/// exactly.
fn nanos(micros: f64) -> i64 {
    let whole_ns = (micros as i64).saturating_mul(1000);
    whole_ns.saturating_add((micros.fract() * 1e3).round() as i64)
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let text = input.whole_text()?;
    let profile = match serde_json::from_str::<Profile>(&text) {
        Ok(profile) => profile,
        Err(cause) => {
            let position = Position::Line(cause.line().max(1) as u64);
            let mended = if cause.is_eof() { mend(&text) } else { None };
            let Some(profile) = mended else {
                return Err(input.invalid(position, format!("not a whole CPU profile: {cause}")));
            };
            trace.warn(
                WarningKind::Damaged,
                position,
                "the file is cut; the samples whose times are whole are loaded",
            );
            profile
        }
    };
    let task = trace.add_task(None, None);
    trace.name_task(task, "JavaScript");

    let track = trace.task_track(task, TrackKind::Samples);
    let mut now_ns = nanos(profile.start_time);
    trace.include_time(now_ns);
    trace.include_time(profile.end_time.map_or(now_ns, nanos));
    trace.count_events(profile.samples.len() as u64);

    let mut nodes = v8::Nodes::default();
    nodes.add(profile.nodes);
    nodes.report(
        &profile.samples,
        &profile.time_deltas,
        &mut now_ns,
        track,
        trace,
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::time::Span;
    use tracewell_testing::{import_bytes, ints, table, warnings};

    #[test]
    fn samples_follow_the_tree_of_children() {
        let trace = import_bytes(
            r#"{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2]},
                {"id":2,"callFrame":{"functionName":"main"},"children":[3]},{"id":3,"callFrame":{"functionName":"fib"}}],
                "startTime":100,"endTime":140,"samples":[3,2,3],"timeDeltas":[10,10,10]}"#,
        );

        let main = ints(
            &table(&trace, "stacks"),
            ("name", "main"),
            ["self_samples", "total_samples"],
        );
        assert_eq!(
            (main, trace.catalog().span),
            ([Some(1), Some(3)], Some(Span::new(100_000, 140_000)))
        );
    }

    #[test]
    fn a_cut_among_the_times_gives_the_samples_before_it() {
        let start = r#"{"nodes":[{"id":1,"callFrame":{"functionName":"main"}}],"startTime":0,"samples":[1,1,1],"timeDeltas":"#;
        for (times, samples) in [("[10,1", 1), ("[10,12,", 2), ("[10,12,14]", 3)] {
            let trace = import_bytes(format!("{start}{times}"));
            assert_eq!(
                ints(&table(&trace, "stacks"), ("name", "main"), ["self_samples"]),
                [Some(samples)]
            );
            assert!(warnings(&trace)[0].contains("the file is cut"));
        }
    }
}
