use proptest::prelude::*;

use crate::event::Fields;
use crate::import::{self, Options};
use crate::model::{Trace, TrackKind};
use crate::source::Input;
use crate::time::Span;
use tracewell_analysis::analysis::Query;
use tracewell_testing::{answer, import_bytes, ints, table, warnings};

const STDERR: &str = r#"1700000000.000100 execve("/bin/sh", ["sh", "-c", "echo a; nap"...], 0x7ffe /* 3 vars */) = 0 <0.000300>
1700000000.001000 write(1, "a\nb\n", 4a
b
) = 4 <0.000020>
1700000000.002000 vfork(strace: Process 8 attached
 <unfinished ...>
[pid     8] 1700000000.002100 execve("/bin/nap", ["nap"], 0x55 /* 3 vars */ <unfinished ...>
[pid     7] 1700000000.002200 <... vfork resumed>) = 8 <0.000200>
[pid     7] 1700000000.002300 wait4(-1,  <unfinished ...>
oops[pid     8] 1700000000.002400 <... execve resumed>) = 0 <0.000300>
[pid     8] 1700000000.002500 write(4, "a) = 5 <0.5>", 12) = -1 EIO (Input/output error) <0.000010>
[pid     8] 1700000000.002600 +++ killed by SIGSEGV (core dumped) +++
1700000000.002700 <... wait4 resumed>NULL, 0, NULL) = 8 <0.000400>
1700000000.002800 --- SIGCHLD {si_signo=SIGCHLD, si_pid=8} ---
1700000000.002900 exit_group(3)         = ?
1700000000.003000 +++ exited with 3 +++
"#;

fn calls(trace: &Trace, name: &str) -> [Option<i64>; 3] {
    ints(
        &table(trace, "syscalls"),
        ("name", name),
        ["calls", "errors", "total_ns"],
    )
}

fn task(trace: &Trace, tid: i64) -> (Option<&str>, Option<&str>) {
    let task = trace
        .catalog()
        .tasks
        .iter()
        .find(|task| task.tid == Some(tid))
        .unwrap();
    (task.name.as_deref(), task.cmdline.as_deref())
}

fn import_set(files: &[(&str, &str)]) -> Trace {
    let inputs = files
        .iter()
        .map(|&(name, text)| Input::from_bytes(name, text))
        .collect();
    import::load(inputs, &Options::default()).unwrap()
}

#[test]
fn on_standard_error_the_first_thread_is_one_task_with_and_without_its_id() {
    for log in [
        STDERR.to_owned(),
        STDERR.replace("strace: Process 8 attached\n", ""),
    ] {
        let trace = import_bytes(log);

        let tasks = table(&trace, "tasks");
        assert_eq!(tasks.rows.len(), 2);
        assert_eq!(
            ints(
                &tasks,
                ("tid", 7),
                ["syscalls", "syscall_ns", "exit_status"]
            ),
            [4, 920_000, 3].map(Some)
        );
        assert_eq!(
            ints(&tasks, ("tid", 8), ["pid", "ppid", "exit_status"]),
            [8, 7, 128 + 11].map(Some)
        );
        assert_eq!(task(&trace, 7), (Some("sh"), Some("sh -c echo a; nap...")));
        assert_eq!(calls(&trace, "write"), [2, 1, 30_000].map(Some));
        assert_eq!(warnings(&trace), [""; 0]);
    }
}

#[test]
fn every_kind_of_stamp_gives_the_same_span() {
    for (first, second, start_ns) in [
        ("23:59:59.500000", "00:00:01.000000", 86_399_500_000_000),
        (
            "23:59:59.500 (+     0.000000)",
            "00:00:01.000 (+     1.500000)",
            86_399_500_000_000,
        ),
        (
            "1700000000.000000001",
            "1700000001.500000001",
            1_700_000_000_000_000_001,
        ),
        ("61.250000", "62.750000", 61_250_000_000),
        ("     0.000000", "     1.500000", 0),
        ("     0.250000", "     1.500000", 250_000_000),
    ] {
        for id in ["", "12    ", "1234567 ", "[pid    12] ", "12<a b> "] {
            let log = format!(
                "{id}{first} [ 39] [00007f09] getpid() = 12\n{id}{second} +++ exited with 0 +++\n"
            );
            let span = import_bytes(log.as_str()).catalog().span;
            assert_eq!(
                span,
                Some(Span::new(start_ns, start_ns + 1_500_000_000)),
                "{log}"
            );
        }
    }
}

#[test]
fn a_log_with_no_clock_gives_counts_and_durations_but_no_times() {
    let trace = import_bytes(
        "close(3) = 0 <0.500000>\nclose(3) = -1 EBADF (Bad file descriptor) <0.250000>\n",
    );

    assert_eq!(calls(&trace, "close"), [2, 1, 750_000_000].map(Some));
    assert_eq!(trace.catalog().span, None);
    assert!(trace.catalog().sources[0].notes[0].contains("no times"));
}

#[test]
fn calls_stamped_with_the_same_second_share_a_lane() {
    let trace = import_bytes("10:00:00 sync() = 0 <0.100000>\n".repeat(5));

    assert_eq!(trace.catalog().tracks[0].lanes.len(), 1);
    assert_eq!(trace.catalog().span.unwrap().duration_ns(), 500_000_000);
}

#[test]
fn children_inherit_the_name_of_the_moment_and_a_failed_exec_names_nothing() {
    let trace = import_bytes(
        r#"1 execve("/bin/sh", ["sh"], 0x1) = 0
1 fork() = 2
1 execve("/bin/make", ["make", "all", ...], 0x1) = 0
2 execve("/nowhere/cc", ["cc"], 0x1) = -1 ENOENT (No such file or directory)
2 clone(child_stack=0x1, flags=0x3d0f00 <unfinished ...>
3 prctl(PR_SET_NAME, "w\303\251") = 0
2 <... clone resumed>) = 3
2 +++ exited with 1 +++
1 fork() = 2
2 +++ exited with 2 +++
"#,
    );

    assert_eq!(task(&trace, 1), (Some("make"), Some("make all ...")));
    assert_eq!(task(&trace, 3), (Some("wé"), Some("sh")));
    let tasks = table(&trace, "tasks");
    assert_eq!(
        ints(&tasks, ("name", "wé"), ["pid", "ppid"]),
        [2, 1].map(Some)
    );
    assert_eq!(
        ints(&tasks, ("name", "sh"), ["tid", "exit_status"]),
        [2, 1].map(Some)
    );
    assert_eq!(
        ints(&tasks, ("exit_status", 2), ["pid", "ppid"]),
        [2, 1].map(Some)
    );
}

#[test]
fn a_set_joins_across_midnight_and_an_exec_from_a_thread() {
    let trace = import_set(&[
        (
            "t.9",
            "23:59:59.000000 clone(flags=CLONE_THREAD) = 10 <0.000010>\n\
             00:00:02.000000 +++ superseded by execve in pid 10 +++\n\
             00:00:02.000000 <... execve resumed>) = 0 <1.000000>\n",
        ),
        (
            "t.10",
            "00:00:01.000000 execve(\"/bin/nap\", [\"nap\"], 0x1 <pid changed to 9 ...>\n",
        ),
        ("t.11", ""),
    ]);

    assert_eq!(trace.catalog().span.unwrap().duration_ns(), 3_000_000_000);
    assert_eq!(task(&trace, 9).0, Some("nap"));
    let by_task = answer(Query::new(&trace).with("by-task", "on"), "syscalls");
    assert_eq!(
        ints(&by_task, ("name", "execve"), ["tid", "total_ns"]),
        [9, 1_000_000_000].map(Some)
    );
}

#[test]
fn descriptors_paths_and_peers_are_picked_from_the_arguments() {
    let trace = import_bytes(
        r#"openat(AT_FDCWD</srv>, "a \"b\"", O_RDONLY) = 5</dev/null<char 1:3>>
write(4<TCP:[127.0.0.1:4->127.0.0.1:80]>, "x", 1) = 1
connect(6, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("10.0.0.1")}, 16) = 0
futex(0x10, FUTEX_WAKE, 1) = 0
"#,
    );

    let (id, track) = trace
        .catalog()
        .tracks_of_kind(TrackKind::Syscalls)
        .next()
        .unwrap();
    let mut rows = trace
        .rows(track.lane_ids(id).next().unwrap(), Span::ALL)
        .with_args();
    for expected in [
        r#"{"cwd":"/srv","path":"a \"b\"","args":"AT_FDCWD</srv>, \"a \\\"b\\\"\", O_RDONLY","result_file":"/dev/null"}"#,
        r#"{"fd":4,"file":"socket 127.0.0.1:4->127.0.0.1:80","args""#,
        r#"{"fd":6,"file":"socket 10.0.0.1:53","endpoint":"10.0.0.1:53","args""#,
        r#"{"address":"0x10","op":"FUTEX_WAKE","args""#,
    ] {
        rows.next_row().unwrap();
        let actual = rows.args().to_value().to_string();
        assert!(actual.starts_with(expected), "{actual}");
    }
}

#[test]
fn unreadable_lines_and_a_cut_are_counted_and_the_rest_loads() {
    let trace = import_bytes(
        "1.000000 sync() = 0 <0.100000>\nhello\nmain(1) = 2\n2.000000 read(0, \"\", 999) = 12",
    );

    assert_eq!(calls(&trace, "sync"), [1, 0, 100_000_000].map(Some));
    assert_eq!(calls(&trace, "read")[0], Some(0));
    let warnings = warnings(&trace);
    assert!(
        warnings[0].ends_with("(2 times, line 2, line 3)"),
        "{warnings:?}"
    );
    assert!(
        warnings[1].ends_with("cut in the middle of its last line (line 4)"),
        "{warnings:?}"
    );
}

#[test]
fn a_call_whose_result_is_damaged_gets_a_warning() {
    let trace =
        import_bytes("1.000000 sync() = 0 <0.100000> junk\n2.000000 sync() = 0 <0.100000>\n");

    assert_eq!(calls(&trace, "sync")[0], Some(1));
    assert!(warnings(&trace)[0].ends_with("no readable result, and is not counted (line 2)"));
}

#[test]
fn a_log_cut_anywhere_gives_just_the_calls_that_are_whole() {
    let ends: Vec<usize> = STDERR.match_indices("0>\n").map(|(at, _)| at + 2).collect();
    for length in ends[0]..STDERR.len() {
        let whole = ends.iter().filter(|&&end| end <= length).count() as u64;
        let trace = import_bytes(&STDERR[..length]);
        assert_eq!(
            trace.catalog().count(TrackKind::Syscalls),
            whole,
            "{}",
            &STDERR[..length]
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_edit_makes_the_reader_panic(
        edits in prop::collection::vec((0..STDERR.len(), 0..12usize, r#"[-0-9é<>\[\]()"\\:.= \n]{0,4}|9{10,20}"#), 1..8),
    ) {
        let mut log = STDERR.as_bytes().to_vec();
        for (at, removed, inserted) in edits {
            log.splice(at.min(log.len())..(at + removed).min(log.len()), inserted.bytes());
        }
        if let Ok(trace) = import::load(vec![Input::from_bytes("log", log)], &Options::default()) {
            prop_assert!(trace.catalog().count(TrackKind::Syscalls) <= 16);
        }
    }
}

#[test]
fn with_only_successful_calls_shown_the_rest_of_a_call_follows_bare() {
    let trace =
        import_bytes("7  1.000000 write(1, \"3\", 1 <unfinished ...>\n)         = 1 <0.000015>\n");

    assert_eq!(
        (calls(&trace, "write"), warnings(&trace)),
        ([1, 0, 15_000].map(Some), vec![])
    );
}

/// The name, the text of the arguments and the result of each call, in time order.
fn listed(log: &str) -> Vec<String> {
    let mut events = crate::event::from_tracks(import_bytes(log)).unwrap();
    let mut calls = Vec::new();
    while let Some(event) = events.next_event().unwrap() {
        let args = event.fields.text("args").unwrap_or_default();
        let result = event.fields.int("result").unwrap();
        calls.push(format!("{}({args}) = {result}", event.name));
    }
    calls
}

#[test]
fn a_call_reads_the_same_with_the_programs_output_inside_it() {
    let long = format!("{}\nclose(9) = 0\n", "1".repeat(40));
    let long_call = format!("write(1, \"{}\"..., 54|) = 54", "1".repeat(32));
    // The output lands at the `|`.
    for (call, output) in [
        (r#"write(1, "42\n", 3|) = 3"#, "42\n"),
        (r#"write(1, "abc", 3|) = 3"#, "abc"),
        (r#"write(1, "12", 2|) = 2"#, "12"),
        (r#"write(1, "\n\na, 5", 6|) = 6"#, "\n\na, 5"),
        (
            r#"write(1, "f(2) = 4\nsync() = 0\n", 20|) = 20"#,
            "f(2) = 4\nsync() = 0\n",
        ),
        (
            r#"write(1, "a\nbcdefghijklmnopqrstuvwxyz", 27|) = 4"#,
            "a\nbc",
        ),
        (&long_call, &long),
        (
            r#"writev(2, [{iov_base="7\n", iov_len=2}, {iov_base="b) = 1\n", iov_len=7}], 2|) = 9"#,
            "7\nb) = 1\n",
        ),
        (
            "wait4(-1, |[{WIFEXITED(s)}], 0, NULL) = 8",
            "hello, world\nbye\n",
        ),
        ("wait4(-1, |[{WIFEXITED(s)}], 0, NULL) = 8", "hello\nbye"),
        ("wait4(-1, |[{WIFEXITED(s)}], 0, NULL) = 8", "bye"),
        (r#"read(3</a, b>, |"x", 9) = 1"#, "oops"),
        (r#"read(3, |"x", 9) = 1"#, "oops\n"),
        ("clone3({flags=CLONE_VM|CLONE_VFORK}, 88|) = 8", "abc"),
        ("vfork(|) = 8", "abc"),
        ("|close(3) = 0", "abc"),
        ("|close(3) = 0", "50% done"),
        ("|close(3) = 0", "area(2) = 4\n"),
    ] {
        let (before, after) = call.rsplit_once('|').unwrap();
        let log = format!("getpid() = 7\n{before}{output}{after}\ngetuid() = 0\n");
        let clean = format!("{before}{after}");
        assert_eq!(
            listed(&log),
            ["getpid() = 7", &clean, "getuid() = 0"],
            "{log}"
        );
    }
}

#[test]
fn an_argument_that_cannot_be_told_from_output_is_unknown() {
    assert_eq!(
        listed("getpid() = 7\nfsync(342\n) = 0\n")[1],
        "fsync(?) = 0"
    );
}

#[test]
fn a_line_keeps_its_time_after_output_that_has_no_line_end() {
    for (first, second) in [
        ("1700000000.000000", "1700000001.500000"),
        ("10:00:00.000000", "10:00:01.500000"),
        ("     0.000000", "     1.500000"),
    ] {
        for output in ["abc", "step 12"] {
            let trace = import_bytes(format!("{first} sync() = 0\n{output}{second} sync() = 0\n"));
            assert_eq!(
                trace.catalog().span.unwrap().duration_ns(),
                1_500_000_000,
                "{output}{second}"
            );
        }
    }
}
