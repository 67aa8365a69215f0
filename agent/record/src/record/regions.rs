//! `record -r`: each call of a region becomes a slice that carries its counts.

use anyhow::{Result, bail};
use tracewell::import::journal::Record;
use tracewell::{Error, WarningKind};

use super::log::Log;
use super::options::Options;
use crate::count::Plan;
use crate::count::regions::{Tracer, not_found};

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

/// Gives the error for regions that were not found. The rest of the recording is sound, so it is saved all the same.
pub fn log_calls(tracer: Tracer, plan: &Plan, end_ns: i64, log: &mut Log) -> Option<String> {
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
    let (warnings, error) = match findings {
        Ok(findings) => {
            let error = not_found(&plan.regions, |region| findings.found[region]);
            (findings.warnings, error)
        }
        Err(error) => (vec![format!("{error:#}")], None),
    };
    for warning in warnings.iter().chain(&error) {
        log.add(end_ns, &Record::Warning(WarningKind::NotRecorded, warning));
    }
    log.add(
        end_ns,
        &Record::Note(
            "threads stop at both ends of each region, which adds to their switches and waits",
        ),
    );
    error
}
