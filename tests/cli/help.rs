//! What the agent says about itself: help, version, completions and man pages.

use std::process::Command;

use crate::agent;
use crate::support::{AGENT, Run, Sandbox, agent_on_terminal};

fn commands() -> Vec<String> {
    let help = agent!["--help"].text();
    let listed = help
        .lines()
        .skip_while(|&line| line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names
        .filter(|name| !["", "help"].contains(name))
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_command_has_an_example_and_a_man_page() {
    let sandbox = Sandbox::new();
    agent!["man", sandbox.path("man1")].text();

    assert_eq!(
        agent!["--version"].text(),
        format!("agent {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(commands().len() > 15);
    for name in commands() {
        let page = std::fs::read_to_string(sandbox.path(&format!("man1/agent-{name}.1"))).unwrap();
        for text in [agent![name, "--help"].text(), page] {
            assert!(text.contains(&format!("  agent {name}")), "{text}");
        }
    }
}

#[test]
fn bash_completes_a_command_and_a_flag() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(agent sysc); COMP_CWORD=1; _agent agent sysc agent; echo "${COMPREPLY[@]}"
        COMP_WORDS=(agent tasks --str); COMP_CWORD=2; _agent agent --str tasks; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Command::new("bash").args(["-c", script, AGENT]).text(),
        "syscalls\n--strict\n"
    );
}

#[cfg(unix)]
#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    for arguments in [["info", "no-such-file"], ["tasks", "--help"]] {
        let is_coloured = |no_color| {
            agent_on_terminal(&arguments.map(AsRef::as_ref))
                .env("NO_COLOR", no_color)
                .text()
                .contains('\x1b')
        };
        assert_eq!(["", "1"].map(is_coloured), [true, false], "{arguments:?}");
    }
}
