use crate::analysis::Query;
use crate::build::Outcome;
use crate::model::ArgsWriter;
use crate::table::Table;
use crate::testing::{answer, build, import_bytes, ints, table};
use crate::time::Span;

const SHELL: &str = r#"1 1.000000 execve("/bin/sh", ["sh"], 0x1) = 0 <0.000001>
1 1.100000 openat(AT_FDCWD, "/var", O_RDONLY) = 7 <0.000001>
1 1.200000 openat(7, "log", O_WRONLY) = 3 <0.000002>
1 1.300000 pipe2([4, 5], 0) = 0 <0.000004>
1 1.400000 fork() = 2 <0.000001>
1 1.500000 close(3) = 0 <0.000008>
1 1.600000 open("/etc/other", O_RDONLY) = 3 <0.000001>
1 1.650000 write(2, "x", 1) = 1 <0.000001>
2 2.000000 dup2(3, 1) = 1 <0.000016>
2 2.100000 write(1, "hello", 5) = 5 <0.000032>
2 2.200000 write(1, "hello", 5) = -1 ENOSPC (No space left on device) <0.000064>
2 2.300000 fcntl(5, F_DUPFD, 10) = 10 <0.000001>
2 2.400000 write(10, "abc", 3) = 3 <0.000001>
2 2.450000 write(2, "yz", 2) = 2 <0.000001>
1 2.500000 read(4, "abc", 99) = 3 <0.000001>
1 2.600000 read(3, "z", 99) = 1 <0.000001>
1 2.700000 access("/gone", F_OK) = -1 ENOENT (No such file or directory) <0.000003>
1 2.800000 access("/gone", F_OK) = -1 ENOENT (No such file or directory) <0.000003>
"#;

fn by(what: &str, log: &str) -> Table {
    answer(Query::new(&import_bytes(log)).with("by", what), "syscalls")
}

fn traffic(files: &Table, name: &str) -> [Option<i64>; 3] {
    ints(
        files,
        ("name", name),
        ["calls", "read_bytes", "written_bytes"],
    )
}

#[test]
fn descriptors_are_followed_through_open_fork_close_and_dup() {
    let files = by("file", SHELL);

    assert_eq!(traffic(&files, "/var/log"), [Some(5), None, Some(5)]);
    assert_eq!(
        ints(&files, ("name", "/var/log"), ["errors", "total_ns"]),
        [1, (2 + 8 + 16 + 32 + 64) * 1000].map(Some)
    );
    assert_eq!(traffic(&files, "/etc/other"), [Some(2), Some(1), None]);
    assert_eq!(traffic(&files, "pipe 1 of process 1"), [4, 3, 3].map(Some));
    assert_eq!(
        traffic(&files, "fd 2 of process 1"),
        [Some(2), None, Some(1 + 2)]
    );
    assert_eq!(traffic(&files, "/gone"), [Some(2), None, None]);
}

#[test]
fn a_time_range_knows_the_files_that_were_opened_before_it() {
    let query = Query::new(&import_bytes(SHELL))
        .with("by", "file")
        .within(Span::new(2_100_010_000, 2_150_000_000));

    let files = answer(query, "syscalls");
    assert_eq!(files.rows.len(), 1);
    assert_eq!(
        ints(&files, ("name", "/var/log"), ["calls", "total_ns"]),
        [1, 22_000].map(Some)
    );
}

#[test]
fn a_descriptor_belongs_to_a_waiting_call_only_once_it_returns() {
    let files = by(
        "file",
        r#"1 1.000000 execve("/bin/server", ["server"], 0x1) = 0 <0.000001>
1 1.100000 socket(AF_INET6, SOCK_STREAM, 0) = 3 <0.000001>
1 1.200000 bind(3, {sin6_port=htons(80), inet_pton(AF_INET6, "::", &sin6_addr)}, 28) = 0 <0.000001>
1 1.300000 open("/a", O_RDONLY) = 4 <0.000001>
1 1.400000 clone(flags=CLONE_FILES|CLONE_THREAD) = 2 <0.000001>
2 2.000000 accept(3,  <unfinished ...>
1 2.100000 read(4, "abc", 9) = 3 <0.000001>
1 2.200000 close(4) = 0 <0.000001>
2 3.000000 <... accept resumed>NULL, NULL) = 4 <1.000000>
1 3.100000 read(4, "GET /", 9) = 5 <0.000001>
"#,
    );

    assert_eq!(traffic(&files, "/a"), [Some(3), Some(3), None]);
    assert_eq!(traffic(&files, "socket [::]:80"), [Some(3), Some(5), None]);
}

#[test]
fn an_open_with_no_path_does_not_lend_the_old_name_to_a_new_descriptor() {
    let trace = build(|trace| {
        let task = trace.task(5);
        let mut args = ArgsWriter::default();
        let [openat, read] = ["openat", "read"].map(|name| trace.string(name));
        trace.syscall(
            task,
            10,
            Some(1),
            openat,
            Outcome::Returned(3),
            args.text("path", "/a").args(),
        );
        trace.syscall(
            task,
            20,
            Some(1),
            read,
            Outcome::Returned(7),
            args.clear().int("fd", 3).args(),
        );
        trace.syscall(
            task,
            30,
            Some(1),
            openat,
            Outcome::Returned(3),
            args.clear().args(),
        );
        trace.syscall(
            task,
            40,
            Some(1),
            read,
            Outcome::Returned(9),
            args.clear().int("fd", 3).args(),
        );
    });

    let files = answer(Query::new(&trace).with("by", "file"), "syscalls");
    assert_eq!(traffic(&files, "/a"), [Some(2), Some(7), None]);
    assert_eq!(
        traffic(&files, "fd 3 of process 5"),
        [Some(1), Some(9), None]
    );
}

#[test]
fn rows_can_stand_for_errors_or_threads() {
    let errors = by("error", SHELL);
    assert_eq!(errors.rows.len(), 2);
    assert_eq!(
        ints(&errors, ("name", "ENOENT"), ["calls", "total_ns"]),
        [2, 6000].map(Some)
    );
    assert_eq!(
        ints(
            &by("task", SHELL),
            ("tid", 2),
            ["calls", "errors", "total_ns"]
        ),
        [6, 1, 115_000].map(Some)
    );
}

#[test]
fn a_histogram_has_a_row_for_each_power_of_two() {
    let log = ["000000", "001024", "002047", "002048"]
        .map(|ns| format!("sync() = 0 <0.000{ns}>\n"))
        .concat();

    let histogram = answer(
        Query::new(&import_bytes(log)).with("histogram", "on"),
        "syscalls",
    );
    let calls = [0, 1024, 2048]
        .map(|from_ns| ints(&histogram, ("from_ns", from_ns), ["below_ns", "calls"]));
    assert_eq!(
        calls,
        [[1, 1], [2048, 2], [4096, 1]].map(|row| row.map(Some))
    );
}

#[test]
fn a_summary_alone_gives_counts_and_no_time_in_calls() {
    let trace = import_bytes(
        "% time     seconds  usecs/call     calls    errors syscall\n\
         ------ ----------- ----------- --------- --------- ----------------\n\
         \x2048.34    0.021937         645        34         7 futex\n\
         \x2019.46    0.008833         441        20           write\n\
         ------ ----------- ----------- --------- --------- ----------------\n\
         100.00    0.030770         271        54         7 total\n",
    );

    let calls = table(&trace, "syscalls");
    let columns = ["calls", "errors", "summary_ns", "total_ns"];
    assert_eq!(calls.rows.len(), 2);
    assert_eq!(
        ints(&calls, ("name", "futex"), columns),
        [Some(34), Some(7), Some(21_937_000), None]
    );
    assert_eq!(
        ints(&calls, ("name", "write"), columns)[..2],
        [Some(20), Some(0)]
    );
}

/// The name of each file, in name order, after how many calls it had.
fn calls_by_name(log: &str) -> Vec<String> {
    let files = by("file", log);
    let mut rows: Vec<_> = (0..files.rows.len())
        .map(|row| {
            (
                files.cell(row, "name").as_str().unwrap(),
                files.cell(row, "calls").as_i64().unwrap(),
            )
        })
        .collect();
    rows.sort_unstable();
    rows.iter()
        .map(|(name, calls)| format!("{calls} {name}"))
        .collect()
}

#[test]
fn a_relative_path_starts_from_the_working_directory_of_that_moment() {
    let log = r#"1 1.000001 stat("x", {}) = 0
1 1.000002 chdir("sub") = 0
1 1.000003 stat("x", {}) = 0
1 1.000004 chdir("/a/b") = 0
1 1.000005 chdir("/gone") = -1 ENOENT (No such file or directory)
1 1.000006 openat(AT_FDCWD, "../c", O_RDONLY) = 3
1 1.000007 stat("./x", {}) = 0
1 1.000008 fchdir(3) = 0
1 1.000009 unlinkat(AT_FDCWD, "x", 0) = 0
1 1.000010 symlinkat("target", 3, "x") = 0
1 1.000011 unlinkat(9, "x", 0) = 0
"#;
    let expected = [
        "1 /a/b",
        "2 /a/b/../c",
        "2 /a/b/../c/x",
        "1 /a/b/x",
        "1 /gone",
        "1 fd 9 of process 1/x",
        "1 sub",
        "1 sub/x",
        "1 x",
    ];
    assert_eq!(calls_by_name(log), expected);
}

#[test]
fn the_parent_of_a_folder_is_named_only_if_the_kernel_has_named_the_folder() {
    let log = r#"1 1.000001 chdir("/a/link") = 0
1 1.000002 stat("../unknown", {}) = 0
1 1.000003 getcwd("/b/real", 4096) = 8
1 1.000004 stat("../asked", {}) = 0
1 1.000005 unlinkat(3</c/real>, "../shown", 0) = 0
"#;
    let expected = [
        "1 /a/link",
        "1 /a/link/../unknown",
        "1 /b/asked",
        "1 /c/shown",
    ];
    assert_eq!(calls_by_name(log), expected);
}

#[test]
fn only_tasks_that_share_their_working_directory_see_each_others_changes() {
    for (start, is_shared) in [
        ("fork() = 2", false),
        ("clone(flags=CLONE_FS|SIGCHLD) = 2", true),
        ("clone(flags=0x211) = 2", true),
        ("clone3({flags=CLONE_FS|CLONE_THREAD}, 88) = 2", true),
        ("clone3({flags=CLONE_VM|CLONE_THREAD}, 88) = 2", false),
        (
            "clone(flags=CLONE_FS|CLONE_THREAD) = 2\n2 1.000003 unshare(CLONE_FS) = 0",
            false,
        ),
    ] {
        let log = format!(
            "1 1.000000 execve(\"/sh\", [\"sh\"], 0x1) = 0\n1 1.000001 chdir(\"/a\") = 0\n1 1.000002 {start}\n\
             2 1.000004 chdir(\"b\") = 0\n2 1.000005 unlink(\"child\") = 0\n1 1.000006 unlink(\"parent\") = 0\n"
        );
        let parents = if is_shared {
            "1 /a/b/parent"
        } else {
            "1 /a/parent"
        };
        assert_eq!(
            calls_by_name(&log),
            ["1 /a", "1 /a/b", "1 /a/b/child", parents, "1 /sh"],
            "{start}"
        );
    }
}

#[test]
fn a_copy_counts_as_a_read_of_one_file_and_a_write_of_the_other() {
    let files = by(
        "file",
        r#"1 1.000001 open("/in", O_RDWR) = 3
1 1.000002 open("/out", O_WRONLY) = 4
1 1.000003 copy_file_range(3, NULL, 4, NULL, 99, 0) = 1
1 1.000004 sendfile(4, 3, [0] => [10], 99) = 10
1 1.000005 splice(3, [0], 5<pipe:[7]>, NULL, 999, 0) = 100
1 1.000006 copy_file_range(3, [0], 3, [5000], 1000, 0) = 1000
"#,
    );
    assert_eq!(traffic(&files, "/in"), [5, 1111, 1000].map(Some));
    assert_eq!(traffic(&files, "/out"), [Some(3), None, Some(11)]);
    assert_eq!(traffic(&files, "pipe:[7]"), [Some(1), None, Some(100)]);
}

#[test]
fn a_kernel_trace_gives_both_ends_of_a_copy() {
    let files = by(
        "file",
        "# tracer: nop
 cp-5 [000] .... 1.000001: sys_sendfile64(out_fd: 4, in_fd: 3, offset: 0, count: 9)
 cp-5 [000] .... 1.000002: sys_sendfile64 -> 0x9
",
    );
    assert_eq!(
        traffic(&files, "fd 3 of process 5"),
        [Some(1), Some(9), None]
    );
    assert_eq!(
        traffic(&files, "fd 4 of process 5"),
        [Some(1), None, Some(9)]
    );
}
