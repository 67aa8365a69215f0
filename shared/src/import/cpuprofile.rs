//! `.cpuprofile`, as Node.js, Deno and Chrome's DevTools save it.

use std::io::BufReader;

use serde::Deserialize;

use super::{Files, Format, v8};
use crate::build::Builder;
use crate::model::TrackKind;
use crate::source::Head;
use crate::{Position, Result};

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

/// A trace with profile chunks has these keys too, but only after those of its events.
fn sniff(head: &Head) -> bool {
    let first_key = head.text.trim_start().strip_prefix('{').and_then(|members| members.split('"').nth(1));
    matches!(first_key, Some("nodes" | "startTime" | "endTime"))
        && head.text.split_once("\"callFrame\"").is_some_and(|(before, _)| !before.contains("\"ph\""))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let profile: Profile = serde_json::from_reader(BufReader::new(input.text())).map_err(|cause| {
        input.invalid(Position::Line(cause.line().max(1) as u64), format!("not a whole CPU profile: {cause}"))
    })?;
    let task = trace.add_task(None, None);
    trace.name_task(task, "JavaScript");
    let nanos =
        |micros: f64| (micros as i64).saturating_mul(1000).saturating_add((micros.fract() * 1e3).round() as i64);
    let (track, mut now_ns) = (trace.task_track(task, TrackKind::Samples), nanos(profile.start_time));
    trace.include_time(now_ns);
    trace.include_time(profile.end_time.map_or(now_ns, nanos));
    trace.count_events(profile.samples.len() as u64);

    let mut nodes = v8::Nodes::default();
    nodes.add(profile.nodes);
    nodes.report(&profile.samples, &profile.time_deltas, &mut now_ns, track, trace);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::{import_bytes, ints, table};
    use crate::time::Span;

    #[test]
    fn samples_follow_the_tree_of_children() {
        let trace = import_bytes(
            r#"{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2]},
                {"id":2,"callFrame":{"functionName":"main"},"children":[3]},{"id":3,"callFrame":{"functionName":"fib"}}],
                "startTime":100,"endTime":140,"samples":[3,2,3],"timeDeltas":[10,10,10]}"#,
        );

        let main = ints(&table(&trace, "stacks"), ("name", "main"), ["self_samples", "total_samples"]);
        assert_eq!((main, trace.catalog().span), ([Some(1), Some(3)], Some(Span::new(100_000, 140_000))));
    }
}
