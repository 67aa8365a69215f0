//! `.cpuprofile` and `.heapprofile`, as Node.js, Deno and Chrome's DevTools save them.

use super::json::{self, Outline};
use super::{Files, Format, v8};
use crate::build::Builder;
use crate::source::Head;
use crate::time::format_duration;
use crate::{Position, Result};

pub const FORMAT: Format = Format::new("cpuprofile", "V8 CPU or heap profile", sniff, import);

fn sniff(head: &Head) -> bool {
    let outline = Outline::of(head);
    let has_profile_at = |depth| {
        let has_tree = outline.has_any(depth, &["nodes", "head"])
            && outline.has_any(depth + 1, &["callFrame", "functionName"]);
        // If the members are in another order, the tree may begin after the bytes that are sniffed.
        has_tree
            || outline.has_all(depth, &["timeDeltas"])
            || outline.has_all(depth, &["startTime", "endTime", "samples"])
    };
    // The inspector's reply wraps the profile in one or two objects.
    has_profile_at(1)
        || outline.has_any(1, &["profile", "cpuProfile"]) && has_profile_at(2)
        || outline.has_all(1, &["result"]) && outline.has_all(2, &["profile"]) && has_profile_at(3)
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let text = json::read(input, trace)?;
    let profile = v8::Profile::parse(&text).map_err(|cause| {
        let position = Position::Line(cause.line().max(1) as u64);
        input.invalid(position, format!("not a CPU profile: {cause}"))
    })?;
    drop(text);
    if !profile.has_nodes() {
        return Err(input.invalid(Position::Whole, "not a CPU profile: it has no nodes"));
    }

    let duration_ns = profile.span().map_or(0, |span| span.duration_ns());
    if profile.has_only_totals() || !profile.has_times() && duration_ns == 0 {
        trace.set_untimed();
        if duration_ns > 0 {
            let fact = ("duration".to_owned(), format_duration(duration_ns));
            trace.source().facts.push(fact);
        }
    }
    let task = trace.add_task(None, None);
    trace.name_task(task, "JavaScript");
    trace.count_events(profile.samples().count() as u64);
    profile.report(task, "", 0, trace);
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
