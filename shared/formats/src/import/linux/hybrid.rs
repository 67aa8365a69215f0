//! A CPU with several kinds of core has a counter of each kind for one event. They are shown as one event, since a
//! thread moves between the cores.

/// How the names of such counters' PMUs begin: on Intel's hybrid CPUs, on Arm's big.LITTLE, and on Apple's.
const CORE_PMUS: [&str; 7] = [
    "cpu_core",
    "cpu_atom",
    "cpu_lowpower",
    "armv7_",
    "armv8_",
    "armv9_",
    "apple_",
];

/// The name that perf gives the event on a CPU with one kind of core: `cycles:P` for `cpu_atom/cycles/P`, and for
/// `cpu_core/cycles:P/`. `None` for any other event.
pub(super) fn common_name(event: &str) -> Option<String> {
    let (pmu, rest) = event.split_once('/')?;
    if !CORE_PMUS.iter().any(|start| pmu.starts_with(start)) {
        return None;
    }
    let (terms, modifiers) = rest.rsplit_once('/')?;
    let name = terms.split(',').next()?;
    // An event that is given by its number may mean something else on each kind of core.
    let is_raw = name
        .strip_prefix('r')
        .is_some_and(|code| u64::from_str_radix(code.trim_start_matches("0x"), 16).is_ok());
    if is_raw || name.is_empty() || name.contains('=') {
        return None;
    }
    // Further terms, such as `ldlat=30` or `period=1000`, often differ between the kinds of core.
    let name = if name == "cpu_cycles" { "cycles" } else { name };
    Some(match modifiers.trim_start_matches(':') {
        "" => name.to_owned(),
        modifiers => format!("{name}:{modifiers}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_events_of_cores_are_joined() {
        for (event, expected) in [
            ("cpu_atom/cycles/P", Some("cycles:P")),
            ("cpu_core/cycles:Pu/", Some("cycles:Pu")),
            ("cpu_core/instructions/", Some("instructions")),
            ("cpu_core/mem-loads,ldlat=30/P", Some("mem-loads:P")),
            ("armv8_cortex_a72/cpu_cycles/", Some("cycles")),
            ("cpu_core/event=0x3c/", None),
            ("cpu_core/r1a/", None),
            ("uncore_imc/data_reads/", None),
            ("cycles:P", None),
        ] {
            assert_eq!(common_name(event).as_deref(), expected, "{event}");
        }
    }
}
