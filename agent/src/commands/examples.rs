//! What `--help` ends with, for the commands that have no text of their own there.

use clap::Command;
use tracewell::analysis;

/// The first word of each is its command. An analysis declares its own examples.
const EXAMPLES: &[&str] = &[
    "completions bash > ~/.local/share/bash-completion/completions/agent",
    "convert perf.data -o perf.twl",
    "convert trace.twl --begin +2s --end +3s -o second.json",
    "diff before.twl after.twl --fail-over 10%",
    "doctor",
    "info trace.twl --format json",
    "list trace",
    "man ~/.local/share/man/man1",
    "open trace.twl",
    "open app.json perf.data --no-browser --port 9000",
    "report trace.twl -o run.html",
    "report trace.twl -o site/ --keep 30",
];

/// The command lines of all the examples, without the leading `agent`.
fn all() -> Vec<String> {
    let mut examples: Vec<String> = EXAMPLES.iter().map(|&line| line.to_owned()).collect();
    for analysis in analysis::ALL {
        for arguments in analysis.examples {
            examples.push(format!("{} {arguments}", analysis.name));
        }
    }
    examples
}

pub fn add(command: Command) -> Command {
    let mut lines = String::new();
    for example in all() {
        if example.split(' ').next() == Some(command.get_name()) {
            lines += &format!("\n  agent {example}");
        }
    }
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
        for example in &super::all() {
            let words = ["agent"]
                .into_iter()
                .chain(example.split(' ').take_while(|&word| word != ">"));
            super::super::command()
                .try_get_matches_from(words)
                .expect(example);
        }
    }
}
