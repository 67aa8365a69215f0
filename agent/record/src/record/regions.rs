//! `record -r`: each call of a region becomes a slice that carries its counts.

use anyhow::{Result, bail};
use tracewell::import::journal::Record;
use tracewell::{Error, WarningKind};

use super::log::Log;
use super::options::Options;
use crate::count::Plan;
use crate::count::regions::Tracer;

pub fn attach(options: &Options, held: Option<u32>) -> Result<Option<Tracer>> {
    let Some(plan) = &options.regions else {
        return Ok(None);
    };
    match (held, options.pids.as_slice()) {
        (Some(pid), _) | (None, &[pid]) => Tracer::attach(plan, pid, held.is_none()).map(Some),
        _ => bail!(Error::Usage(
            "-r takes a command, or one process".to_owned()
        )),
    }
}

/// A failure is only a warning, since the rest of the recording is sound.
pub fn log_calls(tracer: Tracer, plan: &Plan, end_ns: i64, log: &mut Log) {
    let findings = tracer.finish(|call| {
        let counts = plan
            .events()
            .zip(call.values())
            .filter_map(|(event, value)| Some((event.name.as_str(), value?)));
        let name = &plan.regions[call.region].name;
        let dur_ns = (call.end_ns - call.start_ns).cast_unsigned();
        if call.end_ns <= end_ns {
            log.add(
                call.start_ns,
                &Record::Region {
                    tid: call.tid.cast_unsigned(),
                    name,
                    dur_ns,
                    counts: counts.collect(),
                },
            );
        }
    });
    for warning in findings.map_or_else(
        |error| vec![format!("{error:#}")],
        |findings| findings.warnings,
    ) {
        log.add(end_ns, &Record::Warning(WarningKind::NotRecorded, &warning));
    }
    log.add(
        end_ns,
        &Record::Note(
            "threads stop at both ends of each region, which adds to their switches and waits",
        ),
    );
}
