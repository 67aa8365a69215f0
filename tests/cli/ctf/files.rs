//! Traces as people bring them: packed, without metadata, cut or damaged.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{bare_trace, column, rows};
use crate::agent;
use crate::support::{Run, Sandbox, fixture};

const SCRIPT: &str = "10 a x=1\n20 a x=2\n30 a x=3";

fn events_and_warnings(trace: &Path) -> (Value, String) {
    let info = agent!["info", trace].json();
    (info["events"].clone(), info["warnings"].to_string())
}

#[test]
fn a_folder_an_archive_and_loose_files_are_the_same_trace() {
    let sandbox = Sandbox::new();
    let folder = fixture("ctf/lttng-ust");
    Command::new("tar")
        .arg("czf")
        .arg(sandbox.path("t.tgz"))
        .arg("-C")
        .arg(fixture("ctf"))
        .arg("lttng-ust")
        .text();
    let expected = agent!["events", folder, "--strict"].json();

    assert_eq!(
        agent!["events", sandbox.path("t.tgz"), "--strict"].json(),
        expected
    );
    assert_eq!(
        agent!["events", "channel0_1", "metadata", "channel0_0", "--strict"]
            .current_dir(&folder)
            .json(),
        expected
    );
}

#[test]
fn a_stream_without_metadata_says_what_to_add() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);
    fs::rename(trace.join("metadata"), sandbox.path("zephyr.tsdl")).unwrap();

    for path in [trace.join("channel0_0"), trace] {
        assert!(agent!["events", path].failure(1).contains("--metadata"));
        let mut supplied = agent![
            "events",
            path,
            "--strict",
            "--metadata",
            sandbox.path("zephyr.tsdl")
        ];
        assert_eq!(column(&mut supplied, "ts_ns"), json!([10, 20, 30]));
    }
}

#[test]
fn a_path_with_no_trace_is_named_even_beside_a_good_one() {
    let sandbox = Sandbox::new();
    sandbox.write("papers/notes.txt", "nothing here");
    assert!(
        agent![
            "events",
            bare_trace(&sandbox, SCRIPT),
            sandbox.path("papers")
        ]
        .failure(1)
        .contains("papers: holds no trace")
    );
}

#[test]
fn a_damaged_stream_gives_what_came_before_and_the_offset() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);
    let whole = fs::read(trace.join("channel0_0")).unwrap();
    for (stream, events, cause, place, is_damaged) in [
        (
            whole[..25].to_vec(),
            2,
            "channel0_0: the file is cut",
            "byte 18",
            true,
        ),
        (
            [&whole[..9], &[0xff; 9], &whole[9..]].concat(),
            1,
            "event id 255 is not in the metadata",
            "byte 9",
            true,
        ),
        (
            [&whole[..], &[0; 100]].concat(),
            3,
            "zeros follow the last event",
            "byte 27",
            false,
        ),
        (
            [&whole[..], &[0; 100], &whole[..]].concat(),
            3,
            "zeros follow the last event",
            "byte 27",
            true,
        ),
        (
            [b"\r\n*** Booting Zephyr OS ***\r\n", &whole[..]].concat(),
            3,
            "boot banner",
            "byte 29",
            false,
        ),
    ] {
        sandbox.write("trace/channel0_0", stream);
        let (found, warnings) = events_and_warnings(&trace);
        assert!(
            found == events && warnings.contains(cause) && warnings.contains(place),
            "{found} {warnings}"
        );
        let status = agent!["events", trace, "--strict"].output().unwrap().status;
        assert_eq!(status.code(), Some(is_damaged.into()), "{cause}");
    }
}

#[test]
fn short_times_wrap_and_a_suspect_wrap_is_pointed_out() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, "4000000000 a\n5000000000 a\n9000000000 a");
    assert_eq!(
        column(&mut agent!["events", trace, "--strict"], "ts_ns"),
        json!([4000000000u64, 5000000000u64, 9000000000u64])
    );

    bare_trace(&sandbox, "5000 a\n4990 a");
    assert!(
        events_and_warnings(&trace)
            .1
            .contains("reads as a whole wrap")
    );
}

#[test]
fn bad_metadata_is_an_error_with_its_line() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);
    let doubling: String = (0..40)
        .map(|n| format!("struct s{} {{ struct s{n} a, b; }};", n + 1))
        .collect();
    for (text, expected) in [
        (
            "trace { byte_order = le; };\nevent { fields := struct { u7 x; }; };",
            "line 3: CTF metadata: the type \"u7\" is not",
        ),
        (
            "trace { byte_order = le; };\nevent { name = a; fields := struct { string s[n]; }; };",
            "\"n\" names no earlier",
        ),
        (&format!("struct s0 {{ }}; {doubling}"), "expand to over"),
        (&"struct { ".repeat(10_000), "nested more than 64 deep"),
    ] {
        sandbox.write("trace/metadata", format!("/* CTF 1.8 */\n{text}"));
        let message = agent!["info", trace].failure(1);
        assert!(message.contains(expected), "{message}");
    }
}

/// Packets of two events: begin, end, size in bits, sequence number, discarded events, and then the events' times.
fn packet(number: u8, discarded: u8) -> [u8; 8] {
    let begin = number * 10;
    [
        7,
        begin,
        begin + 9,
        64,
        number,
        discarded,
        begin + 1,
        begin + 2,
    ]
}

const PACKETS: &str = r#"/* CTF 1.8 */
    typealias integer { size = 8; } := u8;
    trace { byte_order = le; uuid = "2a6422d0-6cee-11e0-8c08-cb07d7b3a564"; packet.header := struct { u8 stream_instance_id; }; };
    stream {
        packet.context := struct { u8 timestamp_begin, timestamp_end, packet_size, packet_seq_num, events_discarded; };
        event.header := struct { u8 timestamp; };
    };
    event { name = tick; };"#;

#[test]
fn chunks_join_repeated_packets_count_once_and_losses_are_differences() {
    let sandbox = Sandbox::new();
    for (chunk, packets) in [
        ("b", [packet(1, 0), packet(2, 250)]),
        ("a", [packet(2, 250), packet(5, 4)]),
    ] {
        sandbox.write(&format!("session/{chunk}/metadata"), PACKETS);
        sandbox.write(&format!("session/{chunk}/stream"), packets.concat());
    }
    let session = sandbox.path("session");

    assert_eq!(
        column(&mut agent!["events", session], "ts_ns"),
        json!([11, 12, 21, 22, 51, 52])
    );
    assert_eq!(rows(&mut agent!["events", session, session]).len(), 12);
    let info = agent!["info", session].json();
    assert_eq!(
        (&info["lost"], &info["lost_packets"]),
        (&json!(256 + 4), &json!(2))
    );
}

#[test]
fn an_event_larger_than_the_buffer_is_read_whole() {
    let sandbox = Sandbox::new();
    let text = "x".repeat(700_000);
    sandbox.write(
        "t/metadata",
        "/* CTF 1.8 */ trace { byte_order = le; }; event { name = a; fields := struct { string s; }; };",
    );
    sandbox.write("t/stream", format!("first\0{text}\0last\0"));
    assert!(
        column(
            &mut agent!["events", sandbox.path("t"), "--strict", "--fields=s"],
            "s"
        ) == json!(["first", text, "last"])
    );
}
