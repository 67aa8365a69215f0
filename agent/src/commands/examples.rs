//! What `--help` ends with, for the commands that have no text of their own there.

use clap::Command;

/// The first word of each is its command.
const EXAMPLES: &[&str] = &[
    "completions bash > ~/.local/share/bash-completion/completions/agent",
    "convert perf.data -o perf.twl",
    "convert trace.twl --begin +2s --end +3s -o second.json",
    "counters trace.twl",
    "diff before.twl after.twl --fail-over 10%",
    "doctor",
    "info trace.twl --format json",
    "latency lttng-session/ --start request --stop reply --key id",
    "list trace",
    "man ~/.local/share/man/man1",
    "maps bpftrace.txt",
    "memory lttng-session/ --by size",
    "open trace.twl",
    "open app.json perf.data --no-browser --port 9000",
    "report trace.twl -o run.html",
    "report trace.twl -o site/ --keep 30",
    "sched trace.dat --by cpu",
    "slices app.json --begin +1.5s",
    "stacks perf.data",
    "syscalls strace.log --by-task",
    "systime strace.log --bin 10ms",
    "tasks trace.twl",
    "tasks trace.twl -o tasks.csv",
    "waits trace.twl",
    "why trace.twl",
];

pub fn add(command: Command) -> Command {
    let own = EXAMPLES
        .iter()
        .filter(|example| example.split(' ').next() == Some(command.get_name()));
    let lines: String = own.map(|example| format!("\n  agent {example}")).collect();
    if lines.is_empty() {
        command
    } else {
        command.after_help(format!("Examples:{lines}"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_example_is_a_command_line_that_parses() {
        for example in super::EXAMPLES {
            let words = ["agent"]
                .into_iter()
                .chain(example.split(' ').take_while(|&word| word != ">"));
            super::super::command()
                .try_get_matches_from(words)
                .expect(example);
        }
    }
}
