//! Seeded cuts and mutations of samples of every format. `TRACEWELL_SEEDS=2000` makes a longer run.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use tracewell::analysis::Info;
use tracewell::import::{self, Options};
use tracewell::source::Input;

use crate::samples::{Reading, fuzz, text_samples};
use crate::support::{corpus, entries, fixture};

const SEEDS: u64 = 6;
/// Of a longer text, the start is taken.
const SAMPLE_BYTES: usize = 12_000;
const LARGEST_BINARY_BYTES: usize = 80_000;
const MOST_EVENTS: u64 = 3000;
const EDGE_NUMBERS: [&str; 8] = [
    "0",
    "-1",
    "65536",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "1e308",
];

fn content(path: &Path) -> Vec<u8> {
    let mut bytes = std::fs::read(path).unwrap();
    // Most changes to compressed bytes would only try the decompressor.
    if path
        .extension()
        .is_some_and(|extension| extension == "zst" || extension == "gz")
    {
        bytes = Command::new("zstd")
            .arg("-dc")
            .arg(path)
            .output()
            .unwrap()
            .stdout;
    }
    if !bytes.contains(&0) && !path.ends_with("metadata") && bytes.len() > SAMPLE_BYTES {
        bytes.truncate(
            bytes[..SAMPLE_BYTES]
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(SAMPLE_BYTES, |end| end + 1),
        );
    }
    bytes
}

/// Each file under `path` that reads, and each folder of a CTF trace as one sample.
fn samples(path: &Path, found: &mut Vec<(PathBuf, Vec<u8>)>) {
    let bytes = if path.join("metadata").exists() {
        let mut files = entries(path);
        files.retain(|file| file.is_file());
        files.sort_by_key(|file| !file.ends_with("metadata"));
        let headed = |file: &PathBuf| {
            [
                format!("==> {} <==\n", file.file_name().unwrap().display()).into(),
                content(file),
            ]
            .concat()
        };
        files.iter().map(headed).collect::<Vec<_>>().join(&b'\n')
    } else if path.is_dir() {
        return entries(path).iter().for_each(|entry| samples(entry, found));
    } else if path.to_string_lossy().ends_with(".expected.json") {
        return;
    } else {
        content(path)
    };
    // A small file may expand to a trace that takes seconds.
    let events = || {
        import::load(fuzz::inputs(&bytes), &Options::default())
            .map(|trace| Info::of(trace.catalog()).events)
    };
    if bytes.len() <= LARGEST_BINARY_BYTES && events().is_ok_and(|events| events <= MOST_EVENTS) {
        found.push((path.to_owned(), bytes));
    }
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    // Headers, where one byte matters most, are at the start.
    let at = if rng.bool() {
        rng.usize(..bytes.len())
    } else {
        rng.usize(..bytes.len()) * rng.usize(..100) / 100
    };
    let end = (at + (1 << rng.u32(..4))).min(bytes.len());
    match rng.u32(..6) {
        0 => bytes[at] ^= 1 << rng.u32(..8),
        1 => bytes[at..end].fill(rng.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
        2 => bytes[at] = rng.choice(*b"\n \"([{<>}]),:=.-\\\xc3").unwrap(),
        3 => {
            let from = rng.usize(..bytes.len());
            let copy = bytes[from..(from + rng.usize(..200)).min(bytes.len())].to_vec();
            bytes.splice(at..end - 1, copy);
        }
        _ => {
            let start = at + bytes[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
            let length = bytes[start..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            bytes.splice(
                start..start + length,
                rng.choice(EDGE_NUMBERS).unwrap().bytes(),
            );
        }
    }
}

fn check(folder: &Path) {
    let mut found = Vec::new();
    let mut failures = Vec::new();
    samples(folder, &mut found);
    assert!(!found.is_empty(), "nothing under {folder:?} reads");
    for (path, whole) in found {
        for seed in
            0..std::env::var("TRACEWELL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
        {
            let mut rng = Rng::with_seed(seed ^ (whole.len() as u64) << 32);
            let mut bytes = whole.clone();
            if seed % 3 == 0 {
                bytes.truncate(rng.usize(..bytes.len()));
            } else {
                for _ in 0..rng.u32(1..12) {
                    mutate(&mut bytes, &mut rng);
                }
            }
            if catch_unwind(|| drop(fuzz::exercise(None, &bytes))).is_err() {
                let kept = Path::new(env!("CARGO_TARGET_TMPDIR"))
                    .join(format!("{}.{seed}", path.file_name().unwrap().display()));
                std::fs::write(&kept, &bytes).unwrap();
                failures.push(kept);
            }
        }
    }
    assert!(
        failures.is_empty(),
        "these inputs cause a panic: {failures:#?}"
    );
}

#[test]
fn damaged_fixtures_cause_no_panic() {
    check(&fixture(""));
}

#[test]
fn a_cut_text_gives_its_whole_lines_and_a_warning() {
    let mut silent = Vec::new();
    for sample in text_samples() {
        let text = sample.text.as_bytes();
        let mut rng = Rng::with_seed(1);
        let read = |length: usize| sample.read(&text[..length]);
        for _ in 0..4 * SEEDS {
            let length = rng.usize(text.len() / 2..text.len());
            let line_start = text[..length]
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |end| end + 1);
            let line_end = length
                + text[length..]
                    .iter()
                    .position(|&byte| byte == b'\n')
                    .unwrap()
                + 1;
            let before = read(line_start);
            let cut = read(length);
            let Ok(cut) = cut else {
                // These describe samples and events that come later, or in another file.
                assert!(
                    ["metadata", "sample.cpuprofile"].contains(&sample.name.as_str()),
                    "{} cut at {length}: {cut:?}",
                    sample.name
                );
                continue;
            };
            assert!(
                before.as_ref().map_or(0, |before| before.events.len()) <= cut.events.len(),
                "{} at {length}",
                sample.name
            );
            // Nothing shows a cut between two lines, or in a part of one that is not read.
            let is_same =
                |whole: Result<Reading, _>| whole.is_ok_and(|whole| whole.has_content_of(&cut));
            let is_between =
                text[line_start..length].trim_ascii().is_empty() || text[line_start] == b'#';
            if cut.warnings.is_empty() && !is_between && !is_same(read(line_end)) {
                silent.push(format!("{} at {length}", sample.name));
            }
        }
    }
    assert_eq!(silent, [""; 0]);
}

#[test]
fn a_cut_ctf_stream_gives_its_whole_events_and_a_warning() {
    let [metadata, stream] =
        ["metadata", "stream"].map(|name| content(&fixture("text/ctf").join(name)));
    // Each is a time, a level and a text.
    let ends = [2 + 5, 7 + 2 + 6, 15 + 2 + 7];
    for length in ends[0]..=stream.len() {
        let inputs = [
            ("t/metadata", &metadata[..]),
            ("t/stream", &stream[..length]),
        ];
        let cut = Reading::of(
            inputs
                .map(|(name, bytes)| Input::from_bytes(name, bytes))
                .into(),
        )
        .unwrap();
        assert_eq!(
            cut.events.len(),
            ends.iter().filter(|&&end| end <= length).count()
        );
        assert_eq!(cut.warnings.is_empty(), ends.contains(&length), "{length}");
    }
}

#[test]
#[ignore = "takes a minute"]
fn damaged_files_of_the_corpus_cause_no_panic() {
    check(&corpus(""));
}
