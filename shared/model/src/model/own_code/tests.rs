use super::Origin;

/// Each frame is `function|module|file`, and the innermost comes first.
fn own(stack: &[&'static str]) -> Option<&'static str> {
    let part = |frame: &'static str, index| frame.split('|').nth(index).unwrap_or("");
    let origins = stack
        .iter()
        .map(|frame| Origin::of(part(frame, 0), part(frame, 1), part(frame, 2)));
    Origin::own_position(origins).map(|position| part(stack[position], 0))
}

#[test]
fn the_kernel_and_the_runtime_are_skipped_however_they_were_linked() {
    for inner in [
        "__schedule|[kernel]",
        "ext4_sync_file|[ext4]",
        "schedule_[k]",
        "clock_nanosleep|libc.so.6",
        "[unknown]|libc.so.6",
        "lookup|/lib/ld-musl-x86_64.so.1",
        "__futex_abstimed_wait_common|app",
        "pthread_cond_wait|app",
        "xread|app|/src/wrapper.c",
        "write_in_full|app",
        "std::this_thread::sleep_for<long>|app",
        "wait|app|/usr/include/c++/12/condition_variable",
        "<std::fs::File as std::io::Read>::read|app",
        "<&T as core::fmt::Display>::fmt|app",
        "internal/poll.(*FD).Read|app",
        "net/http.(*Client).Do|app",
        "uv__io_poll|app",
    ] {
        assert_eq!(
            own(&[inner, "load|app", "main|app"]),
            Some("load"),
            "{inner}"
        );
    }
}

#[test]
fn a_function_of_the_program_may_look_like_one_of_a_runtime() {
    for frame in [
        "read|app.js|file:///srv/app.js",
        "__init__||/srv/model.py",
        "<app::Row as core::fmt::Display>::fmt|app",
        "core::Engine::step|app|/src/engine.cpp",
        "hash.part.0|app",
        "flush|libstore.so|/home/ann/store/flush.c",
    ] {
        assert_eq!(own(&[frame, "load|app"]), frame.split('|').next());
    }
}

#[test]
fn a_stripped_program_is_known_by_the_library_function_that_it_called() {
    let inner = [
        "poll|libc.so.6",
        "curl_multi_poll|libcurl.so.4",
        "[unknown]|libcurl.so.4",
        "curl_easy_perform|libcurl.so.4",
    ];
    let under = |outer: &[&'static str]| own(&[&inner, outer].concat());

    assert_eq!(under(&["fetch|app", "main|app"]), Some("fetch"));
    assert_eq!(
        under(&["[unknown]|app", "main|app"]),
        Some("curl_easy_perform")
    );
    assert_eq!(own(&["poll|libc.so.6", "[unknown]|app", "main|app"]), None);
    assert_eq!(own(&["poll|libc.so.6", "main|app"]), Some("main"));
}

#[test]
fn an_interpreter_is_never_the_answer() {
    let outer = [
        "_PyEval_EvalFrameDefault|python3.11",
        "PyImport_Import|python3.11",
        "main|python3.11",
        "_start|python3.11",
    ];
    let over = |inner: &[&'static str]| own(&[inner, &outer].concat());

    assert_eq!(over(&["select|libc.so.6", "time_sleep|python3.11"]), None);
    assert_eq!(
        over(&["fsync|libc.so.6", "sqlite3_step|libsqlite3.so.0"]),
        Some("sqlite3_step")
    );
}
