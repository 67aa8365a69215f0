//! What a wait was for, and which waits make one finding.

use super::script::{MS, Script, findings, first, texts};
use crate::build::{Leaving, Outcome};
use crate::model::{Actor, Args, ArgsWriter, TaskId, Trace};
use crate::testing::{build, import_bytes, table};

fn socket(endpoint: &str) -> ArgsWriter {
    let mut args = ArgsWriter::default();
    args.text("file", &format!("127.0.0.1:40000->{endpoint}"));
    args.text("endpoint", endpoint);
    args
}

fn column(trace: &Trace, name: &str) -> Vec<String> {
    let why = table(trace, "why");
    let cells = (0..why.rows.len()).map(|row| why.cell(row, name));
    cells
        .map(|cell| cell.as_str().unwrap_or_default().to_owned())
        .collect()
}

/// Runs `script` in a task `app` that lives from 0 until `end`.
fn app(end: i64, script: impl Fn(&mut Script<'_>, TaskId)) -> Trace {
    build(|trace| {
        let mut writer = Script(trace);
        let task = writer.start(0, "app", None);
        script(&mut writer, task);
        writer.0.exit(end * MS, task);
    })
}

#[test]
fn a_wait_that_times_out_is_for_the_socket_unless_a_request_comes_after_it() {
    let event_loop = |sends: bool| {
        app(101, move |script, task| {
            for start in [0, 30, 60] {
                script.wait_on(start, task, "epoll_wait", &mut socket("127.0.0.1:80"));
                script.finish(start + 30, task, Actor::Interrupt, Outcome::Returned(0));
            }
            if sends {
                let write = script.0.string("write");
                let sent = Outcome::Returned(9);
                script.0.syscall(
                    task,
                    90 * MS,
                    Some(1),
                    write,
                    sent,
                    socket("127.0.0.1:80").args(),
                );
            }
            script.wait_on(91, task, "epoll_wait", &mut socket("127.0.0.1:80"));
            script.finish(101, task, Actor::Other, Outcome::Returned(1));
        })
    };

    assert_eq!(findings(&event_loop(false)), ["ipc app 100"]);
    assert_eq!(first(&event_loop(false), "object").unwrap(), "127.0.0.1:80");
    assert_eq!(findings(&event_loop(true)), ["sleep app 90", "ipc app 10"]);
    let waits = table(&event_loop(false), "waits");
    assert_eq!(
        texts(&waits, ["cause", "object", "total_ns"]),
        ["ipc 127.0.0.1:80 100"]
    );
}

#[test]
fn a_poll_of_nothing_is_a_sleep_and_a_receive_that_gives_up_is_not() {
    let trace = app(100, |script, task| {
        script.wait_on(0, task, "poll", ArgsWriter::default().int("descriptors", 0));
        script.finish(30, task, Actor::Interrupt, Outcome::Returned(0));
        script.wait_on(30, task, "recvfrom", &mut socket("127.0.0.1:53"));
        let error = script.0.string("EAGAIN");
        script.finish(
            100,
            task,
            Actor::Interrupt,
            Outcome::Failed { result: -1, error },
        );
    });

    assert_eq!(findings(&trace), ["ipc app 70", "sleep app 30"]);
    assert_eq!(
        first(&trace, "summary").unwrap(),
        "app waited 70.0 ms for the DNS server 127.0.0.1:53: one recvfrom call."
    );
}

#[test]
fn naps_between_fruitless_reads_are_a_wait_for_the_socket() {
    let trace = app(101, |script, task| {
        let name = script.0.string("recvfrom");
        let error = script.0.string("EAGAIN");
        for start in (1..100).step_by(10) {
            let failed = Outcome::Failed { result: -1, error };
            script.0.syscall(
                task,
                start * MS - 1,
                Some(1),
                name,
                failed,
                socket("[::1]:80").args(),
            );
            script.sleep(start, start + 10, task);
        }
    });

    assert_eq!(findings(&trace), ["ipc app 90", "sleep app 10"]);
}

#[test]
fn two_servers_are_two_findings() {
    let trace = app(100, |script, task| {
        for (from, to, server) in [(0, 20, "10.0.0.1:53"), (20, 100, "10.0.0.2:5432")] {
            script.wait_on(from, task, "poll", &mut socket(server));
            script.finish(to, task, Actor::Other, Outcome::Returned(1));
        }
    });

    assert_eq!(column(&trace, "object"), ["10.0.0.2:5432", "10.0.0.1:53"]);
}

#[test]
fn unlike_sleeps_are_not_averaged() {
    let trace = app(900, |script, task| {
        for start in 0..100 {
            script.sleep(start, start + 1, task);
        }
        for start in (100..900).step_by(200) {
            script.sleep(start, start + 200, task);
        }
    });

    assert_eq!(
        column(&trace, "summary"),
        [
            "app slept for 800 ms: 4 sleeps of about 200 ms each.",
            "app slept for 100 ms: 100 sleeps of about 1.00 ms each."
        ]
    );
}

#[test]
fn sleeps_go_by_function_and_those_without_a_stack_join_their_like() {
    let trace = app(100, |script, task| {
        script.sleep(0, 40, task);
        script.stack(0, 40, task, ["warm_up", "nanosleep"]);
        for start in (40..100).step_by(3) {
            script.sleep(start, start + 3, task);
        }
        script.stack(40, 43, task, ["poll_queue", "nanosleep"]);
    });

    assert_eq!(findings(&trace), ["sleep app 60", "sleep app 40"]);
    assert_eq!(column(&trace, "function"), ["poll_queue", "warm_up"]);
}

#[test]
fn the_longest_call_is_the_longest_in_all_though_it_blocked_in_pieces() {
    let trace = app(100, |script, task| {
        script.wait_on(0, task, "fsync", ArgsWriter::default().text("file", "/a"));
        script.finish(10, task, Actor::Interrupt, Outcome::Returned(0));
        let name = script.0.string("fsync");
        let mut file = ArgsWriter::default();
        script
            .0
            .syscall_enter(task, 10 * MS, name, file.text("file", "/a").args());
        for start in (10..100).step_by(5) {
            script
                .0
                .switch_out(start * MS, None, task, Leaving::Blocked);
            script
                .0
                .switch_in((start + 5) * MS - 1, Some(0), Actor::Task(task));
        }
        script
            .0
            .syscall_exit(task, 100 * MS, Outcome::Returned(0), Args::NONE);
    });

    assert_eq!(
        first(&trace, "summary").unwrap(),
        "app spent 100 ms syncing to the disk: 2 fsync calls on /a; the longest took 90.0 ms."
    );
}

#[test]
fn a_blocked_pread_in_an_strace_log_is_a_wait_for_the_disk_and_a_large_copy_is_not() {
    let log = |bytes: i64| {
        import_bytes(format!(
            "1.000000 pread64(3</data/db>, \"\"..., {bytes}, 0) = {bytes} <0.300000>\n1.300100 +++ exited with 0 +++\n"
        ))
    };

    assert_eq!(column(&log(4096), "kind"), ["io"]);
    assert_eq!(column(&log(4096), "object"), ["/data/db"]);
    assert_eq!(column(&log(2_000_000_000), "kind"), ["syscalls"]);
}

#[test]
fn a_fast_read_is_a_wait_for_the_disk_if_its_file_bypasses_the_page_cache() {
    for (flag, kind) in [("O_DIRECT", "io"), ("O_DIRECTORY", "syscalls")] {
        let log = import_bytes(format!(
            "1.000000 openat(AT_FDCWD, \"/data/db\", O_RDONLY|{flag}) = 3</data/db> <0.000010>\n\
             1.000020 pread64(3</data/db>, \"\"..., 2000000000, 0) = 2000000000 <0.300000>\n\
             1.300100 +++ exited with 0 +++\n"
        ));

        assert_eq!(column(&log, "kind"), [kind]);
    }
}

#[test]
fn a_file_that_is_only_named_after_timerfd_is_no_timer() {
    for (call, file, kind) in [
        ("read(3", "anon_inode:[timerfd]", "sleep"),
        ("pread64(3", "/src/timerfd.c", "io"),
    ] {
        let log = import_bytes(format!(
            "1.000000 {call}<{file}>, \"\"..., 8) = 8 <0.300000>\n1.300100 +++ exited with 0 +++\n"
        ));

        assert_eq!(column(&log, "kind"), [kind]);
    }
}

/// `helper` naps for 20 at a time until 100, and then ends the wait that `main` began at `wait_start`.
fn napping_helper(wait_start: i64) -> Trace {
    build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let helper = script.start(0, "helper", Some(main));
        for start in (0..100).step_by(20) {
            script.sleep(start, start + 20, helper);
            if (start..start + 20).contains(&wait_start) {
                script.wait_on(
                    wait_start,
                    main,
                    "read",
                    ArgsWriter::default().text("file", "pipe"),
                );
            }
        }
        script.finish(101, main, Actor::Task(helper), Outcome::Returned(1));
        script.0.exit(102 * MS, main);
    })
}

#[test]
fn a_helpers_naps_are_on_the_path_only_while_it_is_waited_for() {
    assert_eq!(
        findings(&napping_helper(90)),
        ["cpu main 91", "sleep helper 10"]
    );
    assert_eq!(findings(&napping_helper(10)), ["sleep helper 100"]);
}

#[test]
fn a_producers_naps_stay_on_the_path_of_a_consumer_that_waits_for_each() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let consumer = script.start(0, "consumer", None);
        let producer = script.start(0, "producer", Some(consumer));
        for start in (0..100).step_by(20) {
            script.sleep(start, start + 20, producer);
            script.wait_on(
                start + 15,
                consumer,
                "read",
                ArgsWriter::default().text("file", "pipe"),
            );
            script.finish(
                start + 20,
                consumer,
                Actor::Task(producer),
                Outcome::Returned(1),
            );
        }
        script.0.exit(101 * MS, consumer);
    });

    assert_eq!(findings(&trace), ["sleep producer 100"]);
}

#[test]
fn waits_for_a_cpu_are_not_charged_to_one_of_several_namesakes() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let shell = script.start(0, "sh", None);
        for step in 0..5 {
            let start = step * 20;
            let job = script.start_in(step + 2, start, "job", Some(shell));
            script.wait_on(start, shell, "wait4", &mut ArgsWriter::default());
            script
                .0
                .switch_out(start * MS, None, job, Leaving::Preempted);
            script
                .0
                .switch_in((start + 19) * MS, Some(job.0), Actor::Task(job));
            script.0.exit((start + 20) * MS - 5, job);
            script.finish(start + 20, shell, Actor::Task(job), Outcome::Unknown);
        }
        script.0.exit(100 * MS, shell);
    });

    assert_eq!(
        first(&trace, "summary").unwrap(),
        "5 job processes waited 95.0 ms for a CPU."
    );
}

#[test]
fn the_slow_one_of_several_compilers_is_known_by_its_input() {
    let trace = import_bytes(
        "1 1.000000 vfork() = 2 <0.000010>
2 1.000005 execve(\"/bin/cc1\", [\"cc1\", \"small.c\"], 0x1) = 0 <0.000010>
1 1.000020 wait4(2, NULL, 0, NULL) = 2 <0.020000>
2 1.020000 +++ exited with 0 +++
1 1.020100 vfork() = 3 <0.000010>
3 1.020105 execve(\"/bin/cc1\", [\"cc1\", \"parser.c\"], 0x1) = 0 <0.000010>
1 1.020120 wait4(3, NULL, 0, NULL) = 3 <0.080000>
3 1.100100 +++ exited with 0 +++
1 1.100150 set_tid_address(0x1) = 1 <0.000010>
1 1.100200 exit_group(0) = ?
1 1.100200 +++ exited with 0 +++
",
    );

    assert_eq!(findings(&trace), ["cpu cc1 80", "cpu cc1 20"]);
    assert_eq!(column(&trace, "object"), ["parser.c", "small.c"]);
    assert!(
        first(&trace, "summary")
            .unwrap()
            .starts_with("cc1 (parser.c) was outside")
    );
}

#[test]
fn the_idle_thread_of_an_rtos_waits_for_nothing() {
    let trace = build(|trace| {
        let idle = trace.task(1);
        let sensor = trace.task(2);
        trace.name_task(idle, "idle");
        trace.name_task(sensor, "sensor");
        trace.switch_in(0, Some(0), Actor::Task(idle));
        trace.switch(
            MS,
            0,
            Actor::Task(idle),
            Leaving::Preempted,
            Actor::Task(sensor),
        );
        trace.switch(
            90 * MS,
            0,
            Actor::Task(sensor),
            Leaving::Sleeping,
            Actor::Task(idle),
        );
        trace.include_time(100 * MS);
    });

    assert_eq!(findings(&trace), [""; 0]);
    assert_eq!(
        texts(&table(&trace, "waits"), ["cause", "waiters", "total_ns"]),
        ["unknown sensor 10"]
    );
    let of_idle = || crate::analysis::Query::new(&trace).with("task", "1");
    for query in [of_idle(), of_idle().with("path", "on")] {
        let why = crate::testing::answer(query, "why");
        assert!(why.rows.is_empty() && why.notes[0].contains("is the idle thread"));
    }
}

#[test]
fn the_job_of_timeout_stays_on_the_path_when_it_is_killed_in_a_wait() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let timeout = script.start_in(1, 0, "timeout", None);
        let job = script.start_in(2, 1, "job", Some(timeout));
        script.wait(1, timeout, "rt_sigsuspend");
        script.wait_on(2, job, "recvfrom", &mut socket("10.0.0.1:80"));
        script.finish(92, timeout, Actor::Interrupt, Outcome::Unknown);
        script.finish(93, job, Actor::Task(timeout), Outcome::Unknown);
        script.wait(93, timeout, "rt_sigsuspend");
        script.0.exit(94 * MS, job);
        script.finish(95, timeout, Actor::Task(job), Outcome::Unknown);
        script.0.exit(95 * MS, timeout);
    });

    assert_eq!(findings(&trace), ["ipc job 90"]);
    assert_eq!(first(&trace, "object").unwrap(), "10.0.0.1:80");
}

#[test]
fn a_wait_for_one_pipe_that_times_out_is_no_sleep() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let bash = script.start(0, "bash", None);
        let mut args = ArgsWriter::default();
        script.wait_on(
            1,
            bash,
            "pselect6",
            args.text("file", "pipe:[7]").int("descriptors", 1),
        );
        script.finish(91, bash, Actor::Interrupt, Outcome::Returned(0));
        script.0.exit(92 * MS, bash);
    });

    assert_eq!(findings(&trace), ["ipc bash 90"]);
}

#[test]
fn two_sleeps_of_different_lengths_are_not_given_their_mean() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let task = script.start(0, "app", None);
        script.sleep(0, 300, task);
        script.sleep(300, 500, task);
        script.0.exit(500 * MS, task);
    });

    assert_eq!(
        first(&trace, "summary").unwrap(),
        "app slept for 500 ms: 2 sleeps; the longest took 300 ms."
    );
}

#[test]
fn a_sleep_that_is_only_partly_on_the_path_keeps_its_own_length() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let helper = script.start(0, "helper", None);
        for start in [0, 40, 80] {
            script.sleep(start, start + 40, helper);
        }
        script.wait(65, main, "read");
        script.finish(121, main, Actor::Task(helper), Outcome::Returned(1));
        script.0.exit(121 * MS, main);
    });

    assert_eq!(
        column(&trace, "summary")[1],
        "helper slept for 55.0 ms of the path: 2 sleeps of about 40.0 ms each."
    );
}

#[test]
fn the_naps_of_a_pipelines_producer_count_although_the_shell_last_waits_only_briefly() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let shell = script.start_in(1, 0, "sh", None);
        let producer = script.start_in(2, 0, "pv", Some(shell));
        let consumer = script.start_in(3, 0, "sum", Some(shell));
        script.wait(0, shell, "wait4");
        script.wait(0, consumer, "read");
        for start in [0, 100, 200] {
            script.sleep(start, start + 100, producer);
        }
        script.finish(301, consumer, Actor::Task(producer), Outcome::Returned(1));
        script.0.exit(302 * MS, producer);
        script.finish(302, shell, Actor::Task(producer), Outcome::Returned(2));
        script.wait(302, shell, "wait4");
        script.0.exit(303 * MS, consumer);
        script.finish(303, shell, Actor::Task(consumer), Outcome::Returned(3));
        script.0.exit(303 * MS, shell);
    });

    assert_eq!(findings(&trace), ["sleep pv 300"]);
}

#[test]
fn a_wait_for_a_timers_descriptor_or_signal_is_a_sleep() {
    let mut timer = ArgsWriter::default();
    timer
        .text("file", "anon_inode:[timerfd]")
        .int("descriptors", 1);
    for (call, mut args) in [("epoll_wait", timer), ("pause", ArgsWriter::default())] {
        let trace = build(|trace| {
            let mut script = Script(trace);
            let task = script.start(0, "app", None);
            script.wait_on(0, task, call, &mut args);
            script.finish(90, task, Actor::Interrupt, Outcome::Returned(1));
            script.0.exit(90 * MS, task);
        });

        assert_eq!(
            first(&trace, "summary").unwrap(),
            format!("app slept for 90.0 ms, until a timer ended its {call}.")
        );
    }
}
