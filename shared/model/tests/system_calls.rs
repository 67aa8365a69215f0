//! The importers and the analyses agree on what a system call does, since they ask one table.

use tracewell_analysis::analysis::Query;
use tracewell_model::table::Table;
use tracewell_testing::{answer, import_bytes, ints, table};

fn by_file(log: &str) -> Table {
    let query = Query::new(&import_bytes(log)).with("by", "file");
    answer(query, "syscalls")
}

fn calls_on(files: &Table, name: &str) -> Option<i64> {
    let [calls] = ints(files, ("name", name), ["calls"]);
    calls
}

#[test]
fn strace_counts_each_call_on_a_descriptor_under_its_file() {
    let files = by_file(
        r#"1 1.000000 fgetxattr(3</a>, "user.x", NULL, 0) = 1 <0.000001>
1 1.100000 fsetxattr(3</a>, "user.x", "y", 1, 0) = 0 <0.000001>
1 1.200000 flistxattr(3</a>, NULL, 0) = 7 <0.000001>
1 1.300000 tee(4<pipe:[9]>, 5<pipe:[10]>, 1, 0) = 1 <0.000001>
1 1.400000 vmsplice(4<pipe:[9]>, [{iov_base="x", iov_len=1}], 1, 0) = 1 <0.000001>
1 1.500000 timerfd_settime(6<anon_inode:[timerfd]>, 0, {it_interval={tv_sec=0}}, NULL) = 0 <0.000001>
"#,
    );

    assert_eq!(calls_on(&files, "/a"), Some(3));
    assert_eq!(calls_on(&files, "pipe:[9]"), Some(2));
    assert_eq!(calls_on(&files, "anon_inode:[timerfd]"), Some(1));
}

#[test]
fn strace_finds_a_path_in_the_first_or_the_second_argument() {
    let files = by_file(
        r#"1 1.000000 symlink("a, \"b", "/link") = 0 <0.000001>
1 1.100000 mount("/dev/sda", "/mnt", "ext4", 0, NULL) = 0 <0.000001>
1 1.200000 mount(NULL, "/mnt", NULL, MS_REMOUNT, NULL) = 0 <0.000001>
1 1.300000 mount("/dev/sda", NULL, "ext4", 0, NULL) = -1 EFAULT (Bad address) <0.000001>
1 1.400000 umount2("/mnt", 0) = 0 <0.000001>
1 1.500000 inotify_add_watch(3<anon_inode:inotify>, "/watched", IN_MODIFY) = 1 <0.000001>
1 1.600000 removexattr("/watched", "user.x") = 0 <0.000001>
"#,
    );

    assert_eq!(calls_on(&files, "/link"), Some(1));
    assert_eq!(calls_on(&files, "/mnt"), Some(3));
    assert_eq!(calls_on(&files, "/watched"), Some(2));
    assert_eq!(files.rows.len(), 3);
}

#[test]
fn a_child_of_clone2_inherits_descriptors() {
    let files = by_file(
        r#"1 1.000000 open("/a", O_RDONLY) = 3 <0.000001>
1 1.100000 clone2(child_stack=NULL, flags=SIGCHLD) = 2 <0.000001>
2 1.200000 read(3, "z", 9) = 1 <0.000001>
"#,
    );

    assert_eq!(calls_on(&files, "/a"), Some(2));
}

/// `why` has no states in a log of calls, so it goes by the class of a call that takes long.
#[test]
fn why_takes_a_long_call_for_a_wait_in_each_of_its_variants() {
    let counts_as_work = |call: &str| {
        let log = format!(
            "1 1.000000 execve(\"/bin/a\", [\"a\"], 0x1) = 0 <0.000001>\n\
             1 1.000100 {call}(3</a>, 0, 0) = 1 <1.000000>\n\
             1 2.000200 exit_group(0) = ?\n\
             1 2.000300 +++ exited with 0 +++\n"
        );
        let findings = table(&import_bytes(log), "why");
        findings.cell(0, "kind").as_str() == Some("syscalls")
    };

    assert!(counts_as_work("fstat"));
    let calls = "read pread64 preadv preadv2 write pwrite64 pwritev pwritev2 \
        copy_file_range sendfile sendfile64 open openat2 creat";
    for call in calls.split(' ') {
        assert!(!counts_as_work(call), "{call}");
    }
}
