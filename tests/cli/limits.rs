//! Each limit of docs/limits.md, from just past it. CTF's limits on types are in `ctf::files`.

use std::io::{self, Write};
use std::process::Command;
use std::sync::Arc;

use tracewell::analysis::Info;
use tracewell::import::{self, Options};
use tracewell::source::{Input, ReadAt};

use crate::agent;
use crate::samples::Reading;
use crate::support::{Run, Sandbox, fixture};

const MIB: u64 = 1 << 20;

/// A large file that takes no space: a start, and then one piece over and over.
struct Repeating {
    start: Vec<u8>,
    piece: Vec<u8>,
    size: u64,
}

impl ReadAt for Repeating {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            offset += buffer.write(match offset.checked_sub(self.start.len() as u64) {
                None => &self.start[offset as usize..],
                Some(past) => &self.piece[(past % self.piece.len() as u64) as usize..],
            })? as u64;
        }
        Ok(())
    }
}

fn repeating(name: &str, start: impl Into<Vec<u8>>, piece: &[u8], size: u64) -> Input {
    Input::new(
        name,
        Arc::new(Repeating {
            start: start.into(),
            piece: piece.repeat(1 + 65_536 / piece.len()),
            size,
        }),
    )
}

/// The error, or else the warnings.
fn said(inputs: impl Into<Vec<Input>>, format: Option<&str>) -> String {
    let mut options = Options::default();
    options.format = format.map(str::to_owned);
    let loaded = import::load(inputs.into(), &options);
    loaded.map_or_else(
        |error| error.to_string(),
        |trace| Info::of(trace.catalog()).warnings.join("\n"),
    )
}

#[track_caller]
fn assert_says(inputs: impl Into<Vec<Input>>, expected: &str) {
    let said = said(inputs, None);
    assert!(said.contains(expected), "{said:?} lacks {expected:?}");
}

fn file(content: impl Into<Vec<u8>>) -> [Input; 1] {
    [Input::from_bytes("input", content)]
}

fn ctf(fields: &str, stream: Input) -> [Input; 2] {
    let metadata = format!(
        "/* CTF 1.8 */ trace {{ byte_order = le; }}; event {{ name = a; fields := struct {{ {fields} }}; }};"
    );
    [Input::from_bytes("metadata", metadata), stream]
}

/// A field of a protobuf message that holds these bytes.
fn field(key: &[u8], content: &[u8]) -> Vec<u8> {
    [
        key,
        &[content.len() as u8 | 0x80, (content.len() >> 7) as u8],
        content,
    ]
    .concat()
}

#[test]
fn times_and_cpu_numbers() {
    let at_year = |year: i64| {
        file(format!(
            r#"[{{"ph":"i","name":"a","ts":{}}}]"#,
            year * 31_557_600_000_000
        ))
    };
    assert_eq!(said(at_year(145), None), "");
    assert_says(at_year(147), "an impossible time");
    let on_core = |core: u32| file(format!("#timescale ns\n1,Core_{core},0,T,a,0,start\n"));
    assert_eq!(said(on_core(65_535), None), "");
    assert_says(on_core(65_536), "limit of 65535");
}

#[test]
fn kinds_of_warning_and_losses_are_counted_together() {
    let mut inputs: Vec<_> = (0..300)
        .map(|number| Input::from_bytes(format!("t/{number}"), "?").found_in("t"))
        .collect();
    inputs.push(Input::from_bytes("t/stacks", "main;f 1\n").found_in("t"));
    assert_says(inputs, "further warnings of other kinds (100 times)");

    let text = " a-1 [000] d..2 1.0: tick: n=1\nCPU:0 [LOST 2 EVENTS]\n".repeat(10_100)
        + " a-1 [000] d..2 2.0: tick: n=2\n";
    let trace = import::load(file(text).into(), &Options::default()).unwrap();
    assert_eq!(
        (trace.catalog().losses.len(), Info::of(trace.catalog()).lost),
        (10_000, Some(2 * 10_100))
    );
}

#[test]
fn layers_of_compression_and_of_archives() {
    let sandbox = Sandbox::new();
    for (wrap, most, message) in [
        ("gzip -c in", 4, "more than 4 times over"),
        ("tar c in", 3, "limit of 3"),
    ] {
        let path = sandbox.write("in", "main;f 1\n");
        for layers in 1..=most + 1 {
            Command::new("sh")
                .args(["-c", &format!("{wrap} > out; mv out in")])
                .current_dir(sandbox.path(""))
                .text();
            assert_eq!(
                agent!["info", path]
                    .failure((layers > most).into())
                    .contains(message),
                layers > most
            );
        }
    }
}

#[test]
fn an_archive_member_is_named_inside_its_archive_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let script = "import tarfile, zipfile
with zipfile.ZipFile('in/a.zip', 'w') as z, tarfile.open('in/a.tar', 'w') as t:
    z.writestr('../escaped', 'main;f 1\\n'); t.add('in/stacks', '../escaped')
    link = tarfile.TarInfo('link'); link.type = tarfile.SYMTYPE; link.linkname = 'in/stacks'; t.addfile(link)";
    sandbox.write("in/stacks", "main;f 1\n");
    Command::new("python3")
        .args(["-c", script])
        .current_dir(sandbox.path(""))
        .text();

    for archive in ["a.zip", "a.tar"] {
        let described = agent!["info", archive]
            .current_dir(sandbox.path("in"))
            .text();
        assert!(
            described.contains(&format!("{archive}/escaped ")) && !described.contains("link"),
            "{described}"
        );
    }
    assert!(!sandbox.path("escaped").exists());
}

#[test]
fn zip_members_that_share_their_bytes_are_refused() {
    let script = "import copy, io, sys, zipfile
out = io.BytesIO()
with zipfile.ZipFile(out, 'w') as z:
    z.writestr('a', 'main;f 1\\n' * 1000)
    twin = copy.copy(z.filelist[0]); twin.filename = 'b'; z.filelist.append(twin)
sys.stdout.buffer.write(out.getvalue())";
    assert_says(
        file(
            Command::new("python3")
                .args(["-c", script])
                .output()
                .unwrap()
                .stdout,
        ),
        "overlap",
    );
}

#[test]
fn the_length_of_a_line() {
    assert_says(
        [repeating(
            "input",
            "main;f 1\n".repeat(9000),
            b"x",
            66 * MIB,
        )],
        "line 9001: longer than the limit",
    );
}

#[test]
fn json_of_any_depth_is_read_without_recursion() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    let text = format!(r#"[{{"ph":"X","name":"a","ts":1,"dur":1,"args":{{"deep":{deep}}}}}]"#);
    assert_eq!(Reading::of(file(text).into()).unwrap().events.len(), 1);
}

#[test]
fn perfetto_packets_and_annotations() {
    // An instant named `a`, with an annotation `k` whose value is 7 inside so many lists.
    let event = |depth| {
        let value = (0..depth).fold(b"\x20\x07".to_vec(), |inner, _| field(b"\x62", &inner));
        let annotation = field(b"\x22", &[b"\x52\x01k".as_slice(), &value].concat());
        let event = field(
            b"\x5a",
            &[b"\x48\x03\xba\x01\x01a".as_slice(), &annotation].concat(),
        );
        field(b"\x0a", &[b"\x40\x01\x50\x01".as_slice(), &event].concat())
    };
    let has_value =
        |depth| Reading::of(file(event(depth)).into()).unwrap().events[0].contains("Int(7)");
    assert_eq!([20, 40].map(has_value), [true, false]);

    let start = [event(0).repeat(5000), b"\x0a\x81\x80\x80\x80\x01".to_vec()].concat();
    assert_says(
        [repeating("input", start, b"\0", 300 * MIB)],
        "header is damaged",
    );
}

#[test]
fn ctf_arrays_of_empty_elements() {
    let stream = Input::from_bytes("stream", b"\xff\xff\xff\x7f");
    let reading =
        Reading::of(ctf("integer { size = 32; } n; struct { } all[n];", stream).into()).unwrap();
    assert!(reading.events.len() == 1 && reading.events[0].len() < 4096 * 20);
}

#[test]
fn the_depth_of_stacks() {
    let call = "1.000000 read(3, \"\", 1) = 0 <0.000001>\n";
    assert_says(
        file(call.to_owned() + &" > /lib/a.so(f+0x1) [0x1]\n".repeat(1025)),
        "limit of 1,024",
    );

    let circular = r#"{"traceEvents":[],"stackFrames":{"1":{"name":"f","parent":"1"}},"samples":[{"ts":1,"tid":1,"sf":1}]}"#;
    assert_says(file(circular), "limit of 100,000");
}

#[test]
fn time_bins() {
    let trace = fixture("text/strace.txt");
    assert!(
        agent!["systime", "--bin", "1ns", trace]
            .failure(1)
            .contains("limit of 20000000 cells")
    );
}

#[test]
#[ignore = "reads gigabytes"]
fn sizes_and_counts_that_take_long_to_reach() {
    // zstd blocks that each repeat a space 128 KiB times.
    let bomb = |start: &[u8]| {
        let raw = [&((start.len() as u32) << 3).to_le_bytes()[..3], start].concat();
        [
            b"\x28\xb5\x2f\xfd\0\x38".as_slice(),
            &raw,
            &b"\x02\0\x10 ".repeat(9000),
        ]
        .concat()
    };
    assert_says(file(bomb(b"PERFILE2")), "over 2000 times its size");
    assert_says(
        file(bomb(br#"[{"ph":"i","name":"a","ts":1},"#)),
        "over 2000 times its size",
    );

    assert_says(
        [repeating(
            "input",
            r#"[{"ph":"i","ts":1,"name":""#,
            b"x",
            1100 * MIB,
        )],
        "limit of 1 GiB",
    );
    assert_says(
        [repeating(
            "input",
            r#"{"shared":{"frames":["#,
            b" ",
            1025 * MIB,
        )],
        "limit of 1 GiB",
    );
    assert!(
        said([repeating("input", "", b"\0", 1025 * MIB)], Some("pprof"))
            .contains("limit of 1073741824 bytes")
    );
    assert_says(
        ctf("string s;", repeating("stream", "\x01\0", b"x", 600 * MIB)),
        "limit of 256 MiB",
    );
    let metadata = repeating("metadata", "/* CTF 1.8 */", b" ", 257 * MIB);
    assert_says(
        [metadata, Input::from_bytes("stream", b"\x01\0")],
        "limit of 268435456 bytes",
    );

    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    let tar = Command::new("tar")
        .args(["c", "empty"])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap()
        .stdout;
    assert_says(
        [repeating("input", "", &tar[..512], 1_000_001 * 512)],
        "limit of 1000000 files",
    );

    let cpus: String = (0..4_000_001).map(|cpu| format!("CPU{cpu},")).collect();
    assert_says(
        file(format!(
            "[Timestamp],CPU0,\n[Timestamp],{cpus}\n[1],{}\n",
            "0,".repeat(4_000_001)
        )),
        "tracks",
    );
}
