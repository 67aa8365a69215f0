//! What a report gives away of command lines, under the defaults.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, entries, repository, row};

/// Commands for a shell, each with a secret that has no telling shape.
#[cfg(target_os = "linux")]
const SECRETIVE: [(&str, &str); 9] = [
    ("sshpass -p marmot ssh", "marmot"),
    ("redis-cli -a 58213907 ping", "58213907"),
    ("mysql -pbadger", "badger"),
    ("aws configure set key wJalr/K7MDENG/bPx", "K7MDENG"),
    ("deployer login swordfish", "swordfish"),
    ("deployer --password 'k9&Qvole heron.c' --fast", "heron"),
    (
        r#"sh -c "deployer -u 'ann:gannet; ls x' && true""#,
        "gannet",
    ),
    ("env DEPLOY=puffin deployer", "puffin"),
    ("deployer https://example.org/hook/ocelot", "ocelot"),
];

struct Desk(Sandbox);

impl Desk {
    /// With a stand-in for the viewer.
    fn new() -> Self {
        let folder = Sandbox::new();
        folder.write(
            "viewer/index.html",
            std::fs::read(repository().join("index.html")).unwrap(),
        );
        for name in ["viewer.js", "viewer.wasm", "viewer.css", "example.twl"] {
            folder.write(&format!("viewer/{name}"), name);
        }
        Self(folder)
    }

    fn report(&self, inputs: &[&Path], output: &str, options: &[&str]) -> PathBuf {
        let output = self.0.path(output);
        let mut command = agent!["report", "-o", output];
        command
            .args(inputs)
            .args(options)
            .env("TRACEWELL_VIEWER_DIR", self.0.path("viewer"))
            .text();
        output
    }
}

/// All the text of a report or a site, with every block of its traces expanded.
fn contents(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).iter().map(|entry| contents(entry)).collect();
    }
    let bytes = std::fs::read(path).unwrap();
    if bytes.starts_with(b"\x89TWL") {
        return blocks(&bytes);
    }
    let mut text = String::new();
    for part in String::from_utf8(bytes).unwrap().split(['<', '>']) {
        match BASE64_STANDARD.decode(part) {
            Ok(twl) if twl.starts_with(b"\x89TWL") => text += &blocks(&twl),
            _ => text += part,
        }
    }
    text
}

/// Reads the blocks as docs/twl.md describes them, so that it also finds what no row refers to. A block has no length
/// of its own, and ends where its checksum follows.
fn blocks(twl: &[u8]) -> String {
    const HEADER_BYTES: usize = 12;
    const TRAILER_BYTES: usize = 20;
    let mut rest = &twl[HEADER_BYTES..twl.len() - TRAILER_BYTES];
    let mut text = String::new();
    while !rest.is_empty() {
        let mut checksum = flate2::Crc::new();
        let is_end = |&end: &usize| {
            checksum.update(&rest[end - 1..end]);
            rest[end..].starts_with(&checksum.sum().to_le_bytes())
        };
        let end = (1..rest.len()).find(is_end).unwrap();
        let varint = &rest[1..2 + rest[1..].iter().position(|byte| byte & 0x80 == 0).unwrap()];
        let length = varint
            .iter()
            .rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
        let packed = &rest[1 + varint.len()..end];
        let mut content = Vec::new();
        match rest[0] {
            0 => content.extend(packed),
            1 => content = lz4_flex::decompress(packed, length).unwrap(),
            _ => {
                _ = std::io::copy(&mut flate2::read::DeflateDecoder::new(packed), &mut content)
                    .unwrap();
            }
        }
        text += &String::from_utf8_lossy(&content);
        rest = &rest[end + 4..];
    }
    text
}

#[track_caller]
fn assert_lacks(text: &str, secret: &str) {
    if let Some(at) = text.find(secret) {
        let around = &text.as_bytes()[at.saturating_sub(100)..text.len().min(at + 60)];
        panic!("{secret} shows in: {}", String::from_utf8_lossy(around));
    }
}

fn column(table: &Value, name: &str) -> Vec<String> {
    table
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|row| row[name].as_str())
        .map(str::to_owned)
        .collect()
}

/// A script that runs `lines`, with each of `programs` standing for `true`.
#[cfg(target_os = "linux")]
fn with_stand_ins(programs: &[&str], lines: &[&str]) -> String {
    let programs = programs.join(" ");
    format!(
        "mkdir bin; for name in {programs}; do ln -s /bin/true bin/$name; done\nPATH=$PWD/bin:$PATH\n{}\n",
        lines.join("\n")
    )
}

#[cfg(target_os = "linux")]
fn secretive_script() -> String {
    with_stand_ins(
        &["sshpass", "redis-cli", "mysql", "aws", "deployer"],
        &SECRETIVE.map(|(line, _)| line),
    )
}

#[cfg(target_os = "linux")]
#[test]
fn no_secret_of_a_recorded_command_is_in_a_report_or_a_site() {
    for lab in crate::record::lab::Lab::all() {
        lab.record(r#"-- sh -c "$SCRIPT""#)
            .env("SCRIPT", secretive_script())
            .text();
        let desk = Desk::new();
        let trace = lab.path("trace.twl");
        let title = ["--title", "redis-cli -a 58213907"];
        let report = desk.report(&[&trace], "report.html", &[]);
        let masked = contents(&report)
            + &contents(&desk.report(&[&trace, &trace], "site/", &["--diff", title[0], title[1]]));
        let plain = contents(&desk.report(&[&trace], "plain.html", &["--no-mask"]));

        for (_, secret) in SECRETIVE {
            assert_lacks(&masked, secret);
            assert!(plain.contains(secret), "{}: {secret}", lab.backend);
        }
        for line in [
            " --password [masked] --fast",
            " https://example.org/[masked]",
        ] {
            assert!(masked.contains(line), "{}: {line}", lab.backend);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_secret_of_a_command_is_in_the_report_of_an_strace_log() {
    for options in ["-f -v -s 999", "-f -y", "-f -xx -s 999"] {
        let desk = Desk::new();
        let log = desk.0.path("calls.txt");
        let script = secretive_script() + "deployer --token lapwing7; echo lapwing7 >lapwing7";
        let mut strace = std::process::Command::new("strace");
        strace
            .args(options.split(' '))
            .arg("-o")
            .arg(&log)
            .args(["sh", "-c", &script]);
        strace
            .current_dir(desk.0.path(""))
            .env("PLAIN_NAME", "curlew")
            .text();
        let report = desk.report(&[&log], "report.html", &[]);
        let masked = contents(&report);

        for secret in SECRETIVE
            .map(|(_, secret)| secret)
            .into_iter()
            .chain(["lapwing7", "curlew"])
        {
            assert_lacks(&masked, secret);
            assert_lacks(
                &masked,
                &secret
                    .bytes()
                    .map(|byte| format!("\\x{byte:02x}"))
                    .collect::<String>(),
            );
        }
        row(
            &agent!["tasks", report].json(),
            json!({"cmdline": "deployer --password [masked] --fast"}),
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn no_secret_of_the_reference_command_lines_is_in_a_report() {
    let path = crate::support::corpus("investigations/secret-command-lines.txt");
    let Some(lab) = crate::record::lab::Lab::unprivileged("ptrace") else {
        return;
    };
    let text = std::fs::read_to_string(path).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(!lines.is_empty());
    let mut programs: Vec<&str> = lines
        .iter()
        .filter_map(|line| line.split(' ').next())
        .collect();
    programs.retain(|program| !["sh", "env"].contains(program));
    programs.sort_unstable();
    programs.dedup();
    lab.record(r#"-- sh -c "$SCRIPT""#)
        .env("SCRIPT", with_stand_ins(&programs, &lines))
        .text();

    let desk = Desk::new();
    let masked = contents(&desk.report(&[&lab.path("trace.twl")], "report.html", &[]));
    assert!(lab.rows("tasks").len() > lines.len());
    for number in 0..100 {
        assert_lacks(&masked, &format!("ZZ{number:02}"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_build_reads_the_same_in_its_report() {
    let Some(lab) = crate::record::lab::Lab::unprivileged("ptrace") else {
        return;
    };
    std::fs::write(lab.path("parser.c"), "int main(void) { return 0; }").unwrap();
    std::fs::write(lab.path("token.c"), "int next;").unwrap();
    let rules = "shop: parser.o token.o\n\tmkdir -p gen && cc -o $@ $^ -lm\nCFLAGS = -O2 -g -Wall -DLEVEL=3 -Igen\n";
    std::fs::write(lab.path("Makefile"), rules).unwrap();
    lab.record("-- make -j2 shop").text();

    let desk = Desk::new();
    let report = desk.report(&[&lab.path("trace.twl")], "report.html", &[]);
    let commands = column(&agent!["tasks", report].json(), "cmdline");
    assert!(commands.iter().any(|line| line.contains("token.c")));
    assert_eq!(commands, column(&lab.table("tasks"), "cmdline"));
    assert_eq!(agent!["why", report].json(), lab.table("why"));
}

#[test]
fn a_recording_without_the_bounds_of_arguments_is_masked() {
    // Made by version 0.1.0 with: agent record -- sh -c "env true --password 'k9&Qv heron' parser.c; env true login otter"
    let old = crate::support::fixture("export/joined-arguments.twl");
    let desk = Desk::new();
    let report = desk.report(&[&old], "report.html", &[]);

    for secret in ["k9&", "k9&amp;", "heron", "otter"] {
        assert_lacks(&contents(&report), secret);
    }
    row(
        &agent!["tasks", report].json(),
        json!({"cmdline": "true --password [masked] [masked] [masked]"}),
    );
}

/// A trace with one slice for each name, that lasts as many microseconds as it is given.
fn slices(desk: &Desk, file: &str, slices: &[(&str, i64)]) -> PathBuf {
    let event = |(index, (name, dur)): (usize, &(&str, i64))| json!({"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": index * 1000, "dur": dur});
    desk.0.write(
        file,
        Value::from_iter(slices.iter().enumerate().map(event)).to_string(),
    )
}

#[test]
fn rows_that_differed_only_in_a_secret_stay_apart() {
    let desk = Desk::new();
    let trace = slices(
        &desk,
        "a.json",
        &[
            ("token: parse", 10),
            ("token: emit", 200),
            ("token: parse", 30),
        ],
    );
    let table = agent!["slices", desk.report(&[&trace], "report.html", &[])].json();

    row(
        &table,
        json!({"name": "token: [masked]", "count": 2, "total_ns": 40_000}),
    );
    row(
        &table,
        json!({"name": "token: [masked-2]", "count": 1, "total_ns": 200_000}),
    );
}

#[test]
fn both_runs_of_a_comparison_give_a_secret_the_same_number() {
    let desk = Desk::new();
    let before = slices(
        &desk,
        "a.json",
        &[("token: parse", 10), ("token: emit", 200)],
    );
    let after = slices(
        &desk,
        "b.json",
        &[("token: emit", 900), ("token: parse", 10)],
    );
    let traces = desk
        .report(&[&before, &after], "site/", &["--diff"])
        .join("traces");

    for (file, total_ns) in [("run-0001.before.twl", 200_000), ("run-0001.twl", 900_000)] {
        row(
            &agent!["slices", traces.join(file)].json(),
            json!({"name": "token: [masked-2]", "total_ns": total_ns}),
        );
    }
}

#[test]
fn a_title_is_masked_on_every_page_of_a_site() {
    let desk = Desk::new();
    let trace = slices(&desk, "a.json", &[("work", 10)]);
    desk.report(
        &[&trace],
        "site/",
        &["--title", "Nightly on the old laptop"],
    );
    let site = desk.report(&[&trace], "site/", &["--title", "sshpass -p marmot ssh"]);

    assert_lacks(&contents(&site), "marmot");
    let index = contents(&site.join("index.html"));
    assert!(
        index.contains("sshpass -p [masked] ssh") && index.contains("Nightly on the old laptop")
    );
    assert!(
        contents(&desk.report(
            &[&trace],
            "plain.html",
            &["--title", "app -p marmot", "--no-mask"]
        ))
        .contains("marmot")
    );
}
