//! What this machine and user can record, found by trying each thing.

use anyhow::{Result, anyhow, ensure};
use tracewell::cells;
use tracewell::table::{Table, Unit};

use super::backend::Backend;
use super::bpf::Probes;
use super::child::{Child, Program};
use super::options::Calls;
use super::ptrace::{Stepping, Tracer};
use super::signals::Inherited;
use super::{machine, perf, procfs};
use crate::events::Catalog;

/// A row for each ability, and the back end that `record` would take.
pub fn examine() -> Table {
    let is_root = nix::unistd::geteuid().is_root();
    let privilege = if is_root {
        "docker run --privileged"
    } else {
        "sudo agent record"
    };
    let is_paranoid =
        !is_root && machine::setting("perf_event_paranoid").is_some_and(|level| level > 2);
    let user_mode = if is_paranoid {
        "sudo sysctl kernel.perf_event_paranoid=2"
    } else {
        privilege
    };
    let is_yama = machine::setting("yama/ptrace_scope") == Some(2);
    let ptrace = if is_yama {
        "sudo sysctl kernel.yama.ptrace_scope=1"
    } else {
        "docker run --cap-add SYS_PTRACE"
    };
    let schedstats = machine::has_schedstats();
    let checks = [
        (
            "perf",
            "wakers, system calls, -a, --off-cpu",
            perf::check_tracepoints(),
            privilege,
        ),
        (
            "perf-user",
            "exact runs, stacks, -e",
            perf::check_user_mode(),
            user_mode,
        ),
        (
            "ptrace",
            "--syscalls and --ptrace, without root",
            check_ptrace(),
            ptrace,
        ),
        (
            "procfs",
            "totals, memory, I/O",
            check_procfs(),
            "unshare --mount-proc",
        ),
        (
            "bpf",
            "file names and exit statistics, with perf",
            Probes::load(false, &Calls::All).map(drop),
            privilege,
        ),
        (
            "hardware counters",
            "-e instructions and the like",
            check_hardware(),
            "",
        ),
        (
            "schedstats",
            "wait_sum, nr_wakeups and the like",
            check_schedstats(schedstats),
            if schedstats.is_some() {
                "sudo sysctl kernel.sched_schedstats=1"
            } else {
                ""
            },
        ),
    ];
    let usable = Backend::ALL
        .into_iter()
        .zip(&checks)
        .filter(|(_, (_, _, outcome, _))| outcome.is_ok());
    let best = usable
        .map(|(backend, _)| backend)
        .find(|&backend| backend != Backend::Ptrace);

    let mut table = Table::new(
        &["name", "available", "gives", "reason", "unlock"].map(|name| (name, Unit::Text)),
    );
    for (name, gives, outcome, unlock) in checks {
        let reason = outcome.err().map(|cause| format!("{cause:#}"));
        let unlock = reason
            .as_ref()
            .map(|_| unlock)
            .filter(|unlock| !unlock.is_empty());
        table.push(cells![name, reason.is_none(), gives, reason, unlock]);
    }
    table
        .notes
        .extend(best.map(|best| format!("`agent record` will use the {} back end", best.name())));
    table
}

fn check_ptrace() -> Result<()> {
    let own = Program::find(&[std::env::current_exe()?.into()])
        .map_err(|(_, message)| anyhow!(message))?;
    // It is never released, and so ends without running.
    let child = Child::hold(&own, &Inherited::nothing(), false)?;
    Ok(Tracer::attach(&[(child.pid(), child.pid())], Stepping::Never, false).map(drop)?)
}

fn check_procfs() -> Result<()> {
    ensure!(
        procfs::is_ours(),
        "/proc is not mounted for this pid namespace"
    );
    Ok(())
}

fn check_hardware() -> Result<()> {
    Catalog::of_this_machine()
        .parse("instructions")?
        .iter()
        .try_for_each(|event| Ok(event.probe().map(drop)?))
}

fn check_schedstats(setting: Option<bool>) -> Result<()> {
    ensure!(
        setting.is_some(),
        "the kernel was built without CONFIG_SCHEDSTATS"
    );
    ensure!(setting == Some(true), "they are switched off");
    Ok(())
}
