//! An output that is one of the inputs is refused.

use super::{Desk, WRITERS};
use crate::support::{Run, fixture};

#[test]
fn no_command_overwrites_its_input_under_any_name() {
    for desk in Desk::for_each_user() {
        desk.run("ln -s in.json soft; ln in.json hard; mkdir folder; ln -s folder linked; cp in.json folder/a");
        let names = [
            ("in.json", "in.json"),
            ("in.json", "./folder/../in.json"),
            ("in.json", "soft"),
            ("soft", "in.json"),
            ("in.json", "hard"),
            ("folder", "linked/a"),
            ("-", "in.json < in.json"),
            ("/dev/stdin", "in.json < in.json"),
            ("in.json", "- >> in.json"),
            ("in.json", "/dev/stdout >> in.json"),
            ("folder", "- >> folder/a"),
        ];
        for writer in WRITERS {
            for (input, output) in names {
                let script = format!("agent {} {output}", writer.replace("IN", input));
                assert!(desk.refused(&script, 2).contains("input"), "{script}");
            }
        }
        desk.refused("agent tasks -o in.json < in.json", 2);
        desk.refused("agent tasks in.json >> in.json", 2);
    }
}

#[test]
fn the_refusal_comes_before_the_input_is_read() {
    let desk = Desk::of(None);
    desk.run("echo 'no trace at all' > notes");
    for writer in WRITERS {
        let message = desk.refused(&format!("agent {} notes", writer.replace("IN", "notes")), 2);
        assert!(
            message.contains("notes: this would overwrite the input notes"),
            "{message}"
        );
    }
}

#[test]
fn files_that_flags_name_are_inputs_too() {
    let desk = Desk::of(None);
    desk.run(&format!(
        "cp {}/* .; mkdir root; cp /bin/true root/",
        fixture("text/ctf").display()
    ));

    desk.refused("agent events stream --metadata metadata -o metadata", 2);
    desk.refused("agent stacks in.json --symfs root -o root/true", 2);
    desk.run("agent stacks in.json --symfs . -o table; agent stacks in.json --symfs . -o table");
}

#[test]
fn each_file_of_an_output_folder_is_checked() {
    let desk = Desk::of(None);
    desk.run("mkdir tables; ln -s ../in.json tables/samples.parquet");
    desk.refused("agent convert in.json --to parquet -o tables", 2);

    desk.run("mkdir logs; printf '@comm[7]: a\\n@sum_exec_runtime[7]: 25\\n' > logs/pertask.bpftrace.output");
    desk.refused("agent tasks -d logs -o logs/pertask.bpftrace.output", 2);
    desk.run("agent tasks -d logs; agent tasks -d logs");
    desk.run("ln -sf ../pertask.bpftrace.output logs/taskstat-workload/7");
    desk.refused("agent tasks -d logs", 2);
}

#[test]
fn the_two_outputs_of_diff_cannot_be_one_file() {
    let desk = Desk::of(None);
    desk.refused("agent diff in.json other.json --flame out -o ./out", 2);
    desk.run("echo mine > out");
    desk.refused("agent diff in.json other.json --flame out >> out", 2);
}

#[test]
fn a_new_file_may_go_into_an_input_folder() {
    let desk = Desk::of(None);
    desk.run("mkdir a b; cp in.json a; cp in.json b; agent slices a -o a/table; agent slices b > b/table");
    assert_eq!(
        [desk.text("a/table"), desk.text("b/table")],
        [(); 2].map(|()| desk.run("agent slices in.json"))
    );
}

#[test]
fn links_and_descriptors_are_written_through() {
    let desk = Desk::of(None);
    let table = desk.shell("agent slices in.json").text();

    desk.run(
        "echo earlier > log; agent slices in.json -o /dev/stdout >> log; agent slices in.json -o /dev/fd/3 3>> log",
    );
    assert_eq!(desk.text("log"), format!("earlier\n{table}{table}"));
    desk.run("ln -s tmp/not-yet latest; agent slices in.json -o latest");
    assert_eq!(desk.text("tmp/not-yet"), table);
}
