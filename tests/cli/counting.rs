//! `agent list`, `agent stat` and regions, on a workload whose functions fault in known numbers of pages.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::agent;
use crate::support::{AGENT, Run, Sandbox, assert_has, read_json, repository, row};

fn source() -> PathBuf {
    repository().join("tests/workloads/regions.cpp")
}

/// Built once for each set of flags and each change of the source.
fn workload(flags: &str) -> PathBuf {
    let program =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("regions{}", flags.replace(' ', "")));
    let lock = std::fs::File::create(program.with_added_extension("lock")).unwrap();
    lock.lock().unwrap();
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if changed(&program) < changed(&source()) {
        Command::new("c++")
            .args(flags.split(' '))
            .arg(source())
            .args(["-pthread", "-ldl", "-o"])
            .arg(&program)
            .text();
    }
    program
}

fn optimised() -> PathBuf {
    workload("-O2 -g -fPIE -pie")
}

fn stat(options: &[&str], program: &Path, arguments: &[&str]) -> Value {
    let table = agent!["stat", "--format", "json"]
        .args(options)
        .arg("--")
        .arg(program)
        .args(arguments)
        .text();
    serde_json::from_str(&table).unwrap()
}

#[track_caller]
fn assert_near(value: &Value, expected: i64, percent: i64) {
    assert!(
        (value.as_i64().unwrap() - expected).abs() * 100 <= expected * percent,
        "{value} is not near {expected}"
    );
}

#[track_caller]
fn assert_region(program: &Path, arguments: &[&str], region: &str, calls: i64, faults: i64) {
    let table = stat(&["-e", "page-faults", "-r", region], program, arguments);
    assert_eq!(
        table[0]["calls"], calls,
        "{region} in {arguments:?}: {table}"
    );
    assert_near(&table[0]["value"], faults, 1);
}

#[test]
fn list_is_sorted_and_gives_a_reason_for_what_cannot_be_counted() {
    let table = agent!["list", "hardware", "software", "cache"].json();
    let rows = table.as_array().unwrap();
    assert_eq!(rows.len(), 10 + 9 + 42);
    assert!(rows.is_sorted_by_key(|row| row["name"].as_str()));
    assert!(
        rows.iter()
            .all(|row| row["available"] == true || row["reason"].is_string())
    );
    assert_has(
        row(&table, json!({"name": "task-clock"})),
        &json!({"kind": "software", "available": true}),
        "list",
    );
}

#[test]
fn totals_are_within_two_percent_of_perf() {
    let perf = Command::new("perf")
        .args(["stat", "-x,", "-e", "page-faults:u", "--log-fd", "1"])
        .arg(optimised())
        .arg("fork")
        .text();
    let expected = perf.split(',').next().unwrap().parse().unwrap();
    let table = stat(
        &[
            "-g",
            "page-faults:u,task-clock",
            "-e",
            "context-switches:u",
            "--repeat",
            "2",
        ],
        &optimised(),
        &["fork"],
    );

    assert_near(
        &row(&table, json!({"event": "page-faults:u"}))["value"],
        expected,
        2,
    );
    assert!(row(&table, json!({"event": "task-clock"}))["stddev"].is_number());
    assert!(
        row(
            &table,
            json!({"event": "context-switches:u", "value": null})
        )["note"]
            .to_string()
            .contains("false 0")
    );
}

#[test]
fn the_status_is_the_commands_and_mistakes_are_found_before_it_runs() {
    agent!["stat", "--", "sh", "-c", "exit 7"].failure(7);
    agent!["stat", "--", "no-such-command"].failure(127);
    assert!(
        agent!["stat", "-e", "page-falts", "--", "true"]
            .failure(2)
            .contains("Nearest: page-faults")
    );
    assert!(
        agent!["stat", "--sort", "size", "--", "true"]
            .failure(2)
            .contains("there are event, region")
    );
}

#[cfg(target_arch = "x86_64")]
mod regions {
    use super::*;
    use crate::record::lab::wait_until;
    use crate::record::machine::skip;

    #[test]
    fn a_function_counts_only_its_own_calls_however_it_is_built() {
        for flags in ["-O2 -g -fPIE -pie", "-O0 -static"] {
            assert_region(&workload(flags), &["plain"], "touch", 3, 3000);
        }
    }

    #[test]
    fn templates_inlined_copies_and_parts_of_names_are_found() {
        assert_region(&optimised(), &["template"], "shapes::paint", 3, 3000);
        assert_region(&optimised(), &["inlined"], "shapes::sketch", 3, 3000);
        assert_region(&optimised(), &["inlined"], "sketch", 3, 3000);
        // Once in each call of `touch`, and once after it.
        assert_region(&optimised(), &["plain"], "fault", 6, 3 * 1700);
    }

    #[test]
    fn recursion_counts_once_and_a_call_ends_where_it_is_left() {
        assert_region(&optimised(), &["recursive"], "descend", 3, 3 * 4000);
        assert_region(&optimised(), &["throw"], "fail", 3, 3000);
        assert_region(&optimised(), &["jump"], "escape", 3, 3000);
    }

    #[test]
    fn a_rust_function_is_found_by_its_path_and_ends_where_its_panic_is_caught() {
        let folder = Sandbox::new();
        let text =
            "#[inline(never)] fn fill(pages: usize) { std::mem::forget(std::hint::black_box(vec![1u8; pages << 12])) }
            #[inline(never)] fn fail() { fill(400); std::panic::resume_unwind(Box::new(())) }
            fn main() { for _ in 0..std::hint::black_box(3) { let _ = std::panic::catch_unwind(fail); fill(400) } }";
        let source = folder.write("app.rs", text);
        let program = folder.path("app");
        Command::new("rustc")
            .args(["-O", "-Cstrip=debuginfo", "-o"])
            .args([&program, &source])
            .text();

        let table = stat(&["-e", "page-faults", "-r", "app::fail"], &program, &[]);
        assert_eq!(table[0]["calls"], 3);
        // The first panic also faults in the unwinder.
        assert_near(&table[0]["value"], 3 * 400, 10);
    }

    #[test]
    fn no_call_is_missed_in_threads_children_or_reloaded_libraries() {
        let table = stat(
            &["-e", "page-faults", "-r", "touch"],
            &optimised(),
            &["threads"],
        );
        assert_eq!(table[0]["calls"], 8 * 200);
        assert_region(&optimised(), &["fork"], "touch", 3, 3000);
        assert_eq!(
            stat(
                &["-e", "page-faults", "-r", "touch"],
                &optimised(),
                &["dynasty"]
            )[0]["calls"],
            40
        );
        assert_region(
            Path::new("env"),
            &[optimised().to_str().unwrap(), "plain"],
            "touch",
            3,
            3000,
        );
        let library = workload("-O2 -DLIBRARY -shared -fPIC");
        assert_region(
            &optimised(),
            &["library", library.to_str().unwrap()],
            "touch",
            3,
            3000,
        );
    }

    #[test]
    fn a_range_of_lines_or_addresses_leaves_out_its_end() {
        let text = std::fs::read_to_string(source()).unwrap();
        let line = |mark| 1 + text.lines().position(|line| line.ends_with(mark)).unwrap();
        let lines = format!(
            "regions.cpp:{}-regions.cpp:{}",
            line("// first line"),
            line("// end line")
        );
        assert_region(&optimised(), &["lines"], &lines, 3, 3000);

        let listing = Command::new("objdump")
            .arg("--disassemble=_Z6phasesv")
            .arg(optimised())
            .text();
        let calls: Vec<_> = listing
            .lines()
            .filter_map(|line| {
                line.ends_with("<touch>")
                    .then(|| line.trim().split(':').next())?
            })
            .collect();
        assert_region(
            &optimised(),
            &["lines"],
            &format!("0x{}-0x{}", calls[0], calls[2]),
            3,
            3 * 1500,
        );

        let inside = format!(
            "{}-0x{}",
            u64::from_str_radix(calls[0], 16).unwrap() + 1,
            calls[2]
        );
        assert!(
            agent!["stat", "-r", inside, optimised(), "lines"]
                .failure(1)
                .contains("no instruction of the program begins")
        );
    }

    #[test]
    fn an_inlined_copy_in_pieces_gets_none_of_its_hosts_work() {
        assert_region(&optimised(), &["scattered"], "scattered", 600, 1200);
    }

    #[test]
    fn a_call_counts_only_while_its_fiber_runs() {
        assert_region(&optimised(), &["fiber"], "pause_midway", 3, 3000);
    }

    #[test]
    fn a_call_in_go_is_followed_across_threads_and_stacks() {
        let sandbox = Sandbox::new();
        let program = sandbox.path("regions");
        Command::new("go")
            .args(["build", "-o"])
            .arg(&program)
            .arg(repository().join("tests/workloads/regions.go"))
            .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
            .text();

        for (region, count) in [
            ("main.blocks", 4),
            ("main.yields", 4),
            ("main.descend", 4),
            ("main.panics", 4),
            ("main.quits", 4),
            ("main.inlined", 8),
        ] {
            let table = stat(
                &["-e", "page-faults", "-r", region, "--each"],
                &program,
                &[],
            );
            let calls = table.as_array().unwrap();
            assert_eq!(calls.len(), count, "{table}");
            // The runtime's own first touches of stacks and code add a few. Another goroutine would add hundreds.
            for call in calls {
                let faults = call["page-faults"].as_i64().unwrap();
                assert!((1000..1100).contains(&faults), "{table}");
            }
        }
    }

    #[test]
    fn a_missing_region_is_an_error_and_one_never_called_is_zero() {
        let sandbox = Sandbox::new();
        let regions = ["-r", "nowhere", "-r", "descend", "-r", "strlen"];
        for (command, output) in [("stat", "counts.json"), ("record", "trace.twl")] {
            let said = agent![command, "-e", "page-faults", "-o", sandbox.path(output)]
                .args(regions)
                .arg(optimised())
                .arg("plain")
                .failure(1);
            assert!(
                said.contains("error: not found: nowhere, strlen;"),
                "{said}"
            );
        }

        let table = read_json(sandbox.path("counts.json"));
        row(
            &table,
            json!({"region": "nowhere", "value": null, "calls": null}),
        );
        // Its symbol is only the code that chooses a version for this CPU.
        row(&table, json!({"region": "strlen", "value": null}));
        row(&table, json!({"region": "descend", "value": 0, "calls": 0}));
    }

    #[test]
    fn each_call_is_a_row_that_can_be_sorted_or_a_slice_that_carries_its_counts() {
        let table = stat(
            &[
                "-e", "faults:u", "-r", "touch", "--each", "--sort", "faults:u",
            ],
            &optimised(),
            &["lines"],
        );
        assert_eq!(table.as_array().unwrap().len(), 9);
        for index in 0..9 {
            assert_near(
                &table[index]["faults:u"],
                if index < 3 { 1000 } else { 500 },
                1,
            );
        }

        let folder = Sandbox::new();
        let program = optimised();
        let trace = folder.path("trace.twl");
        agent![
            "record", "-o", trace, "-e", "faults:u", "-r", "touch", "--", program, "plain"
        ]
        .text();
        row(
            &agent!["slices", trace].json(),
            json!({"name": "touch", "count": 3}),
        );
        let events = agent!["events", trace].json();
        let call = events
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["name"] == "touch")
            .unwrap();
        assert_near(&call["fields"]["faults:u"], 1000, 1);
    }

    #[test]
    fn an_ordinary_user_counts_regions_too() {
        let folder = Sandbox::new();
        std::fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        let [agent, program] = ["agent", "program"].map(|name| folder.path(name));
        // Copied by another process: a descriptor open for writing here could leak into a fork, and block the exec.
        Command::new("cp").args([Path::new(AGENT), &agent]).text();
        Command::new("cp").args([&optimised(), &program]).text();
        let mut command = Command::new(agent);
        if nix::unistd::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        let table = command
            .args(["stat", "--format=json", "-e", "page-faults", "-r", "touch"])
            .arg(program)
            .arg("plain")
            .text();
        let table: Value = serde_json::from_str(&table).unwrap();
        assert_eq!(table[0]["calls"], 3);
        assert_near(&table[0]["value"], 3000, 1);
    }

    /// The server has made its first call.
    fn serving(command: &mut Command) -> Child {
        let mut child = command
            .arg("serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "ready\n");
        child
    }

    /// Waits until nothing traces the server. It must then go on calling, which a breakpoint would kill it for.
    fn assert_unharmed(mut owner: Child, pid: &str) {
        let is_free = || {
            let mut tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
            tasks.all(|task| {
                std::fs::read_to_string(task.unwrap().path().join("status"))
                    .unwrap()
                    .contains("TracerPid:\t0\n")
            })
        };
        wait_until("the tracer lets go", is_free);
        drop(owner.stdin.take());
        let mut rest = String::new();
        owner
            .stdout
            .take()
            .unwrap()
            .read_to_string(&mut rest)
            .unwrap();
        owner.wait().unwrap();
        assert_eq!(rest, "done\n");
    }

    #[test]
    fn a_killed_agent_leaves_its_command_neither_stopped_nor_patched() {
        let mut agent = serving(&mut agent!["stat", "-r", "touch", "--", optimised()]);
        let children =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", agent.id())).unwrap();
        agent.kill().unwrap();
        assert_unharmed(agent, children.split(' ').next().unwrap());
    }

    #[test]
    fn a_running_process_is_counted_and_let_go() {
        if std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
            .is_ok_and(|scope| scope != "0\n")
            && !nix::unistd::geteuid().is_root()
        {
            return skip("only root may trace a running process here");
        }
        let server = serving(&mut Command::new(optimised()));
        let pid = server.id().to_string();
        let whole = agent![
            "stat",
            "-e",
            "page-faults",
            "-p",
            pid,
            "--duration",
            "300ms"
        ]
        .json();
        assert!(whole[0]["value"].as_i64().unwrap() > 0);
        let calls = agent![
            "stat",
            "-e",
            "faults:u",
            "-r",
            "touch",
            "--each",
            "-p",
            pid,
            "--duration",
            "500ms"
        ]
        .json();
        let threads: std::collections::HashSet<_> = calls
            .as_array()
            .unwrap()
            .iter()
            .map(|call| call["tid"].as_i64())
            .collect();
        assert_eq!(threads.len(), 2);
        assert_unharmed(server, &pid);
    }
}
