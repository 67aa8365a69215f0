//! strace logs: the corpus, and live runs beside strace's own summary.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, check_reports, corpus, entries, read_json, row};

const PIPELINE: &str = "echo start; seq 5000 | sort -r > sorted; ls /nonexistent; echo done";

fn strace(sandbox: &Sandbox, options: &str) -> Vec<u8> {
    let mut command = Command::new("strace");
    command
        .args(options.split(' '))
        .args(["sh", "-c", PIPELINE])
        .current_dir(sandbox.path(""));
    let output = command.output().expect("strace is installed");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stderr
}

fn rows(table: &Value) -> impl Iterator<Item = &Value> {
    table.as_array().into_iter().flatten()
}

fn assert_counts_match_summary(log: &Path, summary: &str) {
    let calls = agent!["syscalls", log].json();
    let counted: Vec<Vec<&str>> = summary
        .lines()
        .skip(2)
        .map(|line| line.split_whitespace().collect())
        .collect();
    let counted = &counted[..counted
        .iter()
        .position(|words| words[0].starts_with("--"))
        .unwrap()];
    for words in counted {
        let [count, errors] = [words[3], if words.len() == 6 { words[4] } else { "0" }]
            .map(|n| n.parse::<u64>().unwrap());
        assert_has(
            row(&calls, json!({"name": words.last()})),
            &json!({"calls": count, "errors": errors}),
            log,
        );
    }
    assert_eq!(
        rows(&calls).filter(|call| call["calls"] != 0).count(),
        counted.len()
    );
}

#[test]
fn calls_and_errors_are_those_of_straces_own_summary_of_the_same_run() {
    let sandbox = Sandbox::new();
    for options in [
        "-ttt -T -o log",
        "-tt -T -yy -i -n -o log",
        "-r -T",
        "-q -t",
        "-qq -xx",
    ] {
        let stderr = strace(&sandbox, &format!("-f -C {options}"));
        let log = if options.ends_with("log") {
            std::fs::read(sandbox.path("log")).unwrap()
        } else {
            stderr
        };
        let log = String::from_utf8(log).unwrap();
        let (calls, summary) = log.split_at(log.find("% time").unwrap());

        let path = sandbox.write("calls", calls);
        assert_counts_match_summary(&path, summary);
        assert_has(
            &agent!["info", path].json(),
            &json!({"threads": 4, "processes": 4}),
            options,
        );
    }
}

#[test]
fn following_descriptors_finds_the_bytes_that_went_through_a_pipe_and_into_a_file() {
    let sandbox = Sandbox::new();
    strace(&sandbox, "-ff -ttt -T -o log");
    let size = std::fs::metadata(sandbox.path("sorted")).unwrap().len();
    std::fs::remove_file(sandbox.path("sorted")).unwrap();

    let files = agent!["syscalls", "--by", "file", sandbox.path("")].json();
    // The shell asks for its working directory as it starts.
    let sorted = sandbox.path("").canonicalize().unwrap().join("sorted");
    assert_eq!(row(&files, json!({"name": sorted}))["written_bytes"], size);
    let pipe = row(&files, json!({"written_bytes": size, "read_bytes": size}));
    assert!(
        pipe["name"].as_str().unwrap().starts_with("pipe 1 of"),
        "{pipe}"
    );
}

#[test]
fn systime_reads_standard_input_and_writes_the_layout_of_pystrace() {
    let sandbox = Sandbox::new();
    let log = sandbox.write(
        "log",
        "40 5.000000 execve(\"./a\\\"b\", [\"a\"], 0x1) = 0 <0.125000>\n",
    );

    let csv = agent!["systime"]
        .stdin(std::fs::File::open(log).unwrap())
        .text();
    assert_eq!(
        csv,
        "\"TIME\",\"[40] a\"\"b\"\n0.000000,1.000000\n0.100000,0.250000\n"
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_corpus_gives_its_expected_values() {
    check_reports("strace-");
    let mut expected_files = entries(&corpus("linux/strace"));
    expected_files.retain(|path| path.to_str().unwrap().ends_with(".expected.json"));
    assert!(!expected_files.is_empty());

    for path in expected_files {
        let log = path.to_str().unwrap().trim_end_matches(".expected.json");
        let expected = read_json(&path);
        let info = agent!["info", log].json();
        let calls = agent!["syscalls", log].json();
        assert_has(&info, expected.get("info").unwrap_or(&json!({})), log);
        if let Some(first_ns) = expected.get("first_line_ns") {
            assert_has(
                &info,
                &json!({"start_ns": first_ns, "end_ns": expected["last_line_ns"]}),
                log,
            );
        }
        assert_eq!(
            rows(&calls).filter(|call| call["calls"] != 0).count(),
            rows(&expected["syscalls"]).count(),
            "{log}"
        );
        for call in rows(&expected["syscalls"]) {
            assert_has(row(&calls, json!({"name": call["name"]})), call, log);
        }
        for call in rows(&calls).filter(|_| expected.get("never_returned").is_some()) {
            let never_returned = expected["never_returned"].get(call["name"].as_str().unwrap());
            assert_eq!(
                call["never_returned"],
                *never_returned.unwrap_or(&json!(0)),
                "{call} in {log}"
            );
        }
        let signals = expected["signals"].as_object().into_iter().flatten();
        assert!(
            info["instants"].as_u64() >= signals.map(|(_, count)| count.as_u64()).sum(),
            "{log}"
        );
        let tasks = agent!["tasks", log].json();
        for task in rows(&expected["tasks"]) {
            assert_has(row(&tasks, json!({"tid": task["tid"]})), task, log);
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn systime_gives_the_exact_bins_of_the_corpus() {
    let log = corpus("upstream/pystrace/fork-pipe.strace");
    let exact = std::fs::read_to_string(log.with_extension("bins-exact.csv")).unwrap();

    let csv = agent!["systime", log].text();
    let mut expected =
        "\"TIME\",\"[21552] worker\",\"[21553] worker\",\"[21554] nap\"\n".to_owned();
    for line in exact.lines().skip(1) {
        let ns: Vec<f64> = line.split(',').map(|ns| ns.parse().unwrap()).collect();
        expected += &format!(
            "{:.6},{:.6},{:.6},{:.6}\n",
            ns[0] / 1e9,
            ns[1] / 1e8,
            ns[3] / 1e8,
            ns[2] / 1e8
        );
    }
    assert_eq!(csv, expected);
}

#[test]
fn a_file_is_found_after_a_change_of_directory_with_the_bytes_that_were_copied() {
    let sandbox = Sandbox::new();
    sandbox.write("a/data", [b'x'; 1000]);
    sandbox.write("b/data", [b'x'; 30]);
    // `cat` copies with `copy_file_range` where it can.
    let script = "cd a; cat data > ../b/copy; cd ../b; cat data > second";
    let mut command = Command::new("strace");
    command.args(["-f", "-ttt", "-o", "log", "sh", "-c", script]);
    let folder = sandbox.path("").canonicalize().unwrap();
    command.current_dir(&folder).text();

    let files = agent!["syscalls", "--by", "file", sandbox.path("log")].json();
    for (name, column, bytes) in [
        ("a/data", "read_bytes", 1000),
        // For all that the log shows, `a` may be a link.
        ("a/../b/copy", "written_bytes", 1000),
        ("b/data", "read_bytes", 30),
        ("b/second", "written_bytes", 30),
    ] {
        assert_eq!(
            row(&files, json!({"name": folder.join(name)}))[column],
            bytes,
            "{name}"
        );
    }
}
