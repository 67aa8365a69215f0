//! `agent latency`. Unlike the other analyses it reads the source's own events, which a trace may have turned into
//! states and slices.

use anyhow::Result;
use tracewell::analysis::Latency;
use tracewell::table::Table;

use crate::inputs::InputArgs;

pub fn run(input: &InputArgs, settings: &[(String, String)]) -> Result<Table> {
    let mut latency = Latency::new(settings)?;
    let inputs = input.inputs()?;
    let mut warnings = Default::default();
    while latency.next_pass()? {
        warnings = input.reading.each_event(&inputs, false, |event, _| {
            latency.add(event);
            Ok(())
        })?;
    }
    input.reading.report(&warnings)?;
    Ok(latency.finish()?)
}
