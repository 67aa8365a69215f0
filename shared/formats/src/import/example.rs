//! The importer that `docs/architecture.md` shows. It is compiled only for tests, to keep that example true.

use super::{Files, Format};
use crate::build::Builder;
use crate::model::{Args, Owner, TrackKind};
use crate::source::Head;
use crate::{Result, WarningKind};

pub const FORMAT: Format = Format::new("spans", "START DURATION NAME, one a line", sniff, import);

/// Says whether a file that begins like this is in our format.
fn sniff(head: &Head) -> bool {
    head.lines().take(5).any(|line| parse_line(line).is_some())
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let track = trace.track(Owner::Global, TrackKind::Slices, "spans");
    let mut lines = files.first().lines();
    while let Some(line) = lines.next_line()? {
        let Some((start_ns, dur_ns, name)) = parse_line(line.text) else {
            let message = "skipped a line that could not be read";
            trace.warn(WarningKind::Damaged, line.position, message);
            continue;
        };
        let name = trace.string(name);
        trace.slice(track, start_ns, dur_ns, name.into(), Args::NONE);
        trace.count_events(1);
    }
    lines.report_damage(trace.warnings());
    Ok(())
}

fn parse_line(line: &str) -> Option<(i64, i64, &str)> {
    let (start_ns, rest) = line.split_once(' ')?;
    let (dur_ns, name) = rest.split_once(' ')?;
    Some((start_ns.parse().ok()?, dur_ns.parse().ok()?, name))
}

#[test]
fn it_reads_slices_and_warns_of_other_lines() {
    let text = "1000 250 parse\nnonsense\n2000 50 parse\n";
    let files = Files {
        inputs: vec![crate::source::Input::from_bytes("spans.txt", text)],
        options: &super::Options::default(),
    };
    let mut builder = Builder::new(files.name(), FORMAT.name, &files.options.scratch);
    import(&files, &mut builder).unwrap();
    let trace = builder.finish(true).unwrap();

    let slices = tracewell_testing::table(&trace, "slices");
    assert_eq!(slices.cell(0, "total_ns").as_i64(), Some(250 + 50));
    assert_eq!(tracewell_testing::warnings(&trace).len(), 1);
}
